import pickle
import signal
import struct
import tarfile
import threading
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xgboost
from exosift import InputError, irac
from exosift.irac.trees import coverage, dimming, learners, scores, search
from exosift.irac.trees.calibration import pool
from exosift.irac.trees.features import FEATURE_SETS, FEATURES, measure_features
from exosift.irac.trees.forest import Forest
from exosift.irac.trees.levels import relative_gain
from exosift.irac.trees.rows import Rows, Table
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import anderson_ksamp, spearmanr
from sklearn.ensemble import RandomForestRegressor

from tests.reference.trees import sum_of_trees

FIXTURE = Path(__file__).parents[1] / "fixtures" / "corrector_v1.npz"
QUICK = {"n_estimators": 150, "learning_rate": 0.2, "max_depth": 4}
fuzzing = settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(scope="module")
def calibration():
    return irac.photometry(irac.simulate_calibration(60_000, seed=7), radii=[])


@pytest.fixture(scope="module")
def model(calibration):
    return irac.train(calibration)


@pytest.fixture(scope="module")
def leaking(calibration):
    return irac.train(calibration, features=16, settings=QUICK)


@pytest.fixture(scope="module")
def pair():
    """The same visit twice, the second time with the star dimmed by 0.5% in half of it."""

    def dip(time):
        return np.where(np.arange(len(time)) % 2000 < 1000, 0.995, 1)

    visits = [irac.simulate(duration=0.14, signal=s, seed=8) for s in (np.ones_like, dip)]
    return *map(irac.photometry, visits), visits[1].truth["signal"]


def columns(table, *names):
    return {name: np.asarray(table[name]) for name in ("time", "flux", "x", "y", *names)}


def boost(rows, ppm, **settings):
    return xgboost.XGBRegressor(n_estimators=20, base_score=0, n_jobs=1, **settings).fit(rows, ppm)


def survival_in_pixels(model, pair):
    flat, dimmed, light = pair
    ratio = dimmed["flux"] / model.predict(dimmed) / (flat["flux"] / model.predict(flat))
    good = (flat["flags"] == 0) & (dimmed["flags"] == 0)
    return (1 - ratio[good & (light < 1)].mean() / ratio[good & (light == 1)].mean()) / 0.005


def test_the_default_model_removes_the_gain_of_another_star(model):
    table, twin = (
        irac.photometry(irac.simulate(position=(15.22, 15.0), electrons=3e4, systematics=on))
        for on in (True, False)
    )
    good = table["flags"] == 0
    ratio = np.asarray(table["flux"] / twin["flux"])
    before, after = (
        np.std(values[good][:15_000].reshape(-1, 100).mean(axis=1))
        for values in (ratio, ratio / model.predict(table))
    )
    assert after < before / 3


def test_an_eclipse_survives_the_default_model(model, pair):
    assert 0.99 < model.survival < 1.01
    assert 0.99 < survival_in_pixels(model, pair) < 1.01
    table = irac.photometry(irac.simulate(seed=9))
    assert irac.fit(table, irac.XO_3B, model).depth == pytest.approx(1500e-6, abs=300e-6)


def test_a_leaking_feature_set_is_caught_and_refused(leaking, pair):
    assert leaking.survival < 0.8
    assert leaking.survival == pytest.approx(survival_in_pixels(leaking, pair), abs=0.15)
    table = irac.photometry(irac.simulate(seed=9))
    with pytest.raises(InputError, match=r"unsafe.*survives"):
        irac.fit(table, irac.XO_3B, leaking)
    assert irac.fit(table, irac.XO_3B, leaking, insist=True).depth < 1250e-6


def test_dimming_a_table_does_what_dimming_the_pixels_does(pair):
    flat, dimmed, light = pair
    names, during = list(FEATURES), light < 1
    rows = Rows.of(Table(flat))
    before, modelled, true = (
        measure_features(one, names, (15, 15)).astype(float)
        for one in (rows, dimming.dimmed(rows, light), Rows.of(Table(dimmed)))
    )
    for name, *values in zip(names, before, modelled, true, strict=True):
        if name != "smear":
            expected, found = (
                np.median(ratio[during]) - np.median(ratio[~during])
                for ratio in (values[2] / values[0], values[1] / values[0])
            )
            assert found == pytest.approx(expected, abs=5e-4), name
            assert (abs(expected) > 1e-3) == FEATURES[name].dims, name


