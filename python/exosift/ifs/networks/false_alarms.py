"""How often noise reaches a network's score, counted where it never trained."""

from collections.abc import Callable

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift._progress import progress
from exosift.ifs import peaks
from exosift.ifs.rotation import distances

_PEAKS = 4
"""In each decoy. The sectors are a third of a map, so this counts up to 12 false alarms a map."""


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
        # Scores are smooth, so a lattice finds the peaks, and only those are scored in full.
        step, lattice = max(1, int(fwhm / 2)), np.zeros_like(held_out)
        lattice[::step, ::step] = held_out[::step, ::step]
        tops, pixels = [], []
        for decoy in progress(decoys, "Counting false alarms"):
            for noise in (decoy, -decoy):
                coarse, near = score(noise, lattice), np.zeros_like(held_out)
                for place in peaks.local_maxima(coarse, fwhm, _PEAKS):
                    near |= distances(near.shape, place) < 1.5 * step
                fine = score(noise, near & searched)
                found = peaks.local_maxima(fine, fwhm, _PEAKS)
                tops += [fine[y, x] for x, y in found if held_out[y, x]]
                pixels.append(coarse[lattice].astype(np.float32))
        self._tops, self._pixels = np.sort(tops)[::-1], np.concatenate(pixels)
        self._element = (fwhm / step) ** 2
        self.maps = float(2 * len(decoys) * held_out.sum() / searched.sum())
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
