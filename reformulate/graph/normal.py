"""The normal form, in which spellings of one expression become one node.

A normal sum has no sum among its children. A normal product has no product that could be spliced
in, and its bases are scaled to a largest coefficient of 1. Products of sums stay factored.
Simplifying can enlarge a domain, as in x / x; a model keeps its domains apart for that reason.
"""

from itertools import repeat

import numpy as np

from ..arrays import TINY, Array, chunks, starts
from ..certificates.rounding import SMALLEST_UNIT, is_rounding
from ..errors import NoReformulation
from .nodes import ONE, ZERO, Graph, Kind, Memo, Nodes, Terms
from .values import operate


def simplify(nodes: Nodes) -> Nodes:
    return nodes.at(_rebuild(nodes.graph, nodes.ids.ravel(), nodes.graph.normal).reshape(nodes.ids.shape))


class Substitution:
    """Puts new expressions in place of variables or other normal nodes that are not sums, and simplifies."""

    def __init__(self, old: Nodes, new: Nodes) -> None:
        self._memo = Memo()
        self._memo[old.ids] = simplify(new).ids

    def __call__(self, nodes: Nodes) -> Nodes:
        return nodes.at(_rebuild(nodes.graph, simplify(nodes).ids.ravel(), self._memo).reshape(nodes.ids.shape))


def is_whole(values: Array) -> Array:
    return values == np.round(values)


def is_natural(values: Array) -> Array:
    return is_whole(values) & (values >= 0)


def are_equal(first: Array | float, second: Array | float) -> Array:
    """Whether weights or exponents differ only by rounding, as 3 * (1 / 3) and 1 may."""
    return is_rounding(first - second, np.maximum(np.abs(first), np.abs(second)))


def factors(nodes: Nodes) -> Terms:
    """Normal nodes as lists of bases with exponents. A node that is not a product is its own base."""
    ids = nodes.ids.ravel()
    return nodes.graph.opened(ids[ids != ONE], Kind.PRODUCT, np.flatnonzero(ids != ONE), len(ids))


def unit_multiples(nodes: Nodes) -> Nodes:
    """The positive multiple of each expression that serves as a base of powers and logarithms."""
    return nodes.at(_scaled(nodes.graph, simplify(nodes).ids, signed=False)[1])


def proportional(nodes: Nodes) -> tuple[Array, Nodes, Array]:
    """(scale, core, offset) with nodes = scale * core + offset, where proportional expressions share a core."""
    terms = simplify(nodes).terms()
    offset, terms = terms.total(terms.weight * (terms.node == ONE)), terms[terms.node != ONE]
    scale = terms.most(np.abs(terms.weight))
    scale[terms.counts > 0] *= np.sign(terms.weight[starts(terms.counts)[terms.counts > 0]])
    return scale, nodes.at(_sum(nodes.graph, terms.with_nodes(terms.node, terms.weight / terms.spread(scale)))), offset


def _rebuild(graph: Graph, ids: Array, memo: Memo) -> Array:
    todo = graph.distinct(ids[memo[ids] < 0])
    if len(todo):
        terms = Nodes(graph, todo).terms()
        atoms = graph.distinct(terms.node[memo[terms.node] < 0])
        for kind in np.unique(graph.kind[atoms]):
            batch = atoms[(graph.kind[atoms] == kind) & (memo[atoms] < 0)]
            if len(batch):
                memo[batch] = _rebuild_atoms(graph, Kind(kind), batch, memo)
        memo[todo] = _sum(graph, terms.with_nodes(memo[terms.node]))
    return memo[ids]


