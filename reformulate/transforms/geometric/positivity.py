"""Which variables are strictly positive, as their logarithms need them to be."""

import numpy as np

from ...arrays import Array
from ...graph.folding import Layer, fold
from ...graph.model import Model
from ...graph.nodes import ONE, ZERO, Kind, Nodes
from ...graph.normal import factors, is_whole

# What is known of a sign, from the least to the most.
UNKNOWN, NONNEGATIVE, POSITIVE = 0, 1, 2


class Positivity:
    """`levels` holds what is known of each variable's sign.

    `pos=True` is strict only where the problem as typed is the geometric program, and is not DCP.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        low, _ = model.ranges.of(model.variables)
        is_positive = low > 0
        if model.declared_positive.any() and model.spelling is not None and not model.spelling.is_dcp:
            is_positive |= model.declared_positive
        self.levels = np.select([is_positive, low == 0], [POSITIVE, NONNEGATIVE], UNKNOWN)

    @property
    def is_complete(self) -> bool:
        return bool(np.all(self.levels == POSITIVE))

    def infer(self, positive: Nodes) -> None:
        """Learn from the constraints, given that these monomials are positive too.

        A divisor is not zero, and a monomial above something positive has no zero factor.
        """
        if self.is_complete:
            return
        facts = self.model.facts
        self._exclude_zero(self._divisors(facts))
        terms = facts.terms()
        has_one_larger = terms.total(terms.weight < 0) == 1
        terms = terms[has_one_larger[terms.row]]
        smaller = terms[terms.weight > 0]
        larger = terms[terms.weight < 0]
        while not self.is_complete:
            before = self.levels.copy()
            levels = self._levels_of(facts.at(smaller.node))
            is_above_zero = smaller.all(levels >= NONNEGATIVE) & smaller.any(levels == POSITIVE)
            monomials = facts.at(larger.node[is_above_zero[larger.row]])
            self._learn_from(facts.graph.concatenate([positive, monomials]))
            if np.array_equal(before, self.levels):
                return

    def _divisors(self, facts: Nodes) -> Nodes:
        parts = facts.at(facts.graph.below(np.append(facts.ids, self.model.objective.ids)))
        powers = parts[parts.kind == Kind.PRODUCT].children()
        return facts.at(powers.node[powers.weight < 0])

    def _learn_from(self, positive: Nodes) -> None:
        """No factor of these monomials is zero. Where just one could make the sign negative, it does not."""
        parts = factors(positive)
        bases = positive.at(parts.node)
        is_odd = parts.weight % 2 == 1
        is_in_doubt = np.zeros(len(bases), bool)
        is_in_doubt[is_odd] = self._levels_of(bases[is_odd]) == UNKNOWN
        has_one_in_doubt = parts.total(is_in_doubt) == 1
        self._raise(bases[is_in_doubt & has_one_in_doubt[parts.row]], NONNEGATIVE)
        self._exclude_zero(bases)

    def _exclude_zero(self, nodes: Nodes) -> None:
        products = nodes[nodes.kind == Kind.PRODUCT]
        if len(products):
            self._exclude_zero(products.inner())
        variables = nodes[nodes.kind == Kind.VARIABLE]
        self._raise(variables[self._levels_of(variables) == NONNEGATIVE], POSITIVE)

    def _raise(self, nodes: Nodes, level: int) -> None:
        """Those of the nodes that are variables have at least this level."""
        places = np.searchsorted(self.model.variables.ids, nodes.ids[nodes.kind == Kind.VARIABLE])
        np.maximum.at(self.levels, places, level)

    def _levels_of(self, nodes: Nodes) -> Array:
        graph = nodes.graph
        levels = np.full(graph.size, UNKNOWN)
        levels[ZERO] = NONNEGATIVE
        levels[ONE] = POSITIVE
        levels[self.model.variables.ids] = self.levels
        return fold(nodes, levels, otherwise=_level_of_operation)


def _level_of_operation(layer: Layer, levels: Array) -> Array | int:
    children = layer.children
    match layer.kind:
        case Kind.SUM:
            has_no_negative_term = children.all((levels > UNKNOWN) & (children.weight > 0))
            return np.where(has_no_negative_term, children.most(levels), UNKNOWN)
        case Kind.PRODUCT:
            is_even_or_root = (children.weight % 2 == 0) | ~is_whole(children.weight)
            of_powers = np.maximum(levels, np.where(is_even_or_root, NONNEGATIVE, UNKNOWN))
            return -children.most(-of_powers, -POSITIVE)  # the least
        case Kind.EXP:
            return POSITIVE
        case Kind.MAX:
            return children.most(levels)
        case Kind.ABS:
            return np.maximum(children.most(levels), NONNEGATIVE)
    return UNKNOWN
