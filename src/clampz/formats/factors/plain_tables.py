"""A model as nothing but tables, for formats with no place for an offset or for evidence."""

import numpy as np

from ..._arrays import Floats, Integers, owners_of, starts_of
from ...errors import InputError
from ...models import Model, Tables
from ...models.base import FREE

#: A weight whose log is within this size is an ordinary float.
LARGEST_FLOAT_LOG = 700.0


def plain_tables(model: Model, *, cover_variables: bool = False) -> Tables:
    """Tables with the same log-weights. Evidence becomes a factor that forbids the other states.

    `cover_variables` gives a factor to each variable that has none.
    """
    tables, needs_factor = model.tables, model.evidence != FREE
    if cover_variables:
        needs_factor |= np.bincount(tables.scopes, minlength=len(needs_factor)) == 0
    added = np.flatnonzero(needs_factor)
    arities = [tables.arities, np.ones(len(added), np.int64)]
    # Shared out, since a large offset would overflow one table and many programs reject an empty scope.
    values = [tables.values + tables.offset / max(1, tables.factor_count), _indicators(model, added)]
    if tables.offset and not tables.factor_count:
        arities.append(np.zeros(1, np.int64))
        values.append(np.array([tables.offset]))
    scopes = np.concatenate([tables.scopes, added])
    return Tables.build(tables.cardinalities, np.concatenate(arities), scopes, np.concatenate(values))


def _indicators(model: Model, variables: Integers) -> Floats:
    starts = starts_of(model.cardinalities[variables])
    owners = owners_of(starts)
    states, observed = np.arange(starts[-1]) - starts[owners], model.evidence[variables][owners]
    return np.where((observed == FREE) | (observed == states), 0.0, -np.inf)


def weights_of(tables: Tables) -> Floats:
    """The entries as plain weights, none of which may round to 0 or to infinity."""
    if (
        wrong := np.flatnonzero(np.isfinite(tables.values) & (np.abs(tables.values) > LARGEST_FLOAT_LOG))
    ).size:
        raise InputError(
            f"the weight exp({tables.values[wrong[0]]:g}) is beyond the numbers that this format holds; "
            "a .LG or .npz file holds logs"
        )
    return np.exp(tables.values)
