"""Tables of observations: a column for each variable and a row for each case, with or without a header."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._text import cell_text, counted, quoted
from ...errors import InputError
from ..delimited import SEPARATORS, Row, Sheet, cells_of, composed
from ..source import FilePath, naming, read_text, suffixes
from . import alignments
from .cells import BLANKS, meaning
from .headings import find_header

#: A table may have this many cells, far more than a survey or a protein family has.
MAX_CELLS = 100_000_000
# A spreadsheet's #N/A or #DIV/0! opens a row of data, not a comment.
_ERROR_CELL = re.compile(r"^#(N/A|[A-Z/0]+[!?])(?=[,;|\t]|$)", re.MULTILINE)


class Column(NamedTuple):
    """Row r holds `values[codes[r]]`."""

    values: list[Any]
    codes: NDArray[np.int32]
    order: Sequence[Hashable] = ()  #: The categories from low to high, where the data declares an order.

    def is_blank(self, value: object) -> bool:
        """A declared category is a value, even if it is called "none"."""
        return meaning(value) in BLANKS and not (isinstance(value, str) and value in self.order)

    def without(self, codes: Collection[Hashable]) -> "Column":
        """With a blank for each value that means one of these."""
        if not codes:
            return self
        values = [None if meaning(value) in codes else value for value in self.values]
        return Column(values, self.codes, [name for name in self.order if meaning(name) not in codes])

    @classmethod
    def of(cls, cells: Sequence[Hashable]) -> "Column":
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        return cls(list(places), np.fromiter(map(places.__getitem__, cells), np.int32, len(cells)))


class DataTable(NamedTuple):
    labels: list[Hashable] | None  #: None where the columns have no names.
    columns: list[Column]
    row_count: int
    lines: Sequence[int] | None = None  #: Each row's line in its file.
    is_alignment: bool = False

    def place_of(self, column: int, value: int) -> str:
        """Where a column first holds one of its values."""
        row = int(np.argmax(self.columns[column].codes == value))
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


def read_table(path: FilePath, known_labels: Collection[str] = (), encoding: str | None = None) -> DataTable:
    """A row of nothing but distinct `known_labels` is taken for the header, whatever they look like."""
    with naming(path):
        text = read_text(path, encoding)
        if alignment := alignments.detect(text, suffixes(path)[0], known_labels):
            return _positions(alignment)
        sheet = Sheet(_ERROR_CELL.sub(r'"\g<0>"', text))
        if not sheet.lines:
            raise InputError("it holds no data")
        separator = _separator(sheet)
        if sum(line.count(separator) + 1 for line in sheet.lines) > MAX_CELLS:
            raise InputError(f"it has more than the limit of {MAX_CELLS:,} cells")
        rows = list(sheet.rows(separator))
        first, header = find_header(rows, known_labels)
        if first == len(rows):
            raise InputError("it has a header but no rows of data")
        return _table(header or _commented_header(sheet, separator, rows[first]), rows[first:])


def _positions(alignment: alignments.Alignment) -> DataTable:
    """A column for each position, labelled from 1."""
    alphabet, rows, lines = alignment
    if rows.size > MAX_CELLS:
        raise InputError(f"it has more than the limit of {MAX_CELLS:,} cells")
    columns, letters = [], [*alphabet, None]
    for column in rows.T:
        used, codes = np.unique(column, return_inverse=True)
        columns.append(Column([letters[at] for at in used], codes.astype(np.int32), alphabet))
    return DataTable(list(range(1, len(columns) + 1)), columns, len(rows), lines, True)


def read_pairs(
    path: FilePath, labels: Sequence[Hashable], encoding: str | None = None
) -> list[tuple[int, int]]:
    """The first two columns of a file of edges, by label, or else by index from 0."""
    index = {meaning(label): at for at, label in enumerate(labels)}
    index |= {spelling(label): at for at, label in enumerate(labels) for spelling in (cell_text, str)}
    if not any(isinstance(meaning(label), int) for label in labels):
        index |= {at: at for at in range(len(labels))}
    with naming(path):
        sheet = Sheet(read_text(path, encoding))
        scores = sheet.scores(lambda cells: len(cells) > 1 and 1 + (meaning(cells[0]) in index))
        pairs: list[tuple[int, int]] = []
        skipped = 0
        for line, cells in sheet.rows(max(scores, key=scores.__getitem__)):
            if not pairs and not cells[0]:  # a margin, or the header of a data frame's index
                skipped = next((at for at, cell in enumerate(cells) if cell), 0)
            names = [*cells[skipped:], "", ""][:2]
            ends = [index.get(name, index.get(meaning(name))) for name in names]
            if ends[0] is not None and ends[1] is not None:
                pairs.append((ends[0], ends[1]))
            elif pairs or ends != [None, None] or isinstance(meaning(names[0]), int):
                raise InputError(f"line {line}: the data has no column {quoted(names[ends.index(None)])}")
        if not pairs:
            raise InputError("no line names two columns of the data")
        return pairs


def _separator(sheet: Sheet) -> str:
    """The first mark that splits most lines. Blanks come last, since a label or a value may hold some."""
    splits = sheet.scores(lambda cells: len(cells) > 1)
    sampled = sheet.scores(lambda cells: 1)[","]
    return next((mark for mark in SEPARATORS if 2 * splits[mark] >= sampled), ",")


def _commented_header(sheet: Sheet, separator: str, first: Row) -> Row | None:
    """NumPy's savetxt writes its header as a comment."""
    for line, comment in reversed(sheet.comments):
        cells = cells_of(comment.lstrip("#% "), separator)
        if line == first[0] - 1 and len(cells) == len(first[1]) and all(cells):
            return line, cells
    return None


def _table(header: Row | None, rows: list[Row]) -> DataTable:
    names = header[1] if header else []
    width = len(names) or Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    needed = max((at + 1 for at, name in enumerate(names) if name), default=width)
    for line, cells in rows:
        if len(cells) < needed or any(cells[width:]):
            raise InputError(
                f"line {line} has {counted(len(cells), 'cell')}, but the table has {needed} columns"
            )
    columns = [
        Column.of(cells) for cells in itertools.zip_longest(*(row[:width] for _, row in rows), fillvalue="")
    ]
    columns = [Column(list(map(_unescaped, values)), codes) for values, codes, _ in columns]
    lines = [line for line, _ in rows]
    if header is None:
        used = [at for at, column in enumerate(columns) if column.values != [""]]
        return DataTable(None, columns[used[0] : used[-1] + 1], len(rows), lines)
    for at, column in enumerate(columns):
        is_index = at == 0 and len(column.values) == len(rows)  # pandas and R give it no label
        if not names[at] and column.values != [""] and not is_index:
            raise InputError(f"line {header[0]}: column {at + 1} has no label")
    kept = [at for at, name in enumerate(names) if name]
    texts = [composed(_unescaped(names[at])) for at in kept]
    if len(set(texts)) < len(texts):
        raise InputError(
            f"line {header[0]}: the header repeats {quoted(Counter(texts).most_common(1)[0][0])}"
        )
    are_integers = all(isinstance(meaning(text), int) and str(meaning(text)) == text for text in texts)
    labels: list[Hashable] = [int(text) if are_integers else text for text in texts]
    return DataTable(labels, [columns[at] for at in kept], len(rows), lines)


def _unescaped(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell[:1] == "'" and cell_text(cell[1:]) == cell else cell
