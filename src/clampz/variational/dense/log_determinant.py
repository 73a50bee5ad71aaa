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
from collections.abc import Iterator

import numpy as np
from scipy.special import log_ndtr, logsumexp

from ..._arrays import Floats
from ...core.finding import Finding
from ...core.slices import Work
from ...models import IsingModel
from .correlated_noise import with_correlated_noise
from .costs import pass_seconds
from .matrices import coupling_matrix
from .orthant_bound import MOST_STEPS, descend, first_point, improved
from .triangles import Triangles

_TOLERANCE = 1e-4
_KNOT_TOLERANCE = 1e-2
_MAX_KNOTS = 100  # The bound has at most so many knots.
_MAX_PULL = 1e6  # If |v|_1 passes this, the envelope's terms cancel too much.
_DOMINANT = 0.5  # A mode that holds this share of the squared couplings is taken out before all else.
_MOST_FOR_TRIANGLES = 250  # With more spins than this, triangles gain under a hundredth of the gap.
_ROUNDS = 8  # Triangles get so many rounds...
_LEAST_GAIN = 1e-3  # ...while each gains this much for a spin.


class UpperBounds:
    """For a simple model with an edge or more. Of its matrices it keeps nothing but the best z."""

    def __init__(self, model: IsingModel) -> None:
        self._model = model
        self._depths: Floats | None = None

    def __iter__(self) -> Iterator[float | Finding]:
        """Nominal seconds, and bounds as they are found. A second run goes on from the first one's z."""
        fields, couplings = self._model.fields, coupling_matrix(self._model)
        yield pass_seconds(4 * couplings.size)
        mode, share = yield from _collective_mode(couplings)
        if share < _DOMINANT:
            yield from self._by_orthants(fields, couplings)
        if mode is not None:
            couplings -= np.outer(mode, mode)
            np.fill_diagonal(couplings, 0.0)
            yield from _integrate_mode(fields, couplings, mode, self._model.offset)
        if _DOMINANT <= share < 1 - _TOLERANCE:
            yield from self._by_orthants(fields, coupling_matrix(self._model))

    def _by_orthants(self, fields: Floats, couplings: Floats) -> Iterator[float | Finding]:
        offset, point = self._model.offset, (yield from first_point(fields, couplings, self._depths))
        if point is None:
            return
        for _ in range(MOST_STEPS):
            self._depths = point.depths
            yield Finding(upper=offset + point.value)
            if (better := (yield from improved(fields, couplings, point, _TOLERANCE))) is None:
                break
            point = better
        yield Finding(upper=offset + (yield from with_correlated_noise(fields, couplings, point)))
        triangles = Triangles(fields, couplings, point)
        for _ in range(_ROUNDS if len(fields) <= _MOST_FOR_TRIANGLES else 0):
            before = triangles.value
            yield Finding(upper=offset + (yield from triangles.tighten()))
            if triangles.value > before - _LEAST_GAIN * len(fields):
                break


def _independent(fields: Floats) -> float:
    return float(np.logaddexp(fields, -fields).sum())


def _collective_mode(couplings: Floats) -> Work[tuple[Floats | None, float]]:
    """A v with v v' near J off the diagonal, if its eigenvalue stands clear of a random matrix's.

    With it comes its share of the squared couplings.
    """
    squares = np.einsum("ij,ij->i", couplings, couplings)
    mode = couplings[squares.argmax()].copy()
    mode[squares.argmax()] = np.abs(mode).max()
    eigenvalue = 0.0
    for _ in range(60):
        length = float(np.linalg.norm(mode))
        if length == 0:
            return None, 0.0
        yield pass_seconds(couplings.size / 2)
        unit = mode / length
        mode = couplings @ unit + eigenvalue * unit**3  # v v' has a diagonal, which costs nothing
        eigenvalue = max(0.0, float(unit @ mode))
        mode += 0.5 * np.linalg.norm(mode) * unit  # or a negative eigenvalue may win
    mode = math.sqrt(eigenvalue) * unit
    left = squares.sum() - 2 * mode @ couplings @ mode + eigenvalue**2 - (mode**4).sum()
    stands_clear = eigenvalue > 2.3 * math.sqrt(max(left, 0.0) / len(mode))
    is_shared = (unit**4).sum() < max(3 / len(mode), 0.1)
    is_useful = stands_clear and is_shared and 0 < np.abs(mode).sum() < _MAX_PULL
    return (mode, float(1 - left / squares.sum())) if is_useful else (None, 0.0)


def _integrate_mode(fields: Floats, rest: Floats, mode: Floats, offset: float) -> Iterator[float | Finding]:
    """Keep halving the stretch of the envelope whose chord may waste the most."""
    crude, slope = float(np.abs(rest).sum()) / 2, float(np.abs(mode).sum())

    def bound_at(knot: float) -> Work[float]:
        shifted = fields + knot * mode
        value = _independent(shifted) + crude
        yield pass_seconds(0) * 5
        if crude > 10 * _TOLERANCE and (point := (yield from descend(shifted, rest, _KNOT_TOLERANCE))):
            value = min(value, (yield from with_correlated_noise(shifted, rest, point)))
        return value

    knots, values = np.array([-slope - 5, 0.0, slope + 5]), np.zeros(3)
    for index, knot in enumerate(knots):
        values[index] = yield from bound_at(knot)
    for _ in range(_MAX_KNOTS):
        masses = _envelope_masses(knots, values, slope)
        total = float(logsumexp(masses))
        yield Finding(upper=offset + total - float(mode @ mode) / 2)
        sag = np.minimum(1.0, (mode @ mode) * np.diff(knots) ** 2 / 8)
        waste = np.exp(masses[1:-1] - total) * sag
        stretch = int(waste.argmax())
        middle = float(knots[stretch : stretch + 2].mean())
        if waste.sum() < (1e-2 if crude > 1 else 1e-3) or not knots[stretch] < middle < knots[stretch + 1]:
            return
        value = min((yield from bound_at(middle)), float(values[stretch : stretch + 2].mean()))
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
