"""Whole portfolios on real threads, on strips that are too wide for the exact engines to be allowed.

Engines run side by side, so none may write where another reads. Set `SEEDS=50` to try more models.
"""

import dataclasses
import functools
import math
import os

import numpy as np
import pytest
from scipy.special import logsumexp

import clampz as cz
from clampz.elimination.shared_orders import Orders
from clampz.planning.subproblems import Subproblem
from clampz.planning.workers import Slice

SEEDS = range(int(os.environ.get("SEEDS", "1")))
LIMITS = {"max_width": 3, "threads": 4}


def strip(length, width):
    """A lattice with one diagonal in each square. Neighbours are at most `width + 1` apart."""
    cells = np.arange(length * width).reshape(length, width)
    return np.vstack([cz.lattice((length, width)), np.c_[cells[:-1, :-1].ravel(), cells[1:, 1:].ravel()]])


def spins(generator):
    edges = strip(14, 9)
    fields, couplings = generator.normal(0, 0.3, 126), generator.normal(size=len(edges))
    factors = [((i,), np.array([-field, field])) for i, field in enumerate(fields)]
    factors += [(edge, j * (2 * np.eye(2) - 1)) for edge, j in zip(edges, couplings, strict=True)]
    return cz.IsingModel(fields, edges, couplings), factors


def tables(generator):
    factors = [(edge, generator.normal(size=(4, 4))) for edge in strip(16, 5)]
    return cz.FactorGraph([4] * 80, factors), factors


def shared(generator):
    edges = strip(14, 5)
    unaries, table = generator.normal(size=(70, 4)), generator.normal(size=(4, 4))
    weights = generator.uniform(-1.5, 1.5, len(edges))
    factors = [((i,), row) for i, row in enumerate(unaries)]
    factors += [(edge, weight * table) for edge, weight in zip(edges, weights, strict=True)]
    return cz.PairwiseModel(unaries, edges, table, weights), factors


def clauses(generator):
    """Each forbids one row of three nearby variables, and never that of a hidden solution."""
    hidden, factors = generator.integers(2, size=90), [((i,), generator.normal(size=2)) for i in range(90)]
    for first in generator.integers(79, size=220):
        scope, row = first + np.sort(generator.permutation(12)[:3]), generator.integers(2, size=3)
        factors.append((scope, table := np.zeros((2, 2, 2))))
        table[tuple(row)] = -np.inf if (row != hidden[scope]).any() else 0
    return cz.FactorGraph([2] * 90, factors), factors


def transfer(model, factors, maximised=0, ending=()):
    """Sum out the variables in order, but maximise over so many last ones, which may be set to `ending`."""
    count, size, message = len(model.labels), int(model.cardinalities[0]), np.zeros(())
    pins = [
        ((count - 1 - i,), np.where(np.arange(size) == s, 0, -np.inf)) for i, s in enumerate(ending[::-1])
    ]
    for variable in range(count):
        for scope, table in (each for each in factors + pins if min(each[0]) == variable):
            places = np.array(scope) - variable
            span = max(message.ndim, places.max() + 1)
            message = message.reshape(message.shape + (1,) * (span - message.ndim))
            shape = np.where(np.isin(np.arange(span), places), size, 1)
            message = message + table.transpose(np.argsort(places)).reshape(shape)
        message = np.broadcast_to(message, (size, *message.shape[1:]))
        message = message.max(axis=0) if variable >= count - maximised else logsumexp(message, axis=0)
    return float(message)


def weight(factors, states):
    return math.fsum(table[tuple(states[list(scope)])] for scope, table in factors)


def at_most(value, bound):
    return value <= bound + 1e-9 * max(1, abs(bound))


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif dataclasses.is_dataclass(value):
        yield from arrays_in(tuple(vars(value).values()))
    elif isinstance(value, tuple) and not isinstance(value, Orders):  # others only read the search
        for each in value:
            yield from arrays_in(each)


