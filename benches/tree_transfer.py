"""Models from one real star, used on another: `python -m benches.tree_transfer`."""

import tarfile
import tempfile

import numpy as np
from exosift import irac

from tests.conftest import DATA

DEPTH, BIN = 1500e-6, 630


def k2_141_on_wasp_43():
    folder = DATA / "irac" / "lightcurves"
    visits = [irac.read_light_curve(path) for path in sorted(folder.glob("K2-141_*.csv"))]
    orbit = irac.read_light_curve(folder / "WASP-43_ch2_2456896.csv")
    planet = irac.Planet.read(folder / "WASP-43b.toml")
    position, default = irac.train(visits, features="position"), irac.train(visits)
    print(f"{np.mean(position.covers(orbit)):.1%} of the orbit is covered")
    for name, options in {
        "position, alone": {"method": position},
        "default, alone": {"method": default},
        "auto, with the position model": {"model": position},
        "auto": {},
    }.items():
        fit = irac.fit(orbit, planet, **options)
        depth = f"{fit.depth * 1e6:.0f} ± {fit.depth_error * 1e6:.0f} ppm"
        print(f"{name}: {depth}; residual RMS {fit.residual_rms * 1e6:.0f} ppm")


def published_on_hd_209458():
    model = irac.convert_published(DATA / "irac/published_model/xgboost_9feat_ch2.pkl")
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(DATA / "irac/hd209458_ch2.tar.xz") as archive:
            archive.extractall(scratch, filter="data")
        visit = irac.read(scratch)
        during = abs(np.linspace(-1, 1, len(visit))) < 0.25
        flat, dimmed = irac.photometry(visit), irac.photometry(visit.inject(1 - DEPTH * during))
    usable = (flat["flags"] == 0) & (dimmed["flags"] == 0)
    corrected, injected = (
        table["flux"] / model.calibrate(table, extrapolate=True) for table in (flat, dimmed)
    )
    for name, flux in {"raw": flat["flux"][usable], "corrected": corrected[usable]}.items():
        bins = flux[: len(flux) // BIN * BIN].reshape(-1, BIN).mean(axis=1)
        print(f"HD 209458, {name}: {bins.std() / bins.mean() * 1e6:.0f} ppm in bins of {BIN}")
    depth = 1 - np.mean((injected / corrected)[usable & during])
    print(f"{depth / DEPTH:.1%} of a depth injected into its pixels survives")


if __name__ == "__main__":
    k2_141_on_wasp_43()
    published_on_hd_209458()