def test_without_pixels_survival_is_unmeasured(calibration):
    plain = irac.train(columns(calibration), settings=QUICK)
    assert (plain.features, plain.survival, plain.leak) == (("x", "y"), None, None)
    table = columns(calibration, "flux_error")
    risky = irac.train(table, features=["x", "y", "flux_error"], settings=QUICK)
    with pytest.raises(InputError, match="brightness in flux_error"):
        risky.calibrate(table)


@pytest.mark.parametrize("separate", [True, False])
def test_stars_of_other_brightness_are_pooled(calibration, separate):
    far = np.isin(calibration["aor"], calibration["aor"][calibration["x"] > 15.3])
    gains = []
    for brightness in (1, 3):
        table = calibration.copy()
        table["flux"][far] *= brightness
        pooled = irac.train([table[far], table[~far]] if separate else table, settings=QUICK)
        gains.append(pooled.predict(calibration))
    assert np.nanstd(gains[1] - gains[0]) < 10e-6


def test_a_stars_level_is_told_apart_from_the_gain_where_it_lay():
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(4), 20_000)
    x, y = random.normal(15, 0.04, (2, len(group))) + np.outer([0.08, 0.03], group)
    gain = 1 + 0.02 * np.exp(-((x - 15) ** 2 + (y - 15) ** 2) / 0.08) + 3e-4 * np.sin(60 * x)
    flux = random.normal(gain, 0.003) * np.array([1, 50, 0.3, 1.001])[group]
    flux[::1000] *= 1.1
    errors = (relative_gain(flux, x, y, group) / gain * gain.mean()).reshape(4, -1)
    assert np.isnan(errors.ravel()[::1000]).all()
    assert np.ptp(gain.reshape(4, -1).mean(axis=1)) > 0.01
    np.testing.assert_allclose(np.nanmean(errors, axis=1), 1, atol=1e-4)


def test_splits_keep_observations_whole(calibration):
    random = np.random.default_rng(0)
    frames, _ = pool([Table(calibration)], ["x", "y"], True, random)
    held_out = frames.places(True, random) < 0.25
    assert held_out.mean() == pytest.approx(0.25, abs=0.02)
    assert len(set(frames.block)) == len(set(calibration["aor"]))
    assert not set(frames.block[held_out]) & set(frames.block[~held_out])


