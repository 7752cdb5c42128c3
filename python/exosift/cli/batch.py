"""The command that runs many jobs."""

from collections.abc import Callable
from pathlib import Path


def batch(
    manifest: Path, *, out: Path, workers: int | None = None, scheduler: str | None = None
) -> int:
    """Run a table of detect and eclipse jobs. Run it again to resume.

    The exit status is 1 if any job failed.

    Args:
        manifest: A table with the columns name, job, inputs, and any options of the two commands.
        out: The folder for each job's results, summary.ecsv and index.html.
        workers: The number of local processes; by default, one for each core.
        scheduler: The address of a Dask scheduler to send the jobs to.
    """
    from exosift.batch.runner import run_batch
    from exosift.batch.summary import tally

    statuses = list(run_batch(manifest, out, workers=workers, scheduler=scheduler)["status"])
    print(f"{tally(statuses)}. Index: {out / 'index.html'}")
    return int("failed" in statuses)


COMMANDS: list[Callable[..., int | None]] = [batch]
