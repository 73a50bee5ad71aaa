"""New models from the factors of a simple one, which `simplify.reduction` defines. Each keeps its kind."""

import math
from typing import cast

import numpy as np

from .._arrays import Integers, frozen
from . import FactorGraph, IsingModel, Model, PairwiseModel
from .pairs import Pairs
from .spins import Spins
from .tables import Tables


def _factors_of(simple: Model) -> Tables | Spins | Pairs:
    return simple.tables if isinstance(simple, FactorGraph) else simple._factors


def _model_of(factors: Tables | Spins | Pairs) -> Model:
    if isinstance(factors, Spins):
        return IsingModel._trusted(*factors)
    return PairwiseModel._trusted(factors) if isinstance(factors, Pairs) else FactorGraph._trusted(factors)


def without_offset(simple: Model) -> Model:
    return _model_of(_factors_of(simple)._replace(offset=0.0))


def from_tops(simple: Model) -> tuple[Model, float]:
    """With no offset and each table measured from its top, and the constant that this takes from every score.

    Spins and shared tables keep their tops, since they would lose their form.
    """
    if not isinstance(simple, FactorGraph):
        return without_offset(simple), simple.offset
    tables, tops = simple.tables, simple.tables.tops()
    values = frozen(tables.values - np.repeat(tops, np.diff(tables.starts)))
    return _model_of(tables._replace(values=values, offset=0.0)), math.fsum([tables.offset, *tops.tolist()])


def sub_model(simple: Model, variables: Integers, joint: Integers) -> Model:
    """These variables with no offset, and these of the joint factors, which have no other variables."""
    renamed = np.empty(len(simple.cardinalities), np.int64)
    renamed[variables] = np.arange(len(variables))
    return _model_of(_factors_of(simple).part(variables, joint, renamed))


def bytes_beyond(simple: Model, original: Model) -> int:
    """Of the arrays of factors that a simple model does not share with the one that it came from."""
    shared = set(map(id, cast(tuple[object, ...], original._factors)))
    return sum(getattr(array, "nbytes", 0) for array in _factors_of(simple) if id(array) not in shared)
