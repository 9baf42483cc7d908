"""The range of an expression over the feasible set, by interval arithmetic on what the constraints imply."""

from functools import cached_property
from operator import is_

import cvxpy as cp
import numpy as np

from ..arrays import TINY, Array, starts
from .dependence import involves
from .nodes import ONE, ZERO, Kind, Memo, Nodes, Terms
from .normal import factors, is_whole, proportional, simplify
from .quadratic import as_squares

ROUNDS = 6


class Ranges:
    """What follows from some expressions being at most zero. Every answer is valid; few are tight."""

    def __init__(self, facts: Nodes, domains: Nodes) -> None:
        self.graph = facts.graph
        self._limits = np.zeros((2, 0))  # for each node, an upper limit of its negative and of itself
        self._is_settled = np.zeros(0, bool)
        self.convexity = Memo()  # what `is_convex` has found under these ranges
        self._given = simplify(facts), simplify(domains)
        domains = simplify(domains)
        is_long = ~domains.is_affine() & (domains.terms().counts > 2)  # costly to pass down, and seldom worth it
        self._note(-domains[is_long])
        self.facts = simplify(self.graph.concatenate([facts, -domains[~is_long]]))
        self._note(self.facts)
        self._propagate()

    def without(self, atoms: Nodes) -> "Ranges":
        """What follows from the facts that hold none of these atoms. Those may then be rewritten by it."""
        facts, domains = self._given
        is_involved = involves(facts, atoms) if len(atoms) else np.zeros(0, bool)
        return Ranges(facts[~is_involved], domains) if is_involved.any() else self

    @cached_property
    def without_quotients(self) -> "Ranges":
        facts = self._given[0]
        parts = facts.at(self.graph.below(facts.ids))
        products = parts[parts.kind == Kind.PRODUCT]
        exponents = products.children()
        return self.without(products[exponents.any(exponents.weight < 0)])

    def _note(self, facts: Nodes) -> None:
        scale, core, offset = proportional(facts)
        self._tighten(core.ids[scale != 0], scale[scale != 0], -offset[scale != 0])

    def of(self, nodes: Nodes) -> tuple[Array, Array]:
        ids = simplify(nodes).ids
        self._grow()
        if self._is_settled[ids].all():
            return self._known(ids)
        layers = list(self.graph.layers(ids))
        sums = np.concatenate([ids[:0].ravel(), *(batch for kind, batch in layers if kind == Kind.SUM)])
        scale, core, offset = proportional(nodes.at(sums))
        self._grow()
        # A constraint on 2x + 2y also limits x + y - 1.
        for side in (1, -1):
            self._tighten(sums, np.full(len(sums), side), _most(side * scale, *self._known(core.ids)) + side * offset)
        self._evaluate(layers)
        self._is_settled[ids] = True
        return self._known(ids)

    def sign(self, nodes: Nodes) -> Array:
        """1 where an expression is never negative, else -1 where it is never positive, else 0."""
        nodes = simplify(nodes)
        parts, sign = factors(nodes), np.ones(len(nodes), int)
        is_open = ~parts.all((parts.weight % 2 == 0) | ~is_whole(parts.weight))
        low, high = self.of(nodes[is_open])
        sign[is_open] = np.where(low >= 0, 1, np.where(high <= 0, -1, 0))
        for side in (1, -1):
            if len(unknown := np.flatnonzero((sign == 0) & ~nodes.is_affine())):
                proved = unknown[as_squares(side * nodes[unknown], whole=True).holds]
                sign[proved] = side
                self._tighten(nodes.ids[proved], np.full(len(proved), -side), np.zeros(len(proved)))
        return sign

    def _grow(self) -> None:
        if (missing := self.graph.size - self._limits.shape[1]) > 0:
            self._limits = np.hstack([self._limits, np.full((2, missing + self.graph.size), np.inf)])
            self._is_settled = np.append(self._is_settled, np.zeros(missing + self.graph.size, bool))
            self._limits[:, [ZERO, ONE]] = [[0, -1], [0, 1]]

    def _known(self, ids: Array) -> tuple[Array, Array]:
        return -self._limits[0, ids], self._limits[1, ids]

    def _tighten(self, ids: Array, scale: Array, limit: Array) -> None:
        """Record that scale * node <= limit."""
        self._grow()
        np.fmin.at(self._limits.reshape(-1), ids + (scale > 0) * self._limits.shape[1], limit / np.abs(scale))

    @np.errstate(all="ignore")
    def _propagate(self) -> None:
        """Pass limits up and down the facts, for as long as that reveals a sign or a finite end."""
        terms = self.facts.terms()
        terms = terms[terms.any(terms.node != ONE)[terms.row]]
        atoms = self.graph.distinct(terms.node)
        layers, watched = list(self.graph.layers(atoms)), self.graph.below(atoms)
        self._grow()
        for _ in range(ROUNDS):
            self._evaluate(layers)
            before = self._limits[:, watched]
            self._limit_terms(terms, np.zeros(terms.size))
            for kind, ids in reversed(layers):
                self._narrow_children(kind, ids)
            after = self._limits[:, watched]
            if np.array_equal(np.isinf(before), np.isinf(after)) and np.array_equal(before <= 0, after <= 0):
                break

    def _narrow_children(self, kind: Kind, ids: Array) -> None:
        """What the range of a node says about its children."""
        children = self.graph.children(ids)
        low, high = (ends[children.row] for ends in self._known(ids))
        ones = np.ones(len(low))
        if kind in (Kind.ABS, Kind.MAX):
            self._tighten(children.node, ones, high)
            self._tighten(children.node, -ones, high if kind == Kind.ABS else np.inf * ones)
        elif kind == Kind.SUM:
            self._limit_terms(children, self._known(ids)[1])
            self._limit_terms(children.with_nodes(children.node, -children.weight), -self._known(ids)[0])
        elif kind == Kind.PRODUCT:
            p, (below, above) = children.weight, self._known(children.node)
            is_lone = (children.counts == 1)[children.row] & (p > 0) & (p % 2 != 1) & (high >= 0)
            for side in (1, -1):
                self._tighten(children.node[is_lone], side * ones[is_lone], high[is_lone] ** (1 / p[is_lone]))
            # The one factor of unknown sign takes it from the product, unless another factor can make that zero.
            sign = np.where((below >= 0) | (p % 2 != 1), 1, np.where(above <= 0, -1, 0))
            can_vanish = children.any((sign != 0) & (p > 0) & (below <= 0) & (above >= 0))[children.row]
            own = np.where(
                (low > 0) | (low == 0) & ~can_vanish, 1, np.where((high < 0) | (high == 0) & ~can_vanish, -1, 0)
            )
            own = own * (1 - 2 * (children.total(sign < 0) % 2))[children.row]
            usable = (sign == 0) & (children.total(sign == 0) == 1)[children.row] & (own != 0)
            self._tighten(children.node[usable], -own[usable], 0 * ones[usable])

    def _limit_terms(self, terms: Terms, most: Array) -> None:
        """In a sum that is at most some number, each term is limited by the least of the others."""
        terms = terms[np.isfinite(most)[terms.row]]
        least = -_most(-terms.weight, *self._known(terms.node))
        finite = np.where(np.isfinite(least), least, 0)
        # Taking the largest term back out of the total would leave little of the others, so it never goes in.
        is_largest = np.abs(finite) == terms.most(np.abs(finite))[terms.row]
        is_largest &= (terms.total(is_largest) == 1)[terms.row]
        smaller = terms.total(finite * ~is_largest)[terms.row]
        others = np.where(is_largest, smaller, smaller + terms.total(finite * is_largest)[terms.row] - finite)
        usable = (terms.node != ONE) & (terms.total(~np.isfinite(least))[terms.row] == ~np.isfinite(least))
        self._tighten(terms.node[usable], terms.weight[usable], (most[terms.row] - others)[usable])

    def _evaluate(self, layers: list[tuple[Kind, Array]]) -> None:
        for kind, ids in layers:
            if kind != Kind.CALL:
                children = self.graph.children(ids)
                with np.errstate(all="ignore"):
                    low, high = self._interval(kind, children, *self._known(children.node))
                self._limits[:, ids] = np.fmin(self._limits[:, ids], [-low, high])

    def _interval(self, kind: Kind, children: Terms, low: Array, high: Array) -> tuple[Array, Array]:
        everything = np.full(children.size, np.inf)
        match kind:
            case Kind.SUM:
                below, above = (children.total(_most(side * children.weight, low, high)) for side in (-1, 1))
                return -below, above
            case Kind.PRODUCT:
                return _product(children, *_power(low, high, children.weight))
            case Kind.ABS:
                return np.maximum(0, np.maximum(low, -high)), np.maximum(-low, high)
            case Kind.MAX:
                return children.most(low, -np.inf), children.most(high, -np.inf)
            case Kind.EXP:
                return np.exp(low), np.maximum(np.exp(high), TINY)
            case Kind.LOG:
                return np.log(np.maximum(low, 0)), np.log(np.maximum(high, 0))
            case Kind.NONZERO:
                return np.zeros(children.size), np.ones(children.size)
            case Kind.ENTROPY:
                return -high[1::2] / np.e, everything
        keys, which = np.unique(children.weight.astype(int) if kind == Kind.MAP else children.node, return_inverse=True)
        atoms = [self.graph.functions[key] if kind == Kind.MAP else self._template(key) for key in keys]
        signs = np.array([(atom.is_nonneg(), atom.is_nonpos()) for atom in atoms])
        return np.where(signs[which, 0], 0, -everything), np.where(signs[which, 1], 0, everything)

    def _template(self, node: int) -> cp.Expression:
        """A call's atom, without the signs that CVXPY declares for its arguments unless our ranges bear them out."""
        call = self.graph.calls[node]
        inputs = np.split(self.graph.children(np.array([node])).node, np.cumsum(call.widths())[:-1])
        args = []
        for arg, (low, high) in zip(call.template.args, map(self._known, inputs)):
            is_doubtful = (arg.is_nonneg() and np.any(low < 0)) or (arg.is_nonpos() and np.any(high > 0))
            args.append(cp.Variable(arg.shape) if is_doubtful and arg.args else arg)
        return call.template if all(map(is_, args, call.template.args)) else call.template.copy(args)