def _rebuild_atoms(graph: Graph, kind: Kind, ids: Array, memo: Memo) -> Array:
    if kind <= Kind.VARIABLE:
        return ids
    children = graph.children(ids)
    if kind == Kind.OUTPUT:
        rebuilt, is_plain = np.empty(len(ids), int), ~np.isin(children.node, list(graph.deferred))
        rebuilt[is_plain] = _rebuild(graph, children.node[is_plain], memo) + (ids - children.node)[is_plain]
        for call in np.unique(children.node[~is_plain]):
            own = children.node == call
            rebuilt[own] = _rebuild(graph, graph.deferred[call]().ids[ids[own] - call - 1], memo)
        return rebuilt
    children = children.with_nodes(_rebuild(graph, children.node, memo))
    if kind == Kind.CALL:
        return np.array([_call(graph, node, children.node[children.row == k]) for k, node in enumerate(ids)])
    if kind == Kind.PRODUCT:
        return _product(graph, children)
    scale, unit = _scaled(graph, children.node)
    is_constant = children.all(np.isin(unit, (ZERO, ONE)))
    result = np.zeros(len(ids), int)
    if is_constant.any():
        numbers = operate(graph, kind, children, scale * (unit == ONE))[is_constant]
        result[is_constant] = _sum(graph, Terms.table(np.full((len(numbers), 1), ONE), numbers[:, None]))
    if not is_constant.all():
        result[~is_constant] = _function(graph, kind, children.select(~is_constant))
    return result


def _call(graph: Graph, node: int, children: Array) -> int:
    if not np.array_equal(children, graph.children(np.array([node])).node):
        node = int(graph.call(graph.calls[node], children).ids.min()) - 1
    own = np.arange(node, node + 1 + graph.calls[node].template.size)
    graph.normal[own] = own
    return node


def _function(graph: Graph, kind: Kind, children: Terms) -> Array:
    if kind == Kind.MAX:
        children = children.merged()
        maxima = _intern(graph, kind, children.with_nodes(children.node, np.ones(len(children.node))))
        return np.where(children.counts == 1, children.node[starts(children.counts)], maxima)
    if kind == Kind.ENTROPY:
        return _entropy(graph, children)
    if kind in (Kind.EXP, Kind.MAP):
        return _intern(graph, kind, children)
    scale, unit = _scaled(graph, children.node, signed=kind != Kind.LOG)
    atoms = _intern(graph, kind, children.with_nodes(unit))
    if kind == Kind.LOG:
        return _sum(graph, Terms.table(np.c_[atoms * 0 + ONE, atoms], np.c_[np.log(scale), np.ones(len(atoms))]))
    return _sum(graph, Terms.table(atoms[:, None], np.abs(scale)[:, None])) if kind == Kind.ABS else atoms


def _entropy(graph: Graph, children: Terms) -> Array:
    """αa log(αa / βb) = α a log(a / b) + α log(α / β) a."""
    scale, unit = _scaled(graph, children.node, signed=False)
    # The weights only tell the two places apart.
    atoms = _intern(graph, Kind.ENTROPY, children.with_nodes(unit, np.tile([1.0, -1.0], children.size)))
    (alpha, beta), (a, b) = scale.reshape(-1, 2).T, unit.reshape(-1, 2).T
    return _sum(
        graph, Terms.table(np.c_[a, atoms], np.c_[alpha * np.log(alpha / beta), alpha * (a != b) * (a != ZERO)])
    )


def _product(graph: Graph, terms: Terms) -> Array:
    coefficient = np.ones(terms.size)
    logarithm = np.zeros(terms.size)
    while True:
        scale, base = _scaled(graph, terms.node, signed=is_whole(terms.weight))
        with np.errstate(all="ignore"):
            scale = scale * (base != ZERO)
            np.multiply.at(coefficient, terms.row, scale**terms.weight)
            logarithm += terms.total(terms.weight * np.log(np.abs(scale)))
        terms = terms.with_nodes(base)[base > ONE].merged()
        nearest = np.round(terms.weight)
        terms = terms.with_nodes(terms.node, np.where(are_equal(terms.weight, nearest), nearest, terms.weight))
        kind, inner = graph.kind[terms.node], graph.children(terms.node * (graph.kind[terms.node] != Kind.SUM))
        # (ab)ⁿ = aⁿbⁿ for whole n, or where a and b are roots already; |a|ⁿ = aⁿ for even n.
        opens = (kind == Kind.PRODUCT) & (is_whole(terms.weight) | inner.all(~is_whole(inner.weight)))
        opens |= (kind == Kind.ABS) & (terms.weight % 2 == 0)
        if not opens.any():
            break
        inner = inner[opens[inner.row]]
        spliced = Terms(terms.size, terms.row[inner.row], inner.node, terms.weight[inner.row] * inner.weight)
        terms = Terms.join([terms[~opens], spliced])
    terms = terms[terms.weight != 0]
    is_lost = np.abs(coefficient) < TINY
    if is_lost.any() and np.any(is_lost & (logarithm > np.log(SMALLEST_UNIT) * terms.total(np.abs(terms.weight)))):
        raise NoReformulation("The coefficient of a product or a power underflows. Choose units nearer to 1.")
    products = _collapse(graph, Kind.PRODUCT, terms)
    return _sum(graph, Terms.table(products[:, None], coefficient[:, None]))


