"""Lower bounds on log Z from mean field, started at the assignments that annealing finds.

The mean-field objective bounds log Z at any means, converged or not, and so does its sum with the gain of
`gaussian_signs`. With some means fixed at +-1, both bound the Z of the states that agree with those. One
distribution sits on one mode, so a clamping tree that parts the modes counts more.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from ..._arrays import Floats, sums_by
from ...core.answer import Answer
from ...core.budget import Budget
from ...core.finding import Estimate, Finding
from ...core.slices import Work, finish
from ...models import IsingModel
from ...signed.anchor import spins_of, states_of
from ...signed.search import Search
from ...simplify.normalisation import exact_score
from ..interface import Branch, Refiner
from ..spins.mean_field import sweep_means
from . import gaussian_signs
from .costs import fitting_seconds, pass_seconds
from .engines import Modes
from .matrices import coupling_matrix

_MOST_SWEEPS = 100  # A fit gets at most so many sweeps.
_SETTLED = 3e-3  # A sweep that moves no mean by more is the last.
_MODES = 12  # So many are kept.
_DISTINCT = 0.5  # Two modes differ by this much in some mean.
_RIVAL = 3.0  # A mode that is further below a branch's own is not worth a clamp.
_SWEEPS_TO_SET_UP = 30  # Setting up the annealer costs as much as so many sweeps.
_FIRST_ANNEALING = 100  # The first run has so many sweeps...
_MORE_ANNEALING = 4  # ...and each is so many times as long as the last...
_LONGEST_ANNEALING = 1e5  # ...up to so many sweeps.


class Mode(NamedTuple):
    value: float  #: A lower bound on the log Z of the states that agree with the fixed means.
    means: Floats


class ModeFinder:
    """For a simple model. Correlating the spins takes a few n x n matrices."""

    def __init__(self, model: IsingModel, correlates: bool) -> None:
        self.model, self.correlates = model, correlates
        self._edges = model.edges.reshape(-1).copy(), model.couplings.copy()
        self._sweep_seconds = fitting_seconds(len(model.fields), len(model.edges))

    @cached_property
    def _matrices(self) -> tuple[Floats, Floats]:
        couplings = coupling_matrix(self.model)
        return couplings, couplings**2

    def ascend(self, start: Floats, pins: Floats | float = 0.0) -> Work[Mode]:
        """A pin is +1 or -1 for a clamped spin, and 0 for a free one."""
        means, pulls, reactions = np.where(pins == 0, start, pins), np.empty(len(start)), np.zeros(len(start))
        fields = np.where(pins == 0, self.model.fields, np.copysign(np.inf, pins))
        for _ in range(_MOST_SWEEPS):
            if self.correlates:
                reactions = (reactions + gaussian_signs.reactions(self._matrices[1], means)) / 2
            yield self._sweep_seconds + self.correlates * pass_seconds(len(means) ** 2 / 2)
            if sweep_means(fields + reactions, *self._edges, means, pulls, 1, 0.0)[0] < _SETTLED:
                break
        gain = (yield from gaussian_signs.gain(self._matrices[0], means)) if self.correlates else 0.0
        yield 3 * self._sweep_seconds
        return Mode(self.objective(means) + gain, means)

    def objective(self, means: Floats) -> float:
        model, (first, second) = self.model, self.model.edges.T
        energy = model.offset + model.fields @ means + model.couplings @ (means[first] * means[second])
        return float(energy + entr(_marginals(means)).sum())


def _marginals(means: Floats) -> Floats:
    return np.stack([1 - means, 1 + means], axis=1).ravel() / 2


def _key(family: ModeFinder, means: Floats) -> int:
    return hash((family.correlates, (means + 0.0).tobytes()))  # the sum turns -0 into 0


class ModeSearch:
    """Longer and longer runs of annealing, on a model with an edge or more, until they agree."""

    def __init__(self, model: IsingModel) -> None:
        self._model, self._sweeps, self._runs = model, _FIRST_ANNEALING, 0
        self._rows = spins_of((model.fields > 0).astype(np.int64))[None]
        self._twins = (1,) if model.fields.any() else (1, -1)  # With no fields, s and -s weigh the same.
        self._tried: set[int] = set()
        self._modes: list[Mode] = []

    def run(self, correlates: bool, seed: int) -> Iterator[float | Finding]:
        """Nominal seconds and findings. A second run goes on from the first one's modes."""
        model, search, alone = self._model, Search(self._model, seed + self._runs), Budget.start(threads=1)
        plain, correlated = ModeFinder(model, False), ModeFinder(model, True)
        yield _SWEEPS_TO_SET_UP * fitting_seconds(len(model.fields), len(model.edges))
        while not search.agrees and self._sweeps <= _LONGEST_ANNEALING:
            found = yield from search.annealed(self._rows, self._sweeps, alone)
            rows = {row.tobytes(): row for row in found * found[:, -1:]}
            self._rows = np.array(list(rows.values())[:_MODES])
            self._sweeps, self._runs = _MORE_ANNEALING * self._sweeps, self._runs + 1
            best = states_of(self._rows[0])
            yield Finding(assignment=best, score=exact_score(model, best), method="annealing")
            starts = [sign * (2.0 * states_of(row) - 1) for row in self._rows for sign in (1, -1)]
            yield from self._ascend(plain, [np.zeros(len(best)), *starts], 1 + 2 * self._runs)
            yield from self._ascend(correlated, [mode.means for mode in self._modes], correlates * self._runs)

    def _ascend(self, family: ModeFinder, starts: list[Floats], most: int) -> Iterator[float | Finding]:
        """From the first few starts that the family has not seen."""
        for start in islice((each for each in starts if _key(family, each) not in self._tried), most):
            mode = yield from family.ascend(start)
            self._tried |= {_key(family, sign * each) for each in (start, mode.means) for sign in self._twins}
            self._keep(mode)
            yield self._finding()

    def _keep(self, mode: Mode) -> None:
        """Keep the best few modes, and only the better of two that are nearly the same."""
        twins = [Mode(mode.value, sign * mode.means) for sign in self._twins]
        ranked, self._modes = sorted([*self._modes, *twins], key=lambda each: -each.value), []
        for each in ranked:
            if all(np.abs(each.means - kept.means).max() > _DISTINCT for kept in self._modes):
                self._modes.append(each)
        del self._modes[_MODES:]

    def _finding(self) -> Finding:
        value, means = self._modes[0]
        marginals = _marginals(means * np.mean(self._twins))
        estimate = Estimate(log_z=value, basis="bounds", marginals=marginals, rank=1)
        return Finding(lower=value, estimate=estimate, note=Modes(self._modes))


