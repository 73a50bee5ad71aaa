"""What a query names: its targets, and its evidence as states, sets of states and likelihoods."""

from collections.abc import Hashable, Iterable, Mapping, Set
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Floats, Integers, starts_of
from ...errors import InputError
from ...models import Model
from ...models.base import FREE
from ...models.checks import as_floats
from ...simplify.gates import with_gates


class Evidence(NamedTuple):
    states: Integers  #: The state of each observed variable, and FREE elsewhere.
    weights: Floats  #: A log-likelihood for each state of each variable, end to end.
    observed: tuple[int, ...]  #: The variables that have a state, in ascending order.
    weighted: tuple[int, ...]  #: Those that have weights.


class Names:
    """Looks up one model's labels and states, in time that does not grow with the model."""

    def __init__(self, model: Model) -> None:
        self.model, self.state_names = model, model.state_names
        self.gated = with_gates(model)  #: What queries run on. Its first variables are the model's.
        self.firsts = starts_of(self.gated.cardinalities)
        self._observed = frozenset(np.flatnonzero(model.evidence != FREE).tolist())

    def evidence(self, evidence: Mapping[Any, Any] | None, likelihoods: Mapping[Any, Any] | None) -> Evidence:
        """The model's own evidence, and this."""
        states, weights = self.gated.evidence.copy(), np.zeros(self.firsts[-1])
        observed, weighted = set(self._observed), set()
        for label, value in _items("evidence", evidence):
            variable = self.model._index_of(label)
            allowed = self._allowed(variable, value)
            if len(allowed) == 1 and variable not in observed:
                states[variable] = allowed[0]
                observed.add(variable)
            else:  # a contradiction leaves no state any weight
                row = weights[self.firsts[variable] : self.firsts[variable + 1]]
                row[np.isin(np.arange(len(row)), allowed, invert=True)] = -np.inf
                weighted.add(variable)
        for label, value in _items("likelihoods", likelihoods):
            variable = self.model._index_of(label)
            weights[self.firsts[variable] : self.firsts[variable + 1]] += self._logs(variable, value)
            weighted.add(variable)
        return Evidence(states, weights, tuple(sorted(observed)), tuple(sorted(weighted)))

    def _allowed(self, variable: int, value: Any) -> list[int]:
        """A tuple is the name of a state if there is one of that name."""
        is_one = isinstance(value, str | bytes) or not isinstance(value, Iterable)
        if is_one or (isinstance(value, tuple | frozenset) and value in self.state_names[variable]):
            return [self._state(variable, value)]
        label = self.model.labels[variable]
        if isinstance(value, Mapping):
            raise InputError(
                f"the evidence on {label!r} must be a state or a list; weights go in likelihoods"
            )
        names = value.tolist() if hasattr(value, "tolist") else list(value)
        if not isinstance(names, list):  # an array with no axes
            return [self._state(variable, names)]
        is_vector = all(isinstance(name, Real) and 0 <= float(name) <= 1 for name in names)
        if (
            is_vector
            and len(names) == len(self.state_names[variable]) > 1
            and not isinstance(value, Set | range)
        ):
            raise InputError(
                f"the evidence {names} on {label!r} looks like a weight for each state, which goes in "
                "likelihoods; to list the states that are left, give them as a set"
            )
        return [self._state(variable, name) for name in names]

    def _state(self, variable: int, name: Hashable) -> int:
        try:
            return self.state_names[variable].index(name)
        except ValueError:
            return self.model._state_of(variable, name)

    def _logs(self, variable: int, value: Any) -> Floats:
        what, size = f"the likelihoods of {self.model.labels[variable]!r}", len(self.state_names[variable])
        if isinstance(value, Mapping):
            by_state = {self._state(variable, name): number for name, number in value.items()}
            if lacking := [name for at, name in enumerate(self.state_names[variable]) if at not in by_state]:
                raise InputError(f"{what} must be {size} numbers, but {lacking[0]!r} has none")
            value = [by_state[state] for state in sorted(by_state)]
        numbers = as_floats(what, value)
        if numbers.shape != (size,):
            raise InputError(f"{what} must be {size} numbers, one for each state")
        if not 0 <= numbers.min() <= numbers.max() < np.inf:
            raise InputError(f"{what} must be finite and not negative; they are not logs")
        logs: Floats = np.log(numbers, out=np.full(size, -np.inf), where=numbers > 0)
        return logs


def variables_named(model: Model, what: str, labels: Any) -> tuple[int, ...]:
    """The variables of a list of distinct labels. Text or a number is one label."""
    listed = [labels] if isinstance(labels, str) or not isinstance(labels, Iterable) else labels
    variables = tuple(
        model._index_of(label if isinstance(label, Hashable) else str(label)) for label in listed
    )
    if len(set(variables)) < len(variables):
        repeated = next(variable for at, variable in enumerate(variables) if variable in variables[:at])
        raise InputError(f"{what} names {model.labels[repeated]!r} twice")
    return variables


def _items(what: str, given: Mapping[Any, Any] | None) -> Iterable[tuple[Any, Any]]:
    if given is not None and not hasattr(given, "items"):
        raise InputError(f"{what} must be a dict by label, not {type(given).__name__}")
    return () if given is None else given.items()
