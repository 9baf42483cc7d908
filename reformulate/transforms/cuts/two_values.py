"""Variables that each take one of two values."""

import numpy as np

from ...arrays import Array
from ...forms.monotone import without_roots
from ...forms.piecewise import as_pieces
from ...graph.dependence import support
from ...graph.model import Membership, Model
from ...graph.nodes import ONE, Nodes


def two_values(model: Model) -> tuple[Array, Array] | None:
    """Each variable's lower and higher value, if the constraints do nothing but give it two."""
    if not all(_is_set_of_two(cone, model) for cone in model.memberships):
        return None
    if not len(model.rows):
        return _declared_values(model)
    if not model.equal.all() or len(model.rows) != len(model.variables):
        return None
    is_rooted, squared = without_roots(model.rows, model.ranges)
    return _solutions(model.rows.updated(is_rooted, squared), model.variables)


def _is_set_of_two(cone: Membership, model: Model) -> bool:
    if cone.members is None or len(cone.members) != 2:
        return False
    return bool(np.isin(cone.arguments.ids, model.variables.ids).all())


def _declared_values(model: Model) -> tuple[Array, Array] | None:
    """From the limits of integers, and from sets of two."""
    low = np.ceil(model.lower)
    high = np.floor(model.upper)
    has_two = model.integer & np.isin(high - low, (0, 1))
    for cone in model.memberships:
        members = np.searchsorted(model.variables.ids, cone.arguments.ids)
        low[members], high[members] = np.sort(cone.call.data[1])
        has_two[members] = True
    return (low, high) if has_two.all() and np.isfinite(low).all() else None


def _solutions(rows: Nodes, variables: Nodes) -> tuple[Array, Array] | None:
    """The two solutions of one quadratic equation for each variable."""
    first, last = support(rows)
    if np.any(first != last) or not np.array_equal(np.sort(last), variables.ids):
        return None
    rows = rows[np.argsort(last)]
    terms = rows.terms()
    pieces = as_pieces(terms[terms.node != ONE], variables)
    if pieces is None or len(pieces.low) > 1:
        return None
    a = pieces.curvature[0]
    if np.any(a < 0):  # only a convex one is expanded between its roots
        return _solutions(rows * np.where(a < 0, -1.0, 1.0), variables)
    b = pieces.slope[0]
    c = pieces.value[0] + rows.offset()
    centre = pieces.anchor[0] - b / (2 * a)
    radius = np.sqrt(b * b - 4 * a * c) / np.abs(2 * a)
    return (centre - radius, centre + radius) if np.isfinite(radius).all() else None
