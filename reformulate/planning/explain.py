"""Plans and refusals in words."""

from collections.abc import Sequence

from ..certificates.proof import Rewrite
from ..certificates.statement import Statement
from ..display import paragraph, table
from .covariances import indefinite_forms

RELAXED = "A relaxation gives a bound. The answer is optimal only if a feasible point meets it."


def _details(steps: Sequence[Rewrite], problems: Sequence[str]) -> list[list[tuple[str, str]]]:
    """For each step, its labelled texts. `problems` are the typed one, and then what the first steps make of it."""
    details = []
    for place, step in enumerate(steps):
        texts = [("before", problems[0])] if place == 0 else []
        if place + 1 < len(problems):
            before, after = problems[place : place + 2]
            texts.append(("after", "the same" if after == before else after))
        else:
            texts += [pair for change in step.changes for pair in zip(("before", "after"), change)]
        details.append(texts + [("checked", text) for text in dict.fromkeys(each.text for each in step.conditions)])
    return details


def _remarks(steps: Sequence[Rewrite], frozen: Sequence[str], statement: Statement) -> list[str]:
    remarks = [RELAXED] if any(step.relation == "relaxation" for step in steps) else []
    if frozen:
        remarks.append(
            f"These Parameters are frozen at their present values in the convex problem: {', '.join(frozen)}."
        )
    return remarks + list(map(str, indefinite_forms(statement)))


def steps_as_html(
    steps: Sequence[Rewrite], problems: Sequence[str], frozen: Sequence[str], statement: Statement
) -> str:
    tables = [
        table(f"{number}. {step.name} ({step.relation})", [("why", step.summary), *details], ("before", "after"))
        for number, (step, details) in enumerate(zip(steps, _details(steps, problems)), 1)
    ]
    return "".join([*tables, *map(paragraph, _remarks(steps, frozen, statement))])


def explain_steps(
    steps: Sequence[Rewrite], problems: Sequence[str], frozen: Sequence[str], statement: Statement
) -> str:
    lines = []
    for number, (step, details) in enumerate(zip(steps, _details(steps, problems)), 1):
        lines.append(f"{number}. {step}.")
        lines += [f"     {label + ':':9}" + text.replace("\n", "\n" + 14 * " ") for label, text in details]
    return "\n".join([*lines, *_remarks(steps, frozen, statement)])
