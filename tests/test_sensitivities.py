"""Multipliers through chains of transforms, against finite differences; and what a notebook shows."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf


def ratio(level):
    x = cp.Variable(2, nonneg=True)
    return cp.Maximize((3 * x[0] + x[1] + 1) / (x[0] + 2 * x[1] + 2)), [x[0] + x[1] <= level]


def geometric(level):
    x = cp.Variable(2, pos=True)
    return cp.Minimize(3e4 / (x[0] * x[1])), [x[0] + 2e3 * x[1] ** 2 <= level, x[0] <= 50]


def sphere(level):
    x = cp.Variable(3)
    return cp.Minimize(cp.quad_form(x, np.diag([-1.0, 2, 3])) + cp.sum(x)), [cp.sum_squares(x) == level]


def kinked_ratio(level):
    x = cp.Variable(2)
    return cp.Minimize((cp.norm1(x) + cp.max(x) + 1) / (x[0] + 0.1 * x[1])), [x[0] + 0.1 * x[1] >= 0.5, x[0] <= level]


def polynomial(level):
    x = cp.Variable(2, bounds=[-3, 3])
    return cp.Minimize(x[0] ** 4 - x[0] * x[1] - x[1] ** 2), [x[1] ** 2 + x[0] <= level]


@pytest.mark.parametrize("build", [ratio, geometric, sphere, kinked_ratio, polynomial])
def test_a_multiplier_is_the_rate_at_which_the_optimum_improves(build):
    def solved(level):
        objective, constraints = build(level)
        value = rf.reformulate(cp.Problem(objective, constraints)).solve().value
        return value * (1 if isinstance(objective, cp.Minimize) else -1), constraints

    rate = (solved(1.99)[0] - solved(2.01)[0]) / 0.02
    multipliers = sorted((float(limit.dual_value) for limit in solved(2)[1]), key=abs)
    assert multipliers == pytest.approx([0] * (len(multipliers) - 1) + [rate], rel=2e-3)


def test_there_is_no_multiplier_at_a_cusp():
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(x - x**4), [x**2 <= 0])
    assert rf.reformulate(problem).solve().status == "optimal"
    assert problem.constraints[0].dual_value is None


def test_the_report_of_a_local_solution_gives_its_stationarity():
    rng, beta = np.random.default_rng(0), cp.Variable(8)
    X, y = rng.normal(size=(6, 8)), rng.normal(size=6)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(y - X @ beta) + cp.sum(cp.abs(beta) ** 0.5)))
    with pytest.warns(rf.GapWarning):
        certificate = rf.reformulate(problem, ["local_search"]).solve().certificate
    assert 0 < np.count_nonzero(beta.value) < 8
    assert certificate.stationarity < 1e-3
    assert "stationarity residual" in str(certificate.verify())


def test_names_stay_text_in_html():
    x = cp.Variable(name="<i>x")
    reformulation = rf.reformulate(cp.Problem(cp.Minimize((x + 2) / x), [x >= 1, x <= 2]))
    result = reformulation.solve()
    pages = [each._repr_html_() for each in (reformulation, result, result.certificate.verify())]
    assert "&lt;i&gt;x" in pages[0]
    assert "optimal" in pages[1]
    assert not any("<i>" in page for page in pages)
