import signal
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from astropy.table import QTable
from exosift import InputError, ifs
from exosift.ifs.networks import fitting, samples

from tests.reference.networks import random_network

VELOCITIES = [-100, 0, 100]
KINDS = [(ifs.C3po, "weighted"), (ifs.C3po, "paper"), (ifs.Clando, "weighted")]


@pytest.fixture(scope="module", autouse=True)
def short_epochs():
    schedules = {
        "c3po": fitting._Schedule(64, 3200, 512),
        "clando": fitting._Schedule(16, 800, 128),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "_SCHEDULES", schedules)
        yield


@pytest.fixture(scope="module", params=KINDS, ids=lambda kind: f"{kind[0].name}-{kind[1]}")
def trained(request, scene):
    make, tensor = request.param
    return make(
        scene.observation, [scene.template], VELOCITIES, tensor=tensor, epochs=4, noise_maps=6
    )


@pytest.fixture(scope="module")
def c3po(stored):
    return ifs.Network.load(stored)


def distance(row, companion, obs):
    return np.hypot(*np.subtract(companion.position(obs), (row["x"], row["y"])))


def test_a_network_learns_to_find_a_planet_in_other_noise(trained, other_scene, planet):
    assert min(trained.network.training["validation_losses"]) < 0.3  # Guessing gives 0.69.
    brighter = replace(
        planet, contrast=planet.contrast * (1 + 2 * (trained.layout.tensor == "paper"))
    )
    obs = replace(other_scene, companions=[brighter]).observation
    best, second = trained.on(obs).candidates()[:2]
    assert distance(vars(best), planet, obs) < 1
    assert best.columns["log_odds"] > np.nanmax(trained.searched(trained.log_odds)) + 1
    assert best.false_alarm_probability < second.false_alarm_probability


def test_networks_work_in_mroc_and_contrast_curve(trained, scene):
    obs, method = (
        replace(scene, seed=3).observation,
        partial(type(trained), network=trained.network, noise_maps=6),
    )
    table = ifs.mroc(obs, scene.template, method, contrasts=[1e-5, 1e-2], annuli=[(2, 3)]).table
    clean = table[table["mean_false_positives"] <= 0.5]
    faint, bright = (clean["true_positive_rate"][clean["contrast"] == c] for c in (1e-5, 1e-2))
    assert faint.max() < 0.2
    assert bright.max() > 0.9

    options = {"false_alarms": 0.5, "separations": [8], "position_angles": 7}
    limit, matched = (
        ifs.contrast_curve(obs, scene.template, each, **options).table["contrast"][0]
        for each in (method, "matched")
    )
    assert 0.5 < limit / matched < (5 if trained.layout.tensor == "paper" else 2)


def test_a_companion_is_not_learned_as_noise(other_scene, planet):
    bright = replace(planet, contrast=0.1)
    obs = replace(other_scene, companions=[bright]).observation
    method = partial(ifs.C3po, epochs=2)
    table = ifs.detect(obs, other_scene.template, method, VELOCITIES).candidates
    assert distance(table[0], planet, obs) < 0.5
    assert table["false_alarm_probability"][0] < 0.01 < table["false_alarm_probability"][1]


def test_a_seed_fixes_the_training_with_one_velocity(scene):
    first, again, other = (
        ifs.C3po(scene.observation, [scene.template], [0], seed=seed, epochs=1).map
        for seed in (5, 5, 6)
    )
    np.testing.assert_array_equal(first, again)
    assert np.nanmax(np.abs(first - other)) > 1e-4


def test_a_probability_near_one_is_no_smaller_false_alarm_rate(c3po, other_scene, planet):
    obs, place = other_scene.observation, planet.position(other_scene.lazy)
    method = partial(ifs.C3po, network=c3po, noise_maps=10)
    found = ifs.detect(obs, other_scene.template, method, at=[place, (20, 20)])
    best, maps = found.candidates[0], found.provenance["settings"]["noise_maps"]
    assert best["score"] > 0.95
    assert maps == pytest.approx(10, rel=0.15)
    assert best["false_alarm_probability"] == pytest.approx(1 - np.exp(-1 / maps), rel=0.02)
    assert best["velocity"].value == pytest.approx(planet.velocity, abs=30)
    assert 1e-4 < found.forced["false_alarm_probability"][0] < 0.01
    assert found.forced["false_alarm_probability"][1] > 0.01


@pytest.mark.parametrize("tensor", ["weighted", "paper"])
def test_missing_data_leave_nan_only_where_nothing_was_seen(c3po, other_scene, planet, tensor):
    cube, lazy = other_scene.observation.cube.copy(), other_scene.lazy
    cube[1], cube[:, 50:55], cube[:, :, :, 22:] = np.nan, np.nan, np.nan
    obs = ifs.Observation(
        cube, lazy.wavelength, lazy.angles, fwhm=3, center=lazy.center, resolving_power=2000
    )
    network = replace(c3po, layout=replace(c3po.layout, tensor=tensor))
    detector = network(obs, [other_scene.template])
    assert np.isnan(detector.map[13, 26])
    assert np.isfinite(detector.map[4:23, 4:18]).all()
    x, y = np.rint(planet.position(obs)).astype(int)
    assert detector.tensor.values[0, y, x].max() > 2


