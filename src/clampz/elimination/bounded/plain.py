"""Forward passes on the weights themselves, which need no exp or log, for as long as that is safe.

The value is of degree one in each table, so a table may be divided by any number whose log is then added
to the value. Each factor is divided by its top, and any other table when its top strays far from 1.
Those logs cancel in a Bayesian network, so their sum keeps what it rounds away.

Why no digit is lost. No factor has a zero, so only underflow makes one. A product that underflows is wrong
by less than 1e-307, and the step's later inputs multiply that by at most _MOST_TOP each. A step stands only
if the least entry of its output, times that of its shift, is 1e17 times as much. That settles a bucket. A
lower split has T out <= C as computed, so C was right to the last digit. An upper split has T out >= C as
computed, and the error in C is below the last digit of T out. A step that fails the test is done again on
logs, as are all after it.
"""

import math

import numpy as np

from ..._arrays import Floats
from ...core.arithmetic import log
from ...core.jit import lean_subroutine
from ...core.slices import Work
from ...models import Tables
from ..program import factor_slices

_LEAST_TOP = 2.0**-40  # Tops mostly fall. They are left alone between this...
_MOST_TOP = 2.0**8  # ...and this.
_LOG_MOST_TOP = math.log(_MOST_TOP)
_LOG_LEAST = math.log(1e-290)
_WIDEST = 200.0  # Factors of a wider range would soon fail the test. Beyond 700 they would underflow.
_ENTRIES_PER_SLICE = 1 << 17  # So many entries are taken at a time.
SECONDS_PER_ENTRY = 1e-8  #: To turn log-weights into plain ones, or back.


def suits_plain(log_weights: Floats) -> bool:
    return bool(log_weights.max() < log_weights.min() + _WIDEST)


def make_plain(tables: Tables, unary: Floats, values: Floats, lacking: Floats) -> Work[None]:
    """Put the factors' weights in `values`, with these unary tables, and add the log of what they lack."""
    for first, end in factor_slices(tables):
        starts = tables.starts[first : end + 1]
        entries = (unary if starts[0] < len(unary) else tables.values)[starts[0] : starts[-1]]
        tops = np.maximum.reduceat(entries, starts[:-1] - starts[0])
        np.exp(entries - np.repeat(tops, np.diff(starts)), out=values[starts[0] : starts[-1]])
        _add(lacking, float(tops.sum()))
        yield SECONDS_PER_ENTRY * len(entries)


def make_logs(values: Floats) -> Work[None]:
    """What lies between the tables may be anything."""
    for first in range(0, len(values), _ENTRIES_PER_SLICE):
        entries = values[first : first + _ENTRIES_PER_SLICE]
        with np.errstate(all="ignore"):
            np.log(entries, out=entries)
        yield SECONDS_PER_ENTRY * len(entries)


@lean_subroutine
def is_safe(spread: float, inputs: int) -> bool:
    """Whether a step stands, given the product of `spread_of` for the tables that it made."""
    return spread > 0 and log(spread) > _LOG_LEAST + inputs * _LOG_MOST_TOP


@lean_subroutine
def spread_of(low: float, top: float) -> float:
    """It is at most a table's least entry, before `rescale` and after."""
    return min(low, 1.0) / max(top, 1.0)


@lean_subroutine
def rescale(table: Floats, top: float, lacking: Floats) -> None:
    """Bring the table's top back to 1 if it has strayed, and add the log of what it was divided by."""
    if _LEAST_TOP < top < _MOST_TOP:
        return
    inverse = 1 / top
    for entry in range(len(table)):
        table[entry] *= inverse
    _add(lacking, log(top))


@lean_subroutine
def _add(lacking: Floats, term: float) -> None:
    """`lacking` holds a sum, and then what that has rounded away (Knuth's two-sum)."""
    before = lacking[0]
    total = lacking[0] = before + term
    lacking[1] += (before - (total - (total - before))) + (term - (total - before))
