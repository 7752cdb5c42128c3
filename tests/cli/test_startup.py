import subprocess
import sys

import pytest
from exosift import irac

RUN_AND_LIST_MODULES = """
import sys
from exosift.cli import main
try:
    main()
finally:
    print(*sys.modules)
"""
PLANET = "".join(
    f"{name} = {getattr(irac.XO_3B, name)}\n"
    for name in ("period", "t0", "rp", "a", "inc", "ecc", "w")
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("startup")
    irac.simulate(frame_time=30).write(folder / "bcd")
    irac.write_table(irac.photometry(irac.simulate_calibration(4000)), folder / "calibration.fits")
    (folder / "b.toml").write_text(PLANET)
    return folder


@pytest.mark.parametrize(
    ("command", "result", "spared"),
    [
        ("--help", "b.toml", {"numpy", "astropy", "matplotlib", "xgboost", "tensorflow", "dask"}),
        ("photometry bcd --out table.fits", "table.fits", {"astropy", "scipy", "matplotlib"}),
        ("eclipse bcd --planet b.toml --out fit", "fit/fit.json", {"astropy", "numpy.f2py"}),
        ("train calibration.fits --out model.npz", "model.npz", {"sklearn", "scipy.stats"}),
    ],
)
def test_a_command_imports_only_what_it_needs(folder, command, result, spared):
    arguments = [sys.executable, "-c", RUN_AND_LIST_MODULES, *command.split()]
    loaded = subprocess.check_output(arguments, text=True, cwd=folder).splitlines()[-1].split()
    assert "exosift.cli" in loaded
    assert not spared & set(loaded)
    assert (folder / result).is_file()
