import json
import math
from dataclasses import replace

import astropy.units as units
import exosift
import numpy as np
import pytest
from astropy.table import QTable
from astropy.time import Time
from astropy.timeseries import TimeSeries
from exosift import InputError, irac
from exosift.irac.fitting.problem import Likelihood
from hypothesis import given
from hypothesis import strategies as st

from tests.reference import eclipse_fit as reference

PLANET = irac.Planet(period=1.2, t0=2_457_000.0, rp=0.12, a=5.0, inc=87.0)
ECLIPSE = PLANET.eclipse_time()
MINUTE = 1 / 1440


def observe(
    planet=PLANET,
    depth=2e-3,
    *,
    centre=ECLIPSE,
    hours=6.0,
    frames=4000,
    noise=1.5e-3,
    seed=0,
    **curve,
):
    """A light curve with centroids alone, made without the package's simulator."""
    random = np.random.default_rng(seed)
    time = centre + np.linspace(-0.5, 0.5, frames) * hours / 24
    wobble = np.sin(2 * np.pi * time / (39 * MINUTE))
    x, y = random.normal(0, 0.02, (2, frames)) + np.outer([0.01, 0.03], wobble)
    y += np.linspace(-0.04, 0.04, frames)
    gain = 1 + 0.02 * x - 0.04 * y - 0.2 * x**2 - 0.3 * y**2
    flux = 900 * planet.light_curve(time, depth, **curve) * gain * random.normal(1, noise, frames)
    return {"time": time, "flux": flux, "x": 15.1 + x, "y": 15.1 + y}


def agrees(found, name, truth, sigmas=3.0):
    return abs(getattr(found, name) - truth) < sigmas * getattr(found, f"{name}_error")


@pytest.fixture(scope="module")
def simulated():
    return irac.photometry(irac.simulate(seed=3))


@pytest.mark.parametrize("method", ["pld", "polynomial", "bliss", "kernel"])
def test_each_method_agrees_with_its_plain_version_and_the_truth(simulated, method):
    found = irac.fit(simulated, irac.XO_3B, method)
    plain, plain_error = reference.fit_depth(simulated, irac.XO_3B, method)
    assert set(found.alternatives["method"]) == {method}
    assert agrees(found, "depth", 1500e-6)
    assert agrees(found, "depth", plain)
    assert 0.7 * plain_error < found.depth_error < 250e-6


def test_auto_weighs_everything_and_nears_the_photon_limit(simulated):
    found = irac.fit(simulated, irac.XO_3B)
    table = found.alternatives
    assert set(table["method"]) == {"none", "pld", "polynomial", "bliss", "kernel"}
    assert set(table["radius"]) == set(simulated.meta["radii"])
    assert np.sum(table["weight"] * table["depth"]) == pytest.approx(found.depth)
    assert agrees(found, "depth", 1500e-6)
    assert found.depth_error < 120e-6
    assert 1 < found.photon_noise_ratio < 1.15


def test_the_weights_do_not_depend_on_the_depth():
    deep, none = (irac.fit(observe(depth=d), PLANET, fit_time=False) for d in (5e-3, 0))
    assert deep.depth - none.depth == pytest.approx(5e-3, abs=3e-6)
    tables = (fit.alternatives.copy() for fit in (deep, none))
    weights = [
        t[np.lexsort([t["correction"], t["bin_size"], t["denoised"], t["baseline"]])]["weight"]
        for t in tables
    ]
    np.testing.assert_allclose(*weights, atol=2e-3)


def test_the_published_fit_is_least_squares_on_a_fixed_orbit():
    table = QTable(observe() | {"flags": np.zeros(4000)})
    found = irac.fit(table, PLANET, "polynomial", baseline="quadratic")
    plain, plain_error = reference.fit_depth(table, PLANET, "polynomial", order=2, fit_time=False)
    assert found.depth == pytest.approx(plain, abs=0.25 * plain_error)
    assert found.eclipse_time == pytest.approx(ECLIPSE, abs=1e-8)
    assert math.isnan(found.eclipse_time_error)


@pytest.mark.parametrize("red", [0, 4e-4])
def test_errors_cover_the_truth(red):
    scores = []
    for seed in range(40):
        table, random = observe(seed=seed, frames=1500), np.random.default_rng(seed + 99)
        # A moving mean, which is not of the family that the fit assumes.
        table["flux"] *= (
            1 + red * np.convolve(random.normal(size=1579), np.ones(80), "valid") / 80**0.5
        )
        found = irac.fit(table, PLANET, "polynomial")
        scores.append((found.depth - 2e-3) / found.depth_error)
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.35


