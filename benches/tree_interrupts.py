"""How soon Ctrl-C stops a training on 787,060 frames: `python -m benches.tree_interrupts`."""

import tempfile

from exosift import irac

from benches.processes import slowest_stop

OPTIONS = {
    "": (0.7, 1.3, 1.9, 2.5),
    "--features 20": (1.6, 2.4, 3.2, 4.0, 5.0),
    "--search 60": (3, 5),
    "--model forest": (3, 4),
    "--model tree --features 20": (4.5,),
}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        table = f"{scratch}/table.fits"
        irac.write_table(irac.photometry(irac.simulate_calibration(), radii=[]), table)
        for options, moments in OPTIONS.items():
            command = ["train", table, "--out", f"{scratch}/model.npz", *options.split()]
            print(f"train {options}: within {slowest_stop(command, moments):.2f} s", flush=True)


if __name__ == "__main__":
    main()
