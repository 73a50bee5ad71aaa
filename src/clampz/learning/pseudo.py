"""Estimates by pseudo-likelihood: with missing values, and with a choice of edges.

Missing spins are drawn from the current model given their rows, and the completed rows are fitted again
(stochastic EM). At the true model they are distributed as complete data, so the estimate stays consistent.

The L1 penalty proposes nested sets of edges. Each is refitted without it, and scored by the extended BIC
of Foygel and Drton (2010): deviance + edges * (log rows + 4 gamma log variables). Every edge is in two
conditionals, so the pseudo-likelihood itself, not twice it, stands for the deviance.
"""

import math

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from .._arrays import Flags, Floats
from .descent import Coordinates, Descent
from .objectives import Objective, pseudo_likelihood
from .spin_rows import Graph

_ROUGH = 1e-3  # the tolerance of fits that only lead to another
_ROUNDS, _AVERAGED_ROUNDS, _SWEEPS = 12, 8, 3
_GAMMA, _STRENGTH_STEP, _MOST_STRENGTHS, _PATIENCE = 0.25, 0.85, 50, 4


def distinct_rows(spins: Floats) -> tuple[Floats, Floats]:
    """The distinct rows, and the share of the data that each is."""
    packed = np.ascontiguousarray(np.packbits(np.hstack([spins > 0, spins < 0]), axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    return spins[firsts], counts / len(spins)


def independent_start(graph: Graph, descent: Descent, rows: int) -> Floats:
    return np.append(np.arctanh(descent.means * rows / (rows + 1)), np.zeros(len(graph.edges)))


def fit_pseudo(graph: Graph, spins: Floats, descent: Descent, tolerance: float) -> tuple[Floats, Floats]:
    """theta, and the rows with their missing spins drawn from it."""
    theta, missing = independent_start(graph, descent, len(spins)), spins == 0
    if not missing.any():
        return descent.minimise(
            pseudo_likelihood(graph, *distinct_rows(spins)), graph, theta, tolerance
        ), spins
    generator, filled = np.random.default_rng(descent.budget.seed), spins.copy()
    thetas: list[Floats] = []
    while not thetas or (len(thetas) < _ROUNDS and not descent.is_spent):
        _redraw(graph, theta, filled, missing, generator)
        objective = pseudo_likelihood(graph, *distinct_rows(filled))
        thetas.append(theta := descent.minimise(objective, graph, theta, max(tolerance, _ROUGH)))
    descent.residual = 0.0 if descent.residual <= _ROUGH else descent.residual  # the draws' noise is larger
    return np.mean(thetas[-_AVERAGED_ROUNDS:], axis=0) if len(thetas) == _ROUNDS else theta, filled


def _redraw(
    graph: Graph, theta: Floats, spins: Floats, missing: Flags, generator: np.random.Generator
) -> None:
    matrix = csr_array(graph.matrix(theta[graph.count :]))
    for column in np.tile(np.flatnonzero(missing.any(axis=0)), _SWEEPS):
        rows, links = np.flatnonzero(missing[:, column]), slice(*matrix.indptr[column : column + 2])
        pulls = theta[column] + spins[rows[:, None], matrix.indices[links]] @ matrix.data[links]
        spins[rows, column] = np.where(generator.random(len(rows)) < expit(2 * pulls), 1.0, -1.0)


def choose_edges(
    graph: Graph, spins: Floats, descent: Descent, strength: float | None
) -> tuple[Flags, float]:
    """The edges that an L1 penalty of this strength keeps, or of the best strength; and the strength."""
    if not spins.all():
        spins = fit_pseudo(graph, spins, descent, _ROUGH)[1]
    rows, shares = distinct_rows(spins)
    objective, theta = pseudo_likelihood(graph, rows, shares), independent_start(graph, descent, len(spins))
    if strength is not None:
        return descent.minimise(objective, graph, theta, _ROUGH / 10, strength)[graph.count :] != 0, strength
    price = math.log(len(spins)) + 4 * _GAMMA * math.log(graph.count)

    def criterion(kept: Flags) -> float:
        smaller = Graph(graph.count, graph.edges[kept])
        refit = pseudo_likelihood(smaller, rows, shares)
        start = np.append(theta[: graph.count], theta[graph.count :][kept])
        return len(spins) * refit(descent.minimise(refit, smaller, start, _ROUGH))[0] + price * int(
            kept.sum()
        )

    strength = _strength_that_keeps_none(objective, graph, theta, descent)
    kept = np.zeros(len(graph.edges), np.bool_)
    best, lowest, misses = (kept, strength), criterion(kept), 0
    for _ in range(_MOST_STRENGTHS):
        # Far below the noise of a slope, nothing that enters can pay its price.
        if descent.is_spent or misses >= _PATIENCE or strength < 0.15 * math.sqrt(price / len(spins)):
            break
        strength *= _STRENGTH_STEP
        theta = descent.minimise(objective, graph, theta, _ROUGH, strength)
        if ((theta[graph.count :] != 0) != kept).any():
            kept = theta[graph.count :] != 0
            score = criterion(kept)
            best, lowest, misses = (
                ((kept, strength), score, 0) if score < lowest else (best, lowest, misses + 1)
            )
    return best


def _strength_that_keeps_none(objective: Objective, graph: Graph, theta: Floats, descent: Descent) -> float:
    slopes = Coordinates(graph, descent.means).gradient(objective(theta)[1])
    return float(np.abs(slopes[graph.count :]).max(initial=0.0))
