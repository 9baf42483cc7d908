"""The reading of the user's problem into a model."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..atoms import rank
from ..certificates.attributes import entries, limits
from ..certificates.constraints import is_equality, sides
from ..certificates.evaluation import Evaluation
from ..certificates.noise import Noise
from ..certificates.rounding import rounding
from ..certificates.statement import Point, Statement
from ..errors import NoReformulation
from ..graph.model import IMPLIED, Membership, Model
from ..graph.nodes import ZERO
from ..graph.values import Values
from .atom_rules import RULES
from .functions import finite_form
from .operands import Complex, parts
from .reader import Reader

# A misreading is gross. The two evaluations differ by rounding in many steps, and this leaves them room.
MISREAD = 1e6


class Source:
    """The user's problem and its model, with the maps between their points and multipliers."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self._finite = statement = finite_form(statement)
        self._reader = reader = Reader(statement.variables, statement.parameters, RULES)
        reader.defers = True  # only here: transforms expect to see at once that a constraint is affine
        objective = reader.nodes(parts(reader.read(statement.objective))[0]).reshape(1)
        reader.defers = False
        rows, memberships = [], []
        for origin, constraint in enumerate(statement.constraints):
            if (pair := sides(constraint)) is None:
                memberships.append(self._membership(constraint, origin))
            rows.append(
                objective[:0] if pair is None else reader.flat(reader.add(list(map(reader.read, pair)), [1.0, -1.0]))
            )
        for variable in statement.variables:
            if variable.attributes["PSD"] or variable.attributes["NSD"]:
                memberships.append(
                    self._membership(variable >> 0 if variable.attributes["PSD"] else variable << 0, IMPLIED)
                )
        self._counts = counts = np.array(list(map(len, rows)), dtype=int)
        self.model = Model(
            reader.variables,
            tuple(reader.arrays),
            *self._attributes(),
            objective=objective if statement.sign == 1 else -objective,
            rows=reader.graph.concatenate(rows),
            equal=np.repeat(np.array(list(map(is_equality, statement.constraints)), dtype=bool), counts),
            origin=np.repeat(np.arange(len(counts)), counts),
            memberships=tuple(memberships),
            domains=reader.graph.concatenate(reader.domains),
            partial_atoms=reader.graph.concatenate(reader.partial_atoms),
            statement=self.statement,
            spelling=self,
        )
        self.is_plainly_nonconvex = reader.is_plainly_nonconvex or statement is not self.statement
        self.odd_bases = [base for base, _ in reader.odd_powers]
        self.odd_powers = reader.graph.concatenate([power for _, power in reader.odd_powers])

    @cached_property
    def checked_model(self) -> Model:
        """The model, for those who will draw a bound from it."""
        self._check_reading()
        return self.model

    def _membership(self, constraint: cp.Constraint, origin: int) -> Membership:
        return Membership(*self._reader.call(constraint, list(map(self._reader.read, constraint.args))), origin)

    def _attributes(self) -> tuple[Array, Array, Array, Array]:
        size = self._reader.variables.ids.max(initial=ZERO) + 1
        lower, upper, integer, positive = np.full(size, -np.inf), np.full(size, np.inf), *np.zeros((2, size), bool)
        for variable in self._finite.variables:
            ids = parts(self._reader.entries[variable.id])[0].ids
            low, high = limits(variable, self.statement.parameters)
            if np.isnan(low).any() or np.isnan(high).any():
                raise ValueError(f"The bounds of {variable.name()} hold NaN.")
            np.maximum.at(lower, ids.ravel(), low.ravel())
            np.minimum.at(upper, ids.ravel(), high.ravel())
            integer[ids[entries(variable, "boolean") | entries(variable, "integer")]] = True
            positive[ids] = variable.attributes["pos"]
        own = self._reader.variables.ids
        return lower[own], upper[own], integer[own], positive[own]

    def _check_reading(self) -> None:
        """Compare the model with the user's own trees at a random point. No later check could catch a misreading."""
        model, statement = self.model, self._finite
        x = np.random.default_rng(0).uniform(0.5, 1.5, len(model.variables))
        tree = Evaluation({**statement.parameters, **self.point(x)})
        noise = Noise(tree)
        pairs = [(statement.objective, cp.Constant(0.0)), *map(sides, statement.constraints)]
        is_read = np.array([pair is not None and not _is_verbatim(pair) for pair in pairs])
        rows = model.at(model.rows[is_read[1:].repeat(self._counts)], x).value
        read = np.append(statement.sign * model.at(model.objective, x).value, rows)
        for index, (pair, ours) in enumerate(zip(pairs, np.split(read, np.cumsum([1, *self._counts * is_read[1:]])))):
            if pair is not None and is_read[index]:
                left, right = map(tree.value, pair)
                with np.errstate(all="ignore"):
                    theirs = np.ravel(left - right)
                    miss = np.abs(ours[: len(theirs)] - theirs.real)
                    if len(ours) > len(theirs):
                        miss += np.abs(ours[len(theirs) :] - theirs.imag)
                    size = np.ravel(np.abs(left) + np.abs(right))
                    miss = np.where(np.isfinite(miss), miss, 0) - MISREAD * rounding(size)
                if np.any(miss > 0) and np.any(miss > MISREAD * np.ravel(sum(map(noise.of, pair)))):
                    where = f"constraint {index - 1}" if index else "the objective"
                    raise NoReformulation(f"The reading of {where} disagrees with CVXPY's own value of it.")

    @cached_property
    def is_dcp(self) -> bool:
        """Whether CVXPY accepts the problem as typed."""
        statement, model = self._finite, self.model
        if self.is_plainly_nonconvex:
            return False
        curved = [*np.unique(model.origin[~model.rows.is_affine()]), *(cone.origin for cone in model.memberships)]
        objective = statement.objective.is_convex() if statement.sign == 1 else statement.objective.is_concave()
        return objective and all(statement.constraints[k].is_dcp() for k in curved if k != IMPLIED)

    def point(self, x: Array) -> Point:
        variables = self._reader.variables
        table = np.zeros(variables.ids.max(initial=ZERO) + 1)
        table[variables.ids] = x
        return {
            key: table[nodes.real.ids] + 1j * Values(nodes.imag, variables, x).value
            if isinstance(nodes, Complex)
            else np.asarray(table[nodes.ids])
            for key, nodes in self._reader.entries.items()
        }

    def duals(self, multipliers: Array) -> dict[int, list[Any]]:
        """For each constraint's position, its dual values in CVXPY's shapes and signs, unless they are NaN."""
        cones = self.model.memberships
        pieces = np.split(multipliers, np.cumsum([*self._counts, *(len(cone.arguments) for cone in cones)]))
        duals = {}
        for index, (constraint, flat) in enumerate(zip(self.statement.constraints, pieces)):
            if len(flat) and not np.isnan(flat).any():
                flat = flat if len(flat) == constraint.size else flat[: constraint.size] + 1j * flat[constraint.size :]
                duals[index] = [flat.reshape(constraint.shape)[()]]
        for cone, flat in zip(cones, pieces[len(self._counts) :]):
            if cone.origin != IMPLIED and not np.isnan(flat).any():
                duals[cone.origin] = [
                    d if given is None else None for d, given in zip(cone.call.arguments(flat), cone.call.data)
                ]
        return duals


def _is_verbatim(pair: tuple[cp.Expression, cp.Expression]) -> bool:
    """A limit on a variable's rank leaves nothing to misread, and is costly to evaluate."""
    return isinstance(pair[0], rank) and not pair[0].args[0].args and not pair[1].args
