"""Advice on signs. It is given only where following it is seen to help."""

from collections.abc import Callable

from ..graph.nodes import Nodes
from ..graph.normal import factors, simplify
from ..graph.ranges import Ranges
from ..graph.text import oriented, show, show_array

MOST_SIGNS = 3


def missing_signs(product: Nodes, ranges: Ranges, is_cured: Callable[[Ranges], bool]) -> str:
    """What to say of a product's affine factors of unknown sign. It is nothing where their signs would not help."""
    powers = factors(simplify(product))
    is_square = (powers.weight > 0) & (powers.weight % 2 == 0)
    bases = product.at(powers.node[~is_square])
    bases = bases[bases.is_affine()]
    unsigned = bases[ranges.sign(bases) == 0]
    if not 0 < len(unsigned) <= MOST_SIGNS:
        return ""
    if product.graph.phrasebook is None:  # most refusals are never shown, and so are not worth the trials
        return f"the sign of {show(unsigned[0])} is not known"
    typed = [oriented(unsigned[[k]]) for k in range(len(unsigned))]
    names = list(dict.fromkeys(map(show_array, typed)))
    for side, relation in ((1, ">="), (-1, "<=")):
        if is_cured(ranges.assuming(product.graph.concatenate(typed) * -side)):
            limits = " and ".join(f"{name} {relation} 0" for name in names)
            return f"the sign of {' and of '.join(names)} is not known; add {limits} if that holds"
    return ""
