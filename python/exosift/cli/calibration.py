"""Commands that measure IRAC frames and train correctors."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from exosift import InputError
from exosift.cli.startup import import_xgboost_alone

if TYPE_CHECKING:
    from exosift.irac import Corrector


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
    from exosift.irac.measurement import measure_visit
    from exosift.irac.photometry_report import summary
    from exosift.irac.table_file import check_table_name

    check_table_name(out)
    target = {"position": position, "ra": ra, "dec": dec}
    visit = irac.read(bcds, channel=channel, frame_time=frame_time, **target)
    _keep_inputs(visit.inputs, out, report)
    table = measure_visit(visit if coadd == 1 else visit.coadd(coadd), radius, annulus)
    table.meta["settings"].update(target, coadd=coadd)
    irac.write_table(table, out)
    if report:
        irac.Photometry(table, meta=table.meta, copy=False).report(report)
    _print(summary(table))


def train(
    *tables: Path,
    out: Path,
    model: Literal["xgboost", "forest", "tree"] = "xgboost",
    features: str = "default",
    search: int = 0,
    scoring: Literal["mse", "acc"] = "mse",
    split: Literal["blocks", "random"] = "blocks",
    seed: int = 0,
    report: Path | None = None,
    science: Path | None = None,
) -> None:
    """Train a model of the gain on photometry of constant stars.

    Args:
        tables: Tables from `exosift photometry`, light curves with centroids, or their folders.
        out: The model file to write.
        model: Boosted trees, a random forest or one decision tree.
        features: default, position, the paper's 9, 10, 11, 14, 16 or 20, or names with commas.
        search: How many random settings to compare by cross-validation; the paper has 60.
        scoring: What the search compares: the squared error, or injected transit depths.
        split: Hold out whole stretches of time, or single frames as the paper does.
        seed: Fixes the splits, the search and the trees.
        report: Also write an HTML report with the diagnostics to this file.
        science: A table whose features the report compares with the calibration's.
    """
    from exosift import irac
    from exosift._files import list_files
    from exosift.irac.lightcurve import TABLE_SUFFIXES, read_columns

    files = list_files(tables, TABLE_SUFFIXES)
    _keep_inputs(files, out, report)
    if science and not report:
        raise InputError("--science is shown only in a report; add --report")
    compared = science and read_columns(science)
    if model == "xgboost":
        import_xgboost_alone()
    corrector = irac.train(
        files,
        model=model,
        features=features,
        search=search,
        scoring=scoring,
        split=split,
        seed=seed,
    )
    _save(corrector, out)
    if report:
        corrector.report(report, science=compared)


def convert_model(pickle: Path, /, *, out: Path) -> None:
    """Convert the published 9-feature model of Krick et al. (2020), without unpickling it.

    Args:
        pickle: The model's file, from github.com/jkrick/XGBoost_IRAC.
        out: The model file to write.
    """
    from exosift import irac

    _keep_inputs([pickle], out)
    _save(irac.convert_published(pickle), out)


def _keep_inputs(inputs: Iterable[Path | str], *outputs: Path | None) -> None:
    for output in outputs:
        if output and output.exists() and any(map(output.samefile, inputs)):
            raise InputError(f"{output} is an input; choose another name for the result")


def _save(corrector: "Corrector", out: Path) -> None:
    from exosift.irac.trees.report import summary

    corrector.save(out)
    _print(summary(corrector))


def _print(facts: Mapping[str, object]) -> None:
    for name, value in facts.items():
        print(f"{name}: {value}")


COMMANDS: list[Callable[..., int | None]] = [photometry, train, convert_model]
