"""Evaluates CVXPY trees at given values of their leaves, never through a live `.value`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm

from ..arrays import TINY, Array, dense, largest
from ..atoms import nonzero, rank
from ..atoms.functions import Penalty, Samples
from ..atoms.geometry import Mismatch
from .rounding import SMALLEST_UNIT, ULPS, rounding

LONG_SUM = 50

_JUMPS = (nonzero, rank, Mismatch, cp.sign, cp.ceil, cp.floor, cp.length)


def walk(
    roots: Iterable[cp.Expression],
    known: Mapping[int, Any],
    args: Callable[[cp.Expression], list[cp.Expression]] = attrgetter("args"),
) -> Iterator[cp.Expression]:
    """Each node not yet in `known`, arguments first. The caller records it there, under its `id`."""
    stack = list(roots)[::-1]
    while stack:
        node = stack[-1]
        if id(node) in known:
            stack.pop()
        elif waiting := [arg for arg in args(node) if id(arg) not in known]:
            stack.extend(waiting[::-1])
        else:
            yield stack.pop()


def subtrees(roots: Iterable[cp.Expression]) -> list[cp.Expression]:
    """Each node once, arguments first. CVXPY's own walks visit a shared subtree once for each path to it."""
    seen: dict[int, cp.Expression] = {}
    for node in walk(roots, seen):
        seen[id(node)] = node
    return list(seen.values())


def apply(node: cp.Expression, args: list[Any]) -> Any:
    """The atom at the root of `node`, applied to numbers. NaN where it is undefined."""
    if not isinstance(node, MulExpression | NegExpression):
        args = [dense(arg) for arg in args]
    if is_perspective(node):
        return _perspective(node, args[0].item(), args[1:])
    try:
        with np.errstate(all="ignore"):
            value = _numeric(node, args) if node.size else np.zeros(node.shape)
    except (np.linalg.LinAlgError, ValueError):  # LAPACK's answer to NaN
        return np.full(node.shape, np.nan)
    if sp.issparse(value):
        return value
    value = np.asarray(value)
    return value.reshape(node.shape) if value.size == node.size else np.broadcast_to(value, node.shape)


def _numeric(node: cp.Expression, args: list[Any]) -> Any:
    has_high_powers = isinstance(node, Pnorm) and abs(node.p) > 2  # which leave a float's range
    if not (has_high_powers or _adds_one_by_one(node, args)) or any(map(np.iscomplexobj, args)):
        return node.numeric(args)
    return node.numeric([arg.astype(np.longdouble) for arg in args]).astype(float)


def _adds_one_by_one(node: cp.Expression, args: list[Any]) -> bool:
    """Whether the atom is a long sum whose error, unlike a pairwise one's, would outgrow its terms' rounding."""
    if isinstance(node, MulExpression):
        return any(sp.issparse(arg) and arg.nnz > LONG_SUM * min(arg.shape) for arg in args)
    if isinstance(node, Sum | cp.cumsum):
        return args[0].size > LONG_SUM and (node.axis is not None or isinstance(node, cp.cumsum))
    return isinstance(node, AddExpression) and len(args) > LONG_SUM


def _underflows(node: cp.Expression, argument: Array, value: Array) -> bool:
    if not isinstance(node, cp.exp | cp.logistic | Power | cp.Prod) or not np.any(is_lost := np.abs(value) < TINY):
        return False
    is_ordinary = np.abs(dense(argument)) > SMALLEST_UNIT
    return bool(np.any(is_lost & (is_ordinary.all(node.axis) if isinstance(node, cp.Prod) else is_ordinary)))


def is_perspective(node: cp.Expression) -> bool:
    return type(node).__name__ in ("perspective", "PerspectiveAtom")  # in CVXPY 1.9 and 1.10


def _perspective(node: cp.Expression, s: float, inputs: list[Array]) -> Array:
    """CVXPY's own evaluation writes to the variables, and fails near s = 0."""
    f, scale = (node.f, s) if s > 0 else (node.f_recession, 1.0)
    if f is None or not s >= 0:
        return np.full(node.shape, np.nan)
    point = {variable.id: value / scale for variable, value in zip(node.f.variables(), inputs)}
    return (scale * Evaluation(point).value(f)).reshape(node.shape)


def _data(node: cp.Expression | cp.Constraint) -> list[Any]:
    return [node.f, node.f_recession] if is_perspective(node) else node.get_data() or []


def held_parameters(node: cp.Expression | cp.Constraint) -> list[cp.Parameter]:
    """The Parameters that a node is, or keeps outside its arguments: as an exponent, a bound, a perspective's."""
    if not node.args:
        return node.parameters()
    return [each for item in _data(node) if isinstance(item, cp.Expression) for each in item.parameters()]


def frozen(atom: cp.Expression, parameters: Mapping[int, Array]) -> cp.Expression:
    """The atom with these values for the Parameters that it keeps outside its arguments."""
    if not (held := held_parameters(atom)):
        return atom

    def fixed(item: Any) -> Any:
        if not isinstance(item, cp.Expression):
            return item
        if item.variables():
            return item.tree_copy({id(each): cp.Constant(parameters[each.id]) for each in held})
        return Evaluation(parameters).value(item)[()]

    data = list(map(fixed, _data(atom)))
    if is_perspective(atom):
        return cp.perspective(data[0], atom.args[0], data[1])
    return cp.gmatmul(*data, *atom.args) if isinstance(atom, cp.gmatmul) else type(atom)(*atom.args, *data)


