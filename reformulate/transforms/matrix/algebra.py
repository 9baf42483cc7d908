"""Reads a problem's trees as words, and tells which of them are the same matrix."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.trace import Trace
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap

from ...arrays import Array, require_room
from ...certificates.constraints import is_equality
from ...certificates.evaluation import Evaluation
from ...certificates.statement import Statement
from ...certificates.walking import walk
from ...errors import NoReformulation
from ...graph.nodes import ZERO, Nodes
from ...graph.normal import simplify
from ...reading.atom_rules import RULES
from ...reading.reader import Reader
from ...writing.trees import Factor, Part, Tree, constant, factors_of, product, times
from .words import Letter, Letters, Product, Word, as_matrix, is_typed_zero, matrix_shape, mirrored

MOST_SELECTING = 4_000_000  # entries of the dense matrix that stands for an index or a stack
MOST_WORDS = 2000  # from one product of sums


class Algebra:
    """Variables are known by their ids. A sum within a product is multiplied out only if it has an `opened` one."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.parts: list[Part] = [statement.objective, *statement.constraints]
        self._data = Evaluation(statement.parameters)
        self._added: list[cp.Variable] = []
        self._variables: dict[int, frozenset[int]] = {}
        self._kept_alive: list[Part] = []  # or a new tree could get the `id` of an old one

    # What a tree holds.

    def variables(self, part: Part) -> frozenset[int]:
        if id(part) not in self._variables:
            for node in walk([part], self._variables):
                own = [node.id] if isinstance(node, cp.Variable) else []
                self._variables[id(node)] = frozenset(own).union(*(self._variables[id(arg)] for arg in node.args))
                self._kept_alive.append(node)
        return self._variables[id(part)]

    def varying(self, letters: Letters) -> list[int]:
        """The places of the letters that are not data."""
        return [place for place, letter in enumerate(letters) if self.variables(letter.tree)]

    def value(self, letters: Letters) -> Array:
        """The product of some data."""
        return self._data.value(as_matrix(letters)).astype(float)

    def total(self, data: Sequence[Word]) -> Array:
        return np.sum([word.weight * self.value(word.letters) for word in data], axis=0)

    def nodes(self, tree: Tree) -> Nodes:
        """In a graph of its own, so that the model's does not grow."""
        return self.reader.nodes(self.reader.read(tree))

    def declare(self, variable: cp.Variable) -> None:
        """A new variable, which later trees may hold."""
        self._added.append(variable)
        self.__dict__.pop("reader", None)

    @cached_property
    def reader(self) -> Reader:
        """To it, a variable that a constraint equates with its transpose is symmetric."""
        reader = Reader([*self.statement.variables, *self._added], self.statement.parameters, RULES)
        for constraint in filter(is_equality, self.statement.constraints):
            for X, other in (constraint.args, constraint.args[::-1]) if len(constraint.args) == 2 else ():
                is_mirrored = _is_transpose(other) and other.args[0] is X and other.shape == X.shape
                if is_mirrored and isinstance(X, cp.Variable):
                    entries = reader.nodes(reader.entries[X.id])
                    reader.entries[X.id] = entries.at(np.minimum(entries.ids, entries.ids.T))
        return reader

    # Equal matrices.

    def are_equal(self, first: Letters, second: Letters, sign: float = 1.0) -> bool:
        """Whether the first product is the second times a sign. No letters make the identity."""
        if sign == 1 and len(first) == len(second) and all(map(_are_plainly_equal, first, second)):
            return True
        if not (first and second):
            return False
        left, right = as_matrix(first), as_matrix(second)
        if left.shape != right.shape or self.variables(left) != self.variables(right):
            return False
        return bool(np.all(simplify(self.nodes(left) - sign * self.nodes(right)).ids == ZERO))

    def is_symmetric(self, tree: Tree) -> bool:
        return self.are_equal((Letter(tree),), (Letter(tree, is_transposed=True),))

    def mirror_sign(self, left: Letters, right: Letters) -> float:
        """1 or -1 if the right product is that times the transpose of the left, and otherwise 0."""
        return next((sign for sign in (1.0, -1.0) if self.are_equal(mirrored(left), right, sign)), 0.0)

    # From trees to words.

    def words(self, tree: Tree, opened: Collection[int] = ()) -> list[Word]:
        if tree.args and self.variables(tree) and all(each.ndim <= 2 for each in (tree, *tree.args)):
            found = self._taken_apart(tree, opened)
            if found is not None:
                return found
        return [Word(1.0, (Letter(tree),))]

    def addends(self, tree: Tree) -> list[Word]:
        """The words of the outermost sums. No product is multiplied out."""
        words = []
        for word in self.words(tree):
            first = word.letters[0]
            if len(word.letters) == 1 and _is_plain_sum(first.tree):
                inner = [each.scaled(word.weight) for arg in first.tree.args for each in self.addends(arg)]
                words += _transposed(inner, first.is_transposed)
            elif not (len(word.letters) == 1 and is_typed_zero(first.tree)):
                words.append(word)
        return words

    def scalars_apart(self, word: Word) -> tuple[list[Factor], Tree] | None:
        """The scalars that multiply or divide it, and the matrix that is left, if one of them varies."""
        if not any(isinstance(each.tree, cp.multiply | DivExpression) for each in word.letters):
            return None
        whole = times(constant(word.weight), as_matrix(word.letters))
        factors = factors_of(whole)
        scalars = [factor for factor in factors if not factor[0].shape]
        rest = product(factor for factor in factors if factor[0].shape)
        is_found = rest.shape == whole.shape and any(self.variables(scalar) for scalar, _ in scalars)
        return (scalars, rest) if is_found else None

    def _taken_apart(self, tree: Tree, opened: Collection[int]) -> list[Word] | None:
        first = tree.args[0]
        is_open = not self.variables(tree).isdisjoint(opened)
        if multiple := self._as_multiple(tree):
            factor, rest = multiple
            return [word.scaled(factor) for word in self.words(rest, opened)]
        if type(tree) is MulExpression and all(arg.ndim for arg in tree.args):
            left, right = (self.words(arg, opened) for arg in tree.args)
            is_row = first.ndim == 1
            return _transposed(_times(_transposed(left, is_row), right), is_row)
        if isinstance(tree, cp.multiply) and (outer := self._as_outer_product(tree)):
            return _times(*(self.words(vector, opened) for vector in outer))
        if _is_transpose(tree):
            return _transposed(self.words(first, opened))
        if _only_reshapes(tree):
            return _transposed(self.words(first, opened), matrix_shape(tree) != matrix_shape(first))
        if is_open and _is_plain_sum(tree):
            return self._with_data_added([word for arg in tree.args for word in self.words(arg, opened)], tree.shape)
        if is_open and isinstance(tree, Hstack | Vstack):
            return self._stacked(tree, opened)
        if is_open and isinstance(tree, index) and first.ndim == len(tree.key) == 2 and tree.ndim <= 2:
            return self._selected(tree, opened)
        if is_open and isinstance(tree, cp.broadcast_to) and tree.ndim == 2:
            return self._repeated(tree, opened)
        return None

    def _with_data_added(self, words: list[Word], shape: tuple[int, ...]) -> list[Word]:
        """So that data cancel before they are multiplied."""
        data = [word for word in words if not self.varying(word.letters)]
        if len(data) < 2:
            return words
        return [_data_word(self.total(data).reshape(shape)), *(word for word in words if word not in data)]

    def _as_multiple(self, tree: Tree) -> tuple[float, Tree] | None:
        """A number and a tree of the same shape, if it is their product."""
        if isinstance(tree, NegExpression):
            return -1.0, tree.args[0]
        if not isinstance(tree, cp.multiply | DivExpression):
            return None
        is_division = isinstance(tree, DivExpression)
        for rest, data in (tree.args,) if is_division else (tree.args, tree.args[::-1]):
            if rest.shape == tree.shape and not self.variables(data):
                entries = self._data.value(data).astype(float).ravel()
                if np.all(entries == entries[0]):
                    return 1 / entries[0] if is_division else entries[0], rest
        return None

    def _as_outer_product(self, tree: Tree) -> tuple[Tree, Tree] | None:
        """A column and a row, if it multiplies them entry by entry. CVXPY has repeated each with a vector of ones."""
        for wide, tall in (tree.args, tree.args[::-1]):
            are_products = type(wide) is type(tall) is MulExpression
            if are_products and self._is_ones(wide.args[1]) and self._is_ones(tall.args[0]):
                column, row = wide.args[0], tall.args[1]
                if column.shape + row.shape == (tree.shape[0], 1, 1, tree.shape[-1]):
                    return column, row
        return None

    def _is_ones(self, tree: Tree) -> bool:
        return isinstance(tree, cp.Constant) and bool(np.all(self._data.value(tree) == 1))

    def _selected(self, part: Tree, opened: Collection[int]) -> list[Word] | None:
        """Some rows and columns, as a product with those of the identity."""
        whole = part.args[0]
        if not all(isinstance(key, int | slice) for key in _as_tuple(part._orig_key)):
            return None
        keys = (*_as_tuple(part._orig_key), slice(None))
        height, width = whole.shape
        rows = np.atleast_1d(np.arange(height)[keys[0]])
        columns = np.atleast_1d(np.arange(width)[keys[1]])
        words = self.words(whole, opened)
        if not np.array_equal(rows, np.arange(height)):
            words = _times([_data_word(_rows_of_identity(height, rows))], words)
        if not np.array_equal(columns, np.arange(width)):
            words = _times(words, [_data_word(_rows_of_identity(width, columns).T)])
        return _transposed(words, matrix_shape(part) != (len(rows), len(columns)))

    def _stacked(self, stack: Tree, opened: Collection[int]) -> list[Word]:
        """Each block, times the columns of the identity that put it in its place."""
        is_sideways = isinstance(stack, Hstack) and stack.ndim == 2
        blocks = [Letter(arg, is_sideways or (isinstance(stack, Vstack) and arg.ndim < 2)) for arg in stack.args]
        ends = list(accumulate(block.shape[0] for block in blocks))
        words = []
        for block, end in zip(blocks, ends):
            placing = _data_word(_rows_of_identity(ends[-1], np.arange(end - block.shape[0], end)).T)
            words += _times([placing], _transposed(self.words(block.tree, opened), block.is_transposed))
        return _transposed(words, is_sideways)

    def _repeated(self, tree: Tree, opened: Collection[int]) -> list[Word] | None:
        """A row or a column that NumPy's rules repeat."""
        height, width = tree.shape
        inner = tree.args[0]
        words = self.words(inner, opened)
        if inner.shape in ((width,), (1, width)):
            return _times([_data_word(np.ones((height, 1)))], _transposed(words, inner.ndim == 1))
        return _times(words, [_data_word(np.ones((1, width)))]) if inner.shape == (height, 1) else None

    def product(self, part: Part, opened: Collection[int]) -> Product | None:
        """The tree as words, if its root multiplies matrices or takes a trace."""
        if isinstance(part, cp.Constraint) or not self.variables(part) or any(arg.ndim > 2 for arg in part.args):
            return None
        if isinstance(part, Trace):
            words = self.words(part.args[0], opened) if opened else self.addends(part.args[0])
            return Product(words, part.shape, is_trace=True)
        if isinstance(part, Sum) and isinstance(part.args[0], cp.multiply):
            return self._inner_products(part, opened)
        is_outer = isinstance(part, cp.multiply) and self._as_outer_product(part)
        if not (is_outer or type(part) is MulExpression):
            return None
        typed = self._taken_apart(part, ())
        if typed is None:
            return None
        if not opened:
            return Product(typed, part.shape)
        return Product(self._with_ends_bracketed(typed[0]) or self.words(part, opened), part.shape)

    def _with_ends_bracketed(self, word: Word) -> list[Word] | None:
        """P X' M X P as (P X') M (X P), so that multiplying out each bracket still leaves a square."""
        varying = self.varying(word.letters)
        if len(varying) < 4:
            return None
        start, stop = varying[1] + 1, varying[-2]
        left, right = (Letter(as_matrix(letters)) for letters in (word.letters[:start], word.letters[stop:]))
        return [Word(word.weight, (left, *word.letters[start:stop], right))]

    def _inner_products(self, summed: Tree, opened: Collection[int]) -> Product | None:
        """The sum of F * G is the trace of F G', and its sums by rows are the diagonal of that."""
        factors = summed.args[0].args
        if factors[0].shape != factors[1].shape or any(isinstance(each, Promote) for each in factors):
            return None
        is_by_columns = summed.size > 1 and np.ravel(summed.axis)[0] % 2 == 0
        left, right = (_transposed(self.words(each, opened), is_by_columns) for each in factors)
        return Product(_times(left, _transposed(right)), summed.shape, summed.size > 1, summed.size == 1)


