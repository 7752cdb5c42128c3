"""Seeded subarray visits with IRAC's systematics. They need no data files."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from exosift import _arrays
from exosift._arrays import Array, require_one_of, whole_number
from exosift._core import irac as kernels
from exosift._errors import InputError
from exosift.irac.dates import days
from exosift.irac.instrument import SUBARRAY, SWEET_SPOT
from exosift.irac.planet import Planet
from exosift.irac.signal import DAY
from exosift.irac.visit import Visit, checked_position

XO_3B = Planet(3.19153285, 2456419.04365, 0.08825, 7.052, 84.11, 0.2769, 347.2, name="XO-3b")
"""The planet on which Krick et al. (2020) test their models."""

_CUBE = 64
_MOST_FRAMES = 20_000_000
_MINUTE = 60 / DAY
_SKY_PER_SECOND = 6.0
_READ_NOISE = 9.4
_FIRST_FRAME_LOSS = 0.008
_COSMIC_RAYS_PER_SECOND = 0.03


@dataclass(frozen=True)
class _Channel:
    psf: list[list[float]]
    """Gaussians, each a share of the light, an offset in x and y, and a sigma."""
    aim: tuple[float, float]
    peak: tuple[float, float]
    width: tuple[float, float]
    height: tuple[float, float]
    floor: float


# The gains are the Spitzer Science Center's fits. The images have real stars' widths.
_CHANNELS = {
    1: _Channel(
        psf=[[0.54, -0.03, -0.05, 0.3], [0.36, 0.045, 0.075, 0.8], [0.1, 0, 0, 2.8]],
        aim=(15.126, 15.027),
        peak=(0.126, 0.027),
        width=(0.182, 0.197),
        height=(0.0419, 0.0521),
        floor=0.956,
    ),
    2: _Channel(
        psf=[[0.36, -0.02, -0.04, 0.29], [0.51, 0.04, 0.04, 0.83], [0.13, 0, 0, 2.8]],
        aim=SWEET_SPOT,
        peak=(0.037, 0.095),
        width=(0.198, 0.174),
        height=(0.0220, 0.0169),
        floor=0.982,
    ),
}
# Cycles across a pixel in x and y, and a phase: fine structure that no low-order fit follows.
_RIPPLES = [(3, 2, 0.4), (-2, 5, 2.1), (6, -1, 4.0), (4, 7, 5.3)]
_RIPPLE_HEIGHT = 2e-4


def simulate(
    planet: Planet = XO_3B,
    *,
    eclipse_depth: float = 1500e-6,
    signal: Callable[[Array], Array] | None = None,
    duration: Any = 8.5 / 24,
    start: Any = None,
    frame_time: Any = 2.0,
    channel: int = 2,
    electrons: float = 69_000.0,
    position: Any = None,
    systematics: bool = True,
    ramp: float = 0.0,
    red_noise: float = 0.0,
    red_noise_time: Any = 10 * _MINUTE,
    seed: int = 0,
) -> Visit:
    """A staring visit in subarray mode; by default, an eclipse of XO-3b on the sweet spot.

    The star settles, drifts, wobbles, jitters and smears over the intrapixel gain. Cosmic rays
    land, and each cube's first frame is faint. Frames are made when they are asked for, the same
    every time, and `visit.truth` holds what went in.

    Args:
        planet: Gives the signal, as `planet.light_curve(time, eclipse_depth)`.
        eclipse_depth: The planet's flux over the star's.
        signal: A function from times to relative fluxes, which replaces the planet's light curve.
        duration: In days. The visit holds the nearest whole number of 64-frame cubes.
        start: BJD_TDB. By default the visit is centred on the planet's first eclipse after `t0`.
        frame_time: In seconds.
        channel: 1 or 2.
        electrons: About the star's signal within 2.25 pixels, in each frame.
        position: The star's mean `(x, y)`. By default it is about 0.05 pixels off the sweet spot.
        systematics: With `False`, the star stands still and nothing disturbs it, `ramp` and
            `red_noise` included, while every pixel has the same draw of photon and read noise.
        ramp: The share of the flux that is missing at the start, and returns in about 30 minutes.
        red_noise: The RMS of a change in flux that nothing in the frames explains.
        red_noise_time: The time over which that noise is correlated, in days.
        seed: Fixes everything that is random.

    >>> simulate(duration=0.01)
    <Visit of 'XO-3b': 448 frames of 32 × 32, channel 2>
    """
    random = _generator(seed, channel)
    frame_time = _arrays.number(frame_time, "frame_time", unit="s", positive=True)
    duration = _arrays.number(duration, "duration", unit="d", positive=True)
    cube_time = (_CUBE * _period(frame_time) + 1.28) / DAY
    count = _checked_count(_CUBE * max(1, round(min(duration / cube_time, _MOST_FRAMES))))
    cube, frame = np.divmod(np.arange(count), _CUBE)
    elapsed = cube * cube_time + (frame + 0.5) * _period(frame_time) / DAY
    if start is None:
        start = planet.eclipse_time() - elapsed[-1] / 2
    time = _arrays.number(days(start, "start"), "start") + elapsed
    light = planet.light_curve(time, eclipse_depth) if signal is None else signal(time)
    light = np.broadcast_to(_arrays.floats(light, "signal", ndim=(0, 1), finite=True), count)

    offset = random.normal(0, 0.035, 2)
    center = _CHANNELS[channel].aim + offset
    if position is not None:
        center = np.array(checked_position(position, (SUBARRAY, SUBARRAY)))
    x, y, blur = _pointing(random, elapsed, center)
    settling = 1 - _arrays.number(ramp, "ramp") * np.exp(-elapsed / (30 * _MINUTE))
    memory = _arrays.number(red_noise_time, "red_noise_time", unit="d", positive=True)
    wander = _arrays.number(red_noise, "red_noise") * _correlated(random, elapsed, memory)
    disturbance = settling * (1 + wander) * (1 - _FIRST_FRAME_LOSS * (frame == 0))
    gain = _intrapixel_gain(_CHANNELS[channel], x, y, blur) * disturbance
    if not systematics:
        x, y, blur = (np.full(count, values.mean()) for values in (x, y, blur))
        gain = _intrapixel_gain(_CHANNELS[channel], x, y, blur)
    return _observe(
        random,
        {"signal": light, "x": x, "y": y, "blur": blur, "gain": gain},
        electrons=_arrays.number(electrons, "electrons", positive=True),
        cosmic_rays=systematics,
        time=time,
        aor=np.full(count, 1 + seed % 10**8),
        frame=frame.astype(np.int16),
        channel=channel,
        target=planet.name or "Simulated star",
        read_noise=_READ_NOISE,
        frame_time=frame_time,
        planet=planet,
    )


def simulate_calibration(
    frames: int = 787_060, *, channel: int = 2, electrons: float = 96_000.0, seed: int = 0
) -> Visit:
    """Observations of a constant star that map the quarter of a pixel around the sweet spot.

    They follow the set of Krick et al. (2020): half an hour each, with frames of 0.1 s summed in
    fours. A small set still has 40 observations, of fewer frames each.

    Args:
        frames: How many summed frames there are; the default is the paper's number.
        channel: 1 or 2.
        electrons: About the star's signal within 2.25 pixels, in each summed frame.
        seed: Fixes everything that is random.
    """
    random = _generator(seed, channel)
    count = _checked_count(frames)
    observations = np.array_split(np.arange(count), min(count, max(40, count // 4500)))
    aor, time = np.empty(count, np.int64), np.empty(count)
    x, y, blur = np.empty((3, count))
    # A sunflower pattern fills a disc evenly with any number of points.
    for number, place in enumerate(random.permutation(len(observations))):
        rows = observations[number]
        angle, reach = place * math.pi * (3 - 5**0.5), ((place + 0.5) / len(observations)) ** 0.5
        center = _CHANNELS[channel].aim + 0.25 * reach * np.array(
            [math.cos(angle), math.sin(angle)]
        )
        elapsed = np.linspace(0, 30 * _MINUTE, len(rows))
        x[rows], y[rows], blur[rows] = _pointing(random, elapsed, center)
        aor[rows], time[rows] = 1 + number, 2_455_400 + 2000 * number / len(observations) + elapsed
    gain = _intrapixel_gain(_CHANNELS[channel], x, y, blur)
    return _observe(
        random,
        {"signal": np.ones(count), "x": x, "y": y, "blur": blur, "gain": gain},
        electrons=_arrays.number(electrons, "electrons", positive=True),
        cosmic_rays=True,
        time=time,
        aor=aor,
        frame=np.full(count, -1, np.int16),
        channel=channel,
        target="Simulated calibration star",
        read_noise=2 * _READ_NOISE,
        frame_time=0.4,
    )


def _generator(seed: int, channel: int) -> np.random.Generator:
    require_one_of(channel, "channel", _CHANNELS)
    return np.random.default_rng(whole_number(seed, "seed", 0))


def _checked_count(count: int) -> int:
    if not (isinstance(count, int | np.integer) and 1 <= count <= _MOST_FRAMES):
        raise InputError(f"a simulation holds 1 to {_MOST_FRAMES:,} frames, not {count}")
    return int(count)


def _period(frame_time: float) -> float:
    return 0.984 * frame_time


def _correlated(random: np.random.Generator, elapsed: Array, memory: float) -> Array:
    """Noise of unit variance whose correlation falls by a factor e in `memory` days."""
    count = len(elapsed)
    step = (elapsed[-1] - elapsed[0]) / (count - 1) if count > 1 else memory
    size = 1 << (2 * count - 1).bit_length()
    lag = np.minimum(np.arange(size), size - np.arange(size))
    power = np.fft.rfft(np.exp(-lag * step / memory)).real.clip(0)
    return np.fft.irfft(np.fft.rfft(random.standard_normal(size)) * np.sqrt(power))[:count]


def _pointing(
    random: np.random.Generator, elapsed: Array, center: Array
) -> tuple[Array, Array, Array]:
    """The star's position, and the sigma by which fast jitter smears it, in pixels."""
    settling = random.normal(0, 0.05, (2, 1)) * np.exp(-elapsed / (25 * _MINUTE))
    drift = random.normal([[0.0], [0.25]], 0.08, (2, 1)) * np.minimum(elapsed, 1)
    # A heater cycle warms the spacecraft faster than it cools.
    phase = 2 * np.pi * (elapsed / (random.uniform(36, 42) * _MINUTE) + random.uniform())
    wobble = random.uniform([[0.005], [0.015]], [[0.02], [0.035]]) * (
        np.sin(phase) + 0.3 * np.sin(2 * phase)
    )
    jitter = [0.012 * _correlated(random, elapsed, _MINUTE / 3) for _ in "xy"]
    path = settling + drift + wobble + jitter + random.normal(0, 0.008, (2, len(elapsed)))
    x, y = path - path.mean(axis=1, keepdims=True) + center[:, np.newaxis]
    return x, y, 0.04 * np.exp(0.25 * _correlated(random, elapsed, 5 * _MINUTE))


