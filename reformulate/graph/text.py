"""Prints scalar expressions in the user's own names, briefly: never a matrix, never a long sum."""

import re
import textwrap
from collections.abc import Iterable
from itertools import islice

import numpy as np

from .nodes import ONE, Graph, Kind, Nodes, Terms
from .normal import factors, simplify
from .notation import (
    DEEPEST,
    MOST_ITEMS,
    OMITTED,
    UNIT,
    Text,
    call,
    listed,
    negated,
    number,
    operation,
    power,
    product,
    total,
)
from .typed import as_operand, as_typed, atom_name

LONGEST = 140
DERIVED = "a term derived from"

_FUNCTION_NAMES = {Kind.MAX: "maximum", Kind.ENTROPY: "rel_entr"}


def show(node: Nodes) -> str:
    """One scalar expression. With a phrasebook, a positive multiple of it as typed, or the array that holds that."""
    node = simplify(node).reshape(1)
    if node.graph.phrasebook is None or node.kind[0] == Kind.VARIABLE:
        return _shortened(_text(node.graph, node.ids.item(), DEEPEST))
    return show_array(node)


def show_array(node: Nodes) -> str:
    """The typed array of which this is an entry, so that advice on it covers its neighbours."""
    book = node.graph.phrasebook
    assert book is not None
    if phrase := book.phrase(node):
        return _shortened(as_typed(phrase.tree) if phrase.multiple > 0 else f"-{as_operand(phrase.tree)}")
    if node.is_affine().all():
        return f"{DERIVED} {show_names(node)}"
    if (holder := book.holder(node)) is not None:
        return f"part of {_shortened(as_typed(holder))}"
    source = book.source(node)
    return f"{DERIVED} {show_names(node) if source is None else _shortened(as_typed(source))}"


def is_derived(node: Nodes) -> bool:
    """Whether it is known that the user typed no multiple of it."""
    return node.graph.phrasebook is not None and _typed_multiple(node) is None


def oriented(node: Nodes) -> Nodes:
    """The expression or its negative: whichever the user typed, or is likely to have."""
    return node * orientation(node)


def orientation(node: Nodes) -> int:
    if multiple := _typed_multiple(node):
        return 1 if multiple > 0 else -1
    return -1 if np.all(node.terms().weight < 0) else 1


def _typed_multiple(node: Nodes) -> float | None:
    book = node.graph.phrasebook
    phrase = None if book is None else book.phrase(node)
    return None if phrase is None else phrase.multiple


def _shortened(text: Text | str) -> str:
    return textwrap.shorten(str(text), LONGEST, placeholder=" ...")


def show_row(row: Nodes, equal: bool = False) -> str:
    """The constraint row <= 0, or == 0, with each term on the side where it is positive."""
    terms = simplify(row).terms()
    smaller = terms[terms.weight > 0]
    larger = terms[terms.weight < 0].negated()
    left = _sum(row.graph, smaller, DEEPEST)
    right = _sum(row.graph, larger, DEEPEST)
    if np.all(smaller.node == ONE) and np.any(larger.node != ONE):
        return f"{right} {'==' if equal else '>='} {left}"
    return f"{left} {'==' if equal else '<='} {right}"


def show_names(nodes: Nodes) -> str:
    """The user's variables that some expressions depend on."""
    names = _names(nodes)
    return names[0] if len(names) == 1 else str(listed(names))


def show_range(node: Nodes, low: float, high: float) -> str:
    """The range of the expression as `show` prints it once it is `oriented`, given its own."""
    multiple = _typed_multiple(node) or orientation(node)
    ends = sorted([multiple * low, multiple * high])
    return str(listed(number(end + 0.0) for end in ends))  # adding zero turns -0 into 0


def _names(nodes: Nodes) -> list[str]:
    """The first few. The real and the imaginary part of a variable share one."""
    inputs = nodes.graph.below(nodes.ids)
    inputs = inputs[inputs > ONE]
    found = (name for name, ids in nodes.graph.names if np.isin(ids, inputs).any())
    whole_names = (re.sub(r"^(real|imag)\((.*)\)$", r"\2", name) for name in islice(found, 2 * MOST_ITEMS + 1))
    return list(dict.fromkeys(whole_names))


