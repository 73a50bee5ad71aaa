"""Tightening one side at one table size, by passes forwards and backwards.

Each function reports the value of every pass, since each is a bound on its own, and goes on for as
long as the report asks.
"""

import math
from collections.abc import Callable

import numpy as np

from ..._arrays import Floats
from ...core.slices import Work
from ..program import NONE
from .passes import Passes
from .shifts import MAX_SHIFT
from .splits import MIDDLE, UPPER

Report = Callable[[float], bool]  #: Takes a pass's value, and says whether to go on.
_SHARING = 0.1
PACE = 0.35  #: The shifts start to move at this pace.
_MOMENTUM = 0.7  # The shifts go on by this share of their last move.
_WEIGHT_RATE = 3.0  # The weights follow differences of entropy at this rate.
_MAX_SLOPE = 2.0  # A steeper slope counts as this.
_MIN_WEIGHT = 0.005  # A smaller share counts as this, so that its log is finite.


def tighten_upper(passes: Passes, report: Report) -> Work[None]:
    """Peeling. A guide from the bound's own beliefs moves the slack off the states that it inflates."""
    best, pace, count = math.inf, PACE, 0
    while report(value := (yield from passes.forward(UPPER, _SHARING * (count > 1)))):
        if value > best and count > 2:
            pace *= 0.6
        best = min(best, value)
        yield from passes.backward(pace if count else 1.0)
        count += 1


def middle_pass(passes: Passes, guided: bool) -> Work[float]:
    """One forward pass of join-graph propagation."""
    return (yield from passes.forward(MIDDLE, _SHARING * guided))


def settle_middle(passes: Passes, guided: bool, report: Report) -> Work[None]:
    """Join-graph propagation, which leaves a guide to the likely states."""
    going = True
    while going:
        value = yield from middle_pass(passes, guided)
        yield from passes.backward(0.5 if guided else 1.0)
        guided, going = True, report(value)


def bias_guide(passes: Passes, bias: Floats) -> Work[None]:
    """A new guide, for the model with `bias` added to the log-weight of each state."""
    passes.is_fresh = True
    passes.unary += bias
    yield from passes.forward(MIDDLE)
    yield from passes.backward(1.0)
    passes.unary[:] = passes.tables.values[: len(passes.unary)]


def tighten_weighted(passes: Passes, report: Report, totals: Floats | None = None) -> Work[None]:
    """Weighted mini-buckets, for a program whose every split removes its bucket's own variable.

    Shifts move to match the pieces' beliefs, and weights towards the pieces of lower entropy. A step
    that raises the bound is taken back and halved. The weights are normalised before every pass: to 1,
    or to each variable's entry in `totals`, which `report` may lower.
    """
    program, guide = passes.program, passes.guide
    splits, buckets = np.flatnonzero(program.shifts != NONE), program.variables
    mains = np.empty(len(program.cardinalities), np.int64)
    mains[buckets[program.shifts == NONE]] = np.flatnonzero(program.shifts == NONE)
    sizes = program.sizes[program.shifts[splits]].astype(np.int64)
    weights, shifts = guide.weights, guide.values
    best, rate, log_weights = math.inf, 0.35, np.zeros(program.step_count)
    kept, kept_log_weights, turn, slope = shifts.copy(), log_weights, log_weights, np.zeros_like(shifts)
    while True:
        shares = np.exp(log_weights)
        shares /= np.bincount(buckets, shares)[buckets]
        weights[:] = shares if totals is None else shares * totals[buckets]
        value = yield from passes.forward(UPPER)
        if not report(value):
            return
        if value < best:
            yield from passes.backward(1.0)
            own, main = weights[splits], weights[mains[buckets[splits]]]
            slope = np.clip(guide.slopes, -_MAX_SLOPE, _MAX_SLOPE)
            slope *= np.repeat((own * main / (own + main)).astype(np.float32), sizes)
            turn = _WEIGHT_RATE * (np.bincount(buckets, shares * guide.entropies)[buckets] - guide.entropies)
            best, rate, kept_log_weights = (
                value,
                min(1.2 * rate, 1.5),
                np.log(np.maximum(shares, _MIN_WEIGHT)),
            )
            kept, shifts[:] = shifts.copy(), shifts + _MOMENTUM * (shifts - kept)
        else:
            rate, shifts[:] = rate / 2, kept
        np.clip(shifts + rate * slope, -MAX_SHIFT, MAX_SHIFT, out=shifts)
        log_weights = kept_log_weights + np.clip(rate * turn, -2, 2)
        yield 5e-5 + 1e-8 * len(shifts)
