"""Telling a table's titles, header and sub-headings from its first row of data."""

import itertools
from collections import Counter
from collections.abc import Collection, Hashable

from ..delimited import Row
from .cells import BLANKS, meaning

_USUAL_VALUES = frozenset({0, 1, -1, 2, "yes", "no", "y", "n", "true", "false"}) | BLANKS
#: Titles and headers are sought among this many opening rows.
_OPENING_ROWS = 20
#: This many rows show which values recur, and so are data.
_SAMPLED_ROWS = 200
_Values = list[Hashable]


def find_header(rows: list[Row], known_labels: Collection[str]) -> tuple[int, Row | None]:
    """The first row of data, and the header. Data is what repeats further down, or is spelt as usual."""
    sample = [[meaning(cell) for cell in cells] for _, cells in rows[:_SAMPLED_ROWS]]
    width = Counter(map(len, sample[::-1])).most_common(1)[0][0]
    counts = Counter(itertools.chain.from_iterable(map(set, sample)))
    header: Row | None = None
    for at, values in enumerate(sample[:_OPENING_ROWS]):
        if _lacks_a_cell_over_row_names(sample[at:], width):
            return at + 1, (rows[at][0], ["", *rows[at][1]])
        filled = [value for value in values if value != ""]
        strange = sum(counts[value] == 1 and value not in _USUAL_VALUES for value in filled)
        named = sum(map(bool, header[1])) if header else 0
        is_heading = _is_heading(values, sample[at + 1 :]) if header else None
        if header and is_heading:
            header = _joined(header, rows[at])
            continue
        if 2 * named > width and (is_heading is False or 2 * strange <= len(filled) or len(filled) < named):
            return at, header
        is_distinct = len(set(filled)) == len(filled)
        recurring = sum(counts[value] > 2 for value in filled)  # as the answers on a scale do
        is_numbering = len(filled) > 1 and filled in (
            list(range(len(filled))),
            list(range(1, len(filled) + 1)),
        )
        are_names = is_distinct and (
            (len(set(filled) - _USUAL_VALUES) > 1 and 2 * recurring <= len(filled))
            or all(cell in known_labels for cell in rows[at][1] if cell)
        )
        if not (2 * strange >= len(filled) or len(values) < width or is_numbering or are_names):
            return at, header
        if len(values) >= width and len(filled) >= min(2, width):
            header = rows[at]
    return (len(rows), header) if len(rows) == 1 else (1, rows[0])


def _is_heading(values: _Values, below: list[_Values]) -> bool | None:
    """Whether a row has new words in the columns whose values repeat; None where they do not show."""
    columns = [set(column) for column in itertools.zip_longest(*below, fillvalue="")]
    answers = [
        (value, column)
        for value, column in zip(values, columns, strict=False)
        if 2 * len(column) <= len(below) and not column <= BLANKS
    ]
    given = [(value, column) for value, column in answers if value not in BLANKS]
    new = [
        value
        for value, column in given
        if isinstance(value, str) and value not in column and value not in _USUAL_VALUES
    ]
    # Under a question with boxes to tick, SurveyMonkey's sub-heading is the answer itself.
    if "response" in new or len(new) == len(given) >= max(1, min(2, len(answers))):
        return True
    return False if any(value in column for value, column in given) else None


def _lacks_a_cell_over_row_names(sample: list[_Values], width: int) -> bool:
    """R's write.table starts each row with its name, and gives that column no place in the header."""
    names, *body = sample
    if len(names) != width - 1 or "" in names or not body or any(len(row) != width for row in body):
        return False
    row_names = {row[0] for row in body} - {""}
    if len(row_names) < max(3, len(body)):
        return False
    return body[0][0] == 1 or _is_heading(body[0], body[1:]) is False


def _joined(upper: Row, lower: Row) -> Row:
    """One label for each column from two heading rows: the upper one's, unless it heads a group."""
    tops, subs = upper[1], [*lower[1], *[""] * len(upper[1])][: len(upper[1])]
    used = max(at + 1 for at, cells in enumerate(zip(tops, subs, strict=True)) if any(cells))
    tops, subs = tops[:used], subs[:used]
    is_title = " " in "".join(tops) and not any(mark in "".join(subs) for mark in " {")
    if _names_all(subs) and (subs[0] or not tops[0]) and (is_title or not _names_all(tops)):
        return lower[0], subs
    if _names_all(tops):
        return upper
    groups = tops[:1]
    for top in tops[1:]:
        groups.append(top or groups[-1])
    sizes, uses = Counter(groups), Counter(subs)
    return upper[0], [
        top if not sub or (top and sizes[top] == 1) else sub if uses[sub] == 1 else f"{group}: {sub}"
        for top, group, sub in zip(tops, groups, subs, strict=True)
    ]


def _names_all(cells: list[str]) -> bool:
    """Whether every column has a label of its own, but for an index before them."""
    return all(cells[1:]) and len(set(cells)) == len(cells)
