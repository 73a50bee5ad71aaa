"""The bounds for dense Ising models as engines. Their modules load SciPy, so they are imported on use."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ...core.blas import one_blas_thread
from ...core.budget import Budget
from ...core.engine import FAVOURITE, USUAL_PRIOR, Goal, Offer, Step
from ...core.finding import Finding
from ...simplify.problem import OnSpins, Traits
from .costs import fitting_seconds, inverse_seconds

if TYPE_CHECKING:
    from .log_determinant import UpperBounds
    from .modes import Mode, ModeSearch

_FIRST_INVERSES = 3  # Finding a feasible point takes as long as so many.
_FIRST_SWEEPS = 100  # Setting up, annealing briefly and relaxing take as long as so many.
_SHORTEST = 0.01
_USUAL = 0.05  # A later step takes this long, or as long as all the earlier ones.
_BYTES_PER_LINK = 120
_UPPER_MATRICES = 12  # So many n x n matrices are alive at once for the upper bound...
_LOWER_MATRICES = 8  # ...and so many for the lower, if it correlates the spins.
_CORRELATED = 10  # It does so if each has more neighbours than this...
_MEMORY_SHARE = 0.2  # ...and the matrices fit this share of the memory.
_CROWDED = 30  # With so many neighbours for each spin, these bounds are sure to beat bounded elimination.


class Modes(NamedTuple):
    """The best that mean field has found, best first."""

    modes: "list[Mode]"


def matrix_bytes(traits: Traits, budget: Budget) -> int:
    """What mean field needs to correlate the spins, or 0 if it is not to."""
    size = 8 * _LOWER_MATRICES * traits.count**2
    return size if traits.links > _CORRELATED * traits.count and size < _MEMORY_SHARE * budget.memory else 0


class _Dense(OnSpins):
    """One long computation, which each step takes up where the last one left it."""

    _run: Iterator[float | Finding] | None = None
    _spent = 0.0
    _has_ended = False

    def _offer(self, goal: Goal, first_seconds: float, memory: float) -> Iterator[Offer]:
        traits = self.problem.traits
        if traits.is_dense and not self._has_ended:
            prior = FAVOURITE if traits.links > _CROWDED * traits.count else USUAL_PRIOR
            shortest = _SHORTEST if self._run else max(first_seconds, _SHORTEST)
            seconds = max(_USUAL, self._spent) if self._run else shortest
            yield Offer((goal,), seconds, memory, shortest=shortest, longest=seconds, prior=prior)

    @abstractmethod
    def _begun(self, offer: Offer, budget: Budget) -> Iterator[float | Finding]: ...

    def work(self, offer: Offer, budget: Budget) -> Step:
        if self._run is None:
            run = self._begun(offer, budget)
            with one_blas_thread():  # SciPy's BLAS is now loaded, and stays limited until the call ends
                self._run, self.bytes_held = run, offer.memory
        end = self._spent + offer.seconds
        for item in self._run:
            if not isinstance(item, Finding):
                self._spent += item
            yield item
            if isinstance(item, Finding) and self._spent >= end:
                return
        self._has_ended = True

    def release(self) -> None:
        super().release()
        self._run = None


class LogDeterminant(_Dense):
    name = "log-determinant"
    _bounds: "UpperBounds | None" = None

    def offers(self, budget: Budget) -> Iterator[Offer]:
        count = self.problem.traits.count
        return self._offer(
            Goal.UPPER, _FIRST_INVERSES * inverse_seconds(count), 8 * _UPPER_MATRICES * count**2
        )

    def _begun(self, offer: Offer, budget: Budget) -> Iterator[float | Finding]:
        from .log_determinant import UpperBounds

        self._bounds = self._bounds or UpperBounds(self.model)
        return iter(self._bounds)


class AnnealedMeanField(_Dense):
    name, method = "annealed mean field", "mean-field"
    _search: "ModeSearch | None" = None

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits = self.problem.traits
        seconds = _FIRST_SWEEPS * fitting_seconds(traits.count, traits.links / 2)
        return self._offer(Goal.LOWER, seconds, _BYTES_PER_LINK * traits.links + matrix_bytes(traits, budget))

    def _begun(self, offer: Offer, budget: Budget) -> Iterator[float | Finding]:
        from .modes import ModeSearch

        self._search = self._search or ModeSearch(self.model)
        return self._search.run(offer.memory > _BYTES_PER_LINK * self.problem.traits.links, budget.seed)
