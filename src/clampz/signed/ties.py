"""An Ising model as a sparse matrix, and smaller graphs with the same best score.

With the anchor, the score is s'As / 2 for a symmetric matrix A that has no diagonal.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.sparse.csgraph import connected_components

from .._arrays import Flags, Floats, Integers
from ..models import IsingModel
from .anchor import anchored

_GOLDEN = (5**0.5 - 1) / 2  # Its multiples break ties between degrees as evenly as random numbers would.
_LOW_DEGREE = 3  # The best of a spin with more neighbours is not a sum over pairs of them.
_LEAST_ROUND = 0.003  # A round that removes a smaller share of the spins is not worth its pass over the ties.
# These are the states of three spins, up to reversal.
_PATTERNS = np.array([[1.0, 1, 1], [1, 1, -1], [1, -1, 1], [1, -1, -1]])
_PAIRS = [0, 0, 1], [1, 2, 2]


def ties_of(model: IsingModel) -> csr_array:
    return symmetric(len(model.fields) + 1, *anchored(model))


def model_of(ties: csr_array) -> IsingModel:
    return IsingModel._trusted(ties[[-1]].toarray()[0, :-1], *edges_of(ties[:-1, :-1]), 0.0)


def edges_of(ties: csr_array) -> tuple[Integers, Floats]:
    """The ends of each tie, and its coupling."""
    upper = triu(ties, 1, "coo")
    return np.c_[upper.row, upper.col].astype(np.int64), upper.data


def symmetric(count: int, edges: Integers, couplings: Floats) -> csr_array:
    upper = csr_array((couplings, tuple(edges.T)), shape=(count, count))
    ties: csr_array = upper + upper.T
    ties.eliminate_zeros()
    return ties


def independent(ties: csr_array, is_allowed: Flags) -> Flags:
    """Allowed spins, those of low degree first, no two of them tied. The anchor is not among them."""
    degrees, rows = np.diff(ties.indptr), ties.tocoo().row
    keys = np.where(is_allowed, degrees + np.arange(len(degrees)) * _GOLDEN % 1, np.inf)
    keys[-1] = np.inf
    chosen: Flags = keys < np.inf
    chosen[rows[keys[ties.indices] <= keys[rows]]] = False
    return chosen


class Minor(NamedTuple):
    """A smaller graph. Lifting its assignments to the original adds one constant to their scores."""

    ties: csr_array
    kept: Integers  #: The spin of the original that each of its own is, up to the sign.
    #: The signs of a matrix times the spins are those of the graph before. The last step comes first.
    steps: tuple[csr_array, ...]

    @classmethod
    def whole(cls, ties: csr_array) -> "Minor":
        return cls(ties, np.arange(ties.shape[0]), ())

    def lift(self, spins: Floats) -> Floats:
        for step in self.steps:
            spins = np.where(step @ spins < 0, -1.0, 1.0)
        return spins

    def contracted(self, edges: Integers, spins: Floats) -> "Minor":
        """The assignments in which the ends of each of these edges are alike or unlike as in `spins`."""
        count = len(spins)
        joined = csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(count, count))
        blocks = connected_components(joined, directed=False)[1]
        lasts = np.zeros(blocks.max() + 1, np.int64)
        np.maximum.at(lasts, blocks, np.arange(count))
        leaders, places = np.unique(lasts[blocks], return_inverse=True)  # so that the anchor stays last
        step = csr_array((spins * spins[leaders][places], places, np.arange(count + 1)))
        ties = csr_array(step.T @ self.ties @ step)
        return Minor(symmetric(len(leaders), *edges_of(ties)), self.kept[leaders], (step, *self.steps))

    def without_low_degrees(self) -> "Minor":
        """The same with spins of up to three ties left to follow their neighbours, which keeps an optimum.

        Such a spin adds |a s + b t + c u| at its best. That is even in the three spins, and every even
        function of three spins is a constant plus couplings between them, which `_PATTERNS` picks out.
        """
        ties, kept, steps = self
        while True:
            gone = independent(ties, np.diff(ties.indptr) <= _LOW_DEGREE)
            if gone.mean() <= _LEAST_ROUND:
                return Minor(ties, kept, steps)
            rest = np.flatnonzero(~gone)
            stars = ties[gone][:, rest]
            ends, couplings = np.zeros((stars.shape[0], 3), np.int64), np.zeros((stars.shape[0], 3))
            is_used = np.arange(3) < np.diff(stars.indptr)[:, None]
            ends[is_used], couplings[is_used] = stars.indices, stars.data
            tops = np.abs(couplings @ _PATTERNS.T)
            added = tops @ (_PATTERNS[:, _PAIRS[0]] * _PATTERNS[:, _PAIRS[1]]) / 4 * is_used[:, _PAIRS[1]]
            pairs = np.c_[ends[:, _PAIRS[0]].ravel(), ends[:, _PAIRS[1]].ravel()]
            own = csr_array((np.ones(len(rest)), (rest, np.arange(len(rest)))), shape=(len(kept), len(rest)))
            steps = (csr_array(own + (ties * gone[:, None]).tocsr()[:, rest]), *steps)
            ties = ties[rest][:, rest] + symmetric(len(rest), pairs, added.ravel())
            kept = kept[rest]
