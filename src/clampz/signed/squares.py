"""Summing out weakly tied spins from above, at the price of weaker ties among their neighbours.

A spin that feels the pull x leaves log 2 cosh x. That is concave in x^2, so it lies below its tangent at any
x^2 = v (Jaakkola and Jordan, 2000):

    log 2 cosh x <= log 2 cosh sqrt(v) + (x^2 - v) tanh sqrt(v) / (2 sqrt(v)).

The square of a pull is a constant plus couplings, so what is left is again an Ising model. The loss is of
fourth order in the pull.
"""

import numpy as np
from scipy.sparse import csr_array

from ..core.slices import Work
from ..models import IsingModel
from .costs import minor_seconds
from .ties import edges_of, independent, model_of, symmetric, ties_of

_WEAK = 1.0  # Beyond this sum of the sizes of its ties, a spin loses more by the tangent than by a chord.
_MOST_DEGREE = 12  # A spin leaves a tie for each pair of its neighbours.
_MOST_GROWTH = 3.0  # The ties may grow by this factor.
_LEAST_ROUND = 0.02  # A round that removes a smaller share of the spins is not worth its pass over the ties.
_ALIGNED = 0.2  # Neighbours lean together, so v lies this far from their mean square to their greatest.
_ROUNDING = 2.0**-46  # A spin's term rounds by this share, and so does its pull for each of its ties.


def without_weak_spins(model: IsingModel) -> Work[IsingModel]:
    """A smaller model whose log Z is at least as large."""
    ties, offset = ties_of(model), model.offset
    most = _MOST_GROWTH * ties.nnz
    while ties.nnz < most:
        pulls = abs(ties).sum(axis=1)
        gone = independent(ties, (pulls <= _WEAK) & (np.diff(ties.indptr) <= _MOST_DEGREE))
        if gone.sum() <= _LEAST_ROUND * len(gone):
            break
        stars = ties[gone][:, ~gone]
        squares = (stars * stars).sum(axis=1)
        roots = np.sqrt((1 - _ALIGNED) * squares + _ALIGNED * pulls[gone] ** 2 + 1e-20)
        slopes = np.tanh(roots) / roots
        offset += float((np.logaddexp(roots, -roots) + slopes * (squares - roots**2) / 2).sum())
        offset += _ROUNDING * float(pulls @ np.diff(ties.indptr) + len(pulls))
        added = csr_array(stars.T @ (stars * slopes[:, None]))
        ties = ties[~gone][:, ~gone] + symmetric(stars.shape[1], *edges_of(added))
        yield minor_seconds(ties.nnz)
    rest = model_of(ties)
    return IsingModel._trusted(rest.fields, rest.edges, rest.couplings, offset)
