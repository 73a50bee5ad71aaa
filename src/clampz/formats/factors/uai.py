"""The UAI model format, and toulbar2's LG, which has natural logs in place of weights.

Tokens: MARKOV or BAYES; n; n cardinalities; the factor count; each scope as its size and variables;
each table as its length and entries, the last variable running fastest. Nothing is renormalised.
"""

import itertools
import re
from typing import TextIO

import numpy as np

from ..._arrays import Floats, Integers, frozen, owners_of, starts_of
from ..._text import quoted
from ...errors import InputError
from ...models import FactorGraph, Model, Tables
from ...models.checks import as_floats, check_cardinalities, check_entries, check_scopes, variable_range
from ...models.directions import last_variables
from ...models.tables import MAX_ENTRIES, MAX_SCOPE, MAX_VARIABLES
from .. import notes
from ..couplings.edges import plain_decimal
from ..source import ShareListener
from ..tokens import Tokens, without_comments, without_dimacs_comments
from .plain_tables import plain_tables, weights_of
from .uai_writers import field_as_meant, network_as_meant

#: A weight that lies this many nats below another adds nothing to it in double precision.
_UNDERFLOW = 1000.0


def parse_logs(text: str, progress: ShareListener, noted: notes.Notes) -> FactorGraph:
    model = parse(text, progress, logs=True)
    tables = model.tables
    if "forbidden" in noted:
        stand_in = as_floats("the stand-in for -inf in its clampz note", noted["forbidden"]).max(
            initial=-np.inf
        )
        is_forbidden = tables.values <= stand_in * (1 - 1e-12)  # large files are parsed to two roundings
        tables = tables._replace(values=frozen(np.where(is_forbidden, -np.inf, tables.values)))
    return model._with(_tables=tables)


def parse(commented: str, progress: ShareListener, *, logs: bool = False) -> FactorGraph:
    text = without_dimacs_comments(without_comments(commented))
    header = re.search(r"\S+", text)
    if header is None:
        raise InputError("the file is empty")
    if header[0].upper() not in ("MARKOV", "BAYES"):
        raise InputError(f"a UAI model starts with MARKOV or BAYES, not {quoted(header[0])}")
    tokens = Tokens(text, progress, skip=header.end())
    count = tokens.count(0, "the number of variables", MAX_VARIABLES)
    if count >= len(tokens):
        raise InputError(f"the file ends after {len(tokens) - 1} of the {count:,} cardinalities")
    cardinalities = tokens.integers(np.arange(1, count + 1), "a cardinality")
    check_cardinalities(cardinalities)
    arities, scopes, end = _scopes(tokens, count)
    check_scopes(cardinalities, starts_of(arities), scopes)
    shape = Tables.build(cardinalities, arities, scopes, np.zeros(0))
    values = _entries(tokens, shape.starts, end, logs)
    check_entries(shape.starts, values)
    tables = Tables.build(cardinalities, arities, scopes, values)
    if header[0].upper() == "MARKOV":
        return FactorGraph._trusted(field_as_meant(tables, commented))
    tables = network_as_meant(tables, commented)
    return FactorGraph._trusted(tables)._directed(last_variables(tables.scope_starts, tables.scopes, count))


def _scopes(tokens: Tokens, count: int) -> tuple[Integers, Integers, int]:
    """The arities, the scopes end to end, and the index of the token after them."""
    factors, first = tokens.count(count + 1, "the number of factors", MAX_ENTRIES), count + 2
    arities = np.empty(min(factors, len(tokens)), np.int64)
    found, end = tokens.run(_walk_scopes)(tokens.values, first, arities)
    if found < factors:
        tokens.count(end, f"the size of the scope of factor {found}", MAX_SCOPE)
        raise InputError(f"the file ends inside the scope of factor {found}")
    owners = owners_of(starts_of(arities))
    places = first + 1 + np.arange(len(owners)) + owners
    scopes = tokens.integers(places, "a variable in a scope")
    if (wrong := np.flatnonzero((scopes < 0) | (scopes >= count))).size:
        cause = f"factor {owners[wrong[0]]} names variable {scopes[wrong[0]]}, but {variable_range(count)}"
        raise tokens.error(int(places[wrong[0]]), cause)
    return arities, scopes, end


