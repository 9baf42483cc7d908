"""What the library raises and warns."""

import cvxpy as cp


class NoReformulation(Exception):
    """No chain of transforms leads from the problem to one that can be solved."""


class SolverFailure(NoReformulation, cp.SolverError):
    """There was a plan, but solving gave neither a checked point nor a bound."""


class GapWarning(UserWarning):
    """The answer is not proved optimal."""
