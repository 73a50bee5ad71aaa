"""Belief propagation on tables, factor by factor.

A variable's belief is its unary table plus the messages into it, all in logs. A factor takes each
variable's *cavity*, the belief less its own message, and sends back the table summed against the other
variables' cavities. Products of the earlier cavities meet sums over the later ones, so all of a
factor's messages cost two passes over its table and no division. The sums are of plain weights, and are
done again in logs if any comes out too small to trust.
"""

import math
from typing import NamedTuple

from ..._arrays import Floats, Integers
from ...core.jit import kernel, subroutine

_SMALLEST_TRUSTED = 1e-250  # A smaller sum of plain weights may have lost terms to underflow.


class MessageLayout(NamedTuple):
    """A simple factor graph as the kernels read it. A *slot* is one place in `tables.scopes`."""

    scope_starts: Integers
    slot_starts: Integers  #: Where each slot's message begins.
    states: Integers  #: For each entry of each message, its place among the beliefs.
    starts: Integers
    logs: Floats  #: The tables, each shifted so that its largest entry is 0.
    plain: Floats  #: The exponentials of `logs`.
    weights: Floats  #: How much each factor's messages count.


@subroutine
def _add_logs(first: float, second: float) -> float:
    high, low = (first, second) if first > second else (second, first)
    return high + math.log1p(math.exp(low - high)) if low > high - 40 else high


@subroutine
def _contract(
    table: Floats, bounds: Integers, inputs: Floats, outputs: Floats, room: Floats, in_logs: bool
) -> None:
    """For each axis, sum the table against the other axes' inputs. Axis k owns `bounds[k]:bounds[k + 1]`."""
    nothing, half = -math.inf if in_logs else 0.0, len(room) // 2
    room[0], at, length = 0.0 if in_logs else 1.0, 0, 1
    for axis in range(len(bounds) - 2):
        filled = at + length
        for row in range(at, at + length):
            for place in range(bounds[axis], bounds[axis + 1]):
                room[filled] = room[row] + inputs[place] if in_logs else room[row] * inputs[place]
                filled += 1
        at, length = at + length, filled - at - length
    for axis in range(len(bounds) - 2, -1, -1):
        entry = 0
        for place in range(bounds[axis], bounds[axis + 1]):
            outputs[place] = nothing
        for row in range(length):
            before, total = room[at + row], nothing
            for place in range(bounds[axis], bounds[axis + 1]):
                value = table[entry]
                entry += 1
                if in_logs:
                    outputs[place] = _add_logs(outputs[place], before + value)
                    total = _add_logs(total, value + inputs[place])
                else:
                    outputs[place] += before * value
                    total += value * inputs[place]
            room[half + row] = total
        table = room[half:]
        if axis:
            length //= bounds[axis] - bounds[axis - 1]
            at -= length


@kernel
def update_factors(
    layout: MessageLayout,
    order: Integers,
    messages: Floats,
    beliefs: Floats,
    shifts: Floats,
    scratch: Floats,
    room: Floats,
    damping: float,
    floor: float,
) -> float:
    """Update these factors in turn, and return the largest undamped change.

    Each slot's cavity and message are shifted so that their largest entry is 0, by the amounts left in the
    two rows of `shifts`. Around zeros an entry can fall for ever, so it stops at `floor`, and a fall counts
    as a change only as far as the state is still believed.
    """
    slot_starts, states, change = layout.slot_starts, layout.states, 0.0
    cavities, inputs, outputs = scratch[0], scratch[1], scratch[2]
    for factor in order:
        first, last = layout.scope_starts[factor], layout.scope_starts[factor + 1]
        for slot in range(first, last):
            top = -math.inf
            for place in range(slot_starts[slot], slot_starts[slot + 1]):
                cavities[place] = beliefs[states[place]] - messages[place]
                top = max(top, cavities[place])
            for place in range(slot_starts[slot], slot_starts[slot + 1]):
                cavities[place] -= top
                inputs[place] = math.exp(cavities[place])
            shifts[0, slot] = top
        in_logs = False
        while True:
            table = (layout.logs if in_logs else layout.plain)[layout.starts[factor] :]
            _contract(
                table, slot_starts[first : last + 1], cavities if in_logs else inputs, outputs, room, in_logs
            )
            smallest = math.inf
            for place in range(slot_starts[first], slot_starts[last]):
                smallest = min(smallest, outputs[place])
            if in_logs or smallest > _SMALLEST_TRUSTED:
                break
            in_logs = True
        for slot in range(first, last):
            top, likeliest, peak = -math.inf, 0, -math.inf
            for place in range(slot_starts[slot], slot_starts[slot + 1]):
                outputs[place] = outputs[place] if in_logs else math.log(outputs[place])
                top = max(top, outputs[place])
                if beliefs[states[place]] > peak:
                    likeliest, peak = place, beliefs[states[place]]
            level = max(outputs[likeliest] - top, floor) - messages[likeliest]
            for place in range(slot_starts[slot], slot_starts[slot + 1]):
                new, old = max(outputs[place] - top, floor), messages[place]
                step = new - old - level
                if abs(step) > change:
                    change = max(
                        change, step if step > 0 else -step * math.exp(beliefs[states[place]] - peak)
                    )
                messages[place] = (1 - damping) * new + damping * old
                beliefs[states[place]] += layout.weights[factor] * (messages[place] - old)
            shifts[1, slot] = top
    return change


@kernel
def add_cavities(layout: MessageLayout, cavities: Floats, joint: Floats) -> None:
    """Fill each factor's entries with the sum of its variables' cavities."""
    for factor in range(len(layout.weights)):
        first, filled = layout.starts[factor], 1
        joint[first] = 0.0
        for slot in range(layout.scope_starts[factor + 1] - 1, layout.scope_starts[factor] - 1, -1):
            begin = layout.slot_starts[slot]
            size = layout.slot_starts[slot + 1] - begin
            for state in range(size - 1, -1, -1):
                for entry in range(first, first + filled):
                    joint[entry + state * filled] = joint[entry] + cavities[begin + state]
            filled *= size
