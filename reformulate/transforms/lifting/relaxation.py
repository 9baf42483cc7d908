"""The lifted problem as a conic program, and the witnesses that its duals give."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array
from ...certificates.conic import Conic
from ...convexity.conic_form import ConicForm
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...graph.normal import simplify
from ...programs.centring import Centred
from ...programs.solution import Iterate, Solution
from .forms import Forms
from .gram import Lifted
from .proof import LiftedDual, OutOfReach

# Correcting a dual moves its prices, so the margin is this many times what the solver's own would need.
SPARE = 1.25
# A form whose price is below this share of the cost, for its size, has none.
UNPRICED = 1e-6


@dataclass(frozen=True, eq=False)
class Relaxation:
    """`columns` are the program's variables. Its `definitions` tie the forms to X, and its `cone_rows` limit X."""

    model: Model
    forms: Forms
    lifted: Lifted
    conic: Conic
    columns: Nodes
    definitions: Array
    cone_rows: Array

    @classmethod
    def of(cls, model: Model, forms: Forms, lifted: Lifted) -> "Relaxation | str":
        """The model is in the forms' values and the lifted entries. If it is not convex, the reason."""
        form = ConicForm(model)
        if obstacle := form.obstacle():
            return obstacle
        definitions = form.add("zero", forms.values - lifted.entries.combined(lifted.coefficients))
        blocks = lifted.constrain(form)
        built = form.minimise(form.model.objective)
        if isinstance(built, str):
            return f"the objective: {built}"
        conic, layout = built
        cone_rows = np.concatenate([layout.rows(block) for block in blocks])
        return cls(model, forms, lifted, conic, layout.columns, layout.rows(definitions), cone_rows)

    def changed(self, model: Model, lifted: Lifted) -> "Relaxation":
        """With more linear rows in the model, or more cuts."""
        relaxation = Relaxation.of(model, self.forms, lifted)
        assert isinstance(relaxation, Relaxation)
        return relaxation

    def places(self, variables: Nodes) -> Array:
        return np.searchsorted(self.columns.ids, variables.ids)

    def factors(self, solution: Iterate) -> list[Array]:
        sizes = abs(self.conic.A[self.definitions]) @ np.abs(solution.x)
        work = np.abs(solution.z[self.definitions]) * sizes
        return self.lifted.factors(solution.x[self.places(self.lifted.entries)], work > UNPRICED * work.max())

    def proof(self, solution: Iterate) -> LiftedDual:
        return self._witness(self.conic, solution.x, solution.z)

    def infeasibility(self, solution: Iterate) -> OutOfReach:
        """A cost of zero has a positive bound."""
        nothing = np.zeros(len(self.conic.q))
        costless = Conic.linear(nothing, 0.0, self.conic.A, self.conic.b, self.conic.cones)
        return OutOfReach(self._witness(costless, nothing, solution.z), 0.0, np.inf)

    def margin(self, x: Array, z: Array) -> tuple[Array, Array]:
        """Units for the rows of X, and what the errors of the forms then take off the cost of its diagonal."""
        diagonal = self.places(self.lifted.diagonal)
        units = np.sqrt(np.abs(x[diagonal]) + 1e-8 * self.conic.units.columns[diagonal])
        return units, SPARE * self.lifted.errors.charges(z[self.definitions], units)

    def stake(self, x: Array) -> float:
        """What a tolerance is a share of: the cost with or without its constant, whichever is less."""
        cost = self.conic.cost(x)
        return min(abs(cost), abs(cost - self.conic.c))

    def inaccuracy(self, solution: Iterate) -> float:
        """Roughly how much of the bound it would take to correct the dual."""
        slope = self.conic.q + self.conic.stationarity @ np.append(solution.x, solution.z)
        return float(np.abs(slope) @ np.abs(solution.x))

    def _witness(self, conic: Conic, x: Array, z: Array) -> LiftedDual:
        diagonal = self.places(self.lifted.diagonal)
        units, margin = self.margin(x, z)
        q = conic.q.copy()
        q[diagonal] -= margin
        dual = Solution(Centred.of(replace(conic, q=q, earlier_fit=self.conic.fit)), Iterate(x, z)).dual
        return LiftedDual(dual, self.definitions, self.lifted.errors, units, margin)


def over_denominator(model: Model, top: Nodes, bottom: Nodes) -> tuple[Model, Nodes]:
    """An affine model of top / bottom with each variable divided by the denominator; and its reciprocal, if needed."""
    model = model.adding(model.limits).edited(lower=model.lower - np.inf, upper=model.upper + np.inf, objective=top)
    model = model.adding(bottom, equal=True).edited(domains=model.domains[:0], partial_atoms=model.partial_atoms[:0])
    scale = model.graph.variables(int(model.expressions.offset().any()), "scale")
    if len(scale):
        model = model.mapped(lambda nodes: simplify(nodes - nodes.offset() + scale * nodes.offset()))
        model = model.extended(scale, lower=0.0)
    return model.edited(rows=model.rows.updated([-1], simplify(model.rows[-1:] - 1.0))), scale
