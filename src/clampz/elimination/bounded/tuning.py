"""Choosing one side's scheme and table size.

Several schemes run on small tables, the losers drop out, and the tables of the rest grow. Rounds
grow geometrically, so the last, which is sized to end with the time, takes most of it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...core.slices import Work
from ...models import IsingModel
from ..orders import OrderSearch
from .passes import Cost
from .scheme import Kind, Scheme
from .sides import Side

MEMORY_SHARE = 0.45  #: For each side.
_FIRST_BITS, _MAX_BITS = 7, 28  # smaller tables cost no less, and larger ones take 2 GB each
_COMPARING_SHARE = 0.12  # of the time, for schemes that may lose
_CHEAP_SHARE, _MODES_SHARE = 0.01, 0.04  # of the time: for an unguided lower pass, and to seek a missed mode
_TIME_USED = 0.95  # a round that does not end gives little, so the last is sized to end just early
_PASS_MARGIN, _MOST_EXTRA_PASSES = 1.4, 4  # larger tables need a few more passes than the last round did
# After three passes, a peeled upper bound gains more from larger tables than from further passes.
_PEELING_PASSES, _PEELING_HASTE = (
    6.0,
    0.75,
)  # their cost; and the least share of the last round's to allow for
_LAST_LEAP, _FAR = (
    5,
    8,
)  # bits short of the final size: go there at once; or else go on by 2, or when far by 3
_LEAST_GAIN, _MOST_GAIN = 0.03, 0.3  # the share of the gap that doubling the tables is taken to close
_LAST_ROUND_GAIN = 0.1  # of that, since time that the last round saves buys nothing
_MANY_PASSES = 9  # over which keeping every table repays its fresh memory
_SMALL_BITS = 10  # up to about here, the ranking of schemes can still change with size
_CLOSE_WHEN_SMALL, _CLOSE = 0.5, 0.2  # of the gap, within which a scheme stays a rival
_SETTLED_GAP = 1.0  # nats; below it a lucky order does not stay ahead on larger tables
_LEAST_SIDE = 0.25  # of a narrow gap, which either side is assumed to hold
_MOST_FAILURES = 2  # rounds of new orders that gain nothing on the largest tables, before clamping takes over
_VARIANTS, _SWEEPS_AT_ONCE = 12, 3  # orders tried in all, besides two for each bit; and in one round


@dataclass(frozen=True)
class Trial:
    """How one scheme did in one round."""

    scheme: Scheme
    bits: int
    loss: float  #: The upper bound, or minus the lower.
    cost: Cost
    passes: float  #: How many the round needed. Recomputing and fresh memory add to that.
    is_binary: bool = False

    def seconds(self, bits: int) -> float:
        """The nominal cost of one pass at another size."""
        new, old = (int(self.scheme.shift_bits(each)) for each in (bits, self.bits))
        return self.cost.seconds(bits - self.bits, new - old)

    def largest_within(self, seconds: float, passes: float, most: int, fewest: int = 1) -> int:
        """The most bits, within these limits, at which so many passes take at most `seconds`."""
        bits = most
        while bits > fewest and passes * self.seconds(bits) > seconds:
            bits -= 1
        return bits


@dataclass
class Tuner:
    """Runs one side's rounds, and chooses the schemes and the size of each."""

    side: Side
    is_upper: bool
    kinds: Sequence[Kind]
    orders: OrderSearch
    memory: float
    max_bits: int
    horizon: float  #: The seconds that shares are taken from.
    time_left: Callable[[], float]  #: In nominal seconds.
    best: Trial | None = None
    is_exact: bool = False
    bits: int = 0  #: Of the round in progress...
    bytes_held: int = 0  #: ...and what its tables take.
    _spent: float = 0.0
    _variants: int = 0
    _failures: int = 0
    _gain: float = _MOST_GAIN

    def run(self) -> Work[None]:
        """Go on until a program is exact, or the tables can grow no more."""
        self.max_bits = min(self.max_bits, _MAX_BITS)
        bits = min(self.max_bits, _FIRST_BITS - 1 + int(math.log2(self.side.model.cardinalities.max())))
        schemes, gain = self._first_schemes(), self._gain
        while not self.is_exact:
            trials = yield from self._round(schemes, bits, gain)
            if not trials:  # too large for the memory
                self.max_bits = bits = bits - 1
                if bits <= (self.best.bits if self.best else 0):
                    return
                schemes = iter([self.best.scheme]) if self.best else self._first_schemes()
            elif (following := self._next_round(trials, bits)) is not None:
                schemes, bits, gain = following
            else:
                return

    def _next_round(self, trials: list[Trial], bits: int) -> tuple[Iterator[Scheme], int, float] | None:
        """The schemes, the size and the expected gain of the next round, if one is worth running."""
        best, allowance = self._rank(trials), _COMPARING_SHARE * self.horizon
        passes = min(_PASS_MARGIN * best.passes + 1, best.passes + _MOST_EXTRA_PASSES)
        if self.is_upper and best.scheme.kind is Kind.PEEL:
            passes = min(passes, max(_PEELING_PASSES, _PEELING_HASTE * best.passes))
        final = best.largest_within(_TIME_USED * self.time_left(), passes, bits + _MAX_BITS, bits)
        step = final - bits if final - bits < _LAST_LEAP else 2 + (final - bits > _FAR)
        larger = min(bits + step, self.max_bits)
        compares = self._spent + _SWEEPS_AT_ONCE * best.passes * best.seconds(larger) < allowance
        compares &= larger == bits or self._gap(best.loss) > _SETTLED_GAP
        compares &= bits < self.max_bits or self._failures < _MOST_FAILURES
        if larger == bits and not (compares and self._variants < _VARIANTS + 2 * bits):
            if bits == self.max_bits or best.passes * best.seconds(bits) > self.time_left():
                return None
            compares = True  # too little time for larger tables, but enough for another order
        rivals = self._rivals(trials, best) if self._spent < allowance else []
        leader = best.scheme if self.is_upper or compares else self._following_upper(best.scheme)
        schemes = self._next_schemes(leader, [leader, *rivals] if larger > bits else [], compares)
        return schemes, larger, self._gain * (_LAST_ROUND_GAIN if larger == final else 1)

    def _round(self, schemes: Iterable[Scheme], bits: int, gain: float) -> Work[list[Trial]]:
        trials, side, is_first = [], self.side, self.best is None
        self.bits = bits
        keep_all = self.best is None or self.best.passes > _MANY_PASSES
        for scheme in schemes:
            passes = yield from scheme.build(side.model.tables, bits, self.memory, keep_all)
            if passes is None:
                continue
            self.bytes_held = passes.bytes
            is_cheap = is_first or passes.cost.seconds() < _CHEAP_SHARE * self.horizon
            if not self.is_upper and is_cheap and not passes.is_exact:
                yield from side.raise_lower(passes, gain, 1)  # with no guide, it favours no mode
                passes.is_fresh = True
            tighten = side.upper_round if self.is_upper else side.lower_round
            loss, needed = yield from tighten(scheme, passes, gain)
            trials.append(Trial(scheme, bits, loss, passes.cost, needed, side.model.cardinalities.max() == 2))
            self.is_exact = passes.is_exact
            self._spent += passes.spent
            if not self.is_upper and not self.is_exact and len(trials) == 1:
                yield from side.look_for_missed_mode(passes, _MODES_SHARE * self.horizon)
            del passes  # before the next are allocated
            self.bytes_held = 0
            # Rivals that were admitted may overrun the share by half.
            if self.is_exact or self._spent > (1 + (not is_first) / 2) * _COMPARING_SHARE * self.horizon:
                break
        return trials

    def _rank(self, trials: list[Trial]) -> Trial:
        trials.sort(key=lambda trial: trial.loss)
        leader, previous = trials[0], self.best
        if previous is not None and leader.bits == previous.bits and previous.loss <= leader.loss:
            self._failures += 1
            return previous
        gap = self._gap(leader.loss)
        if (
            previous is not None
            and leader.bits > previous.bits
            and math.isfinite(previous.loss + gap)
            and gap > 0
        ):
            gained = (previous.loss - leader.loss) / (leader.bits - previous.bits) / gap
            self._gain = min(_MOST_GAIN, max(_LEAST_GAIN, gained))
        self.best = leader
        return leader

    def _rivals(self, trials: list[Trial], best: Trial) -> list[Scheme]:
        """Those close behind, and on a lattice the best that peels, since peeling gains most from size."""
        close = (_CLOSE_WHEN_SMALL if best.bits < _SMALL_BITS else _CLOSE) * self._gap(best.loss)
        rivals = [trial.scheme for trial in trials[1:][:2] if trial.loss - best.loss <= close]
        if self.orders.is_like_a_lattice and best.bits <= _SMALL_BITS:
            rivals[:0] = [trial.scheme for trial in trials if trial.scheme.kind is Kind.PEEL][:1]
        return [scheme for scheme in dict.fromkeys(rivals) if scheme is not best.scheme]

    def _following_upper(self, own: Scheme) -> Scheme:
        """On a lattice the same places are hard for both sides, so the upper side's order serves both."""
        other = self.side.seen.scheme
        return other if other is not None and other.kind is Kind.PEEL else own

    def _first_schemes(self) -> Iterator[Scheme]:
        """The likeliest winner comes first, since a large model has time for no other."""
        kinds = [Kind.BUCKETS if kind is Kind.WEIGHTED and not self.is_upper else kind for kind in self.kinds]
        has_choice = len(kinds) > 2
        pairs = [(kind, kind is not Kind.PEEL) for kind in kinds]
        pairs += [(kind, kind is Kind.PEEL) for kind in kinds if not has_choice or kind is not Kind.BUCKETS]
        if not self.orders.is_like_a_lattice:
            pairs.sort(key=lambda pair: (pair[0] is Kind.PEEL, not pair[1], pair[0] is Kind.MIXED))
        elif has_choice and not self.is_upper:
            pairs = pairs[:1]
        elif has_choice:  # each kind on its usual order; weights never win on a lattice of spins
            pairs = pairs[: len(kinds) - isinstance(self.side.model, IsingModel)]
        for kind, greedy in pairs:
            if (order := self.orders.for_approximation(greedy, 0)) is not None:
                yield Scheme(kind, order, greedy)

    def _next_schemes(self, leader: Scheme, kept: list[Scheme], compares: bool) -> Iterator[Scheme]:
        yield from kept
        if not compares:
            return
        other = self.side.seen.scheme
        if not self.is_upper and other is not None and other.kind is not Kind.WEIGHTED:
            # What suits the upper side usually suits the lower, whose rounds cost more.
            yield from [other] if all(other is not each for each in [leader, *kept]) else []
            return
        for _ in range(_SWEEPS_AT_ONCE - leader.greedy):  # a greedy order costs more to make
            self._variants += 1
            if (order := self.orders.for_approximation(leader.greedy, self._variants)) is not None:
                yield replace(leader, order=order)

    def _gap(self, loss: float) -> float:
        """How far a bound of this side may be from log Z. The estimate is trusted only so far."""
        seen = self.side.seen
        width = loss - seen.lower if self.is_upper else seen.upper + loss
        if (guess := seen.sampled or seen.propagated) is None:
            return width
        middle = min(max(guess.log_z, seen.lower), seen.upper)
        return max(loss - middle if self.is_upper else middle + loss, min(_LEAST_SIDE * width, _SETTLED_GAP))
