"""X = F Fᴴ as variables: those entries that the cliques of the forms' pattern hold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp

from ...arrays import Array, Sparse
from ...convexity.cone_builder import Block, ConeBuilder
from ...graph.nodes import ZERO, Nodes
from .chordal import cliques_of
from .forms import Forms
from .proof import FormErrors
from .recovery import joined_factor, leading_columns, of_lower_rank
from .symmetry import Factor

LARGEST_CLIQUE = 130  # rows
SAMPLES = 3


@dataclass(frozen=True, eq=False)
class Lifted(ABC):
    """Variables for what the forms can see of F Fᴴ. Each form is `coefficients @ entries`, but for its `errors`."""

    factor: Factor
    entries: Nodes
    coefficients: Sparse
    errors: FormErrors

    @property
    @abstractmethod
    def diagonal(self) -> Nodes:
        """The entries to which the errors are charged."""

    @property
    def corner(self) -> Nodes:
        """Affine expressions in the entries that must be zero."""
        return self.entries[:0]

    @abstractmethod
    def constrain(self, builder: ConeBuilder) -> list[Block]:
        """Add cones that the entries of every F Fᴴ lie in."""

    @abstractmethod
    def factors(self, values: Array, is_priced: Array) -> list[Array]:
        """The F for these values of the entries. If none has them, several guesses, the best first."""

    def miss(self, values: Array) -> float:
        """How far these values are outside the cone, where `constrain` adds only some of its rows."""
        return 0.0

    def refined(self, values: Array) -> "Lifted":
        """The same with the rows that these values miss."""
        return self


@dataclass(frozen=True, eq=False)
class Gram(Lifted):
    """`keys` says, in the factor's numbering, which entry of X each variable is."""

    keys: Array
    cliques: list[Array]
    order: int

    @classmethod
    def of(cls, forms: Forms, factor: Factor) -> "Gram":
        used, coefficients, rest = factor.projected(forms)
        order = factor.order if forms.has_linear_terms else factor.height
        corner = factor.height + np.array(np.triu_indices(order - factor.height))
        first, second = np.hstack([factor.rows_of_entries(np.unique(used - used % 2)), corner])
        cliques = cliques_of(first, second, order, LARGEST_CLIQUE)

        keys = np.unique(np.concatenate([factor.entries(each[:, None], each).ravel() for each in cliques]))
        if factor.is_complex:
            first, second = factor.rows_of_entries(keys)
            keys = np.union1d(keys, keys[first != second] + 1)
        places = np.searchsorted(keys, used)[coefficients.indices]
        coefficients = sp.csr_array((coefficients.data, places, coefficients.indptr), (len(forms.values), len(keys)))
        entries = forms.values.graph.variables(len(keys), "gram")
        return cls(factor, entries, coefficients, _errors(forms, factor, rest), keys, cliques, order)

    def _block(self, rows: Array) -> tuple[Nodes, Nodes]:
        """The real part of X on these rows, and its imaginary part. Each list of rows along the last axis gives one."""
        first, second = rows[..., :, None], rows[..., None, :]
        places = np.searchsorted(self.keys, self.factor.entries(first, second))
        real = self.entries[places]
        if not self.factor.is_complex:
            return real, real.at(np.full(places.shape, ZERO))
        return real, self.entries[places + (first != second)] * np.sign(second - first).astype(float)

    @cached_property
    def diagonal(self) -> Nodes:
        rows = np.arange(self.order)
        return self.entries[np.searchsorted(self.keys, self.factor.entries(rows, rows))]

    @cached_property
    def _is_in_corner(self) -> Array:
        return self.factor.rows_of_entries(self.keys)[0] >= self.factor.height

    @property
    def corner(self) -> Nodes:
        first, second = self.factor.rows_of_entries(self.keys[self._is_in_corner])
        return self.entries[self._is_in_corner] - 1.0 * (first == second)

    @cached_property
    def _by_size(self) -> list[Array]:
        """The cliques of each size, as the rows of one array."""
        sizes = sorted({len(each) for each in self.cliques})
        return [np.array([each for each in self.cliques if len(each) == size]) for size in sizes]

    def constrain(self, builder: ConeBuilder) -> list[Block]:
        blocks = []
        for cliques in self._by_size:
            count, size = cliques.shape
            real, imag = self._block(cliques)
            layer, i, j, weights = self._cone_entries(size)
            rows = real.at(np.stack([real.ids, imag.ids])[layer, :, i, j].T)
            if size > 2:
                blocks.append(builder.add("psd", rows * weights, [size * self.factor.place.shape[2]] * count))
            else:
                blocks.append(builder.add("soc", rows, [len(i)] * count) if size == 2 else builder.add("nonneg", rows))
        return blocks

    def _cone_entries(self, size: int) -> tuple[Array, Array, Array, Array]:
        """For each row of a clique's cone: its part, which is 1 if imaginary, its place, and its weight.

        Two rows make a rotated cone. More make [Re, -Im; Im, Re].
        """
        parts = self.factor.place.shape[2]
        if size <= 2:
            layer, i, j = np.array([[0, 0, 0], [0, 1, 1], [0, 0, 1], [1, 0, 1]])[: 2 + parts if size == 2 else 1].T
            return layer, i, j, np.ones(len(i))
        i, j = np.tril_indices(size * parts)
        return i // size - j // size, i % size, j % size, np.where(i == j, 1, np.sqrt(2))

    def dual_matrix(self, prices: Array) -> Array:
        """S with trace(S X) equal to prices @ entries."""
        S = self._matrix(prices)
        return (S + np.diag(S.diagonal())) / 2

    def cone_duals(self, prices: Array, added: Array, spare: Array) -> Array | None:
        """Duals of the cones that add up to the dual matrix plus the diagonals `added` and `spare`, if it is definite.

        Each clique takes what eliminating its own rows removes, and a share of the spare as room.
        """
        S = self.dual_matrix(prices) + np.diag(added)
        homes = self.membership.argmax(axis=0)
        spare = spare / self.membership.sum(axis=0)
        shares = {}
        for place, rows in reversed(list(enumerate(self.cliques))):
            own = rows[homes[rows] == place]
            try:
                triangle = np.linalg.cholesky(S[np.ix_(own, own)])
            except np.linalg.LinAlgError:
                return None
            half = sla.solve_triangular(triangle, S[np.ix_(own, rows)], lower=True, check_finite=False)
            share = half.conj().T @ half
            S[np.ix_(rows, rows)] -= share
            shares[rows.tobytes()] = share + np.diag(spare[rows])
        duals = []
        for cliques in self._by_size:
            Z = np.array([shares[rows.tobytes()] for rows in cliques])
            layer, i, j, weights = self._cone_entries(cliques.shape[1])
            weights = weights / self.factor.place.shape[2] if cliques.shape[1] > 2 else np.where(i == j, 1, 2)
            duals.append((np.stack([Z.real, Z.imag])[layer, :, i, j].T * weights).ravel())
        return np.concatenate(duals)

    # The entries as a function of V, which is F with any corner under it.

    @cached_property
    def whole(self) -> Factor:
        shape = self.order, *self.factor.place.shape[1:]
        return Factor(np.arange(np.prod(shape)).reshape(shape))

    @cached_property
    def _monomials(self) -> tuple[Array, Array, Array, Array]:
        return self.whole.monomials(*self.factor.rows_of_entries(self.keys), self.keys % 2 == 1)

    def with_corner(self, F: Array, values: Array) -> Array:
        sizes = np.sqrt(np.abs(self._matrix(values).diagonal()[len(F) :]))
        return np.vstack([F, np.diag(sizes)]) if len(sizes) else F

    def linearised(self, V: Array) -> tuple[Array, Sparse]:
        """The entries of V Vᴴ, and their slopes."""
        entry, left, right, sign = self._monomials
        v = self.whole.point(V)
        places = np.tile(entry, 2), np.append(left, right)
        slopes = sp.csr_array((np.append(sign * v[right], sign * v[left]), places), (len(self.keys), len(v)))
        return slopes @ v / 2, slopes

    def curvature(self, prices: Array) -> Sparse:
        """The Hessian of prices @ entries."""
        entry, left, right, sign = self._monomials
        half = sp.csr_array((prices[entry] * sign, (left, right)), (self.whole.place.size,) * 2)
        return half + half.T

    # The way back.

    @cached_property
    def membership(self) -> Array:
        """For each clique, which rows it has."""
        table = np.zeros((len(self.cliques), self.order), bool)
        for row, clique in zip(table, self.cliques):
            row[clique] = True
        return table

    def factors(self, values: Array, is_priced: Array) -> list[Array]:
        height, columns = self.factor.height, self.factor.columns
        V = joined_factor(self._matrix(values), self.membership)
        V = V[:, V.any(axis=0)]
        if V.shape[1] <= columns:
            return [leading_columns(V, height, columns)]
        # A form without a price can move a little at no cost, so it is let go only once nothing else helps.
        narrow = self._reduced(V, self.coefficients)
        narrow = self._reduced(narrow, self.coefficients[is_priced])
        guesses = [narrow, V] if narrow.shape[1] < V.shape[1] else [V]
        rng = np.random.default_rng(0)
        for _ in range(SAMPLES):
            mixing = rng.normal(size=(V.shape[1], columns, 2)) @ [1, 1j] / np.sqrt(columns)
            guesses.append(V @ (mixing / np.sqrt(2) if self.factor.is_complex else mixing.real))
        return [leading_columns(each, height, columns) for each in guesses]

    def _matrix(self, values: Array) -> Array:
        first, second = self.factor.rows_of_entries(self.keys)
        parts = values * np.where(self.keys % 2, 1j, 1) if self.factor.is_complex else values
        upper = sp.coo_array((parts, (first, second)), (self.order,) * 2).toarray()
        return upper + np.triu(upper, 1).conj().T

    def _reduced(self, V: Array, kept: Sparse) -> Array:
        first, second = self.factor.rows_of_entries(self.keys)
        kept = sp.vstack([kept, sp.eye_array(len(self.keys), format="csr")[self._is_in_corner]], format="csr")
        lengths = np.linalg.norm(V, axis=1)
        sizes = abs(kept) @ (lengths[first] * lengths[second]) + np.finfo(float).tiny

        def effects(A: Array, B: Array) -> Array:
            products = np.sum(A[first] * B[second].conj(), axis=1)
            return kept @ np.where(self.keys % 2, products.imag, products.real) / sizes

        return of_lower_rank(V, self.factor.columns, effects)


def _errors(forms: Forms, factor: Factor, rest: Sparse) -> FormErrors:
    """No entry of a row of F is larger than the root of that row's entry on the diagonal of X."""
    errors = abs(rest) + sp.diags_array(forms.error_shares) @ forms.sizes
    pairs, which = np.unique(factor.entries(*factor.rows_of_monomials(errors.indices)), return_inverse=True)
    size = sp.csr_array((errors.data, which, errors.indptr), (errors.shape[0], len(pairs)))
    return FormErrors(size, *factor.rows_of_entries(pairs))
