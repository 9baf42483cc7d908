"""A model's constraints and objective in conic form, or the places where they are not convex."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse
from ..certificates.cones import unfolding
from ..certificates.conic import Conic
from ..graph.model import Membership, Model
from ..graph.nodes import ONE, ZERO, Kind, Nodes
from ..graph.normal import Substitution, simplify, unit_multiples
from ..graph.quadratic import Quadratic, as_squares, with_factors_squared
from .cone_builder import Block, Layout
from .epigraph import Epigraph, is_convex


class ConicForm(Epigraph):
    """The constraints of a model as cones. One that is not convex binds nothing, so the set is a relaxation."""

    def __init__(self, model: Model) -> None:
        super().__init__(model.ranges)
        self.original = model
        self.model = model = self._name_affine_calls(model.normal)
        equal = model.equal
        above = self.nonpositive(model.rows[~equal])
        vanishing = self.vanishing(self.respelling(model.rows[equal]))
        self._row_bounds = model.rows.updated(~equal, above).updated(equal, vanishing)
        self._row_blocks = [self.add("nonneg", -above), self.add("zero", -vanishing)]
        self._cone_blocks: list[Block] = []
        self._cone_arguments = [self.exact(cone.arguments) for cone in model.memberships]
        self._is_cone = list(map(self.member, model.memberships, self._cone_arguments))
        self.add("nonneg", -model.limits)

    def nonpositive(self, rows: Nodes) -> Nodes:
        """Affine nodes that can be at most zero where these are."""
        return self.upper(rows)

    def vanishing(self, rows: Nodes) -> Nodes:
        """Affine nodes that are zero where these are."""
        return self.exact(rows, "an equality must be affine")

    def member(self, cone: Membership, arguments: Nodes) -> bool:
        """Require a membership, if it is convex."""
        if cone.matrix is not None:
            self._cone_blocks.append(self.semidefinite(arguments.reshape(len(cone.matrix), -1)))
        elif cone.is_checked_cone:
            # The multipliers of these equalities are the cone's dual values, whatever CVXPY makes of it.
            standins = self.graph.variables(len(arguments))
            self._cone_blocks.append(self.add("zero", arguments - standins))
            self.call(cone.call, standins, standins[:0], 0)
        return cone.is_checked_cone

    def _name_affine_calls(self, model: Model) -> Model:
        """Give a variable to each output of an affine atom that was too large to spell out."""
        old = []
        new = []
        for node, call in list(self.graph.calls.items()):
            inputs = Nodes(self.graph, self.graph.inputs(node))
            is_normal = self.graph.normal[np.array([node])] == node
            if is_normal and call.template.is_atom_affine() and inputs.is_affine().all():
                outputs = self.graph.variables(call.template.size)
                self.call(call, inputs, outputs, 0)
                old.append(inputs.at(call.outputs(node)))
                new.append(outputs)
        if not old:
            return model
        naming = Substitution(self.graph.concatenate(old), self.graph.concatenate(new))
        return model.mapped(naming).with_ranges_of(model)

    def obstacle(self) -> str | None:
        """What keeps the constraints from being convex, if anything does."""
        return self._obstacle_in_rows() or self._obstacle_in_memberships()

    def _obstacle_in_rows(self) -> str | None:
        marks = self.marks(self._row_bounds)
        failed = np.flatnonzero(marks >= 0)
        if not len(failed):
            return None
        others = len(np.unique(self.original.origin[failed])) - 1
        more = f" (and {others} more)" if others else ""
        why = self.explain(marks[failed[0]])
        return f"{self.original.name(failed[0])}{more}: {why}"

    def _obstacle_in_memberships(self) -> str | None:
        for cone, arguments, is_cone in zip(self.original.memberships, self._cone_arguments, self._is_cone):
            name = f"constraint {cone.origin} ({cone.name})"
            if not is_cone:
                return f"{name} is not a convex cone that can be checked"
            mark = self.marks(arguments).max(initial=-1)
            if mark >= 0:
                return f"{name}: {self.explain(mark)}"
        return None

    def layout(self, *nodes: Nodes) -> Layout:
        """The feasible set, with columns for these affine nodes too."""
        self._require_domains()
        self._require_matrix_domains()
        return self.finish(self.model.variables, self.graph.concatenate(nodes))

    def _require_domains(self) -> None:
        """Those that are convex, unless they always hold, or a cone or a constraint says the same."""
        if not len(self.model.domains):
            return
        domains = unit_multiples(self.model.domains)
        covered = simplify(domains.at(np.concatenate(self.nonnegative)))
        domains = domains.distinct().without(covered)
        rows = simplify(-domains[~as_squares(domains, whole=True).holds])
        stated = self.graph.concatenate([self.model.rows, self.model.limits, rows.at(ZERO)])
        rows = rows.distinct().without(stated)
        self.add("nonneg", -self.upper(rows[is_convex(rows, self.ranges)]))

    def _require_matrix_domains(self) -> None:
        for node in self.model.partial_calls.ids:
            inputs = Nodes(self.graph, self.graph.inputs(node))
            first_output = np.array([node + 1])
            has_cones = any(known[first_output] >= 0 for known in self._bounds.values())
            if not has_cones and inputs.is_affine().all():
                self.call(self.graph.calls[node], inputs, inputs[:0], 0)

    def multipliers(self, layout: Layout) -> Sparse:
        """The map from the conic dual to the model's multipliers: its rows', then its memberships'."""
        identity = sp.eye_array(len(layout.feasible.b), format="csr")
        inequalities_first = np.concatenate([layout.rows(block) for block in self._row_blocks])
        places = np.argsort(np.argsort(self.model.equal, kind="stable"))
        parts = [identity[inequalities_first[places]]]
        for block in self._cone_blocks:
            picked = identity[layout.rows(block)]
            parts.append(unfolding(block.data[0]) @ picked if block.cone == "psd" else picked)
        return sp.vstack(parts, format="csr")

    def minimise(self, objective: Nodes) -> tuple[Conic, Layout] | str:
        """The program with this objective, whose outermost quadratic stays one; or why it is not convex."""
        H, y, rest = self._quadratic_part(self.prepared(objective))
        linear = self.upper(rest)
        mark = self.marks(linear)[0]
        if mark >= 0:
            return self.explain(mark)
        layout = self.layout(linear, y)
        picked = layout.selector(y.ids)
        return replace(layout.minimising(linear), P=sp.csr_array(2 * picked.T @ H @ picked)), layout

    def _quadratic_part(self, objective: Nodes) -> tuple[Sparse, Nodes, Nodes]:
        """(H, y, rest) with objective = y'Hy + rest, for variables y and a semidefinite H, which may be empty."""
        quadratic = with_factors_squared(Quadratic.of(objective))
        if quadratic.is_sum_of_squares().all():  # a variable for each base keeps the squares factored
            bases = self._named(quadratic.left, quadratic.left.kind != Kind.VARIABLE)
            return sp.diags_array(quadratic.products.weight), bases, quadratic.rest
        if not as_squares(objective).holds.all():
            return sp.csr_array((0, 0)), objective[:0], objective
        gram = quadratic.centred(np.zeros(1, int))
        is_centred = np.any(gram.bases.kind == Kind.SUM)  # then the old variables must not show in the cost
        gram = replace(gram, bases=self._named(gram.bases, is_centred & (gram.bases.ids != ONE)))
        curved = gram.curved()
        return curved.H, curved.bases, quadratic.rest + gram.flat(1)

    def _named(self, nodes: Nodes, chosen: Array) -> Nodes:
        """Affine nodes, with a new variable for each of the chosen."""
        named = nodes.updated(chosen, self.graph.variables(int(chosen.sum())))
        self.add("zero", named[chosen] - nodes[chosen])
        return named