def _scaled(graph: Graph, ids: Array, signed: Array | bool = True) -> tuple[Array, Array]:
    """(scale, unit) with node = scale * unit. The scale is negative only for a lone term, where `signed` allows."""
    scale, unit, is_sum = np.ones(len(ids)), ids.copy(), (graph.kind[ids] == Kind.SUM) & (ids != ZERO)
    if is_sum.any():
        terms = graph.children(ids[is_sum])
        is_lone = terms.counts == 1
        size = terms.most(np.abs(terms.weight) * ((terms.node != ONE) | terms.spread(is_lone)))
        size *= np.where(is_lone & np.broadcast_to(signed, ids.shape)[is_sum], np.sign(terms.total(terms.weight)), 1)
        scale[is_sum] = size
        if np.any(size != 1):
            unit[is_sum] = _collapse(graph, Kind.SUM, terms.with_nodes(terms.node, terms.weight / terms.spread(size)))
    return scale, unit


def _sum(graph: Graph, terms: Terms) -> Array:
    if not np.isfinite(terms.weight).all():
        raise NoReformulation("An expression is undefined at every point, or its coefficients overflow.")
    return _collapse(graph, Kind.SUM, graph.flatten(terms))


def _collapse(graph: Graph, kind: Kind, terms: Terms) -> Array:
    """Sums or products, where a lone term of weight 1 is that term itself."""
    ids = np.full(terms.size, ZERO if kind == Kind.SUM else ONE)
    is_itself, first = terms.counts == 1, starts(terms.counts)
    is_itself[is_itself] = terms.weight[first[is_itself]] == 1
    ids[is_itself] = terms.node[first[is_itself]]
    if (needs_node := (terms.counts > 0) & ~is_itself).any():
        ids[needs_node] = _intern(graph, kind, terms.select(needs_node))
    return ids


def _intern(graph: Graph, kind: Kind, terms: Terms) -> Array:
    """The one node with each list of children. Weights that differ only by rounding count as equal."""
    ids = _by_hash(graph, kind, terms, ignored_bits=10)
    found = graph.children(ids).weight
    if not np.array_equal(found, terms.weight) and (differs := terms.any(~are_equal(found, terms.weight))).any():
        ids[differs] = _by_hash(graph, kind, terms.select(differs), ignored_bits=0)
    return ids


def _by_hash(graph: Graph, kind: Kind, terms: Terms, ignored_bits: int) -> Array:
    mixed = np.empty(len(terms.node), np.uint64)
    for chunk in chunks(len(mixed)):
        bits = np.ascontiguousarray(terms.weight[chunk]).view(np.uint64)
        weights = (bits + np.uint64(2**ignored_bits // 2)) >> np.uint64(ignored_bits)
        mixed[chunk] = _mix(_mix(terms.node[chunk].astype(np.uint64) + np.uint64(kind << 56)) ^ weights)
    keys, first, inverse = np.unique(terms.fold(np.add, mixed), True, True)
    ids = np.fromiter(map(graph.interned.get, keys.tolist(), repeat(-1)), int, len(keys))
    if len(new := np.flatnonzero(ids < 0)):
        new = new[np.argsort(first[new])]
        ids[new] = graph.add(kind, terms.select(first[new])).ids
        graph.normal[ids[new]] = ids[new]
        graph.interned.update(zip(keys[new].tolist(), ids[new].tolist()))
    return ids[inverse]


def _mix(bits: Array) -> Array:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
