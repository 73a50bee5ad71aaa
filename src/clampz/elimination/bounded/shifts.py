"""Choosing a shift table: T(a) for each state of M, a group of rows at a time.

Any finite choice gives valid bounds; these choices make them tight. The rest of the program is
taken to multiply the step's output by exp(beta(R)) and its shift by exp(gamma(a)), as the last
backward pass found. A row then contributes

    F(T) = sum_R exp(beta(R) + out(R))  *  sum_a exp(gamma(a) + T(a)),

which the upper side minimises and the lower side maximises. With two states, and d = C(1) - C(0),
the best s = T(1) - T(0) is a weighted quantile of d. More states join one at a time, best first.
"""

import math

import numpy as np

from ..._arrays import Floats
from ...core.jit import inlined, lean_subroutine
from ..blocks import Scratch, Shape, one, times
from ..program import NONE
from ..quads import (
    LANES,
    Quad,
    load,
    maximum,
    minimum,
    pooled_maximum,
    pooled_minimum,
    pooled_sum,
    quad,
    rough_exp,
    rough_log,
    sqrt,
    store,
    where,
)
from .lanes import Group, into_lanes, mass_of, over, plus, top_of, weigh

MAX_SHIFT = 1e4  #: A shift is added and taken away again, and a larger one would round away the model.
_MAX_RATIO = 1e100  # This limits a shift of plain weights, so that the product of two is finite.
_LARGE = 300.0  # The product of two exponentials of this is finite.
_FAR = 30.0  # An infinite difference is placed this far beyond the finite ones.
_TINY = 1e-300  # A plain sum starts from this, so that it is never 0.
_FEWEST_CUTS = 3  # With two, bounds are up to 8% looser, and a fourth gains about 1%.
_WIDEST_RANGE = 0.25  # Cuts go on until s is known within so many nats, which strong couplings need.

#: The scratch's spare rows: two as a block's rows lie, and the others in lanes.
OUTPUT, TOTALS, BETA, BETA_LANES, PLACED, _PLACED_WEIGHTS, _JOINING, _JOINING_WEIGHTS, _DIFFERENCES = range(9)
#: Its rows by state: two as a shift table lies, and the others with a quad for each state.
GAMMA, SHIFT, GAMMA_LANES, SHIFT_LANES, _TOPS, _MERITS = range(6)


@inlined
def clipped(is_plain: bool, shift: Quad) -> Quad:
    """The shift within its limits, even if it is NaN."""
    low, high = (1 / _MAX_RATIO, _MAX_RATIO) if is_plain else (-MAX_SHIFT, MAX_SHIFT)
    return minimum(maximum(shift, low), high)


@inlined
def project(is_plain: bool, scratch: Scratch, shape: Shape, group: Group) -> Quad:
    """Choose the shift as if a and R were independent given M, for a block that holds C + gamma.

    It returns each row's mass under the guide.
    """
    row, beta, shift = scratch.rows[_JOINING], scratch.rows[BETA_LANES], scratch.by_state[SHIFT_LANES]
    total = quad(_TINY if is_plain else -np.inf)
    for state in range(shape.states):
        into_lanes(scratch.block, quad(state * shape.pitch), group, row)
        top = top_of(is_plain, row, beta, group)
        mass = mass_of(is_plain, top, weigh(is_plain, row, beta, top, group, row))
        store(shift, LANES * state, mass)
        total = plus(is_plain, total, mass)
    for at in range(0, LANES * shape.states, LANES):
        scale = times(is_plain, where(total > -np.inf, total, 0.0), load(scratch.by_state[GAMMA_LANES], at))
        store(shift, at, over(is_plain, load(shift, at), scale))
    return total


