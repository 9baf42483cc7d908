"""Schur complements: a matrix inequality in place of a square or an inverse."""

from collections.abc import Sequence
from dataclasses import replace

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression

from ...atoms import det, inv
from ...certificates.walking import replaced, subtrees, walk
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...reading.source import Source
from ...writing.trees import Factor, Part, Tree, factors_of, power, product, shaped
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import nonlinear_equality
from .algebra import Algebra
from .definiteness import square_root
from .lifts import Lift, above_quotient, constraints_of, pressures, schur_cone, symmetric_variable
from .merging import merged
from .needs import has_symmetric_variable, real_trees
from .products import Products
from .quotients import as_quotient
from .restating import Restatement
from .words import Letter, Letters, Product, Word, as_matrix

_OF_A_SPECTRUM = (cp.lambda_max, cp.lambda_sum_largest, cp.log_det, cp.tr_inv)


def _curved_matrix(model: Model) -> Refusal | None:
    graph = model.graph
    matrices = [cone.arguments for cone in model.memberships if cone.is_a(cp.PSD)]
    for node, call in graph.calls.items():
        if isinstance(call.template, inv):
            return None
        if isinstance(call.template, _OF_A_SPECTRUM):
            matrices.append(Nodes(graph, graph.inputs(node)))
    is_affine = all(matrix.is_affine().all() for matrix in matrices)
    return Refusal("there is no inverse, and no product in a matrix inequality") if is_affine else None


def _curved_matrix_or_equation(model: Model) -> Refusal | None:
    is_equation = has_symmetric_variable(model) and not nonlinear_equality(model)
    return None if is_equation else _curved_matrix(model)


def _determinant(model: Model) -> Refusal | None:
    is_read = any(isinstance(call.template, cp.log_det) for call in model.graph.calls.values())
    is_typed = is_read and any(isinstance(atom, det) for atom in model.statement.nonlinear_atoms)
    return None if is_typed else Refusal("there is no det")


@transform(Cost.REWRITE, needs=[_curved_matrix, real_trees])
def schur(model: Model) -> Step | Refusal:
    """Each F inv(M) F' becomes a variable Z with [[Z, F], [F', M]] >> 0. That covers inv(M) itself, and F C F' for
    semidefinite data C. Any other convex term of a matrix inequality gets a variable above it too. The inverse
    of a sum of such terms with data for F gets a variable below it, by Z >> Z F inv(M) F' Z.

    Exact where moving Z onto its term never does harm, which it checks.
    """
    return _lifted(model, _Lifter(model).with_complements(), must_be_exact=True)


@transform(Cost.RELAXATION, needs=[_curved_matrix_or_equation, real_trees])
def relax_schur(model: Model) -> Step | Refusal:
    """The same where Z may also stand in an equality, so that X == m m' loosens to X >> m m'.

    The optimum is always a bound. Only the checker can say whether the point meets the equalities.
    """
    return _lifted(model, _Lifter(model).with_complements(), must_be_exact=False)


@transform(Cost.TRIALS, needs=[_determinant, real_trees])
def determinant_root(model: Model) -> Step | Refusal:
    """det(X) becomes rⁿ, where r is at most the geometric mean of the diagonal of a triangular L with
    [[X, L], [L', diag(L)]] >> 0. The largest such r is the n-th root of the determinant.

    Exact where a larger determinant never does harm, which it checks.
    """
    return _lifted(model, _Lifter(model).with_roots(), must_be_exact=True)


def _lifted(model: Model, lifter: "_Lifter", must_be_exact: bool) -> Step | Refusal:
    if not lifter.lifts:
        return Refusal("no product has the form F M F', with M semidefinite data or an inverse")
    parts = [*lifter.parts, *constraints_of(lifter.lifts)]
    restated = Restatement(model, parts, lifter.added, {}, keeps_prices=True)
    least = min(pressures(restated.statement, lifter.lifts), default=1)
    if least < 0:
        return Refusal("a square, an inverse or a determinant has the wrong sign for a Schur complement", near=True)
    if must_be_exact != (least > 0):
        return Refusal("a Schur complement would only be a relaxation" if must_be_exact else "no relaxation is needed")
    restated = merged(restated, lifter.lifts)
    terms = counted(len(lifter.lifts), "nonlinear term")
    if must_be_exact:
        return restated.step(f"Schur complements for {terms}", True, "each has the sign that makes it convex")
    step = restated.step(f"Schur complements for {terms}, each of which may then exceed its value", False)
    return replace(step, then=("convex", "respell"))


def _with_powers_opened(factors: list[Factor]) -> list[Factor]:
    """So that g ** -2 divides."""
    return [(part, side * exponent) for each, side in factors for part, exponent in factors_of(each, opens_powers=True)]


