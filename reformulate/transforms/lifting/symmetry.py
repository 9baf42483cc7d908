"""Lays the variables out as a factor F, such that each form's terms of degree two are linear in F Fᴴ.

The forms are then unchanged by a common phase, or by a common orthogonal factor on the right. A layout is only a
proposal: whatever a form has beyond it is charged to the bound.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ...arrays import Array, Sparse, distinct, entry_rows, starts
from ...graph.model import Model
from .forms import Forms

# Coefficients this near to each other, for the size of their terms, propose a symmetry.
ALIKE = 1e-12
ABSENT = -1


@dataclass(frozen=True, eq=False)
class Factor:
    """`place[row, column]` holds the position of that entry's real part, and of its imaginary part if it has one.

    Under these rows stands an identity matrix, the corner, so that F itself is a block of X.
    """

    place: Array

    @classmethod
    def plain(cls, count: int) -> "Factor":
        return cls(np.arange(count).reshape(-1, 1, 1))

    @property
    def height(self) -> int:
        return len(self.place)

    @property
    def columns(self) -> int:
        return self.place.shape[1]

    @property
    def is_complex(self) -> bool:
        return self.place.shape[2] == 2

    @property
    def is_plain(self) -> bool:
        return self.place.size == self.height

    def keeping(self, rows: Array) -> "Factor":
        kept = self.place[rows]
        return Factor(np.searchsorted(np.sort(kept, axis=None), kept))

    def point(self, F: Array) -> Array:
        x = np.zeros(self.place.size)
        x[self.place] = np.stack([F.real, F.imag], axis=-1)[..., : self.place.shape[2]]
        return x

    def matrix(self, x: Array) -> Array:
        """The inverse of `point`."""
        return x[self.place] @ [1, 1j] if self.is_complex else x[self.place[..., 0]]

    @cached_property
    def _coordinates(self) -> Array:
        """The row, the column and the part of each variable, and then of the number 1."""
        coordinates = np.zeros((3, self.place.size + 1), int)
        coordinates[:, self.place] = np.indices(self.place.shape)
        coordinates[0, -1] = self.height
        return coordinates

    # An entry of X is one number: the real or the imaginary part at a row and a later row.

    @property
    def order(self) -> int:
        return self.height + self.columns

    def entries(self, first: Array, second: Array, is_imaginary: Array | bool = False) -> Array:
        return 2 * (np.minimum(first, second) * self.order + np.maximum(first, second)) + is_imaginary

    def rows_of_entries(self, entries: Array) -> tuple[Array, Array]:
        return np.divmod(entries // 2, self.order)

    def rows_of_monomials(self, monomials: Array) -> tuple[Array, Array]:
        row, column, _ = self._coordinates
        i, j = np.divmod(monomials, len(row))
        return row[i], row[j] + column[i] * (j == self.place.size)

    def projected(self, forms: Forms) -> tuple[Array, Sparse, Sparse]:
        """Some entries of X, the nearest coefficients of each form in them, and what is left of its monomials."""
        monomials = distinct(forms.coefficients.indices)
        first, second = self.rows_of_monomials(monomials)
        i, j = self._coordinates[2, np.array(np.divmod(monomials, forms.width))]
        entries = np.unique(self.entries(first, second, (i != j) & (first != second)))
        meanings = self._meanings(entries, forms)
        coefficients = forms.coefficients @ (meanings.T / abs(meanings).sum(axis=1)).tocsr()
        return entries, coefficients, forms.coefficients - coefficients @ meanings

    def _meanings(self, entries: Array, forms: Forms) -> Sparse:
        entry, left, right, sign = self.monomials(*self.rows_of_entries(entries), entries % 2 == 1)
        return sp.csr_array((sign, (entry, forms.monomials(left, right))), (len(entries), forms.width**2))

    def monomials(self, first: Array, second: Array, is_imaginary: Array) -> tuple[Array, Array, Array, Array]:
        """These entries of X as sums of sign * x[left] * x[right]: each term's entry, left, right and sign."""
        corner = np.full((self.columns, *self.place.shape[1:]), ABSENT)
        corner[np.arange(self.columns), np.arange(self.columns), 0] = self.place.size
        place = np.concatenate([self.place, corner])
        is_imaginary = is_imaginary[:, None, None]
        left = place[first]
        right = np.where(is_imaginary, place[second][..., ::-1], place[second])
        sign = np.where(is_imaginary & (np.indices(left.shape)[2] == 0), -1.0, 1.0)
        exists = (left != ABSENT) & (right != ABSENT)
        return np.nonzero(exists)[0], left[exists], right[exists], sign[exists]

    def fits(self, forms: Forms) -> bool:
        if self.is_plain:
            return True
        _, _, rest = self.projected(forms)
        return bool((abs(rest) - ALIKE * forms.sizes).max() <= 0)


