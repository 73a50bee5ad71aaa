"""Heat-bath sweeps of a simple Ising model, on 64 replicas side by side.

Spin i is redrawn as +1 with probability 1 / (1 + exp(-2 f_i)), where f_i is its field given the others.
After each sweep all spins are reversed with the heat-bath probability of that move, which carries a replica
between the two modes of a ferromagnet. Both keep the distribution.

Beta moves on one spin at a time. Just before a spin is redrawn, its field takes the whole step and each of
its edges takes half. The replica is reweighted with that spin summed out, by a ratio of 2 cosh(f_i). That is
annealing through more distributions, so it is still unbiased. Under weak couplings it varies far less.

Couplings are rounded to whole multiples of a unit, small enough for their sums to be exact in single
precision. So the chains are those of a nearby model, and `slack` says how near.
"""

import copy
from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from .._arrays import Floats, Integers, Singles, starts_of, sums_by
from ..core.arithmetic import EXP_RANGE, exp, log, loose_sum, smaller
from ..core.costs import Quote
from ..core.jit import intrinsic, lean_kernel
from ..models import IsingModel, Model
from .chains import DRIFT, Chains, Replicas, uniform

LANES = 64  #: A block has so many replicas, whose spins are the bits of one word.
_EXACT_SINGLES = 2**24  # Whole numbers up to this are exact in single precision.
_LEAST_UNIT = 1e-300  # The couplings' unit is at least this, so that it can divide.
RATIOS_IN_A_LOG = 512  #: Each lies between 1/2 and 2, so their product stays in range.


class SpinStates(Chains):
    """What all chains on spins share. A state is -1 or +1, and a tally is that of +1."""

    lanes, dtype = LANES, np.float32

    def __init__(self, model: IsingModel) -> None:
        self.cardinalities, self._edges, count = model.cardinalities, model.edges, len(model.fields)
        self._fields, self._base = model.fields.copy(), np.zeros(count)  # the first is less the second
        self.log_start, self.sweep_seconds = count * float(np.log(2)), self.costs(model)[1]
        sizes = np.abs(model.couplings)
        largest = float(sizes.max(initial=0)) or 1.0
        # Rounding adds at most 1/2 to each term of a sum. The largest coupling is not rounded at all.
        spans = sums_by(model.edges.ravel(), np.repeat(sizes / largest, 2), count)
        room = _EXACT_SINGLES - np.bincount(model.edges.ravel(), minlength=1).max()
        levels = int(room / max(spans.max(), 1.0))
        self._unit = max(largest / max(levels, 1), _LEAST_UNIT)
        self._levels = np.rint(model.couplings / self._unit).astype(np.float32)
        rounding = np.abs(model.couplings - self._unit * self._levels.astype(np.float64)).sum()
        drift = DRIFT * (sizes.sum() + np.abs(model.fields).sum())
        self.slack = float(rounding + drift) if levels >= 1 else np.inf

    def based_on(self, log_base: Floats) -> Self:
        chains, base = copy.copy(self), (log_base[1::2] - log_base[::2]) / 2
        chains._fields, chains._base, chains.has_base = self._fields - base, base, True
        chains.log_start = float(np.logaddexp(base, -base).sum())
        return chains

    def rows(self, states: Singles) -> Integers:
        return (states.T > 0).astype(np.int64)

    def _placed(self, rows: Integers) -> tuple[Singles, Floats]:
        spins = 2.0 * rows - 1
        return spins.T.astype(np.float32), spins @ self._base

    def marginals(self, mean_tallies: Floats) -> Floats:
        return np.stack([1 - mean_tallies, mean_tallies], axis=1).ravel().clip(0, 1)

    def count_entries(self, states: Singles, counts: Floats) -> None:
        first, second = np.packbits(states > 0, axis=1).view(np.uint64)[:, 0][self._edges.T]
        for entry, lanes in enumerate((~first & ~second, ~first & second, first & ~second, first & second)):
            counts[entry::4] += np.bitwise_count(lanes)

    def count_states(self, states: Singles, kinds: Integers, size: int) -> Floats:
        is_kind = (kinds == np.arange(size)[:, None]).astype(np.float32)
        differences = np.hstack((is_kind[:, 1::2] - is_kind[:, ::2]) @ states).astype(np.float64)
        counts: Floats = (is_kind.sum(axis=1, keepdims=True) + differences) / 2
        return counts

    def _tally_count(self) -> int:
        return len(self._fields)


class _NeighbourLists(NamedTuple):
    """Spin i is coupled to `neighbours[starts[i]:starts[i + 1]]`, by `unit` times the `levels` there.

    The neighbours that come after it begin at `splits[i]`.
    """

    starts: Integers
    splits: Integers
    neighbours: NDArray[np.int32]
    levels: Singles
    unit: float


