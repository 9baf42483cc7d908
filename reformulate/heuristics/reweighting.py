"""Reweighted convex problems, for concave penalties and other nonconvex terms over a convex set."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, Sparse, largest
from ..certificates.conic import Conic
from ..convexity.conic_form import ConicForm
from ..convexity.epigraph import is_convex
from ..convexity.extremes import convex_terms
from ..forms.counts import zero_sets
from ..graph.model import Model
from ..graph.nodes import Kind, Nodes
from ..graph.normal import Substitution, simplify
from ..graph.values import Values
from ..programs.attempts import solutions
from ..programs.contract import Context

MOST_ROUNDS = 30
LEAST_ROUNDS = 5  # while the blur is large, a round that gains nothing is no reason to stop
# A term that is not concave is not above its tangent, so a step may have to be cut short.
STEP_SHARES = (1, 0.5, 0.2, 0.05)
# A count is the limit of small powers, and a small power's slopes serve as its weights.
COUNT_POWER = 0.1


@dataclass(frozen=True, eq=False)
class Reweighting:
    """The convex terms stay. The rest is made linear in the variables and in its innermost absolute values and norms.

    The conic program is compiled once: only its linear cost changes from round to round.
    """

    model: Model
    context: Context
    kinks: Nodes  # those absolute values and norms
    inputs: Nodes  # the variables, and then one that stands for each kink
    rest: Nodes  # in the inputs
    conic: Conic
    columns: Sparse  # the inputs in the conic program's columns

    @classmethod
    def of(cls, model: Model, context: Context) -> "Reweighting | None":
        """None if the constraints are not convex."""
        graph = model.graph
        convex, rest = convex_terms(model.objective, model)
        rest, parts = _with_powers_for_counts(rest)
        kinks = _convex_kinks(parts, model)
        standins = graph.variables(len(kinks))
        inputs = graph.concatenate([model.variables, standins])
        rest = Substitution(kinks, standins)(rest)

        form = ConicForm(model)
        above_kinks = form.upper(kinks)
        built = form.obstacle() or form.minimise(convex)
        if isinstance(built, str):
            return None
        conic, layout = built
        columns, _ = graph.concatenate([model.variables, above_kinks]).affine(layout.columns)
        return cls(model, context, kinks, inputs, rest, conic, columns)

    def __call__(self, start: Array, is_free: Array) -> Array:
        x = start
        cost = np.inf
        for rounds in range(MOST_ROUNDS):
            target = self._minimiser(self._weights(x, rounds))
            if target is None:
                break
            shares = STEP_SHARES if rounds else STEP_SHARES[:1]
            trials = [x + share * (target - x) for share in shares]
            costs = [self._cost(trial) for trial in trials]
            if rounds >= LEAST_ROUNDS and min(costs) >= cost - 1e-9 * abs(cost):
                break
            full_step = largest(trials[0] - x)
            chosen = int(np.argmin(costs)) if min(costs) < cost else 0
            x = trials[chosen]
            cost = costs[chosen]
            if full_step <= 1e-8 * largest(x) or self.context.remaining <= 0:
                break
        return x

    def _weights(self, x: Array, rounds: int) -> Array:
        """The slopes of the rest. They are taken a little away from the kinks, by a blur that shrinks each round."""
        sizes = self.model.at(self.kinks, x).value
        typical = np.median(sizes[sizes > 0]) if rounds == 0 and sizes.any() else largest(sizes)
        blur = (typical or 1) * max(0.1 * 0.4**rounds, 1e-6)
        weights = np.nan_to_num(Values(self.rest, self.inputs, np.append(x, sizes + blur)).gradient())
        weights[len(x) :] = np.maximum(weights[len(x) :], 0)  # a kink with a negative weight is not convex
        return weights

    def _minimiser(self, weights: Array) -> Array | None:
        conic = replace(self.conic, q=self.conic.q + weights @ self.columns)
        found = next(solutions(conic, self.context), None)
        if found is None or found.hint != "solved":
            return None
        return found.x[: len(self.model.variables)]

    def _cost(self, x: Array) -> float:
        """Without the solver's noise, which a count would charge for."""
        cleaned = np.where(np.abs(x) > 1e-8 * largest(x), x, 0)
        return np.nan_to_num(self.model.at(self.model.objective, cleaned).value.item(), nan=np.inf)


def _with_powers_for_counts(cost: Nodes) -> tuple[Nodes, Nodes]:
    """The cost with a small power in place of each count, and the nodes under it."""
    graph = cost.graph
    parts = cost.at(graph.below(simplify(cost).ids))
    counts = parts[parts.kind == Kind.NONZERO]
    zeros = zero_sets(counts.inner()) if len(counts) else None
    if zeros is None:
        return cost, parts
    sizes = cost.at(zeros.node).apply(Kind.ABS).totals(zeros.row, zeros.size)
    cost = Substitution(counts, sizes**COUNT_POWER)(cost)
    return cost, cost.at(graph.below(cost.ids))


def _convex_kinks(parts: Nodes, model: Model) -> Nodes:
    powers = parts.children()
    is_root = (parts.kind == Kind.PRODUCT) & (powers.total(powers.weight) == 0.5)
    kinks = parts[(parts.kind == Kind.ABS) | is_root]
    return kinks[is_convex(kinks, model.ranges)]
