"""The scheduler, with made-up engines on a machine whose clock advances by their work."""

import math
import pickle

import numpy as np
import pytest

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import CERTAIN, GROWTH, Engine, Goal, Offer, Portfolio, Query
from clampz.core.finding import Estimate, Finding
from clampz.planning.components import Components
from clampz.planning.portfolios import BEST, SAMPLE, SOLVE
from clampz.planning.scheduler import solved
from clampz.simplify.problem import Problem

PAIR = cz.IsingModel([0.0, 0.0], [(0, 1)], [1.0])
RING = np.c_[np.arange(10), np.roll(np.arange(10), 1)]
TWINS = cz.IsingModel(np.zeros(20), np.vstack([RING, RING + 10]), np.repeat([0.1, 0.9], 10))


def once(label, *findings, goals=(Goal.LOWER, Goal.UPPER), seconds=0.0, **offer):
    """An engine with one step, in slices of a hundredth of a second."""

    class Once(Engine):
        name, has_run = label, False

        def offers(self, budget):
            return [] if self.has_run else [Offer(goals, seconds, **offer)]

        def work(self, offer, budget):
            assert budget.remaining == math.inf or budget.expired
            self.has_run = True
            yield from [0.01] * round(100 * offer.seconds)
            yield from findings

    return Once


def improving(label, goal, scale=1.0, power=0.7, memory=0.0):
    """An engine that starts again on a larger scale each time. log Z is 0."""

    class Improving(Engine):
        name, seconds = label, 0.002

        def offers(self, budget):
            return [Offer((goal,), GROWTH * self.seconds, memory, shortest=1.5 * self.seconds)]

        def work(self, offer, budget):
            self.seconds = offer.seconds
            yield from [offer.seconds / 20] * 20
            distance = scale * self.problem.model.couplings[0] / offer.seconds**power
            yield Finding(upper=distance) if goal is Goal.UPPER else Finding(lower=-distance)

    return Improving


CENTRE = once("centre", Finding(lower=-1e3, upper=1e3, estimate=Estimate(log_z=0.0, basis="propagation")))
BELOW = once("below", Finding(lower=-1e-3))


def run(*engines, model=PAIR, gap=0.0, time_limit=10, threads=1, **limits):
    query = Query(portfolio=Portfolio((CENTRE,), (Components,) * (model is TWINS), engines), gap=gap)
    return solved(Problem(model), query, Budget.start(time_limit=time_limit, threads=threads, **limits))


def seconds_of(answer):
    return {turn.engine: turn.seconds for turn in answer.turns}


def test_the_tightest_bounds_win_and_a_run_with_nothing_left_says_so(machine):
    answer = run(once("a", Finding(lower=-3, upper=1)), once("b", Finding(lower=-1, upper=4)))
    assert (answer.lower, answer.upper, answer.stop_reason) == (-1, 1, "converged")
    assert answer.method == "centre+b+a"


@pytest.mark.parametrize(("offer", "reason"), [({"seconds": 11}, "time"), ({"memory": 1001}, "memory")])
def test_an_offer_that_does_not_fit_is_never_taken_and_is_named_as_the_limit(machine, offer, reason):
    answer = run(once("large", Finding(upper=1), **offer), memory=1000)
    assert (answer.upper, answer.stop_reason) == (1e3, reason)


def test_the_run_ends_once_the_gap_is_met(machine):
    answer = run(improving("above", Goal.UPPER), improving("below", Goal.LOWER), gap=10, time_limit=1000)
    assert (answer.stop_reason, 2 < answer.gap <= 10, machine.now < 1) == ("gap", True, True)


def test_the_sides_share_the_time_by_what_each_has_at_stake(machine):
    seconds = seconds_of(
        run(improving("above", Goal.UPPER, 9), improving("below", Goal.LOWER), time_limit=100)
    )
    assert 2 < seconds["above"] / seconds["below"] < 8  # the best split is 9 ** (1 / 1.7) = 3.6


def test_the_more_efficient_of_two_rivals_gets_nearly_all_the_time(machine):
    seconds = seconds_of(
        run(BELOW, improving("slow", Goal.UPPER, 2), improving("fast", Goal.UPPER), time_limit=100)
    )
    assert seconds["fast"] > 80
    assert 0 < seconds["slow"] < 15


def test_an_engine_that_starts_behind_and_gains_faster_takes_over(machine):
    answer = run(improving("early", Goal.UPPER, 1, 0.2), improving("late", Goal.UPPER, 1, 1), time_limit=100)
    assert answer.upper < 0.03


