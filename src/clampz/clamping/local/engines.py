"""Local clamping as engines. Their modules load SciPy, so they are imported on use."""

import math
from collections.abc import Callable, Generator, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..._arrays import Integers
from ...core.budget import Budget
from ...core.engine import BOUNDS, FAVOURITE, GROWTH, LONG_SHOT, USUAL_PRIOR, Goal, Offer, Step
from ...core.finding import Finding
from ...core.slices import Work
from ...elimination.shared_orders import Orders
from ...simplify.problem import OnSpins

if TYPE_CHECKING:
    from .marginals import MarginalWalks
    from .product import ProductFormula

_SECONDS_PER_LINK = 2e-7  # Laying the graph out takes this long.
_BYTES_PER_LINK = 100  # The graph of the walks takes so much for each link.
_PRODUCT_COST = 3  # The product formula lays it out to order it, and again in that order.
_BYTES_PER_THREAD = 50  # Each thread clamps a copy of the graph, of so many bytes for each link.
_SECONDS_PER_WEDGE = 2e-8  # Clamping a spin revises every path of two edges that starts at it.
_WIDTH = 1e-9  # An interval this narrow needs no more work.
_FIRST_THRESHOLD = 3e-3  # The first pass follows the walks that could move log Z by so many nats.
_LAST_THRESHOLD = 1e-15  # No pass has a smaller threshold.
_STEEPNESS = 1.2  # A pass that is to cost k times as much lowers the threshold by k to this power at first...
_STEEPNESSES = (0.7, 2.2)  # ...and later by the power that the last passes have had, within this range.
_DYING_OUT = 1.3  # Fields damp the walks, so they converge even if their influence grows by this factor.
_DYING_FAST = 0.7  # On a lattice, peeling leads unless it shrinks by this factor.
_DEEPER = 4.0  # Each pass over the marginals costs about this many times the last.
_FIRST_WINDOW = 4  # A window's table holds from so many spins...
_LAST_WINDOW = 18  # ...to so many, since Ctrl-C waits for one window.
_LEAST_SHARE = 0.1  # A pass narrows each spin that it reaches, so even this share of one is worth starting.
_LEAST_GROWTH = 2.0  # A pass that will be cut short gains most by spending this many times as much on a spin.
_REPORTS = 8  # A pass reports its bounds about so often, since it may never be given the time to end.


class _Local(OnSpins):
    seconds = 0.0  #: Of the last pass.

    @property
    def layout_seconds(self) -> float:
        return _SECONDS_PER_LINK * self.problem.traits.links


