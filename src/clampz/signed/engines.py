"""The upper bound on log Z for signed networks, as an engine. `squares` and `chords` say why it holds."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..core.budget import Budget
from ..core.engine import FAVOURITE, LONG_SHOT, Goal, Offer, Step
from ..core.finding import Finding
from ..core.slices import Work, repeated
from ..simplify.problem import OnSpins
from .anchor import spins_of
from .chords import Chords
from .costs import PACKING_BYTES_PER_LINK, PACKING_SECONDS_PER_LINK, sweep_seconds
from .patience import SignedPatience

_SHORTEST = 2e-3  # No step has fewer seconds.
_SWEEPS = 300  # Annealing for so long shows which ties to search from.
_MORE_LINKS = 2  # Summing out the weak spins multiplies the links by about this.
_CROWDED = 8  # With fewer neighbours for each spin and no hubs, bounded elimination does far better.
_UNEVEN = 2.0  # A neighbour has so many times the mean degree where there are hubs, which tables cannot hold.


class PackedChords(OnSpins):
    name, method = "packed chords", "cycles"
    _chords: Chords | None = None

    @cached_property
    def _patience(self) -> SignedPatience:
        return SignedPatience()

    @cached_property
    def _has_hubs(self) -> bool:
        degrees = np.bincount(self.model.edges.ravel())
        return bool(degrees @ degrees * len(degrees) > _UNEVEN * degrees.sum() ** 2)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits = self.problem.traits
        if not traits.links or self._patience.is_over:
            return
        if self._has_hubs or traits.links > _CROWDED * traits.count:
            links = _MORE_LINKS * traits.links
            seconds = max(PACKING_SECONDS_PER_LINK * links, _SHORTEST)
            seconds += _SWEEPS * sweep_seconds(traits.count, links) * (self._chords is None)
            prior = FAVOURITE if self._has_hubs else LONG_SHOT
            yield Offer((Goal.UPPER,), seconds, PACKING_BYTES_PER_LINK * links, prior=prior)

    def work(self, offer: Offer, budget: Budget) -> Step:
        if (chords := self._chords) is None:
            self._chords = chords = yield from self._prepared(budget)
            self.bytes_held = offer.memory
        else:
            yield from repeated(chords.improve, offer.seconds)
        self._patience.note(upper := chords.bound(), self.ledger.lower)
        yield Finding(upper=upper)

    def _prepared(self, budget: Budget) -> Work[Chords]:
        from .search import find_modes  # SciPy is slow to import
        from .squares import without_weak_spins

        model = yield from without_weak_spins(self.model)
        seconds, states = (
            _SWEEPS * sweep_seconds(len(model.fields), model.edges.size),
            np.zeros(len(model.fields), np.int64),
        )
        if len(model.edges):
            states = find_modes(model, seconds, budget, 1)[0]
        yield seconds
        return Chords(model, spins_of(states))

    def release(self) -> None:
        super().release()
        self._chords = None
