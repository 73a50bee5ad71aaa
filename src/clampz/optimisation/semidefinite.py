"""The semidefinite bound on an Ising model's best score, by a low-rank factor that is then checked.

One more spin carries the fields, so that the score is s'As with A symmetric. If diag(y) - A is positive
semidefinite, then s'As <= sum(y) for all spins. The mixing method (Wang, Chang and Kolter, 2017) gives each
spin a short unit vector and turns it along its field, whose length is then a good y. Nothing is assumed of
that y: it is raised by a factor until a Cholesky factorisation succeeds. The computed factor is exact for a
matrix within (n + 1) 2^-52 sqrt(y_i y_j) of the true one in each entry (Demmel, 1989), and the bound allows
for it.
"""

import math
from collections.abc import Iterator

import numpy as np

from .._arrays import Floats, Integers, starts_of
from ..core.arithmetic import plus
from ..core.blas import one_blas_thread
from ..core.budget import Budget
from ..core.engine import Goal, Offer, Step
from ..core.jit import lean_kernel
from ..models import IsingModel
from ..simplify.problem import OnSpins
from .maximiser import Maximiser

_MOST_RANK = 32  # Optima of a higher rank are rare, and a lower one only loosens the bound.
_SECONDS_PER_FLOP = 3e-11
_SECONDS_PER_PRODUCT = 4e-10
_SLICE_SECONDS = 0.01
_MOST_SWEEPS = 1 << 17
_PROMISE = 0.3  # It gives nothing until a check succeeds, and then usually beats the other bounds.
_MOMENTUM = 0.8  # Over-relaxing by this much speeds the slow modes several times.
_FIRST_SWEEPS = 16
_FIRST_MARGIN = 2.0**-6
_MARGIN_STEP = 4
_CLOSE_ENOUGH = 1e-3  # The work ends when the bound is within this share of the gap from the vectors' value.


class SemidefiniteBound(OnSpins, Maximiser):
    name = "semidefinite"
    _vectors: Floats | None = None  # the last row is scratch
    _sweeps, _margin, _has_ended = _FIRST_SWEEPS, _FIRST_MARGIN, False

    @property
    def _costs(self) -> tuple[float, float]:
        """The seconds of a sweep and of a factorisation."""
        size = self.problem.traits.count + 1
        links = self.problem.traits.links + 4 * size
        return _SECONDS_PER_PRODUCT * links * _MOST_RANK, 1e-4 + size**2 * (
            _SECONDS_PER_FLOP * size / 3 + 1e-8
        )

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if not self._has_ended:
            seconds, memory = (
                self._sweeps * self._costs[0] + 2 * self._costs[1],
                16 * (self.problem.traits.count + 1) ** 2,
            )
            yield Offer((Goal.UPPER,), seconds, memory, promise=_PROMISE)

    def work(self, offer: Offer, budget: Budget) -> Step:
        """Twice as many sweeps as before, and then checks at ever smaller margins until one fails."""
        matrix, (sweep, factorisation) = _matrix(self.model), self._costs
        size, (rows, columns) = len(matrix), np.nonzero(matrix)
        starts, entries = starts_of(np.bincount(rows, minlength=size)), matrix[rows, columns]
        if (vectors := self._vectors) is None:
            rank = min(_MOST_RANK, 4 * math.ceil(math.sqrt(2 * size) / 4))
            self._vectors = vectors = np.random.default_rng(budget.seed).normal(size=(size + 1, rank))
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        lengths, sweeps, self._sweeps = np.empty(size), self._sweeps, 2 * self._sweeps
        at_once, columns = max(1, int(_SLICE_SECONDS / sweep)), columns.copy()
        for first in range(0, sweeps, at_once):
            _mix(starts, columns, entries, min(at_once, sweeps - first), vectors, lengths)
            yield min(at_once, sweeps - first) * sweep
        # The sum of the lengths is about the best that this bound could become.
        self._has_ended = bool(lengths.sum() >= self.ledger.upper) or sweeps > _MOST_SWEEPS
        while (
            not self._has_ended and (upper := checked_bound(matrix, lengths * (1 + self._margin))) < math.inf
        ):
            yield self.found(((vectors[: size - 1] @ vectors[size - 1]) > 0).astype(np.int64), upper)
            self._has_ended = self._margin * upper < _CLOSE_ENOUGH * self.ledger.gap or self._margin < 1e-12
            self._margin /= _MARGIN_STEP
            yield factorisation


def _matrix(model: IsingModel) -> Floats:
    matrix = np.zeros((len(model.fields) + 1,) * 2)
    first, second = model.edges.T
    matrix[first, second] = matrix[second, first] = model.couplings / 2
    matrix[-1, :-1] = matrix[:-1, -1] = model.fields / 2
    return matrix


def checked_bound(matrix: Floats, diagonal: Floats) -> float:
    """A bound on s'As, where A has a zero diagonal. It is inf unless diag(y) - A is positive definite."""
    from scipy.linalg.lapack import dpotrf  # SciPy is slow to import

    size, slack = len(matrix), -matrix
    diagonal = diagonal + 1e-12 * diagonal.mean()  # a spin on its own has no field
    np.fill_diagonal(slack, diagonal)
    with one_blas_thread():
        if dpotrf(slack.T, overwrite_a=1, clean=0)[1]:
            return math.inf
    return float(diagonal.sum()) * (1 + (size + 2) ** 2 * 2.0**-52)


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
                square = plus(square, field[axis] * field[axis])
            lengths[spin] = math.sqrt(square)
            if square > 0:
                scale, square = (1 + _MOMENTUM) / lengths[spin], 0.0
                for axis in range(rank):
                    own[axis] = scale * field[axis] - _MOMENTUM * own[axis]
                    square = plus(square, own[axis] * own[axis])
                scale = 1 / math.sqrt(square)
                for axis in range(rank):
                    own[axis] *= scale