def smallest_factor(forms: Forms, model: Model) -> Factor:
    """The layout with the fewest rows among those that fit."""
    plain = Factor.plain(len(forms.lifted))
    bases = [plain, *(Factor(pairs[:, None]) for pairs in _pairings(forms, model))]
    proposals = [each for base in bases for each in (_with_copies_merged(base, forms), base)]
    proposals.sort(key=lambda each: (each.height, each.is_complex))
    return next(each for each in proposals if each.fits(forms))


def _pairings(forms: Forms, model: Model) -> Iterator[Array]:
    """Ways to take the variables as real and imaginary parts: as declared, from two arrays, or from halves of one."""
    ids = forms.lifted.ids
    declared = np.hstack(model.graph.complex_parts)
    arrays = [array.ids for array in model.arrays if np.isin(array.ids, ids).any()] if not declared.size else []
    ways = [declared]
    if arrays:
        narrow = [each for each in arrays if each.shape[-1:] == (2,)]
        others = [each for each in arrays if each.shape[-1:] != (2,)]
        ways += [_from_neighbours(arrays), _from_halves(arrays)]
        if narrow and others:
            ways.append(np.hstack([_from_halves(narrow), _from_neighbours(others)]))
    for pairs in ways:
        pairs = pairs[:, np.isin(pairs, ids).all(axis=0)]
        if np.array_equal(np.sort(pairs, axis=None), ids):
            yield np.searchsorted(ids, pairs.T)


def _from_neighbours(arrays: list[Array]) -> Array:
    """The real parts above the imaginary ones. Arrays that do not pair up are left out."""
    pairs = [[a.ravel(), b.ravel()] for a, b in zip(arrays[::2], arrays[1::2]) if a.size == b.size]
    return np.hstack([np.zeros((2, 0), int), *pairs])


def _from_halves(arrays: list[Array]) -> Array:
    """Likewise."""
    even = [each for each in arrays if each.size % 2 == 0]
    pairs = [each.reshape(-1, 2).T if each.shape[-1] == 2 else each.reshape(2, -1) for each in even]
    return np.hstack([np.zeros((2, 0), int), *pairs])


def _with_copies_merged(factor: Factor, forms: Forms) -> Factor:
    """Groups of rows that no product joins, and that every form treats alike, become columns beside each other."""
    sizes = forms.sizes
    first, second = factor.rows_of_monomials(sizes.indices)
    is_curved = second < factor.height
    first, second = first[is_curved], second[is_curved]
    links = sp.coo_array((np.ones(len(first)), (first, second)), (factor.height,) * 2)
    count, group = connected_components(links, directed=False)
    if count == 1:
        return factor
    lengths = np.bincount(group)
    by_group = np.argsort(group, kind="stable")
    rank = np.argsort(by_group) - starts(lengths)[group]

    # Alike groups have the same total of their coefficients' sizes, under random weights for forms and ranks.
    rng = np.random.default_rng(0)
    of_rank = rng.uniform(1, 2, factor.height)[rank]
    of_form = (rng.uniform(1, 2, sizes.shape[0]) / sizes.sum(axis=1))[entry_rows(sizes)[is_curved]]
    marks = np.bincount(group[first], sizes.data[is_curved] * of_form * of_rank[first] * of_rank[second], count)
    order = np.argsort(marks)
    is_new = (np.diff(marks[order]) > ALIKE * marks[order][1:]) | (np.diff(lengths[order]) != 0)
    classes = [np.sort(each) for each in np.split(order, np.flatnonzero(is_new) + 1)]
    columns = int(np.gcd.reduce([len(each) for each in classes]))
    members = np.split(by_group, starts(lengths)[1:])
    sets = np.concatenate([each.reshape(-1, columns) for each in classes])
    rows = np.vstack([np.column_stack([members[each] for each in copies]) for copies in sets])
    return Factor(factor.place[rows[np.argsort(rows[:, 0])], 0])
