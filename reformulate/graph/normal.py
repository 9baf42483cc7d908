"""The normal form, in which spellings of one expression become one node.

A normal sum has no sum among its children. A normal product has no product that could be spliced
in, and its bases are scaled to a largest coefficient of 1. Products of sums stay factored.
Simplifying can enlarge a domain, as in x / x; a model keeps its domains apart for that reason.
"""

import numpy as np

from ..arrays import MANY, TINY, Array, chunks, narrowed, starts
from ..certificates.rounding import SMALLEST_UNIT, is_rounding
from ..errors import NoReformulation
from .memo import Memo
from .nodes import ONE, ZERO, Graph, Kind, Nodes, Terms
from .operations import operate

# Arrays, since NumPy converts a scalar anew in every operation.
_MIXING = [
    (np.array(30, np.uint64), np.array(0xBF58476D1CE4E5B9, np.uint64)),
    (np.array(27, np.uint64), np.array(0x94D049BB133111EB, np.uint64)),
]
_LAST_SHIFT = np.array(31, np.uint64)


def simplify(nodes: Nodes) -> Nodes:
    return _rebuilt(nodes, nodes.graph.normal)


class Substitution:
    """Puts new expressions in place of normal nodes, and simplifies. A sum is not found within a longer sum."""

    def __init__(self, old: Nodes, new: Nodes) -> None:
        self._memo = Memo()
        self._memo[old.ids] = simplify(new).ids

    def __call__(self, nodes: Nodes) -> Nodes:
        return _rebuilt(simplify(nodes), self._memo)

    def as_typed(self, nodes: Nodes) -> Nodes:
        """The same, where the old nodes are not normal ones, but stand in these expressions as they are."""
        return _rebuilt(nodes, self._memo)


def is_whole(values: Array) -> Array:
    return values == np.rint(values)


def is_natural(values: Array) -> Array:
    return is_whole(values) & (values >= 0)


def are_equal(first: Array | float, second: Array | float) -> Array:
    """Whether weights or exponents differ only by rounding, as 3 * (1 / 3) and 1 may."""
    return is_rounding(first - second, np.maximum(np.abs(first), np.abs(second)))


def factors(nodes: Nodes) -> Terms:
    """Normal nodes as lists of bases with exponents. A node that is not a product is its own base."""
    return nodes.graph.opened(nodes.ids.ravel(), Kind.PRODUCT, empty=ONE)


def unit_multiples(nodes: Nodes) -> Nodes:
    """The positive multiple of each expression that serves as a base of powers and logarithms."""
    _, units = _scaled(nodes.graph, simplify(nodes).ids, signed=False)
    return nodes.at(units)


def proportional(nodes: Nodes) -> tuple[Array, Nodes, Array]:
    """(scale, core, offset) with nodes = scale * core + offset, where proportional expressions share a core."""
    terms = simplify(nodes).terms()
    offset = terms.offset()
    terms = terms.varying()
    varies = terms.counts > 0
    leading = terms.weight[starts(terms.counts)[varies]]
    scale = terms.most(np.abs(terms.weight))
    scale[varies] *= np.sign(leading)
    core = _sum(nodes.graph, terms.with_weights(terms.weight / terms.spread(scale)))
    return scale, nodes.at(core), offset


def _rebuilt(nodes: Nodes, memo: Memo) -> Nodes:
    return nodes.at(_rebuild(nodes.graph, nodes.ids.ravel(), memo).reshape(nodes.ids.shape))


def _rebuild(graph: Graph, ids: Array, memo: Memo) -> Array:
    """The normal form of each node, given that of those in the memo."""
    known = memo[ids]
    todo = ids[known < 0]
    if not len(todo):
        return known
    todo = graph.distinct(todo)
    if not (graph.kind[todo] == Kind.SUM).any():
        _record_atoms(graph, todo, memo)
        return memo[ids]
    terms = Nodes(graph, todo).terms()
    _record_atoms(graph, graph.distinct(terms.node[memo[terms.node] < 0]), memo)
    memo[todo] = _sum(graph, terms.with_nodes(memo[terms.node]))
    return memo[ids]


