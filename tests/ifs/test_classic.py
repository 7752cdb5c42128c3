import numpy as np
import pytest
from exosift import InputError, ifs
from exosift.ifs.injection import before_derotation

from tests.reference import ifs as reference
from tests.reference import vip


@pytest.fixture(scope="module")
def long_scene(small):
    return small([ifs.Companion(10.3, 70, 2e-3, 25)], seed=1, exposures=20, systematics=3)


def miss(found, scene):
    x, y = scene.companions[0].position(scene.lazy)
    return np.hypot(found.candidates["x"][0] - x, found.candidates["y"][0] - y)


@pytest.mark.parametrize("method", ["stcm", "snr"])
def test_the_papers_maps_find_a_planet_among_hot_pixels(long_scene, method):
    found = ifs.detect(long_scene.observation, long_scene.template, method)
    assert miss(found, long_scene) < 1.5
    assert np.isnan(found.candidates["false_alarm_probability"]).all()
    raw = ifs.detect(long_scene.observation, long_scene.template, method, prepare=False)
    assert found.provenance["settings"]["repaired"]
    assert not raw.provenance["settings"]["repaired"]


def test_stcm_is_the_papers_recipe(small):
    scene = small(exposures=5, systematics=0, size=31)
    obs = scene.observation
    tensor = reference.correlate(obs, scene.template, np.linspace(-100, 100, 21))
    theirs = ifs.stcm_map(ifs.derotate(tensor, obs.angles))[8:-8, 8:-8]
    ours = ifs.detect(obs, scene.template, "stcm").map[8:-8, 8:-8]
    assert np.mean(abs(ours - theirs) < 1e-2) > 0.99


@pytest.mark.parametrize("components", [None, 3])
def test_adi_equals_vip(components):
    random, angles = np.random.default_rng(0), np.linspace(0, 200, 14)
    speckles = reference.gaussian_spots((41, 41), random.uniform(5, 35, (30, 3)), 4)
    cube = speckles * random.uniform(0.95, 1.05, (14, 1, 1)) + random.normal(0, 0.3, (14, 41, 41))
    for frame, (dx, dy) in zip(cube, before_derotation(9, 4, angles), strict=True):
        frame += reference.gaussian_spots(frame.shape, [(20 + dx, 20 + dy, 2)], 4)
    options = {"imlib": "opencv", "verbose": False}
    frame = (
        vip.pca(cube, angles, ncomp=3, **options)
        if components
        else vip.median_sub(cube, angles, **options)
    )
    found = ifs.detect(
        ifs.Observation(cube, angles=angles, fwhm=4), method="adi", components=components
    )
    inner = slice(10, -10), slice(10, -10)
    assert np.nanpercentile(abs(found.map - ifs.snr_map(frame, 4))[inner], 90) < 0.07
    assert np.hypot(found.candidates["x"][0] - 29, found.candidates["y"][0] - 24) < 2


@pytest.mark.parametrize("method", ["stcm", "snr"])
def test_blank_borders_channels_and_exposures(long_scene, method):
    obs = long_scene.observation
    cube = obs.cube.copy()
    cube[:, :, :3] = cube[..., -3:] = cube[:, 100:110] = cube[2] = np.nan
    given = ifs.Observation(cube, obs.wavelength, obs.angles, resolving_power=2000)
    found = ifs.detect(given, long_scene.template, method)
    assert miss(found, long_scene) < 1.5
    assert np.isfinite(found.map[10:27, 7:14]).all()


@pytest.mark.parametrize(
    ("part", "keywords", "cause"),
    [
        (slice(1), {"method": "stcm"}, "three or more exposures"),
        (slice(None), {"method": "adi", "components": 6}, "components must lie"),
        (slice(None), {"method": "stcm", "components": 2}, "option of the method 'adi'"),
        (slice(None), {"method": "snr", "velocities": [0, 10]}, "one velocity"),
        (slice(None), {"at": [(50, 3)]}, "positions on the map"),
    ],
)
def test_refusals(scene, part, keywords, cause):
    with pytest.raises(InputError, match=cause):
        ifs.detect(scene.observation.take(part), scene.template, **keywords)
