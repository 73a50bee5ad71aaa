"""Both bounds for a ferromagnetic Potts or Ising model, from strips that are solved exactly.

Add the variables one *row* at a time. log Z is the sum of what each row adds, which is the log of the mean
of an increasing function of the bonds among the earlier variables, in their random-cluster measure. By the
FKG inequality that mean grows with every coupling. So keep only a *strip* of earlier variables near the row:

- with the others deleted, the row adds no more than it truly does;
- with the others all clamped to one state, it adds no less.

Fields may favour that one state, since they are couplings to one more clamped variable. The error falls
exponentially with the depth of the strip, and at a critical point in two dimensions as its inverse square.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, sums_by
from ..core.budget import Budget
from ..core.engine import BOUNDS, FAVOURITE, Engine, Offer, Step
from ..core.finding import Finding
from ..core.slices import Work
from ..elimination.exact.run import run_exact
from ..elimination.orders import OrderSearch
from ..models import Model
from ..models.pairs import Pairs
from ..simplify.problem import Problem
from ..simplify.rounding import LARGE

_SECONDS_PER_LINK = 2e-7  # Recognising a ferromagnet takes this long.
_BYTES_PER_LINK = 100  # Laying out the strips takes so much for each link.
_SECONDS_PER_ROW = 3e-4  # Finding a row's strip takes this long, apart from its variables...
_SECONDS_PER_MEMBER = 1e-6  # ...and this long for each.
_SECONDS_PER_PLAN = 6e-4  # A plan takes this long, whatever its size.
_OVERRUN = 3.0  # A strip may take this many times its share of the step before it is put off.
_MEMORY_SHARE = 0.4  # The tables take at most this share of the memory.
_ROUNDING = 1e-14  # Each strip's log Z may round by this share.


class Ferromagnet(NamedTuple):
    """log-weight = the `fields` of the variables in state 0 + the `weights` of the edges that agree."""

    fields: Floats
    edges: Integers
    weights: Floats


def as_ferromagnet(model: Model) -> tuple[Ferromagnet, float] | None:
    """A simple model in that form with no negative term, and the constant that is left over."""
    pairs = model._factors.as_pairs()
    if pairs is None or not (entries := pairs.potts_entries()) or pairs.zeros:
        return None
    agree, differ = (pairs.weights * each[pairs.kinds] for each in entries)
    unaries, edges, weights, constant = (
        pairs.unaries,
        pairs.edges,
        agree - differ,
        pairs.offset + differ.sum(),
    )
    if not len(edges) or not 0 <= weights.min() <= weights.max() <= LARGE:
        return None
    least = unaries.min(axis=1)
    fields = unaries.max(axis=1) - least
    if np.count_nonzero((unaries > least[:, None]).any(axis=0)) > 1 or fields.max() > LARGE:
        return None
    return Ferromagnet(fields, edges, weights), float(constant + least.sum())


class Strips:
    """A row is a run of consecutive variables, as long as a lattice's rows if the model is one."""

    def __init__(self, ferromagnet: Ferromagnet, size: int) -> None:
        from scipy.sparse import coo_array  # SciPy is slow to import

        self._fields, edges, weights = ferromagnet
        self._size, count, steps = size, len(self._fields), edges[:, 1] - edges[:, 0]
        self._length = int(np.bincount(steps[steps > 1], minlength=1).argmax()) or math.isqrt(count)
        ends = np.concatenate([edges, edges[:, ::-1]])
        self._graph = coo_array((np.tile(weights, 2), (ends[:, 0], ends[:, 1])), shape=(count, count)).tocsr()
        self._firsts = range(0, count, self._length)
        #: Each row and its strip, in ascending order, for as long as they can be solved.
        self.members = {first: np.arange(first, min(first + self._length, count)) for first in self._firsts}
        self.put_off = 0  #: The rows that the last step had no time for.
        self._gains = {first: [-math.inf, math.inf] for first in self._firsts}
        self.bounds: Floats = np.array([-math.inf, math.inf])

    def deepen(self, seconds: float, budget: Budget) -> Work[None]:
        """Widen each strip by one step. Rows whose strips are alike are solved once, and pool their time.

        A strip that needs more than its share of the seconds stays as it was.
        """
        alike, strips, self.put_off = defaultdict(list), {}, 0
        for first, members in list(self.members.items()):
            reached = self._graph[members].indices
            wider = np.union1d(members, reached[reached < first])
            yield _SECONDS_PER_ROW + _SECONDS_PER_MEMBER * len(wider)
            if len(wider) == len(members) and self._gains[first][1] < math.inf:
                del self.members[first]  # it has all that it is connected to
                continue
            pair, earlier = self._both_ways(wider, first), int(np.searchsorted(wider, first))
            key = earlier, *(array.tobytes() for strip in pair for array in strip)
            alike[key].append((first, wider))
            strips[key] = pair, earlier, wider % self._length
        for key, firsts in sorted(alike.items(), key=lambda item: -len(item[1])):
            pair, earlier, columns = strips[key]
            share = seconds * len(firsts) / len(self._firsts) / 4
            found = yield from self._row_bounds(pair, earlier, columns, share, budget)
            if found is None and self._gains[firsts[0][0]][1] == math.inf:  # so the total has no bound
                self.members.clear()
                return
            for first, wider in firsts:
                if found is None:
                    del self.members[first]
                elif math.isnan(sum(found)):
                    self.put_off += 1
                else:
                    self._gains[first], self.members[first] = found, wider
            self.bounds = np.sum(list(self._gains.values()), axis=0)

    def _both_ways(self, members: Integers, first: int) -> tuple[Ferromagnet, Ferromagnet]:
        """The model on these variables, with the other earlier ones deleted and with them clamped."""
        links = self._graph[members].tocoo()
        places = np.minimum(np.searchsorted(members, links.col), len(members) - 1)
        is_inside = members[places] == links.col
        is_kept, is_cut = is_inside & (links.row < places), ~is_inside & (links.col < first)
        edges = np.stack([links.row[is_kept], places[is_kept]], axis=1)
        free = Ferromagnet(self._fields[members], edges, links.data[is_kept])
        pulls = sums_by(links.row[is_cut], links.data[is_cut], len(members))
        return free, free._replace(fields=free.fields + pulls)

    def _row_bounds(
        self,
        pair: tuple[Ferromagnet, Ferromagnet],
        earlier: int,
        columns: Integers,
        seconds: float,
        budget: Budget,
    ) -> Work[list[float] | None]:
        """None if they do not fit the memory, and NaN if they do not fit the seconds."""
        gains = []
        for sign, strip in zip((-1, 1), pair, strict=True):
            whole = yield from self._log_z(strip, columns, seconds, budget)
            if whole is not None and math.isnan(whole):
                return [whole, whole]
            if (
                whole is None
                or (before := (yield from self._log_z(strip, columns[:earlier], math.inf, budget))) is None
            ):
                return None
            gains.append(whole - before + sign * _ROUNDING * (whole + before))
        return gains

    def _log_z(
        self, strip: Ferromagnet, columns: Integers, seconds: float, budget: Budget
    ) -> Work[float | None]:
        """Of the strip's first variables, which lie in these columns, if that fits the limits."""
        count, size = len(columns), self._size
        if not count:
            return 0.0
        is_kept, unaries = strip.edges[:, 1] < count, np.outer(strip.fields[:count], np.eye(1, size))
        edges, weights = strip.edges[is_kept], strip.weights[is_kept]
        pairs = Pairs(unaries, edges, np.eye(size)[None], np.zeros(len(edges), np.int64), weights, 0.0)
        if budget.expired or 16 * pairs.entries > budget.memory:
            return None
        tables = pairs.dense()
        plan = OrderSearch(tables, budget, np.argsort(columns, kind="stable")).improve(budget, seconds=0)
        yield _SECONDS_PER_PLAN + 4 * _SECONDS_PER_MEMBER * count
        if plan is None or not plan.fits(False, budget.memory, budget.max_entries):
            return None
        if plan.seconds(False, 1) > seconds:
            return math.nan
        answer = run_exact(plan, budget, False)
        yield plan.seconds(False, 1)
        return None if answer is None else answer.log_z


