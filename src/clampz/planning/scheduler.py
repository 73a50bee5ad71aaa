"""Giving each free thread to the step that promises most. This is where the limits are enforced.

Each problem first gets its portfolio's opening and presolve, in order. After that the engines of all the
problems and their parts compete, at the rates that `accounts` gives them. A step runs in short slices, and is
paused between two of them whenever a better one wants its threads.

Early in a run, slices are collected in the order of starting and rates are nominal, so the same seed gives
the same answer. Later they are collected as they end, and rates are corrected by the measured speeds.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..core.answer import Answer
from ..core.blas import one_blas_thread
from ..core.budget import Budget, Lease
from ..core.costs import INSTANT, SPARE_MEMORY, speedup
from ..core.engine import Offer, Query, Reducer
from ..core.heap import return_freed_pages
from ..simplify.problem import Problem
from . import workers
from .accounts import Account, Job, Pace
from .deadline import fair_threads, fitted
from .subproblems import Subproblem
from .workers import Slice

_OPENING_SHARE = 0.5  # A step of the opening that would take more of the time left is passed over.
_PRESOLVE_SHARE = 0.1  # One that can have any length gets at most this share.
_REPEATABLE_SHARE = 0.1  # A run is repeatable for this share of its time limit, at the price of idle threads.
_SHORTEST_SLICE = 0.002  # Starting a slice costs about a tenth of this.
_LONGEST_SLICE = 0.06  # A better step waits no longer than this for its threads.
_SLICE_SHARE = 0.03  # Between the two, a slice is this share of the work so far.
_INPUT_SHARE = 0.55  # A step that others build on is planned to end by this share of the time limit.
_JUDGED_AFTER = 0.15  # The pace of a step is trusted once it has done this share of its work.
_HOPELESS = 1.2  # It is given up if it then needs this many times the time that is left.
_URGENT = 0.5  # One that needs this share of it may be lost by a pause...
_URGENCY = 10.0  # ...so its rate counts so many times.
_FREED_PER_NUMBER = (
    50  # Work on a model leaves up to so many freed bytes in the heap for each of its numbers.
)
_FREED_SHARE = 0.2  # They are returned before each large step, if they may pass this share of the limit.
_EVICTING = 1.5  # A step takes the memory of an engine whose rate is so many times lower.


class _Bid(NamedTuple):
    """A step that has begun, or an offer that fits the limits."""

    rate: float
    weight: float
    subproblem: Subproblem
    account: Account
    offer: Offer


class _Room(NamedTuple):
    """The bytes that a step may count on, and those that no other holds."""

    taken: float
    free: float


def solved(problem: Problem, query: Query, budget: Budget) -> Answer:
    root = Subproblem(problem, query, budget)
    for _ in Scheduler([root], budget).run():
        pass
    return root.answer()


class Scheduler:
    def __init__(self, roots: Sequence[Subproblem], budget: Budget, is_nested: bool = False) -> None:
        self._is_nested = is_nested  # within another's step, which needs a pause after every slice
        self._roots, self._budget, self._workers = roots, budget, workers.new_workers()
        self._pace = Pace()  # of all the engines
        self._repeatable_seconds = _REPEATABLE_SHARE * (budget.deadline - budget.began)
        self._is_serial = budget.threads == 1 or roots[0].query.portfolio.is_serial
        stored = sum(root.problem.traits.stored for root in roots)
        self._is_tight = _FREED_PER_NUMBER * stored > max(SPARE_MEMORY, _FREED_SHARE * budget.memory)
        self._changed: set[Subproblem] = set()  # whose offers are out of date
        self._stale: set[Subproblem] = set()  # whose offers stand, but not their rates
        self._bids: dict[Subproblem, list[_Bid]] = {}

    @property
    def spent(self) -> float:
        """Nominal seconds so far."""
        return self._pace.nominal

    def run(self) -> Iterator[None]:
        """Work until no step is wanted or fits, pausing whenever the bounds may have changed."""
        try:
            for root in self._roots:
                yield from self._open(root)
            if not any(each.accounts for each in self._subproblems()):
                return
            with one_blas_thread():
                while (piece := self._next_slice()) is not None:
                    yield from self._settle(piece)
        finally:
            for subproblem in self._subproblems():
                self._retire(subproblem.accounts, at_once=True)
            while self._workers:  # after an error; they stop at once
                self._workers.collect(False)

    def _subproblems(self) -> Iterator[Subproblem]:
        return (each for root in self._roots for each in root.family())

    def _open(self, subproblem: Subproblem) -> Iterator[None]:
        portfolio, budget = subproblem.query.portfolio, self._budget
        for account in subproblem.open_accounts((*portfolio.opening, *portfolio.presolve)):
            for offer in account.engine.offers(replace(subproblem.budget, deadline=math.inf, lease=None)):
                left = budget.remaining * speedup(offer.threads) / self._slowness(account)
                seconds = max(min(offer.seconds, _PRESOLVE_SHARE * left), min(offer.seconds, offer.shortest))
                if seconds <= max(INSTANT, _OPENING_SHARE * left) and offer.memory <= budget.memory:
                    self._begin(subproblem, account, offer._replace(seconds=seconds), budget.memory)
                    while account.job is not None:
                        piece = self._slice(subproblem, account, offer.threads)
                        yield from self._settle(self._workers.run(piece))
                    break
            if subproblem.is_solved or subproblem.parts:
                return
        subproblem.accounts = list(subproblem.open_accounts(portfolio.engines))
        self._changed.add(subproblem)

    def _next_slice(self) -> Slice | None:
        """Start the best steps on the free threads, and wait for a slice. None when the work is over."""
        bids = [] if self._budget.expired else self._ranked_bids()
        running = {bid.account for bid in bids if bid.account.is_running}
        free, spare = self._budget.threads, self._budget.threads - len(self._workers)
        for bid in bids:
            account, threads = bid.account, min(bid.offer.threads, free)
            if not account.is_running:
                if threads < 1 or spare < 1 or (account.job is None and not self._admit(bid, bids)):
                    continue
                # A running step cannot give up its last thread, so a better one may have to start on fewer.
                piece = self._slice(bid.subproblem, account, min(threads, spare))
                if self._is_serial or (not self._workers and bid.offer.seconds < _SHORTEST_SLICE):
                    return self._workers.run(piece)
                self._workers.start(piece)
                spare -= 1
            elif not self._is_repeatable and account.job is not None and account.job.budget.lease is not None:
                account.job.budget.lease.threads = max(1, min(threads, spare + 1))
            free -= max(threads, account in running)
        return self._workers.collect(self._is_repeatable) if self._workers else None

    @property
    def _is_repeatable(self) -> bool:
        return self._budget.elapsed < self._repeatable_seconds

    def _slowness(self, account: Account) -> float:
        return account.pace.slowness(self._pace.slowness(1.0))

    def _ranked_bids(self) -> list[_Bid]:
        for subproblem in self._changed:
            subproblem.review()
        for subproblem in self._changed | self._stale:
            for each in subproblem.family() if not subproblem.standings else (subproblem,):
                self._bids[each] = self._bids_of(each) if subproblem.standings else self._closed(each)
        self._changed.clear()
        self._stale.clear()
        bids = [bid for each in self._subproblems() for bid in self._bids.get(each, ())]
        if self._roots[0].query.portfolio.is_serial:
            bids = [bid for bid in bids if bid.account.job is not None] or bids
        return sorted(bids, key=lambda bid: -bid.rate)

    def _closed(self, subproblem: Subproblem) -> list[_Bid]:
        self._retire(subproblem.accounts)
        subproblem.accounts = []
        return []

    def _bids_of(self, subproblem: Subproblem) -> list[_Bid]:
        bids, is_repeatable = [], self._is_repeatable
        for account in subproblem.accounts:
            if (job := account.job) is not None and not subproblem.wants(job.offer.goals):
                self._retire([account])
                continue
            if job is not None and self._is_late(account, job):
                self._retire([account])  # a shorter step may still fit
                if (job := account.job) is not None:
                    continue
            offer = job.offer if job else self._first_that_fits(subproblem, account)
            if offer is None and account.engine.bytes_held and not account.offers:
                account.engine.release()
            if offer is not None:
                rate, weight = account.rates(offer, subproblem.standings)
                rate /= 1.0 if is_repeatable else self._slowness(account)
                rate *= _URGENCY if job and self._time_needed(account, job) > _URGENT else 1.0
                bids.append(_Bid(rate, weight, subproblem, account, offer))
        return bids

    def _first_that_fits(self, subproblem: Subproblem, account: Account) -> Offer | None:
        for offer in account.offers:
            if offer.memory > subproblem.memory_left:
                subproblem.refusals.add("memory")
            elif fitted(offer, math.inf, self._work_left(account, offer.threads)) is None:
                subproblem.refusals.add("time")
            else:
                return offer
        return None

    def _work_left(self, account: Account, threads: float, end: float = 1.0) -> float:
        """The nominal seconds that so many threads can do for the engine, up to this share of the limit."""
        budget = self._budget
        seconds = budget.remaining - (0.0 if end == 1 else (1 - end) * (budget.deadline - budget.began))
        return seconds * min(threads, speedup(min(threads, budget.threads))) / self._slowness(account)

    def _time_needed(self, account: Account, job: Job) -> float:
        """The share of the time left that a step needs, if it is lost unless it ends."""
        offer = job.offer
        return (offer.seconds - job.pace.nominal) / self._work_within_reach(account, job) * offer.is_whole

    def _work_within_reach(self, account: Account, job: Job) -> float:
        """The nominal seconds that a step can still do. Its own pace counts more the further it has come."""
        slowness = job.pace.slowness(self._slowness(account), _JUDGED_AFTER * job.offer.seconds)
        return max(self._budget.remaining, INSTANT) * speedup(job.offer.threads) / slowness

    def _is_late(self, account: Account, job: Job) -> bool:
        """It is judged between slices, when all its work so far is known, unless it can shorten itself."""
        is_judged = not account.is_running and job.pace.nominal > _JUDGED_AFTER * job.offer.seconds
        return is_judged and job.offer.shortest == math.inf and self._time_needed(account, job) > _HOPELESS

    def _admit(self, bid: _Bid, bids: list[_Bid]) -> bool:
        """Begin a step at the length that suits the time left, if there is memory for it."""
        account, budget = bid.account, self._budget
        rivals = [bid, *(each for each in bids if each is not bid)]
        weights = [max(bid.weight, self._weight_as_leader(bid)), *(each.weight for each in rivals[1:])]
        caps = [budget.threads if self._is_serial else each.offer.threads for each in rivals]
        threads = fair_threads(weights, caps, budget.threads) * bid.offer.threads / caps[0]
        is_early = budget.elapsed < _INPUT_SHARE / 2 * (budget.deadline - budget.began) < math.inf
        own = self._work_left(account, threads, _INPUT_SHARE if bid.offer.is_input and is_early else 1.0)
        if (offer := fitted(bid.offer, own, self._work_left(account, bid.offer.threads))) is None:
            self._changed.add(bid.subproblem)
            return False
        if self._is_repeatable and max(offer.seconds, bid.offer.seconds) < self._repeatable_seconds:
            offer = bid.offer  # the fitted length depends on the clock
        if (room := self._room_for(bid, offer.memory, bids)) is None:
            return False
        self._begin(
            bid.subproblem,
            account,
            offer._replace(memory=room.taken),
            room.taken if offer.most_memory else room.free,
        )
        self._stale.add(bid.subproblem)
        return True

    def _room_for(self, bid: _Bid, wanted: float, bids: list[_Bid]) -> _Room | None:
        """Free what it wants from far weaker engines. None if it cannot have even what it offered to take."""
        subproblems, rates = list(self._subproblems()), {each.account: each.rate for each in bids}
        holders = {
            each: sub
            for sub in subproblems
            for each in sub.accounts
            if each.bytes_held and each is not bid.account
        }
        weak = [
            each for each in holders if _EVICTING * rates.get(each, 0.0) < bid.rate and not each.is_running
        ]
        free: float = self._budget.memory - sum(each.bytes_kept for each in subproblems)
        free -= sum(each.bytes_held for each in holders)
        if (most := free + sum(each.bytes_held for each in weak)) < bid.offer.memory:
            return None
        for each in sorted(weak, key=lambda each: rates.get(each, 0.0)):
            if free < min(wanted, most):
                free += each.bytes_held
                self._retire([each])
                self._changed.add(holders[each])
        return _Room(min(wanted, most), free)

    @staticmethod
    def _weight_as_leader(bid: _Bid) -> float:
        return bid.rate * (bid.account.pace.nominal + bid.offer.seconds / 2)

    def _begin(self, subproblem: Subproblem, account: Account, offer: Offer, memory: float) -> None:
        """The step's budget expires with the call's, but does not say when that will be."""
        if self._is_tight and offer.memory > SPARE_MEMORY:
            return_freed_pages()
        lease = Lease(self._budget.unleased().deadline, offer.threads)
        budget = replace(
            subproblem.budget, deadline=math.inf, memory=int(memory), threads=offer.threads, lease=lease
        )
        account.job = Job(offer, budget, account.engine.work(offer, budget), Pace())

    def _slice(self, subproblem: Subproblem, account: Account, threads: int) -> Slice:
        job = account.job
        assert job is not None
        lease = job.budget.lease
        assert lease is not None
        account.is_running, lease.threads = True, threads
        lease.seconds = self._work_within_reach(account, job) if job.offer.is_whole else math.inf
        account.engine.ledger.copy_from(subproblem.ledger)
        quantum = min(max(_SLICE_SHARE * self._pace.nominal, _SHORTEST_SLICE), _LONGEST_SLICE)
        return Slice(subproblem, account, quantum * speedup(threads), threads)

    def _settle(self, piece: Slice) -> Iterator[None]:
        """Enter what a slice cost and found."""
        subproblem, account, job = piece.subproblem, piece.account, piece.account.job
        assert job is not None
        account.is_running, is_stopped = False, job.budget.expired
        for pace in (self._pace, account.pace, job.pace):
            pace.add(piece.real, piece.nominal)
        for finding in piece.findings:
            subproblem.add(account.engine, finding)
        account.record(piece.findings)
        if piece.has_ended:
            account.end_step()
        elif job.is_dropped or (is_stopped and job.offer.seconds > INSTANT):
            self._retire([account])
        self._stale.add(subproblem)
        ancestor = subproblem if piece.findings or account.job is None else None
        while ancestor is not None:
            self._changed.add(ancestor)
            ancestor = ancestor.parent if piece.findings else None
        if piece.parts is not None and not subproblem.parts and not subproblem.is_solved:
            assert isinstance(account.engine, Reducer)
            if not piece.parts.is_lossy:
                self._closed(subproblem)
            subproblem.divide(account.engine, piece.parts)
            for part in subproblem.parts:
                yield from self._open(part)
            subproblem.gather()
        if self._is_nested or (piece.findings and not subproblem.is_solved):
            yield

    def _retire(self, accounts: Sequence[Account], at_once: bool = False) -> None:
        """Drop their steps and free their tables. A step that is running is dropped when its slice ends.

        The slice is cut short unless the run is still repeatable, since chance decides how far it has come.
        """
        for account in accounts:
            if account.is_running and (job := account.job) is not None:
                job.is_dropped = True
                if job.budget.lease is not None and (at_once or not self._is_repeatable):
                    job.budget.lease.cutoff = -math.inf
            else:
                account.job = None
                account.engine.release()
