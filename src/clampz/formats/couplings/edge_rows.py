"""Finding the rows `i j w` of an edge list among its titles, headers and other columns.

No row that could be an edge is dropped: what can be read in two ways is refused.
"""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._arrays import Floats
from ..._text import quoted
from ...errors import InputError
from ..delimited import WHITESPACE, Row, Sheet, cells_of
from ..source import ShareListener
from .edge_weights import is_weight, parse_weights

_INDEX_NAMES = {"", "index", "unnamed: 0"}
_SOURCE_NAMES = {"source", "from", "src", "i", "u", "node1"}
_TARGET_NAMES = {"target", "to", "dst", "j", "v", "node2"}
#: A column under one of these names holds the weights, wherever it stands.
_WEIGHT_NAMES = {"weight", "weights", "w", "coupling"}
_THIRD_NAMES = _WEIGHT_NAMES | {"j", "value", "score", "energy", "bias", "rating", "sign", "strength"}
#: pandas writes this header over an index and three columns with no names.
_PANDAS_HEADER = ["", "0", "1", "2"]
_SIZES = re.compile(r"([0-9]{1,30})(?:\s+([0-9]{1,30}))?\s*(#.*)?")
_WHOLE = re.compile(r"[-+]?\d+")
_BAD_WEIGHT = re.compile(r"[-+(]?\.?\d.*|#.*|n/?a|null|none|[-?]", re.IGNORECASE)
#: It takes this many rows to show a column of row numbers, since fewer may start 1, 2 by chance.
_SURE_ROW_NAMES = 3
#: Titles, counts and a header are sought among this many opening rows.
_MOST_OPENING_ROWS = 50
#: Progress is reported once in this many rows, so that reporting costs nothing.
_ROWS_PER_REPORT = 100_000


@dataclass
class EdgeRows:
    sources: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    weights: Floats = field(default_factory=lambda: np.zeros(0))
    sizes: tuple[int, int | None] | None = None  #: The `n m`, or `n` alone, of a first line.


class _Opening(NamedTuple):
    """What comes before the first edge."""

    length: int
    sizes: tuple[int, int | None] | None
    texts: list[Row]  #: Titles and the header.
    header: list[str]
    columns: tuple[int, int, int]  #: Of the two ends and the weight.


def find_rows(sheet: Sheet, progress: ShareListener) -> EdgeRows:
    separator = _separator(sheet)
    rows = sheet.rows(separator)
    first_rows = list(itertools.islice(rows, _MOST_OPENING_ROWS))
    opening = _opening(first_rows, separator)
    body = itertools.chain(first_rows[opening.length :], rows)
    edges = _collect(body, opening, separator, lambda done: progress(done / len(sheet.lines)))
    labels = {*edges.sources, *edges.targets}
    _check_texts(opening, separator, labels)
    _check_comments(sheet, separator, labels)
    if separator == WHITESPACE and edges.lines and '"' not in sheet.lines[opening.length]:
        _check_not_a_title(edges)
    return edges


def _fit(cells: list[str]) -> int:
    """2 for a row `i j w`, 1 for one that may be an edge with its columns elsewhere, else 0."""
    if len(cells) > 2 and cells[0] and cells[1] and is_weight(cells[2]):
        return 2
    return sum(map(bool, cells)) >= 3 and any(map(is_weight, cells))


def _separator(sheet: Sheet) -> str:
    scores = sheet.scores(_fit)
    if not any(scores.values()):
        scores = sheet.scores(len)
    separator = max(scores, key=scores.__getitem__)
    if separator == "," and scores[WHITESPACE] == scores[","] and re.match(r"\s*\d+\s+\d", sheet.lines[-1]):
        raise InputError(
            f"line {sheet.numbers[-1]} can be split at its blanks or at its commas; use tabs or semicolons"
        )
    return separator


