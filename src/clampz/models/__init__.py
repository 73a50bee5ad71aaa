"""The two kinds of model, and random families of them."""

from .factor_graph import FactorGraph
from .ising import IsingModel
from .tables import Tables

Model = IsingModel | FactorGraph

__all__ = ["FactorGraph", "IsingModel", "Model", "Tables"]
