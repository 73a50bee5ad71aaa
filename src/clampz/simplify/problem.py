"""A simple model as engines see it: what kind it is, and what has been worked out about its graph."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..models import IsingModel, Model, PairwiseModel, pairs

_Analysis = TypeVar("_Analysis")
_EXPANDABLE = 1 << 22  # Up to so many entries, a model with shared tables may get one for each edge.
_DENSE_DEGREE = 4.6  # neighbours of a variable: more than a flat lattice has, and fewer than a cubic one


class Traits:
    """Cheap facts that offers go by. None of them builds tables that the model lacks."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.count = len(model.cardinalities)  #: Of the variables.
        self.states = int(model.cardinalities.sum())  #: Over all the variables.
        self.is_spins = isinstance(model, IsingModel)
        self.is_shared = isinstance(model, PairwiseModel)  #: Whether its edges share tables.

    @cached_property
    def entries(self) -> int:
        """The entries that `model.tables` has, or would have."""
        model = self._model
        if isinstance(model, IsingModel):
            return self.states + 4 * len(model.edges)
        return len(model.tables.values) if model._pairs is None else model._pairs.entries

    @cached_property
    def stored(self) -> int:
        """The entries that it holds, where a shared table counts once."""
        return self.entries if self._model._pairs is None else self._model._pairs.stored

    @cached_property
    def links(self) -> int:
        """Ordered pairs of variables that share a factor, counted once for each factor."""
        model = self._model
        if isinstance(model, IsingModel | PairwiseModel):
            return model.edges.size
        return int(model.tables.arities @ (model.tables.arities - 1))

    @cached_property
    def is_pairwise(self) -> bool:
        return self.is_spins or self.is_shared or int(self._model.tables.arities.max()) <= 2

    @cached_property
    def has_zeros(self) -> bool:
        if self._model._pairs is not None:
            return self._model._pairs.zeros > 0
        return not self.is_spins and bool(self._model.tables.values.min() == -np.inf)

    @property
    def grid_count(self) -> float:
        """The variables of a square grid that has at least as many variables and links."""
        return max(self.count, self.links / 4)

    @property
    def has_tables(self) -> bool:
        """Whether each factor has a table of its own, or can be given one at little cost."""
        return not self.is_shared or self.entries <= min(_EXPANDABLE, pairs.MAX_EXPANSION)

    @property
    def is_dense(self) -> bool:
        """Whether variables have too many neighbours for small tables to hold most of them."""
        return self.links > _DENSE_DEGREE * self.count


class Hints(dict[str | int, Any]):
    """What one call leaves for a later one on the same graph, such as an elimination order."""


class Problem:
    """`model` is simple and has a variable or more."""

    def __init__(self, model: Model, earlier: object = None) -> None:
        self.model, self.traits = model, Traits(model)
        #: Engines read and write these. They may come from another model, so each is checked before use.
        self.hints = Hints(earlier if isinstance(earlier, Hints) else ())
        self._analyses: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = {}

    def part(self, index: int | str, model: Model) -> "Problem":
        """The problem for a component or a reduction of this model, whose hints are kept among these."""
        part = Problem(model, self.hints.get(index))
        self.hints[index] = part.hints
        return part

    def analysis(self, key: object, build: Callable[[], _Analysis]) -> _Analysis:
        """Something that several engines need and none changes, built once, on first use."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._analyses:
                self._analyses[key] = build()
        found: _Analysis = self._analyses[key]
        return found
