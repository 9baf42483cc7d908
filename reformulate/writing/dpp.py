"""Makes a draft follow the DPP rules, so that CVXPY compiles it once for all values of its Parameters."""

from dataclasses import replace

import cvxpy as cp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression

from ..certificates.walking import replaced, walk, with_arguments
from .derived import DerivedParameter
from .draft import Draft
from .standins import cut_at, is_live_data, structure_of
from .trees import Factor, Part, Tree, factors_of, parameters_in, product, shaped, times, total


def as_dpp(draft: Draft) -> Draft:
    """The draft itself, if it is DPP already or cannot be made so."""
    if not parameters_in(draft.parts) or draft.problem().is_dpp():
        return draft
    objective, *constraints = _with_derived_parameters(_Products().mended(draft.parts))
    mended = replace(draft, objective=objective, constraints=tuple(constraints))
    return mended if mended.problem().is_dpp() else draft


class _Products:
    """In a product, only one factor may hold Parameters."""

    def __init__(self) -> None:
        self._added: list[cp.Constraint] = []

    def mended(self, parts: list[Part]) -> list[Part]:
        copies: dict[int, Part] = {}
        for node in walk(parts, copies):
            args = [copies[id(arg)] for arg in node.args]
            copy = with_arguments(node, args)
            is_product = isinstance(copy, cp.multiply | DivExpression) and not copy.is_constant()
            if is_product and not copy.is_dpp():
                copy = shaped(self._gathered(factors_of(copy)), copy.shape)
            copies[id(node)] = copy
        return [*(copies[id(part)] for part in parts), *self._added]

    def _gathered(self, factors: list[Factor]) -> Tree:
        """With all the data as one factor. So a (x + b) is a x + a b, and in a f(x + b) a variable bounds f."""
        data = [factor for factor in factors if factor[0].is_constant()]
        rest = product(factor for factor in factors if not factor[0].is_constant())
        if not parameters_in([rest]):
            return times(product(data), rest)
        if isinstance(rest, AddExpression):
            return total([self._gathered([*data, *factors_of(term)]) for term in rest.args])
        bound = cp.Variable(rest.shape, name="bound", nonneg=rest.is_nonneg() and rest.is_convex())
        if rest.is_affine():
            self._added.append(rest == bound)
        else:
            self._added.append(rest <= bound if rest.is_convex() else rest >= bound)
        return times(product(data), bound)


def _with_derived_parameters(parts: list[Part]) -> list[Part]:
    """A Parameter of its own for all data that are not affine in the user's Parameters."""
    known: dict[object, DerivedParameter] = {}
    derived = {}
    for data in cut_at(parts, is_live_data)[0]:
        if not (cp.Variable(data.shape) == data).is_dpp():
            derived[id(data)] = known.setdefault(structure_of(data), _derived(data))
    return replaced(parts, derived)


def _derived(formula: Tree) -> DerivedParameter:
    name = "_".join(parameter.name() for parameter in parameters_in([formula]))
    is_nonneg = formula.is_nonneg()
    signs = {"nonneg": is_nonneg, "nonpos": formula.is_nonpos() and not is_nonneg}
    return DerivedParameter(formula, f"log_{name}" if isinstance(formula, cp.log) else f"from_{name}", **signs)
