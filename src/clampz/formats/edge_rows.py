"""Finding the rows `i j w` of an edge list among its titles, headers and other columns.

No row that could be an edge is dropped: what can be read in two ways is refused.
"""

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Floats
from .._text import quoted
from ..errors import InputError
from ..models.tables import MAX_LOG_WEIGHT
from .delimited import BLANKS, Row, Sheet, cells_of
from .source import Progress
from .tokens import is_number

_INDEX_NAMES = {"", "index", "unnamed: 0"}
_SOURCE_NAMES = {"source", "from", "src", "i", "u", "node1"}
_TARGET_NAMES = {"target", "to", "dst", "j", "v", "node2"}
_WEIGHT_NAMES = {"weight", "weights", "w", "coupling"}
_OTHER_WEIGHT_NAMES = {"j", "value", "score", "energy", "bias", "rating", "sign", "strength"}
_PANDAS_HEADER = ["", "0", "1", "2"]  # an index, and columns with no names
_SIZES = re.compile(r'\s*"?(\d{1,30})"?[\s,;|]+"?(\d{1,30})"?[\s,;|]*(#.*)?')
_WHOLE = re.compile(r"[-+]?\d+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_ROWS_PER_REPORT = 100_000


@dataclass
class EdgeRows:
    sources: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    weights: Floats = field(default_factory=lambda: np.zeros(0))
    sizes: tuple[int, int] | None = None  #: The `n m` of a first line.


def find_rows(text: str, progress: Progress) -> EdgeRows:
    sheet, edges = Sheet(text), EdgeRows()
    separator = _separator(sheet)
    rows = sheet.rows(separator)
    preamble, first = [], []
    for row in rows:
        if _fit(row[1]):
            first = [row]
            break
        preamble.append(row)
    texts = dict(zip(sheet.numbers[: len(preamble) + 1], sheet.lines, strict=False))
    for line, _ in preamble:
        if edges.sizes is None and (sizes := _SIZES.fullmatch(texts.pop(line, ""))):
            edges.sizes = int(sizes[1]), int(sizes[2])
            preamble = [row for row in preamble if row[0] != line]
    header = next((cells for _, cells in reversed(preamble) if sum(map(bool, cells)) >= 3), [])
    columns = _columns(header, first[0][1] if first else [])
    cells = _collect(
        edges, itertools.chain(first, rows), columns, header, separator, len(sheet.lines), progress
    )
    labels = {*edges.sources, *edges.targets}
    for row in preamble:
        _check_not_an_edge(row, labels, columns)
    _check_comments(sheet, separator, labels)
    if separator == BLANKS and first and '"' not in texts.get(first[0][0], ""):
        _check_not_a_title(edges)
    edges.weights = _weights(cells, edges.lines, separator)
    return edges


def _number(cell: str) -> str:
    return cell.partition("#")[0].replace("\N{MINUS SIGN}", "-").replace(",", ".")


def _fit(cells: list[str]) -> int:
    """2 for a row `i j w`, 1 for one that may be an edge with its columns elsewhere, else 0."""
    if len(cells) > 2 and cells[0] and cells[1] and is_number(_number(cells[2])):
        return 2
    is_index_header = cells[:4] == _PANDAS_HEADER
    return (
        sum(map(bool, cells)) >= 3 and not is_index_header and any(is_number(_number(cell)) for cell in cells)
    )


def _separator(sheet: Sheet) -> str:
    scores = sheet.scores(_fit)
    if not any(scores.values()):
        scores = sheet.scores(len)
    separator = max(scores, key=scores.__getitem__)
    if separator == "," and scores[BLANKS] == scores[","] and re.match(r"\s*\d+\s+\d", sheet.lines[-1]):
        raise InputError(
            f"line {sheet.numbers[-1]} can be split at its blanks or at its commas; use tabs or semicolons"
        )
    return separator


def _columns(header: list[str], first: list[str]) -> tuple[int, int, int]:
    """Where the two ends and the weight are: the first three columns, unless the header says otherwise."""
    names = [cell.lower() for cell in header]
    skip = next((at for at, cell in enumerate(first) if cell), 0) if len(first) > 3 else 0
    if len(names) > 3 and names[0] in _INDEX_NAMES:
        skip = max(skip, 1)
    weight = skip + 2
    if not set(names[weight : weight + 1]) & (_WEIGHT_NAMES | _OTHER_WEIGHT_NAMES - {"j"}):
        weight = next((at for at, name in enumerate(names) if name in _WEIGHT_NAMES), weight)
    others = [at for at in range(skip, max(len(names), skip + 3)) if at != weight]
    source, target = (
        next((at for at in others if at < len(names) and names[at] in known), None)
        for known in (_SOURCE_NAMES, _TARGET_NAMES)
    )
    if source is None or target is None:
        source, target = others[:2]
    return source, target, weight


def _collect(
    edges: EdgeRows,
    rows: Iterable[Row],
    columns: tuple[int, int, int],
    header: list[str],
    separator: str,
    total: int,
    progress: Progress,
) -> list[str]:
    """Fill in the ends and lines, and return the cells of the weights."""
    source, target, weight = columns
    last, weights, widths = max(columns), [], {len(header)} if header else set()
    spilt = None
    for line, cells in rows:
        if cells == header:
            continue
        if len(cells) <= last or not (cells[source] and cells[target] and cells[weight]):
            raise _incomplete((line, cells))
        if separator == ",":
            width = len(cells) if cells[-1] else len(cells) - 1
            widths.add(width)
            if width == weight + 2 and cells[width - 1].isdigit() and _WHOLE.fullmatch(cells[weight]):
                spilt = spilt or (line, f"{cells[weight]},{cells[width - 1]}")
        edges.sources.append(cells[source])
        edges.targets.append(cells[target])
        edges.lines.append(line)
        weights.append(cells[weight])
        if len(weights) % _ROWS_PER_REPORT == 0:
            progress(len(weights) / total)
    if spilt and weight + 1 in widths:
        raise InputError(
            f"line {spilt[0]} has a column more than other rows, so {spilt[1]} may be one number or two; "
            "write decimals with a point, or give every row the same columns"
        )
    return weights


def _incomplete(row: Row) -> InputError:
    return InputError(f"line {row[0]}: expected two labels and a weight, not {quoted(' '.join(row[1]))}")


def _check_not_an_edge(row: Row, labels: set[str], columns: tuple[int, int, int]) -> None:
    """A title or header that names variables is more likely a damaged edge."""
    cells = [cell for cell in row[1] if cell]
    if len(cells) < 2 or {cell.lower() for cell in cells[2:]} & (_WEIGHT_NAMES | _OTHER_WEIGHT_NAMES):
        return
    is_numbered = all(map(str.isdigit, cells[:2])) and row[1][0]
    names_variables = (
        len(cells) <= max(columns) + 1 and row[1][:4] != _PANDAS_HEADER and labels & {*cells[:2]}
    )
    if not labels or is_numbered or names_variables:
        raise _incomplete(row)


def _check_not_a_title(edges: EdgeRows) -> None:
    """Split at blanks, a title such as `Run 3 2024` looks like an edge."""
    later = edges.sources[1:] + edges.targets[1:]
    if len(later) >= 4 and not edges.sources[0].isdigit() and all(map(str.isdigit, later)):
        raise InputError(
            f"line {edges.lines[0]} may be a title or an edge from {quoted(edges.sources[0])}; "
            "start a title with #, or quote the label"
        )


def _check_comments(sheet: Sheet, separator: str, labels: set[str]) -> None:
    """`#ann,#bob,1` may be an edge between hashtags, while `#ann,bob,1` beside other rows of ann's is not."""
    for line, comment in sheet.comments:
        cells = cells_of(comment, separator)
        if _fit(cells) < 2:
            continue
        bare = cells[0].lstrip("#%/")
        is_prose = not bare or bare[0].isspace() or (cells[1] not in labels and cells[1][0] not in "#%/")
        if cells[0] in labels or not (is_prose or bare in labels or bare.isdigit()):
            raise InputError(
                f"line {line} may be a comment or an edge from {quoted(cells[0])}; "
                "put a blank after a comment's mark, or quote the label"
            )


def _weights(cells: list[str], lines: list[int], separator: str) -> Floats:
    with_commas = [at for at, cell in enumerate(cells) if "," in cell and "," in cell.partition("#")[0]]
    grouped = [at for at in with_commas if _GROUPED.fullmatch(cells[at])]
    if grouped:
        commas_are_decimal = separator == ";" or len(grouped) < len(with_commas)
        if not commas_are_decimal or any("." in cell for cell in cells):
            raise InputError(
                f"line {lines[grouped[0]]}: the comma in {cells[grouped[0]]} may mark decimals or thousands; "
                "write decimals with a point and leave thousands unmarked"
            )
    if with_commas:
        for line, cell in zip(lines, cells, strict=True):
            if "," not in cell and _GROUPED.fullmatch(cell.replace(".", ",")):
                raise InputError(
                    f"line {line}: beside decimal commas, the point in {cell} may mark thousands; "
                    "use one decimal mark and leave thousands unmarked"
                )
    weights = np.fromiter(map(_value, cells), np.float64, len(cells))
    if (wrong := np.flatnonzero(~(np.abs(weights) <= MAX_LOG_WEIGHT))).size:
        cause = "not a number" if math.isnan(weights[wrong[0]]) else f"beyond the limit of {MAX_LOG_WEIGHT:g}"
        raise InputError(f"line {lines[wrong[0]]}: the weight {quoted(cells[wrong[0]])} is {cause}")
    return weights


def _value(cell: str) -> float:
    try:
        return math.nan if "_" in cell.partition("#")[0] else float(_number(cell))
    except ValueError:
        return math.nan
