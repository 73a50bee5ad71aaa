"""The Bayesian Interchange Format.

    variable sleep { type discrete [ 2 ] { poor, good }; }
    probability ( sleep | exercise ) { (most days) 0.1, 0.9; default 0.5, 0.5; }

A `table` lists every entry, with the child running slowest and the last parent fastest.
"""

import math
import re
from collections.abc import Callable

import numpy as np

from ..._arrays import Floats
from ..._text import quoted
from ...errors import InputError
from ...models import FactorGraph
from ..source import MAX_UNLISTED
from .bayesian import NamedNetwork, check_size, not_a_chance_node, parse_probabilities
from .blocks import BlockText, Declaration

#: Two slashes after a colon start no comment, since a property may hold a web address.
_COMMENT = r"/\*(?s:.*?)(?:\*/|\Z)|(?<!:)//.*"
_TYPE = re.compile(r"(?:^|;)\s*+type\s++(\w++)\s*+(?:\[\s*+(\d{1,18})\s*+\])?\s*+(?:\{([^}]*)\})?", re.I)
_KEYWORD = re.compile(r"(table|default|property)\b(.*)", re.I | re.S)


def parse(text: str) -> FactorGraph:
    source, network = BlockText(text, _COMMENT, '[^"]'), NamedNetwork()
    unlisted = 0
    for block in sorted(source.blocks(), key=lambda block: block.keyword == "probability"):
        with source.locating(block.start):
            if block.keyword == "variable":
                _declare(source, block, network)
            elif block.keyword == "probability":
                child, *parents = _scope(source, block, network)
                unlisted += math.prod(network.shape(child, parents)) - len(block.body)
                if unlisted > MAX_UNLISTED:
                    raise InputError(f"the tables pass the limit of {MAX_UNLISTED:,} entries not listed")
                network.add(child, parents, _table(source, block.body, child, parents, network))
            elif block.keyword != "network":
                raise InputError(f"expected network, variable or probability, not {quoted(block.keyword)}")
    return network.model()


def _names(source: BlockText, text: str, fit: Callable[[list[str]], bool]) -> list[str]:
    """The names between commas, which may hold spaces, unless only those between blanks fit."""
    names = [source.name(part) for part in text.split(",") if part and not part.isspace()]
    if fit(names):
        return names
    words = list(map(source.name, text.replace(",", " ").split()))
    return words if fit(words) or "," not in text else names


def _declare(source: BlockText, block: Declaration, network: NamedNetwork) -> None:
    name, declared = source.name(block.header), _TYPE.search(block.body)
    if declared and declared[1].lower() != "discrete":
        raise not_a_chance_node(name, declared[1])
    if not (declared and declared[2] and declared[3]):
        raise InputError(f"variable {quoted(name)} lacks its `type discrete [ COUNT ] {{ STATES }}`")
    count = int(declared[2])
    states = _names(source, declared[3], lambda names: len(names) == count)
    if len(states) != count:
        raise InputError(f"variable {quoted(name)} declares {count:,} states but lists {len(states):,}")
    network.declare(name, states)


def _scope(source: BlockText, block: Declaration, network: NamedNetwork) -> list[str]:
    """The child, and then its parents. The oldest files have no bar between them."""
    inside = block.header.removeprefix("(").removesuffix(")").replace("|", ",")
    if not (scope := _names(source, inside, lambda names: all(name in network.states for name in names))):
        raise InputError("a table names no variable")
    return scope


def _table(source: BlockText, body: str, child: str, parents: list[str], network: NamedNetwork) -> Floats:
    *sizes, width = network.shape(child, parents)
    indices = [{state: at for at, state in enumerate(network.states[name])} for name in parents]
    rows, default = np.full((math.prod(sizes), width), np.nan), None

    def row_of(text: str) -> Floats:
        check_size(child, numbers := parse_probabilities(child, text), width, "each row")
        return numbers

    def fill(place: int | slice, numbers: Floats) -> None:
        if ((rows[place] >= 0) & (rows[place] != numbers)).any():
            raise InputError(f"the table of {quoted(child)} gives one row in two ways")
        rows[place] = numbers

    for statement in filter(None, map(str.strip, body.split(";"))):
        if statement.startswith("("):
            given, _, numbers = statement[1:].rpartition(")")
            states = _names(source, given, lambda names: len(names) == len(parents))
            fill(_row_number(child, states, indices), row_of(numbers))
        elif (keyword := _KEYWORD.match(statement)) is None:
            wrong = quoted(source.name(statement))
            raise InputError(f"the table of {quoted(child)} holds {wrong}, which is not a row")
        elif keyword[1].lower() == "table":
            check_size(child, table := parse_probabilities(child, keyword[2]), rows.size)
            fill(slice(None), table.reshape(width, -1).T)
        elif keyword[1].lower() == "default":
            default = row_of(keyword[2])
    if (is_missing := np.isnan(rows[:, 0])).any():
        if default is None:
            first = zip(parents, np.unravel_index(is_missing.argmax(), sizes), strict=True)
            named = ", ".join(quoted(network.states[name][state]) for name, state in first)
            raise InputError(f"the table of {quoted(child)} is missing the row ({named})")
        rows[is_missing] = default
    return rows


def _row_number(child: str, states: list[str], indices: list[dict[str, int]]) -> int:
    if len(states) != len(indices) or not all(map(dict.__contains__, indices, states)):
        named = ", ".join(map(quoted, states))
        raise InputError(
            f"the table of {quoted(child)} has the row ({named}), which no states of its parents fit"
        )
    number = 0
    for state, index in zip(states, indices, strict=True):
        number = number * len(index) + index[state]
    return number
