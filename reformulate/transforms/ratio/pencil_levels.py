"""The sublevel sets of a number t that multiplies matrices, and the search over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq

from ...arrays import TINY, Array
from ...certificates.conic import Conic
from ...certificates.rounding import rounding
from ...convexity.conic_form import ConicForm
from ...graph.nodes import Nodes, Terms
from ...graph.normal import Substitution, proportional
from ...graph.values import Values
from ...programs.attempts import iterates
from ...programs.contract import Context, Finding
from .bisection_program import Bisection, Bracket
from .proof import EmptyLevelSet
from .sublevels import Sublevels

STRIDES = 16.0 ** np.arange(25)  # by which a cost is bracketed
INSIDE = 1e-10  # A point's cost is raised by this share, so that its matrices stay semidefinite under other rounding.
LEAST_WEIGHT = 1e-6  # of a diagonal entry's size, so that no weight is singular
GROWTHS = (1e2, 1e4, 1e6, 1e8)  # The slopes may grow by each in turn. More than they need only makes them singular.
WIDENINGS = (3.0, 1e2, 1e4, 1e6)
MOST_STEPS = 30
MOST_ATTEMPTS = 3  # at a proof


@dataclass(frozen=True, eq=False)
class PencilLevels(Sublevels):
    """The objective is a multiple of t, from `least` to `most`. The model has the constraints other than the `pencils`.

    Each of those is a symmetric matrix that is to be semidefinite, with the `slope` that t or its function multiplies.
    """

    pencils: list[Nodes]
    slopes: list[Nodes]
    least: float
    most: float

    @cached_property
    def t(self) -> Nodes:
        return proportional(self.objective)[1]

    def t_at(self, level: float) -> float:
        return level / self.objective.terms().weight.item()

    def completed(self, x: Array) -> Array:
        """With the best t for its other entries."""
        return self._at_level(x, self.cost(x))

    def cost(self, x: Array) -> float:
        """The least level at which x meets every pencil, or infinity."""
        key = x[: len(self.model.variables)].tobytes()
        if key not in self._costs:
            root = _least_root(lambda level: self._room(x, level), self.least, self.most)
            self._costs[key] = root if self._has_right_signs(x) else np.inf
        return self._costs[key]

    def violation(self, level: float, x: Array, has_floor: bool = True) -> Conic | None:
        """Minimise w >= -1, such that each pencil at this level, plus w times its weight at x, is semidefinite."""
        form, worst = self._loosened(x, level)
        if has_floor:
            form.add("nonneg", worst + 1.0)
        built = form.minimise(worst)
        return None if isinstance(built, str) else built[0]

    def refutation(self, level: float, x: Array, context: Context) -> EmptyLevelSet | None:
        """A floor would offer the dual a way to a bound of no use."""
        violation = self.violation(level, x, has_floor=False)
        for solution in islice(iterates(violation, context), MOST_ATTEMPTS) if violation else ():
            if solution.hint != "solved" or solution.x[-1] <= 0:
                break
            if solution.bound > 0:
                return EmptyLevelSet(level, solution.dual)
        return None

    def size(self, x: Array, level: float) -> Nodes:
        """The slopes, measured against their weights at x. It is affine, and 1 at x."""
        traces = [slope * np.linalg.inv(weight) for slope, weight in zip(self.slopes, self._weights(x, level))]
        total = self.model.graph.concatenate(traces).reduce().reshape(1)
        return total / (self.values(total, x).item() or 1.0)

    def step(self, level: float, x: Array, limit: Nodes) -> Conic:
        """The same with `limit` <= 1, and over (x, 1) / size, of which the last entry has the last column.

        Otherwise a larger matrix, of the same shape, would pass for progress.
        """
        form, worst = self._loosened(x, level)
        form.add("nonneg", 1.0 - limit)
        size = self.size(x, level)
        form.canonicalise()
        scale = self.model.graph.variables(1)
        own_blocks = [
            form.add("zero", size + (scale - 1.0) * size.offset() - 1.0),
            form.add("nonneg", self.model.graph.concatenate([worst + 1.0, scale])),
        ]
        layout = form.layout(scale)
        conic = layout.minimising(worst)
        scaled = conic.b.copy()
        scaled[np.concatenate([layout.rows(block) for block in own_blocks])] = 0
        moved = sp.csr_array(scaled[:, None]) @ layout.selector(scale.ids)
        order = np.argsort(layout.columns.ids == scale.ids, kind="stable")
        return replace(conic, q=conic.q[order], A=sp.csr_array(conic.A - moved)[:, order], b=conic.b - scaled)

    def _loosened(self, x: Array, level: float) -> tuple[ConicForm, Nodes]:
        worst = self.model.graph.variables(1)
        at_level = Substitution(self.t, self.t * 0.0 + self.t_at(level))
        form = ConicForm(self.model)
        for pencil, weight in zip(self.pencils, self._weights(x, level)):
            form.semidefinite(form.exact(at_level(pencil.reshape(-1))).reshape(*weight.shape) + worst[0] * weight)
        return form, worst

    def _weights(self, x: Array, level: float) -> list[Array]:
        """Definite matrices: how much each pencil grows with the level, or an entry's own size where it does not."""
        here, sizes = self._evaluated(x, level)
        above, _ = self._evaluated(x, level + LEAST_WEIGHT * abs(level))
        weights = []
        for low, high, size in zip(here, above, sizes):
            slope = np.nan_to_num(high - low) / LEAST_WEIGHT
            size = np.where(size > 0, size, size.max() or 1.0)
            weights.append(slope + np.diag(size * np.where(slope.diagonal() > 0, LEAST_WEIGHT, 1.0)))
        return weights

    def _has_right_signs(self, x: Array) -> bool:
        """A slope that rounding has left below zero would let t run off."""
        return all(self.values(each.at(each.ids.diagonal()), x).min() >= 0 for each in self.slopes)

    def _room(self, x: Array, level: float) -> float:
        return min(map(_room_in, *self._evaluated(x, level)))

    def _evaluated(self, x: Array, level: float) -> tuple[list[Array], list[Array]]:
        """The pencils, and the sizes of the terms on their diagonals."""
        values = self._values.moved(self._at_level(x, level)).all
        sizes = [terms.total(np.abs(terms.weight * values[terms.node])) for terms in self._diagonals]
        return [values[each.ids] for each in self.pencils], sizes

    def _at_level(self, x: Array, level: float) -> Array:
        variables = self.model.variables
        return np.where(variables.ids == self.t.ids, self.t_at(level), x[: len(variables)])

    @cached_property
    def _values(self) -> Values:
        return self.model.at(self.model.graph.concatenate(self.pencils), np.zeros(len(self.model.variables)))

    @cached_property
    def _diagonals(self) -> list[Terms]:
        return [each.at(each.ids.diagonal()).terms() for each in self.pencils]

    @cached_property
    def _costs(self) -> dict[bytes, float]:
        return {}


