import itertools

import numpy as np
import pytest
from oracles import enumerate_model, random_factor_graph

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.slices import finish
from clampz.simplify import propagation, satisfiability
from clampz.simplify.feasibility import Constraints
from clampz.simplify.reduction import simplify


def colouring(count, edges, colours):
    differ = np.where(np.eye(colours), -np.inf, 0.0)
    return simplify(cz.FactorGraph([colours] * count, [(edge, differ) for edge in edges])).model


def pigeons(holes):
    return colouring(holes + 1, itertools.combinations(range(holes + 1), 2), holes)


def test_a_feasible_assignment_is_found_whenever_there_is_one():
    generator = np.random.default_rng(0)
    for seed in range(200):
        simple = simplify(random_factor_graph(seed, zeros=0.45)).model
        if len(simple.cardinalities):
            constraints = Constraints(simple.tables)
            for _ in range(2):
                states = constraints.find(generator.random(simple.cardinalities.sum()), Budget.start())
                assert states is None or simple.log_weight(states) > -np.inf
            assert (states is None) == constraints.contradictory == (enumerate_model(simple).log_z == -np.inf)


@pytest.mark.parametrize("room", [2, 8000])
def test_formulas_at_the_threshold_agree_with_their_truth_tables(room, monkeypatch):
    monkeypatch.setattr(propagation, "_LEARNT_CLAUSES", room)
    monkeypatch.setattr(satisfiability, "_CONFLICTS_PER_RESTART", 2)
    generator, count, verdicts = np.random.default_rng(1), 14, []
    bits = (np.arange(1 << count) >> np.arange(count)[:, None]) & 1 == 1
    holds = np.stack([~bits, bits], axis=1).reshape(2 * count, -1)
    for _ in range(150):
        variables = np.argsort(generator.random((145, count)))[:, :4]
        clauses = 2 * variables + generator.integers(0, 2, variables.shape)
        solutions = holds[clauses].any(axis=1).all(axis=0)
        solver = satisfiability.Satisfier(count, 4 * np.arange(len(clauses) + 1), clauses.ravel())
        for _ in range(2):
            decisions = 2 * generator.permutation(count) + generator.integers(0, 2, count)
            solver.prefer(decisions)
            values = finish(solver.search(int(decisions[0])), Budget.start())
            assert solver.contradictory == (values is None) == (not solutions.any())
            assert values is None or solutions[values @ (1 << np.arange(count))]
            if (solutions & holds[decisions[0]]).any():
                assert values[decisions[0] // 2] == decisions[0] % 2
        verdicts.append(solver.contradictory)
    assert 30 < sum(verdicts) < 120


def test_only_the_variables_in_conflict_leave_their_favourites():
    path = colouring(6, itertools.pairwise(range(6)), 3)
    preferences = np.array([[2, 1, 0], [2, 0, 1], [2, 1, 0], [0, 2, 1], [0, 1, 2], [2, 1, 0]], float)
    assert Constraints(path.tables).find(preferences.ravel(), Budget.start()).tolist() == [0, 2, 0, 1, 2, 0]


def test_a_hard_contradiction_is_proved_or_given_up_when_time_ends():
    for holes, seconds, is_proved in (7, None, True), (16, 0, False):
        constraints = Constraints(pigeons(holes).tables)
        assert constraints.find(np.zeros(holes * (holes + 1)), Budget.start(time_limit=seconds)) is None
        assert constraints.contradictory == is_proved


def test_local_search_finds_what_clause_learning_has_not_yet(monkeypatch):
    monkeypatch.setattr(satisfiability, "_SLICES_BEFORE_FLIPPING", 0)
    generator, count = np.random.default_rng(0), 600
    clauses = 2 * np.argsort(generator.random((2400, count)))[:, :3] + generator.integers(2, size=(2400, 3))
    solver = satisfiability.Satisfier(count, 3 * np.arange(len(clauses) + 1), clauses.ravel())
    solver.prefer(2 * np.arange(count))
    for _ in range(10):  # each call does one slice
        if (values := finish(solver.search(), Budget.start(time_limit=0), is_eager=True)) is not None:
            break
    assert (values[clauses // 2] == clauses % 2).any(axis=1).all()
    assert solver._slices > 0
