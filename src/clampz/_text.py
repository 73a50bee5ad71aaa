"""Showing users' text as text: in a terminal, a notebook, a spreadsheet or a message."""

import html
import itertools
import re
from collections.abc import Sequence

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")


def printable(text: object) -> str:
    """Text with its control characters spelt out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def shortened(text: str, length: int = 40) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def quoted(text: str) -> str:
    """A piece of a file, short enough for a message."""
    return repr(shortened(text))


def cell_text(name: object) -> str:
    """A name as a CSV cell. An apostrophe stops a spreadsheet from running it as a formula."""
    text = str(name)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """Rows of equal length, in aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """The same for a notebook, whose MathJax the classes keep away from a label such as $x$."""
    body = "".join(
        "<tr>"
        + "".join(f'<td style="text-align:left">{html.escape(printable(cell))}</td>' for cell in row)
        + "</tr>"
        for row in rows
    )
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def progress_html(share: float | None, text: str) -> str:
    bar = "<progress></progress>" if share is None else f'<progress value="{share:.3f}"></progress>'
    return f'<div class="tex2jax_ignore mathjax_ignore">{bar} {html.escape(text)}</div>'


class Tabular:
    """For a result that prints as tables with blank lines between them. A notebook shows the same tables."""

    def _repr_html_(self) -> str:
        return "".join(html_table(_cells(block.split("\n"))) for block in str(self).split("\n\n"))


def _cells(lines: list[str]) -> list[list[str]]:
    """The rows of a `text_table`. A column starts where every row has two blanks, but for a closing note."""
    rows = [line for line in lines if not line.startswith("... and")]
    width = max(map(len, lines))
    is_blank = "".join(" x"[any(row[at : at + 1].strip() for row in rows)] for at in range(width))
    cuts = [0, *(gap.end() for gap in re.finditer("(?<=x)  +(?=x)", is_blank)), width]
    cells = [[row[first:end].strip() for first, end in itertools.pairwise(cuts)] for row in rows]
    return cells + [[line] for line in lines[len(rows) :]]
