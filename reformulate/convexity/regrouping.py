"""Identities between the terms of a sum, by which one that is convex takes in one that is concave."""

from functools import partial
from itertools import product

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, narrowed, starts
from ..graph.dependence import support
from ..graph.nodes import ONE, ZERO, Kind, Nodes, Terms
from ..graph.normal import proportional, simplify
from ..graph.ranges import Ranges

MOST_PAIRS = 200_000  # of entropies, each of which takes a cone


def regrouped(sums: Nodes, ranges: Ranges) -> Nodes:
    """Normal sums, with the rules applied to those that have such terms of both signs."""
    for_entropies = partial(_with_entropies_of_one_sign, ranges=ranges)
    for kinds, rule in (((Kind.MAX, Kind.ABS), with_kinks_netted), ((Kind.ENTROPY,), for_entropies)):
        terms = sums.terms()
        kind = sums.at(terms.node).kind
        is_own = (kind == kinds[0]) | (kind == kinds[-1])
        if is_own.any() and (is_mixed := _has_both_signs(terms[is_own])).any():
            sums = sums.updated(is_mixed, rule(sums[is_mixed]))
    return sums


def _has_both_signs(terms: Terms) -> Array:
    return terms.any(terms.weight > 0) & terms.any(terms.weight < 0)


def as_sizes(atoms: Nodes) -> tuple[Nodes, Nodes]:
    """(affine, size) with each atom their sum, where the size is a multiple of |a|, and is the same for a and -a.

    So max(a, b) is (a + b) / 2 + |a - b| / 2. An atom that is no kink in affine expressions is its own size.
    """
    children = atoms.children()
    is_pair = (atoms.kind == Kind.MAX) & (children.counts == 2)
    is_kink = (is_pair | (atoms.kind == Kind.ABS)) & children.all(atoms.at(children.node).is_affine())
    options = atoms[is_kink].children()
    first = atoms.at(options.node[starts(options.counts)])
    second = (-first).updated(is_pair[is_kink], atoms[is_kink & is_pair].inner()[1::2])
    scale, core, offset = proportional((first - second) / 2)
    side = np.where(scale < 0, -1.0, 1.0)
    sizes = simplify((core * (scale * side) + offset * side).apply(Kind.ABS))
    return simplify((atoms * 0.0).updated(is_kink, (first + second) / 2)), atoms.updated(is_kink, sizes)


def with_kinks_netted(sums: Nodes) -> Nodes:
    """Gains and losses differ by an affine term: max(a, 0) - k max(-a, 0) = (1 + k) a / 2 + (1 - k) |a| / 2."""
    terms = sums.terms()
    atoms = sums.at(terms.node)
    is_kink = np.isin(atoms.kind, (Kind.MAX, Kind.ABS))
    affine, sizes = as_sizes(atoms[is_kink])
    keys = terms.row[is_kink] * sums.graph.size + proportional(sizes)[1].ids
    is_added = terms.weight[is_kink] > 0
    is_opposed = np.isin(keys, np.intersect1d(keys[is_added], keys[~is_added]))
    if not is_opposed.any():
        return sums
    return simplify(atoms.updated(narrowed(is_kink, is_opposed), (affine + sizes)[is_opposed]).sums(terms))


def _with_entropies_of_one_sign(sums: Nodes, ranges: Ranges) -> Nodes:
    hopeful = np.flatnonzero(_may_hold_mixtures(sums))
    if len(hopeful):
        sums = sums.updated(hopeful, _with_fixed_entropies_as_tangents(sums[hopeful], ranges))
    for row in hopeful:
        for rule, side in product((_mixtures_opened, _mixtures_collected), (1, -1)):
            found = rule(sums[[row]] * side)
            if found is not None and _are_entropies_convex(found):
                sums = sums.updated([row], simplify(found * side))
                break
    return sums


def _may_hold_mixtures(sums: Nodes) -> Array:
    """The rules take one sum at a time. They need plain entropies of both signs, or a part over its own mixture."""
    terms = sums.terms()
    atoms = sums.at(terms.node)
    is_plain = _is_plain_entropy(atoms)
    is_relative = (atoms.kind == Kind.ENTROPY) & ~is_plain
    first, last = support(atoms[is_relative].inner())
    may_share = (first[::2] <= last[1::2]) & (first[1::2] <= last[::2])
    return _has_both_signs(terms[is_plain]) | terms.any(narrowed(is_relative, may_share))


