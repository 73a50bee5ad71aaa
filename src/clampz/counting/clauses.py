"""Which problems are treated as clauses, and the one encoding that their engines share."""

import math

import numpy as np

from ..core.costs import Quote
from ..simplify.problem import Problem
from ..simplify.rounding import has_plain_weights
from .encoding import WeightedClauses, count_weighted_entries, encode

_SECONDS_PER_LITERAL = 5e-8  # Encoding takes this long for each literal.
_BYTES_PER_LITERAL = 60  # The clauses take so much for each literal.
_SECONDS_PER_LINK = 3e-7  # Setting up takes this much longer for each link.
_SOLVER_BYTES = 20_000_000  # Most of this is room for learnt clauses.
_FEW_WEIGHTS = 0.1  # With fewer weighted entries for each zero, the model is a formula in all but name.
_MOST_WEIGHTED = 4  # With more, propagation decides little and elimination is faster.


def softness(problem: Problem) -> float:
    """How many entries of the tables over several variables carry a weight, for each one that is a zero."""

    def measure() -> float:
        if not (problem.traits.has_tables and problem.traits.has_zeros):
            return math.inf
        tables = problem.model.tables
        return count_weighted_entries(tables) / int(np.count_nonzero(tables.values == -np.inf))

    return problem.analysis(softness, measure)


def is_formula(problem: Problem) -> bool:
    return softness(problem) < _FEW_WEIGHTS


def encoding_quote(problem: Problem) -> Quote | None:
    """The cost of the clauses and one search over them, or None if they do not suit the problem."""

    def quote() -> Quote | None:
        if softness(problem) > _MOST_WEIGHTED or not has_plain_weights(tables := problem.model.tables):
            return None
        literals = float(
            np.diff(tables.starts) @ tables.arities + tables.cardinalities @ tables.cardinalities
        )
        seconds = _SECONDS_PER_LITERAL * literals + _SECONDS_PER_LINK * problem.traits.links
        return Quote(seconds, _BYTES_PER_LITERAL * literals + _SOLVER_BYTES)

    return problem.analysis(encoding_quote, quote)


def clauses_of(problem: Problem) -> WeightedClauses:
    return problem.analysis(encode, lambda: encode(problem.model.tables))
