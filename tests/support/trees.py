"""Random expression trees, each with a NumPy twin that knows nothing of the library."""

import cvxpy as cp
import numpy as np
from scipy.special import entr


def _guarded(function, domain):
    return lambda a: np.where(domain(a), function(a), np.nan)


UNARY = [
    (cp.square, np.square),
    (cp.abs, np.abs),
    (cp.pos, lambda a: np.maximum(a, 0)),
    (cp.sqrt, np.sqrt),
    (cp.exp, np.exp),
    (cp.log, _guarded(np.log, lambda a: a > 0)),
    (cp.inv_pos, _guarded(np.reciprocal, lambda a: a > 0)),
    (cp.entr, _guarded(entr, lambda a: a >= 0)),
    (cp.logistic, lambda a: np.logaddexp(0, a)),
    (lambda a: a**1.5, lambda a: a**1.5),
    (lambda a: a**4, lambda a: a**4),
    (lambda a: -a, np.negative),
    (lambda a: 1 / a, _guarded(np.reciprocal, lambda a: a != 0)),
]
BINARY = [
    (lambda a, b: a + b, np.add),
    (lambda a, b: a - b, np.subtract),
    (cp.multiply, np.multiply),
    (lambda a, b: a / b, lambda a, b: np.where(b != 0, a / b, np.nan)),
    (cp.maximum, np.maximum),
    (cp.minimum, np.minimum),
    (lambda a, b: cp.norm(cp.hstack([a, b])), np.hypot),
    (lambda a, b: cp.log_sum_exp(cp.hstack([a, b])), np.logaddexp),
    (lambda a, b: cp.geo_mean(cp.hstack([a, b])), lambda a, b: np.sqrt(a) * np.sqrt(b)),
]


def tree(rng, x, depth):
    """(expression in the vector x, function of an array with one row for each entry of x)."""
    if depth == 0 or rng.random() < 0.15:
        slope = np.round(rng.normal(size=x.size), 1) * (rng.random(x.size) < 0.6)
        slope[rng.integers(x.size)], shift = rng.choice([1.0, 1.0, 2.0, -1.0]), rng.choice([0.0, 0.0, 1.0, 3.0])
        return slope @ x + shift, lambda points: slope @ points + shift
    is_unary = rng.random() < 0.5
    ours, twin = UNARY[rng.integers(len(UNARY))] if is_unary else BINARY[rng.integers(len(BINARY))]
    expressions, functions = zip(*(tree(rng, x, depth - 1) for _ in range(1 if is_unary else 2)))
    return ours(*expressions), lambda points: twin(*(function(points) for function in functions))


def boxed_problem(rng):
    """A random problem over a box, and the least cost on a grid over that box."""
    n = int(rng.integers(1, 4))
    x, low = cp.Variable(n, name="x"), rng.choice([-2.0, 0.0, 0.5], n)
    points = np.stack(np.meshgrid(*(np.linspace(a, a + 3, 201 if n < 3 else 41) for a in low))).reshape(n, -1)
    objective, cost = tree(rng, x, int(rng.integers(1, 4)))
    constraints = [x >= low, x <= low + 3]
    with np.errstate(all="ignore"):
        costs = cost(points)
        if rng.random() < 0.6:
            limited, level = tree(rng, x, int(rng.integers(1, 3)))
            limit = (
                float(np.round(np.nan_to_num(level(points)[rng.integers(len(costs))], posinf=1, neginf=1), 2)) + 0.013
            )
            constraints.append(limited <= limit)
            costs = np.where(level(points) <= limit, costs, np.nan)
    return cp.Problem(cp.Minimize(objective), constraints), np.min(costs, where=np.isfinite(costs), initial=np.inf)
