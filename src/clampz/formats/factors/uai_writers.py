"""UAI files whose writers order a table's entries in a way of their own.

| Writer | Order | Known by |
|---|---|---|
| pyAgrum, BAYES | The child fastest, then the first parent | Its layout, with a name after each scope |
| pyAgrum, MARKOV | As in a comment before the table, the first fastest | Those comments |
| pgmpy, BAYES | The first variable fastest | Rows that sum to 1 in that order only |
"""

import re
import warnings

import numpy as np

from ..._arrays import Floats, Integers, frozen, owners_of, starts_of
from ...errors import InputError, InputWarning
from ...models import Tables
from ..networks.bayesian import ROW_ROUNDING

_COMMENTED_SCOPE = re.compile(r"^[ \t]*+\d++(?:[ \t]++\d++)++([ \t]*+)#", re.MULTILINE)
_AGRUM_TABLE = re.compile(r"^\d++ *+\n  [\d.]", re.MULTILINE)
_AGRUM_FACTOR_COUNT = re.compile(r"#[ \t]*+nbr Factors")
_AGRUM_ORDER = re.compile(r"#[ \t]*+\{((?:\d{1,18}(?:, *+)?)*+)\}")


def network_as_meant(tables: Tables, text: str) -> Tables:
    """The tables of a BAYES file, each with its child last. `text` still has its comments."""
    if not (tables.factor_count and tables.arities.all()):
        return tables
    gaps = _COMMENTED_SCOPE.findall(text) if "#" in text else []
    if len(gaps) >= tables.factor_count and tables.arities.max() > 2:
        if set(gaps) == {"   "} and len(_AGRUM_TABLE.findall(text)) == tables.factor_count:
            _tell("pyAgrum wrote it, so its tables are read with the first parent fastest, not the last")
            return tables._replace(scopes=frozen(_with_parents_reversed(tables)))
        _tell(
            "it has a comment after each scope, as pyAgrum writes, but not pyAgrum's layout; it is read by "
            "the standard, which is another network if pyAgrum wrote it"
        )
    if not (wrong := _unnormalised(tables)):
        return tables
    standard = tables.split(tables.values)
    turned = [table.reshape(table.shape[::-1]).T for table in standard]
    if all(_sums_to_one(table, -1) for table in turned):
        _tell(
            "its rows sum to 1 only with the first variable fastest, as pgmpy writes them, so they are read "
            "in that order; pgmpy also renumbers the variables, by their number of states and then by name"
        )
        return tables._replace(values=frozen(np.concatenate([table.ravel() for table in turned])))
    if all(
        any(_sums_to_one(table, axis) for table in (standard[at], turned[at]) for axis in range(table.ndim))
        for at in wrong
    ):
        _tell(
            f"{len(wrong):,} of its BAYES tables, from factor {wrong[0]} on, sum to 1 only in another axis "
            "order; they are read by the standard, with the last variable fastest, which may not be the "
            "network that was meant"
        )
    return tables


def field_as_meant(tables: Tables, text: str) -> Tables:
    """The tables of a MARKOV file. `text` still has its comments."""
    if not _AGRUM_FACTOR_COUNT.search(text):
        return tables
    orders = [list(map(int, order.replace(",", " ").split())) for order in _AGRUM_ORDER.findall(text)]
    if list(map(sorted, orders)) != [sorted(tables.scope(at).tolist()) for at in range(tables.factor_count)]:
        raise InputError(
            "pyAgrum wrote it, but the comments that give the order of each table do not match the scopes"
        )
    _tell("pyAgrum wrote it, so each table is read in the order of its comment, not of its scope")
    scopes = np.array([variable for order in orders for variable in reversed(order)], np.int64)
    return tables._replace(scopes=frozen(scopes))


def _tell(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


def _with_parents_reversed(tables: Tables) -> Integers:
    """Each scope backwards, but for its last variable."""
    owners, places = owners_of(tables.scope_starts), np.arange(len(tables.scopes))
    firsts, ends = tables.scope_starts[owners], tables.scope_starts[owners + 1] - 1
    return tables.scopes[np.where(places < ends, firsts + ends - 1 - places, places)]


def _unnormalised(tables: Tables) -> list[int]:
    """The factors that do not sum to 1 over their last variable."""
    widths = tables.cardinalities[tables.scopes[tables.scope_starts[1:] - 1]]
    rows = np.diff(tables.starts) // widths
    sums = np.add.reduceat(np.exp(np.minimum(tables.values, 1.0)), starts_of(np.repeat(widths, rows))[:-1])
    return list(np.unique(owners_of(starts_of(rows))[np.abs(sums - 1) > ROW_ROUNDING]))


def _sums_to_one(logs: Floats, axis: int) -> bool:
    return bool((np.abs(np.exp(np.minimum(logs, 1.0)).sum(axis) - 1) <= ROW_ROUNDING).all())
