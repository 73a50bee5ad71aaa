"""Tables as people save them: any usual separator, with comments and blank rows."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TextIO

from .._text import cell_text
from ..errors import InputError

if TYPE_CHECKING:
    from _csv import Reader

Row = tuple[int, list[str]]  #: The number of a line, and its cells without padding.

#: As a separator, this stands for any run of spaces and tabs.
WHITESPACE = " "
#: A tie between separators goes to the earlier one, which is rarer inside a cell.
SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_COMMENT = re.compile(r"\s*(#|%|//)")
_EMPTY = re.compile(r'[\s,;|"\x1a]*')
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
#: This many lines from each end of a file decide its separator.
_SAMPLED_LINES = 50


class Sheet:
    """The lines of a table, which can be split on any separator."""

    def __init__(self, text: str) -> None:
        self.lines: list[str] = []
        self.numbers: list[int] = []
        self.comments: list[tuple[int, str]] = []
        for number, line in enumerate(text.split("\n"), 1):
            if line[:1].isalnum() or not (_COMMENT.match(line) or _EMPTY.fullmatch(line)):
                self.lines.append(line)
                self.numbers.append(number)
            elif _COMMENT.match(line):
                self.comments.append((number, line.strip()))

    def scores(self, fits: Callable[[list[str]], int]) -> dict[str, int]:
        """For each separator, how well the first and last lines fit once they are split on it."""
        sample = self.lines[:_SAMPLED_LINES] + self.lines[_SAMPLED_LINES:][-_SAMPLED_LINES:]
        return {mark: sum(fits(cells_of(line, mark)) for line in sample) for mark in SEPARATORS}

    def rows(self, separator: str) -> Iterator[Row]:
        """A header from R's write.table gains the empty cell that it lacks over the row names."""
        rows = self._split(separator)
        opening = list(itertools.islice(rows, _SAMPLED_LINES))
        if self._has_quoted_row_names([cells for _, cells in opening]):
            opening[0][1].insert(0, "")
        return itertools.chain(opening, rows)

    def _has_quoted_row_names(self, rows: list[list[str]]) -> bool:
        if len(rows) < 2 or len(rows[0]) < 2 or any(_NUMBER.fullmatch(cell) for cell in rows[0]):
            return False
        return (
            self.lines[0].count('"') >= 2 * len(rows[0])
            and all(line.startswith('"') for line in self.lines[: len(rows)])
            and all(len(cells) == len(rows[0]) + 1 and cells[-1] for cells in rows[1:])
            and len({cells[0] for cells in rows[1:]} - {""}) == len(rows) - 1
        )

    def _split(self, separator: str) -> Iterator[Row]:
        reader, first = _reader(self.lines, separator), 0
        try:
            for cells in reader:
                yield self.numbers[first], [cell.strip() for cell in cells]
                first = reader.line_num
        except csv.Error as error:
            raise InputError(f"line {self.numbers[first]}: check its quotation marks ({error})") from None


def composed(label: str) -> str:
    """One spelling for labels that Unicode holds to be the same text."""
    return unicodedata.normalize("NFC", label)


def places_of(labels: Sequence[Hashable]) -> dict[str, int]:
    """The index of each label by its text, as people type it and as our own CSV files spell it."""
    return {composed(spell(label)): at for spell in (cell_text, str) for at, label in enumerate(labels)}


def write_rows(stream: TextIO, rows: Iterable[Sequence[object]], separator: str, ending: str) -> None:
    """A row that would read as a comment is quoted."""
    plain = csv.writer(stream, delimiter=separator, lineterminator=ending)
    quoting = csv.writer(stream, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_ALL)
    for row in rows:
        (quoting if row and _COMMENT.match(str(row[0])) else plain).writerow(row)


def cells_of(line: str, separator: str) -> list[str]:
    """One line's cells, or none if it cannot be split."""
    try:
        return [cell.strip() for cell in next(_reader([line], separator), [])]
    except csv.Error:
        return []


def _reader(lines: Sequence[str], separator: str) -> "Reader":
    if separator == WHITESPACE:
        tidy = (line.replace("\t", " ").replace("\xa0", " ").strip() + "\n" for line in lines)
    else:
        tidy = (line.rstrip(" ") + "\n" for line in lines)
    return csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True)
