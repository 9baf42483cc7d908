"""How mathematics is written in messages: numbers, brackets, operators, calls, and what is left out."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice

MOST_ITEMS = 4  # of a sum, a product or a list
DEEPEST = 8


class Binding(IntEnum):
    """How tightly a text holds together."""

    SUM = 0
    PRODUCT = 1
    POWER = 2
    ATOM = 3


@dataclass(frozen=True)
class Text:
    words: str
    binding: Binding = Binding.ATOM

    def __str__(self) -> str:
        return self.words

    def within(self, context: Binding) -> str:
        """The words, in brackets if the context binds more tightly."""
        return f"({self.words})" if self.binding < context else self.words


OMITTED = Text("...")
UNIT = Text("1")


def number(value: float) -> Text:
    return Text(f"{value:.4g}")


def few(items: Iterable[Text | str]) -> list[Text]:
    """All of a short list, or the start of a long one. Items that are not needed are never asked for."""
    texts = [item if isinstance(item, Text) else Text(item) for item in islice(items, MOST_ITEMS + 1)]
    return texts if len(texts) <= MOST_ITEMS else [*texts[: MOST_ITEMS - 1], OMITTED]


def listed(items: Iterable[Text | str]) -> Text:
    return Text(f"[{_with_commas(items)}]")


def call(name: str, arguments: Iterable[Text | str]) -> Text:
    return Text(f"{name}({_with_commas(arguments)})")


def _with_commas(items: Iterable[Text | str]) -> str:
    return ", ".join(map(str, few(items)))


def negated(text: Text) -> Text:
    return Text(f"-{text.within(Binding.PRODUCT)}", Binding.SUM)


def total(terms: Iterable[Text]) -> Text:
    shown = few(terms)
    if len(shown) <= 1:
        return shown[0] if shown else number(0)
    return Text(" + ".join(map(str, shown)).replace("+ -", "- "), Binding.SUM)


def operation(left: Text, operator: str, right: Text) -> Text:
    """A product, a quotient or a matrix product."""
    return Text(f"{left.within(Binding.PRODUCT)} {operator} {right.within(Binding.POWER)}", Binding.PRODUCT)


def product(factors: Iterable[Text]) -> Text:
    shown = few(factors)
    if len(shown) <= 1:
        return shown[0] if shown else UNIT
    return Text(" * ".join(factor.within(Binding.PRODUCT) for factor in shown), Binding.PRODUCT)


def power(base: Text, exponent: float) -> Text:
    if exponent == 1:
        return base
    if exponent == 0.5:
        return call("sqrt", [base])
    return Text(f"{base.within(Binding.ATOM)}**{number(exponent)}", Binding.POWER)


def sliced(key: slice) -> str:
    ends = (key.start, key.stop) if key.step is None else (key.start, key.stop, key.step)
    return ":".join("" if end is None else str(end) for end in ends)
