"""Heat-bath sweeps of any simple factor graph, and of a pairwise model without expanding its shared tables.

A zero only costs the setting's penalty, so replicas can pass through forbidden assignments on their way.
"""

import copy
import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._arrays import Flags, Floats, Integers, owners_of, starts_of
from ..core.arithmetic import exp, larger, loose_sum
from ..core.costs import Quote
from ..core.jit import inlined, lean_kernel
from ..models import Model
from ..models.tables import strides_of
from .chains import DRIFT, Chains, Replicas, uniform

_LANES = 16  # A block has so many replicas.
_RARE = 6.0  # A broken factor should be rarer than one in the whole model by so many nats.
States = NDArray[np.int32]


class FactorArrays(NamedTuple):
    """The factors that are not unary. An entry of factor f is `weights[f]` times one of `values`.

    That one lies at `firsts[f]` plus the sum of stride times state over the factor's places, which are those
    from `scope_starts[f]` up to the next factor's. Variable v stands at `places[place_starts[v]:...]`.
    """

    values: Floats
    firsts: Integers
    weights: Floats
    has_zeros: Flags
    scope_starts: Integers
    scopes: Integers
    strides: Integers
    owners: Integers  #: The factor of each place.
    place_starts: Integers
    places: Integers
    state_starts: Integers


class TableChains(Chains):
    lanes, dtype = _LANES, np.int32

    def __init__(self, model: Model) -> None:
        self.cardinalities, self.sweep_seconds = model.cardinalities, self.costs(model)[1]
        self.factors, unaries, (lows, highs) = laid_out(model)
        #: The unary log-weights less those of the base. A state that they forbid is never drawn.
        self.unaries = np.where(unaries > -np.inf, unaries, 0.0)
        self._set_base(np.where(unaries > -np.inf, 0.0, -np.inf))
        self.slack = DRIFT * float(np.maximum(-lows, highs).sum() + np.abs(self.unaries).sum())
        if hard := int(self.factors.has_zeros.sum()):
            # Breaking a factor may gain about what one table or one unary factor can give.
            self.penalty = _RARE + math.log(hard) + float(max((highs - lows).max(), np.ptp(self.unaries)))

    def _set_base(self, log_base: Floats) -> None:
        self.base = log_base
        self.log_start = float(np.logaddexp.reduceat(log_base, self.factors.state_starts[:-1]).sum())

    @classmethod
    def costs(cls, model: Model) -> tuple[Quote, float]:
        sizes, (starts, scopes) = model.cardinalities, model._scopes()
        entries = model._factors.joint().tables.entries
        arities, states = np.diff(starts), int(sizes.sum())
        lookups = 1.2 * int(sizes[scopes].sum()) + 0.5 * int(arities @ arities) + 4 * len(sizes)
        setup = Quote(1e-8 * entries + 2e-7 * len(scopes), 18 * entries + 100 * len(scopes) + 40 * states)
        return setup, 1e-9 * _LANES * (lookups + 2 * states)

    def based_on(self, log_base: Floats) -> Self:
        chains = copy.copy(self)
        chains.unaries, chains.has_base = self.unaries - log_base, True
        chains._set_base(self.base + log_base)
        return chains

    def sweep(self, block: Replicas, settings: Floats) -> None:
        gains, breaks, odds = np.empty((3, int(self.cardinalities.max()), _LANES))
        (tops, totals), at = np.empty((2, _LANES)), np.empty(_LANES, np.int64)
        _sweep(self.factors, self.unaries, self.base, settings, block, gains, breaks, odds, tops, totals, at)

    def rows(self, states: States) -> Integers:
        return states.T.astype(np.int64)

    def _placed(self, rows: Integers) -> tuple[States, Floats]:
        return rows.T.astype(np.int32), self.base[rows + self.factors.state_starts[:-1]].sum(axis=1)

    def marginals(self, mean_tallies: Floats) -> Floats:
        return mean_tallies

    def count_entries(self, states: States, counts: Floats) -> None:
        factors = self.factors
        if len(factors.firsts):
            within = np.add.reduceat(
                states[factors.scopes] * factors.strides[:, None], factors.scope_starts[:-1]
            )
            np.add.at(counts, (factors.firsts[:, None] + within).ravel(), 1.0)

    def count_states(self, states: States, kinds: Integers, size: int) -> Floats:
        replicas = np.arange(len(states) * self.lanes).reshape(-1, 1, self.lanes)
        places = kinds[states + self.factors.state_starts[:-1, None]] * replicas.size + replicas
        return (
            np.bincount(places.ravel(), minlength=size * replicas.size).reshape(size, -1).astype(np.float64)
        )

    def _at_zeros(self) -> tuple[float, float]:
        factors = self.factors
        entries = factors.values[factors.firsts]
        is_allowed = entries > -np.inf
        score = (
            self.unaries[factors.state_starts[:-1]].sum() + entries[is_allowed] @ factors.weights[is_allowed]
        )
        return float(score), float((~is_allowed).sum())


