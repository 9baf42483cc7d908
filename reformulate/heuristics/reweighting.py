"""Reweighted convex problems, for concave penalties and other nonconvex terms over a convex set."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, largest
from ..convexity.conic_form import ConicForm
from ..convexity.epigraph import is_convex
from ..convexity.extremes import convex_terms
from ..forms.counts import zero_sets
from ..graph.model import Model
from ..graph.nodes import Kind
from ..graph.normal import Substitution, simplify
from ..graph.values import Values
from ..programs.attempts import solutions
from ..programs.contract import Context

ROUNDS = 30


class Reweighting:
    """The convex terms stay. The rest is made linear in the variables and in its innermost absolute values and norms.

    The conic program is compiled once: only its linear cost changes from round to round.
    """

    def __init__(self, model: Model, context: Context) -> None:
        self.model, self.context, graph = model, context, model.graph
        convex, rest = convex_terms(model.objective, model)
        parts = rest.at(graph.below(simplify(rest).ids))
        counts = parts[parts.kind == Kind.NONZERO]
        if len(counts) and (zeros := zero_sets(counts.inner())) is not None:
            # A count is the limit of small powers, and a small power's slopes serve as its weights.
            sizes = rest.at(zeros.node).apply(Kind.ABS).totals(zeros.row, zeros.size)
            rest = Substitution(counts, sizes**0.1)(rest)
            parts = rest.at(graph.below(rest.ids))
        powers = parts.children()
        kinks = parts[(parts.kind == Kind.ABS) | (parts.kind == Kind.PRODUCT) & (powers.total(powers.weight) == 0.5)]
        self.kinks = kinks[is_convex(kinks, model.ranges)]
        standins = graph.variables(len(self.kinks))
        self.inputs, self.rest = (
            graph.concatenate([model.variables, standins]),
            Substitution(self.kinks, standins)(rest),
        )
        form = ConicForm(model)
        bounds = form.upper(self.kinks)
        built = form.obstacle() or form.minimise(convex)
        self.is_usable = not isinstance(built, str)
        if not isinstance(built, str):
            self.conic, self.columns = (
                built[0],
                graph.concatenate([model.variables, bounds]).affine(built[1].columns)[0],
            )

    def __call__(self, start: Array, is_free: Array) -> Array:
        x, cost, n = start, np.inf, len(start)
        for count in range(ROUNDS):
            sizes = self.model.at(self.kinks, x).value
            blur = (np.median(sizes[sizes > 0]) if count == 0 and sizes.any() else largest(sizes) or 1) * max(
                0.1 * 0.4**count, 1e-6
            )
            slope = np.nan_to_num(Values(self.rest, self.inputs, np.append(x, sizes + blur)).gradient())
            slope[n:] = np.maximum(slope[n:], 0)
            found = next(solutions(replace(self.conic, q=self.conic.q + slope @ self.columns), self.context), None)
            if found is None or found.hint != "solved":
                break
            # A term that is not concave is not above its tangent, so the step may have to be cut short.
            steps = [x + share * (found.x[:n] - x) for share in ((1, 0.5, 0.2, 0.05) if count else (1,))]
            costs = [
                np.nan_to_num(self.model.at(self.model.objective, _cleaned(step)).value.item(), nan=np.inf)
                for step in steps
            ]
            moved, best = largest(steps[0] - x), int(np.argmin(costs)) if min(costs) < cost else 0
            if count > 4 and min(costs) >= cost - 1e-9 * abs(cost):
                break
            x, cost = steps[best], costs[best]
            if moved <= 1e-8 * largest(x) or self.context.remaining <= 0:
                break
        return x


def _cleaned(x: Array) -> Array:
    return np.where(np.abs(x) > 1e-8 * largest(x), x, 0)
