"""Finds the convex problem hidden in a nonconvex CVXPY model, solves it and certifies the answer."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import cvxpy as cp

if TYPE_CHECKING:
    from .names import *  # noqa: F403
    from .reformulation import Reformulation


def reformulate(problem: cp.Problem, transforms: Iterable[str] | None = None) -> "Reformulation":
    """Plan how to solve a problem to global optimality. Nothing in `problem` changes.

    `transforms` limits the plan to those names in `registry`. Raises `NoReformulation` where no plan exists.
    Planning that takes more than a moment is left to `solve`, which may then raise that instead.
    """
    from .reformulation import Reformulation
    from .transforms.registry import chosen_transforms

    if not isinstance(problem, cp.Problem):
        raise TypeError(f"reformulate needs a cvxpy.Problem, not {type(problem).__name__}.")
    return Reformulation(problem, chosen_transforms(transforms))


def _solve_method(problem: cp.Problem, *args: Any, transforms: Iterable[str] | None = None, **options: Any) -> float:
    return reformulate(problem, transforms).solve(*args, **options).value


cp.Problem.register_solve("reformulate", _solve_method)


def __getattr__(name: str) -> Any:
    """The other public names, which load on first use so that importing the library costs next to nothing."""
    names = import_module(".names", __name__)
    if name == "__all__":
        return [*names.__all__, "reformulate"]
    if name not in names.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(names, name)


def __dir__() -> list[str]:
    return __getattr__("__all__")
