"""A model made ready for an engine, and the way back for the engine's points."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ...arrays import Array
from ...certificates.duals import Farkas
from ...certificates.proof import Proof
from ...convexity.extremes import Extremes
from ...convexity.shared_sums import with_shared_sums_named
from ...errors import NoReformulation
from ...forms.whole import constant_sizes
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, simplify
from ...programs.conic import findings
from ...programs.contract import Context, Finding
from .cases import solve_every_case
from .incumbent import Incumbent
from .mixed_form import MixedForm
from .proof import EngineBound

MOST_SOLVED = 50  # variables whose ranges are solved for although no big-M of the form's own needs them


class SearchForm:
    """The mixed-integer form for the points below a ceiling.

    It counts from an origin near those points, since multiplying out (m - 1e9) (n - 1e9) would leave only rounding.
    The ranges of free variables are solved for; if `is_thorough`, those of the others too, which shrinks typed big-Ms.
    """

    def __init__(self, model: Model, context: Context, ceiling: float, is_thorough: bool = False) -> None:
        self._width = len(model.variables)
        model = _with_short_rows(model)
        self.sizes = np.maximum(constant_sizes(model.rows) - np.abs(model.rows.offset()), 0)
        model = model.normal
        x = model.variables
        extremes = Extremes(model, context, ceiling)
        low, high = extremes.model.ranges.of(x)
        is_solved = (high - low > model.integer) if is_thorough else np.isinf(low) & np.isinf(high)
        if is_solved.sum() <= MOST_SOLVED:
            low[is_solved], high[is_solved] = extremes.of(x[is_solved], is_thorough)
        self.origin = _origin(low, high, model.integer)
        self.shift = Substitution(x, x + self.origin) if self.origin.any() else simplify
        lower = np.where(is_solved, np.maximum(low, model.lower), model.lower) - self.origin
        upper = np.where(is_solved, np.minimum(high, model.upper), model.upper) - self.origin
        self.model = model.mapped(self.shift).edited(lower=lower, upper=upper)
        self.extremes = Extremes(self.model, context, ceiling)
        self.extremes.conditions = extremes.conditions
        self.supporting = self.extremes.supporting

    def search(self, objective: Nodes, context: Context, best: Incumbent) -> tuple[Array | None, Proof]:
        objective = self.shift(objective)
        self._build(objective)
        if len(self.program.conic.cones.psd):
            return solve_every_case(self.program, context)
        if len(self.program.exclusive):
            return self._search_with_pairs(objective, context, best)
        is_conclusive = self.program.conic.cones.is_polyhedral or self._has_finite_curves()
        x, bound = self.program.search(context, best, is_brief=not is_conclusive and best.cost == np.inf)
        return x, bound if is_conclusive else replace(bound, value=-np.inf)

    def _build(self, objective: Nodes) -> None:
        form = MixedForm(self.model, self.extremes.highest)
        program = form.program(objective, self.sizes)
        if isinstance(program, str):
            raise NoReformulation(f"An exact search needs finite ranges: {program}")
        self._wide, self._narrow = form.clearances
        origin = np.pad(self.origin, (0, len(program.origin) - len(self.origin)))
        self.program = replace(program, row_sizes=program.sizes_at(origin))

    def _search_with_pairs(
        self, objective: Nodes, context: Context, best: Incumbent
    ) -> tuple[Array | None, EngineBound]:
        """A first point may well give the ranges for big-Ms, which are faster, so that search is brief.

        SCIP goes wrong where a relaxation is unbounded. So a cost without a floor gets one, down to which it counts.
        """
        has_point = best.cost < np.inf
        conic = self.program.conic
        is_conclusive = (conic.cones.is_polyhedral and not conic.P.nnz) or self._has_finite_curves()
        if has_point and not is_conclusive:
            raise NoReformulation("An exact search needs finite ranges for the variables in curved terms; add limits.")
        floor = -np.inf
        if self.extremes.highest(-objective)[0] == np.inf:
            floor = best.cost - (best.size or 1.0) if has_point else 0.0
            self._build(objective.apply(Kind.MAX, objective * 0.0 + floor) if has_point else objective * 0.0)
        x, bound = self.program.search(context, best, is_brief=not has_point)
        is_above_floor = (
            bound.value > (floor + best.cost) / 2 if has_point else floor == -np.inf or bound.value == np.inf
        )
        return x, bound if is_conclusive and is_above_floor else replace(bound, value=-np.inf)

    def _has_finite_curves(self) -> bool:
        """Along a curve with no end, an engine stops where the slope gets small."""
        model = self.model
        atoms = model.rows.at(model.expressions.terms().node)
        curved = [atoms[~atoms.is_affine()], *(cone.arguments for cone in model.memberships)]
        below = model.graph.below(np.concatenate([nodes.ids for nodes in curved]))
        variables = model.variables[np.isin(model.variables.ids, below)]
        return bool(np.isfinite(self.extremes.of(variables)).all())

    def refutations(self, context: Context) -> Iterator[Finding]:
        """Proofs that even the continuous relaxation has no point."""
        for found in islice(findings(self.program.conic, context), 1):
            if isinstance(found.proof, Farkas):
                yield Finding(proof=self.supporting(found.proof))

    def points(self, x: Array | None, context: Context) -> Iterator[Array]:
        """The engine's point, and then one near it in case the engine had only a relaxation."""
        if x is None:
            return
        x = self._rounded(x)
        yield from self._versions(x, context)
        if len(self.program.conic.cones.psd):  # what follows takes an engine
            return
        yield from self._clear_of_jumps(x, context)
        has_big_ms = not len(self.program.exclusive)
        near = self.program.search_near(x, context) if has_big_ms and context.remaining > 0 else None
        if near is not None:
            yield from self._versions(self._rounded(near), context)

    def _clear_of_jumps(self, x: Array, context: Context) -> Iterator[Array]:
        """The engine's point may lie on the wrong side of a jump. Its integers may even need it to."""
        yield from self._nudged(x, context)
        if self._wide.any() and context.remaining > 0:
            y, _ = self.program.tightened_by(self._wide).search(context, Incumbent())
            if y is not None:
                yield self._back(y)
                yield from self._nudged(self._rounded(y), context)

    def _nudged(self, x: Array, context: Context) -> Iterator[Array]:
        if self._narrow.any():
            yield from map(self._back, self.program.tightened_by(self._narrow).polished(x, _with_overtime(context)))

    def _back(self, x: Array) -> Array:
        return (self.origin + self._rounded(x)[: len(self.origin)])[: self._width]

    def _rounded(self, x: Array) -> Array:
        return np.where(self.program.integer, np.round(x), x)

    def _versions(self, x: Array, context: Context) -> Iterator[Array]:
        """An engine's point is good to its own tolerance, so the continuous part is solved again, even if late.

        Should that fail, the point comes once more, to be repaired.
        """
        yield self._back(x)
        if not self.model.integer.all():
            yield from map(self._back, self.program.polished(x, _with_overtime(context)))
        yield self._back(x)


