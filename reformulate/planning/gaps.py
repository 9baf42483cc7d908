"""Why a solve has left a gap, or has nothing to show."""

from ..certificates.proof import WithinRange
from ..errors import NoReformulation, SolverFailure
from .explain import explain_refusals
from .runner import Runner


def empty_handed(runner: Runner) -> NoReformulation:
    """The error for a solve that has neither a point nor a bound."""
    why = runner.failure or "no usable point or bound was found"
    if runner.context.remaining <= 0:
        why = f"{_limit(runner)} was reached"
    elif not runner.tried:
        return runner.plan.refusal()
    if _had_exact_route(runner):
        return SolverFailure(f"Nothing could be proved: {why}")
    return NoReformulation(f"No convex reformulation was found: {why}\n{explain_refusals(runner.plan.refusals)}")


def gap_message(runner: Runner) -> str:
    best = runner.best
    if approximated := runner.plan.source.statement.approximated:
        return f"Not proved optimal: CVXPY's cones only approximate {approximated}, so they give no bound."
    reasons = [best.verdict.remark, runner.failure]
    if runner.context.remaining <= 0:
        reasons.append(f"{_limit(runner).capitalize()} was reached.")
    relaxations = [step.name for step in runner.chain.records if step.relation == "relaxation"]
    has_range_only = best.strongest is None or isinstance(best.strongest.argument.proof, WithinRange)
    if relaxations and has_range_only and runner.chain.program.narrows_gap:
        reasons.append("Only a local search was possible, as no exact rewrite applies:")
    elif relaxations:
        names = " and ".join(relaxations)
        reasons.append(f"No point was found that meets the bound from {names}, and no exact rewrite applies:")
    if relaxations or not _had_exact_route(runner):
        reasons.append(explain_refusals(runner.plan.refusals))
    if not any(reasons):
        reasons.append(f"The solver was not accurate enough to close the gap after {runner.chain.names[0]}.")
    return "\n".join([f"Not proved optimal: {best.interval()}.", *filter(None, reasons)])


def _limit(runner: Runner) -> str:
    return "the time limit" if runner.has_time_limit else f"the default time limit of {runner.patience:g} s"


def _had_exact_route(runner: Runner) -> bool:
    return bool(runner.tried) and not runner.tried[0].program.narrows_gap
