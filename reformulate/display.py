"""HTML for notebooks. Every piece of text is escaped here, since it may hold users' names."""

from collections.abc import Collection, Iterable
from html import escape

_CELL = "text-align: left; vertical-align: top; padding: 0.15em 0.8em 0.15em 0"


def table(title: str, rows: Iterable[tuple[str, str]], code: Collection[str] = ()) -> str:
    """Rows of a label and a text. The texts under the labels in `code` are expressions."""

    def row(label: str, text: str) -> str:
        cell = f"<code>{escape(text)}</code>" if label in code else escape(text)
        return f'<tr><th style="{_CELL}">{escape(label)}</th><td style="{_CELL}">{cell}</td></tr>'

    caption = f'<caption style="{_CELL}; caption-side: top"><b>{escape(title)}</b></caption>'
    # Without the classes, Jupyter would typeset whatever stands between two dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{"".join(row(*each) for each in rows)}</table>'
