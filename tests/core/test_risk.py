"""The inequalities behind `risk=`, and the way of likely bounds from an engine to the result."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from oracles import enumerate_model
from portfolios import only

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.confidence import mean_bounds, probability_intervals, unbiased_lower
from clampz.core.engine import Engine, Goal, Offer, Portfolio, Query
from clampz.core.finding import Finding
from clampz.core.risk import Allowance
from clampz.elimination.exact.engines import QuickElimination
from clampz.elimination.shared_orders import FirstOrders
from clampz.planning.components import Components
from clampz.planning.distribution import Distribution
from clampz.planning.solver import infer
from clampz.sampling.engines import Annealing
from clampz.sampling.thermodynamics import Moments
from clampz.simplify.running import to_result
from clampz.simplify.trivial_bounds import TrivialBounds

LOOKS = (1, 3, 10, 30, 100, 1000)


@pytest.mark.parametrize("chance", [0.01, 0.5, 0.99])
def test_a_bounded_mean_is_covered_at_every_look(chance):
    generator, misses = np.random.default_rng(0), 0
    for _ in range(40):
        totals = np.cumsum(generator.random(LOOKS[-1]) < chance)
        bounds = [mean_bounds(count, totals[count - 1], totals[count - 1], 0.1) for count in LOOKS]
        misses += any(not low <= chance <= high for low, high in bounds)
    assert misses <= 4
    assert bounds[-1][1] - bounds[-1][0] < 0.02 + 9 * math.sqrt(chance * (1 - chance) / LOOKS[-1])


def test_weighted_probabilities_are_covered_together():
    generator, heights = np.random.default_rng(1), np.array([1.0, 0.1, 0.01, 0.0])
    states = generator.integers(0, 4, 20_000)
    totals, squares = (np.bincount(states, heights[states] ** power) for power in (1, 2))
    low, high = probability_intervals(totals, squares, totals.sum(), squares.sum(), 1e-3).T
    assert ((low <= heights / heights.sum()) & (heights / heights.sum() <= high)).all()
    assert (high - low).max() < 0.03


@pytest.mark.parametrize("scatter", [0.1, 1, 4])
def test_unbiased_runs_seldom_claim_more_than_their_mean(scatter):
    logs = np.random.default_rng(2).normal(-(scatter**2) / 2, scatter, (30, 64))
    bounds = np.array([[unbiased_lower(row[:count], 0.1) for count in (1, 8, 64)] for row in logs])
    assert (bounds.max(axis=1) > 0).sum() <= 3
    assert (bounds[:, -1] >= logs.mean(axis=1) - math.log(60) / 64 - 1e-6).all()


def test_runs_that_found_nothing_only_weaken_the_bound():
    assert unbiased_lower(np.full(5, -np.inf), 0.1) == -np.inf
    assert -2 < unbiased_lower(np.tile([-np.inf, 0.0], 100), 0.1) < math.log(0.5)


def test_shares_stay_within_the_risk_and_have_their_own_seeds():
    allowance = Allowance(0.01)
    shares = [part for _ in range(100) for part in allowance.take(0).split(3)]
    assert 0.009 < sum(share.risk for share in shares) < 0.01
    assert len({share.seed for share in shares} | {0}) == len(shares) + 1


@pytest.mark.parametrize("workers", [0, 4])
def test_likely_bounds_pass_through_evidence_components_and_branches(workers):
    spent = []

    class Oracle(Engine):
        name = "oracle"

        def offers(self, budget):
            is_wanted = self.query.executor is None and self.name not in self.ledger.bounds_by
            return [Offer((Goal.LIKELY_LOWER,), 0.0)] * is_wanted

        def work(self, offer, budget):
            spent.append(self.ledger.allowance.take(budget.seed).risk)
            truth = enumerate_model(self.problem.model)
            bounds = (truth.marginals.reshape(-1, 1) + np.array([-0.01, 0.01])).clip(0, 1)
            low, high = truth.log_z - 0.01, truth.log_z + 0.02
            yield Finding(likely_lower=low, likely_upper=high, likely_marginal_bounds=bounds)

    generator, clique = np.random.default_rng(3), np.c_[np.triu_indices(10, 1)]
    halves = [cz.IsingModel(generator.normal(size=10), clique, generator.normal(size=45)) for _ in range(2)]
    fields, couplings = (
        np.concatenate([getattr(half, name) for half in halves]) for name in ("fields", "couplings")
    )
    model = cz.IsingModel(fields, np.concatenate([clique, clique + 10]), couplings, offset=3).clamp({0: 1})
    truths = [enumerate_model(halves[0].clamp({0: 1})), enumerate_model(halves[1])]
    portfolio = only(TrivialBounds, Components, Distribution, Oracle)
    with ThreadPoolExecutor(workers or 1) as pool:
        query = Query(portfolio=portfolio, risk=0.01, executor=pool if workers else None)
        result = to_result(model, infer(model, query, Budget.start(time_limit=4)), Budget.start())
    log_z, marginals = 3 + sum(each.log_z for each in truths), np.vstack([each.marginals for each in truths])
    assert (result.likely_lower, result.likely_upper) == pytest.approx((log_z - 0.02, log_z + 0.04))
    assert result.lower < log_z - 1
    assert result.upper > log_z + 1
    low, high = result.likely_marginal_bounds.transpose(2, 0, 1)
    assert ((low <= marginals + 1e-12) & (marginals <= high + 1e-12) & (high - low < 0.1)).all()
    assert len(spent) >= 2 * (workers or 1)
    assert sum(spent) <= 0.01


def test_likely_bounds_allow_for_what_simplifying_rounded_away(machine, monkeypatch):
    """The evidence adds -1e17 to each state of the first variable, which loses their -7.3."""
    monkeypatch.setattr("clampz.simplify.shared.MANY_ENTRIES", 0)
    unaries, edges = np.zeros((23, 3)), [*pairwise(range(20)), (0, 20), (0, 21), (0, 22)]
    unaries[0], unaries[20, 0] = -7.3, 1e17
    model = cz.PairwiseModel(unaries, edges, np.eye(3), [0.5] * 19 + [-1e17] * 3).clamp({20: 0, 21: 1, 22: 2})
    log_z = math.log(3) + 19 * math.log(math.exp(0.5) + 2) - 7.3
    query = Query(portfolio=only(Annealing), risk=1e-6)
    assert -math.inf < infer(model, query, Budget.start(time_limit=0.03, threads=1)).likely_lower < log_z
    monkeypatch.setattr("clampz.queries.sweep_bounds._PORTFOLIO", only(TrivialBounds))
    given = []

    def faultless_runs(simple, *_):
        given.append(cz.exact(simple).log_z)
        return {1.0: Moments(log_z, np.ones(6), 0.1, likely_lower=given[0])}

    monkeypatch.setattr("clampz.queries.sweep_moments.sampled_moments", faultless_runs)
    assert cz.sweep(model, [1.0], risk=1e-6).likely_lower[0] < log_z < given[0] - 7


def test_a_likely_likelihood_allows_for_rounding_where_the_sure_one_need_not():
    model = cz.IsingModel([0.0], [], [], offset=1e17)
    normaliser = replace(cz.solve(model), lower=-math.inf, upper=math.inf, exact=False, risk=0.01)
    assert normaliser.likely_upper == 1e17
    with pytest.warns(cz.IncompleteWarning):
        found = cz.log_likelihood(model, [[1]], normaliser=normaliser, risk=0.01)
    assert -math.inf < found.likely_lower <= -math.log(2) <= found.likely_upper


def test_a_second_solve_without_conflicts_spends_no_more_risk():
    risks = []

    class Listening(FirstOrders):
        def __init__(self, problem, query, ledger):
            super().__init__(problem, query, ledger)
            risks.append(query.risk)

    model = cz.IsingModel([0.3, -0.2, 0.4], [(0, 1), (1, 2), (0, 2)], [-1e17] * 3)
    query = Query(portfolio=Portfolio((Listening, QuickElimination)), risk=0.01, marginals=True)
    assert infer(model, query, Budget.start()).exact
    assert risks == [0.01, 0]


@pytest.mark.parametrize("risk", [None, 1e-6])
def test_only_a_risk_makes_the_likely_bounds_tighter_than_the_sure_ones(risk, machine):
    model = cz.IsingModel(np.zeros(144), cz.lattice((12, 12)), np.random.default_rng(4).normal(size=264))
    result = cz.solve(model, risk=risk, max_width=2, time_limit=0.5, marginal_bounds=True)
    fields = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert fields["likely_lower"] <= cz.exact(model).log_z <= fields["likely_upper"]
    assert fields["risk"] == (risk or 0)
    if risk:
        assert fields["likely_upper"] - fields["likely_lower"] < fields["upper"] - fields["lower"]
    else:
        for name in ("lower", "upper", "marginal_bounds"):
            assert fields[f"likely_{name}"] == fields[name]


@pytest.mark.parametrize("risk", [-0.1, 1, 5, math.nan, "1e-6", True, 1e-320])
def test_a_risk_that_is_no_small_probability_is_refused(risk):
    model = cz.IsingModel([0.1], [], [])
    for call in (
        cz.solve,
        lambda *a, **o: cz.sweep(*a, [1], **o),
        lambda *a, **o: cz.log_likelihood(*a, [[1]], **o),
    ):
        with pytest.raises(cz.InputError, match="risk must be"):
            call(model, risk=risk)
