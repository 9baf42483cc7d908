"""A fresh interpreter that imports the library, against one that imports only CVXPY."""

import subprocess
import sys

import numpy as np

from .race import Race, race


def _run(code: str) -> None:
    subprocess.run([sys.executable, "-c", code], check=True)


@race
def importing(rng: np.random.Generator) -> Race:
    ours, theirs = (lambda: _run("from reformulate import reformulate")), (lambda: _run("import cvxpy"))
    return Race("importing the library", "importing CVXPY", 1.1, ours, theirs, repeats=15)
