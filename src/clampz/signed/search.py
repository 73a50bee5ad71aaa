"""Good assignments of a signed graph: annealing, and recombining what it finds.

Good assignments agree on most ties. Contracting those leaves a far smaller graph, whose spins are the
clusters that the assignments differ by, and annealing that moves whole clusters at once (Houdayer and Martin,
1999).
"""

import numpy as np
from scipy.sparse import csr_array

from .._arrays import Floats, Integers
from ..core.budget import Budget
from ..core.slices import Work, finish
from ..models import IsingModel
from .anchor import Rows, spins_of, states_of
from .annealing import Annealer
from .costs import FEWEST_SWEEPS, LANES, minor_seconds
from .ties import Minor, edges_of, ties_of

_SMALLER = 0.6  # Only so many assignments are recombined as leave this share of the ties.
_COMMON = 0.25  # A best score that this share of the replicas reach is taken to be the optimum...
_AGREEMENTS = 3  # ...and for good, once so many runs in a row have.
_TIE = 1e-9  # Scores within this share of each other are tied.
_MORE_SWEEPS = 3  # Each run for modes is so many times as long as the last.


class Search:
    """Runs of annealing on a simple model with an edge or more."""

    def __init__(self, model: IsingModel, seed: int) -> None:
        self._ties, self._generator = ties_of(model), np.random.default_rng(seed)
        self._annealer, self._agreed = Annealer(self._ties, self._generator), 0
        self.sweep_seconds = self._annealer.sweep_seconds

    @property
    def agrees(self) -> bool:
        """Whether many replicas have ended at the best score, several times over."""
        return self._agreed >= _AGREEMENTS

    def annealed(self, known: Rows, sweeps: int, budget: Budget) -> Work[Rows]:
        """The known assignments and those of one more run on each thread, best first."""
        found = yield from self._annealer.run(sweeps, budget, budget.threads)
        rows, is_common = _ranked(self._ties, np.vstack([known, found]))
        self._agreed = self._agreed + 1 if is_common else 0
        return rows

    def recombined(self, rows: Rows, sweeps: int, budget: Budget) -> Work[Floats]:
        """Spins that score at least as much as the first row."""
        return self._recombined(self._ties, rows, bool(self._agreed), sweeps, budget)

    def _recombined(
        self, ties: csr_array, rows: Rows, is_common: bool, sweeps: int, budget: Budget
    ) -> Work[Floats]:
        best, edges = np.asarray(rows[0], np.float64), edges_of(ties)[0]
        changes = rows[1 : LANES + 1] * rows[0]
        while len(changes) and not is_common:
            is_alike = (changes[:, edges[:, 0]] == changes[:, edges[:, 1]]).all(axis=0)
            minor = Minor.whole(ties).contracted(edges[is_alike], best).without_low_degrees()
            yield minor_seconds(ties.nnz)
            if not minor.ties.nnz:
                return minor.lift(best[minor.kept])
            if minor.ties.nnz <= _SMALLER * ties.nnz:
                found = yield from Annealer(minor.ties, self._generator).run(sweeps, budget, budget.threads)
                ranked = _ranked(minor.ties, np.vstack([rows[0, minor.kept], found]))
                return minor.lift((yield from self._recombined(minor.ties, *ranked, sweeps, budget)))
            changes = changes[: len(changes) // 2]
        return best


def _ranked(ties: csr_array, rows: Rows) -> tuple[Rows, bool]:
    """Best first, and whether the best score is common."""
    scores = np.einsum("ij,ji->i", rows, ties @ rows.T.astype(np.float64))
    is_best = scores >= scores.max() - _TIE * abs(scores.max())
    return rows[np.argsort(-scores, kind="stable")], bool(is_best.mean() >= _COMMON)


def find_modes(model: IsingModel, seconds: float, budget: Budget, count: int) -> Integers:
    """Up to `count` distinct good states of a simple model with an edge or more, best first; one at least.

    It takes about so many nominal seconds, unless many replicas keep ending at the same best score.
    """
    search, sweeps = Search(model, budget.seed), FEWEST_SWEEPS
    rows = spins_of((model.fields > 0).astype(np.int64))[None]
    while not search.agrees and (sweeps := int(min(sweeps, seconds / search.sweep_seconds))) >= FEWEST_SWEEPS:
        if (found := finish(search.annealed(rows, sweeps, budget), budget)) is None:
            break
        rows = np.array(list({row.tobytes(): row for row in found * found[:, -1:]}.values())[:count])
        seconds, sweeps = seconds - sweeps * search.sweep_seconds, _MORE_SWEEPS * sweeps
    return np.array([states_of(row) for row in rows])
