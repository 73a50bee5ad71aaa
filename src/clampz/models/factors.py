"""The questions that every kind of factor answers.

A model keeps its factors as `Tables`, `Spins`, `Pairs` or `Clauses`. Code that asks only these questions
serves all four, and builds no table that the model lacks. Only the choice of a kernel needs to know the kind.
"""

from typing import Protocol

from .._arrays import Floats, Integers
from .pairs import Pairs
from .tables import JointFactors, Tables


class Factors(Protocol):
    """log-weight(x) = `offset` + one term from each factor. Every answer lists the factors in one order."""

    @property
    def offset(self) -> float: ...

    @property
    def factor_count(self) -> int: ...

    @property
    def arities(self) -> Integers:
        """The number of variables of each factor."""

    @property
    def scopes(self) -> Integers:
        """Those variables, factor after factor."""

    @property
    def entries(self) -> int:
        """The size of `dense`, which is known without building it."""

    @property
    def stored(self) -> int:
        """About how many numbers it holds. That is `entries` for tables and spins, which share nothing."""

    @property
    def zeros(self) -> int:
        """How many of its `entries` are -inf."""

    def tops(self) -> Floats:
        """Each factor's greatest log-weight. If it allows nothing, this may be -inf or 0."""

    def lows(self) -> Floats:
        """Each factor's least allowed log-weight. If it allows nothing, this may be inf or 0."""

    def means(self) -> Floats:
        """Each factor's mean log-weight over all its states, which is -inf if it forbids one."""

    def terms(self, states: Integers) -> Floats:
        """Each factor's log-weight at these states. The last axis runs over variables, and then factors."""

    def unary_logs(self) -> Floats:
        """The tables of the first factors end to end, if factor i is over variable i alone; or else none."""

    def joint(self) -> JointFactors:
        """The factors after those."""

    def as_pairs(self) -> Pairs | None:
        """A view, if all of `joint` are pairwise and all the variables have equally many states."""

    def dense(self) -> Tables:
        """A table for each factor. A model keeps them as `tables`; ask its `_has_room` first."""
