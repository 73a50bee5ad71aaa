"""A fractional packing of frustrated cycles, which keeps improving.

A cycle with an odd number of negative couplings is *frustrated*: every assignment breaks one of its ties.
Give each such cycle an amount a >= 0, and call the sum of the amounts on a tie its *load*. Then for all spins

    sum over broken ties of load >= sum a,

so the score is at most sum load - 2 sum a plus the score of the *rest*, whose couplings are the model's with
the loads taken from their sizes. That holds for any amounts, even if a tie is overloaded and changes sign.

The best amounts are the dual of the cycle relaxation (Barahona and Mahjoub, 1986), in which each tie is
broken by a share and the shares along each frustrated cycle add up to 1 or more. The method of multipliers
solves it. A tie's *price* is its last share plus its relative overload. Each amount in turn moves until its
cycle costs 1, the prices then become the shares, and shortest paths find the cycles that are still too cheap.
"""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, positions_of, starts_of, sums_by
from ..core.jit import inlined, lean_kernel, lean_subroutine
from ..core.slices import Work
from ..simplify.normalisation import TIE
from .anchor import Rows
from .costs import SLICE_SECONDS
from .heaps import pop, push

_SECONDS_PER_ARC = 1.5e-8  # The search for cycles takes this long for each arc.
_SECONDS_PER_MEMBER = 5e-9  # A sweep takes this long for each tie of each cycle.
_SECONDS_PER_COPY = 2e-8  # Copying one of those takes this long.
_SECONDS_PER_CALL = 5e-5  # A call of a kernel takes this long, whatever its work.
_ARCS_IN_A_SLICE = int(SLICE_SECONDS / _SECONDS_PER_ARC)
_SWEEPS = 3  # One round sweeps over the amounts so many times.
_FIRST_MOVES = 16  # A new cycle's ties mostly have room, so each move of its amount falls far short.
_FIRST_REACH = 200  # The arcs that one search may look at. They double...
_OUT_OF_REACH = 0.4  # ...when so many searches are cut short for each that finds a cycle.
_SCANS = 3  # No one spin may use more than a third of the reach.
_SCATTER = 2_654_435_761  # A large prime, whose multiples spread evenly.
_HUB_COST = 0.1  # The key of a spin whose arcs would use up the reach.
_CHEAP = 0.999  # A cycle that costs more is as likely as not in the packing already.
_WEAK = 0.8  # A weak tie would hold back its cycles, so it is priced as this quantile of the broken ones.
_LEAST_SIZE = 1e-200  # Sums of the rates stay finite.
_ROUNDING = 4 * TIE  # It exceeds a tie, so that a pin's rounding never passes for a closed gap.
# These index a tie's numbers. It costs its price or its floor, whichever is more.
_PRICE, _FLOOR, _RATE, _SHARE = range(4)
_SEARCHED, _FOUND, _CUT_SHORT = range(3)  # These index a search's tally.
_STAMP, _ABOVE, _PARITY, _DEPTH = range(4)  # These index a spin's marks.
_COST, _KEY = range(2)  # These index a spin's lengths.


class Rest(NamedTuple):
    """No assignment scores more than `constant` plus its score under these couplings."""

    constant: float
    couplings: Floats


class _TieArcs(NamedTuple):
    starts: Integers  #: Of each spin's arcs.
    others: Integers  #: The spin that each arc leads to...
    ties: Integers  #: ...and twice its tie, plus 1 if that is negative.
    ends: Integers  #: Two for each tie.
    is_negative: Integers


class _Cycles(NamedTuple):
    starts: Integers
    members: Integers  #: Ties.
    amounts: Floats


class _Paths(NamedTuple):
    """The tree of one search, which grows from both ends of a tie, and its heap."""

    marks: Integers  #: For each spin: the search that reached it, the tie above it, its parity, its depth.
    lengths: Floats  #: For each spin: the cost of its path, and its key.
    keys: Floats
    heap: Integers


