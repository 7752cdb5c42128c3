from dataclasses import replace

import astropy.units as units
import numpy as np
import pytest
from astropy.time import Time
from exosift import InputError, irac
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.reference.eclipse_fit import batman_curve

PLANET = irac.Planet(period=3, t0=2_455_000.25, rp=0.1, a=10, inc=90)
TOML = "period = 3\nt0 = 2455000.25\nrp = 0.1\na = 10\ninc = 90\n"


@given(st.floats(3, 20), st.floats(80, 90), st.floats(0, 0.6), st.floats(-180, 360))
def test_light_curves_are_batmans(a, inc, ecc, w):
    assume(ecc == 0 or ecc > 1e-4)
    planet = irac.Planet(3, 0, 0.1, a, inc, ecc, w, u=(0.2, 0.1))
    time = np.linspace(-1, 5, 5001)
    expected = batman_curve(planet, time, 1e-3)
    np.testing.assert_allclose(planet.light_curve(time, 1e-3), expected, atol=1e-7, rtol=0)


def test_nonlinear_limb_darkening_is_good_to_a_ppm():
    planet = replace(PLANET, t0=0, u=(0.5, -0.2, 0.1, -0.05))
    time = np.linspace(-0.1, 0.1, 301)
    np.testing.assert_allclose(planet.light_curve(time), batman_curve(planet, time, 0), atol=1e-6)


def test_an_eccentric_eclipse_is_where_kepler_puts_it():
    planet = irac.Planet(period=3, t0=0, rp=0.1, a=10, inc=90, ecc=0.3, w=0)
    assert planet.eclipse_time() == pytest.approx(2.06424, abs=1e-5)
    assert planet.light_curve([1.5, 2.06424], 1e-3) == pytest.approx([1.001, 1])
    assert planet.t0 == 0


def test_light_takes_time_to_cross_the_orbit():
    planet = replace(PLANET, star_radius=0.05 * units.au / PLANET.a)
    assert (planet.eclipse_time() - planet.t0 - 1.5) * 86400 == pytest.approx(49.9, abs=0.01)


def test_duration_matches_the_circular_formula():
    assert PLANET.duration() == pytest.approx(3 / np.pi * np.arcsin(1.1 / 10), rel=1e-4)
    assert replace(PLANET, inc=70).duration("transit") == 0


def test_any_form_of_time_gives_the_same_curve():
    time = PLANET.t0 + np.linspace(-0.1, 1.6, 400)
    expected = PLANET.light_curve(time, 1e-3)
    forms = time - 2_400_000.5, time - 2_450_000, time.astype(">f8"), time * units.day
    for form in (*forms, Time(time, format="jd", scale="tdb").tai):
        np.testing.assert_allclose(PLANET.light_curve(form, 1e-3), expected, atol=1e-8)
    with pytest.raises(InputError, match="same zero"):
        PLANET.light_curve(time - time[0])


def test_long_exposures_dilution_and_phase_curves():
    time = PLANET.t0 + np.linspace(-0.07, 0.07, 15)
    fine = PLANET.light_curve(time[:, None] + np.linspace(-900, 900, 2001) / 86400).mean(axis=1)
    np.testing.assert_allclose(PLANET.light_curve(time, exposure_time=1800), fine, atol=3e-6)
    diluted = replace(PLANET, dilution=1).light_curve(time)
    np.testing.assert_allclose(1 - diluted, (1 - PLANET.light_curve(time)) / 2, atol=1e-12)
    for planet in PLANET, replace(PLANET, ecc=1e-4):
        time = planet.t0 + np.linspace(0, 3, 361)
        curve = planet.light_curve(time, 1e-3, phase_amplitude=4e-4, phase_offset=30)
        assert curve.argmax() == 150


def test_a_file_may_have_a_bom_and_any_case(tmp_path):
    (tmp_path / "b.toml").write_text("\ufeff" + TOML.upper().replace("\n", "\r\n"), newline="")
    assert irac.Planet.read(tmp_path / "b.toml") == PLANET


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TOML.replace("a = 10", "a = 9.81\necc = 0.914"), "inside the star"),
        (TOML.replace("a = 10", "a = 0.05"), "inside the star"),
        (TOML.replace("0.1", "1.2"), "share of the star's radius"),
        (TOML.replace("0.1", "0,1"), "not TOML"),
        (TOML.replace("0.1", '"0.1 Rs"'), "rp must be a number"),
        (TOML.replace("0.1", "nan"), "rp must be finite"),
        (TOML.replace("period", "perod"), "did you mean period"),
        (TOML.replace("inc = 90", ""), "lacks inc"),
        (TOML + "u = [1, 2, 3]", "1, 2 or 4"),
        (TOML + "u = [3]", "negative light"),
        (TOML + "t0_error = -1", "negative"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "b.toml").write_text(text)
    with pytest.raises(InputError, match=rf"b\.toml.*{cause}"):
        irac.Planet.read(tmp_path / "b.toml")
