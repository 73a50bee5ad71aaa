"""A pass that would end after the time limit goes on with narrower buckets."""

import math

import numpy as np
import pytest
from builders import glass
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Portfolio, Query
from clampz.core.slices import finish
from clampz.elimination import running
from clampz.elimination.bounded.passes import Passes
from clampz.elimination.bounded.scheme import Kind, Scheme
from clampz.elimination.bounded.splits import LOWER, UPPER
from clampz.elimination.program import NONE
from clampz.elimination.shared_orders import FirstOrders
from clampz.peeling.engines import OnePassAbove, OnePassBelow
from clampz.planning.scheduler import Scheduler
from clampz.planning.subproblems import Subproblem
from clampz.simplify.problem import Problem
from clampz.simplify.reduction import simplify

BUDGET = Budget.start(threads=1)


def unguided(scheme, tables, bits):
    return Passes.unguided(tables, *finish(scheme.plan_forwards(tables, bits, math.inf), BUDGET))


def values_with_moves(model, kind, side, generator):
    """Of a pass that changes its later sizes at random, and of one that had the last sizes throughout."""
    tables, count, moves = model.tables, len(model.cardinalities), []
    scheme, bits = Scheme(kind, generator.permutation(count)), generator.integers(2, 7, count) + 0.0

    def replan(program, steps, seconds):
        if generator.random() < 0.3:
            later = scheme.order[np.count_nonzero(program.shifts[:steps] == NONE) + 1 :]
            bits[later] = generator.integers(2, 7, len(later))
            moves.append(steps)
            return scheme.plan_forwards(tables, bits, math.inf)

    passes = unguided(scheme, tables, bits)
    passes.replan = replan
    moved = finish(passes.forward(side), BUDGET)
    return moved, finish(unguided(scheme, tables, bits).forward(side), BUDGET), len(moves)


@pytest.mark.parametrize("kind", [Kind.PEEL, Kind.MIXED])
def test_a_pass_that_changes_programs_gives_the_bound_of_the_last(kind, monkeypatch):
    monkeypatch.setattr(running, "_SLICE_SECONDS", 1e-6)
    generator, moves = np.random.default_rng(0), 0
    models = [make(seed) for make in (random_ising, random_factor_graph) for seed in range(30)]
    for original in [*models, *(glass((4, 4), strength) for strength in (1, 30, 45, 300))]:
        if len((model := simplify(original).model).cardinalities):
            sides = [values_with_moves(model, kind, side, generator) for side in (LOWER, UPPER)]
            (lower, upper), direct, counts = zip(*sides, strict=True)
            assert (lower, upper) == pytest.approx(direct, rel=1e-12, abs=1e-12)
            assert_brackets(cz.Result(log_z=upper, lower=lower, upper=upper), enumerate_model(model).log_z)
            moves += sum(counts)
    assert moves > 100


def test_the_last_passes_still_count_if_the_machine_slows_down(machine):
    portfolio = Portfolio((FirstOrders,), engines=(OnePassAbove, OnePassBelow))
    budget = Budget.start(time_limit=1.0, threads=2)
    root = Subproblem(Problem(simplify(glass((30, 30), 2)).model), Query(portfolio=portfolio), budget)
    for _ in Scheduler([root], budget).run():
        if machine.now < 0.4 and root.ledger.iterations % 2 == 0:
            earlier, passes = root.ledger.gap, root.ledger.iterations
        machine.slowness = 1.6 if machine.now > 0.15 else 1.0
    assert root.ledger.iterations == passes + 2
    assert root.ledger.gap < 0.7 * earlier
