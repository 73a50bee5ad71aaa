"""Portfolios of a few engines, for tests."""

from clampz.core.engine import Portfolio, Reducer
from clampz.elimination.shared_orders import Ordering
from clampz.planning.portfolios import BEST, SAMPLE, SOLVE

_OPENING = {engine for each in (SOLVE, SAMPLE, BEST) for engine in each.opening}


def only(*engines):
    """These engines, each in its usual place, and the search for orders that most of them need."""
    opening = tuple(engine for engine in engines if engine in _OPENING)
    presolve = tuple(engine for engine in engines if issubclass(engine, Reducer))
    rest = tuple(engine for engine in engines if engine not in opening + presolve)
    return Portfolio(opening, presolve, (Ordering, *rest))