def _record_atoms(graph: Graph, atoms: Array, memo: Memo) -> None:
    kinds = graph.kind[atoms]
    for kind in np.bincount(kinds).nonzero()[0].tolist():
        batch = atoms[kinds == kind]
        batch = batch[memo[batch] < 0]  # those under an earlier batch are done
        if len(batch):
            memo[batch] = _rebuild_atoms(graph, Kind(kind), batch, memo)


def _rebuild_atoms(graph: Graph, kind: Kind, ids: Array, memo: Memo) -> Array:
    if kind <= Kind.VARIABLE:
        return ids
    if kind == Kind.OUTPUT:
        return _rebuild_outputs(graph, ids, memo)
    children = graph.children(ids)
    children = children.with_nodes(_rebuild(graph, children.node, memo))
    if kind == Kind.CALL:
        return np.array([_call(graph, node, children.node[children.row == k]) for k, node in enumerate(ids)])
    if kind == Kind.PRODUCT:
        return _product(graph, children)
    return _function_or_constant(graph, kind, children)


def _rebuild_outputs(graph: Graph, ids: Array, memo: Memo) -> Array:
    calls = graph.children(ids).node
    distance = ids - calls
    is_kept = ~np.isin(calls, list(graph.deferred))
    rebuilt = np.empty(len(ids), int)
    rebuilt[is_kept] = _rebuild(graph, calls[is_kept], memo) + distance[is_kept]
    for call in np.unique(calls[~is_kept]):
        spelled_out = graph.deferred[call]()
        own = calls == call
        rebuilt[own] = _rebuild(graph, spelled_out.ids[distance[own] - 1], memo)
    return rebuilt


def _call(graph: Graph, node: int, children: Array) -> int:
    call = graph.calls[node]
    if not np.array_equal(children, graph.inputs(node)):
        node = int(graph.call(call, children).ids.min()) - 1
    own = np.append(node, call.outputs(node))
    graph.normal[own] = own
    return node


def _function_or_constant(graph: Graph, kind: Kind, children: Terms) -> Array:
    scale, unit = _scaled(graph, children.node)
    is_constant = children.all(unit <= ONE)
    result = np.zeros(children.size, int)
    if is_constant.any():
        numbers = operate(graph, kind, children, scale * (unit == ONE))[is_constant]
        result[is_constant] = _multiples(graph, np.full(len(numbers), ONE), numbers)
    if not is_constant.all():
        result[~is_constant] = _function(graph, kind, children.select(~is_constant))
    return result


def _function(graph: Graph, kind: Kind, children: Terms) -> Array:
    if kind == Kind.MAX:
        return _maximum(graph, children)
    if kind == Kind.ENTROPY:
        return _entropy(graph, children)
    if kind in (Kind.EXP, Kind.MAP):
        return _intern(graph, kind, children)
    # log(s a) = log s + log a, |s a| = |s| |a|, and s a is nonzero where a is.
    scale, unit = _scaled(graph, children.node, signed=kind != Kind.LOG)
    atoms = _intern(graph, kind, children.with_nodes(unit))
    if kind == Kind.LOG:
        nodes = np.c_[np.full(len(atoms), ONE), atoms]
        weights = np.c_[np.log(scale), np.ones(len(atoms))]
        return _sum(graph, Terms.table(nodes, weights))
    return _multiples(graph, atoms, np.abs(scale)) if kind == Kind.ABS else atoms


def _maximum(graph: Graph, children: Terms) -> Array:
    distinct = children.merged()
    maxima = _intern(graph, Kind.MAX, distinct.with_weights(np.ones(len(distinct.node))))
    return np.where(distinct.counts == 1, distinct.node[starts(distinct.counts)], maxima)


