"""How far rounding can move each entry of a CVXPY tree, at one point."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.quad_form import QuadForm

from ..arrays import MANY, TINY, Array, dense, largest
from ..atoms import nonzero, rank
from ..atoms.functions import FunctionValues, Penalty
from ..atoms.geometry import Mismatch
from ..atoms.logic import Holds
from .evaluation import Evaluation, apply, are_transposes, frozen
from .rounding import SMALLEST_UNIT, ULPS, rounding
from .walking import walk

_JUMPS = (nonzero, rank, Holds, Mismatch, cp.sign, cp.ceil, cp.floor, cp.length)
_BILINEAR = (MulExpression, cp.kron, cp.conv, cp.convolve)
# Every whole number below this is a float.
_EXACT_BELOW = 2**53


class Noise:
    """The rounding of each entry's own terms, carried through the atoms above them.

    If it `is_strict`, an entry counts as at least one last bit of its terms, and a whole one inherits no rounding.
    """

    def __init__(self, tree: Evaluation, is_strict: bool = False) -> None:
        self.tree = tree
        self._is_strict = is_strict
        self._carried: dict[int, Array | None] = {}
        self._whole: set[int] = set()

    def of(self, expression: cp.Expression) -> Array:
        self.tree.value(expression)
        with np.errstate(all="ignore"):
            for node in walk([expression], self._carried):
                if self._is_whole(node):
                    self._whole.add(id(node))
                noise = self._spread(node)
                if self._is_strict and noise is not None:
                    noise = np.minimum(noise, self._most_evident(node))
                self._carried[id(node)] = noise
            noise = self._carried_or_own(expression)
            return np.where(np.isfinite(noise), noise, 0.0)

    def magnifies_underflow(self, expression: cp.Expression) -> bool:
        """Whether it matters that some entries underflowed, as it does to a high root of a long product."""
        value = self.tree.value(expression)
        change = np.abs(_without_underflow(self.tree, expression) - value)
        return bool(np.any(change > self.of(expression) + SMALLEST_UNIT))

    def _size(self, node: cp.Expression) -> Array:
        return np.abs(dense(self.tree.values[id(node)]))

    def _carried_or_own(self, node: cp.Expression) -> Array:
        noise = self._carried[id(node)]
        return rounding(self._size(node)) if noise is None else noise

    def _most_evident(self, node: cp.Expression) -> Array:
        size = self._size(node)
        return np.where(size == np.round(size), rounding(size), ULPS * size)

    def _is_whole(self, node: cp.Expression) -> bool:
        """Sums and products of integers are exact, so 1e12 * (1 - y) excuses nothing at y = 1."""
        if isinstance(node, cp.Variable):
            return node.attributes["integer"] is True or node.attributes["boolean"] is True
        if node.args:
            is_arithmetic = isinstance(node, AffAtom) and not isinstance(node, DivExpression)
            if not is_arithmetic or any(id(arg) not in self._whole for arg in node.args):
                return False
        value = self.tree.values[id(node)]
        numbers = value.data if sp.issparse(value) else value
        return _are_whole(np.asarray(numbers).flat[:MANY]) and _are_whole(numbers)  # a few settle it for most data

    def _spread(self, node: cp.Expression) -> Array | None:
        """None for data, for whole numbers and for jumps, which have no rounding but their own."""
        if id(node) in self._whole:
            return None
        if isinstance(node, cp.Variable):
            return rounding(np.abs(self.tree.values[id(node)]))
        noises = [self._carried[id(arg)] for arg in node.args]
        if all(noise is None for noise in noises) or isinstance(node, _JUMPS):
            return None
        args = [self.tree.values[id(arg)] for arg in node.args]
        if isinstance(node, FunctionValues | Penalty):
            return rounding(node.sizes(args[0]))
        if isinstance(node, _BILINEAR):
            return _through_product(node, args, noises)
        if isinstance(node, QuadForm) and noises[0] is not None:
            x, matrix = args
            return 2 * np.vdot(noises[0], abs(matrix) @ np.abs(x)).reshape(node.shape)
        if isinstance(node, cp.real | cp.imag):
            return noises[0]
        if isinstance(node, AffAtom) and not isinstance(node, DivExpression | cp.cumprod):
            moves = [self._carried_or_own(arg) for arg in node.args]
            return np.abs(dense(apply(node, moves)))
        value = dense(self.tree.values[id(node)])
        return _probed(frozen(node, self.tree.leaves), args, noises, value)


def _are_whole(numbers: Array) -> bool:
    return np.array_equal(numbers, np.round(numbers)) and largest(numbers) < _EXACT_BELOW


def _through_product(product: cp.Expression, args: list[Any], noises: list[Array | None]) -> Array:
    """The product rule, with every sign positive."""
    left, right = args
    left_noise, right_noise = noises
    moves = []
    if left_noise is not None:
        moves.append(dense(apply(product, [left_noise, abs(right)])))
    if type(product) is MulExpression and are_transposes(left, right) and are_transposes(left_noise, right_noise):
        return moves[0] + moves[0].T
    if right_noise is not None:
        moves.append(dense(apply(product, [abs(left), right_noise])))
    return sum(moves[1:], moves[0])


def _probed(atom: cp.Expression, args: list[Any], noises: list[Array | None], value: Array) -> Array:
    """Move each argument in turn away from zero, and see."""
    total = rounding(np.abs(value))
    for place, noise in enumerate(noises):
        if noise is None:
            continue
        argument = dense(args[place])
        moved = list(args)
        moved[place] = argument + noise * np.where(argument == 0, 1, np.sign(argument))
        change = np.abs(apply(atom, moved) - value)
        total = total + np.nan_to_num(change, posinf=0.0)
    return total


def _without_underflow(tree: Evaluation, expression: cp.Expression) -> Array:
    """Its value if each entry that underflowed were the least normal number."""
    raised: dict[int, Any] = {}
    for node in walk([expression], raised):
        args = [raised[id(arg)] for arg in node.args]
        value = apply(frozen(node, tree.leaves), args) if args else tree.values[id(node)]
        if id(node) in tree.underflows:
            value = np.where(np.abs(value) < TINY, TINY, value)
        raised[id(node)] = value
    return dense(raised[id(expression)])
