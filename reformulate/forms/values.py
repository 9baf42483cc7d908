"""Values and derivatives of the graph's nodes at a point."""

from contextlib import suppress
from copy import copy
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression
from scipy.special import rel_entr

from ..arrays import Array, Sparse, dense, largest, product, sparse
from ..certificates.tree import apply
from .graph import ONE, Call, Graph, Kind, Nodes, Terms

MOST_DIFFERENCES = 400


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


class Values:
    """Some expressions evaluated at one point."""

    def __init__(self, roots: Nodes, variables: Nodes, point: Array) -> None:
        self.roots, self.variables, self.graph = roots, variables, roots.graph
        self.all = np.zeros(self.graph.size)
        self._layers = [(kind, ids, self.graph.children(ids)) for kind, ids in self.graph.layers(roots.ids)]
        self._evaluate(point)

    @property
    def size(self) -> int:
        return sum(len(children.node) for _, _, children in self._layers)

    def moved(self, point: Array) -> "Values":
        other = copy(self)
        other.all = np.zeros(len(self.all))
        vars(other).pop("jacobian", None)
        other._evaluate(point)
        return other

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

    def gradient(self, weights: Array | float = 1.0) -> Array:
        """The gradient of a weighted sum of the expressions."""
        pull = np.zeros(len(self.all))
        np.add.at(pull, self.roots.ids, weights)
        for kind, ids, children in reversed(self._layers):
            if kind == Kind.CALL:
                for node in ids:
                    _, inputs, _, outputs = self._call(node)
                    np.add.at(pull, inputs, self._pull_through(node, pull[outputs]))
            elif kind != Kind.OUTPUT:
                np.add.at(pull, children.node, children.spread(pull[ids]) * self._slopes(kind, ids, children))
        return pull[self.variables.ids]

    @cached_property
    def jacobian(self) -> Sparse:
        size, links = len(self.all), [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
        for kind, ids, children in self._layers:
            if kind == Kind.CALL:
                for node in ids:
                    (_, inputs, _, outputs), block = self._call(node), self._call_jacobian(node).tocoo()
                    links.append((block.data, outputs[block.row], inputs[block.col]))
            elif kind != Kind.OUTPUT:
                links.append((self._slopes(kind, ids, children), ids[children.row], children.node))
        slopes, parents, children_ids = map(np.concatenate, zip(*links))
        local = sp.csr_array((slopes, (parents, children_ids)), shape=(size, size))
        total = front = Terms.table(self.roots.ids.reshape(-1, 1)).matrix(np.arange(size))
        while (front := product(front, local)).nnz:
            total = total + front
        return total[:, self.variables.ids]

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
        if kind == Kind.SUM:
            return children.weight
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
        return np.where(np.isfinite(slopes), slopes, 0)

    def _pull_through(self, node: int, pull: Array) -> Array:
        call, _, arguments, _ = self._call(node)
        if type(call.template) is not MulExpression:
            return self._call_jacobian(node).T @ pull
        # A matrix product that was too large to spell out has a Jacobian too large to build.
        (left, right), outer = arguments, pull.reshape(call.template.shape)
        sides = (lambda: outer @ right.T, lambda: left.T @ outer)
        return np.concatenate([side().ravel() for side, given in zip(sides, call.data) if given is None])

    def _call_jacobian(self, node: int) -> Sparse:
        call, inputs, arguments, outputs = self._call(node)
        if node in self.graph.deferred:
            return sparse(call.data[0])
        if not np.isfinite(self.all[inputs]).all():
            return sp.csr_array((len(outputs), len(inputs)))
        with suppress(NotImplementedError, IndexError):  # CVXPY lacks some gradients, and others have the wrong shape
            if (known := _cvxpys_jacobian(call, arguments)) is not None:
                return known
        return _by_differences(call, self.all[inputs], len(outputs))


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
