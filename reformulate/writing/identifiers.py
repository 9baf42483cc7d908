"""Names for a script. Whatever a user has called something, it comes out as one harmless identifier."""

import builtins
import keyword
import unicodedata
from itertools import count

# Python's own names that a script uses, in its lines or in the functions that it holds copies of.
_USED = ("abs", "any", "bool", "enumerate", "float", "int", "len", "map", "max", "min", "range", "round", "sum", "zip")
_RESERVED = frozenset({"cp", "np", "sp", "rf", "problem", "value", "_", *_USED, *keyword.kwlist})


class Identifiers:
    def __init__(self) -> None:
        self._taken = set(_RESERVED)
        self._counters: dict[str, count[int]] = {}

    def take(self, wanted: str) -> str:
        """The name itself, if it is an identifier and still free."""
        stem = _safe(wanted)
        name = stem
        while name in self._taken:
            number = next(self._counters.setdefault(stem, count(2)))
            name = f"{stem}_{number}" if len(stem) > 1 else f"{stem}{number}"
        self._taken.add(name)
        return name

    def take_for_data(self, wanted: str) -> str:
        """The same, but it hides none of Python's own names."""
        return self.take(f"{wanted}_" if hasattr(builtins, wanted) else wanted)


def _safe(wanted: str) -> str:
    text = unicodedata.normalize("NFKC", wanted)  # as Python does to source code
    if not text.isidentifier():
        text = "".join(letter if f"x{letter}".isidentifier() else "_" for letter in text).strip("_")
    text = text.lstrip("_") if text.startswith("__") else text
    text = text if text.isidentifier() else f"x_{text}".rstrip("_")
    return f"{text}_" if text in _RESERVED else text


def comment(text: str) -> str:
    """Text on one line, with nothing that could end a comment."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
