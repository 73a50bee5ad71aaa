"""Matrix Market files of a square matrix. Variables are labelled from 1, as the file counts them.

SciPy's reader is not used, since it reads `0,5` as 0 and ignores what follows on a line.
"""

import re
from typing import TextIO

import numpy as np

from ..._arrays import Floats, Integers
from ..._text import shortened
from ...errors import InputError
from ...models import IsingModel
from ...models.tables import MAX_ENTRIES, MAX_LOG_WEIGHT, MAX_VARIABLES
from .. import notes
from ..source import MAX_UNLISTED, ShareListener
from ..tokens import Tokens
from .coding import Entries, matrix_entries

_BANNER = re.compile(
    r"\s*%%MatrixMarket\s+matrix\s+(coordinate|array)\s+(real|double|(?:unsigned-)?integer|pattern)"
    r"\s+(general|symmetric|hermitian)\b",
    re.IGNORECASE,
)


def parse(text: str, progress: ShareListener) -> Entries:
    banner = _BANNER.match(text)
    if banner is None:
        opening = shortened(text.lstrip().partition("\n")[0], 70)
        raise InputError(f"expected the banner of a real matrix, general or symmetric, not {opening!r}")
    layout, kind, symmetry = (word.lower() for word in banner.groups())
    tokens = Tokens(re.sub("%.*", "", text), progress)
    count = tokens.count(0, "the number of rows", MAX_VARIABLES)
    if (columns := tokens.count(1, "the number of columns", MAX_VARIABLES)) != count:
        raise InputError(f"the matrix is {count:,} by {columns:,}; it must be square")
    if count - len(tokens) > MAX_UNLISTED:
        raise InputError(
            f"it declares {count:,} variables; the limit is {MAX_UNLISTED:,} beyond those in its rows"
        )
    if layout == "array":
        pairs, values = _dense(tokens, count, symmetry != "general")
    else:
        pairs, values = _sparse(tokens, count, kind == "pattern")
    return matrix_entries(range(1, count + 1), pairs, values)


def _dense(tokens: Tokens, count: int, is_triangle: bool) -> tuple[Integers, Floats]:
    _check_length(tokens, 2, count * (count + 1) // 2 if is_triangle else count * count, 1)
    columns, rows = np.triu_indices(count) if is_triangle else np.indices((count, count)).reshape(2, -1)
    values = _values(tokens, np.arange(2, len(tokens)))
    return np.stack([rows, columns], axis=1)[values != 0], values[values != 0]


def _sparse(tokens: Tokens, count: int, is_pattern: bool) -> tuple[Integers, Floats]:
    entries, width = tokens.count(2, "the number of entries", MAX_ENTRIES), 2 if is_pattern else 3
    _check_length(tokens, 3, entries, width)
    places = np.arange(3, len(tokens)).reshape(-1, width)
    ends = tokens.integers(places[:, :2].ravel(), "a row or column")
    if (wrong := np.flatnonzero((ends < 1) | (ends > count))).size:
        raise tokens.error(
            int(places[wrong[0] // 2, 0]), f"{ends[wrong[0]]} is not a row or column from 1 to {count}"
        )
    return ends.reshape(-1, 2) - 1, np.ones(entries) if is_pattern else _values(tokens, places[:, 2])


def _check_length(tokens: Tokens, first: int, entries: int, width: int) -> None:
    if len(tokens) < first + entries * width:
        raise InputError(f"the file ends after {(len(tokens) - first) // width:,} of its {entries:,} entries")
    if len(tokens) > first + entries * width:
        raise tokens.error(
            first + entries * width, f"the file goes on after the last of its {entries:,} entries"
        )


def _values(tokens: Tokens, places: Integers) -> Floats:
    values = tokens.values[places]
    if (wrong := np.flatnonzero(~(np.abs(values) <= MAX_LOG_WEIGHT))).size:
        cause = f"the entry {values[wrong[0]]:g} must be finite and at most {MAX_LOG_WEIGHT:g} in size"
        raise tokens.error(int(places[wrong[0]]), cause)
    return values


def write(model: IsingModel, stream: TextIO) -> None:
    count, nonzero = len(model.fields), np.flatnonzero(model.fields)
    _, pairs, values = matrix_entries(
        range(count),
        np.concatenate([np.stack([nonzero, nonzero], axis=1), np.sort(model.edges, axis=1)]),
        np.concatenate([model.fields[nonzero], model.couplings]),
    )
    noted = {"weights": "score", "states": "spin"} | notes.offset_note(model.offset, 0.0)
    stream.write("%%MatrixMarket matrix coordinate real symmetric\n")
    stream.write(notes.to_short_lines("%", noted | notes.names_of(model, range(1, count + 1), (-1, 1))))
    stream.write(f"{count} {count} {len(values)}\n")
    for column, row, value in zip(*(pairs + 1).T.tolist(), values.tolist(), strict=True):
        stream.write(f"{row} {column} {value!r}\n")