class Packing:
    """The cycles so far, and the prices of the ties."""

    def __init__(self, count: int, edges: Integers, couplings: Floats, spins: Rows) -> None:
        ends, is_negative = edges.flatten(), (couplings < 0).astype(np.int64)
        order, starts = np.argsort(ends, kind="stable"), starts_of(np.bincount(ends, minlength=count))
        self._graph = _TieArcs(
            starts, ends[order ^ 1], (order & ~1) + is_negative[order // 2], ends, is_negative
        )
        self._cycles = _Cycles(np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0))
        self.edges, self._signs, self._sizes = edges, 1 - 2 * is_negative, np.abs(couplings)
        self.follow(spins)
        self._market = market = np.zeros((len(edges), 4))
        market[self._seeds, _SHARE] = 1.0
        usual = np.quantile(self._sizes[self._seeds], _WEAK) if len(self._seeds) else 0.0
        market[:, _RATE] = 1 / np.maximum(self._sizes, max(usual, _LEAST_SIZE))
        market[:, _PRICE] = market[:, _SHARE] - market[:, _RATE] * self._sizes
        self.floors = market[:, _FLOOR]  #: The least share of each tie, which the caller may set.
        self._generator, self._reach, self._lead = np.random.default_rng(0), _FIRST_REACH, 0.0

    def follow(self, spins: Rows) -> None:
        """Search from the ties that these spins break. Every frustrated cycle has one."""
        self._seeds = np.flatnonzero(self._signs * spins[self.edges].prod(axis=1) < 0)

    def improve(self) -> Work[None]:
        """One round. Searching for cycles and moving the amounts get equal time."""
        if self._lead <= 0:
            yield from self._search()
        seconds = _SWEEPS * _SECONDS_PER_MEMBER * (len(self._cycles.members) + len(self.edges))
        _balance(self._cycles, self._market)
        self._lead -= seconds
        yield seconds + _SECONDS_PER_CALL

    def _search(self) -> Work[None]:
        """Drop the cycles that have no amount, and look for a cheap one near each broken tie."""
        count, arcs = len(self._graph.starts) - 1, self.edges.size
        seeds, tally = self._generator.permutation(self._seeds), np.zeros(3, np.int64)
        new = _Cycles(
            np.zeros(len(seeds) + 1, np.int64), np.empty(2 * arcs + count, np.int64), np.zeros(len(seeds))
        )
        paths = _Paths(
            np.full((count, 4), -1), np.empty((count, 2)), np.empty(arcs + 2), np.empty(arcs + 2, np.int64)
        )
        self._lead = _SECONDS_PER_CALL
        while tally[_SEARCHED] < len(seeds):
            used = _separate(self._graph, self._market, seeds, self._reach, paths, new, tally)
            self._lead += used * _SECONDS_PER_ARC
            yield used * _SECONDS_PER_ARC
        if tally[_CUT_SHORT] > _OUT_OF_REACH * (found := tally[_FOUND]):
            self._reach = min(2 * self._reach, 2 * arcs)
        starts, members, amounts = self._cycles
        live = self._generator.permutation(np.flatnonzero(amounts))
        self._cycles = _Cycles(
            starts_of(np.append(np.diff(starts)[live], np.diff(new.starts[: found + 1]))),
            np.append(members[positions_of(starts, live)], new.members[: new.starts[found]]),
            np.append(amounts[live], new.amounts[:found]),
        )
        yield _SECONDS_PER_COPY * len(members) + _SECONDS_PER_CALL

    @property
    def room(self) -> Floats:
        """About how much more load each tie could take."""
        market = self._market
        room: Floats = np.maximum(market[:, _SHARE] - market[:, _PRICE], 0.0) / market[:, _RATE]
        return room

    def rest(self, is_filled: bool) -> Rest:
        """What is left once the amounts are cut down to fit the ties, and perhaps raised to fill them."""
        starts, members, amounts = self._cycles
        if len(amounts):
            fits = self._sizes / np.maximum(self._loads(amounts), np.maximum(self._sizes, _LEAST_SIZE))
            amounts = amounts * np.minimum.reduceat(fits[members], starts[:-1])
        if is_filled:
            _fill(_Cycles(starts, members, amounts), self._sizes - self._loads(amounts))
        loads = self._loads(amounts)
        # A load is summed term by term, so it rounds by so many units.
        rounding = (
            _ROUNDING * self._sizes.sum() + 2.0**-51 * np.bincount(members, minlength=len(loads)) @ loads
        )
        return Rest(float(loads.sum() - 2 * amounts.sum() + rounding), self._signs * (self._sizes - loads))

    def _loads(self, amounts: Floats) -> Floats:
        starts, members, _ = self._cycles
        return sums_by(members, np.repeat(amounts, np.diff(starts)), len(self.edges))


@lean_kernel
def _fill(cycles: _Cycles, room: Floats) -> None:
    """Give each cycle in turn all the room that its ties have left."""
    starts, members, amounts = cycles
    for cycle in range(len(amounts)):
        more = math.inf
        for place in range(starts[cycle], starts[cycle + 1]):
            more = min(more, room[members[place]])
        if more > 0:
            amounts[cycle] += more
            for place in range(starts[cycle], starts[cycle + 1]):
                room[members[place]] -= more


@inlined
def _move(cycles: _Cycles, cycle: int, market: Floats) -> None:
    """Move an amount towards that at which its cycle costs 1, without passing it."""
    (starts, members, amounts), short, rate = cycles, 1.0, 0.0
    for place in range(starts[cycle], starts[cycle + 1]):
        short -= max(market[members[place], _PRICE], market[members[place], _FLOOR])
        rate += market[members[place], _RATE]
    change = max(short / rate, -amounts[cycle])
    if change != 0:
        amounts[cycle] += change
        for place in range(starts[cycle], starts[cycle + 1]):
            market[members[place], _PRICE] += change * market[members[place], _RATE]


