"""What each kind of node does to numbers: its value, and its first and second derivatives in its own children."""

from contextlib import suppress
from math import prod

import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression
from scipy.special import rel_entr

from ..arrays import Array, Sparse, dense, largest, require_room, spans, sparse, starts
from ..certificates.evaluation import apply, numeric
from .calls import Call
from .folding import Layer
from .nodes import Graph, Kind, Terms

MOST_DIFFERENCES = 400
MOST_BENDS = 5_000_000  # entries of a Hessian
MOST_SLOPES = 30_000_000  # entries of a matrix product's Jacobian

BENDING = (Kind.PRODUCT, Kind.EXP, Kind.LOG, Kind.ENTROPY, Kind.MAP)


@np.errstate(all="ignore")
def operate(graph: Graph, kind: Kind, children: Terms, values: Array) -> Array:
    """One operation on a batch of nodes. `values` holds the children's along its last axis."""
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
            return _mapped(graph, children.weight, values)
        case Kind.NONZERO:
            return np.abs(np.sign(values))
    return {Kind.ABS: np.abs, Kind.EXP: np.exp, Kind.LOG: np.log}[kind](values)


def _power(base: Array, exponent: Array) -> Array:
    return base ** float(exponent[0]) if np.all(exponent == exponent[0]) else base**exponent  # x**2 is far faster


def _mapped(graph: Graph, functions: Array, values: Array) -> Array:
    mapped = np.empty(values.shape)
    for function in np.unique(functions):
        chosen = functions == function
        mapped[..., chosen] = numeric(graph.functions[int(function)], [values[..., chosen]])
    return mapped


def _either_side(maps: Layer, x: Array, step: Array) -> tuple[Array, Array]:
    functions = maps.children.weight
    return _mapped(maps.graph, functions, x + step), _mapped(maps.graph, functions, x - step)


@np.errstate(all="ignore")
def slopes(layer: Layer, values: Array) -> Array:
    """For a layer that is not of sums or calls, the derivative in each child. `values` has every node's."""
    children = layer.children
    x = values[children.node]
    match layer.kind:
        case Kind.PRODUCT:
            return _slopes_of_products(children, x)
        case Kind.MAX:
            is_highest = x == children.spread(values[layer.ids])
            return is_highest / children.spread(children.total(is_highest))
        case Kind.ENTROPY:
            ratio = x[::2] / x[1::2]
            return np.column_stack([np.log(ratio) + 1, -ratio]).ravel()
        case Kind.MAP:
            step = 1e-6 * (np.abs(x) + 1e-3)
            above, below = _either_side(layer, x, step)
            return (above - below) / (2 * step)
        case Kind.ABS:
            return np.sign(x)
        case Kind.EXP:
            return values[layer.ids]
        case Kind.LOG:
            return 1 / x
    return 0 * x


def _slopes_of_products(powers: Terms, x: Array) -> Array:
    """Factors that are zero are left out of the product, so that each of the others can be divided out of it."""
    p = powers.weight
    is_zero = x == 0
    factors = np.where(is_zero, 1, _power(x, p))
    others = powers.spread(powers.fold(np.multiply, factors)) / factors
    has_no_other_zero = powers.spread(powers.total(is_zero)) == is_zero
    return p * _power(x, p - 1) * others * has_no_other_zero


def bends(layer: Layer, values: Array) -> tuple[Array, Array, Array]:
    """Each pair of one node's children, by their positions, and the node's second derivative in that pair."""
    children = layer.children
    partners = children.spread(children.counts)
    require_room(partners.sum(), MOST_BENDS)
    first = np.arange(len(partners)).repeat(partners)
    second = spans(children.spread(starts(children.counts)), partners)
    x = values[children.node]
    match layer.kind:
        case Kind.PRODUCT:
            found = _bends_of_products(children, x, first, second)
        case Kind.ENTROPY:
            a, b = x[::2], x[1::2]
            found = np.column_stack([1 / a, -1 / b, -1 / b, a / b**2]).ravel()
        case Kind.MAP:
            step = 1e-4 * (np.abs(x) + 1e-3)
            above, below = _either_side(layer, x, step)
            found = (above - 2 * values[layer.ids] + below) / step**2
        case Kind.EXP:
            found = values[layer.ids]
        case _:
            found = -1 / x**2
    return first, second, found


def _bends_of_products(powers: Terms, x: Array, first: Array, second: Array) -> Array:
    p = powers.weight
    is_zero = x == 0
    is_same = first == second
    factors = np.where(is_zero, 1, _power(x, p))
    rates = p * _power(x, p - 1) / factors
    own = np.where(p == 1, 0, p * (p - 1) * _power(x, p - 2)) / factors
    whole = powers.spread(powers.fold(np.multiply, factors))[first]
    other_zeros = powers.spread(powers.total(is_zero))[first] - is_zero[first]
    other_zeros -= is_zero[second] & ~is_same
    return whole * np.where(is_same, own[first], rates[first] * rates[second]) * (other_zeros == 0)


def call_values(call: Call, x: Array) -> Array:
    """The outputs of a call whose children have these values."""
    return dense(apply(call.template, call.arguments(x))).real.ravel()


def call_jacobian(call: Call, x: Array) -> Sparse:
    if not np.isfinite(x).all():
        return sp.csr_array((call.template.size, len(x)))
    if type(call.template) is MulExpression:
        inner = call.template.args[0].shape[-1]
        require_room(call.template.size * inner * sum(given is None for given in call.data), MOST_SLOPES)
    known = None
    with suppress(NotImplementedError, IndexError):  # CVXPY lacks some gradients, and others have the wrong shape
        known = _cvxpys_jacobian(call, call.arguments(x))
    return _by_differences(call, x) if known is None else known


def _cvxpys_jacobian(call: Call, arguments: list[Array]) -> Sparse | None:
    atom = call.template
    if any(arg.is_complex() for arg in atom.args):
        return None
    gradients = dict(enumerate(atom._grad(arguments) or ()))
    blocks = []
    for place, arg in enumerate(atom.args):
        if call.data[place] is not None:
            continue
        gradient = gradients.get(place)
        if gradient is None:
            return None
        block = sp.csr_array(gradient if sp.issparse(gradient) else np.reshape(gradient, (arg.size, -1)))
        blocks.append(block[_column_major(arg.shape)][:, _column_major(atom.shape)].T)
    return sp.hstack(blocks, format="csr")


def _by_differences(call: Call, x: Array) -> Sparse:
    """Central differences; for a large atom, NaN, which no one can take for a slope of zero."""
    count = call.template.size
    if len(x) > MOST_DIFFERENCES:
        return sp.csr_array((np.full(count, np.nan), (np.arange(count), np.zeros(count, int))), (count, len(x)))
    steps = 1e-6 * (np.abs(x) + 1e-3 * (largest(x) or 1))
    above = np.array([call_values(call, x + step) for step in np.diag(steps)])
    below = np.array([call_values(call, x - step) for step in np.diag(steps)])
    return sparse((above - below).T / (2 * steps))


def _column_major(shape: tuple[int, ...]) -> Array:
    """Where CVXPY's flattening puts each entry of NumPy's."""
    return np.arange(prod(shape)).reshape(shape, order="F").ravel()
