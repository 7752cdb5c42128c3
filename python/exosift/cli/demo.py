"""The command that shows both jobs on simulated data."""

from collections.abc import Callable, Sequence
from pathlib import Path

_DEPTH = 1500e-6


def demo(*, out: Path = Path("demo"), seed: int = 0) -> None:
    """Find two simulated planets and measure a simulated eclipse.

    Args:
        out: The folder for the results and reports.
        seed: Fixes the noise.
    """
    _find_planets(out / "planets", seed)
    _measure_eclipse(out / "eclipse", seed)


def _find_planets(out: Path, seed: int) -> None:
    from exosift import ifs
    from exosift.ifs.plots import verdict

    planets = [ifs.Companion(17, 60, 1e-3, 20), ifs.Companion(9, 230, 8e-4, -35)]
    scene = ifs.simulate(planets, seed=seed)
    print(f"Searching {scene.exposures} simulated cubes, with a template that matches in part")
    found = ifs.detect(scene.lazy, scene.template)
    found.save(out)
    table, rows = found.candidates, []
    labels = {
        "separation": ("separation (px)", ".2f"),
        "position_angle": ("position angle (°)", ".1f"),
        "velocity": ("velocity (km/s)", ".0f"),
        "contrast": ("contrast", ".5f"),
    }
    for number, planet in enumerate(planets, 1):
        x, y = planet.position(scene.lazy)
        nearest = ((table["x"] - x) ** 2 + (table["y"] - y) ** 2).argmin()
        for name, (label, form) in labels.items():
            value, error = (table[column].value[nearest] for column in (name, f"{name}_error"))
            injected = f"{getattr(planet, name):{form}}"
            rows.append((f"Planet {number}, {label}", injected, f"{value:{form}} ± {error:{form}}"))
    _show(rows)
    print(f"{verdict(found)}\nReport: {out / 'report.html'}\n")


def _measure_eclipse(out: Path, seed: int) -> None:
    from exosift import irac

    table = irac.photometry(irac.simulate(eclipse_depth=_DEPTH, seed=seed))
    print(f"Fitting an eclipse of XO-3b in {len(table):,} simulated IRAC frames")
    fit = irac.fit(table, irac.XO_3B)
    fit.save(out)
    recovered = f"{fit.depth * 1e6:.0f} ± {fit.depth_error * 1e6:.0f}"
    _show([("Eclipse depth (ppm)", f"{_DEPTH * 1e6:.0f}", recovered)])
    print(f"Report: {out / 'report.html'}")


def _show(rows: Sequence[tuple[str, str, str]]) -> None:
    for label, injected, recovered in [("", "Injected", "Recovered"), *rows]:
        print(f"  {label:30}{injected:>10}   {recovered}")


COMMANDS: list[Callable[..., int | None]] = [demo]
