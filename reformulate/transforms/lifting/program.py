"""Solves the lifted problem, and offers the points that its solution stands for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import numpy as np

from ...arrays import Array
from ...certificates.proof import Proof
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...heuristics.repair import restored
from ...programs.contract import Context, Finding, SelfSolving
from ...programs.solution import Iterate
from .branches import Branches
from .forms import Forms
from .gram import Gram, Lifted
from .layout import Layout
from .polishing import polished, solved_with_room
from .proof import OutOfReach
from .recovery import turned_to_meet
from .relaxation import Relaxation
from .solving import attempts_at
from .squaring import Squared

MOST_ATTEMPTS = 4  # at one relaxation
MOST_LEVELS = 25
# A relaxation that stays this share below the best point would not meet it with more accuracy.
LOOSE = 1e-3
# A level is tested this share of the tolerance below the last solution's.
BELOW = 0.5


@dataclass(frozen=True, eq=False)
class Lifting:
    """`convex` is the `squared` original in the values of the forms and the `lifted` entries, all times any `scale`."""

    original: Model
    squared: Squared
    layout: Layout
    lifted: Lifted
    convex: Model
    scale: Nodes

    @property
    def forms(self) -> Forms:
        return self.layout.forms

    @property
    def kept(self) -> Nodes:
        return self.forms.outer.variables.without(self.forms.values)

    def findings(
        self, relaxation: Relaxation, attempts: Iterator[Iterate], claim: Callable[[Proof], Proof], context: Context
    ) -> Iterator[Finding]:
        """From one attempt after another, while more accuracy could help."""
        for solution in islice(attempts, MOST_ATTEMPTS):
            if solution.hint == "infeasible":
                yield Finding(proof=relaxation.infeasibility(solution))
            if solution.hint != "solved":
                return
            has_bound = False
            for finding in self._findings_at(relaxation, solution, claim, context):
                yield finding
                has_bound |= finding.proof is not None and finding.proof.bound().value > -np.inf
            # A matrix's dual that cannot be corrected lacks room, and another attempt would find the same.
            if not has_bound and isinstance(relaxation.lifted, Gram):
                if roomy := solved_with_room(relaxation, solution, context):
                    yield Finding(proof=claim(relaxation.proof(roomy)))
                return
            if self._is_loose(relaxation.conic.cost(solution.x), context.incumbent()):
                return

    def _findings_at(
        self, relaxation: Relaxation, solution: Iterate, claim: Callable[[Proof], Proof], context: Context
    ) -> Iterator[Finding]:
        """The solution as it is, and polished; that first if it is plainly too rough. Then starts for local methods."""
        factors = relaxation.factors(solution)
        is_rough = relaxation.inaccuracy(solution) > context.tolerance * relaxation.stake(solution.x)
        points = [self._point(relaxation, solution, F) for F in factors]
        if not is_rough:
            yield Finding(self._mended(points[0], context), claim(relaxation.proof(solution)))
        if sharp := polished(relaxation, solution, factors[0], context):
            point = self._point(relaxation, sharp, relaxation.factors(sharp)[0])
            yield Finding(self._mended(point, context), claim(relaxation.proof(sharp)))
        if is_rough:
            yield Finding(self._mended(points[0], context), claim(relaxation.proof(solution)))
        yield Finding(starts=tuple(points))

    def _point(self, relaxation: Relaxation, solution: Iterate, F: Array) -> Array:
        scale = np.prod(solution.x[relaxation.places(self.scale)])
        F = F / np.sqrt(scale)
        kept = solution.x[relaxation.places(self.kept)] / scale
        factor = self.lifted.factor
        variables = self.original.variables
        x = np.zeros(len(variables))
        x[np.searchsorted(variables.ids, self.kept.ids)] = kept
        gauge = self.layout.gauge
        turned = F if gauge is None else turned_to_meet(F, factor, gauge.A, gauge.equal)
        x[np.searchsorted(variables.ids, self.forms.lifted.ids)] = factor.point(turned)
        x[np.searchsorted(variables.ids, self.layout.variables.ids)] = self.original.at(self.layout.meaning, x).value
        return x

    def _mended(self, x: Array, context: Context) -> Array:
        """A maximum with many ties defeats the usual repair. In the squared model, each branch has its own row."""
        return restored(self.squared.model, x, context) if np.isfinite(x).all() else x

    def _is_loose(self, value: float, best: Array | None) -> bool:
        if best is None:
            return True
        for function in self.squared.back:
            value = function(value)
        cost = self.original.at(self.original.objective, best).value.item()
        return value < cost - LOOSE * abs(cost)


@dataclass(eq=False)
class LiftedProgram(SelfSolving):
    lifting: Lifting
    relaxation: Relaxation

    narrows_gap = True
    needs_incumbent = False

    def direct(self, context: Context) -> Iterator[Finding]:
        relaxation, attempts = attempts_at(self.relaxation, context)
        yield from self.lifting.findings(relaxation, attempts, lambda proof: proof, context)


@dataclass(frozen=True, eq=False)
class LevelTest:
    level: float
    relaxation: Relaxation
    attempts: Iterator[Iterate]


@dataclass(eq=False)
class WorstBranch(SelfSolving):
    """The largest of some branches, by Dinkelbach's iteration as Crouzeix, Ferland and Schaible weigh it."""

    lifting: Lifting
    relaxation: Relaxation
    branches: Branches

    narrows_gap = True
    needs_incumbent = False

    def direct(self, context: Context) -> Iterator[Finding]:
        if test := self.last_test(context):
            claim = partial(OutOfReach, limit=test.level, level=test.level)
            yield from self.lifting.findings(test.relaxation, test.attempts, claim, context)

    def last_test(self, context: Context) -> LevelTest | None:
        """That of a level just below the optimum, if all goes well."""
        relaxation = self.relaxation
        branches = self.branches
        level = 0.0
        weights = np.ones(len(branches.tops))
        test = None
        for count in range(MOST_LEVELS):
            model = branches.at_level(self.lifting.convex, level, weights)
            relaxation, attempts = attempts_at(relaxation.changed(model, relaxation.lifted), context)
            solution = next(attempts, None)
            if solution is None or (test and solution.hint != "solved"):
                break
            test = LevelTest(level, relaxation, chain([solution], attempts))
            if solution.hint != "solved":  # whether the constraints can be met does not depend on the level
                break
            x = solution.x[relaxation.places(model.variables)]
            tops, bottoms = (model.at(side, x).value for side in (branches.tops, branches.bottoms))
            is_out_of_reach = count > 0 and relaxation.conic.cost(solution.x) > level
            if is_out_of_reach or not np.all(bottoms > 0):
                break
            values = branches.values(tops / bottoms)
            worst = float(values.max())
            level = worst - BELOW * context.tolerance * abs(worst)
            weights = 1 / (bottoms * branches.slopes(values, level))
        return test
