"""Sums of functions of one variable each, built from sums, products, absolute values and maxima."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from ..arrays import Array, as_index, as_run, by_chunks, starts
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
    if not is_limit.any():
        return model.lower.copy(), model.upper.copy(), is_limit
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
    column = _owners(atoms, variables)
    if column is None or not _is_piecewise_quadratic(atoms):
        return None
    jets = _Jets(atoms, variables)
    ends = jets.kinks()
    if ends is None:
        return None
    low = np.maximum(ends[:-1], lower)
    high = np.minimum(ends[1:], upper)
    own = as_index(as_run(atoms.ids))
    n = len(variables)
    has_one_term_each = len(column) == n and isinstance(as_run(column), range)

    def by_variable(coefficient: Array, total: Array) -> None:
        if has_one_term_each:
            np.multiply(terms.weight, coefficient[own], out=total)
        else:
            shares = terms.weight * coefficient[own]
            total[:] = by_chunks(cancelled, np.bincount(column, shares, n), np.bincount(column, np.abs(shares), n))

    # Both expansions are written here, the second over the first.
    coefficients = np.empty((3, *low.shape))

    def about(anchors: Array) -> Pieces:
        for piece, anchor in enumerate(anchors):
            jet = jets.at(ends[piece], ends[piece + 1], anchor)
            for coefficient, total in zip(jet, coefficients[:, piece]):
                by_variable(coefficient, total)
        return Pieces(low, high, anchors, *coefficients)

    rough = about(by_chunks(_nearest_zero, low, high))
    # About its own least point, a piece has no large terms that cancel where it matters.
    places = rough.least_places()
    np.copyto(places, rough.anchor, where=~np.isfinite(places))
    return about(places)


def _owners(atoms: Nodes, variables: Nodes) -> Array | None:
    """The position of each atom's variable, if none has two, or one that is not among these. A constant's is 0."""
    first, last = support(atoms)
    if np.any(first != last):
        return None
    place = np.full(max(last.max(initial=ZERO), variables.ids.max(initial=ZERO)) + 1, -1, np.int32)
    place[as_index(as_run(variables.ids))] = np.arange(len(variables), dtype=np.int32)
    place[ZERO] = 0
    column = place[as_index(as_run(last))]
    return column if column.min(initial=0) >= 0 else None


def _is_piecewise_quadratic(atoms: Nodes) -> bool:
    """Whether every node under these is. Degrees are counted only as far as 3."""
    graph = atoms.graph
    degrees = (graph.kind[: graph.size] == np.int8(Kind.VARIABLE)).view(np.int8)
    rules = {Kind.SUM: largest_child, Kind.ABS: largest_child, Kind.MAX: largest_child, Kind.PRODUCT: _product_degrees}
    fold(atoms, degrees, rules, otherwise=lambda layer, inner: 3)
    return bool(degrees.max() <= 2)


def _product_degrees(products: Layer, inner: Array) -> Array | int:
    powers = products.children
    return np.minimum(powers.total(inner * powers.weight), 3) if is_natural(powers.weight).all() else 3


def _nearest_zero(low: Array, high: Array) -> Array:
    nearest = np.minimum(np.maximum(low, 0.0), high)
    return np.where(np.isfinite(nearest), nearest, 0.0)


@np.errstate(invalid="ignore")
def _inside(low: Array, high: Array) -> Array:
    """A point within each range, which may be infinite."""
    below = high - np.where(high == 0, 1, np.abs(high))
    above = low + np.where(low == 0, 1, np.abs(low))
    middle = np.select([np.isinf(low), np.isinf(high)], [below, above], (low + high) / 2)
    return np.where(np.isfinite(middle), middle, 0)


class _Jets:
    """Each node as value + slope t + curvature t² about an anchor, on one piece."""

    def __init__(self, atoms: Nodes, variables: Nodes) -> None:
        self.atoms = atoms
        self.graph = atoms.graph
        self.variables = variables
        self._own = as_index(as_run(variables.ids))
        self._table = np.zeros((3, self.graph.size))
        self._table[0, ONE] = 1
        self._table[1, self._own] = 1
        self._has_slopes = False
        self._layers = list(layers_of(atoms))
        self._branchings = [layer for layer in self._layers if layer.kind in (Kind.ABS, Kind.MAX)]

    @cached_property
    def _values(self) -> Values:
        return Values(self.atoms, self.variables, np.zeros(len(self.variables)))

    def at(self, low: Array, high: Array, anchor: Array) -> Array:
        """The jets of all nodes, on the piece between these ends. The next call overwrites them."""
        jet = self._table
        jet[0, self._own] = anchor
        levels = self._values.moved(_inside(low, high)).all if self._branchings else jet[0]
        for layer in self._layers:
            changing = jet[: self._changing_rows(layer)]
            changing[:, layer.index] = _jets_of(layer, changing, levels)
        self._has_slopes = True
        return jet

    def _changing_rows(self, layer: Layer) -> int:
        """An affine node has no curvature, and the same slope everywhere."""
        if self.graph.curved[layer.index].any():
            return 3
        return 1 if self._has_slopes else 2

    def kinks(self) -> Array | None:
        """For each variable, a sorted column of the places where some branch changes, from -inf to inf."""
        n = len(self.variables)
        ends = np.broadcast_to([[-np.inf], [np.inf]], (2, n))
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
        anchor = _nearest_zero(low, high)
        is_centred = np.zeros(len(column), bool)
        while True:
            jet = self.at(low, high, anchor)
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


def _jets_of(layer: Layer, jet: Array, levels: Array) -> Array:
    """From the children's jets. The nodes' `levels` within the piece decide the branches."""
    children = layer.children
    if layer.kind == Kind.SUM:
        return children.combine(jet)
    inner = children.take(jet)
    if layer.kind == Kind.PRODUCT:
        return _multiplied(children, inner)
    if layer.kind == Kind.ABS:
        return inner * np.where(levels[children.node] < 0, -1, 1)
    highest_first = np.lexsort((-levels[children.node], children.row))
    return inner[:, highest_first[starts(children.counts)]]


def _multiplied(children: Terms, inner: Array) -> Array:
    """The jets of products whose degree is at most two, so that no term is cut off."""
    powers = _raised(inner, children.weight)
    if children.width == 1:
        return powers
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
        squares = jets * [[1], [2], [2]]
        squares *= v
        squares[2] += s * s
        return squares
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