class _Lifter:
    """Puts variables in place of terms. Equal terms share one."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._algebra = Algebra(model.statement)
        self.parts = self._algebra.parts
        self.lifts: list[Lift] = []
        self.added: list[cp.Variable] = []
        self._known: list[tuple[Letters, Letters, cp.Variable]] = []

    def with_complements(self) -> "_Lifter":
        nested = {id(node): Z for node in subtrees(self.parts) if (Z := self._below_an_inverse(node)) is not None}
        self.parts = replaced(self.parts, nested)
        products = self._with_scalar_factors()
        quotients = {id(node): found for node in products if (found := self._over_a_scalar(node)) is not None}
        self.parts = Products(self._algebra, replaced(self.parts, quotients), opened=()).rewritten(self._words)
        inverses = [node for node in subtrees(self.parts) if self._is_inverse(node)]
        self.parts = replaced(self.parts, {id(node): self._quotient((), node.args[0]) for node in inverses})
        self.parts = [self._with_epigraphs(part) if isinstance(part, cp.PSD) else part for part in self.parts]
        return self

    def with_roots(self) -> "_Lifter":
        atoms = [node for node in subtrees(self.parts) if isinstance(node, det) and not node.is_constant()]
        self.parts = replaced(self.parts, {id(atom): self._determinant(atom.args[0]) for atom in atoms})
        return self

    def _is_inverse(self, part: Part) -> bool:
        return isinstance(part, inv) and bool(self._algebra.variables(part))

    def _below_an_inverse(self, part: Part) -> cp.Variable | None:
        """inv(F inv(M) F') is concave in M, as in a Kalman filter's information form."""
        found = as_quotient(self._algebra, part.args[0]) if self._is_inverse(part) else None
        if found is None:
            return None
        F, M = found
        Z = symmetric_variable(len(F), "inverse")
        self._add(Lift(Z, [schur_cone(Z, Z @ F, M)], side=-1), M)
        return Z

    def _with_scalar_factors(self) -> list[Tree]:
        """The products in which a scalar that varies is a factor, however deep."""
        found: dict[int, Tree] = {}
        for node in subtrees(self.parts):
            if isinstance(node, MulExpression | DivExpression | NegExpression):
                scalars = [arg for arg in node.args if isinstance(arg, Promote) or arg.size == 1]
                if any(map(self._algebra.variables, scalars)) or any(id(arg) in found for arg in node.args):
                    found[id(node)] = node
        return list(found.values())

    def _over_a_scalar(self, tree: Tree) -> Tree | None:
        """F F' / g is F inv(g I) F', where g is not negative. A sum is divided term by term."""
        algebra = self._algebra
        factors = _with_powers_opened(factors_of(tree)) if tree.ndim == 2 else []
        divisors = [each for each, exponent in factors if exponent < 0 and algebra.variables(each)]
        if len(divisors) != 1 or divisors[0].shape or not self._is_nonnegative(divisors[0]):
            return None
        (g,) = divisors
        if sum(each is g for each, _ in factors) > 1:
            return None
        words = algebra.addends(product(factor for factor in factors if factor[0] is not g))
        squares = [self._square_over(word, g) for word in words]
        if not any(squares):
            return None
        lifted = Product(list(filter(None, squares)), tree.shape).tree()
        others = [word for word, square in zip(words, squares) if square is None]
        if not others:
            return lifted
        return lifted + cp.inv_pos(g) * Product(others, tree.shape).tree()

    def _square_over(self, word: Word, divisor: Tree) -> Word | None:
        varying = self._algebra.varying(word.letters)
        return self._about_data(word, varying[0], varying[1], divisor) if len(varying) == 2 else None

    def _is_nonnegative(self, scalar: Tree) -> bool:
        source = self._model.spelling
        assert isinstance(source, Source)
        return bool(self._model.ranges.sign(source.reader.knowing({}).read(scalar).reshape(1)) > 0)

    def _words(self, found: Product) -> Sequence[Word]:
        return [next(filter(None, map(self._word, found.readings(word))), word) for word in found.words]

    def _word(self, word: Word) -> Word | None:
        varying = self._algebra.varying(word.letters)
        inverses = [place for place in varying if self._is_inverse(word.letters[place].tree)]
        if len(inverses) == 1:
            return self._about_an_inverse(word, inverses[0], varying)
        return self._about_data(word, varying[0], varying[1]) if len(varying) == 2 and not inverses else None

    def _about_an_inverse(self, word: Word, middle: int, varying: list[int]) -> Word | None:
        """Data on both sides go into F if that makes the cone smaller."""
        letters = word.letters
        start, stop = varying[0], varying[-1] + 1
        if len(varying) == 1 and letters[0].shape[0] < letters[middle].shape[0]:
            start, stop = 0, len(letters)
        F = letters[start:middle]
        sign = self._algebra.mirror_sign(F, letters[middle + 1 : stop])
        if not (sign and F):
            return None
        return word.spliced(start, stop, Letter(self._quotient(F, letters[middle].tree.args[0]))).scaled(sign)

    def _about_data(self, word: Word, first: int, last: int, divisor: Tree | None = None) -> Word | None:
        """F C F' is (F R)(F R)'. Factors that were typed are kept, since a product of them has lost digits."""
        algebra = self._algebra
        F = word.letters[first : first + 1]
        sign = algebra.mirror_sign(F, word.letters[last : last + 1])
        if not sign:
            return None
        data = word.letters[first + 1 : last]
        while len(data) > 1 and algebra.mirror_sign(data[:1], data[-1:]) > 0:
            F, data = F + data[:1], data[1:-1]
        if data:
            C = algebra.value(data)
            side = 1.0 if C.trace() > 0 else -1.0
            root = square_root(side * C)
            if root is None or not root.size:
                return None
            if not np.array_equal(root, np.eye(len(root))):
                F += (Letter(cp.Constant(root, name="root")),)
            sign *= side
        M = None if divisor is None else divisor * np.eye(F[-1].shape[1])
        return word.spliced(first, last + 1, Letter(self._quotient(F, M))).scaled(sign)

    def _quotient(self, F: Letters, M: Tree | None) -> cp.Variable:
        """A variable above F inv(M) F'. Either of the two may be left out, for the identity."""
        middle = () if M is None else (Letter(M),)
        for other_F, other_middle, Z in self._known:
            if self._algebra.are_equal(F, other_F) and self._algebra.are_equal(middle, other_middle):
                return Z
        height = (F + middle)[0].shape[0]
        width = (F + middle)[-1].shape[1]
        Z = symmetric_variable(height, "square" if M is None else "quotient" if F else "inverse")
        matrix = as_matrix(F) if F else cp.Constant(np.eye(height))
        if M is None and height == 1:
            self._add(Lift(Z, [cp.sum_squares(matrix) <= Z]))
        else:
            self._add(above_quotient(Z, matrix, np.eye(width) if M is None else M), M)
        self._known.append((F, middle, Z))
        return Z

    def _determinant(self, X: Tree) -> Tree:
        order = X.shape[0]
        root = cp.Variable(nonneg=True, name="root")
        entries = cp.Variable(order * (order + 1) // 2, name="triangle")
        L = cp.vec_to_upper_tri(entries).T
        diagonal = shaped(cp.diag(L), (order,))
        cone = cp.bmat([[X, L], [L.T, shaped(cp.diag(diagonal), X.shape)]]) >> 0
        self._add(Lift(root, [cone, root <= cp.geo_mean(diagonal, approx=False)], side=-1), X)
        self.added.append(entries)
        return power(root, order)

    def _with_epigraphs(self, cone: cp.PSD) -> cp.Constraint:
        """With variables for its outermost atoms that are convex or concave, if that can make it convex.

        Otherwise they are left to a later step, as the square of a rate is.
        """
        seen: dict[int, Part] = {}
        lifts = {}
        for node in walk(cone.args, seen, lambda node: node.args if isinstance(node, AffAtom) else []):
            seen[id(node)] = node
            atom = cp.square(node.args[0]) if self._is_entrywise_square(node) else node
            if not isinstance(atom, AffAtom) and atom.is_convex() != atom.is_concave():
                t = cp.Variable(node.shape, name="limit")
                lifts[id(node)] = Lift(t, [atom <= t]) if atom.is_convex() else Lift(t, [t <= atom], side=-1)
        (lifted,) = replaced([cone], {key: lift.variable for key, lift in lifts.items()})
        if not (lifts and lifted.is_dcp()):
            return cone
        added = [*self.added, *(lift.variable for lift in lifts.values())]
        alone = Restatement(self._model, [cp.Constant(0.0), lifted], added, {})
        if min(pressures(alone.statement, list(lifts.values())), default=1) < 0:
            return cone
        for lift in lifts.values():
            self._add(lift)
        return lifted

    def _is_entrywise_square(self, tree: Tree) -> bool:
        if not (isinstance(tree, cp.multiply) and tree.ndim <= 2 and tree.args[0].shape == tree.args[1].shape):
            return False
        left, right = ((Letter(arg),) for arg in tree.args)
        return self._algebra.are_equal(left, right)

    def _add(self, lift: Lift, symmetric: Tree | None = None) -> None:
        """CVXPY's cone binds only a matrix's symmetric part, and the atoms ask for a `symmetric` argument."""
        if symmetric is not None and not self._algebra.is_symmetric(symmetric):
            lift = replace(lift, constraints=[*lift.constraints, symmetric == symmetric.T])
        self.lifts.append(lift)
        self.added.append(lift.variable)
        self._algebra.declare(lift.variable)
