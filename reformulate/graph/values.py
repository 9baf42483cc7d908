"""Values and derivatives of the graph's nodes at a point."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression

from ..arrays import Array, Sparse, as_index, as_run, product, require_room, sparse
from .dependence import along_paths
from .folding import Layer, layers_of
from .nodes import ONE, Kind, Nodes, Terms
from .operations import BENDING, MOST_BENDS, bends, call_jacobian, call_values, operate, slopes

# Up to this many numbers, one forward pass is far faster than sparse products.
MOST_DENSE_RATES = 200_000


class Values:
    """Some expressions evaluated at one point. `all` has the value of each node under them."""

    def __init__(self, roots: Nodes, variables: Nodes, point: Array, like: "Values | None" = None) -> None:
        """`like` holds the same expressions at another point, and lends its layers."""
        self.roots = roots
        self.variables = variables
        self.graph = roots.graph
        self.all: Array = np.zeros(len(like.all) if like else self.graph.size)
        self._layers: list[Layer] = like._layers if like else list(layers_of(roots))
        self._known_slopes: dict[Layer, Array] = {}
        self._known_jacobians: dict[int, Sparse] = {}
        self._evaluate(point)
        self.value = self.all[roots.ids]

    @property
    def size(self) -> int:
        return sum(len(layer.children.node) for layer in self._layers)

    def moved(self, point: Array) -> "Values":
        return Values(self.roots, self.variables, point, like=self)

    @np.errstate(all="ignore")
    def _evaluate(self, point: Array) -> None:
        self.all[ONE] = 1.0
        self.all[as_index(as_run(self.variables.ids))] = point
        for layer in self._layers:
            if layer.kind == Kind.CALL:
                for node, inputs, outputs in self._calls(layer):
                    self.all[outputs] = call_values(self.graph.calls[node], self.all[inputs])
            elif layer.kind == Kind.SUM:
                self.all[layer.index] = layer.children.combine(self.all)
            elif layer.kind != Kind.OUTPUT:
                self.all[layer.index] = operate(self.graph, layer.kind, layer.children, layer.children.take(self.all))

    def _calls(self, layer: Layer) -> list[tuple[int, Array, Array]]:
        """Each call's node, inputs and outputs."""
        return [(node, self.graph.inputs(node), self.graph.calls[node].outputs(node)) for node in layer.ids]

    @cached_property
    def value_sizes(self) -> Array:
        """For each expression, the magnitudes of its terms, carried up by their slopes."""
        sizes = np.abs(self.all)
        for layer in self._layers:
            if layer.kind == Kind.CALL:
                for node, inputs, outputs in self._calls(layer):
                    sizes[outputs] += abs(self._call_jacobian(node)) @ sizes[inputs]
            elif layer.kind != Kind.OUTPUT:
                carried = layer.children.fold(np.add, np.abs(self._slopes(layer)) * layer.children.take(sizes))
                sizes[layer.index] = np.maximum(sizes[layer.index], carried)
        return sizes[self.roots.ids]

    # First derivatives.

    def gradient(self, weights: Array | float = 1.0) -> Array:
        """The gradient of a weighted sum of the expressions."""
        return self._pulls(weights)[self.variables.ids]

    @np.errstate(all="ignore")
    def gradient_sizes(self, weights: Array | float = 1.0) -> Array:
        """For each entry of the gradient, the magnitudes of its terms, added up. Not finite where a slope is not."""

        def passed(layer: Layer, pull: Array) -> Array:
            return np.where(pull == 0, 0, pull * np.abs(self._true_slopes(layer)))

        return self._pulled_down(np.abs(weights), passed, abs)[self.variables.ids]

    def _pulls(self, weights: Array | float) -> Array:
        """The derivative of a weighted sum of the expressions with respect to each node."""
        return self._pulled_down(weights, lambda layer, pull: pull * self._slopes(layer), lambda matrix: matrix)

    def _pulled_down(
        self, weights: Array | float, passed: Callable[[Layer, Array], Array], entrywise: Callable[[Any], Any]
    ) -> Array:
        """The chain rule, from the top. `passed` is what a layer's children get, and `entrywise` acts on calls."""
        pull = np.zeros(len(self.all))
        np.add.at(pull, self.roots.ids, weights)
        for layer in reversed(self._layers):
            if layer.kind == Kind.CALL:
                for node, inputs, outputs in self._calls(layer):
                    np.add.at(pull, inputs, self._pull_through(node, pull[outputs], entrywise))
            elif layer.kind != Kind.OUTPUT:
                np.add.at(pull, layer.children.node, passed(layer, layer.children.spread(pull[layer.index])))
        return pull

    def _pull_through(self, node: int, pull: Array, entrywise: Callable[[Any], Any]) -> Array:
        call = self.graph.calls[node]
        if type(call.template) is not MulExpression:
            return entrywise(self._call_jacobian(node)).T @ pull
        # A matrix product that was too large to spell out has a Jacobian too large to build.
        left, right = call.arguments(self.all[self.graph.inputs(node)])
        outer = pull.reshape(call.template.shape)
        pulls = []
        if call.data[0] is None:
            pulls.append((outer @ entrywise(right).T).ravel())
        if call.data[1] is None:
            pulls.append((entrywise(left).T @ outer).ravel())
        return np.concatenate(pulls)

    @cached_property
    def jacobian(self) -> Sparse:
        return self.derivatives(self.roots.ids, self.variables.ids)

    def dense_jacobian(self, columns: Array) -> Array:
        """Some columns of the Jacobian."""
        has_calls = any(layer.kind == Kind.CALL for layer in self._layers)
        if has_calls or len(columns) * max(self.size, len(self.all)) > MOST_DENSE_RATES:
            return self.jacobian[:, columns].toarray()
        rates = np.zeros((len(columns), len(self.all)))
        rates[np.arange(len(columns)), self.variables.ids[columns]] = 1
        for layer in self._layers:
            rates[:, layer.ids] = layer.children.fold(np.add, self._slopes(layer) * rates[:, layer.children.node])
        return rates[:, self.roots.ids].T

    def derivatives(self, of: Array, by: Array) -> Sparse:
        """The Jacobian of some nodes with respect to others. All must lie under the expressions."""
        start = Terms.table(of.reshape(-1, 1)).matrix(np.arange(len(self.all)))
        return along_paths(start, self._links)[:, by]

    @cached_property
    def _links(self) -> Sparse:
        """Each node's derivatives with respect to its own children."""
        links = []
        for layer in self._layers:
            if layer.kind == Kind.CALL:
                for node, inputs, outputs in self._calls(layer):
                    block = self._call_jacobian(node).tocoo()
                    links.append((block.data, outputs[block.row], inputs[block.col]))
            elif layer.kind != Kind.OUTPUT:
                links.append((self._slopes(layer), layer.ids[layer.children.row], layer.children.node))
        return _assembled(links, len(self.all))

    def _slopes(self, layer: Layer) -> Array:
        """Each node's derivative with respect to each child; 0 where there is none."""
        return layer.children.weight if layer.kind == Kind.SUM else _finite(self._true_slopes(layer))

    def _true_slopes(self, layer: Layer) -> Array:
        if layer.kind == Kind.SUM:
            return layer.children.weight
        if layer not in self._known_slopes:
            self._known_slopes[layer] = slopes(layer, self.all)
        return self._known_slopes[layer]

    def _call_jacobian(self, node: int) -> Sparse:
        if node not in self._known_jacobians:
            call = self.graph.calls[node]
            if node in self.graph.deferred:
                self._known_jacobians[node] = sparse(call.data[0])
            else:
                self._known_jacobians[node] = call_jacobian(call, self.all[self.graph.inputs(node)])
        return self._known_jacobians[node]

    # Second derivatives.

    @np.errstate(all="ignore")
    def hessian(self, weights: Array | float = 1.0) -> Sparse:
        """The Hessian of a weighted sum of the expressions, less the curvature of calls."""
        local = self._local_hessian(self._pulls(weights))
        bent = np.unique(local.indices)
        rates = self.derivatives(bent, self.variables.ids)
        moved = product(local[bent][:, bent], rates)
        work = np.diff(rates.indptr) @ np.diff(moved.indptr).astype(float)
        require_room(min(work, rates.shape[1] ** 2), MOST_BENDS)
        return product(sparse(rates.T), moved)

    def _local_hessian(self, pull: Array) -> Sparse:
        """The nodes' second derivatives in their own children, each weighted by its pull, and added up."""
        entries = []
        for layer in self._layers:
            if layer.kind in BENDING:
                children = layer.children
                first, second, own = bends(layer, self.all)
                weighted = own * children.spread(pull[layer.index])[first]
                entries.append((_finite(weighted), children.node[first], children.node[second]))
        local = _assembled(entries, len(self.all))
        local.eliminate_zeros()
        return local


def _finite(numbers: Array) -> Array:
    return np.where(np.isfinite(numbers), numbers, 0)


def _assembled(parts: list[tuple[Array, Array, Array]], size: int) -> Sparse:
    """A square matrix, from batches of entries with their rows and columns."""
    nothing = np.zeros(0), np.zeros(0, int), np.zeros(0, int)
    entries, rows, columns = map(np.concatenate, zip(nothing, *parts))
    return sp.csr_array((entries, (rows, columns)), shape=(size, size))