def _opening(rows: list[Row], separator: str) -> _Opening:
    sizes = None
    texts: list[Row] = []
    header: list[str] = []
    for at, (line, cells) in enumerate(rows):
        columns = _columns(header, cells)
        if _has_row_names(header, [row for _, row in rows[at:]]):
            if len(rows) - at < _SURE_ROW_NAMES:
                raise InputError(
                    f"line {line} has one column more than the header, and its first may number the rows; "
                    "name every column"
                )
            header = ["", *header]
            return _Opening(at, sizes, texts, header, _columns(header, cells))
        is_edge = len(cells) > max(columns) and is_weight(cells[columns[2]]) and cells[:4] != _PANDAS_HEADER
        is_edge = is_edge and all(cells[column] for column in columns)
        if is_edge and (header or sizes or separator != WHITESPACE or not _is_title(cells, rows[at + 1 :])):
            return _Opening(at, sizes, texts, header, columns)
        if found := _sizes(cells):
            if sizes and (sizes[1] is not None or found[1] is not None):
                raise _incomplete((line, cells))
            sizes = (sizes[0], found[0]) if sizes else found  # the two counts may have a line each
            continue
        if is_header(header) and cells != header:
            return _Opening(at, sizes, texts, header, columns)
        texts.append((line, cells))
        header = cells if sum(map(bool, cells)) >= 3 and not is_edge else header
    return _Opening(len(rows), sizes, texts, header, _columns(header, []))


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R writes a first column that counts the rows, and gives it no name."""
    return is_header(header) and all(
        len(cells) == len(header) + 1 and cells[-1] and cells[0] == str(number) and is_weight(cells[-1])
        for number, cells in enumerate(rows, 1)
    )


def _sizes(cells: list[str]) -> tuple[int, int | None] | None:
    match = _SIZES.fullmatch(" ".join(cells).strip())
    return (int(match[1]), int(match[2]) if match[2] else None) if match else None


def is_header(cells: list[str]) -> bool:
    """Whether a row names its columns, and so is surely no edge and no title."""
    names = [cell.lower() for cell in cells]
    names_an_end = bool((_SOURCE_NAMES | _TARGET_NAMES).intersection(names[:3]) - {"to", "from"})
    return bool(_THIRD_NAMES.intersection(names[2:])) and (len(names) == 3 or names_an_end)


def _is_title(cells: list[str], later: list[Row]) -> bool:
    """Split at blanks, `Grid of 9 spins` looks like an edge, though not like those below it."""
    if not later or cells[0].isdigit():
        return False
    is_longer = all(len(cells) > len(row) for _, row in later) and not any("#" in cell for cell in cells)
    return (is_longer and not is_weight(cells[-1])) or is_header(later[0][1]) or bool(_sizes(later[0][1]))


def _columns(header: list[str], first: list[str]) -> tuple[int, int, int]:
    """The first three columns, unless the header says otherwise."""
    names = [cell.lower() for cell in header]
    skip = next((at for at, cell in enumerate(first) if cell), 0) if len(first) > 3 else 0
    if len(names) > 3 and names[0] in _INDEX_NAMES:
        skip = max(skip, 1)
    weight = skip + 2
    if len(names) == len(first) or is_header(header):
        if not (_THIRD_NAMES - {"j"}).intersection(names[weight : weight + 1]):
            weight = next((at for at, name in enumerate(names) if name in _WEIGHT_NAMES), weight)
        ends = [
            next((at for at, name in enumerate(names) if name in known and at != weight), -1)
            for known in (_SOURCE_NAMES, _TARGET_NAMES)
        ]
        if min(ends) >= 0:
            return ends[0], ends[1], weight
    source, target, *_ = (at for at in range(skip, skip + 3) if at != weight)
    return source, target, weight


def _collect(rows: Iterable[Row], opening: _Opening, separator: str, report: ShareListener) -> EdgeRows:
    edges, weights, header = EdgeRows(sizes=opening.sizes), [], opening.header
    source, target, weight = opening.columns
    last, widths, spilt = max(opening.columns), {len(header)}, None
    for line, cells in rows:
        if cells == header:  # the header recurs where two files were joined
            continue
        if len(cells) <= last or not (cells[source] and cells[target] and cells[weight]):
            raise _incomplete((line, cells))
        if separator == ",":
            widths.add(width := len(cells) - (not cells[-1]))
            if width == weight + 2 and cells[width - 1].isdigit() and _WHOLE.fullmatch(cells[weight]):
                spilt = spilt or (line, f"{cells[weight]},{cells[width - 1]}")
        edges.sources.append(cells[source])
        edges.targets.append(cells[target])
        edges.lines.append(line)
        weights.append(cells[weight])
        if len(weights) % _ROWS_PER_REPORT == 0:
            report(len(weights))
    if spilt and weight + 1 in widths:
        raise InputError(
            f"line {spilt[0]} has a column more than other rows, so {spilt[1]} may be one number or two; "
            "write decimals with a point, or give every row the same columns"
        )
    edges.weights = parse_weights(weights, edges.lines, separator)
    return edges


def _incomplete(row: Row) -> InputError:
    return InputError(f"line {row[0]}: expected two labels and a weight, not {quoted(' '.join(row[1]))}")


def _check_texts(opening: _Opening, separator: str, labels: set[str]) -> None:
    """A title or header that names variables, or has a spoilt number, is more likely a damaged edge."""
    for row in opening.texts:
        cells = [cell for cell in row[1] if cell]
        if len(cells) < 2 or is_header(cells) or row[1][:4] == _PANDAS_HEADER:
            continue
        has_its_shape = len(cells) <= max(opening.columns) + 1 or _fit(cells) == 2
        is_spoilt = separator != WHITESPACE and len(cells) == 3 and _BAD_WEIGHT.fullmatch(cells[2])
        is_numbered = all(map(_WHOLE.fullmatch, cells[:2]))
        if not labels or is_spoilt or is_numbered or (has_its_shape and labels.intersection(cells[:2])):
            raise _incomplete(row)


def _check_not_a_title(edges: EdgeRows) -> None:
    later = edges.sources[1:] + edges.targets[1:]
    if len(later) >= 4 and not _WHOLE.fullmatch(edges.sources[0]) and all(map(str.isdigit, later)):
        raise InputError(
            f"line {edges.lines[0]} may be a title or an edge from {quoted(edges.sources[0])}; "
            "start a title with #, or quote the label"
        )


def _check_comments(sheet: Sheet, separator: str, labels: set[str]) -> None:
    """`#ann,#bob,1` may be an edge between hashtags, while `#ann,bob,1` among ann's other rows is not."""
    for line, comment in sheet.comments:
        cells = cells_of(comment, separator)
        if _fit(cells) < 2:
            continue
        bare = cells[0].lstrip("#%/")
        names_nothing = separator == WHITESPACE and cells[1] not in labels and cells[1][0] not in "#%/"
        is_prose = not bare or bare[0].isspace() or names_nothing
        if cells[0] in labels or not (is_prose or bare in labels or bare.isdigit()):
            raise InputError(
                f"line {line} may be a comment or an edge from {quoted(cells[0])}; "
                "put a blank after a comment's mark, or quote the label"
            )
