"""A network's map as the paper makes it: Keras on the patch around every pixel."""

import numpy as np
from exosift.ifs.networks.architectures import build
from exosift.ifs.networks.network import Layout, Network


def random_network(architecture, bins=1, velocities=21, fwhm=4.8, seed=0):
    """Untrained, with biases that are not zero and outputs that spread over most of 0 to 1."""
    layout = Layout(architecture, "weighted", bins, np.linspace(-100, 100, velocities), fwhm, 150)
    random = np.random.default_rng(seed)
    weights = build(architecture, layout.shape, seed).get_weights()
    weights = [
        w + 0.1 * random.standard_normal(w.shape, np.float32) * (w.ndim == 1) for w in weights
    ]
    weights[-2] *= 4
    return Network(layout, weights)


def map_by_patches(model, tensor, batch=256):
    """The `(y, x)` probabilities of a `(bin, y, x, velocity)` tensor, with zeros around it."""
    side, (height, width) = model.input_shape[2], tensor.shape[1:3]
    padded = np.pad(tensor, [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)])
    corners = list(np.ndindex(height, width))
    outputs = [
        model.predict_on_batch(
            np.array([padded[:, y : y + side, x : x + side] for y, x in corners[i : i + batch]])
        )
        for i in range(0, len(corners), batch)
    ]
    return np.concatenate(outputs).reshape(height, width)
