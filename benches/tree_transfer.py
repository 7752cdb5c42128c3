"""A model from one real star, used on another: `python -m benches.tree_transfer`."""

import numpy as np
from exosift import irac

from tests.conftest import DATA


def main():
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


if __name__ == "__main__":
    main()
