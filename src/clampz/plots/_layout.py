"""Where to draw each variable."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from .._arrays import Flags, Floats, Integers, owners_of
from ..models import Model
from ..models.potts import potts_view

_STRESS_STEPS = 60  # So many steps settle a layout, as far as the eye can tell.
_POWER_STEPS = 100  # Factions stand well clear of the other eigenvectors, and the rest need only look right.
_APART = 0.1  # Each faction lies this far from the middle, where one disc of everybody would have radius 1.


def lines_of(model: Model) -> Integers:
    """Pairs to join with a line: a factor's variables are joined in a chain."""
    starts, scopes = model._scopes()
    owners = owners_of(starts)
    linked = np.flatnonzero(owners[:-1] == owners[1:])
    return np.stack([scopes[linked], scopes[linked + 1]], axis=1)


def hostile_of(model: Model, edges: Integers) -> Flags:
    """Which of those pairs prefer to differ. Only with two states does that make two factions."""
    potts = potts_view(model) if (model.cardinalities == 2).all() else None
    return np.zeros(len(edges), np.bool_) if potts is None else potts.gains < 0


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


def by_factions(count: int, edges: Integers, is_hostile: Flags) -> Floats:
    """Points for a large graph: a disc for each faction, by the leading eigenvectors of its signed matrix.

    The first gives the side and puts the core at the centre, and the next two give the angle. The mean degree
    is added to each degree, or else they would pick out dangling chains (Qin and Rohe, 2013).
    """
    degrees = np.bincount(edges.ravel(), minlength=count)
    scales = (degrees + degrees.mean() + 1) ** -0.5
    ties = coo_array(
        (np.where(is_hostile, -1, 1) * scales[edges].prod(axis=1), tuple(edges.T)), shape=(count, count)
    )
    matrix, generator = (ties + ties.T).tocsr(), np.random.default_rng(0)
    vectors = generator.normal(size=(count, 3))
    for _ in range(_POWER_STEPS):
        vectors = np.linalg.qr(matrix @ vectors + vectors / 2)[0]  # shifted, so that the largest lead
    is_left = (vectors[:, 0] * vectors[:, 0].sum() < 0) & is_hostile.any()
    points = np.empty((count, 2))
    for side, members in (-1, np.flatnonzero(is_left)), (1, np.flatnonzero(~is_left)):
        first, second, third = vectors[members].T
        # Only ranks are shown, so that the members fill their disc evenly.
        depths, turns = np.argsort(np.argsort([-np.abs(first), np.arctan2(third, second)]))
        places = (
            np.sqrt(depths) * np.exp(2j * np.pi * turns / max(len(members), 1)) + side * len(members) ** 0.5
        )
        points[members] = np.c_[places.real, places.imag] / count**0.5 + [side * _APART, 0]
    return points
