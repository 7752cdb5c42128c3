"""Writing tables as ECSV, atomically."""

import csv
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._core.corrections import format_rows
from exosift._files import PathLike, atomic

_ROWS_AT_ONCE = 65_536


def write_ecsv(table: Any, path: PathLike, meta: Mapping[str, Any]) -> None:
    """Write anything that astropy takes for a table, with its units and masks."""
    from astropy.table import QTable

    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        QTable(table, meta=meta, copy=False).write(file, format="ascii.ecsv")


def write_plain_ecsv(columns: Mapping[str, Array], path: PathLike, meta: Mapping[str, Any]) -> None:
    """Write bare columns and JSON values without astropy, which formats one cell at a time."""
    import yaml

    kinds = [
        {"name": name, "datatype": "string" if values.dtype.kind == "U" else values.dtype.name}
        for name, values in columns.items()
    ]
    described = {"datatype": kinds, "meta": json.loads(json.dumps(meta))}
    # The C one is ten times quicker on the names of a long visit's files.
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    header = yaml.dump(described, Dumper=dumper, sort_keys=False, default_flow_style=None)
    text = io.StringIO()
    text.writelines(f"# {line}\n" for line in ["%ECSV 1.0", "---", *header.splitlines()])
    rows = csv.writer(text, delimiter=" ", lineterminator="\n")
    rows.writerow(columns)
    arrays = list(columns.values())
    with atomic(path) as draft, draft.open("wb") as file:
        if all(values.dtype == np.float64 for values in arrays):
            file.write(text.getvalue().encode())
            for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
                part = [values[start : start + _ROWS_AT_ONCE] for values in arrays]
                file.write(format_rows(np.stack(part, axis=1)))
        else:
            rows.writerows(zip(*(values.tolist() for values in arrays), strict=True))
            file.write(text.getvalue().encode())
