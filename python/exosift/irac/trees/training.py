"""Training a corrector on calibration data."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exosift._arrays import number, require_one_of, whole_number
from exosift._errors import InputError
from exosift._files import provenance
from exosift.irac.trees import scores
from exosift.irac.trees import search as searching
from exosift.irac.trees.calibration import common_setup, pool
from exosift.irac.trees.corrector import Corrector
from exosift.irac.trees.coverage import Coverage
from exosift.irac.trees.features import FEATURE_SETS, feature_names
from exosift.irac.trees.learners import DEFAULTS, TABLE_1, Learner
from exosift.irac.trees.model_file import FORMAT, VERSION
from exosift.irac.trees.rows import Table

log = logging.getLogger(__name__)

_MOST_CANDIDATES = 10_000
_MOST_TREES = 3000
_SAMPLE_FRAMES = 20_000


def train(
    tables: Any,
    *,
    model: str = "xgboost",
    features: str | int | Sequence[str] = "default",
    settings: Mapping[str, Any] | None = None,
    search: int = 0,
    scoring: str = "mse",
    split: str = "blocks",
    holdout: float = 0.25,
    seed: int = 0,
) -> Corrector:
    """Learn the gain from photometry of constant stars.

    Args:
        tables: A table with `time`, `flux`, `x` and `y`, the path of one, or a list of these. The
            stars may differ in brightness, since each observation gets its own level; with the
            paper's feature sets, each table does.
        model: `"xgboost"`, `"forest"` or `"tree"`.
        features: `"default"` is the position and, if the tables have `noise_pixels`, the star's
            smear. The others are `"position"`, the paper's sets by size (9, 10, 11, 14, 16 or 20,
            or `"paper16"` and so on), or a list of features.
        settings: Tree arguments of XGBoost's or scikit-learn's regressor, over the defaults.
            For a model and features in the paper's Table 1, the defaults are that table's.
            Otherwise boosting takes as many trees as do best on a fifth of the training frames.
        search: How many random settings to compare by 5-fold cross-validation; the paper has 60.
            What `settings` gives is not varied.
        scoring: What the search compares: `"mse"`, or `"acc"` for injected transit depths.
        split: `"blocks"` keeps observations and stretches of time whole. `"random"` is the
            paper's, and flatters a model by putting neighbouring frames on both sides.
        holdout: The share of the frames that is kept from training, to score the model.
        seed: Fixes the splits, the candidates and the trees.

    Returns:
        The model, with its held-out scores and the share of an injected transit that survives it.
    """
    require_one_of(model, "model", DEFAULTS)
    require_one_of(scoring, "scoring", scores.LOSSES)
    require_one_of(split, "split", ("blocks", "random"))
    search = whole_number(search, "search", 0, _MOST_CANDIDATES)
    seed = whole_number(seed, "seed", 0, 2**31 - 1)
    holdout = number(holdout, "holdout")
    if not 0.05 <= holdout <= 0.5:
        raise InputError(f"holdout must be from 0.05 to 0.5, not {holdout:g}")
    set_name, names = feature_names(features)
    given = [Table(table) for table in (tables if isinstance(tables, list | tuple) else [tables])]
    if not given:
        raise InputError("no tables were given")
    if set_name == "default" and not all("noise_pixels" in table for table in given):
        set_name, names = "position", FEATURE_SETS["position"]
    setup = common_setup(given)

    random = np.random.default_rng(seed)
    frames, center = pool(given, names, not set_name.startswith("paper"), random)
    place = frames.places(split == "blocks", random)
    held_out, training = frames.select(place < holdout), frames.select(place >= holdout)
    fold = np.floor((place[place >= holdout] - holdout) / (1 - holdout) * searching.FOLDS)
    if not len(held_out) or len(np.unique(fold)) < searching.FOLDS:
        raise InputError("the usable frames lie in too few stretches of time to be split")

    fixed = {name: np.asarray(value).tolist() for name, value in (settings or {}).items()}
    chosen, tried = TABLE_1.get((model, set_name), DEFAULTS[model]) | fixed, list[Any]()
    if search:
        candidates = [chosen | c | fixed for c in searching.draw_candidates(model, search, random)]
        chosen, tried = searching.search(model, names, training, fold, candidates, scoring, seed)
    elif model == "xgboost" and "n_estimators" not in chosen:
        chosen["n_estimators"] = _MOST_TREES
        chosen["n_estimators"] = searching.best_size(names, training, fold, chosen, seed)
    forest = Learner(model, names, training, seed).grow(chosen)

    measurable = all("pixels" in table for table in given)
    inputs = [path for table in given for path in table.meta.get("inputs", [])]
    options = {"model": model, "features": set_name, **chosen, "split": split, "holdout": holdout}
    options |= {"search": search, "scoring": scoring, "seed": seed}
    sample = held_out.select(random.permutation(len(held_out)) < _SAMPLE_FRAMES)
    # Scoring the training frames would otherwise take as long as learning from them.
    seen = training.select(np.arange(len(training)) % (1 + len(training) // len(held_out)) == 0)
    fitted = forest.predict(seen.features)
    found = scores.Predictions.of(forest, held_out)
    corrector = Corrector(
        forest=forest,
        features=tuple(names),
        center=center,
        coverage=Coverage.of(training.x, training.y),
        **setup,
        survival=scores.surviving_share(found) if measurable else None,
        scores={
            "training_frames": len(training),
            "held_out_frames": len(held_out),
            "raw_rms_ppm": float(held_out.gain.std() * 1e6),
            "training_rms_ppm": scores.mean_squared_error(fitted, seen) ** 0.5,
            "held_out_rms_ppm": scores.mean_squared_error(found.plain, held_out) ** 0.5,
            "depth_accuracy": scores.depth_accuracy(found),
            "anderson_darling": list(
                map(scores.anderson_darling, training.features, held_out.features)
            ),
            "search": tried,
        },
        provenance=provenance(FORMAT, VERSION, inputs, options),
        sample=np.vstack([sample.features, sample.x, sample.y, sample.gain], dtype=np.float32),
    )
    if corrector.leak:
        log.warning("Fits will refuse this model unless you insist: %s", corrector.leak)
    return corrector
