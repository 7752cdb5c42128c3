"""Self-contained HTML reports. Every value is escaped here, so users' text stays text."""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from exosift._files import PathLike, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 68em; margin: 2em auto;
       padding: 0 1em }
h1 { font-size: 1.6em; margin-bottom: .3em; overflow-wrap: anywhere }
h2 { font-size: 1.15em; margin: 1.6em 0 .4em; border-bottom: 1px solid #d5dae1 }
img { max-width: 100% }
div { overflow-x: auto; margin-bottom: 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: left; vertical-align: top }
th { font-weight: 600 }
thead th { border-bottom: 1px solid #8a94a3 }
tbody tr:nth-child(even) { background: #f3f5f8 }
summary { cursor: pointer }
"""


def new_figure(width: float, height: float) -> "Figure":
    """A figure of this size in inches. It needs no display, and shows itself in a notebook."""
    from matplotlib.figure import Figure

    class NotebookFigure(Figure):
        def _repr_png_(self) -> bytes:
            return _png(self)

    return NotebookFigure(figsize=(width, height))


def _png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, pil_kwargs={"compress_level": 2})
    return buffer.getvalue()


class Link:
    """A table cell that links to a file beside the report."""

    def __init__(self, text: str, target: str) -> None:
        self.html = f'<a href="{quote(target)}">{escape(text)}</a>'


def _cell(value: Any) -> str:
    if isinstance(value, Link):
        return value.html
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, list | tuple):
        if len(value) > 12 and all(isinstance(item, float) for item in value):
            return f"{len(value)} values from {_cell(value[0])} to {_cell(value[-1])}"
        return ", ".join(map(_cell, value))
    return escape(str(value))


class Report:
    """A page that is built from top to bottom."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._parts = [f"<h1>{self._title}</h1>"]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
        body = "".join(f"<tr>{''.join(f'<td>{_cell(c)}</td>' for c in row)}</tr>" for row in rows)
        self._parts.append(f"<div><table><thead><tr>{head}</tr></thead>{body}</table></div>")

    def facts(self, facts: Mapping[str, Any]) -> None:
        rows = (f"<tr><th>{escape(k)}</th><td>{_cell(v)}</td></tr>" for k, v in facts.items())
        self._parts.append(f"<div><table>{''.join(rows)}</table></div>")

    def figure(self, figure: "Figure", description: str) -> None:
        source = "data:image/png;base64," + base64.b64encode(_png(figure)).decode()
        self._parts.append(f'<p><img alt="{escape(description)}" src="{source}"></p>')

    def provenance(self, record: Mapping[str, Any]) -> None:
        """The closing section, from the result of `exosift._files.provenance`."""
        self.heading("How this was made")
        self.facts({"exosift": record["exosift_version"], **record["settings"]})
        if inputs := record["inputs"]:
            names = "<br>".join(map(escape, inputs))
            self._parts.append(
                f"<details><summary>Inputs ({len(inputs)})</summary>{names}</details>"
            )

    def write(self, path: PathLike) -> None:
        head = (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{self._title}</title><style>{_STYLE}</style>"
        )
        write_text(path, "\n".join([head, *self._parts, "</html>\n"]))
