"""Complex variables whose phase does not matter."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ...arrays import Array, Sparse, product
from ...certificates.proof import Condition
from ...certificates.quadric import Factors
from ...certificates.rounding import rounding
from ...convexity.rearranging import rearrange, trial_levels
from ...forms.identities import degrees
from ...graph.dependence import incidence
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes, Terms
from ...graph.normal import Substitution, factors, simplify
from ...graph.quadratic import Quadratic
from ...graph.text import show_names
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import complex_variables, continuous, elementwise


@transform(Cost.TRIALS, needs=[complex_variables, continuous, elementwise])
def fix_phase(model: Model) -> Step | Refusal:
    """Where |h'w| must be large, as in a signal-to-interference ratio, h'w is taken to be real and nonnegative.

    Then |h'w| is linear. Exact where turning w by any phase changes nothing in the problem, and each
    group of variables that turns together has only one such signal.
    """
    pairs = np.hstack(model.graph.complex_parts)
    pairs = pairs[:, np.isin(pairs, model.variables.ids).all(axis=0)]
    if not pairs.size:
        return Refusal("no complex variable is left")
    model = model.normal
    real, imag = np.searchsorted(model.variables.ids, pairs)
    signals = _signals(model)
    if not signals.size:
        return Refusal("no complex modulus is bounded from below")
    bases = model.rows.at(signals.node).inner()
    group = _groups(model, real, imag)
    touched = incidence(bases, model.variables).tocoo()
    own = np.unique(np.c_[signals.row[touched.row], group[touched.col]], axis=0)
    if len(own) != signals.size or len(np.unique(own[:, 1])) != signals.size or bases.offset().any():
        return Refusal("several signals share one phase, as in multicast, which is hard in general", near=True)
    # Each group turns at a speed of its own, so that a term which ties two groups together cannot stay put.
    speeds = (1.0 + group[real]) * np.isin(group[real], own[:, 1])
    turning = sp.csr_array((speeds, (imag, real)), shape=(len(group) + 1,) * 2)
    if not _is_invariant(_quadratic_parts(model, model.graph.add(Kind.SUM, signals)), model, turning - turning.T):
        return Refusal(f"turning the phase of {show_names(bases)} changes the problem", near=True)
    kept = bases[::2]
    dropped = bases[1::2]
    new = model.mapped(Substitution(model.rows.at(signals.node[1::2]), dropped * 0.0))
    return Step(
        new.adding(dropped, equal=True).adding(-kept),
        f"no phase matters, so {counted(signals.size, 'signal')} can be taken real and nonnegative",
        conditions=(Condition("every term of the problem keeps its value when each signal's variables are turned"),),
    )


def _signals(model: Model) -> Terms:
    """The pairs of squares whose sum some constraint, or a level of the objective, wants large."""
    (least,), (most,) = model.ranges.of(model.objective)
    levels = model.graph.concatenate([model.objective - level for level in trial_levels(least, most)[:2]])
    rows = model.graph.concatenate([model.rows[~model.equal], levels])
    arranged = rearrange(rows, np.zeros(len(rows), bool), model.ranges)
    terms = arranged.rows[~arranged.is_convex].terms()
    terms = terms[(terms.weight < 0) & (rows.at(terms.node).kind == Kind.PRODUCT)]
    larger = model.graph.add(Kind.SUM, terms.with_nodes(terms.node, -terms.weight))
    terms = simplify(larger.updated(terms.counts == 1, larger[terms.counts == 1] ** 2)).terms()
    parts = factors(rows.at(terms.node))
    is_square = (parts.counts == 1) & parts.all((parts.weight == 2) & rows.at(parts.node).is_affine())
    terms = terms.select((terms.counts == 2) & terms.all(is_square))
    return terms.select(np.unique(terms.node.reshape(-1, 2), axis=0, return_index=True)[1])


def _groups(model: Model, real: Array, imag: Array) -> Array:
    """A label for each variable. Those that meet in a linear expression must turn together."""
    inner = model.parts()
    links = incidence(inner[inner.is_affine()], model.variables)
    n = len(model.variables)
    twins = sp.csr_array((np.ones(len(real)), (real, imag)), shape=(n, n))
    return connected_components(links.T @ links + twins, directed=False)[1]


def _quadratic_parts(model: Model, signals: Nodes) -> Nodes:
    """The largest parts of degree at most two. Where those are invariant, so is whatever is built on them."""
    graph = model.graph
    roots = graph.concatenate([model.objective, model.rows, model.domains, signals])
    inner = roots.at(graph.below(roots.ids))
    outer = inner[~(degrees(inner, model.variables) <= 2)]
    sums = outer[outer.kind == Kind.SUM].children()
    within_sums = graph.add(Kind.SUM, sums[degrees(roots.at(sums.node), model.variables) <= 2])
    parts = graph.concatenate([roots, outer[outer.kind != Kind.SUM].inner(), within_sums])
    return parts.at(np.unique(parts.ids[degrees(parts, model.variables) <= 2]))


def _is_invariant(parts: Nodes, model: Model, velocity: Sparse) -> bool:
    """Whether each part stays put as (x, 1) moves at velocity @ (x, 1): every coefficient of its rate must cancel."""
    graph = model.graph
    quadratic = Quadratic.of(parts)
    if not quadratic.is_complete().all():
        return False
    owner = np.append(quadratic.products.row, np.arange(len(parts)))
    weight = np.append(quadratic.products.weight, np.ones(len(parts)))
    left, right = (
        Factors(*graph.concatenate(side).affine(model.variables)).whole
        for side in ([quadratic.left, quadratic.rest], [quadratic.right, parts.at(np.full(len(parts), ONE))])
    )
    # The rate of Σ weight * left * right is the same kind of sum, with one factor moved at a time.
    moved = sp.vstack([left @ velocity, right @ velocity]).tocoo()
    still = sp.vstack([right, left]).tocoo()
    owner = np.tile(owner, 2)
    weight = np.tile(weight, 2)
    keys = [owner[side.row] * left.shape[1] + side.col for side in (moved, still)]
    distinct = np.unique(np.concatenate(keys))
    shape = len(owner), len(distinct)
    moved = sp.csr_array((moved.data * weight[moved.row], (moved.row, np.searchsorted(distinct, keys[0]))), shape)
    still = sp.csr_array((still.data, (still.row, np.searchsorted(distinct, keys[1]))), shape)
    rate = product(moved.T.tocsr(), still)
    size = product(abs(moved).T.tocsr(), abs(still))
    return not (abs(rate + rate.T) > rounding(size + size.T)).nnz
