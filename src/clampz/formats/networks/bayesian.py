"""What the four formats of Bayesian networks share: variables and conditional tables, by name."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from ..._arrays import Floats
from ..._text import quoted
from ...errors import InputError, InputWarning
from ...models import FactorGraph
from ..tokens import is_number

#: A row may sum to this much more or less than 1, since people round each probability to two digits.
ROW_ROUNDING = 0.02


class NamedNetwork:
    """A network as it is read. Every variable is declared before the first table is added."""

    def __init__(self) -> None:
        self.states: dict[str, list[str]] = {}
        self._tables: dict[str, tuple[list[str], Floats]] = {}

    def declare(self, name: str, states: list[str]) -> None:
        if name in self.states:
            raise InputError(f"variable {quoted(name)} is declared twice")
        if not name or not states:
            raise InputError(f"variable {quoted(name)} has no states" if name else "a variable has no name")
        self.states[name] = states

    def shape(self, child: str, parents: Sequence[str]) -> tuple[int, ...]:
        """The shape of a conditional table, whose last axis is the child's."""
        if unknown := [name for name in (child, *parents) if name not in self.states]:
            raise InputError(
                f"the table of {quoted(child)} names {quoted(unknown[0])}, which is not declared"
            )
        if len({child, *parents}) <= len(parents):
            raise InputError(f"the table of {quoted(child)} names a variable twice")
        return tuple(len(self.states[name]) for name in (*parents, child))

    def add(self, child: str, parents: Sequence[str], table: Floats) -> None:
        """The table may be flat, with the child running fastest and the first parent slowest."""
        shape = self.shape(child, parents)
        check_size(child, table, math.prod(shape))
        if child in self._tables:
            raise InputError(f"variable {quoted(child)} has two tables")
        self._tables[child] = [*parents, child], table.reshape(-1, shape[-1])

    def model(self) -> FactorGraph:
        if not self.states:
            raise InputError("it holds no variables")
        index, factors, unnormalised = {name: at for at, name in enumerate(self.states)}, [], []
        for name in self.states:
            if name not in self._tables:
                raise InputError(f"variable {quoted(name)} has no table of probabilities")
            scope, rows = self._tables[name]
            if (np.abs(rows.sum(axis=1) - 1) > ROW_ROUNDING).any():
                unnormalised.append(name)
            with np.errstate(divide="ignore"):
                factors.append(([index[variable] for variable in scope], np.log(rows).ravel()))
        if unnormalised:
            message = (
                f"a row of the table of {quoted(unnormalised[0])} does not sum to 1; it is used as it is"
            )
            warnings.warn(message, InputWarning, stacklevel=2)
        sizes = list(map(len, self.states.values()))
        model = FactorGraph(sizes, factors, labels=index, state_names=self.states.values())
        return model._directed(np.arange(len(sizes)))


def parse_probabilities(child: str, text: str) -> Floats:
    """The numbers of a table or a row, between blanks or commas."""
    words = text.replace(",", " ").split()
    try:
        numbers = np.array(words, np.float64)
    except ValueError:
        numbers = np.array([float(word) if is_number(word) else np.nan for word in words])
    if not (is_right := (numbers >= 0) & (numbers < np.inf)).all():
        wrong = quoted(words[is_right.argmin()])
        raise InputError(f"the table of {quoted(child)} holds {wrong}, which is not a probability")
    return numbers


def check_size(child: str, numbers: Floats, size: int, part: str = "the table") -> None:
    if numbers.size != size:
        raise InputError(f"{part} of {quoted(child)} must hold {size:,} numbers, not {numbers.size:,}")


def not_a_chance_node(name: str, kind: str) -> InputError:
    return InputError(f"{quoted(name)} is of the kind {quoted(kind)}; only tables of chances can be read")
