"""Expressions that stand for problems of their own, where they nest, conflict or are asked for a value."""

import pickle

import cvxpy as cp
import pytest
from cvxpy.constraints import PowCone3DApprox
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import partial_optimize
from cvxpy.transforms.suppfunc import SuppFunc

import reformulate as rf

x, y, z = (cp.Variable(name=name) for name in "xyz")


def half_square():
    """x**2 / 2"""
    return partial_optimize(cp.Problem(cp.Minimize(cp.square(x - y) + cp.square(y))), opt_vars=[y])


def magnitude():
    """abs(x)"""
    return SuppFunc(y, [cp.abs(y) <= 1])(x)


@pytest.mark.parametrize("roles", [{"opt_vars": [x]}, {"dont_opt_vars": [z]}])
def test_each_copy_of_a_nested_problem_optimises_for_itself(roles):
    inner = half_square()
    near, far = (partial_optimize(cp.Problem(cp.Minimize(inner), [x >= k * z]), **roles) for k in (1, 2))
    both = partial_optimize(cp.Problem(cp.Minimize(near + far), [z >= 2]), dont_opt_vars=[])
    side_by_side = cp.Problem(cp.Minimize(near + far + inner), [z >= 2, x <= -2])
    assert side_by_side.solve(method="reformulate") == pytest.approx(2 + 8 + 2)
    assert cp.Problem(cp.Minimize(both)).solve(method="reformulate") == pytest.approx(2 + 8)


@pytest.mark.parametrize(
    "limit",
    [half_square() <= 1, magnitude() <= 1, indicator([x <= 1]) <= 0, PowCone3DApprox(1, 1, x, 0.5)],
    ids=["partial_optimize", "suppfunc", "indicator", "approximate cone"],
)
def test_a_conflict_holds_the_users_own_constraints(limit):
    floor = cp.Parameter(value=3.0)
    problem = cp.Problem(cp.Minimize(z), [z >= 0, limit, x >= floor])
    for result in (rf.reformulate(problem).solve(), *rf.sweep(problem, {floor: [3.0]})):
        assert len(pickle.loads(pickle.dumps(result)).conflict) == 2
        assert list(map(id, result.conflict)) == list(map(id, problem.constraints[1:]))
        assert "conflict" in str(result)


@pytest.mark.parametrize("inner", [half_square(), magnitude(), indicator([x >= 0])])
def test_an_inner_problem_is_refused_where_its_value_would_be_needed(inner):
    result = rf.reformulate(cp.Problem(cp.Minimize(x + inner), [x >= 1])).solve()
    with pytest.raises(TypeError, match="a solve of its own"):
        result[x + inner]
    scale = cp.Variable(nonneg=True)
    with pytest.raises(rf.NoReformulation, match="inside a perspective"):
        rf.reformulate(cp.Problem(cp.Minimize(cp.perspective(x + inner, scale)), [scale == 2]))
