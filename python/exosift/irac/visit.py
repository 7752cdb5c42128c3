"""A series of IRAC frames of one star, whose pixels are fetched only when they are needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from exosift import _arrays
from exosift._arrays import Array
from exosift._core import irac as kernels
from exosift._errors import InputError
from exosift._files import PathLike
from exosift.irac.dates import days
from exosift.irac.locate import brightest_star, central_pixel, typical_image

if TYPE_CHECKING:
    from exosift.irac.planet import Planet

Source = Callable[[int, int, slice, slice], Array]
"""Gives frames `start` to `stop`, cut to rows and columns, as C-ordered float32 electrons."""

# Blocks of this size stay in the processor's last cache between being made and being measured.
_BLOCK_PIXELS = 2**21
_FRAMES_IN_PLACE = 2**14
# A centroid's background ring lies within this distance of a frame's position.
_RING_REACH = 16


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Visit:
    """Frames of one star in time order, from `read`, `simulate` or `Visit.from_array`.

    A visit holds a few numbers for each frame and no pixels, so it may be larger than memory.

    Attributes:
        source: Fetches pixels; `frames` is the plain way to call it.
        time: Mid-exposure BJD_TDB of each frame.
        positions: The `(x, y)` near which the star lies in each frame. It is constant for a staring
            visit.
        shape: The `(rows, columns)` of a frame.
        aor, frame, temperature: For each frame: the key of its observation, its index in its
            subarray cube (−1 if it comes from none), and the detector's temperature in kelvin.
        channel, target, inputs: The IRAC channel, the target's name and the files that were read,
            where known.
        gain, read_noise: In electrons for each data number, and in electrons.
        exposure_time, frame_time: In seconds.
        planet, truth: For a simulated visit: its planet, and each frame's true `signal`, `x`, `y`
            and `gain`.
    """

    source: Source
    time: Array
    positions: Array
    shape: tuple[int, int]
    aor: Array
    frame: Array
    temperature: Array
    channel: int | None = None
    target: str = ""
    inputs: tuple[str, ...] = ()
    gain: float | None = None
    read_noise: float = 0.0
    exposure_time: float | None = None
    frame_time: float | None = None
    planet: "Planet | None" = None
    truth: Mapping[str, Array] = field(default_factory=dict)
    _in_place: bool = False
    """Whether `source` gives whole frames with no copy, which is then quicker than a part."""

    @classmethod
    def from_array(
        cls,
        frames: Any,
        *,
        time: Any = None,
        position: Any = None,
        channel: int | None = None,
        read_noise: float = 0.0,
    ) -> "Visit":
        """A visit made of an `(n, y, x)` or `(y, x)` array in electrons, which is not copied.

        `time` is BJD_TDB, as days or an astropy `Time`; it defaults to the frame's number.
        `position` is the star's `(x, y)` to within two pixels; it defaults to the brightest star.
        """
        pixels = _arrays.plain(frames, "frames", "electron")
        pixels = pixels[np.newaxis] if pixels.ndim == 2 else pixels
        if pixels.ndim != 3 or pixels.size == 0:
            raise InputError(f"frames must be (n, y, x) and not empty, but are {pixels.shape}")
        if channel not in (None, 1, 2, 3, 4):
            raise InputError(f"channel must be 1, 2, 3 or 4, not {channel!r}")
        count, height, width = pixels.shape

        def source(start: int, stop: int, rows: slice, columns: slice) -> Array:
            return _arrays.floats(pixels[start:stop, rows, columns], "frames", dtype=np.float32)

        time = np.arange(count) if time is None else days(time, "time")
        time = np.atleast_1d(_arrays.floats(time, "time", ndim=(0, 1), finite=True))
        if len(time) != count:
            raise InputError(f"time has {len(time)} values for {count} frames")
        if np.any(time[1:] < time[:-1]):
            raise InputError("the frames must be in time order")
        if position is None:
            image = typical_image(source, range(count), (height, width))
            position = central_pixel(image, brightest_star(image)).clip(0, [width - 1, height - 1])
        return cls(
            source=source,
            time=time,
            positions=np.full((count, 2), checked_position(position, (height, width))),
            shape=(height, width),
            aor=np.zeros(count, np.int64),
            frame=np.full(count, -1, np.int16),
            temperature=np.full(count, np.nan),
            channel=channel,
            read_noise=_arrays.number(read_noise, "read_noise", unit="electron"),
            _in_place=pixels.dtype == np.float32
            and pixels.flags.c_contiguous
            and pixels.flags.aligned,
        )

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        size = f"{len(self)} frames of {self.shape[1]} × {self.shape[0]}"
        return f"<Visit of {self.target!r}: {size}, channel {self.channel}>"

    def frames(self, start: int = 0, stop: int | None = None) -> Array:
        """Frames `start` to `stop` as a float32 `(n, y, x)` array in electrons; bad pixels are NaN.

        The array may share memory with one that the visit was made from.
        """
        start, stop, _ = slice(start, stop).indices(len(self))
        if stop <= start:
            return np.empty((0, *self.shape), np.float32)
        return self.source(start, stop, slice(0, self.shape[0]), slice(0, self.shape[1]))

    def blocks(self, reach: int) -> tuple[list[slice], slice, slice]:
        """Runs of frames to take from `source` at a time, and the rows and columns to take.

        These hold every pixel within `reach` of a frame's position.
        """

        def span(values: Array, size: int) -> slice:
            first = min(max(0, int(values.min()) - reach), size - 1)
            return slice(first, max(min(size, int(values.max()) + reach + 2), first + 1))

        reach = max(reach, _RING_REACH)
        rows = span(self.positions[:, 1], self.shape[0])
        columns = span(self.positions[:, 0], self.shape[1])
        step = max(1, _BLOCK_PIXELS // ((rows.stop - rows.start) * (columns.stop - columns.start)))
        if self._in_place:
            rows, columns, step = slice(0, self.shape[0]), slice(0, self.shape[1]), _FRAMES_IN_PLACE
        starts = range(0, len(self), step)
        return [slice(start, min(start + step, len(self))) for start in starts], rows, columns

    def inject(self, signal: Any) -> "Visit":
        """This visit with the star's light multiplied by `signal` in every pixel.

        `signal` has a value for each frame, such as `planet.light_curve(visit.time, depth)`.
        The background stays as it is. Neighbouring stars dim with the target.
        """
        factors = _arrays.floats(signal, "signal", ndim=1, finite=True).copy()
        if len(factors) != len(self):
            raise InputError(f"signal has {len(factors)} values for {len(self)} frames")

        def source(start: int, stop: int, rows: slice, columns: slice) -> Array:
            frames = self.source(start, stop, rows, columns)
            positions = self.positions[start:stop] - [columns.start, rows.start]
            out = np.empty_like(frames)
            kernels.scale_light(frames, positions, factors[start:stop], out)
            return out

        truth = dict(self.truth)
        if "signal" in truth:
            truth["signal"] = truth["signal"] * factors
        return replace(self, source=source, truth=truth, _in_place=False)

    def coadd(self, count: int) -> "Visit":
        """This visit with each `count` consecutive frames summed, as is usual for calibration data.

        The faint first frame of each cube is left out, as are frames that do not fill a group.
        """
        count = _arrays.whole_number(count, "count", 1)
        moved = np.any([one[1:] != one[:-1] for one in (*self.positions.T, self.aor)], axis=0)
        runs = np.split(np.arange(len(self)), 1 + np.flatnonzero(moved | (self.frame[1:] == 0)))
        runs = [run[self.frame[run] != 0] for run in runs]
        firsts = np.concatenate([run[: len(run) // count * count : count] for run in runs])
        if not len(firsts):
            raise InputError(f"the visit has no {count} consecutive frames at one pointing")
        groups = firsts + np.arange(count)[:, np.newaxis]

        def source(start: int, stop: int, rows: slice, columns: slice) -> Array:
            shape = (stop - start, rows.stop - rows.start, columns.stop - columns.start)
            sums = np.empty(shape, np.float32)
            step = max(1, _BLOCK_PIXELS // (count * shape[1] * shape[2]))
            for done in range(0, len(sums), step):
                chosen = firsts[start:stop][done : done + step]
                frames = self.source(chosen[0], chosen[-1] + count, rows, columns)
                kernels.sum_frames(
                    frames, (chosen - chosen[0]).tolist(), count, sums[done : done + step]
                )
            return sums

        return replace(
            self,
            source=source,
            _in_place=False,
            time=self.time[groups].mean(axis=0),
            positions=self.positions[firsts],
            aor=self.aor[firsts],
            frame=np.full(len(firsts), -1, np.int16),
            temperature=self.temperature[groups].mean(axis=0),
            read_noise=self.read_noise * count**0.5,
            exposure_time=self.exposure_time and self.exposure_time * count,
            frame_time=self.frame_time and self.frame_time * count,
            truth={name: values[groups].mean(axis=0) for name, values in self.truth.items()},
        )

    def write(self, folder: PathLike) -> None:
        """Write the frames into `folder` as BCD files, with no sky coordinates."""
        from exosift.irac.bcd_writer import write_bcds

        write_bcds(self, folder)


def checked_position(position: Any, shape: tuple[int, int]) -> tuple[float, float]:
    """`position` as an `(x, y)` that lies on a frame of this shape."""
    x, y = _arrays.position(position, "position")
    if not (-0.5 <= x < shape[1] - 0.5 and -0.5 <= y < shape[0] - 0.5):
        raise InputError(f"position ({x:g}, {y:g}) is off the {shape[1]} × {shape[0]} frames")
    return x, y
