"""Quadratic problems as CVXPY trees: each is linear in a semidefinite matrix, from which a vector is drawn."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.proof import Increasing
from ...certificates.quadric import Quadric
from ...errors import NoReformulation
from ...forms.affine import AffineSubspace
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.replacing import affine_image, between, in_place_of, inner, named
from .program import LARGEST_SDP
from .proof import QuadraticPair
from .typed_forms import typed_matrices


def lifted_pair(
    draft: Draft, pair: QuadraticPair, flat: AffineSubspace, centre: Array, bound_back: tuple[Increasing, ...]
) -> Draft:
    """The matrix stands for [y; 1][y; 1]', where y is the step from the centre."""
    moments = _moments_of_order(len(centre) + 1)
    centred = pair.about(centre)
    cost = named(draft.users_sign * centred.cost.homogeneous().A, "Q")
    limited = named(centred.limited.homogeneous().A, "C")
    limits = between(pair.low, inner(limited, moments), pair.high)
    y = Computed(point_of_moments, centre.shape, moments, limited) if limits else moments[-1, :-1]
    point = affine_image(flat.point(centre), flat.basis, y)
    return in_place_of(draft, inner(cost, moments), [moments[-1, -1] == 1, *limits], point, bound_back)


@standalone
def point_of_moments(moments: Array, C: Array) -> Array:
    # The mean, moved along an axis of the spread until the constraint has the value that the moments give it.
    mean = moments[-1]
    values, vectors = np.linalg.eigh(moments - np.outer(mean, mean))
    axes = (vectors * np.sqrt(np.maximum(values, 0))).T
    gap = sum(axis @ C @ axis for axis in axes)
    axis = max(axes, key=lambda axis: gap * (axis @ C @ axis))
    step = min(np.roots([axis @ C @ axis, 2 * axis @ C @ mean, -gap]).real, key=abs, default=0)
    return (mean + step * axis)[:-1]


def lifted_ratio(
    draft: Draft,
    pair: QuadraticPair,
    flat: AffineSubspace,
    centre: Array,
    dropped: list[Quadric],
    bound_back: tuple[Increasing, ...],
) -> Draft:
    """The matrix stands for v v', where v is a multiple of the step from the centre, or else of [step; 1].

    Any vector in a solution's range is optimal. It is scaled so that the `dropped` functions are at most zero.
    """
    moments = _moments_of_order(pair.cost.order)
    is_in_typed_variables = pair.cost.order == len(flat.variables) == len(centre) and not centre.any()
    typed = typed_matrices(draft) if is_in_typed_variables else None
    top, bottom = typed or (named(draft.users_sign * pair.cost.A, "N"), named(pair.limited.A, "D"))
    if pair.cost.order > len(centre):
        y = moments[-1, :-1] / moments[-1, -1]
    else:
        y = Computed(leading_column, centre.shape, moments, bottom)
    if dropped:
        limits = np.array([function.about(centre).homogeneous().A for function in dropped])
        y = Computed(scaled_to_meet, centre.shape, y, named(limits, "limits"))
    point = affine_image(flat.point(centre), flat.basis, y)
    unit_bottom = inner(bottom, moments) == 1
    if typed is None:
        return in_place_of(draft, inner(top, moments), [unit_bottom], point, bound_back)
    replace(draft, objective=cp.Constant(0.0)).require_numbers()  # only the objective's Parameters stay live
    draft = draft.at(point)
    return replace(draft, objective=inner(top, moments), constraints=(unit_bottom,))


@standalone
def leading_column(moments: Array, D: Array) -> Array:
    sizes = np.diag(moments @ D @ moments)
    return moments[np.argmax(sizes)] / np.sqrt(np.max(sizes))


@standalone
def scaled_to_meet(v: Array, limits: Array) -> Array:
    # Along v each limit is a parabola, which must not be positive.
    parabolas = [[v @ G[:-1, :-1] @ v, 2 * G[-1, :-1] @ v, G[-1, -1]] for G in limits]
    scales = [1, -1, *(root.real for each in parabolas if each[2] for root in np.roots(each))]
    return v * min(scales, key=lambda scale: max(0, *(np.polyval(each, scale) for each in parabolas)))


def _moments_of_order(order: int) -> cp.Variable:
    if order > LARGEST_SDP + 1:
        raise NoReformulation(f"The semidefinite program is not built past {LARGEST_SDP} variables.")
    return cp.Variable((order, order), PSD=True, name="moments")
