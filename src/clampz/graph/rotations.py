"""Improving an elimination order by simulated annealing (Kalachev, Panteleev and Yung, 2021).

An order gives a binary tree whose leaves are the factors: each inner node multiplies two tables and sums out
the variables that no other table holds. A rotation turns ((a, b), c) into ((a, c), b), which changes one
table and the costs of two nodes. It is accepted by the ratio of those costs after and before, so every part
of the tree improves at once, however cheap it is beside the rest. A tree gives an order back: the variables
as it sums them out. No bucket of that order is larger than the node where its variable goes.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers, owners_of, starts_of
from ..core.jit import inlined, intrinsic, lean_kernel

_WORD = 64  # A word of a set has so many bits.
_STEPS_PER_BIT = 4  # State counts this close share words, so that a word's variables weigh the same.


class ContractionTree(NamedTuple):
    """The leaves come first, and the root is last."""

    children: Integers  #: A row of two for each node.
    scopes: NDArray[np.uint64]  #: For each node, the set of its table's variables.
    word_bits: Floats  #: log2 of the states of the variables in each word of a set.
    costs: Floats  #: For each inner node, log2 of the entries of its product.
    places: Integers  #: Where each variable lies in a set.
    leaf_count: int

    @classmethod
    def along(cls, bits: Floats, scope_starts: Integers, scopes: Integers) -> "ContractionTree":
        """The tree that eliminates the variables in turn. Each is in a scope, and has `2**bits` states."""
        _, kinds, counts = np.unique(np.round(bits * _STEPS_PER_BIT), return_inverse=True, return_counts=True)
        words, by_kind = -(-counts // _WORD), np.argsort(kinds, kind="stable")
        places = np.empty(len(bits), np.int64)
        places[by_kind] = (
            np.arange(len(bits)) + (_WORD * starts_of(words) - starts_of(counts))[kinds[by_kind]]
        )
        leaves = len(scope_starts) - 1
        sets = np.zeros((2 * leaves - 1, words.sum()), np.uint64)
        np.bitwise_or.at(sets, (owners_of(scope_starts), places[scopes] // _WORD), _masks(places[scopes]))
        children = np.zeros((len(sets), 2), np.int64)
        for node, pair, members in _products(scope_starts, scopes, places):
            children[node], sets[node] = (
                pair,
                np.frombuffer(members.to_bytes(8 * sets.shape[1], "little"), "<u8"),
            )
        word_bits = np.repeat(np.bincount(kinds, bits) / counts, words)
        costs = np.bitwise_count(sets[children[:, 0]] | sets[children[:, 1]]) @ word_bits
        return cls(children, sets, word_bits, costs, places, leaves)

    def copy(self) -> "ContractionTree":
        return self._replace(
            children=self.children.copy(), scopes=self.scopes.copy(), costs=self.costs.copy()
        )

    def order(self) -> Integers:
        """A variable is summed out at the highest node that has it in a child's table."""
        nodes, children = [len(self.children) - 1], self.children.tolist()
        for node in nodes:
            if node >= self.leaf_count:
                nodes += children[node]
        met = np.bitwise_or.accumulate(self.scopes[nodes], axis=0)
        rows, words = np.nonzero(new := met ^ np.vstack([np.zeros_like(met[0]), met[:-1]]))
        entries, offsets = np.nonzero(new[rows, words, None] & _masks(np.arange(_WORD)))
        firsts = np.zeros(_WORD * len(self.word_bits), np.int64)
        firsts[_WORD * words[entries] + offsets] = rows[entries]
        return np.argsort(-firsts[self.places], kind="stable")


def _masks(places: Integers) -> NDArray[np.uint64]:
    return np.uint64(1) << (places % _WORD).astype(np.uint64)


def _products(
    scope_starts: Integers, scopes: Integers, places: Integers
) -> Iterator[tuple[int, tuple[int, int], int]]:
    """Each inner node with its children and its set, bucket by bucket and the smallest tables first."""
    holders: list[set[int]] = [set() for _ in places]
    starts, flat = scope_starts.tolist(), scopes.tolist()
    tables = {leaf: set(flat[starts[leaf] : starts[leaf + 1]]) for leaf in range(len(starts) - 1)}
    for leaf, table in tables.items():
        for variable in table:
            holders[variable].add(leaf)
    node, masks = len(tables), [1 << place for place in places.tolist()]
    for bucket in [*holders, tables]:
        waiting = sorted(bucket, key=lambda each: (-len(tables[each]), each))
        while len(waiting) > 1:
            pair = waiting.pop(), waiting.pop()
            joined = tables.pop(pair[0]) | tables.pop(pair[1])
            for variable in joined:
                holders[variable].difference_update(pair)
            tables[node] = {variable for variable in joined if holders[variable]}
            for variable in tables[node]:
                holders[variable].add(node)
            yield node, pair, sum(masks[variable] for variable in tables[node])
            waiting.append(node)
            node += 1


@intrinsic
def _ones(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@inlined
def _log_sum(one: float, other: float) -> float:
    """log2(2**one + 2**other), roughly."""
    closeness = max(0.0, 1 - abs(one - other) / 6.5)
    return max(one, other) + closeness**3


@lean_kernel
def anneal(tree: ContractionTree, coldness: Floats, seed: int) -> None:
    """For each inverse temperature, offer a rotation at every inner node."""
    children, scopes, costs, random = tree.children, tree.scopes, tree.costs, seed
    for beta in coldness:
        for node in range(tree.leaf_count, len(children)):
            random = random * 6364136223846793005 + 1442695040888963407
            side, turn = (random >> 63) & 1, (random >> 62) & 1
            if children[node, side] < tree.leaf_count:
                side ^= 1
            inner, outer = children[node, side], children[node, side ^ 1]
            if inner < tree.leaf_count:
                continue
            stays, leaves = children[inner, turn], children[inner, turn ^ 1]
            below = above = 0.0
            for word in range(len(tree.word_bits)):
                joined = scopes[stays, word] | scopes[outer, word]
                below += tree.word_bits[word] * np.int64(_ones(joined))
                above += tree.word_bits[word] * np.int64(
                    _ones(joined & scopes[node, word] | scopes[leaves, word])
                )
            rise = _log_sum(below, above) - _log_sum(costs[inner], costs[node])
            if rise <= 0 or ((random >> 30) & 0xFFFFFF) / 0x1000000 < math.exp(-beta * rise):
                for word in range(len(tree.word_bits)):
                    needed = scopes[node, word] | scopes[leaves, word]
                    scopes[inner, word] = (scopes[stays, word] | scopes[outer, word]) & needed
                children[inner, turn ^ 1], children[node, side ^ 1] = outer, leaves
                costs[inner], costs[node] = below, above