@pytest.mark.parametrize("slowness", [0.3, 1, 4])
def test_the_last_step_fills_most_of_the_time_on_any_machine(machine, slowness):
    machine.slowness = slowness
    for limit in np.geomspace(2, 50, 12):
        began, answer = machine.now, run(improving("above", Goal.UPPER, power=1), time_limit=limit)
        assert 0.55 * limit < slowness / answer.upper < machine.now - began <= limit


def test_a_run_that_ends_within_a_tenth_of_its_limit_takes_the_steps_of_one_without_a_limit(machine):
    engines = (improving("above", Goal.UPPER, 9), improving("below", Goal.LOWER))
    unlimited = run(*engines, gap=10, time_limit=None)
    for limit in machine.now * np.array([10.5, 14, 30]):
        answer = run(*engines, gap=10, time_limit=limit)
        assert (answer.lower, answer.upper) == (unlimited.lower, unlimited.upper)


def test_an_exact_method_starts_after_about_a_tenth_of_its_cost(machine):
    exact = once("exact", Finding(lower=0, upper=0), goals=(Goal.EXACT,), seconds=8, promise=CERTAIN)
    answer = run(improving("above", Goal.UPPER), improving("below", Goal.LOWER), exact)
    assert answer.exact
    assert 8.1 < machine.now < 9.7


def test_a_step_that_turns_out_too_slow_is_given_up_for_one_that_helps(machine):
    class Misjudged(Engine):
        name = "misjudged"

        def offers(self, budget):
            return [Offer((Goal.EXACT,), 4, promise=CERTAIN, is_whole=True)]

        def work(self, offer, budget):
            machine.slowness = 4
            try:
                yield from [0.01] * 400
            finally:
                machine.slowness = 1

    seconds = seconds_of(run(improving("above", Goal.UPPER), Misjudged))
    assert 2 < seconds["misjudged"] < 3.5
    assert seconds["above"] > 4


def test_steps_side_by_side_keep_to_the_memory_between_them(machine):
    engines = (improving(str(goal), goal, memory=600) for goal in (Goal.LOWER, Goal.UPPER))
    run(*engines, threads=2, memory=1000)
    assert machine.busy <= machine.now + 1e-9


def test_parts_compete_for_the_time_by_their_gaps(machine):
    answer = run(improving("above", Goal.UPPER), improving("below", Goal.LOWER), model=TWINS, time_limit=100)
    loose, tight = sorted((turn.seconds for turn in answer.turns if turn.engine == "above"), reverse=True)
    assert 2 < loose / tight < 8


@pytest.mark.parametrize(
    "false",
    [Finding(upper=-40), Finding(upper=10 - 1e-7), Finding(upper=-np.inf), Finding(lower=70, upper=70)],
)
def test_engines_that_contradict_each_other_are_named_and_dropped(machine, false):
    with pytest.warns(RuntimeWarning, match="'sound' and 'faulty'|'faulty' and 'sound'"):
        answer = run(
            once("sound", Finding(lower=10, upper=60)),
            once("faulty", false, false, seconds=0.1),
            once("later", Finding(lower=20, upper=65), seconds=1),
        )
    assert (answer.lower, answer.upper, answer.exact) == (20, 65, False)


def test_a_false_bound_on_one_part_is_taken_back_from_the_whole(machine):
    with pytest.warns(RuntimeWarning, match="'sound' and 'faulty'"):
        answer = run(
            once("faulty", Finding(upper=5)),
            once("sound", Finding(lower=6.5), seconds=0.1),
            once("later", Finding(lower=4, upper=8), seconds=1),
            model=TWINS,
        )
    assert (answer.lower, answer.upper) == (8, 16)


def test_an_error_in_a_step_reaches_the_caller_and_stops_the_other_steps():
    class Failing(Engine):
        name = "failing"

        def offers(self, budget):
            return [Offer((Goal.LOWER,), 0.1)]

        def work(self, offer, budget):
            yield 0.01
            raise ZeroDivisionError

    class Endless(Failing):
        name = "endless"

        def work(self, offer, budget):
            while not budget.expired:
                yield 0.01

    with pytest.raises(ZeroDivisionError):
        run(Failing, Endless, threads=2, time_limit=None)


@pytest.mark.parametrize("portfolio", [SOLVE, SAMPLE, BEST])
def test_every_portfolio_can_be_sent_to_a_process_and_names_each_engine_once(portfolio):
    assert pickle.loads(pickle.dumps(portfolio)) == portfolio
    names = [engine.name for group in portfolio[:3] for engine in group]
    assert len(set(names)) == len(names)
