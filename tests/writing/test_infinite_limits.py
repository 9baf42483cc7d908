"""An infinite limit binds nothing in the convex problem either."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

x = cp.Variable(2, name="x")
a = cp.Variable(2, pos=True, name="a")
CEILING = np.array([np.inf, 4.0])


@pytest.mark.parametrize("ceiling", [CEILING, cp.Parameter(2, name="ceiling", value=CEILING)])
@pytest.mark.parametrize(
    ("objective", "limited", "others", "least"),
    [
        ((x[0] + 1) / (x[1] + 2), x, [x >= 0, x >= -np.inf], 1 / 6),
        (a[0] / a[1] + 1 / a[0], a, [], 1),
        (x[0] - x[1], cp.sqrt(x), [], -16),
    ],
    ids=["ratio", "geometric", "domain"],
)
def test_the_convex_problem_and_its_code_give_the_optimum(objective, limited, others, least, ceiling):
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(objective), [limited <= ceiling, *others]))
    reformulation.convex.solve()
    assert reformulation.recover().value == pytest.approx(least, rel=1e-4)
    names = dict(reformulation.data)
    exec(reformulation.code(), names)
    assert names["value"] == pytest.approx(least, rel=1e-4)