def test_only_a_random_split_passes_the_anderson_darling_check(calibration, model):
    shuffled = irac.train(calibration, split="random", settings=QUICK)
    assert min(shuffled.scores["anderson_darling"]) > 0.01 > min(model.scores["anderson_darling"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("digits", [1, 9])
def test_anderson_darling_is_near_scipys(digits):
    random, found = np.random.default_rng(digits), []
    for shift in np.linspace(0, 0.35, 30):
        pair = [random.normal(at, 1, size).round(digits) for at, size in ((0, 900), (shift, 300))]
        found.append(scores.anderson_darling(*pair))
        assert found[-1] == pytest.approx(anderson_ksamp(pair).pvalue, rel=0.1)
    assert len(set(found)) > 8


def test_depth_accuracy_is_one_for_white_noise_and_low_for_a_leak(calibration, leaking):
    frames, _ = pool([Table(calibration)], ["x"], True, np.random.default_rng(0))
    white = replace(frames, gain=np.random.default_rng(1).normal(1, 0.003, len(frames)))
    flat = scores.Predictions(white, *np.ones((2, len(frames))))
    assert scores.depth_accuracy(flat) == pytest.approx(1, abs=0.3)
    assert leaking.scores["depth_accuracy"] < 0.15


@pytest.mark.parametrize("size", [9, 10, 11, 14, 16, 20])
def test_the_papers_feature_sets_train(calibration, size):
    model = irac.train(calibration[::4], features=size, settings={"n_estimators": 3})
    assert len(set(model.features)) == size
    row = learners.TABLE_1.get(("xgboost", f"paper{size}"), learners.DEFAULTS["xgboost"])
    assert model.provenance["settings"]["learning_rate"] == row["learning_rate"]


def test_the_papers_normalisations(calibration):
    visit = irac.simulate(duration=0.002, position=(14.2, 15.1))
    table = irac.photometry(visit, outlier_sigmas=None)
    rows, good = Rows.of(Table(table)), table["flags"] == 0
    nine = visit.frames()[:, 14:17, 14:17].transpose(0, 2, 1).reshape(-1, 9)
    shares = measure_features(rows, FEATURE_SETS["paper9"], (15, 15))
    np.testing.assert_allclose(shares.T, nine / nine.sum(axis=1, keepdims=True), rtol=1e-5)
    pixel, sky = measure_features(rows, ["pixel2", "sky"], (15, 15))
    np.testing.assert_allclose(pixel, nine[:, 1] / nine[good].sum(axis=1).mean(), rtol=1e-5)
    np.testing.assert_allclose(sky, table["sky"] / table["sky"][good].mean(), rtol=1e-5)
    assert np.isnan(measure_features(rows, ["share1"], (16, 15))).all()


@pytest.mark.parametrize(
    ("kind", "scoring"),
    [("xgboost", "mse"), ("xgboost", "acc"), ("tree", "mse"), ("forest", "mse")],
)
def test_a_search_picks_its_best_candidate(calibration, kind, scoring):
    fixed = {"xgboost": {"n_estimators": 60}, "forest": {"n_estimators": 4}}.get(kind)
    model = irac.train(calibration[::4], model=kind, search=6, scoring=scoring, settings=fixed)
    best, second, *others = model.scores["search"]
    assert (best["folds"], second["folds"], others[-1]["folds"]) == (5, 5, 1)
    assert (best[scoring] < second[scoring]) == (scoring == "mse")
    assert model.provenance["settings"]["max_depth"] == best["max_depth"]
    assert model.scores["held_out_rms_ppm"] < 0.9 * model.scores["raw_rms_ppm"]


def test_a_large_search_samples_the_frames_and_then_sizes_its_winner(calibration, monkeypatch):
    monkeypatch.setattr(search, "_ROUNDS", ((1, 1, 2000), (1 / 2, 5, 4000)))
    fixed = {"n_estimators": 300, "learning_rate": 0.1, "min_child_weight": 5}
    model = irac.train(calibration, features="position", search=3, settings=fixed)
    assert [tried["frames"] for tried in model.scores["search"]] == [2000, 2000, 1000]
    assert model.scores["search"][0]["trees"] < len(model.forest) < 300


@pytest.mark.parametrize("depth", [1, 3, 7, 12])
def test_predictions_equal_the_libraries(depth):
    random = np.random.default_rng(depth)
    rows = np.round(random.normal(size=(3001, 4)), 2).astype(np.float32)
    ppm = 1000 * np.sin(rows @ [3, 2, 1, 0]) + random.normal(0, 300, len(rows))
    boosted = boost(rows, ppm, max_depth=depth)
    bagged = RandomForestRegressor(3, max_depth=depth, random_state=0).fit(rows, ppm)
    rows += np.float32(0.005) * random.integers(2, size=rows.shape).astype(np.float32)
    for estimator, forest in (
        (boosted, Forest.from_xgboost(boosted.get_booster())),
        (bagged, Forest.from_sklearn(bagged.estimators_)),
    ):
        np.testing.assert_allclose(
            (forest.predict(rows.T) - 1) * 1e6, estimator.predict(rows), atol=1e-3
        )


def test_a_forest_grown_in_steps_is_scikit_learns(calibration):
    frames, _ = pool([Table(calibration[::10])], ["x", "y"], True, np.random.default_rng(0))
    chosen, rows = {"n_estimators": 5, "min_samples_leaf": 50}, frames.features.T
    forest = learners.Learner("forest", "xy", frames, 3).grow(chosen)
    whole = RandomForestRegressor(**chosen, random_state=3).fit(rows, (frames.gain - 1) / 1e-6)
    np.testing.assert_allclose((forest.predict(rows.T) - 1) * 1e6, whole.predict(rows), atol=1e-3)


@pytest.mark.parametrize("kind", ["xgboost", "forest"])
def test_ctrl_c_ends_an_endless_training(calibration, kind):
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            irac.train(calibration[::10], model=kind, settings={"n_estimators": 10**9})
    finally:
        timer.cancel()


@given(st.integers(0, 2**32), st.sampled_from([0.05, 3, 9000]))
def test_occupied_cells_are_those_of_a_sort(seed, spread):
    x, y = np.random.default_rng(seed).uniform(-spread, spread, (2, 500))
    cells, place = coverage.occupied_cells(x, y)
    expected, inverse = np.unique(np.floor(np.c_[y, x] / 0.02), axis=0, return_inverse=True)
    np.testing.assert_allclose(
        np.c_[coverage.cell_centers(cells)], (expected[:, ::-1] + 0.5) * 0.02
    )
    np.testing.assert_array_equal(place, inverse)


def test_merged_rows_give_the_trees_of_the_frames():
    random = np.random.default_rng(0)
    features = random.integers(8, size=(2, 5000)).astype(np.float32)
    ppm = 100 * np.sin(features[0]) * features[1] + random.normal(0, 100, 5000)
    frames = SimpleNamespace(features=features, gain=1 + 1e-6 * ppm)
    grids = learners._Grid.of(features, [64, 64]), None
    merged, whole = (learners._matrix(frames, grid) for grid in grids)
    assert merged.num_row() == 64
    boosters = [
        xgboost.train({"base_score": 0, "nthread": 1}, matrix, 10) for matrix in (merged, whole)
    ]
    np.testing.assert_allclose(*(b.inplace_predict(features.T + 0.01) for b in boosters), atol=0.01)


@given(st.integers(0, 100), st.integers(0, 2**32))
def test_any_rows_go_down_the_trees_as_in_the_reference(model, count, seed):
    random, forest = np.random.default_rng(seed), model.forest
    rows = model.sample[:3, random.integers(1000, size=count)]
    odd = random.random(rows.shape) < 0.05
    rows[odd] = random.choice([np.nan, np.inf, -np.inf], odd.sum())
    expected = 1 + sum_of_trees(forest.starts, *forest.nodes.T, forest.values, rows.T)
    np.testing.assert_allclose(
        forest.predict(rows), np.where(odd.any(axis=0), np.nan, expected), 1e-12
    )


def test_frames_outside_the_coverage_are_left_out(model, pair):
    table = pair[0].copy()
    table["x"][:100] += 0.6
    assert np.isnan(model.calibrate(table)[:100]).all()
    assert np.isfinite(model.calibrate(table)[100:]).mean() > 0.99
    assert np.isfinite(model.calibrate(table, extrapolate=True)).all()
    with pytest.raises(InputError, match="never where the model was calibrated"):
        model.calibrate(table[:100])
    table["x"] = np.nan
    with pytest.raises(InputError, match="no frame"):
        model.calibrate(table, extrapolate=True)


def test_row_order_and_the_full_arrays_numbers_do_not_matter(model, pair):
    table = pair[0][::-1].copy()
    table["x"] += 8
    table["y"] += 216
    np.testing.assert_allclose(model.predict(table)[::-1], model.predict(pair[0]), atol=1e-9)


@pytest.mark.parametrize("other", [{"channel": 1}, {"radius": 2.5}, {"annulus": [7, 15]}])
def test_another_channel_or_aperture_is_refused(calibration, model, pair, other):
    table = pair[0].copy()
    table.meta |= other
    with pytest.raises(InputError, match=f"table's {next(iter(other))} is"):
        model.calibrate(table, extrapolate=True, insist=True)
    with pytest.raises(InputError, match="tables differ"):
        irac.train([calibration, table])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"features": 12}, "features must be"),
        ({"features": ["x", "time"]}, "features must be"),
        ({"model": "net"}, "model must be"),
        ({"search": -1}, "search"),
        ({"holdout": 1}, "holdout"),
        ({"settings": {"depth": 3}}, "boosting takes only"),
        ({"settings": {"max_depth": -2}}, "max_depth"),
        ({"model": "forest", "settings": {"n_estimators": 0}}, "at least 1"),
        ({"model": "tree", "settings": {"max_depth": -2}}, "max_depth"),
    ],
)
def test_bad_options_are_named(calibration, options, cause):
    with pytest.raises(InputError, match=cause):
        irac.train(calibration[::10], **options)


