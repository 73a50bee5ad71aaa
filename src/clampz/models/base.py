"""What the kinds of model share: names, evidence and scoring."""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, Integers, frozen, starts_of
from .._labels import LabelIndex
from ..core.budget import Budget, format_bytes
from ..core.costs import SPARE_MEMORY
from ..errors import InputError, LimitError, expect
from .checks import as_integers, state_range, variable_range
from .factors import Factors
from .pairs import Pairs
from .tables import Tables

FREE = -1  #: The evidence of a variable that is not observed.
_SCORED_AT_ONCE = 1 << 22  # Rows are scored in batches that read about so many variables of scopes.


class BaseModel(ABC):
    """An immutable distribution over discrete variables, up to its normaliser Z."""

    cardinalities: Integers  #: The number of states of each variable.
    offset: float  #: A constant in every log-weight.
    evidence: Integers  #: The state that each variable is fixed to, or -1.
    labels: Sequence[Hashable]  #: The name of each variable; by default its index.
    _state_names: Sequence[Sequence[Hashable]] | None
    _pairs: Pairs | None = None  #: The same log-weights with shared tables, where the model keeps them so.
    _children: Integers | None = None  #: The directions of a Bayesian network; see `models.directions`.
    _is_formula = False  #: Whether Z counts solutions.
    _floor: float = -math.inf  #: A log-weight that does not exceed it is forbidden; see `models.floor`.

    def _store(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def _name(
        self, labels: Iterable[Hashable] | None, state_names: Iterable[Iterable[Hashable]] | None
    ) -> None:
        """Check and store the names, and start with no evidence."""
        count = len(self.cardinalities)
        self._store(labels=range(count), _state_names=None, evidence=frozen(np.full(count, FREE)))
        if labels is not None:
            self._store(labels=_distinct("labels", labels, count))
        if state_names is not None:
            expect(isinstance(state_names, Iterable), "state_names", "a list for each variable", state_names)
            rows = list(state_names)
            if len(rows) != count:
                raise InputError(f"there are {len(rows)} lists of state names for {count} variables")
            named = zip(self.labels, rows, self.cardinalities.tolist(), strict=True)
            self._store(
                _state_names=tuple(
                    _distinct(f"state names of {label!r}", row, size) for label, row, size in named
                )
            )

    def _with(self, **changes: Any) -> Self:
        model = object.__new__(type(self))
        model._store(**{**vars(self), **changes})
        return model

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"models are immutable: build a new one to change {name}")

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        for value in attributes.values():  # unpickled arrays come back writable
            for array in value if isinstance(value, Tables | Pairs) else [value]:
                if isinstance(array, np.ndarray):
                    frozen(array)
        self._store(**attributes)

    @property
    @abstractmethod
    def tables(self) -> Tables:
        """The factors in flat form, without the evidence."""

    @property
    @abstractmethod
    def _factors(self) -> Factors:
        """The factors as the model keeps them. Asking them anything but `dense` builds no table."""

    @property
    def _is_unweighted(self) -> bool:
        """Whether Z is a whole number of solutions."""
        return False

    def _has_room(self, budget: Budget, per_entry: float, per_factor: float = 0) -> bool:
        """Whether work fits that takes so many bytes for each entry of `tables`, and for each factor."""
        return self._bytes_at(per_entry, per_factor) <= max(budget.memory, SPARE_MEMORY)

    def _check_room(self, budget: Budget, per_entry: float, per_factor: float = 0) -> None:
        if not self._has_room(budget, per_entry, per_factor):
            raise LimitError(
                f"this needs a table for each factor, which is {self._factors.entries:.3g} entries and "
                f"{format_bytes(self._bytes_at(per_entry, per_factor))} in all, and the memory limit is "
                f"{format_bytes(budget.memory)}"
            )

    def _bytes_at(self, per_entry: float, per_factor: float) -> float:
        return per_entry * self._factors.entries + per_factor * self._factors.factor_count

    def _outline(self) -> Tables:
        """Enough of `tables` to plan an elimination. The entries are left out unless they cost little."""
        factors = self._factors
        if factors.entries <= factors.stored:
            return self.tables
        values = np.broadcast_to(0.0, factors.entries)
        return Tables.build(self.cardinalities, factors.arities, factors.scopes, values, factors.offset)

    def _with_gates(self, track_factors: bool = False) -> Any:
        """A model with the same Z and small tables, whose first variables are these; see `models.formula`."""
        return self

    def _with_gate_states(self, rows: Integers) -> Integers:
        """Rows of states or `FREE`, as rows for `_with_gates`. A gate that they leave open is `FREE`."""
        return rows

    def _by_factor(self, entries: Floats) -> Sequence[Floats] | Floats:
        """An array laid out as `tables.values`, as a result shows it. An axis after the first stays last."""
        if entries.ndim == 1:
            return self.tables.split(entries)
        columns = map(self.tables.split, entries.T)
        return [frozen(np.stack(ends, axis=-1)) for ends in zip(*columns, strict=True)]

    @property
    def state_names(self) -> Sequence[Sequence[Hashable]]:
        """The names of each variable's states."""
        if self._state_names is not None:
            return self._state_names
        sizes = self.cardinalities.tolist()
        names = {size: range(size) for size in set(sizes)}
        return tuple(map(names.__getitem__, sizes))

    def _scopes(self) -> tuple[Integers, Integers]:
        """Where each factor's variables start, and those variables. No shared table is expanded for it."""
        factors = self._factors
        return frozen(starts_of(factors.arities)), frozen(factors.scopes)

    @abstractmethod
    def scaled(self, beta: float) -> Self:
        """The model with every log-weight times `beta`. Forbidden states stay forbidden."""

    @property
    def factors(self) -> tuple[tuple[tuple[int, ...], Floats], ...]:
        """Each factor as (scope, table of log-weights). Together they give the log-weight."""
        tables = self.tables
        shaped = tables.split(tables.values)
        listed = [(tuple(tables.scope(f).tolist()), table) for f, table in enumerate(shaped)]
        if self.offset:
            listed.append(((), frozen(np.array(self.offset))))
        return tuple(listed)

    def clamp(self, states: Mapping[int, int]) -> Self:
        """The model with Z restricted to `states`, as {variable: state} by index. Numbering is unchanged."""
        expect(hasattr(states, "items"), "states", "a mapping from variables to states", states)
        evidence = self.evidence.copy()
        for variable, state in states.items():
            if not isinstance(variable, numbers.Integral) or not 0 <= variable < len(evidence):
                hint = "; clamp takes indices, and observe takes labels" if variable in self._indices else ""
                raise InputError(f"there is no variable {variable!r}: {variable_range(len(evidence))}{hint}")
            size = int(self.cardinalities[variable])
            if not isinstance(state, numbers.Integral) or not 0 <= state < size:
                raise InputError(
                    f"the evidence gives variable {self._called(variable)} the value {state!r}, "
                    f"but {state_range(size)}"
                )
            if evidence[variable] not in (FREE, state):
                fixed = self.state_names[variable][evidence[variable]]
                raise InputError(f"variable {self._called(variable)} is already fixed to state {fixed!r}")
            evidence[variable] = state
        return self._with(evidence=frozen(evidence))

    def observe(self, states: Mapping[Any, Any]) -> Self:
        """As `clamp`, with {label: state name}. Either may be given as the text that it prints as."""
        return self.clamp(self._by_index(states))

    def do(self, states: Mapping[Any, Any]) -> Self:
        """An intervention, which only a Bayesian network allows: see `FactorGraph.do`."""
        raise InputError(
            "an intervention needs a Bayesian network, and this model has no directions: its factors do not "
            "say which variable depends on which. Read a BIF, XMLBIF, NET, XDSL or UAI BAYES file, with no "
            "beta, or build a FactorGraph with directed=True; to condition instead, use observe"
        )

    def _by_index(self, states: Mapping[Any, Any]) -> dict[int, int]:
        expect(hasattr(states, "items"), "states", "a mapping from labels to states", states)
        indices: dict[int, int] = {}
        for label, name in states.items():
            variable = self._index_of(label)
            state = self._state_of(variable, name)
            if indices.setdefault(variable, state) != state:
                raise InputError(f"variable {label!r} is given two states")
        return indices

    def _called(self, variable: int) -> str:
        """A variable as an error names it: by its label, and by its index too if that differs."""
        label = self.labels[variable]
        return str(variable) if str(label) == str(variable) else f"{label!r} (index {variable})"

    @cached_property
    def _indices(self) -> LabelIndex:
        return LabelIndex(self.labels)

    def _index_of(self, label: Hashable) -> int:
        expect(isinstance(label, Hashable), "a label", "hashable", label)
        if (index := self._indices.get(label)) is None:
            raise InputError(f"no variable has the label {label!r}")
        return index

    def _state_of(self, variable: int, name: Hashable) -> int:
        expect(isinstance(name, Hashable), f"the state of {self.labels[variable]!r}", "one name", name)
        names = list(self.state_names[variable])
        if name in names:
            return names.index(name)
        texts = [str(each) for each in names]
        for spelling in (str(name), str(name).removeprefix("+")):
            if spelling in texts:
                return texts.index(spelling)
        if self._state_names is None and str(name) == "0":  # spin -1, by its index
            return 0
        shown = ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")
        raise InputError(f"variable {self.labels[variable]!r} has no state {name!r}; it has {shown}")

    def log_weight(self, states: ArrayLike) -> Any:
        """The score of each row of state indices, or of a single row. It is -inf against evidence."""
        given = as_integers("states", states)
        rows = np.atleast_2d(given)
        if given.ndim not in (1, 2) or rows.shape[1] != len(self.cardinalities):
            raise InputError(
                f"states must have one column for each of {len(self.cardinalities)} variables, "
                f"not shape {given.shape}"
            )
        if (wrong := np.argwhere((rows < 0) | (rows >= self.cardinalities))).size:
            row, variable = wrong[0]
            raise InputError(
                f"row {row} gives variable {self._called(variable)} the value {rows[row, variable]}, "
                f"but {state_range(int(self.cardinalities[variable]))}"
            )
        factors, scores = self._factors, np.empty(len(rows))
        step = max(1, _SCORED_AT_ONCE // max(1, int(factors.arities.sum()))) if len(rows) > 1 else 1
        for first in range(0, len(rows), step):
            scores[first : first + step] = (
                factors.terms(rows[first : first + step]).sum(axis=1) + factors.offset
            )
        scores[((self.evidence != FREE) & (rows != self.evidence)).any(axis=1)] = -np.inf
        scores[scores <= self._floor] = -np.inf
        return scores if given.ndim == 2 else float(scores[0])


def _distinct(what: str, names: Iterable[Hashable], count: int) -> tuple[Hashable, ...]:
    try:
        listed = tuple(names.tolist() if isinstance(names, np.ndarray) else names)
        repeats = len(set(listed)) < len(listed)
    except TypeError as error:
        raise InputError(f"the {what} must be a list of hashable values: {error}") from None
    if len(listed) != count:
        raise InputError(f"there are {len(listed)} {what} where {count} are needed")
    if repeats:
        raise InputError(f"the {what} repeat {Counter(listed).most_common(1)[0][0]!r}")
    return listed