@inlined
def choose_hard(
    is_plain: bool, scratch: Scratch, shape: Shape, group: Group, side: float, needed: int, anchor_row: int
) -> tuple[Quad, Quad, Quad]:
    """Fill the shift's lanes, and those of PLACED with the maximum (side 1) or minimum (-1) of C(a) - T(a).

    A state with T = -inf takes no part. The upper side allows that only where C is -inf throughout, and the
    lower never for the state `needed` in the anchor's row. Returns the two sums of F, and what F would be
    with no slack.
    """
    rows, beta, merits = scratch.rows, scratch.rows[BETA_LANES], scratch.by_state[_MERITS]
    for state in range(shape.states):
        top = quad(1.0)
        if not is_plain or shape.states > 2:  # Two states with no zeros may join in either order.
            into_lanes(scratch.block, quad(state * shape.pitch), group, rows[_JOINING])
            top = top_of(is_plain, rows[_JOINING], beta, group)
        store(scratch.by_state[_TOPS], LANES * state, top)
        store(merits, LANES * state, times(is_plain, top, load(scratch.by_state[GAMMA_LANES], LANES * state)))
    for lane in range(0 if needed == NONE else LANES):
        if group.first + lane * group.stride == anchor_row and merits[LANES * needed + lane] > -np.inf:
            merits[LANES * needed + lane] = np.inf
    placed_top = placed_total = placed_gamma = unsplit = quad(0.0)
    for turn in range(shape.states):
        chosen, top, gamma = _take_best(scratch.by_state, shape.states)
        row, weights = (
            (rows[_JOINING], rows[_JOINING_WEIGHTS]) if turn else (rows[PLACED], rows[_PLACED_WEIGHTS])
        )
        into_lanes(scratch.block, chosen * shape.pitch, group, row)
        total = weigh(is_plain, row, beta, top, group, weights)
        mass = times(is_plain, mass_of(is_plain, top, total), gamma)
        if turn == 0:
            step = where(top > -np.inf, one(is_plain), -np.inf)
            placed_top, placed_total, placed_gamma, unsplit = top, total, times(is_plain, gamma, step), mass
        else:
            if turn > 1:
                placed_top = placed_top if is_plain else top_of(is_plain, rows[PLACED], beta, group)
                placed_total = weigh(is_plain, rows[PLACED], beta, placed_top, group, rows[_PLACED_WEIGHTS])
            lead, odds = top - placed_top, over(is_plain, gamma, placed_gamma)
            step, placed_total = _search(is_plain, rows, group, side, placed_total, total, lead, odds)
            step = where(top > -np.inf, step, -np.inf)
            _join(is_plain, row, over(is_plain, quad(one(is_plain)), step), side, group, rows[PLACED])
            placed_gamma = plus(is_plain, placed_gamma, times(is_plain, gamma, step))
            unsplit = plus(is_plain, unsplit, mass)
        for lane in range(LANES):
            scratch.by_state[SHIFT_LANES, LANES * int(chosen[lane]) + lane] = step[lane]
            merits[LANES * int(chosen[lane]) + lane] = np.nan
    return mass_of(is_plain, placed_top, placed_total), placed_gamma, unsplit


@inlined
def _take_best(by_state: Floats, states: int) -> tuple[Quad, Quad, Quad]:
    """Each lane's state of most merit, with its top and its gamma. One that has joined has the merit NaN."""
    best = quad(-np.inf)
    chosen = top = gamma = quad(0.0)
    for state in range(states - 1, -1, -1):
        merit = load(by_state[_MERITS], LANES * state)
        is_best = merit >= best
        best, chosen = where(is_best, merit, best), where(is_best, state, chosen)
        top = where(is_best, load(by_state[_TOPS], LANES * state), top)
        gamma = where(is_best, load(by_state[GAMMA_LANES], LANES * state), gamma)
    return chosen, top, gamma


@inlined
def _join(is_plain: bool, row: Floats, inverse: Quad, side: float, group: Group, placed: Floats) -> None:
    """A state that takes no part gives NaN, or +inf on the lower side, and so changes nothing."""
    for entry in range(0, group.size, LANES):
        new, old = times(is_plain, load(row, entry), inverse), load(placed, entry)
        store(placed, entry, maximum(new * side, old * side) * side)


