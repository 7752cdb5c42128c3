"""The search for settings: `python -m benches.tree_search subset` or `... full [FEATURES]`.

`subset` gives the same 60 candidates and the same frames to scikit-learn's `RandomizedSearchCV`.
Both winners are scored on 200,000 other frames. The photon floor is the error of a polynomial
fitted to those frames themselves, which is as low as their features allow.
"""

import sys
import time

import numpy as np
from exosift import irac, threads
from exosift.irac.trees import search
from exosift.irac.trees.calibration import pool
from exosift.irac.trees.features import FEATURE_SETS
from exosift.irac.trees.learners import Learner
from exosift.irac.trees.rows import Table
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import PolynomialFeatures, scale
from xgboost import XGBRegressor

CANDIDATES = 60
SUBSET = 10_000


def timed(name, call):
    start, processor = time.perf_counter(), time.process_time()
    result = call()
    wall, processor = time.perf_counter() - start, time.process_time() - processor
    print(f"{name}: {wall:.1f} s, {processor:.1f} s of processor time on {threads()} threads")
    return result


def subset():
    random, names = np.random.default_rng(0), FEATURE_SETS["default"]
    table = irac.photometry(irac.simulate_calibration(200_000 + SUBSET, seed=1), radii=[])
    frames, _ = pool([Table(table)], names, True, random)
    chosen = random.permutation(len(frames)) < SUBSET
    training, unseen = frames.select(chosen), frames.select(~chosen)
    fold = np.floor(training.places(True, random) * search.FOLDS).astype(int)
    candidates = search.draw_candidates("xgboost", CANDIDATES, random)

    terms = PolynomialFeatures(10).fit_transform(scale(unseen.features[:2].T.astype(float)))
    terms = np.column_stack([terms, terms[:, :6] * unseen.features[2:].T])
    floor = np.mean((unseen.gain - terms @ np.linalg.lstsq(terms, unseen.gain)[0]) ** 2)

    def ours():
        best, _ = search.search("xgboost", names, training, fold, candidates, "mse", 0)
        return best, Learner("xgboost", names, training, 0).grow(best).predict(unseen.features)

    def theirs():
        # RandomizedSearchCV is this, once it has drawn its candidates.
        grid = [{name: [value] for name, value in one.items()} for one in candidates]
        options = {"scoring": "neg_mean_squared_error", "cv": PredefinedSplit(fold)}
        found = GridSearchCV(XGBRegressor(n_jobs=1), grid, n_jobs=threads(), **options)
        found.fit(training.features.T, (training.gain - 1) * 1e6)
        return found.best_params_, 1 + found.predict(unseen.features.T).astype(float) / 1e6

    for name, call in {"exosift": ours, "scikit-learn": theirs}.items():
        best, gain = timed(name, call)
        excess = (np.mean((unseen.gain - gain) ** 2) - floor) * 1e12
        print(
            f"  {excess:,.0f} ppm² above the floor of {floor * 1e12:,.0f}, with {best}", flush=True
        )


def full(features="16"):
    table = irac.photometry(irac.simulate_calibration(), radii=[])
    model = timed("search", lambda: irac.train(table, features=features, search=CANDIDATES))
    print(model.provenance["settings"], model.scores["training_frames"], "frames")
    print(f"Held-out RMS: {model.scores['held_out_rms_ppm']:.0f} ppm")


if __name__ == "__main__":
    {"subset": subset, "full": full}[sys.argv[1]](*sys.argv[2:])
