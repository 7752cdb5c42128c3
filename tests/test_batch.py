import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import exosift
import numpy as np
import psutil
import pytest
from astropy.io import fits
from astropy.table import Table
from exosift import InputError, irac
from exosift.batch import store
from exosift.batch.manifest import read_manifest
from exosift.batch.workers import Task, on_processes
from threadpoolctl import threadpool_info

from benches.batch_scale import contents, start

PLANET = irac.Planet(period=1.2, t0=2_457_000.0, rp=0.12, a=5.0, inc=87.0)
FIXTURES = Path(__file__).parent / "fixtures"
NAMES = ["<script>", "=1+1", "third", "fourth", "cube"]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    (folder / "b.toml").write_text("period = 1.2\nt0 = 2457000\nrp = 0.12\na = 5\ninc = 87\n")
    irac.simulate(PLANET, duration=0.2, frame_time=30).write(folder / "my frames")
    table = irac.photometry(irac.read(folder / "my frames"))
    table["time", "flux", "x", "y", "flags"].write(folder / "curve.csv")
    fits.writeto(folder / "cube.fits", np.random.default_rng(0).normal(size=(12, 31, 31)))
    np.savetxt(folder / "angles.txt", np.linspace(0, 60, 12))
    (folder / "jobs.csv").write_text(
        "name,job,inputs,planet,method,angles,fwhm,center\n"
        "<script>,eclipse,my frames,b.toml\n"
        "=1+1,eclipse,curve.csv,b.toml,bliss\n"
        "third,eclipse,curve.csv,b.toml,kernel\n"
        "fourth,eclipse,curve.csv,b.toml,polynomial\n"
        "cube,detect,cube.fits,,adi,angles.txt,4,15 15\n"
    )
    return folder


@pytest.fixture(scope="module")
def unbroken(archive, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    table = exosift.run_batch(archive / "jobs.csv", out, workers=2)
    assert list(table["status"]) == ["done"] * 5, list(table["error"])
    return out


def in_process(manifest, out):
    with ThreadPoolExecutor(1) as executor:
        return exosift.run_batch(manifest, out, executor=executor)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def start_batch(archive, out, *options):
    return start("batch", archive / "jobs.csv", "--out", out, *options)


def test_the_summary_and_index(unbroken):
    table = Table.read(unbroken / "summary.ecsv")
    assert list(table["name"]) == NAMES
    assert (
        table["depth_ppm"][1] == json.loads((unbroken / "=1+1/fit.json").read_text())["depth_ppm"]
    )
    assert table["depth_ppm"].mask.tolist() == [False] * 4 + [True]
    page = (unbroken / "index.html").read_text()
    assert '<a href="%3Cscript%3E/report.html">&lt;script&gt;</a>' in page
    assert "<script" not in page
    assert set(Table.read(FIXTURES / "summary-v1.ecsv").colnames) <= set(table.colnames)


def test_a_version_1_record_is_still_honoured(tmp_path):
    shutil.copy(FIXTURES / "job-v1.json", tmp_path / "job.json")
    assert store.finished(tmp_path, "0123") is None
    (tmp_path / "fit.json").write_text("{}")
    assert store.finished(tmp_path, "0123") == {"depth_ppm": 1500.0}


def test_bad_jobs_do_not_stop_the_rest(archive, tmp_path, cli):
    good = f"eclipse,{archive}/curve.csv,{archive}/b.toml"
    rows = {
        f"a,eclipse,nowhere,{archive}/b.toml": "no file or folder",
        f"b,{good},ica": "must be one of auto",
        f"c,{good},pld": "pld needs",
        f"d,{good},,4": "eclipse has no option fwhm",
        f"e,eclipse,{archive}/curve.csv": "needs planet",
        f"f,eclipse,.,{archive}/b.toml": "inside the input",
        "g,train,x": "job must be",
        f"../h,{good}": "no slash",
        f"good,{good}": "",
        f"GOOD,{good}": "already taken",
    }
    (tmp_path / "jobs.csv").write_text("\n".join(["name,job,inputs,planet,method,fwhm", *rows]))
    status, printed = cli("batch", tmp_path / "jobs.csv", "--out", tmp_path / "out", "--workers", 1)
    assert status == 1
    assert "1 done, 9 failed" in printed
    errors = Table.read(tmp_path / "out/summary.ecsv")["error"].filled("")
    assert all(cause in error for cause, error in zip(rows.values(), errors, strict=True))
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == [
        "good",
        "index.html",
        "summary.ecsv",
    ]


def test_only_what_changed_is_redone(archive, tmp_path):
    shutil.copytree(archive, data := tmp_path / "data")
    job = {"job": "eclipse", "inputs": [data / "curve.csv"], "planet": data / "b.toml"}
    rows = [job | {"name": name} for name in ("same", "option", "damaged")]
    rows.append(job | {"name": "frames", "inputs": data / "my frames"})
    threads = exosift.threads()

    def run():
        assert set(in_process(rows, tmp_path / "out")["status"]) == {"done"}
        return {
            row["name"]: (tmp_path / "out" / row["name"] / "fit.json").stat().st_mtime_ns
            for row in rows
        }

    before = run()
    rows[1]["fit_time"] = False
    (tmp_path / "out/damaged/report.html").write_text("<html>")
    max((data / "my frames").rglob("*.fits")).unlink()
    after = run()
    assert [name for name in after if after[name] == before[name]] == ["same"]
    (data / "b.toml").write_text((data / "b.toml").read_text().replace("87", "88"))
    del rows[1:]
    assert run()["same"] != before["same"]
    assert exosift.threads() == threads


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_leaves_no_worker_and_resumes(archive, unbroken, tmp_path, stop):
    with start_batch(archive, tmp_path, "--workers", "1") as run:
        wait_for(lambda: (tmp_path / NAMES[1] / "job.json").exists())
        workers = psutil.Process(run.pid).children()
        run.send_signal(stop)
    assert run.returncode in (-signal.SIGKILL, 130)
    wait_for(
        lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers)
    )
    kept = (tmp_path / NAMES[0] / "fit.json").stat().st_mtime_ns
    in_process(archive / "jobs.csv", tmp_path)
    assert (tmp_path / NAMES[0] / "fit.json").stat().st_mtime_ns == kept
    assert contents(tmp_path) == contents(unbroken)


