"""C3PO and C-LANDO as Keras models on one patch (the paper's section 3.2).

Each ends in the log-odds of a planet at the patch's centre. The sigmoid is taken outside, in double
precision, where it does not round to 1.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any

from exosift.ifs.networks._tensorflow import keras

_DROPOUT = 0.25


def build(architecture: str, shape: tuple[int, ...], seed: int = 0) -> Any:
    """An untrained model for `(bin, y, x, velocity)` patches. C3PO has one bin."""
    seeds = count(100 * seed)
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input(shape),
            *(_c3po(shape, seeds) if architecture == "c3po" else _clando(seeds)),
            layers.Flatten(),
            layers.Dense(128, "relu", kernel_initializer=_glorot(seeds)),
            layers.Dropout(_DROPOUT, seed=next(seeds)),
            layers.Dense(1, kernel_initializer=_glorot(seeds)),
        ],
        name=architecture,
    )


def _glorot(seeds: Iterator[int]) -> Any:
    """Keras's default, seeded here so that the user's global generators are left alone."""
    return keras.initializers.GlorotUniform(next(seeds))


def _c3po(shape: tuple[int, ...], seeds: Iterator[int]) -> list[Any]:
    def convolution(filters: int, size: int) -> Any:
        # Without padding, overlapping patches share every layer.
        return keras.layers.Conv2D(
            filters, size, padding="valid", activation="tanh", kernel_initializer=_glorot(seeds)
        )

    return [
        keras.layers.Reshape(shape[1:]),
        convolution(50, 3),
        keras.layers.MaxPooling2D(2),
        convolution(25, 2),
        keras.layers.MaxPooling2D(1),
        convolution(25, 1),
    ]


def _clando(seeds: Iterator[int]) -> list[Any]:
    def memory(filters: int, size: int) -> Any:
        return keras.layers.ConvLSTM2D(
            filters,
            size,
            padding="same",
            return_sequences=True,
            kernel_initializer=_glorot(seeds),
            recurrent_initializer=keras.initializers.Orthogonal(seed=next(seeds)),
        )

    return [
        memory(40, 3),
        keras.layers.MaxPooling3D(2),
        memory(80, 2),
        keras.layers.MaxPooling3D(2),
    ]