class LocalMarginals(_Local):
    """Bounds each marginal of an Ising model by self-avoiding walks."""

    name = "local marginals"
    _walks: "MarginalWalks | None" = None

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """A pass that is cut short has still narrowed the intervals that it reached."""
        if self.query.marginal_bounds and (not self._walks or self._walks.is_open):
            seconds = max(_DEEPER * self.seconds, 3 * self.layout_seconds)
            memory, shortest = _BYTES_PER_LINK * self.problem.traits.links, self.layout_seconds
            yield Offer(
                (Goal.INTERVALS,),
                seconds,
                memory,
                budget.threads,
                shortest=shortest,
                longest=seconds,
                prior=FAVOURITE,
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        from .marginals import MarginalWalks

        self._walks = self._walks or MarginalWalks(self.model, _WIDTH)
        self.seconds, self.bytes_held = self._walks.deepen(budget) + self.layout_seconds, offer.memory
        yield Finding(marginal_bounds=self._walks.rows)
        yield self.seconds

    def release(self) -> None:
        super().release()
        self._walks = self._walks if self._walks is None or not self._walks.is_open else None


class _Product(_Local):
    _formula: "ProductFormula | None" = None

    @property
    def signs(self) -> Integers | None:
        from .product import aligning_signs

        return self.problem.analysis(aligning_signs, lambda: aligning_signs(self.model))

    def formula(self) -> "ProductFormula":
        """It is tightest around a likely assignment."""
        from .product import ProductFormula

        if self._formula is None:
            marginals = self.ledger.estimate().marginals
            leanings = self.model.fields if marginals is None else marginals[1::2] - 0.5
            self._formula = ProductFormula(
                self.model, leanings if self.signs is None else self.signs.astype(float)
            )
            self.bytes_held = _BYTES_PER_LINK * self.problem.traits.links
        return self._formula

    def narrow(
        self, begin: Callable[["ProductFormula"], Work[None]], offer: Offer, budget: Budget
    ) -> Generator[float | Finding, None, float]:
        """Make one pass over the spins, and return its nominal seconds."""
        setup = _PRODUCT_COST * self.layout_seconds * (self._formula is None)
        formula, spent, reported = self.formula(), 0.0, 0.0
        yield setup
        for seconds in begin(formula):
            spent += seconds
            if budget.expired or _REPORTS * (spent - reported) > offer.seconds:
                (lower, upper), reported = formula.bounds, spent
                yield Finding(lower=lower, upper=upper)
            yield seconds
        lower, upper = formula.bounds
        yield Finding(lower=lower, upper=upper)
        return spent

    def memory(self, budget: Budget) -> float:
        return (
            _PRODUCT_COST * _BYTES_PER_LINK + _BYTES_PER_THREAD * budget.threads
        ) * self.problem.traits.links

    def release(self) -> None:
        super().release()
        self._formula = None


class LocalClamping(_Product):
    """Bounds log Z on both sides by the product formula over self-avoiding walks; `product` says why."""

    name = "local-clamping"
    _threshold, _steepness = _FIRST_THRESHOLD, _STEEPNESS
    _earlier = (_FIRST_THRESHOLD, 0.0)  # the threshold and nominal seconds of a cheaper pass

    @cached_property
    def _clamping_seconds(self) -> float:
        """Each thread spends this on every pass."""
        degrees = np.bincount(self.model.edges.reshape(-1))[self.model.edges]
        return _SECONDS_PER_WEDGE * float(np.minimum(degrees[:, 0], degrees[:, 1]).sum())

    @cached_property
    def _branching(self) -> float:
        """The factor by which the influence along all walks grows at each step, with no fields."""
        strengths, ends = np.tanh(np.abs(self.model.couplings)), self.model.edges
        totals = np.bincount(ends.reshape(-1), np.repeat(strengths, 2), minlength=1)
        return float((totals[ends].mean(axis=1) - strengths).sum() / max(len(ends), 1))

    def _prior(self) -> float:
        """It leads where influence dies out along walks."""
        orders = self.ledger.note(Orders)
        if orders is None or orders.search.is_like_a_lattice:
            return FAVOURITE if orders is not None and self._branching < _DYING_FAST else LONG_SHOT
        return FAVOURITE if self._branching < _DYING_OUT else USUAL_PRIOR

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self._threshold < _LAST_THRESHOLD:
            return
        if not self.seconds:
            seconds = 3 * _PRODUCT_COST * self.layout_seconds + self._clamping_seconds
            yield Offer(BOUNDS, seconds, self.memory(budget), prior=self._prior())
        else:
            seconds, shortest = GROWTH * self.seconds, _LEAST_SHARE * self.seconds + self._clamping_seconds
            memory = self.memory(budget)
            yield Offer(BOUNDS, seconds, memory, budget.threads, shortest=shortest, longest=2 * seconds)

    def work(self, offer: Offer, budget: Budget) -> Step:
        if self.seconds:
            self._threshold /= max(offer.seconds / self.seconds, _LEAST_GROWTH) ** self._steepness
        clamping = budget.threads * self._clamping_seconds
        walked = yield from self.narrow(lambda formula: formula.walk(self._threshold, budget), offer, budget)
        self.seconds, (threshold, seconds) = walked + clamping, self._earlier
        if walked > _LEAST_GROWTH * seconds:
            if seconds:
                steepness = math.log(threshold / self._threshold) / math.log(walked / seconds)
                self._steepness = min(max(steepness, _STEEPNESSES[0]), _STEEPNESSES[1])
            self._earlier = self._threshold, walked
        yield clamping


class FerromagnetWindows(_Product):
    """Bounds log Z of a ferromagnet above by the product formula over windows; `windows` says why."""

    name = "local-windows"
    _width = 0

    def _seconds_at(self, width: int) -> float:
        from .windows import window_seconds

        return self.problem.traits.count / 2 * window_seconds(width)  # The last spins need no window.

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """Its first step finds out whether the model is a ferromagnet at all."""
        if self._width >= _LAST_WINDOW:
            return
        if not self._width:
            yield Offer((Goal.UPPER,), self.layout_seconds, _BYTES_PER_LINK * self.problem.traits.links)
            return
        least = self._seconds_at(self._width + 1)
        yield Offer(
            (Goal.UPPER,),
            max(least, GROWTH * self.seconds),
            self.memory(budget),
            budget.threads,
            prior=FAVOURITE / 2,
            shortest=_LEAST_SHARE * least if self.seconds else least,
            longest=self._seconds_at(_LAST_WINDOW),
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        if not self._width:
            self._width = _LAST_WINDOW if self.signs is None else _FIRST_WINDOW - 1
            return
        self._width += 1
        while self._width < _LAST_WINDOW and self._seconds_at(self._width + 1) <= offer.seconds:
            self._width += 1
        self.seconds = self._seconds_at(self._width)
        yield from self.narrow(lambda formula: formula.grow(self._width, budget), offer, budget)