@inlined
def _differences(is_plain: bool, rows: Floats, group: Group) -> tuple[Quad, Quad, Quad]:
    """Fill in d. Returns a finite range for s, and by how much it was widened for the infinite ones."""
    low, high, margin = quad(np.inf), quad(-np.inf), quad(0.0)
    for entry in range(0, group.size, LANES):
        difference = over(is_plain, load(rows[_JOINING], entry), load(rows[PLACED], entry))
        store(rows[_DIFFERENCES], entry, difference)
        if not is_plain:
            is_finite = abs(difference) < np.inf
            difference, margin = where(is_finite, difference, np.nan), where(is_finite, margin, _FAR)
        low, high = minimum(difference, low), maximum(difference, high)
    if not group.stride:
        low, high, margin = pooled_minimum(low), pooled_maximum(high), pooled_maximum(margin)
    low, high = where(high >= low, low, 0.0), where(high >= low, high, 0.0)
    return clipped(is_plain, low - margin), clipped(is_plain, high + margin), margin


@lean_subroutine
def _search(
    is_plain: bool,
    rows: Floats,
    group: Group,
    side: float,
    placed: Quad,
    joining: Quad,
    lead: Quad,
    odds: Quad,
) -> tuple[Quad, Quad]:
    """The best s that bisection meets, and the first sum of F there.

    A cut at a pivot says which entries keep the placed states' value. That stays so as far as the nearest d
    on either side, and between those F is convex in s, with its minimum at `level`. So the upper side tries
    the point nearest to that, and the lower the end that F rises towards. The lower side's F has several
    maxima, so its first candidate is the choice that changes no placed value.
    """
    low, high, margin = _differences(is_plain, rows, group)
    best = high if side > 0 else where(margin > 0.0, -np.inf, low)
    best_value, best_rest, cuts = quad(np.inf) if side > 0 else placed, placed, 0
    pivot = joining / placed if is_plain else rough_log(joining / placed) + lead
    pivot, widest = minimum(maximum(pivot, low), high), math.exp(_WIDEST_RANGE) if is_plain else _WIDEST_RANGE
    while cuts < _FEWEST_CUTS or pooled_maximum(over(is_plain, high, low))[0] > widest:
        kept, taken, before, after = _cut(rows, group, side, pivot, low, high)
        ratio = (taken + _TINY) / (kept + _TINY)
        level = sqrt(ratio / odds) if is_plain else (rough_log(ratio) + lead - odds) * 0.5
        rises = level > pivot if side > 0 else pivot >= level
        shift = minimum(maximum(level, before), after) if side > 0 else where(rises, after, before)
        if is_plain:
            rest, joined = kept + taken / shift, odds * shift
        else:
            rest = kept + taken * rough_exp(minimum(lead - shift, _LARGE))
            joined = rough_exp(minimum(odds + shift, _LARGE))
        value = rest * (joined + 1.0)
        is_best = value * side < best_value * side
        best, best_rest = where(is_best, shift, best), where(is_best, rest, best_rest)
        best_value = where(is_best, value, best_value)
        low, high = where(rises, shift, low), where(rises, high, shift)
        pivot, cuts = sqrt(low * high) if is_plain else (low + high) * 0.5, cuts + 1
    return best, best_rest


@inlined
def _cut(
    rows: Floats, group: Group, side: float, pivot: Quad, low: Quad, high: Quad
) -> tuple[Quad, Quad, Quad, Quad]:
    """The weights that the placed states keep and that the joining one takes, and the nearest d each way."""
    upper_row, lower_row = (
        (_JOINING_WEIGHTS, _PLACED_WEIGHTS) if side > 0 else (_PLACED_WEIGHTS, _JOINING_WEIGHTS)
    )
    above, below, before, after = quad(0.0), quad(0.0), low, high
    for entry in range(0, group.size, LANES):
        difference = load(rows[_DIFFERENCES], entry)
        is_above = difference > pivot
        above += where(is_above, load(rows[upper_row], entry), 0.0)
        below += where(is_above, 0.0, load(rows[lower_row], entry))
        before = maximum(where(is_above, low, difference), before)
        after = minimum(where(is_above, difference, high), after)
    if not group.stride:
        above, below = pooled_sum(above), pooled_sum(below)
        before, after = pooled_maximum(before), pooled_minimum(after)
    return (below, above, before, after) if side > 0 else (above, below, before, after)
