"""Values that seem to stand for a blank: numbers such as -99 that are far from the answers."""

import re
from collections.abc import Hashable, Sequence

from .._text import quoted
from ..formats.data.cells import meaning
from ..formats.data.data_table import Column, DataTable
from .polarity import USUAL_PAIRS

#: Codebooks give a missing answer a number that is negative, or one like 9, 77, 98, 999 or 9997.
_USUAL_CODE = re.compile(r"-[\d.]+|[789]|([6-9])\1+|9+[5-8]|9+\.9+")
#: A code is far if it lies more than this many times the answers' range beyond them.
_FAR_RANGES = 2
#: Beside words or a single number, which give no range, a code is far if it is at least this large in size.
_LARGE_CODE = 66


def without_far_codes(table: DataTable, labels: Sequence[Hashable]) -> tuple[DataTable, list[str]]:
    """With a blank for each usual code that is far from its column's answers, and a warning for each code."""
    found = list(map(_far_codes, table.columns))
    names: dict[Hashable, list[str]] = {}
    for label, codes in zip(labels, found, strict=True):
        for code in codes:
            names.setdefault(code, []).append(quoted(str(label)))
    warnings = [
        f"{code} in column {listed[0]}{f' and {len(listed) - 1:,} more' * (len(listed) > 1)} is far from the "
        f"other values, so it is taken for a blank; confirm that with --missing {code} (missing= in Python), "
        "or keep every such value as an answer with --missing '' (missing=[])"
        for code, listed in names.items()
    ]
    return table._replace(columns=list(map(Column.without, table.columns, found))), warnings


def _far_codes(column: Column) -> Sequence[Hashable]:
    if column.order:
        return []
    keys = {meaning(value) for value in column.values if not column.is_blank(value)}
    others = keys - {"missing"}  # as Julia writes it; among other words it may be an answer
    is_scale = not any(isinstance(key, str) for key in others) or others in map(set, USUAL_PAIRS)
    return _far_numbers(keys) + ["missing"] * (is_scale and "missing" in keys)


def _far_numbers(keys: set[Hashable]) -> list[Hashable]:
    numbers = sorted((key for key in keys if isinstance(key, int | float)), key=abs)
    codes = [number for number in numbers if number != -1 and _USUAL_CODE.fullmatch(str(number))]
    answers = sorted(set(numbers) - set(codes))
    if not answers and len(numbers) == len(keys) > 1:  # the value nearest 0 is then an answer
        answers, codes = codes[:1], codes[1:]
    if not answers:
        return [code for code in codes if abs(code) >= _LARGE_CODE]
    low, high, far = answers[0], answers[-1], list[Hashable]()
    for code in sorted(codes, key=lambda code: max(low - code, code - high)):
        reach = _FAR_RANGES * max(high - low, 1)
        is_near = low - reach <= code <= high + reach or code == -high
        if is_near or (low == high and abs(code) < _LARGE_CODE and not far):
            low, high = min(low, code), max(high, code)
        else:
            far.append(code)
    return far
