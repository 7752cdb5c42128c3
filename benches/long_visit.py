"""A visit of a million frames, from 4.2 GB of files to a table: `python -m benches.long_visit`."""

import os
import tempfile
from pathlib import Path

from exosift import irac

from benches.processes import slowest_stop, watched

DAYS_PER_FRAME = (0.984 * 2 + 0.02) / 86_400


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for frames in (15_000, 100_000, 1_000_000):
            folder, table = f"{scratch}/{frames}", Path(scratch, f"{frames}.fits")
            irac.simulate(duration=frames * DAYS_PER_FRAME).write(folder)
            os.sync()
            seconds, _, memory = watched(*(command := ["photometry", folder, "--out", table]))
            print(
                f"{frames:,} frames: {seconds:.2f} s, {memory.max():.0f} MB at the peak,", end=" "
            )
            print(f"a table of {table.stat().st_size / 1e6:.0f} MB")
        delay = slowest_stop(command, [seconds * tenth / 10 for tenth in range(1, 10)])
        print(f"Ctrl-C stops it within {delay:.2f} s")


if __name__ == "__main__":
    main()
