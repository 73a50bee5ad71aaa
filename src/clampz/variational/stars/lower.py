"""Mean field on the tips of stars, with the centres summed out exactly.

For any product q of distributions on the tips, Jensen's inequality gives

    log Z >= H(q) + E_q [the tips' unaries + the loose edges + sum_c log f_c].

Only the likeliest states of a tip are kept apart, so that a star's table holds many tips and few states. The
others form one *lump*, whose log-weights are their mean under q. log f_c is convex in those log-weights, so
that can only lower its mean. With everything lumped this is no worse than naive mean field.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from ..._arrays import Floats, Integers, softmax_rows
from ...core.budget import Budget
from .graph import Stars, contracted, in_turn

_LEAST_MARGINAL = 1e-200  # An allowed state has at least this, so that no lump is empty.
_SECONDS_PER_ENTRY = 3e-9  # An entry of a star's table takes this long...
_SECONDS_PER_PRODUCT = 1e-10  # ...a term of a matrix product this long...
_SECONDS_PER_STATE = 6e-9  # ...a state at a slot this long...
_SECONDS_PER_SLOT = 3e-7  # ...and a slot itself this long.
_Terms = tuple[float, Integers, Floats]  # a part of the bound, some tips, and its gradient for each


def groups_within(entries: int, degree: int, size: int) -> int:
    """The most groups of states for each tip that leave a star's table no more than so many entries."""
    return min(size, int((entries + 0.5) ** (1 / degree)))


def star_seconds(stars: Stars, entries: int) -> float:
    """The nominal cost of one value of the bound."""
    size, counts = stars.size, np.bincount(stars.degrees[stars.is_centre])
    seconds = len(stars.owners) * (
        _SECONDS_PER_SLOT + size * (_SECONDS_PER_STATE + size * _SECONDS_PER_PRODUCT)
    )
    for degree in np.flatnonzero(counts).tolist():
        groups = groups_within(entries, degree, size)
        table = groups**degree * (_SECONDS_PER_ENTRY + size * _SECONDS_PER_PRODUCT)
        seconds += counts[degree] * (table + degree * groups * size * _SECONDS_PER_STATE)
    return float(seconds)


class Ascent:
    """The marginals of the tips, which start as given."""

    def __init__(self, stars: Stars, start: Floats) -> None:
        self._stars, self._pace, self._last = stars, 1.0, -np.inf
        self.marginals = _floored(stars, start.reshape(-1, stars.size).copy())

    def step(self, entries: int, budget: Budget) -> float:
        """The bound on tables of so many entries, or -inf if the time ends. The marginals then move on."""
        stars, marginals = self._stars, self.marginals
        try:
            value, fields = _value_and_fields(stars, marginals, entries, budget)
        except TimeoutError:
            return -np.inf
        self._pace /= 1 + (value < self._last)  # all tips move at once, which can overshoot
        self._last = value
        for tips in stars.batches(np.flatnonzero(~stars.is_centre), stars.size):
            marginals[tips] += self._pace * (softmax_rows(fields[tips])[0] - marginals[tips])
        _floored(stars, marginals)
        return value - stars.allowance


def _floored(stars: Stars, marginals: Floats) -> Floats:
    np.maximum(marginals, _LEAST_MARGINAL, out=marginals)
    marginals[stars.pairs.unaries == -np.inf] = 0.0
    marginals /= marginals.sum(axis=1, keepdims=True)
    return marginals


def _value_and_fields(stars: Stars, marginals: Floats, entries: int, budget: Budget) -> tuple[float, Floats]:
    """The bound, and for each tip the log-weights that the rest puts on its states."""
    size, value, fields = stars.size, stars.constant, stars.pairs.unaries.copy()
    for tips in stars.batches(np.flatnonzero(~stars.is_centre), size):
        shares = marginals[tips]
        value += float((entr(shares) + shares * np.where(shares > 0, fields[tips], 0.0)).sum())
    parts = [in_turn(partial(_loose_terms, stars, marginals), stars.batches(stars.loose, size), budget)]
    for degree in np.unique(stars.degrees[stars.is_centre]).tolist():
        groups = groups_within(entries, degree, size)
        centres = np.flatnonzero(stars.is_centre & (stars.degrees == degree))
        batches = stars.batches(
            centres, groups**degree + size * (groups ** -(-degree // 2) + degree * groups)
        )
        parts.append(in_turn(partial(_star_terms, stars, marginals, groups), batches, budget))
    for part in parts:
        for term, tips, gradients in part:
            value += term
            fields[tips] += gradients
    return value, fields


def _loose_terms(stars: Stars, marginals: Floats, slots: Integers) -> _Terms:
    means, tips = stars.expected(slots, marginals[stars.neighbours[slots]]), stars.owners[slots]
    return float((means * marginals[tips]).sum()) / 2, *_by_tip(tips, means)


def _star_terms(stars: Stars, marginals: Floats, groups: int, centres: Integers) -> _Terms:
    slots = stars.slots_of(centres)
    tips = stars.neighbours[slots]
    lump = marginals[tips]
    apart = np.argpartition(-lump, groups - 1)[..., : groups - 1]
    shares = np.take_along_axis(lump, apart, -1)
    np.put_along_axis(lump, apart, 0.0, -1)
    mass = lump.sum(axis=-1, keepdims=True)
    lump /= np.where(mass > 0, mass, 1.0)
    lump[mass[..., 0] == 0] = 1 / stars.size  # it has no weight, but its column must be in range
    columns = np.concatenate([stars.columns(slots, apart), stars.expected(slots, lump)[:, :, None]], axis=2)
    tables, scale = stars.summed_out(centres, columns)
    shares = np.concatenate([shares, mass], axis=-1)
    means = contracted(np.log(tables, out=tables), shares)
    # Within a lump, states differ by what they expect of the centre, whose starting marginal serves.
    gradients = stars.expected(slots, marginals[stars.owners[slots]], of_neighbour=True)
    gradients += means[..., -1:] - (gradients * lump).sum(axis=-1, keepdims=True)
    np.put_along_axis(gradients, apart, means[..., :-1], -1)
    return scale + float((means[:, 0] * shares[:, 0]).sum()), *_by_tip(tips, gradients)


def _by_tip(tips: Integers, rows: Floats) -> tuple[Integers, Floats]:
    distinct, places = np.unique(tips.ravel(), return_inverse=True)
    adding = csr_array((np.ones(tips.size), places, np.arange(tips.size + 1)))
    return distinct, np.asarray(adding.T @ rows.reshape(tips.size, -1))
