"""Which chains serve which model."""

from ..core.costs import Quote
from ..models import IsingModel, Model
from .bipartite_chains import BipartiteChains, larger_side
from .chains import Chains
from .cluster_chains import ClusterChains, has_weak_fields
from .ferromagnet_chains import FerromagnetChains, has_transition
from .potts_chains import PottsChains, moderate_potts
from .spin_chains import SpinChains
from .table_chains import TableChains


def chains_for(model: Model, beta: float = 1.0) -> Chains:
    """The fastest that apply to this simple model, at betas up to this size."""
    if not isinstance(model, IsingModel):
        if (potts := moderate_potts(model, beta)) is None:
            return TableChains(model)
        return (ClusterChains if has_weak_fields(potts) else PottsChains)(model, potts.gains)
    if has_transition(model):
        return FerromagnetChains(model)
    side = larger_side(model)
    return SpinChains(model) if side is None else BipartiteChains(model, side)


def chain_quote(model: Model) -> tuple[Quote, float]:
    """The cost of building the chains and one block, and the seconds of a sweep of it."""
    kind: type[Chains] = SpinChains
    if not isinstance(model, IsingModel):
        kind = TableChains if moderate_potts(model, 1.0) is None else PottsChains
    setup, seconds = kind.costs(model)
    return Quote(setup.seconds, setup.memory + kind.block_bytes(model.cardinalities)), seconds
