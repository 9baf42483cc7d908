"""What a proved solve leaves for the next one, at other values of the Parameters."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ..arrays import Array
from ..certificates.proof import Condition
from ..errors import NoReformulation, within_limits
from ..graph.model import Model
from ..graph.values import Values
from ..programs.conic import ConicProgram
from ..reading.source import Source
from ..transforms import GEOMETRIC, POINTWISE
from ..transforms.contract import Transform
from ..transforms.convex.conic import convex, respell
from .coefficients import Coefficients, OpenModel, orientation
from .planner import Chain


class ResolveCache:
    """A chain that worked. Where it also works with the Parameters as variables, it is compiled once, that way."""

    def __init__(self, chain: Chain, source: Source, transforms: Mapping[str, Transform]) -> None:
        self.names, self._summaries = chain.names, [step.summary for step in chain.steps]
        self._transforms, self._statement = {name: transforms[name] for name in chain.names}, source.statement
        self._may_compile = all(name in POINTWISE for name in self.names)
        self._coefficients: Coefficients | None = None
        self._template: Template | None = None
        self._ends = np.zeros((2, 0))  # the least and the largest sign that each coefficient has had

    def stop_compiling(self) -> None:
        self._may_compile = False

    def chain(self, source: Source) -> Chain | None:
        """The chain at these values, if its conditions still hold."""
        if self._may_compile and (chain := self._from_template(source)):
            return chain
        return Chain.following(self._transforms, source.checked_model)

    def _from_template(self, source: Source) -> Chain | None:
        if self._coefficients is None and (found := Coefficients.of(self._statement)):
            self._ends, self._coefficients = np.tile(np.sign(found.values(self._statement)), (2, 1)), found
        if self._coefficients is not None:
            values = self._coefficients.values(source.statement)
            ends = np.array([np.minimum(self._ends[0], np.sign(values)), np.maximum(self._ends[1], np.sign(values))])
            if self._template is None or not np.array_equal(ends, self._ends):
                self._template, self._ends = self._compiled(source, self._coefficients, ends), ends
        self._may_compile = self._template is not None
        return None if self._template is None else self._template.at(values * orientation(self._ends[1]))

    def _compiled(self, source: Source, coefficients: Coefficients, ends: Array) -> "Template | None":
        is_geometric = self.names[-1] in GEOMETRIC  # there a product with a coefficient is a monomial already
        with suppress(NoReformulation), within_limits():
            opened = OpenModel.of(source.statement, coefficients, *ends)
            opened = opened if is_geometric else opened.with_products_named()
            transforms = {name: convex if each is respell else each for name, each in self._transforms.items()}
            if chain := Chain.following(transforms, opened.model):
                steps = (replace(step, summary=text, changes=()) for step, text in zip(chain.steps, self._summaries))
                return Template.of(replace(chain, steps=tuple(steps)), opened, source.model, is_geometric)
        return None


@dataclass(eq=False)
class Template:
    """A chain whose conic program has columns for the coefficients and for their products with other columns."""

    chain: Chain
    program: ConicProgram
    factors: Values
    columns: tuple[Array, Array, Array]  # of the coefficients, the products and the products' bases
    is_geometric: bool
    anchor: ConicProgram | None = None  # the last one whose units were computed

    @classmethod
    def of(cls, chain: Chain, opened: OpenModel, own: Model, is_geometric: bool) -> "Template | None":
        """None if a step has removed one of those variables."""
        last = chain.last_model
        tied = (opened.coefficients.ids, opened.products.ids, opened.bases.ids)
        assert isinstance(chain.program, ConicProgram)
        if not np.isin(np.concatenate(tied), last.variables.ids).all():
            return None
        first, size, added = chain.steps[0], len(own.variables), slice(len(own.rows), len(opened.model.rows))
        carry = first.multipliers_back
        entry = replace(
            first,
            relation=first.relation if opened.model.equal[added].all() else "relaxation",
            conditions=(*first.conditions, Condition("the Parameters have the signs that this step was compiled for")),
            point_back=lambda x: first.point_back(x)[:size],
            multipliers_back=carry and (lambda multipliers: np.delete(carry(multipliers), added)),
        )
        coefficients, products, bases = (np.searchsorted(last.variables.ids, ids) for ids in tied)
        factors = Values(opened.factors, opened.coefficients, np.ones(len(coefficients)))
        opening = replace(chain, steps=(entry, *chain.steps[1:]))
        return cls(opening, chain.program, factors, (coefficients, products, bases), is_geometric)

    def at(self, values: Array) -> Chain | None:
        """The chain with those columns substituted away: all the columns are basis @ the others + origin."""
        (coefficients, products, bases), count = self.columns, self.program.width
        is_kept, origin, scale, base = np.ones(count, bool), np.zeros(count), np.ones(count), np.arange(count)
        is_kept[coefficients] = is_kept[products] = False
        origin[coefficients], scale[coefficients] = np.log(values) if self.is_geometric else values, 0
        scale[products], base[products] = self.factors.moved(values).value, bases
        if not np.isfinite(origin + scale).all():
            return None
        place = np.maximum(is_kept.cumsum() - 1, 0)[base]
        basis = sp.csr_array((scale, place, np.arange(count + 1)), shape=(count, int(is_kept.sum())))
        program, last = self.program.substituted(basis, origin), self.chain.steps[-1]
        if self.anchor is None or not program.conic.borrow_units(self.anchor.conic):
            self.anchor = program
        step = replace(last, target=program, point_back=lambda y: last.point_back(basis @ y + origin))
        return replace(self.chain, steps=(*self.chain.steps[:-1], step))
