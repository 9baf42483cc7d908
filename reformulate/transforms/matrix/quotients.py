"""A sum of inverses and semidefinite data, as one F inv(M) F'."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...atoms import inv
from ...writing.trees import Tree
from .algebra import Algebra
from .definiteness import Sign, sign_of_data, square_root
from .words import Word

Quotient = tuple[Array, Tree]  # the F and the M


def as_quotient(algebra: Algebra, tree: Tree) -> Quotient | None:
    """F is data of full row rank, so the sum is definite where M is. M has a diagonal block for each term."""
    words = algebra.addends(tree)
    data = [word for word in words if not algebra.varying(word.letters)]
    terms = [_of_word(algebra, word) for word in words if word not in data]
    if not (terms and all(terms)):
        return None
    root = square_root(algebra.total(data)) if data else np.zeros((tree.shape[0], 0))
    if root is None:
        return None
    if root.size:
        terms.append((root, cp.Constant(np.eye(root.shape[1]))))
    factors, blocks = zip(*filter(None, terms))
    F = np.hstack(factors)
    return (F, _block_diagonal(blocks)) if sign_of_data(F @ F.T) == Sign.DEFINITE else None


def _of_word(algebra: Algebra, word: Word) -> Quotient | None:
    place, *others = algebra.varying(word.letters)
    left, middle, right = word.letters[:place], word.letters[place].tree, word.letters[place + 1 :]
    if others or not isinstance(middle, inv) or word.weight * algebra.mirror_sign(left, right) <= 0:
        return None
    F = algebra.value(left) if left else np.eye(middle.shape[0])
    return np.sqrt(abs(word.weight)) * F, middle.args[0]


def _block_diagonal(blocks: Sequence[Tree]) -> Tree:
    rows = [[np.zeros((row.shape[0], column.shape[0])) for column in blocks] for row in blocks]
    for k, block in enumerate(blocks):
        rows[k][k] = block
    return cp.bmat(rows)
