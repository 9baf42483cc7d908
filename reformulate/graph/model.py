"""A problem as the transforms see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..certificates.constraints import CHECKED_CONES
from ..certificates.statement import Statement
from .calls import Call
from .memo import Memo
from .nodes import Graph, Kind, Nodes
from .normal import Substitution, simplify
from .ranges import Ranges
from .text import show, show_row
from .typed import constraint_as_typed
from .values import Values

IMPLIED = -1  # the origin of a constraint that the user did not type

_SOURCES_OF_RANGES = {"variables", "lower", "upper", "rows", "equal", "domains", "memberships"}


class Spelling(Protocol):
    """What CVXPY's rules make of the problem as it was typed."""

    is_plainly_nonconvex: bool

    @property
    def is_dcp(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class Membership:
    """A constraint that is not elementwise: one of CVXPY's cones, or a finite set."""

    call: Call
    arguments: Nodes
    origin: int

    @property
    def name(self) -> str:
        """For messages."""
        return type(self.call.template).__name__

    def is_a(self, kind: type) -> bool:
        return isinstance(self.call.template, kind)

    @property
    def members(self) -> Array | None:
        """The numbers in it, if it is a finite set of numbers."""
        is_set_of_numbers = self.is_a(cp.FiniteSet) and self.call.data[1] is not None
        return np.ravel(self.call.data[1]).astype(float) if is_set_of_numbers else None

    @property
    def matrix(self) -> Nodes | None:
        """The matrix whose symmetric part it keeps semidefinite, if that is one matrix, and real."""
        shape = self.call.template.args[0].shape
        is_plain = self.is_a(cp.PSD) and len(shape) == 2 and len(self.arguments) == shape[0] ** 2
        return self.arguments.reshape(*shape) if is_plain else None

    def ends(self) -> list[Nodes]:
        """What it keeps at or below zero: a matrix's negated diagonal, or the excess over a finite set's ends."""
        if (matrix := self.matrix) is not None:
            return [simplify(-matrix.at(matrix.ids.diagonal()))]
        members = self.members
        if members is None or not len(members):
            return []
        return [simplify(members.min() - self.arguments), simplify(self.arguments - members.max())]

    @property
    def is_checked_cone(self) -> bool:
        """Whether it is a convex cone that the checker knows. A subclass may mean something else."""
        return type(self.call.template) in CHECKED_CONES


@dataclass(frozen=True, eq=False)
class Model:
    """Minimise `objective` subject to rows <= 0, or == 0 where `equal`.

    A point is a vector with one number for each of the `variables`, which are sorted.

    arrays             The variables in the shapes that they were declared in. An array stays while any entry does.
    declared_positive  The variables declared with `pos=True`, which is strict only in a geometric program.
    origin             For each row, the position of the user's constraint that it stems from.
    domains            Expressions that the atoms need to be nonnegative.
    partial_atoms      Atoms whose domain is a set of matrices. It binds even where simplifying has removed them.
    spelling           None once the problem has been rewritten.
    ranges_from        The model whose ranges this one uses, if not its own. See `with_ranges_of`.
    """

    variables: Nodes
    arrays: tuple[Nodes, ...]
    lower: Array
    upper: Array
    integer: Array
    declared_positive: Array
    objective: Nodes
    rows: Nodes
    equal: Array
    origin: Array
    memberships: tuple[Membership, ...]
    domains: Nodes
    partial_atoms: Nodes
    statement: Statement
    spelling: Spelling | None = None
    ranges_from: "Model | None" = None

    @property
    def graph(self) -> Graph:
        return self.variables.graph

    # New models.

    def edited(self, **changes: Any) -> "Model":
        """The model with other values in some fields. Its ranges are worked out afresh if they could differ."""
        has_same_ranges = _SOURCES_OF_RANGES.isdisjoint(changes)
        return replace(self, spelling=None, ranges_from=self if has_same_ranges else None, **changes)

    def with_ranges_of(self, other: "Model") -> "Model":
        """This model with the ranges of another, as when it is a relaxation or a rearrangement of that.

        It is the one way for a model to know more than its own constraints say. It is sound where each variable
        means the same in both, and every point that a bound must cover is feasible for the other. A rule that uses a
        range keeps an expression's value at those points, so none of them is lost.

        A rule could let in more points, if it simplified a row by a range that came from that very row. So such rules
        ask `Ranges.without` the atoms that they rewrite.
        """
        return replace(self, ranges_from=other)

    def with_rows_as_in(self, other: "Model") -> "Model":
        """This model, with the affine rows that it shares with another spelled as they are there.

        A row may be missed by the rounding of its terms, and the normal form of n + 100 <= 100.3 no longer shows them.
        """
        if other.graph is not self.graph:  # it was read from trees of its own, and so has their spelling
            return self
        typed = other.rows[other.rows.is_affine()]
        spellings = Memo()
        spellings[simplify(typed).ids] = typed.ids
        found = spellings[simplify(self.rows).ids]
        return replace(self, rows=self.rows.at(np.where(found < 0, self.rows.ids, found)))

    def keeping(self, rows: Array) -> "Model":
        return self.edited(rows=self.rows[rows], equal=self.equal[rows], origin=self.origin[rows])

    def adding(self, rows: Nodes, equal: Array | bool = False, origin: Array | int = IMPLIED) -> "Model":
        """The model with more constraints, from which its ranges learn."""
        return self.edited(
            rows=self.graph.concatenate([self.rows, rows]),
            equal=np.append(self.equal, np.broadcast_to(equal, len(rows))),
            origin=np.append(self.origin, np.broadcast_to(origin, len(rows))),
        )

    def mapped(self, function: Callable[[Nodes], Nodes]) -> "Model":
        """The model with a function applied to every expression."""
        return self.edited(
            memberships=tuple(replace(cone, arguments=function(cone.arguments)) for cone in self.memberships),
            objective=function(self.objective),
            rows=function(self.rows),
            domains=function(self.domains),
            partial_atoms=function(self.partial_atoms),
        )

    def with_variables(self, kept: Array, added: Nodes) -> "Model":
        """The model over some of its variables and an array of new, free ones. The limits of the others become rows."""
        is_variable = np.zeros(self.graph.size, bool)
        is_variable[self.variables.ids[kept]] = True
        remaining = self.adding(self.limits_of(~kept)).edited(
            variables=self.variables[kept],
            arrays=tuple(array for array in self.arrays if is_variable[array.ids].any()),
            lower=self.lower[kept],
            upper=self.upper[kept],
            integer=self.integer[kept],
            declared_positive=self.declared_positive[kept],
        )
        return remaining.extended(added) if len(added) else remaining

    def extended(
        self, added: Nodes, lower: Array | float = -np.inf, upper: Array | float = np.inf, integer: bool = False
    ) -> "Model":
        """The model with an array of new variables within limits. The array's entries that are zero are left out."""
        is_new = added.kind == Kind.VARIABLE
        ids = np.append(self.variables.ids, added.ids[is_new])
        order = np.argsort(ids, kind="stable")

        def joined(old: Array, new: Array | float) -> Array:
            return np.append(old, np.broadcast_to(new, is_new.shape)[is_new])[order]

        return self.edited(
            variables=added.at(ids[order]),
            arrays=(*self.arrays, added) if len(added) else self.arrays,
            lower=joined(self.lower, lower),
            upper=joined(self.upper, upper),
            integer=joined(self.integer, integer),
            declared_positive=joined(self.declared_positive, False),
        )

    def substituted(self, old: Nodes, new: Nodes, added: Nodes) -> "tuple[Model, Evaluator]":
        """The model with expressions for some variables, and the way back for a point. `added` are new variables."""
        substitution = Substitution(old, new)
        is_kept = ~np.isin(self.variables.ids, old.ids)
        model = self.with_variables(is_kept, added).mapped(substitution)
        return model, model.evaluator(substitution(self.variables))

    @cached_property
    def normal(self) -> "Model":
        """The same model in normal form. That costs a few passes over the data, so the largest problems avoid it."""
        normal = self.mapped(simplify)
        if np.array_equal(normal.every_expression.ids, self.every_expression.ids):
            return self
        return replace(normal, spelling=self.spelling).with_ranges_of(self)

    # What the constraints say.

    @cached_property
    def ranges(self) -> Ranges:
        if self.ranges_from is not None:
            return self.ranges_from.ranges
        return Ranges(self.facts, self.domains)

    @cached_property
    def limits(self) -> Nodes:
        """The variables' finite limits, as expressions that must not be positive."""
        return simplify(self.limits_of(True))

    def limits_of(self, chosen: Array | bool) -> Nodes:
        has_lower = chosen & np.isfinite(self.lower)
        has_upper = chosen & np.isfinite(self.upper)
        below_lower = self.lower[has_lower] - self.variables[has_lower]
        above_upper = self.variables[has_upper] - self.upper[has_upper]
        return self.graph.concatenate([below_lower, above_upper])

    @property
    def constraints(self) -> tuple[Nodes, Array]:
        """The rows and then the limits; and which of them are equalities."""
        equal = np.append(self.equal, np.zeros(len(self.limits), bool))
        return self.graph.concatenate([self.rows, self.limits]), equal

    @property
    def inequalities(self) -> Nodes:
        """The rows as expressions that must not be positive, with each equality both ways round."""
        return self.graph.concatenate([self.rows, -self.rows[self.equal]])

    @property
    def wanted_small(self) -> Nodes:
        """The objective and the inequalities. The model is convex where these are."""
        return self.graph.concatenate([self.objective, self.inequalities])

    @property
    def is_discrete(self) -> bool:
        """Whether it has an integer or a finite set."""
        return bool(self.integer.any()) or any(cone.members is not None for cone in self.memberships)

    @property
    def facts(self) -> Nodes:
        """The simplified rows, the limits and the memberships' ends, as expressions that must not be positive."""
        rows = simplify(self.rows)
        ends = [end for cone in self.memberships for end in cone.ends()]
        return self.graph.concatenate([rows, -rows[self.equal], self.limits, *ends])

    @cached_property
    def open_domains(self) -> Nodes:
        """The domains that the constraints are not seen to imply."""
        domains = self.normal.domains
        if not len(domains):
            return domains
        by_constraints_alone = Ranges(self.normal.facts, domains[:0])
        return domains[by_constraints_alone.sign(domains) <= 0]

    # Its expressions, and their values.

    @property
    def expressions(self) -> Nodes:
        """The objective, the rows and the memberships' arguments."""
        return self.graph.concatenate([self.objective, self.rows, *(cone.arguments for cone in self.memberships)])

    @property
    def every_expression(self) -> Nodes:
        return self.graph.concatenate([self.expressions, self.domains, self.partial_atoms])

    @cached_property
    def partial_calls(self) -> Nodes:
        atoms = self.normal.partial_atoms
        outputs = atoms[atoms.kind == Kind.OUTPUT]
        return atoms.at(np.unique(outputs.children().node))

    def parts(self, kind: Kind | None = None) -> Nodes:
        """The subexpressions of the objective and the rows, or those of one kind."""
        nodes = self._parts
        return nodes if kind is None else nodes[nodes.kind == kind]

    @cached_property
    def _parts(self) -> Nodes:
        roots = np.append(self.objective.ids, self.rows.ids)
        return Nodes(self.graph, self.graph.below(roots))

    @cached_property
    def size(self) -> int:
        """How many nodes it has. The graph also holds those of other models."""
        return len(self.parts())

    def at(self, nodes: Nodes, point: Array) -> Values:
        return Values(nodes, self.variables, point)

    def evaluator(self, nodes: Nodes) -> "Evaluator":
        return Evaluator(self, nodes)

    # Words for messages.

    def name(self, row: int) -> str:
        """How a message refers to a row."""
        if self.origin[row] == IMPLIED:
            return f"the implied limit {self.typed(row)}"
        return f"constraint {self.origin[row]} ({self.typed(row)})"

    def typed(self, row: int) -> str:
        """The constraint that a row stems from, as the user typed it."""
        if self.origin[row] == IMPLIED:
            return show_row(self.rows[row], bool(self.equal[row]))
        return constraint_as_typed(self.statement.constraints[self.origin[row]])

    def name_variable(self, which: Array) -> str:
        return show(self.variables[which][0])


@dataclass(frozen=True, eq=False)
class Evaluator:
    """The values of some expressions, as a function of a model's point. Unlike any other, it can be written down."""

    model: Model
    nodes: Nodes

    def __call__(self, point: Array) -> Array:
        return self.model.at(self.nodes, point).value
