"""The bound on the best score from a packing of frustrated cycles, and the ties that it settles.

By `signed.packing`, no score exceeds a constant plus the sum of the sizes of the rest's couplings. An
assignment that breaks one of those ties falls short of that by twice its size. If it is then no better than
the best known, which keeps the tie, some optimum keeps all such ties, and they can be contracted.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers
from ..core.budget import Budget
from ..core.engine import FAVOURITE, Goal, Offer, Step
from ..core.finding import Finding
from ..core.slices import repeated
from ..signed.anchor import anchored, spins_of
from ..signed.costs import PACKING_BYTES_PER_LINK, PACKING_SECONDS_PER_LINK
from ..signed.packing import Packing
from ..signed.patience import SignedPatience
from ..simplify.problem import OnSpins
from .heuristics import SimulatedAnnealing
from .maximiser import Maximiser

_SHORTEST = 2e-3  # No step has fewer seconds.
_LARGE = 50_000  # With more links it waits for annealing, since each broken tie costs a search.
_PROMISE = 0.3  # It keeps this while it is near the best bound, since its own moves in fits.
_FEWEST_HELD = 0.1  # Contracting fewer ties for each spin is not worth starting again.
_MORE_HELD = 1.2  # Nor is it worth another try before there are so many times as many.


class Held(NamedTuple):
    """Some optimum has the ends of each of these ties alike or unlike as these spins do."""

    edges: Integers
    spins: Floats


class CyclePacking(OnSpins, Maximiser):
    name = "cycles"
    _packing: Packing | None = None
    _followed: Integers | None = None  # the best assignment at the last step
    _held = 0

    @cached_property
    def _patience(self) -> SignedPatience:
        return SignedPatience()

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits, best = self.problem.traits, self.ledger.assignment
        if traits.links > _LARGE and SimulatedAnnealing.name not in self.ledger.bounds_by:
            return
        if traits.links and best is not None and not (self._patience.is_over and best is self._followed):
            links = traits.links + 2 * traits.count
            seconds = max(PACKING_SECONDS_PER_LINK * links, _SHORTEST)
            promise = _PROMISE * (self._patience.upper < self.ledger.upper + self.ledger.gap)
            yield Offer(
                (Goal.UPPER,), seconds, PACKING_BYTES_PER_LINK * links, promise=promise, prior=FAVOURITE
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        model, best, score = self.model, self.ledger.assignment, self.ledger.score
        assert best is not None
        spins, self._followed, self.bytes_held = spins_of(best), best, offer.memory
        self._packing = packing = self._packing or Packing(len(spins), *anchored(model), spins)
        packing.follow(spins)
        yield from repeated(packing.improve, offer.seconds)
        constant, couplings = packing.rest(is_filled=True)
        upper = model.offset + constant + float(np.abs(couplings).sum())
        self._patience.note(upper, score)
        kept = couplings * spins[packing.edges].prod(axis=1)
        is_held = (kept > 0) & (upper - 2 * kept < score + self.scores.least_gain(score))
        is_news = is_held.sum() > max(_MORE_HELD * self._held, _FEWEST_HELD * len(spins))
        self._held = int(is_held.sum()) if is_news else self._held
        yield Finding(
            upper=upper, note=Held(packing.edges[is_held], spins.astype(np.float64)) if is_news else None
        )

    def release(self) -> None:
        super().release()
        self._packing = None
