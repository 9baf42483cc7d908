"""Equal or budgeted risk contributions."""

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from ...arrays import EPS, Array, Sparse, rescaled
from ...certificates.proof import Condition, WithinRange
from ...forms.identities import RESEMBLANCE
from ...forms.monotone import peel_until, split_constant
from ...forms.ratio import as_ratio
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import simplify
from ...graph.quadratic import Quadratic, is_quadratic
from ...graph.text import show_names
from ...programs.pencil import is_clearly_definite
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise
from .program import RiskBudgets
from .proof import RiskModel

MOST_ENTRIES = 30_000_000

# The budgets' error is charged to first order, so it has to be below this.
FIRST_ORDER = 0.01


@transform(Cost.TRIALS, needs=[continuous, elementwise])
def risk_parity(model: Model) -> Step | Refusal:
    """Find w >= 0 whose risk contributions w[i] (S w)[i] are in given proportions b, under one linear budget.

    For definite S there is exactly one: the minimiser of y'Sy / 2 - b' log y, rescaled. So any objective
    is settled; and one that adds up the squared misses of those proportions has the optimum zero there.
    """
    model = model.normal
    (objective, back), w = split_constant(model.objective), model.variables
    balances, budget = (
        model.rows[model.equal & ~model.rows.is_affine()],
        model.rows[model.equal & model.rows.is_affine()],
    )
    is_penalised = not len(balances)
    if is_penalised:
        if (peeled := peel_until(objective, model, lambda node: _misses(node) is not None)) is None:
            return Refusal("nothing balances risk contributions")
        objective, back = peeled[0], (*peeled[1], *back)
        balances = _misses(objective) or balances
    if balances.is_affine().any() or len(balances) < len(w) - 1:
        return Refusal("nothing balances risk contributions")
    balances = as_ratio(balances)[0]
    found = _risk_model(balances if is_quadratic(balances) else expand(balances, 10**5), w)
    if found is None:
        return Refusal("the nonlinear equalities do not fix the proportions of risk contributions")
    prices, offset = budget.affine(w)
    if not (is_penalised or np.all(model.ranges.sign(w) > 0)) or len(budget) != 1 or offset[0] == 0:
        return Refusal(f"it needs {show_names(w)} >= 0 and one budget, such as cp.sum({show_names(w)}) == 1", near=True)
    S, budgets, mismatch, units = found

    def cost(y: Array) -> tuple[float, Array]:
        values = model.at(objective, units * y)
        return float(values.value[0]), units * values.gradient()

    risks = RiskModel(S, budgets, mismatch, units * prices.toarray()[0] / -offset[0])
    return Step(
        RiskBudgets(risks, cost, WithinRange(0.0) if is_penalised else None),
        "exactly one long-only portfolio has these risk contributions, and a convex problem finds it",
        conditions=(Condition("the covariance is positive definite, and the risk budgets are positive"),),
        point_back=lambda y: units * y,
        bound_back=back,
        changes=(
            (
                "w[i] * (S @ w)[i] in proportion to b[i]",
                "minimise cp.quad_form(y, S) / 2 - b @ cp.log(y), and rescale y",
            ),
        ),
    )


def _misses(objective: Nodes) -> Nodes | None:
    """The expressions whose squares or absolute values the objective adds up, or takes the largest of."""
    terms = objective.terms()
    atoms = objective.at(terms.node)
    if np.all(terms.weight > 0) and len(atoms) == 1 and atoms.kind[0] == Kind.MAX:
        return _misses(atoms.inner().reduce().reshape(1))
    parts = atoms.children()
    is_even = (atoms.kind == Kind.PRODUCT) & parts.all(parts.weight % 2 == 0) & (parts.total(parts.weight > 0) == 1)
    return (
        atoms.at(parts.node[parts.weight > 0])
        if np.all((terms.weight > 0) & (is_even | (atoms.kind == Kind.ABS)))
        else None
    )


