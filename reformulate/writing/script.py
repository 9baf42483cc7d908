"""A draft as a Python script that needs only CVXPY, NumPy and SciPy."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp

from .declarations import WIDTH, Declarations
from .draft import Draft
from .finishing import as_problem
from .identifiers import comment
from .printer import Printer
from .trees import Tree, variables_in

MOST_UPDATES = 50
MOST_SHOWN = 12  # constraints, in an explanation


@dataclass(frozen=True)
class Script:
    """`data` is what the `code` reads by name."""

    code: str
    data: dict[str, Any]


class Notation:
    """One set of names for all the drafts of a chain. The user's variables have the first choice."""

    def __init__(self, drafts: Sequence[Draft]) -> None:
        self.declarations = Declarations(_inline)
        own = drafts[0].variables
        self.own_names = [self.declarations.identifiers.take(variable.name()) for variable in own]
        for draft in drafts:
            for variable, name, answer in zip(own, self.own_names, draft.answers):
                if isinstance(answer, cp.Variable) and answer.name() == variable.name():
                    self.declarations.names.setdefault(answer.id, name)

    def shown(self, draft: Draft) -> str:
        """The problem alone, and only the start of a long one."""
        constraints = draft.constraints[:MOST_SHOWN]
        printer = Printer(self.declarations, [draft.objective, *constraints])
        lines = [f"{'minimise' if draft.sign > 0 else 'maximise':11}{printer(draft.objective)}"]
        lines += [f"{'' if place else 'subject to':11}{printer(each)}" for place, each in enumerate(constraints)]
        if left_out := len(draft.constraints) - len(constraints):
            lines.append(f"{'':11}... and {left_out:,} more")
        lines += [f"{'' if place else 'where':11}{line}" for place, line in enumerate(printer.lines[:MOST_SHOWN])]
        return "\n".join(textwrap.shorten(line, 4 * WIDTH) if len(line) > 4 * WIDTH else line for line in lines)

    def script(self, draft: Draft, notes: Sequence[str]) -> Script:
        """It leaves `problem`, `value`, and an array under the name of each of the user's variables."""
        stating = self._stating(draft)
        solving = self._solving(draft)
        declared = self.declarations
        comments = [
            line
            for note in notes
            for line in textwrap.wrap(comment(note), WIDTH, initial_indent="# ", subsequent_indent="#   ")
        ]
        if declared.given:
            comments.append(f"# Read by name from `reformulation.data`: {', '.join(declared.given)}.")
        blocks = [[f"\n{function}\n"] for function in declared.functions]
        blocks += [declared.arrays, [*comments, *declared.parameters, *declared.variables, *stating], solving]
        body = "\n\n".join("\n".join(block) for block in blocks if block).replace("\n\n\n\n", "\n\n\n")
        imports = declared.imports + ["import numpy as np"] * ("np." in body)
        return Script("\n".join(imports) + f"\n\n{body}\n", declared.given)

    def _stating(self, draft: Draft) -> list[str]:
        printer = Printer(self.declarations, draft.parts)
        objective = f"cp.{'Minimize' if draft.sign > 0 else 'Maximize'}({printer(draft.objective)})"
        constraints = [printer(constraint) for constraint in draft.constraints]
        arguments = f"{objective}, [{', '.join(constraints)}]" if constraints else objective
        on_one_line = f"problem = cp.Problem({arguments})"
        if len(on_one_line) <= WIDTH or not constraints:
            return [*printer.lines, on_one_line]
        goal, limits = map(self.declarations.identifiers.take, ("objective", "constraints"))
        listed = [f"{limits} = [{', '.join(constraints)}]"]
        if len(listed[0]) > WIDTH:
            listed = [f"{limits} = [", *(f"    {constraint}," for constraint in constraints), "]"]
        return [*printer.lines, f"{goal} = {objective}", *listed, f"problem = cp.Problem({goal}, {limits})"]

    def _solving(self, draft: Draft) -> list[str]:
        """The variables that keep their names give them up last, since the other answers may need them."""
        solve = f"problem.solve(solver=cp.{solver_for(draft)})"
        lines = [solve]
        if draft.update is not None:
            parameter, tree = draft.update
            update = f"{self.declarations.leaf(parameter)}.value = {_inline(self.declarations, tree)}"
            lines = [f"for _ in range({MOST_UPDATES}):", f"    {solve}", f"    {update}"]
        printer = Printer(self.declarations, [draft.value, *draft.answers], computes=True)
        value = f"value = {printer(draft.value)}"
        answers = [(name, printer(answer)) for name, answer in zip(self.own_names, draft.answers)]
        answers.sort(key=lambda pair: pair[1].startswith(f"{pair[0]}.value"))
        return [*lines, *printer.lines, value, *(f"{name} = {text}" for name, text in answers)]


def solver_for(draft: Draft) -> str:
    """CVXPY's own choice would depend on what is installed."""
    if draft.solver is not None:
        return draft.solver
    sets = [each for each in draft.constraints if isinstance(each, cp.FiniteSet)]
    others = tuple(each for each in draft.constraints if not isinstance(each, cp.FiniteSet))
    problem = as_problem(replace(draft, constraints=others))
    is_integer = any(each.attributes["boolean"] or each.attributes["integer"] for each in variables_in(draft.parts))
    if not (sets or is_integer):
        return cp.CLARABEL
    return cp.HIGHS if problem.is_lp() else cp.SCIP


def _inline(declarations: Declarations, tree: Tree, computes: bool = True) -> str:
    """With no lines of its own, since it is evaluated more than once."""
    return Printer(declarations, [], computes, is_inline=True)(tree)
