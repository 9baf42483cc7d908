"""Polynomial problems, and quadratic ones among them."""

from ...certificates.proof import Condition
from ...forms.big_m import loosened
from ...graph.model import Model
from ..contract import Cost, Refusal, Step, transform
from ..needs import elementwise
from .measures import moment_relaxation
from .moments_program import LARGEST_MATRIX, Moments, fits
from .polynomials import as_polynomials, with_polynomial_atoms


@transform(Cost.SEARCH, needs=[elementwise])
def moments(model: Model) -> Step | Refusal:
    """Minimise a polynomial under polynomial constraints, with roots, reciprocals and absolute values given variables.

    A new variable for each monomial makes it linear, and their matrix must be semidefinite. The first order
    is Shor's relaxation, with products of the linear constraints. The order rises while size and time allow.
    """
    if len(model.variables) >= LARGEST_MATRIX:
        return Refusal(f"it takes fewer than {LARGEST_MATRIX} variables")
    lifted = with_polynomial_atoms(loosened(model, least_share=0.0))
    if lifted is None:
        return Refusal("the problem is not polynomial")
    polynomial, meaning = lifted
    too_large = Refusal("its moment matrix would be too large", near=True)
    expanded = as_polynomials(polynomial.expressions, polynomial.variables)
    if not expanded:
        return too_large
    lowest_order = max(1, (int(expanded.degrees.max()) + 1) // 2)
    is_linear = polynomial.equal & polynomial.rows.is_affine()
    dimension = max(len(meaning) - int(is_linear.sum()), 1)
    if not fits(dimension, lowest_order):
        return too_large
    program = Moments(model, polynomial, meaning, dimension, lowest_order)
    return Step(
        program,
        "each product of variables becomes a variable, in a matrix that must be semidefinite",
        "relaxation",
        conditions=(Condition("the objective and the constraints are polynomials"),),
        write=lambda draft: moment_relaxation(draft, program),
    )
