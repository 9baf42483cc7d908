"""Values and derivatives of the graph's nodes at a point."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression
from scipy.special import rel_entr

from ..arrays import Array, Sparse, dense, largest, product, require_room, spans, sparse, starts
from ..certificates.evaluation import apply
from .nodes import ONE, Call, Graph, Kind, Nodes, Terms

Layer = tuple[Kind, Array, Terms]

MOST_DIFFERENCES = 400
MOST_BENDS = 5_000_000  # entries of a Hessian


def operate(graph: Graph, kind: Kind, children: Terms, values: Array) -> Array:
    """One operation on a batch of nodes. `values` holds the children's along its last axis."""
    with np.errstate(all="ignore"):
        match kind:
            case Kind.SUM:
                return children.fold(np.add, children.weight * values)
            case Kind.PRODUCT:
                return children.fold(np.multiply, _power(values, children.weight))
            case Kind.MAX:
                return children.fold(np.maximum, values)
            case Kind.ENTROPY:
                return rel_entr(values[..., ::2], values[..., 1::2])
            case Kind.MAP:
                mapped = np.empty(values.shape)
                for function in np.unique(children.weight):
                    chosen = children.weight == function
                    mapped[..., chosen] = graph.functions[int(function)].numeric([values[..., chosen]])
                return mapped
            case Kind.NONZERO:
                return np.abs(np.sign(values))
        return {Kind.ABS: np.abs, Kind.EXP: np.exp, Kind.LOG: np.log}[kind](values)


def _power(base: Array, exponent: Array) -> Array:
    return base ** float(exponent[0]) if np.all(exponent == exponent[0]) else base**exponent  # x**2 is far faster


def layers_with_children(nodes: Nodes) -> list[Layer]:
    """For those who walk the same expressions many times."""
    return [(kind, ids, nodes.graph.children(ids)) for kind, ids in nodes.graph.layers(nodes.ids)]


