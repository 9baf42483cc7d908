"""Sums of functions of one variable each, built from sums, products, absolute values and maxima."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from ..arrays import Array, starts
from ..certificates.pieces import Pieces
from ..certificates.rounding import cancelled, rounding
from ..graph.dependence import support
from ..graph.model import Model
from ..graph.nodes import ONE, ZERO, Kind, Nodes, Terms
from ..graph.normal import is_whole
from ..graph.values import Values
from .whole import constant_sizes

MOST_WORK = 100_000_000  # pieces times nodes


def box(model: Model, widened: bool = False) -> tuple[Array, Array, Array]:
    """The variables' limits with every constraint on one variable folded in, and which rows those are.

    A point may miss a row by its rounding. The `widened` limits take that in, to test given values against.
    """
    terms = model.rows.terms()
    is_limit = model.rows.is_affine() & (terms.total(terms.node != ONE) == 1)
    own = terms[(terms.node != ONE) & is_limit[terms.row]]
    column = np.searchsorted(model.variables.ids, own.node)
    level = -model.rows[is_limit].offset() / own.weight
    is_lower = model.equal[is_limit] | (own.weight < 0)
    is_upper = model.equal[is_limit] | (own.weight > 0)

    def folded(give: Array | float) -> tuple[Array, Array]:
        lower, upper = model.lower.copy(), model.upper.copy()
        np.maximum.at(lower, column[is_lower], (level - give)[is_lower])
        np.minimum.at(upper, column[is_upper], (level + give)[is_upper])
        return lower, upper

    lowest, highest = folded(rounding(constant_sizes(model.rows[is_limit]) / np.abs(own.weight)))
    if widened:
        return lowest, highest, is_limit
    lower, upper = folded(0.0)
    touches = (lower > upper) & (lowest <= highest)
    lower[touches] = upper[touches] = np.minimum(lower, highest)[touches]
    return lower, upper, is_limit


def entry_costs(terms: Terms, model: Model, points: Array) -> Array | None:
    """A sum of terms in one variable each: every variable's share of it, at each of these points."""
    atoms = model.variables.at(terms.node)
    first, last = support(atoms)
    if np.any(first != last):
        return None
    column = np.searchsorted(model.variables.ids, last)
    return np.array([np.bincount(column, terms.weight * model.at(atoms, x).value, len(x)) for x in points], float)


def as_pieces(
    terms: Terms, variables: Nodes, lower: Array | float = -np.inf, upper: Array | float = np.inf
) -> Pieces | None:
    """A sum of terms, none of them constant, as one piecewise quadratic for each of the sorted variables."""
    atoms = variables.at(terms.node)
    first, last = support(atoms)
    if np.any(first != last) or not np.isin(last[last != ZERO], variables.ids).all():
        return None
    jets = _Jets(atoms, variables)
    if not jets.is_quadratic:
        return None
    column, n = np.searchsorted(variables.ids, last), len(variables)
    ends = jets.kinks()
    if ends is None:
        return None

    def total(part: Array) -> Array:
        shares = terms.weight * part[atoms.ids]
        return cancelled(np.bincount(column, shares, n), np.bincount(column, np.abs(shares), n))

    def about(anchors: Array) -> Pieces:
        parts = [list(map(total, jets.at(probe, anchor))) for probe, anchor in zip(probes, anchors)]
        return Pieces(low, high, anchors, *np.swapaxes(parts, 0, 1))

    probes = _inside(ends[:-1], ends[1:])
    low = np.maximum(ends[:-1], lower)
    high = np.minimum(ends[1:], upper)
    rough = about(_nearest_zero(low, high))
    # About its own least point, a piece has no large terms that cancel where it matters.
    places = rough.least_places()
    return about(np.where(np.isfinite(places), places, rough.anchor))


def _nearest_zero(low: Array, high: Array) -> Array:
    return np.nan_to_num(np.clip(0.0, low, high), posinf=0, neginf=0)


@np.errstate(invalid="ignore")
def _inside(low: Array, high: Array) -> Array:
    below = high - np.where(high == 0, 1, np.abs(high))
    above = low + np.where(low == 0, 1, np.abs(low))
    middle = np.where(np.isinf(low), below, np.where(np.isinf(high), above, (low + high) / 2))
    return np.where(np.isfinite(middle), middle, 0)


