"""Matrices of a model whose rank is limited: by a constraint, or by being a product of thin factors."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...arrays import Array, positions
from ...atoms import rank
from ...certificates.rounding import rounded_down
from ...graph.model import Model
from ...graph.nodes import ONE, ZERO, Nodes
from ...graph.normal import simplify
from ...programs.elimination import balanced_solution
from .spans import Span


@dataclass(frozen=True, eq=False)
class RankConstraint:
    """G holds the model's variables, or some if others are allowed. That `row` says that its rank is at most `rank`."""

    model: Model
    G: Nodes
    rank: int
    row: int

    @classmethod
    def of(cls, model: Model, allows_others: bool = False) -> "RankConstraint | None":
        for node, call in model.graph.calls.items():
            is_real_rank = isinstance(call.template, rank) and not call.template.args[0].is_complex()
            if is_real_rank and (found := cls._on_call(model, node, allows_others)):
                return found
        return None

    @classmethod
    def _on_call(cls, model: Model, node: int, allows_others: bool) -> "RankConstraint | None":
        graph = model.graph
        G = model.rows.at([node]).inner().reshape(*graph.calls[node].template.args[0].shape)
        own = graph.distinct(G.ids.ravel())
        fits = np.isin(own, model.variables.ids).all() if allows_others else np.array_equal(own, model.variables.ids)
        if not fits:
            return None
        if G.ids.size > len(model.variables) and not np.array_equal(G.ids, G.ids.T):
            return None
        terms = model.rows.terms()
        is_alone = terms.total(terms.node != ONE) == 1
        limits = terms[(terms.node == node + 1) & is_alone[terms.row]]
        limits = limits[(limits.weight > 0) | model.equal[limits.row]]
        if len(limits.row) != 1:
            return None
        level = -model.rows[limits.row].offset() / limits.weight
        most = rounded_down(level, np.abs(level) + 1)[0]
        return cls(model, G, int(most), int(limits.row[0])) if most >= 0 else None

    @property
    def always_holds(self) -> bool:
        return self.rank >= min(self.G.ids.shape) and not self.model.equal[self.row]

    @property
    def is_symmetric(self) -> bool:
        return np.array_equal(self.G.ids, self.G.ids.T)

    @property
    def is_semidefinite(self) -> bool:
        arguments = (simplify(cone.arguments) for cone in self.model.memberships if cone.is_a(cp.PSD))
        return self.is_symmetric and any(np.array_equal(each.ids, self.G.ids.ravel()) for each in arguments)

    @property
    def constraints_used(self) -> int:
        return 2 if self.is_semidefinite else 1

    @property
    def is_untied(self) -> bool:
        """Whether no entries are tied but by symmetry. A Hankel matrix is symmetric too."""
        n = len(self.G)
        return len(self.model.variables) == (n * (n + 1) // 2 if self.is_symmetric else self.G.ids.size)

    def spans(self) -> tuple[Span, Span]:
        return Span(), Span()

    def point(self, left: Array, right: Array) -> Array:
        """Of the model, at which G = left @ right.T."""
        variables = self.model.variables
        x = np.zeros(len(variables))
        x[positions(variables.ids, self.G.ids.ravel())] = (left @ right.T).ravel()
        return x


@dataclass(frozen=True, eq=False)
class ThinProduct:
    """G = left @ right.T, where both factors are linear in the model's variables."""

    model: Model
    G: Nodes
    left: Nodes
    right: Nodes

    constraints_used = 0

    @classmethod
    def of(cls, model: Model) -> "ThinProduct | None":
        for left, right, G in model.graph.matrix_products:
            if left.ids.shape[1] >= max(G.ids.shape):
                continue
            left = simplify(left)
            if np.all(left.ids == ZERO) or not is_linear(left, model):
                continue
            right = simplify(right.at(right.ids.T))
            if is_linear(right, model):
                return cls(model, G, left, right)
        return None

    @property
    def rank(self) -> int:
        return self.left.ids.shape[1]

    @property
    def is_symmetric(self) -> bool:
        return np.array_equal(self.left.ids, self.right.ids)

    @property
    def is_semidefinite(self) -> bool:
        return self.is_symmetric

    @property
    def is_untied(self) -> bool:
        """Whether the factors are the same, or share no variable."""
        return self.is_symmetric or not np.isin(self.left.terms().node, self.right.terms().node).any()

    def spans(self) -> tuple[Span, Span]:
        """Of G's columns, and of its rows. Finding them takes factorisations."""
        columns = Span.of(self.left, self.model.variables)
        rows = columns if self.is_symmetric else Span.of(self.right, self.model.variables)
        return columns, rows

    def point(self, left: Array, right: Array) -> Array:
        """Of the model, at which G = left @ right.T."""
        A, _ = self.model.graph.concatenate([self.left, self.right]).affine(self.model.variables)
        missing_columns = (0, 0), (0, self.rank - left.shape[1])
        return balanced_solution(A, np.append(np.pad(left, missing_columns), np.pad(right, missing_columns)))


def is_linear(factor: Nodes, model: Model) -> bool:
    """With no constant, and in variables that the model still has."""
    return bool(factor.is_affine().all() and np.isin(factor.terms().node, model.variables.ids).all())
