"""Training and applying tree models, each beside XGBoost or scikit-learn used directly."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from exosift import irac
from exosift.irac.trees.forest import Forest
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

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


def test_train_command(race, tmp_path):
    irac.write_table(calibration(787_060), table := tmp_path / "table.fits")

    def python(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    race(
        "`exosift train`, 787,060 frames",
        python("-m", "exosift", "train", table, "--out", tmp_path / "model.npz"),
        {"A script in astropy and XGBoost": python("-c", SCRIPT, table, tmp_path / "model.ubj")},
    )


@pytest.mark.parametrize("count", [15_000, 787_060, 1])
def test_predict(race, count):
    (model, boosted), table = twins(), calibration(787_060)[:count]

    def with_xgboost():
        return boosted.predict(np.column_stack([table[name] for name in model.features]))

    race(
        f"`Corrector.predict`, {count:,} frames, 300 trees",
        lambda: model.predict(table),
        {"XGBoost": with_xgboost},
    )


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
