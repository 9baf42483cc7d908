"""The covariance and the risk budgets behind quadratic forms that balance risk contributions.

Here H has a row for each form, which holds its symmetric matrix, flattened. D has the diagonals of those matrices.
If the forms are combinations of the contributions y[i] (S y)[i], and S has a unit diagonal, D holds their weights.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from ...arrays import EPS, Array, Sparse, rescaled
from ...forms.identities import RESEMBLANCE
from ...graph.nodes import Nodes
from ...graph.normal import simplify
from ...graph.quadratic import Quadratic
from ...programs.pencil import is_clearly_definite

# The budgets' error is charged to first order, so it has to be below this.
FIRST_ORDER = 0.01
# A guessed correlation whose square is below this is only noise.
UNCORRELATED = 1e-24
# Deviations within this factor of each other need no units of their own.
ALIKE = 4
# Forms with fewer products than this, on average, are left as they are.
FEW_TERMS = 10


def flattened_matrices(forms: Quadratic, variables: Nodes) -> Sparse:
    """H, for these forms."""
    n = len(variables)
    count = len(forms.rest)
    blocks, owner, node = forms.gram(np.arange(count))
    entries = blocks.tocoo()
    column = np.searchsorted(variables.ids, node)
    place = column[entries.row] * n + column[entries.col]
    return sp.csr_array((entries.data, (owner[entries.row], place)), (count, n * n))


def without_shared_total(forms: Nodes) -> Nodes | None:
    """Normal forms with the same span, in which only one has the total risk; None unless that shortens them.

    Where each contribution is held against the total, every form has the whole covariance in it: n³ entries in all.
    """
    terms = forms.terms()
    weights = terms.matrix(forms.graph.distinct(terms.node))
    are_short = weights.nnz < FEW_TERMS * len(forms)
    share_few_terms = 2 * weights.nnz < np.prod(weights.shape)
    if are_short or share_few_terms:
        return None
    table = weights.toarray()
    table /= np.abs(table).max(axis=1, keepdims=True)
    # The form with the largest share of the total is the one that adds least of its own to the others.
    pivot = int(np.argmax(np.median(np.abs(table), axis=1)))
    own = weights[[pivot]]
    ratios = weights[:, own.indices].toarray() / own.data
    multiples = np.quantile(ratios, 0.5, axis=1, method="lower")
    multiples[pivot] = 0
    reduced = simplify(forms - forms[[pivot]] * multiples)
    is_halved = 2 * len(reduced.terms().node) < weights.nnz
    return reduced if is_halved else None


@dataclass(frozen=True, eq=False)
class RiskBalance:
    """With w = units * y, the forms are combinations of the y[i] (S y)[i] that are zero where those follow `budgets`.

    The mismatch of the coefficients, entry by entry, is as in a `RiskModel`.
    `excesses` maps the forms' values to how far the contributions are from the budgets.
    """

    S: Array
    budgets: Array
    mismatch: float
    units: Array
    excesses: Array

    @classmethod
    def of(cls, H: Sparse, n: int) -> "RiskBalance | None":
        """S is only guessed. What counts is how well the forms that it gives match these."""
        guess = _guess(H, n)
        if guess is None:
            return None
        S, units = guess
        H, sizes = _in_units(H, units)
        D = _diagonals(H, n)
        mixtures, singular_values, vectors = sla.svd(D, full_matrices=len(D) < n)
        budgets = vectors[-1] * np.sign(vectors[-1, 0])
        separation = singular_values[n - 2]  # of the budgets from any other proportions
        miss = sp.linalg.norm(H - sp.csr_array(D) @ _contributions(S)) + EPS * sp.linalg.norm(H)
        # The budgets are not exactly in the null space of D either.
        residual = np.linalg.norm(np.abs(D @ budgets) + EPS * np.abs(D) @ budgets)
        miss += residual * np.linalg.norm(S, 1) / budgets.sum()
        is_match = miss < min(RESEMBLANCE * np.linalg.norm(D), FIRST_ORDER * separation)
        if not (is_match and np.all(budgets > 0)):
            return None
        excesses = (vectors[: n - 1].T / singular_values[: n - 1]) @ mixtures[:, : n - 1].T / sizes
        return cls(S, budgets, float(miss / separation), units, excesses)


def _guess(H: Sparse, n: int) -> tuple[Array, Array] | None:
    """A definite correlation matrix, and the units in which it may be the covariance."""
    # The first guess gives units in which no asset is lost beside another, and the second is made in those.
    units = np.ones(n)
    for _ in range(2):
        guess = _correlations(_in_units(H, units)[0], n)
        if guess is None:
            return None
        S, deviations = guess
        units = units / deviations
        if deviations.max() < ALIKE * deviations.min():
            break
    # Groups of assets that are uncorrelated have no common unit but the one that their budgets give them.
    count, group = connected_components(S != 0, directed=False)
    if count > 1:
        mean_budgets = np.bincount(group, np.abs(_budgets(H, units))) / np.bincount(group)
        units = units * np.sqrt(mean_budgets)[group]
    return (S, units) if np.all(units > 0) and is_clearly_definite(S) else None


def _in_units(H: Sparse, units: Array) -> tuple[Sparse, Array]:
    """The forms in these units, each over its largest entry; and those entries."""
    H = rescaled(H, 1.0, np.outer(units, units).ravel())
    sizes = np.maximum(abs(H).max(axis=1).toarray(), 1e-300)
    return rescaled(H, 1 / sizes, np.ones(H.shape[1])), sizes


def _diagonals(H: Sparse, n: int) -> Array:
    return H[:, :: n + 1].toarray()


def _budgets(H: Sparse, units: Array) -> Array:
    """The contributions, up to a multiple, at which the forms vanish."""
    D = _diagonals(_in_units(H, units)[0], len(units))
    lengths = np.linalg.norm(D, axis=0)
    _, _, vectors = sla.svd(D / lengths, full_matrices=len(D) < len(units))
    return vectors[-1] / lengths


def _contributions(S: Array) -> Sparse:
    """The flattened symmetric matrix of each y[i] (S y)[i]."""
    n = len(S)
    i, j = np.indices(S.shape).reshape(2, -1)
    halves = np.tile(S.ravel() / 2, 2)
    places = np.append(i * n + j, j * n + i)
    return sp.csr_array((halves, (np.tile(i, 2), places)), (n, n * n))


def _correlations(H: Sparse, n: int) -> tuple[Array, Array] | None:
    """A guess at the covariance in the forms, as correlations and standard deviations."""
    R = _row_scaled_covariance(H, n)
    if not np.isfinite(R).all():
        return None
    variances = _symmetriser(R)
    if not np.all(variances > 0):
        return None
    deviations = np.sqrt(variances)
    S = deviations[:, None] * R / deviations
    return ((S + S.T) / 2, deviations) if np.isfinite(S).all() else None


def _row_scaled_covariance(H: Sparse, n: int) -> Array:
    """R, which is the covariance with its rows scaled to a unit diagonal.

    Form r is Σ D[r, i] w[i] (R w)[i], so twice its entry (i, j) is D[r, i] R[i, j] + D[r, j] R[j, i].
    That is a least-squares problem in two unknowns for each pair, with normal equations from G and C.
    """
    entries = H.tocoo()
    i, j = np.divmod(entries.col, n)
    D = _diagonals(H, n)
    G = D.T @ D
    C = sp.coo_array((2 * entries.data * D[entries.row, i], (i, j)), (n, n)).toarray()
    g = G.diagonal()
    R = (C * g - G * C.T) / (np.outer(g, g) - G**2)
    if n == 2:  # one equation leaves the correlation open; any small one of the right sign serves
        R[1, 0] = 1e-3 * np.sign(C[0, 1]) / (1 + abs(C[0, 1] / g[0]) + abs(G[0, 1] / g[0]))
        R[0, 1] = (C[0, 1] - G[0, 1] * R[1, 0]) / g[0]
    np.fill_diagonal(R, 1)
    R[np.abs(R * R.T) < UNCORRELATED] = 0
    return R


def _symmetriser(R: Array) -> Array:
    """d with d[i] R[i, j] == d[j] R[j, i] along a spanning tree of the strongest correlations."""
    strengths = np.abs(R * R.T)
    np.fill_diagonal(strengths, 0)
    forest = minimum_spanning_tree(sp.csr_array(-strengths))  # in a dense graph, a weak edge would count as none
    _, tree = connected_components(forest, directed=False)
    _, roots = np.unique(tree, return_index=True)
    d = np.ones(len(R))
    for root in roots:
        order, parents = breadth_first_order(forest, root, directed=False)
        for j in order[1:]:
            i = parents[j]
            d[j] = d[i] * R[i, j] / R[j, i]
    return d
