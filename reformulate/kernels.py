"""Loops that NumPy cannot vectorise. numba takes a second to import, so nothing imports it until a kernel runs."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first call. Modules that use this are imported inside the function that needs them."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, forceinline=True)(function))
    except RuntimeError:  # nowhere to write the cache
        return cast(Function, numba.njit(nogil=True, forceinline=True)(function))