@pytest.mark.parametrize("minutes", [-50, -6, 25])
def test_a_stale_ephemeris_is_found(minutes):
    table = observe(replace(PLANET, t0=PLANET.t0 + minutes * MINUTE))
    for planet in PLANET, replace(PLANET, t0_error=0.2 * MINUTE):
        found = irac.fit(table, planet)
        assert agrees(found, "eclipse_delay", minutes * MINUTE)
        assert agrees(found, "eclipse_time", ECLIPSE + minutes * MINUTE)
        assert agrees(found, "depth", 2e-3)


def test_a_prior_on_the_time_is_used_where_the_data_agree():
    found = irac.fit(observe(), replace(PLANET, t0_error=0.05 * MINUTE))
    assert found.eclipse_time_error == pytest.approx(0.05 * MINUTE, rel=0.05)


def test_an_eclipses_time_measures_an_uncertain_eccentricity():
    truth = replace(PLANET, ecc=0.03, w=0)
    ecc, error = irac.fit(observe(truth), replace(truth, ecc=0.01, ecc_error=0.02)).parameters[
        "ecc"
    ]
    assert abs(ecc - 0.03) < 3 * error < 0.003


def test_no_eclipse_gives_an_upper_limit_and_no_floor():
    found = irac.fit(observe(depth=0), PLANET)
    assert not found.detected
    assert math.isnan(found.eclipse_time_error)
    assert found.depth + 2 * found.depth_error < found.upper_limit < 8 * found.depth_error
    assert agrees(irac.fit(observe(depth=-5e-4), PLANET), "depth", -5e-4)


def test_a_transit_with_unknown_limb_darkening_and_priors_on_the_orbit():
    truth = replace(PLANET, rp=0.125, a=5.1, u=(0.15, 0.2), t0=PLANET.t0 + 3 * MINUTE)
    given = replace(PLANET, a_error=0.2, inc_error=0.5, period_error=1e-6)
    found = irac.fit(observe(truth, 0, centre=PLANET.t0), given)
    assert math.isnan(found.depth)
    assert agrees(found, "transit_depth", 0.125**2)
    assert agrees(found, "transit_delay", 3 * MINUTE)
    a, a_error = found.parameters["a"]
    assert abs(a - 5.1) < 3 * a_error < 0.5
    assert found.residual_rms == pytest.approx(1.5e-3, rel=0.05)


@pytest.mark.parametrize("ecc", [0, 0.2])
def test_a_phase_curve_across_a_pointing_jump(ecc):
    planet = replace(PLANET, ecc=ecc, w=30, star_radius=1.0)
    shape = {"phase_amplitude": 8e-4, "phase_offset": 25}
    table = observe(planet, centre=planet.eclipse_time() + 0.6, hours=33, frames=20_000, **shape)
    table["aor"] = np.arange(20_000) > 13_000
    table["flux"] *= 1 + 1.5e-3 * table["aor"]
    found = irac.fit(table, planet)
    assert "steps" in found.best["baseline"]
    assert agrees(found, "depth", 2e-3)
    assert agrees(found, "phase_amplitude", 8e-4)
    assert agrees(found, "phase_offset", 25)
    assert agrees(found, "nightside_flux", 2e-3 - 1.6e-3 * math.cos(math.radians(25)))
    assert found.phase_offset_error < 6


def test_a_phase_curve_does_not_hide_part_of_a_lone_eclipse():
    planet = replace(PLANET, period=0.8, rp=0.16)
    scene = {"centre": planet.eclipse_time(), "hours": 4.5, "noise": 2.5e-3}
    flat, curved = (observe(planet, 4e-3, phase_amplitude=a, **scene) for a in (0, 1.7e-3))

    def loss(baseline):
        return np.subtract(*(irac.fit(t, planet, baseline=baseline).depth for t in (flat, curved)))

    assert abs(loss("auto")) < 60e-6 < 120e-6 < loss("linear")


def test_dilution_and_its_uncertainty():
    planet = replace(PLANET, dilution=0.5)
    found = irac.fit(observe(planet, noise=3e-4), replace(planet, dilution_error=0.15))
    assert found.depth == pytest.approx(2e-3, abs=6e-5)
    assert found.depth_error == pytest.approx(2e-4, rel=0.1)


def test_long_exposures():
    table = observe(centre=PLANET.t0, hours=8, frames=60, noise=5e-5, exposure_time=480)
    assert irac.fit(table, PLANET).residual_rms < 6e-5
    assert irac.fit(table, PLANET, exposure_time=0).residual_rms > 9e-5


