"""A square table of couplings saved as text, and how to tell one from an edge list.

The table may have titles, a count, and labels above it, beside it or both. An empty cell is 0.
"""

import itertools
import warnings
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..._arrays import Floats
from ...errors import InputError, InputWarning
from ..delimited import Row, Sheet, cells_of
from .coding import Entries, matrix_entries
from .edge_rows import is_header
from .edge_weights import is_weight, parse_weights, plain_number

#: A square of at least this many columns is a matrix, since an edge list has only three.
_LEAST_MATRIX_COLUMNS = 4
#: At most this many rows of titles may stand above a matrix.
_MOST_TITLES = 50
#: People put these on a diagonal to mean 0.
_EMPTY_MARKS = ("", "-", "na", "nan")
_SETTLE = "give --format matrix or --format edges (format= in Python)"


class _Square(NamedTuple):
    values: Floats
    above: list[str] | None
    beside: list[str] | None

    @property
    def is_labelled_twice(self) -> bool:
        return self.above is not None and sorted(self.above) == sorted(self.beside or ())

    def entries(self) -> Entries:
        values, names = self.values, self.above or self.beside
        if self.is_labelled_twice and self.beside and names:
            values = values[[self.beside.index(name) for name in names]]
        labels: Sequence[Hashable] = names or range(len(values))
        if names and all(name.isdecimal() and str(int(name)) == name for name in names):
            labels = list(map(int, names))
        return matrix_entries(labels, np.argwhere(values), values[values != 0])


def parse(sheet: Sheet) -> Entries:
    separator = _separator(sheet)
    if (square := _find(list(sheet.rows(separator)), separator)) is None:
        raise InputError("expected a square matrix of numbers, with or without labels above it and beside it")
    return square.entries()


def detect(sheet: Sheet) -> Entries | None:
    """The matrix, or None for an edge list. A table that may be either is refused."""
    if not sheet.lines:
        return None
    separator = _separator(sheet)
    # Each cell takes a character, so a table with more rows cannot be square.
    most_rows = _MOST_TITLES + max(len(sheet.lines[0]), len(sheet.lines[-1]))
    try:
        rows = list(itertools.islice(sheet.rows(separator), most_rows + 1))
    except InputError:
        return None
    lacks_header = not any(is_header(cells) for _, cells in rows[:_MOST_TITLES])
    if len(rows) > most_rows or (square := _find(rows, separator)) is None:
        _check_not_a_block([list(filter(None, cells)) for _, cells in rows[: 2 * _MOST_TITLES]], lacks_header)
        return None
    values, size = square.values, len(square.values)
    # pandas writes a list of three edges in this shape too.
    is_unnamed_frame = square.above == ["0", "1", "2"]
    if square.is_labelled_twice and size > 1 and not is_unnamed_frame:
        return square.entries()
    try:
        entries = square.entries()
    except InputError as error:
        if lacks_header and size >= _LEAST_MATRIX_COLUMNS and not _may_be_edges(square):
            raise InputError(f"{error}; if it is an edge list, give --format edges") from None
        return None
    if size >= _LEAST_MATRIX_COLUMNS:
        return entries
    if lacks_header and size == 3 and (square.beside is None or is_unnamed_frame):
        if not (values.diagonal().any() and (values[:, :2] % 1 == 0).all()):
            raise InputError(f"it may be a 3 by 3 matrix or three edges; {_SETTLE}")
        warnings.warn(
            "it is read as three edges; for a matrix, give --format matrix", InputWarning, stacklevel=2
        )
    return None


def _separator(sheet: Sheet) -> str:
    ends = sheet.lines[:2] + sheet.lines[-2:]
    return max(
        "\t;|, ", key=lambda mark: sum(is_weight(cell) for line in ends for cell in cells_of(line, mark))
    )


def _find(rows: list[Row], separator: str) -> _Square | None:
    """The last rows, if they form a square with nothing but titles and labels before them."""
    filled = sorted({at for _, cells in rows[-_MOST_TITLES:] for at, cell in enumerate(cells) if cell})
    if not filled or len(rows[-1][1]) <= filled[0]:
        return None
    table = [cells[filled[0] :] for _, cells in rows]
    widths = {len(table[-1]), min(len(table[-1]), filled[-1] + 1 - filled[0])}  # with and without a margin
    for width, skip in itertools.product(sorted(widths), (1, 0)):
        if not 0 < (size := width - skip) <= len(table):
            continue
        before, body = table[:-size], table[-size:]
        if any(len(cells) < width or any(cells[width:]) for cells in body):
            continue
        above = _labels_above(before, skip, size)
        beside = [cells[0] for cells in body] if skip else None
        cells = [
            "0" if not cell or (column == row and cell.lower() in _EMPTY_MARKS) else cell
            for row, listed in enumerate(body)
            for column, cell in enumerate(listed[skip:width])
        ]
        titles = before[:-1] if above else before
        if any(sum(map(is_weight, title)) > 2 for title in titles) or not all(map(is_weight, cells)):
            continue
        if beside is None or _are_labels(beside):
            lines = [line for line, _ in rows[-size:] for _ in range(size)]
            return _Square(parse_weights(cells, lines, separator).reshape(size, size), above, beside)
    return None


def _labels_above(before: list[list[str]], skip: int, size: int) -> list[str] | None:
    """R leaves out the corner over the row names."""
    cells = before[-1] if before else []
    if skip and len(cells) > size and is_weight(cells[0]):
        return None
    names = cells[skip if len(cells) > size else 0 :]
    return (
        names[:size] if len(names) >= size and not any(names[size:]) and _are_labels(names[:size]) else None
    )


def _are_labels(cells: list[str]) -> bool:
    """Distinct words, or whole numbers that rise, as no row of couplings is likely to."""
    if all(cell.isdecimal() for cell in cells):
        return all(int(first) < int(second) for first, second in itertools.pairwise(cells))
    return all(cells) and len(set(cells)) == len(cells) and not all(map(is_weight, cells))


def _may_be_edges(square: _Square) -> bool:
    """Whole ids, in pairs that differ, and no constant diagonal."""
    ends = square.values[:, : 1 if square.beside else 2]
    differ = square.beside or len(np.unique(ends, axis=0)) == len(ends)
    return bool((ends % 1 == 0).all() and (ends >= 0).all() and differ and np.ptp(square.values.diagonal()))


def _check_not_a_block(rows: list[list[str]], lacks_header: bool) -> None:
    """A matrix that is ragged, or has a cell, row or column too many, is no edge list either."""
    wide = [
        cells
        for cells in rows
        if len(cells) >= _LEAST_MATRIX_COLUMNS and sum(map(is_weight, cells)) >= len(cells) - 2
    ]
    if len(wide) < 2:
        return
    ends = [float(plain_number(cell)) for cells in wide for cell in cells[:2] if is_weight(cell)]
    widths = [len(cells) for cells in rows[1:] if any(map(is_weight, cells[-1:]))]
    is_triangle = len(widths) >= _LEAST_MATRIX_COLUMNS and set(np.diff(widths).tolist()) in ({1}, {-1})
    above = {cell for cell in rows[max(0, rows.index(wide[0]) - 1)] if not is_weight(cell)}
    repeats_labels = (
        len(above & {cell for cells in wide for cell in (cells[0], cells[-1])}) >= _LEAST_MATRIX_COLUMNS - 1
    )
    if repeats_labels or (lacks_header and (is_triangle or sum(end % 1 > 0 for end in ends) > 1)):
        raise InputError(
            "it looks like a matrix, but is not square, or has a cell that is not a number; "
            "mend it, or give --format edges if it is an edge list"
        )
