"""What fitting minimises, as a mean over the rows, with its gradient in theta = (fields, couplings).

Likelihood: log Z - mean log Z(row). Its gradient is the model's means of s_i and s_i s_j less the
data's, a missing spin counting by its mean given the rest of its row.

Pseudo-likelihood (Besag, 1975): -sum_i log p(s_i | the others) = sum_i log 2 cosh f_i - s_i f_i, with
f = h + J s. It needs no Z, is convex, and is consistent.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._arrays import Floats
from ..core.budget import Budget
from ..errors import InputError
from ..models import IsingModel, Model
from ..queries.compiled.batches import Batches
from ..result import Result
from .descent import Objective
from .spin_rows import Completion, SpinNeighbours, chunks

#: Single precision holds the exponential of any number up to this size.
_LARGEST_EXPONENT = 80.0

#: Solves a model with marginals, given the last result on the same graph.
Inference = Callable[[Model, Result | None], Result]


def pseudo_likelihood(graph: SpinNeighbours, spins: Floats, shares: Floats, is_rough: bool) -> Objective:
    """For complete rows, each standing for its share of the data. If rough, in single precision."""
    kind = np.float32 if is_rough else np.float64
    parts: list[tuple[Any, Any]] = [
        (spins[part].astype(kind), shares[part].astype(kind)) for part in chunks(len(spins), 64 * graph.count)
    ]

    def objective(theta: Floats) -> tuple[float, Floats]:
        matrix, fields = (
            graph.matrix(-2 * theta[graph.count :]).astype(kind),
            -2 * theta[: graph.count].astype(kind),
        )
        value, gradient = 0.0, np.zeros(len(theta))
        for rows, weights in parts:
            against = rows @ matrix + fields
            against *= rows  # the log-odds against each spin
            totals = np.exp(np.clip(against, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
            errors = totals * rows
            totals += 1
            errors /= totals
            errors *= weights[:, None]
            losses = np.maximum(np.log(totals, out=totals), against, out=totals)
            value += float((weights @ losses).sum(dtype=np.float64))
            gradient[: graph.count] += np.ones_like(weights) @ errors
            gradient[graph.count :] += graph.products(errors, rows).sum(axis=0)
        return value, -2 * gradient

    return objective


class SpinLikelihood:
    """An `Objective` for rows that may lack spins. It is exact unless a `solver` is given."""

    def __init__(
        self, graph: SpinNeighbours, spins: Floats, shares: Floats, solver: Inference | None, budget: Budget
    ) -> None:
        is_complete = spins.all(axis=1)
        self._graph, self._solver, self._budget, self._shares = graph, solver, budget, shares[~is_complete]
        self._complete = self._statistics(spins[is_complete], shares[is_complete])
        self.completion = Completion(graph, spins[~is_complete], self._shares)
        self._kept: dict[Hashable, Any] = {}  # for each graph, its plan or the solver's last result
        self.method = ""  #: Its name, once it has run.

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        graph, completion = self._graph, self.completion
        fields, couplings = theta[: graph.count].copy(), theta[graph.count :].copy()
        log_z, expected = self._moments(IsingModel._trusted(fields, graph.edges, couplings, 0.0), None)
        sums = completion.sums(fields, couplings)
        for row in completion.left.tolist():
            rest, edges = completion.remainder(row, sums.pulls, couplings)
            log_weight, moments = self._moments(rest, completion.entangled[row].tobytes())
            means, products = np.split(moments, [len(rest.fields)])
            sums.log_weights[row] += log_weight
            sums.means[row, completion.entangled[row]] = means
            sums.covariances[edges] += self._shares[row] * (products - means[rest.edges].prod(axis=1))
        observed = self._complete + self._statistics(sums.means, self._shares)
        observed[graph.count :] += sums.covariances
        return float(log_z - self._complete @ theta - self._shares @ sums.log_weights), expected - observed

    def _statistics(self, means: Floats, shares: Floats) -> Floats:
        return np.concatenate([shares @ means, self._graph.products(means * shares[:, None], means)[0]])

    def _moments(self, model: IsingModel, key: Hashable) -> tuple[float, Floats]:
        """log Z, and the means of the spins and of their products. `key` names the model's graph."""
        if self._solver is not None:
            result = self._kept[key] = self._solver(model, self._kept.get(key))
            self.method, (alone, pairs) = result.method or "unnamed", marginals_of(result)
            return result.log_z, np.append(
                alone @ [-1.0, 1.0], np.reshape(pairs, (-1, 4)) @ [1.0, -1.0, -1.0, 1.0]
            )
        if key not in self._kept:
            self._kept[key] = Batches(model, self._budget)
        batches: Batches = self._kept[key]
        batch = batches.run({"fields": model.fields, "couplings": model.couplings}, None, True, self._budget)
        self.method = "exact"
        return float(batch.log_z[0]), np.append(batch.gradients["fields"], batch.gradients["couplings"])


def marginals_of(result: Result) -> tuple[Any, Any]:
    if result.marginals is None or result.factor_marginals is None:
        raise InputError("the method must return marginals and factor_marginals, which are the gradient")
    return result.marginals, result.factor_marginals
