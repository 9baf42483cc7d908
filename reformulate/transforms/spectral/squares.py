"""An objective as a weighted sum of squares, read as it was typed."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, dense, starts
from ...certificates.rounding import least_sum
from ...graph.nodes import ONE, Kind, Nodes
from ...programs.elimination import CLEAR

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

    def weighted(self, matrix: Sparse) -> Sparse:
        """A row for each base, times the root of its weight."""
        return sp.csr_array(sp.diags_array(np.sqrt(self.weights)) @ matrix)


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