@lean_kernel
def _balance(cycles: _Cycles, market: Floats) -> None:
    for _ in range(_SWEEPS):
        for cycle in range(len(cycles.amounts)):
            _move(cycles, cycle, market)
        for tie in range(len(market)):
            change = max(market[tie, _PRICE], market[tie, _FLOOR]) - market[tie, _SHARE]
            market[tie, _SHARE] += change
            market[tie, _PRICE] += change


@lean_kernel
def _separate(
    graph: _TieArcs, market: Floats, seeds: Integers, reach: int, paths: _Paths, new: _Cycles, tally: Integers
) -> int:
    """Search from one seed after another, for a slice. Returns the arcs that it looked at."""
    arcs = 0
    while arcs < _ARCS_IN_A_SLICE and tally[_SEARCHED] < len(seeds):
        seed, found = seeds[tally[_SEARCHED]], tally[_FOUND]
        tally[_SEARCHED] += 1
        if new.starts[found] + len(paths.marks) <= len(new.members):  # any cycle fits
            closing, used, is_short = _closing_tie(graph, market, seed, tally[_SEARCHED], reach, paths)
            arcs += used
            if closing >= 0:
                new.starts[found + 1] = _trace(graph, paths.marks, closing, new.members, new.starts[found])
                for _ in range(_FIRST_MOVES):
                    _move(new, found, market)
                tally[_FOUND] += 1
            elif is_short:
                tally[_CUT_SHORT] += 1
    return arcs


@lean_subroutine
def _closing_tie(
    graph: _TieArcs, market: Floats, seed: int, turn: int, reach: int, paths: _Paths
) -> tuple[int, int, bool]:
    """A tie that closes a cheap frustrated cycle in a tree of short paths, or -1.

    It comes with the arcs looked at, and whether the reach left any out.

    The parity of a spin is that of the negative ties above it, and only a leaf is ever moved. Its key counts
    loads and arcs as well as costs, so that roomy ties come first and hubs last.
    """
    (marks, lengths, keys, heap), closing, least, arcs, size = paths, -1, math.inf, 0, 2
    most, is_partial = _CHEAP - max(market[seed, _PRICE], market[seed, _FLOOR]), False
    for side in range(2):
        spin = heap[side] = graph.ends[2 * seed + side]
        marks[spin, _STAMP] = marks[spin, _ABOVE] = seed
        marks[spin, _PARITY], marks[spin, _DEPTH] = side * graph.is_negative[seed], side
        keys[side] = lengths[spin, _COST] = lengths[spin, _KEY] = 0.0
    while size and arcs < reach and closing < 0 and most > 0:
        key, spin = keys[0], heap[0]
        size = pop(keys, heap, size)
        if key > lengths[spin, _KEY]:
            continue
        first, last = graph.starts[spin], graph.starts[spin + 1]
        if last - first > reach // _SCANS:  # some of a hub's arcs, from a place that differs between searches
            first += max(turn * _SCATTER % (last - first) - reach // _SCANS // 2, 0)
            last, is_partial = min(last, first + reach // _SCANS), True
        for arc in range(first, last):
            other, tie, arcs = graph.others[arc], graph.ties[arc] >> 1, arcs + 1
            price, floor = market[tie, _PRICE], market[tie, _FLOOR]
            cost, far = lengths[spin, _COST] + max(price, floor), key + max(price + 1, floor)
            if cost >= most:
                continue
            parity, is_seen = marks[spin, _PARITY] ^ (graph.ties[arc] & 1), marks[other, _STAMP] == seed
            if is_seen and parity != marks[other, _PARITY] and cost + lengths[other, _COST] < most:
                if far + lengths[other, _KEY] < least:
                    least, closing = far + lengths[other, _KEY], tie
                continue
            far += _HUB_COST * (graph.starts[other + 1] - graph.starts[other]) / reach
            if closing < 0 and (not is_seen or far < lengths[other, _KEY]):
                marks[other, _STAMP], marks[other, _ABOVE] = seed, tie
                marks[other, _PARITY], marks[other, _DEPTH] = parity, marks[spin, _DEPTH] + 1
                lengths[other, _COST], lengths[other, _KEY] = cost, far
                size = push(keys, heap, size, far, other)
    return closing, arcs, is_partial or arcs >= reach


@lean_subroutine
def _trace(graph: _TieArcs, marks: Integers, tie: int, members: Integers, place: int) -> int:
    """Write the cycle that a tie closes in the tree from this place on, and return where it ends."""
    members[place], first, second = tie, graph.ends[2 * tie], graph.ends[2 * tie + 1]
    while first != second:
        if marks[first, _DEPTH] < marks[second, _DEPTH]:
            first, second = second, first
        tie, place = marks[first, _ABOVE], place + 1
        members[place], first = tie, first ^ graph.ends[2 * tie] ^ graph.ends[2 * tie + 1]
    return place + 1
