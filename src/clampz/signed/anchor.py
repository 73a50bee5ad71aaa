"""A field is a tie to one more spin, the *anchor*, which comes last.

Reversing every spin keeps the score of that graph, so the model's assignments are the graph's as seen from
the anchor.
"""

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers
from ..models import IsingModel

Rows = NDArray[np.int8]  #: Spins, or one assignment of them in each row.


def anchored(model: IsingModel) -> tuple[Integers, Floats]:
    """The ends of each tie, and its coupling."""
    pulled = np.flatnonzero(model.fields)
    edges = np.vstack([model.edges, np.c_[pulled, np.full(len(pulled), len(model.fields))]])
    return edges, np.append(model.couplings, model.fields[pulled])


def spins_of(states: Integers) -> Rows:
    return np.append(2 * states - 1, 1).astype(np.int8)


def states_of(spins: Rows | Floats) -> Integers:
    return np.asarray(spins[:-1] * spins[-1] > 0, np.int64)