class Evaluation:
    """Values of expressions at one point, and how far rounding can move each entry of them.

    If it `is_strict`, an entry counts as at least one last bit of its terms, and a whole one inherits no rounding.
    """

    def __init__(self, leaves: Mapping[int, Array], is_strict: bool = False) -> None:
        self.leaves = leaves
        self._is_strict = is_strict
        self.nodes: list[cp.Expression] = []  # also keeps alive the nodes whose `id` is a key
        self.underflows: set[int] = set()
        self._values: dict[int, Any] = {}
        self._noise: dict[int, Any] = {}
        self._whole: set[int] = set()

    def value(self, expression: cp.Expression) -> Array:
        for node in walk([expression], self._values):
            self.nodes.append(node)
            if node.args:
                args = [self._values[id(arg)] for arg in node.args]
                self._values[id(node)] = value = apply(frozen(node, self.leaves), args)
                if _underflows(node, args[0], value):
                    self.underflows.add(id(node))
            elif isinstance(node, cp.Constant):
                self._values[id(node)] = node.value if sp.issparse(node.value) else np.asarray(node.value)
            else:
                self._values[id(node)] = self.leaves[node.id]
        return dense(self._values[id(expression)])

    def magnifies_underflow(self, expression: cp.Expression) -> bool:
        """Whether it matters that some entries underflowed, as it does to a high root of a long product."""
        raised: dict[int, Any] = {}
        value = self.value(expression)
        for node in walk([expression], raised):
            args = [raised[id(arg)] for arg in node.args]
            entries = apply(frozen(node, self.leaves), args) if args else self._values[id(node)]
            if id(node) in self.underflows:
                entries = np.where(np.abs(entries) < TINY, TINY, entries)
            raised[id(node)] = entries
        change = np.abs(dense(raised[id(expression)]) - value)
        return bool(np.any(change > self.noise(expression) + SMALLEST_UNIT))

    def noise(self, expression: cp.Expression) -> Array:
        """The rounding of each entry's own terms, carried through the atoms above them."""
        self.value(expression)
        with np.errstate(all="ignore"):
            for node in walk([expression], self._noise):
                noise = self._spread(node)
                if self._is_strict and noise is not None:
                    size = np.abs(dense(self._values[id(node)]))
                    noise = np.minimum(noise, np.where(size == np.round(size), rounding(size), ULPS * size))
                self._noise[id(node)] = noise
            return np.nan_to_num(self._at_least_its_own(expression), posinf=0.0)

    def _at_least_its_own(self, node: cp.Expression) -> Array:
        noise = self._noise[id(node)]
        return rounding(np.abs(dense(self._values[id(node)]))) if noise is None else noise

    def _spread(self, node: cp.Expression) -> Array | None:
        """None for data, for whole numbers and for jumps, which have no rounding but their own."""
        value = self._values[id(node)]
        if self._is_whole(node):
            self._whole.add(id(node))
            return None
        if isinstance(node, cp.Variable):
            return rounding(np.abs(value))
        noises = [self._noise[id(arg)] for arg in node.args]
        if all(noise is None for noise in noises) or isinstance(node, _JUMPS):
            return None
        args = [self._values[id(arg)] for arg in node.args]
        if isinstance(node, Samples | Penalty):
            return rounding(node.sizes(args[0]))
        if isinstance(node, MulExpression | cp.kron | cp.conv | cp.convolve):
            one_moved = ([noises[0], abs(args[1])], [abs(args[0]), noises[1]])
            moves = [dense(apply(node, pair)) for pair, noise in zip(one_moved, noises) if noise is not None]
            return np.add.reduce(moves)
        if isinstance(node, QuadForm) and noises[0] is not None:
            return 2 * np.vdot(noises[0], abs(args[1]) @ np.abs(args[0])).reshape(node.shape)
        if isinstance(node, cp.real | cp.imag):
            return noises[0]
        if isinstance(node, AffAtom) and not isinstance(node, DivExpression | cp.cumprod):
            return np.abs(dense(apply(node, list(map(self._at_least_its_own, node.args)))))
        return self._probed(frozen(node, self.leaves), args, noises, dense(value))

    def _is_whole(self, node: cp.Expression) -> bool:
        """Sums and products of integers are exact, so 1e12 * (1 - y) excuses nothing at y = 1."""
        if isinstance(node, cp.Variable):
            return node.attributes["integer"] is True or node.attributes["boolean"] is True
        is_arithmetic = isinstance(node, AffAtom) and not isinstance(node, DivExpression)
        if node.args and not (is_arithmetic and all(id(arg) in self._whole for arg in node.args)):
            return False
        value = self._values[id(node)]
        numbers = value.data if sp.issparse(value) else value
        return np.array_equal(numbers, np.round(numbers)) and largest(numbers) < 2**53

    def _probed(self, atom: cp.Expression, args: list[Array], noises: list[Array | None], value: Array) -> Array:
        """Move each argument in turn away from zero, and see."""
        total = rounding(np.abs(value))
        for moved, noise in enumerate(noises):
            if noise is not None:
                argument = dense(args[moved])
                outward = argument + noise * np.where(argument == 0, 1, np.sign(argument))
                change = np.abs(apply(atom, [*args[:moved], outward, *args[moved + 1 :]]) - value)
                total = total + np.nan_to_num(change, posinf=0.0)
        return total
