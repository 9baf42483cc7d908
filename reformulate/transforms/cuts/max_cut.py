"""Quadratics over variables that each take one of two values."""

import time
from collections.abc import Iterator

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, largest
from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import rounding
from ...errors import NoReformulation
from ...forms.monotone import without_roots
from ...forms.piecewise import as_pieces
from ...graph.dependence import support
from ...graph.model import Model
from ...graph.nodes import ONE, ZERO, Nodes
from ...graph.normal import Substitution
from ...programs.contract import Context, Finding, Routine
from ..contract import Cost, Refusal, Step, counted, transform
from .pairs import pairwise
from .proof import DiagonalShift

MOST_VARIABLES = 5000  # the eigenvalue comes from a dense matrix


@transform(Cost.SEARCH)
def max_cut(model: Model) -> Step | Refusal:
    """Minimise a sum of terms in at most two variables, each boolean or held to two values, as by x**2 == 1.

    In signs s that is s'Cs, and s s' relaxes to any semidefinite matrix of unit diagonal. A low-rank
    factor solves that, and its diagonal multipliers give a bound through one eigenvalue.
    """
    values = _two_values(model) if len(model.variables) <= MOST_VARIABLES else None
    if values is None:
        return Refusal(f"it takes at most {MOST_VARIABLES:,} variables of two values each, and no other constraint")
    (low, high), x, n = values, model.variables, len(model.variables)
    objective = (
        model.objective
        if np.all((low == 0) & (high == 1))
        else Substitution(x, low + (high - low) * x)(model.objective)
    )
    if isinstance(tables := pairwise(objective), str):
        return Refusal(tables)
    # The sign at position n is fixed at 1, and turns linear terms into products.
    mean, second, first, both = (
        np.array([[1, 1, 1, 1], [-1, 1, -1, 1], [-1, -1, 1, 1], [1, -1, -1, 1]]) @ tables.values / 4
    )
    i, j = (np.where(ids == ZERO, n, np.searchsorted(x.ids, ids)) for ids in (tables.first, tables.second))
    last = np.full(len(i), n)
    C = sp.csr_array(
        (np.concatenate([both, first, second]) / 2, (np.r_[i, i, j], np.r_[j, last, last])), (n + 1, n + 1)
    )
    offset = tables.least_total(mean) + 2 * C.trace() - rounding(np.abs(tables.values[:, tables.second != ZERO]).sum())
    C = sp.csr_array(C + C.T - 2 * sp.diags_array(C.diagonal()))
    return Step(
        Routine(lambda context: _findings(C, context), lambda: _relaxation(C), narrows_gap=False),
        f"it is a quadratic in {counted(n, 'sign')}, whose products relax to a semidefinite matrix",
        "relaxation",
        conditions=(Condition("every variable has two values, and every term has at most two variables"),),
        point_back=lambda signs: np.where(signs[:-1] == signs[-1], high, low),
        bound_back=(Increasing("shift", float(offset)),),
    )


def _two_values(model: Model) -> tuple[Array, Array] | None:
    low, high = np.ceil(model.lower), np.floor(model.upper)
    low[~(model.integer & np.isin(high - low, (0, 1)))] = np.nan
    for cone in model.memberships:
        if (
            not cone.is_a(cp.FiniteSet)
            or np.size(cone.call.data[1]) != 2
            or not np.isin(cone.arguments.ids, model.variables.ids).all()
        ):
            return None
        place = np.searchsorted(model.variables.ids, cone.arguments.ids)
        low[place], high[place] = np.sort(cone.call.data[1])
    if len(model.rows):
        if not model.equal.all() or len(model.rows) != len(low):
            return None
        return _roots(model.rows.updated(*without_roots(model.rows, model.ranges)), model)
    return (low, high) if np.isfinite(low).all() else None


def _roots(rows: Nodes, model: Model) -> tuple[Array, Array] | None:
    """The two solutions of one quadratic equation for each variable."""
    first, last = support(rows)
    terms = rows.terms()
    if np.any(first != last) or not np.array_equal(np.sort(last), model.variables.ids):
        return None
    terms = terms[terms.node != ONE]
    pieces = as_pieces(terms, model.variables)
    if pieces is None or len(pieces.low) > 1:
        return None
    if np.any(is_concave := pieces.curvature[0] < 0):  # only a convex one is expanded between its roots
        return _roots(rows[np.argsort(last)] * np.where(is_concave, -1.0, 1.0), model)
    a, b, c = pieces.curvature[0], pieces.slope[0], pieces.value[0] + rows.offset()[np.argsort(last)]
    centre, radius = pieces.anchor[0] - b / (2 * a), np.sqrt(b * b - 4 * a * c) / np.abs(2 * a)
    return (centre - radius, centre + radius) if np.isfinite(radius).all() else None


def _findings(C: Sparse, context: Context) -> Iterator[Finding]:
    from .annealing import anneal, unit_rows

    rng, n = np.random.default_rng(0), C.shape[0]
    V = unit_rows(C, rng, time.monotonic() + context.remaining / 3)
    yield Finding(proof=DiagonalShift(C.toarray(), np.sum(V * (C @ V), axis=1)))
    hot = 2 * np.median(np.sqrt((C**2).sum(axis=1))) + 1e-300
    sweeps = int(np.clip(2e7 // (C.nnz + 10 * n), 30, 2000))
    for seed in range(8):
        signs = np.where(V @ rng.normal(size=V.shape[1]) < 0, -1.0, 1.0)
        temperatures = np.append(np.geomspace(hot * (0.3 + 0.7 * (seed % 2)), hot / 30, sweeps), np.full(10, 1e-300))
        signs = anneal(C.indptr.astype(np.int64), C.indices.astype(np.int64), C.data, signs, temperatures, seed)
        # If these signs are optimal and the relaxation is tight, their own multipliers show it exactly.
        yield Finding(signs, DiagonalShift(C.toarray(), signs * (C @ signs)) if n <= 500 else None)
        if context.remaining <= 0:
            return


def _relaxation(C: Sparse) -> cp.Problem:
    if C.shape[0] > 1000:
        raise NoReformulation("The semidefinite relaxation is not built past 1,000 variables.")
    X = cp.Variable(C.shape, PSD=True, name="X")
    return cp.Problem(cp.Minimize(cp.vdot(C.toarray() / (largest(C) or 1), X)), [cp.diag(X) == 1])
