from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from exosift import InputError, ifs
from exosift.ifs import hydrogen, synthetic
from exosift.ifs.starlight import splines
from exosift.ifs.trials import SpectralTrials
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from tests.reference import ifs as reference


def rebuilt(scene, cube=None, **changes):
    obs = scene.observation
    options = {"fwhm": obs.fwhm, "center": obs.center, "resolving_power": scene.resolving_power}
    options |= {"angles": obs.angles, "tellurics": obs.tellurics} | changes
    return ifs.Observation(obs.cube if cube is None else cube, obs.wavelength, **options)


def confident(found):
    return found.candidates[found.candidates["false_alarm_probability"] < 1e-3]


def assert_only(found, companions, reach=0.7):
    table, obs = confident(found), found.detector.observation
    assert len(table) == len(companions)
    for companion in companions:
        x, y = companion.position(obs)
        assert np.hypot(table["x"] - x, table["y"] - y).min() < reach


@pytest.fixture(scope="module")
def found(scene):
    return ifs.detect(scene.observation, scene.template)


def test_it_measures_a_planet_within_its_errors(scene, planet):
    found = ifs.detect(rebuilt(scene, star_model=scene.star, pixel_scale=10), scene.planet)
    assert_only(found, [planet], 0.2)
    best = found.candidates
    for name in ("separation", "position_angle", "velocity", "contrast"):
        assert abs(best[name].value[0] - getattr(planet, name)) < 3 * best[f"{name}_error"].value[0]
    assert best["contrast_error"][0] < 0.05 * planet.contrast
    assert best["separation_mas"].value[0] == pytest.approx(103, abs=2)
    assert best["delta_mag"].value[0] == pytest.approx(-2.5 * np.log10(planet.contrast), abs=0.1)


def test_the_extracted_spectrum_scatters_about_the_planets_by_its_errors(small):
    scene = small([ifs.Companion(10, 70, 2e-3)], seed=1)
    spectra = ifs.detect(scene.observation, scene.planet).spectra
    pulls = (spectra["contrast"] - spectra["model"]) / spectra["contrast_error"]
    assert np.std(pulls) == pytest.approx(1, abs=0.1)
    assert np.std(spectra["contrast"] / spectra["contrast_error"]) > 1.3


def test_scores_agree_with_a_plain_numpy_filter(small):
    scene = small([ifs.Companion(10, 70, 3e-4)], seed=3)
    obs, velocities = rebuilt(scene, star_model=scene.star), np.array([-50.0, 0, 80])
    detector = ifs.detect(obs, scene.template, velocities=velocities).detector
    ours = np.moveaxis(detector.stack.formal_scores(detector.filters[0]), -1, 0)[:, 6:-6, 6:-6]
    theirs = reference.matched_scores(obs, scene.template, velocities, spans=5)[:, 6:-6, 6:-6]
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.95
    assert ours.std() == pytest.approx(theirs.std(), rel=0.15)


@pytest.mark.parametrize("faults", [{}, {"fringes": 0.02, "systematics": 3}], ids=str)
def test_empty_maps_are_unit_gaussians_with_honest_false_alarms(small, faults):
    scenes = [small(seed=seed, exposures=2, photons=1e5, **faults) for seed in range(16)]
    results = [ifs.detect(scene.lazy, scene.template) for scene in scenes]
    values = np.array([result.detector.searched(result.map) for result in results])
    assert np.nanmean(values) == pytest.approx(0, abs=0.1)
    assert np.nanstd(values) == pytest.approx(1, abs=0.08)
    chances = [result.candidates["false_alarm_probability"][0] for result in results]
    assert min(chances) > 1e-3
    assert 0.25 < np.mean(chances) < 0.75
    assert 1e-4 < np.median(results[0].contrast_limit["contrast"]) < 3e-2


@pytest.mark.parametrize("strength", [0, 0.5, 1])
def test_the_stars_hydrogen_lines_are_told_from_tellurics(strength):
    wavelength = np.r_[np.linspace(1.45, 1.8, 700), np.linspace(1.93, 2.45, 1040)]
    star, sky = (
        made().sample(wavelength, 2000)[0] for made in (synthetic.star, synthetic.telluric)
    )
    lines = (star * wavelength**5 * np.expm1(14_387.77 / (wavelength * 9600))) ** strength
    fitted = hydrogen.fitted_lines(wavelength, lines * sky * wavelength**-3, splines(wavelength))
    assert np.std(fitted / lines) <= 0.35 * np.std(lines)


def test_a_molecule_that_the_planet_lacks_is_not_found():
    wavelength, random = np.linspace(1.4, 1.9, 20_000), np.random.default_rng(0)
    flat = ifs.Template(wavelength, np.ones(20_000))
    scene = ifs.simulate(
        [ifs.Companion(10, 0, 3e-3)],
        exposures=1,
        size=31,
        channels=700,
        wavelength_range=(1.5, 1.8),
        planet=flat,
        photons=1e6,
    )
    molecule = ifs.Template.from_cross_section(wavelength, random.random(20_000) ** 30)
    at = scene.companions[0].position(scene.lazy)
    assert ifs.detect(scene.observation, flat, at=at).forced["significance"][0] > 5
    assert ifs.detect(scene.observation, molecule, at=at).forced["significance"][0] < 3


