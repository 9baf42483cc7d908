"""Prints scalar expressions in the user's own names, briefly: never a matrix, never a long sum."""

import re
import textwrap
from itertools import islice

import numpy as np

from ..arrays import Array
from .nodes import ONE, Graph, Kind, Nodes, Terms
from .normal import factors, simplify
from .typed import atom_name

MOST_TERMS = 4
DEEPEST = 8
LONGEST = 140


def show(node: Nodes) -> str:
    """One scalar expression."""
    return textwrap.shorten(_show(node.graph, int(simplify(node).ids.item()), DEEPEST), LONGEST, placeholder=" ...")


def show_goal(objective: Nodes) -> str:
    terms = simplify(objective).terms()
    is_negated = np.all(terms.weight[terms.node != ONE] < 0)
    return f"maximise {show(-objective)}" if is_negated else f"minimise {show(objective)}"


def show_row(row: Nodes, equal: bool = False) -> str:
    """The constraint row <= 0, or == 0, with each term on the side where it is positive."""
    terms = simplify(row).terms()
    left, right = (terms[side * terms.weight > 0] for side in (1, -1))
    texts = _sum(row.graph, left, DEEPEST), _sum(row.graph, right.with_nodes(right.node, -right.weight), DEEPEST)
    if np.all(left.node == ONE) and not np.all(right.node == ONE):
        return f"{texts[1]} {'==' if equal else '>='} {texts[0]}"
    return f"{texts[0]} {'==' if equal else '<='} {texts[1]}"


def show_names(nodes: Nodes) -> str:
    """The user's variables that some expressions depend on."""
    names = _names(nodes.graph, nodes.ids)
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"


def _names(graph: Graph, ids: Array) -> list[str]:
    inputs = graph.below(ids)
    found = (name for name, own in graph.names if np.isin(own, inputs[inputs > ONE]).any())
    return _few(list(dict.fromkeys(re.sub(r"^(real|imag)\((.*)\)$", r"\2", name) for name in islice(found, 9))))


def show_range(low: float, high: float) -> str:
    return f"[{low + 0.0:.4g}, {high + 0.0:.4g}]"


def _show(graph: Graph, node: int, depth: int) -> str:
    kind, children = graph.kind[node], graph.children(np.array([node]))
    if kind == Kind.ONE:
        return "1"
    if kind == Kind.VARIABLE:
        return _variable(graph, node)
    if depth == 0:
        return "..."
    if kind == Kind.SUM:
        return _sum(graph, children, depth)
    if kind == Kind.PRODUCT:
        return _product(graph, children, depth)
    if kind == Kind.OUTPUT:
        return _call(graph, int(children.node[0]), node)
    if kind == Kind.MAP:
        return f"{atom_name(graph.functions[int(children.weight[0])])}({_show(graph, children.node[0], depth - 1)})"
    name = {Kind.MAX: "maximum", Kind.ENTROPY: "rel_entr"}.get(kind, Kind(kind).name.lower())
    return f"{name}({', '.join(_few([_show(graph, child, depth - 1) for child in children.node[: MOST_TERMS + 1]]))})"


def _few(texts: list[str]) -> list[str]:
    return texts if len(texts) <= MOST_TERMS else [*texts[: MOST_TERMS - 1], "..."]


def _position(position: Array | tuple[np.intp, ...]) -> str:
    return f"[{', '.join(map(str, position))}]" if len(position) else ""


def _variable(graph: Graph, node: int) -> str:
    for name, ids in graph.names:
        if len(found := np.argwhere(ids == node)):
            return name + _position(found[0])
    return f"_t{node}"


def _call(graph: Graph, call: int, output: int) -> str:
    template, names = graph.calls[call].template, _names(graph, np.array([call]))
    position = _position(np.unravel_index(output - call - 1, template.shape)) if template.shape else ""
    return f"{atom_name(template)}({', '.join(names)}){position}"


def _summary(graph: Graph, terms: Terms) -> str | None:
    """A long linear or quadratic sum in vector notation."""
    nodes = Nodes(graph, terms.node)
    parts = factors(nodes)
    bases, is_even = Nodes(graph, parts.node), np.all(terms.weight == terms.weight[:1])
    if len(nodes) <= (MOST_TERMS if np.all(bases.kind == Kind.VARIABLE) else 2) or not bases.is_affine().all():
        return None
    if np.all(nodes.kind == Kind.VARIABLE):
        is_whole = any(np.array_equal(own.ravel(), terms.node) for _, own in graph.names)
        return (
            f"sum({show_names(nodes)})" if is_whole and is_even and terms.weight[0] == 1 else f"c @ {show_names(nodes)}"
        )
    if np.all(parts.weight == 2) and np.all(parts.counts == 1) and np.all(terms.weight > 0):
        is_plain = is_even and np.all(bases.kind == Kind.VARIABLE) and terms.weight[0] == 1
        return f"sum_squares({'' if is_plain else 'A @ '}{show_names(nodes)}{' + b' * bool(bases.offset().any())})"
    return (
        f"quadratic({show_names(nodes)})"
        if np.all(parts.total(parts.weight) <= 2) and np.all(np.isin(parts.weight, (1, 2)))
        else None
    )


def _sum(graph: Graph, terms: Terms, depth: int) -> str:
    if (summary := _summary(graph, terms[terms.node != ONE])) is not None:
        constant = terms.weight[terms.node == ONE].sum()
        return summary + (f" {'+' if constant > 0 else '-'} {abs(constant):.4g}" if constant else "")
    texts, is_long = [], len(terms.node) > MOST_TERMS
    order = np.argsort(-np.minimum(graph.kind[terms.node], 2), kind="stable")
    # Of a long sum, show the first term and the last that is curved: they are the likeliest to differ.
    ends = np.unique([0, max(np.sum(graph.kind[terms.node] > Kind.VARIABLE) - 1, 1)])[: 1 + (depth == DEEPEST)]
    for k in order[ends] if is_long else order:
        node, size = terms.node[k], abs(terms.weight[k])
        text = f"{size:.4g}" if node == ONE else _show(graph, node, depth - 1)
        if node != ONE and f"{size:.4g}" != "1":
            text = f"{size:.4g}{text[1:]}" if text.startswith("1 /") else f"{size:.4g} * {text}"
        texts.append(("- " if terms.weight[k] < 0 else "+ ") + text)
    text = " ".join([*texts, "+ ..."] if is_long else texts)
    return "0" if not text else text[2:] if text[0] == "+" else "-" + text[2:]


def _product(graph: Graph, terms: Terms, depth: int) -> str:
    def power(node: int, exponent: float) -> str:
        text = _show(graph, node, depth - 1)
        if exponent == 0.5:
            return f"sqrt({text})"
        text = f"({text})" if graph.kind[node] in (Kind.SUM, Kind.PRODUCT) else text
        return text if exponent == 1 else f"{text}**{exponent:.4g}"

    above, below = (terms[side * terms.weight > 0][: MOST_TERMS + 1] for side in (1, -1))
    top, bottom = (_few(list(map(power, part.node, np.abs(part.weight)))) for part in (above, below))
    text = " * ".join(top) or "1"
    return text if not bottom else f"{text} / {bottom[0]}" if len(bottom) == 1 else f"{text} / ({' * '.join(bottom)})"
