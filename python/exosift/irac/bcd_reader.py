"""Reading a visit from Basic Calibrated Data (BCD) files."""

import logging
import os
from typing import Any

import numpy as np

from exosift import _arrays
from exosift._arrays import Array
from exosift._core import irac as kernels
from exosift._errors import InputError
from exosift._files import Paths
from exosift.irac.bcd_files import Files, find_bcds, find_masks
from exosift.irac.dates import MJD_ZERO
from exosift.irac.instrument import BAD_BITS, SUBARRAY
from exosift.irac.locate import brightest_star, central_pixel, sky_to_pixels, typical_image
from exosift.irac.signal import DAY
from exosift.irac.visit import Source, Visit, checked_position

log = logging.getLogger(__name__)

_MOST_FRAMES = 50_000_000
# A pointing that stays within this many pixels of the usual one counts as staring.
_STARING = 1.5


def read(
    paths: Paths,
    *,
    channel: int | None = None,
    position: Any = None,
    ra: Any = None,
    dec: Any = None,
    frame_time: Any = None,
) -> Visit:
    """Read a visit from subarray or full-array BCD files, with the `bimsk` masks beside them.

    Only headers are read now. Pixels are read when they are used, so the files must stay in place.

    Args:
        paths: Files or folders, in any order, as the archive delivers them. Each exposure is used
            once, from its `bcd` file if it has a `cbcd` too.
        channel: Needed only if the target lies on the frames of more than one.
        position: The target's `(x, y)` in every frame, to within two pixels.
        ra, dec: The target's place on the sky, in degrees. With no `position` either, it is the
            header's.
        frame_time: In seconds; needed only if the files have several.

    Raises:
        InputError: If a file is truncated or lacks a keyword, or if the files are not of one visit.
    """
    if (ra is None) != (dec is None) or (ra is not None and position is not None):
        raise InputError("give the target's position, or both its ra and its dec, or neither")
    files = find_bcds(paths)
    from_header = ra is None
    if not from_header:
        ra, dec = _arrays.number(ra, "ra", unit="deg"), _arrays.number(dec, "dec", unit="deg")
    sky = (files["RA_REF"], files["DEC_REF"]) if from_header else (ra, dec)
    x, y = sky_to_pixels(files.columns, *sky).T
    on_frame = (x > -0.5) & (x < files["columns"] - 0.5) & (y > -0.5) & (y < files["rows"] - 0.5)
    files = Files(files.columns | {"x": x, "y": y, "on_frame": on_frame})
    files = _one_visit(files, channel, frame_time)

    shape = int(files["rows"][0]), int(files["columns"][0])
    if position is None:
        files = _showing_the_target(files, from_header)
    counts = files["frames"].astype(np.int64)
    if counts.sum() > _MOST_FRAMES:
        raise InputError(f"the files hold {counts.sum()} frames; the limit is {_MOST_FRAMES:,}")
    source = _source(files, counts)
    if position is None:
        positions = _locate(files, source, counts, shape, from_header)
    else:
        positions = np.full((counts.sum(), 2), checked_position(position, shape))

    def each_frame(values: Array) -> Array:
        return np.repeat(values, counts)

    index = np.arange(counts.sum()) - each_frame(np.cumsum(counts) - counts)
    # FRAMTIME is nominal: frames come 1.6% faster, which adds up to one frame in a cube.
    period = (files["ATIMEEND"] - files["AINTBEG"]) / counts
    period = np.where(abs(period / files["FRAMTIME"] - 1) < 0.25, period, files["FRAMTIME"])
    # BMJD_OBS is on the UTC scale.
    seconds = each_frame(files["ET_OBS"] - files["UTCS_OBS"]) + (index + 0.5) * each_frame(period)
    warming = each_frame((files["AFPAT2E"] - files["AFPAT2B"]) / counts) * (index + 0.5)
    visit = Visit(
        source=source,
        time=each_frame(files["BMJD_OBS"]) + seconds / DAY + MJD_ZERO,
        positions=positions,
        shape=shape,
        aor=each_frame(np.nan_to_num(files["AORKEY"]).astype(np.int64)),
        frame=np.where(each_frame(counts) > 1, index.clip(max=2**15 - 1), -1).astype(np.int16),
        temperature=each_frame(files["AFPAT2B"]) + warming,
        channel=int(files["CHNLNUM"][0]),
        target=str(files["OBJECT"][len(files) // 2]),
        inputs=tuple(files["path"]),
        gain=float(files["GAIN"][0]),
        read_noise=float(np.nan_to_num(files["RONOISE"][0])),
        exposure_time=float(files["EXPTIME"][0]),
        frame_time=float(files["FRAMTIME"][0]),
    )
    log.info("Read %d frames of channel %d from %d files", len(visit), visit.channel, len(files))
    return visit


def _one_visit(files: Files, channel: int | None, frame_time: Any) -> Files:
    def choose(name: str, keyword: str, wanted: float | None, likely: Array) -> Files:
        present = " and ".join(f"{value:g}" for value in sorted(set(files[keyword].tolist())))
        if wanted is None:
            if len(set(likely.tolist())) > 1:
                raise InputError(f"the files differ in {name} ({present}); choose one with {name}")
            wanted = likely[0]
        elif wanted not in files[keyword]:
            raise InputError(f"no file has a {name} of {wanted:g}, only of {present}")
        return files.select(files[keyword] == wanted)

    if channel is not None:
        channel = int(_arrays.number(channel, "channel"))
    if frame_time is not None:
        frame_time = _arrays.number(frame_time, "frame_time", unit="s")
    # The full arrays of two channels are read together, but look at different fields.
    showing = files["CHNLNUM"][files["on_frame"]]
    files = choose("channel", "CHNLNUM", channel, showing if len(showing) else files["CHNLNUM"])
    files = choose("frame_time", "FRAMTIME", frame_time, files["FRAMTIME"])
    for size in ("rows", "columns"):
        files.refuse(files[size] != files[size][0], f"its frames are unlike {files['path'][0]}'s")
    return files


def _showing_the_target(files: Files, from_header: bool) -> Files:
    if from_header:
        turn = (files["RA_REF"] - files["RA_REF"][0] + 180) % 360 - 180
        east = turn * np.cos(np.radians(files["DEC_REF"]))
        apart = np.hypot(east, files["DEC_REF"] - files["DEC_REF"][0]) * 3600
        cause = f"its target is not that of {files['path'][0]}; give one's files, or ra and dec"
        files.refuse(apart > 60, cause)
    if files["on_frame"].any():
        if missing := np.count_nonzero(~files["on_frame"]):
            log.info("Left out %d files whose frames do not hold the target", missing)
        return files.select(files["on_frame"])
    if from_header and files["rows"][0] <= SUBARRAY:
        return files
    x, y = files["x"][0], files["y"][0]
    cause = "has no sky coordinates" if np.isnan(x) else f"puts the target at ({x:.4g}, {y:.4g})"
    raise InputError(
        f"the target is on none of the frames: {files['path'][0]} {cause}; give its position"
    )


def _source(files: Files, counts: Array) -> Source:
    ends = np.cumsum(counts)
    to_electrons = files["GAIN"] * files["EXPTIME"] / files["FLUXCONV"]
    # Absolute paths outlast a change of the working folder.
    here = os.getcwd()  # noqa: PTH109
    images = [os.path.join(here, path) for path in files["path"]]  # noqa: PTH118
    masks = [mask and os.path.join(here, mask) for mask in find_masks(files)]  # noqa: PTH118

    def source(start: int, stop: int, rows: slice, columns: slice) -> Array:
        parts = []
        for i in range(np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop) + 1):
            first = int(ends[i] - counts[i])
            wanted = max(start - first, 0), min(stop - first, int(counts[i]))
            parts.append((images[i], masks[i], *wanted, to_electrons[i]))
        shape = (stop - start, rows.stop - rows.start, columns.stop - columns.start)
        out = np.empty(shape, np.float32)
        kernels.read_frames(parts, (columns.start, rows.start), BAD_BITS, out)
        return out

    return source


def _locate(
    files: Files, source: Source, counts: Array, shape: tuple[int, int], from_header: bool
) -> Array:
    """The pixel of each frame that holds the target. Headers are off by about a pixel."""
    if not files["on_frame"].any():
        image = typical_image(source, range(counts.sum()), shape)
        return np.full((counts.sum(), 2), central_pixel(image, brightest_star(image)))
    pointing = np.column_stack([files["x"], files["y"]])
    usual = pointing[np.argmin(np.hypot(*(pointing - np.median(pointing, axis=0)).T))]
    staring = np.hypot(*(pointing - usual).T) < _STARING
    image = typical_image(source, np.flatnonzero(np.repeat(staring, counts)), shape)
    star = brightest_star(image, near=(round(usual[0]), round(usual[1])))
    if from_header and shape[0] <= SUBARRAY:
        brightest = brightest_star(image)
        on_a_slope = brightest_star(image, near=star, reach=1) != star
        if on_a_slope or image[star[::-1]] < 0.02 * image[brightest[::-1]]:
            log.warning("No star is where the header puts the target; using that at %s", brightest)
            star = brightest
    shifts = np.where(staring[:, np.newaxis], 0, np.round(pointing - usual))
    return np.repeat(central_pixel(image, star) + shifts, counts, axis=0)