def test_unfit_tables_are_named(calibration, model):
    with pytest.raises(InputError, match="100 frames"):
        irac.train(calibration[calibration["flags"] == 0][:100])
    with pytest.raises(InputError, match="same in every frame"):
        irac.train(columns(calibration) | {"flux": np.ones(len(calibration))})
    with pytest.raises(InputError, match="column pixels"):
        irac.train(columns(calibration), features=9)
    with pytest.raises(InputError, match="column noise_pixels"):
        model.predict(columns(calibration))
    table = calibration.copy()
    table["temperature"] = np.nan
    with pytest.raises(InputError, match="temperature is missing"):
        irac.train(table, features=11)


def test_a_model_survives_its_file(model, pair, tmp_path):
    model.save(tmp_path / "model")
    loaded = irac.Corrector.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.calibrate(pair[0]), model.calibrate(pair[0]))
    for name in ("provenance", "scores", "survival", "radius", "annulus", "channel"):
        assert getattr(loaded, name) == getattr(model, name)


def test_the_first_format_still_opens(pair):
    gain = irac.Corrector.load(FIXTURE).predict(pair[0])
    assert np.corrcoef(gain, pair[0]["flux"])[0, 1] > 0.03
    assert np.all(abs(gain - 1) < 0.01)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_never_unpickled(tmp_path):
    trap, sprung = tmp_path / "model.pkl", tmp_path / "sprung"
    trap.write_bytes(pickle.dumps(Trap(sprung)))
    with pytest.raises(InputError, match="it is a pickle"):
        irac.Corrector.load(trap)
    with pytest.raises(InputError, match="no XGBoost booster"):
        irac.convert_published(trap)
    np.savez(tmp_path / "model.npz", record=np.array([Trap(sprung)]))
    with pytest.raises(InputError, match="allow_pickle"):
        irac.Corrector.load(tmp_path / "model.npz")
    assert not sprung.exists()