def _are_plainly_equal(first: Letter, second: Letter) -> bool:
    if first.shape != second.shape:
        return False
    if first.tree is second.tree:
        is_symmetric = first.tree.size == 1 or (isinstance(first.tree, cp.Variable) and first.tree.is_symmetric())
        if is_symmetric or first.is_transposed == second.is_transposed:
            return True
    if not all(type(getattr(each.tree, "_value", None)) is np.ndarray for each in (first, second)):
        return False
    are_data = isinstance(first.tree, cp.Constant) and isinstance(second.tree, cp.Constant)
    return are_data and np.array_equal(_array(first), _array(second))


def _array(letter: Letter) -> Array:
    matrix = letter.tree.value.reshape(matrix_shape(letter.tree))
    return matrix.T if letter.is_transposed else matrix


def _as_tuple(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_transpose(tree: Tree) -> bool:
    return isinstance(tree, cp.transpose) and tree.ndim == 2 and (tree.axes is None or tuple(tree.axes) == (1, 0))


def _is_plain_sum(tree: Tree) -> bool:
    return isinstance(tree, AddExpression) and all(arg.shape == tree.shape for arg in tree.args)


def _only_reshapes(tree: Tree) -> bool:
    """Whether it is its argument, or turns a vector into a row or a column of the same entries."""
    inner = tree.args[0]
    if isinstance(tree, Wrap) or (isinstance(tree, cp.reshape | Promote) and tree.shape == inner.shape):
        return True
    are_vectors = tree.size == inner.size and all(1 in matrix_shape(each) for each in (tree, inner))
    if not (are_vectors and isinstance(tree, cp.reshape | index | special_index | cp.transpose | Promote)):
        return False
    places = np.arange(inner.size)
    return np.array_equal(np.ravel(tree.numeric([places.reshape(inner.shape)])), places)


def _rows_of_identity(order: int, rows: Array) -> Array:
    require_room(order * len(rows), MOST_SELECTING)
    return 1.0 * (rows[:, None] == np.arange(order))


def _data_word(matrix: Array) -> Word:
    return Word(1.0, (Letter(cp.Constant(matrix)),))


def _transposed(words: list[Word], is_wanted: bool = True) -> list[Word]:
    return [word.T for word in words] if is_wanted else words


def _times(left: list[Word], right: list[Word]) -> list[Word]:
    if len(left) * len(right) > MOST_WORDS:
        raise NoReformulation(f"a product of matrices has more than {MOST_WORDS:,} terms")
    return [first @ second for first in left for second in right]
