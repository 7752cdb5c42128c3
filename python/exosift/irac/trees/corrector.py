"""A trained model of the gain, and applying it safely."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift._files import PathLike
from exosift.irac.trees.coverage import Coverage
from exosift.irac.trees.features import FEATURES, Pixel, measure_features
from exosift.irac.trees.forest import Forest
from exosift.irac.trees.model_file import read_model, write_model
from exosift.irac.trees.rows import Rows, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from exosift.irac.trees.diagnosis import Diagnosis

log = logging.getLogger(__name__)

MOST_LOSS = 0.02


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Corrector:
    """Trees that predict the gain of each frame, from `train`, `convert_published` or `load`.

    Attributes:
        forest, coverage: The trees, and the positions at which they were calibrated.
        features: The names of what it sees. Each name fixes its own normalisation.
        center: The `(x, y)` of the middle one of the nine pixels that some features use.
        channel, radius, annulus: What it is for; `None` where its tables did not say.
        survival: The share of a transit injected into the pixels that is left after dividing by
            the model; `None` if that is unmeasured, because its tables had no pixels.
        scores: Its errors on the held-out frames, and the search's results.
        provenance: The version, inputs and settings that made it.
        sample: The features, `x`, `y` and measured gain of some held-out frames, for diagnostics.
    """

    forest: Forest
    features: tuple[str, ...]
    center: Pixel
    coverage: Coverage
    channel: int | None
    radius: float | None
    annulus: list[float] | None
    survival: float | None
    scores: Mapping[str, Any]
    provenance: Mapping[str, Any]
    sample: Array

    def __repr__(self) -> str:
        return f"<Corrector: {len(self.forest)} trees on {', '.join(self.features)}>"

    @property
    def leak(self) -> str | None:
        """Why the model would change an eclipse's depth, or `None` if it is safe."""
        if self.survival is not None:
            safe = abs(self.survival - 1) <= MOST_LOSS
            return (
                None if safe else f"{self.survival:.1%} of an injected transit's depth survives it"
            )
        if risky := [name for name in self.features if FEATURES[name].dims]:
            return f"it sees the star's brightness in {', '.join(risky)}, to an unmeasured effect"
        return None

    def predict(self, table: Any) -> Array:
        """The gain of each row, by which to divide its flux; NaN where a feature is missing.

        This checks only the channel and aperture. `calibrate` also checks that the result is safe.
        """
        return self._predict(self.rows(table))

    def _predict(self, rows: Rows) -> Array:
        features = measure_features(rows, self.features, self.center)
        return rows.scattered(self.forest.predict(features), np.nan)

    def covers(self, table: Any) -> Array:
        """Whether the star lies, in each row, where the calibration has enough frames."""
        return self._covers(self.rows(table))

    def _covers(self, rows: Rows) -> Array:
        return rows.scattered(self.coverage.holds(rows["x"], rows["y"]), False)

    def calibrate(self, table: Any, *, extrapolate: bool = False, insist: bool = False) -> Array:
        """The gain of each row as fits use it: NaN outside the coverage, unless `extrapolate`.

        Raises:
            InputError: If the table states another channel or aperture, if no row is covered, or
                if the model changes depths by over 2% and `insist` is not set.
        """
        if self.leak and not insist:
            raise InputError(f"the model is unsafe, because {self.leak}; insist to use it anyway")
        rows = self.rows(table)
        gain = self._predict(rows)
        if np.isnan(gain).all():
            raise InputError(f"no frame has a position and all of {', '.join(self.features)}")
        outside = ~self._covers(rows) & np.isfinite(gain)
        # Flagged frames are lost to a fit anyway.
        if usable := np.count_nonzero(outside & rows.scattered(rows.usable, False)):
            action = "Extrapolating for" if extrapolate else "Left out"
            log.warning("%s %d frames outside the calibration", action, usable)
        if outside.any() and not extrapolate:
            gain[outside] = np.nan
            if np.isnan(gain).all():
                x, y = map(np.median, self.coverage.centers())
                raise InputError(
                    f"the star is never where the model was calibrated, around ({x:.2f}, {y:.2f}); "
                    "ask to extrapolate to use it anyway"
                )
        return gain

    def rows(self, table: Any) -> Rows:
        """The table's frames, unless it states another channel or aperture than the model's."""
        columns = Table(table)
        for name, stated in columns.setup().items():
            own = getattr(self, name)
            if None in (own, stated) or own == stated:
                continue
            if np.shape(own) != np.shape(stated) or not np.allclose(own, stated):
                raise InputError(f"the table's {name} is {stated}, but the model's is {own}")
        return Rows.of(columns)

    def diagnose(self, science: Any = None) -> "Diagnosis":
        """What the model has learnt, and how a `science` table compares with its calibration."""
        from exosift.irac.trees.diagnosis import Diagnosis

        return Diagnosis(self, science)

    def plot(self) -> "Figure":
        """The gain across the pixel, and what is left of it in the held-out frames."""
        return self.diagnose().plot("gain")

    def report(self, path: PathLike, *, science: Any = None) -> None:
        """Write a self-contained HTML page with the scores and every diagnostic."""
        from exosift.irac.trees.report import write_report

        write_report(self.diagnose(science), path)

    def save(self, path: PathLike) -> None:
        """Write one file atomically: a NumPy `.npz` archive of plain arrays and a JSON record."""
        write_model(path, vars(self))

    @classmethod
    def load(cls, path: PathLike) -> "Corrector":
        """Read a file that `save` wrote. Nothing in it is ever run or unpickled."""
        return cls(**read_model(path))
