"""Mean field over blocks: q is a product of one Ising model for each block, solved exactly.

For any q, log Z >= E_q[log-weight] + H(q). Give a block its own couplings and any fields theta, and
let m be its means. Its entropy plus its expected inner couplings is log Z_block(theta) - theta'm, and
blocks are independent, so

    log Z >= offset + h'm + sum over edges between blocks of J_ij m_i m_j + sum (log Z_block - theta'm).

This holds for any theta, converged or not. The best theta for one block is h plus the pull of the
others' means. If q gives some spins one value, the same sum bounds the Z of the states that have it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._arrays import Floats, Integers
from ...core.budget import Budget
from ...elimination.exact.plan import ExactPlan, plan_exact
from ...elimination.exact.run import ExactRun
from ...elimination.layout import Layout
from ...graph.thin_blocks import thin_blocks
from ...models import IsingModel

_SECONDS_PER_BLOCK = 1e-4
_MAX_SWEEPS = 100


class Solution(NamedTuple):
    value: float  #: A lower bound on the log Z of the states that agree with `pins`.
    means: Floats
    pins: Floats  #: +1 or -1 for a clamped spin, and 0 for a free one.


class _Block(NamedTuple):
    spins: Integers
    plan: ExactPlan
    layout: Layout
    outward: csr_array  #: The couplings from its spins to those of other blocks.


class BlockProduct:
    """One cut of a model into blocks, with their plans."""

    def __init__(self, model: IsingModel, blocks: list[_Block]) -> None:
        self._model, self._blocks = model, blocks
        self.is_exact = not any(block.outward.nnz for block in blocks)
        #: A rough time for one sweep, from the sizes.
        self.seconds = sum(block.plan.seconds(True, 1) + _SECONDS_PER_BLOCK for block in blocks)

    @classmethod
    def cut(
        cls, model: IsingModel, couplings: csr_array, freedoms: Floats, width: int, budget: Budget
    ) -> "BlockProduct | None":
        """Blocks of at most this width, or None if time or memory is short.

        Cutting an edge loses about J_ij^2 var_i var_j / 2, and `freedoms` stand in for the variances.
        """
        weights, blocks = couplings.copy(), []
        weights.data = (
            weights.data**2 * freedoms[weights.indices] * np.repeat(freedoms, np.diff(weights.indptr))
        )
        places = np.full(len(freedoms), -1)
        for spins in thin_blocks(weights, width):
            outward, size = couplings[spins], len(spins)
            places[spins] = np.arange(size)
            first, second = np.repeat(np.arange(size), np.diff(outward.indptr)), places[outward.indices]
            places[spins], inner = -1, first < second
            edges = np.stack([first[inner], second[inner]], axis=1)
            tables = IsingModel._trusted(np.zeros(size), edges, outward.data[inner], 0.0).tables
            outward.data[second >= 0] = 0.0
            outward.eliminate_zeros()
            plan = plan_exact(tables, np.arange(size))
            if budget.expired or plan is None or not plan.fits(True, budget.memory, budget.max_entries):
                return None
            blocks.append(_Block(spins, plan, plan.layout(True, budget.memory), outward))
        return cls(model, blocks)

    def ascend(self, means: Floats, pins: Floats, tolerance: float, budget: Budget) -> Solution | None:
        """Sweep until one gains less than `tolerance`. None if the budget ends during the first."""
        means, best = np.where(pins == 0, means, pins), None
        for _ in range(_MAX_SWEEPS):
            value = self._sweep(means, pins, budget)
            if value is None:
                break
            gain = math.inf if best is None else value - best.value
            if gain > 0:
                best = Solution(value, means.copy(), pins)
            if gain <= tolerance or self.is_exact:
                break
        return best

    def _sweep(self, means: Floats, pins: Floats, budget: Budget) -> float | None:
        value = self._model.offset
        for block in self._blocks:
            if budget.expired:
                return None
            pulls, size = block.outward @ means, len(block.spins)
            scores = np.multiply.outer(self._model.fields[block.spins] + pulls, [-1.0, 1.0])
            scores[np.multiply.outer(pins[block.spins], [-1.0, 1.0]) < 0] = -np.inf
            run = ExactRun(block.plan, block.layout, budget)
            run.memory.values[: 2 * size] = scores.ravel()  # the unary tables lie first
            if not run.completes(run.forward()):
                return None
            value += run.log_z
            if not run.completes(run.backward()):
                return None
            down, up = run.memory.beliefs[: 2 * size].reshape(size, 2).T
            means[block.spins] = (up - down) / (up + down)
            value -= float(pulls @ means[block.spins])
            del run  # before the next block's tables are made
        return value + sum(float(means[block.spins] @ (block.outward @ means)) for block in self._blocks) / 2
