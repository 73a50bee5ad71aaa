"""What `most_probable` tries, in order. Each share is of the time that is left when its row comes.

The order is: exact if that is quick; a dual bound and good assignments; a fresh start on what these leave in
play; and then the dearer bounds and the search, in turn with annealing.
"""

import math
from collections.abc import Callable
from functools import partial

from ..core.engine import Policy, Query, Row
from ..core.ledger import Ledger
from ..models import PairwiseModel
from ..optimisation.branch_and_bound import BranchAndBound, Relaxation
from ..optimisation.cuts import MinimumCut
from ..optimisation.elimination import ColdElimination, MaxElimination
from ..optimisation.expansion import Expansion
from ..optimisation.heuristics import Greedy, Satisfying, SimulatedAnnealing
from ..optimisation.maximiser import Maximiser
from ..optimisation.messages import SharedMessages
from ..optimisation.neighbourhoods import NeighbourhoodSearch
from ..optimisation.semidefinite import SemidefiniteBound
from ..simplify.problem import Problem
from .remainders import BestOfParts, SharedSearch, Shrinking

_NEAR = 0.2  # of the gap
_EXPANDABLE = 1 << 22  # entries of a model with shared tables, up to which each edge may get its own


def has_tables(problem: Problem, _: Query, __: Ledger) -> bool:
    model = problem.model
    return not isinstance(model, PairwiseModel) or model._pairs.entries <= _EXPANDABLE


def is_general(problem: Problem, query: Query, ledger: Ledger) -> bool:
    return is_private(problem, query, ledger) and not problem.traits.is_spins


def is_private(problem: Problem, _: Query, __: Ledger) -> bool:
    return not isinstance(problem.model, PairwiseModel)


def is_shared(problem: Problem, _: Query, __: Ledger) -> bool:
    return isinstance(problem.model, PairwiseModel)


def contends(engine: type[Maximiser]) -> Callable[[Problem, Query, Ledger], bool]:
    """Whether the engine has had a trial, and its bound is the best or near it."""
    return partial(_contends, engine.name)  # a closure could not be sent to a process


def _contends(name: str, _: Problem, __: Query, ledger: Ledger) -> bool:
    upper = ledger.bounds_by.get(name, (-math.inf, math.inf))[1]
    return upper - ledger.upper < _NEAR * ledger.gap


BEST: Policy = (
    Row(Greedy, 0),
    Row(MinimumCut, 0.2),
    Row(MaxElimination, 0.25, at_most=0.03, when=is_private),
    Row(BestOfParts, 0.25, is_last=True),
    Row(SharedMessages, 0.25, at_most=10),
    Row(Expansion, 0.4, when=is_shared),
    Row(SharedMessages, 0.7),
    Row(Expansion, 0.5, when=is_shared),
    Row(SharedMessages, 0.5),
    Row(Shrinking, 0.5, when=is_shared, is_last=True),
    Row(Relaxation, 0.3, at_most=10, when=is_general),
    Row(Satisfying, 0.3, when=has_tables),
    Row(Expansion, 0.1, when=is_private),
    Row(Shrinking, 0.25, when=has_tables, is_last=True),
    Row(MaxElimination, 0.25, at_most=0.3, when=has_tables),
    Row(SimulatedAnnealing, 0.005, at_most=0.05, when=has_tables),
    Row(Relaxation, 0.1, at_most=10, when=is_general),
    Row(Shrinking, 0.25, when=has_tables, is_last=True),
    Row(SharedSearch, 0.95, when=has_tables),
    Row(BranchAndBound, 0.15, at_most=3, when=is_general),
    Row(MaxElimination, 0.8, at_most=60, when=has_tables),
    Row(BranchAndBound, 0.01, at_most=0.1, when=has_tables),
    Row(SimulatedAnnealing, 0.1, at_most=10, when=has_tables),
    Row(SemidefiniteBound, 0.3, at_most=60),
    Row(NeighbourhoodSearch, 0.05, at_most=3, when=has_tables),
    Row(ColdElimination, 0.1, at_most=3, when=has_tables),
    Row(ColdElimination, 0.8, at_most=600, when=contends(ColdElimination)),
    Row(SimulatedAnnealing, 0.2, at_most=60, when=has_tables),
    Row(NeighbourhoodSearch, 0.2, at_most=60, when=has_tables),
    Row(MaxElimination, 0.9, when=has_tables),
    Row(BranchAndBound, 1, when=contends(BranchAndBound)),
    Row(SimulatedAnnealing, 0.8, at_most=600, when=has_tables),
    Row(NeighbourhoodSearch, 0.9, at_most=600, when=has_tables),
    Row(BranchAndBound, 1, when=has_tables),
    Row(SharedMessages, 1),
    Row(Expansion, 1),
)
