"""What a trained model has learnt, by the methods of the appendices of Krick et al. (2020)."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exosift._arrays import Array, require_one_of, whole_number
from exosift._errors import InputError
from exosift.irac.trees.corrector import Corrector
from exosift.irac.trees.features import measure_features

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FRAMES_FOR_DEPENDENCE = 1000
_MOST_BINS = 100


class Diagnosis:
    """Diagnostics of a corrector, from `Corrector.diagnose`. Arrays follow `corrector.features`.

    They use the held-out frames that the model keeps. The published model keeps none, so the
    science table stands in for them.
    """

    def __init__(self, corrector: Corrector, science: Any = None) -> None:
        self.corrector = corrector
        self.science: Array | None = None
        """The `(feature, frame)` values of the science table's usable frames."""
        self._sample = corrector.sample
        if science is not None:
            rows = corrector.rows(science)
            features = measure_features(rows, corrector.features, corrector.center)
            good = rows.usable & np.isfinite(features).all(axis=0)
            if not good.any():
                raise InputError("no frame of the science table is usable and has every feature")
            self.science = features[:, good]
            if not self._sample.size:
                gain = rows["flux"] / rows["flux"][good].mean()
                gain *= corrector.forest.predict(self.science).mean()
                self._sample = np.vstack([features, rows["x"], rows["y"], gain], dtype=np.float32)
                self._sample = self._sample[:, good]

    @property
    def has_frames(self) -> bool:
        """Whether anything but `importance` can be worked out."""
        return self._sample.size > 0

    def frames(self) -> tuple[Array, Array, Array, Array]:
        """The `(feature, frame)` values, and each frame's `x`, `y` and measured gain."""
        if not self.has_frames:
            raise InputError("this model keeps no calibration frames, so give a science table")
        return self._sample[:-3], self._sample[-3], self._sample[-2], self._sample[-1]

    def importance(self) -> dict[str, Array]:
        """Each feature's share of the importance by `gain`, `cover` and `weight`, as in XGBoost.

        These are the mean fall in loss at its splits, the mean rows at them, and their number.
        """
        forest, count = self.corrector.forest, len(self.corrector.features)
        splits = forest.nodes[:, 0] >= 0
        weight, gain, cover = (
            np.bincount(forest.nodes[splits, 0], values[splits], count)
            for values in (np.ones(len(splits)), forest.gains, forest.covers)
        )
        kinds = {"gain": gain / weight.clip(1), "cover": cover / weight.clip(1), "weight": weight}
        return {kind: values / (values.sum() or 1) for kind, values in kinds.items()}

    def permutation_importance(self, *, repeats: int = 10, seed: int = 0) -> Array:
        """The `(feature, repeat)` falls in R² when one feature's values are shuffled."""
        repeats = whole_number(repeats, "repeats", 1)
        features, _, _, gain = self.frames()
        random, shuffled = np.random.default_rng(seed), features.copy()

        def unexplained() -> float:
            return np.mean((gain - self.corrector.forest.predict(shuffled)) ** 2) / gain.var()

        usual, falls = unexplained(), np.empty((len(features), repeats))
        for number, values in enumerate(features):
            for repeat in range(repeats):
                shuffled[number] = random.permutation(values)
                falls[number, repeat] = unexplained() - usual
            shuffled[number] = values
        return falls

    def partial_dependence(self, *, points: int = 25) -> tuple[Array, Array]:
        """`(feature, point)` values across each feature's range, and the mean gain at each."""
        points = whole_number(points, "points", 2)
        features = self.frames()[0]
        low, high = np.percentile(features, [1, 99], axis=1)
        grids = np.linspace(low, high, points, axis=1)
        some = features[:, :: -(-features.shape[1] // _FRAMES_FOR_DEPENDENCE)]
        means = np.empty(grids.shape)
        for number, grid in enumerate(grids):
            varied = np.tile(some, points)
            varied[number] = np.repeat(grid, some.shape[1])
            means[number] = self.corrector.forest.predict(varied).reshape(points, -1).mean(axis=1)
        return grids, means

    def correlation(self) -> tuple[Array, Array]:
        """Spearman's correlation of the features, and SciPy's Ward linkage of 1 − its size."""
        from scipy.cluster.hierarchy import ward
        from scipy.stats import rankdata

        ranks = rankdata(self.frames()[0], axis=1)
        if len(ranks) < 2:
            return np.ones((1, 1)), np.empty((0, 4))
        with np.errstate(invalid="ignore", divide="ignore"):
            matrix = np.corrcoef(ranks)
        distances = 1 - np.abs(np.nan_to_num(matrix))[np.triu_indices(len(ranks), 1)]
        return matrix, ward(distances)

    def histograms(self) -> list[tuple[Array, Array, Array | None]]:
        """For each feature: bin edges, and the densities of the calibration and the science frames.

        Bins follow Freedman and Diaconis, up to 100 of them.
        """
        result = []
        for number, values in enumerate(self.frames()[0]):
            sets = [values] if self.science is None else [values, self.science[number]]
            low, first, third, high = np.percentile(sets[0], [0.1, 25, 75, 99.9])
            low, high = np.sort([low, high, *np.percentile(sets[-1], [0.1, 99.9])])[[0, -1]]
            width = max(2 * (third - first) / len(values) ** (1 / 3), (high - low) / _MOST_BINS)
            bins = int(np.ceil((high - low) / width)) if width else 1
            edges = np.histogram_bin_edges([], bins, (float(low), float(high)))
            densities = [np.histogram(one, edges)[0] / len(one) / np.diff(edges) for one in sets]
            result.append((edges, densities[0], None if self.science is None else densities[1]))
        return result

    def plot(self, kind: str = "gain") -> "Figure":
        """The figure of one diagnostic.

        `kind` is `gain`, `importance`, `permutation`, `dependence`, `correlation` or `histograms`.
        """
        from exosift.irac.trees.plots import PLOTS

        require_one_of(kind, "kind", PLOTS)
        return PLOTS[kind](self)
