"""The inverse of a definite matrix as the new variable."""

from dataclasses import replace
from itertools import chain

import cvxpy as cp
import numpy as np
from cvxpy.atoms.matrix_frac import MatrixFrac

from ...arrays import Array
from ...atoms import det, inv
from ...certificates.constraints import is_equality
from ...certificates.walking import rebuilt, walk
from ...graph.model import Model
from ...writing.trees import Part, Tree, attributes_of, constant, product, shaped, times, total
from ..contract import Cost, Refusal, Step, transform
from .algebra import Algebra
from .blocks import blocks_of
from .definiteness import NEED_DEFINITE, Definiteness, Sign, square_root
from .lifts import symmetric_variable
from .needs import real_trees, semidefinite_and_not_dcp
from .restating import Restatement, inverse_of
from .words import Letter, Product, Word

# The others would only multiply the new products out, entry by entry.
_FOR_PRODUCTS = ("matrix_product", "schur", "relax_schur")
_AFTER = (*_FOR_PRODUCTS, "convex", "respell", "rearrange", "peel")


@transform(Cost.REWRITE, needs=[semidefinite_and_not_dcp, real_trees])
def matrix_inverse(model: Model) -> Step | Refusal:
    """T = inv(S) takes the place of a symmetric S that is definite at every feasible point.

    Then log_det(S) is -log_det(T), matrix_frac(X, S) is trace(X' T X), and L << S << U is inv(U) << T << inv(L).
    A matrix inequality in which S multiplies other variables is multiplied by T on both sides, so that S (A + B K)
    becomes (A + B K) T. And S >> inv(X) is X >> T. Any other S is inv(T), which a Schur complement may take. It is
    exact if T stays definite.
    """
    inversion = _Inversion(Algebra(model.statement))
    if not inversion.inverses:
        return Refusal("no definite variable is inverted, under a determinant, or a factor in a matrix inequality")
    meanings = {S: inverse_of(T) for S, T in inversion.inverses.items()}
    restated = Restatement(model, inversion.parts(), list(inversion.inverses.values()), meanings)
    signs = Definiteness(Algebra(restated.statement))
    if floors := [T >> 0 for T in restated.added if not signs.of(T)]:  # a cone that says nothing new only takes time
        restated = replace(restated, parts=[*restated.parts, *floors])
        signs = Definiteness(Algebra(restated.statement))
    is_exact = all(signs.of(T) == Sign.DEFINITE for T in restated.added)
    names = ", ".join(S.name() for S in meanings)
    step = restated.step(f"the inverse takes the place of {names}", is_exact, f"{names} is symmetric and definite")
    return replace(step, then=_FOR_PRODUCTS if inversion.has_congruence else _AFTER)


