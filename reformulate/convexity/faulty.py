"""Where a model is not convex, term by term."""

import numpy as np

from ..graph.dependence import involves
from ..graph.model import Model
from ..graph.nodes import Nodes
from ..graph.normal import simplify
from .epigraph import is_convex


def faulty_terms(model: Model, suspects: Nodes) -> Nodes:
    """The outermost terms that hold a suspect and are not convex, each with its sign. An equality has both signs."""
    if not len(suspects):
        return suspects
    rows = model.wanted_small
    terms = rows.terms()
    atoms = rows.at(terms.node)
    is_suspect = involves(atoms, suspects)
    signed = simplify(atoms[is_suspect] * np.sign(terms.weight[is_suspect])).distinct()
    return signed[~is_convex(signed, model.ranges)]


def faulty_parts(model: Model, suspects: Nodes) -> Nodes:
    """Those of the suspects that lie in such terms."""
    return suspects[np.isin(suspects.ids, model.graph.below(faulty_terms(model, suspects).ids))]
