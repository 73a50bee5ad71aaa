"""The kinds of model, and random families of them."""

from .factor_graph import FactorGraph
from .ising import IsingModel
from .pairwise import PairwiseModel
from .tables import Tables

Model = IsingModel | FactorGraph | PairwiseModel  #: Any of the three, for annotations and `isinstance`.

__all__ = ["FactorGraph", "IsingModel", "Model", "PairwiseModel", "Tables"]