def _with_overtime(context: Context) -> Context:
    return replace(context, deadline=context.deadline + 1)


def _with_short_rows(model: Model) -> Model:
    """With a variable for each long sum that the linear rows share. The limits keep what those rows imply."""
    is_linear = model.rows.is_affine()
    nothing = model.rows[:0]
    linear = model.keeping(is_linear).edited(objective=nothing, memberships=(), domains=nothing, partial_atoms=nothing)
    named = with_shared_sums_named(linear)
    if named is linear:
        return model
    size = len(model.variables)
    low, high = model.ranges.of(model.variables)
    return named.adding(model.rows[~is_linear], model.equal[~is_linear], model.origin[~is_linear]).edited(
        objective=model.objective,
        memberships=model.memberships,
        domains=model.domains,
        partial_atoms=model.partial_atoms,
        lower=np.append(low, named.lower[size:]),
        upper=np.append(high, named.upper[size:]),
    )


def _origin(low: Array, high: Array, integer: Array) -> Array:
    """Each range's end nearest to zero, where that is further from zero than the range is wide."""
    nearest = np.clip(0, low, high)
    nearest = np.where(integer, np.round(nearest), nearest)
    is_far = np.abs(nearest) > np.maximum(high - low, integer)
    return np.where(is_far, nearest, 0.0)
