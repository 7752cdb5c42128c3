import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCKS.search(text(p))], ids=lambda p: p.name)
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    """Python blocks run in order, and so does each console command that shows its output."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in BLOCKS.findall(text(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif shown := re.fullmatch(r"\$ exosift (.*)\n(?:[^$].*\n)*([^$].*\n)", code):
            status, printed = cli(*shlex.split(shown[1]))
            assert status == 0
            assert shown[2] in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        path = page.parent / (target or page.name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_api_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]
    assert text(ROOT / "docs" / "api.md") == page(), "run `make docs`"
