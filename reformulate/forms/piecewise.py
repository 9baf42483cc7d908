"""Sums of functions of one variable each, built from sums, products, absolute values and maxima."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from ..arrays import Array, starts
from ..certificates.pieces import Pieces
from ..certificates.rounding import cancelled, rounding
from ..graph.dependence import support
from ..graph.folding import Layer, fold, largest_child, layers_of
from ..graph.model import Model
from ..graph.nodes import ONE, ZERO, Kind, Nodes, Terms
from ..graph.normal import is_natural
from ..graph.values import Values
from .whole import constant_sizes

MOST_WORK = 100_000_000  # pieces times nodes
MOST_BRANCHES = 12  # of one maximum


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
        lower = model.lower.copy()
        upper = model.upper.copy()
        np.maximum.at(lower, column[is_lower], (level - give)[is_lower])
        np.minimum.at(upper, column[is_upper], (level + give)[is_upper])
        return lower, upper

    lowest, highest = folded(rounding(constant_sizes(model.rows[is_limit]) / np.abs(own.weight)))
    if widened:
        return lowest, highest, is_limit
    lower, upper = folded(0.0)
    # Limits that cross only by their rounding meet in a point.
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
    if not _is_piecewise_quadratic(atoms):
        return None
    jets = _Jets(atoms, variables)
    ends = jets.kinks()
    if ends is None:
        return None
    column = np.searchsorted(variables.ids, last)
    probes = _inside(ends[:-1], ends[1:])
    low = np.maximum(ends[:-1], lower)
    high = np.minimum(ends[1:], upper)

    def by_variable(coefficient: Array) -> Array:
        shares = terms.weight * coefficient[atoms.ids]
        total = np.bincount(column, shares, len(variables))
        return cancelled(total, np.bincount(column, np.abs(shares), len(variables)))

    def about(anchors: Array) -> Pieces:
        by_piece = [list(map(by_variable, jets.at(probe, anchor))) for probe, anchor in zip(probes, anchors)]
        return Pieces(low, high, anchors, *np.swapaxes(by_piece, 0, 1))

    rough = about(_nearest_zero(low, high))
    # About its own least point, a piece has no large terms that cancel where it matters.
    places = rough.least_places()
    return about(np.where(np.isfinite(places), places, rough.anchor))


def _is_piecewise_quadratic(atoms: Nodes) -> bool:
    """Whether every node under these is. Degrees are counted only as far as 3."""
    graph = atoms.graph
    degrees = (graph.kind[: graph.size] == Kind.VARIABLE).astype(np.int8)
    rules = {Kind.SUM: largest_child, Kind.ABS: largest_child, Kind.MAX: largest_child, Kind.PRODUCT: _product_degrees}
    fold(atoms, degrees, rules, otherwise=lambda layer, inner: 3)
    return bool(degrees.max() <= 2)


def _product_degrees(products: Layer, inner: Array) -> Array | int:
    powers = products.children
    return np.minimum(powers.total(inner * powers.weight), 3) if is_natural(powers.weight).all() else 3


def _nearest_zero(low: Array, high: Array) -> Array:
    return np.nan_to_num(np.clip(0.0, low, high), posinf=0, neginf=0)


@np.errstate(invalid="ignore")
def _inside(low: Array, high: Array) -> Array:
    """A point within each range, which may be infinite."""
    below = high - np.where(high == 0, 1, np.abs(high))
    above = low + np.where(low == 0, 1, np.abs(low))
    middle = np.select([np.isinf(low), np.isinf(high)], [below, above], (low + high) / 2)
    return np.where(np.isfinite(middle), middle, 0)


class _Jets:
    """Each node as value + slope t + curvature t² about an anchor, on the piece that holds a probe."""

    def __init__(self, atoms: Nodes, variables: Nodes) -> None:
        self.atoms = atoms
        self.graph = atoms.graph
        self.variables = variables
        self._layers = list(layers_of(atoms))
        self._branchings = [layer for layer in self._layers if layer.kind in (Kind.ABS, Kind.MAX)]

    @cached_property
    def _values(self) -> Values:
        return Values(self.atoms, self.variables, np.zeros(len(self.variables)))

    def at(self, probe: Array, anchor: Array) -> Array:
        jet = np.zeros((3, self.graph.size))
        jet[0, ONE] = 1
        jet[0, self.variables.ids] = anchor
        jet[1, self.variables.ids] = 1
        levels = self._values.moved(probe).all if self._branchings else jet[0]
        for layer in self._layers:
            jet[:, layer.ids] = _jets_of(layer, jet[:, layer.children.node], levels)
        return jet

    def kinks(self) -> Array | None:
        """For each variable, a sorted column of the places where some branch changes, from -inf to inf."""
        n = len(self.variables)
        ends = np.array([np.full(n, -np.inf), np.full(n, np.inf)])
        for layer in self._branchings:
            children = layer.children
            if self._is_too_much(len(ends)) or children.counts.max() > MOST_BRANCHES:
                return None
            _, variable = support(self.variables.at(children.node))
            owner = np.searchsorted(self.variables.ids, children.most(variable))
            if self._is_too_much(np.bincount(owner).max()):
                return None
            node, left, right = _switches(layer.kind, children)
            found = [each for piece in pairwise(ends) for each in self._crossings(left, right, owner[node], *piece)]
            columns, roots = map(np.concatenate, zip(*found))
            ends = _with_more(ends, columns, roots)
        return None if self._is_too_much(len(ends)) else ends

    def _is_too_much(self, pieces: int) -> bool:
        return pieces * self.graph.size > MOST_WORK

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


def _jets_of(layer: Layer, inner: Array, levels: Array) -> Array:
    """From the children's jets. The nodes' `levels` at the probe decide the branches."""
    children = layer.children
    if layer.kind == Kind.SUM:
        return children.fold(np.add, inner * children.weight)
    if layer.kind == Kind.PRODUCT:
        return _multiplied(children, inner)
    if layer.kind == Kind.ABS:
        return inner * np.where(levels[children.node] < 0, -1, 1)
    highest_first = np.lexsort((-levels[children.node], children.row))
    return inner[:, highest_first[starts(children.counts)]]


def _multiplied(children: Terms, inner: Array) -> Array:
    """The jets of products whose degree is at most two, so that no term is cut off."""
    powers = _raised(inner, children.weight)
    first = starts(children.counts)
    one = [[1], [0], [0]]
    a = powers[:, first]
    for place in range(1, children.counts.max()):
        factor = np.minimum(first + place, len(children.node) - 1)
        b = np.where(children.counts > place, powers[:, factor], one)
        a = np.array([a[0] * b[0], a[0] * b[1] + a[1] * b[0], a[0] * b[2] + a[1] * b[1] + a[2] * b[0]])
    return a


def _raised(jets: Array, p: Array) -> Array:
    v, s, c = jets
    if np.all(p == 2):
        return np.array([v * v, 2 * v * s, s * s + 2 * v * c])
    slope = p * v ** np.maximum(p - 1, 0)
    return np.array([v**p, slope * s, slope * c + (p == 2) * s * s])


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
    n = ends.shape[1]
    inner = ends[1:-1]
    is_kink = np.isfinite(inner)
    columns = np.append(columns, np.nonzero(is_kink)[1])
    roots = np.append(roots, inner[is_kink])
    order = np.lexsort((roots, columns))
    is_distinct = (np.diff(columns[order], prepend=-1) != 0) | (np.diff(roots[order], prepend=0) != 0)
    columns = columns[order[is_distinct]]
    roots = roots[order[is_distinct]]

    counts = np.bincount(columns, minlength=n)
    place = np.arange(len(columns)) - starts(counts)[columns]
    table = np.full((counts.max(initial=0) + 2, n), -np.inf)
    table[1 + place, columns] = roots
    table[-1] = np.inf
    table = np.maximum.accumulate(table)
    table[1:-1, counts == 0] = 0
    return table
