"""The values of a table's columns as the two states of spins."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._arrays import Integers
from ..formats.data.cells import meaning
from ..formats.data.data_table import Column, DataTable
from ..queries.rows import MISSING
from .polarity import USUAL_PAIRS, is_negation, negative_first


def two_state_rows(table: DataTable) -> tuple[Integers, list[tuple[Any, Any]]]:
    """Rows of states 0 and 1, and the two values that they stand for in each column.

    State 0 is the earlier of two ordered categories, or else as `negative_first` has it.
    """
    found = list(map(_values_of, table.columns))
    pairs = Counter(tuple(values) for values in found if len(values) == 2)
    spellings = {key: name for values in found for key, name in values.items()}
    rows, names = np.empty((table.row_count, len(found)), np.int64, "F"), []
    for at, (column, values) in enumerate(zip(table.columns, found, strict=True)):
        # A column that shows one value or none borrows the coding of the others.
        options = [
            tuple(values),
            tuple(map(meaning, column.order)),
            *(pair for pair, _ in pairs.most_common()),
        ]
        only = next(iter(values), "")
        options += [*USUAL_PAIRS, (only, f"not {only}") if is_negation(only) else (f"not {only}", only)]
        keys = next(pair for pair in options if len(pair) == 2 and values.keys() <= set(pair))
        states = [
            MISSING if column.is_blank(value) else keys.index(meaning(value)) for value in column.values
        ]
        rows[:, at] = np.array(states)[column.codes]
        declared = {meaning(category): category for category in column.order}
        low, high = (values.get(key, declared.get(key, spellings.get(key, key))) for key in keys)
        names.append((low, high))
    return rows, names


def shown(value: object) -> Hashable:
    """A value as the name of a state: a number in its plainest form, and text as it is spelt."""
    key = meaning(value)
    return str(value).strip() if isinstance(key, str) else value if isinstance(value, bool) else key


def _values_of(column: Column) -> dict[Hashable, Hashable]:
    """The meanings of a column's values, in the order of their states, each with the name to show."""
    values: dict[Hashable, Hashable] = {}
    for index in np.argsort(-np.bincount(column.codes, minlength=len(column.values)), kind="stable"):
        if not column.is_blank(value := column.values[index]):
            values.setdefault(meaning(value), shown(value))
    keys: Sequence[Hashable] = [key for key in map(meaning, column.order) if key in values]
    if len(set(keys)) < len(values):
        keys = negative_first(*values) if len(values) == 2 else list(values)
    return {key: values[key] for key in keys}
