"""Coupled heat-bath sweeps of a pairwise model, whose tables may be shared.

A variable takes the state whose log-weight plus Gumbel noise is greatest. A state stays in its set if its
best case, over the neighbours' sets, reaches every state's worst. Taking a number from all of a table's
entries for one state of the neighbour changes no winner, so each such column is centred first.
"""

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Floats, starts_of
from ...core.arithmetic import exp, larger, log, smaller
from ...core.jit import inlined, lean_kernel
from ...models import Model
from ...models.potts import potts_view
from ..chains import Streams, uniform
from ..table_chains import FactorArrays, laid_out
from .coupling import Coupling, Values

Sets = NDArray[np.uint64]
MOST_STATES = 64  #: A set is one word.
_STATE_SECONDS = 3.5e-7  # Both passes take this long for each state, in all the lanes...
_LOOKUP_SECONDS = 4e-8  # ...this for each state at each end of an edge...
_ENTRY_SECONDS = 1e-8  # ...and this for each entry of a table that is not a Potts table.


class TableCoupling(Coupling):
    """The model is simple and pairwise. Its edges must have no zeros."""

    def __init__(self, model: Model) -> None:
        sizes, potts = model.cardinalities, potts_view(model)
        self._factors, unaries, _ = laid_out(model)
        self._unaries, self._most = unaries.copy(), int(sizes.max())
        self._gains = np.zeros(0) if potts is None else potts.gains
        firsts, states = starts_of(sizes)[:-1], np.arange(len(unaries))
        self.start = (np.maximum.reduceat(np.where(unaries > -np.inf, states, 0), firsts) - firsts).astype(
            np.uint8
        )
        self.everything = np.uint64(2**MOST_STATES - 1) >> (MOST_STATES - sizes).astype(np.uint64)
        ends = sizes[self._factors.scopes].reshape(-1, 2)
        self.sweep_seconds = float(_STATE_SECONDS * sizes.sum() + _LOOKUP_SECONDS / 2 * ends.sum())
        if potts is None:
            self.sweep_seconds += float(
                _LOOKUP_SECONDS * ends.sum() + 2 * _ENTRY_SECONDS * ends.prod(1).sum()
            )

    def sweep(self, trail: Values, sets: Sets, streams: Streams, is_forwards: bool) -> None:
        spaces = *np.empty((3, self._most, self.lanes)), *np.empty((3, self.lanes))
        _sweep(self._factors, self._unaries, self._gains, trail, sets, streams, is_forwards, *spaces)


@inlined
def _holds(held: np.uint64, state: int) -> bool:
    return bool(held & (np.uint64(1) << np.uint64(state)))


@inlined
def _bound_potts(gain: float, size: int, sets: Sets, other: int, least: Floats, most: Floats) -> None:
    rise, fall = larger(gain, 0.0), smaller(gain, 0.0)
    for state in range(size):
        alone = np.uint64(1) << np.uint64(state)
        for lane in range(sets.shape[1]):
            held = sets[other, lane]
            least[state, lane] += gain if held == alone else (fall if held & alone else 0.0)
            most[state, lane] += gain if held == alone else (rise if held & alone else 0.0)


@inlined
def _bound_table(
    factors: FactorArrays,
    place: int,
    size: int,
    sets: Sets,
    least: Floats,
    most: Floats,
    low: Floats,
    high: Floats,
) -> None:
    """Columns are centred on their first and last entries, which is exact for two states."""
    factor, other, lanes = factors.owners[place], factors.scopes[place ^ 1], sets.shape[1]
    values, weight, stride = factors.values, factors.weights[factor], factors.strides[place]
    for state in range(size):
        for lane in range(lanes):
            low[lane], high[lane] = np.inf, -np.inf
        for theirs in range(factors.state_starts[other + 1] - factors.state_starts[other]):
            column = factors.firsts[factor] + theirs * factors.strides[place ^ 1]
            centre = (values[column] + values[column + (size - 1) * stride]) / 2
            entry = weight * (values[column + state * stride] - centre)
            for lane in range(lanes):
                is_held = _holds(sets[other, lane], theirs)
                low[lane] = smaller(low[lane], entry if is_held else np.inf)
                high[lane] = larger(high[lane], entry if is_held else -np.inf)
        for lane in range(lanes):
            least[state, lane] += low[lane]
            most[state, lane] += high[lane]


