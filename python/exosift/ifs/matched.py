"""The default detector: a matched filter for a bank of templates, in calibrated sigmas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exosift._arrays import Array, robust_std
from exosift._errors import InputError
from exosift.ifs import peaks
from exosift.ifs._blas import single_blas_thread, tall_product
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
_MODEL_ERROR = (0.03, 0.002)
"""What may remain of a subtracted source: shares of its local response, and of its peak."""


@dataclass
class _Source:
    """A bright source that has been subtracted from the stack."""

    x: float
    y: float
    spectrum: Array
    response: Array
    scores: Array
    """`(y, x)`: what it gave with its best filter."""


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
        self._sources: list[_Source] = []
        self._whiten()
        for template, spectra in zip(self.templates, self._spectra, strict=True):
            if not np.abs(self.whitener.visible(spectra)).max() > 1e-6 * np.abs(spectra).max():
                raise InputError(f"{template.name} has no lines in the unmasked channels")
        self._subtract_bright_sources()
        self._calibrate()

    def contrast_spectra(self, template: Template, velocities: Array) -> Array:
        return self.stack.fitter.contrast_spectra(template, velocities, self.stack.star)

    def _whiten(self) -> None:
        self.whitener = Whitener(self.stack, np.concatenate(self._spectra))
        self.filters = [self.whitener.filters(spectra) for spectra in self._spectra]
        """For each template, `(velocity, channel)`."""

    def noise(self, filters: Array) -> Array:
        """The formal `(y, x, filter)` standard deviation of `stack.scores @ filters.T`."""
        shares = self.stack.fitter.band_sums(filters**2 * self.stack.channel_weight)
        return np.sqrt(
            np.tensordot(self.stack.variance.astype(np.float32), shares.astype(np.float32), (0, 1))
            + np.float32(1e-30)
        )

    def formal_scores(self, filters: Array) -> Array:
        """`(y, x, filter)`, in formal sigmas."""
        scores = self.stack.scores
        flat = tall_product(scores.reshape(-1, scores.shape[2]), filters.T.astype(np.float32))
        return flat.reshape(*self.stack.shape, -1) / self.noise(filters)

    def signal(self, spectrum: Array, response: Array, filters: Array) -> Array:
        """What a source adds to `stack.scores @ filters.T`."""
        shares = self.stack.fitter.band_sums(filters * (spectrum * self.stack.channel_weight))
        return np.tensordot(response, shares, (0, 1))

    def _subtract_bright_sources(self) -> None:
        """A bright source's halo and sidelobes would pass for noise, or for other planets."""
        for _ in range(_MOST_SOURCES):
            self._formal = [self.formal_scores(filters) for filters in self.filters]
            best = np.array([scores.max(axis=2) for scores in self._formal])
            open_sky = self._searched & self._away_from([(s.x, s.y) for s in self._sources], 1.0)
            bank, y, x = np.unravel_index(np.where(open_sky, best, -np.inf).argmax(), best.shape)
            velocity = self._formal[bank][y, x].argmax()
            scores = self._formal[bank][:, :, velocity]
            scatter = np.hypot(
                max(robust_std(scores[self._searched]), 1), self._model_error()[y, x]
            )
            if not (open_sky.any() and scores[y, x] > _BRIGHT * scatter):
                return
            self._subtract(self.filters[bank][velocity, None], scores, int(x), int(y))
            self._whiten()
        self._formal = [self.formal_scores(filters) for filters in self.filters]

    def _subtract(self, filter: Array, scores: Array, column: int, row: int) -> None:
        """Remove a source with its own measured spectrum, so that no template error is left."""
        stack, noise = self.stack, self.noise(filter)[:, :, 0]
        x, y = peaks.refine(scores, column, row)

        def extracted(response: Array) -> Array:
            gain = stack.gain(response, x, y)
            return np.divide(
                peaks.value_at(stack.scores, x, y), gain, out=np.zeros_like(gain), where=gain > 0
            )

        source = stack.source(x, y)
        spectrum = extracted(stack.response(source))
        # Small errors in the PSF matter at high S/N: its centre, width, halo and background.
        down, across = np.gradient(source, axis=(1, 2))
        bend = np.gradient(down, axis=1) + np.gradient(across, axis=2)
        halo = source * (distances(stack.shape, (x, y)) > 2 * self.observation.fwhm)
        responses = np.array(
            [
                stack.response(shape)
                for shape in (source, across, down, bend, halo, np.ones_like(source))
            ]
        )
        design = np.array(
            [self.signal(spectrum, response, filter)[:, :, 0] / noise for response in responses]
        )
        weights = np.linalg.lstsq(design[:, self._searched].T, scores[self._searched])[0]
        # At low S/N the corrections are mostly noise, and would eat into a neighbour.
        weights[1:] *= 1 / (1 + (30 / scores[row, column]) ** 2)
        response = np.tensordot(weights, responses, 1)
        spectrum = extracted(response)
        stack.add(-spectrum, response)
        self._sources.append(
            _Source(
                x, y, spectrum, response, self.signal(spectrum, response, filter)[:, :, 0] / noise
            )
        )

    def _away_from(self, places: Sequence[tuple[float, float]], widths: float) -> Array:
        away = np.ones(self.stack.shape, dtype=bool)
        for place in places:
            away &= distances(away.shape, place) > widths * self.observation.fwhm
        return away

    def _model_error(self, without: _Source | None = None) -> Array:
        """The `(y, x)` uncertainty of the subtracted sources, in formal sigmas."""
        squares = np.zeros(self.stack.shape)
        for source in self._sources:
            if source is not without:
                peak = source.scores.max()
                around = peak / (
                    1
                    + (distances(squares.shape, (source.x, source.y)) / self.observation.fwhm) ** 2
                )
                squares += (_MODEL_ERROR[0] * np.maximum(np.abs(source.scores), around)) ** 2 + (
                    _MODEL_ERROR[1] * peak
                ) ** 2
        return np.sqrt(squares)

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
                self.formal_scores(self.whitener.filters(spectra[len(spectra) // 2, None], rolls))
            )
        self._scales = noise.scales()
        self._excess = [
            noise.excess(formal / scale[:, :, None])
            for formal, scale in zip(self._formal, self._scales, strict=True)
        ]
        self.roughness, self.field = noise.roughness, noise.field(self._searched)
        self.trials = SpectralTrials(self.whitener.unit_vectors(np.concatenate(self.filters)))

    def scatter(self, bank: int, without: _Source | None = None) -> Array:
        """The true `(y, x, velocity)` scatter of one template's formal scores."""
        return np.hypot(
            self._scales[bank][:, :, None] * self._excess[bank],
            self._model_error(without)[:, :, None],
        ).astype(np.float32)

    @cached_property
    def scores(self) -> list[Array]:
        """For each template, the calibrated `(y, x, velocity)` S/N, less the bright sources."""
        return [formal / self.scatter(bank) for bank, formal in enumerate(self._formal)]

    def _scores_with(self, source: _Source) -> list[Array]:
        return [
            (formal + self.signal(source.spectrum, source.response, filters) / self.noise(filters))
            / self.scatter(bank, source)
            for bank, (formal, filters) in enumerate(zip(self._formal, self.filters, strict=True))
        ]

    @cached_property
    def _restored(self) -> Array:
        """The best score near each subtracted source, and -inf elsewhere."""
        restored = np.full(self.stack.shape, -np.inf)
        for source in self._sources:
            near = ~self._away_from([(source.x, source.y)], 1.2)
            restored[near] = np.maximum(restored, _best(self._scores_with(source)))[near]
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
                self.signal(spectrum, response, filters) / self.noise(filters) / self.scatter(bank)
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
        candidate = characterise(
            self, bank, scores[bank], self.scatter(bank, source), x, y, fixed=fixed
        )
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
        """The median by separation of the first template's contrast at the threshold of detection."""
        middle = int(np.argmin(np.abs(self.velocities)))
        filter, spectrum = (
            self.filters[0][middle, None],
            self.whitener.visible(self._spectra[0][middle, None])[0],
        )
        signal = self.signal(spectrum, self.stack.own_response, filter)[:, :, 0]
        sensitivity = signal / (self.noise(filter)[:, :, 0] * self.scatter(0)[:, :, middle])
        rings = np.rint(distances(signal.shape, self.observation.center))
        rings[~self._searched | (sensitivity <= 0)] = np.nan
        separations = np.unique(rings[np.isfinite(rings)])
        typical = np.array([np.median(sensitivity[rings == ring]) for ring in separations])
        return separations, self.field.score_for(LIMIT_FALSE_ALARMS, self.trials) / typical


def _best(scores: list[Array]) -> Array:
    return np.max([own.max(axis=2) for own in scores], axis=0)
