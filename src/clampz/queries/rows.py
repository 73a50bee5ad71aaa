"""Data in any form as one table, and its values as the states of a model's variables."""

import os
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import Integers
from .._text import counted, quoted
from ..errors import InputError, expect
from ..formats.data.cells import BLANKS, meaning
from ..formats.data.data_table import MAX_CELLS, Column, DataTable, read_table
from ..formats.delimited import composed
from ..models import Model
from .sampling import Samples

#: A blank cell has this state.
MISSING = -1


def as_table(
    data: Any, known_labels: Collection[str] = (), encoding: str | None = None, missing: Any = None
) -> DataTable:
    """From a file's name, a data frame, a dict of columns, samples or an array."""
    if missing is not None:
        return _without_codes(as_table(data, known_labels, encoding), missing)
    if isinstance(data, DataTable):
        return data
    if isinstance(data, str | os.PathLike):
        return read_table(data, known_labels, encoding)
    if isinstance(data, Samples):
        named = zip(data.state_names, data.states.T.astype(np.int32), strict=True)
        return DataTable(
            list(data.labels), [Column(list(names), rows) for names, rows in named], len(data.states)
        )
    labels = None
    if hasattr(data, "columns") or isinstance(data, Mapping):
        labels = list(data if isinstance(data, Mapping) else data.columns)
        if len(set(labels)) < len(labels):
            raise InputError(f"the data repeats the column {Counter(labels).most_common(1)[0][0]!r}")
        arrays = [_array(data[label]) for label in labels]
        if any(array.shape != arrays[0].shape or array.ndim != 1 for array in arrays):
            raise InputError("the data's columns must be lists of one length")
    elif (table := _array(data)).ndim == 2:
        arrays = list(table.T)
    else:
        raise InputError(f"data must have shape (rows, variables), not {table.shape}")
    if not arrays or not len(arrays[0]):
        raise InputError(f"the data has no {'rows' if arrays else 'columns'}")
    if len(arrays) * len(arrays[0]) > MAX_CELLS:
        raise InputError(f"the data has more than the limit of {MAX_CELLS:,} cells")
    columns = list(map(_column, arrays))
    for at, label in enumerate(labels or ()):
        columns[at] = columns[at]._replace(order=_declared_order(data[label]))
    return DataTable(labels, columns, len(arrays[0]))


def _declared_order(values: Any) -> list[Hashable]:
    """The categories of an ordered categorical of pandas."""
    kind: Any = getattr(values, "dtype", None)
    return kind.categories.tolist() if getattr(kind, "ordered", False) else []


def _array(values: Any) -> np.ndarray[Any, Any]:
    try:
        if np.ma.isMaskedArray(values):
            return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
        return np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    except ValueError:
        raise InputError("the data's rows must all have the same length") from None


def _column(array: np.ndarray[Any, Any]) -> Column:
    if array.dtype.kind not in "biuf":
        try:
            cells = Column.of(array.tolist())
        except TypeError:
            raise InputError("the data's cells must be single values, such as numbers or text") from None
        # No NaN equals another, so each was a value of its own. The text "nan" may name a state.
        merged = Column.of([None if _is_nan(cell) else cell for cell in cells.values])
        return Column(merged.values, merged.codes[cells.codes])
    values = np.unique(array := np.ascontiguousarray(array))
    return Column(values.tolist(), np.searchsorted(values, array).astype(np.int32))


def _is_nan(cell: object) -> bool:
    return not isinstance(cell, str) and str(cell) == "nan"


def _without_codes(table: DataTable, missing: Any) -> DataTable:
    """With a blank for each of these values, or for this one, however it is spelt."""
    listed = list(missing) if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    is_plain = not hasattr(missing, "keys") and all(isinstance(code, Hashable) for code in listed)
    expect(is_plain, "missing", "a list of values, such as [-99, 999]", missing)
    codes = set(map(meaning, listed))
    return table._replace(columns=[column.without(codes) for column in table.columns])


