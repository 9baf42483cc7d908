"""Expressions in x, written in y = s x and a scale s > 0, by a small rule for each kind of node."""

import numpy as np

from ...arrays import Array
from ...graph.dependence import involves
from ...graph.folding import Layer, layers_of
from ...graph.nodes import Kind, Nodes, Terms
from ...graph.normal import Substitution, simplify


class Homogeneous:
    """Each node under the `roots` is its form, divided by the scale to the power of its degree."""

    def __init__(self, roots: Nodes, x: Nodes, y: Nodes, scale: Nodes, continuous: Nodes) -> None:
        self._scale = scale
        self._continuous = continuous
        self._divided = Substitution(x, y / scale)
        self._forms = roots.at(np.arange(roots.graph.size))
        self._degrees = np.zeros(roots.graph.size)
        self._forms.ids[x.ids] = y.ids
        self._degrees[x.ids] = 1
        for layer in list(layers_of(roots)):
            if layer.kind != Kind.CALL:
                forms, self._degrees[layer.ids] = self._by_kind(layer)
                self._forms.ids[layer.ids] = forms.ids

    def form(self, nodes: Nodes) -> Nodes:
        """A positive multiple of each."""
        return simplify(self._forms[nodes.ids])

    def in_counts(self, nodes: Nodes) -> Nodes:
        """The sums with y for x in those of their terms that are counts, which keeps their values."""
        terms = nodes.terms()
        atoms = nodes.at(terms.node)
        is_count = atoms.kind == Kind.NONZERO
        return atoms.updated(is_count, self.form(atoms[is_count])).sums(terms)

    def times_scale(self, nodes: Nodes) -> Nodes:
        """s f(y / s). Terms of one degree share their power of s, so that a quadratic over s is still one quotient."""
        terms = nodes.terms()
        degrees = self._degrees[terms.node]
        total = nodes * 0.0
        for degree in np.unique(degrees):
            alike = terms[degrees == degree]
            total += self._forms[alike.node].sums(alike) * self._scale ** (1 - degree)
        return simplify(total)

    def _by_kind(self, layer: Layer) -> tuple[Nodes, Array | float]:
        children = layer.children
        graph = layer.graph
        match layer.kind:
            case Kind.SUM:
                return self._of_sums(children)
            case Kind.PRODUCT:
                return self._of_products(children)
            case Kind.ABS | Kind.MAX | Kind.ENTROPY:
                return graph.add(layer.kind, children.with_nodes(self.times_scale(Nodes(graph, children.node)).ids)), 1
            case Kind.NONZERO:
                return self._forms[children.node].apply(Kind.NONZERO), 0
        return self._divided(Nodes(graph, layer.ids)), 0

    def _of_sums(self, terms: Terms) -> tuple[Nodes, Array]:
        degrees = self._degrees[terms.node]
        highest = terms.most(degrees, -np.inf)
        raised = self._forms[terms.node] * self._scale ** (highest[terms.row] - degrees)
        return raised.sums(terms), highest

    def _of_products(self, powers: Terms) -> tuple[Nodes, Array]:
        """Integers that multiply a continuous factor stay as they are, since the search can take such a product."""
        bases = self._forms.at(powers.node)
        is_continuous = involves(bases, self._continuous)
        stays = ~is_continuous & powers.any(is_continuous)[powers.row]
        forms = self._forms[powers.node].updated(stays, bases[stays])
        degrees = self._degrees[powers.node] * ~stays
        return bases.graph.add(Kind.PRODUCT, powers.with_nodes(forms.ids)), powers.total(powers.weight * degrees)
