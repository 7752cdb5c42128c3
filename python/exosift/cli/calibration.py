"""Commands that measure IRAC frames and train correctors."""

from collections.abc import Callable
from pathlib import Path

from exosift import InputError


def photometry(
    *bcds: Path,
    out: Path,
    radius: float = 2.25,
    annulus: tuple[float, float] = (3, 7),
    channel: int | None = None,
    position: tuple[float, float] | None = None,
    ra: float | None = None,
    dec: float | None = None,
    frame_time: float | None = None,
    coadd: int = 1,
    report: Path | None = None,
) -> None:
    """Measure a star in every frame of an IRAC visit.

    Args:
        bcds: BCD files, or folders as the archive delivers them.
        out: The table to write; its name ends in .fits or .ecsv.
        radius: Of the aperture, in pixels.
        annulus: The sky's inner and outer radius, in pixels.
        channel: Needed only if the target is on the frames of several.
        position: The target's x and y, from 0. By default it comes from the headers.
        ra: The target's right ascension, in degrees.
        dec: The target's declination, in degrees.
        frame_time: In seconds; needed only if the files have several.
        coadd: Sum this many frames before measuring; calibration data usually take 4.
        report: Also write an HTML report to this file.
    """
    from exosift import irac
    from exosift.irac.photometry_report import summary
    from exosift.irac.table import check_table_name

    check_table_name(out)
    target = {"position": position, "ra": ra, "dec": dec}
    visit = irac.read(bcds, channel=channel, frame_time=frame_time, **target)
    if out.name in {Path(name).name for name in visit.inputs}:
        raise InputError(f"{out} has the name of an input; choose another")
    table = irac.photometry(visit if coadd == 1 else visit.coadd(coadd), radius, annulus)
    table.meta["settings"].update(target, coadd=coadd)
    irac.write_table(table, out)
    if report:
        table.report(report)
    for name, value in summary(table).items():
        print(f"{name}: {value}")


COMMANDS: list[Callable[..., int | None]] = [photometry]
