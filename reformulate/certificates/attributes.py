"""What a variable's attributes ask of its entries."""

from collections.abc import Mapping

import cvxpy as cp
import numpy as np

from ..arrays import Array, dense
from .evaluation import Evaluation


def entries(variable: cp.Variable, attribute: str) -> Array:
    """Which entries of a variable have an attribute that can be given for only some; one answer if it is for all."""
    given = variable.attributes[attribute]
    if isinstance(given, bool):
        return np.array(given)
    index = variable.sparse_idx if attribute == "sparsity" else variable._discrete_numpy_index(given)
    has_it = np.zeros(max(variable.shape, (1,)), bool)
    has_it[index] = True
    return has_it.reshape(variable.shape)


def free_entries(variable: cp.Variable) -> Array:
    """Which entries the `diag` and `sparsity` attributes leave free to be nonzero."""
    if variable.attributes["diag"]:
        return np.broadcast_to(np.eye(variable.shape[-1], dtype=bool), variable.shape)
    if variable.sparse_idx is not None:
        return entries(variable, "sparsity")
    return np.ones(variable.shape, bool)


def is_mirrored(variable: cp.Variable) -> bool:
    return any(variable.attributes[name] for name in ("symmetric", "hermitian", "PSD", "NSD"))


def limits(variable: cp.Variable, parameters: Mapping[int, Array]) -> tuple[Array, Array]:
    """The lower and upper limits that a variable's attributes set. They broadcast to its shape."""
    attributes = variable.attributes
    is_boolean = entries(variable, "boolean")
    is_nonneg = is_boolean | attributes["nonneg"] | attributes["pos"]
    ceiling = 0.0 if attributes["nonpos"] or attributes["neg"] else np.inf
    low, high = variable.bounds or (-np.inf, np.inf)
    lower = np.maximum(_number(low, parameters), np.where(is_nonneg, 0.0, -np.inf))
    upper = np.minimum(_number(high, parameters), np.where(is_boolean, 1.0, ceiling))
    return lower, upper


def _number(bound: cp.Expression | Array | float, parameters: Mapping[int, Array]) -> Array:
    return Evaluation(parameters).value(bound) if isinstance(bound, cp.Expression) else dense(bound)


def fits_exactly(variable: cp.Variable, value: Array, parameters: Mapping[int, Array]) -> bool:
    """Whether a value has every attribute but `PSD` and `NSD`, which hold only to rounding."""
    if np.shape(value) != variable.shape:
        return False
    lower, upper = limits(variable, parameters)
    is_integer = entries(variable, "boolean") | entries(variable, "integer")
    return bool(
        np.all((lower <= value.real) & (value.real <= upper))
        and not (is_integer.any() and np.any(is_integer & (value != np.round(value))))
        and not np.any(value[~free_entries(variable)])
        and (variable.is_complex() or not np.iscomplexobj(value))
        and not (variable.attributes["imag"] and np.any(value.real))
        and (not is_mirrored(variable) or np.array_equal(value, _mirror_image(variable, value)))
    )


def _mirror_image(variable: cp.Variable, value: Array) -> Array:
    transposed = value.swapaxes(-1, -2)
    return transposed if variable.attributes["symmetric"] else transposed.conj()
