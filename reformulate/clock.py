"""The deadline of the solve, for code that is handed no `Context`: a transform, or a loop deep within a program."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf

_deadline = ContextVar("deadline", default=inf)


class OutOfTime(Exception):
    """The deadline has passed. What was cut short is neither an answer nor a refusal."""


@contextmanager
def interrupting_at(deadline: float) -> Iterator[None]:
    earlier = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(earlier)


def current_deadline() -> float:
    return _deadline.get()


def check_clock() -> None:
    """To be called between trials, and after a solve that the deadline may have cut short."""
    if time.monotonic() > _deadline.get():
        raise OutOfTime
