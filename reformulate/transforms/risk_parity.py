"""Equal or budgeted risk contributions."""

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from ..arrays import Array, largest
from ..certificates.proof import Condition, WithinRange
from ..forms.expanding import expand
from ..forms.graph import Kind, Nodes
from ..forms.model import Model
from ..forms.monotone import peel_until, split_constant
from ..forms.normal import simplify
from ..forms.quadratic import Quadratic, is_quadratic
from ..forms.ratio import as_ratio
from ..forms.text import show_names
from ..programs.parity import RiskBudgets
from .base import Refusal, Step, refuse_discrete

MOST_ENTRIES = 30_000_000


def risk_parity(model: Model) -> Step | Refusal:
    """Find w >= 0 whose risk contributions w[i] (S w)[i] are in given proportions b, under one linear budget.

    For definite S there is exactly one: the minimiser of y'Sy / 2 - b' log y, rescaled. So any objective
    is settled; and one that adds up the squared misses of those proportions has the optimum zero there.
    """
    if refusal := refuse_discrete(model):
        return refusal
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
    cost, prices = model.evaluator(objective), prices.toarray()[0] / -offset[0]
    scale = cost(np.linspace(1, 2, len(w)) / np.abs(prices).sum()).item()
    return Step(
        RiskBudgets(
            *found, prices, lambda x: cost(x).item(), WithinRange(0.0, 1e-12 * scale) if is_penalised else None
        ),
        "exactly one long-only portfolio has these risk contributions, and a convex problem finds it",
        conditions=(Condition("the covariance is positive definite, and the risk budgets are positive"),),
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


def _risk_model(rows: Nodes, w: Nodes) -> tuple[Array, Array] | None:
    """(S, b) if the rows are combinations of the w[i] (S w)[i] that vanish exactly where those follow b."""
    quadratic, n, m = Quadratic.of(rows), len(w), len(rows)
    if m < n - 1 or n < 2 or len(quadratic.left) * n > MOST_ENTRIES or not quadratic.is_complete().all():
        return None
    if len(simplify(quadratic.without_curvature()).terms().node):
        return None
    H, owner, node = quadratic.gram(np.arange(m))
    H, column = H.tocoo(), np.searchsorted(w.ids, node)
    row, i, j = owner[H.row], column[H.row], column[H.col]
    value = H.data / np.maximum(sp.coo_array((np.abs(H.data), (row, 0 * row)), (m, 1)).toarray()[row, 0], 1e-300)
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
    x = np.random.default_rng(0).uniform(1, 2, n)
    if not np.isfinite(R).all() or largest(np.bincount(row, value * x[i] * x[j], m) - D @ (x * (R @ x))) > 1e-11:
        return None
    variances, null = _symmetriser(R), sla.null_space(D / np.sqrt(g), rcond=1e-10)
    S = variances[:, None] * R
    if null.shape[1] != 1 or not np.all(variances > 0) or not np.allclose(S, S.T, rtol=1e-7, atol=0):
        return None
    b = variances * null[:, 0] / np.sqrt(g) * np.sign(null[0, 0])
    S, unit = (S + S.T) / 2, np.sqrt(variances)
    return (S, b) if np.all(b > 0) and np.linalg.eigvalsh(S / np.outer(unit, unit))[0] > 1e-12 else None


def _symmetriser(R: Array) -> Array:
    """d with d[i] R[i, j] == d[j] R[j, i] along a spanning tree of the strongest correlations."""
    d, tree = np.ones(len(R)), minimum_spanning_tree(-np.abs(R * R.T) * ~np.eye(len(R), dtype=bool))
    for root in np.unique(connected_components(tree, directed=False)[1], return_index=True)[1]:
        order, parent = breadth_first_order(tree, root, directed=False)
        for j in order[1:]:
            d[j] = d[parent[j]] * R[parent[j], j] / R[j, parent[j]]
    return d
