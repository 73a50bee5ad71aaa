"""The weights of an edge list, as spreadsheets of any locale write them."""

import math
import re

import numpy as np

from ..._arrays import Floats
from ..._text import quoted
from ...errors import InputError
from ...models.tables import MAX_LOG_WEIGHT
from ..tokens import is_number

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def plain_number(cell: str) -> str:
    """The cell as Python writes numbers, less any comment."""
    return cell.partition("#")[0].replace("\N{MINUS SIGN}", "-").replace(",", ".")


def is_weight(cell: str) -> bool:
    return is_number(plain_number(cell))


def parse_weights(cells: list[str], lines: list[int], separator: str) -> Floats:
    _check_marks(cells, lines, separator)
    weights = np.fromiter(map(_value, cells), np.float64, len(cells))
    if (wrong := np.flatnonzero(~(np.abs(weights) <= MAX_LOG_WEIGHT))).size:
        cause = "not a number" if math.isnan(weights[wrong[0]]) else f"beyond the limit of {MAX_LOG_WEIGHT:g}"
        raise InputError(f"line {lines[wrong[0]]}: the weight {quoted(cells[wrong[0]])} is {cause}")
    return weights


def _value(cell: str) -> float:
    number = plain_number(cell)
    try:
        return math.nan if "_" in number else float(number)
    except ValueError:
        return math.nan


def _check_marks(cells: list[str], lines: list[int], separator: str) -> None:
    """1,250 is a decimal only where the rest of the file shows that commas mark decimals."""
    with_commas = [cell for cell in cells if "," in cell and "," in cell.partition("#")[0]]
    if not with_commas:
        return
    commas_are_decimal = separator == ";" or not all(map(_GROUPED.fullmatch, with_commas))
    if commas_are_decimal and not any("." in cell for cell in cells):
        return
    for line, cell in zip(lines, cells, strict=True):
        if _GROUPED.fullmatch(cell.replace(".", ",")):
            raise InputError(
                f"line {line}: the mark in {cell} may be for decimals or for thousands; "
                "write every decimal with a point and leave thousands unmarked"
            )
