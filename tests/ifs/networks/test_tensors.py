from dataclasses import replace

import numpy as np
import pytest
from exosift import ifs
from exosift.ifs.injection import Injector
from exosift.ifs.networks import samples
from exosift.ifs.networks.false_alarms import HeldOutNoise
from exosift.ifs.networks.tensors import TENSORS, PaperTensor, WeightedTensor
from scipy.ndimage import gaussian_filter, maximum_filter

VELOCITIES = np.linspace(-100, 100, 5)
each_tensor = pytest.mark.parametrize("make", TENSORS.values(), ids=TENSORS)


def test_paper_tensor_is_the_derotated_correlation_in_units_of_noise(scene):
    obs = ifs.repair(scene.observation)
    tensor = PaperTensor(obs, scene.template, VELOCITIES, bins=2)
    turned = ifs.derotate(
        ifs.cross_correlate(obs, scene.template, VELOCITIES), obs.angles, "lanczos4"
    )
    for index, frames in enumerate(np.split(turned, 2)):
        expected = np.moveaxis(np.nansum(frames, axis=0), 0, -1) * tensor._scale[index]
        seen = np.isfinite(frames[:, 0]).any(axis=0)
        expected = expected[seen] - np.median(expected[seen], axis=0)
        np.testing.assert_allclose(tensor.values[index][seen], expected, atol=0.02)


@each_tensor
def test_decoys_have_the_noise_of_the_data(scene, make):
    tensors = [
        make(replace(scene, seed=seed).observation, scene.template, VELOCITIES, 2, 5)
        for seed in range(6)
    ]
    values, decoys = np.array([[t.values] for t in tensors]), np.array([t.decoys for t in tensors])

    def statistics(values):
        inner = values[..., 3:-3, 3:-3, :]
        across, along = inner[..., 1:, :] * inner[..., :-1, :], inner[..., 1:] * inner[..., :-1]
        return np.array([inner.std(), across.mean() / inner.var(), along.mean() / inner.var()])

    np.testing.assert_allclose(statistics(decoys), statistics(values), atol=0.08)
    assert decoys.std() == pytest.approx(1, abs=0.1)
    assert abs(np.mean(decoys * values)) < 0.05


@each_tensor
def test_a_companion_stays_out_of_the_decoys(other_scene, planet, make):
    tensor = make(other_scene.observation, other_scene.template, VELOCITIES, 1, 60)
    x, y = np.rint(planet.position(other_scene.lazy)).astype(int)
    assert tensor.values[0, y, x].max() > 3
    assert np.sqrt(np.mean(tensor.decoys[:, 0, y, x] ** 2)) < 1.5


@each_tensor
@pytest.mark.parametrize("bins", [1, 2])
def test_the_linear_response_is_what_a_simulated_planet_adds(scene, planet, make, bins):
    faint = replace(planet, contrast=1.5e-3)
    empty = make(scene.observation, scene.template, VELOCITIES, bins)
    with_planet = scene.observation.replace(
        exposures=scene.observation.exposures.of(
            scene.observation.cube + [scene.light(i, faint) for i in range(scene.exposures)]
        ),
    )
    added = make(with_planet, scene.template, VELOCITIES, bins).values - empty.values
    injector = Injector(scene.observation, scene.planet).at_velocity(faint.velocity)
    response = faint.contrast * empty.response(injector, *faint.position(scene.lazy))
    assert np.sum(added * response) / np.sum(response**2) == pytest.approx(1, abs=0.15)


def test_sectors_split_the_sky_by_position_angle(scene):
    everywhere = np.ones((27, 27), bool)
    parts = [
        samples.sectors(scene.lazy, everywhere, angles)
        for angles in (samples.TRAINING_ANGLES, samples.VALIDATION_ANGLES, samples.TEST_ANGLES)
    ]
    assert np.array_equal(np.sum(parts, axis=0), everywhere)
    for angle in (60, 120, 180, 360):  # Where the paper and `mroc` test.
        x, y = np.rint(ifs.Companion(10, angle, 0).position(scene.lazy)).astype(int)
        assert parts[2][y, x]


def test_samples_have_planets_where_their_labels_say(scene):
    tensor = WeightedTensor(scene.observation, scene.template, VELOCITIES, 1, 8)
    planets = samples.Planets(tensor, 7, np.random.default_rng(0))
    inside = samples.sectors(scene.lazy, tensor.covered, samples.TRAINING_ANGLES)
    inputs, labels = samples.Samples(planets, tensor.decoys, inside, 16).draw(2000)
    middles = inputs[:, 0, 3, 3].max(axis=1)
    assert labels.mean() == 0.5
    assert samples.FAINT[0] < np.median(middles[labels[:, 0] == 1]) < 1.5 * samples.FAINT[1]
    assert np.median(middles[labels[:, 0] == 0]) < 1


@pytest.fixture(scope="module")
def smooth_noise():
    """`HeldOutNoise` for a score that is the decoy itself, and the decoys."""
    fields = np.random.default_rng(0).standard_normal((150, 41, 41))
    fields = gaussian_filter(fields, 2, axes=(1, 2), mode="wrap")
    fields /= fields.std()
    held_out, searched = np.zeros((41, 41), bool), np.ones((41, 41), bool)
    held_out[10:31, 6:35] = True

    def score(field, wanted):
        return np.where(wanted, field, np.nan)

    return HeldOutNoise(score, fields, held_out, searched, 4.8), np.r_[fields, -fields], held_out


@pytest.mark.parametrize("level", [2.5, 3.0, 3.5])
def test_false_alarms_equal_a_count_of_every_peak(smooth_noise, level):
    noise, fields, held_out = smooth_noise
    tops = (fields == maximum_filter(fields, (1, 3, 3))) & held_out & (fields > level)
    maps = len(fields) * held_out.mean()
    assert noise.false_alarms(level) == pytest.approx((tops.sum() + 1) / maps, rel=0.1)
    assert noise.tail(level) == pytest.approx(
        np.mean(fields[:, held_out] > level), abs=2e-4, rel=0.1
    )


def test_no_rate_is_smaller_than_the_sample_can_show(smooth_noise):
    noise, fields, held_out = smooth_noise
    assert noise.false_alarms(1e9) == pytest.approx(1 / (len(fields) * held_out.mean()))
    assert noise.tail(1e9) > 1 / (len(fields) * held_out.sum())
    assert noise.false_alarms(np.nextafter(noise.score_for(0.1), 9)) <= 0.1
    with pytest.raises(ValueError, match=r"cannot show 0\.001 false alarms"):
        noise.score_for(1e-3)
