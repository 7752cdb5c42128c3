"""Table 1 of Krick et al. (2020) on simulated data: `python -m benches.tree_accuracy [ROW...]`.

Each model is trained on a simulated calibration set and used alone on simulated XO-3b visits. Each
visit has a twin with the same photon noise and no systematics, which is fitted with no correction.
The first few visits are also made with twice the depth, to see how much of the extra is recovered.
"""

import logging
import sys
import time

import numpy as np
from exosift import irac

VISITS, DEEPER_VISITS = 100, 5
DEPTH_PPM = 1500
ROWS = {
    "default": {},
    "position": {"features": "position"},
    **{f"xgboost{size}": {"features": size} for size in (16, 9)},
    "forest": {"model": "forest"},
    "tree20": {"model": "tree", "features": 20},
    **{f"xgboost{size}": {"features": size} for size in (14, 20, 11)},
}
HEADINGS = [
    *("Model", "Trees", "Training (CPU s)", "Held-out RMS", "Survival stored", "Survival in fits"),
    *("Median depth", "RMS error", "Mean less the twins'"),
]


class NoCorrection:
    def calibrate(self, table, **_):
        return np.ones(len(table))


def depths(tables, corrector):
    fits = (irac.fit(table, irac.XO_3B, corrector, insist=True) for table in tables)
    return np.array([fit.depth * 1e6 for fit in fits])


def visits(count=VISITS, ppm=DEPTH_PPM, systematics=True):
    for seed in range(1, count + 1):
        visit = irac.simulate(eclipse_depth=ppm / 1e6, systematics=systematics, seed=seed)
        yield irac.photometry(visit, radii=[])


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main(names):
    logging.disable(logging.WARNING)
    calibration = irac.photometry(irac.simulate_calibration(), radii=[])
    tables, deeper = list(visits()), list(visits(DEEPER_VISITS, 2 * DEPTH_PPM))
    twins = depths(visits(systematics=False), NoCorrection())

    def errors(found):
        rms, offsets = np.sqrt(np.mean((found - DEPTH_PPM) ** 2)), found - twins
        offset = f"{offsets.mean():+.0f} ± {offsets.std() / VISITS**0.5:.0f}"
        return f"{np.median(found):.0f}", f"{rms:.0f}", offset

    show(*HEADINGS)
    show(*["---"] * len(HEADINGS))
    show("twins", *[""] * 5, *errors(twins))
    show("uncorrected", *[""] * 5, *errors(depths(tables, NoCorrection())))
    for name in names:
        start = time.process_time()
        model = irac.train(calibration, **ROWS[name])
        seconds, found = time.process_time() - start, depths(tables, model)
        recovered = np.mean(depths(deeper, model) - found[:DEEPER_VISITS]) / DEPTH_PPM
        training = len(model.forest), seconds, model.scores["held_out_rms_ppm"]
        shares = f"{model.survival:.1%}", f"{recovered:.1%}"
        show(name, *(f"{value:,.0f}" for value in training), *shares, *errors(found))


if __name__ == "__main__":
    main(sys.argv[1:] or ROWS)
