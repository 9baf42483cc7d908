"""Why a solve has left a gap, or has nothing to show."""

from ..certificates.proof import WithinRange
from ..errors import NoReformulation, SolverFailure
from .covariances import repair_advice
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
    return runner.plan.refusal(why)


def gap_message(runner: Runner) -> str:
    best = runner.best
    if approximated := runner.plan.source.statement.approximated:
        return f"Not proved optimal: CVXPY's cones only approximate {approximated}, so they give no bound."
    reasons = [repair_advice(runner.plan.source.model), best.verdict.remark, runner.failure]
    if runner.context.remaining <= 0:
        reasons.append(f"{_limit(runner).capitalize()} was reached.")
    exact = [chain for chain in runner.tried if chain.is_exact]
    if not exact:  # otherwise no refusal is what stood in the way
        reasons += [_shortfall(runner), runner.plan.obstacles()]
    if not any(reasons):
        reasons.append(f"The solver was not accurate enough to close the gap after {exact[0].names[0]}.")
    return "\n".join([f"Not proved optimal: {best.interval()}.", *filter(None, reasons)])


def _shortfall(runner: Runner) -> str:
    """How far the methods got, where none was exact."""
    strongest = runner.best.strongest
    if strongest is None or isinstance(strongest.argument.proof, WithinRange):
        return "Only a local search was possible, as no exact rewrite applies:"
    names = " and ".join(step.name for step in runner.chain.records if step.relation == "relaxation")
    return f"No point was found that meets the bound from {names}, and no exact rewrite applies:"


def _limit(runner: Runner) -> str:
    return "the time limit" if runner.has_time_limit else f"the default time limit of {runner.patience:g} s"


def _had_exact_route(runner: Runner) -> bool:
    return bool(runner.tried) and not runner.tried[0].program.narrows_gap
