"""Quadratics over variables that each take one of two values."""

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse
from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import rounding
from ...graph.model import Model
from ...graph.nodes import ZERO, Nodes
from ...graph.normal import Substitution
from ..contract import Cost, Refusal, Step, counted, transform
from .max_cut_program import SignQuadratic
from .pairs import Pairwise, Tables
from .relaxations import sign_relaxation
from .two_values import two_values

MOST_VARIABLES = 5000  # the eigenvalue comes from a dense matrix

# The truth tables of 1, of the second sign, of the first, and of their product. They are orthogonal.
_SIGN_TABLES = np.array([[1, 1, 1, 1], [-1, 1, -1, 1], [-1, -1, 1, 1], [1, -1, -1, 1]])


@transform(Cost.SEARCH)
def max_cut(model: Model) -> Step | Refusal:
    """Minimise a sum of terms in at most two variables, each boolean or held to two values, as by x**2 == 1.

    In signs s that is s'Cs, and s s' relaxes to any semidefinite matrix of unit diagonal. A low-rank
    factor solves that, and its diagonal multipliers give a bound through one eigenvalue.
    """
    values = two_values(model) if len(model.variables) <= MOST_VARIABLES else None
    if values is None:
        return Refusal(f"it takes at most {MOST_VARIABLES:,} variables of two values each, and no other constraint")
    low, high = values
    parts: list[Tables] = []
    if obstacle := Pairwise(_objective_in_booleans(model, low, high)).tabulate(parts.append):
        return Refusal(obstacle)
    C, offset = _in_signs(Tables.join(parts), model.variables)
    return Step(
        SignQuadratic(C),
        f"it is a quadratic in {counted(len(low), 'sign')}, whose products relax to a semidefinite matrix",
        "relaxation",
        conditions=(Condition("every variable has two values, and every term has at most two variables"),),
        point_back=lambda signs: np.where(signs[:-1] == signs[-1], high, low),
        bound_back=(Increasing("shift", offset),),
        write=lambda draft: sign_relaxation(draft, C, low, high, offset),
    )


def _objective_in_booleans(model: Model, low: Array, high: Array) -> Nodes:
    if np.all((low == 0) & (high == 1)):
        return model.objective
    x = model.variables
    return Substitution(x, low + (high - low) * x)(model.objective)


def _in_signs(tables: Tables, variables: Nodes) -> tuple[Sparse, float]:
    """(C, offset) such that the tables add up to at least s'Cs + offset. C is symmetric, with no diagonal.

    One more sign, the last, stands for 1, and turns linear terms into products.
    """
    n = len(variables)
    mean, of_second, of_first, of_both = _SIGN_TABLES @ tables.values / 4
    i = np.where(tables.first == ZERO, n, np.searchsorted(variables.ids, tables.first))
    j = np.where(tables.second == ZERO, n, np.searchsorted(variables.ids, tables.second))
    last = np.full(len(i), n)
    weights = np.concatenate([of_both, of_first, of_second]) / 2
    rows = np.concatenate([i, i, j])
    columns = np.concatenate([j, last, last])
    half = sp.csr_array((weights, (rows, columns)), (n + 1, n + 1))
    size = np.abs(tables.values[:, tables.second != ZERO]).sum()
    offset = tables.least_total(mean) + 2 * half.trace() - rounding(size)
    return sp.csr_array(half + half.T - 2 * sp.diags_array(half.diagonal())), float(offset)
