"""A variable that is only ever seen through its logarithm."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...forms.ratio import logarithms
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, factors, proportional, simplify
from ...graph.text import show
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise, term

_NONE = Refusal("no variable occurs only under logarithms that other variables multiply")


@transform(Cost.TRIALS, needs=[continuous, elementwise, term(Kind.LOG), term(Kind.PRODUCT)])
def log_variable(model: Model) -> Step | Refusal:
    """Where x >= 0 occurs only as log(c xᵖ) and in its own limits, log x takes its place. Always exact.

    That makes nothing convex, but leaves a plain product for the next step: in a Weibull likelihood, that of the
    shape and the logarithm of the scale. Factors exp(a), as of a scale with covariates, come out of the logarithm too.
    """
    model = model.normal
    logs = model.parts(Kind.LOG)
    powers = factors(logs.inner())
    bases = logs.at(powers.node)
    is_variable = (bases.kind == Kind.VARIABLE) & (model.ranges.sign(bases) > 0)
    is_monomial = powers.all(is_variable | (bases.kind == Kind.EXP))
    is_limit = proportional(model.rows)[1].kind == Kind.VARIABLE
    others = model.graph.concatenate([model.objective, model.rows[~is_limit]])
    elsewhere = Substitution(logs[is_monomial], model.graph.variables(int(is_monomial.sum())))(others)
    multiplied = model.graph.below(model.parts(Kind.PRODUCT).inner().ids)
    is_multiplied = is_monomial & np.isin(logs.ids, multiplied)
    x = bases[powers.spread(is_multiplied) & is_variable].distinct()
    x = x[~np.isin(x.ids, x.graph.below(elsewhere.ids))]
    is_undone = is_monomial & powers.any(bases.kind == Kind.EXP)
    if not (len(x) or np.any(is_undone & is_multiplied)):
        return _NONE

    t = model.graph.variables_like(x, "log_{}")
    changed = logs[is_undone | (is_monomial & involves(logs, x))]
    powers = factors(changed.inner())
    is_own = np.isin(powers.node, x.ids)
    addends = logarithms(logs.at(powers.node)).updated(is_own, t[np.searchsorted(x.ids, powers.node[is_own])])
    join = model.graph.concatenate
    opened = Substitution(x, t.apply(Kind.EXP))(addends.sums(powers))  # an exponent may hold x too
    new, point_back = model.substituted(join([x, changed]), join([t.apply(Kind.EXP), opened]), t)
    return Step(
        _with_limits_in_logarithms(new, t),
        f"the logarithm of {show(x[0])} can serve as the variable" if len(x) else "a logarithm undoes an exponential",
        conditions=(Condition(f"{show(x[0])} occurs only under logarithms"),) if len(x) else (),
        point_back=point_back,
        point_forward=model.evaluator(join([model.variables.without(x), x.apply(Kind.LOG)])),
        then=("absorb_scale", "reciprocal"),
    )


def _with_limits_in_logarithms(model: Model, t: Nodes) -> Model:
    """Limits on exp(t) as limits on t, without those that always hold."""
    exponentials = simplify(t.apply(Kind.EXP))
    scale, core, offset = proportional(model.rows)
    is_limit = np.isin(core.ids, exponentials.ids)
    is_idle = is_limit & (scale < 0) & (offset <= 0) & ~model.equal
    is_limit &= scale * offset < 0
    limits = (core[is_limit].inner() - np.log(-offset[is_limit] / scale[is_limit])) * np.sign(scale[is_limit])
    domains = model.domains[~_is_exponential(model.domains, exponentials)]
    return model.edited(rows=model.rows.updated(is_limit, limits), domains=domains).keeping(~is_idle)


def _is_exponential(nodes: Nodes, exponentials: Nodes) -> Array:
    """Which are positive multiples of products of their powers."""
    terms = nodes.terms()
    parts = factors(nodes.at(terms.node))
    return terms.all((terms.weight > 0) & parts.all(np.isin(parts.node, exponentials.ids)))
