"""The link between written trees and the graph, in both directions."""

from collections.abc import Iterable, Mapping, Sequence

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..certificates.constraints import CHECKED_CONES, sides
from ..graph.memo import Memo
from ..graph.nodes import Kind, Nodes
from ..graph.normal import simplify
from ..reading.operands import Complex
from ..reading.reader import Reader
from .derived import DerivedParameter
from .trees import Tree, parameters_in, shaped


class Scope:
    """Reads trees as nodes, and finds the tree for each variable of the graph."""

    def __init__(self, reader: Reader, variables: Iterable[cp.Variable]) -> None:
        self.graph = reader.graph
        self._reader = reader
        self._arrays: list[tuple[Array, Tree]] = []
        self.owner = Memo()  # for each variable of the graph, the number of its array
        self.place = Memo()  # and its first position there
        for variable in variables:
            entries = reader.entries[variable.id]
            if isinstance(entries, Complex):
                self.bind(cp.real(variable), entries.real)
                self.bind(cp.imag(variable), simplify(entries.imag))
            else:
                self.bind(variable, entries)

    def bind(self, tree: Tree, nodes: Nodes) -> None:
        """From now on, these variables of the graph are written as this tree's entries."""
        places = np.flatnonzero(nodes.kind.ravel() == Kind.VARIABLE)[::-1]
        self.owner[nodes.ids.ravel()[places]] = len(self._arrays)
        self.place[nodes.ids.ravel()[places]] = places
        self._arrays.append((nodes.ids.reshape(tree.shape), tree))

    def declare(self, variable: cp.Variable, nodes: Nodes) -> cp.Variable:
        """A new variable, which is these nodes."""
        self._reader.entries[variable.id] = nodes.reshape(*variable.shape)
        self.bind(variable, nodes)
        return variable

    def alias(self, twin: cp.Variable, variable: cp.Variable) -> None:
        """A real variable in the place of another."""
        self.declare(twin, self.read(variable))

    def with_its_sign(self, data: Tree) -> Tree:
        """Data that hold Parameters, under the sign that they have now, where CVXPY does not know it."""
        if data.is_nonneg() or data.is_nonpos() or not parameters_in([data]):
            return data
        values = self.read(data).offset()
        is_nonneg = bool(np.all(values >= 0))
        if data.is_complex() or not (is_nonneg or np.all(values <= 0)):
            return data
        sign = "nonneg" if is_nonneg else "nonpos"
        derived = DerivedParameter(data, f"{parameters_in([data])[0].name()}_{sign}", **{sign: True})
        self._reader.parameters = {**self._reader.parameters, derived.id: values.reshape(data.shape)}
        return derived

    # From trees to nodes.

    def read(self, tree: Tree) -> Nodes:
        """The entries in normal form, at the Parameters' present values: the real parts, and then any others."""
        return simplify(self._reader.flat(self._reader.read(tree)))

    def rows(self, constraint: cp.Constraint) -> Nodes:
        """What an elementwise constraint keeps at or below zero; or the arguments of a membership."""
        if pair := sides(constraint):
            return simplify(self._reader.rows(constraint, *pair))
        is_cone = isinstance(constraint, CHECKED_CONES)
        return self.graph.concatenate([self.read(arg) for arg in constraint.args if is_cone or not arg.is_constant()])

    def read_knowing(self, trees: Sequence[Tree], known: Mapping[int, Nodes]) -> tuple[list[Nodes], Nodes]:
        """The trees, with these nodes for the subtrees of these Python `id`s; and the domains of their atoms."""
        reader = self._reader.knowing(known)
        nodes = [simplify(reader.flat(reader.read(tree))) for tree in trees]
        return nodes, self.graph.concatenate(reader.domains)

    # From nodes to trees.

    def array_of(self, node: int) -> Tree:
        return self._arrays[self.owner[np.array([node])].item()][1]

    def located(self, ids: Array) -> Tree:
        """Variables of one array, as a slice of it if they are one. A single one is a scalar."""
        whole, tree = self._arrays[self.owner[ids[:1]].item()]
        if whole.size == 1:
            return shaped(tree, ())
        index = np.unravel_index(self.place[ids], whole.shape)
        key = tuple(_key(np.unique(own), length) for own, length in zip(index, whole.shape))
        if None not in key:
            part = tree if whole[key].shape == whole.shape else tree[key if len(key) > 1 else key[0]]
            if np.array_equal(whole[key].ravel(), ids):
                return shaped(part, (len(ids),) if len(ids) > 1 else ())
            if whole[key].ndim == 2 and np.array_equal(whole[key].T.ravel(), ids):
                return shaped(part.T, (len(ids),))
        if whole.shape == (len(ids), len(ids)) and np.array_equal(whole.diagonal(), ids):
            return cp.diag(tree)
        return tree[index if len(index) > 1 else index[0]]


def _key(places: Array, length: int) -> int | slice | None:
    """The index or the slice that picks these sorted places, if one does."""
    first = int(places[0])
    if len(places) == 1:
        return first
    step = int(places[1]) - first
    if np.any(np.diff(places) != step):
        return None
    left_over = length - 1 - int(places[-1])
    stop: int | None = int(places[-1]) + 1
    if left_over < step:
        stop = None
    elif left_over == 1:
        stop = -1
    return slice(first or None, stop, None if step == 1 else step)
