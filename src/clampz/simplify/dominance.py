"""States that large weights rule out (dead-end elimination; Desmet and others, 1992).

If a state scores far less at its best than another state of its variable does at its worst, then moving to
that other state multiplies the weight of any assignment by more than the range of floating point. Dropping
it changes no digit of Z or of a marginal, and often leaves the large weight as a constant.
"""

import numpy as np

from .._arrays import Flags, Floats, Integers, positions_of, starts_of, sums_by
from ..models import Tables
from .rounding import LARGE

_MARGIN = 1000.0  # exp(-1000) is 0 in floating point, even summed over all states.
_RELATIVE_MARGIN = 1e-7  # A sum over as many factors as a model may have rounds by less than this share.


def dominated_states(tables: Tables) -> Flags:
    """A flag for each state of each variable of simple tables."""
    first_state = starts_of(tables.cardinalities)
    count = int(first_state[-1])
    if np.abs(tables.values).max(initial=0, where=tables.values > -np.inf) <= LARGE:
        return np.zeros(count, np.bool_)
    states, highs, lows = _extremes(tables, first_state)
    with np.errstate(invalid="ignore"):
        best = sums_by(states, highs + _RELATIVE_MARGIN * np.abs(np.nan_to_num(highs, neginf=0)), count)
        worst = sums_by(states, lows - _RELATIVE_MARGIN * np.abs(lows), count)
    assured = np.repeat(np.maximum.reduceat(worst, first_state[:-1]), tables.cardinalities)
    return np.asarray(best < assured - _MARGIN)


def _extremes(tables: Tables, first_state: Integers) -> tuple[Integers, Floats, Floats]:
    """For each state of each variable in each scope: the state, and its highest and lowest entry there."""
    places = starts_of(tables.cardinalities[tables.scopes])
    highs, lows = np.full(places[-1], -np.inf), np.full(places[-1], np.inf)
    for entries, slots, states in tables.states_by_axis():
        np.maximum.at(highs, places[slots] + states, tables.values[entries])
        np.minimum.at(lows, places[slots] + states, tables.values[entries])
    return positions_of(first_state, tables.scopes), highs, lows
