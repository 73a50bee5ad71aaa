"""Soft arc consistency on any factor graph, by sequential reweighted messages (Kolmogorov, 2015).

Each table is turned into costs c_f >= 0 below its top. A *slot* is one variable of one joint factor, and has
a message m for each state. Taking m from the factor and giving it to the variable changes no assignment's
cost:

    cost(x) = sum_v [c_v + sum of v's messages](x_v) + sum_f [c_f - sum of f's messages](x_f).

Every step keeps the second brackets at 0 or more on the states that are left, and `floors[v]` at most the
least of v's bracket. So at any moment the sum of the floors bounds every cost from below, and with a state's
own bracket in place of its floor, every cost that uses this state. A state goes once that reaches the cutoff.

A visit draws all that it can from the factors into the variable, and hands shares of what lies above the
floor to the factors that are visited later. Each floor is lowered by more than its sums can round.
"""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import Flags, Floats, Integers, owners_of, starts_of
from ..core.jit import inlined, lean_kernel, lean_subroutine
from ..models import Tables
from ..models.tables import MAX_SCOPE, strides_of

_ROUNDING = 2.0**-51  # The bound rounds by less than this share of the sizes of its terms.


class Costs(NamedTuple):
    """Simple tables as kernels read them. Slots are numbered as `Tables.scopes`."""

    values: Floats
    starts: Integers
    scope_starts: Integers
    scopes: Integers
    strides: Integers
    places: Integers  #: Where each slot's messages begin.
    factors: Integers  #: Of each slot.
    link_starts: Integers
    links: Integers  #: The slots of each variable.
    members: Integers  #: Laid out as the unary tables: each variable's states, those that are left first.
    previous: Floats  #: The messages before the last round.
    scratch: Floats
    digits: Integers

    @classmethod
    def of(cls, tables: Tables) -> tuple["Costs", float]:
        """The costs, and the score of an assignment that costs nothing."""
        count, factors = len(tables.cardinalities), owners_of(tables.scope_starts)
        tops, sizes = (
            np.maximum.reduceat(tables.values, tables.starts[:-1]),
            tables.cardinalities[tables.scopes],
        )
        unary_starts = tables.starts[: count + 1]
        costs = cls(
            np.repeat(tops, np.diff(tables.starts)) - tables.values,
            tables.starts.copy(),
            tables.scope_starts.copy(),
            tables.scopes.copy(),
            strides_of(tables.cardinalities, tables.scope_starts, tables.scopes),
            starts_of(sizes) - unary_starts[-1] + count,  # the floors come first
            factors,
            starts_of(np.bincount(tables.scopes[count:], minlength=count)),
            count + np.argsort(tables.scopes[count:], kind="stable"),
            np.arange(unary_starts[-1]) - unary_starts[owners_of(unary_starts)],
            np.zeros(sizes.sum() - unary_starts[-1] + count),
            np.empty((2, int(sizes.max()))),
            np.empty(MAX_SCOPE, np.int64),
        )
        return costs, tables.offset + math.fsum(tops.tolist())

    def private(self) -> "Costs":
        """The same, with its own copy of every array that the kernels write to."""
        written = ("members", "previous", "scratch", "digits")
        return self._replace(**{name: getattr(self, name).copy() for name in written})

    def root(self) -> tuple[Floats, Integers]:
        """The floors, then the messages; and each variable's count of states, then whether it is done."""
        sizes = np.diff(self.starts[: len(self.link_starts)])
        return np.zeros(self.places[-1]), np.concatenate([sizes, np.zeros_like(sizes)])

    def flags(self, sizes: Integers) -> Flags:
        """Which states are left."""
        starts = self.starts[: len(self.link_starts)]
        owners, flags = owners_of(starts), np.empty(starts[-1], np.bool_)
        flags[starts[owners] + self.members] = np.arange(starts[-1]) - starts[owners] < sizes[owners]
        return flags


