"""Formulas that are too hard to count: walks and determining sets, against enumeration."""

import copy
import dataclasses
import math

import numpy as np
import pytest
from constraints import constrained, enumerated, marginals_of, search_for, three_sat
from oracles import enumerate_model
from portfolios import only

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Engine, Goal, Offer, Query
from clampz.core.finding import Finding
from clampz.counting import estimates, walks
from clampz.counting.ceiling import Ceiling
from clampz.counting.determining import DETERMINED, OPEN, settle_open_bits
from clampz.counting.encoding import WeightedClauses, encode
from clampz.counting.engines import Counting
from clampz.counting.estimates import Walking
from clampz.counting.upper import DeterminedBuckets, DeterminingSet
from clampz.planning.simulation import simulated
from clampz.planning.solver import infer
from clampz.queries.reporting import warn_if_vague
from clampz.simplify.reduction import simplify
from clampz.simplify.trivial_bounds import TrivialBounds


def circuit(seed, inputs=5, gates=7, scale=1.0):
    """Gates with random truth tables, a few clauses over all the wires, and a weight on each wire."""
    generator, count = np.random.default_rng(seed), inputs + gates
    factors = [([v], generator.normal(0, scale, 2)) for v in range(count)]
    for gate in range(inputs, count):
        outputs = generator.permutation([0, 1, *generator.integers(2, size=2)]).reshape(2, 2)
        factors.append(([*generator.permutation(gate)[:2], gate], np.where(np.eye(2)[outputs], 0, -np.inf)))
    for size in generator.integers(2, 4, generator.integers(1, 9)):
        table = np.where(np.eye(2**size)[generator.integers(2**size)], -np.inf, 0).reshape([2] * size)
        factors.append((generator.permutation(count)[:size], table))
    return cz.FactorGraph([2] * count, factors)


def simple_models(seeds):
    for seed in seeds:
        for model in (constrained(seed), circuit(seed, scale=[0, 1, 30][seed % 3]), three_sat(seed, 11, 3.6)):
            if len((simple := simplify(model).model).cardinalities):
                yield simple


def log_z(model):
    with np.errstate(divide="ignore"):
        return np.log(enumerated(model)[1].sum()) + model.offset


def run(model, *engines, seconds=0.3, seed=0, max_width=None, **asked):
    with simulated():
        budget = Budget.start(time_limit=seconds, threads=1, seed=seed, max_width=max_width)
        return infer(model, Query(portfolio=only(*engines), **asked), budget)


@pytest.fixture
def drawing(monkeypatch):
    """Walks count only the smallest components, as they would on a large formula."""
    start_again = walks.Walks.start_again

    def kept_small(self, shares):
        start_again(self, shares)
        self._walker.counters[walks._LARGEST] = 3

    monkeypatch.setattr(walks, "_FIRST_LARGEST", 3)
    monkeypatch.setattr(walks.Walks, "start_again", kept_small)


def outcomes_of_the_next_walk(walker, generator):
    """Each estimate by the log of its chance, which no two share. None if some outcome was not met."""
    found = {}
    for _ in range(200):
        twin = copy.deepcopy(walker)
        twin._walker.uniforms[:] = generator.integers(2, size=len(twin._walker.uniforms))
        while twin.log_z is None:
            assert twin.advance(700, 10**9)
        if twin._walker.counters[walks._DRAWS] > 5:
            return None
        found[twin._walker.numbers[walks._LOG_CHANCE]] = twin.estimate
        if np.exp(list(found)).sum() == pytest.approx(1, abs=1e-12):
            return found
    return None


