"""qbsolv's QUBO files: `c` comments, one `p qubo` line, then rows `i j w` of an energy over 0/1 units.

The variables are the ids that appear, whatever the `p` line counts.
"""

import re
from typing import TextIO

import numpy as np

from ..._arrays import sums_by
from ...errors import InputError
from ...models import IsingModel
from ...models.tables import MAX_ENTRIES
from .. import notes
from ..delimited import Sheet
from ..source import ShareListener
from ..tokens import without_dimacs_comments
from . import edges
from .coding import Coding, Entries, over_bits

CODING = Coding("energy", "binary")
PROGRAM_LINE = re.compile(r"^[ \t]*p[ \t]+qubo\b(.*)", re.MULTILINE | re.IGNORECASE)


def parse(text: str, progress: ShareListener) -> Entries:
    program = PROGRAM_LINE.search(text)
    if program is None:
        raise InputError("it has no line `p qubo ...`; read a bare list of rows with --format edges")
    counts = [float(word) for word in re.findall(r"[0-9]+", program[1])]
    if max(counts, default=0) > MAX_ENTRIES:
        raise InputError(f"its `p` line declares a size of {max(counts):,.15g}; the limit is {MAX_ENTRIES:,}")
    rows = without_dimacs_comments(text[: program.start()] + text[program.end() :])
    entries = edges.parse(Sheet(rows), progress, may_be_empty=True)
    for label in entries.labels:
        if not str(label).isdigit():
            raise InputError(f"the ids of a QUBO are whole numbers from 0, not {label!r}")
    couplers = np.count_nonzero(entries.pairs[:, 0] != entries.pairs[:, 1])
    if len(counts) >= 3 and couplers < counts[-1] and len(entries.pairs) < counts[-2] + counts[-1]:
        raise InputError(
            f"it ends after {couplers:,} of the {counts[-1]:,.0f} couplers that its `p` line declares"
        )
    return entries


def write(model: IsingModel, stream: TextIO) -> None:
    model, ids = _merged(model), notes.integer_ids(model.labels)
    linear, quadratic, constant = over_bits(model)
    scale = float(np.abs(model.fields).sum() + np.abs(model.couplings).sum())
    stream.write(notes.to_line("c", notes.offset_note(constant, scale) | notes.names_of(model, ids, (0, 1))))
    stream.write(f"p qubo 0 {ids[-1] + 1 if ids else 0} {len(ids)} {len(quadratic)}\n")
    for first, second, energy in edges.edge_lines(ids, model, 0.0 - linear, 0.0 - quadratic):
        stream.write(f"{first} {second} {edges.plain_decimal(energy)}\n")


def _merged(model: IsingModel) -> IsingModel:
    """qbsolv wants each pair once, its smaller id first."""
    pairs, slots = np.unique(np.sort(model.edges, axis=1), axis=0, return_inverse=True)
    merged = IsingModel._trusted(
        model.fields, pairs, sums_by(slots.ravel(), model.couplings, len(pairs)), model.offset
    )
    return merged._with(labels=model.labels, _state_names=model._state_names)
