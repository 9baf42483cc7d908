"""From a model to its forms and its factor, with the linear constraints dealt with."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...graph.model import Model
from ...graph.nodes import Nodes
from .equalities import solved_equalities
from .forms import Forms
from .frames import with_frames_turned
from .spectrum import Spectrum
from .symmetry import Factor, smallest_factor
from .tightening import Gauge, linear_rows, with_products_of_cuts


@dataclass(frozen=True, eq=False)
class Layout:
    """A model, with the `variables` that are to be lifted laid out as a `factor`.

    fractions  The numerators and then the denominators, if the objective is the largest of some ratios.
    meaning    The variables of the model that it came from, in terms of its own.
    gauge      Rows that were left out, and that turning the factor has to meet.
    """

    model: Model
    variables: Nodes
    fractions: Nodes
    meaning: Nodes
    gauge: Gauge | None = None
    proposed: Factor | None = None

    @cached_property
    def forms(self) -> Forms:
        return Forms.of(self.model, self.variables, self.fractions)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        return Spectrum.of(self.forms) if self.proposed is None or self.proposed.is_plain else None

    @cached_property
    def factor(self) -> Factor:
        if self.spectrum is not None:
            return self.spectrum.factor
        if self.proposed is None:
            return smallest_factor(self.forms, self.model)
        return self.proposed if self.proposed.fits(self.forms) else Factor.plain(len(self.variables))

    def with_symmetric_frames(self) -> "Layout":
        if not self.factor.is_plain:
            return self
        turned = (replace(self, model=model) for model in with_frames_turned(self.model))
        return next((each for each in turned if not each.factor.is_plain), self)

    def without_equalities(self) -> "Layout | None":
        """None if they leave nothing to lift."""
        model, factor = self.model, self.factor
        chosen = model.equal & linear_rows(model, self.variables)
        if not chosen.any():
            return self
        is_used, is_defined, substitution = solved_equalities(model, chosen, self.variables, factor)
        if not is_defined.any() or is_defined.all():
            return None if is_defined.all() else self
        defined = self.variables[factor.place[is_defined].ravel()]
        is_kept = ~np.isin(model.variables.ids, defined.ids)
        model = model.keeping(~is_used).with_variables(is_kept, defined[:0]).mapped(substitution)
        model = model.keeping(model.rows.terms().varying().counts > 0)
        fractions, meaning = substitution(self.fractions), substitution(self.meaning)
        return Layout(model, self.variables.without(defined), fractions, meaning, None, factor.keeping(~is_defined))

    def without_gauge(self) -> "Layout":
        """Rows without a constant, if they alone keep the factor from turning freely. Too many could not all be met."""
        model = self.model
        chosen = linear_rows(model, self.variables) & (model.rows.offset() == 0)
        if not chosen.any() or np.sum(chosen & ~model.equal) > self.factor.place[0].size:
            return self
        gauge = Gauge(model.rows[chosen].affine(self.variables)[0].toarray(), model.equal[chosen])
        free = replace(self, model=model.keeping(~chosen), gauge=gauge, proposed=self.factor)
        return self if free.forms.has_linear_terms else free

    def with_products(self) -> "Layout":
        """Products of cuts would break any symmetry, so only a plain factor gets them."""
        tight = with_products_of_cuts(self.model, self.variables) if self.factor.is_plain else self.model
        return self if tight is self.model else replace(self, model=tight, proposed=self.factor)