def _with_fixed_entropies_as_tangents(sums: Nodes, ranges: Ranges) -> Nodes:
    """As that of a marginal is, where other constraints give it. A number would change their multipliers."""
    terms = sums.terms()
    atoms = sums.at(terms.node)
    is_plain = _is_plain_entropy(atoms)
    low, high = ranges.without(atoms[is_plain]).of(atoms[is_plain].inner()[::2])
    is_fixed = (low == high) & (low > 0)
    tangents = atoms[is_plain].inner()[::2][is_fixed] * (np.log(low[is_fixed]) + 1) - low[is_fixed]
    return simplify(atoms.updated(narrowed(is_plain, is_fixed), tangents).sums(terms))


def _are_entropies_convex(total: Nodes) -> bool:
    terms = total.terms()
    return bool(np.all(terms.weight[total.at(terms.node).kind == Kind.ENTROPY] > 0))


def _is_plain_entropy(atoms: Nodes) -> Array:
    """Which are a log a, for an affine a."""
    is_entropy = atoms.kind == Kind.ENTROPY
    inner = atoms[is_entropy].inner()
    return narrowed(is_entropy, inner[::2].is_affine() & (inner.ids[1::2] == ONE))


def _mixtures_opened(total: Nodes) -> Nodes | None:
    """-m log m = Σ a b log(b / m) - Σ a b log b - c log m, for a mixture m = Σ a b + c with a, c >= 0.

    The sum is then convex if its own terms b log b make up for the second of these. No two b share a variable.
    """
    terms = total.terms()
    atoms = total.at(terms.node)
    chosen = _is_plain_entropy(atoms)
    weight = terms.weight[chosen]
    parts = atoms[chosen].inner()[::2][weight > 0]
    mixtures = atoms[chosen].inner()[::2][weight < 0]
    shares = _shares(mixtures, parts)
    if shares is None or not 0 < shares.nnz <= MOST_PAIRS:
        return None
    rest = simplify(mixtures - parts.combined(shares))
    if len(rest.terms().varying().node) or np.any(rest.offset() < 0):
        return None
    pairs = shares.tocoo()
    b = parts[pairs.col]
    differences = b.apply(Kind.ENTROPY, mixtures[pairs.row]) - b.apply(Kind.ENTROPY, b.at(ONE))
    opened = differences.totals(pairs.row, len(mixtures), pairs.data) - mixtures.apply(Kind.LOG) * rest.offset()
    return simplify(atoms.updated(narrowed(chosen, weight < 0), -opened).sums(terms))


def _mixtures_collected(total: Nodes) -> Nodes | None:
    """The other way round: -Σ a b log(b / m) = k m log m - Σ a b log b, where Σ a b = k m.

    So the mutual information is concave in a channel's input, however it is typed.
    """
    terms = total.terms()
    atoms = total.at(terms.node)
    chosen = (atoms.kind == Kind.ENTROPY) & (terms.weight < 0) & ~_is_plain_entropy(atoms)
    inner = atoms[chosen].inner()
    if not chosen.any() or not inner.is_affine().all():
        return None
    parts = inner[::2]
    ids, owner = np.unique(inner.ids[1::2], return_inverse=True)
    mixtures = total.at(ids)
    shares = sp.csr_array((-terms.weight[chosen], (owner, np.arange(len(parts)))))
    added = parts.combined(shares)
    multiple = proportional(added)[0] / proportional(mixtures)[0]
    if not np.isfinite(multiple).all() or np.any(simplify(added - mixtures * multiple).ids != ZERO):
        return None
    own = atoms.updated(chosen, parts.apply(Kind.ENTROPY, parts.at(ONE))).sums(terms)
    return simplify(own + mixtures.apply(Kind.ENTROPY, parts.at(ONE)).combined(multiple[None, :]))


def _shares(mixtures: Nodes, parts: Nodes) -> sp.csr_array | None:
    """How much of each part each mixture has, going by that part's first variable; if no share is negative."""
    own = parts.terms().varying()
    if not len(parts) or len(np.unique(own.node)) < len(own.node):
        return None
    first = starts(own.counts)
    terms = mixtures.terms()
    part_of = np.full(parts.graph.size, -1)
    part_of[own.node[first]] = np.arange(len(parts))
    terms = terms[part_of[terms.node] >= 0]
    column = part_of[terms.node]
    shares = terms.weight / own.weight[first][column]
    return sp.csr_array((shares, (terms.row, column)), (len(mixtures), len(parts))) if np.all(shares > 0) else None
