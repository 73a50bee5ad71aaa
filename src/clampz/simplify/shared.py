"""Simplifying a large pairwise model without building a table for each edge.

A simple `PairwiseModel` has no evidence, and distinct edges (i, j) with i < j in ascending order. Each
variable has two allowed states or more. A state that its unaries forbid stays, as -inf, so that all variables
keep equally many.
"""

import math

import numpy as np

from .._arrays import Flags, Floats, Integers, sums_by
from ..core.exact_sums import exact_products, exact_sums_by
from ..models import Model, PairwiseModel, Tables
from ..models.base import FREE
from ..models.pairs import MANY_ENTRIES, Pairs, weighted
from .rounding import LARGE

# Tables with zeros are expanded up to so many entries, since arc consistency gains much.
_MOST_EXPANDED_FOR_ZEROS = 1 << 23


def stays_shared(model: Model) -> bool:
    """Whether `simplify` keeps the model's shared tables. With two states, spins serve better."""
    pairs = model._pairs
    if pairs is None or pairs.size <= 2 or pairs.entries <= MANY_ENTRIES:
        return False
    return pairs.entries > _MOST_EXPANDED_FOR_ZEROS or pairs.stack.min(initial=0) > -np.inf


def as_potts(tables: Tables) -> PairwiseModel | None:
    """Large simple tables as a Potts model, if each has one entry on its diagonal and one elsewhere."""
    pairs = tables.as_pairs() if len(tables.values) > MANY_ENTRIES else None
    if pairs is None or pairs.size <= 2 or not len(pairs.edges) or not (entries := pairs.potts_entries()):
        return None
    agree, differ = entries
    if max(np.abs(agree).max(), np.abs(differ).max()) > LARGE:  # their difference would round
        return None
    kinds, weights, same = np.zeros_like(pairs.kinds), agree - differ, np.eye(pairs.size, dtype=np.bool_)
    offset = math.fsum([pairs.offset, *agree.tolist()])
    return PairwiseModel._trusted(
        Pairs(pairs.unaries.copy(), pairs.edges, np.where(same[None], 0.0, -1.0), kinds, weights, offset)
    )


def simple_pairs(model: Model, allowed: Flags) -> tuple[PairwiseModel, Integers, float] | None:
    """The simple model, the original index of each of its variables and its `absorbed`; or None if Z = 0.

    Each variable that is left with one state has only that one in `allowed` afterwards.
    """
    pairs, evidence = model._pairs, model.evidence
    assert pairs is not None
    variables, flags = np.arange(len(evidence)), allowed.reshape(pairs.unaries.shape)
    constants = [pairs.offset]  # added up once, since the huge ones may cancel
    pairs, rounded = _ascending(_from_tops(pairs, evidence == FREE, constants)), list[float]()
    while True:
        pairs = _from_tops(pairs, evidence == FREE, rounded)
        is_finite = pairs.unaries > -np.inf
        left = np.count_nonzero(is_finite, axis=1)
        states = np.where((evidence == FREE) & (left < 2), is_finite.argmax(axis=1), evidence)
        fixed = states != FREE
        if not fixed.any():
            absorbed = math.fsum(size for size in map(abs, rounded) if size > LARGE)
            return (
                PairwiseModel._trusted(pairs._replace(offset=math.fsum(constants + rounded))),
                variables,
                absorbed,
            )
        flags[variables[fixed]] = states[fixed, None] == np.arange(pairs.size)
        # Only at first are the unaries of the fixed variables the model's own, with no rounding.
        (constants if evidence is model.evidence else rounded).extend(
            pairs.unaries[fixed, states[fixed]].tolist()
        )
        pairs, variables, evidence = _conditioned(pairs, states, rounded), variables[~fixed], states[~fixed]
        if -math.inf in constants + rounded:
            return None


