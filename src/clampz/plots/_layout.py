"""Where to draw each variable."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from .._arrays import Floats, Integers, owners_of
from ..models import Model

_STRESS_STEPS = 60


def edges_of(model: Model) -> Integers:
    """Pairs to join with a line: a factor's variables are joined in a chain."""
    starts, scopes = model._scopes()
    owners = owners_of(starts)
    linked = np.flatnonzero(owners[:-1] == owners[1:])
    return np.stack([scopes[linked], scopes[linked + 1]], axis=1)


def grid_width(count: int, edges: Integers) -> int | None:
    """The length of a row, if the variables are numbered along the rows of a grid, periodic or not."""
    steps = np.abs(edges[:, 0] - edges[:, 1])
    if not (steps > 1).any() or not (steps == 1).any():
        return None
    width = int(np.bincount(steps[steps > 1]).argmax())
    if count % width or len(edges) < count:
        return None
    rows, columns = (np.abs(part[:, 0] - part[:, 1]) for part in np.divmod(edges, width))
    along_row = (rows == 0) & np.isin(columns, (1, width - 1))
    along_column = (columns == 0) & np.isin(rows, (1, count // width - 1))
    return width if (along_row | along_column).all() else None


def spread_out(count: int, edges: Integers) -> Floats:
    """Points whose distances follow the graph's: classical scaling, then steps that reduce stress."""
    if count < 3:
        return np.array([[0.0, 0.0], [1.0, 0.0]])[:count]
    graph = coo_array((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), shape=(count, count)).tocsr()
    distances = shortest_path(graph, directed=False, unweighted=True)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() / 2 + 1.5
    centred = distances**2 - (distances**2).mean(axis=0)
    values, vectors = np.linalg.eigh((centred.mean(axis=1, keepdims=True) - centred) / 2)
    jitter = np.random.default_rng(0).normal(0, 0.05, (count, 2))  # parts variables with equal neighbours
    points: Floats = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1])) + jitter
    np.fill_diagonal(distances, np.inf)
    pulls = distances**-2.0
    for _ in range(_STRESS_STEPS):
        lengths = np.hypot(*(axis[:, None] - axis for axis in points.T))
        pushes = 1 / (distances * np.maximum(lengths, 1e-9))
        moved = (pulls - pushes) @ points + pushes.sum(axis=1, keepdims=True) * points
        points = moved / pulls.sum(axis=1, keepdims=True)
    return points
