"""The range of an expression over the feasible set, by interval arithmetic on what the constraints imply."""

from functools import cached_property

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..atoms import interp
from . import intervals
from .dependence import involves
from .folding import Layer, layers_of
from .intervals import Interval, most_of_multiple
from .memo import Memo
from .nodes import ONE, ZERO, Kind, Nodes, Terms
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
        self._given_facts = simplify(facts)
        self._given_domains = simplify(domains)
        self._has_learned = False

    @cached_property
    def facts(self) -> Nodes:
        """Those that were given, and the domains that are worth passing down."""
        domains = self._given_domains[~self._is_long_domain]
        return simplify(self.graph.concatenate([self._given_facts, -domains]))

    @cached_property
    def _is_long_domain(self) -> Array:
        return ~self._given_domains.is_affine() & (self._given_domains.terms().counts > 2)

    def _learn(self) -> None:
        """It waits for the first question, since linear and quadratic programs ask none."""
        if not self._has_learned:
            self._note(-self._given_domains[self._is_long_domain])
            self._note(self.facts)
            self._propagate()
            self._has_learned = True

    def of(self, nodes: Nodes) -> Interval:
        """The least and the most that each expression can be."""
        if not nodes.ids.size:
            return np.zeros(nodes.ids.shape), np.zeros(nodes.ids.shape)
        self._learn()
        nodes = simplify(nodes)
        self._make_room()
        if not self._is_settled[nodes.ids].all():
            layers = list(layers_of(nodes))
            sums = [nodes.at(layer.ids) for layer in layers if layer.kind == Kind.SUM]
            self._limit_by_cores(self.graph.concatenate(sums))
            self._pass_up(layers)
            self._is_settled[nodes.ids] = True
        return self._known(nodes.ids)

    def sign(self, nodes: Nodes) -> Array:
        """1 where an expression is never negative, else -1 where it is never positive, else 0."""
        if not len(nodes):
            return np.zeros(0, int)
        nodes = simplify(nodes)
        parts = factors(nodes)
        sign = np.ones(len(nodes), int)
        is_open = ~parts.all((parts.weight % 2 == 0) | ~is_whole(parts.weight))
        low, high = self.of(nodes[is_open])
        sign[is_open] = _signs(low >= 0, high <= 0)
        for side in (1, -1):
            unknown = np.flatnonzero((sign == 0) & ~nodes.is_affine())
            if len(unknown):
                distinct, copy_of = np.unique(nodes.ids[unknown], return_inverse=True)
                proved = unknown[as_squares(side * nodes.at(distinct), whole=True).holds[copy_of]]
                sign[proved] = side
                self._tighten(nodes.ids[proved], -side, 0.0)
        return sign

    def assuming(self, facts: Nodes) -> "Ranges":
        return Ranges(self.graph.concatenate([self._given_facts, facts]), self._given_domains)

    def without(self, atoms: Nodes) -> "Ranges":
        """What follows from the facts that hold none of these atoms. Those may then be rewritten by it."""
        if not len(atoms):
            return self
        is_involved = involves(self._given_facts, atoms)
        return Ranges(self._given_facts[~is_involved], self._given_domains) if is_involved.any() else self

    @cached_property
    def without_quotients(self) -> "Ranges":
        parts = Nodes(self.graph, self.graph.below(self._given_facts.ids))
        products = parts[parts.kind == Kind.PRODUCT]
        powers = products.children()
        return self.without(products[powers.any(powers.weight < 0)])

    # The table of limits.

    def _make_room(self) -> None:
        missing = self.graph.size - self._limits.shape[1]
        if missing > 0:
            added = missing + self.graph.size // 2
            self._limits = np.hstack([self._limits, np.full((2, added), np.inf)])
            self._is_settled = np.append(self._is_settled, np.zeros(added, bool))
            self._limits[:, [ZERO, ONE]] = [[0, -1], [0, 1]]

    def _known(self, ids: Array) -> Interval:
        return -self._limits[0, ids], self._limits[1, ids]

    def _tighten(self, ids: Array, scale: Array | float, limit: Array | float) -> None:
        """Record that scale * node <= limit."""
        self._make_room()
        places = ids + (scale > 0) * self._limits.shape[1]
        np.fmin.at(self._limits.reshape(-1), places, limit / np.abs(scale))

    def _note(self, facts: Nodes) -> None:
        if not len(facts):
            return
        scale, core, offset = proportional(facts)
        varies = scale != 0
        self._tighten(core.ids[varies], scale[varies], -offset[varies])

    def _limit_by_cores(self, sums: Nodes) -> None:
        """A constraint on 2x + 2y also limits x + y - 1."""
        scale, core, offset = proportional(sums)
        self._make_room()
        for side in (1, -1):
            self._tighten(sums.ids, side, most_of_multiple(side * scale, *self._known(core.ids)) + side * offset)

    @np.errstate(all="ignore")
    def _propagate(self) -> None:
        """Pass limits up and down the facts, for as long as that reveals a sign or a finite end."""
        terms, layers, watched = self._to_propagate()
        for _ in range(ROUNDS):
            self._pass_up(layers)
            before = self._limits[:, watched]
            self._limit_terms(terms, np.zeros(terms.size))
            self._pass_down(layers)
            after = self._limits[:, watched]
            if np.array_equal(np.isinf(before), np.isinf(after)) and np.array_equal(before <= 0, after <= 0):
                break

    def _to_propagate(self) -> tuple[Terms, list[Layer], Array]:
        """The terms of the facts that vary, and the layers and the nodes below them."""
        terms = self.facts.terms()
        terms = terms[terms.any(terms.node != ONE)[terms.row]]
        atoms = self.graph.distinct(terms.node)
        self._make_room()
        return terms, list(layers_of(self.facts.at(atoms))), self.graph.below(atoms)

    # What the ranges of its children say about a node.

    @np.errstate(all="ignore")
    def _pass_up(self, layers: list[Layer]) -> None:
        for layer in layers:
            if layer.kind != Kind.CALL:
                low, high = self._by_children(layer.kind, layer.children)
                self._limits[:, layer.index] = np.fmin(self._limits[:, layer.index], [-low, high])

    def _by_children(self, kind: Kind, children: Terms) -> Interval:
        if kind == Kind.MAP:
            places, which = np.unique(children.weight.astype(int), return_inverse=True)
            return _mapped([self.graph.functions[place] for place in places], which, *self._known(children.node))
        if kind == Kind.OUTPUT:
            calls, which = np.unique(children.node, return_inverse=True)
            return _declared([self._template(call) for call in calls], which)
        return intervals.RULES[kind](children, *self._known(children.node))

    def _template(self, node: int) -> cp.Expression:
        """A call's atom, without the signs that CVXPY declares for its arguments unless our ranges bear them out."""
        call = self.graph.calls[node]
        args = call.template.args
        inputs = call.by_argument(self.graph.inputs(node))
        doubts = [_is_doubtful(arg, *self._known(own)) for arg, own in zip(args, inputs)]
        if not any(doubts):
            return call.template
        return call.template.copy([cp.Variable(arg.shape) if doubt else arg for arg, doubt in zip(args, doubts)])

    # What the range of a node says about its children.

    def _pass_down(self, layers: list[Layer]) -> None:
        for layer in reversed(layers):
            kind = layer.kind
            ids = layer.ids
            children = layer.children
            if kind == Kind.SUM:
                self._limit_terms(children, self._known(ids)[1])
                self._limit_terms(children.negated(), -self._known(ids)[0])
            elif kind == Kind.PRODUCT:
                self._limit_factors(children, *self._known(ids))
            elif kind in (Kind.MAX, Kind.ABS):
                most = children.spread(self._known(ids)[1])
                self._tighten(children.node, 1, most)
                if kind == Kind.ABS:
                    self._tighten(children.node, -1, most)

    def _limit_terms(self, terms: Terms, most: Array) -> None:
        """In a sum that is at most some number, each term is limited by the least of the others."""
        terms = terms[np.isfinite(most)[terms.row]]
        least = -most_of_multiple(-terms.weight, *self._known(terms.node))
        limits = terms.spread(most) - least_of_others(terms, least) + self._give(terms, least, most)
        usable = (terms.node != ONE) & (limits < np.inf)
        self._tighten(terms.node[usable], terms.weight[usable], limits[usable])

    def _give(self, terms: Terms, least: Array, most: Array) -> Array | float:
        return 0.0

    def _limit_factors(self, powers: Terms, low: Array, high: Array) -> None:
        p = powers.weight
        is_odd = p % 2 == 1
        base_low, base_high = self._known(powers.node)

        # A lone even power, or a root, limits the size of its base.
        is_lone = powers.spread((powers.counts == 1) & (high >= 0)) & (p > 0) & ~is_odd
        size = powers.spread(high)[is_lone] ** (1 / p[is_lone])
        for side in (1, -1):
            self._tighten(powers.node[is_lone], side, size)

        # The one factor of unknown sign takes it from the product, unless another factor can make that zero.
        sign = _signs((base_low >= 0) | ~is_odd, base_high <= 0)
        can_vanish = powers.any((sign != 0) & (p > 0) & (base_low <= 0) & (base_high >= 0))
        of_product = _signs((low > 0) | (low == 0) & ~can_vanish, (high < 0) | (high == 0) & ~can_vanish)
        of_others = 1 - 2 * (powers.total(sign < 0) % 2)
        inferred = powers.spread(of_product * of_others)
        usable = (sign == 0) & powers.spread(powers.total(sign == 0) == 1) & (inferred != 0)
        self._tighten(powers.node[usable], -inferred[usable], 0.0)


