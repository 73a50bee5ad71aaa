"""One round on one program: the passes that tighten a bound, or that settle an estimate.

Each round reports the value of every pass as it comes. `elimination.bounded.splits` says why they are bounds.
"""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, starts_of
from ..core.estimates import MISSED
from ..core.finding import Estimate, Finding
from ..core.ledger import Ledger
from ..core.slices import Work
from ..elimination.bounded.passes import BACKWARD, ROUND_TRIP, Passes
from ..elimination.bounded.scheme import Kind
from ..elimination.bounded.splits import LOWER
from ..elimination.bounded.tightening import PACE, bias_guide, settle_middle, tighten_upper, tighten_weighted
from .patience import Patience
from .smc import estimate_from

SMALL_GAP = 0.5  #: Within so many nats, the first guide gets nearly all that there is to get.
_WEIGHTED_PATIENCE = 3  # Weighted mini-buckets take small steps, so they get this many times the passes.
_MOST_LOWER_PASSES = 12  # A round has at most so many passes for its lower bound...
_LOWER_SCALE = 10.0  # An upper bound further off than this says nothing of what the lower has left to gain.
_SHORTFALL = 1.0  # A lower bound so many nats below the best known may be around the wrong mode.
_MOST_PROPAGATIONS = 4  # ...and so many for its estimate.
_SETTLED = 0.02  # Propagation ends sooner once its value changes by fewer nats.
_DOUBTS = (1e-4, 0.1)  # Between these, the upper side's belief in a state biases the guide.


class Effort(NamedTuple):
    """How hard a round tries."""

    gain: float  #: It ends once a pass gains less than this share of the gap for each doubling of its time.
    most_passes: int


class RoundOutcome(NamedTuple):
    value: float  #: The best of its passes.
    needed: float  #: The cost, in forward passes, of coming close to that.
    beliefs: Floats | None = None  #: Those of the last backward pass, if there was one.


Round = Generator[float | Finding, None, RoundOutcome]


def upper_round(
    passes: Passes, kind: Kind, ledger: Ledger, effort: Effort, note: Callable[[float], object] | None = None
) -> Round:
    """`note` is called after each pass, while its tables are in place, and gives the finding's note."""
    if kind is Kind.WEIGHTED:
        patience = Patience(effort.gain, effort.most_passes, 2 * _WEIGHTED_PATIENCE)
    else:
        patience = Patience(effort.gain, effort.most_passes, 1 if ledger.gap < SMALL_GAP else 2)
    waiting, beliefs = list[Finding](), None

    def distance() -> float:
        middle = min(ledger.bare_estimate().log_z, (ledger.lower + ledger.upper) / 2)
        return patience.losses[-1] - max(ledger.lower, middle)

    def report(value: float) -> bool:
        nonlocal beliefs
        if patience.losses and value < patience.losses[-1]:
            beliefs = passes.beliefs()[0]
        waiting.append(_bound(passes, upper=value, note=note and note(value)))
        return patience.goes_on(value, distance() if patience.losses else math.inf) and not passes.is_exact

    for seconds in (tighten_weighted if kind is Kind.WEIGHTED else tighten_upper)(passes, report):
        yield from _emptied(waiting)
        yield seconds
    yield from _emptied(waiting)
    needed = ROUND_TRIP * max(2, patience.useful_passes(distance())) - BACKWARD
    return RoundOutcome(patience.losses[-1], needed, beliefs)


def _emptied(waiting: list[Finding]) -> list[Finding]:
    findings, waiting[:] = waiting[:], []
    return findings


def _bound(passes: Passes, lower: float = -math.inf, upper: float = math.inf, note: object = None) -> Finding:
    """A program with no splits gives both bounds at once."""
    if passes.is_exact:
        lower = upper = upper if upper < math.inf else lower
    return Finding(lower=lower, upper=upper, iterations=1, note=note)


