"""A trained network, and its file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from exosift._archives import read_arrays, write_arrays
from exosift._arrays import Array, floats, number, whole_number
from exosift._errors import InputError
from exosift._files import PathLike, provenance
from exosift.ifs.networks.tensors import TENSORS
from exosift.ifs.observation import Observation
from exosift.ifs.template import Template

if TYPE_CHECKING:
    from exosift.ifs.detector import Detector

FORMAT = "exosift network"
FORMAT_VERSION = 1
_BINS = {"c3po": (1, 1), "clando": (4, 256)}
_WIDEST_PSF = 16
_MOST_VELOCITIES = 501
_LARGEST_FILE = 1 << 29
_PSF_TOLERANCE = 0.1
_RESOLUTION_TOLERANCE = 0.25


@dataclass(frozen=True, eq=False)
class Layout:
    """What a network is, and the data that it is for.

    Attributes:
        architecture: "c3po" or "clando".
        tensor: "weighted" or "paper".
        bins: The groups of consecutive exposures that are summed; 1 for C3PO.
        velocities: In km/s.
        fwhm: In pixels.
        resolution: A spectral resolution element, in km/s.
    """

    architecture: str
    tensor: str
    bins: int
    velocities: Array
    fwhm: float
    resolution: float

    def __post_init__(self) -> None:
        for name, allowed in (("architecture", _BINS), ("tensor", TENSORS)):
            if (value := getattr(self, name)) not in list(allowed):
                raise InputError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}")
        fewest, most = _BINS[self.architecture]
        if most == 1 != self.bins:
            raise InputError("c3po sums all exposures; bins is an option of clando")
        object.__setattr__(self, "bins", whole_number(self.bins, "bins", fewest, most))
        grid = floats(self.velocities, "velocities", ndim=1, finite=True)
        object.__setattr__(self, "velocities", grid)
        if not 0 < len(grid) <= _MOST_VELOCITIES:
            raise InputError(f"a network takes 1 to {_MOST_VELOCITIES} velocities, not {len(grid)}")
        number(self.resolution, "resolution", positive=True)
        if number(self.fwhm, "fwhm", positive=True) > _WIDEST_PSF:
            raise InputError(f"a network takes a FWHM of up to {_WIDEST_PSF} px; bin the pixels")

    @property
    def side(self) -> int:
        """Of a patch, in pixels: 2 FWHM, and at least the 7 that the layers use up."""
        return 2 * max(3, round(self.fwhm)) + 1

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Of a patch: `(bin, y, x, velocity)`."""
        return self.bins, self.side, self.side, len(self.velocities)

    def settings(self) -> dict[str, Any]:
        """The attributes, as plain values."""
        return vars(self) | {"velocities": self.velocities.tolist()}

    def require_match(self, architecture: str, observation: Observation, velocities: Array) -> None:
        """Refuse data in which a planet would not look as it did in training."""
        if architecture != self.architecture:
            raise InputError(f"the network is a {self.architecture}, not a {architecture}")
        own = self.velocities
        if velocities.shape != own.shape or not np.allclose(velocities, own, atol=1e-3):
            raise InputError(
                f"the network was trained on {len(own)} velocities from {own[0]:g} to {own[-1]:g} "
                "km/s, and takes no other grid"
            )
        for name, trained, found, unit, tolerance in (
            ("FWHM", self.fwhm, observation.fwhm, "px", _PSF_TOLERANCE),
            ("resolution", self.resolution, observation.resolution, "km/s", _RESOLUTION_TOLERANCE),
        ):
            if abs(found / trained - 1) > tolerance:
                raise InputError(
                    f"the network was trained at a {name} of {trained:.3g} {unit}, but the data "
                    f"have {found:.3g}; train one on these data"
                )


@dataclass(frozen=True, eq=False)
class Network:
    """A trained C3PO or C-LANDO. Pass it as the `method` of `detect`, `mroc` or `contrast_curve`.

    Attributes:
        layout: The architecture, and the velocities and PSF size that it is for.
        weights: In the order of Keras's `get_weights`.
        training: The seed, contrasts, validation losses and data of its training.
    """

    layout: Layout
    weights: Sequence[Array] = field(repr=False)
    training: dict[str, Any] = field(default_factory=dict, repr=False)

    def __call__(
        self, observation: Observation, templates: Sequence[Template], velocities: Any = None
    ) -> "Detector":
        from exosift.ifs.networks.detectors import DETECTORS

        return DETECTORS[self.layout.architecture](observation, templates, velocities, network=self)

    def model(self) -> Any:
        """The Keras model: from `(n, bin, y, x, velocity)` patches to `(n, 1)` probabilities."""
        from exosift.ifs.networks._tensorflow import keras
        from exosift.ifs.networks.architectures import build

        model = build(self.layout.architecture, self.layout.shape)
        model.set_weights(self.weights)
        model.add(keras.layers.Activation("sigmoid"))
        return model

    def log_odds(self, tensor: Array, wanted: Array) -> Array:
        """The `(y, x)` output before the sigmoid, for a `(bin, y, x, velocity)` tensor.

        Each pixel where the mask `wanted` is true is the centre of one patch. The rest are NaN.
        """
        from exosift.ifs.networks.scanning import scan

        return scan(self.layout.architecture, self._constants, tensor, self.layout.side, wanted)

    @cached_property
    def _constants(self) -> list[Any]:
        from exosift.ifs.networks._tensorflow import tf

        return [tf.constant(weight) for weight in self.weights]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_constants"}

    def save(self, path: PathLike) -> None:
        """Write the weights and settings as one NumPy `.npz` archive, whatever the suffix."""
        header = provenance(FORMAT, FORMAT_VERSION, (), self.layout.settings())
        text = json.dumps(header | {"training": self.training})
        arrays = {f"arr_{index}": weight for index, weight in enumerate(self.weights)}
        write_arrays(path, arrays | {"header": np.array(text)})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote. The file holds only numbers and text, and no code is run."""
        try:
            header, weights = _read(path)
            network = cls(Layout(**header["settings"]), weights, dict(header["training"]))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except Exception:
            raise InputError(f"{path} is not an exosift network, or is damaged") from None
        from exosift.ifs.networks.architectures import build

        expected = build(network.layout.architecture, network.layout.shape).weights
        if [weight.shape for weight in weights] != [tuple(each.shape) for each in expected]:
            raise InputError(f"{path}: the weights do not fit the network that it describes")
        return network


def _read(path: PathLike) -> tuple[dict[str, Any], list[Array]]:
    arrays = read_arrays(path, _LARGEST_FILE)
    header = json.loads(arrays.pop("header").item())
    if header["format"] != FORMAT:
        raise ValueError
    if (version := header["format_version"]) != FORMAT_VERSION:
        raise InputError(f"it has format version {version}, which needs a newer exosift")
    return header, [
        floats(arrays[f"arr_{index}"], "a weight", dtype=np.float32, finite=True)
        for index in range(len(arrays))
    ]
