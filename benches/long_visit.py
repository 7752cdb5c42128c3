"""A visit of a million frames, from 4.2 GB of files to a table: `python -m benches.long_visit`."""

import os
import tempfile
import time
from pathlib import Path

from benches.processes import python, slowest_stop, start

DAYS_PER_FRAME = (0.984 * 2 + 0.02) / 86_400


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for frames in (15_000, 100_000, 1_000_000):
            folder, table = f"{scratch}/{frames}", Path(scratch, f"{frames}.fits")
            # In a process of its own, since a child's peak memory starts from its parent's.
            visit = f"irac.simulate(duration={frames * DAYS_PER_FRAME})"
            python("-c", f"from exosift import irac; {visit}.write({folder!r})")()
            os.sync()
            command, began = ["photometry", folder, "--out", table], time.perf_counter()
            _, status, usage = os.wait4(start(*command).pid, 0)
            seconds, size = time.perf_counter() - began, table.stat().st_size
            print(f"{frames:,} frames: status {status}, {seconds:.2f} s,", end=" ")
            print(f"{usage.ru_maxrss / 1e3:.0f} MB at the peak, a table of {size / 1e6:.0f} MB")
        delay = slowest_stop(command, [seconds * tenth / 10 for tenth in range(1, 10)])
        print(f"Ctrl-C stops it within {delay:.2f} s")


if __name__ == "__main__":
    main()
