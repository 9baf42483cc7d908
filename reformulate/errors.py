"""What the library raises and warns."""

from collections.abc import Iterator
from contextlib import contextmanager

import cvxpy as cp


class NoReformulation(Exception):
    """No chain of transforms leads from the problem to one that can be solved."""


class SolverFailure(NoReformulation, cp.SolverError):
    """There was a plan, but solving gave neither a checked point nor a bound."""


class UnfitSolver(ValueError, cp.SolverError):
    """The named solver is not installed, or cannot take this problem. A `solver_path` then goes on to the next."""


class GapWarning(UserWarning):
    """The answer is not proved optimal."""


class TooLarge(NoReformulation):
    """The work would pass a limit on size or on nesting."""


@contextmanager
def within_limits() -> Iterator[None]:
    """Python's own limits, as refusals."""
    try:
        yield
    except RecursionError:
        raise TooLarge("The problem's expressions are nested too deeply for Python's stack.") from None
    except MemoryError as error:
        raise TooLarge(f"The problem is too large for this machine's memory. {error}") from None