class _Inversion:
    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra
        atoms = [atom for atom in algebra.statement.nonlinear_atoms if isinstance(atom, NEED_DEFINITE)]
        multiples = filter(None, (self._as_multiple(atom.args[-1]) for atom in atoms))
        self._factors = self._factors_by_constraint()
        signs = Definiteness(algebra)
        factors = [S for S in self._factors.values() if signs.of(S) == Sign.DEFINITE]
        self.has_congruence = bool(factors)
        constraints = algebra.statement.constraints
        self._floors = {id(each): found for each in constraints if (found := self._above_an_inverse(each))}
        above = [S for S, _ in self._floors.values()]
        chosen = dict.fromkeys([*(S for _, S in multiples), *factors, *above])
        self.inverses = {S: symmetric_variable(S.shape[0], f"inv_{S.name()}") for S in chosen}

    def parts(self) -> list[Part]:
        new: dict[int, Part] = {id(S): inv(T) for S, T in self.inverses.items()}
        parts = [self._congruent(self._inverted(part)) for part in self._algebra.parts]
        for node in walk(parts, new):
            args = [new[id(arg)] for arg in node.args]
            is_changed = any(ours is not theirs for ours, theirs in zip(args, node.args))
            new[id(node)] = self._changed(node, args) if is_changed else node
        return [new[id(part)] for part in parts]

    def _factors_by_constraint(self) -> dict[int, cp.Variable]:
        """The S that multiplies other variables K in each; for K' K << S or a recursion, one that does elsewhere."""
        algebra = self._algebra
        products = {id(each): found for each in algebra.statement.constraints if (found := self._product_in(each))}
        factors = {key: S for key, (S, _) in products.items()}
        for constraint in algebra.statement.constraints:
            held = algebra.variables(constraint)
            for S, others in products.values() if isinstance(constraint, cp.PSD) else ():
                if S.id in held and held & others and blocks_of(constraint):
                    factors.setdefault(id(constraint), S)
        multiplied = {S.id for S in factors.values()}
        for constraint in algebra.statement.constraints:
            S = self._beside_squares(constraint)
            if S is not None and (S.id in multiplied or id(constraint) in factors):
                factors[id(constraint)] = S
        return factors

    def _beside_squares(self, constraint: cp.Constraint) -> cp.Variable | None:
        """The S of S >> F' R F + K' K + ..., one step of a recursion. With it on both sides, F and K meet only T."""
        blocks = blocks_of(constraint)
        words = self._terms(blocks[0][0]) if len(blocks) == 1 else []
        products = [trees for trees in map(self._varying_trees, words) if len(trees) > 1]
        ends = [end for trees in products for end in (trees[0], trees[-1])]
        if not products or any(map(_is_plainly_symmetric, ends)):
            return None
        alone = [word.letters[0].tree for word in words if len(word.letters) == 1]
        symmetric = list(filter(_is_plainly_symmetric, alone))
        return symmetric[0] if len(symmetric) == 1 else None

    def _product_in(self, constraint: cp.Constraint) -> tuple[cp.Variable, frozenset[int]] | None:
        """A symmetric variable that multiplies others in a matrix inequality or a square equation, and those."""
        algebra = self._algebra
        for block in chain.from_iterable(blocks_of(constraint)):
            for word in self._terms(block):
                varying = self._varying_trees(word)
                symmetric = [tree for tree in varying if _is_plainly_symmetric(tree)]
                if len(symmetric) == 1 < len(varying):
                    return symmetric[0], frozenset().union(*map(algebra.variables, varying)) - {symmetric[0].id}
        return None

    def _varying_trees(self, word: Word) -> list[Tree]:
        return [word.letters[place].tree for place in self._algebra.varying(word.letters)]

    def _terms(self, block: Tree) -> list[Word]:
        """Its addends, with F (M + N) F' as two, so that each S in the middle stands alone."""
        terms = []
        for word in self._algebra.addends(block):
            varying = self._algebra.varying(word.letters)
            if len(varying) != 3:
                terms.append(word)
                continue
            middle = varying[1]
            inner = self._algebra.addends(word.letters[middle].matrix())
            terms += [word.spliced(middle, middle + 1, *each.letters).scaled(each.weight) for each in inner]
        return terms

    def _above_an_inverse(self, constraint: cp.Constraint) -> tuple[cp.Variable, Tree] | None:
        """The S and the X of S >> inv(X), or of S == inv(X). If X is a variable itself, that is the one to invert."""
        algebra = self._algebra
        words = algebra.addends(constraint.expr) if blocks_of(constraint) else []
        if len(words) != 2 or any(len(word.letters) > 1 for word in words):
            return None
        lower, upper = sorted(words, key=lambda word: word.weight)
        if not upper.weight == -lower.weight > 0:
            return None
        S, inverse = upper.letters[0].tree, lower.letters[0].tree
        if is_equality(constraint) and isinstance(S, inv):
            S, inverse = inverse, S
        if not (_is_plainly_symmetric(S) and isinstance(inverse, inv) and S.shape == inverse.shape):
            return None
        X = inverse.args[0]
        return (S, X) if algebra.variables(X) and not self._as_multiple(X) and algebra.is_symmetric(X) else None

    def _inverted(self, part: Part) -> Part:
        """Inverting both sides turns their order round."""
        if id(part) not in self._floors:
            return part
        S, X = self._floors[id(part)]
        return self.inverses[S] == X if is_equality(part) else self.inverses[S] << X

    def _congruent(self, part: Part) -> Part:
        """With T on both sides of each row and column of blocks whose diagonal one holds S."""
        S = self._factors.get(id(part))
        if S is None or S not in self.inverses:
            return part
        blocks = blocks_of(part)
        meets = [row[k].shape == S.shape and S.id in self._algebra.variables(row[k]) for k, row in enumerate(blocks)]
        rows = []
        for row, on_left in zip(blocks, meets):
            rows.append([self._between(S, block, on_left, on_right) for block, on_right in zip(row, meets)])
        matrix = rows[0][0] if len(rows) == 1 else cp.bmat(rows)
        return matrix >> 0 if isinstance(part, cp.PSD) else matrix == 0

    def _between(self, S: cp.Variable, block: Tree, on_left: bool, on_right: bool) -> Tree:
        T = Letter(self.inverses[S])

        def after_T(word: Word) -> Word:
            if word.letters[0].tree is not S:
                return word.spliced(0, 0, T)
            return word.spliced(0, 1) if word.letters[1:] else word.spliced(0, 1, identity)

        def congruent(word: Word) -> Tree:
            if apart := self._algebra.scalars_apart(word):
                scalars, rest = apart
                return product([*scalars, (self._between(S, rest, on_left, on_right), 1)])
            word = after_T(word) if on_left else word
            return Product([after_T(word.T).T if on_right else word], block.shape).tree()

        identity = Letter(cp.Constant(np.eye(S.shape[0])))
        return shaped(total(list(map(congruent, self._terms(block)))), block.shape)

    def _as_multiple(self, tree: Tree) -> tuple[float, cp.Variable] | None:
        """A positive number and a symmetric variable, if it is their product."""
        (word,) = self._algebra.words(tree)
        S = word.letters[0].tree
        return (word.weight, S) if len(word.letters) == 1 and word.weight > 0 and _is_plainly_symmetric(S) else None

    def _changed(self, node: Part, args: list[Tree]) -> Part:
        if isinstance(node, cp.PSD) and (limit := self._limit(node.args[0])) is not None:
            return limit
        multiple = None
        if isinstance(node, NEED_DEFINITE):
            multiple = self._as_multiple(node.args[-1])
        elif isinstance(node, cp.lambda_max):  # which is how CVXPY spells the least eigenvalue of S
            multiple = self._as_multiple(-node.args[0])
            if (largest := self._as_multiple(node.args[0])) and largest[1] in self.inverses:
                return largest[0] * cp.inv_pos(cp.lambda_min(self.inverses[largest[1]]))
        if multiple is None or multiple[1] not in self.inverses:
            return rebuilt(node, args)
        weight, S = multiple
        T = times(constant(1 / weight), self.inverses[S])
        if isinstance(node, MatrixFrac):
            X = Letter(args[0])
            return Product([Word(1.0, (X.T, Letter(T), X))], (), is_trace=True).tree()
        if isinstance(node, cp.log_det):
            return -cp.log_det(T)
        if isinstance(node, cp.lambda_max):
            return -cp.inv_pos(cp.lambda_max(T))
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
        data = algebra.total([word for word in words if word not in varying])
        limit = np.broadcast_to(data / -varying[0].weight, T.shape)
        return _beyond_inverse(T, (limit + limit.T) / 2, is_floor=varying[0].weight > 0)


def _is_plainly_symmetric(tree: Tree) -> bool:
    """Whether it is a symmetric variable with no other attribute."""
    return isinstance(tree, cp.Variable) and tree.ndim == 2 and set(attributes_of(tree)) in ({"symmetric"}, {"PSD"})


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
