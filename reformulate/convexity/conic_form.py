"""A model's constraints and objective in conic form, or the places where they are not convex."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse
from ..certificates.cones import unfolding
from ..certificates.conic import Conic
from ..graph.model import Membership, Model
from ..graph.nodes import ONE, ZERO, Kind, Nodes
from ..graph.normal import Substitution, simplify, unit_multiples
from ..graph.quadratic import Quadratic, as_squares
from .cone_builder import Layout
from .epigraph import Epigraph, Shape, is_convex


class ConicForm(Epigraph):
    """The constraints of a model as cones. One that is not convex binds nothing, so the set is a relaxation."""

    def __init__(self, model: Model) -> None:
        super().__init__(model.ranges)
        self.original = model
        self.model = model = self._name_affine_calls(model.normal)
        equal = model.equal
        self._bounded = model.rows.updated(~equal, self.upper(model.rows[~equal]))
        self._bounded = self._bounded.updated(equal, self.vanishing(self.respelling(model.rows[equal])))
        self._duals = [self.add("nonneg", -self._bounded[~equal]), self.add("zero", -self._bounded[equal])]
        self._cones = [self.exact(cone.arguments) for cone in model.memberships]
        self._is_cone = [self.member(cone, arguments) for cone, arguments in zip(model.memberships, self._cones)]
        self.add("nonneg", -model.limits)

    def vanishing(self, rows: Nodes) -> Nodes:
        """Affine nodes that are zero where these are."""
        return rows.updated(curved := ~rows.is_affine(), self._fail(rows[curved], 0, "an equality must be affine"))

    def member(self, cone: Membership, arguments: Nodes) -> bool:
        """Require a membership, if it is convex."""
        shape = cone.call.template.args[0].shape
        if cone.is_a(cp.PSD) and len(shape) == 2 and len(arguments) == shape[0] ** 2:
            self._duals.append(self.add("psd", arguments.combined(unfolding(shape[0]).T), shape[:1]))
        elif cone.is_checked_cone:
            # The multipliers of these equalities are the cone's dual values, whatever CVXPY makes of it.
            standins = self.graph.variables(len(arguments))
            self._duals.append(self.add("zero", arguments - standins))
            self.call(cone.call, standins, standins[:0], 0)
        return cone.is_checked_cone

    def _name_affine_calls(self, model: Model) -> Model:
        """Give a variable to each output of an affine atom that was too large to spell out."""
        for node, call in list(self.graph.calls.items()):
            inputs = model.rows.at([node]).inner()
            if (
                self.graph.normal[np.array([node])] == node
                and call.template.is_atom_affine()
                and inputs.is_affine().all()
            ):
                outputs = self.graph.variables(call.template.size)
                self.call(call, inputs, outputs, 0)
                naming = Substitution(inputs.at(node + 1 + np.arange(len(outputs))), outputs)
                model = model.mapped(naming).with_ranges_of(model)
        return model

    @property
    def failed_rows(self) -> Array:
        return self.marks(self._bounded) >= 0

    def obstacle(self) -> str | None:
        """What keeps the constraints from being convex, if anything does."""
        model = self.original
        if len(failed := np.flatnonzero(self.failed_rows)):
            row, others = failed[0], len(np.unique(model.origin[failed])) - 1
            more = f" (and {others} more)" if others else ""
            why = self.explain(self.marks(self._bounded)[row])
            return f"{model.name(row)}{more}: {why}"
        for cone, arguments, is_cone in zip(model.memberships, self._cones, self._is_cone):
            name = f"constraint {cone.origin} ({cone.name})"
            if not is_cone:
                return f"{name} is not a convex cone that can be checked"
            if (mark := self.marks(arguments).max(initial=-1)) >= 0:
                return f"{name}: {self.explain(mark)}"
        return None

    def layout(self, *nodes: Nodes) -> Layout:
        """The feasible set, with columns for these affine nodes too."""
        domains = unit_multiples(self.model.domains)
        covered = simplify(domains.at(np.concatenate(self.nonnegative)))
        domains = domains.at(np.setdiff1d(domains.ids, covered.ids))
        domains = simplify(-domains[~as_squares(domains, whole=True).holds])
        implied = domains.at(
            np.setdiff1d(domains.ids, np.concatenate([self.model.rows.ids, self.model.limits.ids, [ZERO]]))
        )
        self.add("nonneg", -self.upper(implied[is_convex(implied, self.ranges)]))
        for node in self.model.partial_calls.ids:
            inputs, first = domains.at([node]).inner(), np.array([node + 1])
            has_cones = any(known[first] >= 0 for known in self._bounds.values())
            if not has_cones and inputs.is_affine().all():
                self.call(self.graph.calls[node], inputs, inputs[:0], 0)
        return self.finish(self.model.variables, self.graph.concatenate(nodes))

    def multipliers(self, layout: Layout) -> Sparse:
        """The map from the conic dual to the model's multipliers: its rows', then its memberships'."""
        every = sp.eye_array(len(layout.feasible.b), format="csr")
        blocks = [every[layout.rows(block)] for block in self._duals]
        rows = sp.vstack(blocks[:2], format="csr")[np.argsort(np.argsort(self.model.equal, kind="stable"))]
        cones = [
            unfolding(own.data[0]) @ picked if own.cone == "psd" else picked
            for own, picked in zip(self._duals[2:], blocks[2:])
        ]
        return sp.vstack([rows, *cones], format="csr")

    def _named(self, nodes: Nodes, chosen: Array) -> Nodes:
        """Affine nodes, with a new variable for each of the chosen."""
        named = nodes.updated(chosen, self.graph.variables(int(chosen.sum())))
        self.add("zero", named[chosen] - nodes[chosen])
        return named

    def minimise(self, objective: Nodes) -> tuple[Conic, Layout] | str:
        """The program with this objective, whose outermost quadratic stays one; or why it is not convex."""
        objective = self.prepared(objective)
        quadratic = Quadratic.of(objective)
        if quadratic.is_sum_of_squares().all():  # a variable for each base keeps the squares factored
            H, rest = sp.diags_array(quadratic.products.weight), quadratic.rest
            named = self._named(quadratic.left, quadratic.left.kind != Kind.VARIABLE)
        elif as_squares(objective).holds.all():
            self.shapes.append((Shape.SQUARES, objective))
            gram = quadratic.centred(np.zeros(1, int))
            is_centred = np.any(gram.bases.kind == Kind.SUM)  # then the old variables must not show in the cost
            gram = replace(gram, bases=self._named(gram.bases, is_centred & (gram.bases.ids != ONE)))
            curved = gram.curved()
            H, named, rest = curved.H, curved.bases, quadratic.rest + gram.flat(1)
        else:
            H, named, rest = sp.csr_array((0, 0)), objective[:0], objective
        linear = self.upper(rest)
        if (mark := self.marks(linear)[0]) >= 0:
            return self.explain(mark)
        layout = self.layout(linear, named)
        picked, cost = layout.selector(named.ids), layout.vector(linear)
        P = sp.csr_array(2 * picked.T @ H @ picked)
        return replace(layout.feasible, P=P, q=cost[:-1], c=float(cost[-1])), layout
