"""Groups of consecutive frames."""

from functools import cached_property
from typing import Any

import numpy as np

from exosift._arrays import Array


class Bins:
    """Consecutive groups of `total` items, which begin at `starts`."""

    def __init__(self, starts: Array, total: int) -> None:
        self.starts = starts
        self.edges = np.append(starts, total)
        self.counts = np.diff(self.edges)

    @classmethod
    def in_time(cls, time: Array, breaks: Array, width: float) -> "Bins":
        """Bins about `width` long, none of which reaches across one of the frames `breaks`."""
        starts = []
        for first, end in zip(breaks, [*breaks[1:], len(time)], strict=True):
            count = max(1, round((time[end - 1] - time[first]) / width))
            edges = np.linspace(time[first], time[end - 1], count, endpoint=False)
            starts.append(first + np.searchsorted(time[first:end], edges))
        return cls(np.unique(np.concatenate(starts)), len(time))

    def __len__(self) -> int:
        return len(self.starts)

    def split(self, size: float) -> tuple["Bins", "Bins"]:
        """Smaller bins of about `size` items inside these, and their grouping into these."""
        parts = np.clip(np.rint(self.counts / size).astype(int), 1, self.counts)
        parents = Bins(np.cumsum(parts) - parts, int(parts.sum()))
        rank = np.arange(parents.edges[-1]) - parents.spread(parents.starts)
        inside = rank * parents.spread(self.counts) // parents.spread(parts)
        return Bins(parents.spread(self.starts) + inside, self.edges[-1]), parents

    @cached_property
    def averaging(self) -> Any:
        """The sparse matrix that takes each bin's mean."""
        return self.weighted(np.ones(self.edges[-1]))

    def weighted(self, weights: Array) -> Any:
        """The sparse matrix that takes each bin's weighted mean."""
        from scipy.sparse import csr_array

        shares = weights / self.spread(np.add.reduceat(weights, self.starts))
        return csr_array((shares, np.arange(len(weights)), self.edges), (len(self), len(weights)))

    def mean(self, values: Array) -> Array:
        """Along the first axis."""
        if values.ndim == 1:
            return np.add.reduceat(values, self.starts) / self.counts
        return self.averaging @ values

    def spread(self, values: Array) -> Array:
        """Each bin's value, for each of its items."""
        return np.repeat(values, self.counts, axis=0)
