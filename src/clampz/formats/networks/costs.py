"""toulbar2's cost function networks, .wcsp and .cfn, with log-weight = -cost.

A .wcsp file is a name and four numbers (variables, largest domain, functions, upper bound), the domain
sizes, and each function as its arity, scope, default cost, number of tuples and those tuples with
their costs. A negative arity offers the table for reuse, and a negative number of tuples reuses one.
A .cfn file is JSON in which quotes, commas, colons and the kind of bracket carry no meaning. Values that
have no names can be called v0, v1 and so on.
"""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..._arrays import Floats, Integers
from ..._text import quoted
from ...errors import InputError
from ...models import FactorGraph
from ...models.checks import as_floats, as_integers, check_cardinalities, variable_range
from ...models.tables import MAX_ENTRIES, MAX_SCOPE, MAX_VARIABLES
from ..source import ShareListener
from ..tokens import Tokens, is_number, without_comments

#: The tables may hold this many costs in all. A default fills a table, so a small file can imply many.
MAX_COSTS = 100_000_000
#: A sum of costs may be off by this share of their size. It is never taken to be off by a whole unit.
_ROUNDING = 1e-12
#: A table over every variable is quick to build and to sum if it has at most 2 to this power of entries.
_LARGEST_TOTAL_BITS = 18
_KEYWORD = re.compile(r"\s-1\s+([A-Za-z<>=]\S*)")
_BRACKET = re.compile(r"([][{}])")
_Nested = list[Any]  #: Words, and lists like this one.


class _CostTables:
    """Tables of costs as they are read."""

    def __init__(self, sizes: Integers) -> None:
        check_cardinalities(sizes)
        self.sizes, self._entries = sizes, 0
        self.scopes: list[list[int]] = []
        self.costs: list[Floats] = []

    def shape(self, scope: list[int]) -> tuple[int, ...]:
        """Count a table over this scope against the limit, before it is made."""
        if len(scope) > MAX_SCOPE:
            raise InputError(f"it has {len(scope):,} variables; the limit is {MAX_SCOPE}")
        for variable in scope:
            if not 0 <= variable < len(self.sizes):
                raise InputError(f"it names variable {variable}, but {variable_range(len(self.sizes))}")
        shape = tuple(self.sizes[scope].tolist())
        self._entries += math.prod(shape)
        if self._entries > MAX_COSTS:
            raise InputError(f"with it, the tables pass the limit of {MAX_COSTS:,} costs in all")
        return shape

    def add(self, scope: list[int], costs: Floats) -> None:
        if not (costs > -np.inf).all():
            raise InputError("it has a cost that is not a number, or is infinitely good")
        self.scopes.append(scope)
        self.costs.append(costs)

    def model(self, bound: float, **names: Any) -> FactorGraph:
        """An assignment whose total cost reaches the bound is forbidden.

        Single costs mostly say so already. Otherwise a small model gets one more table, and a large one
        a floor.
        """
        least = [float(costs.min()) for costs in self.costs]
        # Decimal costs that add up to the bound must reach it, whichever way floats round their sum.
        bound -= min(_ROUNDING * max(abs(bound), *map(abs, least), 1), 0.5)
        room = max(bound - math.fsum(least), 0) if math.inf not in least else 0
        tables: dict[int, Floats] = {}  # by identity, so that a shared table stays shared
        for costs, lowest in zip(self.costs, least, strict=True):
            if id(costs) not in tables:
                tables[id(costs)] = np.where(costs >= lowest + room, -np.inf, 0.0 - costs)
        factors = [(scope, tables[id(costs)]) for scope, costs in zip(self.scopes, self.costs, strict=True)]
        worst = {key: table.min(initial=np.inf, where=table > -np.inf) for key, table in tables.items()}
        if math.fsum(worst[id(costs)] for costs in self.costs) > -bound:
            return FactorGraph(self.sizes, factors, **names)
        used = sorted({variable for scope in self.scopes for variable in scope if self.sizes[variable] > 1})
        if np.log2(self.sizes[used]).sum() > _LARGEST_TOTAL_BITS:
            return FactorGraph(self.sizes, factors, **names)._with(_floor=-bound)
        states = dict(zip(used, np.indices(self.sizes[used].tolist(), sparse=True), strict=True))
        totals = np.zeros(self.sizes[used])
        for scope, table in factors:
            totals += table[tuple(states.get(variable, 0) for variable in scope)]
        return FactorGraph(self.sizes, [*factors, (used, np.where(totals > -bound, 0.0, -np.inf))], **names)