class Values:
    """Some expressions evaluated at one point."""

    def __init__(self, roots: Nodes, variables: Nodes, point: Array, like: "Values | None" = None) -> None:
        """`like` holds the same expressions at another point, and lends its layers."""
        self.roots = roots
        self.variables = variables
        self.graph = roots.graph
        self.all: Array = np.zeros(len(like.all) if like else self.graph.size)
        self._layers: list[Layer] = like._layers if like else layers_with_children(roots)
        self._known_slopes: dict[int, Array] = {}  # by each layer's first node
        self._known_jacobians: dict[int, Sparse] = {}
        self._evaluate(point)

    @property
    def size(self) -> int:
        return sum(len(children.node) for _, _, children in self._layers)

    def moved(self, point: Array) -> "Values":
        return Values(self.roots, self.variables, point, like=self)

    def _evaluate(self, point: Array) -> None:
        self.all[ONE], self.all[self.variables.ids] = 1.0, point
        for kind, ids, children in self._layers:
            if kind == Kind.CALL:
                for node in ids:
                    call, _, arguments, outputs = self._call(node)
                    self.all[outputs] = dense(apply(call.template, arguments)).real.ravel()
            elif kind != Kind.OUTPUT:
                self.all[ids] = operate(self.graph, kind, children, self.all[children.node])
        self.value = self.all[self.roots.ids]

    def _call(self, node: int) -> tuple[Call, Array, list[Array], Array]:
        call, inputs = self.graph.calls[node], self.graph.children(np.array([node])).node
        return call, inputs, call.arguments(self.all[inputs]), np.arange(node + 1, node + 1 + call.template.size)

    @cached_property
    def value_sizes(self) -> Array:
        """For each expression, the magnitudes of its terms, carried up by their slopes."""
        sizes = np.abs(self.all)
        for kind, ids, children in self._layers:
            if kind == Kind.CALL:
                for node in ids:
                    _, inputs, _, outputs = self._call(node)
                    sizes[outputs] += abs(self._call_jacobian(node)) @ sizes[inputs]
            elif kind != Kind.OUTPUT:
                carried = children.fold(np.add, np.abs(self._slopes(kind, ids, children)) * sizes[children.node])
                sizes[ids] = np.maximum(sizes[ids], carried)
        return sizes[self.roots.ids]

    def gradient(self, weights: Array | float = 1.0) -> Array:
        """The gradient of a weighted sum of the expressions."""
        return self._pulls(weights)[self.variables.ids]

    def _pulls(self, weights: Array | float) -> Array:
        """The derivative of a weighted sum of the expressions with respect to each node."""
        pull = np.zeros(len(self.all))
        np.add.at(pull, self.roots.ids, weights)
        for kind, ids, children in reversed(self._layers):
            if kind == Kind.CALL:
                for node in ids:
                    _, inputs, _, outputs = self._call(node)
                    np.add.at(pull, inputs, self._pull_through(node, pull[outputs]))
            elif kind != Kind.OUTPUT:
                np.add.at(pull, children.node, children.spread(pull[ids]) * self._slopes(kind, ids, children))
        return pull

    @np.errstate(all="ignore")
    def gradient_sizes(self, weights: Array | float = 1.0) -> Array:
        """For each entry of the gradient, the magnitudes of its terms, added up. Not finite where a slope is not."""
        pull = np.zeros(len(self.all))
        np.add.at(pull, self.roots.ids, np.abs(weights))
        for kind, ids, children in reversed(self._layers):
            if kind == Kind.CALL:
                for node in ids:
                    _, inputs, _, outputs = self._call(node)
                    np.add.at(pull, inputs, self._pull_through(node, pull[outputs], abs))
            elif kind != Kind.OUTPUT:
                above = children.spread(pull[ids])
                terms = above * np.abs(self._true_slopes(kind, ids, children))
                np.add.at(pull, children.node, np.where(above == 0, 0, terms))
        return pull[self.variables.ids]

    @cached_property
    def jacobian(self) -> Sparse:
        return self.derivatives(self.roots.ids, self.variables.ids)

    def derivatives(self, of: Array, by: Array) -> Sparse:
        """The Jacobian of some nodes with respect to others. All must lie under the expressions."""
        total = front = Terms.table(of.reshape(-1, 1)).matrix(np.arange(len(self.all)))
        while (front := product(front, self._links)).nnz:
            total = total + front
        return total[:, by]

    @cached_property
    def _links(self) -> Sparse:
        """Each node's derivatives with respect to its own children."""
        links = []
        for kind, ids, children in self._layers:
            if kind == Kind.CALL:
                for node in ids:
                    _, inputs, _, outputs = self._call(node)
                    block = self._call_jacobian(node).tocoo()
                    links.append((block.data, outputs[block.row], inputs[block.col]))
            elif kind != Kind.OUTPUT:
                links.append((self._slopes(kind, ids, children), ids[children.row], children.node))
        return _assembled(links, len(self.all))

    @np.errstate(all="ignore")
    def hessian(self, weights: Array | float = 1.0) -> Sparse:
        """The Hessian of a weighted sum of the expressions, less the curvature of calls."""
        pull = self._pulls(weights)
        entries = []
        for kind, ids, children in self._layers:
            if kind in (Kind.PRODUCT, Kind.EXP, Kind.LOG, Kind.ENTROPY, Kind.MAP):
                first, second, bends = self._bends(kind, ids, children)
                weighted = bends * children.spread(pull[ids])[first]
                entries.append((_finite(weighted), children.node[first], children.node[second]))
        local = _assembled(entries, len(self.all))
        local.eliminate_zeros()
        bent = np.unique(local.indices)
        rates = self.derivatives(bent, self.variables.ids)
        moved = product(local[bent][:, bent], rates)
        require_room(min(np.diff(rates.indptr) @ np.diff(moved.indptr).astype(float), rates.shape[1] ** 2), MOST_BENDS)
        return product(sparse(rates.T), moved)

    def _bends(self, kind: Kind, ids: Array, children: Terms) -> tuple[Array, Array, Array]:
        """Each pair of one node's children, by their positions, and the node's second derivative in that pair."""
        partners = children.spread(children.counts)
        require_room(partners.sum(), MOST_BENDS)
        first = np.arange(len(partners)).repeat(partners)
        second = spans(children.spread(starts(children.counts)), partners)
        is_same = first == second
        x = self.all[children.node]
        match kind:
            case Kind.PRODUCT:
                p = children.weight
                factors = np.where(x == 0, 1, _power(x, p))
                rates = p * _power(x, p - 1) / factors
                own = np.where(p == 1, 0, p * (p - 1) * _power(x, p - 2)) / factors
                whole = children.spread(children.fold(np.multiply, factors))[first]
                other_zeros = children.spread(children.total(x == 0))[first] - (x == 0)[first]
                other_zeros -= (x == 0)[second] & ~is_same
                bends = whole * np.where(is_same, own[first], rates[first] * rates[second]) * (other_zeros == 0)
            case Kind.ENTROPY:
                a, b = x[::2], x[1::2]
                bends = np.column_stack([1 / a, -1 / b, -1 / b, a / b**2]).ravel()
            case Kind.MAP:
                step = 1e-4 * (np.abs(x) + 1e-3)
                above, below = (operate(self.graph, kind, children, x + side * step) for side in (1, -1))
                bends = (above - 2 * self.all[ids] + below) / step**2
            case _:
                bends = self.all[ids] if kind == Kind.EXP else -1 / x**2
        return first, second, bends

    def dense_jacobian(self, columns: Array) -> Array:
        """Some columns of the Jacobian. On a small graph, one forward pass is far faster than sparse products."""
        has_calls = any(kind == Kind.CALL for kind, _, _ in self._layers)
        if has_calls or len(columns) * max(self.size, len(self.all)) > 200_000:
            return self.jacobian[:, columns].toarray()
        rates = np.zeros((len(columns), len(self.all)))
        rates[np.arange(len(columns)), self.variables.ids[columns]] = 1
        for kind, ids, children in self._layers:
            rates[:, ids] = children.fold(np.add, self._slopes(kind, ids, children) * rates[:, children.node])
        return rates[:, self.roots.ids].T

    def _slopes(self, kind: Kind, ids: Array, children: Terms) -> Array:
        """Each node's derivative with respect to each child; 0 where there is none."""
        return children.weight if kind == Kind.SUM else _finite(self._true_slopes(kind, ids, children))

    def _true_slopes(self, kind: Kind, ids: Array, children: Terms) -> Array:
        if kind == Kind.SUM:
            return children.weight
        if ids[0] not in self._known_slopes:
            self._known_slopes[ids[0]] = self._computed_slopes(kind, ids, children)
        return self._known_slopes[ids[0]]

    def _computed_slopes(self, kind: Kind, ids: Array, children: Terms) -> Array:
        x, own, weight = self.all[children.node], children.spread(self.all[ids]), children.weight
        with np.errstate(all="ignore"):
            match kind:
                case Kind.PRODUCT:
                    factors = np.where(x == 0, 1, _power(x, weight))
                    others = children.spread(children.fold(np.multiply, factors)) / factors
                    slopes = weight * _power(x, weight - 1) * others
                    slopes *= children.spread(children.total(x == 0)) == (x == 0)
                case Kind.MAX:
                    slopes = (x == own) / children.total(x == own)[children.row]
                case Kind.ENTROPY:
                    slopes = np.column_stack([np.log(x[::2] / x[1::2]) + 1, -x[::2] / x[1::2]]).ravel()
                case Kind.MAP:
                    step = 1e-6 * (np.abs(x) + 1e-3)
                    above, below = (operate(self.graph, kind, children, x + side * step) for side in (1, -1))
                    slopes = (above - below) / (2 * step)
                case _:
                    slopes = {Kind.ABS: np.sign(x), Kind.EXP: own, Kind.LOG: 1 / x, Kind.NONZERO: 0 * x}[kind]
        return slopes

    def _pull_through(self, node: int, pull: Array, entrywise: Callable[[Any], Any] = lambda slopes: slopes) -> Array:
        call, _, arguments, _ = self._call(node)
        if type(call.template) is not MulExpression:
            return entrywise(self._call_jacobian(node)).T @ pull
        # A matrix product that was too large to spell out has a Jacobian too large to build.
        (left, right), outer = arguments, pull.reshape(call.template.shape)
        sides = (lambda: outer @ entrywise(right).T, lambda: entrywise(left).T @ outer)
        return np.concatenate([side().ravel() for side, given in zip(sides, call.data) if given is None])

    def _call_jacobian(self, node: int) -> Sparse:
        if node not in self._known_jacobians:
            self._known_jacobians[node] = self._computed_jacobian(node)
        return self._known_jacobians[node]

    def _computed_jacobian(self, node: int) -> Sparse:
        call, inputs, arguments, outputs = self._call(node)
        if node in self.graph.deferred:
            return sparse(call.data[0])
        if not np.isfinite(self.all[inputs]).all():
            return sp.csr_array((len(outputs), len(inputs)))
        with suppress(NotImplementedError, IndexError):  # CVXPY lacks some gradients, and others have the wrong shape
            if (known := _cvxpys_jacobian(call, arguments)) is not None:
                return known
        return _by_differences(call, self.all[inputs], len(outputs))


