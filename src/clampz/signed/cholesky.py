"""Checking that diag(y) - A is positive definite, for the matrix A of a large signed graph.

It is so if a Cholesky factorisation ends with positive pivots. Spins of low degree go first, in sparse
rounds, and the rest in dense tiles. In whatever order its sums are taken, the computed factor is exact for a
matrix within (n + 1) 2^-52 sqrt(y_i y_j) of the true one in each entry (Demmel, 1989). The bound allows for
that.
"""

import math

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from .._arrays import Floats
from ..core.slices import Work
from .costs import cholesky_seconds, minor_seconds
from .ties import edges_of, independent, symmetric

_TILE = 256  # Products of such tiles run at nearly full speed, and take milliseconds.
_MOST_DEGREE = 40  # A spin leaves an entry for each pair of its neighbours.
_LEAST_ROUND = 0.01  # A round that removes a smaller share of the spins is not worth its pass over the ties.
_SMALL = 4 * _TILE  # Nor is any, on so few spins.


def checked_bound(ties: csr_array, diagonal: Floats) -> Work[float]:
    """A bound on s'As / 2 over all spins. It is inf unless diag(y) - A is positive definite."""
    diagonal = diagonal + 1e-12 * diagonal.mean()  # a spin on its own has no field
    upper = float(diagonal.sum()) / 2 * (1 + (len(diagonal) + 2) ** 2 * 2.0**-52)
    while len(diagonal) > _SMALL:
        gone = independent(ties, np.diff(ties.indptr) <= _MOST_DEGREE)
        if gone.mean() < _LEAST_ROUND or not (diagonal[gone] > 0).all():
            break
        columns = ties[gone][:, ~gone] * diagonal[gone, None] ** -0.5
        added = csr_array(columns.T @ columns)
        diagonal = diagonal[~gone] - added.diagonal()
        ties = ties[~gone][:, ~gone] + symmetric(len(diagonal), *edges_of(added))
        yield minor_seconds(ties.nnz)
    return upper if (yield from _has_factor(ties, diagonal)) else math.inf


def _has_factor(ties: csr_array, diagonal: Floats) -> Work[bool]:
    """Each panel is some rows of the factor, up to the diagonal."""
    panels: list[Floats] = []
    for first in range(0, len(diagonal), _TILE):
        last = min(first + _TILE, len(diagonal))
        panel = -ties[first:last, :last].toarray()
        np.fill_diagonal(panel[:, first:], diagonal[first:last])
        for begin, above in zip(range(0, first, _TILE), panels, strict=True):
            tile = panel[:, begin : begin + _TILE]
            tile -= panel[:, :begin] @ above[:, :begin].T
            tile[:] = solve_triangular(above[:, begin:], tile.T, lower=True, check_finite=False).T
            yield (cholesky_seconds(last) - cholesky_seconds(first)) * (2 * begin + _TILE) * _TILE / last**2
        try:
            panel[:, first:] = np.linalg.cholesky(panel[:, first:] - panel[:, :first] @ panel[:, :first].T)
        except np.linalg.LinAlgError:
            return False
        if not (panel[:, first:].diagonal() > 0).all():  # some libraries let NaN pass
            return False
        panels.append(panel)
        yield (cholesky_seconds(last) - cholesky_seconds(first)) * (1 - (first / last) ** 2)
    return True
