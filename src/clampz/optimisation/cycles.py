"""The bound on the best score from a packing of frustrated cycles, and the ties that it settles.

By `signed.packing`, no score exceeds a constant plus the sum of the sizes of the rest's couplings. An
assignment that breaks one of those ties falls short of that by twice its size. If it is then no better than
the best known, which keeps the tie, some optimum keeps all such ties, and they can be contracted.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers
from ..core.budget import Budget
from ..core.engine import FAVOURITE, Goal, Offer, Step
from ..core.finding import Finding
from ..signed.anchor import anchored, spins_of
from ..signed.costs import PACKING_BYTES_PER_LINK, PACKING_SECONDS_PER_LINK
from ..signed.packing import Packing
from ..simplify.problem import OnSpins
from .maximiser import Maximiser

_SHORTEST = 2e-3
_PROMISE = 0.3  # Its bound moves in fits, as the searches reach further.
_PATIENCE = 3  # It rests once it has taken so many times the steps that its last gain took...
_FEWEST_STEPS = 8  # ...and so many more.
_GAIN = 1e-3  # of the gap; less is no gain
_FEWEST_HELD = 0.1  # for each spin; contracting fewer ties is not worth starting again
_MORE_HELD = 1.2  # Nor is it worth another try before there are so many times as many.


class Held(NamedTuple):
    """Some optimum has the ends of each of these ties alike or unlike as these spins do."""

    edges: Integers
    spins: Floats


class CyclePacking(OnSpins, Maximiser):
    name = "cycles"
    _packing: Packing | None = None
    _followed: Integers | None = None  # the best assignment at the last step
    _steps = _gained_at = _held = 0
    _upper = math.inf

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits, best = self.problem.traits, self.ledger.assignment
        is_resting = self._steps > _PATIENCE * self._gained_at + _FEWEST_STEPS
        if traits.links and best is not None and not (is_resting and best is self._followed):
            links = traits.links + 2 * traits.count
            seconds = max(PACKING_SECONDS_PER_LINK * links, _SHORTEST)
            promise = _PROMISE * (self._upper < self.ledger.upper + self.ledger.gap)
            yield Offer(
                (Goal.UPPER,), seconds, PACKING_BYTES_PER_LINK * links, promise=promise, prior=FAVOURITE
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        model, best, score = self.model, self.ledger.assignment, self.ledger.score
        assert best is not None
        spins, self._followed, self.bytes_held = spins_of(best), best, offer.memory
        self._packing = packing = self._packing or Packing(len(spins), *anchored(model), spins)
        packing.follow(spins)
        yield from packing.improve_for(offer.seconds)
        constant, couplings = packing.rest(is_filled=True)
        upper, self._steps = model.offset + constant + float(np.abs(couplings).sum()), self._steps + 1
        if upper < self._upper - _GAIN * (upper - score):
            self._upper, self._gained_at = upper, self._steps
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
