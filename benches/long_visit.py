"""A visit of a million frames, from 4.2 GB of files to a table: `python -m benches.long_visit`."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from exosift import irac

DAYS_PER_FRAME = (0.984 * 2 + 0.02) / 86_400


def start(folder):
    command = [sys.executable, "-m", "exosift", "photometry", folder, "--out", f"{folder}.fits"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def write(folder, frames):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    visit = f"irac.simulate(duration={frames * DAYS_PER_FRAME})"
    subprocess.run(
        [sys.executable, "-c", f"from exosift import irac; {visit}.write({folder!r})"], check=True
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for frames in (100_000, 1_000_000):
            write(folder := f"{scratch}/{frames}", frames)
            began = time.perf_counter()
            _, status, usage = os.wait4(start(folder).pid, 0)
            seconds, size = time.perf_counter() - began, Path(f"{folder}.fits").stat().st_size
            print(f"{frames:,} frames: status {status}, {seconds:.2f} s,", end=" ")
            print(f"{usage.ru_maxrss / 1e3:.0f} MB at the peak, a table of {size / 1e6:.0f} MB")
        delays = []
        for tenth in range(1, 10):
            process = start(folder)
            time.sleep(seconds * tenth / 10)
            began = time.perf_counter()
            process.send_signal(signal.SIGINT)
            process.wait()
            delays.append(time.perf_counter() - began)
        print(f"Ctrl-C stops it within {max(delays):.2f} s")
        print(f"The last table has {len(irac.read_photometry(f'{folder}.fits')):,} rows")


if __name__ == "__main__":
    main()
