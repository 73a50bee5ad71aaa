"""Which states each column has, and which of its values look like slips."""

import difflib
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..._arrays import Integers
from ..._text import counted, quoted
from ...errors import InputError
from ...formats.data.cells import meaning
from ...formats.data.data_table import Column, DataTable
from ...queries.rows import MISSING
from ..polarity import USUAL_PAIRS, negative_first
from ..tables import shown

#: A column with more values than this is an id or a measurement, and its tables would dwarf the data.
MAX_VALUES = 50
#: A value is rare if no column has it in more than this share of its rows.
_RARE_SHARE = 0.01
#: A column needs this many answers before any of them is called rare.
_ROWS_FOR_RARITY = 10


class _Values(NamedTuple):
    """A column by the meanings of its values."""

    keys: list[Hashable | None]  #: For each of `Column.values`; None for a blank.
    counts: Counter[Hashable]
    names: dict[Hashable, Hashable]


def is_categorical(table: DataTable) -> bool:
    return table.is_alignment or any(
        len(column.values) > 2
        and len({meaning(each) for each in column.values if not column.is_blank(each)}) > 2
        for column in table.columns
    )


def many_state_rows(
    table: DataTable, labels: Sequence[Hashable]
) -> tuple[Integers, list[list[Hashable]], list[str]]:
    """Rows of states, the names of each column's states, and warnings."""
    found = [_values_of(column, label) for column, label in zip(table.columns, labels, strict=True)]
    scales = Counter(frozenset(values.counts) for values in found)
    spellings = {key: name for values in found for key, name in values.names.items()}
    rows, names = np.empty((table.row_count, len(labels)), np.int64, "F"), []
    for at, (column, values) in enumerate(zip(table.columns, found, strict=True)):
        declared = {meaning(category): category for category in column.order}
        keys = (
            list(declared) if values.counts.keys() <= declared.keys() and declared else _scale(values, scales)
        )
        states = {key: state for state, key in enumerate(keys)}
        rows[:, at] = np.array([states.get(key, MISSING) for key in values.keys])[column.codes]
        spelt = spellings | values.names | declared
        names.append([spelt[key] for key in keys] or ["blank"])
    return rows, names, _slips(table, found, labels)


def _values_of(column: Column, label: Hashable) -> _Values:
    keys = [None if column.is_blank(value) else meaning(value) for value in column.values]
    if may_mean_none(column):
        keys = ["none" if _is_none(value) else key for value, key in zip(column.values, keys, strict=True)]
    uses, counts, names = (
        np.bincount(column.codes, minlength=len(keys)),
        Counter[Hashable](),
        dict[Hashable, Hashable](),
    )
    for index in np.argsort(-uses, kind="stable").tolist():
        if (key := keys[index]) is not None:
            counts[key] += int(uses[index])
            names.setdefault(key, shown(column.values[index]))
    seen = len(+counts)
    is_mostly_unique = seen > max(2, counts.total() / 2) and not column.order
    if max(len(counts), len(column.order)) > MAX_VALUES or is_mostly_unique:
        raise InputError(
            f"column {quoted(str(label))} has {len(counts):,} different values in "
            f"{counted(counts.total(), 'row')}, like an id or a measurement; "
            "leave it out (--ignore), or group it into a few categories"
        )
    return _Values(keys, counts, names)


def _is_none(value: object) -> bool:
    return isinstance(value, str) and meaning(value) == "none"


def may_mean_none(column: Column) -> bool:
    """Among words such as "mild" and "severe", "none" is an answer and not a blank."""
    if not any(_is_none(value) and column.is_blank(value) for value in column.values):
        return False
    others = {meaning(value) for value in column.values if not column.is_blank(value)}
    return any(isinstance(key, str) for key in others) and not any(
        others <= set(pair) for pair in USUAL_PAIRS
    )


def _scale(values: _Values, scales: Counter[frozenset[Hashable]]) -> list[Hashable]:
    """A column that shows most of a scale that more columns have takes all of it."""
    own = frozenset(values.counts)
    wider = [
        scale for scale in scales if own < scale and len(scale) < 2 * len(own) and scales[scale] > scales[own]
    ]
    keys = max(wider, key=scales.__getitem__, default=own)
    return (
        list(negative_first(*keys))
        if len(keys) == 2
        else sorted(keys, key=lambda key: (isinstance(key, str), key))
    )


def _slips(table: DataTable, found: list[_Values], labels: Sequence[Hashable]) -> list[str]:
    """A line for each value that is rare wherever it occurs, in a column with two others."""
    common = {
        key
        for values in found
        for key, count in values.counts.items()
        if count > max(1, _RARE_SHARE * values.counts.total())
    }
    lines = []
    for at, (values, label) in enumerate(zip(found, labels, strict=True)):
        if table.columns[at].order or len(values.counts) < 3 or values.counts.total() < _ROWS_FOR_RARITY:
            continue
        usual = [str(name) for key, name in values.names.items() if key in common]
        for key in (key for key in +values.counts if key not in common):
            name = str(values.names[key])
            like = "".join(f" for {quoted(near)}" for near in difflib.get_close_matches(name, usual, 1))
            lines.append(
                f"{table.place_of(at, values.keys.index(key))}: column {quoted(str(label))} has the rare "
                f"value {quoted(name)} ({counted(values.counts[key], 'time')}), which may be a slip{like}; "
                "it is fitted as a state of its own"
            )
    return lines
