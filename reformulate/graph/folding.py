"""One walk up the graph, from the variables to the expressions. Rules say what each kind of node makes of it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, Run, as_index, spelled_out
from .nodes import Graph, Kind, Nodes, Terms


@dataclass(frozen=True, eq=False)
class Layer:
    """Nodes of one kind, none of which depends on another."""

    graph: Graph
    kind: Kind
    run: Run

    @property
    def ids(self) -> Array:
        return spelled_out(self.run)

    @property
    def index(self) -> slice | Array:
        """The quickest way to its entries in a table of all nodes."""
        return as_index(self.run)

    @cached_property
    def children(self) -> Terms:
        return self.graph.children(self.run)


# From a layer and its children's entries, the layer's own entries.
Rule = Callable[[Layer, Array], Array | float]


def layers_of(nodes: Nodes) -> Iterator[Layer]:
    """The operations under some nodes, children first. Those who walk them many times keep them in a list."""
    return (Layer(nodes.graph, kind, ids) for kind, ids in nodes.graph.layers(nodes.ids))


def fold(nodes: Nodes, table: Array, rules: Mapping[Kind, Rule] | None = None, otherwise: Rule | None = None) -> Array:
    """Fill in a table that has an entry for each node along its last axis, and return the entries of these nodes.

    The table starts with the entries of the variables and the constants. A node that has no rule keeps its own too.
    """
    rules = rules or {}
    for layer in layers_of(nodes):
        if rule := rules.get(layer.kind, otherwise):
            table[..., layer.index] = rule(layer, layer.children.take(table))
    return nodes.take(table)


def largest_child(layer: Layer, inner: Array) -> Array:
    return layer.children.fold(np.maximum, inner)