def _entropy(graph: Graph, children: Terms) -> Array:
    """αa log(αa / βb) = α a log(a / b) + α log(α / β) a."""
    scale, unit = _scaled(graph, children.node, signed=False)
    # The weights only tell the two places apart.
    atoms = _intern(graph, Kind.ENTROPY, children.with_nodes(unit, np.tile([1.0, -1.0], children.size)))
    alpha, beta = scale.reshape(-1, 2).T
    a, b = unit.reshape(-1, 2).T
    remains = (a != b) & (a != ZERO)
    return _sum(graph, Terms.table(np.c_[a, atoms], np.c_[alpha * np.log(alpha / beta), alpha * remains]))


def _product(graph: Graph, powers: Terms) -> Array:
    """Take the bases' scales out and splice inner products in, until none is left."""
    coefficient = np.ones(powers.size)
    logarithm = np.zeros(powers.size)  # of the coefficient's size, which tells an underflow from a true zero
    while True:
        scale, base = _scaled(graph, powers.node, signed=is_whole(powers.weight))
        scale[base == ZERO] = 0
        if (scale != 1).any():
            with np.errstate(all="ignore"):
                np.multiply.at(coefficient, powers.row, scale**powers.weight)
                logarithm += powers.total(powers.weight * np.log(np.abs(scale)))
        powers = _with_whole_exponents(powers.with_nodes(base)[base > ONE].merged())
        spliced = _spliced(graph, powers)
        if spliced is None:
            break
        powers = spliced
    powers = powers[powers.weight != 0]
    _refuse_underflow(coefficient, logarithm, powers)
    return _multiples(graph, _collapse(graph, Kind.PRODUCT, powers), coefficient)


def _with_whole_exponents(powers: Terms) -> Terms:
    """Exponents that are whole but for rounding become so."""
    nearest = np.rint(powers.weight)
    if (nearest == powers.weight).all():
        return powers
    return powers.with_weights(np.where(are_equal(powers.weight, nearest), nearest, powers.weight))


def _spliced(graph: Graph, powers: Terms) -> Terms | None:
    """(ab)ⁿ = aⁿbⁿ for whole n, or where a and b are roots already; |a|ⁿ = aⁿ for even n. None if neither applies."""
    kind = graph.kind[powers.node]
    if not ((kind == Kind.PRODUCT) | (kind == Kind.ABS)).any():
        return None
    inner = graph.children(np.where(kind == Kind.SUM, ZERO, powers.node))  # a sum may be long, and never opens
    opens = (kind == Kind.PRODUCT) & (is_whole(powers.weight) | inner.all(~is_whole(inner.weight)))
    opens |= (kind == Kind.ABS) & (powers.weight % 2 == 0)
    if not opens.any():
        return None
    inner = inner[opens[inner.row]]
    opened = Terms(powers.size, powers.row[inner.row], inner.node, powers.weight[inner.row] * inner.weight)
    return Terms.join([powers[~opens], opened])


def _refuse_underflow(coefficient: Array, logarithm: Array, powers: Terms) -> None:
    is_lost = np.abs(coefficient) < TINY
    if not is_lost.any():
        return
    could_matter = logarithm > np.log(SMALLEST_UNIT) * powers.total(np.abs(powers.weight))
    if np.any(is_lost & could_matter):
        raise NoReformulation("The coefficient of a product or a power underflows. Choose units nearer to 1.")


