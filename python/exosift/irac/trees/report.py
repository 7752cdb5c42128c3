"""The summary and the report of a trained model."""

from typing import Any

from exosift._files import PathLike
from exosift._report import Report
from exosift.irac.trees.corrector import Corrector
from exosift.irac.trees.diagnosis import Diagnosis

_SECTIONS = {
    "gain": "The gain across the pixel (grey dots: the coverage)",
    "histograms": "The features' distributions",
    "importance": "Importance in the trees",
    "permutation": "Importance by permutation",
    "dependence": "Partial dependence",
    "correlation": "Correlation of the features",
}
_MOST_CANDIDATES = 20


def summary(corrector: Corrector) -> dict[str, Any]:
    """The figures that describe a model, with the names that people are shown."""
    survival, scores = corrector.survival, corrector.scores
    facts: dict[str, Any] = {
        "Trees": len(corrector.forest),
        "Features": ", ".join(corrector.features),
        "Channel": corrector.channel or "not stated",
        "Aperture radius": corrector.radius or "not stated",
        "Injected depth that survives": "unmeasured" if survival is None else f"{survival:.1%}",
        "Use in fits": f"refused, because {corrector.leak}" if corrector.leak else "allowed",
    }
    if scores:
        facts["Frames"] = "{training_frames:,} to train, {held_out_frames:,} held out".format(
            **scores
        )
        facts["Scatter before correction"] = f"{scores['raw_rms_ppm']:,.0f} ppm"
        facts["Scatter after correction"] = (
            "{held_out_rms_ppm:,.0f} ppm held out, {training_rms_ppm:,.0f} in training"
        ).format(**scores)
        facts["Depth accuracy (1 is the white-noise limit)"] = f"{scores['depth_accuracy']:.2f}"
    return facts


def write_report(diagnosis: Diagnosis, path: PathLike) -> None:
    corrector = diagnosis.corrector
    page = Report("A model of IRAC's gain")
    page.facts(summary(corrector))
    for kind, title in _SECTIONS.items():
        if diagnosis.has_frames or kind == "importance":
            page.heading(title)
            page.figure(diagnosis.plot(kind), title)
    if corrector.scores:
        page.heading("Are the held-out frames like the others?")
        page.paragraph(
            "Anderson–Darling probabilities, limited to between 0.001 and 0.25. Whole observations "
            "differ in position, so low values are usual unless the split is random."
        )
        chances = zip(corrector.features, corrector.scores["anderson_darling"], strict=True)
        page.table(["Feature", "Probability"], chances)
    if tried := corrector.scores.get("search"):
        page.heading(f"The best of {len(tried)} candidates")
        page.table(list(tried[0]), (list(row.values()) for row in tried[:_MOST_CANDIDATES]))
    page.provenance(corrector.provenance)
    page.write(path)