def test_brightness_temperature_follows_from_plancks_law():
    from astropy.modeling.models import BlackBody

    glow = [BlackBody(kelvin * units.K)(4.49 * units.um) for kelvin in (1700, 5800)]
    table = observe(depth=PLANET.rp**2 * float(glow[0] / glow[1]))
    found = irac.fit(table, replace(PLANET, star_temperature=5800), channel=2)
    assert agrees(found, "brightness_temperature", 1700)
    assert found.brightness_temperature_error < 40


def test_settling_is_trimmed_and_masks_are_obeyed():
    table = observe()
    table["flux"] *= 1 - 6e-3 * np.exp(-(table["time"] - table["time"][0]) / (6 * MINUTE))
    flare = ECLIPSE + np.array([5, 25]) * MINUTE
    table["flux"] *= 1 + 0.01 * ((table["time"] > flare[0]) & (table["time"] < flare[1]))
    found = irac.fit(table, PLANET, mask=[flare - 2_400_000.5])
    assert found.light_curve["time"][0] > table["time"][0] + 5 * MINUTE
    assert agrees(found, "depth", 2e-3)
    assert found.depth_error < 100e-6


def test_a_short_first_aor_is_dropped():
    table = observe() | {"aor": np.arange(4000) >= 330}
    assert irac.fit(table, PLANET).light_curve["time"][0] >= table["time"][330]


def test_visits_far_apart_share_a_depth_but_not_a_level():
    first, second = observe(), observe(centre=ECLIPSE + 120, seed=1)
    second["flux"] *= 1.03
    both = irac.fit({name: np.append(first[name], second[name]) for name in first}, PLANET)
    apart = irac.compare([irac.fit(first, PLANET), irac.fit(second, PLANET)])
    assert both.depth == pytest.approx(apart.mean, abs=both.depth_error)
    assert both.plot().axes[0].get_xlim()[1] < 14


def test_any_form_of_one_table_gives_one_depth():
    table = observe()
    expected = irac.fit(table, PLANET)
    order = np.random.default_rng(0).permutation(8000) % 4000
    date = Time(table["time"], format="jd", scale="tdb")
    forms = [
        {name.upper(): values.astype(">f8") for name, values in table.items()},
        {name: values[order] for name, values in table.items()},
        table | {"time": table["time"] - 2_400_000.5, "flux": table["flux"] * 1e-20 * units.Jy},
        TimeSeries(time=date, data={name: table[name] for name in ("flux", "x", "y")}),
        QTable(table).as_array(),
    ]
    for form in forms:
        assert irac.fit(form, PLANET).depth == pytest.approx(expected.depth, abs=1e-6)
    found = irac.fit(table, replace(PLANET, t0=PLANET.t0 - 2_400_000.5 - 1200))
    assert found.eclipse_time == pytest.approx(expected.eclipse_time, abs=1e-6)


def test_flags_gaps_and_cosmic_rays_cost_only_their_frames():
    table = observe() | {"flags": np.zeros(4000, int)}
    expected = irac.fit(table, PLANET)
    table["flux"][[5, 1900, 2000, 2001, 2100]] = np.nan, 0, 1e9, 2e3, np.inf
    table["x"][2200], table["flags"][2300:2305], table["flux"][2300:2305] = 17, 4, 1
    found = irac.fit(table, PLANET)
    assert len(found.light_curve) == len(expected.light_curve) - 11
    assert found.depth == pytest.approx(expected.depth, abs=1e-5)


def test_a_flux_that_the_user_changed_is_the_one_fitted(simulated):
    table = simulated.copy()
    table["flux"] *= irac.XO_3B.light_curve(table["time"], 2e-3)
    assert agrees(irac.fit(table, irac.XO_3B), "depth", 3.5e-3)


@pytest.mark.parametrize("method", ["auto", "bliss", "kernel"])
def test_a_perfect_instrument_gives_the_exact_depth(method):
    table = observe()
    table |= {
        "flux": PLANET.light_curve(table["time"], 2e-3),
        "x": np.ones(4000),
        "y": np.ones(4000),
    }
    assert irac.fit(table, PLANET, method).depth == pytest.approx(2e-3, abs=2e-6)


def test_the_thread_count_changes_no_bit(simulated):
    before, depths = exosift.threads(), set()
    for count in (1, 3):
        exosift.set_threads(count)
        depths.add(irac.fit(simulated, irac.XO_3B).depth)
    exosift.set_threads(before)
    assert len(depths) == 1


def test_samples_match_the_quoted_errors():
    found = irac.fit(observe(), PLANET, "polynomial")
    samples = found.sample(1500, seed=1)
    assert (len(samples), len(found.sample(1))) == (1500, 1)
    for name in ("depth", "eclipse_time"):
        value, error = found.parameters[name]
        low, middle, high = np.quantile(samples[name], [0.16, 0.5, 0.84])
        assert middle == pytest.approx(value, abs=0.3 * error)
        assert (high - low) / 2 == pytest.approx(error, rel=0.2)


