"""Simulated annealing of a signed graph, with one replica in each lane of a vector register.

A spin is reversed if that loses less than the temperature times an exponential number (Metropolis). The
numbers come from one short table, read from a random place, so a move costs about as much as its ties do.
That would bias a sampler, but nothing here is a sample or a bound.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._arrays import Integers, Singles
from ..core.budget import Budget
from ..core.jit import intrinsic, lean_kernel
from ..core.slices import Work
from .anchor import Rows
from .costs import LANES, SLICE_SECONDS, sweep_seconds

_HOT = 0.8  # A glass freezes a little below this share of a typical spin's pull from random neighbours.
_COLD = 0.15  # The last temperature is this share of a typical coupling.
_NOISE_BITS = 12  # The table stays in the nearest cache.
_NEARBY = 512  # Spins are shuffled within so many places, so that a move seldom waits for the one before.
_QUENCHES = 4  # So many sweeps at the end have no noise.


class _TieLists(NamedTuple):
    starts: Integers
    others: NDArray[np.int32]
    couplings: Singles
    noise: Singles


class Annealer:
    """For a graph with a tie or more."""

    def __init__(self, ties: csr_array, generator: np.random.Generator) -> None:
        count, degrees = ties.shape[0], np.diff(ties.indptr)
        # In order of degree, the processor foresees where each loop ends.
        order = np.lexsort((np.arange(count) + _NEARBY * generator.random(count), degrees))
        self._places, self._generator, rows = np.argsort(order), generator, ties[order]
        couplings, size = rows.data / np.abs(rows.data).max(), (1 << _NOISE_BITS) + LANES
        self._graph = _TieLists(
            rows.indptr.astype(np.int64),
            self._places[rows.indices].astype(np.int32),
            couplings.astype(np.float32),
            -np.log((generator.permutation(size) + 0.5) / size).astype(np.float32),
        )
        self.sweep_seconds = sweep_seconds(count, ties.nnz)
        pulls = np.sqrt(np.add.reduceat(couplings**2, rows.indptr[:-1][degrees[order] > 0]))
        self._hot = _HOT * float(np.median(pulls))
        self._cold = _COLD * float(np.median(np.abs(couplings)))

    def run(self, sweeps: int, budget: Budget, blocks: int = 1) -> Work[Rows]:
        """`LANES` replicas for each block, cooled from random spins."""
        generator = self._generator
        spins = 2 * generator.integers(2, size=(blocks, len(self._places), LANES), dtype=np.int8) - 1
        levels = np.linspace(self._hot, self._cold, sweeps - _QUENCHES)
        halves = np.append(levels / 2, np.zeros(_QUENCHES)).astype(np.float32)
        at_once = max(1, int(SLICE_SECONDS / self.sweep_seconds))
        for first in range(0, len(halves), at_once):
            some, seeds = halves[first : first + at_once], generator.integers(1 << 62, size=blocks).tolist()
            budget.map(partial(self._advance, some), zip(seeds, spins, strict=True))
            yield blocks * len(some) * self.sweep_seconds
        return np.vstack([block[self._places].T for block in spins])

    def _advance(self, halves: Singles, block: tuple[int, Rows]) -> None:
        _cool(self._graph, halves, *block)


@intrinsic
def _move(
    _: Any,
    spins: Any,
    others: Any,
    couplings: Any,
    noise: Any,
    spin: Any,
    begin: Any,
    end: Any,
    place: Any,
    half: Any,
) -> Any:
    """In each lane, reverse the spin unless spin * pull >= half * noise. Numba would not use registers."""
    from numba import void
    from numba.core import cgutils

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows, indices, weights, table = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:4], values, strict=False)
        )
        own, first, last, offset, scale = values[4:]
        singles, small = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(8), LANES)
        rows = builder.bitcast(rows, small.as_pointer())

        def times(number: Any, vector: Any) -> Any:
            one = builder.insert_element(singles(None), number, ir.IntType(32)(0))
            spread = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), LANES)(None))
            return builder.fmul(spread, vector, flags=("contract",))

        pull = cgutils.alloca_once_value(builder, singles(None))
        with cgutils.for_range(builder, last, first) as loop:
            index = builder.load(builder.gep(indices, [loop.index]))
            other = builder.sitofp(builder.load(builder.gep(rows, [index]), align=1), singles)
            term = times(builder.load(builder.gep(weights, [loop.index])), other)
            builder.store(builder.fadd(builder.load(pull), term, flags=("contract",)), pull)
        row = builder.load(builder.gep(rows, [own]), align=1)
        random = builder.load(builder.bitcast(builder.gep(table, [offset]), singles.as_pointer()), align=4)
        loss = builder.fmul(builder.sitofp(row, singles), builder.load(pull))
        is_reversed = builder.fcmp_ordered("<", loss, times(scale, random))
        moved = builder.select(is_reversed, builder.sub(small(None), row), row)
        builder.store(moved, builder.gep(rows, [own]), align=1)

    return void(spins, others, couplings, noise, spin, begin, end, place, half), emit


@lean_kernel
def _cool(graph: _TieLists, halves: Singles, seed: int, spins: Rows) -> None:
    """A sweep at twice each of the `halves`."""
    starts, others, couplings, noise = graph
    for half in halves:
        for spin in range(len(spins)):
            seed = seed * 6364136223846793005 + 1442695040888963407  # Knuth's congruence; it wraps around
            place = (seed >> 48) & ((1 << _NOISE_BITS) - 1)
            _move(spins, others, couplings, noise, spin, starts[spin], starts[spin + 1], place, half)
