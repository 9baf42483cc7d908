"""What a subtree is read into: nodes, a complex pair of them, or numbers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arrays import dense, require_room
from ..graph.nodes import Kind, Nodes, Terms


class Complex(NamedTuple):
    real: Nodes
    imag: Nodes


Value = Any  # Nodes, Complex, or numbers


def varies(value: Value) -> bool:
    return type(value) is Nodes or type(value) is Complex


def parts(value: Value) -> tuple[Value, ...]:
    """The real part, and the imaginary part if there is one."""
    if isinstance(value, Complex):
        return tuple(value)
    return (value.real, value.imag) if not varies(value) and np.iscomplexobj(value) else (value,)


def linear(function: Callable[[Any], Any], value: Value) -> Value:
    return Complex(*map(function, value)) if isinstance(value, Complex) else function(value)


def conjugate(value: Value) -> Value:
    return Complex(value.real, -value.imag) if isinstance(value, Complex) else value


def squared(value: Value) -> Nodes:
    return value.real**2 + value.imag**2 if isinstance(value, Complex) else value**2


def modulus(value: Value) -> Nodes:
    return squared(value) ** 0.5 if isinstance(value, Complex) else value.apply(Kind.ABS)


def matmul(left: Value, right: Value) -> Nodes:
    if not varies(right) and right.ndim <= 2 and left.ids.ndim <= 2:
        flipped = matmul(right.T, left.at(left.ids.T))
        return flipped.at(flipped.ids.T)
    if not varies(left) and left.ndim <= 2 and right.ids.ndim <= 2:
        once = Terms.of_matrix(left.reshape(-1, len(right)), np.arange(len(right)))
        columns = right.ids.reshape(len(right), -1).T
        require_room(len(columns) * len(once.node))
        counts, weights = np.tile(once.counts, len(columns)), np.tile(once.weight, len(columns))
        terms = Terms.counted(counts, columns.take(once.node, axis=1).ravel(), weights)
        sums = right.graph.add(Kind.SUM, terms).ids.reshape(len(columns), -1).T
        return right.at(sums.reshape(left.shape[:-1] + right.ids.shape[1:]))
    left, right = (side if varies(side) else dense(side) for side in (left, right))
    dimensions = [(side.ids if varies(side) else side).ndim for side in (left, right)]
    if dimensions[1] == 1:
        return (left * right).reduce()
    terms_by_column = left[..., None] * (right if dimensions[0] == 1 else right[..., None, :, :])
    return terms_by_column.at(terms_by_column.ids.swapaxes(-1, -2)).reduce()
