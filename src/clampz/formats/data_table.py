"""Tables of observations: a column for each variable and a row for each case, with or without a header."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._text import cell_text, counted, quoted
from ..errors import InputError
from .delimited import SEPARATORS, Row, Sheet, cells_of, composed
from .source import FilePath, naming, read_text

MAX_CELLS = 100_000_000
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "."})
_USUAL_VALUES = frozenset({0, 1, -1, 2, "yes", "no", "y", "n", "true", "false"}) | BLANKS
# A spreadsheet's #N/A or #DIV/0! opens a row of data, not a comment.
_ERROR_CELL = re.compile(r"^#(N/A|[A-Z/0]+[!?])(?=[,;|\t]|$)", re.MULTILINE)
_OPENING_ROWS, _SAMPLED_ROWS = 20, 200


class Column(NamedTuple):
    """Row r holds `values[codes[r]]`."""

    values: list[Any]
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, cells: Sequence[Hashable]) -> "Column":
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        return cls(list(places), np.fromiter(map(places.__getitem__, cells), np.int32, len(cells)))


class DataTable(NamedTuple):
    labels: list[Hashable] | None  #: None where the columns have no names.
    columns: list[Column]
    row_count: int
    lines: Sequence[int] | None = None  #: Each row's line in its file.

    def place_of(self, column: int, value: int) -> str:
        """Where a column first holds one of its values."""
        row = int(np.argmax(self.columns[column].codes == value))
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


def meaning(value: object) -> Hashable:
    """What different spellings of one value share: 1, 1.0 and "1,0" are 1, and "Yes" is "yes"."""
    if isinstance(value, bool | np.bool_):
        return int(value)
    text = composed(str(value)).strip().casefold()
    try:
        number = math.nan if "_" in text else float(text.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    except ValueError:
        return text
    if not math.isfinite(number):
        return text
    return int(number) if number.is_integer() else number


def read_table(path: FilePath, known_labels: Collection[str] = ()) -> DataTable:
    """A row of nothing but distinct `known_labels` is taken for the header, whatever they look like."""
    with naming(path):
        sheet = Sheet(_ERROR_CELL.sub(r'"\g<0>"', read_text(path)))
        if not sheet.lines:
            raise InputError("it holds no data")
        separator = _separator(sheet)
        if sum(line.count(separator) + 1 for line in sheet.lines) > MAX_CELLS:
            raise InputError(f"it has more than the limit of {MAX_CELLS:,} cells")
        rows = list(sheet.rows(separator))
        first, header = _opening(rows, known_labels)
        if first == len(rows):
            raise InputError("it has a header but no rows of data")
        return _table(header or _commented_header(sheet, separator, rows[first]), rows[first:])


def read_pairs(path: FilePath, labels: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The first two columns of a file of edges, by label, or else by index from 0."""
    index = {meaning(label): at for at, label in enumerate(labels)}
    index |= {spelling(label): at for at, label in enumerate(labels) for spelling in (cell_text, str)}
    if not any(isinstance(meaning(label), int) for label in labels):
        index |= {at: at for at in range(len(labels))}
    with naming(path):
        sheet = Sheet(read_text(path))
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


def _opening(rows: list[Row], known_labels: Collection[str]) -> tuple[int, Row | None]:
    """The first row of data, and the header. Data is what repeats further down, or is spelt as usual."""
    sample = [[meaning(cell) for cell in cells] for _, cells in rows[:_SAMPLED_ROWS]]
    width = Counter(map(len, sample[::-1])).most_common(1)[0][0]
    counts = Counter(itertools.chain.from_iterable(map(set, sample)))
    header: Row | None = None
    for at, values in enumerate(sample[:_OPENING_ROWS]):
        filled = [value for value in values if value != ""]
        strange = sum(counts[value] == 1 and value not in _USUAL_VALUES for value in filled)
        is_numbering = len(filled) > 1 and filled in (
            list(range(len(filled))),
            list(range(1, len(filled) + 1)),
        )
        is_known = len(set(filled)) == len(filled) and all(
            cell in known_labels for cell in rows[at][1] if cell
        )
        named = sum(map(bool, header[1])) if header else 0
        if 2 * named > width and (2 * strange <= len(filled) or len(filled) < named):
            return at, header
        is_distinct = len(set(filled)) == len(filled) and len(set(filled) - _USUAL_VALUES) > 1
        if 2 * strange >= len(filled) or len(values) < width or is_numbering or is_known or is_distinct:
            header = rows[at] if len(values) >= width and len(filled) >= min(2, width) else header
        else:
            return at, header
    return (len(rows), header) if len(rows) == 1 else (1, rows[0])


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
    columns = [Column(list(map(_unescaped, values)), codes) for values, codes in columns]
    lines = [line for line, _ in rows]
    if header is None:
        used = [at for at, column in enumerate(columns) if column.values != [""]]
        return DataTable(None, columns[used[0] : used[-1] + 1], len(rows), lines)
    for at, column in enumerate(columns):
        is_index = at == 0 and len(column.values) == len(rows)  # as pandas and R write one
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