def _room_in(matrix: Array, sizes: Array) -> float:
    """The least eigenvalue, where the diagonal's terms are of size 1, less what rounding could hide."""
    if not np.isfinite(matrix).all():
        return -1.0
    unit = np.sqrt(np.where(sizes > 0, sizes, 1.0))
    is_void = ~matrix.any(axis=1)
    return np.linalg.eigvalsh(matrix / np.outer(unit, unit) + np.diag(is_void))[0] - rounding(len(matrix))


def _least_root(rising: Callable[[float], float], least: float, most: float) -> float:
    """The least number in the range at which the function is not negative, or infinity."""
    near = float(np.clip(0.0, least, most))
    is_met = rising(near) >= 0
    for far in np.clip(near - STRIDES if is_met else near + STRIDES, least, most):
        if (rising(far) >= 0) != is_met:
            root = brentq(rising, near, far, xtol=TINY, rtol=INSIDE / 10, disp=False)
            return min(root + INSIDE * abs(root), most)
        near = far
    return near if is_met else np.inf


@dataclass(eq=False)
class PencilSearch(Bisection):
    """Dinkelbach's iteration, with matrices for denominators."""

    sublevels: PencilLevels

    def narrow(self, bracket: Bracket, context: Context) -> Iterator[Finding]:
        """While the level under the best cannot be ruled out: first larger matrices, and then lower levels."""
        size = self.sublevels.size(bracket.best, bracket.high)
        for growth in GROWTHS:
            self._descend(bracket, size / growth, context)
            yield Finding(bracket.best)
            if proof := self._refutation(bracket, 1.0, context):
                yield Finding(proof=proof)
                return
        proofs = (self._refutation(bracket, widening, context) for widening in WIDENINGS)
        yield Finding(proof=next(filter(None, proofs), None))

    def _refutation(self, bracket: Bracket, margins: float, context: Context) -> EmptyLevelSet | None:
        """Of the level so many margins under the best."""
        level = bracket.high - margins * bracket.margin(bracket.high, context)
        return self.sublevels.refutation(level, bracket.best, context) if level > bracket.low else None

    def _descend(self, bracket: Bracket, limit: Nodes, context: Context) -> None:
        gains = [0.0]
        for _ in range(MOST_STEPS):
            before = bracket.high
            solution = next(iterates(self.sublevels.step(before, bracket.best, limit), context), None)
            if solution is None or solution.hint != "solved" or solution.x[-1] <= 0:
                return
            found = solution.x if solution.point is None else solution.point
            x = found[:-1] / found[-1]
            bracket.offer(x, self.sublevels.cost(x))
            gains.append(before - bracket.high)
            if gains[-1] ** 2 <= gains[-2] * bracket.margin(before, context) / 3:  # at this pace, the next is nothing
                return
