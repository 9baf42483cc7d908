"""Reweighted convex problems, for concave penalties and other nonconvex terms over a convex set."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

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
from ..programs.contract import Context
from .splitting import Splitting
from .working_set import WorkingSet

MOST_ROUNDS = 30
LEAST_ROUNDS = 5  # while the blur is large, a round that gains nothing is no reason to stop
# A term that is not concave is not above its tangent, so a step may have to be cut short.
STEP_SHARES = (1, 0.5, 0.2, 0.05)
FIRST_BLUR = 0.1
WIDE_BLUR = 1.0
SAME = 1e-6  # costs this close, as a share, belong to one point
MOST_BLOCKS = 6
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
    program: WorkingSet
    columns: Sparse  # the inputs in the conic program's columns
    splitting: Splitting | None  # a faster way to the same minimisers
    blocks: list[Array]  # masks of the variables that can move without the others
    _restarted: list[float] = field(default_factory=list)  # the costs of the points that a restart has left from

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
        sizes = _sizes_of_variables(model)
        above_sizes = form.upper(sizes)
        built = form.obstacle() or form.minimise(convex)
        if isinstance(built, str):
            return None
        conic, layout = built
        columns, _ = graph.concatenate([model.variables, above_kinks]).affine(layout.columns)
        entries, _ = sizes.inner().affine(layout.columns)
        epigraphs, _ = above_sizes.affine(layout.columns)
        is_paired = (np.diff(epigraphs.indptr) == 1) & (np.diff((entries + epigraphs).indptr) == 2)
        program = WorkingSet(conic, entries[is_paired].indices, epigraphs[is_paired].indices, context)
        splitting = Splitting.of(model, convex, kinks, context)
        blocks = _blocks(conic, len(model.variables))
        return cls(model, context, kinks, inputs, rest, program, columns, splitting, blocks)

    def __call__(self, start: Array, is_free: Array) -> Array:
        """A steep penalty keeps out entries that would pay at full size, so each new solution gets a wider blur."""
        x = self._descended(start, FIRST_BLUR)
        while len(self.kinks) and self.context.remaining > 0:
            cost = self._cost(x)
            if not np.isfinite(cost) or np.isclose(cost, self._restarted, rtol=SAME, atol=0).any():
                break
            self._restarted.append(cost)
            is_zero = np.isclose(self._cost(0 * x), cost, rtol=SAME, atol=0)
            # Zero has no size to blur by, but a first round without the penalties finds one.
            restarted = self._descended(0 * x, np.inf) if is_zero else self._descended(x, WIDE_BLUR)
            if not self._cost(restarted) < cost - SAME * abs(cost):
                break
            x = restarted
        return x

    def _descended(self, start: Array, first_blur: float) -> Array:
        x = start
        cost = np.inf
        for rounds in range(MOST_ROUNDS):
            blur = max(FIRST_BLUR * 0.4**rounds, 1e-6) if rounds else first_blur
            is_rough = rounds == 0 and bool(x.any() or np.isinf(blur))
            target = self._minimiser(self._weights(x, blur, rounds), x, rounds, is_rough)
            if target is None:
                break
            trials = self._trials(x, target) if rounds else [target]  # the start may not be feasible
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

    def _trials(self, x: Array, target: Array) -> list[Array]:
        """Where a product joins two blocks, each one's target is best only while the other stays."""
        shortened = [x + share * (target - x) for share in STEP_SHARES]
        return shortened + [np.where(block, target, x) for block in self.blocks]

    def _weights(self, x: Array, blur: float, rounds: int) -> Array:
        """The slopes of the rest. They are taken away from the kinks, by a share `blur` of those kinks' size."""
        if np.isinf(blur):
            return np.zeros(len(self.inputs))
        sizes = self.model.at(self.kinks, x).value
        is_clear = sizes > 1e-7 * largest(sizes)
        typical = np.median(sizes[is_clear]) if rounds == 0 and sizes.any() else largest(sizes)
        blur *= typical or 1
        weights = np.nan_to_num(Values(self.rest, self.inputs, np.append(x, sizes + blur)).gradient())
        weights[len(x) :] = np.maximum(weights[len(x) :], 0)  # a kink with a negative weight is not convex
        return weights

    def _minimiser(self, weights: Array, guess: Array, rounds: int, is_rough: bool) -> Array | None:
        if self.splitting:
            accuracy = max(1e-3 * 0.1**rounds, 1e-10)  # the first rounds only show the way
            x = self.splitting.minimiser(weights[: len(guess)], weights[len(guess) :], accuracy)
            if x is not None:
                return x
        found = self.program.minimiser(self.program.conic.q + weights @ self.columns, guess, is_rough)
        return None if found is None else found[: len(guess)]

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


def _blocks(conic: Conic, variables: int) -> list[Array]:
    """The sets of variables that no cone links, if there are a few."""
    rows = np.arange(len(conic.b))
    in_cone = sp.csr_array((np.ones(len(rows)), (conic.cones.owner, rows)), (len(rows), len(rows)))
    links = in_cone @ abs(conic.A)
    _, labels = connected_components(sp.block_array([[None, links.T], [links, None]]), directed=False)
    distinct = np.unique(labels[:variables])
    return [labels[:variables] == label for label in distinct] if 1 < len(distinct) <= MOST_BLOCKS else []


def _sizes_of_variables(model: Model) -> Nodes:
    sizes = model.parts(Kind.ABS)
    return sizes[sizes.inner().kind == Kind.VARIABLE]


def _convex_kinks(parts: Nodes, model: Model) -> Nodes:
    powers = parts.children()
    is_root = (parts.kind == Kind.PRODUCT) & (powers.total(powers.weight) == 0.5)
    kinks = parts[(parts.kind == Kind.ABS) | is_root]
    return kinks[is_convex(kinks, model.ranges)]
