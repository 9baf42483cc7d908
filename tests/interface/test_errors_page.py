"""Each spelling that docs/errors.md recommends gives the optimum that was worked out by hand."""

import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

PAGE = Path(__file__).parents[2] / "docs/errors.md"
SPELLINGS = re.findall(r"^\| `.* \| .* \| `([^`]*)`.*\|$", PAGE.read_text("utf-8"), re.MULTILINE)

# For each spelling, a cost and constraints in which it stands as `it`, and the least cost.
USES = {
    "t >= 0.1": ("t, [it]", 0.1),
    "cp.abs(t) >= 0.1": ("cp.abs(t - 0.02), [it]", 0.08),
    "[0 <= t, t <= 1]": ("-t, it", -1),
    "cp.FiniteSet(t, [1, 2, 5])": ("cp.abs(t - 2.5), [it]", 0.5),
    "rf.either(t <= -1, t >= 2)": ("cp.abs(t - 0.2), [it]", 1.2),
    "cp.pos(t)": ("-it, []", -3),
    "5 * rf.nonzero(t)": ("it - 2 * t, []", -1),
    "z * s + (1 - z) * t": ("it, [s >= 1]", -2),
    "rf.implies(z, t <= 1)": ("-t - 3 * z, [it]", -4),
    "cp.sum(rf.holds(x >= 1))": ("-it, [cp.sum(x) <= 0]", -2),
    "rf.interp(t, [0, 1, 2], [1, -1, 3])": ("it, []", -1),
    "y * z": ("y + z - 3 * it, []", -1),
    "cp.maximum(y, z)": ("y + z - 3 * it, []", -2),
    "k == 2 * m": ("-k, [it, k <= 7]", -6),
    "a @ x": ("it, []", -12),
    "cp.multiply(a, x)": ("-cp.max(it), []", -9),
    "cp.exp(t)": ("it, []", np.exp(-2)),
    "cp.norm(x)": ("it, [cp.sum(x) == 3]", np.sqrt(3)),
    "cp.norm(cp.hstack([s, t]))": ("it, [s + t == 2]", np.sqrt(2)),
    "cp.minimum(s, t)": ("it, [s + t == 2]", -1),
    "cp.maximum(t, 0)": ("2 * it - t + 1, []", 1),
    "rf.card(x)": ("it, [a @ x >= 10]", 2),
    "a @ rf.inv(X) @ a": ("it, [X << 2 * np.eye(3)]", 7),
    "cp.trace(rf.inv(X))": ("it, [cp.trace(X) <= 6]", 1.5),
    "rf.det(X)": ("-it, [cp.trace(X) <= 6]", -8),
    "X @ (np.diag(a) @ X)": ("-cp.trace(X), [it << np.diag(a**3)]", -6),
    "cp.log(t) / np.log(10)": ("-it, []", -np.log10(3)),
    "cp.nlp.tanh(t)": ("it, []", np.tanh(-2)),
    "cp.exp(s * cp.log(t))": ("it, [s >= 2, t >= 1.5]", 2.25),
}


def test_every_use_is_on_the_page():
    assert sorted(SPELLINGS) == sorted(USES)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_spelling_works(spelling):
    names = {"cp": cp, "np": np, "rf": rf, "a": np.array([1.0, 2.0, 3.0])}
    names |= {name: cp.Variable(bounds=[-2, 3]) for name in "st"}
    names |= {name: cp.Variable(boolean=True) for name in "yz"}
    names |= {name: cp.Variable(integer=True) for name in "km"}
    names |= {"x": cp.Variable(3, bounds=[-2, 3]), "X": cp.Variable((3, 3), PSD=True)}
    names["it"] = eval(spelling, names)
    use, least = USES[spelling]
    cost, constraints = eval(use, names)
    result = rf.reformulate(cp.Problem(cp.Minimize(cost), constraints)).solve(time_limit=20)
    assert (result.status, result.value) == ("optimal", pytest.approx(least, rel=1e-5))
