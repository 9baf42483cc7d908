"""The Charnes-Cooper problem as CVXPY trees, by one small rule for each kind of atom."""

from dataclasses import replace

import cvxpy as cp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.geo_mean import GeoMean
from cvxpy.atoms.matrix_frac import MatrixFrac
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm

from ...certificates.walking import rebuilt
from ...graph.nodes import Nodes
from ...graph.normal import unit_multiples
from ...writing.convex_writer import ConvexWriter, NotConvex
from ...writing.draft import Draft, require_numbers
from ...writing.respeller import Respeller
from ...writing.trees import (
    Tree,
    attributes_of,
    factors_of,
    is_number,
    product,
    shaped,
    signed,
    times,
    top_and_bottom,
    total,
    variables_in,
    varying_and_data,
)
from ...writing.writer import Writer

# Linear in what varies, so their data stay as they are.
_PRODUCTS = (MulExpression, DivExpression, cp.kron, cp.conv, cp.convolve, cp.dotsort)
# f(s x) = s f(x) for s >= 0, in all arguments together.
_HOMOGENEOUS = (
    *(cp.abs, cp.max, cp.min, cp.maximum, cp.minimum, cp.cummax, cp.sum_largest, cp.norm1, cp.norm_inf, Pnorm),
    *(cp.lambda_max, cp.lambda_sum_largest, cp.sigma_max, cp.normNuc),
    *(GeoMean, MatrixFrac, cp.quad_over_lin, cp.rel_entr, cp.kl_div),
)


def homogenised(draft: Draft, numerator: Nodes, denominator: Nodes, curvature: int) -> Draft:
    """The model's cost is numerator / denominator and a constant. `curvature` is the positive denominator's."""
    draft = draft.with_plain_bounds()
    if typed := _typed_ratio(draft, denominator):
        try:
            return _homogenised(draft, *typed, curvature)
        except NotConvex:
            pass
    sign = draft.users_sign
    writer = Writer(draft.scope)
    top = writer.expression(numerator * sign)
    bottom = writer.expression(denominator)
    offset = writer.offset(sign * draft.model.normal.objective.offset())
    return _homogenised(draft.with_cost(sign, top / bottom + offset), top, bottom, offset, curvature)


def _typed_ratio(draft: Draft, denominator: Nodes) -> tuple[Tree, Tree, Tree] | None:
    """The top, the bottom and the constant, if the objective is typed as one quotient by this denominator."""
    varying, offset = varying_and_data(draft.objective)
    factors = factors_of(varying, opens_powers=True)
    if any(tree.size > 1 for tree, _ in factors):
        return None
    top, bottom = top_and_bottom(factors)
    for sign in (1, -1):
        if unit_multiples(draft.scope.read(bottom) * sign).ids == unit_multiples(denominator).ids:
            return signed(sign, top), signed(sign, bottom), offset
    return None


def _homogenised(draft: Draft, top: Tree, bottom: Tree, offset: Tree, curvature: int) -> Draft:
    respeller = Respeller(draft)
    scaling = _Scaling(respeller)
    top = respeller.expression(top, draft.sign)
    is_norm = curvature > 0 and _is_root_of_squares(bottom)
    bottom = bottom if is_norm else respeller.expression(bottom, curvature)
    convex = respeller.completed(top / bottom)
    respeller.added.clear()

    objective = total([scaling(top), offset])
    size = scaling.of_squares(bottom.args[0]) if is_norm else scaling(bottom)
    unit = size == 1 if curvature == 0 else size <= 1 if curvature > 0 else size >= 1
    constraints = [unit, *map(scaling.of_constraint, convex.constraints)]
    constraints += map(scaling.of_constraint, respeller.added)
    has_scale = any(each is scaling.scale for each in variables_in([objective, *constraints]))
    scale = scaling.scale if has_scale else cp.Constant(1.0)  # where no constant is left, any scale will do
    meanings = {variable: product([(scaling(variable), 1), (scale, -1)]) for variable in draft.variables}
    return replace(draft.with_meanings(meanings), objective=objective, constraints=tuple(constraints))


def _is_root_of_squares(tree: Tree) -> bool:
    return isinstance(tree, Power) and is_number(tree.p, 0.5) and tree.args[0].is_convex() and _is_squares(tree.args[0])


def _is_squares(tree: Tree) -> bool:
    """Whether it is a combination of squares and quadratic forms of affine expressions, and nothing else."""
    if _is_square(tree):
        return bool(tree.args[0].is_affine())
    varying = [arg for arg in tree.args if not (isinstance(tree, _PRODUCTS) and arg.is_constant())]
    return _is_linear(tree) and all(map(_is_squares, varying))


def _is_square(tree: Tree) -> bool:
    has_data = isinstance(tree, QuadForm | cp.quad_over_lin) and tree.args[1].is_constant()
    return has_data or (isinstance(tree, Power) and is_number(tree.p, 2))


def _is_linear(tree: Tree) -> bool:
    return isinstance(tree, AffAtom) and bool(tree.is_atom_affine())


class _Scaling:
    """s f(y / s) for each tree f(x) that follows the DCP rules, with the scale s and the scaled variables y."""

    def __init__(self, respeller: Respeller) -> None:
        self.scale = cp.Variable(name="scale", nonneg=True)
        self._respeller = respeller
        self._known: dict[int, tuple[Tree, Tree]] = {}

    def __call__(self, tree: Tree) -> Tree:
        if id(tree) not in self._known:
            self._known[id(tree)] = tree, self._scaled(tree)
        return self._known[id(tree)][1]

    def of_constraint(self, constraint: cp.Constraint) -> cp.Constraint:
        """Each one is a cone."""
        return rebuilt(constraint, [self(arg) for arg in constraint.args])

    def of_squares(self, tree: Tree) -> Tree:
        """s² f(y / s)."""
        if _is_square(tree):
            return tree.copy([self(tree.args[0]), *tree.args[1:]])
        return tree.copy([arg if arg.is_constant() else self.of_squares(arg) for arg in tree.args])

    def _scaled(self, tree: Tree) -> Tree:
        scale = self.scale
        if isinstance(tree, cp.Variable):
            return cp.Variable(tree.shape, name=f"{tree.name()}_scaled", **attributes_of(tree))
        if tree.is_constant() and not isinstance(tree, Promote):
            return shaped(times(tree, scale), tree.shape)
        if isinstance(tree, _PRODUCTS):
            return tree.copy([arg if arg.is_constant() else self(arg) for arg in tree.args])
        if _is_linear(tree) or isinstance(tree, _HOMOGENEOUS):
            return tree.copy([self(arg) for arg in tree.args])
        if isinstance(tree, cp.log1p):
            return -cp.rel_entr(scale, scale + self(tree.args[0]))
        if isinstance(tree, cp.log):
            return -cp.rel_entr(scale, self(tree.args[0]))
        if isinstance(tree, cp.entr):
            return -cp.rel_entr(self(tree.args[0]), scale)
        if isinstance(tree, Power) and is_number(tree.p, 2) and not tree.shape:
            return cp.quad_over_lin(self(tree.args[0]), scale)
        return self(self._by_cones(tree))

    def _by_cones(self, tree: Tree) -> Tree:
        bound = self._respeller.from_graph(tree, 1 if tree.is_convex() else -1, ConvexWriter.by_cones)
        if bound is None:
            require_numbers([tree])
            raise NotConvex
        return bound