def laid_out(model: Model) -> tuple[FactorArrays, Floats, tuple[Floats, Floats]]:
    """The factors, the flat unary log-weights, and the least and greatest allowed entry of each factor."""
    sizes, count = model.cardinalities, len(model.cardinalities)
    starts, scopes = model._scopes()
    starts, scopes, state_starts = starts[count:] - count, scopes[count:].copy(), starts_of(sizes)
    factors = model._factors
    tables, kinds, weights = factors.joint()
    unaries, values, weights = factors.unary_logs(), tables.values.copy(), weights.copy()
    firsts, has_zeros = tables.starts[kinds], factors.means()[count:] == -np.inf
    extremes = factors.lows()[count:], factors.tops()[count:]
    incidence = starts_of(np.bincount(scopes, minlength=count)), np.argsort(scopes, kind="stable")
    arrays = FactorArrays(
        values,
        firsts,
        weights,
        has_zeros,
        starts,
        scopes,
        strides_of(sizes, starts, scopes),
        owners_of(starts),
        *incidence,
        state_starts,
    )
    return arrays, unaries, extremes


@inlined
def _add_factor(
    factors: FactorArrays, place: int, size: int, states: States, gains: Floats, breaks: Floats, at: Integers
) -> None:
    """Add one factor's entries, for each state of the variable at this place and each lane."""
    factor, values = factors.owners[place], factors.values
    for lane in range(_LANES):
        at[lane] = factors.firsts[factor]
    for other in range(factors.scope_starts[factor], factors.scope_starts[factor + 1]):
        if other != place:
            stride, variable = factors.strides[other], factors.scopes[other]
            for lane in range(_LANES):
                at[lane] += stride * states[variable, lane]
    weight, stride = factors.weights[factor], factors.strides[place]
    for state in range(size):
        if factors.has_zeros[factor]:
            for lane in range(_LANES):
                value = values[np.uint64(at[lane] + state * stride)]
                gains[state, lane] += weight * (value if value > -np.inf else 0.0)
                breaks[state, lane] += value == -np.inf
        else:
            for lane in range(_LANES):
                gains[state, lane] += weight * values[np.uint64(at[lane] + state * stride)]


@lean_kernel
def _sweep(
    factors: FactorArrays,
    unaries: Floats,
    base: Floats,
    settings: Floats,
    block: Replicas,
    gains: Floats,
    breaks: Floats,
    odds: Floats,
    tops: Floats,
    totals: Floats,
    at: Integers,
) -> None:
    states, scores, broken, log_weights, tallies, streams = block
    lanes = len(scores)
    for step in range(1, len(settings)):
        beta, penalty = settings[step, 0], settings[step, 1]
        for lane in range(lanes):
            log_weights[lane] += (beta - settings[step - 1, 0]) * scores[lane]
            log_weights[lane] -= (penalty - settings[step - 1, 1]) * broken[lane]
        for variable in range(len(states)):
            first = factors.state_starts[variable]
            size = factors.state_starts[variable + 1] - first
            for state in range(size):
                for lane in range(_LANES):
                    gains[state, lane], breaks[state, lane] = unaries[first + state], 0.0
            for link in range(factors.place_starts[variable], factors.place_starts[variable + 1]):
                _add_factor(factors, factors.places[link], size, states, gains, breaks, at)
            for lane in range(_LANES):
                tops[lane], totals[lane], at[lane] = -np.inf, 0.0, 0
            for state in range(size):
                own = base[first + state]
                for lane in range(lanes):
                    odds[state, lane] = own + beta * gains[state, lane] - penalty * breaks[state, lane]
                    tops[lane] = larger(tops[lane], odds[state, lane])
            for state in range(size):
                for lane in range(lanes):
                    odds[state, lane] = exp(odds[state, lane] - tops[lane])
                    totals[lane] += odds[state, lane]
            for lane in range(lanes):
                tops[lane], totals[lane] = uniform(streams, lane), 1 / totals[lane]
            for state in range(size):
                total = 0.0
                for lane in range(lanes):
                    chance = odds[state, lane] * totals[lane]
                    tops[lane] -= chance
                    at[lane] += tops[lane] > 0
                    total = loose_sum(total, chance)
                tallies[first + state] += total
            for lane in range(_LANES):
                old, new = states[variable, lane], min(at[lane], size - 1)
                scores[lane] += gains[new, lane] - gains[old, lane]
                broken[lane] += breaks[new, lane] - breaks[old, lane]
                states[variable, lane] = new
