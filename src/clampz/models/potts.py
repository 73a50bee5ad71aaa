"""A view of any model whose edges tell only whether their ends agree. An Ising model is one."""

from typing import NamedTuple

from .._arrays import Floats, Integers
from . import Model


class Potts(NamedTuple):
    unaries: Floats  #: Of shape (variables, states).
    edges: Integers
    gains: Floats  #: What each edge adds where its ends agree, beyond what it adds elsewhere.


def potts_view(model: Model) -> Potts | None:
    """None unless the model is pairwise, with equally many states and no zeros on its edges."""
    pairs = model._factors.as_pairs()
    if pairs is None or pairs.size < 2 or pairs.stack.min(initial=0) == -float("inf"):
        return None
    if (entries := pairs.potts_entries()) is None:
        return None
    return Potts(pairs.unaries, pairs.edges, pairs.weights * (entries[0] - entries[1])[pairs.kinds])
