"""Annealing the costly part of an exact plan's order, in slices."""

import numpy as np

from .._arrays import Flags, Integers, positions_of, starts_of
from ..core.budget import Budget
from ..graph.rotations import ContractionTree, anneal
from .exact.plan import ExactPlan
from .program import NONE

_THIN = 2  # A variable with no more neighbours can go first without making the order wider.
_MAX_VARIABLES = 3000  # A tree has no more, since a rotation takes time in proportion.
_MAX_LEAVES = 10_000  # This keeps a tree within a few megabytes.
_HOT = 0.1  # A run starts at this inverse temperature...
_COLD = 10.0  # ...and ends at this. The outcome hardly depends on either.
_RUNS = 2  # So many run at once whatever the threads, so that the outcome does not depend on them.
_FIRST_SWEEPS = 100  # The first runs have so many sweeps, and each later pair twice as many.
_MOST_SWEEPS = 6400  # Longer runs gain less than fresh starts do.
_SLICE_SECONDS = 0.01  # A slice takes about this long.
_SECONDS_PER_LEAF = 1.5e-5  # Building a tree takes this long.
_SECONDS_PER_ROTATION = 6e-8  # A rotation takes this long...
_SECONDS_PER_WORD = 3e-9  # ...and this much longer for each word of a set.


class OrderAnnealer:
    """The thin subtrees of a plan stay as they are, and go first. The rest is arranged anew in each run."""

    def __init__(self, plan: ExactPlan, seed: int) -> None:
        program, is_loose = plan.unordered, _loose_steps(plan)
        self._first, self._variables = plan.order[~is_loose], plan.order[is_loose]
        inputs = program.inputs[positions_of(program.input_starts, np.flatnonzero(is_loose))]
        arities = np.diff(program.scope_starts)
        leaves = inputs[(arities[inputs] > 1) & ~np.isin(inputs, program.outputs[is_loose])]
        self.applies = 2 < len(leaves) <= _MAX_LEAVES
        self.setup_seconds = _SECONDS_PER_LEAF * (len(leaves) if self.applies else 0)  #: Nominal.
        if self.applies:
            renamed = np.empty_like(plan.order)
            renamed[self._variables] = np.arange(len(self._variables))
            tree = ContractionTree.along(
                np.log2(program.cardinalities[self._variables]),
                starts_of(arities[leaves]),
                renamed[program.scopes[positions_of(program.scope_starts, leaves)]],
            )
            self._trees = [tree.copy() for _ in range(_RUNS)]
            self._sweep_seconds = len(leaves) * (
                _SECONDS_PER_ROTATION + _SECONDS_PER_WORD * len(tree.word_bits)
            )
            self._generator, self._sweeps, self._done = np.random.default_rng(seed), _FIRST_SWEEPS, 0

    @property
    def _slice(self) -> int:
        return min(self._sweeps - self._done, 1 + int(_SLICE_SECONDS / self._sweep_seconds))

    @property
    def slice_seconds(self) -> float:
        """The nominal cost of the next `advance`."""
        return _RUNS * self._slice * self._sweep_seconds

    def advance(self, budget: Budget) -> list[Integers]:
        """Do one slice of each run. If that ends them, their orders for the whole model."""
        coldness = np.linspace(_HOT, _COLD, self._sweeps)[self._done :][: self._slice]
        seeds = self._generator.integers(2**62, size=_RUNS).tolist()
        budget.map(lambda run: anneal(self._trees[run], coldness, seeds[run]), range(_RUNS))
        self._done += len(coldness)
        if self._done < self._sweeps:
            return []
        self._sweeps, self._done = min(2 * self._sweeps, _MOST_SWEEPS), 0
        return [np.concatenate([self._first, self._variables[tree.order()]]) for tree in self._trees]


def _loose_steps(plan: ExactPlan) -> Flags:
    """The steps that have a wide bucket, or depend on one."""
    widths = np.diff(plan.unordered.scope_starts)[plan.unordered.outputs].tolist()
    for step, parent in enumerate(plan.parents.tolist()):
        if parent != NONE and widths[step] > widths[parent]:
            widths[parent] = widths[step]
    too_many = sorted(widths)[-_MAX_VARIABLES - 1] if len(widths) > _MAX_VARIABLES else 0
    return np.asarray(np.greater(widths, max(_THIN, too_many)))
