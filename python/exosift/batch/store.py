"""A batch's folder, in which a job counts as done only once its record is there.

A job runs in a hidden folder. Its files are then moved into place, and its record is written last.
"""

import hashlib
import json
import os
import shutil
import uuid
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from exosift._core import __version__
from exosift._errors import InputError
from exosift._files import write_text

FORMAT, VERSION = "exosift-job", 1
RECORD = "job.json"

_DRAFTS = ".unfinished"
_LARGEST_HASHED = 4 << 20


def input_paths(job: Any) -> list[Path]:
    """Every file and folder among a job's options."""
    values = (getattr(job, field.name) for field in fields(job))
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, Path)]


def fingerprint(job: Any) -> str:
    """It changes with the version, an option, or an input.

    A small file that is named counts by its bytes; any other by its size and time of change.
    """
    digest = hashlib.sha256(f"{__version__} {job!r}".encode(errors="backslashreplace"))
    for path in input_paths(job):
        if path.is_file() and path.stat().st_size <= _LARGEST_HASHED:
            digest.update(hashlib.sha256(path.read_bytes()).digest())
            continue
        inside = [
            f"{folder}/{name}"
            for folder, _, names in os.walk(path)
            for name in names
            if not name.startswith(".")
        ]
        for file in sorted(inside) or [str(path)]:
            # The job itself reports a file that is missing.
            with suppress(OSError):
                status = os.stat(file)  # noqa: PTH116
                digest.update(os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns}\n"))
    return digest.hexdigest()


def _record(folder: Path) -> dict[str, Any] | None:
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        known = (record["format"], record["format_version"]) == (FORMAT, VERSION)
        whole = all(isinstance(record[key], dict) for key in ("files", "summary"))
    except (OSError, ValueError, TypeError, KeyError):
        return None
    return record if known and whole else None


def finished(folder: Path, mark: str) -> dict[str, Any] | None:
    """The summary of the job with this fingerprint, if all its files are in the folder."""
    record = _record(folder)
    if record is None or record.get("fingerprint") != mark:
        return None
    sizes = {file.name: file.stat().st_size for file in folder.iterdir() if file.is_file()}
    return record["summary"] if record["files"].items() <= sizes.items() else None


def check_apart(job: Any, folder: Path) -> None:
    """Refuse a job whose results would land among its inputs."""
    folder = folder.resolve()
    for path in map(Path.resolve, input_paths(job)):
        if folder.is_relative_to(path):
            raise InputError(f"the results would go inside the input {path}; choose another folder")


def run_into(job: Any, folder: Path, mark: str) -> dict[str, Any]:
    """Run a job. Earlier results stay until it has succeeded."""
    draft = folder.parent / _DRAFTS / uuid.uuid4().hex
    draft.mkdir(parents=True)
    (draft / RECORD).touch()
    try:
        summary = job.run(draft)
        # If a later run has cleared the drafts, some of this one's files are gone.
        (draft / RECORD).unlink()
        files = {file.name: file.stat().st_size for file in draft.iterdir()}
        inputs = {path.resolve() for path in input_paths(job)}
        earlier = (_record(folder) or {}).get("files", {})
        if clash := inputs & {(folder / name).resolve() for name in [*files, *earlier]}:
            raise InputError(f"the results would overwrite the input {clash.pop()}")
        record = {"format": FORMAT, "format_version": VERSION, "exosift_version": __version__}
        record |= {"fingerprint": mark, "files": files, "summary": summary}
        text = json.dumps(record, indent=2, default=lambda number: number.item())
        folder.mkdir(exist_ok=True)
        for name in [RECORD, *earlier]:
            (folder / Path(name).name).unlink(missing_ok=True)
        for name in files:
            (draft / name).replace(folder / name)
        write_text(draft / RECORD, text + "\n")
        (draft / RECORD).replace(folder / RECORD)
        return json.loads(text)["summary"]
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def clear_drafts(out: Path) -> None:
    """Remove what killed jobs left. The rename takes a draft from a live job all at once."""
    with suppress(OSError):
        (out / _DRAFTS).rename(out / f"{_DRAFTS}-{uuid.uuid4().hex}")
    for leftover in out.glob(f"{_DRAFTS}-*"):
        shutil.rmtree(leftover, ignore_errors=True)
    for leftover in out.glob(".*.partial.*"):
        leftover.unlink(missing_ok=True)
