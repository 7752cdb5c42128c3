"""How often noise reaches a network's score, counted where it never trained."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import binary_dilation

from exosift._arrays import Array
from exosift._errors import InputError
from exosift._progress import progress
from exosift.ifs import peaks

_PEAKS_PER_MAP = 12


class HeldOutNoise:
    """The scores of decoys, and of their negatives, in the sectors that training left out.

    Every rate counts one peak more than was seen, so none is smaller than the sample can show.
    """

    def __init__(
        self,
        score: Callable[[Array, Array], Array],
        decoys: Array,
        held_out: Array,
        searched: Array,
        fwhm: float,
    ) -> None:
        # A margin tells a peak on a sector's edge from the slope of one outside it.
        wanted = binary_dilation(held_out, np.ones((3, 3))) & searched
        tops, pixels = [], []
        for decoy in progress(decoys, "Counting false alarms"):
            for scores in (score(decoy, wanted), score(-decoy, wanted)):
                found = peaks.local_maxima(scores, fwhm, _PEAKS_PER_MAP)
                tops += [scores[y, x] for x, y in found if held_out[y, x]]
                pixels.append(scores[held_out].astype(np.float32))
        self._tops, self._pixels = np.sort(tops)[::-1], np.concatenate(pixels)
        self._element = fwhm**2
        self.maps = float(len(self._pixels) / searched.sum())
        """The size of the sample, in whole maps."""

    def false_alarms(self, score: float) -> float:
        """The mean number of noise peaks in a map that reach `score`."""
        return float((np.sum(self._tops >= score) + 1) / self.maps)

    def tail(self, score: float) -> float:
        """The chance that noise reaches `score` at one given position."""
        above = np.sum(self._pixels >= score) + self._element
        return float(above / (len(self._pixels) + 2 * self._element))

    def score_for(self, false_alarms: float) -> float:
        """The score above which a map has at most so many noise peaks."""
        allowed = int(false_alarms * self.maps) - 1
        if allowed < 0:
            raise InputError(
                f"{self.maps:.0f} maps of held-out noise cannot show {false_alarms:g} false alarms "
                "a map; raise noise_maps, or give a threshold"
            )
        return float(self._tops[min(allowed, len(self._tops) - 1)])
