"""Which matrices are semidefinite at every feasible point."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
from cvxpy.atoms.affine.diag import diag_vec
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.matrix_frac import MatrixFrac

from ...arrays import Array
from ...atoms import det, inv
from ...certificates.constraints import is_equality, sides
from ...certificates.rounding import is_rounding, rounding
from ...certificates.walking import subtrees
from ...graph.nodes import ZERO
from ...graph.normal import simplify
from ...graph.ranges import Ranges
from ...writing.trees import Tree, product, variables_in
from .algebra import Algebra
from .blocks import blocks_of
from .words import Letter, Word

# Each of these is defined only where its last argument is definite.
NEED_DEFINITE = (inv, det, cp.log_det, cp.tr_inv, MatrixFrac)


class Sign(IntEnum):
    UNKNOWN = 0
    SEMIDEFINITE = 1
    DEFINITE = 2


def square_root(matrix: Array) -> Array | None:
    """An R of full column rank such that R R' is the matrix, to the rounding of each entry. None if there is none."""
    diagonal = matrix.diagonal()
    if not diagonal.min() >= 0:
        return None
    unit = np.sqrt(diagonal)
    divisor = np.where(unit > 0, unit, 1.0)
    at_unit_diagonal = matrix / np.outer(divisor, divisor)
    factor, order, rank, _ = sla.lapack.dpstrf(at_unit_diagonal, tol=rounding(len(matrix)), lower=True)
    root = np.empty((len(matrix), rank))
    root[order - 1] = np.tril(factor)[:, :rank]
    root *= unit[:, None]
    size = np.abs(matrix) + np.abs(root) @ np.abs(root).T
    return root if is_rounding(matrix - root @ root.T, size).all() else None


def sign_of_data(matrix: Array) -> Sign:
    root = square_root(matrix)
    if root is None:
        return Sign.UNKNOWN
    return Sign.DEFINITE if root.shape == matrix.shape else Sign.SEMIDEFINITE


