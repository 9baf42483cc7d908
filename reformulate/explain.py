"""Plans and refusals in words."""

from collections.abc import Sequence

from .certificates.proof import Rewrite
from .transforms.base import Refusal


def step_lines(step: Rewrite) -> list[str]:
    lines = [f"{step}."]
    for before, after in step.changes:
        lines += [f"before:  {before}", f"after:   {after}"]
    return lines + [f"checked: {condition.text}" for condition in step.conditions]


def explain_steps(steps: Sequence[Rewrite]) -> str:
    lines = [f"{number}. " + "\n     ".join(step_lines(step)) for number, step in enumerate(steps, 1)]
    if any(step.relation == "relaxation" for step in steps):
        lines.append("A relaxation gives a bound. The answer is optimal only if a feasible point meets it.")
    return "\n".join(lines)


def explain_refusals(refusals: Sequence[tuple[tuple[str, ...], Refusal]]) -> str:
    """What stands in the way. Each refusal comes with its chain of names, which ends in its own transform."""
    reasons: dict[str, str] = {}
    plain = [(names, refusal) for names, refusal in refusals if names == ("convex",)]
    near = [(names, refusal) for names, refusal in refusals if refusal.near]
    for names, refusal in sorted(near or plain or refusals, key=lambda entry: len(entry[0])):
        reasons.setdefault(refusal.reason, ", then ".join(names))
    return "\n".join(f"  - {names}: {reason}" for reason, names in list(reasons.items())[:6])