@lean_subroutine
def _least_costs(costs: Costs, messages: Floats, sizes: Integers, slot: int, least: Floats) -> int:
    """For each state left, in the order of `members`, the least of the factor less its other messages.

    Returns the entries read.
    """
    values, starts, scopes, strides, places = (
        costs.values,
        costs.starts,
        costs.scopes,
        costs.strides,
        costs.places,
    )
    members, digits, factor = costs.members, costs.digits, costs.factors[slot]
    first, end, stride = costs.scope_starts[factor], costs.scope_starts[factor + 1], strides[slot]
    own, size, work = np.uint64(starts[scopes[slot]]), np.uint64(sizes[scopes[slot]]), 0
    inner = end - 1 if slot != end - 1 else end - 2  # the other slot that runs fastest
    for place in range(size):
        least[place] = math.inf
    for axis in range(end - first):
        digits[axis] = 0
    while True:
        entry, taken = starts[factor], 0.0
        for other in range(first, inner):
            if other != slot:
                state = members[starts[scopes[other]] + digits[other - first]]
                entry, taken = entry + state * strides[other], taken + messages[places[other] + state]
        for member in range(starts[scopes[inner]], starts[scopes[inner]] + sizes[scopes[inner]]):
            row, given = (
                entry + members[member] * strides[inner],
                taken + messages[places[inner] + members[member]],
            )
            for place in range(size):
                cost = values[np.uint64(row + members[own + place] * stride)] - given
                least[place] = cost if cost < least[place] else least[place]
        work += (sizes[scopes[inner]] + 1) * (sizes[scopes[slot]] + 2)
        other = inner - 1
        while other >= first:
            if other != slot:
                digits[other - first] += 1
                if digits[other - first] < sizes[scopes[other]]:
                    break
                digits[other - first] = 0
            other -= 1
        if other < first:
            return int(work)


@inlined
def _open_sides(costs: Costs, sizes: Integers, slot: int, forward: bool) -> tuple[bool, bool]:
    """Whether the slot's factor has an open variable that is visited earlier, and one visited later."""
    factor, below, above = costs.factors[slot], False, False
    for other in range(costs.scope_starts[factor], slot):
        below |= sizes[costs.scopes[other]] > 1
    for other in range(slot + 1, costs.scope_starts[factor + 1]):
        above |= sizes[costs.scopes[other]] > 1
    return (below, above) if forward else (above, below)


@lean_kernel
def tighten(
    costs: Costs, messages: Floats, sizes: Integers, run: int, cutoff: float, regrets: Floats, work: Integers
) -> float:
    """A sweep each way. Returns the bound on the costs below `cutoff`, which is inf if there are none.

    `run` counts the rounds in a row that have raised the bound. The messages first move on by a growing share
    of their last change (Nesterov, 1983), after which no state goes until a sweep has drawn from each factor.
    `regrets` get how much dearer each variable's second state is than its cheapest.
    """
    count, momentum, previous = len(regrets), run / (run + 3), costs.previous
    for variable in range(count):
        own = costs.starts[variable]
        for link in range(
            costs.link_starts[variable], 0 if sizes[count + variable] else costs.link_starts[variable + 1]
        ):
            for member in range(own, own + sizes[variable]):
                at = costs.places[costs.links[link]] + costs.members[member]
                messages[at], previous[at] = (
                    messages[at] + momentum * (messages[at] - previous[at]),
                    messages[at],
                )
    bound = 0.0
    for half in range(2):
        if bound < math.inf:
            bound = _sweep(
                costs, messages, sizes, half == 0, cutoff if half or not run else math.inf, regrets, work
            )
    return bound