def _intrapixel_gain(channel: _Channel, x: Array, y: Array, blur: Array) -> Array:
    gain = np.full(len(x), channel.floor)
    for place, peak, width, height in zip(
        (x, y), channel.peak, channel.width, channel.height, strict=True
    ):
        offset = place - peak - np.round(place - peak)
        variance = width**2 + blur**2
        gain += height * width / np.sqrt(variance) * np.exp(-(offset**2) / (2 * variance))
    for across, along, phase in _RIPPLES:
        gain += _RIPPLE_HEIGHT * np.cos(2 * np.pi * (across * x + along * y) + phase)
    return gain


def _observe(
    random: np.random.Generator,
    truth: dict[str, Array],
    *,
    electrons: float,
    cosmic_rays: bool,
    channel: int,
    read_noise: float,
    frame_time: float,
    **facts: Any,
) -> Visit:
    """The visit that sees `truth`; `facts` are its other attributes."""
    count, exposure_time = len(truth["x"]), 0.96 * frame_time
    noise_seed = int(random.integers(2**63))
    temperature = 28.672 + 0.0014 * np.repeat(random.integers(-1, 2, count // _CUBE + 1), _CUBE)
    rays = random.poisson(min(_COSMIC_RAYS_PER_SECOND * frame_time, 1) * count) * cosmic_rays
    struck = np.sort(random.integers(count, size=rays))
    ray_y, ray_x = random.integers(SUBARRAY, size=(2, rays))
    ray_charge = random.lognormal(math.log(1500), 0.8, rays).astype(np.float32)
    # About 88% of the light falls within 2.25 pixels.
    light = electrons / 0.88 * truth["signal"] * truth["gain"]
    stars = np.column_stack([truth["x"], truth["y"], light, truth["blur"]])
    camera = np.array(_CHANNELS[channel].psf), _SKY_PER_SECOND * exposure_time, read_noise

    def source(start: int, stop: int, rows: slice, columns: slice) -> Array:
        frames = np.empty((stop - start, SUBARRAY, SUBARRAY), np.float32)
        kernels.render_frames(stars[start:stop], *camera, noise_seed, start, frames)
        hits = slice(*np.searchsorted(struck, [start, stop]))
        np.add.at(frames, (struck[hits] - start, ray_y[hits], ray_x[hits]), ray_charge[hits])
        return np.ascontiguousarray(frames[:, rows, columns])

    middle = np.floor([np.median(truth[axis]) + 0.5 for axis in "xy"])
    return Visit(
        source=source,
        positions=np.full((count, 2), middle),
        shape=(SUBARRAY, SUBARRAY),
        temperature=temperature[:count],
        channel=channel,
        gain=3.71,
        read_noise=read_noise,
        exposure_time=exposure_time,
        frame_time=frame_time,
        truth=truth,
        **facts,
    )
