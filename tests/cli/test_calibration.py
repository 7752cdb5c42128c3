import io
import os
import resource
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from exosift import InputError, irac


def test_photometry_writes_a_table_and_a_report(cli, tmp_path):
    visit = irac.simulate(duration=0.003)
    visit.write(tmp_path)
    out, report = tmp_path / "out" / "table.fits", tmp_path / "report.html"
    status, printed = cli("photometry", tmp_path, "--out", out, "--radius", 3, "--report", report)
    assert (status, "Frames: 128" in printed, report.exists()) == (0, True, True)
    table = irac.read_photometry(out)
    np.testing.assert_allclose(table["flux"], irac.photometry(visit, 3)["flux"], rtol=1e-6)
    assert len(table.meta["inputs"]) == 2
    # The first table now lies among the inputs.
    assert cli("photometry", tmp_path, "--out", out, "--coadd", 4, "--position", 15, 15)[0] == 0
    assert len(irac.read_photometry(out)) == 30


def test_photometry_refuses_without_overwriting(cli, tmp_path):
    irac.simulate(duration=0.003).write(tmp_path / "bcd")
    first, second = sorted((tmp_path / "bcd").iterdir())
    content = first.read_bytes()
    assert "is an input" in cli("photometry", first, "--out", first)[1]
    assert first.read_bytes() == content
    second.write_bytes(content[:9000])
    (out := tmp_path / "table.fits").write_text("kept")
    status, printed = cli("photometry", tmp_path / "bcd", "--out", out)
    assert (status, f"{second}: truncated" in printed, out.read_text()) == (1, True, "kept")


def test_train_writes_a_model_and_every_plot(cli, tmp_path):
    for seed, electrons in enumerate((96_000, 40_000)):
        visit = irac.simulate_calibration(8000, electrons=electrons, seed=seed)
        irac.write_table(irac.photometry(visit), tmp_path / "tables" / f"{seed}.fits")
    out, report = tmp_path / "model.npz", tmp_path / "report.html"
    shown = "--report", report, "--science", tmp_path / "tables" / "0.fits"
    status, printed = cli("train", tmp_path / "tables", "--out", out, *shown)
    assert (status, "survives: 100.0%" in printed) == (0, True)
    assert len(irac.Corrector.load(out).provenance["inputs"]) == 2
    assert report.read_text().count("<img") == 6
    assert "refused" in cli("train", tmp_path / "tables", "--out", out, "--features", 10)[1]


REFUSE_EACH = """
import sys
from exosift.cli import main
for command, path in zip(sys.argv[1::2], sys.argv[2::2]):
    try:
        main([command, path, "--out", path + ".out.fits"])
    except SystemExit as stop:
        print(stop.code)
"""


def claiming(path, keyword, size):
    content = path.read_bytes()
    place = content.index(f"{keyword:8}=".encode()) + 10
    copy = path.with_name(f"{keyword}_{path.name}")
    copy.write_bytes(content[:place] + f"{size:20}".encode() + content[place + 20 :])
    return copy


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_absurd_sizes_are_refused_under_a_memory_cap(tmp_path):
    visit = irac.simulate(duration=0.001)
    visit.write(tmp_path)
    (bcd,) = tmp_path.iterdir()
    irac.write_table(irac.photometry(visit), table := tmp_path / "table.fits")
    (pickled := tmp_path / "old.pkl").write_bytes(b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"))
    cases = [("photometry", claiming(bcd, f"NAXIS{axis}", 10**9)) for axis in ("", 1, 2, 3)]
    cases += [("train", claiming(table, key, 10**9)) for key in ("NAXIS2", "TFIELDS")]
    cases += [("convert-model", pickled)]
    run = subprocess.run(
        [sys.executable, "-c", REFUSE_EACH, *(word for case in cases for word in case)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "EXOSIFT_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert run.stderr == ""
    for (_, path), message in zip(cases, run.stdout.splitlines(), strict=True):
        assert message.startswith(f"exosift: {path}")
        assert not message.endswith(": "), "it ran out of memory"


def test_a_model_that_claims_an_absurd_size_is_refused(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "u1", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "model.npz", "w") as archive:
        archive.writestr("record.npy", header.getvalue())
    with pytest.raises(InputError, match=r"model\.npz cannot be read"):
        irac.Corrector.load(tmp_path / "model.npz")


@pytest.mark.realdata
def test_the_published_model_is_converted_in_one_command(cli, data, tmp_path):
    pickled = data / "irac" / "published_model" / "xgboost_9feat_ch2.pkl"
    assert cli("convert-model", pickled, "--out", tmp_path / "model.npz")[0] == 0
    model = irac.Corrector.load(tmp_path / "model.npz")
    assert (len(model.forest), model.channel, model.radius) == (1252, 2, 2.25)
    model.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("<img") == 1
