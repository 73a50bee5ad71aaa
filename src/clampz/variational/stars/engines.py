"""The bounds from stars as engines. Their modules load SciPy, so they are imported on use."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._arrays import Floats
from ...core.budget import Budget
from ...core.engine import BOUNDS, FAVOURITE, LONG_SHOT, Engine, Goal, Offer, Step
from ...core.finding import Finding
from ...simplify.problem import Problem
from ..engines import Propagation, variational_prior

if TYPE_CHECKING:
    from .graph import Stars
    from .lower import Ascent
    from .upper import ShiftDescent

_SECONDS_PER_LINK = 6e-7  # Choosing the centres takes this long.
_BYTES_PER_LINK = 150  # The stars' graph takes so much for each link...
_BYTES_FOR_A_THREAD = 30e6  # ...and each thread's batch of tables takes so much.
_FEWEST_ENTRIES = 16  # A star's table has from so many entries...
_MOST_ENTRIES = 1 << 20  # ...to so many.
_MORE_ENTRIES = 4  # They grow by this factor from pass to pass, while the marginals settle.
_MOST_PASSES = 12  # On the largest tables, later passes gain nothing.
_MANY_STATES = 12  # With so many states for each variable, stars can compete with bounded elimination.


class _Chosen(NamedTuple):
    stars: "Stars | None"


class ChoosingStars(Engine[Problem]):
    """Finds an independent set of centres, for the two bounds."""

    name = "choosing stars"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits = self.problem.traits
        if traits.links and traits.is_pairwise and self.ledger.note(_Chosen) is None:
            costs = _SECONDS_PER_LINK * traits.links + 2e-8 * traits.stored, _BYTES_PER_LINK * traits.links
            yield Offer(BOUNDS, *costs, prior=_prior(self))

    def work(self, offer: Offer, budget: Budget) -> Step:
        from .graph import Stars, pairs_of

        stars = None if (pairs := pairs_of(self.problem.model)) is None else Stars(pairs)
        yield Finding(note=_Chosen(stars if stars is not None and stars.is_centre.any() else None))


def _prior(engine: Engine[Problem]) -> float:
    """They lead on images with many labels, whose tables are too large for bounded elimination."""
    traits = engine.problem.traits
    if traits.states < _MANY_STATES * traits.count:
        return variational_prior(engine, 3 * LONG_SHOT)
    return FAVOURITE / 8 if traits.has_tables else FAVOURITE


class _OnStars(Engine[Problem]):
    method = "stars"
    passes = 0

    @property
    def stars(self) -> "Stars | None":
        chosen = self.ledger.note(_Chosen)
        return None if chosen is None or self.passes >= _MOST_PASSES else chosen.stars


class StarsBelow(_OnStars):
    """A lower bound, on growing tables; `lower` says why it holds."""

    name = "stars below"
    _ascent: "Ascent | None" = None
    _entries = 0

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (stars := self.stars) is None:
            return
        from .lower import star_seconds

        memory = 17 * stars.pairs.unaries.size + _BYTES_FOR_A_THREAD * budget.threads
        most, prior = min(_MOST_ENTRIES, budget.max_entries), _prior(self)
        for entries in (
            max(_MORE_ENTRIES * self._entries, _FEWEST_ENTRIES),
            self._entries or _FEWEST_ENTRIES,
        ):
            seconds = star_seconds(stars, min(entries, most))
            yield Offer(
                (Goal.LOWER,), seconds, memory, budget.threads, prior=prior, detail=min(entries, most)
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        from .lower import Ascent

        assert self.stars is not None
        self._ascent = self._ascent or Ascent(self.stars, self._marginals())
        self.bytes_held = self._ascent.marginals.nbytes
        self.passes, self._entries = self.passes + (offer.detail == self._entries), offer.detail
        yield Finding(lower=self._ascent.step(offer.detail, budget))

    def _marginals(self) -> Floats:
        """Bethe's where it has run: they have no noise, and keep to one mode as a product must."""
        known = self.ledger.estimates.get((Propagation.name, "propagation")) or self.ledger.estimate()
        return np.ones(self.problem.traits.states) if known.marginals is None else known.marginals

    def release(self) -> None:
        super().release()
        self._ascent = None


class StarsAbove(_OnStars):
    """An upper bound on a bipartite graph, such as an image's; `upper` says why it holds."""

    name = "stars above"
    _descent: "ShiftDescent | None" = None
    _seconds = math.nan  # of a pass; infinite if the bound does not apply

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (stars := self.stars) is None or stars.size == 2:  # peeling does better on two states
            return
        from .lower import star_seconds

        if math.isnan(self._seconds):
            entries = stars.size ** int(stars.degrees[stars.is_centre].max())
            applies = not len(stars.loose) and entries <= min(_MOST_ENTRIES, budget.max_entries)
            self._seconds = star_seconds(stars, _MOST_ENTRIES) if applies else math.inf
        memory = (
            16 * stars.size * (len(stars.owners) + 2 * stars.count) + _BYTES_FOR_A_THREAD * budget.threads
        )
        if self._seconds < math.inf:
            yield Offer((Goal.UPPER,), self._seconds, memory, budget.threads, prior=_prior(self))

    def work(self, offer: Offer, budget: Budget) -> Step:
        from .upper import ShiftDescent

        assert self.stars is not None
        self._descent = self._descent or ShiftDescent(self.stars)
        self.passes, self.bytes_held = self.passes + 1, offer.memory / 2
        yield Finding(upper=self._descent.step(budget))

    def release(self) -> None:
        super().release()
        self._descent = None
