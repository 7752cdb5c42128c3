"""Writes api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import exosift

SECTIONS = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?:    .*\n?)+)", re.MULTILINE)
EXAMPLES = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


def as_list(match):
    items = re.split(r"\n(?=    \S)", match[2].rstrip())
    if match[1] == "Returns":
        return f"Returns: {' '.join(match[2].split())}\n"
    return "".join(re.sub(r"^(\S+):", r"- `\1`:", " ".join(item.split())) + "\n" for item in items)


def prose(thing):
    text = SECTIONS.sub(as_list, inspect.getdoc(thing) or "")
    return EXAMPLES.sub(r"```pycon\n\g<0>\n```", text).strip()


class Shown(str):
    __repr__ = str.__str__


def signature(function):
    """The parameters and their defaults, with a long default left to the text."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if default is not parameter.empty and len(repr(default)) > 30:
            default = Shown("…")
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def members(kind):
    for name, member in vars(kind).items():
        is_value = isinstance(member, property | cached_property)
        if not name.startswith("_") and (is_value or inspect.isroutine(member)) and member.__doc__:
            call = "" if is_value else signature(getattr(kind, name))
            yield f"**`.{name}{call}`**\n\n{prose(member if is_value else getattr(kind, name))}"


def entry(module, name):
    thing, title = getattr(module, name), f"### `{name}`"
    if not callable(thing):
        return [title, f"`{thing!r}`"]
    if inspect.isclass(thing) and thing.__name__ != name:
        return [title, f"Another name for `{thing.__name__}`."]
    takes_arguments = inspect.isroutine(thing) or "__init__" in vars(thing)
    is_result = "Attributes:" in (thing.__doc__ or "")
    call = [f"`{name}{signature(thing)}`"] if takes_arguments and not is_result else []
    return [title, *call, prose(thing), *(members(thing) if inspect.isclass(thing) else ())]


def page():
    parts = ["# API reference", "`make docs` writes this page from the docstrings."]
    for module in (exosift, exosift.ifs, exosift.irac):
        parts += [f"## `{module.__name__}`", prose(module)]
        for name in sorted(module.__all__, key=str.casefold):
            parts += [] if name.startswith("_") else entry(module, name)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
