"""The Python examples of the README and the tutorial print what those pages say."""

import re
from pathlib import Path

import pytest

import aiomr

ROOT = Path(__file__).resolve().parents[1]


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def test_the_tutorial(run_script):
    assert run_script(blocks("docs/tutorial.md", "python")).stdout == blocks("docs/tutorial.md", "text")


def test_the_readme(run_script, tmp_path):
    (tmp_path / "books").mkdir()
    (tmp_path / "books/one.txt").write_text("a b\nb\na c\n")
    run_script(blocks("README.md", "python"))
    assert sorted((tmp_path / "counts.csv").read_text().split()) == ["a,2", "b,2", "c,1", "key,value"]


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/reference.md").read_text() + (ROOT / "docs/formats.md").read_text()
    names = [*aiomr.__all__, *(name for name in vars(aiomr.Dataset) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"\b{name}\b", text)] == []
    assert all(getattr(aiomr, name) for name in aiomr.__all__)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
