"""Fitting a model's weights to streamed samples, until validation stops improving."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._progress import progress
from exosift.ifs.networks._tensorflow import keras
from exosift.ifs.networks.samples import Samples

log = logging.getLogger(__name__)

_RATES = (1e-3, 3e-4)
"""Adam's. Each is used until the validation loss stalls."""
_PATIENCE = 2
_LEAST_GAIN = 0.02
_WORST_LOSS = 3.0
"""Of one validation sample, so that a few beside very bright planets do not decide when to stop."""
_CHUNK_BYTES = 1 << 26
_VALIDATION_BYTES = 1 << 28
_PRIOR_ODDS = 0.01
"""Half of the samples have a planet, but few pixels of a map do."""


@dataclass(frozen=True)
class _Schedule:
    batch: int
    epoch: int
    validation: int


_SCHEDULES = {"c3po": _Schedule(128, 25_600, 8192), "clando": _Schedule(32, 3200, 1024)}


def fit(model: Any, training: Samples, validation: Samples, epochs: int) -> dict[str, Any]:
    """Leave the best weights in `model`, and return a record of the run."""
    schedule, size = _SCHEDULES[model.name], 4 * int(np.prod(model.input_shape[1:]))
    # A step must end soon enough for Ctrl-C, however long the sequence.
    batch = int(np.clip((1 << 22) // size, 2, schedule.batch))
    chunk = max(1, _CHUNK_BYTES // (size * batch)) * batch
    held = validation.draw(min(schedule.validation, max(_VALIDATION_BYTES // size, 16)))
    rates = list(_RATES)
    model.compile(
        keras.optimizers.Adam(rates.pop(0), global_clipnorm=1.0, use_ema=True, ema_momentum=0.98),
        keras.losses.BinaryCrossentropy(from_logits=True),
        jit_compile=False,
    )
    losses: list[float] = []
    best, stalled = model.get_weights(), 0
    for _ in progress(range(epochs), f"Training {model.name}"):
        for start in range(0, schedule.epoch, chunk):
            for inputs, labels in _batches(
                training.draw(min(chunk, schedule.epoch - start)), batch
            ):
                model.train_on_batch(inputs, labels)
        # The running mean of the weights is steadier than the last step's.
        model.optimizer.finalize_variable_values(model.trainable_variables)
        odds = np.concatenate([model.predict_on_batch(x) for x, _ in _batches(held, batch)])
        errors = np.logaddexp(0, odds * (1 - 2 * held[1]))
        loss, least = float(np.minimum(errors, _WORST_LOSS).mean()), min(losses, default=np.inf)
        losses.append(loss)
        log.debug("Epoch %d: validation loss %.4f", len(losses), loss)
        if loss < least:
            best = model.get_weights()
        stalled = 0 if loss < (1 - _LEAST_GAIN) * least else stalled + 1
        if stalled == _PATIENCE:
            if not rates:
                break
            model.optimizer.learning_rate, stalled = rates.pop(0), 0
    best[-1] += np.log(_PRIOR_ODDS)
    model.set_weights(best)
    return {"samples": len(losses) * schedule.epoch, "validation_losses": losses}


def _batches(samples: tuple[Array, Array], size: int) -> list[tuple[Array, Array]]:
    inputs, labels = samples
    return [(inputs[i : i + size], labels[i : i + size]) for i in range(0, len(labels), size)]
