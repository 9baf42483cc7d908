"""Problems that are convex in the products of their variables."""

from dataclasses import replace

import numpy as np

from ...certificates.proof import Condition
from ...graph.model import Model
from ...graph.nodes import ZERO, Kind, Nodes
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import complex_variables, continuous, term
from .branches import Branches
from .forms import Forms, variables_to_lift
from .frames import with_quadratic_cost
from .gram import LARGEST_CLIQUE, Gram, Lifted
from .layout import Layout
from .program import LiftedProgram, Lifting, WorstBranch
from .relaxation import Relaxation, over_denominator
from .squaring import Squared
from .tightening import balls, linear_rows, with_limits_as_rows, with_shifts_pinned
from .written import written

MOST_VARIABLES = 5000
MOST_NODES = 1_000_000
# Without a symmetry, the relaxation is seldom tight under more constraints than these.
MOST_CURVED = 4
MOST_CUTS = 3
MOST_CUTS_OF_A_BALL = 12
_SELDOM_TIGHT = Refusal("with so many constraints on real variables, the relaxation would seldom be tight")


def _has_no_counts(model: Model) -> Refusal | None:
    return Refusal("it cannot take a count") if model.graph.has(Kind.NONZERO) else None


def _is_of_moderate_size(model: Model) -> Refusal | None:
    for left, right, product in model.graph.matrix_products:
        if min(product.ids.shape) > LARGEST_CLIQUE and not np.array_equal(left.ids, right.ids.T):
            return Refusal(f"a product of two matrices has more than {LARGEST_CLIQUE} rows and columns")
    is_too_large = len(model.variables) > MOST_VARIABLES or model.size > MOST_NODES
    return Refusal(f"it takes at most {MOST_VARIABLES:,} variables") if is_too_large else None


def _has_few_cuts(model: Model) -> Refusal | None:
    """Real products of variables that have many limits, as in pooling, are told at a glance."""
    if complex_variables(model) is None:
        return None
    model = model.normal
    products = model.parts(Kind.PRODUCT)
    bilinear = products[products.children().counts > 1]
    if not len(bilinear):
        return None
    curved = np.append(bilinear.ids, model.rows.ids[~model.rows.is_affine()])
    under = products.ids[np.isin(products.ids, model.graph.below(curved))]
    is_multiplied = np.isin(model.variables.ids, model.graph.below(under))
    if _are_all_squared(model, model.variables[is_multiplied]):
        return None
    limits = np.isfinite([model.lower, model.upper])[:, is_multiplied].sum()
    cuts = np.sum(linear_rows(model, model.variables[is_multiplied]) & ~model.equal)
    return _SELDOM_TIGHT if limits + cuts > MOST_CUTS_OF_A_BALL else None


def _are_all_squared(model: Model, variables: Nodes) -> bool:
    """In the constraints, as the parts of a voltage are. Linear limits beside those are seldom what decides."""
    atoms = model.rows.at(model.graph.below(model.rows.ids))
    powers = atoms[atoms.kind == Kind.PRODUCT].children()
    squared = powers.node[(powers.counts == 1)[powers.row] & (powers.weight == 2)]
    return bool(np.isin(variables.ids, squared).all())


@transform(Cost.SEARCH, needs=[continuous, term(Kind.PRODUCT), _has_no_counts, _is_of_moderate_size, _has_few_cuts])
def lift(model: Model) -> Step | Refusal:
    """Minimise a convex function of quadratic forms, or the worst of their ratios or roots, under convex limits.

    With the variables laid out as a real or complex matrix F, each form is linear in X = [F; I] [F; I]ᴴ. The relaxation
    asks only that X be semidefinite. It is exact where some solution has no more rank than F has columns: always for
    a square F without linear terms, for a filter's gains, and for a ball with one cut.
    """
    original = model.normal
    squared = Squared.of(with_quadratic_cost(original))
    model = squared.model
    branches = Branches.of(model)
    fractions = model.rows[:0] if branches is None else branches.fractions
    if branches is not None:
        model = model.edited(objective=model.objective.at([ZERO]))
    variables = variables_to_lift(model, fractions)
    if not len(variables):
        return Refusal("no product of two affine factors is in the way")
    model = with_limits_as_rows(model, variables)
    if branches is None:
        model = with_shifts_pinned(model, variables)

    typed = Layout(model, variables, fractions, variables)
    typed = typed.with_symmetric_determinants().with_symmetric_frames().with_level_squared()
    if typed.factor.is_plain and not _has_a_chance(typed):
        return _SELDOM_TIGHT
    reduced = typed.without_equalities()
    if reduced is None or not len(reduced.forms.values):
        return Refusal("linear equalities fix every product")
    layout = reduced.without_gauge().with_products().centred()
    lifted = layout.spectrum or Gram.of(layout.forms, layout.factor)
    lifting = Lifting(original, squared, layout, lifted, _convex_model(layout.forms, lifted), variables[:0])
    program = _program(lifting, branches)
    if isinstance(program, str):
        return Refusal(f"it is not convex in the products of its variables: {program}")
    return Step(
        program,
        _summary(lifted),
        "relaxation",
        conditions=(Condition("the objective and the constraints are convex in quadratic forms"),),
        bound_back=squared.back,
        write=lambda draft: written(draft, program),
    )


def _has_a_chance(layout: Layout) -> bool:
    """Whether real variables with no symmetry but their sign are worth lifting. `moments` takes the others later."""
    model = layout.model
    is_affine = model.rows.is_affine()
    kinks = model.graph.concatenate([model.parts(Kind.ABS), model.parts(Kind.MAX)]).inner()
    is_linear_kink = kinks.is_affine() & (kinks.terms().varying().counts > 0)
    cuts = int(np.sum(is_affine & ~model.equal) + np.sum(is_linear_kink))
    if np.sum(~is_affine) > MOST_CURVED:
        return cuts <= 1 and not layout.without_gauge().forms.has_linear_terms
    return cuts <= MOST_CUTS or (cuts <= MOST_CUTS_OF_A_BALL and bool(balls(model, layout.variables)))


def _convex_model(forms: Forms, lifted: Lifted) -> Model:
    """A sum of squares keeps its sign, which some rules need, though no row has to say so."""
    model = forms.outer.extended(lifted.entries).adding(lifted.corner, equal=True)
    return model.with_ranges_of(forms.outer.adding(-forms.values[forms.is_nonnegative]))


def _program(lifting: Lifting, branches: Branches | None) -> LiftedProgram | WorstBranch | str:
    """Or why the lifted problem is not convex."""
    branches = branches and branches.with_fractions(lifting.forms.extra)
    if branches and branches.is_one_ratio and lifting.convex.expressions.is_affine().all():
        model, scale = over_denominator(lifting.convex, branches.tops, branches.bottoms)
        lifting = replace(lifting, convex=model, scale=scale)
        branches = None
    relaxation = Relaxation.of(lifting.convex, lifting.forms, lifting.lifted)
    if isinstance(relaxation, str):
        return relaxation
    return WorstBranch(lifting, relaxation, branches) if branches else LiftedProgram(lifting, relaxation)


def _summary(lifted: Lifted) -> str:
    if not isinstance(lifted, Gram):
        return "the problem is convex in the variables' autocorrelation, from which a spectral factor gives them back"
    kind = "Hermitian" if lifted.factor.is_complex else "symmetric"
    where = f" on {counted(len(lifted.cliques), 'clique')}" if len(lifted.cliques) > 1 else ""
    matrix = f"a {kind} matrix of order {lifted.order}"
    return f"the problem is convex in the variables' products, {matrix} that must be semidefinite{where}"
