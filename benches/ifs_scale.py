"""Time, memory and Ctrl-C of searches, at the paper's size and at ten times that. Linux only.

    python -m benches.ifs_scale FOLDER

It writes 25 GB into FOLDER, and removes them. Memory is the peak beyond the page cache.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from exosift import ifs

from benches.processes import slowest_stop, watched


def main(folder):
    scene = ifs.simulate(exposures=83)
    scene.write(folder / "83")
    model = np.c_[scene.template.wavelength, scene.template.flux]
    np.savetxt(folder / "model.txt", model, header="wavelength_um flux")

    def report(name):
        for method in ("matched", "stcm"):
            options = ["--template", folder / "model.txt", "--method", method, "--out", folder]
            seconds, processor, memory = watched("detect", folder / name, *options)
            line = f"{seconds:.1f} s, {processor:.1f} s on the cores, {memory.max():.0f} MB"
            print(f"{name}, {method}: {line}", flush=True)

    report("83")
    search = [folder / "83", "--template", folder / "model.txt"]
    for command in (["detect", *search], ["mroc", *search], ["contrast-curve", *search], ["demo"]):
        slowest = slowest_stop([*command, "--out", folder], [0.6, 1.5, 2.4])
        print(f"Ctrl-C stops {command[0]} within {slowest:.2f} s", flush=True)
    # Links share their pages, so that case leaves the disk out.
    for name, copy in (("830 linked", os.link), ("830 copied", shutil.copyfile)):
        for night in range(10):
            shutil.copytree(folder / "83", folder / name / str(night), copy_function=copy)
        report(name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    with tempfile.TemporaryDirectory(dir=parser.parse_args().folder) as scratch:
        main(Path(scratch))
