"""What a subtree is read into: nodes, a complex pair of them, or numbers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..arrays import dense, require_room
from ..certificates.rounding import rounding
from ..graph.nodes import ZERO, Kind, Nodes, Terms
from ..graph.normal import simplify

SMALLEST_SPARSE = 400  # entries


class Complex(NamedTuple):
    real: Nodes
    imag: Nodes


Value = Any  # Nodes, Complex, or numbers


def varies(value: Value) -> bool:
    return type(value) is Nodes or type(value) is Complex


def shape_of(part: Value) -> tuple[int, ...]:
    return part.ids.shape if varies(part) else part.shape


def densified(value: Value) -> Value:
    return value if varies(value) else dense(value)


def parts(value: Value) -> tuple[Value, ...]:
    """The real part, and the imaginary part if there is one."""
    if isinstance(value, Complex):
        return tuple(value)
    return (value.real, value.imag) if not varies(value) and np.iscomplexobj(value) else (value,)


def without_noise(value: Complex) -> Complex:
    """For an equation: zero in place of each imaginary part that is, term by term, rounding beside its real part.

    In trace(A @ X) == 1 with A = U @ B @ U.H, that noise would be a constraint. Leaving it out only relaxes.
    """
    real, imag = (simplify(part.reshape(-1)).terms() for part in value)
    columns = value.real.graph.distinct(np.append(real.node, imag.node))
    excess = abs(imag.matrix(columns)) - rounding(1.0) * abs(real.matrix(columns))
    is_meant = (excess > 0).sum(axis=1) > 0
    kept = np.where(is_meant.reshape(value.imag.ids.shape), value.imag.ids, ZERO)
    return Complex(value.real, value.imag.at(kept))


def linear(function: Callable[[Any], Any], value: Value) -> Value:
    return Complex(*map(function, value)) if isinstance(value, Complex) else function(value)


def conjugate(value: Value) -> Value:
    return Complex(value.real, -value.imag) if isinstance(value, Complex) else value


def squared(value: Value) -> Nodes:
    return value.real**2 + value.imag**2 if isinstance(value, Complex) else value**2


def modulus(value: Value) -> Nodes:
    return squared(value) ** 0.5 if isinstance(value, Complex) else value.apply(Kind.ABS)


def matmul(left: Value, right: Value) -> Nodes:
    """The matrix product of real operands, of which at least one varies."""
    is_stack = len(shape_of(left)) > 2 or len(shape_of(right)) > 2
    if is_mostly_zero(left) and varies(right) and right.ids.ndim == 1:
        row, column = np.nonzero(left.ids)
        return (left[row, column] * right[column]).totals(row, len(left))
    if is_stack or (varies(left) and varies(right)):
        return _by_entries(densified(left), densified(right))
    if varies(right):
        return _matrix_times(left, right)
    return _transposed(_matrix_times(right.T, _transposed(left)))


def is_mostly_zero(value: Value) -> bool:
    """Whether it is a large matrix of nodes, such as diag(x), whose zeros are worth leaving out of a product."""
    if type(value) is not Nodes or value.ids.ndim != 2 or value.ids.size < SMALLEST_SPARSE:
        return False
    return bool(4 * np.count_nonzero(value.ids) < value.ids.size)


def _transposed(nodes: Nodes) -> Nodes:
    return nodes.at(nodes.ids.T)


def _matrix_times(matrix: Any, nodes: Nodes) -> Nodes:
    """The sums for one column are laid out once, and repeated for the others."""
    if is_mostly_zero(nodes) and matrix.ndim == 2:
        return _matrix_times_few(matrix, nodes)
    pattern = Terms.of_matrix(matrix.reshape(-1, len(nodes)), np.arange(len(nodes)))
    columns = nodes.ids.reshape(len(nodes), -1).T
    require_room(len(columns) * len(pattern.node))
    counts = np.tile(pattern.counts, len(columns))
    weights = np.tile(pattern.weight, len(columns))
    terms = Terms.counted(counts, columns.take(pattern.node, axis=1).ravel(), weights)
    sums = nodes.graph.add(Kind.SUM, terms).ids.reshape(len(columns), -1).T
    return nodes.at(sums.reshape(matrix.shape[:-1] + nodes.ids.shape[1:]))


def _matrix_times_few(matrix: Any, nodes: Nodes) -> Nodes:
    """Each entry that is not zero meets one column of the matrix."""
    height, width = matrix.shape[0], nodes.ids.shape[1]
    inner, column = np.nonzero(nodes.ids)
    by_columns = sp.csc_array(matrix)
    require_room(int(np.diff(by_columns.indptr)[inner].sum()))
    met = by_columns[:, inner].tocoo()
    place = met.row.astype(int) * width + column[met.col]
    order = np.argsort(place, kind="stable")
    addends = nodes[inner, column][met.col[order]]
    return addends.totals(place[order], height * width, met.data[order]).reshape(height, width)


def _by_entries(left: Value, right: Value) -> Nodes:
    if len(shape_of(right)) == 1:
        return (left * right).reduce()
    terms_by_column = left[..., None] * (right if len(shape_of(left)) == 1 else right[..., None, :, :])
    return terms_by_column.at(terms_by_column.ids.swapaxes(-1, -2)).reduce()