def _text(graph: Graph, node: int, depth: int) -> Text:
    kind = Kind(graph.kind[node])
    if kind == Kind.ONE:
        return UNIT
    if kind == Kind.VARIABLE:
        return _variable(graph, node)
    if depth == 0:
        return OMITTED
    children = graph.children(np.array([node]))
    if kind == Kind.SUM:
        return _sum(graph, children, depth)
    if kind == Kind.PRODUCT:
        return _product(graph, children, depth)
    if kind == Kind.OUTPUT:
        return _output(graph, int(children.node[0]), node)
    if kind == Kind.MAP:
        name = atom_name(graph.functions[int(children.weight[0])])
    else:
        name = _FUNCTION_NAMES.get(kind, kind.name.lower())
    return call(name, (_text(graph, child, depth - 1) for child in children.node))


def _indexed(array: Text | str, position: Iterable[np.integer]) -> Text:
    index = ", ".join(map(str, position))
    return Text(f"{array}[{index}]" if index else str(array))


def _variable(graph: Graph, node: int) -> Text:
    for name, ids in graph.names:
        is_it = ids == node
        if is_it.any():
            return _indexed(name, np.unravel_index(is_it.argmax(), ids.shape))
    return Text(f"_t{node}")


def _output(graph: Graph, call_node: int, node: int) -> Text:
    template = graph.calls[call_node].template
    whole = call(atom_name(template), _names(Nodes(graph, np.array([call_node]))))
    return _indexed(whole, np.unravel_index(node - call_node - 1, template.shape))


def _sum(graph: Graph, terms: Terms, depth: int) -> Text:
    if summary := _in_vector_notation(graph, terms.varying()):
        is_affine = np.all(graph.kind[terms.node] <= Kind.VARIABLE)
        if is_affine and np.any(terms.weight[terms.node != ONE] != 1):
            return summary  # its constant has been rescaled, and means nothing without the other weights
        return total([summary, *map(number, terms.weight[terms.node == ONE])])
    kinds = graph.kind[terms.node]
    order = np.argsort(-np.minimum(kinds, Kind.SUM), kind="stable")  # curved terms, then variables, then the constant
    if len(order) <= MOST_ITEMS:
        return total(_term(graph, terms.node[k], terms.weight[k], depth) for k in order)
    # Of a long sum, show the first term and the last that is curved: they are the likeliest to differ.
    last_curved = max(int(np.sum(kinds > Kind.VARIABLE)) - 1, 1)
    shown = order[[0, last_curved]] if depth == DEEPEST else order[:1]
    return total([*(_term(graph, terms.node[k], terms.weight[k], depth) for k in shown), OMITTED])


def _term(graph: Graph, node: int, weight: float, depth: int) -> Text:
    size = number(abs(weight))
    text = _text(graph, node, depth - 1)
    if text == UNIT or text.words.startswith("1 /"):
        text = Text(size.words + text.words[1:], text.binding)
    elif size != UNIT:
        text = product([size, text])
    return negated(text) if weight < 0 else text


def _in_vector_notation(graph: Graph, terms: Terms) -> Text | None:
    """A long linear or quadratic sum."""
    nodes = Nodes(graph, terms.node)
    parts = factors(nodes)
    bases = Nodes(graph, parts.node)
    is_in_variables = np.all(bases.kind == Kind.VARIABLE)
    if len(nodes) <= (MOST_ITEMS if is_in_variables else 2) or not bases.is_affine().all():
        return None
    if not (np.isin(parts.weight, (1, 2)).all() and np.all(parts.total(parts.weight) <= 2)):
        return None
    names = show_names(nodes)
    is_unweighted = np.all(terms.weight == 1)
    if np.all(nodes.kind == Kind.VARIABLE):
        is_whole_array = any(np.array_equal(ids.ravel(), terms.node) for _, ids in graph.names)
        return call("sum", [names]) if is_whole_array and is_unweighted else call("affine", [names])
    if np.all(parts.weight == 2) and np.all(terms.weight > 0):
        return call("sum_squares", [names if is_unweighted and is_in_variables else call("affine", [names])])
    return call("quadratic", [names])


def _product(graph: Graph, parts: Terms, depth: int) -> Text:
    def multiplied(powers: Terms) -> Text:
        return product(power(_text(graph, base, depth - 1), p) for base, p in zip(powers.node, powers.weight))

    top = multiplied(parts[parts.weight > 0])
    divisors = parts[parts.weight < 0].negated()
    return operation(top, "/", multiplied(divisors)) if len(divisors.node) else top
