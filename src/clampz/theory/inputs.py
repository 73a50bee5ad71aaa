"""Checks on what users pass to the theory's functions, which serve binary pairwise models."""

import numbers

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, Integers
from ..errors import InputError
from ..models import IsingModel, Model
from ..models.checks import as_floats, variable_range
from ..simplify.reduction import simplify
from ..simplify.running import check_model
from ..variational.surface.free_energy import Point


def free_spins(model: Model) -> tuple[IsingModel, Integers]:
    """The simple model over the free variables, and their indices in `model`."""
    check_model(model)
    reduction = simplify(model, keep_scores=True)
    if reduction.impossible:
        raise InputError("the model allows no assignment, so it has no Bethe surface")
    if not isinstance(reduction.model, IsingModel) or (model.cardinalities != 2).any():
        raise InputError("this needs a binary pairwise model with no zeros; clampz.bethe serves any model")
    return reduction.model, reduction.variables


def probabilities(name: str, values: ArrayLike) -> Floats:
    array = as_floats(name, values)
    if (wrong := ~((array >= 0) & (array <= 1))).any():
        raise InputError(f"{name} must lie between 0 and 1, not {array[wrong][0]:g}")
    return array


def point_at(model: Model, marginals: ArrayLike, *, interior: bool = True) -> tuple[Point, Integers]:
    """The point of the free variables' surface, from P(x_i = 1) or from rows [P(0), P(1)]."""
    simple, variables = free_spins(model)
    given, count = probabilities("marginals", marginals), len(model.cardinalities)
    if given.shape not in ((count,), (count, 2)):
        raise InputError(f"marginals must have shape ({count},) or ({count}, 2), not {given.shape}")
    rows = np.stack([1 - given, given], axis=1) if given.ndim == 1 else given
    if (wrong := np.flatnonzero(np.abs(rows.sum(axis=1) - 1) > 1e-6)).size:
        raise InputError(f"the marginals of variable {wrong[0]} add up to {rows[wrong[0]].sum():g}, not 1")
    if interior and (wrong := variables[(rows[variables] == 0).any(axis=1)]).size:
        raise InputError(
            f"the marginal of variable {wrong[0]} is 0 or 1, where the surface has no derivative"
        )
    with np.errstate(divide="ignore"):
        low, high = np.log(rows[variables]).T
    return Point(simple, high - low), variables


def free_index(model: Model, variables: Integers, variable: object) -> int:
    """Where a variable of `model` lies among its free ones."""
    count = len(model.cardinalities)
    if not isinstance(variable, numbers.Integral) or not 0 <= int(variable) < count:
        raise InputError(f"there is no variable {variable!r}: {variable_range(count)}")
    index = int(np.searchsorted(variables, int(variable)))
    if index == len(variables) or variables[index] != variable:
        raise InputError(f"variable {variable} is fixed to one state, so its marginal cannot move")
    return index
