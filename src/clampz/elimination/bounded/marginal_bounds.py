"""Bounds on marginals, from bounds on Z(state).

With Z(state k) in [L_k, U_k], P(k) lies between L_k / (L_k + the other U) and U_k / (U_k + the other L), and
the same goes for the entries of a factor. Cuts give all the L and U in a few passes. Where the graph has no
narrow cuts, *probes* take a pass for each state: forbidding a variable's other states turns the program's
bound on Z into one on Z(state).
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._arrays import Floats, Integers, owners_of, starts_of
from ...core.answer import probability_bounds
from ...core.budget import Budget
from ...core.engine import Engine, Quote
from ...core.finding import Finding
from ...core.slices import Work, finish
from ...simplify.problem import Problem
from ..shared_orders import orders_of
from .bounder import Bounder
from .cut_rounds import LEFT_BY_A_BIT, Cuts, Logs, tuned
from .engines import bounder_of
from .passes import Cost
from .scheme import Kind, Scheme
from .sides import Record, Side
from .splits import LOWER, UPPER
from .tuning import MEMORY_SHARE, Trial

_FEWEST_BITS, _MOST_BITS = 3, 24  # smaller tables bound nothing; larger ones take too much memory
_FIRST_BITS = 7  # smaller tables cost no less
_LEAP = 3  # bits; a round that is so much smaller shows the pace, for a fifth of the time
_MOST_PASSES, _PASSES_TO_TUNE = 16, 20  # of one side's round; and what a round usually costs
_TIME_USED, _SLABS_SHARE = 0.8, 0.25  # of the time left: planned for the passes, and the most for the slabs
_GREEDY_BONUS = 3  # bits; off a lattice, a sweep needs tables so much larger to match a greedy order
_NARROW, _HOPELESS = 1e-7, 8.0  # nats: no interval needs another round; nearly every interval is [0, 1]


class MarginalBounds(Engine[Problem]):
    """By cuts on growing tables, unless probes can afford tables that cuts cannot match."""

    name = "marginal bounds"

    @property
    def _bounder(self) -> Bounder:
        bounder = bounder_of(self.problem)
        assert bounder is not None
        return bounder

    def _trial(self, budget: Budget) -> Trial:
        """The upper side's best, or a guess at it if its first round has not ended."""
        cost = Cost.on_a_grid(self.problem.traits.count)
        return self._bounder.best_upper or Trial(
            self._sweep(None, budget), 0, math.inf, cost, _PASSES_TO_TUNE
        )

    def _sweep(self, best: Scheme | None, budget: Budget) -> Scheme:
        orders = orders_of(self.problem, budget)
        order = orders.sweep if best is None or best.greedy else best.order
        return Scheme(Kind.PEEL if orders.is_like_a_lattice else Kind.MIXED, order, False)

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        if bounder_of(self.problem) is None or budget.expired:
            return None
        return Quote(_PASSES_TO_TUNE * self._trial(budget).seconds(_FEWEST_BITS), 0)

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        turn, trial, query = budget.within(seconds), self._trial(budget), self.query
        most, tables = min(_MOST_BITS, budget.max_entries.bit_length() - 1), self.problem.model.tables
        nominal = seconds * min(1.0, budget.threads / 2) / self._bounder.slowness
        probes = self.problem.traits.states + _PASSES_TO_TUNE
        probing_bits = trial.largest_within(_TIME_USED * nominal, probes, most, 0)
        can_probe = probing_bits >= min(most, _FEWEST_BITS)
        scheme = self._sweep(trial.scheme, budget)
        fewest = probing_bits + _GREEDY_BONUS * (scheme.kind is not Kind.PEEL) if can_probe else 1
        sizes = range(min(most, max(fewest, _FIRST_BITS)), fewest - 1, -1)
        for with_factors in dict.fromkeys((query.factor_marginals, False)):
            if cuts := Cuts.planned(tables, scheme, sizes, with_factors, _SLABS_SHARE * nominal, turn):
                yield from self._rounds(cuts, most, turn)
                return
        if can_probe:
            yield self._finding(*self._probe(trial.scheme, probing_bits, turn))

    def _rounds(self, first: Cuts, most: int, budget: Budget) -> Iterator[Finding]:
        cuts: Cuts | None = first
        effort, with_factors = None, len(first.divisions) > 1
        while cuts is not None:
            lower, upper, effort = cuts.run(self._side(budget), effort, budget)
            yield self._finding(lower, upper)
            if effort is None:
                return
            more = most - cuts.bits
            while more and effort.seconds(more) > _TIME_USED * budget.remaining:
                more -= 1
            if not _NARROW < upper.log_z - lower.log_z < _HOPELESS / LEFT_BY_A_BIT**more:
                return
            sizes = range(cuts.bits + (more - _LEAP if more > _LEAP + 1 else more), cuts.bits, -1)
            seconds = _SLABS_SHARE * budget.remaining / effort.slowness
            cuts = Cuts.planned(self.problem.model.tables, cuts.scheme, sizes, with_factors, seconds, budget)

    def _side(self, budget: Budget) -> Side:
        generator = np.random.default_rng(budget.seed)
        return Side(self.problem.model, Record(), self._bounder.seen, generator, _MOST_PASSES)

    def _probe(self, upper: Scheme, bits: int, budget: Budget) -> list[Logs]:
        """The lower and the upper logs of the unary tables, as far as the budget reaches."""
        tables, trial = self.problem.model.tables, self._bounder.best_lower
        lower = replace(upper, kind=Kind.BUCKETS) if upper.kind is Kind.WEIGHTED else upper
        first_state = starts_of(tables.cardinalities)

        def probes(sign: float, entries: Floats) -> Work[None]:
            scheme = upper if sign == UPPER else lower if trial is None else trial.scheme
            if (passes := (yield from scheme.build(tables, bits, MEMORY_SHARE * budget.memory))) is None:
                return
            yield from tuned(self._side(budget), sign == UPPER, scheme, passes)
            for state, variable in enumerate(owners_of(first_state).tolist()):
                own = slice(first_state[variable], first_state[variable + 1])
                passes.unary[own], passes.unary[state] = -math.inf, tables.values[state]
                entries[state] = yield from passes.forward(sign)
                passes.unary[own] = tables.values[own]

        def one_side(sign: float) -> Logs:
            logs, goes_first = Logs.unknown(tables, sign), sign == LOWER and budget.threads == 1
            finish(probes(sign, logs.entries), budget.within(budget.remaining / 2) if goes_first else budget)
            return logs

        return budget.map(one_side, (LOWER, UPPER))

    def _finding(self, lower: Logs, upper: Logs) -> Finding:
        tables, states = self.problem.model.tables, self.problem.traits.states
        known = max(lower.log_z, self.ledger.lower), min(upper.log_z, self.ledger.upper)
        starts = tables.starts if self.query.factor_marginals else starts_of(tables.cardinalities)
        bounds = _intervals(lower.entries[: starts[-1]], upper.entries[: starts[-1]], starts, *known)
        return Finding(
            lower=lower.log_z,
            upper=upper.log_z,
            marginal_bounds=bounds[:states],
            factor_bounds=bounds if self.query.factor_marginals else None,
            method="peel",
        )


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
