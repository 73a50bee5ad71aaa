"""What the search leaves behind: a circuit of sums and products, which is also its cache.

A node stands for a component. Its value is the sum of one or two branches, and a branch is the product of
its items: literals, and earlier nodes over disjoint bits. Every branch mentions each bit of its component
once, and two branches share no solution, so one pass downwards gives the marginals or an exact sample
(Darwiche, 2001). For n bits, the first 2n nodes are the literals, and the next n are the unconstrained bits.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers
from ..core.budget import Budget
from ..core.jit import inlined, lean_kernel, lean_subroutine
from ..simplify.propagation import NONE, Words
from .components import HEADER, record_end

#: The columns of `Circuit.nodes`. A node's items and key begin where those of the node before it end.
SECOND_BRANCH, ITEMS_END, KEY_END, _HASH, _NEXT = range(5)
_NODES_PER_POLL = 4096  # So many nodes come between looks at the clock.


class Circuit(NamedTuple):
    nodes: Integers
    values: Floats  #: For each node, the log of its value and the share of its first branch.
    items: Words
    keys: NDArray[np.uint8]  #: Components in full, so that a collision of hashes cannot give a wrong answer.
    buckets: Words  #: The latest node of each hash. Their number is a power of two.
    size: Integers  #: One entry: the number of nodes.


def new_circuit(log_weights: Floats) -> Circuit:
    literals = len(log_weights)
    nodes, values = np.zeros((literals * 3 // 2, 5), np.int64), np.zeros((literals * 3 // 2, 2))
    nodes[literals:, SECOND_BRANCH] = np.arange(1, literals, 2)
    nodes[literals:, ITEMS_END] = np.arange(2, literals + 1, 2)
    totals = np.logaddexp(log_weights[::2], log_weights[1::2])
    values[:, 0] = np.concatenate([log_weights, totals])
    values[literals:, 1] = np.exp(-np.logaddexp(0, log_weights[1::2] - log_weights[::2]))
    items, buckets = np.arange(literals, dtype=np.int32), np.full(1, NONE, np.int32)
    return Circuit(nodes, values, items, np.zeros(0, np.uint8), buckets, np.array([len(nodes)]))


def rehashed(circuit: Circuit, first: int) -> Circuit:
    """With a bucket for each node that there is room for. The components begin at node `first`."""
    circuit = circuit._replace(buckets=np.full(1 << len(circuit.nodes).bit_length(), NONE, np.int32))
    _link_all(circuit, first)
    return circuit


@lean_kernel
def _link_all(circuit: Circuit, first: int) -> None:
    for node in range(first, circuit.size[0]):
        _link(circuit, node)


@inlined
def _link(circuit: Circuit, node: int) -> None:
    bucket = circuit.nodes[node, _HASH] & (len(circuit.buckets) - 1)
    circuit.nodes[node, _NEXT], circuit.buckets[bucket] = circuit.buckets[bucket], node


@inlined
def truncate(circuit: Circuit, size: int) -> None:
    """Forget the latest nodes."""
    for node in range(circuit.size[0] - 1, size - 1, -1):
        circuit.buckets[circuit.nodes[node, _HASH] & (len(circuit.buckets) - 1)] = circuit.nodes[node, _NEXT]
    circuit.size[0] = size


@lean_subroutine
def _draft_key(circuit: Circuit, records: Words, record: int) -> None:
    """Give the next node the key of a component: the steps between its members, seven bits to a byte.

    A step of 0, which no two members have, ends the bits and begins the clauses.
    """
    node, middle = circuit.size[0], record + HEADER + records[record]
    end, code, last = circuit.nodes[node - 1, KEY_END], 0, -1
    for slot in range(record + HEADER, record_end(records, record)):
        if slot == middle:
            circuit.keys[end], end, last = 0, end + 1, -1
        if slot < middle or records[slot] & 1:
            member = records[slot] >> (slot >= middle)
            step, last = member - last, member
            code = (code + step) * 0x2545F4914F6CDD1D
            while step >= 128:
                circuit.keys[end], end, step = step & 127 | 128, end + 1, step >> 7
            circuit.keys[end], end = step, end + 1
    circuit.nodes[node, KEY_END], circuit.nodes[node, _HASH] = end, code ^ (code >> 32)


@lean_subroutine
def look_up(circuit: Circuit, records: Words, record: int) -> int:
    """The node of a component, or NONE."""
    _draft_key(circuit, records, record)
    nodes, draft = circuit.nodes, circuit.size[0]
    key = circuit.keys[nodes[draft - 1, KEY_END] : nodes[draft, KEY_END]]
    node = circuit.buckets[nodes[draft, _HASH] & (len(circuit.buckets) - 1)]
    while node != NONE:
        if nodes[node, _HASH] == nodes[draft, _HASH]:
            other = circuit.keys[nodes[node - 1, KEY_END] : nodes[node, KEY_END]]
            same = 0
            while same < min(len(key), len(other)) and key[same] == other[same]:
                same += 1
            if same == len(key) == len(other):
                break
        node = nodes[node, _NEXT]
    return int(node)


@lean_subroutine
def add_node(circuit: Circuit, records: Words, record: int, items: Words, second: int) -> int:
    """Add the node of a component whose branches are `items[:second]` and, if there are more, the rest."""
    _draft_key(circuit, records, record)
    node = circuit.size[0]
    start = circuit.nodes[node - 1, ITEMS_END]
    one, other = 0.0, 0.0 if second < len(items) else -np.inf
    for index in range(len(items)):
        circuit.items[start + index] = items[index]
        if index < second:
            one += circuit.values[items[index], 0]
        else:
            other += circuit.values[items[index], 0]
    ratio = math.exp(-abs(one - other))
    circuit.values[node, 0] = max(one, other) + math.log1p(ratio)
    circuit.values[node, 1] = (1.0 if one >= other else ratio) / (1 + ratio)
    circuit.nodes[node, SECOND_BRANCH], circuit.nodes[node, ITEMS_END] = start + second, start + len(items)
    _link(circuit, node)
    circuit.size[0] += 1
    return int(node)


def visit_chances(circuit: Circuit) -> Floats:
    """For each node, the probability that a sample from the last node passes through it."""
    flows = np.zeros(circuit.size[0])
    flows[-1] = 1.0
    _flow_down(circuit, flows)
    return flows


@lean_kernel
def _flow_down(circuit: Circuit, flows: Floats) -> None:
    for node in range(len(flows) - 1, 0, -1):
        share = circuit.values[node, 1]
        for slot in range(circuit.nodes[node - 1, ITEMS_END], circuit.nodes[node, ITEMS_END]):
            is_first = slot < circuit.nodes[node, SECOND_BRANCH]
            flows[circuit.items[slot]] += flows[node] * (share if is_first else 1 - share)


@lean_kernel
def draw(circuit: Circuit, uniforms: Floats, stack: Integers, bits: NDArray[np.int8]) -> None:
    """Fill each row of `bits` with a sample from the last node, using one uniform number for each bit."""
    for row in range(len(bits)):
        stack[0], height, used = circuit.size[0] - 1, 1, 0
        while height:
            height -= 1
            node = stack[height]
            first, end = circuit.nodes[node - 1, ITEMS_END], circuit.nodes[node, ITEMS_END]
            second = circuit.nodes[node, SECOND_BRANCH]
            if second < end:
                first, end = (
                    (first, second) if uniforms[row, used] < circuit.values[node, 1] else (second, end)
                )
                used += 1
            for item in circuit.items[first:end]:
                if item < 2 * bits.shape[1]:
                    bits[row, item >> 1] = item & 1
                else:
                    stack[height] = item
                    height += 1


def count_solutions(circuit: Circuit, literals: int, budget: Budget) -> int | None:
    """The value of the last node if every literal weighs 1, in whole numbers. None if the time ends first."""
    counts = [1] * literals
    for node in range(literals, circuit.size[0]):
        if node % _NODES_PER_POLL == 0 and budget.expired:
            return None
        first, second, end = circuit.nodes[node - 1, ITEMS_END], *circuit.nodes[node, :KEY_END]
        branches = circuit.items[first:second].tolist(), circuit.items[second:end].tolist()
        counts.append(sum(math.prod(map(counts.__getitem__, items)) for items in branches if items))
    return counts[-1]
