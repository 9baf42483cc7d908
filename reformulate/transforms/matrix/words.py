"""CVXPY trees as sums of words. A word is a number times a product of matrices, each perhaps transposed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

import cvxpy as cp
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression

from ...writing.trees import Tree, constant, shaped, times, total


@dataclass(frozen=True, eq=False)
class Letter:
    """A tree that is not taken apart. A vector counts as a column, and a scalar as a matrix of order 1."""

    tree: Tree
    is_transposed: bool = False

    @property
    def T(self) -> "Letter":
        return Letter(self.tree, not self.is_transposed)

    @property
    def shape(self) -> tuple[int, int]:
        height, width = matrix_shape(self.tree)
        return (width, height) if self.is_transposed else (height, width)

    def matrix(self) -> Tree:
        if self.tree.ndim < 2:
            return shaped(self.tree, self.shape)
        is_the_same = isinstance(self.tree, cp.Variable) and self.tree.is_symmetric()
        return self.tree.T if self.is_transposed and not is_the_same else self.tree


Letters: TypeAlias = tuple[Letter, ...]


@dataclass(frozen=True, eq=False)
class Word:
    weight: float
    letters: Letters

    @property
    def T(self) -> "Word":
        return Word(self.weight, mirrored(self.letters))

    def __matmul__(self, other: "Word") -> "Word":
        return Word(self.weight * other.weight, self.letters + other.letters)

    def scaled(self, factor: float) -> "Word":
        return Word(factor * self.weight, self.letters)

    def spliced(self, start: int, stop: int, *letters: Letter) -> "Word":
        """With these letters in place of a stretch of its own."""
        return Word(self.weight, (*self.letters[:start], *letters, *self.letters[stop:]))


@dataclass(frozen=True, eq=False)
class Product:
    """A tree that is the sum of some words, or the diagonal of that, or its trace."""

    words: Sequence[Word]
    shape: tuple[int, ...]
    is_diagonal: bool = False
    is_trace: bool = False

    def readings(self, word: Word) -> Iterator[Word]:
        """The word, and under a trace each of its rotations."""
        for start in range(len(word.letters) if self.is_trace else 1):
            yield Word(word.weight, word.letters[start:] + word.letters[:start])

    def with_letters(self, function: Callable[[Tree], Tree]) -> "Product":
        def changed(word: Word) -> Word:
            return Word(word.weight, tuple(Letter(function(each.tree), each.is_transposed) for each in word.letters))

        return replace(self, words=list(map(changed, self.words)))

    def tree(self) -> Tree:
        terms = [times(constant(word.weight), self._term(word.letters)) for word in self.words]
        return shaped(total(terms), self.shape)

    def _term(self, letters: Letters) -> Tree:
        if self.is_trace:
            return shaped(_trace(letters), self.shape)
        return shaped(_diagonal(letters) if self.is_diagonal else multiplied(letters), self.shape)


def matrix_shape(tree: Tree) -> tuple[int, int]:
    height, width = (*tree.shape, 1, 1)[:2]
    return height, width


def is_typed_zero(tree: Tree) -> bool:
    """CVXPY's own test goes by signs, and would take the negative part of a cube for zero."""
    while isinstance(tree, NegExpression | Promote):
        tree = tree.args[0]
    return isinstance(tree, cp.Constant) and tree.is_zero()


def mirrored(letters: Letters) -> Letters:
    """The letters of the transpose."""
    return tuple(letter.T for letter in reversed(letters))


def multiplied(letters: Letters) -> Tree:
    """The product. A vector at either end stays a vector, as one would type it."""
    operands = [letter.matrix() for letter in letters]
    first, last = letters[0], letters[-1]
    if first.tree.ndim == 1 and first.is_transposed:
        operands[0] = first.tree
    if last.tree.ndim == 1 and not last.is_transposed:
        operands[-1] = last.tree
    # CVXPY's own operator takes P @ C @ P for a quadratic form, and then rejects it.
    return first.tree if len(letters) == 1 and first.tree.ndim < 2 else reduce(cp.matmul, operands)


def as_matrix(letters: Letters) -> Tree:
    return shaped(multiplied(letters), (letters[0].shape[0], letters[-1].shape[1]))


def _trace(letters: Letters) -> Tree:
    if len(letters) == 1 and letters[0].tree.ndim == 2:
        return cp.trace(letters[0].tree)
    return multiplied(letters) if letters[0].shape[0] == 1 else cp.sum(_paired(letters))


def _diagonal(letters: Letters) -> Tree:
    return cp.diag(letters[0].matrix()) if len(letters) == 1 else cp.sum(_paired(letters), axis=1)


def _paired(letters: Letters) -> Tree:
    """A matrix whose rows add up to the product's diagonal, without the rest of the product."""
    return cp.multiply(as_matrix(letters[:-1]), letters[-1].T.matrix())
