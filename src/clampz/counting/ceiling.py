"""An upper bound on a weighted count, from a set of bits that determines the others.

No two solutions agree on the set. So Z is at most the sum of the weights of the set's assignments, times the
larger weight of each other bit. The set falls into *groups* of literals that clauses of two keep from holding
together, and the sum need only cover the assignments with at most one true literal in each group.

The same holds for the bits of one component of a satisfiable branch: two of its solutions that agree on its
part of the set extend to solutions of the whole that agree on all of it.
"""

import numpy as np

from .._arrays import Flags, Integers, positions_of, starts_of
from ..simplify.propagation import NONE, Words
from .encoding import WeightedClauses

_ROUNDING = 2.0**-46  # The terms may cancel, and NumPy's sums round by less than this share of their sizes.


class Ceiling:
    def __init__(self, clauses: WeightedClauses, is_determining: Flags) -> None:
        self._weights, self._is_determining = clauses.log_weights, is_determining
        self._groups, self._members = _group(clauses, is_determining)

    def over(self, bits: Words | Integers, literal: int = NONE) -> float:
        """A bound on the log-weight of some components' solutions, or of those that have the literal."""
        weights, bits = self._weights, bits[bits != literal >> 1]
        inside, outside = bits[self._is_determining[bits]], bits[~self._is_determining[bits]]
        members, (groups, places) = (
            self._members[inside],
            np.unique(self._groups[inside], return_inverse=True),
        )
        choices = np.zeros(len(groups))
        np.logaddexp.at(choices, places, weights[members] - weights[members ^ 1])
        total = weights[members ^ 1].sum() + choices.sum() + weights.reshape(-1, 2)[outside].max(axis=1).sum()
        total += _ROUNDING * np.abs(weights.reshape(-1, 2)[bits]).sum()
        return float(total + (0.0 if literal == NONE else weights[literal]))


def _group(clauses: WeightedClauses, is_determining: Flags) -> tuple[Integers, Integers]:
    """The group of each bit, and its literal there. A group grows by those with most rivals in common."""
    pairs = np.flatnonzero(np.diff(clauses.starts) == 2)
    ends = clauses.literals[positions_of(clauses.starts, pairs)].reshape(-1, 2) ^ 1
    ends = ends[is_determining[ends >> 1].all(axis=1)].ravel()
    degrees = np.bincount(ends, minlength=2 * clauses.bit_count)
    others, starts = ends[np.argsort(ends, kind="stable") ^ 1].tolist(), starts_of(degrees).tolist()
    seeds = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)].tolist()
    rivals = {seed: set(others[starts[seed] : starts[seed + 1]]) for seed in seeds}
    groups, members, taken = np.arange(clauses.bit_count), 2 * np.arange(clauses.bit_count), set[int]()
    for seed in seeds:
        if seed >> 1 in taken:
            continue
        joining = {each for each in rivals[seed] if each >> 1 not in taken}
        ranked = sorted((-len(rivals[each] & joining), each) for each in joining)
        joining.add(seed)
        for literal in [seed, *(each for _, each in ranked)] if ranked else []:
            if literal in joining:
                groups[literal >> 1], members[literal >> 1] = seed >> 1, literal
                taken.add(literal >> 1)
                joining &= rivals[literal]
    return groups, members