def test_a_tree_with_a_loop_is_refused(model, tmp_path):
    nodes = model.forest.nodes.copy()
    nodes[1, 1] = 0
    replace(model, forest=replace(model.forest, nodes=nodes)).save(tmp_path / "model")
    with pytest.raises(InputError, match="points outside its tree"):
        irac.Corrector.load(tmp_path / "model")


def damaged(content, edits):
    content = bytearray(content)
    for place, byte in edits:
        content[place % len(content)] = byte
    return bytes(content)


EDITS = st.lists(st.tuples(st.integers(0, 2**16), st.integers(0, 255)), min_size=1, max_size=4)


@fuzzing
@given(EDITS, st.integers(0, 7))
def test_a_fuzzed_model_is_refused_or_usable(pair, tmp_path, edits, victim):
    with zipfile.ZipFile(FIXTURE) as source, zipfile.ZipFile(tmp_path / "model", "w") as copy:
        for number, name in enumerate(source.namelist()):
            copy.writestr(name, damaged(source.read(name), edits * (number == victim)))
    try:
        gain = irac.Corrector.load(tmp_path / "model").calibrate(pair[0][:50])
    except InputError:
        return
    assert gain.shape == (50,)


def old_pickle():
    """One tree that gives 1.25 where the first feature is under 0.02, and 0.75 elsewhere."""
    booster = struct.pack("<fI128xQ10sQ6s", 0.5, 9, 10, b"reg:linear", 6, b"gbtree")
    booster += struct.pack("<i156xii140x", 1, 1, 3)
    for node in ((-1, 1, 2, 2**31, 0.02), (0, -1, -1, 0, 0.75), (0, -1, -1, 0, 0.25)):
        booster += struct.pack("<iiiIf", *node)
    names = [f"pix{number}" for number in range(1, 10)]
    return pickle.dumps({"feature_names": names, "handle": bytearray(booster + bytes(48))}, 3)


def test_an_old_booster_is_converted(tmp_path):
    (tmp_path / "old.pkl").write_bytes(old_pickle())
    forest = irac.convert_published(tmp_path / "old.pkl").forest
    assert forest.predict(np.tile(np.float32([0.01, 0.03]), (9, 1))).tolist() == [1.25, 0.75]