@pytest.mark.parametrize("trouble", ["none", "dead ends", "counts given up"])
def test_the_mean_of_the_walks_is_z(trouble):
    """Over every outcome of one walk, whatever the earlier walks have learnt."""
    generator, branching, dead = np.random.default_rng(0), 0, 0
    for model in [three_sat(seed, 24, 3.9) for seed in range(12)] + [constrained(seed) for seed in range(8)]:
        if not len((model := simplify(model).model).cardinalities):
            continue
        truth, clauses = cz.exact(model, marginals=False).log_z, encode(model.tables)
        walker = walks.Walks(clauses, np.zeros(clauses.bit_count), generator)
        counters = walker._walker.counters
        for _ in range(3):
            counters[walks._LARGEST] = 14
            if trouble == "dead ends":
                counters[walks._EFFORT] = 0
            if trouble == "counts given up":
                counters[[walks._LARGEST, walks._PATIENCE, walks._DEADLINE]] = 20, -walker._step + 1500, 0
            walker._walker.numbers[walks._TRUST] = 0
            walker._walker.shares[:] = generator.uniform(0.2, 0.8, 2 * clauses.bit_count)
            if outcomes := outcomes_of_the_next_walk(walker, generator):
                mean = np.logaddexp.reduce([chance + estimate for chance, estimate in outcomes.items()])
                assert mean == pytest.approx(truth, abs=1e-9)
                branching += len(outcomes) > 1
                dead += truth > -math.inf and -math.inf in outcomes.values()
            while walker.log_z is None:
                assert walker.advance(700, 10**9)
            assert walker.log_z <= truth + 1e-9
            assert not walker.is_exact or walker.log_z == pytest.approx(truth)
            walker.start_again()
    assert branching >= 10
    assert (dead > 0) == (trouble == "dead ends")


def test_walks_give_the_estimate_its_error_the_marginals_and_samples(drawing):
    model = three_sat(3, 12, 2)
    rows, weights = enumerated(model)
    found, exact = run(model, Walking, marginals=True), marginals_of(model, rows, weights)
    assert found.estimated_by == "sampling"
    assert abs(found.log_z - log_z(model)) < 4 * found.standard_error < 0.1
    assert found.marginals == pytest.approx(exact, abs=0.06)
    draws = run(model, Walking, task="draw", count=1000).draws
    assert not draws.exact
    assert 200 < draws.effective_size < 1000
    assert model.log_weight(draws.rows).min() > -np.inf
    assert draws.rows.mean(axis=0) == pytest.approx(exact[1::2], abs=0.1)


def test_the_likely_lower_bound_fails_no_more_often_than_its_risk(drawing, monkeypatch):
    monkeypatch.setattr(estimates, "_SHORTEST", 0.002)
    model = circuit(4, 8, 6)
    truth = log_z(model)
    found = [run(model, Walking, seconds=0.02, seed=seed, risk=0.3) for seed in range(30)]
    assert sum(each.likely_lower > truth for each in found) <= 9
    assert sum(each.lower + 0.1 < each.likely_lower > truth - 0.5 for each in found) >= 20


@pytest.mark.parametrize("effort", [0, 10**6])
def test_no_two_solutions_agree_on_the_determining_set(effort):
    removed = 0
    for seed, model in enumerate(simple_models(range(15))):
        (rows, weights), clauses = enumerated(model), encode(model.tables)
        status, order = (
            np.full(clauses.bit_count, OPEN),
            np.random.default_rng(seed).permutation(clauses.bit_count),
        )
        list(settle_open_bits(clauses, status, order, effort))
        removed += np.sum(status == DETERMINED)
        upper = clauses.offset + Ceiling(clauses, status != DETERMINED).over(order)
        assert upper >= log_z(model) - 1e-9
        if clauses.bit_count == len(model.cardinalities):
            kept = rows[weights > 0][:, status != DETERMINED]
            assert len({*map(tuple, kept)}) == len(kept)
            for bit in range(kept.shape[1] if effort else 0):  # and none can be spared
                assert len({*map(tuple, np.delete(kept, bit, axis=1))}) < len(kept)
    assert removed > 50


