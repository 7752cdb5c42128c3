"""Each cube kernel beside its fastest peer. The first size of each is the paper's."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import exosift
import numpy as np
import pytest
from exosift import ifs
from exosift.ifs import synthetic
from exosift.ifs.correlation import folded_weights

from tests.reference import ifs as reference
from tests.reference import vip

pytestmark = pytest.mark.filterwarnings("ignore")
PAPER = (83, 2000, 61, 61)
VELOCITIES = np.linspace(-100, 100, 21)


def label(shape):
    return " × ".join(map(str, shape))


def noise(shape, dtype=np.float32):
    return np.random.default_rng(1).standard_normal(shape).astype(dtype)


def cube_of(shape, dtype=np.float32):
    cube = np.empty(shape, dtype)
    block = 100 + noise((100, *shape[2:]))
    for start in range(0, shape[1], 100):
        cube[:, start : start + 100] = block[: shape[1] - start]
    return cube


def read_once(cube):
    """The least that any method must do, on as many threads as ours."""
    parts = np.array_split(cube.reshape(-1).view(np.uint32), exosift.threads())
    with ThreadPoolExecutor(len(parts)) as pool:
        list(pool.map(np.max, parts))


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        (PAPER, "float32"),
        (PAPER, "big-endian"),
        ((24, 2000, 61, 61), "float64"),
        ((24, 2000, 61, 61), "NaN borders"),
        ((24, 2000, 61, 61), "401 velocities"),
        ((1, 3700, 320, 320), "float32"),
        ((10, 1665, 64, 19), "float32"),
        ((1, 2000, 61, 61), "float32"),
    ],
    ids=str,
)
def test_cross_correlate(race, shape, kind):
    cube = cube_of(shape, {"big-endian": ">f4", "float64": "f8"}.get(kind, "f4"))
    if kind == "NaN borders":
        cube[:, :, :4] = cube[:, :, -4:] = cube[..., :4] = cube[..., -4:] = np.nan
    velocities = np.linspace(-2000, 2000, 401) if kind == "401 velocities" else VELOCITIES
    center = (shape[3] // 2, shape[2] // 2)
    obs = ifs.Observation(
        cube, np.linspace(1.45, 2.45, shape[1]), fwhm=4.8, center=center, resolving_power=2000
    )
    template, aperture = synthetic.template(), reference.star_aperture(obs)

    def folded():
        weights = np.zeros((len(velocities), shape[1]))
        weights[:, obs.channels] = folded_weights(obs, template, velocities)
        return reference.correlate_folded(cube, weights, aperture)

    race(
        f"`cross_correlate`, {label(shape)}, {kind}",
        lambda: ifs.cross_correlate(obs, template, velocities),
        {"NumPy, folded": folded},
        limit=lambda: read_once(cube),
    )


@pytest.mark.parametrize("method", ["fft", "lanczos4", "bicubic", "bilinear"])
@pytest.mark.parametrize("shape", [(83, 21, 61, 61), (1, 1, 61, 61), (20, 1, 320, 320)], ids=label)
def test_derotate(race, shape, method):
    cube, angles = noise(shape), np.linspace(-20, 21, shape[0])
    options = (
        {"imlib": "vip-fft"} if method == "fft" else {"imlib": "opencv", "interpolation": method}
    )
    race(
        f"`derotate`, {label(shape)}, {method}",
        lambda: ifs.derotate(cube, angles, method),
        {
            "VIP": lambda: [
                vip.cube_derotate(cube[:, k], angles, **options) for k in range(shape[1])
            ]
        },
    )


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((83, 61, 61), "float32"), ((83, 61, 61), "float64"), ((300, 320, 320), "float32")],
    ids=str,
)
def test_stim_map(race, shape, dtype):
    cube = noise(shape, dtype)
    race(
        f"`stim_map`, {label(shape)}, {dtype}",
        lambda: ifs.stim_map(cube),
        {"VIP": lambda: vip.stim_map(cube)},
    )


@pytest.mark.parametrize("name", ["inverse_stim_map", "normalized_stim_map"])
def test_other_stim_maps(race, name):
    cube, angles = noise((83, 61, 61)), np.linspace(-20, 20, 83)
    race(
        f"`{name}`, 83 × 61 × 61",
        lambda: getattr(ifs, name)(cube, angles),
        {"VIP": lambda: getattr(vip, name)(cube, angles)},
    )


def test_stcm_map(race):
    tensor = noise((83, 21, 61, 61))

    def with_vip():
        best = tensor.mean(axis=0).argmax(axis=0)
        return vip.stim_map(np.take_along_axis(tensor, best[None, None], 1)[:, 0])

    race(
        "`stcm_map`, 83 × 21 × 61 × 61",
        lambda: ifs.stcm_map(tensor),
        {"NumPy and VIP": with_vip},
        limit=lambda: read_once(tensor),
    )


@pytest.mark.parametrize(("side", "fwhm"), [(61, 4.8), (101, 7.3)])
def test_snr_map(race, side, fwhm):
    frame = noise((side, side), np.float64)
    race(
        f"`snr_map`, {side} × {side}",
        lambda: ifs.snr_map(frame, fwhm),
        {"VIP": lambda: vip.snrmap(frame, fwhm, verbose=False)},
    )


@cache
def detection_map(side):
    return ifs.snr_map(
        noise((side, side)) + reference.gaussian_spots((side, side), [(40, 35, 4)], 4.8), 4.8
    )


@pytest.mark.parametrize("side", [61, 201])
def test_count_blobs(race, side):
    image, thresholds = np.nan_to_num(detection_map(side)), np.linspace(1, 6, 10)
    race(
        f"`count_blobs`, {side} × {side}, 10 thresholds",
        lambda: ifs.count_blobs(image, thresholds, [(40, 35)], 4.8),
        {"VIP": lambda: vip.compute_binary_map(image, thresholds, [(40, 35)], 4.8, 2, 0.7, 3)},
    )
