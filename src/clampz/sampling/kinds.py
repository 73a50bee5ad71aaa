"""Which chains serve which model."""

from ..core.costs import Quote
from ..models import IsingModel, Model
from .bipartite_chains import BipartiteChains, larger_side
from .chains import Chains
from .cluster_chains import ClusterChains, cluster_weights
from .ferromagnet_chains import FerromagnetChains, has_transition
from .spin_chains import SpinChains
from .table_chains import TableChains


def chains_for(model: Model) -> Chains:
    """The fastest that apply to this simple model."""
    if not isinstance(model, IsingModel):
        weights = cluster_weights(model)
        return TableChains(model) if weights is None else ClusterChains(model, weights)
    if has_transition(model):
        return FerromagnetChains(model)
    side = larger_side(model)
    return SpinChains(model) if side is None else BipartiteChains(model, side)


def chain_quote(model: Model, sweeps: int) -> Quote:
    """The cost of building the chains, and of so many sweeps of one block."""
    kind = SpinChains if isinstance(model, IsingModel) else TableChains
    setup, seconds = kind.costs(model)
    return Quote(setup.seconds + sweeps * seconds, setup.memory + kind.block_bytes(model.cardinalities))
