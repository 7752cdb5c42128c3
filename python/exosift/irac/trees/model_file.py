"""A corrector's file: a NumPy `.npz` archive of plain arrays and a JSON record."""

import json
from collections.abc import Mapping
from pickle import UnpicklingError
from typing import Any

import numpy as np

from exosift._archives import read_arrays, write_arrays
from exosift._arrays import Array, number
from exosift._errors import InputError
from exosift._files import PathLike
from exosift.irac.trees.coverage import Coverage
from exosift.irac.trees.features import FEATURES
from exosift.irac.trees.forest import Forest

FORMAT, VERSION = "exosift-corrector", 1

_MOST_BYTES = 2**31
_RECORDED = ("features", "center", "channel", "radius", "annulus", "survival", "scores")
_ARRAYS = {
    "nodes": (np.int32, 2),
    "values": (np.float32, 1),
    "gains": (np.float32, 1),
    "covers": (np.float32, 1),
    "starts": (np.int64, 1),
    "cells": (np.int64, 1),
    "sample": (np.float32, 2),
}


def write_model(path: PathLike, model: Mapping[str, Any]) -> None:
    """Write a corrector's attributes atomically."""
    record = {**model["provenance"], **{name: model[name] for name in _RECORDED}}
    arrays = vars(model["forest"]) | {"cells": model["coverage"].cells, "sample": model["sample"]}
    record["base"] = arrays.pop("base")
    arrays["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    write_arrays(path, arrays)


def read_model(path: PathLike) -> dict[str, Any]:
    """The attributes that `write_model` wrote."""
    try:
        return _attributes(read_arrays(path, _MOST_BYTES))
    except UnpicklingError as error:
        advice = "exosift convert-model converts the published model safely"
        raise InputError(f"{path} cannot be read as a model: {error}; {advice}") from None
    except KeyError as error:
        raise InputError(f"{path} is not a model of exosift: it lacks {error}") from None
    except Exception as error:
        raise InputError(f"{path} cannot be read as a model: {error}") from None


def _attributes(stored: dict[str, Array]) -> dict[str, Any]:
    record = dict(json.loads(stored["record"].tobytes()))
    if (record["format"], record["format_version"]) != (FORMAT, VERSION):
        raise ValueError(
            f"its format is {record['format']} {record['format_version']}, "
            f"and this exosift reads {FORMAT} {VERSION}"
        )
    arrays = {
        name: np.asarray(stored[name], kind, order="C") for name, (kind, _) in _ARRAYS.items()
    }
    facts = {name: record.pop(name) for name in _RECORDED}
    names = tuple(facts.pop("features"))
    if unknown := [name for name in names if name not in FEATURES]:
        raise ValueError(f"it uses unknown features: {unknown}")
    if (
        any(arrays[name].ndim != axes for name, (_, axes) in _ARRAYS.items())
        or len({len(arrays[name]) for name in ("nodes", "gains", "covers")}) > 1
        or len(arrays["sample"]) != len(names) + 3
    ):
        raise ValueError("the shapes of its arrays disagree")
    for name in ("radius", "survival"):
        facts[name] = None if facts[name] is None else number(facts[name], name)
    x, y = map(int, facts.pop("center"))
    coverage, sample = Coverage(arrays.pop("cells")), arrays.pop("sample")
    forest = Forest(**arrays, base=number(record.pop("base"), "base"))
    forest.check(len(names))
    facts |= {"features": names, "center": (x, y), "provenance": record}
    return facts | {"forest": forest, "coverage": coverage, "sample": sample}
