"""Long sums that many other sums use, as a mean or a running total is. Written out each time, they fill a matrix."""

import numpy as np

from ..arrays import Array
from ..graph.folding import Layer, layers_of
from ..graph.model import Model
from ..graph.nodes import Kind, Nodes

# A sum is shared if it has so many terms, and so many sums use it.
LONG = 16
OFTEN = 4
# Variables for the shared sums have to save this factor of the entries, of which there have to be so many.
SAVING = 3
MANY_ENTRIES = 5000


def with_shared_sums_named(model: Model) -> Model:
    """With a new variable and a new equality for each shared sum, if that leaves far fewer entries. Both come last."""
    layers = list(layers_of(model.every_expression))
    shared = _shared_sums(model, layers)
    if not len(shared):
        return model
    names = model.graph.variables(len(shared), "shared")
    copies = _copies(layers, shared, names)
    definitions = model.graph.add(Kind.SUM, shared.children().with_nodes(copies[shared.inner().ids]))
    widened = model.mapped(lambda nodes: nodes.at(copies[nodes.ids]))
    return widened.extended(names).adding(definitions - names, equal=True)


def _shared_sums(model: Model, layers: list[Layer]) -> Nodes:
    graph = model.graph
    sums = [layer for layer in layers if layer.kind == Kind.SUM]
    uses = np.bincount(np.concatenate([[0], *(layer.children.node for layer in sums)]), minlength=graph.size)
    is_shared = (uses >= OFTEN) & (graph.kind[: graph.size] == Kind.SUM) & ~graph.curved[: graph.size]
    if not is_shared.any():
        return model.rows[:0]
    lengths = _lengths(sums, np.zeros(graph.size, bool), len(model.variables))
    is_shared &= lengths >= LONG
    short_lengths = _lengths(sums, is_shared, len(model.variables))

    is_written = np.zeros(graph.size, bool)  # as a row of the matrix
    is_written[model.every_expression.ids] = True
    for layer in layers:
        if layer.kind != Kind.SUM:
            layer.children.mark(is_written)
    before = lengths[is_written].sum()
    after = short_lengths[is_written | is_shared].sum()
    is_worthwhile = before > max(MANY_ENTRIES, SAVING * after)
    return model.rows.at(np.flatnonzero(is_shared & is_worthwhile))


def _lengths(sums: list[Layer], is_named: Array, most: int) -> Array:
    """For each node, a limit on its number of terms once it is written out."""
    lengths = np.ones(len(is_named))
    for layer in sums:
        children = layer.children
        own = np.where(children.take(is_named), 1, children.take(lengths))
        lengths[layer.index] = np.minimum(children.total(own), most)
    return lengths


def _copies(layers: list[Layer], old: Nodes, new: Nodes) -> Array:
    """For each node, one like it with the new nodes in place of the old. No sum is written out on the way."""
    graph = old.graph
    copies = np.arange(graph.size)
    copies[old.ids] = new.ids
    for layer in layers:
        children = layer.children.with_nodes(copies[layer.children.node])
        is_changed = children.any(children.node != layer.children.node) & (copies[layer.index] == layer.ids)
        if layer.kind == Kind.CALL:
            for node in layer.ids[is_changed]:
                call = graph.calls[node]
                copies[call.outputs(node)] = graph.call(call, copies[graph.inputs(node)]).ids.ravel()
        elif is_changed.any():
            copies[layer.ids[is_changed]] = graph.add(layer.kind, children.select(is_changed)).ids
    return copies
