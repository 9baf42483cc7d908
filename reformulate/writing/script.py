"""A draft as a Python script that needs only CVXPY, NumPy and SciPy."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..certificates.walking import replaced
from .declarations import WIDTH, Declarations, number
from .draft import OPTIMUM, Draft
from .identifiers import comment
from .printer import Printer
from .trees import Tree, parameters_in, variables_in

# An array of more numbers than this is read by name. In a script of too many lines, so is one of half as many.
MOST_NUMBERS = 20
MOST_LINES = 40
MOST_UPDATES = 50
MOST_SHOWN = 12  # constraints, in an explanation


@dataclass(frozen=True)
class Script:
    """`data` is what the `code` reads by name."""

    code: str
    data: dict[str, Any]


def script_of(drafts: Sequence[Draft], notes: Sequence[str]) -> Script:
    """The last of a chain's drafts, under these comments."""
    script = Notation(drafts).script(drafts[-1], notes)
    if script.code.count("\n") <= MOST_LINES:
        return script
    return Notation(drafts, MOST_NUMBERS // 2).script(drafts[-1], notes)


class Notation:
    """One set of names for all the drafts of a chain. The user's variables have the first choice."""

    def __init__(self, drafts: Sequence[Draft], most_numbers: int = MOST_NUMBERS) -> None:
        self.declarations = Declarations(_inline, most_numbers)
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
        work = [*self._stating(draft), *self._solving(draft), *self._answering(draft)]
        declared = self.declarations
        if declared.given:
            notes = [*notes, f"Read by name from `reformulation.data`: {', '.join(declared.given)}."]
        comments = [line for note in notes for line in _as_comment(note)]
        leaves = [*declared.parameters.values(), *declared.variables.values()]
        paragraphs = [declared.arrays, [*comments, *leaves, *work]]
        body = "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
        body = "\n\n\n".join([*declared.functions, body])
        imports = [*declared.imports, "import numpy as np"] if "np." in body else declared.imports
        gap = "\n\n\n" if declared.functions else "\n\n"
        return Script(
            "\n".join(sorted(imports, key=lambda line: line.startswith("from"))) + f"{gap}{body}\n", declared.given
        )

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
        solve = f"problem.solve(solver=cp.{solver_for(draft)})"
        if draft.update is None:
            return [solve]
        parameter, tree = draft.update
        update = f"{self.declarations.leaf(parameter)}.value = {_inline(self.declarations, tree)}"
        return [f"for _ in range({MOST_UPDATES}):", f"    {solve}", f"    {update}"]

    def _answering(self, draft: Draft) -> list[str]:
        """A variable gives its name up last, since the other answers may need it."""
        needs_point = any(variable is not OPTIMUM for variable in variables_in([draft.value]))
        named = list(zip(self.own_names, draft.answers))
        named.sort(key=lambda pair: pair[0] in self.declarations.variables)
        named = [("value", draft.value), *named] if needs_point else named
        printer = Printer(self.declarations, [tree for _, tree in named], computes=True)
        lines = [f"{name} = {printer(tree)}" for name, tree in named]
        value = f"value = {self._value(draft, OPTIMUM if needs_point else draft.value)}"
        if all(isinstance(tree, cp.Variable) for _, tree in named):
            return [value, *lines]
        return [
            value,
            "if np.isfinite(problem.value):",
            *(textwrap.indent(line, "    ") for line in (*printer.lines, *lines)),
        ]

    def _value(self, draft: Draft, formula: Tree) -> str:
        """Without a feasible point it is the user's worst infinity, which exp(-inf) and (-inf)² are not."""
        text = _inline(self.declarations, formula)
        worst = draft.users_sign * np.inf
        (at_worst,) = replaced([formula], {id(OPTIMUM): cp.Constant(draft.sign * np.inf)})
        if not parameters_in([formula]) and at_worst.value == worst:
            return text
        return f"{number(worst)} if problem.value == {number(draft.sign * np.inf)} else {text}"


def _as_comment(note: str) -> list[str]:
    return textwrap.wrap(comment(note), WIDTH, initial_indent="# ", subsequent_indent="#   ")


def solver_for(draft: Draft) -> str:
    """CVXPY's own choice would depend on what is installed."""
    if draft.solver is not None:
        return draft.solver
    sets = [each for each in draft.constraints if isinstance(each, cp.FiniteSet)]
    others = tuple(each for each in draft.constraints if not isinstance(each, cp.FiniteSet))
    problem = replace(draft, constraints=others).problem()
    is_integer = any(each.attributes["boolean"] or each.attributes["integer"] for each in variables_in(draft.parts))
    if not (sets or is_integer):
        return cp.CLARABEL
    return cp.HIGHS if problem.is_lp() else cp.SCIP


def _inline(declarations: Declarations, tree: Tree, computes: bool = True) -> str:
    """With no lines of its own, since it is evaluated more than once."""
    return Printer(declarations, [], computes, is_inline=True)(tree)