def _most(weight: Array, low: Array, high: Array) -> Array:
    return weight * np.where(weight > 0, high, np.where(weight < 0, low, 0))


def _power(low: Array, high: Array, exponent: Array) -> tuple[Array, Array]:
    is_even, is_odd = exponent % 2 == 0, exponent % 2 == 1
    nearest, furthest = np.maximum(0, np.maximum(low, -high)), np.maximum(-low, high)
    low = np.where(is_even, nearest, np.where(is_whole(exponent), low, np.maximum(low, 0)))
    high = np.where(is_even, furthest, np.where(is_whole(exponent), high, np.maximum(high, 0)))
    # Signed zeros put each end of the interval on its own side of a pole.
    bases = np.array([np.where(low == 0, 0.0, low), np.where((high == 0) & (low < 0), -0.0, high)])
    least, most = _hull(bases**exponent, is_nonzero=(bases != 0) & np.isfinite(bases))
    spans_pole = is_odd & (exponent < 0) & (low < 0) & (high > 0)
    return np.where(spans_pole, -np.inf, least), np.where(spans_pole, np.inf, most)


def _hull(ends: Array, is_nonzero: Array) -> tuple[Array, Array]:
    """The least and the most of each column, rounded outward where an end has underflowed."""
    raised = np.where(is_nonzero & (np.abs(ends) < TINY), np.copysign(TINY, ends), ends)
    return np.minimum(ends, raised).min(axis=0), np.maximum(ends, raised).max(axis=0)


def _product(children: Terms, low: Array, high: Array) -> tuple[Array, Array]:
    """Multiply neighbours until one factor is left in each list."""
    row = children.row
    while len(row) > children.size:
        counts = np.bincount(row)
        is_second = (np.arange(len(row)) - starts(counts)[row]) % 2 == 1
        second, first = np.flatnonzero(is_second), np.flatnonzero(is_second) - 1
        pairs = np.array([(a[first], b[second]) for a in (low, high) for b in (low, high)])
        corners = pairs.prod(axis=1)
        corners[np.isnan(corners)] = 0
        low[first], high[first] = _hull(corners, is_nonzero=(pairs[:, 0] != 0) & (pairs[:, 1] != 0))
        row, low, high = row[~is_second], low[~is_second], high[~is_second]
    return low, high
