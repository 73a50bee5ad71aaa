"""Bounds on marginals, from bounds on Z(state).

With Z(state k) in [L_k, U_k], P(k) lies between L_k / (L_k + the other U) and U_k / (U_k + the other L), and
the same goes for the entries of a factor. Cuts give all the L and U in a few passes. Where the graph has no
narrow cuts, *probes* take a pass for each state: forbidding a variable's other states turns the program's
bound on Z into one on Z(state).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .._arrays import Floats, Integers, owners_of, starts_of
from ..core.answer import probability_bounds
from ..core.budget import Budget
from ..core.engine import GROWTH, Engine, Goal, Offer, Step
from ..core.finding import Finding
from ..core.slices import Work, finish
from ..elimination.bounded.passes import Cost
from ..elimination.bounded.scheme import Kind, Scheme
from ..elimination.bounded.splits import LOWER, UPPER
from ..elimination.shared_orders import Orders
from ..simplify.problem import Problem
from .cut_rounds import LEFT_BY_A_BIT, Cuts, Guidance, Logs, tuned
from .growing import MEMORY_SHARE, Leader

_FEWEST_BITS = 3  # Smaller tables bound nothing.
_FIRST_BITS = 7  # Smaller tables cost no less.
_MOST_BITS = 24  # Larger tables take too much memory.
_PASSES_TO_TUNE = 30  # A first round on both sides usually costs so many forward passes.
_SLABS_SHARE = 0.3  # Eliminating the slabs may add this share to a round.
_LEAST_FOR_SLABS = 0.05  # It may take this many seconds however short the round is.
_NARROW = 1e-7  # Within this gap no interval needs another round.
_HOPELESS = 8.0  # Beyond this gap nearly every interval is [0, 1].
_PROMISES = (0.7, 0.25)  # Cuts narrow the intervals as fast as peeling does the gap, and probes more slowly.
_MEMORY_SHARE = 0.5  # The bounds on log Z go on beside these, and need the rest.


class _FromStates(Engine[Problem]):
    method = "peel"
    bits = 0  #: Of the last round.
    gap = math.inf  #: That of the last round's own bounds.

    def offer(self, seconds_at: Callable[[int], float], promise: float, budget: Budget) -> Iterator[Offer]:
        """A round on tables of a few more bits, whose `detail` gives the bits that fit any other time."""
        most = min(_MOST_BITS, budget.max_entries.bit_length() - 1)
        if not self.query.marginal_bounds or self.bits >= most or self.gap < _NARROW:
            return
        sizes = range(max(self.bits + 1, min(_FEWEST_BITS, most)), most + 1)
        usual = GROWTH * seconds_at(self.bits) if self.bits else seconds_at(min(_FIRST_BITS, most))
        more = math.log(max(self.gap / _HOPELESS, 1.0)) / -math.log(LEFT_BY_A_BIT) if self.bits else 0.0
        yield Offer(
            (Goal.INTERVALS,),
            min(max(usual, seconds_at(sizes[0])), seconds_at(most)),
            _MEMORY_SHARE * budget.memory,
            min(2, budget.threads),
            promise,
            shortest=seconds_at(sizes[0]),
            longest=seconds_at(most) if self.bits else usual,
            most_memory=_MEMORY_SHARE * budget.memory,
            pending=seconds_at(min(self.bits + int(min(more, most)), most)) if more > 1 else 0.0,
            detail=lambda seconds: max(
                each for each in sizes if each == sizes[0] or seconds_at(each) <= seconds
            ),
        )

    def finding(self, lower: Logs, upper: Logs) -> Finding:
        tables, states = self.problem.model.tables, self.problem.traits.states
        known = max(lower.log_z, self.ledger.lower), min(upper.log_z, self.ledger.upper)
        self.gap = upper.log_z - lower.log_z
        starts = tables.starts if self.query.factor_marginals else starts_of(tables.cardinalities)
        bounds = _intervals(lower.entries[: starts[-1]], upper.entries[: starts[-1]], starts, *known)
        return Finding(
            lower=lower.log_z,
            upper=upper.log_z,
            marginal_bounds=bounds[:states],
            factor_bounds=bounds if self.query.factor_marginals else None,
        )


class CutIntervals(_FromStates):
    name = "cuts"
    _guidance: Guidance | None = None

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.ledger.note(Orders) is not None:
            yield from self.offer(partial(self._seconds_at, self.bits), _PROMISES[0], budget)

    def _seconds_at(self, last: int, bits: int) -> float:
        if self._guidance is None:
            return 2 * _PASSES_TO_TUNE * Cost.on_a_grid(self.problem.traits.count).seconds(bits)
        return (1 + _SLABS_SHARE) * self._guidance.seconds(bits - last)

    def work(self, offer: Offer, budget: Budget) -> Step:
        orders, tables = self.ledger.note(Orders), self.problem.model.tables
        assert orders is not None
        scheme = Scheme(Kind.PEEL if orders.search.is_like_a_lattice else Kind.MIXED, orders.search.sweep)
        sizes = range(offer.detail(offer.seconds), self.bits, -1)
        self.bits = _MOST_BITS  # unless a plan is found
        for_slabs = max(_SLABS_SHARE * offer.seconds, _LEAST_FOR_SLABS)
        for with_factors in dict.fromkeys((self.query.factor_marginals, False)):
            if cuts := Cuts.planned(tables, scheme, sizes, with_factors, for_slabs, budget):
                seconds = self._seconds_at(sizes.stop, cuts.bits)
                lower, upper, self._guidance = cuts.run(tables, self.ledger, self._guidance, budget)
                self.bits = cuts.bits if self._guidance else _MOST_BITS
                yield self.finding(lower, upper)
                yield seconds
                return


class ProbedIntervals(_FromStates):
    name = "probes"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (leader := self.ledger.note(Leader)) is not None:
            passes = 2 * self.problem.traits.states + _PASSES_TO_TUNE
            yield from self.offer(lambda bits: passes * leader.widths.seconds(bits), _PROMISES[1], budget)

    def work(self, offer: Offer, budget: Budget) -> Step:
        """The lower and the upper logs of the unary tables, as far as the budget reaches."""
        tables, leader, self.bits = (
            self.problem.model.tables,
            self.ledger.note(Leader),
            offer.detail(offer.seconds),
        )
        assert leader is not None
        first_state = starts_of(tables.cardinalities)

        def probes(side: float, entries: Floats) -> Work[None]:
            scheme = leader.scheme
            if side == LOWER and scheme.kind is Kind.WEIGHTED:
                scheme = replace(scheme, kind=Kind.BUCKETS)
            if (passes := (yield from scheme.build(tables, self.bits, MEMORY_SHARE * budget.memory))) is None:
                return
            yield from tuned(self.ledger, side, scheme, passes)
            for state, variable in enumerate(owners_of(first_state).tolist()):
                own = slice(first_state[variable], first_state[variable + 1])
                passes.unary[own], passes.unary[state] = -math.inf, tables.values[state]
                entries[state] = yield from passes.forward(side)
                passes.unary[own] = tables.values[own]

        def one_side(side: float) -> Logs:
            logs = Logs.unknown(tables, side)
            finish(probes(side, logs.entries), budget)
            return logs

        yield self.finding(*budget.map(one_side, (LOWER, UPPER)))
        self.gap = self.ledger.gap


def _intervals(least: Floats, most: Floats, starts: Integers, lower: float, upper: float) -> Floats:
    """Rows [low, high] for each entry of some tables, from bounds on the logs of Z(entry) and of Z."""
    if not math.isfinite(upper):
        return np.tile([0.0, 1.0], (len(least), 1))
    most = np.minimum(most, upper)
    bounds = probability_bounds(least, _others(most, starts), most, _others(least, starts))
    if lower > -math.inf:
        bounds[:, 0] = np.maximum(bounds[:, 0], np.exp(np.minimum(least - upper, 0.0)))
        bounds[:, 1] = np.minimum(bounds[:, 1], np.exp(np.minimum(most - lower, 0.0)))
    return bounds


def _others(logs: Floats, first_state: Integers) -> Floats:
    """For each state, the log of the sum over its variable's other states, with no subtraction."""
    others, sizes = np.empty_like(logs), np.diff(first_state)
    for size in np.unique(sizes):
        places = first_state[:-1][sizes == size, None] + np.arange(size)
        padded = np.pad(logs[places], ((0, 0), (1, 1)), constant_values=-math.inf)
        before, after = (
            np.logaddexp.accumulate(padded, axis=1),
            np.logaddexp.accumulate(padded[:, ::-1], axis=1)[:, ::-1],
        )
        others[places] = np.logaddexp(before[:, :-2], after[:, 2:])
    return others
