"""Complex variables whose phase does not matter."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ..arrays import Array
from ..certificates.proof import Condition
from ..forms.dependence import incidence
from ..forms.graph import Kind, Nodes, Terms
from ..forms.identities import is_polynomial
from ..forms.model import Model
from ..forms.normal import Substitution, factors, simplify
from ..forms.rearranging import rearrange
from ..forms.text import show, show_names
from .base import Refusal, Step, counted, refuse_discrete
from .bisection import trial_levels


def fix_phase(model: Model) -> Step | Refusal:
    """Where |h'w| must be large, as in a signal-to-interference ratio, h'w is taken to be real and nonnegative.

    Then |h'w| is linear. Exact where turning w by any phase changes nothing in the problem, and each
    group of variables that turns together has only one such signal.
    """
    pairs = np.hstack(model.graph.complex_parts)
    pairs = pairs[:, np.isin(pairs, model.variables.ids).all(axis=0)]
    if not pairs.size or refuse_discrete(model):
        return Refusal("it needs complex variables, and elementwise constraints")
    model, real, imag = model.normal, *np.searchsorted(model.variables.ids, pairs)
    signals = _signals(model)
    if not signals.size:
        return Refusal("no complex modulus is bounded from below")
    bases = model.rows.at(signals.node).inner()
    group = _groups(model, real, imag)
    touched = incidence(bases, model.variables).tocoo()
    own = np.unique(np.c_[signals.row[touched.row], group[touched.col]], axis=0)
    if len(own) != signals.size or len(np.unique(own[:, 1])) != signals.size or bases.offset().any():
        return Refusal("several signals share one phase, as in multicast, which is hard in general", near=True)
    if not _is_invariant(model, model.graph.add(Kind.SUM, signals), real, imag, group, own[:, 1]):
        return Refusal(f"turning the phase of {show_names(bases)} changes the problem", near=True)
    kept, dropped = bases[::2], bases[1::2]
    new = model.mapped(Substitution(model.rows.at(signals.node[1::2]), dropped * 0.0))
    return Step(
        new.restricted(dropped, equal=True).restricted(-kept),
        f"no phase matters, so {counted(signals.size, 'signal')} can be taken real and nonnegative",
        conditions=(Condition("every term of the problem keeps its value when each signal's variables are turned"),),
        changes=((f"abs(h @ {show_names(bases[:2])})", f"its real part, {show(kept[0])}, with its imaginary part 0"),),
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
    links, n = incidence(inner[inner.is_affine()], model.variables), len(model.variables)
    twins = sp.csr_array((np.ones(len(real)), (real, imag)), shape=(n, n))
    return connected_components(links.T @ links + twins, directed=False)[1]


def _is_invariant(model: Model, signals: Nodes, real: Array, imag: Array, group: Array, turning: Array) -> bool:
    """Compare, at a random point, every largest polynomial part. Whatever is built on those is then invariant too."""
    roots = model.graph.concatenate([model.objective, model.rows, signals])
    inner = roots.at(model.graph.below(roots.ids))
    outer = inner[~is_polynomial(inner)]
    sums = outer[outer.kind == Kind.SUM].children()
    polynomial_parts = model.graph.add(Kind.SUM, sums[is_polynomial(roots.at(sums.node))])
    parts = model.graph.concatenate([roots, outer[outer.kind != Kind.SUM].inner(), polynomial_parts])
    terms = parts[is_polynomial(parts)].terms()
    rng = np.random.default_rng(0)
    x = rng.normal(size=len(model.variables))
    phase = np.exp(2j * np.pi * rng.random(group.max() + 1) * np.isin(np.arange(group.max() + 1), turning))
    turned, z = x.copy(), (x[real] + 1j * x[imag]) * phase[group[real]]
    turned[real], turned[imag] = z.real, z.imag
    before, after = (terms.weight * model.at(roots.at(terms.node), point).value for point in (x, turned))
    varies = before != after
    return bool(np.all(np.abs(terms.total(before - after)) <= 1e-11 * terms.total(np.abs(before) * varies)))
