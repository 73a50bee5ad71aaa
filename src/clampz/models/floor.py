"""Models with a floor: an assignment whose log-weight does not exceed it is forbidden.

That is what toulbar2's bound on the total cost means, and no small table can say it. The methods do not know
of it. It leaves the best assignment as it is or forbids them all, and a sum is refused unless what lies
beneath the floor is too light to show.
"""

import math

import numpy as np

from .._arrays import Integers
from ..errors import InputError
from .base import FREE, BaseModel

#: A share of Z this small is a thousandth of the rounding that every result allows itself.
_NEGLIGIBLE_SHARE = 1e-12
#: The first sweep of the search for a heavy assignment builds one, and the second mends its early choices.
_SWEEPS = 2


def refuse_floor(model: BaseModel, work: str) -> None:
    """For work that changes the evidence or the weights, or that has no place for a floor."""
    if model._floor > -math.inf:
        raise InputError(
            f"{work} cannot honour the model's bound on the total cost, as most_probable (clampz map) does; "
            "to ignore the bound, use FactorGraph(model.cardinalities, model.factors)"
        )


def check_summable(model: BaseModel) -> None:
    """Refuse a model unless ignoring its floor changes Z by a negligible share.

    Each of N assignments beneath the floor weighs at most exp(floor), and Z is at least the weight of any one
    assignment above it. So the share is at most N exp(floor) over that weight.
    """
    if model._floor > -math.inf:
        beneath = model._floor + np.log(model.cardinalities[model.evidence == FREE]).sum()
        if beneath > model.log_weight(_heavy_assignment(model)) + math.log(_NEGLIGIBLE_SHARE):
            refuse_floor(model, "this sum")


def _heavy_assignment(model: BaseModel) -> Integers:
    """Each variable in turn takes its best state, while those with none yet count at their best."""
    tables, states = model.tables, model.evidence.copy()
    (starts, factors), shaped = tables.incidence(), tables.split(tables.values)
    for variable in np.tile(np.flatnonzero(states == FREE), _SWEEPS).tolist():
        states[variable], scores = FREE, np.zeros(model.cardinalities[variable])
        for factor in factors[starts[variable] : starts[variable + 1]].tolist():
            scope = tables.scope(factor)
            rest = shaped[factor][tuple(slice(None) if state == FREE else state for state in states[scope])]
            scores += rest.max(axis=tuple(np.flatnonzero(scope[states[scope] == FREE] != variable)))
        states[variable] = scores.argmax()
    return states
