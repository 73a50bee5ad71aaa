"""Which kernels serve which model."""

from typing import Any

from ..models import IsingModel, Model, PairwiseModel
from .interface import Branch
from .shared.sums import SharedSweeps
from .spins.sweeps import SpinSweeps
from .sweeps import Sweeps
from .tables.sweeps import TableSweeps


def sweeps_for(model: Model) -> type[Sweeps[Any]]:
    """For a simple model."""
    if isinstance(model, IsingModel):
        return SpinSweeps
    return SharedSweeps if isinstance(model, PairwiseModel) else TableSweeps


def sweeps_on(branch: Branch) -> Sweeps[Any]:
    return sweeps_for(branch.reduction.model)(branch.reduction.model, branch)
