"""Boolean problems with submodular pairwise terms."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...certificates.rounding import rounding
from ...forms.whole import whole_range
from ...graph.model import Model
from ...graph.nodes import ZERO, Nodes
from ...graph.normal import Substitution
from ...graph.text import show
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import elementwise, integers
from .indicators import indicators
from .min_cut_program import Cut
from .pairs import Tables, pairwise
from .proof import Network


@transform(Cost.DIRECT, needs=[integers, elementwise])
def min_cut(model: Model) -> Step | Refusal:
    """Minimise a sum of functions of at most two booleans, under precedences and fixed values.

    Where each pair has E(0,0) + E(1,1) <= E(0,1) + E(1,0), the sum is a cut function. Its linear
    program is exact: that cost is the average of the cuts at all the levels of a fractional point.
    """
    if np.any(model.integer & ((model.lower < 0) | (model.upper > 1))):
        low, high = whole_range(*model.ranges.of(model.variables))
        model = model.edited(
            lower=np.where(model.integer & (low >= 0), np.maximum(model.lower, 0), model.lower),
            upper=np.where(model.integer & (high <= 1), np.minimum(model.upper, 1), model.upper),
        )
    model = model.edited(
        lower=np.where(model.integer, np.ceil(model.lower), model.lower),
        upper=np.where(model.integer, np.floor(model.upper), model.upper),
    )
    is_boolean = model.integer & (model.lower >= 0) & (model.upper <= 1)
    if not is_boolean.any():
        return Refusal("it needs boolean variables")
    original, (chosen, definitions) = model, indicators(model, is_boolean)
    if not np.all(is_boolean | chosen):
        return Refusal(
            f"{model.name_variable(~(is_boolean | chosen))} is neither boolean nor the indicator of an arc", near=True
        )
    if chosen.any():
        capped = chosen & np.isfinite(model.upper)
        model = model.adding(model.variables[capped] - model.upper[capped]).mapped(
            Substitution(model.variables[chosen], definitions)
        )
    nodes = model.variables[~chosen]
    terms, limits = pairwise(model.objective), Tables.of_limits(model.rows)
    if isinstance(terms, str):
        return Refusal(terms, near=True)
    if not limits.is_known.all():
        return Refusal(
            f"{original.name(np.flatnonzero(~limits.is_known)[0])} ties together more than two variables", near=True
        )
    network = _network(nodes, model.lower[~chosen], model.upper[~chosen], terms, limits, model.equal)
    if isinstance(network, str):
        return Refusal(network, near=True)

    def point_back(x: Array) -> Array:
        full = np.zeros(len(chosen))
        full[~chosen] = x
        if chosen.any():
            full[chosen] = original.at(definitions, full).value
        return full

    return Step(
        Cut(network),
        f"it is a minimum cut on {counted(len(nodes), 'node')} and {counted(len(network.tail), 'edge')}",
        conditions=(
            Condition("every term has at most two boolean variables"),
            Condition("every pair's terms are submodular"),
        ),
        point_back=point_back,
    )


def _network(nodes: Nodes, lower: Array, upper: Array, terms: Tables, limits: Tables, equal: Array) -> Network | str:
    n, place = len(nodes), np.zeros(nodes.ids.max(initial=ZERO) + 1, int)
    place[nodes.ids] = np.arange(n)
    barred = (limits.values > 0) | (equal & (limits.values < 0))
    i, j = place[limits.first], place[limits.second]
    for own, zeros, ones in ((i, [0, 1], [2, 3]), (j, [0, 2], [1, 3])):
        lower[own[barred[zeros].all(axis=0)]], upper[own[barred[ones].all(axis=0)]] = 1, 0
    is_pair, allows = limits.first != limits.second, np.array([lower == 0, upper == 1])
    barred &= np.array([allows[a, i] & allows[b, j] for a in (0, 1) for b in (0, 1)])
    if np.any(clash := is_pair & (barred[0] | barred[3])):
        pair = " and ".join(show(nodes[end[clash][0]]) for end in (i, j))
        return f"a constraint keeps {pair} from being equal, which is not a precedence"
    ordered = is_pair & barred.any(axis=0)

    is_pair = terms.first != terms.second
    is_unary = ~is_pair & (terms.second != ZERO)
    owner = place[terms.first[is_unary]]
    idle, unary = (np.bincount(owner, terms.values[corner][is_unary], n).astype(float) for corner in (0, 3))
    tail, head, edge = _edges(
        np.append(place[terms.first[is_pair]], i[ordered]), np.append(place[terms.second[is_pair]], j[ordered])
    )
    (priced, forced), base = np.split(edge, [np.count_nonzero(is_pair)]), terms.values[0][is_pair]
    changes = [row[is_pair] - base for row in terms.values[1:]]
    up, down, both = (np.bincount(priced, change, len(tail)).astype(float, copy=False) for change in changes)
    up[forced[barred[1, ordered]]], down[forced[barred[2, ordered]]] = np.inf, np.inf
    if len(odd := np.flatnonzero(both - up - down > 0)):
        # Against a fixed variable a pair's term is unary: one of its corners is then free to choose.
        excess, i, j = (both - up - down)[odd], tail[odd], head[odd]
        up[odd] += excess * ~(allows[0, i] & allows[1, j])
        down[odd] += excess * ~(allows[1, i] & allows[0, j])
        sizes = np.bincount(priced, np.abs(terms.values[:, is_pair]).sum(axis=0), len(tail))
        if np.any(clash := both - up - down > rounding(sizes)):
            pair = " and ".join(show(nodes[end[clash][0]]) for end in (tail, head))
            return f"the terms in {pair} reward them for differing, so they are not submodular"
    # E = E(0,0) + a x[tail] + b x[head] + the two capacities; b stays 0 where it can, to keep scales apart.
    # Their sum is E(1,1), but taking one from it would lose the other beside a large cost.
    a = np.minimum(np.maximum(both, both - up), down)
    b = np.minimum(np.maximum(0, both - down), up)
    unary += np.bincount(head, b, n) + np.bincount(tail, a, n)
    offset = terms.least_total(np.where(is_unary, 0, terms.values[0]))
    return Network(offset, unary, lower, upper, tail, head, up - b, down - a, idle, terms.floor)


def _edges(tail: Array, head: Array) -> tuple[Array, Array, Array]:
    """The distinct pairs, in order, and which of them each given pair is."""
    keys = tail << 32 | head
    order = np.argsort(keys, kind="stable")  # fast on the sorted runs that slices of a variable give
    keys, edge = keys[order], np.empty(len(keys), int)
    is_new = np.diff(keys, prepend=-1) != 0
    edge[order] = is_new.cumsum() - 1
    return keys[is_new] >> 32, keys[is_new] & (2**32 - 1), edge