def test_a_gain_map_alone_before_a_method_and_in_auto():
    x = y = np.linspace(-0.3, 0.3, 121)
    gain = 1 + 0.02 * x - 0.2 * x**2 - (0.04 * y + 0.3 * y**2)[:, None]
    right, table = irac.GainMap(15.1 + x, 15.1 + y, gain), observe()
    for found in irac.fit(table, PLANET, right), irac.fit(table, PLANET, "bliss", model=right):
        assert agrees(found, "depth", 2e-3)
        assert found.residual_rms == pytest.approx(1.5e-3, rel=0.03)
    assert irac.fit(table, PLANET, model=right).best["calibrated"]
    noisy = replace(right, gain=gain + np.random.default_rng(0).normal(0, 3e-3, gain.shape))
    assert not irac.fit(table, PLANET, model=noisy).best["calibrated"]
    half = replace(right, trusted=np.tile(x > 0, (121, 1)))
    assert len(irac.fit(table, PLANET, half).light_curve) < 2100
    assert len(irac.fit(table, PLANET, half, extrapolate=True).light_curve) > 3990
    with pytest.raises(InputError, match="for channel 2"):
        irac.fit(QTable(table, meta={"channel": 1}), PLANET, replace(right, channel=2))


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ({"centre": ECLIPSE + 0.2, "hours": 3}, {}, r"eclipse at 2457000.6000, 3.3 h before"),
        ({"centre": PLANET.t0}, {"event": "eclipse"}, "covers no eclipse.*does cover a transit"),
        ({}, {"event": "transit"}, "covers no transit: the nearest is the transit"),
        ({"hours": 1}, {}, "too few frames inside or outside"),
        ({"frames": 10}, {}, "only 10 frames"),
        ({}, {"method": "pld"}, "pld needs"),
        ({}, {"method": "ica"}, "method must be one of"),
        ({}, {"method": "model"}, "need a model"),
        ({}, {"radius": 3}, "no flux for a radius of 3"),
        ({}, {"trim": -1}, "trim cannot be negative"),
        ({}, {"exposure_time": 60}, "exceeds the 5.4 s between frames"),
        ({}, {"bin_size": 0}, "bin_size"),
        ({}, {"mask": [(2_457_005, 2_457_006)]}, "mask covers no frame"),
    ],
)
def test_refusals_name_the_cause(table, options, cause):
    with pytest.raises(InputError, match=cause):
        irac.fit(observe(**table), PLANET, **options)


@given(st.data())
def test_odd_tables_are_fitted_or_refused(data):
    draw = data.draw
    table = observe(
        centre=draw(st.sampled_from([ECLIPSE, ECLIPSE + 0.09, PLANET.t0])),
        hours=draw(st.sampled_from([2.4, 5, 30])),
        frames=draw(st.sampled_from([21, 45, 400])),
        noise=draw(st.sampled_from([0, 1e-3, 0.7])),
    )
    name, value = (
        draw(st.sampled_from(list(table))),
        draw(st.sampled_from([0, 15, np.nan, -1e30, 1e300])),
    )
    table[name][:: draw(st.sampled_from([1, 2, 7, 1000]))] = value
    try:
        found = irac.fit(table, PLANET, draw(st.sampled_from(["auto", "bliss", "kernel"])))
    except InputError:
        return
    assert np.isfinite(found.alternatives["depth"]).all()
    assert np.nanmax([found.depth_error, found.transit_depth_error]) > 0
    json.dumps(found.summary(), allow_nan=False)


def test_comparing_visits():
    found = irac.compare([1.0, 3.0], [1.0, 2.0])
    assert (found.mean, found.repeatability, found.reduced_chi_squared) == pytest.approx(
        (1.4, 2, 0.8)
    )
    assert found.mean_error == pytest.approx(0.8**0.5)
    with pytest.raises(InputError, match="two visits"):
        irac.compare([1.0])


def test_ctrl_c_while_sampling_prints_nothing(monkeypatch, capsys):
    def interrupt_a_step(likelihood, columns):
        if columns.shape[1] > 1:
            raise KeyboardInterrupt
        return project(likelihood, columns)

    found = irac.fit(irac.photometry(irac.simulate(frame_time=30)), irac.XO_3B, "pld")
    project = Likelihood.project
    monkeypatch.setattr(Likelihood, "project", interrupt_a_step)
    with pytest.raises(KeyboardInterrupt):
        found.sample(16)
    assert capsys.readouterr() == ("", "")
