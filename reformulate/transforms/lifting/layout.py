"""From a model to its forms and its factor, with the linear constraints dealt with."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse
from ...graph.model import Model
from ...graph.nodes import ONE, Nodes
from ...graph.normal import simplify
from ...programs.least_norm import least_squares
from .determinants import with_determinants_turned
from .equalities import solved_equalities
from .forms import Forms
from .frames import Rotations
from .spectrum import Spectrum
from .symmetry import Factor, smallest_factor
from .tightening import linear_rows, with_products_of_cuts

# The origin moves if that leaves the factors with less than this share of their constants.
FAR = 0.03


@dataclass(frozen=True, eq=False)
class Gauge:
    """Rows A @ y <= 0, or == 0 where `equal`, that only choose among the factors of X, as imag(V[0]) == 0 does."""

    A: Array
    equal: Array


@dataclass(frozen=True, eq=False)
class Layout:
    """A model whose `variables` are to be lifted. Followed by a 1 they are basis @ [y; 1], and the factor holds y.

    fractions  The numerators and then the denominators, if the objective is the largest of some ratios.
    free       The variables whose names y takes.
    gauge      Rows that were left out, and that turning the factor has to meet.
    """

    model: Model
    variables: Nodes
    fractions: Nodes
    free: Nodes
    basis: Sparse | None = None
    gauge: Gauge | None = None
    proposed: Factor | None = None

    @cached_property
    def forms(self) -> Forms:
        forms = Forms.of(self.model, self.variables, self.fractions)
        return forms if self.basis is None else forms.substituted(self.basis, self.free)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        return Spectrum.of(self.forms) if self.proposed is None or self.proposed.is_plain else None

    @cached_property
    def factor(self) -> Factor:
        if self.spectrum is not None:
            return self.spectrum.factor
        if self.proposed is None:
            return smallest_factor(self.forms, self.model)
        return self.proposed if self.proposed.fits(self.forms) else Factor.plain(len(self.free))

    @cached_property
    def meaning(self) -> Nodes:
        """The lifted variables, where the free ones stand for y."""
        return self.free.at(np.append(self.free.ids, ONE)).combined(self._basis[:-1])

    @property
    def _basis(self) -> Sparse:
        return sp.eye_array(len(self.free) + 1, format="csr") if self.basis is None else self.basis

    def with_symmetric_frames(self) -> "Layout":
        rotations = Rotations.of(self.model) if self.factor.is_plain else None
        if rotations is None:
            return self
        turned = (replace(self, model=model) for model in rotations.restated())
        return next((each for each in turned if not each.factor.is_plain), self)

    def with_symmetric_determinants(self) -> "Layout":
        model = with_determinants_turned(self.model)
        if model is self.model:
            return self
        turned = replace(self, model=model)
        return turned if turned.factor.height < self.factor.height else self

    def with_level_squared(self) -> "Layout":
        """A lone a @ x == c, such as a filter's gain at rest, is (a @ x)² == c² with a choice of sign."""
        model = self.model
        is_level = linear_rows(model, self.variables) & (model.rows.offset() != 0)
        if is_level.sum() != 1 or not model.equal[is_level].all() or not self.factor.is_plain:
            return self
        level = model.rows[is_level]
        share = simplify((level - level.offset()) / -level.offset())
        rows = model.graph.concatenate([simplify(share**2 - 1.0), simplify(-share)])
        squared = replace(self, model=model.keeping(~is_level).adding(rows, equal=np.array([True, False])))
        return self if squared.without_gauge().spectrum is None else squared

    def without_equalities(self) -> "Layout | None":
        """None if they leave nothing to lift."""
        factor = self.factor
        chosen = self.model.equal & linear_rows(self.model, self.variables)
        if not chosen.any():
            return self
        is_used, is_defined, basis = solved_equalities(self.model, chosen, self.variables, factor)
        if is_defined.all():
            return None
        if not is_defined.any():
            return self
        free = self.variables[np.sort(factor.place[~is_defined], axis=None)]
        return Layout(
            self.model.keeping(~is_used), self.variables, self.fractions, free, basis, None, factor.keeping(~is_defined)
        )

    def without_gauge(self) -> "Layout":
        """Rows without a constant, if they alone keep the factor from turning freely. Many could not all be met."""
        model = self.model
        chosen = linear_rows(model, self.variables) & (model.rows.offset() == 0)
        if not chosen.any() or np.sum(chosen & ~model.equal) > self.factor.place[0].size:
            return self
        A = model.rows[chosen].affine(self.variables)[0] @ self._basis[:-1, :-1]
        gauge = Gauge(A.toarray(), model.equal[chosen])
        free = replace(self, model=model.keeping(~chosen), gauge=gauge, proposed=self.factor)
        return self if free.forms.has_linear_terms or self._basis[:-1, [-1]].nnz else free

    def with_products(self) -> "Layout":
        """Products of cuts would break any symmetry, so only a plain factor gets them."""
        tight = with_products_of_cuts(self.model, self.variables) if self.factor.is_plain else self.model
        return self if tight is self.model else replace(self, model=tight, proposed=self.factor)

    def centred(self) -> "Layout":
        """Far from the origin, the forms' coefficients would cancel."""
        if not self.forms.has_linear_terms:
            return self
        factors = self.forms.curved_factors
        offsets = factors[:, [-1]].toarray().ravel()
        if not offsets.any():
            return self
        centre = least_squares(factors[:, :-1], -offsets)
        if not np.linalg.norm(factors[:, :-1] @ centre + offsets) < FAR * np.linalg.norm(offsets):
            return self
        shift = sp.eye_array(len(centre) + 1, format="lil")
        shift[:-1, -1] = centre
        return replace(self, basis=self._basis @ shift.tocsr(), proposed=self.factor)
