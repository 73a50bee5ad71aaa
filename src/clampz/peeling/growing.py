"""What the engines of bounded elimination share: rounds on tables that grow from step to step."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from .._arrays import Floats
from ..core.budget import Budget
from ..core.engine import GROWTH, USUAL_PRIOR, Engine, Goal, Offer, Step
from ..core.ledger import Ledger
from ..core.slices import Work, with_seconds
from ..elimination.bounded.passes import Passes
from ..elimination.bounded.reparametrisation import reparametrised, reparametrising_seconds
from ..elimination.bounded.scheme import Kind, Scheme
from ..elimination.bounded.split_plan import BYTES_PER_STEP
from ..elimination.shared_orders import Orders
from ..elimination.sharing import PART
from ..models import Tables
from ..simplify.problem import Problem
from .widths import Widths

MEMORY_SHARE = 0.45  #: A round takes at most this share of the memory, so that the two sides can run at once.
_STEPS_PER_VARIABLE = 2.8  # A program for a grid has about so many steps for each variable.
_SECONDS_TO_PLAN = 1.3e-6  # Planning takes this long for each variable, with the memory that it touches.
_SECONDS_PER_ENTRY = 2e-8  # It takes this much more for each entry of the model's tables.
_SECONDS_TO_START = 1e-3  # Starting takes this long, whatever the model.
_BYTES_PER_ENTRY = 16  # A round holds two copies of the model's own tables, and two more to go backwards.
_WORTH_A_ROUND = 1.4  # Tables that grow by less than this factor would hardly move a bound.
_BYTES_AT_FIRST = 3  # Before anything is planned, each entry of a bucket is taken to need so many.
_LEAST_BYTES = 5e7  # A step asks for so many at least, since a small program's size is hard to foresee.
_MISJUDGED = 1.2  # A program that costs this many times more or less than was meant is planned again...
_CHEAP_PLANNING = 0.08  # ...if planning takes at most this share of the step.
_LEADING_PROMISE = 0.25  # Larger tables gain in fits and starts, so one poor round must not end a lead.


class Leader(NamedTuple):
    """The scheme behind the best upper bound of bounded elimination."""

    upper: float
    scheme: Scheme
    widths: Widths  #: A copy, which tells what other sizes would cost.
    is_at_limit: bool  #: Whether its tables can grow no more.


class UpperBeliefs(NamedTuple):
    """Those of the best upper bound that had a backward pass. They cover every mode."""

    upper: float
    values: Floats


def upper_beliefs(ledger: Ledger) -> Floats | None:
    known = ledger.note(UpperBeliefs)
    return None if known is None else known.values


class Growing(Engine[Problem]):
    """Each step plans a program that fills its time, and runs one round on it."""

    goals: ClassVar[tuple[Goal, ...]]
    goes_backwards: ClassVar[bool] = True
    needed: float  #: The cost of a round, in forward passes.
    widths: Widths
    _seconds = 0.0  # of the last step
    _planning = 0.0  # the seconds that the last program took to plan
    rounds = 0  #: That have ended.
    _bits = 0.0  # of the last round that ended
    _most_memory = 0.0
    _least_memory = _LEAST_BYTES
    _has_ended = False
    _propagated: Tables | None = None

    @abstractmethod
    def kind(self, orders: Orders) -> Kind | None:
        """None if the engine does not apply."""

    @abstractmethod
    def tables(self) -> Work[Tables]: ...

    @abstractmethod
    def round(self, scheme: Scheme, passes: Passes, offer: Offer, budget: Budget) -> Step: ...

    def prior(self, orders: Orders) -> float:
        return USUAL_PRIOR

    def promise(self, orders: Orders) -> float:
        lower, upper = self.ledger.bounds_by.get(self.name, (-math.inf, math.inf))
        leads = -math.inf < lower == self.ledger.lower or math.inf > upper == self.ledger.upper
        return _LEADING_PROMISE * leads

    def scheme(self, kind: Kind, orders: Orders, seconds: float) -> Scheme:
        """Peeling needs the straight front of a sweep. The other kinds gain most from narrow buckets."""
        return Scheme(kind, orders.search.sweep if kind is Kind.PEEL else orders.greedy(seconds))

    @property
    def passes_left(self) -> int:
        return self.query.max_iterations - self.ledger.iterations

    @property
    def setup_seconds(self) -> float:
        traits = self.problem.traits
        planning = (
            self._planning or _SECONDS_TO_PLAN * traits.grid_count + _SECONDS_PER_ENTRY * traits.entries
        )
        return (
            _SECONDS_TO_START
            + planning
            + reparametrising_seconds(traits.entries, traits.links) * (self._propagated is None)
        )

    @property
    def _fixed_bytes(self) -> float:
        traits = self.problem.traits
        tables = _BYTES_PER_ENTRY * traits.entries * (2 if self.goes_backwards else 1)
        return _STEPS_PER_VARIABLE * BYTES_PER_STEP * traits.grid_count + tables

    def _seconds_at(self, bits: float) -> float:
        return self.setup_seconds + self.needed * self.widths.seconds(bits)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        orders = self.ledger.note(Orders)
        if orders is None or self._has_ended or (kind := self.kind(orders)) is None:
            return
        if not self._most_memory:
            self.widths = Widths(self.problem, kind, budget, is_plain=not self.goes_backwards)
            self._most_memory = max(MEMORY_SHARE * budget.memory, min(2 * self._fixed_bytes, budget.memory))
            # A random graph's program has up to twice the steps of a lattice's.
            self._least_memory = max(_LEAST_BYTES, min(2 * self._fixed_bytes, MEMORY_SHARE * budget.memory))
        if self.passes_left <= 0:
            self.limit = "iterations"
        elif self._seconds and self.is_at_limit and not self.repeats:
            self.limit = "max_width" if self._top == math.log2(budget.max_entries) else "memory"
        else:
            offer, bits = self._later_offer() if self._seconds else self._first_offer()
            yield offer._replace(
                threads=max(1, min(budget.threads // 2, int(2**bits / PART))),
                memory=max(offer.memory, min(self._least_memory, self._most_memory)),
                promise=self.promise(orders),
                prior=self.prior(orders),
                most_memory=self._most_memory,
                is_whole=not self.goes_backwards,
                is_input=Goal.UPPER in self.goals and self.wants_envelope,
            )

    def _first_offer(self) -> tuple[Offer, float]:
        """Its cost is only a guess, so it is never stretched."""
        bits, kept = self.widths.first, self.problem.traits.count if self.goes_backwards else 1
        memory = max(
            min(self._fixed_bytes + _BYTES_AT_FIRST * kept * 2**bits, self._most_memory), self._fixed_bytes
        )
        seconds, shortest = self._seconds_at(bits), self._seconds_at(self.widths.fewest)
        return Offer(self.goals, seconds, memory, shortest=shortest, longest=seconds), bits

    def _later_offer(self) -> tuple[Offer, float]:
        widths, top = self.widths, self._top
        least = min(self._bits + math.log2(_WORTH_A_ROUND), top)
        usual = widths.bits_within((GROWTH * self._seconds - self.setup_seconds) / self.needed, math.inf)
        bits = min(max(usual, least), top)
        memory = min(self._fixed_bytes + 2 * widths.table_bytes(bits), self._most_memory)
        if self.is_at_limit:
            return Offer(self.goals, GROWTH * self._seconds, memory, shortest=self._seconds), bits
        shortest, longest = self._seconds_at(least), self._seconds_at(top)
        return Offer(self.goals, self._seconds_at(bits), memory, shortest=shortest, longest=longest), bits

    @property
    def _top(self) -> float:
        """The most bits that fit the limits."""
        return self.widths.bits_within(math.inf, self._most_memory - self._fixed_bytes)

    @property
    def repeats(self) -> bool:
        """Whether it has a use for another round on tables that can grow no more."""
        return False

    @property
    def is_at_limit(self) -> bool:
        """Whether the tables can grow no more."""
        least = min(self._bits + math.log2(_WORTH_A_ROUND), self.widths.most)
        return self._has_ended or self._top < max(least, self._bits + 0.01)

    @property
    def wants_envelope(self) -> bool:
        return self.query.task == "draw" or self.query.risk > 0

    def work(self, offer: Offer, budget: Budget) -> Step:
        orders = self.ledger.note(Orders)
        assert orders is not None
        kind, tables = self.kind(orders), (yield from self.tables())
        assert kind is not None
        scheme, is_repeat = self.scheme(kind, orders, offer.seconds), bool(self._seconds) and self.is_at_limit
        if (passes := (yield from self._fitted(scheme, tables, orders, offer.seconds, budget))) is None:
            if budget.memory >= int(self._most_memory):
                self._has_ended, self.limit = True, "memory"
            return
        if self.goes_backwards:  # such a round is of use even if it is dropped
            self._reach(passes, offer.seconds * is_repeat)
        yield from self.round(scheme, passes, offer, budget)
        self._reach(passes, offer.seconds * is_repeat)  # The round has shown how many passes it needs.
        self.widths.learn_slacks(passes)
        self.rounds += 1

    def _reach(self, passes: Passes, seconds: float) -> None:
        self._seconds = seconds or self.setup_seconds + self.needed * passes.cost.seconds()
        self._bits, self._has_ended = self.widths.bits, passes.is_exact

    def _fitted(
        self, scheme: Scheme, tables: Tables, orders: Orders, seconds: float, budget: Budget
    ) -> Work[Passes | None]:
        """The largest program that fits the step, or None if the memory allows none larger than the last."""
        widths, may_replan = self.widths, True
        each, room = (
            (seconds - self.setup_seconds) / self.needed * (1 + 1e-6),
            budget.memory - self._fixed_bytes,
        )
        bits, least = (
            widths.bits_within(each, room),
            max(self._bits + math.log2(_WORTH_A_ROUND), widths.fewest),
        )
        while True:
            spread = widths.spread(bits, orders.search.graph)
            passes, planning = yield from with_seconds(self._built(scheme, tables, spread, budget))
            if passes is None:
                self._least_memory = GROWTH * budget.memory
                if (bits := bits - 1) < least:
                    return None
                if budget.memory >= int(self._most_memory):
                    widths.most = bits
                may_replan = False
                continue
            widths.learn_cost(passes, spread)
            self._planning = planning
            may_replan &= planning < _CHEAP_PLANNING * seconds
            better = widths.bits_within(each, room)
            if not may_replan or passes.is_exact or abs(better - widths.bits) < math.log2(_MISJUDGED):
                return passes
            bits, may_replan, passes = better, False, None

    def _built(
        self, scheme: Scheme, tables: Tables, bits: float | Floats, budget: Budget
    ) -> Work[Passes | None]:
        if self.goes_backwards:
            passes = yield from scheme.build(tables, bits, budget.memory, self.needed > 9)
        else:
            planned = yield from scheme.plan_forwards(tables, bits, budget.memory)
            passes = None if planned is None else Passes.unguided(tables, *planned)
        if passes is not None:
            passes.budget = budget
        return passes

    def propagated_tables(self) -> Work[Tables]:
        if (tables := self._propagated) is None:
            tables = self._propagated = yield from reparametrised(self.problem.model.tables)
            self.bytes_held = tables.values.nbytes
        return tables

    def release(self) -> None:
        super().release()
        self._propagated = None
