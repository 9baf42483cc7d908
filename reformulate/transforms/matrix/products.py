"""Finds the products of matrices in a problem, and builds it again with other words in their place."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import cvxpy as cp

from ...certificates.walking import rebuilt, walk
from ...writing.trees import Part, Tree
from .algebra import Algebra
from .words import Product, Word


class Products:
    """The outermost products of a problem, and those within their letters."""

    def __init__(self, algebra: Algebra, parts: Sequence[Part], opened: Collection[int]) -> None:
        self._algebra = algebra
        self._parts = parts
        self._opened = opened
        self._found: dict[int, Product | None] = {}
        seen: dict[int, Part] = {}
        for node in walk(parts, seen, self._below):
            seen[id(node)] = node
        self._nodes = list(seen.values())

    def __iter__(self) -> Iterator[Product]:
        return filter(None, self._found.values())

    def outside(self) -> set[int]:
        """The variables that appear somewhere other than as a letter."""
        others = [node for node in self._nodes if self._found[id(node)] is None]
        trees = [*self._parts, *(arg for node in others for arg in node.args)]
        return {tree.id for tree in trees if isinstance(tree, cp.Variable)}

    def rewritten(self, rewrite: Callable[[Product], Sequence[Word]]) -> list[Part]:
        """The objective and the constraints, with new words for each product. What does not change stays as typed."""
        new: dict[int, Part] = {}
        for node in self._nodes:
            product = self._found[id(node)]
            is_changed = any(new[id(each)] is not each for each in self._below(node))
            if product is None:
                new[id(node)] = rebuilt(node, [new[id(arg)] for arg in node.args]) if is_changed else node
                continue
            product = product.with_letters(lambda tree: new[id(tree)])
            words = rewrite(product)
            is_changed |= any(ours is not theirs for ours, theirs in zip(words, product.words))
            new[id(node)] = replace(product, words=words).tree() if is_changed else node
        return [new[id(part)] for part in self._parts]

    def _below(self, node: Part) -> list[Tree]:
        if id(node) not in self._found:
            self._found[id(node)] = self._algebra.product(node, self._opened)
        product = self._found[id(node)]
        return node.args if product is None else [letter.tree for word in product.words for letter in word.letters]