def _walk_scopes(values: Floats, at: int, arities: Integers) -> tuple[int, int]:
    """Fill in arities until one is wrong. Return how many are right, and the token reached."""
    for factor in range(len(arities)):
        if at >= len(values) or not 0 <= values[at] <= MAX_SCOPE:
            return factor, at
        arity = int(values[at])
        if arity != values[at] or at + arity >= len(values):
            return factor, at
        arities[factor] = arity
        at += arity + 1
    return len(arities), at


def _entries(tokens: Tokens, starts: Integers, first: int, logs: bool) -> Floats:
    sizes = np.diff(starts)
    heads = first + starts[:-1] + np.arange(len(sizes))
    present = heads[heads < len(tokens)]
    if (wrong := np.flatnonzero(tokens.values[present] != sizes[: len(present)])).size:
        factor = wrong[0]
        raise tokens.error(
            int(heads[factor]),
            f"the table of factor {factor} must start with its length, {sizes[factor]}, "
            f"not {tokens.values[heads[factor]]:.15g}",
        )
    end = first + int(starts[-1]) + len(sizes)
    if end > len(tokens):
        factor = np.searchsorted(heads + sizes, len(tokens))
        given = max(0, len(tokens) - 1 - heads[factor])
        raise InputError(f"the file ends after {given} of the {sizes[factor]} entries of factor {factor}")
    if end < len(tokens):
        raise tokens.error(end, f"the file goes on after the last of its {len(sizes)} tables")
    is_entry = np.ones(end - first, np.bool_)
    is_entry[heads - first] = False
    places = first + np.flatnonzero(is_entry)
    values = tokens.values[places] if logs else tokens.logs(places)
    if (wrong := np.flatnonzero(~(values < np.inf))).size:
        factor, entry = np.searchsorted(starts, wrong[0], "right") - 1, tokens.values[places[wrong[0]]]
        cause = f"the negative entry {entry:g}" if entry <= 0 else f"the entry {entry:g}, which is not finite"
        raise tokens.error(int(places[wrong[0]]), f"factor {factor} (counting from 0) has {cause}")
    return values


def write(model: Model, stream: TextIO, *, logs: bool = False) -> None:
    tables = plain_tables(model)
    noted = notes.names_of(model, range(len(tables.cardinalities))) | notes.structure_of(model)
    entries = tables.values if logs else weights_of(tables)
    if logs and np.isinf(entries).any():
        noted["forbidden"] = _stand_in(tables)
        entries = np.maximum(entries, noted["forbidden"])
    stream.write(
        f"MARKOV\n{len(tables.cardinalities)}\n{' '.join(map(str, tables.cardinalities.tolist()))}\n"
    )
    stream.write(f"{tables.factor_count}\n")
    spelling = repr if logs else plain_decimal
    for starts, items, spelt in (
        (tables.scope_starts, tables.scopes, repr),
        (tables.starts, entries, spelling),
    ):
        for begin, end in itertools.pairwise(starts.tolist()):
            stream.write(" ".join([str(end - begin), *map(spelt, items[begin:end].tolist())]) + "\n")
    # Last, since programs that know no comments stop reading before it.
    stream.write(notes.to_line("#", noted))


def _stand_in(tables: Tables) -> float:
    """A finite log-weight for -inf, which toulbar2 cannot read. All the states that have it weigh nothing."""
    sizes = np.maximum.reduceat(
        np.abs(np.where(np.isinf(tables.values), 0, tables.values)), tables.starts[:-1]
    )
    return -float(np.ceil(2.01 * sizes.sum() + np.log(tables.cardinalities).sum() + _UNDERFLOW))
