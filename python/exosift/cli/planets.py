"""Commands that find planets."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from exosift.jobs.detect import SUMMARY_COLUMNS, DetectJob, Search

_FLAT = Parameter(name="*")
_SHOWN = (*SUMMARY_COLUMNS, "contrast")


def detect(job: Annotated[DetectJob, _FLAT], *, out: Path) -> None:
    """Search integral-field cubes for planets.

    Args:
        out: The folder for map.fits, candidates.ecsv and report.html.
    """
    import numpy as np

    from exosift.ifs.plots import verdict

    found = job.search()
    found.save(out)
    for table in (found.candidates[:5], found.forced):
        if table is not None and len(table):
            present = (name for name in _SHOWN if name in table.colnames)
            shown = table[[name for name in present if not np.isnan(table[name]).all()]]
            for name in shown.colnames:
                shown[name].info.format = ".4g"
            print("\n".join(shown.pformat(max_lines=-1, max_width=-1)))
    print(f"{verdict(found)}\nReport: {out / 'report.html'}")


def mroc(
    search: Annotated[Search, _FLAT],
    *,
    out: Path,
    method: tuple[str, ...] = ("matched", "stcm"),
    contrast: tuple[float, ...] = (),
    planet: Path | None = None,
) -> None:
    """Compare detectors by the planets and false positives that they find.

    Args:
        out: The folder for mroc.ecsv and report.html.
        method: A detector. It can be repeated.
        contrast: A contrast to inject. It can be repeated. By default they lie near the first
            detector's limit.
        planet: The spectrum to inject, if not the first template.
    """
    from exosift import ifs

    templates, spectrum = search.templates(), ifs.Template.read(planet) if planet else None
    curves = ifs.mroc(
        search.observation(),
        templates,
        method,
        search.velocity_grid(),
        contrasts=contrast or None,
        planet=spectrum,
    )
    curves.save(out)
    print(f"Report: {out / 'report.html'}")


def contrast_curve(
    search: Annotated[Search, _FLAT],
    *,
    out: Path,
    method: str = "matched",
    completeness: float = 0.5,
    false_alarms: float = 0.1,
    threshold: float | None = None,
    components: int | None = None,
    planet: Path | None = None,
) -> None:
    """Measure by injections how faint a planet a detector finds.

    Args:
        out: The folder for contrast_curve.ecsv and report.html.
        method: The detector.
        completeness: The share of planets that must be found.
        false_alarms: The mean number of false positives in a map.
        threshold: A level on the map, in place of a false-alarm rate.
        components: For adi, the principal components to subtract in place of the median.
        planet: The spectrum to inject, if not the first template.
    """
    from exosift import ifs

    templates, spectrum = search.templates(), ifs.Template.read(planet) if planet else None
    curve = ifs.contrast_curve(
        search.observation(),
        templates,
        method,
        search.velocity_grid(),
        completeness=completeness,
        false_alarms=false_alarms,
        threshold=threshold,
        planet=spectrum,
        components=components,
    )
    curve.save(out)
    for row in curve.table:
        print(f"{row['separation']:6.1f} px  {row['contrast']:.2e}")
    print(f"Report: {out / 'report.html'}")


COMMANDS: list[Callable[..., int | None]] = [detect, mroc, contrast_curve]
