"""Estimates by pseudo-likelihood, for any family of models: with blanks, and with a choice of edges.

Blanks are drawn from the current model given their rows, and the completed rows are fitted again (stochastic
EM). At the true model they are distributed as complete data, so the estimate stays consistent.

A lasso proposes nested sets of edges. Each set is refitted without the penalty, and scored by the extended
BIC of Foygel and Drton (2010): deviance + parameters log rows + 4 gamma edges log variables. Every edge is in
two conditionals, so the pseudo-likelihood itself, not twice it, stands for the deviance.
"""

import math
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from .._arrays import Flags, Floats, Integers
from ..core.budget import Budget
from ..models import Model
from .descent import Coordinates, Descent, Objective, edge_norms
from .objectives import Inference

#: A fit that only leads to another stops at this slope.
ROUGH_TOLERANCE = 1e-3
#: Stochastic EM takes at most this many rounds. The first third only forget the start.
MOST_ROUNDS = 12
#: Each round redraws the blanks by this many Gibbs sweeps.
_SWEEPS = 3
#: The extended BIC weighs the number of possible edges by this, as psychometric networks usually do.
_GAMMA = 0.25
#: Each strength of the lasso is this share of the one before.
_STRENGTH_STEP = 0.85
#: The search tries at most this many strengths, which span three orders of magnitude.
_MOST_STRENGTHS = 50
#: It ends once this many sets of edges in a row have scored no better than the best.
_MOST_MISSES = 4
#: It also ends at this share of a slope's noise, below which no edge that enters can pay its price.
_WEAKEST_STRENGTH = 0.15

CodedRows = NDArray[Any]  #: Data in a family's own coding of states, with a row for each case.


class FullLikelihood(Protocol):
    """An `Objective` that knows which method of inference it has used."""

    method: str

    def __call__(self, theta: Floats) -> tuple[float, Floats]: ...


class Family(Coordinates, Protocol):
    """Pairwise models on one graph, with the data that they are fitted to.

    theta holds the variables' own parameters and then equally many for each edge.
    """

    edges: Integers
    rows: CodedRows
    is_blank: Flags  #: For each cell of `rows`.
    rounds: int  #: How many rounds of stochastic EM the blanks need.
    noise: float  #: The slope below which a fit to drawn blanks is not worth refining.
    pseudo_tolerance: float  #: The default tolerance where pseudo-likelihood gives the final estimate.
    lasso_tolerance: float  #: That of a lasso whose strength the user gave, since its edges are the answer.
    refit_tolerance: float  #: The tolerance that tells apart the scores of two sets of edges.

    @property
    def freedoms(self) -> Integers:
        """The number of free parameters of each edge."""

    @property
    def lasso_costs(self) -> Floats:
        """What a lasso of strength 1 charges for the norm of each edge's parameters."""

    def restricted(self, kept: Flags) -> Self:
        """The family on these of its edges."""

    def completed(self, rows: CodedRows) -> Self:
        """The same coordinates, with these rows for data. They have no blanks."""

    def independent(self) -> Floats:
        """The theta that fits each variable alone."""

    def redraw(
        self, theta: Floats, rows: CodedRows, columns: Integers, generator: np.random.Generator
    ) -> None:
        """Draw the blanks of these columns in turn, each given the rest of its row in `rows`."""

    def pseudo_likelihood(self, tolerance: float, budget: Budget) -> Objective:
        """The objective for data without blanks, in single precision if that can meet the tolerance."""

    def outline(self) -> Model:
        """A model on which exact inference costs as much as on any of the family."""

    def affords_likelihood(self, operations: float) -> bool:
        """Whether the likelihood is quick to fit, if exact inference takes so many operations."""

    def likelihood(self, solver: Inference | None, budget: Budget) -> FullLikelihood: ...


def fit_pseudo(family: Family, descent: Descent, tolerance: float) -> tuple[Floats, Family]:
    """theta, and the family with its blanks drawn from it."""
    theta, budget = family.independent(), descent.budget
    if not family.is_blank.any():
        return descent.minimise(family.pseudo_likelihood(tolerance, budget), family, theta, tolerance), family
    generator, rows = np.random.default_rng(budget.seed), family.rows.copy()
    columns = np.tile(np.flatnonzero(family.is_blank.any(axis=0)), _SWEEPS)
    burn_in, settled = math.ceil(family.rounds / 3), []
    for done in range(family.rounds):
        family.redraw(theta, rows, columns, generator)
        complete, aim = (
            family.completed(rows),
            max(tolerance, ROUGH_TOLERANCE if done < burn_in else family.noise),
        )
        theta = descent.minimise(complete.pseudo_likelihood(aim, budget), family, theta, aim)
        if done >= burn_in:
            settled.append(theta)
        if descent.is_spent:
            break
    if descent.residual <= family.noise:
        descent.residual = 0.0
    return sum(settled[1:], settled[0]) / len(settled) if settled else theta, complete


def choose_edges(family: Family, descent: Descent, strength: float | None) -> tuple[Flags, float]:
    """The edges that a lasso of this strength keeps, or of the best strength; and the strength."""
    if family.is_blank.any():
        family = fit_pseudo(family, descent, ROUGH_TOLERANCE)[1]
    tolerance = ROUGH_TOLERANCE if strength is None else family.lasso_tolerance
    objective, costs = family.pseudo_likelihood(tolerance, descent.budget), family.lasso_costs
    point = family.from_theta(family.independent())
    if strength is not None:
        return edge_norms(
            family, descent.lasso(objective, family, point, strength * costs, tolerance)
        ) > 0, strength
    slopes = family.gradient(objective(family.independent())[1])
    strongest = float((edge_norms(family, slopes) / costs).max(initial=0))  # It keeps no edge.
    noise = math.sqrt(_price(family, 1, 1) / len(family.rows))
    kept, strength, refitted = np.zeros(len(family.edges), np.bool_), strongest, family.independent()
    best, lowest, misses = (kept, strength), _refit(family, kept, refitted, descent), 0
    for _ in range(_MOST_STRENGTHS):
        if descent.is_spent or misses >= _MOST_MISSES or strength <= _WEAKEST_STRENGTH * noise:
            break
        strength *= _STRENGTH_STEP
        point = descent.lasso(objective, family, point, strength * costs, tolerance)
        earlier, kept = kept, edge_norms(family, point) > 0
        if (kept != earlier).any():
            misses += 1
            if (score := _refit(family, kept, refitted, descent)) < lowest:
                best, lowest, misses = (kept, strength), score, 0
    return best


def _refit(family: Family, kept: Flags, theta: Floats, descent: Descent) -> float:
    """Fit these edges without a penalty, starting from `theta` and updating it. Return their extended BIC."""
    smaller, (own, by_edge), tolerance = family.restricted(kept), family.split(theta), family.refit_tolerance
    objective = smaller.pseudo_likelihood(tolerance, descent.budget)
    refitted = descent.minimise(objective, smaller, np.append(own, by_edge[kept]), tolerance)
    own[:], by_edge[kept] = smaller.split(refitted)
    price = _price(family, int(smaller.freedoms.sum()), len(smaller.edges))
    return len(family.rows) * objective(refitted)[0] + price


def _price(family: Family, parameters: int, edges: int) -> float:
    return parameters * math.log(len(family.rows)) + 4 * _GAMMA * edges * math.log(family.count)
