"""The reading of the user's problem into a model."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Array, as_index, as_run, by_chunks
from ..atoms import rank
from ..certificates.attributes import entries, limits
from ..certificates.constraints import CHECKED_CONES, is_equality, sides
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

Sides = tuple[cp.Expression, cp.Expression]

# A misreading is gross. The two evaluations differ by rounding in many steps, and this leaves them room.
MISREAD = 1e6


class Source:
    """The user's problem and its model, with the maps between their points and multipliers."""

    def __init__(self, statement: Statement, keeps_trees: bool = False) -> None:
        """If it `keeps_trees`, the reader remembers the nodes of every subtree, which takes memory."""
        self.statement = statement
        self._finite = finite = finite_form(statement)
        self.reader = reader = Reader(finite.variables, finite.parameters, RULES)
        graph = reader.graph

        objective = reader.objective(finite.objective)
        rows = []
        memberships = []
        for origin, constraint in enumerate(finite.constraints):
            pair = sides(constraint)
            if pair is None:
                memberships.append(self._membership(constraint, origin))
                rows.append(objective[:0])
            else:
                rows.append(reader.rows(constraint, *pair))
        memberships += [self._membership(cone, IMPLIED) for cone in _declared_cones(finite.variables)]
        self._counts = np.array([len(own) for own in rows], dtype=int)  # of each constraint's rows
        are_equalities = np.array([is_equality(constraint) for constraint in finite.constraints], dtype=bool)
        lower, upper, integer, positive = self._attributes()

        self.model = Model(
            variables=reader.variables,
            arrays=tuple(reader.arrays),
            lower=lower,
            upper=upper,
            integer=integer,
            declared_positive=positive,
            objective=objective if finite.sign == 1 else -objective,
            rows=graph.concatenate(rows),
            equal=are_equalities.repeat(self._counts),
            origin=np.arange(len(rows)).repeat(self._counts),
            memberships=tuple(memberships),
            domains=graph.concatenate(reader.domains),
            partial_atoms=graph.concatenate(reader.partial_atoms),
            statement=statement,
            spelling=self,
        )
        self.is_plainly_nonconvex = reader.is_plainly_nonconvex or finite is not statement
        self.odd_bases = [base for base, _ in reader.odd_powers]
        self.odd_powers = graph.concatenate([power for _, power in reader.odd_powers])
        if not keeps_trees:
            reader.forget()

    def _membership(self, constraint: cp.Constraint, origin: int) -> Membership:
        args = [self.reader.read(arg) for arg in constraint.args]
        if isinstance(constraint, CHECKED_CONES):  # a constant argument has a dual too
            args = list(map(self.reader.lifted, args))
        elif isinstance(constraint, cp.FiniteSet):
            args[0] = self.reader.lifted(args[0])
        call, arguments = self.reader.call(constraint, args)
        return Membership(call, arguments, origin)

    def _attributes(self) -> tuple[Array, Array, Array, Array]:
        """For each of the model's variables: its two limits, and whether it is declared an integer, or positive."""
        own = self.reader.variables.ids
        size = own.max(initial=ZERO) + 1
        lower = np.full(size, -np.inf)
        upper = np.full(size, np.inf)
        integer = np.zeros(size, bool)
        positive = np.zeros(size, bool)
        for variable in self._finite.variables:
            ids = parts(self.reader.entries[variable.id])[0].ids
            low, high = limits(variable, self.statement.parameters)
            if np.isnan(low).any() or np.isnan(high).any():
                raise ValueError(f"The bounds of {variable.name()} hold NaN.")
            is_integer = entries(variable, "boolean") | entries(variable, "integer")
            index = as_index(as_run(ids.ravel()))
            if isinstance(index, slice):  # no entry repeats
                lower[index].reshape(ids.shape)[...] = low
                upper[index].reshape(ids.shape)[...] = high
                integer[index].reshape(ids.shape)[...] = is_integer
            else:
                np.maximum.at(lower, index, np.broadcast_to(low, ids.shape).ravel())
                np.minimum.at(upper, index, np.broadcast_to(high, ids.shape).ravel())
                integer[ids[np.broadcast_to(is_integer, ids.shape)]] = True
            positive[index] = variable.attributes["pos"]
        kept = as_index(as_run(own))
        return lower[kept], upper[kept], integer[kept], positive[kept]

    @cached_property
    def checked_model(self) -> Model:
        """The model, for those who will draw a bound from it."""
        self._check_reading()
        return self.model

    def _check_reading(self) -> None:
        """Compare the model with the user's own trees at a random point. No later check could catch a misreading."""
        model = self.model
        statement = self._finite
        x = np.random.default_rng(0).uniform(0.5, 1.5, len(model.variables))
        tree = Evaluation({**statement.parameters, **self.point(x)})
        noise = Noise(tree)

        objective = statement.sign * model.at(model.objective, x).value
        if _disagrees(objective, (statement.objective, cp.Constant(0.0)), tree, noise):
            raise _misreading("the objective")

        pairs = [sides(constraint) for constraint in statement.constraints]
        is_checked = np.array([pair is not None and not _is_verbatim(pair) for pair in pairs], dtype=bool)
        if not is_checked.any():
            return
        values = model.at(model.rows[is_checked.repeat(self._counts)], x).value
        by_constraint = np.split(values, np.cumsum(self._counts * is_checked))
        for index, (pair, ours) in enumerate(zip(pairs, by_constraint)):
            if pair is not None and is_checked[index] and _disagrees(ours, pair, tree, noise):
                raise _misreading(f"constraint {index}")

    @cached_property
    def is_dcp(self) -> bool:
        """Whether CVXPY accepts the problem as typed."""
        if self.is_plainly_nonconvex:
            return False
        statement = self._finite
        if not (statement.objective.is_convex() if statement.sign == 1 else statement.objective.is_concave()):
            return False
        curved = np.unique(self.model.origin[~self.model.rows.is_affine()])
        cones = [cone.origin for cone in self.model.memberships if cone.origin != IMPLIED]
        return all(statement.constraints[origin].is_dcp() for origin in (*curved, *cones))

    def point(self, x: Array) -> Point:
        variables = self.reader.variables
        table = np.zeros(variables.ids.max(initial=ZERO) + 1)
        table[as_index(as_run(variables.ids))] = x
        point = {}
        for key, nodes in self.reader.entries.items():
            if isinstance(nodes, Complex):
                point[key] = table[nodes.real.ids] + 1j * Values(nodes.imag, variables, x).value
            else:
                point[key] = np.asarray(nodes.take(table))
        return point

    def vector(self, point: Point) -> Array:
        """The inverse of `point`."""
        table = np.zeros(self.model.graph.size)
        for key, nodes in self.reader.entries.items():
            for part, values in zip(parts(nodes), (np.real(point[key]), np.imag(point[key]))):
                terms = part.terms()
                table[terms.node] = np.ravel(values)[terms.row] / terms.weight
        return table[self.model.variables.ids]

    def duals(self, multipliers: Array) -> dict[int, list[Any]]:
        """For each constraint's position, its dual values in CVXPY's shapes and signs, unless they are NaN."""
        cones = self.model.memberships
        pieces = np.split(multipliers, np.cumsum([*self._counts, *(len(cone.arguments) for cone in cones)]))
        duals: dict[int, list[Any]] = {}
        for index, (constraint, flat) in enumerate(zip(self.statement.constraints, pieces)):
            if len(flat) and not np.isnan(flat).any():
                duals[index] = [_joined(flat, constraint.size).reshape(constraint.shape)[()]]
        for cone, flat in zip(cones, pieces[len(self._counts) :]):
            if cone.origin != IMPLIED and cone.is_checked_cone and not np.isnan(flat).any():
                duals[cone.origin] = cone.call.arguments(flat)
        return duals


