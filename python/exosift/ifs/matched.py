"""The default detector: a matched filter for a bank of templates, in calibrated sigmas."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from exosift._arrays import Array, robust_std
from exosift._blas import single_blas_thread
from exosift._errors import InputError
from exosift.ifs import bright_sources, peaks
from exosift.ifs.bright_sources import BrightSource
from exosift.ifs.calibration import NoiseScale, decoy_rolls
from exosift.ifs.characterisation import characterise
from exosift.ifs.detector import Candidate, Detector
from exosift.ifs.injection import Injector
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import distances
from exosift.ifs.stack import Stack
from exosift.ifs.template import Template
from exosift.ifs.trials import SpectralTrials
from exosift.ifs.whitening import Whitener

LIMIT_FALSE_ALARMS = 0.01
_LISTED_FALSE_ALARM_PROBABILITY = 0.1
_MOST_SOURCES = 20
_MOST_FILTERS = 50_000
_BRIGHT = 8.0
"""Sources above this score are modelled and subtracted before the rest is searched."""


class MatchedFilter(Detector):
    """Starlight plus a planet in each spaxel, weighted by the noise, summed over PSF and time."""

    name = "matched"
    label = "Significance (σ)"
    velocity_limit = 150.0

    @single_blas_thread()
    def __init__(
        self, observation: Observation, templates: Sequence[Template], velocities: Any = None
    ) -> None:
        super().__init__(observation, templates, velocities)
        if len(self.templates) * len(self.velocities) > _MOST_FILTERS:
            raise InputError(
                f"a search takes at most {_MOST_FILTERS:,} pairs of template and velocity"
            )
        for template in self.templates:  # Refuse a template before the pass over the data.
            observation.spectra(template, np.zeros(1))
        self.stack = stack = Stack(observation)
        self._searched = np.isfinite(self.searched(np.where(stack.covered, 0.0, np.nan)))
        if self._searched.sum() < 9:
            raise InputError("the field has no room for a planet beside the star")
        self._spectra = [
            self.contrast_spectra(template, self.velocities) for template in self.templates
        ]
        self._sources: list[BrightSource] = []
        self._whiten(components=False)
        for template, spectra in zip(self.templates, self._spectra, strict=True):
            if not np.abs(self.whitener.visible(spectra)).max() > 1e-6 * np.abs(spectra).max():
                raise InputError(f"{template.name} has no lines in the unmasked channels")
        self._subtract_bright_sources()
        self._calibrate()

    def contrast_spectra(self, template: Template, velocities: Array) -> Array:
        return self.stack.fitter.contrast_spectra(template, velocities, self.stack.star)

    def _whiten(self, *, components: bool) -> None:
        known = np.array([source.spectrum for source in self._sources])
        self.whitener = Whitener(self.stack, known, components=components)
        self.filters = [self.whitener.filters(spectra) for spectra in self._spectra]
        """For each template, `(velocity, channel)`."""
        self._formal = [self.stack.formal_scores(filters) for filters in self.filters]

    def _subtract_bright_sources(self) -> None:
        # Until they are gone, their spectra would pass for components of the noise.
        while len(self._sources) < _MOST_SOURCES and (peak := self._bright_peak()):
            self._sources.append(bright_sources.subtract(self.stack, *peak))
            self._whiten(components=False)
        if self.whitener.sees_components:
            self._whiten(components=True)

    def _bright_peak(self) -> tuple[Array, int, int] | None:
        """The best filter and the pixel of the highest peak that is surely a source."""
        best = np.array([scores.max(axis=2) for scores in self._formal])
        open_sky = self._searched & self._away_from([(s.x, s.y) for s in self._sources], 1.0)
        highest = np.where(open_sky, best.max(axis=0), np.nan)
        for x, y in peaks.local_maxima(highest, self.observation.fwhm, 10, _BRIGHT):
            bank = best[:, y, x].argmax()
            velocity = self._formal[bank][y, x].argmax()
            scores, filter = self._formal[bank][:, :, velocity], self.filters[bank][velocity, None]
            usual = max(robust_std(scores[self._searched]), 1)
            stands_out = scores[y, x] > _BRIGHT * np.hypot(usual, self._model_error()[y, x])
            if bright_sources.glaring_contrast(self.stack, x, y) or (
                stands_out and self.whitener.resembles(self.stack.scores[y, x], filter[0])
            ):
                return filter, x, y
        return None

    def _away_from(self, places: Sequence[tuple[float, float]], widths: float) -> Array:
        away = np.ones(self.stack.shape, dtype=bool)
        for place in places:
            away &= distances(away.shape, place) > widths * self.observation.fwhm
        return away

    def _model_error(self, without: BrightSource | None = None) -> Array:
        """The `(y, x)` uncertainty of the subtracted sources, in formal sigmas."""
        squares = (source.error**2 for source in self._sources if source is not without)
        return np.sqrt(sum(squares, np.zeros(self.stack.shape)))

    def _calibrate(self) -> None:
        best = np.max([scores.max(axis=2) for scores in self._formal], axis=0)
        least = 5 * max(
            1, np.median([robust_std(scores[self._searched][:, 0]) for scores in self._formal])
        )
        loud = [
            *peaks.local_maxima(best, self.observation.fwhm, 5, least),
            *((s.x, s.y) for s in self._sources),
        ]
        quiet = self._searched & self._away_from(loud, 1.2)
        noise = NoiseScale(
            self.observation, quiet if quiet.sum() > 0.3 * self._searched.sum() else self._searched
        )
        rolls = decoy_rolls(self.observation, len(self.templates))
        for spectra in self._spectra:
            noise.add(
                self.stack.formal_scores(
                    self.whitener.filters(spectra[len(spectra) // 2, None], rolls)
                )
            )
        self._scales = noise.scales()
        self._excess = [
            noise.excess(formal / scale[:, :, None])
            for formal, scale in zip(self._formal, self._scales, strict=True)
        ]
        self.roughness, self.field = noise.roughness, noise.field(self._searched)
        self.trials = SpectralTrials(self.whitener.unit_vectors(np.concatenate(self.filters)))

    def scatter(self, bank: int, without: BrightSource | None = None) -> Array:
        """The true `(y, x, velocity)` scatter of one template's formal scores."""
        return np.hypot(
            self._scales[bank][:, :, None] * self._excess[bank],
            self._model_error(without)[:, :, None],
        ).astype(np.float32)

    @cached_property
    def scores(self) -> list[Array]:
        """For each template, the calibrated `(y, x, velocity)` S/N, less the bright sources."""
        return [formal / self.scatter(bank) for bank, formal in enumerate(self._formal)]

    def _scores_with(self, source: BrightSource) -> list[Array]:
        return [
            (
                formal
                + self.stack.signal(source.spectrum, source.response, filters)
                / self.stack.noise(filters)
            )
            / self.scatter(bank, source)
            for bank, (formal, filters) in enumerate(zip(self._formal, self.filters, strict=True))
        ]

    def bright_views(self) -> Iterator[tuple[Array, list[Array]]]:
        """For each subtracted source: every pixel's distance in FWHM, and `scores` with it back."""
        for source in self._sources:
            apart = distances(self.stack.shape, (source.x, source.y)) / self.observation.fwhm
            yield apart, self._scores_with(source)

    @cached_property
    def _restored(self) -> Array:
        """The best score of each subtracted source, faded out before its halo; -inf elsewhere."""
        restored = np.full(self.stack.shape, -np.inf)
        for apart, scores in self.bright_views():
            faded = _best(scores) * np.clip(3 - 2 * apart, 0, 1)
            restored = np.where(faded > 0, np.maximum(restored, faded), restored)
        return restored

    def _map(self, scores: list[Array]) -> Array:
        return np.where(
            self.stack.covered,
            self.trials.sigmas(np.maximum(_best(scores), self._restored)),
            np.nan,
        )

    @cached_property
    def map(self) -> Array:
        return self._map(self.scores)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"noise_components": self.whitener.components}

    def threshold(self, false_alarms: float) -> float:
        return float(self.trials.sigmas(self.field.score_for(false_alarms, self.trials)))

    @single_blas_thread()
    def planet_scores(self, injector: Injector, x: float, y: float) -> list[Array]:
        """What a faint planet of contrast 1 adds to `scores`."""
        assert injector.template is not None
        spectrum = self.whitener.visible(
            self.contrast_spectra(injector.template, np.array([injector.velocity]))
        )[0]
        response = self.stack.response(self.stack.source(x, y))
        return [
            (
                self.stack.signal(spectrum, response, filters)
                / self.stack.noise(filters)
                / self.scatter(bank)
            ).astype(np.float32)
            for bank, filters in enumerate(self.filters)
        ]

    def with_planet(self, injector: Injector, x: float, y: float) -> Callable[[float], Array]:
        added = self.planet_scores(injector, x, y)
        return lambda contrast: self._map(
            [
                own + np.float32(contrast) * more
                for own, more in zip(self.scores, added, strict=True)
            ]
        )

    @single_blas_thread()
    def _characterise(self, x: float, y: float, *, fixed: bool) -> Candidate:
        near = [s for s in self._sources if np.hypot(s.x - x, s.y - y) < self.observation.fwhm]
        source = near[0] if near else None
        scores = self.scores if source is None else self._scores_with(source)
        bank = int(np.argmax([peaks.value_at(own, x, y).max() for own in scores]))
        if source is not None:
            self.stack.add(source.spectrum, source.response)
        candidate = characterise(self, bank, scores[bank], source, x, y, fixed=fixed)
        if source is not None:
            self.stack.add(-source.spectrum, source.response)
        candidate.significance = float(self.trials.sigmas(candidate.score))
        if fixed:
            candidate.false_alarm_probability = self.trials.tail(candidate.score)
        else:
            candidate.false_alarm_probability = float(
                -np.expm1(-self.field.false_alarms(candidate.score, self.trials))
            )
        return candidate

    def measure(self, x: float, y: float) -> Candidate:
        if not self.stack.covered[round(y), round(x)]:
            raise InputError(f"no exposure covers ({x:g}, {y:g})")
        return self._characterise(x, y, fixed=True)

    def candidates(self) -> list[Candidate]:
        places = [(source.x, source.y) for source in self._sources]
        rest = np.where(self._searched & self._away_from(places, 1.0), _best(self.scores), np.nan)
        least = self.field.score_for(3 * _LISTED_FALSE_ALARM_PROBABILITY, self.trials)
        fwhm = self.observation.fwhm
        places += peaks.local_maxima(rest, 1.5 * fwhm, _MOST_SOURCES, least) or peaks.local_maxima(
            rest, fwhm, not places
        )
        found = sorted(
            (self._characterise(x, y, fixed=False) for x, y in places), key=lambda c: -c.score
        )
        return found[:1] + [
            c for c in found[1:] if c.false_alarm_probability < _LISTED_FALSE_ALARM_PROBABILITY
        ]

    @single_blas_thread()
    def contrast_limit(self) -> tuple[Array, Array]:
        """By separation, the first template's median contrast at the threshold of detection."""
        middle = int(np.argmin(np.abs(self.velocities)))
        filter, spectrum = (
            self.filters[0][middle, None],
            self.whitener.visible(self._spectra[0][middle, None])[0],
        )
        signal = self.stack.signal(spectrum, self.stack.own_response, filter)[:, :, 0]
        sensitivity = signal / (self.stack.noise(filter)[:, :, 0] * self.scatter(0)[:, :, middle])
        rings = np.rint(distances(signal.shape, self.observation.center))
        rings[~self._searched | (sensitivity <= 0)] = np.nan
        separations = np.unique(rings[np.isfinite(rings)])
        typical = np.array([np.median(sensitivity[rings == ring]) for ring in separations])
        return separations, self.field.score_for(LIMIT_FALSE_ALARMS, self.trials) / typical


def _best(scores: list[Array]) -> Array:
    return np.max([own.max(axis=2) for own in scores], axis=0)
