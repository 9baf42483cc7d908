"""An objective as a weighted sum of squares, read as it was typed."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, dense, starts
from ...certificates.rounding import least_sum
from ...graph.gram import factorise, symmetric_product
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ...graph.normal import simplify
from ...programs.elimination import CLEAR
from .distances import summands

MOST_FREE = 3000  # variables, whose Gram matrix is made dense


@dataclass(frozen=True, eq=False)
class Squares:
    """The objective is Σ weights * bases² + constant + rest, with positive weights. `rest` lists the other terms."""

    weights: Array
    bases: Nodes
    constant: float
    rest: Nodes
    rest_weights: Array

    @classmethod
    def of(cls, objective: Nodes) -> "Squares":
        terms = objective.terms()
        constant = least_sum(terms.weight[terms.node == ONE])
        terms = terms.varying()
        atoms = objective.at(terms.node)
        products = np.flatnonzero((atoms.kind == Kind.PRODUCT) & (terms.weight > 0))
        factors = atoms[products].children()
        first = factors.node[starts(factors.counts)] if len(products) else products
        is_square = factors.all(factors.node == factors.spread(first)) & (factors.total(factors.weight) == 2)
        is_square &= factors.all(factors.weight >= 1)
        is_rest = np.ones(len(atoms), bool)
        is_rest[products[is_square]] = False
        bases = objective.at(first[is_square])
        return cls(terms.weight[~is_rest], bases, constant, atoms[is_rest], terms.weight[is_rest])

    @classmethod
    def in_any_metric(cls, objective: Nodes) -> "Squares":
        """The same, but a semidefinite form in some residuals, such as trace(E @ S @ E.T), counts as squares too."""
        squares = cls.of(objective)
        whitened = _whitened_residuals(objective) if len(squares.rest) else None
        if whitened is None:
            return squares
        return cls(np.ones(len(whitened)), whitened, squares.constant, whitened[:0], np.zeros(0))

    def weighted(self, matrix: Sparse) -> Sparse:
        """A row for each base, times the root of its weight."""
        return sp.csr_array(sp.diags_array(np.sqrt(self.weights)) @ matrix)


def _whitened_residuals(objective: Nodes) -> Nodes | None:
    """Each term must be a residual times a sum of residuals, in one order throughout."""
    graph = objective.graph
    terms = objective.terms().varying()
    if np.any(graph.kind[terms.node] != Kind.PRODUCT):
        return None
    factors = graph.children(terms.node)
    if not np.all(factors.all(np.isin(factors.weight, (1, 2))) & (factors.total(factors.weight) == 2)):
        return None
    older, newer = (objective.at(factors.fold(pick, factors.node)) for pick in (np.minimum, np.maximum))
    for residuals, sums in ((older, newer), (newer, older)):
        if found := _in_residuals(residuals, sums):
            distinct, left, right = found
            root, fails = factorise(symmetric_product(left, terms.weight, right))
            return None if fails.any() else distinct.combined(root)
    return None


def _in_residuals(residuals: Nodes, sums: Nodes) -> tuple[Nodes, Sparse, Sparse] | None:
    """The distinct residuals, and the matrices that give both arguments from those. One typed twice counts once."""
    graph = residuals.graph
    _, first, which = np.unique(simplify(residuals).ids, return_index=True, return_inverse=True)
    distinct = residuals[first]
    parts = sums.at(graph.below(sums.ids))
    parts = parts[parts.kind != Kind.CALL]
    meanings = simplify(parts).ids
    place_of_meaning = np.full(graph.size, -1)
    place_of_meaning[simplify(distinct).ids] = np.arange(len(distinct))
    place = np.full(graph.size, -1)
    place[parts.ids] = place_of_meaning[meanings]
    terms = summands(graph, sums.ids, place)
    if np.any(place[terms.node] < 0):
        return None
    right = sp.csr_array((terms.weight, (terms.row, place[terms.node])), (len(sums), len(distinct)))
    return distinct, sp.eye_array(len(distinct), format="csr")[which], right


def with_open_domains(model: Model) -> Model:
    """The domain of a root of squares mentions their variables, but limits none."""
    return model.edited(domains=model.open_domains) if len(model.domains) else model


def pseudo_inverse(F: Sparse) -> Sparse | None:
    """None unless the columns are clearly independent. It has no entry between parts that share no row."""
    if F.shape[1] > MOST_FREE:
        return None
    gram = dense(F.T @ F)
    lengths = np.sqrt(gram.diagonal())
    if not lengths.all():
        return None
    if np.count_nonzero(gram) == len(gram):
        return sp.csr_array(F.T / lengths[:, None] ** 2)
    units = np.outer(lengths, lengths)
    if np.linalg.eigvalsh(gram / units)[0] < CLEAR:
        return None
    return sp.csr_array(sp.csr_array(np.linalg.inv(gram / units) / units) @ F.T)
