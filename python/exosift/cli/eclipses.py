"""Commands that fit IRAC light curves."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from exosift.cli.startup import spare_scipy_f2py
from exosift.jobs.eclipse import EclipseJob


def eclipse(job: Annotated[EclipseJob, Parameter(name="*")], *, out: Path) -> None:
    """Measure the eclipse, transit or phase curve of an IRAC visit.

    Args:
        out: The folder for fit.json, lightcurve.ecsv, alternatives.ecsv and report.html.
    """
    from exosift.irac.fitting.report import findings

    spare_scipy_f2py()
    for label, text in findings(job.fit(out)).items():
        print(f"{label}: {text}")
    print(f"Report: {out / 'report.html'}")


COMMANDS: list[Callable[..., int | None]] = [eclipse]
