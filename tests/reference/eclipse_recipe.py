"""A whole reduction as a short script: `python -m tests.reference.eclipse_recipe INPUT TOML OUT`.

It uses astropy, sep, SciPy, batman and matplotlib, and tries each correction once on each aperture.
"""

import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from astropy.io import fits
from astropy.table import Table
from matplotlib.figure import Figure

from tests.reference.eclipse_fit import fit_depth


def measure(folder):
    import sep

    cubes, times = [], []
    for path in sorted(folder.rglob("*_bcd.fits")):
        cube, header = fits.getdata(path, header=True)
        cubes.append(np.nan_to_num(cube.astype(np.float32)))
        times.append(header["BMJD_OBS"] + (np.arange(64) + 0.5) * header["FRAMTIME"] / 86400)
    frames = np.concatenate(cubes)
    frames -= np.median(frames[:, 3:9, 3:28], axis=(1, 2), keepdims=True)
    box, axis = frames[:, 12:19, 12:19], np.arange(12, 19)
    total = box.sum(axis=(1, 2))
    x, y = box.sum(axis=1) @ axis / total, box.sum(axis=2) @ axis / total
    shared = {"time": np.concatenate(times) + 2_400_000.5, "x": x, "y": y}
    shared |= {"noise_pixels": total**2 / (box**2).sum(axis=(1, 2)), "pixels": box[:, 1:6, 1:6]}
    for radius in 2, 2.25, 2.5, 2.75, 3, 3.5, 4:
        flux = sep.sum_circle(
            frames.reshape(-1, 32), x, y + 32 * np.arange(len(y)), radius, subpix=0
        )[0]
        yield Table(shared | {"flux": flux, "flags": np.abs(flux / np.median(flux) - 1) > 0.03})


def draw(table, depths, out):
    figure = Figure(figsize=(11, 8.5))
    *series, last = figure.subplots(3, 2).flat
    for panel, name in zip(series, ("flux", "flux", "flux", "x", "y"), strict=True):
        panel.plot(table["time"][::64], table[name][::64], ".")
    last.errorbar(range(len(depths)), *zip(*depths, strict=True))
    figure.savefig(out / "plot.png")


def main(source, planet_file, out):
    given = {"ecc": 0, "w": 90, "limb_darkening": (0.1, 0.15)} | tomllib.loads(
        planet_file.read_text()
    )
    depths = []
    for table in measure(source) if source.is_dir() else [Table.read(source)]:
        methods = ["polynomial", "bliss", "kernel"] + ["pld"] * ("pixels" in table.colnames)
        depths += [fit_depth(table, SimpleNamespace(**given), method) for method in methods]
    table["time", "flux", "x", "y"].write(out / "lightcurve.ecsv", overwrite=True)
    draw(table, depths, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
