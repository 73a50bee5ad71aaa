"""An upper bound on log Z for dense Ising models, at the price of dense linear algebra.

The work is done by `orthant_bound`, a sharper form of the log-determinant relaxation, which `triangles`
and `correlated_noise` lower further. Each gives a bound, and the least is kept. They pay for the
largest eigenvalue of J on every spin, so a collective mode, as in a ferromagnet, is taken out first.
For any vector v, write J = v v' + R off the diagonal. Then (Hubbard and Stratonovich)

    Z = exp(-|v|^2 / 2) E[exp f(t)],    t standard normal,    f(t) = log Z of couplings R and fields h + t v.

f is convex, so it lies below the chords between upper bounds on it, and its slope is at most |v|_1.
The integral of that envelope is a sum of normal probabilities, and bounds Z for any set of knots.
"""

import math

import numpy as np
from scipy.special import log_ndtr, logsumexp

from ..._arrays import Floats
from ...core.budget import Budget
from ...models import IsingModel
from .correlated_noise import with_correlated_noise
from .orthant_bound import descend, step_seconds
from .triangles import tighten_by_triangles

_MATRICES = 14  # So many n x n matrices are alive at once.
_TOLERANCE = 1e-4
_MAX_KNOTS = 100
_MAX_PULL = 1e6  # If |v|_1 passes this, the envelope's terms cancel too much.


def log_determinant_bound(model: IsingModel, budget: Budget) -> float:
    """An upper bound on log Z of a simple model; inf if it does not fit the time or the memory."""
    count = len(model.fields)
    if 8 * _MATRICES * count**2 > budget.memory or budget.remaining <= step_seconds(count) / 4:
        return math.inf
    if not len(model.edges):
        return model.offset + _independent(model.fields)
    couplings = np.zeros((count, count))
    first, second = model.edges.T
    couplings[first, second] = couplings[second, first] = model.couplings
    best = _independent(model.fields) + float(np.abs(model.couplings).sum())
    if (mode := _collective_mode(couplings, budget)) is not None:
        rest = couplings - np.outer(mode, mode)
        np.fill_diagonal(rest, 0.0)
        best = min(best, _integrate_mode(model.fields, rest, mode, budget.within(0.7 * budget.remaining)))
        if np.abs(rest).sum() < _TOLERANCE:
            return model.offset + best
        del rest
    # Correlating the noise gains more than a last Newton step, so its time is set aside.
    share = budget.within(max(budget.remaining - 1.5 * step_seconds(count), budget.remaining / 2))
    if (point := descend(model.fields, couplings, share, _TOLERANCE)) is not None:
        plain = with_correlated_noise(model.fields, couplings, point, budget)
        # Triangles cannot make up for a collective mode.
        if plain < best or best > point.value - 0.02 * count:
            best = min(best, tighten_by_triangles(model.fields, couplings, point, budget))
        best = min(best, plain)
    return model.offset + best


def _independent(fields: Floats) -> float:
    return float(np.logaddexp(fields, -fields).sum())


def _collective_mode(couplings: Floats, budget: Budget) -> Floats | None:
    """A v with v v' near J off the diagonal, if its eigenvalue stands clear of a random matrix's."""
    squares = np.einsum("ij,ij->i", couplings, couplings)
    mode = couplings[squares.argmax()].copy()
    mode[squares.argmax()] = np.abs(mode).max()
    eigenvalue = 0.0
    for _ in range(60):
        length = float(np.linalg.norm(mode))
        if budget.expired or length == 0:
            return None
        unit = mode / length
        mode = couplings @ unit + eigenvalue * unit**3  # v v' has a diagonal, which costs nothing
        eigenvalue = max(0.0, float(unit @ mode))
        mode += 0.5 * np.linalg.norm(mode) * unit  # or a negative eigenvalue may win
    mode = math.sqrt(eigenvalue) * unit
    left = squares.sum() - 2 * mode @ couplings @ mode + eigenvalue**2 - (mode**4).sum()
    stands_clear = eigenvalue > 2.3 * math.sqrt(max(left, 0.0) / len(mode))
    is_shared = (unit**4).sum() < max(3 / len(mode), 0.1)
    return mode if stands_clear and is_shared and 0 < np.abs(mode).sum() < _MAX_PULL else None


def _integrate_mode(fields: Floats, rest: Floats, mode: Floats, budget: Budget) -> float:
    """Keep halving the stretch of the envelope whose chord may waste the most."""
    crude, slope = float(np.abs(rest).sum()) / 2, float(np.abs(mode).sum())

    def bound_at(knot: float) -> float:
        shifted = fields + knot * mode
        value = _independent(shifted) + crude
        if crude > 10 * _TOLERANCE:
            share = budget.within(budget.remaining / 8)
            if (point := descend(shifted, rest, share, 1e-2)) is not None:
                value = min(value, with_correlated_noise(shifted, rest, point, share))
        return value

    knots = np.array([-slope - 5, 0.0, slope + 5])
    values = np.array([bound_at(knot) for knot in knots])
    best = math.inf
    while True:
        masses = _envelope_masses(knots, values, slope)
        total = float(logsumexp(masses))
        best = min(best, total)
        sag = np.minimum(1.0, (mode @ mode) * np.diff(knots) ** 2 / 8)
        waste = np.exp(masses[1:-1] - total) * sag
        if budget.expired or len(knots) >= _MAX_KNOTS or waste.sum() < (1e-2 if crude > 1 else 1e-3):
            return best - float(mode @ mode) / 2
        stretch = int(waste.argmax())
        middle = float(knots[stretch : stretch + 2].mean())
        if not knots[stretch] < middle < knots[stretch + 1]:
            return best - float(mode @ mode) / 2
        value = min(bound_at(middle), float(values[stretch : stretch + 2].mean()))
        knots, values = np.insert(knots, stretch + 1, middle), np.insert(values, stretch + 1, value)


def _envelope_masses(knots: Floats, values: Floats, steepest: float) -> Floats:
    """log E[exp(envelope); t in the stretch], for the left tail, each chord and the right tail."""
    slopes = np.concatenate([[-steepest], np.diff(values) / np.diff(knots), [steepest]])
    anchors = np.maximum(np.arange(len(slopes)) - 1, 0)
    begins, ends = np.append(-np.inf, knots) - slopes, np.append(knots, np.inf) - slopes
    # Mirror the stretches on the right, since Phi keeps its digits only on the left.
    near, far = log_ndtr(np.minimum(ends, -begins)), log_ndtr(np.minimum(begins, -ends))
    chances = near + np.log(1e-15 * (1 - near) - np.expm1(far - near))
    masses: Floats = values[anchors] + slopes * (slopes / 2 - knots[anchors]) + chances
    rounding: Floats = 1e-15 * (np.abs(values[anchors]) + slopes**2 + knots[anchors] ** 2)
    return masses + rounding