def _sparse(shape: tuple[int, ...], default: float, states: Integers, listed: Floats) -> Floats:
    if (wrong := np.argwhere((states < 0) | (states >= shape))).size:
        row, axis = wrong[0]
        raise InputError(f"it lists the value {states[row, axis]} in a domain of size {shape[axis]}")
    costs = np.full(math.prod(shape), default)
    costs[states @ np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)] = listed
    return costs.reshape(shape)


def _not_a_table(kind: str) -> InputError:
    return InputError(f"it uses the cost function {quoted(kind)}; only tables of costs can be read")


def parse_wcsp(text: str, progress: ShareListener) -> FactorGraph:
    text = without_comments(text)
    if (name := re.search(r"\S+", text)) is None:
        raise InputError("the file is empty")
    if (keyword := _KEYWORD.search(text)) and not is_number(keyword[1]):
        raise _not_a_table(keyword[1])
    tokens = Tokens(text, progress, skip=name.end())
    count = tokens.count(0, "the number of variables", MAX_VARIABLES)
    functions = tokens.count(2, "the number of cost functions", MAX_ENTRIES)
    if len(tokens) < 4 + count:
        raise InputError(f"the file ends before the last of its {count:,} domain sizes")
    network = _CostTables(np.abs(tokens.integers(np.arange(4, 4 + count), "a domain size")))
    at, shared = 4 + count, list[Floats]()
    for function in range(functions):
        try:
            at = _wcsp_function(tokens.values, at, network, shared)
        except InputError as error:
            raise tokens.error(at, f"cost function {function} (counting from 0): {error}") from None
    if at < len(tokens):
        raise tokens.error(at, f"the file goes on after the last of its {functions:,} cost functions")
    return network.model(float(tokens.values[3]))


def _wcsp_function(values: Floats, at: int, network: _CostTables, shared: list[Floats]) -> int:
    """Add the function that starts at this token, and return the token after it."""

    def take(count: int) -> Floats:
        nonlocal at
        if (at := at + count) > len(values):
            raise InputError("the file ends before it does")
        return values[at - count : at]

    arity = as_integers("its arity", take(1)).item()
    scope = as_integers("its variables", take(abs(arity))).tolist()
    shape, default = network.shape(scope), take(1).item()
    listed = as_integers("its number of tuples", take(1)).item()
    if listed >= 0:
        rows = take(listed * (len(scope) + 1)).reshape(listed, len(scope) + 1)
        costs = _sparse(shape, default, as_integers("its values", rows[:, :-1]), rows[:, -1])
    elif -listed > len(shared) or (costs := shared[-listed - 1]).shape != shape:
        raise InputError(f"there is no shared table {-listed} of shape {shape}")
    if arity < 0:
        shared.append(costs)
    network.add(scope, costs)
    return at


def parse_cfn(text: str) -> FactorGraph:
    """Where the file maximises, its numbers are log-weights as they stand."""
    whole = _nested(text)
    parts = [part for part in whole[0] if isinstance(part, list)] if len(whole) == 1 else []
    if len(parts) != 3 or not parts[0] or not re.fullmatch(r"[<>][-+]?[\d.]+", str(parts[0][-1])):
        raise InputError('expected a problem with a bound such as "<10.0", then variables, then functions')
    sign = 1.0 if parts[0][-1][0] == "<" else -1.0
    labels, domains = _variables(parts[1])
    network = _CostTables(as_integers("the domain sizes", np.array(list(map(len, domains)), np.int64)))
    index = {label: at for at, label in enumerate(labels)}
    functions, tables = _named(parts[2]), dict[Hashable, Floats]()
    # A function may borrow the table of a later one, so those that list their own come first.
    for name, fields in sorted(functions, key=lambda function: isinstance(function[1][-1], str)):
        try:
            if "type" in fields:
                raise _not_a_table(str([*fields, ""][fields.index("type") + 1]))
            scope, *rest = (field for field in fields if field not in ("scope", "defaultcost", "costs"))
            variables = [_position(word, index, "variable") for word in _words(scope)]
            shape = network.shape(variables)
            tables[name] = _cfn_costs(rest, shape, [domains[at] for at in variables], sign, tables)
            network.add(variables, tables[name])
        except ValueError as error:
            cause = error if isinstance(error, InputError) else "expected a scope and costs"
            raise InputError(f"function {name!r}: {cause}") from None
    names = domains if any(isinstance(domain, list) for domain in domains) else None
    return network.model(
        sign * float(as_floats("mustbe", parts[0][-1][1:])), labels=labels, state_names=names
    )