class _Jets:
    """Each node as value + slope t + curvature t² about an anchor, on the piece that holds a probe."""

    def __init__(self, atoms: Nodes, variables: Nodes) -> None:
        self.atoms = atoms
        self.graph = atoms.graph
        self.variables = variables
        self.layers = [(kind, ids, self.graph.children(ids)) for kind, ids in self.graph.layers(atoms.ids)]
        degree = (self.graph.kind[: self.graph.size] == Kind.VARIABLE).astype(np.int8)
        self.is_quadratic = True
        self._branchings = [(kind, children) for kind, _, children in self.layers if kind in (Kind.ABS, Kind.MAX)]
        for kind, ids, children in self.layers:
            inner = degree[children.node]
            if kind == Kind.PRODUCT and np.all(is_whole(children.weight) & (children.weight >= 0)):
                degree[ids] = np.minimum(children.total(inner * children.weight), 3)
            else:
                degree[ids] = children.most(inner) if kind in (Kind.SUM, Kind.ABS, Kind.MAX) else 3
            self.is_quadratic &= bool(degree[ids].max() <= 2)

    @cached_property
    def _values(self) -> Values:
        return Values(self.atoms, self.variables, np.zeros(len(self.variables)))

    def at(self, probe: Array, anchor: Array) -> Array:
        jet = np.zeros((3, self.graph.size))
        jet[0, ONE] = 1
        jet[0, self.variables.ids] = anchor
        jet[1, self.variables.ids] = 1
        levels = self._values.moved(probe).all if self._branchings else jet[0]
        for kind, ids, children in self.layers:
            inner = jet[:, children.node]
            if kind == Kind.SUM:
                jet[:, ids] = children.fold(np.add, inner * children.weight)
            elif kind == Kind.PRODUCT:
                jet[:, ids] = _multiplied(children, inner)
            elif kind == Kind.ABS:
                jet[:, ids] = inner * np.where(levels[children.node] < 0, -1, 1)
            else:
                highest_first = np.lexsort((-levels[children.node], children.row))
                jet[:, ids] = inner[:, highest_first[starts(children.counts)]]
        return jet

    def kinks(self) -> Array | None:
        """For each variable, a sorted column of the places where some branch changes, from -inf to inf."""
        n = len(self.variables)
        ends = np.array([np.full(n, -np.inf), np.full(n, np.inf)])
        for kind, children in self._branchings:
            if len(ends) * self.graph.size > MOST_WORK or children.counts.max() > 12:
                return None
            owner = np.searchsorted(self.variables.ids, children.most(support(self.variables.at(children.node))[1]))
            node, left, right = _switches(kind, children)
            if np.bincount(owner).max() * self.graph.size > MOST_WORK:
                return None
            found = [each for piece in pairwise(ends) for each in self._crossings(left, right, owner[node], *piece)]
            ends = _with_more(ends, *map(np.concatenate, zip(*found)))
        return ends if len(ends) * self.graph.size <= MOST_WORK else None

    def _crossings(
        self, left: Array, right: Array, column: Array, low: Array, high: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Where, within one piece, two nodes are equal: the variables, and their values.

        Two roots that are close together and far from the anchor, as those of (t - 1e9)² - 1 are, would be lost
        to rounding. So they wait until their variable is expanded about their own vertex.
        """
        probe = _inside(low, high)
        anchor = _nearest_zero(low, high)
        is_centred = np.zeros(len(column), bool)
        while True:
            jet = self.at(probe, anchor)
            v, s, c = jet[:, left] - jet[:, right]
            with np.errstate(all="ignore"):
                discriminant = s * s - 4 * v * c
                q = -(s + np.copysign(np.sqrt(discriminant), s)) / 2
                roots = anchor[column] + [np.where(c == 0, -v / s, v / q), q / c]
                vertex = anchor[column] - s / (2 * c)
            waits = ~is_centred & (np.abs(discriminant) < s * s / 4)
            for root in roots:
                is_new = ~waits & (low[column] < root) & (root < high[column])
                yield column[is_new], root[is_new]
            if not waits.any():
                return
            left, right, column, vertex = (each[waits] for each in (left, right, column, vertex))
            anchor[column] = vertex
            is_centred = anchor[column] == vertex


def _multiplied(children: Terms, inner: Array) -> Array:
    """The jets of products whose degree is at most two, so that no term is cut off."""
    p, (v, s, c), first = children.weight, inner, starts(children.counts)
    if np.all(p == 2):
        powers = np.array([v * v, 2 * v * s, s * s + 2 * v * c])
    else:
        slope = p * v ** np.maximum(p - 1, 0)
        powers = np.array([v**p, slope * s, slope * c + (p == 2) * s * s])
    a = powers[:, first]
    for place in range(1, children.counts.max()):
        b = np.where(children.counts > place, powers[:, np.minimum(first + place, len(p) - 1)], [[1], [0], [0]])
        a = np.array([a[0] * b[0], a[0] * b[1] + a[1] * b[0], a[0] * b[2] + a[1] * b[1] + a[2] * b[0]])
    return a


def _switches(kind: Kind, children: Terms) -> tuple[Array, Array, Array]:
    """Nodes, by position, and for each the pairs of nodes whose order decides its branch."""
    if kind == Kind.ABS:
        return np.arange(children.size), children.node, np.full(children.size, ZERO)
    places = np.array(list(combinations(range(children.counts.max()), 2)), int).reshape(-1, 2)
    node, pair = np.nonzero(children.counts[:, None] > places[:, 1])
    left, right = children.node[starts(children.counts)[node] + places[pair].T]
    return node, left, right


def _with_more(ends: Array, columns: Array, roots: Array) -> Array:
    """The sorted columns with these entries added. Shorter ones repeat their last, which adds empty pieces."""
    n, inner = ends.shape[1], ends[1:-1]
    columns, roots = np.append(columns, np.nonzero(np.isfinite(inner))[1]), np.append(roots, inner[np.isfinite(inner)])
    order = np.lexsort((roots, columns))
    order = order[(np.diff(columns[order], prepend=-1) != 0) | (np.diff(roots[order], prepend=0) != 0)]
    counts = np.bincount(columns[order], minlength=n)
    table = np.full((counts.max(initial=0) + 2, n), -np.inf)
    table[1 + np.arange(len(order)) - starts(counts)[columns[order]], columns[order]] = roots[order]
    table[-1] = np.inf
    table = np.maximum.accumulate(table)
    table[1:-1, counts == 0] = 0
    return table
