"""A problem as the transforms see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ..arrays import Array
from ..certificates.statement import Statement
from .nodes import Call, Graph, Kind, Nodes
from .normal import Substitution, simplify
from .ranges import Ranges
from .text import show, show_goal, show_row
from .typed import as_typed, constraint_as_typed
from .values import Values

IMPLIED = -1  # the origin of a constraint that the user did not type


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
        return type(self.call.template).__name__


@dataclass(frozen=True, eq=False)
class Model:
    """Minimise `objective` subject to rows <= 0, or == 0 where `equal`.

    A point is a vector with one number for each of the `variables`, which are sorted.

    declared_positive  The variables declared with `pos=True`, which is strict only in a geometric program.
    origin             For each row, the position of the user's constraint that it stems from.
    domains            Expressions that the atoms need to be nonnegative.
    partial_atoms      Atoms whose domain is a set of matrices. It binds even where simplifying has removed them.
    inherited          The ranges of an earlier model in the same variables. They hold at every point that matters.
    spelling           None once the problem has been rewritten.
    """

    variables: Nodes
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
    inherited: Ranges | None = None

    @property
    def graph(self) -> Graph:
        return self.variables.graph

    def edited(self, **changes: Any) -> "Model":
        known = None if "variables" in changes else self.__dict__.get("ranges", self.inherited)
        return replace(self, spelling=None, inherited=known, **changes)

    def mapped(self, function: Callable[[Nodes], Nodes]) -> "Model":
        """The model with a function applied to every expression."""
        memberships = tuple(replace(cone, arguments=function(cone.arguments)) for cone in self.memberships)
        changed = {name: function(getattr(self, name)) for name in ("objective", "rows", "domains", "partial_atoms")}
        return self.edited(memberships=memberships, **changed)

    def with_variables(self, kept: Array, added: Nodes) -> "Model":
        """The model over some of its variables and some new, free ones. The limits of the others become rows."""
        extra = len(added)
        return self.adding(self.limits_of(~kept)).edited(
            variables=self.graph.concatenate([self.variables[kept], added]),
            lower=np.append(self.lower[kept], np.full(extra, -np.inf)),
            upper=np.append(self.upper[kept], np.full(extra, np.inf)),
            integer=np.append(self.integer[kept], np.zeros(extra, bool)),
            declared_positive=np.append(self.declared_positive[kept], np.zeros(extra, bool)),
        )

    def substituted(self, old: Nodes, new: Nodes, added: Nodes) -> "tuple[Model, Callable[[Array], Array]]":
        """The model with expressions for some variables, and the way back for a point. `added` are new variables."""
        substitution = Substitution(old, new)
        model = self.with_variables(~np.isin(self.variables.ids, old.ids), added).mapped(substitution)
        return model, model.evaluator(substitution(self.variables))

    def evaluator(self, nodes: Nodes) -> Callable[[Array], Array]:
        return lambda point: self.at(nodes, point).value

    def restricted(self, rows: Nodes, equal: Array | bool = False) -> "Model":
        """The model with more constraints, from which its ranges learn."""
        return replace(self.adding(rows, equal), inherited=None)

    def keeping(self, rows: Array) -> "Model":
        return self.edited(rows=self.rows[rows], equal=self.equal[rows], origin=self.origin[rows])

    def adding(self, rows: Nodes, equal: Array | bool = False, origin: Array | int = IMPLIED) -> "Model":
        return self.edited(
            rows=self.graph.concatenate([self.rows, rows]),
            equal=np.append(self.equal, np.broadcast_to(equal, len(rows))),
            origin=np.append(self.origin, np.broadcast_to(origin, len(rows))),
        )

    @cached_property
    def normal(self) -> "Model":
        """The same model in normal form. That costs a few passes over the data, so the largest problems avoid it."""
        normal = replace(self.mapped(simplify), spelling=self.spelling)
        normal.__dict__["normal"] = normal
        return normal

    @cached_property
    def limits(self) -> Nodes:
        """The variables' finite limits, as expressions that must not be positive."""
        return simplify(self.limits_of(True))

    def limits_of(self, chosen: Array | bool) -> Nodes:
        low, high = chosen & np.isfinite(self.lower), chosen & np.isfinite(self.upper)
        return self.graph.concatenate([self.lower[low] - self.variables[low], self.variables[high] - self.upper[high]])

    @cached_property
    def ranges(self) -> Ranges:
        if self.inherited is not None or self.normal is not self:
            return self.inherited or self.normal.ranges
        return Ranges(self.facts, self.domains)

    @property
    def constraints(self) -> tuple[Nodes, Array]:
        """The rows and then the limits; and which of them are equalities."""
        return self.graph.concatenate([self.rows, self.limits]), np.append(self.equal, np.zeros(len(self.limits), bool))

    @property
    def facts(self) -> Nodes:
        """The rows and the limits, as expressions that must not be positive."""
        return self.graph.concatenate([self.rows, -self.rows[self.equal], self.limits])

    @property
    def expressions(self) -> Nodes:
        """The objective, the rows and the memberships' arguments."""
        return self.graph.concatenate([self.objective, self.rows, *(cone.arguments for cone in self.memberships)])

    @cached_property
    def open_domains(self) -> Nodes:
        """The domains that the constraints are not seen to imply."""
        domains = self.normal.domains
        return domains[Ranges(self.normal.facts, domains[:0]).sign(domains) <= 0] if len(domains) else domains

    @cached_property
    def partial_calls(self) -> Nodes:
        atoms = self.normal.partial_atoms
        return atoms.at(np.unique(atoms[atoms.kind == Kind.OUTPUT].children().node))

    def parts(self, kind: Kind | None = None) -> Nodes:
        """The subexpressions of the objective and the rows, or those of one kind."""
        nodes = self.rows.at(self.graph.below(np.append(self.objective.ids, self.rows.ids)))
        return nodes if kind is None else nodes[nodes.kind == kind]

    def at(self, nodes: Nodes, point: Array) -> Values:
        return Values(nodes, self.variables, point)

    def name(self, row: int) -> str:
        """How a message refers to a row."""
        if self.origin[row] == IMPLIED:
            return f"the implied limit {show_row(self.rows[row], bool(self.equal[row]))}"
        return f"constraint {self.origin[row]} ({self.typed(row)})"

    def typed(self, row: int | None = None) -> str:
        """The constraint that a row stems from, or the objective, as the user typed it."""
        if row is None:
            return f"{'minimise' if self.statement.sign == 1 else 'maximise'} {as_typed(self.statement.objective)}"
        if self.origin[row] == IMPLIED:
            return show_row(self.rows[row], bool(self.equal[row]))
        return constraint_as_typed(self.statement.constraints[self.origin[row]])

    def goal(self) -> str:
        """The objective in words: as typed, unless a step has changed it."""
        return self.typed() if self.spelling is not None else show_goal(self.objective)

    def name_variable(self, which: Array) -> str:
        return show(self.variables[which][0])
