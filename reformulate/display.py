"""HTML for notebooks. Every piece of text is escaped here, since it may hold users' names."""

from collections.abc import Iterable
from html import escape

_CELL = "text-align: left; vertical-align: top; padding: 0.2em 0.8em 0.2em 0; white-space: pre-wrap"


def table(title: str, rows: Iterable[tuple[str, str]]) -> str:
    body = "".join(
        f'<tr><th style="{_CELL}">{escape(name)}</th><td style="{_CELL}">{escape(text)}</td></tr>'
        for name, text in rows
    )
    return f'<table><caption style="{_CELL}; caption-side: top"><b>{escape(title)}</b></caption>{body}</table>'
