"""Choosing one side's design and table size.

Several designs run on small tables, the losers drop out, and the tables of the rest grow. Rounds
grow geometrically, so the last, which is sized to end with the time, takes most of it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from .designs import Design, Kind
from .orders import OrderSearch
from .passes import Cost
from .sides import Side
from .splits import LOWER
from .work import Work

MEMORY_SHARE = 0.45  #: For each side.
_FIRST_BITS, _MAX_BITS = 7, 28
_RACING_SHARE = 0.12  # of the time, for designs that may lose


@dataclass(frozen=True)
class Entry:
    """How one design did in one round."""

    design: Design
    bits: int
    loss: float  #: The upper bound, or minus the lower.
    cost: Cost
    passes: float  #: How many, in either direction, the round needed.

    def seconds(self, bits: int) -> float:
        """The nominal cost of one pass at another size."""
        return self.cost.seconds(bits - self.bits)


@dataclass
class Race:
    side: Side
    is_upper: bool
    kinds: Sequence[Kind]
    orders: OrderSearch
    memory: float
    max_bits: int
    horizon: float  #: The seconds that shares are taken from.
    time_left: Callable[[], float]  #: In nominal seconds.
    best: Entry | None = None
    is_exact: bool = False
    _spent: float = 0.0
    _variants: int = 0
    _gain: float = 0.3  # the share of the gap that doubling the tables closes

    def run(self) -> Work[None]:
        self.max_bits = min(self.max_bits, _MAX_BITS)
        bits, designs, gain = self._first_bits(), self._first_designs(), self._gain
        while not self.is_exact:
            entries = yield from self._round(designs, bits, gain)
            if not entries:  # too large for the memory
                self.max_bits = bits = bits - 1
                if bits <= (self.best.bits if self.best else 0):
                    return
                designs = iter([self.best.design]) if self.best else self._first_designs()
                continue
            best = self._rank(entries)
            fitting = self._largest_fitting(best.cost, best.passes, bits)
            step = fitting - bits if fitting - bits < 5 else 2 + (fitting - bits > 8)
            larger = min(bits + step, self.max_bits)
            is_racing = self._spent + 2 * best.passes * best.seconds(larger) < _RACING_SHARE * self.horizon
            if larger == bits and not (is_racing and self._variants < 12 + 2 * bits):
                return
            close = (0.5 if bits < 10 else 0.2) * self._gap(best.loss)
            rivals = [entry.design for entry in entries[1:3] if is_racing and entry.loss - best.loss <= close]
            designs = self._next_designs(
                best.design, [best.design, *rivals] if larger > bits else [], is_racing
            )
            bits, gain = larger, self._gain * (0.1 if larger == fitting else 1)

    def _first_bits(self) -> int:
        sizes = self.side.model.cardinalities
        bits, guess = _FIRST_BITS - 1 + int(math.log2(sizes.max())), Cost.on_a_grid(len(sizes))
        if guess.seconds(bits) > max(0.05, self.horizon / 12):  # there is time for one round only
            bits, self.side.max_passes = (
                max(4, self._largest_fitting(guess, 3.7, 0)),
                2 if self.is_upper else 1,
            )
        return min(bits, self.max_bits)

    def _round(self, designs: Iterable[Design], bits: int, gain: float) -> Work[list[Entry]]:
        entries, side = [], self.side
        for design in designs:
            passes = yield from design.build(side.model.tables, bits, self.memory)
            if passes is None:
                continue
            if not self.is_upper and self.best is None and 3 * passes.cost.seconds() > self.time_left():
                side.found.lower = max(
                    side.found.lower, (yield from passes.forward(LOWER))
                )  # no time for a guide
            loss, needed = yield from (side.upper_round if self.is_upper else side.lower_round)(
                design, passes, gain
            )
            entries.append(
                Entry(design, bits, loss, passes.cost, needed * (1.4 if len(passes.segments) > 1 else 1))
            )
            self.is_exact = passes.is_exact
            self._spent += needed * passes.cost.seconds()
            del passes  # before the next are allocated
            if self.is_exact or self._spent > _RACING_SHARE * self.horizon:
                break
        return entries

    def _rank(self, entries: list[Entry]) -> Entry:
        entries.sort(key=lambda entry: entry.loss)
        leader, previous = entries[0], self.best
        if previous is not None and leader.bits == previous.bits and previous.loss <= leader.loss:
            return previous
        gap = self._gap(leader.loss)
        if previous is not None and leader.bits > previous.bits and math.isfinite(previous.loss + gap):
            gained = (previous.loss - leader.loss) / (leader.bits - previous.bits) / max(gap, 1e-12)
            self._gain = min(0.3, max(0.03, gained))
        self.best = leader
        return leader

    def _first_designs(self) -> Iterator[Design]:
        """The likeliest winner comes first, since a large model has time for no other."""
        kinds = [Kind.BUCKETS if kind is Kind.WEIGHTED and not self.is_upper else kind for kind in self.kinds]
        pairs = [(kind, kind is not Kind.PEEL) for kind in kinds]
        pairs += [(kind, kind is Kind.PEEL) for kind in kinds if len(kinds) < 3 or kind is not Kind.BUCKETS]
        if not self.orders.is_like_a_lattice:
            pairs.sort(key=lambda pair: (pair[0] is Kind.PEEL, not pair[1], pair[0] is Kind.MIXED))
        for kind, greedy in pairs:
            if (order := self.orders.for_approximation(greedy, 0)) is not None:
                yield Design(kind, order, greedy)

    def _next_designs(self, leader: Design, kept: list[Design], is_racing: bool) -> Iterator[Design]:
        yield from kept
        for _ in range(2 * is_racing):
            self._variants += 1
            if (order := self.orders.for_approximation(leader.greedy, self._variants)) is not None:
                yield replace(leader, order=order)

    def _gap(self, loss: float) -> float:
        """How far a bound of this side may be from log Z."""
        seen = self.side.seen
        width = loss - seen.lower if self.is_upper else seen.upper + loss
        if (guess := seen.sampled or seen.propagated) is None:
            return width
        middle = min(max(guess.log_z, seen.lower), seen.upper)
        return max(loss - middle if self.is_upper else middle + loss, min(width / 4, 1.0))

    def _largest_fitting(self, cost: Cost, passes: float, bits: int) -> int:
        """The most bits at which so many passes end in time, given their cost at `bits`."""
        seconds, more = 0.95 * self.time_left(), 0
        while more < _MAX_BITS and passes * cost.seconds(more + 1) < seconds:
            more += 1
        return bits + more
