"""Plain-text and HTML summaries of results."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

_LINE_WIDTH = 96


class Summary(NamedTuple):
    """A title, a table whose last column may wrap, and paragraphs below it."""

    title: str
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]


class Summarized(ABC):
    """A result that prints as its summary, and shows it as a table in Jupyter."""

    @abstractmethod
    def _build_summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return render_summary(self._build_summary())

    def _repr_html_(self) -> str:
        return render_summary(self._build_summary(), html=True)


def render_summary(summary: Summary, html: bool = False) -> str:
    """Return the summary as aligned text, or as HTML in which all text is escaped."""
    title, rows, notes = summary
    if html:
        cell = '<td style="text-align:left">{}</td>'.format
        body = "".join(f"<tr>{''.join(cell(escape(text)) for text in row)}</tr>" for row in rows)
        paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
        return f"<b>{escape(title)}</b><table>{body}</table>{paragraphs}"
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    lines = [title]
    for *cells, text in [*rows, *([note] for note in notes)]:
        prefix = "  " + "".join(map(str.ljust, cells, widths))
        indent = " " * max(len(prefix), 4)
        lines += textwrap.wrap(text, _LINE_WIDTH, initial_indent=prefix, subsequent_indent=indent)
    return "\n".join(lines)