def _scaled(graph: Graph, ids: Array, signed: Array | bool = True) -> tuple[Array, Array]:
    """(scale, unit) with node = scale * unit. The scale is negative only for a lone term, where `signed` allows."""
    if len(ids) < MANY:
        return _each_scaled(graph, ids, signed)
    cases, which = np.unique(2 * ids + signed, return_inverse=True)  # one long sum may be a factor of every product
    scale, unit = _each_scaled(graph, cases // 2, cases % 2 == 1)
    return scale[which], unit[which]


def _each_scaled(graph: Graph, ids: Array, signed: Array | bool) -> tuple[Array, Array]:
    scale = np.ones(len(ids))
    unit = ids.copy()
    is_sum = (graph.kind[ids] == Kind.SUM) & (ids != ZERO)
    if not is_sum.any():
        return scale, unit
    terms = graph.children(ids[is_sum])
    is_lone = terms.counts == 1
    sets_scale = (terms.node != ONE) | terms.spread(is_lone)
    takes_sign = is_lone & (is_sum & signed)[is_sum]
    size = terms.most(np.abs(terms.weight) * sets_scale)
    if takes_sign.any():
        size *= np.where(takes_sign, np.sign(terms.total(terms.weight)), 1)
    scale[is_sum] = size
    if (size != 1).any():
        unit[is_sum] = _collapse(graph, Kind.SUM, terms.with_weights(terms.weight / terms.spread(size)))
    return scale, unit


def _multiples(graph: Graph, ids: Array, weights: Array) -> Array:
    return ids if (weights == 1).all() else _sum(graph, Terms.lone(ids).with_weights(weights))


def _sum(graph: Graph, terms: Terms) -> Array:
    if not np.isfinite(terms.weight).all():
        raise NoReformulation("An expression is undefined at every point, or its coefficients overflow.")
    return _collapse(graph, Kind.SUM, graph.flatten(terms))


def _collapse(graph: Graph, kind: Kind, terms: Terms) -> Array:
    """Sums or products, where a lone term of weight 1 is that term itself."""
    if terms.size and terms.counts.min() > 1:
        return _intern(graph, kind, terms)
    ids = np.full(terms.size, ZERO if kind == Kind.SUM else ONE)
    first = starts(terms.counts)
    is_lone = terms.counts == 1
    is_itself = narrowed(is_lone, terms.weight[first[is_lone]] == 1)
    ids[is_itself] = terms.node[first[is_itself]]
    needs_node = (terms.counts > 0) & ~is_itself
    if needs_node.any():
        ids[needs_node] = _intern(graph, kind, terms.select(needs_node))
    return ids


def _intern(graph: Graph, kind: Kind, terms: Terms) -> Array:
    """The one node with each list of children. Weights that differ only by rounding count as equal."""
    ids = _by_hash(graph, kind, terms, ignored_bits=10)
    found = graph.children(ids).weight
    if np.array_equal(found, terms.weight):
        return ids
    differs = terms.any(~are_equal(found, terms.weight))
    if differs.any():
        ids[differs] = _by_hash(graph, kind, terms.select(differs), ignored_bits=0)
    return ids


def _by_hash(graph: Graph, kind: Kind, terms: Terms, ignored_bits: int) -> Array:
    """The normal node with each list's hash. One is added where there is none."""
    hashes = _hashes(kind, terms, ignored_bits)
    ids = graph.interned.find(hashes)
    new = (ids < 0).nonzero()[0]
    if not len(new):
        return ids
    originals = new[_first_places(hashes[new])]
    distinct = new[originals == new]
    added = graph.add(kind, terms.select(distinct)).ids
    graph.normal[added] = added
    graph.interned.record(hashes[distinct], added)
    ids[distinct] = added
    ids[new] = ids[originals]
    return ids


def _first_places(values: Array) -> Array:
    """Where each value first occurs."""
    ordered = np.sort(values)
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(values))
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def _hashes(kind: Kind, terms: Terms, ignored_bits: int) -> Array:
    of_terms = np.empty(len(terms.node), np.uint64)
    for chunk in chunks(len(of_terms)):
        bits = np.ascontiguousarray(terms.weight[chunk]).view(np.uint64)
        rounded_weights = (bits + 2**ignored_bits // 2) >> ignored_bits
        tagged_nodes = terms.node[chunk].astype(np.uint64) + (int(kind) << 56)
        of_terms[chunk] = _mix(_mix(tagged_nodes) ^ rounded_weights)
    return terms.fold(np.add, of_terms)


def _mix(bits: Array) -> Array:
    """SplitMix64's finaliser."""
    for shift, factor in _MIXING:
        bits = (bits ^ (bits >> shift)) * factor
    return bits ^ (bits >> _LAST_SHIFT)
