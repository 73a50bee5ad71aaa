"""Queries, engines and portfolios.

A query says what is wanted. An engine is one method of getting some of it: it offers its next step at a
stated cost, and keeps its state between steps. A portfolio lists the engines for one kind of query, and
`planning.scheduler` decides whose step comes next. Only the scheduler knows the time limit.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from .answer import Answer
from .budget import Budget
from .finding import Finding
from .ledger import Ledger

_Problem = TypeVar("_Problem")

#: A step that repeats the last one on a larger scale costs so many times as much.
GROWTH = 5.0
#: The promise of a step that ends in an exact answer. It starts when other work has had a tenth of its cost.
CERTAIN = 5.0
FAVOURITE = 1.0  #: This is the prior of an engine that is likely to lead on this model.
USUAL_PRIOR = 0.04  #: One that may lead has this.
LONG_SHOT = 0.01  #: One that seldom does has this.


@dataclass(frozen=True, kw_only=True)
class Query:
    """What one call asks for, apart from its budget."""

    portfolio: "Portfolio"
    task: Literal["sum", "max", "draw"] = "sum"  #: log Z, the best assignment, or samples.
    gap: float = 0.0  #: The work ends once the bounds are this close.
    risk: float = 0.0  #: With which the likely bounds may fail. Engines get shares of it from the ledger.
    marginals: bool = False
    marginal_bounds: bool = False
    factor_marginals: bool = False
    count: int = 0  #: Of the samples.
    max_iterations: int = 1 << 62  #: Of bounded elimination's passes.
    executor: Executor | None = None

    @property
    def needs_marginals(self) -> bool:
        return self.marginals or self.marginal_bounds or self.factor_marginals


class Goal(Enum):
    """What a step may improve."""

    LOWER = auto()
    UPPER = auto()
    LIKELY_LOWER = auto()
    LIKELY_UPPER = auto()
    ESTIMATE = auto()  #: An estimate of log Z and the marginals whose error cannot be measured.
    ERROR = auto()  #: The standard error of a sampled estimate.
    INTERVALS = auto()  #: The bounds on the marginals.
    DRAWS = auto()
    EXACT = auto()  #: All of them at once, but none until the method ends.


BOUNDS = (Goal.LOWER, Goal.UPPER)


class Offer(NamedTuple):
    """An engine's next step. Its seconds are nominal: computed from sizes, for one core of a server."""

    goals: tuple[Goal, ...]
    seconds: float
    memory: float = 0.0  #: The bytes that the engine holds during the step.
    threads: int = 1  #: The most that the step can keep busy.
    #: The distance to its goals falls at least as the engine's time to this power. Without a promise, the
    #: scheduler goes by what the engine has gained before.
    promise: float = 0.0
    #: If the step can have any length between these two, the scheduler fits it to the time that is left.
    #: Its memory is taken to grow in proportion, up to `most_memory`.
    shortest: float = math.inf
    longest: float = math.inf
    most_memory: float = 0.0
    pending: float = 0.0  #: The seconds that must follow the step before anything comes of it.
    #: Whether the step is lost unless it ends. A late one is given up, unless it can have any length: then it
    #: shortens itself to the seconds of its lease.
    is_whole: bool = False
    is_input: bool = False  #: Whether other engines need time to build on what it finds.
    improves_best: bool = False  #: Whether it starts from the ledger's best, and so never has to catch up.
    prior: float = USUAL_PRIOR  #: The power that is assumed until it has found something.
    detail: Any = None  #: For the engine itself.


class Parts(NamedTuple):
    """The smaller problems that a reducer hands to the scheduler."""

    problems: Sequence[Any]
    slack: float = 0.0  #: The gap that is left even if they are solved exactly.
    is_lossy: bool = False  #: Whether they give up an exact answer, which the whole may then still get.


#: A step yields the nominal seconds of each short slice of its work, and what it finds.
Step = Iterator[float | Finding | Parts]


class Engine(ABC, Generic[_Problem]):
    """One method at work on one problem.

    Steps of different engines run side by side, so engines share nothing that changes. They learn from one
    another through the ledger.
    """

    name: ClassVar[str]  #: No two engines of a portfolio have the same.
    method: ClassVar[str] = ""  #: What results call the method, if not by that name.
    bytes_held: float = 0.0  #: Between steps.
    limit = ""  #: The option that keeps it from going on, if one does: "memory", "max_width" or "iterations".

    def __init__(self, problem: _Problem, query: Query, ledger: Ledger) -> None:
        self.problem, self.query = problem, query
        self.ledger = ledger  #: A private copy, which the scheduler keeps up to date.

    @classmethod
    def serves(cls, problem: Any) -> bool:
        """Whether it has kernels for this kind of model. If not, it is never made."""
        return True

    @abstractmethod
    def offers(self, budget: Budget) -> Iterable[Offer]:
        """Its next step, and then any that it would settle for. There is none if it has nothing to give.

        This is called often, so it is quick and changes nothing. The budget has the limits other than time.
        """

    @abstractmethod
    def work(self, offer: Offer, budget: Budget) -> Step:
        """Take the step. It may be paused or dropped at any yield, so each finding must hold on its own.

        The budget has no deadline, but it expires when the step must stop.
        """

    def release(self) -> None:
        """Free the tables, and keep what was learnt."""
        self.bytes_held = 0.0

    def completed(self, finding: Finding, ledger: Ledger) -> Finding:
        """The finding as it enters this ledger."""
        return finding


class Reducer(Engine[_Problem]):
    """An engine whose step may end in `Parts`. The portfolio then works on those instead."""

    @abstractmethod
    def bounds(self, ledgers: Sequence[Ledger]) -> Finding:
        """What the parts' ledgers prove about the whole. It is called whenever one of them changes."""

    def combined(self, answers: Sequence[Answer], budget: Budget) -> Finding:
        """The rest of what the parts' answers give, which costs more to put together."""
        return Finding()


class Portfolio(NamedTuple):
    """The engines for one kind of query."""

    #: These take one quick step each, in order, on every problem. Those that cost nothing need no time left.
    opening: tuple[type[Engine[Any]], ...]
    #: So do these, until one makes parts. The parts go on from the next.
    presolve: tuple[type[Engine[Any]], ...] = ()
    engines: tuple[type[Engine[Any]], ...] = ()  #: These compete for the time. Their order only breaks ties.
    is_serial: bool = False  #: Whether the engines share state after all, and so take one step at a time.

    def without(self, *names: str) -> "Portfolio":
        return self._replace(
            opening=tuple(engine for engine in self.opening if engine.name not in names),
            presolve=tuple(engine for engine in self.presolve if engine.name not in names),
            engines=tuple(engine for engine in self.engines if engine.name not in names),
        )
