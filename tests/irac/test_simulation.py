import tracemalloc

import numpy as np
import pytest
from exosift import InputError, irac
from exosift._core import irac as kernels
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf


def usable(visit):
    table = irac.photometry(visit)
    return (
        table,
        np.asarray(table["flags"] == 0),
        np.asarray(table["flux"] / np.median(table["flux"])),
    )


def test_rendered_pixels_have_the_analytic_mean_and_white_photon_noise():
    stars, frames = np.tile([12.3, 17.8, 5e4, 0.3], (4000, 1)), np.empty((4000, 32, 32), np.float32)
    kernels.render_frames(stars, np.array([[1, 0.2, -0.1, 0.4]]), 20, 9, 7, 0, frames)
    along, across = (
        np.diff(erf((np.arange(33) - 0.5 - c) / (0.5 * 2**0.5))) / 2 for c in (17.7, 12.5)
    )
    mean = 20 + 5e4 * np.outer(along, across)
    deviates = (frames - mean) / np.sqrt(mean + 81)
    assert abs(deviates.mean(axis=0)).max() < 4.5 / 4000**0.5
    assert abs(deviates.std(axis=0) - 1).max() < 0.05
    assert np.mean(deviates**4) == pytest.approx(3, abs=0.1)
    for axis in range(3):
        assert abs(np.mean(deviates * np.roll(deviates, 1, axis))) < 2e-3


@given(st.lists(st.tuples(*[st.floats() | st.floats(0, 32)] * 4), max_size=40))
def test_any_stars_are_rendered_without_touching_other_frames(stars):
    def last_frame(rows):
        frames = np.empty((len(rows), 32, 32), np.float32)
        kernels.render_frames(np.array(rows), np.array([[1, 0, 0, 0.8]]), 20, 9, 7, 0, frames)
        return frames[-1]

    sound = (15.0, 15.0, 5e4, 0.0)
    expected = last_frame([sound] * (len(stars) + 1))
    np.testing.assert_array_equal(last_frame([*stars, sound]), expected)


def test_a_seed_fixes_the_frames_however_they_are_fetched():
    frames = irac.simulate(duration=0.01, seed=1).frames()
    np.testing.assert_array_equal(
        irac.simulate(duration=0.01, seed=1).frames(77, 300), frames[77:300]
    )
    assert not np.any(irac.simulate(duration=0.01, seed=2).frames()[5] == frames[5])


@pytest.mark.parametrize("options", [{}, {"channel": 1}, {"position": (14.7, 15.3)}])
def test_the_twin_has_the_same_noise_and_no_systematics(options):
    visit, twin = (irac.simulate(duration=0.1, systematics=on, **options) for on in (True, False))
    (table, good, flux), (_, _, twin_flux) = usable(visit), usable(twin)
    assert np.std(twin_flux / twin.truth["signal"]) == pytest.approx(69_000**-0.5, rel=0.06)
    assert np.corrcoef(np.diff(flux[good]), np.diff(twin_flux[good]))[0, 1] > 0.9
    assert np.corrcoef((flux / twin_flux)[good], visit.truth["gain"][good])[0, 1] > 0.8
    assert np.corrcoef(table["y"][good], visit.truth["y"][good])[0, 1] > 0.98
    assert np.mean(flux[visit.frame == 0]) == pytest.approx(0.992, abs=0.003)


def test_red_noise_and_the_ramp_have_their_sizes():
    plain = irac.simulate(duration=2)
    red = irac.simulate(duration=2, red_noise=3e-4).truth["gain"] / plain.truth["gain"] - 1
    assert red.std() == pytest.approx(3e-4, rel=0.15)
    assert np.corrcoef(red[:-300], red[300:])[0, 1] == pytest.approx(np.exp(-1), abs=0.15)
    ramp = irac.simulate(duration=2, ramp=0.002).truth["gain"] / plain.truth["gain"]
    assert ramp[[0, -1]] == pytest.approx([0.998, 1], abs=1e-5)


def test_an_injected_signal_scales_the_star_and_not_the_background():
    visit = irac.simulate(duration=0.005)
    signal = np.linspace(0.9, 1.1, len(visit))
    before, after = irac.photometry(visit), irac.photometry(visit.inject(signal))
    np.testing.assert_allclose(after["flux"] / before["flux"], signal, rtol=1e-6)
    for name in ("background", "x", "noise_pixels"):
        np.testing.assert_allclose(after[name], before[name], rtol=1e-5)
    with pytest.raises(InputError, match="signal has 3 values"):
        visit.inject([1, 1, 1])


def test_injections_in_a_row_keep_memory_flat():
    visit = irac.simulate(duration=0.001)
    tracemalloc.start()
    held = []
    for _ in range(200):
        visit.inject(np.ones(len(visit))).frames()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[10] < 200_000


def test_coadding_skips_first_frames_and_stays_inside_cubes():
    visit = irac.simulate(duration=0.003)
    frames, summed = visit.frames(), visit.coadd(4)
    assert len(summed) == 2 * 15
    np.testing.assert_allclose(summed.frames(15, 16)[0], frames[65:69].sum(axis=0), rtol=1e-6)
    assert summed.time[15] == pytest.approx(visit.time[65:69].mean(), abs=1e-9)
    with pytest.raises(InputError, match="no 64 consecutive frames"):
        visit.coadd(64)


@pytest.mark.parametrize(
    "options",
    [{"channel": 3}, {"duration": 1e9}, {"duration": -1}, {"seed": -1}, {"position": (50, 5)}],
)
def test_impossible_simulations_are_refused(options):
    with pytest.raises(InputError):
        irac.simulate(**options)
