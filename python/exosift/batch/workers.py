"""Where jobs run: local processes, a Dask cluster, or the caller's executor."""

import logging
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    as_completed,
    wait,
)
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from exosift._core import set_threads, threads
from exosift._errors import InputError
from exosift.batch.store import run_into

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)
_CONNECT_SECONDS = 10

log = logging.getLogger(__name__)


class Task(NamedTuple):
    """All that a worker needs. It reads the files itself."""

    row: int
    job: Any
    folder: Path
    fingerprint: str


Outcome = dict[str, Any] | str
"""A job's summary, or why it failed."""
Outcomes = Generator[tuple[Task, Outcome], None, None]


def describe(error: BaseException) -> str:
    """The cause of a failure, on one line."""
    plain = isinstance(error, InputError | OSError)
    return " ".join((str(error) if plain else f"{type(error).__name__}: {error}").split())


def run_task(task: Task, cores: int, caller: int) -> Outcome:
    """Run one job on so many cores. `caller` is the process that started the batch."""
    set_threads(cores)
    threadpool_limits(cores)
    if os.getpid() != caller:
        # For the libraries that are not loaded yet.
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(cores)))
    try:
        return run_into(task.job, task.folder, task.fingerprint)
    except Exception as error:
        return describe(error)


def _start_worker(caller: int) -> None:
    """Leave Ctrl-C to the caller, and end with it however it ends."""

    def watch() -> None:
        while os.getppid() == caller:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Progress bars of several jobs would write over each other.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def on_processes(tasks: list[Task], workers: int | None) -> Outcomes:
    """Each process has a pool to itself, since a death breaks a pool and every job in it."""
    from loky import ProcessPoolExecutor

    count = min(workers or threads(), len(tasks))
    cores = max(1, threads() // count)
    environment = dict.fromkeys(_THREAD_VARIABLES, str(cores))
    waiting, retried = deque(tasks), set()
    idle: list[Any] = []
    running: dict[Future[Outcome], tuple[Task, Any]] = {}
    with ExitStack() as pools:
        while waiting or running:
            while waiting and len(running) < count:
                if not idle:
                    idle.append(
                        ProcessPoolExecutor(
                            1, initializer=_start_worker, initargs=(os.getpid(),), env=environment
                        )
                    )
                    pools.callback(idle[0].shutdown, kill_workers=True)
                pool = idle.pop()
                try:
                    future = pool.submit(run_task, waiting[0], cores, os.getpid())
                except BrokenExecutor:
                    continue
                running[future] = waiting.popleft(), pool
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, pool = running.pop(future)
                if not isinstance(future.exception(), BrokenExecutor):
                    idle.append(pool)
                    yield task, _outcome(future)
                elif task.row in retried:
                    yield task, "its process died twice; did it run out of memory?"
                else:
                    retried.add(task.row)
                    waiting.append(task)


def _outcome(future: "Future[Outcome]") -> Outcome:
    try:
        return future.result()
    except (Exception, CancelledError) as error:
        return describe(error)


def on_executor(tasks: Iterable[Task], executor: Executor) -> Outcomes:
    """With one core for each job, since the executor decides how many run at once."""
    futures: dict[Future[Outcome], Task] = {}
    # An executor of threads runs the jobs in this process, whose limits must come back.
    with ExitStack() as restore, threadpool_limits(1):
        restore.callback(set_threads, threads())
        for task in tasks:
            try:
                future = executor.submit(run_task, task, 1, os.getpid())
            except BrokenExecutor as error:
                yield task, describe(error)
                continue
            restore.callback(future.cancel)
            futures[future] = task
        for future in as_completed(futures):
            yield futures[future], _outcome(future)


def on_cluster(tasks: list[Task], scheduler: str) -> Outcomes:
    """Dask itself gives the jobs of a lost worker to another."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'exosift[cluster]'") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            log.warning("The scheduler has no workers yet; waiting for some.")
        yield from on_executor(tasks, client.get_executor(pure=False))