class FerromagnetStrips(Engine[Problem]):
    """Its first step finds out whether the model is a ferromagnet, and each later one deepens the strips."""

    name = "strips"
    _strips: Strips | None = None
    _constant = 0.0
    _costs = (0.0, 0.0)  # of the last two steps
    _offered = 0.0  # for the last
    _has_begun = False

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits = self.problem.traits
        if not self._has_begun and traits.is_pairwise:
            seconds = _SECONDS_PER_LINK * traits.links + 1e-8 * traits.stored
            yield Offer(BOUNDS, seconds, _BYTES_PER_LINK * traits.links)
        elif self._strips is not None and self._strips.members:
            before, last = self._costs
            growth = min(max(last / before, 1.5), 16.0) if before else 1.5
            seconds = growth * last or 2 * _SECONDS_PER_ROW * len(self._strips.members)
            if 2 * self._strips.put_off > len(self._strips.members):
                seconds = _OVERRUN * self._offered
            memory = _BYTES_PER_LINK * traits.links + min(_MEMORY_SHARE * budget.memory, 1e8 * seconds)
            yield Offer(BOUNDS, seconds, memory, budget.threads if last > 0.5 else 1, prior=FAVOURITE / 2)

    def work(self, offer: Offer, budget: Budget) -> Step:
        if (strips := self._strips) is None:
            self._has_begun = True
            if (found := as_ferromagnet(self.problem.model)) is not None:
                self._strips, self._constant = (
                    Strips(found[0], int(self.problem.model.cardinalities[0])),
                    found[1],
                )
            return
        spent, slack, known = 0.0, _ROUNDING * abs(self._constant), strips.bounds
        for seconds in itertools.chain(strips.deepen(_OVERRUN * offer.seconds, budget), [0.0]):
            if np.isfinite(strips.bounds).all() and (strips.bounds != known).any():
                lower, upper = ((known := strips.bounds) + self._constant + [-slack, slack]).tolist()
                yield Finding(lower=lower, upper=upper)
            spent += seconds
            yield seconds
        self._costs, self._offered = (self._costs[1], spent), offer.seconds
