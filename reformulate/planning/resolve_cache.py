"""What a proved solve leaves for the next one, at other values of the Parameters."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse
from ..certificates.proof import Condition
from ..certificates.units import UnitFit
from ..errors import NoReformulation, within_limits
from ..graph.model import Model
from ..graph.values import Values
from ..programs.conic import ConicProgram
from ..reading.source import Source
from ..transforms.contract import Step, traits_of
from .chain import Chain
from .coefficients import Coefficients, OpenModel, orientation
from .planner import Plan


class ResolveCache:
    """A chain that worked. Where it also works with the Parameters as variables, it is compiled once, that way."""

    def __init__(self, chain: Chain, plan: Plan) -> None:
        self.names = chain.names
        self._summaries = [step.summary for step in chain.steps]
        self._is_geometric = chain.steps[-1].log_columns
        self._transforms = {name: plan.transforms[name] for name in chain.names}
        self._statement = plan.source.statement
        self._may_compile = all(traits_of(each).is_pointwise for each in self._transforms.values())
        self._template: Template | None = None
        self._signs: Array | None = None  # the least and the largest that each coefficient has had

    def stop_compiling(self) -> None:
        self._may_compile = False

    def chain(self, plan: Plan) -> Chain | None:
        """The chain at the plan's values, if its conditions still hold."""
        compiled = self._from_template(plan.source) if self._may_compile else None
        return compiled or plan.root.completed(self._transforms)

    @cached_property
    def _coefficients(self) -> Coefficients | None:
        return Coefficients.of(self._statement)

    def _from_template(self, source: Source) -> Chain | None:
        if self._coefficients is None:
            return None
        values = self._coefficients.values(source.statement)
        earlier = [self._coefficients.values(self._statement)] if self._signs is None else self._signs
        if not np.isfinite([*earlier, values]).all():  # an infinite limit
            return None
        seen = np.sign([*earlier, values])
        signs = np.array([seen.min(axis=0), seen.max(axis=0)])
        if self._signs is None or not np.array_equal(signs, self._signs):
            self._template = self._compiled(source, self._coefficients, signs)
            self._signs = signs
        if self._template is None:
            self.stop_compiling()
            return None
        return self._template.at(values * orientation(signs[1]))

    def _compiled(self, source: Source, coefficients: Coefficients, signs: Array) -> "Template | None":
        with suppress(NoReformulation), within_limits():
            opened = OpenModel.of(source.statement, coefficients, *signs)
            if not self._is_geometric:  # there a product with a coefficient is a monomial already
                opened = opened.with_products_named()
            chain = Chain(replace(opened.model, spelling=source)).completed(self._transforms)
            if chain is not None:
                steps = (replace(step, summary=text) for step, text in zip(chain.steps, self._summaries))
                return Template.of(replace(chain, steps=tuple(steps)), opened, source.model)
        return None


@dataclass(eq=False)
class Template:
    """A chain whose conic program has columns for the coefficients and for their products with other columns."""

    chain: Chain
    program: ConicProgram
    factors: Values  # of the products, as functions of the coefficients
    coefficients: Array  # their columns
    products: Array
    bases: Array  # for each product, the column that its factor multiplies
    fit: UnitFit | None = None  # whose units the last program had

    @classmethod
    def of(cls, chain: Chain, opened: OpenModel, own: Model) -> "Template | None":
        """None if the program is not conic, or a step has removed one of those variables."""
        kept = chain.last_model.variables.ids
        tied = opened.coefficients.ids, opened.products.ids, opened.bases.ids
        if not isinstance(chain.program, ConicProgram) or not np.isin(np.concatenate(tied), kept).all():
            return None
        coefficients, products, bases = (np.searchsorted(kept, ids) for ids in tied)
        factors = Values(opened.factors, opened.coefficients, np.ones(len(coefficients)))
        steps = _leading_back(chain.steps[0], opened.model, own), *chain.steps[1:]
        return cls(replace(chain, steps=steps), chain.program, factors, coefficients, products, bases)

    def at(self, values: Array) -> Chain | None:
        """The chain with those columns substituted away."""
        last = self.chain.steps[-1]
        basis, origin = self._substitution(values, last.log_columns)
        if not (np.isfinite(basis.data).all() and np.isfinite(origin).all()):
            return None
        program = self.program.substituted(basis, origin, self.fit)
        self.fit = program.conic.fit
        step = replace(last, target=program, point_back=lambda y: last.point_back(basis @ y + origin))
        return replace(self.chain, steps=(*self.chain.steps[:-1], step))

    def _substitution(self, values: Array, in_logarithms: bool) -> tuple[Sparse, Array]:
        """All the columns as basis @ the other columns + origin."""
        count = self.program.width
        origin = np.zeros(count)
        origin[self.coefficients] = np.log(values) if in_logarithms else values
        scale = np.ones(count)
        scale[self.coefficients] = 0
        scale[self.products] = self.factors.moved(values).value
        base = np.arange(count)
        base[self.products] = self.bases
        is_kept = ~np.isin(np.arange(count), np.append(self.coefficients, self.products))
        place = np.maximum(is_kept.cumsum() - 1, 0)
        basis = sp.csr_array((scale, place[base], np.arange(count + 1)), shape=(count, int(is_kept.sum())))
        return basis, origin


def _leading_back(first: Step, opened: Model, own: Model) -> Step:
    """The first step from the open model, with maps that drop what that has added to the user's own."""
    size = len(own.variables)
    added = slice(len(own.rows), len(opened.rows))
    carry = first.multipliers_back
    return replace(
        first,
        relation=first.relation if opened.equal[added].all() else "relaxation",
        conditions=(*first.conditions, Condition("the Parameters have the signs that this step was compiled for")),
        point_back=lambda x: first.point_back(x)[:size],
        multipliers_back=carry and (lambda multipliers: np.delete(carry(multipliers), added)),
    )
