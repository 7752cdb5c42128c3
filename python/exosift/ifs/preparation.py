"""From cubes as a pipeline leaves them to a centred, clean sequence (the paper's section 2.1)."""

import logging
from dataclasses import dataclass

import numpy as np

from exosift._arrays import Array, median_frame
from exosift._errors import InputError
from exosift._progress import progress
from exosift.ifs import star_finding
from exosift.ifs.bad_pixels import BadPixels
from exosift.ifs.correlation import HighPass
from exosift.ifs.exposures import Exposures
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import frame_center, move
from exosift.ifs.starlight import star_spectra
from exosift.ifs.tellurics import best_shift, wavelength_offset
from exosift.ifs.template import Template
from exosift.ifs.wavelengths import resample

log = logging.getLogger(__name__)

_DRIFT = 0.06
"""A star that moves by more than this many FWHM between exposures needs recentring."""
_SMALLEST_OFFSET = 0.15
"""Channels. Smaller wavelength offsets are within the error of their measurement."""
_CHANNELS_PER_SHIFT = 12


@dataclass(frozen=True)
class StarTrack:
    """The star's position and width in pixels, each as `(time, channel)`; NaN where unseen."""

    x: Array
    y: Array
    fwhm: Array


def measure_star(obs: Observation, *, smooth: bool = True) -> StarTrack:
    """The star's centre and FWHM in each channel of each exposure, by a Gaussian fit.

    By default the fits are to 24 medians of neighbouring channels, with a parabola in wavelength
    through them, which follows refraction without the noise of single channels. `smooth=False` fits
    every channel alone.
    """
    times, count = obs.shape[:2]
    track = np.full((3, times, count), np.nan)
    unmasked = np.flatnonzero(obs.unmasked)
    groups = [
        group[max(len(group) // 2 - 4, 0) :][:9]
        for group in np.array_split(unmasked, min(24, len(unmasked)))
    ]
    middles = np.array([np.median(group) for group in groups]) / count
    for index in progress(range(times), "Finding the star"):
        cube = obs.exposures[index]
        guess = star_finding.find_star(star_finding.white_image(cube))
        if guess is None:
            continue
        if not smooth:
            track[:, index] = star_finding.fit_gaussians(cube, guess)[:, :3].T
            continue
        fits = star_finding.fit_gaussians(
            np.array([median_frame(cube[group]) for group in groups]), guess
        )
        good = fits[:, 3] > 0.7
        track[:, index] = np.array(guess)[:, None]
        if good.sum() > 5:
            parabolas = np.polynomial.polynomial.polyfit(middles[good], fits[good, :3], 2)
            track[:, index] = np.polynomial.polynomial.polyval(np.arange(count) / count, parabolas)
    return StarTrack(*track)


def _doubled_rows(obs: Observation) -> int | None:
    """The first row of the first pair, if rows come in identical pairs as SINFONI's do."""
    cube = obs.exposures[len(obs.exposures) // 2]
    sample = cube[:: max(1, len(cube) // 7)]
    both = np.isfinite(sample[:, 1:]) & np.isfinite(sample[:, :-1]) & (sample[:, 1:] != 0)
    same = (sample[:, 1:] == sample[:, :-1]) & both
    for first in (0, 1):
        paired, between = slice(first, None, 2), slice(1 - first, None, 2)
        if (
            same[:, paired].sum() > 0.95 * both[:, paired].sum()
            and same[:, between].sum() < 0.5 * both[:, between].sum()
        ):
            return first
    return None


def _interpolate_rows(cube: Array, first: int) -> None:
    """Replace doubled rows by the straight line between their centres."""
    below, above = cube[:, 1 - first : -1 : 2], cube[:, 2 - first :: 2]
    step = np.nan_to_num(0.25 * (above - below), copy=False, posinf=0, neginf=0)
    below += step
    above -= step


def needs_preparation(obs: Observation) -> bool:
    """Whether rows are doubled, or the star moves and no centre was given."""
    if obs.prepared or not obs.may_prepare or obs.shape[1] < 2:
        return False
    if _doubled_rows(obs) is not None:
        return True
    stars = obs.sampled_stars if obs.given_center is None and obs.star_spectrum is None else ()
    return len(stars) > 1 and np.ptp(stars, axis=0)[:2].max() > _DRIFT * np.median(stars, axis=0)[2]


def _recentred(cube: Array, track: Array, size: int) -> Array:
    """The `size` pixels around a star whose `(channel, 2)` positions are `track`."""
    out = np.empty((len(cube), size, size), np.float32)
    whole = len(cube) // _CHANNELS_PER_SHIFT * _CHANNELS_PER_SHIFT
    for part, length in (
        (slice(whole), _CHANNELS_PER_SHIFT),
        (slice(whole, None), len(cube) - whole),
    ):
        if len(cube[part]):
            groups, places = (
                cube[part].reshape(-1, length, *cube.shape[1:]),
                track[part].reshape(-1, length, 2),
            )
            moved = move(
                groups, 0, places.mean(axis=1), frame_center(out.shape), shape=(size, size)
            )
            out[part] = moved.reshape(-1, size, size)
    return out


def _drifts(obs: Observation, stars: Array) -> Array:
    """By how many channels each exposure's lines lie to the red of the typical exposure's."""
    totals = stars.sum(axis=1, keepdims=True)
    filtered = HighPass(obs.channels).of_spectra(
        np.where(stars > 0, stars / np.maximum(totals, 1e-300), np.nan)
    )
    shifts, index = np.linspace(-3, 3, 121), np.arange(stars.shape[1])
    drifts, match = best_shift(
        filtered, resample(np.median(filtered, axis=0), index - shifts[:, None]), shifts
    )
    return np.where((match > 0.7) & (np.abs(drifts) > _SMALLEST_OFFSET), drifts, 0)


def prepare(
    obs: Observation, *, size: int | None = None, telluric: Template | None = None
) -> Observation:
    """Repair bad pixels, undo doubled rows, recentre and crop, and correct the wavelengths.

    Each channel of each exposure is moved so that the star is at the centre of a square of `size`
    pixels; by default that is the largest odd size 3 below the frame's. If the observation was
    given a centre or the star's spectrum, frames are not moved. The wavelength offset is measured
    against a `telluric` transmission, or without one against the carbon dioxide bands at 1.6 and
    2.0 µm. Masked channels become NaN. Exposures are made when they are read, so memory stays flat.
    `detect` calls this by itself when rows are doubled or the star moves.
    """
    times, count, height, width = obs.shape
    first_row = _doubled_rows(obs)
    moves = obs.given_center is None and obs.star_spectrum is None
    centers = np.broadcast_to(obs.center, (times, count, 2)).copy()
    if moves:
        track = measure_star(obs)
        seen = np.isfinite(track.x).all(axis=1)
        if not seen.any():
            raise InputError("no exposure shows a star to recentre on; give center")
        centers[seen] = np.stack([track.x, track.y], axis=-1)[seen]
        log.info("Recentring: the star moves by %.1f px", np.ptp(centers[seen], axis=(0, 1)).max())
        if not seen.all():
            log.warning(
                "Leaving out exposures that show no star: %s", np.flatnonzero(~seen).tolist()
            )
            obs, centers = obs.take(seen), centers[seen]
    side = size or (min(height, width) - 4) // 2 * 2 + 1
    if moves and not 3 <= side <= 2 * max(height, width):
        raise InputError(f"size must lie between 3 and twice the frame's width, not {side}")

    def star_in(index: int) -> Array:
        own = obs.replace(center=tuple(centers[index, count // 2]))
        return star_spectra(own, [obs.exposures[index]], slice(index, index + 1))[0]

    stars = np.array([star_in(index) for index in range(len(centers))])
    drifts, wavelength = np.zeros(len(stars)), obs.wavelength
    if obs.tellurics and wavelength is not None:
        drifts = _drifts(obs, stars.astype(np.float64))
        offset = wavelength_offset(obs, np.median(stars, axis=0), telluric)
        if offset is not None and (telluric is not None or abs(offset) > _SMALLEST_OFFSET):
            log.info("Telluric lines move the wavelengths by %+.2f channels", offset)
            wavelength = wavelength + offset * np.gradient(wavelength)
    bad_pixels = BadPixels(obs, stars)

    def register(cube: Array, index: int) -> Array:
        if drifts[index]:
            cube = resample(cube, np.arange(count) + drifts[index])
        return _recentred(cube, centers[index], side) if moves else cube

    def load(index: int) -> Array:
        cube = bad_pixels.repaired(index)
        # These are not repaired, and the corrected wavelengths may move them out of the mask.
        cube[~obs.unmasked] = np.nan
        if first_row is not None:
            _interpolate_rows(cube, first_row)
        return register(cube, index)

    shape = (len(stars), count, side, side) if moves else obs.shape
    variance = obs.variance
    return obs.replace(
        exposures=Exposures(shape, load),
        variance=None if variance is None else Exposures(shape, lambda i: register(variance[i], i)),
        wavelength=wavelength,
        center=(float(side // 2),) * 2 if moves else obs.center,
        prepared=True,
        repaired=True,
    )
