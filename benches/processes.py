"""Running Python and exosift's commands as whole processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import psutil


def python(*arguments):
    """A call that runs Python with these arguments to its end."""
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True)


def exosift(*arguments):
    return python("-m", "exosift", *arguments)


def start(*arguments):
    """A command in a process group of its own, as a terminal would start it."""
    # A shell's background jobs ignore Ctrl-C, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command = [sys.executable, "-m", "exosift", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, process_group=0
    )


class Usage(NamedTuple):
    seconds: float
    processor_seconds: float
    memory: np.ndarray
    """MB over time. Mapped files are left out, since the system takes their pages back freely."""


def watched(*arguments):
    """What a command and its workers use."""
    began, memory, seconds = time.perf_counter(), [], {}
    with start(*arguments) as run:
        while run.returncode is None:
            with suppress(psutil.Error):
                family = [parent := psutil.Process(run.pid), *parent.children(recursive=True)]
                used = [process.memory_info() for process in family]
                memory.append(sum(each.rss - each.shared for each in used) / 1e6)
                seconds |= {process.pid: sum(process.cpu_times()[:2]) for process in family}
            with suppress(subprocess.TimeoutExpired):
                printed = run.communicate(timeout=0.04)[1]
    if run.returncode:
        raise RuntimeError(printed)
    return Usage(time.perf_counter() - began, sum(seconds.values()), np.array(memory))


def slowest_stop(arguments, moments):
    """The longest that a command takes to end after a Ctrl-C at each of these seconds."""
    delays = []
    for moment in moments:
        process = start(*arguments)
        time.sleep(moment)
        began = time.perf_counter()
        os.killpg(process.pid, signal.SIGINT)
        printed = process.communicate()[1]
        delays.append(time.perf_counter() - began)
        if "Traceback" in printed or process.returncode not in (0, 130, -signal.SIGINT):
            raise RuntimeError(f"status {process.returncode} at {moment:.2f} s: {printed}")
    return max(delays)
