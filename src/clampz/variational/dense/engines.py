"""The bounds for dense Ising models as engines. Their modules load SciPy, so they are imported on use."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

from ...core.blas import one_blas_thread
from ...core.budget import Budget
from ...core.engine import FAVOURITE, GROWTH, USUAL_PRIOR, Goal, Offer, Step
from ...core.finding import Estimate, Finding
from ...models import IsingModel
from ...simplify.normalisation import exact_score
from ...simplify.problem import OnSpins

_SECONDS_PER_LINK = 6e-7  # Setting up the blocks takes this long.
_BYTES_PER_LINK = 120
_SECONDS_PER_CUBE = 6e-10  # A few steps of Newton's method take this long for each n^3.
_BYTES_PER_SQUARE = 112
_SHORTEST = 0.02
_LONGEST = 60.0  # Both methods have converged within so many seconds.
_CONVERGED = 0.3  # A search that uses less than this share of its step has no use for a longer one.
_MODES = 16  # Mean field starts from so many good assignments...
_MODES_SHARE = 0.1  # ...which annealing finds in this share of the step.
_CROWDED = 30  # With so many neighbours for each spin, these bounds are sure to beat bounded elimination.
_MEMORY_SHARE = 0.4


class _Dense(OnSpins):
    """Both methods divide their time among stages, so each step starts again with more of it."""

    _seconds = 0.0  # of the last step

    def offer(self, goal: Goal, shortest: float, memory: float) -> Iterator[Offer]:
        traits, shortest = self.problem.traits, max(shortest, _SHORTEST, 2 * self._seconds)
        if traits.is_dense and self._seconds < _LONGEST:
            prior = FAVOURITE if traits.links > _CROWDED * traits.count else USUAL_PRIOR
            yield Offer(
                (goal,), max(shortest, GROWTH * self._seconds), memory, prior=prior, shortest=shortest
            )

    @abstractmethod
    def search(self, model: IsingModel, seconds: float, budget: Budget) -> Iterator[Finding]: ...

    def work(self, offer: Offer, budget: Budget) -> Step:
        turn = replace(budget.within(offer.seconds), memory=int(offer.memory))
        yield from self.search(self.model, offer.seconds, turn)
        has_converged = turn.remaining > (1 - _CONVERGED) * offer.seconds and self._seconds
        self._seconds = _LONGEST if has_converged else offer.seconds


class LogDeterminant(_Dense):
    name = "log-determinant"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        count = self.problem.traits.count
        return self.offer(Goal.UPPER, _SECONDS_PER_CUBE * count**3, _BYTES_PER_SQUARE * count**2)

    def search(self, model: IsingModel, seconds: float, budget: Budget) -> Iterator[Finding]:
        from .log_determinant import log_determinant_bound

        with one_blas_thread():
            upper = log_determinant_bound(model, budget)
        yield Finding(upper=upper)


class BlockMeanField(_Dense):
    name, method = "block mean field", "mean-field"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        links = self.problem.traits.links
        memory = max(_BYTES_PER_LINK * links, min(_MEMORY_SHARE * budget.memory, 2e8))
        return self.offer(Goal.LOWER, _SECONDS_PER_LINK * links, memory)

    def search(self, model: IsingModel, seconds: float, budget: Budget) -> Iterator[Finding]:
        from ...signed.search import find_modes
        from .block_mean_field import block_mean_field

        modes = find_modes(model, _MODES_SHARE * seconds, budget, _MODES)
        yield Finding(assignment=modes[0], score=exact_score(model, modes[0]), method="annealing")
        answer = block_mean_field(model, budget, modes)
        yield Finding(lower=answer.lower, estimate=replace(Estimate.of(answer, 1), basis="bounds"))
