"""A lower bound on log Z from mean field over exactly solved blocks, summed over several modes.

Each value here is the mean-field objective of some distribution (see `block_product`), so it bounds
log Z from below however the search went. One distribution sits on one mode. To count more, a tree of
clamps cuts the states into disjoint regions. Z is the sum of the regions' Z, each region has a bound
of its own, and a region without one adds nothing. With no fields, s and -s weigh the same, so the
tree covers the half of the states in which one spin is fixed, and that counts twice.

The search goes from cheap to dear: many starts with independent spins, the best of them with narrow
blocks, the best of those with ever wider blocks around the spins that still move, and then the tree.
Where couplings are many and weak, `gaussian_signs` beats the blocks and takes their place.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from ..._arrays import Floats, Integers
from ...core.answer import Answer, log_sum
from ...core.budget import Budget
from ...models import IsingModel
from .block_product import BlockProduct, Solution
from .gaussian_signs import GaussianSigns
from .naive_means import NaiveMeans

_HORIZON = 5.0  # With no deadline, the search is sized for so many seconds.
_MAX_WIDTH = 22
_MODES = 12
_DENSE_DEGREE = 10
_MAX_REGIONS = 2000
_PATIENCE = 12  # Cutting and splitting end after so many tries in a row that gain next to nothing.
_Family = BlockProduct | GaussianSigns


def block_mean_field(model: IsingModel, budget: Budget, starts: Integers) -> Answer:
    """A lower bound and marginals for a simple model. `starts` has rows of good states."""
    count = len(model.fields)
    if not count:
        return Answer.exactly(model.offset, method="mean-field", marginals=np.zeros(0))
    search = _ModeSearch(model, budget)
    search.find_modes(2.0 * np.reshape(starts, (-1, count)) - 1)
    product = search.choose_family()
    regions, copies = search.modes[:1], 1
    if product is not None and not product.is_exact:
        split, halves = search.split(product), 1 if model.fields.any() else 2
        if log_sum(region.value for region in split) + math.log(halves) > regions[0].value:
            regions, copies = split, halves
    total = log_sum(region.value for region in regions)
    shares = np.exp(np.array([region.value for region in regions]) - total)
    means = sum(share * region.means for share, region in zip(shares, regions, strict=True)) / shares.sum()
    ups = np.clip((1 + means) / 2, 0, 1) if model.fields.any() else np.full(count, 0.5)
    lower, stopped = total + math.log(copies), budget.expired
    return Answer(
        log_z=lower,
        lower=lower,
        converged=not stopped,
        stop_reason=budget.stop_reason if stopped else "converged",
        method="mean-field",
        marginals=np.stack([1 - ups, ups], axis=1).ravel(),
    )


class _ModeSearch:
    def __init__(self, model: IsingModel, budget: Budget) -> None:
        count, (first, second) = len(model.fields), model.edges.T
        upper = csr_array((model.couplings, (first, second)), shape=(count, count))
        self._model, self._budget, self._couplings = model, budget, csr_array(upper + upper.T)
        self._seconds = _HORIZON if budget.deadline == math.inf else budget.remaining
        self._naive = NaiveMeans(model, self._couplings)
        self._tolerance = 1e-4 * count
        self._generator = np.random.default_rng(budget.seed)
        self.modes: list[Solution] = []  #: With no clamps, the best first.

    def find_modes(self, starts: Floats) -> None:
        budget = self._budget.within(0.3 * self._seconds)
        self._keep([self._naive.relax(np.zeros(len(self._model.fields)), budget)])
        signs = (1, -1) if self._model.fields.any() else (1,)
        for trial, spins in enumerate(starts):
            if trial and budget.expired:
                break
            self._keep([self._naive.relax(sign * spins, budget) for sign in signs])

    def _keep(self, solutions: list[Solution]) -> None:
        """Keep the best few modes, and only the better of two that are nearly the same."""
        ranked, self.modes = sorted([*self.modes, *solutions], key=lambda mode: -mode.value), []
        for mode in ranked:
            if all(np.abs(mode.means - kept.means).max() > 0.5 for kept in self.modes):
                self.modes.append(mode)
        del self.modes[max(1, min(_MODES, self._budget.memory // (160 * len(self._model.fields)))) :]

    def _cut(self, means: Floats, width: int, budget: Budget) -> BlockProduct | None:
        freedoms = (1.1 - means**2) * self._generator.uniform(0.8, 1.2, len(means))
        return BlockProduct.cut(self._model, self._couplings, freedoms, width, budget)

    def choose_family(self) -> _Family | None:
        """Improve the modes with both kinds of distribution, and return the kind that did better."""
        signs, budget = GaussianSigns(self._naive, self._couplings), self._budget
        is_dense = self._couplings.nnz > _DENSE_DEGREE * len(self._model.fields)
        found: list[Solution] = []
        share = budget.within(0.15 * self._seconds)
        for mode in self.modes if is_dense else []:
            if solution := signs.ascend(mode.means, mode.pins, self._tolerance, share if found else budget):
                found.append(solution)
        rival = max((solution.value for solution in found), default=-math.inf)
        product = self._widen(rival)
        has_won = rival > self.modes[0].value and not (product is not None and product.is_exact)
        self._keep(found)
        return signs if has_won else product

    def _widen(self, rival: float) -> BlockProduct | None:
        """Improve the modes with wider and wider blocks, and return the cut to build the tree on."""
        budget, chosen, naive = self._budget, None, self.modes[0].value
        widest = min(_MAX_WIDTH, budget.max_entries.bit_length() - 2)
        width = chosen_width = min(6, widest)
        tried = _MODES
        while (product := self._cut(self.modes[0].means, width, budget)) is not None:
            if chosen is not None and 8 * product.seconds > budget.remaining:
                break
            share = budget if chosen is None else budget.within(0.5 * budget.remaining)
            for mode in self.modes[: 1 if product.is_exact else tried]:
                if (better := product.ascend(mode.means, mode.pins, self._tolerance, share)) is not None:
                    self._keep([better])
            if chosen is None or product.is_exact or product.seconds < self._seconds / 300:
                chosen, chosen_width = product, width
            if product.is_exact or width == widest or product.seconds > self._seconds / 300:
                break
            if self.modes[0].value - naive < 0.4 * (rival - naive) and 4 * width < len(self.modes[0].means):
                return chosen  # wider blocks will not catch up
            width, tried = min(width + 2, widest), max(2, tried // 2)
        return chosen if chosen is None or chosen.is_exact else self._recut(chosen, chosen_width)

    def _recut(self, chosen: BlockProduct, width: int) -> BlockProduct:
        """Each cut lets other clusters move, so try fresh ones while they help."""
        budget, idle, best = (
            self._budget.within(0.6 * min(self._budget.remaining, self._seconds)),
            0,
            -math.inf,
        )
        while idle < _PATIENCE and (product := self._cut(self.modes[0].means, width, budget)) is not None:
            mode, idle = self.modes[0], idle + 1
            if (better := product.ascend(mode.means, mode.pins, self._tolerance, budget)) is not None:
                self._keep([better])
                idle = 0 if better.value > mode.value + self._tolerance else idle
                if better.value > best:
                    chosen, best = product, better.value
        return chosen

    def split(self, product: _Family) -> list[Solution]:
        """Solutions on disjoint regions. With no fields, these lie in one half of the states."""
        budget, means, count = (
            self._budget.within(self._seconds),
            self.modes[0].means,
            len(self._model.fields),
        )
        pins = np.zeros(count)
        if not self._model.fields.any():
            spin = int(np.abs(means).argmax())
            pins[spin] = math.copysign(1, means[spin])
            self.modes += [mode._replace(means=-mode.means) for mode in self.modes]
        if (root := product.ascend(means, pins, self._tolerance, budget)) is None:
            return []
        regions, idle = [root], 0
        closed: list[Solution] = []
        most = min(_MAX_REGIONS, budget.memory // (160 * count))
        while regions and len(regions) + len(closed) < most and idle < _PATIENCE and not budget.expired:
            total = log_sum(region.value for region in regions + closed)
            parent = regions.pop(max(range(len(regions)), key=lambda index: regions[index].value))
            children = self._children(product, parent)
            gained = log_sum(child.value for child in children) - parent.value
            if gained > 0:
                regions += children
            else:
                closed.append(parent)
            idle = 0 if gained > 1e-3 and parent.value + gained > total - 7 else idle + 1
        return regions + closed

    def _children(self, product: _Family, parent: Solution) -> list[Solution]:
        """Clamp a spin that parts this mode from a rival, or else the one that is most coupled."""
        if parent.pins.all():
            return []
        variances = 1 - parent.means**2
        scores, rival = variances * (self._couplings.power(2) @ variances), parent
        for mode in self.modes:
            contrast = -mode.means * parent.means
            is_inside = (mode.means * parent.pins >= 0).all()
            if is_inside and mode.value > parent.value - 3 and contrast.max() > 0.5:
                scores, rival = contrast, mode
                break
        spin, children = int(np.where(parent.pins == 0, scores, -np.inf).argmax()), []
        for sign, start in ((1, parent), (-1, rival)):
            pins = parent.pins.copy()
            pins[spin] = sign * math.copysign(1, parent.means[spin])
            if (child := product.ascend(start.means, pins, self._tolerance, self._budget)) is not None:
                children.append(child)
        return children
