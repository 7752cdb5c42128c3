"""`exosift.run_batch`."""

import logging
import os
import time
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path
from typing import Any

from exosift._errors import InputError
from exosift._files import PathLike, provenance
from exosift._progress import progress
from exosift.batch import store, summary
from exosift.batch.manifest import Entry, read_manifest
from exosift.batch.workers import Outcome, Task, describe, on_cluster, on_executor, on_processes

_SECONDS_BETWEEN_SUMMARIES = 30

log = logging.getLogger(__name__)


def run_batch(
    manifest: Any,
    out: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
) -> Any:
    """Run every job of a manifest that is not yet done, each into its own folder under `out`.

    A job that fails does not stop the others. A job is done again if its options, its input files
    or exosift's version have changed.

    Args:
        manifest: A text table, an astropy table or a list of dictionaries, with `name`, `job`
            (`detect` or `eclipse`), `inputs`, and any options of that command. Paths count from
            the file's folder, or else from the working one.
        out: The folder for the results, `summary.ecsv` and `index.html`.
        workers: The number of local processes; by default, one for each core.
        scheduler: The address of a Dask scheduler, whose workers must see the same files.
        executor: Any `concurrent.futures.Executor`, which is left running.

    Returns:
        The summary table, whose `status` is `done` or `failed` and whose `error` gives the cause.
    """
    if sum(choice is not None for choice in (workers, scheduler, executor)) > 1:
        raise InputError("give only one of workers, scheduler and executor")
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    entries, out = read_manifest(manifest), Path(out).absolute()
    files = [manifest] if isinstance(manifest, str | os.PathLike) else []
    if any(Path(file).resolve() == (out / "summary.ecsv").resolve() for file in files):
        raise InputError("the summary would overwrite the manifest; choose another folder")
    record = provenance(summary.FORMAT, summary.VERSION, files, {})
    outcomes, tasks = _take_stock(entries, out)
    out.mkdir(parents=True, exist_ok=True)
    store.clear_drafts(out)

    def write_summary() -> Any:
        return summary.write_summary(summary.summary_rows(entries, outcomes), out, record)

    if not tasks:
        return write_summary()
    if executor is not None:
        results = on_executor(tasks, executor)
    else:
        results = on_cluster(tasks, scheduler) if scheduler else on_processes(tasks, workers)
    # After a kill, an earlier run's summary must not speak for jobs that have changed since.
    if (out / "summary.ecsv").exists():
        write_summary()
    written = time.monotonic()
    try:
        with closing(results):
            for task, outcome in progress(results, "Running jobs", len(tasks)):
                outcomes[task.row] = outcome
                if isinstance(outcome, str):
                    log.warning("%s failed: %s", entries[task.row].name, outcome)
                if time.monotonic() - written > _SECONDS_BETWEEN_SUMMARIES:
                    write_summary()
                    written = time.monotonic()
    finally:
        store.clear_drafts(out)
    return write_summary()


def _take_stock(entries: list[Entry], out: Path) -> tuple[dict[int, Outcome], list[Task]]:
    """The outcomes that are known already, and the jobs that are left."""
    outcomes: dict[int, Outcome] = {}
    tasks = []
    for row, entry in enumerate(entries):
        try:
            if entry.error:
                raise InputError(entry.error)
            store.check_apart(entry.job, folder := out / entry.name)
            mark = store.fingerprint(entry.job)
            if (kept := store.finished(folder, mark)) is None:
                tasks.append(Task(row, entry.job, folder, mark))
            else:
                outcomes[row] = kept
        except (InputError, OSError) as error:
            outcomes[row] = describe(error)
            log.warning("%s failed: %s", entry.name or f"Row {row + 1}", outcomes[row])
    if kept_count := sum(isinstance(outcome, dict) for outcome in outcomes.values()):
        log.info("%d of %d jobs are done already, and are kept.", kept_count, len(entries))
    return outcomes, tasks
