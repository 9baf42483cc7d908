"""The lifted problem as CVXPY trees, with F drawn from its solution."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from ...certificates.proof import Increasing
from ...errors import NoReformulation
from ...graph.model import Model
from ...graph.nodes import ZERO
from ...graph.normal import Substitution
from ...programs.contract import Context
from ...writing.convex_writer import ConvexWriter, NotConvex
from ...writing.derived import Computed
from ...writing.draft import Draft
from ...writing.replacing import named
from ...writing.scope import Scope
from ...writing.trees import Tree, shaped
from ...writing.writer import Writer, as_entries
from .gram import Gram
from .program import LiftedProgram, Lifting, WorstBranch
from .recovery import joined_factor, leading_columns, spectral_factor
from .relaxation import Relaxation
from .solving import attempts_at
from .spectrum import Spectrum

LARGEST_WRITTEN = 600  # rows of X
LARGEST_WHOLE = 30  # Up to so many, one cone reads better than one for each clique, and gives the same value.


def written(draft: Draft, program: LiftedProgram | WorstBranch) -> Draft:
    draft.require_numbers()
    scope = draft.scope
    lifting = program.lifting
    relaxation, back = _final(program)
    lifted = relaxation.lifted
    scale: Tree | None = None
    if len(lifting.scale):
        scale = scope.declare(cp.Variable(name="scale", nonneg=True), lifting.scale)
    if scale is not None and len(lifting.kept):
        scope.declare(cp.Variable(len(lifting.kept), name="others_scaled"), lifting.kept)
    if isinstance(lifted, Gram):
        cones, F = _matrix(scope, lifted, scale)
    else:
        assert isinstance(lifted, Spectrum)
        cones, F = _autocorrelation(scope, lifted, scale)

    linear = Substitution(lifting.forms.values, lifted.entries.combined(lifted.coefficients))
    model = relaxation.model.mapped(linear).normal
    model = model.with_ranges_of(model.adding(-linear(lifting.forms.values[lifting.forms.is_nonnegative])))
    writer = ConvexWriter(scope, model.ranges)
    writer.declare(model.variables.without(lifting.forms.values), "worst")
    objective = writer.expression(model.objective * draft.users_sign, draft.users_sign)
    constraints = (*cones, *_constraints(writer, model), *writer.added)
    draft = _drawn_from(draft, lifting, F, scale).with_cost(draft.users_sign, objective, back)
    return replace(draft, constraints=constraints)


def _final(program: LiftedProgram | WorstBranch) -> tuple[Relaxation, tuple[Increasing, ...]]:
    """A spectrum's frequencies and a ratio's level are those that a solve ends with."""
    back = program.lifting.squared.back
    if isinstance(program, WorstBranch):
        test = program.last_test(Context())
        if test is None:
            raise NotConvex
        return test.relaxation, back
    if isinstance(program.lifting.lifted, Spectrum):
        return attempts_at(program.relaxation, Context())[0], back
    return program.relaxation, back


def _matrix(scope: Scope, gram: Gram, scale: Tree | None) -> tuple[list[cp.Constraint], Tree]:
    """Declares X. Returns what keeps it semidefinite, and its factor."""
    if gram.order > LARGEST_WRITTEN:
        raise NoReformulation(f"The semidefinite program is not written past {LARGEST_WRITTEN} rows.")
    factor = gram.factor
    is_complex = factor.is_complex
    shape = gram.order, gram.order
    X = cp.Variable(shape, name="gram", hermitian=is_complex, symmetric=not is_complex)
    parts = np.full((2, *shape), ZERO)
    parts[gram.keys % 2, *factor.rows_of_entries(gram.keys)] = gram.entries.ids
    scope.bind(cp.real(X) if is_complex else X, gram.entries.at(np.maximum(parts[0], parts[0].T)))
    if is_complex:
        scope.bind(cp.imag(X), gram.entries.at(parts[1]))
    cones = (
        [X >> 0]
        if len(gram.cliques) == 1 or gram.order <= LARGEST_WHOLE
        else [X[each][:, each] >> 0 for each in gram.cliques]
    )
    cliques = named(1.0 * gram.membership, "cliques")
    V = Computed(
        joined_factor,
        (gram.order, max(map(len, gram.cliques))),
        X if scale is None else X / scale,
        cliques,
        is_complex=is_complex,
    )
    F = Computed(leading_columns, factor.place.shape[:2], V, factor.height, factor.columns, is_complex=is_complex)
    return cones, F[:, 0] if factor.columns == 1 else F


def _autocorrelation(scope: Scope, spectrum: Spectrum, scale: Tree | None) -> tuple[list[cp.Constraint], Tree]:
    r = scope.declare(cp.Variable(len(spectrum.entries), name="autocorrelation"), spectrum.entries)
    return [named(spectrum.waves, "waves") @ r >= 0], Computed(
        spectral_factor, r.shape, r if scale is None else r / scale
    )


def _constraints(writer: ConvexWriter, model: Model) -> list[cp.Constraint]:
    constraints = writer.constraints(model.rows[model.equal], True) + writer.constraints(
        model.rows[~model.equal], False
    )
    return constraints + [writer.applied(cone.call, cone.arguments) for cone in model.memberships]


def _drawn_from(draft: Draft, lifting: Lifting, F: Tree, scale: Tree | None) -> Draft:
    """The draft with each variable that was lifted or scaled standing for its value."""
    scope = draft.scope
    meaning = Substitution(lifting.layout.variables, lifting.layout.meaning)
    entries = {variable: meaning(scope.read(variable)) for variable in draft.variables}
    if scale is not None and len(lifting.kept):
        scope.bind(shaped(Writer(scope).expression(lifting.kept), (len(lifting.kept),)) / scale, lifting.kept)
    parts = lifting.forms.lifted[lifting.lifted.factor.place]
    if lifting.lifted.factor.is_complex:
        scope.bind(cp.imag(F), parts[..., 1])
    scope.bind(cp.real(F) if F.is_complex() else F, parts[..., 0])
    write = Writer(scope).expression
    trees = {variable: as_entries(nodes, variable.shape, write) for variable, nodes in entries.items()}
    return draft.with_meanings({variable: tree for variable, tree in trees.items() if tree is not variable})
