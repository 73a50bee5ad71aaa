"""The Bethe surface, its derivatives and the cycle bound of Weller and Jebara (2014)."""

from .bounds import cycle_bound
from .constrained import constrained_optimum, entropy_ratio, optimum_less_entropy
from .derivatives import beta, edge_marginal, free_energy, gradient, hessian, response
from .structure import feedback_vertex_set, is_balanced

__all__ = [
    "beta",
    "constrained_optimum",
    "cycle_bound",
    "edge_marginal",
    "entropy_ratio",
    "feedback_vertex_set",
    "free_energy",
    "gradient",
    "hessian",
    "is_balanced",
    "optimum_less_entropy",
    "response",
]
