"""Values that are worked out when they are first read. Checked multipliers can cost more than the solve."""

from collections.abc import Callable
from typing import Any, SupportsIndex

import cvxpy as cp


def defer(variable: cp.Variable, value: Callable[[], Any]) -> None:
    """The variable stays the same object. Once its value is read or written, it is a plain one again."""
    variable.save_value(None)  # which ends any earlier wait
    variable._pending = value
    variable.__class__ = _Deferred


class _Deferred(cp.Variable):
    _pending: Callable[[], Any]

    @property
    def _value(self) -> Any:
        value = self._pending()
        self._value = value
        return value

    @_value.setter
    def _value(self, value: Any) -> None:
        del self._pending
        self.__class__ = cp.Variable
        self._value = value

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A copy or a pickle takes the value."""
        self._value = self._value
        return self.__reduce_ex__(protocol)