def test_the_counter_lowers_the_upper_bound_and_never_below_log_z():
    fell = 0
    for model in [
        *simple_models(range(12)),
        *(simplify(three_sat(seed, 24, 3.9)).model for seed in range(10)),
    ]:
        truth, search = cz.exact(model, marginals=False).log_z, search_for(model)
        bits = np.arange(search.clauses.bit_count)
        list(settle_open_bits(search.clauses, status := np.full(len(bits), OPEN), bits, 50))
        ceiling, uppers = Ceiling(search.clauses, status != DETERMINED), []
        while search.log_z is None:
            uppers.append(search.upper_bound(ceiling.over))
            search.advance(100 if len(bits) < 20 else 500, 10**8)
        assert min(uppers) >= truth - 1e-9
        fell += uppers[-1] < uppers[0] - 0.1
    assert fell > 20


@pytest.mark.parametrize("seconds", [0, 0.004, 0.3])
def test_mini_buckets_within_the_determining_set_bound_log_z(seconds):
    gained = 0
    for model in simple_models(range(9)):
        found = run(model, DeterminingSet, DeterminedBuckets, seconds=seconds, max_width=2)
        assert found.upper >= log_z(model) - 1e-9
        gained += found.method == "mini-bucket"
    assert gained > 5 or seconds < 0.3


def test_many_faint_literals_do_not_round_the_ceiling_below_log_z():
    """Setting every bit satisfies the clauses and weighs 1, and the other solutions weigh next to nothing."""
    count, generator = 40_000, np.random.default_rng(0)
    literals = 2 * generator.permutation(count) + np.arange(count) % 2
    for _ in range(8):
        weights = np.c_[generator.uniform(-999, -500, count), np.zeros(count)].ravel()
        clauses = WeightedClauses(np.arange(0, 2001, 2), literals[:2000], weights, 0.0, np.arange(2 * count))
        assert 0 <= Ceiling(clauses, np.ones(count, np.bool_)).over(np.arange(count)) < 1e-6


def test_faint_first_entries_leave_nothing_for_the_weights_to_cancel():
    tables = [((v, v + 1), [[-np.inf, -600.1 - v], [-650.3, 0]]) for v in range(5)]
    clauses = encode(simplify(cz.FactorGraph([2] * 6, tables)).model.tables)
    assert clauses.offset == clauses.log_weights.max() == 0


def test_gates_add_nothing_to_the_upper_bound():
    generator = np.random.default_rng(0)
    conjunction = np.where(np.eye(2)[[[0, 0], [0, 1]]], 0, -np.inf)
    gates = [([*generator.permutation(12)[:2], gate], conjunction) for gate in range(12, 200)]
    assert run(cz.FactorGraph([2] * 200, gates), DeterminingSet).upper == pytest.approx(12 * math.log(2))


def test_a_wide_interval_gives_the_solutions_seen_and_not_its_middle():
    found = run(three_sat(0, 150, 2.5), TrivialBounds, Counting, seconds=0.1)
    assert found.gap > 10
    assert (found.log_z, found.estimated_by) == (found.lower, "bounds")


def test_solve_warns_when_log_z_is_no_estimate():
    with pytest.warns(cz.IncompleteWarning, match="log Z was not estimated") as heard:
        cz.solve(three_sat(0, 150, 2.5), time_limit=0)
    assert heard[0].filename == __file__


def test_solve_warns_when_it_estimates_with_no_solution_seen():
    result = cz.solve(three_sat(0, 12, 2))
    guess = dataclasses.replace(
        result, lower=-math.inf, likely_lower=-math.inf, exact=False, estimated_by="propagation"
    )
    with pytest.warns(cz.IncompleteWarning, match="no allowed assignment"):
        warn_if_vague(guess)


def test_counting_gives_exact_marginals_after_another_engine_has_found_log_z():
    truth = enumerated(model := three_sat(0, 14, 2.5))

    class Knowing(Engine):
        name = "knowing"

        def offers(self, budget):
            return [Offer((Goal.EXACT,), 0.0, promise=1e6)] if self.ledger.gap else []

        def work(self, offer, budget):
            log_z = enumerate_model(self.problem.model).log_z
            yield Finding(lower=log_z, upper=log_z)

    found = run(model, Knowing, Counting, marginals=True)
    assert found.exact
    assert found.marginals == pytest.approx(marginals_of(model, *truth))
