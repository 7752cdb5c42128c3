"""Growing trees with XGBoost and scikit-learn."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from exosift._arrays import Array
from exosift._core import threads
from exosift._errors import InputError
from exosift._progress import progress
from exosift.irac.trees.calibration import Calibration
from exosift.irac.trees.coverage import distinct
from exosift.irac.trees.features import FEATURES
from exosift.irac.trees.forest import PPM, Forest

Settings = dict[str, Any]

DEFAULTS: dict[str, Settings] = {
    "xgboost": {"max_depth": 4, "learning_rate": 0.1, "min_child_weight": 100},
    "tree": {"max_depth": 34, "min_samples_leaf": 100},
    "forest": {"max_depth": 34, "min_samples_leaf": 30, "n_estimators": 50, "max_features": 0.7,
               "max_samples": 0.25},
}  # fmt: skip

_BOOSTING = ("max_depth", "n_estimators", "learning_rate", "min_child_weight")
# Another objective or booster would not give trees whose leaves add up to the gain.
_ADJUSTABLE = (
    *_BOOSTING,
    *("gamma", "reg_alpha", "reg_lambda", "max_leaves", "grow_policy"),
    *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
)
TABLE_1: dict[tuple[str, str], Settings] = {
    ("tree", "paper20"): {"max_depth": 34, "min_samples_leaf": 13},
    ("xgboost", "paper9"): dict(zip(_BOOSTING, (3, 1252, 0.1, 7), strict=True)),
    ("xgboost", "paper11"): dict(zip(_BOOSTING, (4, 5631, 0.005, 3), strict=True)),
    ("xgboost", "paper14"): dict(zip(_BOOSTING, (6, 5591, 0.01, 11), strict=True)),
    ("xgboost", "paper16"): dict(zip(_BOOSTING, (3, 1252, 0.2, 7), strict=True)),
    ("xgboost", "paper20"): dict(zip(_BOOSTING, (4, 5631, 0.005, 3), strict=True)),
}

_ROUNDS_BETWEEN_CHECKS = 10
_PATIENCE = 0.2
_VALUES_PER_CORE = 150_000


class Learner:
    """Grows any number of models on one set of frames, which it prepares once.

    With `checking` frames, boosting stops once more trees no longer lower their error.
    """

    def __init__(
        self,
        model: str,
        names: Sequence[str],
        frames: Calibration,
        seed: int,
        checking: Calibration | None = None,
    ) -> None:
        self._model, self._seed = model, seed
        self._frames = frames
        if model == "xgboost":
            grid = _Grid.of(frames.features, [FEATURES[name].steps or 0 for name in names])
            self._matrix = _matrix(frames, grid)
            self._checking = None if checking is None else _matrix(checking, grid)

    def grow(self, settings: Mapping[str, Any]) -> Forest:
        """The trees that these settings give."""
        try:
            if settings.get("n_estimators", 1) < 1:
                raise ValueError("n_estimators must be at least 1")
            return self._boost(settings) if self._model == "xgboost" else self._split(settings)
        except (ValueError, TypeError) as error:
            cause = str(error).partition("Stack trace")[0].strip()
            raise InputError(f"cannot train with the settings {dict(settings)}: {cause}") from None

    def _boost(self, settings: Mapping[str, Any]) -> Forest:
        import xgboost

        cores = _cores(self._matrix.num_row() * self._matrix.num_col())
        parameters = {**settings, "base_score": 0.0, "nthread": cores, "seed": self._seed}
        rounds = parameters.pop("n_estimators")
        if not set(settings) <= set(_ADJUSTABLE):
            raise ValueError(f"boosting takes only {', '.join(_ADJUSTABLE)}")
        # A booster updates its predictions for these matrices with only the newest trees.
        checking = self._checking
        booster = xgboost.Booster(parameters, [self._matrix, *filter(None, [checking])])
        least_error, best = np.inf, rounds
        for count in progress(range(1, rounds + 1), "Growing trees"):
            if count == 1:
                # The first tree also bins the features, which can take seconds.
                _interruptible(lambda: booster.update(self._matrix, 0))
            else:
                booster.update(self._matrix, count - 1)
            if checking is not None and (count % _ROUNDS_BETWEEN_CHECKS == 0 or count == rounds):
                error = _squared_error(booster, checking)
                if error < least_error:
                    least_error, best = error, count
                elif count > (1 + _PATIENCE) * best + 2 * _ROUNDS_BETWEEN_CHECKS:
                    break
        return Forest.from_xgboost(booster[:best])

    def _split(self, settings: Mapping[str, Any]) -> Forest:
        from sklearn.ensemble import RandomForestRegressor
        from sklearn.tree import DecisionTreeRegressor

        rows, ppm = self._frames.features.T, (self._frames.gain - 1) / PPM
        if self._model == "tree":
            tree = DecisionTreeRegressor(**settings, random_state=self._seed)
            _interruptible(lambda: tree.fit(rows, ppm))
            return Forest.from_sklearn([tree])
        forest = RandomForestRegressor(**settings, random_state=self._seed, n_jobs=threads())
        # A tree for each thread at a time, so that little runs on after a Ctrl-C.
        total = forest.n_estimators
        for done in progress(range(0, total, threads()), "Growing trees"):
            forest.set_params(n_estimators=min(total, done + threads()), warm_start=True)
            _interruptible(lambda: forest.fit(rows, ppm))
        return Forest.from_sklearn(forest.estimators_)


def _squared_error(booster: Any, matrix: Any) -> float:
    """Summed over frames: only merged rows have weights, which count their frames."""
    squares = (booster.predict(matrix) - matrix.get_label()).astype(float) ** 2
    weights = matrix.get_weight()
    return float(np.sum(squares * weights if len(weights) else squares))


def _cores(values: int) -> int:
    """OpenMP's threads meet at every level of a tree, which costs more than a small share saves."""
    return max(1, min(threads(), values // _VALUES_PER_CORE))


class _Grid(NamedTuple):
    """Even steps along each feature."""

    low: Array
    width: Array
    steps: Sequence[int]

    @classmethod
    def of(cls, features: Array, steps: Sequence[int]) -> "_Grid | None":
        """`None` unless every feature has steps."""
        if not all(steps):
            return None
        some = features[:, :: 1 + features.shape[1] // 50_000]
        low, high = np.percentile(some, [0.01, 99.99], axis=1)
        return cls(low, np.maximum(high - low, 1e-6) / steps, steps)


def _matrix(frames: Calibration, grid: _Grid | None) -> Any:
    """XGBoost's input. Frames on the same steps of a grid become one row.

    With a squared error, such a row weighted by its frames gives the trees that they would.
    A `QuantileDMatrix` would be smaller, but turns a Ctrl-C during its making into an error.
    """
    import xgboost

    rows, ppm, weights = frames.features.T, (frames.gain - 1) / PPM, None
    if grid is not None:
        along = zip(frames.features, grid.low, grid.width, strict=True)
        places = [((values - low) / width).astype(np.int32) for values, low, width in along]
        filled, cell = distinct(np.ravel_multi_index(places, grid.steps, mode="clip"))
        # XGBoost splits at the lowest value on the right, so a row stands at its step's lower edge.
        rows = grid.low + grid.width * np.column_stack(np.unravel_index(filled, grid.steps))
        weights = np.bincount(cell).astype(float)
        ppm = np.bincount(cell, ppm) / weights
    return xgboost.DMatrix(rows, ppm, weight=weights, nthread=_cores(rows.size))


def _interruptible(work: Callable[[], Any]) -> None:
    """Runs `work` on a thread that Ctrl-C can abandon; the libraries never check for it."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    outcome.result()