def _risk_model(rows: Nodes, w: Nodes) -> tuple[Array, Array, float, Array] | None:
    """(S, b, mismatch, units), if with w = units * y the rows are combinations of the y[i] (S y)[i] that vanish
    exactly where those follow b. The mismatch of the coefficients, entry by entry, is as in a `RiskModel`.
    """
    quadratic, n, m = Quadratic.of(rows), len(w), len(rows)
    if m < n - 1 or n < 2 or len(quadratic.left) * n > MOST_ENTRIES or not quadratic.is_complete().all():
        return None
    if len(simplify(quadratic.without_curvature()).terms().node):
        return None
    H, owner, node = quadratic.gram(np.arange(m))
    H, column = H.tocoo(), np.searchsorted(w.ids, node)
    row, i, j = owner[H.row], column[H.row], column[H.col]
    H = sp.csr_array((H.data, (row, i * n + j)), (m, n * n))
    # The first guess gives units in which no asset is lost beside another, and the second is made in those.
    units = np.ones(n)
    for _ in range(2):
        if (guess := _correlations(_in_units(H, units), n)) is None:
            return None
        S, deviations = guess
        units = units / deviations
    budgets = _budgets(H, units)
    # Groups of assets that are uncorrelated have no common unit but the one that their budgets give them.
    group = connected_components(S != 0, directed=False)[1]
    units = units * np.sqrt(np.bincount(group, np.abs(budgets)) / np.bincount(group))[group]
    if not np.all(units > 0) or not is_clearly_definite(S):
        return None
    H = _in_units(H, units)
    D = H[:, :: n + 1].toarray()
    _, values, vectors = sla.svd(D, full_matrices=m < n)
    budgets = vectors[-1] * np.sign(vectors[-1, 0])
    miss = sp.linalg.norm(H - sp.csr_array(D) @ _contributions(S)) + EPS * sp.linalg.norm(H)
    # The budgets are not exactly in the null space of D either.
    miss += np.linalg.norm(np.abs(D @ budgets) + EPS * np.abs(D) @ budgets) * np.linalg.norm(S, 2) / budgets.sum()
    is_parity = np.all(budgets > 0) and miss < min(RESEMBLANCE * np.linalg.norm(D), FIRST_ORDER * values[n - 2])
    return (S, budgets, float(miss / values[n - 2]), units) if is_parity else None


def _in_units(H: Sparse, units: Array) -> Sparse:
    """The flattened matrices of the rows in these units, each with a largest entry of 1."""
    H = rescaled(H, 1.0, np.outer(units, units).ravel())
    return rescaled(H, 1 / np.maximum(abs(H).max(axis=1).toarray(), 1e-300), np.ones(H.shape[1]))


def _budgets(H: Sparse, units: Array) -> Array:
    """The contributions, up to a multiple, at which the rows vanish."""
    D = _in_units(H, units)[:, :: len(units) + 1].toarray()
    lengths = np.linalg.norm(D, axis=0)
    return sla.svd(D / lengths, full_matrices=len(D) < len(units))[2][-1] / lengths


def _contributions(S: Array) -> Sparse:
    """The flattened symmetric matrix of each y[i] (S y)[i]."""
    i, j = np.indices(S.shape).reshape(2, -1)
    places = np.tile(i, 2), np.append(i * len(S) + j, j * len(S) + i)
    return sp.csr_array((np.tile(S.ravel() / 2, 2), places), (len(S), S.size))


def _correlations(H: Sparse, n: int) -> tuple[Array, Array] | None:
    """A guess at the covariance in the rows, as correlations and standard deviations."""
    entries, m = H.tocoo(), H.shape[0]
    row, value = entries.row, entries.data
    i, j = np.divmod(entries.col, n)
    # Row r is Σ D[r, i] w[i] (R w)[i], where R is S with its rows scaled to a unit diagonal.
    D = sp.coo_array((value[i == j], (row[i == j], i[i == j])), (m, n)).toarray()
    G, C = D.T @ D, sp.coo_array((2 * value * D[row, i], (i, j)), (n, n)).toarray()
    g = G.diagonal()
    R = (C * g - G * C.T) / (np.outer(g, g) - G**2)
    if n == 2:  # one equation leaves the correlation open; any small one of the right sign serves
        R[1, 0] = 1e-3 * np.sign(C[0, 1]) / (1 + abs(C[0, 1] / g[0]) + abs(G[0, 1] / g[0]))
        R[0, 1] = (C[0, 1] - G[0, 1] * R[1, 0]) / g[0]
    np.fill_diagonal(R, 1)
    R[np.abs(R * R.T) < 1e-24] = 0
    if not np.isfinite(R).all() or not np.all((variances := _symmetriser(R)) > 0):
        return None
    deviations = np.sqrt(variances)
    S = deviations[:, None] * R / deviations
    return ((S + S.T) / 2, deviations) if np.isfinite(S).all() else None


def _symmetriser(R: Array) -> Array:
    """d with d[i] R[i, j] == d[j] R[j, i] along a spanning tree of the strongest correlations."""
    d, tree = np.ones(len(R)), minimum_spanning_tree(-np.abs(R * R.T) * ~np.eye(len(R), dtype=bool))
    for root in np.unique(connected_components(tree, directed=False)[1], return_index=True)[1]:
        order, parent = breadth_first_order(tree, root, directed=False)
        for j in order[1:]:
            d[j] = d[parent[j]] * R[parent[j], j] / R[j, parent[j]]
    return d