def model_rows(data: Any, model: Model, encoding: str | None = None, missing: Any = None) -> Integers:
    """Rows of states for every variable of a model. Values are state names, or else all are indices."""
    if (rows := _wide_rows(data, model, missing)) is not None:
        return rows
    table = as_table(data, set(map(str, model.labels)), encoding, missing)
    variables, names = _variables_of(table.labels, len(table.columns), model), model.state_names
    if table.row_count * len(model.labels) > 2 * MAX_CELLS:
        raise InputError(f"rows times variables is beyond the limit of {2 * MAX_CELLS:,}; pass fewer rows")
    pairs = list(zip(table.columns, variables, strict=True))
    # Wide data mostly has one list of names for all its columns, which is then spelt out once.
    spelt = {key: _spellings(each) for key, each in {id(each): each for each in names}.items()}
    chosen = [_states_of(column.values, spelt[id(names[variable])]) for column, variable in pairs]
    if any(None in states for states in chosen):
        spelt = {size: _spellings(range(size)) for size in set(map(len, names))}
        by_index = [_states_of(column.values, spelt[len(names[variable])]) for column, variable in pairs]
        chosen = min(chosen, by_index, key=lambda each: sum(states.count(None) for states in each))
    if (at := next((at for at, states in enumerate(chosen) if None in states), None)) is not None:
        value, known = chosen[at].index(None), ", ".join(map(str, names[variables[at]][:10]))
        raise InputError(
            f"{table.place_of(at, value)}: variable {quoted(str(model.labels[variables[at]]))} has no state "
            f"{quoted(str(table.columns[at].values[value]))}; "
            f"give every value by name ({known}) or every one by index, "
            "and list any codes for a blank in missing="
        )
    rows = np.full((table.row_count, len(model.labels)), MISSING, order="F")
    for (column, variable), states in zip(pairs, chosen, strict=True):
        rows[:, variable] = np.array(states)[column.codes]
    return rows


def _wide_rows(data: Any, model: Model, missing: Any) -> Integers | None:
    """The same for a wide array of numbers. The columns of variables with the same names are read as one.

    It gives None for any other data, and for data that will be refused, so that the error names its place.
    """
    count = len(model.labels)
    if type(data) is not np.ndarray or data.ndim != 2 or data.dtype.kind not in "biuf":
        return None
    if not 0 < len(data) < data.shape[1] <= count or len(data) * count > MAX_CELLS:
        return None
    names = model.state_names[: data.shape[1]]
    kinds = np.fromiter(map(id, names), np.int64, len(names))
    order = np.argsort(kinds, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
    table = DataTable(None, [_column(data[:, group].ravel()) for group in groups], len(data))
    columns, rows = as_table(table, missing=missing).columns, np.full((len(data), count), MISSING, order="F")
    for is_by_index in (False, True):
        for group, column in zip(groups, columns, strict=True):
            own = names[group[0]]
            if None in (
                states := _states_of(column.values, _spellings(range(len(own)) if is_by_index else own))
            ):
                break
            rows[:, group] = np.array(states)[column.codes].reshape(len(data), -1)
        else:
            return rows
    return None


def _spellings(names: Sequence[Hashable]) -> dict[Hashable, int]:
    states: dict[Hashable, int] = dict.fromkeys(BLANKS, MISSING)
    for spelling in (meaning, str):
        states |= {spelling(name): state for state, name in enumerate(names)}
    return states


def _states_of(values: Iterable[Any], states: Mapping[Hashable, int]) -> list[int | None]:
    return [
        MISSING if value is None or _is_nan(value) else states.get(str(value), states.get(meaning(value)))
        for value in values
    ]


def _variables_of(labels: list[Hashable] | None, width: int, model: Model) -> list[int]:
    if labels is None:
        if width > len(model.labels):
            raise InputError(f"the data has {width:,} columns for {counted(len(model.labels), 'variable')}")
        return list(range(width))
    index = {composed(str(label)).casefold(): at for at, label in enumerate(model.labels)}
    variables = []
    for label in labels:
        variable = model._indices.get(label, index.get(composed(str(label)).casefold()))
        if variable is None:
            raise InputError(f"the data has a column {quoted(str(label))}, but no variable has that label")
        variables.append(variable)
    if len(set(variables)) < len(variables):
        repeated = model.labels[Counter(variables).most_common(1)[0][0]]
        raise InputError(f"the data has two columns for the variable {quoted(str(repeated))}")
    return variables
