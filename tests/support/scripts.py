"""Runs what the library writes, with CVXPY alone."""

import builtins
import re
import warnings

ALLOWED = {"cvxpy", "numpy", "scipy"}


def _only_allowed(name, *args, **options):
    assert name.split(".")[0] in ALLOWED
    return builtins.__import__(name, *args, **options)


def run_script(reformulation):
    space = dict(reformulation.data)
    assert not any(map(callable, space.values()))
    space["__builtins__"] = vars(builtins) | {"__import__": _only_allowed}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        warnings.filterwarnings("ignore", category=RuntimeWarning)  # an optimum at infinity divides by zero
        exec(reformulation.code(), space)
    return space


def solve_convex(reformulation):
    """With the solver that the script names."""
    solver = re.findall(r"solver=cp\.(\w+)", reformulation.code())[-1]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        return reformulation.convex.solve(solver=solver)
