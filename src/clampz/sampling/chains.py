"""What annealing needs of a kind of model: Markov chains, run on a block of replicas side by side.

A *setting* is a pair (beta, penalty). It gives an assignment x the weight

    base(x) exp(beta (score(x) - log base(x)) - penalty broken(x)).

Here `base` is a product of one weight for each variable, 1 unless it is set; `score` leaves out the offset
and the zeros; and `broken` counts the factors that forbid x. So (0, 0) can be drawn exactly, and beta = 1
with no broken factor is the model.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers
from ..core.costs import Quote
from ..core.jit import inlined
from ..models import Model

Streams = NDArray[np.uint64]
#: A score that is updated through a whole run rounds by less than this share of the size of all the weights.
DRIFT = 1e-11
_BITS_OF_ONE = np.uint64(0x3FF0000000000000)  # These are the bits of the float 1.


class Replicas(NamedTuple):
    """Blocks of replicas, or with the first axis left out, one block. Each lane of a block is one replica."""

    states: NDArray[Any]  #: By block, variable and lane, in whatever form the chains keep them.
    scores: Floats  #: score(x) - log base(x), by block and lane.
    broken: Floats
    log_weights: Floats
    tallies: Floats  #: By block: sums over sweeps and lanes of P(state | the other variables).
    streams: Streams

    def block(self, index: int) -> "Replicas":
        return Replicas(*(array[index] for array in self))

    def inherit(self, parents: Integers) -> None:
        """Make each replica a copy of its parent, apart from its weight and its random stream."""
        lanes = self.scores.shape[1]
        children = np.flatnonzero(parents != np.arange(len(parents)))
        (blocks, places), (old_blocks, old_places) = divmod(children, lanes), divmod(parents[children], lanes)
        self.states[blocks, :, places] = self.states[old_blocks, :, old_places]
        for values in (self.scores, self.broken):
            values[blocks, places] = values[old_blocks, old_places]


class Chains(ABC):
    """The moves for one simple model. It holds no replicas, so threads and workers can share it."""

    lanes: ClassVar[int]
    dtype: ClassVar[type]
    cardinalities: Integers
    log_start: float  #: log of the sum of `base` over all assignments.
    slack: float  #: The most by which the chains' score of an assignment can differ from the model's.
    sweep_seconds: float  #: Nominal, for one block.
    #: The penalty that makes broken factors rare at beta = 1. It is 0 if the model has no zeros.
    penalty: float = 0.0
    has_base = False

    @classmethod
    @abstractmethod
    def costs(cls, model: Model) -> tuple[Quote, float]:
        """What building the chains takes, and the nominal seconds of a sweep of one block."""

    @abstractmethod
    def based_on(self, log_base: Floats) -> Self:
        """These chains, which have no base yet, with one. It has a finite entry for each state."""

    @abstractmethod
    def sweep(self, block: Replicas, settings: Floats) -> None:
        """From `settings[0]`, take each later setting in turn: reweight to it, and move the replicas.

        The move may be any that keeps that setting's distribution, and the two may go by smaller steps. It
        keeps `scores` and `broken` true, and adds to `tallies`.
        """

    @abstractmethod
    def rows(self, states: NDArray[Any]) -> Integers:
        """One block's states, as a row of state indices for each lane."""

    @abstractmethod
    def _placed(self, rows: Integers) -> tuple[NDArray[Any], Floats]:
        """The states of a block with these rows, and the log of each row's base."""

    @abstractmethod
    def marginals(self, mean_tallies: Floats) -> Floats:
        """Flat marginals, from the tallies for each sweep and lane."""

    @abstractmethod
    def count_entries(self, states: NDArray[Any], counts: Floats) -> None:
        """Add how often one block takes each entry of the tables that are not unary."""

    @abstractmethod
    def count_states(self, states: NDArray[Any], kinds: Integers, size: int) -> Floats:
        """By kind and replica of all blocks, how many variables are in a state of that kind."""

    def start(self, blocks: int, generator: np.random.Generator) -> Replicas:
        """Independent draws at the setting (0, 0), where one sweep forgets what came before."""
        shape, count = (blocks, self.lanes), len(self.cardinalities)
        score, broken = self._at_zeros()
        replicas = Replicas(
            np.zeros((blocks, count, self.lanes), self.dtype),
            np.full(shape, score),
            np.full(shape, broken),
            np.zeros(shape),
            np.zeros((blocks, self._tally_count())),
            generator.integers(1, 2**63, shape, np.uint64),
        )
        for index in range(blocks):
            self.sweep(replicas.block(index), np.zeros((2, 2)))
        return replicas

    def start_at(self, rows: Integers, scores: Floats, generator: np.random.Generator) -> Replicas:
        """One block, with an allowed row for each lane. Their scores leave out the offset."""
        states, log_bases = self._placed(rows)
        streams = generator.integers(1, 2**63, self.lanes, np.uint64)
        broken, log_weights, tallies = (
            np.zeros(self.lanes),
            np.zeros(self.lanes),
            np.zeros(self._tally_count()),
        )
        return Replicas(
            np.ascontiguousarray(states), scores - log_bases, broken, log_weights, tallies, streams
        )

    def _at_zeros(self) -> tuple[float, float]:
        """`scores` and `broken` where `states` is all zeros."""
        return 0.0, 0.0

    def _tally_count(self) -> int:
        return int(self.cardinalities.sum())

    @classmethod
    def block_bytes(cls, cardinalities: Integers) -> int:
        """For the states, a copy while resampling, and the tallies and what is made of them."""
        return 2 * len(cardinalities) * cls.lanes * np.dtype(cls.dtype).itemsize + 32 * int(
            cardinalities.sum()
        )


@inlined
def uniform(streams: Streams, lane: int) -> float:
    """The next number in (0, 1) of one lane's stream, by Marsaglia's xorshift.

    It has 52 bits, so a move's probability is kept about as closely as it was computed.
    """
    stream = streams[lane]
    stream ^= stream << np.uint64(13)
    stream ^= stream >> np.uint64(7)
    stream ^= stream << np.uint64(17)
    streams[lane] = stream
    return float(np.uint64(stream >> np.uint64(12) | _BITS_OF_ONE).view(np.float64)) - (1 - 2.0**-53)