@lean_kernel
def _sweep(
    factors: FactorArrays,
    unaries: Floats,
    gains: Floats,
    trail: Values,
    sets: Sets,
    streams: Streams,
    is_forwards: bool,
    own: Floats,
    least: Floats,
    most: Floats,
    tops: Floats,
    totals: Floats,
    floors: Floats,
) -> None:
    times, count, lanes = trail.shape
    for step in range(1, times):
        time = step if is_forwards else times - step
        for turn in range(count):
            variable = turn if is_forwards else count - 1 - turn
            first = factors.state_starts[variable]
            size = factors.state_starts[variable + 1] - first
            for state in range(size):
                alone = unaries[first + state]
                for lane in range(lanes):
                    own[state, lane] = least[state, lane] = most[state, lane] = alone
            for link in range(factors.place_starts[variable], factors.place_starts[variable + 1]):
                place = factors.places[link]
                factor, other = factors.owners[place], factors.scopes[place ^ 1]
                when, weight = time - (other > variable), factors.weights[factor]
                if len(gains):
                    gain = gains[factor]
                    for lane in range(lanes):
                        own[trail[when, other, lane], lane] += gain
                    if is_forwards:
                        _bound_potts(gain, size, sets, other, least, most)
                    continue
                for state in range(size):
                    row, stride = (
                        factors.firsts[factor] + state * factors.strides[place],
                        factors.strides[place ^ 1],
                    )
                    for lane in range(lanes):
                        entry = factors.values[np.uint64(row + stride * trail[when, other, lane])]
                        own[state, lane] += weight * entry
                if is_forwards:
                    _bound_table(factors, place, size, sets, least, most, tops, totals)
            for lane in range(lanes):
                tops[lane], totals[lane] = -np.inf, 0.0
            for state in range(size):
                for lane in range(lanes):
                    tops[lane] = larger(tops[lane], own[state, lane])
            if is_forwards:  # The winner's weight may underflow, so its log is kept.
                for lane in range(lanes):
                    floors[lane] = own[trail[time, variable, lane], lane]
            for state in range(size):
                for lane in range(lanes):
                    own[state, lane] = exp(own[state, lane] - tops[lane])
                    totals[lane] += own[state, lane]
            if is_forwards:
                _narrow(size, trail, time, variable, sets, streams, own, least, most, tops, totals, floors)
                continue
            for lane in range(lanes):
                totals[lane], tops[lane], floors[lane] = totals[lane] * uniform(streams, lane), 0.0, 0.0
            for state in range(size - 1):
                for lane in range(lanes):
                    tops[lane] += own[state, lane]
                    floors[lane] += tops[lane] < totals[lane]
            for lane in range(lanes):
                trail[time - 1, variable, lane] = int(floors[lane])


@inlined
def _narrow(
    size: int,
    trail: Values,
    time: int,
    variable: int,
    sets: Sets,
    streams: Streams,
    weights: Floats,
    least: Floats,
    most: Floats,
    tops: Floats,
    totals: Floats,
    floors: Floats,
) -> None:
    """Draw the noise given the trail's winner, whose log-weight `floors` has at first, and make the set.

    Gumbel noise is -log E for an exponential E, so the least E / weight wins. That least is exponential, with
    the total weight as its rate, whoever wins. Each loser's E is its weight times that, plus a new E.
    """
    lanes = len(streams)
    for lane in range(lanes):
        totals[lane] = -log(uniform(streams, lane)) / totals[lane]
        tops[lane], floors[lane] = tops[lane] - floors[lane] - log(totals[lane]), -np.inf
    for state in range(size):
        for lane in range(lanes):
            weights[state, lane] = weights[state, lane] * totals[lane] - log(uniform(streams, lane))
        for lane in range(lanes):
            weights[state, lane] = -log(weights[state, lane])
    for lane in range(lanes):
        weights[trail[time, variable, lane], lane], sets[variable, lane] = tops[lane], 0
    for state in range(size):
        for lane in range(lanes):
            floors[lane] = larger(floors[lane], least[state, lane] + weights[state, lane])
    for state in range(size):
        for lane in range(lanes):
            stays = most[state, lane] + weights[state, lane] >= floors[lane]
            sets[variable, lane] |= np.uint64(stays) << np.uint64(state)
