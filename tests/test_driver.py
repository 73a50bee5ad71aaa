"""The driver and the ledger, with made-up engines on a clock that only they move."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import clampz as cz
from clampz.core import budget as budgets
from clampz.core.engine import Contest, Engine, Query, Quote, Row
from clampz.core.finding import Estimate, Finding
from clampz.core.ledger import Ledger
from clampz.planning.best_policy import BEST
from clampz.planning.components import Components
from clampz.planning.driver import Driver
from clampz.planning.policy import SAMPLE, SOLVE
from clampz.simplify.problem import Problem

PROBLEM = Problem(cz.IsingModel([0.0, 0.0], [(0, 1)], [1.0]))
CENTRE = Finding(estimate=Estimate(log_z=0.0, basis="propagation"))


class Bench:
    """Engines that use all of each turn, and a record of those turns."""

    def __init__(self):
        self.now, self.turns = 0.0, []

    def engine(self, label, *findings, seconds=0.0, memory=0, held=0):
        bench = self

        class Scripted(Engine):
            name = label

            def quote(self, *_):
                return Quote(seconds, memory)

            def run(self, given, budget):
                bench.now, self.bytes_held = bench.now + given, held
                bench.turns.append((label, pytest.approx(given)))
                yield from findings

        return Scripted

    def drive(self, *policy, **query):
        budget = budgets.Budget.start(time_limit=10, memory=1000)
        return Driver(PROBLEM, Query(policy=policy, **query), budget).finish()


@pytest.fixture
def bench(monkeypatch):
    bench = Bench()
    monkeypatch.setattr(budgets, "clock", lambda: bench.now)
    return bench


def test_each_share_is_of_the_time_left_and_the_tightest_bounds_win(bench):
    answer = bench.drive(
        Row(bench.engine("a", Finding(lower=-3, upper=1)), 0.5),
        Row(bench.engine("b", Finding(lower=-1, upper=4)), 0.2),
        Row(bench.engine("c", Finding(lower=-2, upper=2)), 1, at_most=3),
    )
    assert bench.turns == [("a", 5), ("b", 1), ("c", 3)]
    assert (answer.lower, answer.upper, answer.method) == (-1, 1, "b+a")
    assert (answer.estimated_by, answer.standard_error) == ("bounds", None)


def test_an_engine_whose_quote_does_not_fit_never_runs(bench):
    bench.drive(
        Row(bench.engine("slow", seconds=6), 0.5),
        Row(bench.engine("large", memory=1001), 0.5),
        Row(bench.engine("holds", memory=600, held=600), 0.5),
        Row(bench.engine("crowded out", memory=600), 0.5),
        Row(bench.engine("all the rest"), 1),
        Row(bench.engine("late", seconds=1e-9), 1),
        Row(bench.engine("free"), 1),
    )
    assert [name for name, _ in bench.turns] == ["holds", "all the rest", "free"]


def test_the_policy_ends_at_the_finding_that_answers_the_query(bench):
    narrowing = [Finding(lower=-width, upper=width) for width in (3, 0.2, 0.1)]
    answer = bench.drive(Row(bench.engine("a", *narrowing), 0.1), Row(bench.engine("b"), 1), gap=0.5)
    assert bench.turns == [("a", 1)]
    assert (answer.upper, answer.stop_reason) == (0.2, "gap")


@pytest.mark.parametrize(
    ("fixed", "expected"),
    [(-9, [("below", 2.5), ("above", 7.5)]), (-0.1, [("above", 10)])],
    ids=["each leads a side", "one is out of reach"],
)
def test_a_contest_shares_time_by_what_each_leader_might_gain(bench, fixed, expected):
    rivals = (
        bench.engine("below", Finding(lower=-1, upper=9)),
        bench.engine("above", Finding(lower=-5, upper=3)),
        bench.engine("behind", Finding(lower=-2, upper=4)),
    )
    cheap = bench.engine("cheap", replace(CENTRE, lower=fixed))
    bench.drive(*(Row(engine, 0) for engine in (cheap, *rivals)), Contest(rivals))
    assert bench.turns[4:] == expected


def test_an_estimate_outside_the_bounds_is_reflected_inside_and_says_so():
    ledger = Ledger()
    ledger.add("a", CENTRE)
    assert ledger.answer().estimated_by == "propagation"
    ledger.add("b", Finding(lower=2, upper=9))
    assert (ledger.answer().log_z, ledger.answer().estimated_by) == (4, "bounds")


def test_a_sampler_that_missed_weight_yields_to_a_noisier_one():
    ledger = Ledger()
    for name, log_z, error in (("low", 1.0, 0.01), ("high", 3.0, 0.2)):
        ledger.add(
            name,
            Finding(estimate=Estimate(log_z=log_z, basis="sampling", standard_error=error, is_steady=True)),
        )
    assert (ledger.answer().log_z, ledger.answer().standard_error) == (3.0, 0.2)


def test_bounds_that_cross_by_rounding_meet_and_are_exact():
    ledger = Ledger()
    ledger.add("a", Finding(lower=100 + 5e-8))
    ledger.add("b", Finding(upper=100))
    assert (ledger.lower, ledger.upper, ledger.answer().exact) == (100, 100, True)
    assert not ledger.answer(needs_marginals=True).exact


@pytest.mark.parametrize(
    "false",
    [Finding(upper=-40), Finding(upper=10 - 1e-7), Finding(upper=-np.inf), Finding(lower=70, upper=70)],
)
def test_engines_that_contradict_each_other_are_named_and_dropped(bench, false):
    with pytest.warns(RuntimeWarning, match="'sound' and 'faulty'|'faulty' and 'sound'") as caught:
        answer = bench.drive(
            Row(bench.engine("sound", Finding(lower=10, upper=60)), 0.1),
            Row(bench.engine("faulty", false, false), 0.1),
            Row(bench.engine("later", Finding(lower=20, upper=65)), 0.1),
        )
    assert len(caught) == 1
    assert (answer.lower, answer.upper, answer.exact, answer.converged) == (20, 65, False, False)


def test_intervals_for_marginals_that_contradict_each_other_are_dropped():
    ledger = Ledger()
    ledger.add("a", Finding(upper=1, marginal_bounds=np.array([[0.1, 0.2], [0.8, 0.9]])))
    with pytest.warns(RuntimeWarning, match="'a' and 'b'"):
        ledger.add("b", Finding(marginal_bounds=np.array([[0.3, 0.4], [0.6, 0.7]])))
    assert (ledger.marginal_bounds, ledger.upper) == (None, np.inf)


def test_a_false_bound_on_one_part_is_taken_back_from_the_whole(bench):
    ring = np.c_[np.arange(10), np.roll(np.arange(10), 1)]
    twins = Problem(cz.IsingModel(np.zeros(20), np.vstack([ring, ring + 10]), np.full(20, 0.1)))
    policy = (
        Row(Components, 1, is_last=True),
        Row(bench.engine("faulty", Finding(upper=5)), 0.1),
        Row(bench.engine("sound", Finding(lower=6.5)), 0.1),
        Row(bench.engine("later", Finding(lower=4, upper=8)), 0.1),
    )
    with pytest.warns(RuntimeWarning, match="'sound' and 'faulty'"):
        answer = Driver(twins, Query(policy=policy), budgets.Budget.start(time_limit=10)).finish()
    assert (answer.lower, answer.upper) == (8, 16)


@pytest.mark.parametrize("policy", [SOLVE, SAMPLE, BEST])
def test_every_policy_can_be_sent_to_a_process(policy):
    assert len(pickle.loads(pickle.dumps(policy))) == len(policy)
