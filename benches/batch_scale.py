"""Long runs, large visits and kills: `python -m benches.batch_scale STUDY...`.

`archive` and `million` each write about 6 GB of simulated BCD files into the temporary folder.
"""

import os
import shutil
import signal
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from exosift import irac, run_batch

from benches.processes import slowest_stop, start, watched


def write_planet(folder):
    names = ("period", "t0", "rp", "a", "inc", "ecc", "w")
    (folder / "b.toml").write_text("".join(f"{n} = {getattr(irac.XO_3B, n)}\n" for n in names))
    return folder / "b.toml"


def write_manifest(folder, inputs):
    rows = [f"visit{n},eclipse,{path},{write_planet(folder)}" for n, path in enumerate(inputs)]
    (folder / "jobs.csv").write_text("\n".join(["name,job,inputs,planet", *rows]))
    return folder / "jobs.csv"


def visits(folder, count, **scene):
    for seed in range(count):
        irac.simulate(seed=seed, **scene).write(folder / f"bcd{seed}")
    return [folder / f"bcd{seed}" for seed in range(count)]


def single(folder):
    [bcds] = visits(folder, 1, duration=501 * (64 * 0.984 + 1.28) / 86400, frame_time=1)
    command = "eclipse", bcds, "--planet", write_planet(folder), "--out", folder / "out"
    seconds = np.median([watched(*command)[0] for _ in range(3)])
    print(f"{len(list(bcds.glob('*_bcd.fits')))} BCD files to a report: {seconds:.1f} s")


def archive(folder, count=100):
    manifest = write_manifest(folder, visits(folder, count))
    seconds, processor, memory = watched("batch", manifest, "--out", folder / "out")
    peaks = ", ".join(f"{part.max():.0f}" for part in np.array_split(memory, 4))
    print(
        f"{count} visits: {seconds:.0f} s ({processor:.0f} s of processor); "
        f"peak MB by quarter: {peaks}"
    )


def dask(folder, count=40):
    from distributed import LocalCluster

    manifest, seconds = write_manifest(folder, visits(folder, 4) * (count // 4)), []
    for workers in 1, 2:
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=workers, threads_per_worker=1, **loopback) as cluster:
            began = time.perf_counter()
            table = run_batch(
                manifest, folder / f"out{workers}", scheduler=cluster.scheduler_address
            )
            seconds.append(time.perf_counter() - began)
            assert set(table["status"]) == {"done"}
    one, two = seconds
    print(f"{count} visits on Dask: one worker {one:.1f} s, two {two:.1f} s ({one / two:.2f}x)")


def million(folder):
    for frames in 100_000, 1_000_000:
        frame_time = 8.5 * 3600 / frames / 0.984 - 0.02
        [bcds] = visits(folder / str(frames), 1, frame_time=frame_time)
        command = "eclipse", bcds, "--planet", write_planet(folder), "--out", folder / "out"
        seconds, _, memory = watched(*command)
        table = irac.photometry(irac.read(bcds))
        fitting = min(timeit.repeat(partial(irac.fit, table, irac.XO_3B), repeat=2, number=1))
        print(
            f"{len(table):,} frames: the command takes {seconds:.1f} s and {memory.max():.0f} MB, "
            f"and the fit alone {fitting:.2f} s; {irac.fit(table, irac.XO_3B).headline()}"
        )


def contents(out):
    return {file.relative_to(out): file.read_bytes() for file in out.rglob("*") if file.is_file()}


def kills(folder, count=20):
    manifest, random = (
        write_manifest(folder, visits(folder, 6, frame_time=12)),
        np.random.default_rng(0),
    )
    length = watched("batch", manifest, "--out", folder / "whole")[0]
    same, finished = 0, []
    for trial in range(count):
        shutil.rmtree(out := folder / "killed", ignore_errors=True)
        with start("batch", manifest, "--out", out) as run:
            time.sleep(random.uniform(0, length))
            # Every other kill spares the workers, which then race with the resumed run.
            (os.killpg if trial % 2 else os.kill)(run.pid, signal.SIGKILL)
        finished.append(len(list(out.glob("visit*/job.json"))))
        watched("batch", manifest, "--out", out)
        same += contents(out) == contents(folder / "whole")
    print(f"{same} of {count} killed runs resumed to the same bytes; jobs done before: {finished}")


def interrupt(folder):
    [bcds] = visits(folder, 1, frame_time=0.4)
    commands = {
        "eclipse": ["eclipse", bcds, "--planet", write_planet(folder), "--samples", 100_000],
        "batch": ["batch", write_manifest(folder, [bcds] * 40)],
    }
    for name, arguments in commands.items():
        delay = slowest_stop([*arguments, "--out", folder / "out"], np.linspace(0.3, 4, 8))
        print(f"Ctrl-C in {name}: it stops within {delay:.2f} s")


if __name__ == "__main__":
    every = single, archive, dask, million, kills, interrupt
    studies = {study.__name__: study for study in every}
    for name in sys.argv[1:] or studies:
        with tempfile.TemporaryDirectory() as scratch:
            studies[name](Path(scratch))
