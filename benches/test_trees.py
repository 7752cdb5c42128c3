"""Training and applying tree models, each beside XGBoost or scikit-learn used directly."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from exosift import irac, set_threads, threads
from exosift.irac.trees.forest import Forest
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import ward
from scipy.stats import spearmanr
from sklearn.inspection import PartialDependenceDisplay, partial_dependence, permutation_importance
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor, plot_importance

from benches.processes import exosift, python

SETTINGS = {"max_depth": 4, "learning_rate": 0.1, "min_child_weight": 100}
SCRIPT = f"""
import sys
import numpy as np
from astropy.table import Table
from xgboost import XGBRegressor
table = Table.read(sys.argv[1])
table = table[table["flags"] == 0]
rows = np.column_stack([table[name] for name in ("x", "y", "noise_pixels")])
ppm, held_out = (table["flux"] / table["flux"].mean() - 1) * 1e6, table["aor"] % 4 == 0
model = XGBRegressor(n_estimators=3000, early_stopping_rounds=50, **{SETTINGS})
model.fit(rows[~held_out], ppm[~held_out], eval_set=[(rows[held_out], ppm[held_out])], verbose=0)
model.save_model(sys.argv[2])
"""


@cache
def calibration(count):
    return irac.photometry(irac.simulate_calibration(count), radii=[])


def rows_and_ppm(table, nine=False):
    table = table[table["flags"] == 0]
    rows = np.column_stack([table[name] for name in ("x", "y", "noise_pixels")])
    if nine:
        rows = table["pixels"][:, 1:4, 1:4].reshape(-1, 9)
        rows = rows / rows.sum(axis=1, keepdims=True)
    return np.float32(rows), np.asarray(table["flux"] / table["flux"].mean() - 1) * 1e6


@cache
def twins():
    """The same 300 trees as a corrector and as an XGBoost model."""
    model = irac.train(
        calibration(100_000), features=["x", "y", "noise_pixels"], settings={"n_estimators": 1}
    )
    boosted = XGBRegressor(n_estimators=300, base_score=0, **SETTINGS)
    boosted.fit(*rows_and_ppm(calibration(100_000)))
    return replace(model, forest=Forest.from_xgboost(boosted.get_booster())), boosted


@pytest.mark.parametrize(
    ("count", "features"), [(787_060, "default"), (30_000, "default"), (100_000, 9)]
)
def test_train(race, count, features):
    table, settings = calibration(count), SETTINGS | {"n_estimators": 300}

    def with_xgboost():
        rows, ppm = rows_and_ppm(table, features == 9)
        cut = len(ppm) // 4
        return XGBRegressor(**settings).fit(rows[cut:], ppm[cut:]).score(rows[:cut], ppm[:cut])

    race(
        f"`irac.train`, {count:,} frames, {features} features, 300 trees",
        lambda: irac.train(table, features=features, settings=settings),
        {"XGBoost, fit and score": with_xgboost},
    )


@pytest.mark.parametrize("count", [787_060, 30_000])
def test_train_command(race, tmp_path, count):
    irac.write_table(calibration(count), table := tmp_path / "table.fits")
    race(
        f"`exosift train`, {count:,} frames",
        exosift("train", table, "--out", tmp_path / "model.npz"),
        {"A script in astropy and XGBoost": python("-c", SCRIPT, table, tmp_path / "model.ubj")},
    )


@pytest.mark.parametrize(
    ("method", "count"),
    [("predict", 15_000), ("predict", 787_060), ("predict", 1), ("calibrate", 15_000)],
)
def test_predict(race, method, count):
    (model, boosted), table = twins(), calibration(787_060)[:count]

    def with_xgboost():
        return boosted.predict(np.column_stack([table[name] for name in model.features]))

    race(
        f"`Corrector.{method}`, {count:,} {'frames' if count > 1 else 'frame'}, 300 trees",
        lambda: getattr(model, method)(table),
        {"XGBoost": with_xgboost},
    )


def test_predict_on_one_thread(race):
    (model, boosted), table, usual = twins(), calibration(787_060)[:15_000], threads()
    booster = boosted.get_booster().copy()
    booster.set_param("nthread", 1)
    rows = np.column_stack([table[name] for name in model.features])
    set_threads(1)
    try:
        race(
            "`Corrector.predict`, 15,000 frames, 300 trees, one thread",
            lambda: model.predict(table),
            {"XGBoost": lambda: booster.inplace_predict(rows)},
        )
    finally:
        set_threads(usual)


def test_predict_with_a_deep_tree(race):
    rows, ppm = rows_and_ppm(calibration(100_000))
    tree = DecisionTreeRegressor(max_depth=34, min_samples_leaf=13).fit(rows, ppm)
    model, table = replace(twins()[0], forest=Forest.from_sklearn([tree])), calibration(787_060)
    race(
        "`Corrector.predict`, 787,060 frames, one deep tree",
        lambda: model.predict(table),
        {"scikit-learn": lambda: tree.predict(np.column_stack([table[n] for n in model.features]))},
    )


def test_load(race, tmp_path):
    model, boosted = twins()
    model.save(tmp_path / "model.npz")
    boosted.save_model(tmp_path / "model.ubj")
    race(
        "`Corrector.load`, 300 trees",
        lambda: irac.Corrector.load(tmp_path / "model.npz"),
        {"XGBoost": lambda: XGBRegressor().load_model(tmp_path / "model.ubj")},
    )


def test_save(race, tmp_path):
    model, boosted = twins()
    race(
        "`Corrector.save`, 300 trees",
        lambda: model.save(tmp_path / "model.npz"),
        {"XGBoost": lambda: boosted.save_model(tmp_path / "model.ubj")},
    )


@pytest.mark.realdata
def test_convert_model_command(race, data, tmp_path):
    """No current XGBoost reads the published file, so it copies a model of the same size."""
    pickled, same_size = data / "irac/published_model/xgboost_9feat_ch2.pkl", tmp_path / "a.ubj"
    boosted = XGBRegressor(n_estimators=1252, max_depth=3, n_jobs=1)
    boosted.fit(*rows_and_ppm(calibration(30_000)[:2000], True)).save_model(same_size)
    script = "import sys, xgboost; xgboost.Booster(model_file=sys.argv[1]).save_model(sys.argv[2])"
    race(
        "`exosift convert-model`",
        exosift("convert-model", pickled, "--out", tmp_path / "model.npz"),
        {"XGBoost, load and save": python("-c", script, same_size, tmp_path / "b.ubj")},
    )


def test_permutation_importance(race):
    model, boosted = twins()
    rows, ppm = model.sample[:3].T.copy(), (model.sample[-1] - 1) * 1e6
    race(
        "`Diagnosis.permutation_importance`, 20,000 frames",
        model.diagnose().permutation_importance,
        {"scikit-learn": lambda: permutation_importance(boosted, rows, ppm, n_repeats=10)},
    )


def test_partial_dependence(race):
    model, boosted = twins()
    rows = model.sample[:3, ::20].T.copy()
    race(
        "`Diagnosis.partial_dependence`, 1,000 frames",
        model.diagnose().partial_dependence,
        {
            "scikit-learn": lambda: [
                partial_dependence(boosted, rows, [i], grid_resolution=25) for i in range(3)
            ]
        },
    )


def test_other_diagnostics(race):
    model, boosted = twins()
    diagnosis, features = model.diagnose(), model.sample[:3]

    def with_libraries():
        for kind in ("gain", "cover", "weight"):
            boosted.get_booster().get_score(importance_type=kind)
        ward(1 - abs(spearmanr(features, axis=1).statistic[np.triu_indices(3, 1)]))
        return [np.histogram(values, "fd", density=True) for values in features]

    race(
        "`Diagnosis.importance`, `correlation` and `histograms`, 20,000 frames",
        lambda: (diagnosis.importance(), diagnosis.correlation(), diagnosis.histograms()),
        {"XGBoost, SciPy and NumPy": with_libraries},
    )


def test_report(race, tmp_path):
    model, boosted = twins()
    rows, ppm = model.sample[:3].T.copy(), (model.sample[-1] - 1) * 1e6

    def with_libraries():
        figure = Figure((10.5, 17))
        panels = figure.subplots(5, 3)
        for number, kind in enumerate(("gain", "cover", "weight")):
            plot_importance(boosted, ax=panels[0, number], importance_type=kind)
            panels[1, number].hist(rows[:, number], 100, histtype="step")
        PartialDependenceDisplay.from_estimator(
            boosted, rows[::20], range(3), grid_resolution=25, ax=panels[2]
        )
        falls = permutation_importance(boosted, rows, ppm, n_repeats=10)
        panels[3, 0].barh(range(3), falls.importances_mean)
        panels[3, 1].imshow(spearmanr(rows).statistic)
        for axes, values in zip(panels[4], (ppm, boosted.predict(rows)), strict=False):
            figure.colorbar(axes.hexbin(*rows.T[:2], values, gridsize=30))
        figure.savefig(tmp_path / "report.png")

    race(
        "`Corrector.report`",
        lambda: model.report(tmp_path / "report.html"),
        {"scikit-learn, XGBoost and matplotlib": with_libraries},
    )