@fuzzing
@given(EDITS)
def test_a_fuzzed_old_booster_is_refused_or_usable(tmp_path, edits):
    (tmp_path / "old.pkl").write_bytes(damaged(old_pickle(), edits))
    try:
        forest = irac.convert_published(tmp_path / "old.pkl").forest
    except InputError:
        return
    assert np.isfinite(forest.predict(np.zeros((9, 2), np.float32))).all()


def test_importances_equal_xgboosts(model):
    booster = boost(model.sample[:3].T, (model.sample[-1] - 1) * 1e6).get_booster()
    diagnosis = replace(model, forest=Forest.from_xgboost(booster)).diagnose()
    for kind, shares in diagnosis.importance().items():
        expected = np.array(list(booster.get_score(importance_type=kind).values()))
        np.testing.assert_allclose(shares, expected / expected.sum(), rtol=1e-4)


def test_diagnostics_find_a_planted_dependence(model):
    step = Forest.join(
        [([1, 0, 0], [1, -1, -1], [2, -1, -1], [15.1, -1, 1], [1] * 3, [1] * 3)], 1, 0.01
    )
    sample = model.sample.copy()
    sample[-1] = step.predict(sample[:3])
    diagnosis = replace(model, forest=step, sample=sample).diagnose()
    # Shuffling the one cause of a perfect fit takes R² from 1 to −1.
    np.testing.assert_allclose(
        diagnosis.permutation_importance().mean(axis=1), [0, 2, 0], atol=0.05
    )
    grids, means = diagnosis.partial_dependence()
    np.testing.assert_allclose(means[1], np.where(grids[1] < 15.1, 0.99, 1.01))
    assert np.ptp(means[0]) == 0


def test_correlations_and_histograms(leaking, pair):
    diagnosis = leaking.diagnose(pair[0])
    matrix, linkage = diagnosis.correlation()
    np.testing.assert_allclose(matrix, spearmanr(leaking.sample[:16], axis=1).statistic, atol=1e-9)
    closest = np.unravel_index(np.argmax(abs(matrix) - np.eye(16)), matrix.shape)
    assert sorted(linkage[0, :2]) == sorted(closest)
    for edges, *densities in diagnosis.histograms():
        assert np.dot(densities, np.diff(edges)) == pytest.approx([1, 1], abs=0.01)


@pytest.fixture(scope="module")
def published(data):
    return irac.convert_published(data / "irac" / "published_model" / "xgboost_9feat_ch2.pkl")


@pytest.mark.realdata
def test_the_published_model_predicts_what_its_decoded_trees_do(data, published):
    trees = np.load(data / "irac" / "published_model" / "xgboost_9feat_ch2.trees.npz")
    with trees:
        arrays = [trees[name] for name in ("tree_offset", "feature", "left", "right", "value")]
    visit = irac.read(data / "irac" / "xo3")
    table = irac.photometry(visit)
    good = table["flags"] == 0
    nine = visit.frames()[good, 14:17, 14:17].transpose(0, 2, 1).reshape(-1, 9).astype(float)
    shares = (nine / nine.sum(axis=1, keepdims=True)).astype(np.float32)
    expected = 0.5 + sum_of_trees(*arrays, shares)
    np.testing.assert_allclose(published.forest.predict(shares.T), expected, rtol=1e-12)
    np.testing.assert_allclose(published.calibrate(table)[good], expected, rtol=1e-6)


@pytest.mark.realdata
def test_the_published_model_quietens_hd_209458(data, published, tmp_path):
    with tarfile.open(data / "irac" / "hd209458_ch2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    table = irac.photometry(irac.read(tmp_path))
    assert (table["flags"][:64] != 0).all(), "the first cube was taken in a slew"
    table = table[table["flags"] == 0][: 49 * 630]
    with pytest.raises(InputError, match="extrapolate"):
        published.calibrate(table)
    before, after = (
        np.std(flux.reshape(-1, 630).mean(axis=1)) / flux.mean()
        for flux in (table["flux"], table["flux"] / published.calibrate(table, extrapolate=True))
    )
    assert before > 570e-6
    assert after < 460e-6
