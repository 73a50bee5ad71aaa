"""The nominal seconds of a forward pass with splits.

The rates were fitted on lattices, sparse graphs and pedigrees, with 2 to 8 states and 5 to 21 bits.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._arrays import Floats
from ..blocks import BLOCK
from ..program import NONE, Program
from ..quads import LANES
from . import plain

_SECONDS_PER_PASS = 3e-5  # A pass takes this long, whatever its size.
_SECONDS_PER_INPUT = 1.12e-7  # Each input of a step adds this.
_SECONDS_PER_TURN = 3.5e-7  # A state joins the others in one group of rows.
_CACHED_BITS = 14  # A step of more bits misses the cache.
_SECONDS_PER_BIT = 6e-11  # Each of its entries then costs this much more for each further bit.
#: For each entry of a bucket, and of a split of weight 0: on logs, and on plain weights.
_SECONDS_PER_ENTRY = {False: (1.9e-9, 3.6e-9), True: (3e-10, 2.2e-9)}


class Cost(NamedTuple):
    """The nominal seconds of a pass, by how each part grows with the tables."""

    steps: float
    rows: float
    entries: float

    @classmethod
    def on_a_grid(cls, count: int, is_plain: bool = False) -> "Cost":
        """A guess for tables of one entry, before anything is planned. `Passes.unguided` is mostly plain."""
        bucket, split = _SECONDS_PER_ENTRY[is_plain]
        steps = 8 * _SECONDS_PER_INPUT + 10 * plain.SECONDS_PER_ENTRY * is_plain
        return cls(count * steps, count * _SECONDS_PER_TURN / 10, count * (bucket + split / 2))

    def seconds(self, more_bits: float = 0, more_shift_bits: float | None = None) -> float:
        """On larger tables. Shifts grow half as fast as buckets, unless told otherwise."""
        rows = self.rows * math.exp2(more_bits / 2 if more_shift_bits is None else more_shift_bits)
        return self.steps + rows + self.entries * math.exp2(more_bits)


def price(program: Program, weighted: bool, is_plain: bool, factor_entries: int) -> tuple[Cost, Floats]:
    """The cost of a pass, and that of each step."""
    (bucket, split), seconds = _SECONDS_PER_ENTRY[is_plain], np.empty(program.step_count)
    totals = np.array([_SECONDS_PER_PASS + is_plain * factor_entries * plain.SECONDS_PER_ENTRY, 0, 0])
    for own, piece in program.pieces():
        work, states = piece.work, piece.cardinalities[piece.variables]
        is_hard, rows = (piece.shifts != NONE) & (not weighted), piece.sizes[piece.shifts] / states
        is_across = (rows >= LANES) & (LANES * work <= BLOCK * rows * states)
        turns = is_hard * np.where(is_across, rows / LANES, rows) * (states - 1)
        rates = np.where(is_hard, split, bucket) + _SECONDS_PER_BIT * np.maximum(
            np.log2(work) - _CACHED_BITS, 0
        )
        parts = np.array(
            [_SECONDS_PER_INPUT * np.diff(piece.input_starts), _SECONDS_PER_TURN * turns, rates * work]
        )
        seconds[own] = parts.sum(axis=0)
        totals += parts.sum(axis=1)
    seconds[0] += _SECONDS_PER_PASS
    return Cost(*totals.tolist()), seconds
