"""Rewrites a CVXPY problem at random into the same mathematics, typed another way."""

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import MulExpression, multiply
from cvxpy.constraints import Equality, Inequality


def respell(problem, rng, decades=3, keeps_units=False):
    """Returns the new problem and the factor by which its optimum differs."""
    extra, memo = [], {}

    def rebuild(node):
        if id(node) not in memo:
            memo[id(node)] = (
                _variable(node, rng, 0 if keeps_units else decades, extra)
                if isinstance(node, cp.Variable)
                else _atom(node, rebuild, rng)
            )
        return memo[id(node)]

    factor = 10 ** rng.uniform(-decades, decades) * rng.choice([1, -1])
    sense = cp.Minimize if isinstance(problem.objective, cp.Minimize) == (factor > 0) else cp.Maximize
    objective = sense(factor * rebuild(problem.objective.expr))
    constraints = [new for old in problem.constraints for new in _constraint(old, rebuild, rng, decades)] + extra
    return cp.Problem(objective, [constraints[k] for k in rng.permutation(len(constraints))]), factor


def _variable(variable, rng, decades, extra):
    """Other units, or constraints in place of a sign attribute."""
    if type(variable) is not cp.Variable or not decades:
        return variable
    attributes = {
        name: value for name, value in variable.attributes.items() if value is not False and value is not None
    }
    if not set(attributes) <= {"nonneg", "pos"} or variable.ndim == 2:
        return cp.Variable(variable.shape, **attributes)
    if "nonneg" in attributes and rng.random() < 0.5:
        extra.append((new := cp.Variable(variable.shape)) >= 0)
    else:
        new = cp.Variable(variable.shape, **attributes)
    return 10 ** rng.uniform(-decades, decades) * new


def _atom(node, rebuild, rng):
    if not node.args:
        return node
    args = [rebuild(arg) for arg in node.args]
    if isinstance(node, AddExpression):  # reorder and reassociate
        first, *others = (args[k] for k in rng.permutation(len(args)))
        return first - sum((-arg for arg in others[1:]), -others[0]) if rng.random() < 0.5 else sum(others, first)
    if isinstance(node, MulExpression):
        args = [_as_parameter(arg, rng) for arg in args]
    return multiply(*args[::-1]) if isinstance(node, multiply) else node.copy(args)


def _as_parameter(node, rng):
    is_dense = isinstance(node, cp.Constant) and isinstance(node.value, np.ndarray | float)
    if is_dense and rng.random() < 0.3:
        return cp.Parameter(node.shape, value=node.value, complex=np.iscomplexobj(node.value))
    return node


def _constraint(constraint, rebuild, rng, decades):
    if not isinstance(constraint, Equality | Inequality):
        return [constraint.copy([rebuild(arg) for arg in constraint.args])]
    scale = 10 ** rng.uniform(-decades, decades)
    left, right = (scale * rebuild(arg) for arg in constraint.args)
    left, right = [(left, right), (left - right, 0), (-right, -left)][rng.integers(3)]
    if constraint.shape and constraint.size <= 25 and rng.random() < 0.4:
        pairs = [((left - right)[index], 0) for index in np.ndindex(constraint.shape)]
    else:
        pairs = [(left, right)]
    return [a == b if isinstance(constraint, Equality) else a <= b for a, b in pairs]