def _signs(is_nonnegative: Array, is_nonpositive: Array) -> Array:
    return np.where(is_nonnegative, 1, np.where(is_nonpositive, -1, 0))


def least_of_others(terms: Terms, least: Array) -> Array:
    """For each term, the least that the others in its list add up to."""
    is_open = ~np.isfinite(least)
    are_others_finite = terms.spread(terms.total(is_open)) == is_open
    return np.where(are_others_finite, totals_of_others(terms, np.where(is_open, 0, least)), -np.inf)


def totals_of_others(terms: Terms, values: Array) -> Array:
    """For each term, the sum of the values of the others in its list.

    Taking the largest back out of the total would leave little of the others, so it never goes in.
    """
    is_largest = np.abs(values) == terms.most(np.abs(values))[terms.row]
    is_largest &= (terms.total(is_largest) == 1)[terms.row]
    smaller = terms.total(values * ~is_largest)[terms.row]
    largest = terms.total(values * is_largest)[terms.row]
    return np.where(is_largest, smaller, smaller + largest - values)


def _declared(atoms: list[cp.Expression], which: Array) -> Interval:
    """The ranges that these atoms' signs give."""
    low = np.array([0 if atom.is_nonneg() else -np.inf for atom in atoms], float)
    high = np.array([0 if atom.is_nonpos() else np.inf for atom in atoms], float)
    return low[which], high[which]


def _mapped(atoms: list[cp.Expression], which: Array, low: Array, high: Array) -> Interval:
    """The ranges of elementwise atoms, given their arguments'."""
    least, most = _declared(atoms, which)
    for place, atom in enumerate(atoms):
        own = which == place
        if isinstance(atom, cp.ceil | cp.floor):
            least[own], most[own] = np.floor(low[own]), np.ceil(high[own])
        elif isinstance(atom, interp):
            least[own], most[own] = atom.between(low[own], high[own])
        elif isinstance(atom, cp.nlp.sin | cp.nlp.cos):
            lag = np.pi / 2 if isinstance(atom, cp.nlp.sin) else 0.0
            least[own], most[own] = intervals.cosine(low[own] - lag, high[own] - lag)
    return least, most


def _is_doubtful(arg: cp.Expression, low: Array, high: Array) -> bool:
    """Whether CVXPY derives a sign for a compound argument that these ranges do not have."""
    return bool(arg.args) and bool((arg.is_nonneg() and np.any(low < 0)) or (arg.is_nonpos() and np.any(high > 0)))
