"""What fitting minimises, as a mean over the rows, with its gradient in theta = (fields, couplings).

Likelihood: log Z - mean log Z(row). Its gradient is the model's means of s_i and s_i s_j less the
data's, a missing spin counting by its mean given the rest of its row.

Pseudo-likelihood (Besag, 1975): -sum_i log p(s_i | the others) = sum_i log 2 cosh f_i - s_i f_i, with
f = h + J s. It needs no Z, is convex, and is consistent.
"""

from collections.abc import Callable

import numpy as np

from .._arrays import Floats
from ..errors import InputError
from ..models import IsingModel
from ..result import Result
from .spin_rows import Completion, Graph, chunks

_LARGEST_EXPONENT = 700.0

Objective = Callable[[Floats], tuple[float, Floats]]
#: Solves a model with marginals, given the last result on the same graph.
Solver = Callable[[IsingModel, Result | None], Result]


def pseudo_likelihood(graph: Graph, spins: Floats, shares: Floats) -> Objective:
    """For complete rows, each standing for its share of the data."""

    def objective(theta: Floats) -> tuple[float, Floats]:
        matrix, value, gradient = graph.matrix(theta[graph.count :]), 0.0, np.zeros(len(theta))
        for part in chunks(len(spins), 64 * graph.count):
            rows = spins[part]
            against = -2 * rows * (rows @ matrix + theta[: graph.count])  # log-odds against each spin
            capped = np.minimum(against, _LARGEST_EXPONENT)
            odds = np.exp(capped)
            value += float(shares[part] @ (np.log1p(odds) + (against - capped)).sum(axis=1))
            errors = odds / (1 + odds) * rows * (-2 * shares[part, None])
            gradient += np.concatenate([errors.sum(axis=0), graph.products(errors, rows).sum(axis=0)])
        return value, gradient

    return objective


class FullLikelihood:
    """An `Objective` for rows that may lack spins."""

    def __init__(self, graph: Graph, spins: Floats, shares: Floats, solver: Solver) -> None:
        is_complete = spins.all(axis=1)
        self._graph, self._solver, self._shares = graph, solver, shares[~is_complete]
        self._complete = self._statistics(spins[is_complete], shares[is_complete])
        self.completion = Completion(graph, spins[~is_complete], self._shares)
        self.last: Result | None = None

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        graph, completion = self._graph, self.completion
        fields, couplings = theta[: graph.count].copy(), theta[graph.count :].copy()
        self.last = self._solver(IsingModel._trusted(fields, graph.edges, couplings, 0.0), self.last)
        sums = completion.sums(fields, couplings)
        for row in completion.left.tolist():
            rest, edges = completion.remainder(row, sums.pulls, couplings)
            result = self._solver(rest, None)
            means, products = np.split(_moments(result), [len(rest.fields)])
            sums.log_weights[row] += result.log_z
            sums.means[row, completion.entangled[row]] = means
            sums.covariances[edges] += self._shares[row] * (products - means[rest.edges].prod(axis=1))
        observed = self._complete + self._statistics(sums.means, self._shares)
        observed[graph.count :] += sums.covariances
        value = self.last.log_z - self._complete @ theta - self._shares @ sums.log_weights
        return float(value), _moments(self.last) - observed

    def _statistics(self, means: Floats, shares: Floats) -> Floats:
        return np.concatenate([shares @ means, self._graph.products(means * shares[:, None], means)[0]])


def _moments(result: Result) -> Floats:
    if result.marginals is None or result.factor_marginals is None:
        raise InputError("the method must return marginals and factor_marginals, which are the gradient")
    pairs = np.reshape(result.factor_marginals, (-1, 4))
    return np.concatenate([result.marginals @ [-1.0, 1.0], pairs @ [1.0, -1.0, -1.0, 1.0]])
