"""Plans and refusals in words."""

from collections.abc import Sequence

from ..certificates.proof import Rewrite
from ..display import table
from ..transforms.contract import Refusal


def _details(step: Rewrite) -> list[tuple[str, str]]:
    changes = [pair for change in step.changes for pair in zip(("before", "after"), change)]
    return changes + [("checked", condition.text) for condition in step.conditions]


def steps_as_html(steps: Sequence[Rewrite]) -> str:
    tables = (
        table(f"{number}. {step.name} ({step.relation})", [("why", step.summary), *_details(step)], ("before", "after"))
        for number, step in enumerate(steps, 1)
    )
    return "".join(tables)


def explain_steps(steps: Sequence[Rewrite]) -> str:
    lines = []
    for number, step in enumerate(steps, 1):
        lines += [f"{number}. {step}.", *(f"     {label + ':':9}{text}" for label, text in _details(step))]
    if any(step.relation == "relaxation" for step in steps):
        lines.append("A relaxation gives a bound. The answer is optimal only if a feasible point meets it.")
    return "\n".join(lines)


def explain_refusals(refusals: Sequence[tuple[tuple[str, ...], Refusal]]) -> str:
    """What stands in the way. Each refusal comes with its chain of names, which ends in its own transform."""
    reasons: dict[str, str] = {}
    plain = refusals[:1]  # of the cheapest transform, on the problem as typed
    near = [(names, refusal) for names, refusal in refusals if refusal.near]
    for names, refusal in sorted(near or plain or refusals, key=lambda entry: len(entry[0])):
        reasons.setdefault(refusal.reason, ", then ".join(names))
    return "\n".join(f"  - {names}: {reason}" for reason, names in list(reasons.items())[:6])
