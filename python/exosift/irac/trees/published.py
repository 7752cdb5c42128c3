"""The 9-feature model of Krick et al. (2020), taken out of its pickle without unpickling it."""

import hashlib
import io
import pickletools
import struct
import warnings
from pathlib import Path

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift._files import PathLike, provenance
from exosift.irac.instrument import SWEET_SPOT
from exosift.irac.trees.corrector import Corrector
from exosift.irac.trees.coverage import Coverage
from exosift.irac.trees.features import FEATURE_SETS
from exosift.irac.trees.forest import Forest
from exosift.irac.trees.model_file import FORMAT, VERSION

_MOST_BYTES = 2**26
_CALIBRATED_REACH = 0.25
_PUBLISHED_NAMES = [f"pix{number}" for number in range(1, 10)]

# The binary format of XGBoost 0.x, which current versions no longer read. Its parameter blocks end
# in reserved space.
_LEARNER = struct.Struct("<fI128x")
_BOOSTER = struct.Struct("<i156x")
_TREE = struct.Struct("<4xi140x")
_LENGTH = struct.Struct("<Q")
_NODE = np.dtype(
    [("parent", "<i4"), ("left", "<i4"), ("right", "<i4"), ("split", "<u4"), ("value", "<f4")]
)
_STATISTICS = np.dtype([("gain", "<f4"), ("cover", "<f4"), ("weight", "<f4"), ("leaves", "<i4")])
# The top bit of `split` says where missing values go.
_FEATURE_BITS = 0x7FFF_FFFF


def convert_published(path: PathLike) -> Corrector:
    """The paper's 9-feature model, from its pickle at https://github.com/jkrick/XGBoost_IRAC.

    The file is only parsed, so nothing in it can run. The model is for channel 2, a radius of 2.25
    with a sky of 3 to 7 pixels, and the subarray's sweet spot.
    """
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MOST_BYTES)
        forest = _parse_booster(io.BytesIO(_booster_bytes(content)))
    except (OSError, ValueError, struct.error) as error:
        raise InputError(f"{path} is not the published 9-feature model: {error}") from None
    origin = {"model": "xgboost", "features": "paper9", "trained_by": "Krick et al. (2020)"}
    origin["sha256"] = hashlib.sha256(content).hexdigest()
    return Corrector(
        forest=forest,
        features=tuple(FEATURE_SETS["paper9"]),
        center=(15, 15),
        coverage=Coverage.square(SWEET_SPOT, _CALIBRATED_REACH),
        channel=2,
        radius=2.25,
        annulus=[3.0, 7.0],
        survival=None,
        scores={},
        provenance=provenance(FORMAT, VERSION, [path], origin),
        sample=np.empty((len(_PUBLISHED_NAMES) + 3, 0), np.float32),
    )


def _booster_bytes(content: bytes) -> bytes:
    """The bytes under the key `handle`. What follows them is joblib's, and is not a pickle."""
    words = []
    # Damaged text makes the decoder warn.
    with warnings.catch_warnings(action="ignore"):
        for _, argument, _ in pickletools.genops(content):
            if isinstance(argument, str):
                words.append(argument)
            elif isinstance(argument, bytes | bytearray) and "handle" in words[-2:]:
                if [word for word in words if word.startswith("pix")] != _PUBLISHED_NAMES:
                    raise ValueError("its features are not pix1 to pix9")
                return bytes(argument)
    raise ValueError("it holds no XGBoost booster")


def _parse_booster(stream: io.BytesIO) -> Forest:
    def take(layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack(stream.read(layout.size))

    def records(kind: np.dtype[np.void], count: int) -> Array:
        if count < 1:
            raise ValueError("one of its trees is empty")
        return np.frombuffer(stream.read(count * kind.itemsize), kind, count)

    base, features = take(_LEARNER)
    objective, booster = (stream.read(min(take(_LENGTH)[0], 100)) for _ in range(2))
    if (features, objective, booster) != (len(_PUBLISHED_NAMES), b"reg:linear", b"gbtree"):
        raise ValueError(f"it has {features} features, {objective!r} and {booster!r}")
    trees = []
    for _ in range(take(_BOOSTER)[0]):
        (size,) = take(_TREE)
        nodes, statistics = records(_NODE, size), records(_STATISTICS, size)
        split = (nodes["split"] & _FEATURE_BITS).astype(np.int32)
        shape = split, nodes["left"], nodes["right"]
        trees.append((*shape, nodes["value"], statistics["gain"], statistics["cover"]))
    if not trees:
        raise ValueError("it has no trees")
    with np.errstate(invalid="ignore"):
        forest = Forest.join(trees, base, 1.0)
    forest.check(features)
    return forest