@lean_subroutine
def _sweep(
    costs: Costs,
    messages: Floats,
    sizes: Integers,
    forward: bool,
    cutoff: float,
    regrets: Floats,
    work: Integers,
) -> float:
    count, members, places = len(regrets), costs.members, costs.places
    least, belief, bound = costs.scratch[0], costs.scratch[1], 0.0
    for variable in range(count):
        bound += messages[variable]
    for step in range(count):
        variable = step if forward else count - 1 - step
        if sizes[count + variable]:
            continue
        own, size, earlier, later, extent = costs.starts[variable], sizes[variable], 0, 0, 0.0
        for place in range(size):
            belief[place] = costs.values[own + members[own + place]]
        for link in range(costs.link_starts[variable], costs.link_starts[variable + 1]):
            slot, largest = costs.links[link], 0.0
            has_earlier, has_later = _open_sides(costs, sizes, slot, forward)
            earlier, later, is_drawn = (
                earlier + has_earlier,
                later + has_later,
                has_earlier or not has_later or size == 1,
            )
            work[0] += 8 + size + (_least_costs(costs, messages, sizes, slot, least) if is_drawn else 0)
            for place in range(size):
                at = places[slot] + members[own + place]
                message = least[place] if is_drawn else messages[at]
                belief[place] += message
                if message < math.inf:
                    messages[at], largest = message, max(largest, abs(message))
            extent += largest
        best = 0
        for place in range(size):
            best = place if belief[place] < belief[best] else best
        floor, bound = belief[best], bound - messages[variable]
        rounding = _ROUNDING * (abs(floor) + 2 * extent)
        if not bound + floor - rounding < cutoff:
            return math.inf
        belief[0], belief[best] = floor, belief[0]
        members[own], members[own + best] = members[own + best], members[own]
        regrets[variable] = math.inf
        for place in range(size - 1, 0, -1):
            if bound + belief[place] - rounding < cutoff:
                regrets[variable] = min(regrets[variable], belief[place] - floor)
            else:
                size -= 1
                members[own + place], members[own + size] = members[own + size], members[own + place]
                belief[place] = belief[size]
        sizes[count + variable], sizes[variable] = sizes[variable] == 1, size
        messages[variable] = floor - rounding
        bound += messages[variable]
        share = 1 / max(earlier, later, 1)
        for link in range(costs.link_starts[variable], costs.link_starts[variable + 1] if size > 1 else 0):
            slot = costs.links[link]
            if _open_sides(costs, sizes, slot, forward)[1]:
                for place in range(1, size):
                    messages[places[slot] + members[own + place]] -= share * (belief[place] - floor)
    return bound


@lean_kernel
def decode(
    costs: Costs, messages: Floats, sizes: Integers, chosen: Integers, states: Integers, work: Integers
) -> float:
    """After a round, give each variable in turn its cheapest state. Returns their cost."""
    count, members, least, belief = len(states), costs.members, costs.scratch[0], costs.scratch[1]
    for variable in range(count):
        chosen[variable] = sizes[variable]
    for variable in range(count):
        own, size, best = costs.starts[variable], sizes[variable], 0
        for place in range(size):
            belief[place] = costs.values[own + members[own + place]]
        for link in range(costs.link_starts[variable], costs.link_starts[variable + 1] if size > 1 else 0):
            slot = costs.links[link]
            is_first = slot == costs.scope_starts[costs.factors[slot]]  # then its message is still right
            work[0] += 4 + (0 if is_first else _least_costs(costs, messages, chosen, slot, least))
            for place in range(size):
                belief[place] += (
                    messages[costs.places[slot] + members[own + place]] if is_first else least[place]
                )
        for place in range(size):
            best = place if belief[place] < belief[best] else best
        members[own], members[own + best] = members[own + best], members[own]
        states[variable], chosen[variable] = members[own], 1
    total = 0.0
    for factor in range(len(costs.starts) - 1):
        entry = costs.starts[factor]
        for slot in range(costs.scope_starts[factor], costs.scope_starts[factor + 1]):
            entry += states[costs.scopes[slot]] * costs.strides[slot]
        total += costs.values[entry]
    work[0] += len(costs.scopes)
    return total
