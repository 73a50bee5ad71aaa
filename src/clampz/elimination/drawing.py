"""Drawing assignments from a program's tables, last variable first.

Each bucket gives its variable's conditional. In an exact program those are the true ones, so draws
are exact and independent. Each split multiplies a draw's weight by exp(C - T - out), and Z is the
program's value times the mean weight. Draws are resampled whenever their weights spread, which
makes this sequential Monte Carlo. Its estimate of Z is unbiased, and never a bound. `Candidates` are
never resampled, and so stay independent.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers
from ..core.arithmetic import exp, larger, loose_sum
from ..core.budget import Budget
from ..core.costs import GRACE
from ..core.jit import interpretable, lean_kernel, lean_subroutine
from ..core.slices import Work
from .blocks import Memory, scope_of
from .bounded.passes import Passes
from .exact.plan import ExactPlan
from .exact.run import ExactRun
from .program import NONE, Program
from .spans import as_spans

SECONDS_PER_DRAW = 2.2e-8  #: One step of one draw takes this long.
_DRAWS_PER_SLICE = 500_000  # About so many steps of draws come between looks at the clock.
_MAX_STATES_DRAWN = 4_000_000  # A batch of draws holds at most so many states...
_MAX_WEIGHTS = 500_000  # ...and so many weights for one variable.
_SECONDS_PER_STATE = 5e-9  # A draw takes this long for each state of each variable.
_SECONDS_IN_PYTHON = 1e-5  # An interpreted draw takes this long for each state.
_LARGEST_BATCH = 8192  # No batch has more draws.
_THINNED = 0.85  # With this share of a batch left alive, copying it costs less than carrying the dead.
_COLD = 1e-300  # A power sum of this weight is a maximum.


@dataclass(frozen=True)
class Particles:
    states: Integers  #: Equally weighted rows.
    log_z: float
    effective_size: float  #: From the weights since the last resampling, and the lines that survive.


class _Swarm(NamedTuple):
    states: NDArray[np.int32]  #: (variables, draws)
    log_weights: Floats
    sums: Floats  #: (states, draws)
    rows: Floats
    indices: Integers

    @classmethod
    def empty(cls, program: Program, count: int) -> "_Swarm":
        return cls(
            np.zeros((len(program.cardinalities), count), np.int32),
            np.zeros(count),
            np.empty((int(program.cardinalities.max()), count)),
            np.empty((2, count)),
            np.empty(count, np.int64),
        )


def draw_exact(
    plan: ExactPlan, budget: Budget, count: int, best: bool = False
) -> tuple[float, Integers] | None:
    """log Z and independent exact samples, or with `best` the top score and assignments that reach it.

    None if the budget ends first. Where Z = 0 the rows mean nothing.
    """
    run = ExactRun(plan, plan.layout(True, budget.memory), budget)
    run.weights[:] = weight = _COLD if best else 1.0
    if not run.completes(run.forward()):
        return None
    program, log_z, generator = plan.program, run.log_z, np.random.default_rng(budget.seed)
    states, at_once = np.zeros((len(plan.order), count), np.int32), _batch_size(program)
    is_quick = drawing_seconds(program, count) <= GRACE
    for first, end in run.segments_backwards():
        for begin in range(0, count, at_once):
            swarm, step = _Swarm.empty(program, min(at_once, count - begin)), end
            swarm.states[:] = states[:, begin : begin + at_once]
            while step > first:
                if budget.interrupted or (budget.expired and not is_quick):
                    return None
                step = _draw_slice(program, run.memory, swarm, weight, generator, first, step)
            states[:, begin : begin + at_once] = swarm.states
        if first == 0:
            return log_z, states.T.astype(np.int64, order="C")
    return None


def drawing_seconds(program: Program, count: int) -> float:
    """The nominal cost of so many draws."""
    return count * _SECONDS_PER_STATE * float(program.cardinalities.sum())


def _batch_size(program: Program) -> int:
    """The most draws whose weights for every state of a variable may be held at once."""
    return max(1, _MAX_WEIGHTS // int(program.cardinalities.max()))


def most_draws(passes: Passes) -> int:
    """The largest batch whose states may be held at once."""
    return largest_batch(passes.program, _MAX_STATES_DRAWN)


def largest_batch(program: Program, states: int) -> int:
    """The most draws to make together, if they may hold so many states."""
    return min(_LARGEST_BATCH, _batch_size(program), states // len(program.cardinalities))


class Candidates:
    """Independent draws from an upper pass, each dropped once its weight is below a random part of a floor.

    `bounded.envelope` says what that is good for.
    """

    def __init__(
        self, program: Program, count: int, log_floor: float, generator: np.random.Generator
    ) -> None:
        self._program, self._generator, self._swarm = program, generator, _Swarm.empty(program, count)
        self._thresholds = log_floor - generator.standard_exponential(count)
        self.log_weights = np.zeros(count)

    @property
    def states(self) -> NDArray[np.int32]:
        """A column for each survivor."""
        return self._swarm.states

    def descend(self, memory: Memory, first: int, end: int) -> Work[None]:
        """Go back through these steps, whose tables must be in place."""
        while end > first and len(self.log_weights):
            swarm, before = self._swarm, end
            end = _draw_slice(self._program, memory, swarm, 1.0, self._generator, first, end)
            self.log_weights += swarm.log_weights
            swarm.log_weights[:] = 0.0
            alive = np.flatnonzero(self.log_weights >= self._thresholds)
            if len(alive) < len(self.log_weights) * (_THINNED if end else 1):
                self._swarm = _Swarm.empty(self._program, len(alive))._replace(
                    states=swarm.states.take(alive, axis=1)
                )
                self.log_weights, self._thresholds = self.log_weights[alive], self._thresholds[alive]
            yield (before - end) * len(swarm.log_weights) * SECONDS_PER_DRAW


def draw_weighted(
    passes: Passes, value: float, count: int, generator: np.random.Generator
) -> Work[Particles | None]:
    """Particles from the last forward pass, whose value is given. None if all of them die."""
    program, swarm, step = passes.program, _Swarm.empty(passes.program, count), passes.program.step_count
    states, log_weights, lines, effective_size = (
        swarm.states,
        swarm.log_weights,
        np.arange(count),
        float(count),
    )
    for first, end in reversed(passes.segments):
        yield from passes.restore((first, end))
        while step > first:
            before, step = step, _draw_slice(program, passes.memory, swarm, 1.0, generator, first, step)
            yield (before - step) * count * SECONDS_PER_DRAW
            if log_weights.max() == -math.inf:
                return None
            weights = np.exp(log_weights - log_weights.max())
            effective_size = weights.sum() ** 2 / (weights @ weights)
            if effective_size < count / 2 or step == 0:
                value += log_weights.max() + math.log(weights.mean())
                totals = np.cumsum(weights)
                parents = np.searchsorted(
                    totals, (generator.random() + np.arange(count)) / count * totals[-1]
                )
                parents = np.minimum(parents, np.flatnonzero(weights)[-1])
                states[:], lines, log_weights[:] = states.take(parents, axis=1), lines[parents], 0.0
                yield 3e-5 + 1e-9 * states.size
    effective_size = min(effective_size, count**2 / float((np.bincount(lines) ** 2).sum()))
    return Particles(states.T.astype(np.int64, order="C"), float(value), float(effective_size))


def _draw_slice(
    program: Program,
    memory: Memory,
    swarm: _Swarm,
    weight: float,
    generator: np.random.Generator,
    first: int,
    end: int,
) -> int:
    first = max(first, end - max(1, 2 * _DRAWS_PER_SLICE // max(1, swarm.sums.size)))
    return _draw(program, memory, swarm, 1 / weight, int(generator.integers(1 << 62)), first, end)


@interpretable(
    lambda program, memory, swarm, *rest: _SECONDS_IN_PYTHON * swarm.sums.size * program.step_count
)
@lean_kernel
def _draw(
    program: Program, memory: Memory, swarm: _Swarm, inverse: float, seed: int, first: int, end: int
) -> int:
    """Go back through the steps until the weights spread. Returns the last step done."""
    program, memory, swarm = as_spans((program, memory, swarm))
    count, log_weights, tops, totals = len(swarm.log_weights), swarm.log_weights, swarm.rows[0], swarm.rows[1]
    for step in range(end - 1, first - 1, -1):
        is_split = program.shifts[step] != NONE
        variable = NONE if is_split else program.variables[step]
        states = 1 if is_split else program.cardinalities[variable]
        for state in range(states):
            for draw in range(count):
                swarm.sums[state, draw] = 0.0
        for table in program.inputs[program.input_starts[step] : program.input_starts[step + 1]]:
            _look_up(program, memory, swarm, table, variable, states, 1.0)
        if is_split:
            for table in (program.shifts[step], program.outputs[step]):
                _look_up(program, memory, swarm, table, variable, states, -1.0)
            if _reweigh(log_weights, swarm.sums[0]):
                return step
            continue
        for draw in range(count):
            tops[draw], totals[draw], swarm.states[variable, draw] = -np.inf, 0.0, 0
        for state in range(states):
            for draw in range(count):
                tops[draw] = larger(tops[draw], swarm.sums[state, draw])
        for state in range(states):
            sums = swarm.sums[state]
            for draw in range(count):
                sums[draw] = totals[draw] = totals[draw] + exp((sums[draw] - tops[draw]) * inverse)
        for draw in range(count):
            totals[draw] *= _uniform(seed + step * count + draw)
        for state in range(states - 1):
            for draw in range(count):
                swarm.states[variable, draw] += swarm.sums[state, draw] < totals[draw]
    return first


@lean_subroutine
def _look_up(
    program: Program, memory: Memory, swarm: _Swarm, table: int, variable: int, states: int, sign: float
) -> None:
    """Add the table's entries at each draw, for each state of `variable`, to the sums."""
    scope, indices, stride, jump = scope_of(program, table), swarm.indices, 1, 0
    for draw in range(len(indices)):
        indices[draw] = 0
    for axis in range(len(scope) - 1, -1, -1):
        if scope[axis] == variable:
            jump = stride
        else:
            known = swarm.states[scope[axis]]
            for draw in range(len(indices)):
                indices[draw] += stride * known[draw]
        stride *= program.cardinalities[scope[axis]]
    for state in range(states):
        values, sums = memory.values[memory.places[table] + state * jump :], swarm.sums[state]
        for draw in range(len(indices)):
            sums[draw] += sign * values[np.uint64(indices[draw])]


@lean_subroutine
def _reweigh(log_weights: Floats, changes: Floats) -> bool:
    """Returns whether the effective size has fallen below half."""
    top, total, squares = -np.inf, 0.0, 0.0
    for draw in range(len(log_weights)):
        changed = log_weights[draw] + changes[draw]
        log_weights[draw] = changed if abs(changed) < np.inf else -np.inf
        top = larger(top, log_weights[draw])
    for draw in range(len(log_weights)):
        weight = exp(log_weights[draw] - top)
        total, squares = loose_sum(total, weight), loose_sum(squares, weight * weight)
    return 2 * total * total <= squares * len(log_weights)


@lean_subroutine
def _uniform(counter: int) -> float:
    """A number in (0, 1] from a counter, by the SplitMix64 mixing function."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) + 1) * 2.0**-53