def test_the_count_of_trials_agrees_with_brute_force():
    random = np.random.default_rng(1)
    vectors = np.exp(-0.5 * ((np.arange(60) - np.linspace(10, 50, 80)[:, None]) / 3) ** 2)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    best = (random.standard_normal((200_000, 60)) @ vectors.T).max(axis=1)
    for level in (1.0, 2.5, 3.5):
        tail = ndtr(-SpectralTrials(vectors).sigmas(level))
        assert tail == pytest.approx(np.mean(best > level), rel=0.15)


@pytest.mark.parametrize(
    "changes",
    [
        {"exposures": 1, "photons": 6e6},
        {"rotation": 0},
        {"telluric": None},
        {"fringes": 0.03, "systematics": 3},
    ],
    ids=str,
)
def test_other_instruments(small, planet, changes):
    scene = small([planet], seed=2, **changes)
    assert_only(ifs.detect(scene.lazy, scene.template), [planet])


def test_missing_data_and_poor_exposures_cost_little(scene, planet, found):
    cube = scene.observation.cube.copy()
    cube[:, :, :3] = cube[..., -3:] = cube[:, 100:110] = cube[2] = np.nan
    cube[4] += np.random.default_rng(0).normal(0, 3000, cube.shape[1:])
    damaged = ifs.detect(rebuilt(scene, cube), scene.template)
    assert_only(damaged, [planet])
    assert damaged.candidates["score"][0] > 0.7 * found.candidates["score"][0]
    assert np.isfinite(damaged.map[5:-5, 5:-5]).all()
    assert np.isnan(damaged.map[0, 18])


def test_a_supplied_variance_weights_the_samples(scene, planet):
    cube, random = scene.observation.cube, np.random.default_rng(0)
    extra = np.where(random.random(cube.shape) < 0.3, 1000.0, 0)
    noisy = cube + extra * random.standard_normal(cube.shape)
    variance = 1e-7 * (abs(cube).mean(axis=0) + 25 + extra**2)
    plain = ifs.detect(rebuilt(scene, noisy), scene.template, at=planet.position(scene.lazy))
    weighted = ifs.detect(rebuilt(scene, noisy, variance=variance), scene.template)
    assert_only(weighted, [planet])
    assert weighted.candidates["score"][0] > 3 * plain.forced["score"][0]


@pytest.mark.parametrize("outside", [False, True])
def test_a_saturated_star_or_one_outside_the_field(scene, planet, found, outside):
    obs = scene.observation
    star = np.einsum("tcyx,yx->tc", scene.light(0)[None], reference.star_aperture(obs))[0]
    cube = obs.cube[..., :15] if outside else np.minimum(obs.cube, 8000)
    given = rebuilt(scene, cube, star_spectrum=star, psf=scene.light(0).mean(axis=0))
    result = ifs.detect(given, scene.template)
    assert_only(result, [planet])
    assert result.candidates["contrast"][0] == pytest.approx(
        found.candidates["contrast"][0], rel=0.25
    )


def test_a_bright_companion_neither_hides_a_faint_one_nor_breeds_false_ones(small):
    faint, bright = ifs.Companion(11, 200, 1.5e-3, -30), ifs.Companion(10, 120, 0.1, 20)
    alone, both = small([faint], seed=4), small([faint, bright], seed=4)
    expected = ifs.detect(alone.lazy, alone.template).candidates["score"][0]
    result = ifs.detect(both.lazy, both.template)
    assert_only(result, [faint, bright])
    assert result.candidates["score"][1] > 0.7 * expected
    np.testing.assert_allclose(confident(result)["contrast"], [0.1, 1.5e-3], rtol=0.25)


def test_several_bright_planets_are_not_taken_for_a_pattern_in_the_noise(small):
    planets = [ifs.Companion(9 + i, 90 * i, 2e-2) for i in range(4)]
    scene = small(planets, size=51)
    result = ifs.detect(scene.lazy, scene.planet)
    assert_only(result, planets, 0.2)
    np.testing.assert_allclose(confident(result)["contrast"], 2e-2, rtol=0.1)


def test_a_bank_names_each_candidates_best_template(small):
    line, emitter = ifs.Template.line(2.16612), ifs.Companion(9, 250, 2e-4, -40)
    scene = small([ifs.Companion(11, 30, 3e-3)], seed=6)
    obs = ifs.inject(scene.observation, line, emitter)
    result = ifs.detect(obs, [scene.template, scene.planet, line])
    assert_only(result, [emitter, *scene.companions])
    rows = {row["template"]: row for row in confident(result)}
    assert set(rows) == {line.name, scene.planet.name}
    assert rows[line.name]["velocity"].value == pytest.approx(-40, abs=10)
    assert rows[line.name]["contrast"] == pytest.approx(2e-4, rel=0.2)


