"""From the pixels of a derotated map to the sky."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from exosift._arrays import floats, number
from exosift._errors import InputError


@dataclass(frozen=True)
class Sky:
    """The scale and orientation of a derotated map. None means unknown."""

    pixel_scale: float | None
    north: float | None
    parity: str
    coordinates: tuple[float, float] | None

    @classmethod
    def checked(cls, pixel_scale: Any, north: Any, parity: str, coordinates: Any) -> "Sky":
        if parity not in ("east-left", "east-right"):
            raise InputError(f"parity must be 'east-left' or 'east-right', not {parity!r}")
        if coordinates is not None:
            pair = floats(coordinates, "coordinates", unit="deg", finite=True)
            if pair.shape != (2,):
                raise InputError("coordinates must be the star's RA and Dec")
            coordinates = float(pair[0]), float(pair[1])
        if pixel_scale is not None:
            per_pixel = "pix" in str(getattr(pixel_scale, "unit", ""))
            pixel_scale = number(
                pixel_scale, "pixel_scale", unit="mas/pix" if per_pixel else "mas", positive=True
            )
        return cls(
            pixel_scale,
            None if north is None else number(north, "north", unit="deg"),
            parity,
            coordinates,
        )

    @property
    def _east(self) -> int:
        return -1 if self.parity == "east-left" else 1

    def position_angle(self, dx: Any, dy: Any) -> Any:
        """Degrees east of north of an offset from the star. An unknown north counts as up."""
        return (np.degrees(np.arctan2(self._east * dx, dy)) + (self.north or 0)) % 360

    def offset(self, separation: float, position_angle: float) -> tuple[float, float]:
        """The `(dx, dy)` from the star."""
        angle = np.radians(position_angle - (self.north or 0))
        return float(self._east * separation * np.sin(angle)), float(separation * np.cos(angle))

    def wcs(self, center: tuple[float, float]) -> dict[str, Any]:
        """FITS cards, if scale and orientation are known; offsets if the star's place is not."""
        if self.pixel_scale is None or self.north is None:
            return {}
        sine, cosine = np.sin(np.radians(self.north)), np.cos(np.radians(self.north))
        matrix = (
            np.array([[self._east * cosine, sine], [-self._east * sine, cosine]])
            * self.pixel_scale
            / 3.6e6
        )
        kinds = ("RA---TAN", "DEC--TAN") if self.coordinates else ("RAOFFSET", "DEOFFSET")
        cards: dict[str, Any] = {}
        for i, origin in enumerate(self.coordinates or (0.0, 0.0), 1):
            cards |= {
                f"CTYPE{i}": kinds[i - 1],
                f"CUNIT{i}": "deg",
                f"CRVAL{i}": origin,
                f"CRPIX{i}": center[i - 1] + 1,
            }
            cards |= {f"CD{i}_{j}": matrix[i - 1, j - 1] for j in (1, 2)}
        return cards