def _finite(numbers: Array) -> Array:
    return np.where(np.isfinite(numbers), numbers, 0)


def _assembled(parts: list[tuple[Array, Array, Array]], size: int) -> Sparse:
    """A square matrix, from batches of entries with their rows and columns."""
    nothing = np.zeros(0), np.zeros(0, int), np.zeros(0, int)
    entries, rows, columns = map(np.concatenate, zip(nothing, *parts))
    return sp.csr_array((entries, (rows, columns)), shape=(size, size))


def _cvxpys_jacobian(call: Call, arguments: list[Array]) -> Sparse | None:
    if any(arg.is_complex() for arg in call.template.args):
        return None
    gradients, blocks = [*(call.template._grad(arguments) or ()), *[None] * len(arguments)], []
    for arg, given, gradient in zip(call.template.args, call.data, gradients):
        if given is None:
            if gradient is None:
                return None
            block = sp.csr_array(gradient if sp.issparse(gradient) else np.reshape(gradient, (arg.size, -1)))
            blocks.append(block[_column_major(arg.shape)][:, _column_major(call.template.shape)].T)
    return sp.hstack(blocks, format="csr")


def _by_differences(call: Call, x: Array, count: int) -> Sparse:
    """Central differences; for a large atom, NaN, which no one can take for a slope of zero."""
    if len(x) > MOST_DIFFERENCES:
        return sp.csr_array((np.full(count, np.nan), (np.arange(count), np.zeros(count, int))), (count, len(x)))
    steps = 1e-6 * (np.abs(x) + 1e-3 * (largest(x) or 1))
    above, below = (
        np.array([dense(apply(call.template, call.arguments(x + step))).real.ravel() for step in side * np.diag(steps)])
        for side in (1, -1)
    )
    return sparse((above - below).T / (2 * steps))


def _column_major(shape: tuple[int, ...]) -> Array:
    """Where CVXPY's flattening puts each entry of NumPy's."""
    return np.arange(int(np.prod(shape))).reshape(shape, order="F").ravel()
