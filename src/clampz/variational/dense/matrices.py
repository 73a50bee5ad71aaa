"""Cholesky's factorisation and the inverse, a panel of columns at a time, so that both can be paused."""

import numpy as np
from scipy.linalg import blas, lapack

from ..._arrays import Floats
from ...core.slices import SLICE, Work
from ...models import IsingModel
from .costs import SECONDS_PER_FLOP, pass_seconds

EPSILON = float(np.finfo(float).eps)
_NARROWEST = 64  # Narrower panels would multiply at the speed of memory.
_WIDEST = 128  # Wider ones would leave much of the work to LAPACK, which holds the interpreter's lock.


def coupling_matrix(model: IsingModel) -> Floats:
    couplings, (first, second) = np.zeros((len(model.fields),) * 2), model.edges.T
    couplings[first, second] = couplings[second, first] = model.couplings
    return couplings


def margin(count: int) -> float:
    """Shrink a diagonal by this factor, and a matrix that then has a factor is truly positive definite.

    A Cholesky factor and a solve with it are exact for a matrix within 3 (n + 1) eps sqrt(A_ii A_jj) of
    the given one in each entry, in whatever order their sums are taken. This is more than n times that.
    """
    return 1 - 4 * count * (count + 2) * EPSILON


def _panels(count: int) -> list[tuple[slice, slice]]:
    """The columns of each panel, and those after it."""
    width = int(np.clip(SLICE / SECONDS_PER_FLOP / (2 * count**2), _NARROWEST, _WIDEST))
    return [(slice(first, first + width), slice(first + width, count)) for first in range(0, count, width)]


def cholesky(matrix: Floats) -> Work[Floats | None]:
    """The lower factor, in the matrix's own memory, or None if it is not positive definite."""
    for own, later in _panels(len(matrix)):
        first = own.start
        panel = matrix[first:, own]
        panel -= matrix[first:, :first] @ matrix[own, :first].T
        corner, failed = lapack.dpotrf(matrix[own, own], lower=True)
        yield pass_seconds(3 * panel.size) + SECONDS_PER_FLOP * panel.size * (2 * first + len(corner))
        if failed:
            return None
        matrix[own, own], matrix[own, later] = corner, 0.0
        matrix[later, own] = blas.dtrsm(1.0, corner, matrix[later, own], side=1, lower=1, trans_a=1)
    return matrix


def inverse_from(factor: Floats) -> Work[Floats]:
    """The inverse of the matrix that has this lower factor. It is exactly symmetric."""
    inverse = np.empty_like(factor)
    for own, later in reversed(_panels(len(factor))):
        weights = blas.dtrsm(-1.0, factor[own, own], factor[later, own], side=1, lower=1)
        inverse[later, own] = below = inverse[later, later] @ weights
        corner = np.tril(lapack.dpotri(factor[own, own], lower=True)[0] + weights.T @ below)
        inverse[own, own], inverse[own, later] = corner + np.tril(corner, -1).T, below.T
        size = corner.size + below.size
        yield pass_seconds(6 * size) + SECONDS_PER_FLOP * size * 2 * (len(below) + len(corner))
    return inverse


def solve_triangle(factor: Floats, vector: Floats, is_transposed: bool = False) -> Floats:
    """The inverse of a lower factor, or of its transpose, times a vector."""
    solution: Floats = lapack.dtrtrs(factor.T, vector, trans=int(not is_transposed))[0]
    return solution
