"""Which variable to clamp. Each rule scores the variables of a simple model, and the highest wins.

    maxw               sum_j |W_ij|
    mpower             ((I - M)^-1)_ii - s_i / (1 - s_i) - 1, M = tanh(|W| / 4) / (n - 1), s_i = (M^2)_ii
    mpower-beta        the same with 1 - exp(-|W|) in place of the tanh
    maxw-core          maxw after stripping leaves repeatedly
    strong-cycles      |sum of log(1 + product of tanh(W / 4))| over the cycles through the variable
                       that the other edges close in a maximum spanning tree
    frustrated-cycles  the same, over the cycles whose product is negative
    maxw-core-entropy  maxw-core times the entropy of the variable's TRW marginal
    greedy             no score of its own: the caller tries the other rules' `candidates`

The first three are from Weller and Jebara (2014), the rest from Weller and Domke (2016). Where a rule
scores every variable 0, `frustrated-cycles` gives way to `strong-cycles`, and the others to `maxw`.
"""

import numbers
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from .._arrays import Floats, sums_by
from ..core.budget import Budget
from ..errors import InputError
from ..graph.cores import two_core
from ..graph.cycles import FundamentalCycles, closed_walks
from ..models import Model
from ..variational.bethe import Bethe
from ..variational.trw import TreeReweighted
from .interactions import Interactions, interactions_of

Rule = str | Callable[[Model], ArrayLike]

_ALMOST_ONE = 1 - 1e-9  # This cap keeps Mpower's series and the log of a frustrated cycle finite.
_TIE = 1e-11  # Scores within this share are tied, since symmetric variables differ by rounding alone.
_ENTROPY_SWEEPS = 50  # The entropies come from at most so many sweeps of TRW.
_ENTROPY_DAMPING = 0.5  # Undamped, TRW swings between extremes on strong couplings.


def _maxw(graph: Interactions) -> Floats:
    return sums_by(graph.edges.ravel(), np.repeat(np.abs(graph.weights), 2), graph.nodes)


def _maxw_core(graph: Interactions) -> Floats:
    inside = two_core(graph.nodes, graph.edges)[graph.edges].all(axis=1)
    return _maxw(Interactions(graph.nodes, graph.edges[inside], graph.weights[inside]))


def _mpower(graph: Interactions, beta: bool) -> Floats:
    sizes = np.abs(graph.weights)
    weights = -np.expm1(-sizes) if beta else np.tanh(sizes / 4)
    return closed_walks(graph.nodes, graph.edges, np.minimum(weights, _ALMOST_ONE))


def _cycles(graph: Interactions, only_frustrated: bool) -> Floats:
    sizes = np.abs(graph.weights)
    cycles = FundamentalCycles(graph.nodes, graph.edges, sizes)
    products = np.exp(cycles.sum_over_edges(np.log(np.clip(np.tanh(sizes / 4), 1e-300, _ALMOST_ONE))))
    frustrated = cycles.sum_over_edges((graph.weights < 0).astype(np.float64)) % 2 == 1
    terms = np.log1p(np.where(frustrated, -np.minimum(products, _ALMOST_ONE), products))
    if only_frustrated and frustrated.any():
        terms[~frustrated] = 0.0
    return np.abs(cycles.add_to_nodes(terms))


_ON_GRAPHS: dict[str, Callable[[Interactions], Floats]] = {
    "maxw": _maxw,
    "mpower": partial(_mpower, beta=False),
    "mpower-beta": partial(_mpower, beta=True),
    "maxw-core": _maxw_core,
    "strong-cycles": partial(_cycles, only_frustrated=False),
    "frustrated-cycles": partial(_cycles, only_frustrated=True),
}
_SCORING_RULES = (*_ON_GRAPHS, "maxw-core-entropy")
RULES = (*_SCORING_RULES, "greedy")


def check_rule(rule: object) -> None:
    if not callable(rule) and not (isinstance(rule, str) and rule in RULES):
        raise InputError(f"select must be a function or one of {', '.join(RULES)}, not {rule!r}")


def rank(model: Model, rule: Rule, budget: Budget | None = None) -> Floats:
    """A score for each variable of a simple model. `argmax` gives the pick, the lowest index among ties.

    A function is given the model, and returns such scores or one index. `greedy` scores the share
    of the other rules that pick each variable, for a caller that cannot try them.
    """
    check_rule(rule)
    count = len(model.cardinalities)
    if not isinstance(rule, str):
        return _as_scores(rule(model), count)
    if rule == "greedy":
        return np.bincount(_picks(model, budget), minlength=count) / len(_SCORING_RULES)
    return _scores(model, interactions_of(model), rule, budget)


def candidates(model: Model, budget: Budget | None = None) -> list[int]:
    """The distinct picks of every rule but `greedy`, in the order of `RULES`, as far as time allows."""
    return list(dict.fromkeys(_picks(model, budget)))


def _picks(model: Model, budget: Budget | None) -> list[int]:
    graph, picks = interactions_of(model), []
    for rule in _SCORING_RULES if graph.nodes else ():
        picks.append(int(_scores(model, graph, rule, budget).argmax()))
        if budget is not None and budget.expired:
            break
    return picks


def _scores(model: Model, graph: Interactions, rule: str, budget: Budget | None) -> Floats:
    count = len(model.cardinalities)
    if not len(graph.edges):
        return np.zeros(count)
    scores = _ON_GRAPHS[rule.removesuffix("-entropy")](graph)[:count]
    if not scores.any():
        scores = _maxw(graph)[:count]
    if rule == "maxw-core-entropy" and (weighted := scores * _entropies(model, budget)).any():
        scores = weighted
    return np.where(scores >= scores.max() * (1 - _TIE), scores.max(), scores)


def _entropies(model: Model, budget: Budget | None) -> Floats:
    """From TRW's marginals, or from Bethe's where a factor is too large for TRW."""
    is_pairwise = model._factors.arities.max() <= 2
    method = (
        TreeReweighted(max_iterations=_ENTROPY_SWEEPS, damping=_ENTROPY_DAMPING)
        if is_pairwise
        else Bethe(max_iterations=_ENTROPY_SWEEPS, damping=_ENTROPY_DAMPING, restarts=0)
    )
    marginals, count = method.run(model, budget or Budget.start()).marginals, len(model.cardinalities)
    if marginals is None:
        return np.ones(count)
    return sums_by(np.repeat(np.arange(count), model.cardinalities), entr(marginals), count)


def _as_scores(output: object, count: int) -> Floats:
    """What a user's rule returned, checked."""
    if isinstance(output, numbers.Integral) and not isinstance(output, bool):
        if not 0 <= int(output) < count:
            raise InputError(f"select returned the index {output}, but its model has {count} variables")
        return np.eye(1, count, int(output)).ravel()
    expected = f"select must return one index, or a score for each of its model's {count} variables"
    try:
        scores = np.asarray(output)
    except ValueError:
        raise InputError(f"{expected}, not a ragged list") from None
    if scores.dtype.kind not in "biuf" or scores.shape != (count,):
        found = f"{scores.dtype} values of shape {scores.shape}" if scores.ndim else repr(output)
        raise InputError(f"{expected}, not {found}")
    if np.isnan(scores).any():
        raise InputError(f"select returned NaN as the score of variable {np.isnan(scores).argmax()}")
    return scores.astype(np.float64)
