"""A batch's table and index page."""

from pathlib import Path
from typing import Any

from exosift._report import Link, Report
from exosift._tables import write_ecsv
from exosift.batch.manifest import Entry
from exosift.batch.workers import Outcome

FORMAT, VERSION = "exosift-batch", 1

_LEADING = ("name", "job", "status", "error")


def summary_rows(entries: list[Entry], outcomes: dict[int, Outcome]) -> list[dict[str, Any]]:
    """A row for each job, in the manifest's order."""
    rows = []
    for index, entry in enumerate(entries):
        outcome = outcomes.get(index)
        status = "pending" if outcome is None else "failed" if isinstance(outcome, str) else "done"
        error = outcome if isinstance(outcome, str) else ""
        leading = dict(zip(_LEADING, (entry.name, entry.kind, status, error), strict=True))
        rows.append(leading | (outcome if isinstance(outcome, dict) else {}) | leading)
    return rows


def write_summary(rows: list[dict[str, Any]], out: Path, record: dict[str, Any]) -> Any:
    """Write `summary.ecsv` and `index.html`, and return the table."""
    from astropy.table import MaskedColumn, Table

    table = Table(meta=record)
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        missing = [value is None for value in values]
        filler = next((value for value in values if value is not None), 0.0)
        filled = [filler if value is None else value for value in values]
        table[name] = MaskedColumn(filled, mask=missing) if any(missing) else filled
    write_ecsv(table, out / "summary.ecsv", record)
    _index(rows, record).write(out / "index.html")
    return table


def tally(statuses: list[str]) -> str:
    """Such as `8 done, 1 failed`."""
    return ", ".join(
        f"{statuses.count(s)} {s}" for s in ("done", "failed", "pending") if s in statuses
    )


def _index(rows: list[dict[str, Any]], record: dict[str, Any]) -> Report:
    page = Report(f"exosift batch: {tally([row['status'] for row in rows])}")
    if unfinished := [row for row in rows if row["status"] != "done"]:
        page.heading("Not done")
        page.table(_LEADING, ([row[name] for name in _LEADING] for row in unfinished))
    done = [row for row in rows if row["status"] == "done"]
    for kind in dict.fromkeys(row["job"] for row in done):
        alike = [row for row in done if row["job"] == kind]
        names = dict.fromkeys(k for row in alike for k, v in row.items() if v not in (None, ""))
        shown = [name for name in names if name not in _LEADING]
        page.heading(kind)
        page.table(
            ["name", *(name.replace("_", " ") for name in shown)],
            (
                [
                    Link(row["name"], f"{row['name']}/report.html"),
                    *(_cell(n, row.get(n)) for n in shown),
                ]
                for row in alike
            ),
        )
    page.provenance(record)
    return page


def _cell(name: str, value: Any) -> Any:
    return f"{value:.5f}" if name.endswith("_bjd") and value is not None else value
