"""X = F Fᴴ as variables: those entries that the cliques of the forms' pattern hold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse
from ...convexity.cone_builder import ConeBuilder
from ...graph.nodes import ZERO, Nodes
from .chordal import cliques_of
from .forms import Forms
from .proof import FormErrors
from .recovery import joined_factor, leading_columns, of_lower_rank
from .symmetry import Factor

LARGEST_CLIQUE = 130  # real rows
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
    def constrain(self, builder: ConeBuilder) -> None:
        """Add cones that the entries of every F Fᴴ lie in."""

    @abstractmethod
    def factors(self, values: Array, is_priced: Array) -> list[Array]:
        """The F for these values of the entries. If none has them, several guesses, the best first."""

    def refined(self, values: Array) -> "Lifted | None":
        """The same with cones that cut these values off, if no semidefinite X has them."""
        return None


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
        cliques = cliques_of(first, second, order, LARGEST_CLIQUE // factor.place.shape[2])

        keys = np.unique(np.concatenate([factor.entries(each[:, None], each).ravel() for each in cliques]))
        if factor.is_complex:
            first, second = factor.rows_of_entries(keys)
            keys = np.union1d(keys, keys[first != second] + 1)
        places = np.searchsorted(keys, used)[coefficients.indices]
        coefficients = sp.csr_array((coefficients.data, places, coefficients.indptr), (len(forms.values), len(keys)))
        entries = forms.values.graph.variables(len(keys), "gram")
        return cls(factor, entries, coefficients, _errors(forms, factor, rest), keys, cliques, order)

    def block(self, rows: Array) -> tuple[Nodes, Nodes]:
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

    def constrain(self, builder: ConeBuilder) -> None:
        for size in sorted({len(each) for each in self.cliques}):
            real, imag = self.block(np.array([each for each in self.cliques if len(each) == size]))
            count = len(real)
            if size == 1:
                builder.add("nonneg", real)
            elif size == 2:
                across = np.column_stack([real.ids[:, 0, 1], imag.ids[:, 0, 1]])[:, : self.factor.place.shape[2]]
                owner = np.arange(count).repeat(across.shape[1])
                builder.rotated(real[:, 0, 0], real[:, 1, 1], owner, real.at(across.ravel()))
            else:
                ids = np.block([[real.ids, (-imag).ids], [imag.ids, real.ids]]) if self.factor.is_complex else real.ids
                i, j = np.tril_indices(ids.shape[1])
                builder.add("psd", real.at(ids[:, i, j]) * np.where(i == j, 1, np.sqrt(2)), [ids.shape[1]] * count)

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
