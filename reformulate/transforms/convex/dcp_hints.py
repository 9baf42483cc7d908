"""How a convex term is typed so that CVXPY sees it too."""

import numpy as np

from ...convexity.epigraph import Epigraph
from ...convexity.respelling import Respelling
from ...graph.nodes import Kind, Nodes
from ...graph.normal import factors, simplify
from ...graph.quadratic import Quadratic
from ...graph.text import show, show_names

MOST_SHOWN = 6


def dcp_spellings(epigraph: Epigraph) -> tuple[tuple[str, str], ...]:
    """Terms before and after: one from each batch that was respelled or needed an atom of CVXPY's."""
    changes = [_difference(before, after) for before, after in epigraph.respelling.changes[:MOST_SHOWN]]
    for rule, nodes in [note for note in epigraph.notes if len(note[1])][: 2 * MOST_SHOWN]:
        first = simplify(nodes[:1])
        if rule == "_squares":
            first = simplify(first - Quadratic.of(first).rest)
        if (typed := _typed(rule, first, Respelling(epigraph.ranges))) is not None:
            changes.append((show(first) + _others(nodes), typed))
    return tuple(dict.fromkeys(changes))[:MOST_SHOWN]


def _others(nodes: Nodes) -> str:
    return f"  (and {len(nodes) - 1:,} like it)" if len(nodes) > 1 else ""


def _difference(before: Nodes, after: Nodes) -> tuple[str, str]:
    """The first expression without the terms that did not change."""
    old, new = before[:1].terms(), after[:1].terms()
    shared = before.graph.add(Kind.SUM, old[np.isin(old.node, new.node)])
    sign = -1 if np.all(old.weight[~np.isin(old.node, new.node)] < 0) else 1
    return show((before[:1] - shared) * sign) + _others(before), show((after[:1] - shared) * sign)


def _typed(rule: str, atom: Nodes, respelling: Respelling) -> str | None:
    if rule == "_squares":
        return (
            None
            if Quadratic.of(atom).is_sum_of_squares().all()
            else f"cp.quad_form({show_names(atom)}, Q), with Q semidefinite"
        )
    if rule == "_perspective":
        return "cp.perspective(f, t), for this t * f(x / t)"
    if rule == "_log":
        terms = atom.inner().terms()
        logs = respelling(atom.at(terms.node[:3]).apply(Kind.LOG) + np.log(terms.weight[:3]))
        listed = [show(logs[k]) for k in range(len(logs))]
        return f"cp.log_sum_exp(cp.hstack([{', '.join(listed)}{', ...' * (len(terms.node) > 3)}]))"
    parts = factors(atom)
    bases, p = [show(atom.at(node)) for node in parts.node[:4]], parts.weight
    if rule == "_root" and p[0] == 0.5:
        if Quadratic.of(atom.at(parts.node)).is_sum_of_squares().all():
            return f"cp.norm(v), where v holds the terms that are squared, in {show_names(atom)}"
        return f"cp.norm(F @ {show_names(atom)} + g), where the square of that norm is what stood under the root"
    if rule == "_negative_mean" and len(p) > 1:
        weights = "" if np.all(p == 1 / len(p)) else f", {np.round(p[:4], 4).tolist()}"
        return f"cp.geo_mean(cp.hstack([{', '.join(bases)}]){weights})"
    if rule == "_quotient" and np.all(p == -1):
        return f"cp.inv_pos({bases[0]})" if len(p) == 1 else f"cp.inv_prod(cp.hstack([{', '.join(bases)}]))"
    if rule == "_quotient" and len(p) == 2 and p.min() == -1 and p.max() <= 2:
        top = bases[p.argmax()] if p.max() == 2 else f"F @ {show_names(atom.at(parts.node[[p.argmax()]]))} + g"
        return f"cp.quad_over_lin({top}, {bases[p.argmin()]})"
    return "a cp.PowCone3D on a new variable that bounds it" if rule == "_quotient" and len(p) > 1 else None
