"""Every example runs on its own, ends with a certificate that verifies, and draws its picture."""

import re
import runpy
import shutil
from pathlib import Path

import matplotlib
import pytest

from tools.gallery import PAGE, listing

SCRIPTS = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_example(script, tmp_path):
    matplotlib.use("Agg")
    # A script saves its picture beside itself, so running a copy spares the committed one.
    namespace = runpy.run_path(str(shutil.copy(script, tmp_path)), run_name="__main__")

    result = namespace["result"]
    assert result.status == namespace.get("EXPECTED_STATUS", "optimal")
    report = result.certificate.verify()
    assert report, str(report)
    assert (tmp_path / "pictures" / f"{script.stem}.png").read_bytes().startswith(b"\x89PNG")
    assert without_numbers(listing(result)) in without_numbers(PAGE.read_text("utf-8"))


def without_numbers(text):
    """Their last digits vary with the machine, and so does where a line of them breaks."""
    return re.sub(r"(?:-?\d[\d.]*(?:e[-+]\d+)?|[\s,])+", " ", text)
