"""The code in the README and the manual runs, and prints what they say it prints."""

import re
from pathlib import Path

import pytest

import reformulate as rf

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, capsys):
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)
    printed = capsys.readouterr().out
    assert names["result"].certificate.verify()
    assert all(shown in printed for shown in blocks(page, "text"))


def test_every_transform_is_documented():
    text = (ROOT / "docs/transforms.md").read_text("utf-8")
    assert [name for name in rf.registry if f"| `{name}` |" not in text] == []


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    members = [name for owner in (rf.Reformulation, rf.Result) for name in vars(owner) if not name.startswith("_")]
    assert [name for name in rf.__all__ if not re.search(rf"`{name}[`(.]", text)] == []
    assert [name for name in members if not re.search(rf"`\.{name}[`(]", text)] == []


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    for path, anchor in re.findall(r"\]\(([\w/.]+\.md)?(?:#([\w-]+))?\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text("utf-8"), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
