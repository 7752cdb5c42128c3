"""A randomised search for a model's settings, with cross-validation that drops losers early."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._progress import progress
from exosift.irac.trees.calibration import Calibration
from exosift.irac.trees.learners import Learner, Settings
from exosift.irac.trees.scores import LOSSES

FOLDS = 5

# The share of the candidates that enters each round, the folds it uses, and the most values that
# it takes. A fit's time follows the values, which are the frames times the features.
_ROUNDS = ((1, 1, 125_000), (1 / 5, 2, 500_000), (1 / 20, FOLDS, 2_000_000))

# Each is drawn evenly in its logarithm.
RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "xgboost": {
        "max_depth": (3, 12),
        "n_estimators": (100, 6000),
        "learning_rate": (0.005, 0.3),
        "min_child_weight": (1, 1000),
    },
    "tree": {"max_depth": (4, 40), "min_samples_leaf": (5, 1000)},
    "forest": {"max_depth": (4, 40), "min_samples_leaf": (5, 1000), "max_features": (0.3, 1.0)},
}


def draw_candidates(model: str, count: int, random: np.random.Generator) -> list[Settings]:
    def draw(low: float, high: float) -> float:
        value = math.exp(random.uniform(math.log(low), math.log(high)))
        return round(value) if isinstance(low, int) else float(f"{value:.3g}")

    return [{name: draw(*ends) for name, ends in RANGES[model].items()} for _ in range(count)]


def best_size(
    names: Sequence[str], frames: Calibration, fold: Array, settings: Settings, seed: int
) -> int:
    """How many of the `n_estimators` boosted trees do best on one fold."""
    learner = Learner("xgboost", names, frames.select(fold > 0), seed, frames.select(fold == 0))
    return len(learner.grow(settings))


def search(
    model: str,
    names: Sequence[str],
    frames: Calibration,
    fold: Array,
    candidates: Sequence[Settings],
    scoring: str,
    seed: int,
) -> tuple[Settings, list[dict[str, Any]]]:
    """The best settings, and a record of each candidate's last round, best first.

    Boosting stops early in every fit, and the winner keeps the number of trees that did best.
    """
    draws = np.random.default_rng(seed).random(len(frames))
    records = [dict(candidate) for candidate in candidates]
    entrants = list(range(len(candidates)))
    sign = 1 if scoring == "mse" else -1
    # A fit of an earlier round stands if that round had as many frames.
    results: dict[tuple[int, int, float], tuple[float, int]] = {}
    for survivors, folds, values in _ROUNDS:
        entrants = entrants[: max(2, math.ceil(survivors * len(candidates)))]
        share = min(1, values / frames.features.size)
        for number in range(folds):
            # The frames that judge are thinned less, since their noise decides the ranking.
            checking = frames.select((fold == number) & (draws < 4 * share))
            training = frames.select((fold != number) & (draws < share))
            learner = Learner(model, names, training, seed, checking)
            waiting = [i for i in entrants if (i, number, share) not in results]
            for i in progress(waiting, f"Trying {len(entrants)} candidates on fold {number + 1}"):
                forest = learner.grow(candidates[i])
                results[i, number, share] = LOSSES[scoring](forest, checking), len(forest)
        for i in entrants:
            loss, trees = np.mean([results[i, number, share] for number in range(folds)], axis=0)
            records[i].update(folds=folds, frames=round(share * len(frames)), trees=round(trees))
            records[i][scoring] = float(loss if scoring == "mse" else loss**-0.5)
        entrants.sort(key=lambda i: sign * records[i][scoring])
    best = dict(candidates[entrants[0]])
    if model == "xgboost":
        # More frames bear more trees than the last round's did.
        trees = records[entrants[0]]["trees"]
        best["n_estimators"] = trees if share == 1 else best_size(names, frames, fold, best, seed)
    return best, sorted(records, key=lambda record: (-record["folds"], sign * record[scoring]))
