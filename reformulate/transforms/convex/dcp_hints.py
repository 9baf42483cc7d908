"""How a convex term is typed so that CVXPY sees it too."""

from collections.abc import Callable

import numpy as np

from ...convexity.epigraph import Epigraph, Shape
from ...convexity.respelling import Respelling
from ...graph.nodes import Kind, Nodes
from ...graph.normal import factors, simplify
from ...graph.notation import MOST_ITEMS, Text, call, listed, number
from ...graph.quadratic import Quadratic
from ...graph.ranges import Ranges
from ...graph.text import show, show_names

MOST_SHOWN = 6


def dcp_spellings(epigraph: Epigraph) -> tuple[tuple[str, str], ...]:
    """Terms before and after: one from each batch that was respelled or needed an atom of CVXPY's."""
    changes = [_difference(before, after) for before, after in epigraph.respelling.changes[:MOST_SHOWN]]
    batches = [(shape, nodes) for shape, nodes in epigraph.shapes if len(nodes)]
    for shape, nodes in batches[: 2 * MOST_SHOWN]:
        first = simplify(nodes[:1])
        if shape == Shape.SQUARES:
            first = simplify(first - Quadratic.of(first).rest)
        if hint := _HINTS[shape](first, epigraph.ranges):
            changes.append((show(first) + _others(nodes), str(hint)))
    return tuple(dict.fromkeys(changes))[:MOST_SHOWN]


def _others(nodes: Nodes) -> str:
    return f"  (and {len(nodes) - 1:,} like it)" if len(nodes) > 1 else ""


def _difference(before: Nodes, after: Nodes) -> tuple[str, str]:
    """The first expression without the terms that did not change."""
    old = before[:1].terms()
    is_shared = np.isin(old.node, after[:1].terms().node)
    shared = before.graph.add(Kind.SUM, old[is_shared])
    sign = -1 if np.all(old.weight[~is_shared] < 0) else 1
    return show((before[:1] - shared) * sign) + _others(before), show((after[:1] - shared) * sign)


def _stacked(nodes: Nodes) -> Text:
    return call("cp.hstack", [listed(show(nodes[k]) for k in range(len(nodes)))])


def _quad_form(atom: Nodes, ranges: Ranges) -> str | None:
    if Quadratic.of(atom).is_sum_of_squares().all():
        return None
    return f"cp.quad_form({show_names(atom)}, Q), with Q semidefinite"


def _log_sum_exp(atom: Nodes, ranges: Ranges) -> Text:
    terms = atom.inner().terms()[: MOST_ITEMS + 1]
    logs = Respelling(ranges)(atom.at(terms.node).apply(Kind.LOG) + np.log(terms.weight))
    return call("cp.log_sum_exp", [_stacked(logs)])


def _norm(atom: Nodes, ranges: Ranges) -> str | None:
    parts = factors(atom)
    if parts.weight[0] != 0.5:
        return None
    if Quadratic.of(atom.at(parts.node)).is_sum_of_squares().all():
        return f"cp.norm(v), where v holds the terms that are squared, in {show_names(atom)}"
    return f"cp.norm(F @ {show_names(atom)} + g), where the square of that norm is what stood under the root"


def _geo_mean(atom: Nodes, ranges: Ranges) -> Text | None:
    parts = factors(atom)
    p = parts.weight
    if len(p) == 1:
        return None
    weights = [] if np.all(p == 1 / len(p)) else [listed(map(number, p))]
    return call("cp.geo_mean", [_stacked(atom.at(parts.node)), *weights])


def _quotient(atom: Nodes, ranges: Ranges) -> Text | str | None:
    parts = factors(atom)
    bases = atom.at(parts.node)
    p = parts.weight
    if len(p) == 1:
        return call("cp.inv_pos", [show(bases)]) if p[0] == -1 else None
    if np.all(p == -1):
        return call("cp.inv_prod", [_stacked(bases)])
    if len(p) == 2 and p.min() == -1 and p.max() <= 2:
        top = bases[[p.argmax()]]
        vector = show(top) if p.max() == 2 else f"F @ {show_names(top)} + g"
        return call("cp.quad_over_lin", [vector, show(bases[p.argmin()])])
    return "a cp.PowCone3D on a new variable that bounds it"


_HINTS: dict[Shape, Callable[[Nodes, Ranges], Text | str | None]] = {
    Shape.SQUARES: _quad_form,
    Shape.LOG_SUM_EXP: _log_sum_exp,
    Shape.ROOT: _norm,
    Shape.GEOMETRIC_MEAN: _geo_mean,
    Shape.QUOTIENT: _quotient,
    Shape.PERSPECTIVE: lambda atom, ranges: "cp.perspective(f, t), for this t * f(x / t)",
    Shape.POWER_MEAN: lambda atom, ranges: None,
}
