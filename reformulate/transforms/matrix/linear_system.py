"""A variable that a semidefinite linear system determines, as a truss's displacements are."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.sum import Sum

from ...arrays import Array
from ...certificates.rounding import is_rounding
from ...certificates.walking import replaced, walk
from ...graph.dependence import involves
from ...graph.expanding import expand
from ...graph.model import Model
from ...writing.derived import Computed, standalone
from ...writing.trees import Part, Tree, constant, shaped, times, total
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import nonlinear_equality
from .algebra import Algebra
from .lifts import are_tight, constraints_of
from .needs import real_trees
from .restating import Restatement
from .stiffness import LoadCase, System, with_zeros

_NO_SYSTEM = Refusal("the nonlinear equalities are not K(a) u == f, with K affine in a nonnegative a and u free")


@transform(Cost.REWRITE, needs=[nonlinear_equality, real_trees])
def linear_system(model: Model) -> Step | Refusal:
    """K(a) u == f goes, with u, where K(a) is a sum of semidefinite matrices times nonnegative variables, and u
    appears elsewhere only as f'u.

    With K(a) = R diag(s) R', f'u is the least of Σ q² / s over the forces q with R q == f, even where K(a) is
    singular. That is convex in q and s together. Exact where a smaller f'u never does harm.
    """
    system = System.of(model)
    if system is None:
        return _NO_SYSTEM
    cases = list(system.load_cases())
    if not all(cases):
        return Refusal("the matrix of the linear system is not a sum of symmetric semidefinite terms")
    loaded = [case for case in cases if case is not None and case.load.any()]
    parts = _with_compliances(system, loaded)
    if parts is None or not loaded:
        name = system.unknowns[0].name()
        return Refusal(f"{name} appears in another way than in its product with the right side", near=True)

    lifts = [case.lift() for case in loaded]
    added = [variable for case in loaded for variable in (case.forces, case.compliance)]
    restated = Restatement(model, [*parts, *constraints_of(lifts)], added, _meanings(system, loaded))
    summary = f"the linear system gives way to forces of least energy, for {counted(len(loaded), 'load')}"
    is_exact = system.is_whole and are_tight(restated.statement, lifts)
    step = restated.step(summary, is_exact, "its matrix is a sum of semidefinite terms")
    # Only a cone takes q² / s for 0 where both are 0.
    least, _ = model.ranges.of(model.variables.at(np.unique(system.design)))
    return step if np.all(least > 0) else replace(step, then=("respell",))


def _with_compliances(system: System, cases: list[LoadCase]) -> list[Part] | None:
    """The objective and the other constraints, with each f'u as a variable. None if u appears in another way."""
    algebra = Algebra(system.model.statement)
    unknown = {each.id for each in system.unknowns}
    objective, *constraints = algebra.parts
    parts = [objective, *(each for origin, each in enumerate(constraints) if origin not in system.origins)]
    standins: dict[int, Tree | None] = {}

    def below(node: Part) -> list[Tree]:
        held = algebra.variables(node)
        if id(node) not in standins:
            standins[id(node)] = None
            if isinstance(node, cp.Expression) and held and held <= unknown:
                standins[id(node)] = _in_compliances(algebra, node, system, cases)
            elif isinstance(node, cp.Expression) and held & unknown and node.size == 1:
                standins[id(node)] = _as_energy(algebra, node, system, cases)
        return node.args if held & unknown and standins[id(node)] is None else []

    seen: dict[int, Part] = {}
    for node in walk(parts, seen, below):
        seen[id(node)] = node
    parts = replaced(parts, {key: tree for key, tree in standins.items() if tree is not None})
    if any(algebra.variables(part) & unknown for part in parts):
        return None
    return [part for part in parts if not _only_pinned(algebra, part)]


def _only_pinned(algebra: Algebra, part: Part) -> bool:
    """Whether it has become 0 == 0."""
    return isinstance(part, cp.Constraint) and not algebra.variables(part) and all(arg.is_zero() for arg in part.args)


def _in_compliances(algebra: Algebra, tree: Tree, system: System, cases: list[LoadCase]) -> Tree | None:
    nodes = algebra.nodes(tree).reshape(-1)
    if not nodes.is_affine().all():
        return None
    variables = algebra.reader.variables
    u = variables.graph.concatenate([algebra.nodes(each) for each in system.unknowns])
    A, offset = nodes.affine(variables)
    slopes = A[:, np.searchsorted(variables.ids, u.ids[system.loose])].toarray()
    explained = np.zeros(slopes.shape)
    addends = [constant(offset.reshape(tree.shape))] if offset.any() else []
    for case in cases:
        pivot = np.abs(case.load).argmax()
        weights = slopes[:, case.places[pivot]] / case.load[pivot]
        explained[:, case.places] = np.outer(weights, case.load)
        if weights.any():
            addends.append(times(constant(weights.reshape(tree.shape)), case.compliance))
    return shaped(total(addends), tree.shape) if is_rounding(slopes - explained, np.abs(slopes)).all() else None


def _as_energy(algebra: Algebra, tree: Tree, system: System, cases: list[LoadCase]) -> Tree | None:
    """u' K u is f'u too, for the case that has all of the tree's unknowns."""
    if not (type(tree) is MulExpression or isinstance(tree, Sum)) or tree.is_affine():
        return None
    u = algebra.reader.graph.concatenate([algebra.nodes(each) for each in system.unknowns])
    typed = with_zeros(algebra.nodes(tree).reshape(1), u.without(u[system.loose]))
    for case in cases:
        own = u[system.loose[case.places]]
        if involves(typed, own).all():
            stretches = own.combined(case.R.value.T)
            energy = (algebra.nodes(case.s) * stretches**2).reduce().reshape(1)
            ours, theirs = (expand(each).terms() for each in (energy, typed))
            if np.array_equal(ours.node, theirs.node):
                ratio = np.median(theirs.weight / ours.weight)
                expected = ratio * ours.weight
                if is_rounding(theirs.weight - expected, np.abs(theirs.weight) + np.abs(expected)).all():
                    return shaped(times(constant(ratio), case.compliance), tree.shape)
    return None


def _meanings(system: System, cases: list[LoadCase]) -> dict[cp.Variable, Tree]:
    """An unknown that bears no load is zero."""
    pieces = [Computed(displacements, case.load.shape, case.R, case.s, case.load) for case in cases]
    places = np.concatenate([case.places for case in cases])
    ends = np.cumsum([each.size for each in system.unknowns])
    source = np.full(ends[-1], len(places))
    source[system.loose[places]] = np.arange(len(places))
    if len(places) < len(source):
        pieces.append(cp.Constant(np.zeros(1)))
    stacked = cp.hstack(pieces) if len(pieces) > 1 else pieces[0]
    meanings = {}
    for variable, own in zip(system.unknowns, np.split(source, ends)):
        is_whole = np.array_equal(own, np.arange(stacked.size))
        meanings[variable] = shaped(stacked if is_whole else stacked[own], variable.shape)
    return meanings


@standalone
def displacements(R: Array, s: Array, load: Array) -> Array:
    """A u with R diag(s) R' u == load."""
    stiffness = (R * s) @ R.T
    try:
        return np.linalg.solve(stiffness, load)
    except np.linalg.LinAlgError:
        return np.linalg.lstsq(stiffness, load)[0]
