"""An upper limit on a maximum, as a limit on each of its branches."""

import numpy as np

from ..arrays import Array
from ..graph.model import Model
from ..graph.nodes import ONE, Kind, Nodes, Terms
from ..graph.normal import simplify


def split_maxima(rows: Nodes) -> tuple[Array, Nodes]:
    """max(a, b) + r <= 0 is a + r <= 0 and b + r <= 0, and |a| is max(a, -a). Rows with one such term are split.

    Returns, for each new row, the position of the old one, which never falls; and the new rows.
    """
    terms = rows.terms()
    is_maximum = (terms.weight > 0) & np.isin(rows.at(terms.node).kind, (Kind.MAX, Kind.ABS))
    splits = terms.total(is_maximum) == 1
    maxima = terms[is_maximum & terms.spread(splits)]
    rests = rows.graph.add(Kind.SUM, terms[~is_maximum].select(splits))

    atoms = rows.at(maxima.node)
    children = atoms.children()
    mirrored = children[children.spread(atoms.kind == Kind.ABS)].negated()
    branches = Terms.join([children, mirrored])
    weights = branches.weight * maxima.weight[branches.row]
    return maxima.row[branches.row], rests[branches.row] + rows.at(branches.node) * weights


def branches_of(node: Nodes) -> Nodes:
    """Expressions of which this one is the largest."""
    branches = node
    while True:
        which, parts = split_maxima(branches)
        if not len(which):
            return branches
        is_kept = ~np.isin(np.arange(len(branches)), which)
        branches = simplify(node.graph.concatenate([branches[is_kept], parts]))


def with_plain_limits(model: Model) -> Model:
    """The model with each constant limit on an absolute value or a maximum as one row for each of its branches."""
    while True:
        terms = model.rows.terms()
        is_curved = model.graph.kind[terms.node] > Kind.VARIABLE
        has_one_term = terms.total(terms.node != ONE) == 1
        limits = np.flatnonzero(~model.equal & has_one_term & terms.any(is_curved))
        which, branches = split_maxima(model.rows[limits])
        if not len(which):
            return model
        is_kept = np.ones(len(model.rows), bool)
        is_kept[limits[which]] = False
        model = model.keeping(is_kept).adding(branches, origin=model.origin[limits[which]])