@pytest.fixture(autouse=True)
def real_threads(clock, monkeypatch):
    """The clock advances by the slices' nominal work. An array that has been published must never change.

    That check does not depend on how the threads happen to interleave.
    """
    run, add, published = Slice.run, Subproblem.add, {}

    def timed(piece):
        run(piece)
        clock.now += piece.nominal / LIMITS["threads"]
        return piece

    def noted(subproblem, engine, finding):
        for array in arrays_in(finding):
            published.setdefault(id(array), (engine.name, array, array.tobytes()))
        add(subproblem, engine, finding)

    clock.tick = 1e-5
    monkeypatch.setattr("clampz.simplify.shared.MANY_ENTRIES", 0)  # so that small tables stay shared
    monkeypatch.setattr(Slice, "run", timed)
    monkeypatch.setattr(Subproblem, "add", noted)
    yield
    assert published
    assert {name for name, array, then in published.values() if array.tobytes() != then} == set()


@pytest.fixture(params=[(make, seed) for make in (spins, tables, shared, clauses) for seed in SEEDS])
def case(request):
    """A model, its factors, and the transfer matrix."""
    model, factors = request.param[0](np.random.default_rng(request.param[1]))
    return model, factors, functools.partial(transfer, model, factors)


def test_the_best_assignment(case):
    (model, factors, exact), reports = case, []
    reports.append(cz.most_probable(model, time_limit=0.2, callback=reports.append, **LIMITS))
    best = exact(len(model.labels))
    for report in reports:
        assert at_most(best, report.upper)
        assert report.assignment is None or report.score == pytest.approx(weight(factors, report.assignment))
        assert not report.exact or report.score == pytest.approx(best, 1e-9)


def test_marginal_map(case):
    (model, _, exact), reports = case, []
    over = range(len(model.labels) - 15, len(model.labels))
    last = cz.most_probable(model, over=over, time_limit=0.05, callback=reports.append, **LIMITS)
    best, own = exact(len(over)), exact(0, last.assignment)
    assert all(at_most(each.score, best) and at_most(best, each.upper) for each in [*reports, last])
    assert at_most(last.score, own)
    assert at_most(own, last.score_upper)
    assert not last.exact or own == pytest.approx(best, 1e-9)


@pytest.mark.filterwarnings("ignore::clampz.errors.IncompleteWarning")
def test_the_best_two(case):
    """The second scores at least as much as the best with another state of the last variable."""
    model, factors, exact = case
    found, count = cz.ranked(model, 2, time_limit=0.05, **LIMITS), len(model.labels)
    assert all(each.score == pytest.approx(weight(factors, each.assignment)) for each in found)
    if len(found) == 2:
        best, runner_up = sorted(exact(count, [state]) for state in range(model.cardinalities[-1]))[:-3:-1]
        assert at_most(best, found[0].upper)
        assert at_most(runner_up, found[1].upper)


def test_log_z_and_a_marginal(case):
    model, _, exact = case
    result, log_z = cz.solve(model, time_limit=0.05, marginal_bounds=True, **LIMITS), exact()
    assert at_most(result.lower, log_z)
    assert at_most(log_z, result.upper)
    low, high = result.marginal_bounds[-1, 0]
    assert low - 1e-9 <= math.exp(exact(0, [0]) - log_z) <= high + 1e-9


def test_samples(case):
    """Exact draws are allowed, and their mean log-weight is the slope of log Z in the inverse temperature."""
    model, factors, _ = case
    samples = cz.sample(model, 40, time_limit=0.05, **LIMITS)
    weights = np.array([weight(factors, row) for row in samples.states])
    assert np.isfinite(weights).all()
    if samples.exact:
        low, high = (transfer(model, [(s, beta * t) for s, t in factors]) for beta in (0.999, 1.001))
        assert abs(weights.mean() - (high - low) / 0.002) < 6 * weights.std() / math.sqrt(len(weights))