def test_an_unlabelled_air_template_still_finds_the_planet(scene, planet):
    in_air = ifs.Template(scene.planet.wavelength / 1.000273, scene.planet.flux)
    best = ifs.detect(scene.observation, in_air).candidates[0]
    assert best["velocity"].value == pytest.approx(planet.velocity + 82, abs=6)


def test_epochs_are_aligned_on_the_barycentre(small, planet):
    nights = [
        small(
            [replace(planet, velocity=25 - motion)],
            seed=seed,
            exposures=3,
            resolving_power=4000,
            channels=1500,
        )
        for seed, motion in enumerate((-29, 29))
    ]
    cube = np.concatenate([night.observation.cube for night in nights])
    angles, motions = np.tile(nights[0].lazy.angles, 2), np.repeat([-29, 29], 3)
    blurred, aligned = (
        ifs.detect(
            rebuilt(nights[0], cube, angles=angles, barycentric_velocity=v), nights[0].planet
        ).candidates[0]
        for v in (0, motions + 5)
    )
    assert aligned["velocity"].value == pytest.approx(30, abs=3)
    assert aligned["score"] > 1.08 * blurred["score"]


def test_masked_channels_do_not_count(scene):
    cube, wavelength = scene.observation.cube.copy(), scene.observation.wavelength
    cube[:, (wavelength > 2.1) & (wavelength < 2.15)] *= -50
    clean, spoiled = (
        ifs.detect(rebuilt(scene, given, mask=[(2.1, 2.15)]), scene.template).map
        for given in (None, cube)
    )
    np.testing.assert_array_equal(clean, spoiled)


def test_forced_measurements(scene, planet, found):
    at = [planet.position(scene.lazy), (28, 9)]
    there, elsewhere = ifs.detect(scene.observation, scene.template, at=at).forced
    assert (there["x"], there["y"]) == at[0]
    assert there["contrast"] == pytest.approx(found.candidates["contrast"][0], rel=0.03)
    assert abs(elsewhere["contrast"]) < 4 * elsewhere["contrast_error"]
    assert elsewhere["false_alarm_probability"] > 1e-3


@pytest.mark.parametrize("parity", ["east-left", "east-right"])
def test_the_wcs_puts_the_candidate_at_its_position_angle(scene, tmp_path, parity):
    obs = rebuilt(scene, pixel_scale=25, north=33, parity=parity, coordinates=(86.8, -51.1))
    result = ifs.detect(obs, scene.template)
    result.save(tmp_path)
    wcs, best = WCS(fits.getheader(tmp_path / "map.fits")), result.candidates[0]
    star, source = wcs.pixel_to_world(18, 18), wcs.pixel_to_world(best["x"], best["y"])
    assert (star.ra.deg, star.dec.deg) == pytest.approx((86.8, -51.1), abs=1e-9)
    assert star.position_angle(source).deg == pytest.approx(best["position_angle"].value, abs=1e-3)
    assert star.separation(source).mas == pytest.approx(best["separation_mas"].value)
    assert best["position_angle"].value == pytest.approx(
        33 + (70 if parity == "east-left" else 290), abs=2
    )


@pytest.mark.parametrize("scale", [1e-22, 1e20])
def test_the_unit_of_flux_does_not_matter(scene, found, scale):
    result = ifs.detect(rebuilt(scene, scene.observation.cube * np.float32(scale)), scene.template)
    np.testing.assert_allclose(result.map, found.map, atol=0.05)


@given(
    st.tuples(st.integers(1, 4), st.integers(32, 140), st.integers(1, 19), st.integers(1, 19)),
    st.sampled_from([0, 0.05, 0.6, 1]),
    st.sampled_from([np.nan, np.inf, 0, -1e30]),
    st.sampled_from(["matched", "matched", "stcm", "snr", "adi"]),
)
def test_any_cube_gives_a_map_with_no_detection_or_a_refusal(shape, share, hole, method):
    random = np.random.default_rng(shape)
    cube = np.where(random.random(shape) < share, hole, random.normal(100, 3, shape))
    wavelength, angles = 2.2 + 5e-4 * np.arange(shape[1]), 9.0 * np.arange(shape[0])
    try:
        result = ifs.detect(
            ifs.Observation(cube, wavelength, angles, fwhm=2), synthetic.template(), method
        )
    except InputError:
        assert share or min(shape[2:]) < 5 or (shape[0] < 3 and method in ("stcm", "adi"))
    else:
        assert result.map.shape == shape[2:]
        assert not np.isinf(result.map).any()
        assert not np.any(result.candidates["false_alarm_probability"] < 1e-5)


def test_refusals(scene):
    flat = ifs.Template(np.linspace(1, 3, 9000), np.ones(9000), name="flat")
    for arguments, cause in [
        ((scene.observation,), "needs a template"),
        ((scene.observation, flat, "stcm"), "flat has no lines"),
        ((scene.observation, "model.txt"), "must be an exosift.ifs.Template"),
        ((scene.observation.cube, flat), "must be an ifs.Observation"),
        ((scene.observation, scene.template, "best"), "method must be"),
        ((rebuilt(scene, center=(-9, 4)), scene.template), "give star_spectrum"),
    ]:
        with pytest.raises(InputError, match=cause):
            ifs.detect(*arguments)
