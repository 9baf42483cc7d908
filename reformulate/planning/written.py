"""A chain, written down step by step. It works on a copy of the problem, so no solve depends on it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..arrays import Array
from ..atoms.functions import Handle
from ..certificates.evaluation import Evaluation
from ..certificates.statement import Point, Statement
from ..errors import NoReformulation
from ..graph.model import Model
from ..transforms.contract import Step, Transform
from ..writing.convex_writer import NotConvex
from ..writing.draft import Draft, NeedsValues
from ..writing.finishing import finished, first_draft
from ..writing.following import following
from ..writing.problem import UNSOLVED, ConvexProblem
from ..writing.script import Notation, Script, script_of
from .chain import Chain


class WrittenChain:
    """The `drafts` are the problem as typed, and then after each step for as far as the steps can be written.

    `frozen` are the Parameters whose values had to take their place.
    """

    def __init__(
        self, statement: Statement, chain: Chain, transforms: Mapping[str, Transform], earlier: "WrittenChain | None"
    ) -> None:
        """It takes over the drafts of an `earlier` one that differ only by the values of live Parameters."""
        self.statement = statement
        self.chain = chain
        self.frozen: dict[int, cp.Parameter] = {}
        self.drafts: list[Draft] = []
        self._obstacle: NoReformulation | None = None
        while True:
            try:
                self._write(transforms)
                break
            except NeedsValues as need:
                own = {each.id: each for parameter in need.parameters for each in _sources_of(parameter)}
                assert not own.keys() <= self.frozen.keys()
                self.frozen |= own
        if earlier is not None and self._is_like(earlier):
            self.drafts, self.final, self.problem = earlier.drafts, earlier.final, earlier.problem

    @property
    def frozen_names(self) -> list[str]:
        return [parameter.name() for parameter in self.frozen.values()] if self._obstacle is None else []

    def _write(self, transforms: Mapping[str, Transform]) -> None:
        self.drafts = [first_draft(self.statement, self.frozen)]
        start = Chain(self.drafts[0].model)
        chain = start.completed({name: transforms[name] for name in self.chain.names})
        if chain is None and self.chain.names == ("respell",):  # with numbers for its Parameters, it may be DCP
            chain = start.completed({"convex": transforms["convex"]})
        try:
            if chain is None:
                raise NotConvex
            for step in chain.steps:
                self.drafts.append(_written(step, self.drafts[-1]))
        except NoReformulation as obstacle:
            self._obstacle = obstacle

    @cached_property
    def final(self) -> Draft:
        if self._obstacle is not None:
            raise self._obstacle
        is_as_typed = all(new is old for new, old in zip(self.drafts[-1].parts, self.drafts[0].parts))
        draft = self.drafts[-1] if is_as_typed else finished(self.drafts[-1])
        if not draft.problem().is_dcp():
            raise NotConvex
        return draft

    @cached_property
    def problem(self) -> ConvexProblem:
        return self.final.problem(ConvexProblem)

    def script(self) -> Script:
        notes = [f"{step}." for step in self.chain.records]
        if self.final.caveat is not None:
            notes.append(self.final.caveat)
        elif not self.chain.is_exact:
            notes.append("So `value` is a bound. It is the optimum if the answer meets the problem as it was typed.")
        return script_of([*self.drafts, self.final], notes)

    def shown(self) -> list[str]:
        """Each draft in words, under the names that the script uses."""
        drafts = self.drafts
        with suppress(NoReformulation):
            drafts = [*drafts[:-1], self.final]
        notation = Notation(drafts)
        return [notation.shown(draft) for draft in reversed(drafts)][::-1]

    def _is_like(self, other: "WrittenChain") -> bool:
        """Whether both are the same problem of the live Parameters."""
        if self.frozen.keys() != other.frozen.keys() or self.chain.names != other.chain.names:
            return False
        with suppress(NoReformulation):
            ours = script_of([*self.drafts, self.final], [])
            theirs = script_of([*other.drafts, other.final], [])
            return ours.code == theirs.code and all(map(_are_equal, ours.data.values(), theirs.data.values()))
        return False

    def answer(self, statement: Statement) -> Point | None:
        """The user's variables, from the user's solve of the problem. None if that has given no point."""
        if not all(np.array_equal(statement.parameters[key], self.statement.parameters[key]) for key in self.frozen):
            raise ValueError(UNSOLVED)
        tree = Evaluation({**statement.parameters, **self.problem.solution_values()})
        if self.problem.status not in cp.settings.SOLUTION_PRESENT or not self.final.answers:
            return None
        if any(isinstance(variable, Handle) for variable in statement.variables):
            return None  # a solver's spline is too rough for the checker
        return {variable.id: tree.value(answer) for variable, answer in zip(statement.variables, self.final.answers)}


def _written(step: Step, draft: Draft) -> Draft:
    if step.write is not None:
        return step.write(draft)
    if isinstance(step.target, Model):
        return following(draft, step.target, step.point_back, step.bound_back)
    problem = step.target.convex  # which knows no way back
    draft.require_numbers()
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    draft = draft.with_cost(sign, problem.objective.expr, step.bound_back)
    return replace(draft, constraints=tuple(problem.constraints), answers=())


def _sources_of(parameter: cp.Parameter) -> list[cp.Parameter]:
    formula = getattr(parameter, "formula", parameter)
    return formula.parameters()


def _are_equal(first: Array, second: Array) -> bool:
    if sp.issparse(first) and sp.issparse(second):
        return first.shape == second.shape and not (first != second).nnz
    return np.array_equal(first, second)
