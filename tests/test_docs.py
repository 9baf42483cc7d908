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
