"""A network's output on every overlapping patch, without the work that patches have in common.

These give what the Keras model gives on each patch of the zero-padded tensor.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._core import threads
from exosift._progress import progress
from exosift.ifs.networks._tensorflow import tf

_TILE = 11
"""C-LANDO takes the patches of this square of pixels together, so its state stays in cache."""


def scan(
    architecture: str, weights: Sequence[Any], tensor: Array, side: int, wanted: Array
) -> Array:
    """The `(y, x)` log-odds of a `(bin, y, x, velocity)` tensor where `wanted`; elsewhere NaN."""
    reach = side // 2
    padded = np.pad(tensor, ((0, 0), (reach, reach), (reach, reach), (0, 0)))
    odds = np.full(wanted.shape, np.nan)
    if architecture == "c3po":
        odds[wanted] = _c3po(weights, padded)[: tensor.shape[1], : tensor.shape[2]][wanted]
        return odds
    places = np.argwhere(wanted)
    places = places[np.lexsort((places // _TILE).T)]
    groups = [places[start : start + _TILE**2] for start in range(0, len(places), _TILE**2)]
    # A last row of zeros stands for all that lies beyond a patch's edge.
    frames = [tf.pad(frame.reshape(-1, frame.shape[2]), ((0, 1), (0, 0))) for frame in padded]
    pool = ThreadPoolExecutor(threads())
    try:
        results = pool.map(
            lambda group: _clando(weights, frames, *_windows(group, side, padded.shape)), groups
        )
        for group, values in zip(groups, progress(results, "Mapping", len(groups)), strict=True):
            odds[tuple(group.T)] = values
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return odds


def _c3po(weights: Sequence[Any], padded: Array) -> Array:
    """Pooling keeps every position, so the layers after it read every second one."""
    first, second, third, hidden, last = zip(weights[::2], weights[1::2], strict=True)

    def layer(images: Any, kernel: Any, bias: Any, spacing: int = 1) -> Any:
        return tf.nn.bias_add(tf.nn.conv2d(images, kernel, 1, "VALID", dilations=spacing), bias)

    features = tf.nn.max_pool2d(tf.tanh(layer(padded, *first)), 2, 1, "VALID")
    features = tf.tanh(layer(tf.tanh(layer(features, *second, 2)), *third))
    depth = features.shape[3]
    side = round((hidden[0].shape[0] // depth) ** 0.5)
    features = layer(features, tf.reshape(hidden[0], (side, side, depth, -1)), hidden[1], 2)
    return (tf.nn.relu(features[0]) @ last[0] + last[1]).numpy()[:, :, 0]


def _windows(corners: Array, side: int, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The distinct 3 × 3 windows in some patches, and which one each pixel of each patch has.

    Patches that overlap have the same window at a pixel, unless an edge of one cuts it.
    """
    height, width = shape[1:3]
    steps = np.arange(side)
    pixels = (corners @ (width, 1))[:, None, None] + steps[:, None] * width + steps
    edge = (steps > 0).astype(int) + (steps == side - 1)
    keys, index = np.unique(9 * pixels + 3 * edge[:, None] + edge, return_inverse=True)
    pixel, row_edge, column_edge = keys // 9, keys // 3 % 3, keys % 3
    inside = np.array([[False, True, True], [True, True, True], [True, True, False]])
    offsets = np.arange(-1, 2)
    windows = np.where(
        inside[row_edge][:, :, None] & inside[column_edge][:, None],
        pixel[:, None, None] + offsets[:, None] * width + offsets,
        height * width,
    )
    return windows.reshape(-1, 9), index.reshape(pixels.shape)


class _Memory:
    """A convolutional LSTM that is fed its input's share of the gates, one step at a time."""

    def __init__(self, recurrent_kernel: Any) -> None:
        self._kernel, self._output, self._cell = recurrent_kernel, None, 0.0

    def step(self, gates: Any) -> Any:
        if self._output is not None:
            gates += tf.nn.conv2d(self._output, self._kernel, 1, "SAME")
        admit, keep, update, show = tf.split(gates, 4, axis=3)
        self._cell = tf.sigmoid(keep) * self._cell + tf.sigmoid(admit) * tf.tanh(update)
        self._output = tf.sigmoid(show) * tf.tanh(self._cell)
        return self._output


def _pooled(earlier: Any, later: Any) -> Any:
    return tf.nn.max_pool2d(tf.maximum(earlier, later), 2, 2, "VALID")


def _clando(weights: Sequence[Any], frames: Sequence[Any], windows: Any, index: Any) -> Array:
    kernel, recurrent, bias, next_kernel, next_recurrent, next_bias, *dense = weights
    kernel = tf.reshape(kernel, (-1, kernel.shape[3]))
    windows, index = tf.constant(windows), tf.constant(index)
    first, second = _Memory(recurrent), _Memory(next_recurrent)

    def first_layer(time: int) -> Any:
        inputs = tf.reshape(tf.gather(frames[time], windows), (len(windows), -1))
        return first.step(tf.gather(tf.nn.bias_add(inputs @ kernel, bias), index))

    def second_layer(time: int) -> Any:
        inputs = _pooled(first_layer(time), first_layer(time + 1))
        return second.step(tf.nn.bias_add(tf.nn.conv2d(inputs, next_kernel, 1, "SAME"), next_bias))

    features = [
        _pooled(second_layer(time), second_layer(time + 2)) for time in range(0, len(frames) - 3, 4)
    ]
    flat = tf.reshape(tf.stack(features, axis=1), (len(index), -1))
    return (tf.nn.relu(flat @ dense[0] + dense[1]) @ dense[2] + dense[3]).numpy()[:, 0]
