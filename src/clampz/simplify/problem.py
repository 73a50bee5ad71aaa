"""A simple model as engines see it: what kind it is, and what has been worked out about its graph."""

import math
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from .._arrays import Flags
from ..core.engine import Engine
from ..models import FactorGraph, IsingModel, Model, PairwiseModel, pairs

_Analysis = TypeVar("_Analysis")
_Kind = TypeVar("_Kind", bound=Model)
_EXPANDABLE = 1 << 22  # Up to so many entries, a model with shared tables may get one for each edge.
_DENSE_DEGREE = 4.6  # A flat lattice gives a variable fewer neighbours than this, and a cubic one more.


class Traits:
    """Cheap facts that offers go by. None of them builds tables that the model lacks."""

    def __init__(self, model: Model) -> None:
        self._factors = factors = model._factors
        self.count = len(model.cardinalities)  #: Of the variables.
        self.states = int(model.cardinalities.sum())  #: Over all the variables.
        self.entries, self.stored = factors.entries, factors.stored  #: As in `Factors`.
        self.is_spins = isinstance(model, IsingModel)
        self.is_shared = isinstance(model, PairwiseModel)  #: Whether its edges share tables.

    @cached_property
    def links(self) -> int:
        """Ordered pairs of variables that share a factor, counted once for each factor."""
        arities = self._factors.arities
        return int(arities @ (arities - 1))

    @property
    def is_pairwise(self) -> bool:
        return self.links == 2 * (self._factors.factor_count - self.count)

    @cached_property
    def has_zeros(self) -> bool:
        return self._factors.zeros > 0

    @property
    def grid_count(self) -> float:
        """The variables of a square grid that has at least as many variables and links."""
        return max(self.count, self.links / 4)

    @property
    def has_tables(self) -> bool:
        """Whether each factor has a table of its own, or can be given one at little cost."""
        return self.entries <= max(self.stored, min(_EXPANDABLE, pairs.MAX_EXPANSION))

    @property
    def is_dense(self) -> bool:
        """Whether variables have too many neighbours for small tables to hold most of them."""
        return self.links > _DENSE_DEGREE * self.count


class Hints(dict[str | int, Any]):
    """What one call leaves for a later one on the same graph, such as an elimination order."""


class Analyses:
    """What has been worked out about one model, such as plans. Threads may share it, since none changes."""

    def __init__(self, most: float = math.inf) -> None:
        self._most = most  # With so many, it forgets them all and starts again.
        self._known: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = {}

    def __call__(self, key: object, build: Callable[[], _Analysis]) -> _Analysis:
        """The analysis of this name, which is built once, on first use."""
        if len(self._known) >= self._most and key not in self._known:
            self._known, self._locks = {}, {}
        known = self._known
        if key not in known:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in known:
                    known[key] = build()
        found: _Analysis = known[key]
        return found


class Problem:
    """`model` is simple and has a variable or more."""

    last: Flags | None = None  #: The variables with which every elimination order must end.

    def __init__(self, model: Model, earlier: object = None) -> None:
        self.model, self.traits, self.analysis = model, Traits(model), Analyses()
        #: Engines read and write these. They may come from another model, so each is checked before use.
        self.hints = Hints(earlier if isinstance(earlier, Hints) else ())

    def part(self, index: int | str, model: Model) -> "Problem":
        """The problem for a component or a reduction of this model, whose hints are kept among these."""
        part = Problem(model, self.hints.get(index))
        self.hints[index] = part.hints
        return part


class _OnOneKind(Engine[Problem], Generic[_Kind]):
    """An engine whose kernels serve one kind of model."""

    model_type: type[_Kind]

    @classmethod
    def serves(cls, problem: Problem) -> bool:
        return isinstance(problem.model, cls.model_type)

    @property
    def model(self) -> _Kind:
        return cast(_Kind, self.problem.model)


class OnSpins(_OnOneKind[IsingModel]):
    model_type = IsingModel


class OnSharedTables(_OnOneKind[PairwiseModel]):
    model_type = PairwiseModel


class OnTables(_OnOneKind[FactorGraph]):
    model_type = FactorGraph