class SpinChains(SpinStates):
    """One spin at a time, on any graph. Each sweep adds up the scores afresh."""

    def __init__(self, model: IsingModel) -> None:
        super().__init__(model)
        ends, count = model.edges.ravel(), len(model.fields)
        order = np.argsort(2 * ends + (model.edges[:, ::-1].ravel() > ends), kind="stable")
        self._graph = _NeighbourLists(
            starts := starts_of(np.bincount(ends, minlength=count)),
            starts[:-1] + np.bincount(model.edges.max(axis=1), minlength=count),
            ends[order ^ 1].astype(np.int32),
            self._levels[order // 2],
            self._unit,
        )

    @classmethod
    def costs(cls, model: Model) -> tuple[Quote, float]:
        count = len(model.cardinalities)
        edges = model._factors.factor_count - count
        return Quote(2e-7 * edges, 40 * count + 90 * edges), 2.4e-7 * count + 6e-9 * edges

    def sweep(self, block: Replicas, settings: Floats) -> None:
        pulls, spaces = np.empty((2, LANES), np.float32), np.ones((5, LANES))
        _sweep(self._graph, self._fields, self._base, settings, block, *pulls, *spaces)


@intrinsic
def _gather(_: Any, pulls: Any, spins: Any, neighbours: Any, couplings: Any, begin: Any, end: Any) -> Any:
    """pulls = the sum of couplings[k] spins[neighbours[k]] over k. A plain loop would not use registers."""
    from numba import void
    from numba.core import cgutils

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, rows, indices, weights = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:4], values, strict=False)
        )
        row, lanes = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
        total = cgutils.alloca_once_value(builder, row(None))
        with cgutils.for_range(builder, values[5], values[4]) as loop:
            index = builder.load(builder.gep(indices, [loop.index]))
            other = builder.load(builder.gep(builder.bitcast(rows, row.as_pointer()), [index]), align=4)
            weight = builder.load(builder.gep(weights, [loop.index]))
            first = builder.insert_element(row(None), weight, ir.IntType(32)(0))
            term = builder.fmul(builder.shuffle_vector(first, first, lanes(None)), other, flags=("contract",))
            builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
        builder.store(builder.load(total), builder.bitcast(out, row.as_pointer()), align=4)

    return void(pulls, spins, neighbours, couplings, begin, end), emit


@lean_kernel
def _sweep(
    graph: _NeighbourLists,
    fields: Floats,
    base: Floats,
    settings: Floats,
    block: Replicas,
    pulls: Singles,
    later_pulls: Singles,
    tilts: Floats,
    leanings: Floats,
    ups: Floats,
    new_sums: Floats,
    old_sums: Floats,
) -> None:
    spins, scores, _, log_weights, tallies, streams = block
    starts, splits, neighbours, levels, unit = graph
    for step in range(1, len(settings)):
        before, beta = settings[step - 1, 0], settings[step, 0]
        half = (before + beta) / 2
        for lane in range(len(scores)):
            # A tilt and a leaning are the parts of the score and of the base that reversal negates.
            scores[lane] = tilts[lane] = leanings[lane] = 0.0
        for spin in range(len(spins)):
            _gather(pulls, spins, neighbours, levels, starts[spin], splits[spin])
            _gather(later_pulls, spins, neighbours, levels, splits[spin], starts[spin + 1])
            own, leaning, total = fields[spin], base[spin], 0.0
            if before == beta:
                for lane in range(len(scores)):
                    field = leaning + beta * (own + unit * (pulls[lane] + later_pulls[lane]))
                    ups[lane] = 1 / (1 + exp(smaller(-2 * field, EXP_RANGE)))
            else:
                for lane in range(len(scores)):
                    early, late = unit * pulls[lane], unit * later_pulls[lane]
                    old = abs(leaning + before * (own + late) + half * early)
                    field = leaning + beta * (own + early) + half * late
                    rarer = exp(-2 * abs(field))
                    log_weights[lane] += abs(field) - old
                    new_sums[lane] *= 1 + rarer
                    old_sums[lane] *= 1 + exp(-2 * old)
                    ups[lane] = (1.0 if field > 0 else rarer) / (1 + rarer)
                if spin % RATIOS_IN_A_LOG == 0 or spin == len(spins) - 1:
                    for lane in range(len(scores)):
                        log_weights[lane] += log(new_sums[lane] / old_sums[lane])
                        new_sums[lane] = old_sums[lane] = 1.0
            for lane in range(len(scores)):
                drawn = 1.0 if uniform(streams, lane) < ups[lane] else -1.0
                scores[lane] += drawn * (own + unit * pulls[lane])
                spins[spin, lane] = drawn
                total = loose_sum(total, ups[lane])
            tallies[spin] += total
            if own or leaning:
                for lane in range(len(scores)):
                    tilts[lane] += own * spins[spin, lane]
                    leanings[lane] += leaning * spins[spin, lane]
        for lane in range(len(scores)):
            reverse = 1 / (1 + exp(smaller(2 * (leanings[lane] + beta * tilts[lane]), EXP_RANGE)))
            sign = -1.0 if uniform(streams, lane) < reverse else 1.0
            scores[lane] += (sign - 1) * tilts[lane]
            pulls[lane] = sign
        for spin in range(len(spins)):
            for lane in range(len(scores)):
                spins[spin, lane] *= pulls[lane]
