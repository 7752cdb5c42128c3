"""How the main calls speed up with threads: `python -m benches.thread_scaling`.

It also checks that every thread count gives the same bits.
"""

import statistics
import tempfile
from pathlib import Path

import numpy as np
from exosift import ifs, irac, set_threads, threads

from benches.conftest import duration, timed


def cases(folder):
    scene = ifs.simulate(exposures=83)
    obs, template = scene.observation, scene.template
    tensor = ifs.cross_correlate(obs, template)
    yield "`cross_correlate`, 83 × 2000 × 61 × 61", lambda: ifs.cross_correlate(obs, template)
    yield "`derotate`, 83 × 21 frames", lambda: ifs.derotate(tensor, obs.angles)
    yield "`detect`", lambda: ifs.detect(obs, template).map
    yield '`detect`, "stcm"', lambda: ifs.detect(obs, template, "stcm").map
    (long := irac.simulate(frame_time=0.1)).write(folder)
    yield (
        f"`irac.read` and `irac.photometry`, {len(long):,} frames",
        lambda: irac.photometry(irac.read(folder))["flux"],
    )
    table = irac.photometry(irac.simulate_calibration(), radii=[])
    model = irac.train(table)
    yield "`irac.train`, 787,060 frames", lambda: irac.train(table).forest.values
    yield "`Corrector.predict`, 787,060 frames", lambda: model.predict(table)
    visit = irac.photometry(irac.simulate())
    yield "`irac.fit`, 15,424 frames", lambda: irac.fit(visit, irac.XO_3B).depth


def main(folder):
    most = threads()
    counts = sorted({2**power for power in range(most.bit_length())} | {most})
    print("| Work | One thread | " + " | ".join(map(str, counts[1:])) + " |")
    print("|---" * (1 + len(counts)) + "|")
    for work, call in cases(folder):
        times, results = [], []
        for count in counts:
            set_threads(count)
            results.append(call())
            times.append(statistics.median(timed(call) for _ in range(3)))
            np.testing.assert_array_equal(results[-1], results[0], work)
        gains = " | ".join(f"{times[0] / seconds:.1f}x" for seconds in times[1:])
        print(f"| {work} | {duration(times[0])} | {gains} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
