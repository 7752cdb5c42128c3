"""A trained model of the gain: applying it safely, and keeping it in a file."""

import json
import logging
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from exosift._arrays import Array, number
from exosift._errors import InputError
from exosift._files import PathLike, atomic
from exosift.irac.trees.coverage import Coverage
from exosift.irac.trees.features import FEATURES, Pixel, measure_features
from exosift.irac.trees.forest import Forest
from exosift.irac.trees.rows import Rows, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from exosift.irac.trees.diagnosis import Diagnosis

log = logging.getLogger(__name__)

FORMAT, VERSION = "exosift-corrector", 1
MOST_LOSS = 0.02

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


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Corrector:
    """Trees that predict the gain of each frame, from `train`, `convert_published` or `load`.

    Attributes:
        features: The names of what it sees. Each name fixes its own normalisation.
        center: The `(x, y)` of the middle one of the nine pixels that some features use.
        channel, radius, annulus: What it is for; `None` where its tables did not say.
        survival: The share of a transit injected into the pixels that is left after dividing by
            the model; `None` if that is unmeasured, because its tables had no pixels.
        scores: Its errors on the held-out frames, and the search's results.
        provenance: The version, inputs and settings that made it.
        sample: The features, `x`, `y` and measured gain of some held-out frames, for diagnostics.
    """

    forest: Forest
    features: tuple[str, ...]
    center: Pixel
    coverage: Coverage
    channel: int | None
    radius: float | None
    annulus: list[float] | None
    survival: float | None
    scores: Mapping[str, Any]
    provenance: Mapping[str, Any]
    sample: Array

    def __repr__(self) -> str:
        return f"<Corrector: {len(self.forest)} trees on {', '.join(self.features)}>"

    @property
    def leak(self) -> str | None:
        """Why the model would change an eclipse's depth, or `None` if it is safe."""
        if self.survival is not None:
            safe = abs(self.survival - 1) <= MOST_LOSS
            return (
                None if safe else f"{self.survival:.1%} of an injected transit's depth survives it"
            )
        if risky := [name for name in self.features if FEATURES[name].dims]:
            return f"it sees the star's brightness in {', '.join(risky)}, to an unmeasured effect"
        return None

    def predict(self, table: Any) -> Array:
        """The gain of each row, by which to divide its flux; NaN where a feature is missing.

        This checks only the channel and aperture. `calibrate` also checks that the result is safe.
        """
        rows = self.rows(table)
        features = measure_features(rows, self.features, self.center)
        return rows.scattered(self.forest.predict(features), np.nan)

    def covers(self, table: Any) -> Array:
        """Whether the star lies, in each row, where the calibration has enough frames."""
        rows = self.rows(table)
        return rows.scattered(self.coverage.holds(rows["x"], rows["y"]), False)

    def calibrate(self, table: Any, *, extrapolate: bool = False, insist: bool = False) -> Array:
        """The gain of each row as fits use it: NaN outside the coverage, unless `extrapolate`.

        Raises:
            InputError: If the table states another channel or aperture, if no row is covered, or
                if the model changes depths by over 2% and `insist` is not set.
        """
        if self.leak and not insist:
            raise InputError(f"the model is unsafe, because {self.leak}; insist to use it anyway")
        gain = self.predict(table)
        if np.isnan(gain).all():
            raise InputError(f"no frame has a position and all of {', '.join(self.features)}")
        outside = ~self.covers(table) & np.isfinite(gain)
        if extrapolate and outside.any():
            log.warning("Extrapolating for %d frames outside the calibration", outside.sum())
        elif outside.any():
            gain[outside] = np.nan
            if np.isnan(gain).all():
                x, y = map(np.median, self.coverage.centers())
                raise InputError(
                    f"the star is never where the model was calibrated, around ({x:.2f}, {y:.2f}); "
                    "ask to extrapolate to use it anyway"
                )
            log.warning("Left out %d frames outside the calibration", outside.sum())
        return gain

    def rows(self, table: Any) -> Rows:
        """The table's frames, unless it states another channel or aperture than the model's."""
        columns = Table(table)
        for name, stated in columns.setup().items():
            own = getattr(self, name)
            if None in (own, stated):
                continue
            if np.shape(own) != np.shape(stated) or not np.allclose(own, stated):
                raise InputError(f"the table's {name} is {stated}, but the model's is {own}")
        return Rows.of(columns)

    def diagnose(self, science: Any = None) -> "Diagnosis":
        """What the model has learnt, and how a `science` table compares with its calibration."""
        from exosift.irac.trees.diagnosis import Diagnosis

        return Diagnosis(self, science)

    def plot(self) -> "Figure":
        """The gain across the pixel, and what is left of it in the held-out frames."""
        return self.diagnose().plot("gain")

    def report(self, path: PathLike, *, science: Any = None) -> None:
        """Write a self-contained HTML page with the scores and every diagnostic."""
        from exosift.irac.trees.report import write_report

        write_report(self.diagnose(science), path)

    def save(self, path: PathLike) -> None:
        """Write one file atomically: a NumPy `.npz` archive of plain arrays and a JSON record."""
        record = {**self.provenance, **{name: getattr(self, name) for name in _RECORDED}}
        arrays = {field.name: getattr(self.forest, field.name) for field in fields(self.forest)}
        record["base"] = arrays.pop("base")
        arrays |= {"cells": self.coverage.cells, "sample": self.sample}
        arrays["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
        with atomic(path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: PathLike) -> "Corrector":
        """Read a file that `save` wrote. Nothing in it is ever run or unpickled."""
        try:
            with Path(path).open("rb") as file:
                if file.read(1) == b"\x80":
                    raise ValueError(
                        "it is a pickle, which could run any code; exosift convert-model converts "
                        "the published model safely"
                    )
                with zipfile.ZipFile(file) as archive:
                    return cls._from_archive(archive)
        except KeyError as error:
            raise InputError(f"{path} is not a model of exosift: it lacks {error}") from None
        except Exception as error:
            # The zip and NumPy readers raise many kinds of exception on a damaged file.
            raise InputError(f"{path} cannot be read as a model: {error}") from None

    @classmethod
    def _from_archive(cls, archive: zipfile.ZipFile) -> "Corrector":
        if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
            raise ValueError("it is larger than the limit of 2 GiB")

        def array(name: str) -> Array:
            with archive.open(f"{name}.npy") as file:
                return np.lib.format.read_array(file, allow_pickle=False)

        record = dict(json.loads(array("record").tobytes()))
        if (record["format"], record["format_version"]) != (FORMAT, VERSION):
            raise ValueError(
                f"its format is {record['format']} {record['format_version']}, "
                f"and this exosift reads {FORMAT} {VERSION}"
            )
        arrays = {
            name: np.asarray(array(name), kind, order="C") for name, (kind, _) in _ARRAYS.items()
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
        return cls(
            forest=forest,
            features=names,
            center=(x, y),
            coverage=coverage,
            provenance=record,
            sample=sample,
            **facts,
        )
