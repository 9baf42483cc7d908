"""Restates a CVXPY problem in numbers of very different sizes. Its optimum changes only by a known factor."""

import warnings
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

import reformulate as rf

HUGE = 2.0**40


@dataclass
class Restated:
    problem: cp.Problem
    factor: float
    meanings: dict  # each of the original's variables in the new ones
    accuracy: float = 5e-6  # relative, of the optimum
    miss: float = 1e-7  # of a constraint


def powers_of_two(rng, shape=()):
    return 2.0 ** rng.integers(-30, 31, shape)


def _attributes(variable):
    return {name: value for name, value in variable.attributes.items() if value is not False and value is not None}


def _is_movable(variable):
    return type(variable) is cp.Variable and set(_attributes(variable)) <= {"nonneg", "pos", "complex"}


def _restated(problem, meanings, factor=1.0, reword=lambda left, right: (left, right), added=()):
    copies = {id(old): new for old, new in meanings.items()}

    def rebuild(node):
        if id(node) not in copies:
            copies[id(node)] = node.copy([rebuild(arg) for arg in node.args]) if node.args else node
        return copies[id(node)]

    def constraint(old):
        if not isinstance(old, Equality | Inequality):
            return old.copy([rebuild(arg) for arg in old.args])
        left, right = reword(*(rebuild(arg) + np.zeros(old.shape) for arg in old.args))
        return left == right if isinstance(old, Equality) else left <= right

    objective = type(problem.objective)(factor * rebuild(problem.objective.expr))
    return Restated(cp.Problem(objective, [*map(constraint, problem.constraints), *added]), factor, meanings)


def in_units_of_their_own(problem, rng):
    """Each entry of each variable and constraint, and the objective, times a power of two, which is exact."""
    meanings = {}
    for old in problem.variables():
        if _is_movable(old):
            meanings[old] = cp.multiply(powers_of_two(rng, old.shape), cp.Variable(old.shape, **_attributes(old)))
        elif set(_attributes(old)) in ({"symmetric"}, {"PSD"}):
            units = 2.0 ** rng.integers(-15, 16, old.shape[0])
            meanings[old] = cp.multiply(np.outer(units, units), cp.Variable(old.shape, **_attributes(old)))

    def reword(left, right):
        units = powers_of_two(rng, left.shape)
        return cp.multiply(units, left), cp.multiply(units, right)

    return _restated(problem, meanings, float(powers_of_two(rng)), reword)


def _far_from_the_origin(problem, rng, distance):
    meanings, signs = {}, []
    for old in problem.variables():
        if _is_movable(old) or set(_attributes(old)) == {"integer"}:
            kept = {name: value for name, value in _attributes(old).items() if name in ("complex", "integer")}
            meanings[old] = cp.Variable(old.shape, **kept) - np.round(distance * rng.uniform(1, 2, old.shape))
            signs += [meanings[old] >= 0] if old.is_nonneg() else []
    # A point out there is only known to its last bits. A few dozen of those add up, and a root magnifies them.
    blur = 100 * np.spacing(distance)
    return replace(_restated(problem, meanings, added=signs), accuracy=5e-6 + blur, miss=np.sqrt(blur))


def a_million_away(problem, rng):
    return _far_from_the_origin(problem, rng, 1e6)


def a_billion_away(problem, rng):
    return _far_from_the_origin(problem, rng, 1e9)


def beside_a_huge_entry(problem, rng):
    """One more entry, of about 1e12, in each vector variable and each elementwise constraint."""
    meanings, huge = {}, []
    for old in problem.variables():
        if _is_movable(old) and old.ndim < 2 and old.is_real():
            longer = cp.Variable(old.size + 1, **_attributes(old))
            meanings[old] = cp.reshape(longer[:-1], old.shape, order="C")
            huge.append(longer[-1])

    def reword(left, right):
        last = huge[0] if huge else HUGE
        return cp.hstack([cp.vec(left, order="C"), last]), cp.hstack([cp.vec(right, order="C"), HUGE])

    return _restated(problem, meanings, reword=reword, added=[entry == HUGE for entry in huge])


RESTATEMENTS = [in_units_of_their_own, a_million_away, a_billion_away, beside_a_huge_entry]


def quietly_solved(problem, time_limit, **options):
    """The result, or None after a refusal."""
    try:
        with warnings.catch_warnings(action="ignore", category=rf.GapWarning):
            return rf.reformulate(problem).solve(time_limit=time_limit, **options)
    except rf.NoReformulation:
        return None


def assert_feasible_in(original, restated):
    """The restated problem's point, in the original's own moderate numbers."""
    for old, meaning in restated.meanings.items():
        old.save_value(np.asarray(meaning.value))
    for constraint in original.constraints:
        size = max(1.0, *(np.abs(side.value).max() for side in constraint.args))
        assert np.max(constraint.violation()) <= restated.miss * size
