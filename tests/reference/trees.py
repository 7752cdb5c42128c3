"""Following rows down decision trees, the slow and obvious way."""

import numpy as np


def sum_of_trees(starts, feature, left, right, value, rows):
    """`rows` is `(row, feature)`; children count from their tree's start."""
    total = np.zeros(len(rows))
    for start in starts[:-1]:
        node = np.full(len(rows), start)
        while (inner := feature[node] >= 0).any():
            goes_left = rows[np.arange(len(rows)), feature[node]] < value[node]
            node = np.where(inner, start + np.where(goes_left, left[node], right[node]), node)
        total += value[node]
    return total
