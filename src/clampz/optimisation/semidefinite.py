"""The semidefinite bound on an Ising model's best score, by a low-rank factor that is then checked.

One more spin carries the fields, so that the score is s'As / 2 with A symmetric. If diag(y) - A is positive
semidefinite, then s'As <= sum(y) for all spins. The mixing method (Wang, Chang and Kolter, 2017) gives each
spin a short unit vector and turns it along its field, whose length is then a good y. Nothing is assumed of
that y: it is raised by a margin, and `signed.cholesky` checks it.
"""

import math
from collections.abc import Iterator

import numpy as np

from .._arrays import Floats, Integers
from ..core.arithmetic import loose_sum
from ..core.blas import one_blas_thread
from ..core.budget import Budget
from ..core.engine import Goal, Offer, Step
from ..core.jit import lean_kernel
from ..signed.costs import cholesky_seconds
from ..simplify.problem import OnSpins
from .maximiser import Maximiser

_MOST_RANK = 32  # Optima of a higher rank are rare, and a lower one only loosens the bound.
_SPARSE = 4  # Of spins with so many neighbours each, about half go before the factor turns dense.
_BYTES_PER_SQUARE = 5  # The bound takes so much for each entry of its square matrix...
_BYTES_PER_LINK = 300  # ...and so much for each link.
_SECONDS_PER_PRODUCT = 4e-10  # One product of a sweep takes this long.
_SLICE_SECONDS = 0.01  # A slice takes about this long.
_MOST_SWEEPS = 1 << 17  # The engine ends once a step has had more sweeps.
_PROMISE = 0.3  # It gives nothing until a check succeeds, and then usually beats the other bounds.
_MOMENTUM = 0.8  # Over-relaxing by this much speeds the slow modes several times.
_FIRST_SWEEPS = 16  # Its first step has so many.
_FIRST_MARGIN = 2.0**-6  # The first certificate is tried with this margin.
_MARGIN_STEP = 4  # The margin changes by this factor.
_SETTLED = 256  # After so many sweeps, a margin of a thousandth is nearly always enough.
_CLOSE_ENOUGH = 1e-3  # The work ends when the bound is within this share of the gap from the vectors' value.


class SemidefiniteBound(OnSpins, Maximiser):
    name = "semidefinite"
    _vectors: Floats | None = None  # the last row is scratch
    _sweeps, _margin, _has_ended = _FIRST_SWEEPS, _FIRST_MARGIN, False

    @property
    def _costs(self) -> tuple[float, float, float]:
        """The seconds of a sweep and of a factorisation, and the bytes."""
        size, links = self.problem.traits.count + 1, self.problem.traits.links
        sweep = _SECONDS_PER_PRODUCT * (links + 4 * size) * _MOST_RANK
        factorisation = 1e-3 + cholesky_seconds(size * links / (links + _SPARSE * size))
        return sweep, factorisation, _BYTES_PER_SQUARE * size**2 + _BYTES_PER_LINK * (links + 2 * size)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """A check that fails is wasted, so the sweeps before it take a good part of its time."""
        if not self._has_ended:
            sweep, factorisation, memory = self._costs
            sweeps = max(self._sweeps, min(int(factorisation / sweep), _SETTLED))
            yield Offer(
                (Goal.UPPER,), sweeps * sweep + factorisation, memory, promise=_PROMISE, detail=sweeps
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        """Twice as many sweeps as before, and then checks at ever smaller margins until one fails."""
        from ..signed.cholesky import checked_bound  # SciPy is slow to import
        from ..signed.ties import ties_of

        with one_blas_thread():  # The scheduler's limit now reaches SciPy's library too, until the run ends.
            ties, sweep, size = ties_of(self.model), self._costs[0], self.problem.traits.count + 1
        graph = ties.indptr.astype(np.int64), ties.indices.astype(np.int64), ties.data
        if (vectors := self._vectors) is None:
            rank = min(_MOST_RANK, 4 * math.ceil(math.sqrt(2 * size) / 4))
            self._vectors = vectors = np.random.default_rng(budget.seed).normal(size=(size + 1, rank))
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            self._margin *= _FIRST_SWEEPS / offer.detail
        lengths, sweeps, self._sweeps = np.empty(size), offer.detail, 2 * offer.detail
        at_once = max(1, int(_SLICE_SECONDS / sweep))
        for first in range(0, sweeps, at_once):
            _mix(*graph, min(at_once, sweeps - first), vectors, lengths)
            yield min(at_once, sweeps - first) * sweep
        # Half the sum of the lengths is about the best that this bound could become.
        self._has_ended = bool(lengths.sum() / 2 >= self.ledger.upper) or sweeps > _MOST_SWEEPS
        while not self._has_ended:
            upper = yield from checked_bound(ties, lengths * (1 + self._margin))
            if upper == math.inf:
                return
            yield self.found(((vectors[: size - 1] @ vectors[size - 1]) > 0).astype(np.int64), upper)
            self._has_ended = self._margin * upper < _CLOSE_ENOUGH * self.ledger.gap or self._margin < 1e-12
            self._margin /= _MARGIN_STEP


@lean_kernel
def _mix(
    starts: Integers, columns: Integers, entries: Floats, sweeps: int, vectors: Floats, lengths: Floats
) -> None:
    field, rank = vectors[len(lengths)], vectors.shape[1]
    for _ in range(sweeps):
        for spin in range(len(lengths)):
            for axis in range(rank):
                field[axis] = 0.0
            for place in range(starts[spin], starts[spin + 1]):
                other, entry = vectors[columns[place]], entries[place]
                for axis in range(rank):
                    field[axis] += entry * other[axis]
            own, square = vectors[spin], 0.0
            for axis in range(rank):
                square = loose_sum(square, field[axis] * field[axis])
            lengths[spin] = math.sqrt(square)
            if square > 0:
                scale, square = (1 + _MOMENTUM) / lengths[spin], 0.0
                for axis in range(rank):
                    own[axis] = scale * field[axis] - _MOMENTUM * own[axis]
                    square = loose_sum(square, own[axis] * own[axis])
                scale = 1 / math.sqrt(square)
                for axis in range(rank):
                    own[axis] *= scale
