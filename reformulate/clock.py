"""The deadline of the solve, as a transform sees it: a transform takes only a model, so the planner sets this."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf

_deadline = ContextVar("deadline", default=inf)


class OutOfTime(Exception):
    """Planning has passed its deadline. What was cut short is neither a step nor a refusal."""


@contextmanager
def planning_until(deadline: float) -> Iterator[None]:
    earlier = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(earlier)


def planning_deadline() -> float:
    return _deadline.get()


def check_clock() -> None:
    """For a transform to call between trials, and after a solve that the deadline may have cut short."""
    if time.monotonic() > _deadline.get():
        raise OutOfTime