class Definiteness:
    """A matrix is semidefinite if a constraint keeps it at or above a sum of terms F M F', each with such an M."""

    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra
        self._known: dict[int, Sign] = {}
        self._kept_alive: list[Tree] = []

    def of(self, tree: Tree) -> Sign:
        if id(tree) not in self._known:
            self._known[id(tree)] = Sign.UNKNOWN  # so that no proof rests on itself
            self._kept_alive.append(tree)
            for sign in self._signs(tree):  # each may serve in the proof of the next
                self._known[id(tree)] = max(sign, self._known[id(tree)])
            if self._known[id(tree)] == Sign.SEMIDEFINITE and self._is_nonsingular(tree):
                self._known[id(tree)] = Sign.DEFINITE
        return self._known[id(tree)]

    def _is_nonsingular(self, P: Tree) -> bool:
        """Whether some constraint fails along any v with P v = 0, as A' P + P A << -I does."""
        algebra = self._algebra

        def vanishes(word: Word) -> bool:
            if apart := algebra.scalars_apart(word):
                return all(map(vanishes, algebra.addends(apart[1])))
            return any(algebra.are_equal((end,), (Letter(P),)) for end in (word.letters[0], word.letters[-1]))

        facts = self._facts[min(algebra.variables(P), default=-1)]
        rests = ([word.scaled(-1) for word in words if not vanishes(word)] for words, _ in facts)
        return any(self._of_sum(rest) == Sign.DEFINITE for rest in rests)

    def _signs(self, tree: Tree) -> Iterator[Sign]:
        algebra = self._algebra
        if not algebra.variables(tree):
            yield sign_of_data(algebra.value((Letter(tree),)))
            return
        if not algebra.is_symmetric(tree):
            return
        if isinstance(tree, inv):
            yield Sign.DEFINITE
        if isinstance(tree, cp.Variable) and tree.is_psd():
            yield Sign.SEMIDEFINITE
        if isinstance(tree, diag_vec) and tree.k == 0 and self._is_nonnegative(tree.args[0]):
            yield Sign.SEMIDEFINITE
        yield self._of_sum(algebra.addends(tree))
        for words, sign in self._facts[min(algebra.variables(tree))]:
            others = [word for word in words if not algebra.are_equal(word.letters, (Letter(tree),))]
            weight = sum(word.weight for word in words if word not in others)
            if weight > 0 and (below := self._of_sum([word.scaled(-1) for word in others])):
                yield max(sign, below)

    def _is_nonnegative(self, tree: Tree) -> bool:
        """By its variables' own signs. CVXPY would take a cube for nonnegative."""
        algebra = self._algebra
        nodes = algebra.nodes(tree).reshape(-1)
        facts = [-algebra.nodes(each).reshape(-1) for each in variables_in([tree]) if each.is_nonneg()]
        return bool(np.all(Ranges(nodes.graph.concatenate(facts), nodes[:0]).sign(nodes) > 0))

    def _of_sum(self, words: list[Word]) -> Sign:
        data = [word for word in words if not self._algebra.varying(word.letters)]
        signs = [self._of_word(word) for word in words if word not in data]
        if data:
            signs.append(sign_of_data(self._algebra.total(data)))
        return max(signs, default=Sign.SEMIDEFINITE) if all(signs) else Sign.UNKNOWN

    def _of_word(self, word: Word) -> Sign:
        if apart := self._algebra.scalars_apart(word):
            scalars, rest = apart
            if not self._is_nonnegative(product(scalars)):
                return Sign.UNKNOWN
            return min(self._of_sum(self._algebra.addends(rest)), Sign.SEMIDEFINITE)
        letters = word.letters
        half = len(letters) // 2
        if word.weight * self._algebra.mirror_sign(letters[:half], letters[len(letters) - half :]) <= 0:
            return Sign.UNKNOWN
        middle = self.of(letters[half].tree) if len(letters) % 2 else Sign.SEMIDEFINITE
        return min(middle, Sign.SEMIDEFINITE) if half else middle

    @cached_property
    def _facts(self) -> dict[int, list[tuple[list[Word], Sign]]]:
        """For each variable, the sums of words that hold it and whose symmetric parts have a sign."""
        facts = defaultdict(list)
        for matrix, factor, sign in self._signed_matrices():
            words = [word.scaled(factor) for word in self._algebra.addends(matrix)]
            for variable in self._algebra.variables(matrix):
                facts[variable].append((words, sign))
        for own in facts.values():
            own.sort(key=lambda fact: len(fact[0]))  # P >> 0 comes before a recursion that rests on it
        return facts

    def _signed_matrices(self) -> Iterator[tuple[Tree, float, Sign]]:
        statement = self._algebra.statement
        for constraint in statement.constraints:
            if isinstance(constraint, cp.PSD):
                yield from ((row[k], 1.0, Sign.SEMIDEFINITE) for k, row in enumerate(blocks_of(constraint)))
        for atom in subtrees(statement.roots):
            if isinstance(atom, NEED_DEFINITE):
                yield atom.args[-1], 1.0, Sign.DEFINITE
        for matrix in _vanishing(self._algebra):
            yield from ((matrix, factor, Sign.SEMIDEFINITE) for factor in (1.0, -1.0))


def _vanishing(algebra: Algebra) -> Iterator[Tree]:
    """The square matrices that equalities make zero, as a whole or entry by entry."""
    pairs = [pair for each in algebra.statement.constraints if is_equality(each) and (pair := sides(each))]
    wholes = []
    entries = []
    for left, right in pairs:
        difference = left - right
        if _is_square(difference):
            yield difference
        if isinstance(left, index | special_index):
            are_alike = isinstance(right, index | special_index) and right.args[0].shape == left.args[0].shape
            wholes.append(left.args[0] - right.args[0] if are_alike else left.args[0])
            entries.append(simplify(algebra.nodes(difference)).ids.ravel())
    zeros = np.concatenate([[ZERO], *entries])
    for whole in filter(_is_square, wholes):
        if np.isin(simplify(algebra.nodes(whole)).ids, zeros).all():
            yield whole


def _is_square(tree: Tree) -> bool:
    return tree.ndim == 2 and tree.shape[0] == tree.shape[1]
