"""A model made ready for an engine."""

from dataclasses import replace

import numpy as np

from ...certificates.proof import Proof
from ...convexity.extremes import Extremes
from ...convexity.shared_sums import with_shared_sums_named
from ...errors import NoReformulation
from ...forms.whole import constant_sizes
from ...graph.model import Model
from ...graph.narrowing import narrow_ranges
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, simplify
from ...programs.contract import Context
from .cases import solve_every_case
from .incumbent import Incumbent
from .mixed_form import MixedForm
from .outcome import Outcome
from .scaling import far_origin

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
        self.origin = far_origin(low, high, model.integer, least_widths=1.0)
        self.shift = Substitution(x, x + self.origin) if self.origin.any() else simplify
        lower = np.where(is_solved, np.maximum(low, model.lower), model.lower) - self.origin
        upper = np.where(is_solved, np.minimum(high, model.upper), model.upper) - self.origin
        self.model = model.mapped(self.shift).edited(lower=lower, upper=upper)
        self.extremes = Extremes(self.model, context, ceiling)
        self.extremes.conditions = extremes.conditions
        self.supporting = self.extremes.supporting

    def search(self, objective: Nodes, context: Context, best: Incumbent) -> tuple[Outcome, Proof]:
        objective = self.shift(objective)
        ready = self._ready(objective)
        conic = ready.program.conic
        if len(conic.cones.psd):
            x, every_case = solve_every_case(ready.program, context)
            return replace(ready, x=x), every_case
        has_pairs = len(ready.program.exclusive) > 0
        is_linear = conic.cones.is_polyhedral and not (has_pairs and conic.P.nnz)
        is_conclusive = is_linear or self._has_finite_curves()
        has_point = best.cost < np.inf
        if has_pairs and has_point and not is_conclusive:
            raise NoReformulation("An exact search needs finite ranges for the variables in curved terms; add limits.")
        counts_from = -np.inf
        if has_pairs and self.extremes.highest(-objective)[0] == np.inf:
            objective, counts_from = _with_a_floor(objective, best)
            ready = self._ready(objective)
        # A first point may well give the ranges that are missing, so the search for one is brief.
        x, bound = ready.program.search(context, best, is_brief=not has_point and (has_pairs or not is_conclusive))
        counts = is_conclusive and bound.value >= counts_from
        return replace(ready, x=x), bound if counts else replace(bound, value=-np.inf)

    def _ready(self, objective: Nodes) -> Outcome:
        form = MixedForm(self.model, self.extremes.highest)
        program = form.program(objective, self.sizes)
        if isinstance(program, str):
            raise NoReformulation(f"An exact search needs finite ranges: {program}")
        origin = np.pad(self.origin, (0, len(program.origin) - len(self.origin)))
        program = replace(program, row_sizes=program.sizes_at(origin))
        return Outcome(program, self.origin[: self._width], bool(self.model.integer.all()), *form.clearances)

    def _has_finite_curves(self) -> bool:
        """Along a curve with no end, an engine stops where the slope gets small."""
        model = self.model
        atoms = model.rows.at(model.expressions.terms().node)
        curved = [atoms[~atoms.is_affine()], *(cone.arguments for cone in model.memberships)]
        below = model.graph.below(np.concatenate([nodes.ids for nodes in curved]))
        variables = model.variables[np.isin(model.variables.ids, below)]
        is_open = np.isinf(model.ranges.of(variables)).any(axis=0)
        if is_open.any():  # passing limits down through the curves is far quicker than a solve for each end
            is_open = np.isinf(narrow_ranges(model, self.extremes.ceiling).of(variables)).any(axis=0)
        return bool(np.isfinite(self.extremes.of(variables[is_open])).all())


def _with_a_floor(cost: Nodes, best: Incumbent) -> tuple[Nodes, float]:
    """SCIP goes wrong on SOS1 pairs where a relaxation is unbounded. So: a cost with a floor, and what bounds count."""
    if best.cost == np.inf:
        return cost * 0.0, np.inf  # only "infeasible"
    floor = best.cost - (best.size or 1.0)
    return cost.apply(Kind.MAX, cost * 0.0 + floor), (floor + best.cost) / 2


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
