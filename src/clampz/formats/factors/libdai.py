"""libDAI's factor graphs.

Tokens: the factor count; for each factor its size, labels, cardinalities, the number of entries
listed, and that many pairs of index and weight. Other entries are 0. The first variable runs
fastest, so the indices serve as they are once the scope is reversed.
"""

from typing import TextIO

import numpy as np

from ..._arrays import Flags, Floats, Integers, owners_of, starts_of
from ...errors import InputError
from ...models import FactorGraph, Model, Tables
from ...models.checks import check_cardinalities, check_scopes
from ...models.tables import MAX_ENTRIES, MAX_SCOPE
from .. import notes
from ..source import MAX_UNLISTED, ShareListener
from ..tokens import Tokens, without_comments
from .plain_tables import plain_tables, weights_of


def parse(text: str, progress: ShareListener) -> FactorGraph:
    tokens = Tokens(without_comments(text), progress)
    heads = _heads(tokens)
    arities = tokens.integers(heads, "the size of a factor")
    scope_starts = starts_of(arities)
    owners = owners_of(scope_starts)
    places = (heads + arities)[owners] - (np.arange(len(owners)) - scope_starts[owners])
    labels, firsts, scopes = np.unique(
        tokens.integers(places, "a label"), return_index=True, return_inverse=True
    )
    if len(labels) and labels[0] < 0:
        raise tokens.error(int(places[firsts[0]]), f"the label {labels[0]} is negative")
    sizes = tokens.integers(places + arities[owners], "a cardinality")
    cardinalities = sizes[firsts]
    if (wrong := np.flatnonzero(sizes != cardinalities[scopes])).size:
        variable = scopes[wrong[0]]
        raise tokens.error(
            int(places[wrong[0]]),
            f"variable {labels[variable]} has {sizes[wrong[0]]} states here "
            f"but {cardinalities[variable]} elsewhere",
        )
    check_cardinalities(cardinalities)
    check_scopes(cardinalities, scope_starts, scopes)
    starts = Tables.build(cardinalities, arities, scopes, np.zeros(0)).starts
    values = _entries(tokens, heads + 2 * arities + 1, starts)
    return FactorGraph._from_flat(cardinalities, arities, scopes, values, labels=labels)


def _heads(tokens: Tokens) -> Integers:
    """The first token of each factor."""
    count = tokens.count(0, "the number of factors", MAX_ENTRIES)
    heads = np.empty(min(count, len(tokens)), np.int64)
    found, end = tokens.run(_walk)(tokens.values, heads)
    if found < count:
        arity = tokens.count(end, f"the size of factor {found}", MAX_SCOPE)
        listed = tokens.count(end + 2 * arity + 1, f"the number of entries of factor {found}", MAX_ENTRIES)
        raise InputError(f"the file ends before the last of the {listed} entries of factor {found}")
    if end < len(tokens):
        raise tokens.error(end, f"the file goes on after the last of its {count} factors")
    return heads


def _walk(values: Floats, heads: Integers) -> tuple[int, int]:
    """Fill in heads until a factor is wrong. Return how many are right, and the token reached."""
    at = 1
    for factor in range(len(heads)):
        if at >= len(values) or not 0 <= values[at] <= MAX_SCOPE or values[at] % 1:
            return factor, at
        listed = at + 2 * int(values[at]) + 1
        if (
            listed >= len(values)
            or not 0 <= values[listed] < (len(values) - listed) / 2
            or values[listed] % 1
        ):
            return factor, at
        heads[factor] = at
        at = listed + 1 + 2 * int(values[listed])
    return len(heads), at


def _entries(tokens: Tokens, counts_at: Integers, starts: Integers) -> Floats:
    listed = starts_of(tokens.integers(counts_at, "a number of entries"))
    if (unlisted := starts[-1] - listed[-1]) > MAX_UNLISTED:
        raise InputError(
            f"the tables have {unlisted:,} entries that are not listed; the limit is {MAX_UNLISTED:,}"
        )
    owners = owners_of(listed)
    places = counts_at[owners] + 1 + 2 * (np.arange(len(owners)) - listed[owners])
    indices, logs = tokens.integers(places, "an index"), tokens.logs(places + 1)
    slots = starts[owners] + indices

    def refuse(is_wrong: Flags, cause: str) -> None:
        if is_wrong.any():
            entry = int(is_wrong.argmax())
            raise tokens.error(
                int(places[entry]), f"entry {indices[entry]} of factor {owners[entry]} {cause}"
            )

    refuse((indices < 0) | (slots >= starts[owners + 1]), "is outside its table")
    refuse(np.bincount(slots)[slots] > 1, "is listed twice")
    refuse(~(logs < np.inf), "is negative or not finite")
    values = np.full(starts[-1], -np.inf)
    values[slots] = logs
    return values


def write(model: Model, stream: TextIO) -> None:
    tables, ids = plain_tables(model, cover_variables=True), notes.integer_ids(model.labels)
    weights, sizes = weights_of(tables), tables.cardinalities.tolist()
    stream.write(
        notes.to_line("#", notes.names_of(model, ids) | notes.structure_of(model))
        + f"{tables.factor_count}\n"
    )
    for factor in range(tables.factor_count):
        scope = tables.scope(factor).tolist()[::-1]
        table = weights[tables.starts[factor] : tables.starts[factor + 1]].tolist()
        labels, shape = (" ".join(str(names[variable]) for variable in scope) for names in (ids, sizes))
        stream.write(f"\n{len(scope)}\n{labels}\n{shape}\n{len(table)}\n")
        stream.writelines(f"{index} {weight!r}\n" for index, weight in enumerate(table))