def test_clando_takes_a_blank_bin(scene):
    cube, lazy = scene.observation.cube.copy(), scene.lazy
    cube[1] = np.nan
    obs = ifs.Observation(
        cube, lazy.wavelength, lazy.angles, fwhm=3, center=lazy.center, resolving_power=2000
    )
    detector = random_network("clando", 4, 3, 3.0)(obs, [scene.template])
    assert [bool(each.any()) for each in detector.tensor.values] == [True, False, True, True]
    assert np.isfinite(detector.map[4:23, 4:23]).all()


def test_the_command_trains_saves_and_reuses_a_network(cli, tmp_path, other_scene, planet):
    other_scene.write(tmp_path / "cube.fits")
    template = other_scene.template
    np.savetxt(tmp_path / "model.txt", np.c_[template.wavelength, template.flux])
    command = ["detect", tmp_path / "cube.fits", "--template", tmp_path / "model.txt"]
    command += ["--template-medium", "vacuum"]
    network = ["--network", tmp_path / "first" / "network.npz"]
    status, printed = cli(*command, "--method", "c3po", "--out", tmp_path / "first")
    assert status == 0
    assert "1 candidate has a false-alarm probability under 0.01" in printed
    assert cli(*command, "--method", "c3po", *network, "--out", tmp_path / "second")[0] == 0
    first, second = (
        QTable.read(tmp_path / name / "candidates.ecsv") for name in ("first", "second")
    )
    assert distance(first[0], planet, other_scene.lazy) < 1
    np.testing.assert_array_equal(first["log_odds"], second["log_odds"])
    assert len(first.meta["settings"]["training"]["validation_losses"]) < 30  # It stopped early.

    status, printed = cli(*command, *network, "--out", tmp_path / "third")
    assert (status, "need the method c3po or clando" in printed) == (1, True)


@pytest.mark.parametrize(
    ("make", "changes", "options", "message"),
    [
        (ifs.C3po, {"rotation": 10}, {}, "20° or more; these span 10°"),
        (ifs.Clando, {"exposures": 1}, {}, "20° or more"),
        (ifs.Clando, {"exposures": 3}, {}, "needs 4 exposures"),
        (ifs.Clando, {}, {"bins": 3}, "bins must be a whole number from 4"),
        (ifs.C3po, {}, {"bins": 4}, "bins is an option of clando"),
        (ifs.C3po, {}, {"tensor": "raw"}, "tensor must be 'weighted' or 'paper'"),
        (ifs.C3po, {}, {"seed": -1}, "seed must be a whole number"),
        (ifs.C3po, {}, {"epochs": 1.5}, "epochs must be a whole number"),
        (ifs.C3po, {}, {"velocities": np.arange(600)}, "1 to 501 velocities"),
        (ifs.C3po, {"size": 1024}, {"velocities": np.arange(99)}, "crop the field"),
        (ifs.C3po, {"fwhm": 20}, {}, "FWHM of up to 16"),
    ],
)
def test_refusals(scene, make, changes, options, message):
    with pytest.raises(InputError, match=message):
        make(replace(scene, **changes).lazy, [scene.template], **options)


def test_a_network_takes_exactly_one_template(scene):
    for templates, message in ((None, "needs a template"), ([scene.template] * 2, "one template")):
        with pytest.raises(InputError, match=message):
            ifs.detect(scene.lazy, templates, "c3po")


@pytest.mark.parametrize(
    ("make", "changes", "options", "message"),
    [
        (ifs.C3po, {}, {"velocities": [-50, 0, 50]}, "takes no other grid"),
        (ifs.C3po, {}, {"velocities": [0]}, "takes no other grid"),
        (ifs.C3po, {"fwhm": 3.4}, {}, "FWHM of 3 px, but the data have 3.4"),
        (ifs.C3po, {"resolving_power": 1000}, {}, "resolution of 150 km/s"),
        (ifs.C3po, {}, {"seed": 0}, "no options for training"),
        (ifs.Clando, {}, {}, "is a c3po, not a clando"),
    ],
)
def test_a_trained_network_refuses_other_data(c3po, scene, make, changes, options, message):
    with pytest.raises(InputError, match=message):
        make(replace(scene, **changes).lazy, [scene.template], network=c3po, **options)


def test_without_the_extra_one_line_says_what_to_install(scene, tmp_path):
    scene.write(tmp_path / "cube.fits")
    program = "import sys; sys.modules.update(keras=None, tensorflow=None)\n"
    program += "from exosift.cli import main; main()"
    arguments = ["detect", "cube.fits", "--line", "2.166", "--method", "clando", "--out", "out"]
    run = subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 1
    (line,) = run.stderr.splitlines()
    assert line.endswith("pip install 'exosift[nn]'")
    assert not (tmp_path / "out").exists()


def test_ctrl_c_stops_an_endless_training(scene, monkeypatch):
    monkeypatch.setitem(fitting._SCHEDULES, "clando", fitting._Schedule(32, 100_000, 32))
    draw = samples.Samples.draw
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])

    def draw_and_press_soon(self, count):
        drawn = draw(self, min(count, 32))
        calls.append(count)
        if len(calls) == 3:  # The first step is over.
            timer.start()
        return drawn

    calls = []
    monkeypatch.setattr(samples.Samples, "draw", draw_and_press_soon)
    with pytest.raises(KeyboardInterrupt):
        ifs.Clando(scene.observation, [scene.template], VELOCITIES, noise_maps=1)
