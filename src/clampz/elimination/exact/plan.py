"""The program of exact elimination along an order, and what it will cost."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Integers, positions_of, starts_of
from ...core.jit import interpretable, lean_kernel
from ...models import Tables
from ..layout import Layout, lay_out
from ..program import NONE, Program

MAX_BITS = 62  #: An order that needs a table of more bits is given up.
SECONDS_PER_ENTRY = 1.1e-9  #: One core's rate forwards, for deciding what to try.
_SECONDS_PER_STEP = 1e-6  # A step takes this long, apart from its entries.


@dataclass(frozen=True)
class ExactPlan:
    tables: Tables
    order: Integers
    unordered: Program  #: Step i removes `order[i]`.
    parents: Integers

    @cached_property
    def operations(self) -> float:
        return float(self.unordered.work.sum())

    @cached_property
    def largest(self) -> float:
        """The entries of the largest bucket."""
        return float(self.unordered.work.max())

    @property
    def width(self) -> int:
        return int(np.diff(self.unordered.scope_starts)[self.unordered.outputs].max())

    def seconds(self, marginals: bool, threads: int) -> float:
        passes = 3.2 if marginals else 1.0
        sharing = min(threads, 2 if marginals else 8) ** 0.8
        return passes * (self.operations * SECONDS_PER_ENTRY / sharing + len(self.order) * _SECONDS_PER_STEP)

    @cached_property
    def program(self) -> Program:
        """The steps subtree by subtree, heaviest first, so that few tables wait at a time."""
        plain = self.unordered
        if self.operations < 1e6:
            return plain
        loads, counts = plain.work, np.ones(plain.step_count, np.int64)
        steps = np.empty_like(counts)
        _add_up_subtrees(self.parents, loads, counts)
        _postorder(
            self.parents, counts, np.argsort(loads, kind="stable")[::-1].copy(), np.empty_like(counts), steps
        )
        return plain._replace(
            variables=plain.variables[steps],
            outputs=plain.outputs[steps],
            input_starts=starts_of(np.diff(plain.input_starts)[steps]),
            inputs=plain.inputs[positions_of(plain.input_starts, steps)],
        )

    def layout(self, marginals: bool, memory: int) -> Layout:
        if (key := (bool(marginals), memory)) not in self._layouts:
            self._layouts[key] = lay_out(self.program, *key)
        return self._layouts[key]

    @cached_property
    def _layouts(self) -> dict[tuple[bool, int], Layout]:
        return {}

    def fits(self, marginals: bool, memory: int, max_entries: int) -> bool:
        largest_table = self.unordered.sizes.max()
        if self.largest > max_entries or 8 * largest_table > memory or largest_table >= 2**32:
            return False
        return self.layout(marginals, memory).bytes <= memory


def plan_exact(tables: Tables, order: Integers, max_bits: float = MAX_BITS) -> ExactPlan | None:
    """The plan, or None as soon as a bucket has more than `max_bits`."""
    count, factors = len(order), tables.factor_count
    positions = np.empty(count, np.int64)
    positions[order] = np.arange(count)
    capacity = len(tables.scopes) + 16 * count
    while True:
        program = Program(
            tables.cardinalities,
            np.concatenate([tables.scope_starts, np.empty(count, np.int64)]),
            np.empty(capacity + 64, np.int32),
            np.concatenate([np.diff(tables.starts), np.empty(count)]),
            order,
            np.arange(factors, factors + count),
            np.full(count, NONE),
            np.zeros(count + 1, np.int64),
            np.empty(factors + count, np.int64),
        )
        program.scopes[: len(tables.scopes)] = tables.scopes
        heads, following, parents = (
            np.full(count, NONE),
            np.empty(factors + count, np.int64),
            np.full(count, NONE),
        )
        done = _eliminate(program, positions, math.exp2(min(max_bits, MAX_BITS)), heads, following, parents)
        if done == count:
            return ExactPlan(
                tables, order, program._replace(inputs=program.inputs[: program.input_starts[-1]]), parents
            )
        if done == NONE:
            return None
        capacity *= 3


@interpretable()
@lean_kernel
def _eliminate(
    program: Program,
    positions: Integers,
    max_entries: float,
    heads: Integers,
    following: Integers,
    parents: Integers,
) -> int:
    """Returns the steps done before `scopes` filled up, or NONE if a bucket is too large."""
    starts, order = program.scope_starts, program.variables
    scopes: NDArray[np.int32] = program.scopes
    factors = program.outputs[0]
    for table in range(len(program.sizes)):
        step = table - factors
        if step >= 0:
            if starts[table] + 64 > len(scopes):
                return int(step)
            begin = end = starts[table]
            size, used, source = 1.0, program.input_starts[step], heads[step]
            while source != NONE:
                program.inputs[used] = source
                used += 1
                for variable in scopes[starts[source] : starts[source + 1]]:
                    slot = end
                    while slot > begin and positions[scopes[slot - 1]] > positions[variable]:
                        slot -= 1
                    if variable == order[step] or (slot > begin and scopes[slot - 1] == variable):
                        continue
                    for later in range(end, slot, -1):
                        scopes[later] = scopes[later - 1]
                    scopes[slot] = variable
                    end += 1
                    size *= program.cardinalities[variable]
                    if size * program.cardinalities[order[step]] > max_entries:
                        return NONE
                source = following[source]
            starts[table + 1], program.sizes[table], program.input_starts[step + 1] = end, size, used
        bucket = len(order)
        for variable in scopes[starts[table] : starts[table + 1]]:
            bucket = min(bucket, positions[variable])
        if bucket < len(order):
            following[table], heads[bucket] = heads[bucket], table
            if step >= 0:
                parents[step] = bucket
    return len(order)


@interpretable()
@lean_kernel
def _add_up_subtrees(parents: Integers, loads: NDArray[np.float64], counts: Integers) -> None:
    for step in range(len(parents)):
        if parents[step] != NONE:
            loads[parents[step]] += loads[step]
            counts[parents[step]] += counts[step]


@interpretable()
@lean_kernel
def _postorder(
    parents: Integers, counts: Integers, by_load: Integers, cursors: Integers, steps: Integers
) -> None:
    free = 0
    for step in by_load:  # a parent comes before its children
        if parents[step] == NONE:
            cursors[step] = free
            free += counts[step]
        else:
            cursors[step] = cursors[parents[step]]
            cursors[parents[step]] += counts[step]
        steps[cursors[step] + counts[step] - 1] = step
