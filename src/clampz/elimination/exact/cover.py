"""Exact inference by enumerating a vertex cover A. The other spins, B, are then independent:

    Z = sum over s_A of exp(log-weight of s_A) prod_(j in B) 2 cosh(h_j + sum_i J_ij s_i).

That takes 2^|A| |B| steps and next to no memory, which suits restricted Boltzmann machines. The
states of A come in blocks (see `cover_blocks`), and a block is left out only when it is proved to
hold under 1e-13 / (number of blocks) of Z. The proof: log 2 cosh has slope at most 1, so the low
spins add at most |y_j| to each term, and turning a high spin against its field adds at most
2 (sum_j |J_ij| - |h_i|). The marginals take a second pass, over the blocks that hold the mass.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._arrays import Floats, Integers
from ...core.answer import Answer
from ...core.budget import Budget
from ...graph.covers import small_cover
from ...models import IsingModel
from .cover_blocks import GROUP, Cover, CoverScratch, visit_blocks

MAX_COVER = 40  #: A cover of more spins would take days to enumerate.
_MAX_COUPLINGS = 1 << 22  # The dense matrix between the cover and all the spins has no more entries.
_MAX_RATIOS = 1 << 21  # The table for the low spins has at most so many entries.
_MAX_RECORDS = 1 << 20  # The second pass keeps so many masses. Beyond that, neighbouring blocks share one.
_LOW_BITS = 8  # A block runs over the states of at most so many spins.
_SAFE_RANGE = 600.0  # A product whose log is within this range is a normal number.
_NEGLIGIBLE = math.log(1e-13)  # The blocks that are left out hold less than this share of Z.
_SECONDS_PER_FACTOR = 7e-11  # One factor of one state's product takes this long.
_SLICE_SECONDS = 0.02  # A slice takes about this long...
_SLICE_BLOCKS = 1 << 15  # ...and has at most so many blocks.
# So many slices come between updates of the floor, whatever the threads, which then change no answer.
_WAVE = 32


@dataclass(frozen=True)
class CoverPlan:
    model: IsingModel
    outer: Integers  #: The spins outside the cover.
    low: Integers
    high: Integers  #: From the bit that changes fastest.
    rows: Floats  #: The couplings of the low spins, then the high, to every spin.

    @property
    def size(self) -> int:
        """The number of spins in the cover."""
        return len(self.rows)

    @property
    def block_seconds(self) -> float:
        factors = len(self.outer) + 30  # a state's exp and log cost about as much as 30 factors
        return _SECONDS_PER_FACTOR * factors * (40 + 2.0 ** len(self.low))

    def seconds(self, marginals: bool, threads: int) -> float:
        """A rough time if no block can be left out. Strong fields make a run far shorter."""
        passes = 3.5 if marginals else 1.0
        return 1e-3 + passes * 2.0 ** len(self.high) * self.block_seconds / threads

    def bytes(self, threads: int) -> int:
        """The memory needed, beyond the records, which shrink to fit."""
        columns = len(self.model.fields) + GROUP
        scratch = (self.size + 4) * columns + 4 * min(_SLICE_BLOCKS, 1 << len(self.high))
        return 8 * ((3 * columns << len(self.low)) + (min(threads, _WAVE) + 2) * scratch)


def plan_cover(model: IsingModel, max_entries: float = math.inf) -> CoverPlan | None:
    """A plan for a simple model, on blocks of at most `max_entries` states. None if no cover is small."""
    count = len(model.fields)
    cover = small_cover(count, model.edges, min(MAX_COVER, _MAX_COUPLINGS // max(count, 1)))
    if cover is None:
        return None
    row_of, rows = np.full(count, -1), np.zeros((len(cover), count))
    row_of[cover] = np.arange(len(cover))
    for source, target in (model.edges.T, model.edges.T[::-1]):
        inside = row_of[source] >= 0
        rows[row_of[source[inside]], target[inside]] = model.couplings[inside]
    outer = np.flatnonzero(row_of < 0)
    strengths = np.abs(rows[:, outer])
    weakest = np.argsort(strengths.sum(axis=1), kind="stable")
    # Extreme couplings leave fewer low spins, or none, which is slower but as exact.
    spans = 2 * GROUP * np.cumsum(strengths[weakest[:_LOW_BITS]], axis=0).max(axis=1, initial=0)
    states = int(min(max_entries, _MAX_RATIOS // (count + 1)))
    bits = min(np.count_nonzero(spans <= _SAFE_RANGE), max(0, states.bit_length() - 1))
    low, high = weakest[:bits], weakest[bits:]
    high = high[np.argsort(_flip_gains(rows[high], model.fields[cover[high]]), kind="stable")]
    return CoverPlan(model, outer, cover[low], cover[high], rows[np.concatenate([low, high])])


def run_cover(plan: CoverPlan, budget: Budget, marginals: bool) -> Answer | None:
    """The exact answer, or None if memory is short or the budget ends before log Z is known.

    If it ends later, the answer has no marginals.
    """
    spare = budget.memory - plan.bytes(budget.threads)
    if spare < 0:
        return None
    run = _CoverRun(plan, budget, min(_MAX_RECORDS, 1 + spare // 32))
    if not run.weigh():
        return None
    log_z = plan.model.offset + run.log_mass - run.padding * math.log(2)
    if not marginals:
        return Answer.exactly(log_z, method="exact")
    if (found := run.marginals()) is None:
        return Answer(
            log_z=log_z,
            lower=log_z,
            upper=log_z,
            method="exact",
            stop_reason=budget.stop_reason,
        )
    return Answer.exactly(log_z, method="exact", marginals=found)


def _flip_gains(rows: Floats, fields: Floats) -> Floats:
    """The most that turning each spin against its field can add to the log-weight of any state."""
    gains: Floats = 2 * np.maximum(np.abs(rows).sum(axis=1) - np.abs(fields), 0)
    return gains


def _log_sums(values: Floats) -> Floats:
    """Along the last axis. A row that is all -inf gives -inf."""
    peaks = np.maximum(values.max(axis=-1), -np.finfo(float).max)
    with np.errstate(divide="ignore"):
        sums: Floats = peaks + np.log(np.exp(values - peaks[..., None]).sum(axis=-1))
    return sums


class _CoverRun:
    """Spins are flipped so that every field is positive, and the likely states come first."""

    def __init__(self, plan: CoverPlan, budget: Budget, max_records: int) -> None:
        self._budget, self.padding = budget, -len(plan.outer) % GROUP
        self._columns = np.concatenate([plan.outer, plan.low, plan.high])
        self._signs = np.where(plan.model.fields[self._columns] < 0, -1.0, 1.0)
        rows = plan.rows[:, self._columns] * self._signs * self._signs[len(plan.outer) :, None]
        fields = np.pad(np.abs(plan.model.fields[self._columns]), (self.padding, 0))
        self._cover = _tabulate(fields, np.pad(rows, ((0, 0), (self.padding, 0))), len(plan.low))
        self._blocks = 1 << len(plan.high)
        affordable = min(max(1, int(_SLICE_SECONDS / plan.block_seconds)), _SLICE_BLOCKS)
        self._slice = min(self._blocks, 1 << (affordable.bit_length() - 1))
        self._grain = max(1, self._blocks >> (max_records.bit_length() - 1))  # blocks in a record
        self._records = np.full(self._blocks // self._grain, -np.inf)
        self.log_mass = -math.inf

    def weigh(self) -> bool:
        """The first pass. False if the budget ended first."""
        done = 0
        while done < self._blocks:
            end = min(self._blocks, done + max(1, min(done, _WAVE * self._slice)))
            firsts = range(done, end, self._slice)
            floor = self.log_mass + _NEGLIGIBLE - math.log(self._blocks)
            wave = self._budget.map(partial(self._weigh_slice, floor, end), firsts)
            for first, masses in zip(firsts, wave, strict=True):
                if masses is None:
                    return False
                records = self._records[first // self._grain :][: len(masses)]
                np.logaddexp(records, masses, out=records)
                self.log_mass = float(np.logaddexp(self.log_mass, _log_sums(masses)))
            done = end
        return True

    def _weigh_slice(self, floor: float, end: int, first: int) -> Floats | None:
        if self._budget.expired:
            return None
        blocks = np.arange(first, min(end, first + self._slice))
        masses = self._visit(blocks, floor, np.empty(0))
        return _log_sums(masses.reshape(-1, min(self._grain, len(blocks))))

    def marginals(self) -> Floats | None:
        """The second pass. None if the budget ended first."""
        wanted = np.flatnonzero(
            self._records >= self._records.max() + _NEGLIGIBLE - math.log(len(self._records))
        )
        firsts = range(0, len(wanted) * self._grain, self._slice)
        sums = np.zeros(len(self._cover.fields) + 1)
        for begin in range(0, len(firsts), _WAVE):
            for share in self._budget.map(partial(self._sum_slice, wanted), firsts[begin : begin + _WAVE]):
                if share is None:
                    return None
                sums += share
        along = np.minimum(sums[self.padding : -1] / sums[-1], 1.0)
        marginals = np.empty((len(along), 2))
        marginals[self._columns, (self._signs > 0).astype(int)] = along
        marginals[self._columns, (self._signs < 0).astype(int)] = 1 - along
        return marginals.ravel()

    def _sum_slice(self, wanted: Integers, first: int) -> Floats | None:
        if self._budget.expired:
            return None
        ranks = np.arange(first, min(first + self._slice, len(wanted) * self._grain))
        sums = np.zeros(len(self._cover.fields) + 1)
        self._visit(wanted[ranks // self._grain] * self._grain + ranks % self._grain, -math.inf, sums)
        return sums

    def _visit(self, blocks: Integers, floor: float, sums: Floats) -> Floats:
        masses = np.full(len(blocks), -np.inf)
        visit_blocks(
            self._cover, CoverScratch.sized_for(self._cover), blocks, floor, masses, self.log_mass, sums
        )
        return masses


def _tabulate(fields: Floats, rows: Floats, low: int) -> Cover:
    """All that depends on the low spins alone. They are the first `low` rows."""
    outer = len(fields) - len(rows)
    spins = 1.0 - 2.0 * ((np.arange(1 << low) >> np.arange(low)[:, None]) & 1)
    pulls = np.einsum("ij,is->js", rows[:low, : outer + low], spins)
    energies = (pulls[outer:] * spins).sum(axis=0) / 2
    pulls = pulls[:outer]
    run_starts, used = [0], 0.0
    spans = 2 * np.abs(pulls).max(axis=1).reshape(-1, GROUP).sum(axis=1)
    for group, span in enumerate(spans.tolist()):
        if used + span > _SAFE_RANGE:
            run_starts.append(group)
            used = 0.0
        used += span
    gains = _flip_gains(rows[low:], fields[outer + low :])
    rises = np.cumsum([_log_sums(energies + np.abs(pulls).sum(axis=0)), *gains])
    ratios = np.ascontiguousarray(np.exp(-2 * pulls))
    runs = np.array([*run_starts, len(spans)])
    return Cover(
        fields, np.ascontiguousarray(rows[low:]), ratios, runs, spins, energies + pulls.sum(axis=0), rises
    )
