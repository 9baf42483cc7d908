"""The inverse of a definite matrix as the new variable."""

import cvxpy as cp
import numpy as np
from cvxpy.atoms.matrix_frac import MatrixFrac

from ...arrays import Array
from ...atoms import det, inv
from ...certificates.walking import rebuilt, walk
from ...graph.model import Model
from ...writing.derived import Computed
from ...writing.trees import Part, Tree, attributes_of, constant, times
from ..contract import Cost, Refusal, Step, transform
from .algebra import Algebra
from .definiteness import NEED_DEFINITE, Definiteness, Sign, square_root
from .restating import Restatement, real_trees, solved
from .words import Letter, Product, Word


def _definite_matrix(model: Model) -> Refusal | None:
    is_there = any(isinstance(call.template, NEED_DEFINITE) for call in model.graph.calls.values())
    return None if is_there else Refusal("there is no inverse and no determinant")


@transform(Cost.REWRITE, needs=[_definite_matrix, real_trees])
def matrix_inverse(model: Model) -> Step | Refusal:
    """T = inv(S) takes the place of a symmetric S that an atom keeps definite.

    Then log_det(S) is -log_det(T), matrix_frac(X, S) is trace(X' T X), and L << S << U is inv(U) << T << inv(L).
    Any other S is inv(T), which a Schur complement may take. It is exact if T stays definite.
    """
    if model.spelling is not None and model.spelling.is_dcp:
        return Refusal("it follows the DCP rules")
    inversion = _Inversion(Algebra(model.statement))
    if not inversion.inverses:
        return Refusal("no symmetric variable is inverted, or under a determinant")
    meanings = {S: Computed(solved, S.shape, T, np.eye(S.shape[0])) for S, T in inversion.inverses.items()}
    restated = Restatement(model, inversion.parts(), list(inversion.inverses.values()), meanings)
    signs = Definiteness(Algebra(restated.statement))
    is_exact = all(signs.of(T) == Sign.DEFINITE for T in inversion.inverses.values())
    names = ", ".join(S.name() for S in meanings)
    return restated.step(f"the inverse takes the place of {names}", is_exact, f"{names} is symmetric and definite")


class _Inversion:
    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra
        atoms = [atom for atom in algebra.statement.nonlinear_atoms if isinstance(atom, NEED_DEFINITE)]
        multiples = filter(None, (self._as_multiple(atom.args[-1]) for atom in atoms))
        self.inverses = {S: cp.Variable(S.shape, PSD=True, name=f"inv_{S.name()}") for _, S in multiples}

    def parts(self) -> list[Part]:
        new: dict[int, Part] = {id(S): inv(T) for S, T in self.inverses.items()}
        for node in walk(self._algebra.parts, new):
            args = [new[id(arg)] for arg in node.args]
            is_changed = any(ours is not theirs for ours, theirs in zip(args, node.args))
            new[id(node)] = self._changed(node, args) if is_changed else node
        return [new[id(part)] for part in self._algebra.parts]

    def _as_multiple(self, tree: Tree) -> tuple[float, cp.Variable] | None:
        """A positive number times a symmetric variable that has no other attribute."""
        (word,) = self._algebra.words(tree)
        S = word.letters[0].tree
        if len(word.letters) > 1 or word.weight <= 0 or not isinstance(S, cp.Variable):
            return None
        return (word.weight, S) if set(attributes_of(S)) in ({"symmetric"}, {"PSD"}) else None

    def _changed(self, node: Part, args: list[Tree]) -> Part:
        if isinstance(node, cp.PSD) and (limit := self._limit(node.args[0])) is not None:
            return limit
        multiple = self._as_multiple(node.args[-1]) if isinstance(node, NEED_DEFINITE) else None
        if multiple is None:
            return rebuilt(node, args)
        weight, S = multiple
        T = times(constant(1 / weight), self.inverses[S])
        if isinstance(node, MatrixFrac):
            X = Letter(args[0])
            return Product([Word(1.0, (X.T, Letter(T), X))], (), is_trace=True).tree()
        if isinstance(node, cp.log_det):
            return -cp.log_det(T)
        if isinstance(node, det):
            return cp.exp(-cp.log_det(T))
        return cp.trace(T) if isinstance(node, cp.tr_inv) else T

    def _limit(self, matrix: Tree) -> cp.Constraint | None:
        """The constraint on T, if this is a multiple of S plus data."""
        algebra = self._algebra
        words = algebra.addends(matrix)
        varying = [word for word in words if algebra.varying(word.letters)]
        if matrix.ndim != 2 or len(varying) != 1 or len(varying[0].letters) != 1 or not varying[0].weight:
            return None
        T = self.inverses.get(varying[0].letters[0].tree)
        if T is None:
            return None
        data = [word.weight * algebra.value(word.letters) for word in words if word not in varying]
        limit = sum(data, np.zeros(T.shape)) / -varying[0].weight
        return _beyond_inverse(T, (limit + limit.T) / 2, is_floor=varying[0].weight > 0)


def _beyond_inverse(T: cp.Variable, limit: Array, is_floor: bool) -> cp.Constraint | None:
    """With limit = R R', S >> limit is R' T R << I. So is the reverse, if R is square. No inverse loses digits."""
    if is_floor and square_root(-limit) is not None:
        return T >> 0
    root = square_root(limit)
    if root is None or not (is_floor or root.shape == limit.shape):
        return None
    if root.shape == limit.shape and np.array_equal(limit, np.diag(limit.diagonal())):
        left, right = T, np.diag(1 / limit.diagonal())
    else:
        R = cp.Constant(root, name="root")
        left, right = R.T @ T @ R, np.eye(root.shape[1])
    return left << right if is_floor else left >> right