def _nested(text: str) -> _Nested:
    plain = re.sub(r"(?m)^[ \t]*#.*|//.*", "", text).translate(str.maketrans('",:', "   "))
    open_lists: list[_Nested] = [[]]
    for piece in _BRACKET.split(plain):
        if piece in ("[", "{"):
            open_lists.append([])
            open_lists[-2].append(open_lists[-1])
        elif piece not in ("]", "}"):
            open_lists[-1] += piece.split()
        elif open_lists.pop() is not None and not open_lists:
            raise InputError("it closes a bracket that is not open")
    if len(open_lists) > 2:  # toulbar2 never looks for the last one, and its own examples lack it
        raise InputError("the file ends before its brackets close")
    return open_lists[0]


def _named(items: _Nested) -> list[tuple[Hashable, Any]]:
    """Each number or list under the name before it, or else under its position."""
    found: list[tuple[Hashable, Any]] = []
    name = None
    for item in items:
        if name is None and isinstance(item, str) and item[0] not in "0123456789-.+":
            name = item
        elif item:
            found.append((len(found) if name is None else name, item))
            name = None
        else:
            raise InputError(f"{name or len(found)!r} is empty")
    if name is not None:
        raise InputError(f"nothing follows the name {quoted(name)}")
    return found


def _variables(items: _Nested) -> tuple[list[Hashable], list[Sequence[Hashable]]]:
    named = _named(items)
    return [label for label, _ in named], [
        _words(domain)
        if isinstance(domain, list)
        else range(abs(as_integers("a domain size", domain).item()))
        for _, domain in named
    ]


def _words(item: Any) -> list[str]:
    if not isinstance(item, list) or list in map(type, item):
        raise InputError("expected a list of names or numbers, with no list inside it")
    return item


def _position(word: str, index: dict[Hashable, int], what: str) -> int:
    if word not in index and not re.fullmatch("[0-9]{1,15}", word):
        raise InputError(f"there is no {what} {quoted(word)}")
    return index[word] if word in index else int(word)


def _cfn_costs(
    fields: _Nested,
    shape: tuple[int, ...],
    domains: list[Sequence[Hashable]],
    sign: float,
    tables: dict[Hashable, Floats],
) -> Floats:
    """From a default and tuples, a full list, or the name of another function."""

    def costs_of(words: list[str]) -> Floats:
        numbers = as_floats("its costs", words)
        return np.where(np.isinf(numbers), np.inf, sign * numbers)

    if len(fields) == 2:
        words, width = _words(fields[1]), len(shape) + 1
        if len(words) % width:
            raise InputError(f"its tuples must each have {len(shape)} values and a cost")
        states = np.empty((len(words) // width, len(shape)), np.int64)
        for axis, domain in enumerate(domains):
            index = {f"v{name}" if isinstance(name, int) else name: at for at, name in enumerate(domain)}
            states[:, axis] = [_position(word, index, "value") for word in words[axis::width]]
        return _sparse(shape, costs_of(fields[:1]).item(), states, costs_of(words[width - 1 :: width]))
    (costs,) = fields
    if isinstance(costs, str):
        if costs not in tables or tables[costs].shape != shape:
            raise InputError(f"no function {quoted(costs)} has a table of shape {shape}")
        return tables[costs]
    if len(costs) != math.prod(shape):
        raise InputError(f"it lists {len(costs):,} costs where its scope needs {math.prod(shape):,}")
    return costs_of(_words(costs)).reshape(shape)