def _declared_cones(variables: Iterable[cp.Variable]) -> Iterator[cp.Constraint]:
    for variable in variables:
        if variable.attributes["PSD"]:
            yield variable >> 0
        elif variable.attributes["NSD"]:
            yield variable << 0


def _joined(flat: Array, size: int) -> Array:
    """So many numbers, from their real parts and then any imaginary ones."""
    return flat if len(flat) == size else flat[:size] + 1j * flat[size:]


def _is_verbatim(pair: Sides) -> bool:
    """A limit on a variable's rank leaves nothing to misread, and is costly to evaluate."""
    left, right = pair
    return isinstance(left, rank) and not left.args[0].args and not right.args


def _disagrees(ours: Array, pair: Sides, tree: Evaluation, noise: Noise) -> bool:
    """Whether our values of a difference, the real parts first, are far from those of the user's own two sides."""
    left, right = map(tree.value, pair)
    with np.errstate(all="ignore"):
        left, right = (side.ravel() for side in np.broadcast_arrays(left, right))
        excess = by_chunks(_excess_miss, ours.reshape(-1, len(left)), left, right) if len(left) else ours
    # The noise within the trees is costly to work out, so it comes second.
    return bool(np.any(excess > 0) and np.any(excess > MISREAD * np.ravel(sum(map(noise.of, pair)))))


def _excess_miss(ours: Array, left: Array, right: Array) -> Array:
    """`ours` has a row of real parts, and may have one of imaginary parts."""
    theirs = left - right
    miss = np.abs(ours[0] - theirs.real)
    if len(ours) > 1:
        miss += np.abs(ours[1] - theirs.imag)
    return np.where(np.isfinite(miss), miss, 0) - MISREAD * rounding(np.abs(left) + np.abs(right))


def _misreading(where: str) -> NoReformulation:
    return NoReformulation(f"The reading of {where} disagrees with CVXPY's own value of it.")
