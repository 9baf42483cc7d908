"""A scale on a matrix with orthonormal columns, which has a best value in closed form."""

from dataclasses import dataclass

import numpy as np

from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import rounding
from ...forms.frames import find_frame
from ...forms.identities import degrees
from ...forms.matrices import Matrices
from ...forms.monotone import polynomial_within
from ...graph.dependence import involves
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, simplify
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise, matrix_variable, nonlinear_equality
from .squares import Squares, with_open_domains
from .traces import TraceObjective

_NOT_SQUARES = Refusal("the objective is not a sum of squares")
_NO_SCALE = Refusal("the variables are not one matrix with orthonormal columns and one scale")


@transform(Cost.DIRECT, needs=[continuous, elementwise, matrix_variable, nonlinear_equality])
def best_scale(model: Model) -> Step | Refusal:
    """Minimise ‖s h(V) + g(V)‖² over a scalar s and orthonormal V, where ‖h‖² = a and ‖g‖² = c at every such V.

    With s fixed where both parts are equally long, the cost is L. The best s >= 0 then leaves L - L² / 4c, which grows
    with L. If <h, g> is linear, -V does for a negative s what V does for a positive one. Exact unless s has other
    limits, which are dropped.
    """
    scalars = [array.reshape(1) for array in model.arrays if array.ids.size == 1]
    if len(model.arrays) != 2 or len(scalars) != 1:
        return _NO_SCALE
    (s,) = scalars
    model = with_open_domains(model)
    is_scale = model.variables.ids == s.ids
    without_scale = model.with_variables(~is_scale, s[:0])
    is_limit = involves(without_scale.rows, s)
    target = without_scale.keeping(~is_limit).edited(objective=s.graph.constants(np.zeros(1)))
    matrices = Matrices.of(target)
    frame = None if matrices is None else find_frame(matrices, matrices.places[0])
    if frame is None or involves(model.domains, s).any():
        return _NO_SCALE
    peeled = polynomial_within(model.objective, model)
    if peeled is None:
        return _NOT_SQUARES
    polynomial, outer_functions = peeled
    squares = Squares.in_any_metric(polynomial)
    if len(squares.rest) or not len(squares.bases) or not np.all(degrees(squares.bases, s) <= 1):
        return Refusal("the objective is not a sum of squares of expressions that are linear in the scale")

    g, h = _split(squares.bases, s)
    a, b, c = ((left * right).reduce(weights=squares.weights).reshape(1) for left, right in ((h, h), (h, g), (g, g)))
    balance = _Balance.of(*(TraceObjective(each, target, [frame]) for each in (a, c)))
    if balance is None:
        return Refusal("the length of what the scale multiplies, or of the rest, depends on the matrix", near=True)

    low, high = (end.item() for end in model.ranges.of(s))
    limits = without_scale.rows[is_limit]
    is_exact = low in (0, -np.inf) and high == np.inf and not involves(limits, target.variables).any()
    is_exact = is_exact and bool(limits.is_affine().all())
    if low < 0:
        b = simplify(b)
        if not b.is_affine().all() or b.offset().any():
            return Refusal("the scale may be negative, and the objective is not symmetric in its sign", near=True)
        is_exact = is_exact and bool(frame.rows.all()) and not len(target.limits)
        unlimited = np.full(len(target.variables), np.inf)
        target = target.keeping(frame.rows).edited(lower=-unlimited, upper=unlimited)
    target = target.edited(objective=((g + h * balance.scale) ** 2).reduce(weights=squares.weights).reshape(1))
    return Step(
        target,
        "one matrix is best for every scale, so the scale is fixed, and fitted afterwards",
        "equivalence" if is_exact else "relaxation",
        conditions=(Condition("over orthonormal columns, only the cross term of the squares varies"),),
        point_back=target.evaluator(model.variables.updated(is_scale, _clipped(b / -balance.a, low, high))),
        bound_back=(*balance.bound_back, Increasing("shift", squares.constant), *outer_functions),
        then=("orthonormal",),
    )


def _split(bases: Nodes, s: Nodes) -> tuple[Nodes, Nodes]:
    """(g, h) with bases = g + s h. They are parted term by term, since a difference would lose a small h beside g."""
    terms = expand(bases).terms()
    monomials = s.at(terms.node).distinct()
    is_scaled = involves(monomials, s)
    matrix = terms.matrix(monomials.ids)
    scaled = monomials[is_scaled]
    at_zero, at_one = (Substitution(s, s.graph.constants(np.full(1, value)))(scaled) for value in (0.0, 1.0))
    g = monomials.updated(is_scaled, at_zero).combined(matrix)
    return g, simplify(at_one - at_zero).combined(matrix[:, is_scaled])


@dataclass(frozen=True)
class _Balance:
    """At this scale, the squared lengths of both parts are within `error` of c. At a scale of 1, the first is a."""

    scale: float
    a: float
    c: float
    error: float

    @classmethod
    def of(cls, scaled: TraceObjective, fixed: TraceObjective) -> "_Balance | None":
        first = scaled.as_constant()
        second = fixed.as_constant()
        if first is None or second is None or not first[0] > 0:
            return None
        a, a_blur = first
        c, c_blur = second
        error = max(c_blur, c * a_blur / a) + rounding(c)
        return cls(float(np.sqrt(c / a)), a, c, error) if c > error else None

    @property
    def bound_back(self) -> tuple[Increasing, ...]:
        """L - (L + 2 error)² / 4m with m = c - error, as a completed square. So a close fit hardly feels the error."""
        m = self.c - self.error
        return (
            Increasing("shift", 2 * (self.error - m)),
            Increasing("cap", 0.0),
            Increasing("power", 2, mirrored=True),
            Increasing("scale", 1 / (4 * m)),
            Increasing("shift", m - 2 * self.error - rounding(2 * m)),
            Increasing("power", 1),  # which lifts a negative bound to zero, as for an exact fit
        )


def _clipped(node: Nodes, low: float, high: float) -> Nodes:
    if low > -np.inf:
        node = node.apply(Kind.MAX, node.graph.constants(np.full(1, low)))
    if high < np.inf:
        node = -(-node).apply(Kind.MAX, node.graph.constants(np.full(1, -high)))
    return node