def _from_tops(pairs: Pairs, free: Flags, constants: list[float]) -> Pairs:
    """Large unaries and tables, measured from their tops so that they round nothing away when added.

    What is taken from them joins the `constants`. Under a negative weight, a table's top is its least entry.
    """
    tops = pairs.unaries.max(axis=1)
    if (large := free & (np.abs(tops) > LARGE) & (tops > -np.inf)).any():
        constants += tops[large].tolist()
        pairs = pairs._replace(unaries=pairs.unaries - np.where(large, tops, 0.0)[:, None])
    if np.abs(pairs.extremes()[1]).max(initial=0) <= LARGE:
        return pairs
    used, kinds = np.unique(2 * pairs.kinds + (pairs.weights < 0), return_inverse=True)
    stack = pairs.stack[used // 2]
    least = stack.min(axis=(1, 2), where=stack > -np.inf, initial=np.inf)
    tops = np.nan_to_num(np.where(used % 2 == 1, least, stack.max(axis=(1, 2))), posinf=0, neginf=0)
    constants += exact_products(pairs.weights, tops[kinds]).tolist()
    return pairs._replace(stack=stack - tops[:, None, None], kinds=kinds)


def _conditioned(pairs: Pairs, states: Integers, constants: list[float]) -> Pairs:
    """The model on the variables whose state is free. The edges between the others join the `constants`."""
    unaries, edges, stack, kinds, weights, offset = pairs
    free = states == FREE
    renamed, is_free, remaining = np.cumsum(free) - 1, free[edges], unaries[free]
    for side, directed in enumerate((stack.transpose(0, 2, 1), stack)):
        cut = np.flatnonzero(is_free[:, side] & ~is_free[:, 1 - side])
        rows = directed[kinds[cut], states[edges[cut, 1 - side]]]
        np.add.at(remaining, renamed[edges[cut, side]], weighted(weights[cut, None], rows))
    joint = pairs.edge_scores(*np.maximum(states, 0)[edges].T)[~is_free.any(axis=1)]
    constants += joint.tolist()
    inside = is_free.all(axis=1)
    return Pairs(remaining, renamed[edges[inside]], stack, kinds[inside], weights[inside], offset)


def _ascending(pairs: Pairs) -> Pairs:
    """The same log-weights on distinct, ascending edges."""
    unaries, edges, stack, kinds, weights, offset = pairs
    first, second = edges.T
    keys, is_reversed = np.minimum(first, second) * len(unaries) + np.maximum(first, second), first > second
    if not is_reversed.any() and (keys[1:] > keys[:-1]).all():
        return pairs
    turned = is_reversed & (stack != stack.transpose(0, 2, 1)).any(axis=(1, 2))[kinds]
    if turned.any():
        used, codes = np.unique(2 * kinds + turned, return_inverse=True)
        stack, kinds = stack[used // 2], codes
        stack[used % 2 == 1] = stack[used % 2 == 1].transpose(0, 2, 1)
    keys, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
    may_cancel = len(keys) < len(merged) and weights.min() < 0
    new_kinds, totals = kinds[firsts], (exact_sums_by if may_cancel else sums_by)(merged, weights, len(keys))
    mixed = np.unique(merged[kinds != new_kinds[merged]])
    if len(mixed):
        members = np.flatnonzero(np.isin(merged, mixed))
        sums = _summed(stack, np.searchsorted(mixed, merged[members]), kinds[members], weights[members])
        new_kinds[mixed], totals[mixed] = len(stack) + sums[1], 1.0
        stack = np.concatenate([stack, sums[0]])
    return Pairs(unaries, np.stack(np.divmod(keys, len(unaries)), axis=1), stack, new_kinds, totals, offset)


def _summed(stack: Floats, groups: Integers, kinds: Integers, weights: Floats) -> tuple[Floats, Integers]:
    """The distinct sums of each group's weighted tables, and which of them each group has."""
    terms: list[list[tuple[int, float]]] = [[] for _ in range(groups.max() + 1)]
    for group, kind, weight in zip(groups.tolist(), kinds.tolist(), weights.tolist(), strict=True):
        terms[group].append((kind, weight))
    places: dict[tuple[tuple[int, float], ...], int] = {}
    which = [places.setdefault(tuple(sorted(each)), len(places)) for each in terms]
    sums = [sum(weighted(weight, stack[kind]) for kind, weight in each) for each in places]
    return np.array(sums), np.array(which)
