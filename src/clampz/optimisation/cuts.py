"""The best state of a balanced Ising model by a minimum cut, and a bound for any other.

With every J >= 0, let each edge carry a flow |f_ij| <= J_ij out of h_i and into h_j, leaving h'. Then

    score(s) = offset + sum_i h'_i s_i + sum_ij [J_ij s_i s_j + f_ij (s_i - s_j)]
            <= offset + sum_i |h'_i| + sum_ij J_ij,

since each bracket is J_ij or -J_ij +- 2 f_ij. That holds for every flow, so also for one stopped early.
Once no positive h' can move towards a negative one, the spins that it can reach are 1 in every optimum, and
those that can reach a negative h' are -1. With the others -1 too, that state meets the bound.

A balanced model is attractive once some spins are reversed. Any other is doubled into s and t, an edge
with J < 0 joining s_i to t_j and t_i to s_j with |J|. At t = -s the doubled model scores twice the
original, so half its bound is a bound (roof duality). Where its optima all have s_i = -t_i = 1, so do all the
original's, and likewise for -1 (Hammer, Hansen and Simeone, 1984).
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, sums_by
from ..core.budget import Budget
from ..core.costs import INSTANT
from ..core.engine import BOUNDS, Offer, Step
from ..graph.balance import balancing_signs
from ..models import IsingModel
from ..simplify.normalisation import TIE
from ..simplify.problem import OnSpins
from .flow import Network
from .maximiser import Maximiser

#: A bound on spins is raised by this share. It exceeds a tie, so a pin's rounding never closes a gap.
SPIN_ROUNDING = 4 * TIE
_UNBALANCED_SECONDS = 10.0  # The flow on a model that is not balanced gets at most this long.
_SECONDS_PER_LINK = 3e-7  # A flow takes about this long for each link.
_BYTES_PER_LINK = 80  # A model that is not balanced needs twice as many.


class Cut(NamedTuple):
    states: Integers
    upper: float
    is_best: bool
    settled: Integers  #: The variables whose states are those of an optimum.


class MinimumCut(OnSpins, Maximiser):
    name = "cut"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """A balanced model is solved however long that takes. The seconds are for any other."""
        yield Offer(BOUNDS, _UNBALANCED_SECONDS, _BYTES_PER_LINK * self.problem.traits.links, shortest=0.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        cut, candidates = minimum_cut(self.model, budget, offer.seconds), self.in_play()
        candidates[2 * cut.settled + 1 - cut.states[cut.settled]] = False
        found = self.proved(cut.states) if cut.is_best else self.found(cut.states, cut.upper)
        yield replace(found, candidates=candidates)
        yield _SECONDS_PER_LINK * (self.problem.traits.links + self.problem.traits.count)


def minimum_cut(model: IsingModel, budget: Budget, unbalanced_seconds: float) -> Cut:
    """For a simple model. One that is not balanced gets only `unbalanced_seconds`."""
    count, repulsive, sizes = len(model.fields), model.couplings < 0, np.abs(model.couplings)
    signs, settled = balancing_signs(count, model.edges, repulsive), np.zeros(0, np.int64)
    if signs is not None:
        sides, upper, is_best = _attractive(signs * model.fields, model.edges, sizes, budget)
        return Cut(((sides > 0) == (signs > 0)).astype(np.int64), model.offset + upper, is_best, settled)
    is_late = _SECONDS_PER_LINK * len(model.edges) > unbalanced_seconds + INSTANT
    # With no fields, nothing would flow.
    if is_late or not model.fields.any() or 4 * _BYTES_PER_LINK * len(model.edges) > budget.memory:
        return Cut(np.zeros(count, np.int64), math.inf, False, settled)
    crossed = np.outer(repulsive, [0, count])
    edges = np.concatenate([model.edges + crossed, model.edges + count - crossed])
    fields = np.concatenate([model.fields, -model.fields])
    sides, upper, is_finished = _attractive(
        fields, edges, np.tile(sizes, 2), budget.within(unbalanced_seconds)
    )
    if is_finished:
        settled = np.flatnonzero(sides[:count] * sides[count:] < 0)
    return Cut((sides[:count] > 0).astype(np.int64), model.offset + upper / 2, False, settled)


def _attractive(
    fields: Floats, edges: Integers, couplings: Floats, budget: Budget
) -> tuple[Integers, float, bool]:
    """The side of each spin, the bound without the offset, and whether the flow finished."""
    count, network = len(fields), Network(len(fields), edges)
    is_finished = network.saturate(fields, couplings, budget)
    flows = network.flows(couplings)  # the bound is taken from these, so the pushes' rounding is not in it
    left = fields - sums_by(edges[:, 0], flows, count) + sums_by(edges[:, 1], flows, count)
    upper = float(np.abs(left).sum() + couplings.sum()) * (1 + SPIN_ROUNDING)
    return (network.sides if is_finished else np.sign(left)).astype(np.int64), upper, is_finished
