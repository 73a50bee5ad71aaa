"""Samples: exact by elimination, rejection or coupling where one is in reach, and otherwise approximate."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from .._arrays import Integers, frozen
from .._extras import require
from .._text import Tabular, counted
from ..core.budget import DEFAULT_MEMORY, Budget, catching_interrupts, format_bytes, whole
from ..core.display import showing
from ..core.engine import Query
from ..errors import InputError, LimitError
from ..models import Model
from ..planning.portfolios import SAMPLE
from ..planning.solver import infer
from ..simplify.running import check_model

BYTES_PER_STATE = 32  # The rows take this much, with the copies that give them the input's numbering.
# Rows may take so many bytes, so that a limit meant for tables does not refuse a few samples.
_ALWAYS_ALLOWED = 10**8
_IMPOSSIBLE = "there is nothing to sample: the evidence is impossible, since no assignment has any weight"


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Tabular):
    """Equally weighted assignments."""

    states: Integers  #: The index of the state of variable i in sample r, at [r, i].
    exact: bool  #: Whether the rows are independent draws from exactly the model's distribution.
    effective_size: float  #: How many such draws they are worth; an estimate unless `exact`.
    method: str
    stop_reason: str  #: As in `Result`.
    seconds: float
    labels: Sequence[Hashable]
    state_names: Sequence[Sequence[Hashable]]

    def to_frame(self) -> Any:
        """A pandas DataFrame of state names, with a column for each label."""
        pandas = require("pandas", "frame")
        named = zip(self.labels, self.state_names, self.states.T, strict=True)
        return pandas.DataFrame(
            {label: pandas.Series(names).to_numpy()[rows] for label, names, rows in named}
        )

    def __repr__(self) -> str:
        return f"Samples({self})"

    def __str__(self) -> str:
        count, variables = self.states.shape
        if self.exact:
            return f"{counted(count, 'exact, independent sample')} of {counted(variables, 'variable')}"
        return (
            f"{counted(count, 'approximate sample')} of {counted(variables, 'variable')} by {self.method}, "
            f"effective sample size {self.effective_size:,.0f}"
        )


def sample(
    model: Model,
    count: int,
    *,
    seed: int = 0,
    time_limit: float | None = 10,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Samples:
    """Draw assignments from the model, given its evidence.

    They are exact where elimination fits, where an upper bound is close enough to draw by rejection, or where
    coupled Markov chains meet. The time limit does not bias them: the last two make attempts whose length is
    fixed beforehand, and the value of an accepted one is independent of how many failed.
    The time of an attempt on random clusters varies a little with its value, which matters only if it ends
    just at the limit.
    The arguments that are not listed are those of `solve`.

    Args:
        count: How many to draw.
        seed: Draws by elimination depend on this alone, and the others also on the time that they had.

    Returns:
        A row of state indices for each draw, and whether the draws are exact.

    Raises:
        InputError: If the evidence is impossible.
        LimitError: If the rows, at 32 bytes a state, need more than both `memory` and 100 MB; or if none
            can be drawn within the limits.

    Examples:
        >>> drawn = cz.sample(cz.IsingModel([0, 0], [(0, 1)], [1]), 1000)
        >>> drawn.states.shape, drawn.exact
        ((1000, 2), True)
    """
    check_model(model)
    count = whole("count", count, 1)
    budget = Budget.start(
        time_limit=time_limit, memory=memory, max_width=max_width, threads=threads, seed=seed
    )
    needed = BYTES_PER_STATE * count * max(1, len(model.cardinalities))
    if needed > max(budget.memory, _ALWAYS_ALLOWED):
        raise LimitError(
            f"{counted(count, 'sample')} need {format_bytes(min(needed, 10**300))}, and the memory limit is "
            f"{format_bytes(budget.memory)}; raise it, or draw fewer at a time with different seeds"
        )
    with catching_interrupts(), showing("sampling", progress, budget):
        answer = infer(model, Query(portfolio=SAMPLE, task="draw", count=count), budget)
        if answer.impossible:
            raise InputError(_IMPOSSIBLE)
        if (drawn := answer.draws) is None and budget.interrupted:
            raise KeyboardInterrupt
        if drawn is None:
            raise LimitError("no sample could be drawn within the limits on time and memory; raise them")
        return Samples(
            states=frozen(drawn.rows),
            exact=drawn.exact,
            effective_size=float(drawn.effective_size),
            method=drawn.method,
            stop_reason="exact" if drawn.exact else answer.stop_reason,
            seconds=budget.elapsed,
            labels=model.labels,
            state_names=model.state_names,
        )
