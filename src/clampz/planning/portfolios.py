"""The engines for each query. To add one, list it here."""

from ..clamping.engines import BestFirstClamping, ClampedMeanField, CutsetPlanning
from ..clamping.local.engines import FerromagnetWindows, LocalClamping, LocalMarginals
from ..clamping.strips import FerromagnetStrips
from ..core.engine import Portfolio
from ..counting.engines import Counting
from ..counting.estimates import Walking
from ..counting.upper import DeterminedBuckets, DeterminingSet
from ..elimination.exact.engines import Elimination, Enumeration, ExactDraws, QuickDraws, QuickElimination
from ..elimination.shared_orders import FirstOrders, Ordering
from ..optimisation.branch_and_bound import BranchAndBound, FirstRelaxation, Relaxation
from ..optimisation.cuts import MinimumCut
from ..optimisation.cycles import CyclePacking
from ..optimisation.elimination import ColdPeeling, MaxElimination, QuickMaxElimination
from ..optimisation.expansion import Expansion
from ..optimisation.heuristics import Greedy, SharedAnnealing, SimulatedAnnealing, TableAnnealing
from ..optimisation.messages import SharedMessages
from ..optimisation.neighbourhoods import NeighbourhoodSearch
from ..optimisation.semidefinite import SemidefiniteBound
from ..peeling.engines import (
    MiniBucketsAbove,
    MiniBucketsBelow,
    MixedAbove,
    MixedBelow,
    OnePassAbove,
    OnePassBelow,
    PeelingAbove,
    PeelingBelow,
)
from ..peeling.envelope_engines import EnvelopeWeights, PerfectDraws
from ..peeling.estimates import BriefJoinGraph, JoinGraph, WeightedDraws
from ..peeling.marginal_bounds import CutIntervals, ProbedIntervals
from ..sampling.engines import Annealing
from ..sampling.perfect.engines import CoupledDraws, ReverseAnnealing
from ..signed.engines import PackedChords
from ..simplify.satisfying import Satisfying
from ..simplify.trivial_bounds import TrivialBounds
from ..variational.dense.engines import AnnealedMeanField, LogDeterminant
from ..variational.engines import (
    NaiveMeanField,
    Propagation,
    SequentialReweighting,
    TreeReweighting,
    UnsweptBeliefs,
)
from ..variational.stars.engines import ChoosingStars, StarsAbove, StarsBelow
from .components import Components
from .distribution import Distribution
from .reductions import Backbone, RoundedSummingOut, SummingOut
from .remainders import BestOfParts, Contraction, SharedSearch, Shrinking

_PEELING = (OnePassAbove, OnePassBelow, PeelingAbove, PeelingBelow, MixedAbove, MixedBelow)
_MINI_BUCKETS = (MiniBucketsAbove, MiniBucketsBelow)

SOLVE = Portfolio(
    opening=(Enumeration, FirstOrders, QuickElimination, TrivialBounds, UnsweptBeliefs),
    presolve=(Backbone, SummingOut, Components),
    engines=(
        *(Ordering, Elimination, CutsetPlanning, Counting, RoundedSummingOut, Satisfying),
        *(Walking, DeterminingSet, DeterminedBuckets),
        *(Propagation, NaiveMeanField, TreeReweighting, SequentialReweighting),
        *(*_PEELING, *_MINI_BUCKETS, BestFirstClamping, Distribution),
        *(FerromagnetStrips, LocalClamping, FerromagnetWindows),
        *(ChoosingStars, StarsAbove, StarsBelow, PackedChords),
        *(LogDeterminant, AnnealedMeanField, ClampedMeanField),
        *(JoinGraph, EnvelopeWeights, Annealing, ReverseAnnealing),
        *(LocalMarginals, CutIntervals, ProbedIntervals),
    ),
)

SAMPLE = Portfolio(
    opening=(FirstOrders, QuickDraws),
    presolve=(Backbone, SummingOut, Components),
    engines=(
        *(Ordering, ExactDraws, Counting),
        *(OnePassAbove, PeelingAbove, MixedAbove, PerfectDraws),
        *(CoupledDraws, WeightedDraws, Walking, Annealing),
    ),
)

BEST = Portfolio(
    opening=(Greedy, MinimumCut, FirstOrders, QuickMaxElimination),
    presolve=(BestOfParts, FirstRelaxation),
    engines=(
        *(Ordering, MaxElimination, Shrinking, Contraction, SharedSearch),
        *(Relaxation, SharedMessages, BranchAndBound, CyclePacking, SemidefiniteBound, ColdPeeling),
        *(Satisfying, Expansion, SimulatedAnnealing, TableAnnealing, SharedAnnealing, NeighbourhoodSearch),
    ),
)

_BOUNDED_OPENING = (TrivialBounds, UnsweptBeliefs, FirstOrders)
PEEL = Portfolio(_BOUNDED_OPENING, engines=(Ordering, Satisfying, *_PEELING, BriefJoinGraph))
MINI_BUCKET = Portfolio(_BOUNDED_OPENING, engines=(Ordering, Satisfying, *_MINI_BUCKETS, BriefJoinGraph))
