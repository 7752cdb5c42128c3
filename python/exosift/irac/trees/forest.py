"""Trees as plain arrays, whichever library grew them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._core import irac as kernels
from exosift._errors import InputError

PPM = 1e-6


@dataclass(frozen=True)
class Forest:
    """Trees that predict `base` plus the sum of their leaves.

    Attributes:
        nodes: The feature, left child and right child of each. A leaf's feature is −1, and
            children count from their tree's first node.
        values: A row goes left where its float32 feature is below this. At a leaf, the prediction.
        gains: How much each split lowered the training loss.
        covers: How many training rows reached each node.
        starts: The first node of each tree, and then the number of nodes.
    """

    nodes: Array
    values: Array
    gains: Array
    covers: Array
    starts: Array
    base: float

    @classmethod
    def join(cls, trees: Iterable[tuple[Any, ...]], base: float, leaf_unit: float) -> "Forest":
        """From each tree's features, left and right children, values, gains and covers."""
        trees = list(trees)
        feature, left, right, values, gains, covers = map(np.concatenate, zip(*trees, strict=True))
        leaf = left < 0
        return cls(
            np.column_stack([np.where(leaf, -1, feature), left, right]).astype(np.int32),
            np.where(leaf, values * leaf_unit, values).astype(np.float32),
            np.where(leaf, 0, gains).astype(np.float32),
            covers.astype(np.float32),
            np.cumsum([0] + [len(tree[0]) for tree in trees], dtype=np.int64),
            base,
        )

    @classmethod
    def from_xgboost(cls, booster: Any) -> "Forest":
        """From a booster with a base score of zero that predicts the gain less 1, in ppm."""
        model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        keys = ["split_indices", "left_children", "right_children", "split_conditions"]
        keys += ["loss_changes", "sum_hessian"]
        return cls.join((tuple(tree[key] for key in keys) for tree in model["trees"]), 1.0, PPM)

    @classmethod
    def from_sklearn(cls, estimators: list[Any]) -> "Forest":
        """The mean of decision trees that predict the gain less 1, in ppm."""

        def arrays(tree: Any) -> tuple[Array, ...]:
            left, right, cover = (
                tree.children_left,
                tree.children_right,
                tree.weighted_n_node_samples,
            )
            # scikit-learn goes left at or below a float64; the next float32 up does the same.
            limit = tree.threshold.astype(np.float32)
            limit = np.where(limit > tree.threshold, limit, np.nextafter(limit, np.float32(np.inf)))
            loss = tree.impurity * cover
            values = np.where(left < 0, tree.value[:, 0, 0], limit)
            return tree.feature, left, right, values, loss - loss[left] - loss[right], cover

        return cls.join((arrays(one.tree_) for one in estimators), 1.0, PPM / len(estimators))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def check(self, features: int) -> None:
        """Refuse trees that are damaged, or that use more than this many features."""
        if not (np.isfinite(self.values).all() and np.isfinite(self.base)):
            raise InputError("its trees hold values that are not finite")
        self.predict(np.zeros((features, 0), np.float32))

    def predict(self, features: Array) -> Array:
        """For each row of a float32 `(feature, row)` array; NaN where a feature is not finite."""
        features = np.ascontiguousarray(features)
        gain = kernels.sum_trees(self.nodes, self.values, self.starts, features) + self.base
        gain[~np.isfinite(features).all(axis=0)] = np.nan
        return gain
