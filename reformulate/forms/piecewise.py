"""Sums of functions of one variable each, built from sums, products, absolute values and maxima."""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np

from ..arrays import Array, starts
from ..certificates.pieces import Pieces
from .dependence import support
from .graph import ONE, ZERO, Kind, Nodes, Terms
from .model import Model
from .normal import is_whole

MOST_WORK = 100_000_000  # pieces times nodes


def box(model: Model) -> tuple[Array, Array, Array]:
    """The variables' limits with every constraint on one variable folded in, and which rows those are."""
    terms = model.rows.terms()
    is_limit = model.rows.is_affine() & (terms.total(terms.node != ONE) == 1)
    own = terms[(terms.node != ONE) & is_limit[terms.row]]
    level, column = -model.rows[is_limit].offset() / own.weight, np.searchsorted(model.variables.ids, own.node)
    lower, upper, equal = model.lower.copy(), model.upper.copy(), model.equal[is_limit]
    np.maximum.at(lower, column[equal | (own.weight < 0)], level[equal | (own.weight < 0)])
    np.minimum.at(upper, column[equal | (own.weight > 0)], level[equal | (own.weight > 0)])
    return lower, upper, is_limit


def with_plain_limits(model: Model) -> Model:
    """The model with each upper limit on an absolute value or a maximum as one row for each of its branches."""
    while True:
        terms = model.rows.terms()
        kind = model.graph.kind[terms.node]
        is_kink = np.isin(kind, (Kind.ABS, Kind.MAX)) & (terms.weight > 0)
        opens = ~model.equal & (terms.total(is_kink) == 1) & terms.all(is_kink | (terms.node == ONE))
        if not opens.any():
            return model
        own = terms[is_kink & opens[terms.row]]
        branches, offset = model.graph.children(own.node), model.rows[opens].offset()
        mirrored = branches[branches.spread(model.graph.kind[own.node] == Kind.ABS)]
        row = np.append(branches.row, mirrored.row)
        weight = np.append(own.weight[branches.row], -own.weight[mirrored.row])
        rows = model.rows.at(np.append(branches.node, mirrored.node)) * weight + offset[row]
        model = model.keeping(~opens).adding(rows, origin=model.origin[opens][row])


def as_pieces(terms: Terms, variables: Nodes) -> Pieces | None:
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

    def total(probe: Array, anchor: Array) -> list[Array]:
        return [np.bincount(column, terms.weight * part[atoms.ids], n) for part in jets.at(probe, anchor)]

    probes = _inside(ends[:-1], ends[1:])
    pieces = Pieces(ends[:-1], ends[1:], probes, *np.swapaxes([total(probe, probe) for probe in probes], 0, 1))
    # Expanding each piece again about its own least point keeps data with a large offset accurate.
    anchors = np.clip(pieces.vertex(), ends[:-1], ends[1:])
    anchors = np.where(np.isfinite(anchors), anchors, 0)
    return Pieces(ends[:-1], ends[1:], anchors, *np.swapaxes(list(map(total, probes, anchors)), 0, 1))


def _inside(low: Array, high: Array) -> Array:
    with np.errstate(invalid="ignore"):
        middle = np.where(
            np.isinf(low), high - 1 - np.abs(high), np.where(np.isinf(high), low + 1 + np.abs(low), (low + high) / 2)
        )
    return np.where(np.isfinite(middle), middle, 0)


class _Jets:
    """Each node as value + slope t + curvature t² about an anchor, on the piece that holds a probe."""

    def __init__(self, atoms: Nodes, variables: Nodes) -> None:
        self.graph, self.variables = atoms.graph, variables
        self.layers = [(kind, ids, self.graph.children(ids)) for kind, ids in self.graph.layers(atoms.ids)]
        degree = (self.graph.kind[: self.graph.size] == Kind.VARIABLE).astype(np.int8)
        self.is_quadratic = True
        self._owners = {
            k: support(variables.at(children.node))[1]
            for k, (kind, _, children) in enumerate(self.layers)
            if kind in (Kind.ABS, Kind.MAX)
        }
        for kind, ids, children in self.layers:
            inner = degree[children.node]
            if kind == Kind.PRODUCT and np.all(is_whole(children.weight) & (children.weight >= 0)):
                degree[ids] = np.minimum(children.total(inner * children.weight), 3)
            else:
                degree[ids] = children.most(inner) if kind in (Kind.SUM, Kind.ABS, Kind.MAX) else 3
            self.is_quadratic &= bool(degree[ids].max() <= 2)

    def at(self, probe: Array, anchor: Array) -> Array:
        jet, shift = np.zeros((3, self.graph.size)), np.zeros(self.graph.size)
        jet[0, ONE], jet[0, self.variables.ids], jet[1, self.variables.ids] = 1, anchor, 1
        shift[self.variables.ids] = probe - anchor
        for k, (kind, ids, children) in enumerate(self.layers):
            v, s, c = inner = jet[:, children.node]
            if kind == Kind.SUM:
                jet[:, ids] = children.fold(np.add, inner * children.weight)
            elif kind == Kind.PRODUCT:
                jet[:, ids] = _multiplied(children, inner)
            else:
                t = shift[self._owners[k]]
                level = v + t * (s + t * c)
                first = starts(children.counts)
                chosen = np.lexsort((-level, children.row))[first]
                jet[:, ids] = inner[:, chosen] * (np.where(level < 0, -1, 1) if kind == Kind.ABS else 1)
        return jet

    def kinks(self) -> Array | None:
        """For each variable, a sorted column of the places where some branch changes, from -inf to inf."""
        n = len(self.variables)
        ends = np.array([np.full(n, -np.inf), np.full(n, np.inf)])
        for k, owners in self._owners.items():
            kind, _, children = self.layers[k]
            if len(ends) * self.graph.size > MOST_WORK or children.counts.max() > 12:
                return None
            owner = np.searchsorted(self.variables.ids, children.most(owners))
            columns, roots = [], []
            for low, high in pairwise(ends):
                anchor = np.where((low <= 0) & (high >= 0), 0, _inside(low, high))
                jet = self.at(_inside(low, high), anchor)
                for which, (v, s, c) in _switches(kind, children, jet):
                    column = owner[which]
                    with np.errstate(all="ignore"):
                        q = -(s + np.copysign(np.sqrt(s * s - 4 * v * c), s)) / 2
                        for root in (anchor[column] + np.where(c == 0, -v / s, v / q), anchor[column] + q / c):
                            is_new = (low[column] < root) & (root < high[column])
                            columns.append(column[is_new])
                            roots.append(root[is_new])
            ends = _with_more(ends, np.concatenate(columns), np.concatenate(roots))
        return ends if len(ends) * self.graph.size <= MOST_WORK else None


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


def _switches(kind: Kind, children: Terms, jet: Array) -> Iterator[tuple[Array, Array]]:
    """Nodes, by position, and the jets whose zeros change their branch."""
    first = starts(children.counts)
    if kind == Kind.ABS:
        yield np.arange(children.size), jet[:, children.node]
    for i, j in combinations(range(children.counts.max()), 2):
        which = np.flatnonzero(children.counts > j)
        yield which, jet[:, children.node[first[which] + i]] - jet[:, children.node[first[which] + j]]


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
