"""Costs that fall without end along a line."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, largest
from ...certificates.conic import Conic
from ...certificates.duals import Ray
from ...graph.model import Model
from ...graph.nodes import Kind
from ...programs.conic import STRIDES
from ...programs.contract import Context, Finding
from .incumbent import Incumbent
from .mixed_conic import MixedConic
from .mixed_form import MixedForm


def unbounded(model: Model, context: Context) -> Iterator[Finding]:
    """A feasible point, and a ray from it that is whole in every integer variable, if there are such."""
    program = MixedForm(model, lambda nodes: model.ranges.of(nodes)[1]).program(model.objective)
    if isinstance(program, str) or not program.conic.q.any() or len(program.exclusive) or len(program.conic.cones.psd):
        return
    conic = program.conic
    direction = _any_point(_directions(conic), program.integer, context)
    start = None if direction is None else _any_point(conic, program.integer, context)
    if start is not None and direction is not None:
        path = tuple((start + stride * direction)[: len(model.variables)] for stride in STRIDES)
        yield Finding(path[0], Ray(conic, direction), path)


def unbounded_from(model: Model, x: Array, context: Context) -> Iterator[Finding]:
    """The same in the variables that occur only linearly, with the others held where they are in x."""
    parts = model.parts()
    is_held = np.isin(model.variables.ids, model.graph.below(parts.ids[parts.kind > Kind.SUM]))
    if is_held.all() or model.memberships:
        return
    held = model.variables[is_held]
    linear, back = model.substituted(held, model.graph.constants(x[is_held]), held[:0])
    for found in unbounded(linear.normal, context):
        path = tuple(map(back, found.path))
        yield Finding(path[0], found.proof, path)


def _directions(conic: Conic) -> Conic:
    """Those in which the constraints allow any step, and the cost falls."""
    A = sp.vstack([conic.A, sp.csr_array(conic.q[None] / largest(conic.q))], format="csr")
    b = np.append(np.zeros(len(conic.b)), -1.0)
    return Conic.linear(conic.q, 0.0, A, b, replace(conic.cones, nonneg=conic.cones.nonneg + 1))


def _any_point(conic: Conic, integer: Array, context: Context) -> Array | None:
    costless = Conic.linear(0 * conic.q, 0.0, conic.A, conic.b, conic.cones)
    program = MixedConic.of(costless, integer, np.zeros(len(conic.b)), np.zeros((0, 2), int))
    x, _ = program.search(context, Incumbent())
    if x is None:
        return None
    x = np.where(integer, np.round(x), x)
    return next(program.polished(x, context), x)