class _Fork(NamedTuple):
    """A branch's means, the spin to clamp next, and the means to start its other state from."""

    means: Floats
    candidates: tuple[int, ...]
    rival: Floats


class PartingModes(Refiner):
    """Mean field on each branch of the whole model. Its next clamp parts the branch's mode from a rival."""

    def __init__(self, family: ModeFinder, modes: Sequence[Mode]) -> None:
        self._family, self._modes = family, modes

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        return [self._solve(branch, budget) for branch in branches]

    def _solve(self, branch: Branch, budget: Budget) -> Answer:
        reduction, fork = branch.reduction, branch.state
        pins = reduction.allowed.reshape(-1, 2) @ np.array([-1.0, 1.0])
        starts = (self._modes[0].means,) if fork is None else (fork.means, fork.rival)
        start = np.where(pins == 0, max(starts, key=lambda means: (means * pins).min()), pins)
        mode = finish(self._family.ascend(start, pins), budget) or Mode(self._family.objective(start), start)
        return Answer(
            log_z=mode.value - reduction.shift,
            lower=mode.value - reduction.shift,
            marginals=_marginals(mode.means)[reduction.kept_states],
            state=self._fork(mode, pins),
        )

    def _fork(self, own: Mode, pins: Floats) -> _Fork:
        """With no rival, the spin whose correlations are worth most."""
        for value, rival in self._modes:
            scores = -rival * own.means
            if (rival * pins >= 0).all() and value > own.value - _RIVAL and scores.max() > _DISTINCT:
                break
        else:
            model, variances, rival = self._family.model, 1 - own.means**2, own.means
            losses = model.couplings**2 * variances[model.edges[:, 0]] * variances[model.edges[:, 1]]
            scores = sum((sums_by(ends, losses, len(pins)) for ends in model.edges.T), np.zeros(len(pins)))
        return _Fork(own.means, (int(np.where(pins == 0, scores, -np.inf).argmax()),), rival)
