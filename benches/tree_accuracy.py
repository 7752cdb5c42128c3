"""Table 1 of Krick et al. (2020) on simulated data: `python -m benches.tree_accuracy [ROW...]`.

Each model is trained on a simulated calibration set and used alone on simulated XO-3b visits. Each
visit has a twin with the same photon noise and no systematics, which is fitted with no correction.
"""

import logging
import sys
import time

import numpy as np
from exosift import irac

VISITS = 100
DEPTH_PPM = 1500
ROWS = {
    "default": {},
    "position": {"features": "position"},
    "forest": {"model": "forest"},
    "tree20": {"model": "tree", "features": 20},
    **{f"xgboost{size}": {"features": size} for size in (16, 9, 14, 20, 11)},
}


class NoCorrection:
    def calibrate(self, table, **_):
        return np.ones(len(table))


def depths(tables, corrector):
    fits = (irac.fit(table, irac.XO_3B, corrector, insist=True) for table in tables)
    return np.array([fit.depth * 1e6 for fit in fits])


def visits(systematics):
    for seed in range(1, VISITS + 1):
        visit = irac.simulate(eclipse_depth=DEPTH_PPM / 1e6, systematics=systematics, seed=seed)
        yield irac.photometry(visit, radii=[])


def main(names):
    logging.disable(logging.WARNING)
    calibration = irac.photometry(irac.simulate_calibration(), radii=[])
    tables, twins = list(visits(True)), depths(visits(False), NoCorrection())

    def columns(found):
        error = np.sqrt(np.mean((found - DEPTH_PPM) ** 2))
        return f"{np.median(found):.0f} | {error:.0f} | {np.mean(found - twins):+.0f}"

    print("| Model | Trees | Training (s) | Held-out RMS | Survives | Median depth |", end="")
    print(" RMS error | Mean less twin's |\n" + "|---" * 8 + "|")
    print(f"| twins | | | | | {columns(twins)} |")
    print(f"| uncorrected | | | | | {columns(depths(tables, NoCorrection()))} |", flush=True)
    for name in names:
        start = time.perf_counter()
        model = irac.train(calibration, **ROWS[name])
        training = f"{len(model.forest)} | {time.perf_counter() - start:.0f}"
        scores = f"{model.scores['held_out_rms_ppm']:.0f} | {model.survival:.1%}"
        print(f"| {name} | {training} | {scores} | {columns(depths(tables, model))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ROWS)