def test_a_local_worker_that_dies_costs_no_job(archive, unbroken, tmp_path):
    with start_batch(archive, tmp_path, "--workers", "1") as run:
        wait_for(lambda: (tmp_path / NAMES[0] / "job.json").exists())
        max(psutil.Process(run.pid).children(), key=lambda child: child.memory_info().rss).kill()
    assert run.returncode == 0
    assert contents(tmp_path) == contents(unbroken)


def test_workers_share_the_cores_and_outlive_a_job_that_crashes(tmp_path):
    @dataclass
    class Probe:
        crash: bool

        def run(self, out):
            if self.crash:
                os._exit(1)
            import scipy.linalg  # noqa: F401
            import xgboost  # noqa: F401

            pools = {pool["user_api"]: pool["num_threads"] for pool in threadpool_info()}
            return pools | {"rust": exosift.threads()}

    tasks = [Task(row, Probe(row == 0), tmp_path / str(row), "") for row in range(2)]
    outcomes = {task.row: outcome for task, outcome in on_processes(tasks, 2)}
    assert "died twice" in outcomes[0]
    assert outcomes[1] == dict.fromkeys(["blas", "openmp", "rust"], max(1, exosift.threads() // 2))


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_that_loses_a_worker_gives_the_local_results(archive, unbroken, tmp_path):
    from distributed import Client, LocalCluster

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        pids = client.run(os.getpid)
        with start_batch(archive, tmp_path, "--scheduler", cluster.scheduler_address) as run:
            wait_for(lambda: list(tmp_path.glob(".unfinished/*")))
            busy = wait_for(lambda: [a for a, tasks in client.processing().items() if tasks])
            os.kill(pids[busy[0]], signal.SIGKILL)
    assert run.returncode == 0
    assert contents(tmp_path) == contents(unbroken)


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("Radius", "2,5", 2.5),
        ("bin-size", "16.0", 16),
        ("Fit Time", "FALSE", False),
        ("method", "PLD", "pld"),
        ("position", "15,5 16", (15.5, 16)),
        ("position", "(15.5, 16)", (15.5, 16)),
        ("position", "15,16", (15, 16)),
        ("mask", "1 2 | 3 4", [(1, 2), (3, 4)]),
        ("radius", "2,250", "thousands"),
        ("bin_size", "2.5", "whole number"),
        ("mask", "1 2 3", "2 values"),
    ],
)
def test_cells_become_the_options_types(archive, tmp_path, column, cell, expected):
    text = (
        f"\ufeffMy jobs\r\nName;JOB;Inputs;Planet;{column};Notes\r\na;Eclipse;{archive};b;{cell};x"
    )
    (tmp_path / "jobs.csv").write_text(text, newline="")
    [entry] = read_manifest(tmp_path / "jobs.csv")
    name = column.lower().replace(" ", "_").replace("-", "_")
    assert expected in entry.error if entry.error else getattr(entry.job, name) == expected


@pytest.mark.parametrize(
    "cell", ["c*.fits; my frames", "cube.fits|my fr*", '"cube.fits" "my frames"']
)
def test_several_inputs_in_a_cell(archive, monkeypatch, cell):
    monkeypatch.chdir(archive)
    [entry] = read_manifest(Table([{"name": "a", "job": "detect", "inputs": cell}]))
    assert [path.name for path in entry.job.inputs] == ["cube.fits", "my frames"]


def test_a_misspelt_option_is_not_ignored():
    with pytest.raises(InputError, match="did you mean method"):
        read_manifest([{"name": "a", "job": "detect", "inputs": ".", "metod": "adi"}])