def one_pass(passes: Passes, side: float, note: Callable[[float], object] | None = None) -> Round:
    value = yield from passes.forward(side)
    yield (
        _bound(passes, lower=value)
        if side == LOWER
        else _bound(passes, upper=value, note=note and note(value))
    )
    return RoundOutcome(value, 1.0)


def lower_round(passes: Passes, ledger: Ledger, effort: Effort, with_factors: bool = False) -> Round:
    """Around the states that the unary tables favour, and if that falls short, the best assignment."""
    known, anchor = ledger.lower, ledger.assignment
    if anchor is not None and passes.tables.values.min() == -math.inf:
        passes.guide.anchor[:] = anchor
    done = ledger.iterations
    first = yield from _raised(passes, ledger, effort, with_factors)
    left = effort.most_passes - (ledger.iterations - done)
    if anchor is None or first.value >= known - _SHORTFALL * (ledger.score < known) or left < 1:
        return first
    bias = np.zeros(len(passes.unary))
    bias[starts_of(passes.tables.cardinalities)[:-1] + anchor] = 1.0
    passes.guide.anchor[:] = anchor
    yield from bias_guide(passes, bias)
    second = yield from _raised(passes, ledger, effort._replace(most_passes=left), with_factors)
    return max(first, second, key=lambda outcome: outcome.value)


def _raised(passes: Passes, ledger: Ledger, effort: Effort, with_factors: bool) -> Round:
    """The guide comes to follow the bound's own beliefs."""
    patience, going = Patience(effort.gain, min(effort.most_passes, _MOST_LOWER_PASSES), 1), True
    beliefs = None
    while going:
        guess = ledger.bare_estimate()
        value = yield from passes.forward(LOWER)
        yield _bound(passes, lower=value)
        distance = min(ledger.upper - value, max(guess.log_z - value, SMALL_GAP), _LOWER_SCALE)
        going = patience.goes_on(-value, distance) and value > -math.inf and not passes.is_exact
        # A bound above the estimate has found weight that propagation missed, so its beliefs are trusted.
        refutes = value >= ledger.lower > -math.inf and (
            guess.basis == "bounds" or value > guess.log_z + MISSED
        )
        if going or refutes:
            yield from passes.backward(1.0 if passes.is_fresh else PACE)
            beliefs = passes.beliefs()[0]
        if refutes:
            yield Finding(estimate=estimate_of(passes, value, "bounds", with_factors))
    needed = ROUND_TRIP * max(2, patience.useful_passes(distance)) - BACKWARD
    return RoundOutcome(-patience.losses[-1], needed, beliefs)


def propagated(passes: Passes, upper_beliefs: Floats | None, most_passes: int) -> Work[list[float]]:
    """The value of each pass of join-graph propagation, which leaves a guide to the likely states.

    The upper side sees every mode, where propagation may settle in a poor one, so its beliefs bias the start.
    """
    values: list[float] = []

    def report(value: float) -> bool:
        values.append(value)
        is_settled = passes.is_exact or (len(values) > 1 and abs(value - values[-2]) < _SETTLED)
        return len(values) < min(_MOST_PROPAGATIONS, most_passes) and not is_settled and value > -math.inf

    if upper_beliefs is not None:
        yield from bias_guide(passes, np.log(np.clip(upper_beliefs, *_DOUBTS) / _DOUBTS[1]) / 2)
    yield from settle_middle(passes, upper_beliefs is not None, report)
    return values


def estimate_of(passes: Passes, value: float, basis: str, with_factors: bool) -> Estimate:
    """From the last backward pass."""
    rank = math.log2(passes.program.work.mean())
    return estimate_from(value, basis, passes.tables, passes.beliefs()[1], with_factors, rank)


def run_round(work: Round, name: str, ledger: Ledger) -> Work[RoundOutcome]:
    """A round outside the scheduler, whose findings go straight to a ledger of the caller's own."""
    while True:
        try:
            item = next(work)
        except StopIteration as stop:
            outcome: RoundOutcome = stop.value
            return outcome
        if isinstance(item, Finding):
            ledger.add(name, item)
        else:
            yield item
