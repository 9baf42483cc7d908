"""HTML for notebooks. Every piece of text is escaped here, since it may hold users' names."""

from collections.abc import Collection, Iterable
from html import escape

_CELL = "text-align: left; vertical-align: top; padding: 0.15em 0.8em 0.15em 0"
# Without these classes, Jupyter would typeset whatever stands between two dollar signs.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


def table(title: str, rows: Iterable[tuple[str, str]], code: Collection[str] = ()) -> str:
    """Rows of a label and a text. The texts under the labels in `code` are expressions."""

    def row(label: str, text: str) -> str:
        cell = f'<pre style="margin: 0">{escape(text)}</pre>' if label in code else escape(text)
        return f'<tr><th style="{_CELL}">{escape(label)}</th><td style="{_CELL}">{cell}</td></tr>'

    caption = f'<caption style="{_CELL}; caption-side: top"><b>{escape(title)}</b></caption>'
    return f'<table class="{_NO_MATHS}">{caption}{"".join(row(*each) for each in rows)}</table>'


def paragraph(text: str) -> str:
    return f'<p class="{_NO_MATHS}">{escape(text)}</p>'
