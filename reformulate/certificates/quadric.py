"""A quadratic function that stays factored: its matrix hides at rounding level what is 1e-8 in its factors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, dense, require_room, sparse
from ..compensated import accurate_affine
from .definite import accumulated
from .rounding import cancelled

# BLAS is faster than a sparse product once more than one entry in so many is stored.
DENSE_FROM = 20
MOST_SPARSE_ENTRIES = 30_000_000


@dataclass(frozen=True, eq=False)
class Factors:
    """The affine functions linear @ x + offset."""

    linear: Sparse
    offset: Array

    def __call__(self, x: Array) -> Array:
        """Each value is right to its own last bit, however much cancels."""
        return accurate_affine(self.offset, (self.linear, x)) if x.any() else self.offset

    def joined(self, other: "Factors") -> "Factors":
        linear = sp.vstack([self.linear, other.linear], format="csr")
        return Factors(linear, np.append(self.offset, other.offset))

    def rates(self, directions: Array) -> Array:
        """How fast each changes along each direction; zero where that is only rounding."""
        return cancelled(*self._product(directions))

    def along(self, basis: Array) -> tuple[Array, Array]:
        """linear @ basis, and how far each entry may be off."""
        product, size = self._product(basis)
        longest_row = int(np.diff(self.linear.indptr).max(initial=0))
        return product, accumulated(size, longest_row)

    def _product(self, columns: Array) -> tuple[Array, Array]:
        """linear @ columns, and the size of each entry."""
        require_room(len(self.offset) * columns.shape[1])
        return _times(self.linear, columns), _times(abs(self.linear), np.abs(columns))

    def restricted(self, origin: Array, basis: Array | None) -> "Factors":
        """As functions of y, at origin + basis @ y. What cancels is exactly zero, or it would pass for curvature."""
        size = abs(self.linear) @ np.abs(origin) + np.abs(self.offset)
        linear = self.linear if basis is None else sparse(self.rates(basis))
        return Factors(linear, cancelled(self(origin), size))

    @property
    def whole(self) -> Sparse:
        """The coefficients, with the offsets as the last column."""
        return sp.hstack([self.linear, sparse(self.offset[:, None])], format="csr")

    def homogeneous(self) -> "Factors":
        """With one more variable, which multiplies the offsets."""
        return Factors(self.whole, 0 * self.offset)


@dataclass(frozen=True, eq=False)
class Quadric:
    """The function Σ weight * left(x) * right(x), which is x'Ax + 2b'x + c."""

    left: Factors
    weight: Array
    right: Factors

    @classmethod
    def of_matrix(cls, A: Array) -> "Quadric":
        zeros = np.zeros(len(A))
        variables = Factors(sp.eye_array(len(A), format="csr"), zeros)
        images = Factors(sparse(A), zeros)
        return cls(variables, np.ones(len(A)), images)

    @property
    def order(self) -> int:
        return self.left.linear.shape[1]

    @property
    def is_curved(self) -> Array:
        """Which products have a variable in both factors."""
        return (np.diff(self.left.linear.indptr) > 0) & (np.diff(self.right.linear.indptr) > 0)

    def terms(self, x: Array) -> Array:
        return self.weight * self.left(x) * self.right(x)

    def plus(self, weight: float, other: "Quadric") -> "Quadric":
        weights = np.append(self.weight, weight * other.weight)
        return Quadric(self.left.joined(other.left), weights, self.right.joined(other.right))

    def scaled(self, weight: float) -> "Quadric":
        return Quadric(self.left, weight * self.weight, self.right)

    def _mapped(self, change: Callable[[Factors], Factors]) -> "Quadric":
        """With both sides changed. A sum of squares keeps one object for the two."""
        left = change(self.left)
        right = left if self.right is self.left else change(self.right)
        return Quadric(left, self.weight, right)

    def about(self, origin: Array) -> "Quadric":
        """As a function of the step from this origin."""
        return self._mapped(lambda side: Factors(side.linear, side(origin)))

    def restricted(self, origin: Array, basis: Array | None = None) -> "Quadric":
        return self._mapped(lambda side: side.restricted(origin, basis))

    def form_of(self, columns: Array) -> "Quadric":
        """The terms of degree two in these variables alone."""
        form = self._mapped(lambda side: Factors(side.linear[:, columns], 0 * side.offset))
        kept = form.is_curved
        curved = form._mapped(lambda side: Factors(side.linear[kept], side.offset[kept]))
        return replace(curved, weight=self.weight[kept])

    def homogeneous(self) -> "Quadric":
        """The form whose matrix is [A, b; b', c]."""
        return self._mapped(Factors.homogeneous)

    @cached_property
    def magnitudes(self) -> "Quadric":
        """The same with every sign positive: each of its coefficients is the size of this one's."""
        positive = self._mapped(lambda side: Factors(abs(side.linear), np.abs(side.offset)))
        return replace(positive, weight=np.abs(self.weight))

    @cached_property
    def A(self) -> Array:
        return _form(self.left.linear, self.weight, self.right.linear)

    @cached_property
    def _spread(self) -> Array:
        """How many entries each product adds to A."""
        return np.diff(self.left.linear.indptr) * np.diff(self.right.linear.indptr).astype(float)

    @property
    def is_sparse(self) -> bool:
        return bool(self._spread.sum() <= min(self.order**2 / DENSE_FROM, MOST_SPARSE_ENTRIES))

    @property
    def is_diagonal(self) -> bool:
        if self._spread.max(initial=0) > 1:
            return False
        return self.sparse_A.count_nonzero() == np.count_nonzero(self.sparse_A.diagonal())

    @cached_property
    def sparse_A(self) -> Sparse:
        half = sp.csr_array(self.left.linear.T * (self.weight / 2)) @ self.right.linear
        return sp.csr_array(half + half.T)

    @property
    def b(self) -> Array:
        from_left = self.left.linear.T @ (self.weight * self.right.offset)
        from_right = self.right.linear.T @ (self.weight * self.left.offset)
        return (from_left + from_right) / 2

    @property
    def c(self) -> float:
        return float(self.weight @ (self.left.offset * self.right.offset))

    @property
    def error(self) -> Array:
        """How far each entry of A may be off."""
        return accumulated(self.magnitudes.A, min(self._longest_columns))

    @property
    def _longest_columns(self) -> list[int]:
        """On each side, the most factors that share a variable."""
        return [int(np.bincount(side.linear.indices).max(initial=0)) for side in (self.left, self.right)]

    def sparse_expansion(self) -> "Expansion":
        """With sparse matrices."""
        count = max(self._longest_columns) + 2
        sizes = self.magnitudes
        return Expansion(self.sparse_A, self.b, accumulated(sizes.sparse_A, count), accumulated(sizes.b, count))

    def expansion(self, basis: Array | None = None) -> "Expansion":
        """As a function of y, at basis @ y. Where the basis makes A nearly diagonal, small eigenvalues are right."""
        count = len(self.weight)
        if basis is None:
            return Expansion(self.A, self.b, self.error, accumulated(self.magnitudes.b, count))
        left, left_error = _whole_along(self.left, basis)
        right, right_error = _whole_along(self.right, basis)
        weight = np.abs(self.weight)
        matrix = _form(left, self.weight, right)
        error = _form(left_error + accumulated(np.abs(left), count), weight, np.abs(right) + right_error)
        error += _form(np.abs(left), weight, right_error)
        return Expansion(matrix[:-1, :-1], matrix[-1, :-1], error[:-1, :-1], error[-1, :-1])

    def pull(self, directions: Array) -> tuple[Array, Array]:
        """[A; b'] @ directions, and the size of each entry. The factors are applied first, so nothing is squared."""
        total = np.zeros((self.order + 1, directions.shape[1]))
        size = np.zeros_like(total)
        for near, far in ((self.left, self.right), (self.right, self.left)):
            rates = self.weight[:, None] * near.rates(directions) / 2
            columns = far.whole.T
            total += _times(columns, rates)
            size += _times(abs(columns), np.abs(rates))
        return total, size

    def slopes(self, directions: Array) -> Array:
        """b @ directions, with zero for what is only rounding."""
        if not directions.size:
            return np.zeros(0)
        return cancelled(*self.pull(directions))[-1]

    def is_flat_along(self, directions: Array) -> bool:
        """Whether no move in these directions changes the function, anywhere."""
        if not directions.size:
            return True
        return not cancelled(*self.pull(directions)).any()


@dataclass(frozen=True, eq=False)
class Expansion:
    """The function y'Ay + 2b'y, with how far each coefficient may be off."""

    A: Array
    b: Array
    A_error: Array
    b_error: Array

    def plus(self, weight: float, other: "Expansion") -> "Expansion":
        A_error = self.A_error + abs(weight) * other.A_error
        b_error = self.b_error + abs(weight) * other.b_error
        return Expansion(self.A + weight * other.A, self.b + weight * other.b, A_error, b_error)

    def of(self, chosen: Array) -> "Expansion":
        """With the other variables held at zero."""
        block = np.ix_(chosen, chosen)
        return Expansion(self.A[block], self.b[chosen], self.A_error[block], self.b_error[chosen])


@dataclass(frozen=True, eq=False)
class Directions:
    """One direction for each `free` variable, which moves that one by 1 and no other free one."""

    free: Array
    basis: Array

    @classmethod
    def none(cls, order: int) -> "Directions":
        return cls(np.zeros(0, int), np.zeros((order, 0)))

    @property
    def others(self) -> Array:
        return np.setdiff1d(np.arange(len(self.basis)), self.free)

    def embedded(self, steps: Array) -> Array:
        """Steps of the other variables, as steps of all."""
        whole = np.zeros((len(self.basis), len(self.others)))
        whole[self.others] = steps
        return whole

    def across(self, function: Quadric, basis: Array | None) -> Expansion:
        """The function of the other variables, or of a square basis for them."""
        if basis is not None:
            return function.expansion(self.embedded(basis))
        whole = function.expansion()
        return whole.of(self.others) if len(self.free) else whole


def _whole_along(side: Factors, basis: Array) -> tuple[Array, Array]:
    """The coefficients along the basis with the offsets, which are exact, as the last column; and their errors."""
    linear, error = side.along(basis)
    return np.column_stack([linear, side.offset]), np.pad(error, ((0, 0), (0, 1)))


def _form(left: Sparse | Array, weight: Array, right: Sparse | Array) -> Array:
    """The symmetric part of left' diag(weight) right."""
    weighted = dense(left).T * weight if _is_full(left) else sp.csr_array(left.T * weight)
    matrix = _times(weighted, right)
    return (matrix + matrix.T) / 2


def _times(left: Sparse | Array, right: Sparse | Array) -> Array:
    if _is_full(left):
        left = dense(left)
    if _is_full(right):
        right = dense(right)
    return dense(left @ right)


def _is_full(matrix: Sparse | Array) -> bool:
    """Whether BLAS would be faster with it."""
    if not sp.issparse(matrix):
        return True
    rows, columns = matrix.shape
    return DENSE_FROM * matrix.size > rows * columns
