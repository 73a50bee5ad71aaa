"""What Bethe, TRW and mean field ask of a kind of model, and the parts of them that the kinds share.

`kinds` says which subclass serves which model.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from .._arrays import Floats, Integers, softmax_runs, starts_of
from ..core.answer import Answer
from ..core.budget import Budget
from ..errors import InputError
from ..models import Model
from .interface import Branch
from .schedule import MOST_IN_A_WAVE, Attempt, Schedule, best_attempt, from_each_start

_Kind = TypeVar("_Kind", bound=Model)
LEAN = 6.0  #: A restart favours its states by this log-weight.
RESTARTS = 2  #: By default, one restart leans to the last states and one to the first.
_TIE = 1e-13  # One fit that has converged is kept over another that passes it by this share of their size.


class Sweeps(ABC, Generic[_Kind]):
    """The three methods on one branch, whose simple model is `model`."""

    #: The seconds of a sweep and of setting up, and the bytes, for each entry of the model.
    entry_costs: ClassVar[tuple[float, float, float]]
    is_threaded: ClassVar[bool] = False  #: Whether one run uses all the threads, so that runs take turns.

    def __init__(self, model: _Kind, branch: Branch) -> None:
        self.model, self.branch = model, branch

    @classmethod
    def costs(cls, model: _Kind, keeps_messages: bool) -> tuple[float, ...]:
        """The nominal seconds of a sweep and of setting up, and the bytes."""
        return tuple(cost * model._factors.entries for cost in cls.entry_costs)

    @cached_property
    def first_state(self) -> Integers:
        return starts_of(self.model.cardinalities)

    @property
    def graph_key(self) -> Hashable:
        """Branches with the same key go to `bethe_together` as one group."""
        return self

    @classmethod
    def bethe_together(
        cls, group: Sequence[Self], optimizer: str, schedule: Schedule, restarts: int | None, budget: Budget
    ) -> list[Answer]:
        original = group[0].branch.reduction.original
        factors = original._factors
        # Spins with huge couplings come here as tables, and are propagated.
        if optimizer == "frank-wolfe" and (
            original.cardinalities.max() > 2 or factors.arities.max(initial=0) > 2 or factors.zeros
        ):
            raise InputError(
                "Frank-Wolfe serves only binary pairwise models without zeros; "
                "bethe with belief propagation serves any model"
            )
        return [each.bethe(schedule, RESTARTS if restarts is None else restarts, budget) for each in group]

    @abstractmethod
    def bethe(self, schedule: Schedule, restarts: int, budget: Budget) -> Answer:
        """By belief propagation, which is exact on a forest."""

    @abstractmethod
    def trw(self, schedule: Schedule, budget: Budget) -> Answer: ...

    @abstractmethod
    def ascend(self, marginals: Floats, schedule: Schedule, budget: Budget) -> Attempt:
        """Coordinate ascent of mean field from these marginals, which it may overwrite."""

    def mean_field(self, schedule: Schedule, restarts: int, budget: Budget) -> Answer:
        return best_fit(self.fits(self.ascend, schedule, restarts, budget), restarts, budget)

    def fits(
        self,
        ascend: Callable[[Floats, Schedule, Budget], Attempt],
        schedule: Schedule,
        restarts: int,
        budget: Budget,
    ) -> Iterator[Attempt]:
        def run(preferences: Floats | None) -> Attempt:
            if preferences is None:
                return ascend(self.first_marginals(), schedule, budget)
            return ascend(softmax_runs(preferences, self.first_state)[0], schedule, budget)

        return self._attempts(run, restarts, budget)

    def first_marginals(self) -> Floats:
        """Those of the start, scaled to sum to 1. Where all are 0 or missing, they are uniform."""
        sizes, firsts = self.model.cardinalities, self.first_state[:-1]
        if (marginals := self.branch.starting_marginals()) is None:
            return np.repeat(1 / sizes, sizes)
        marginals = marginals + np.repeat(np.add.reduceat(marginals, firsts) == 0, sizes)
        scaled: Floats = marginals / np.repeat(np.add.reduceat(marginals, firsts), sizes)
        return scaled

    def highest_fixed_point(
        self, propagate: Callable[[Floats | None], Attempt], restarts: int, budget: Budget
    ) -> Attempt:
        """If no run converges, it is the one that came nearest."""

        def rank(run: Attempt) -> tuple[bool, float]:
            return (True, run.value) if run.outcome.converged else (False, -run.outcome.residual)

        return best_attempt(self._attempts(propagate, restarts, budget), rank, restarts, budget)

    def _attempts(
        self, run: Callable[[Floats | None], Attempt], restarts: int, budget: Budget
    ) -> Iterator[Attempt]:
        """`run` gets None for the branch's own start, and then each restart's log-weight for each state."""
        return from_each_start(
            lambda number: run(self._leaning(number, budget.seed) if number else None),
            restarts,
            budget,
            1 if self.is_threaded else MOST_IN_A_WAVE,
        )

    def _leaning(self, number: int, seed: int) -> Floats:
        """Restart 1 favours each variable's last state and restart 2 its first. Later ones are random."""
        if number > RESTARTS:
            return np.random.default_rng([seed, number]).normal(0, LEAN, int(self.first_state[-1]))
        preferences = np.full(self.first_state[-1], -LEAN)
        preferences[self.first_state[1:] - 1 if number == 1 else self.first_state[:-1]] = 0.0
        return preferences


def best_fit(fits: Iterable[Attempt], restarts: int, budget: Budget) -> Answer:
    """Mean field's answer from these runs."""

    def rank(fit: Attempt) -> tuple[bool, float]:
        return fit.is_bound, fit.value + (_TIE * abs(fit.value) if fit.outcome.converged else 0.0)

    best = best_attempt(fits, rank, restarts, budget)
    return Answer(
        log_z=best.value,
        lower=best.value if best.is_bound else -math.inf,
        estimated_by="bounds",
        marginals=best.point,
        method="mean-field",
        **best.outcome.fields(),
    )
