"""Each engine of `most_probable` on its own, and the whole, against enumeration."""

import itertools
import json
import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from oracles import enumerate_model, random_factor_graph, random_ising
from portfolios import only

import clampz as cz
from clampz.cli.main import main
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.core.slices import finish
from clampz.models import PairwiseModel
from clampz.optimisation.branch_and_bound import BranchAndBound, Relaxation
from clampz.optimisation.cuts import MinimumCut
from clampz.optimisation.cycles import CyclePacking
from clampz.optimisation.elimination import MaxElimination
from clampz.optimisation.expansion import Expansion
from clampz.optimisation.heuristics import Greedy
from clampz.optimisation.messages import SharedMessages
from clampz.optimisation.neighbourhoods import NeighbourhoodSearch
from clampz.optimisation.semidefinite import SemidefiniteBound
from clampz.optimisation.shrinking import dead_ends, shrink
from clampz.planning.remainders import SharedSearch
from clampz.planning.scheduler import Scheduler, solved
from clampz.planning.subproblems import Subproblem
from clampz.simplify.normalisation import normalise
from clampz.simplify.problem import Problem
from clampz.simplify.satisfying import Satisfying


def frustrated(seed):
    """Dense tables that messages alone seldom solve: with ties, zeros or huge costs, by turns."""
    generator = np.random.default_rng(seed)
    sizes, factors = generator.integers(2, 4, 8), []
    for _ in range(24):
        scope = generator.permutation(8)[: generator.choice([1, 2, 2, 2, 3])]
        table = generator.normal(size=sizes[scope])
        table = np.round(table) if seed % 2 else table
        hard = generator.random(table.shape) < 0.08 * (seed % 3 > 0)
        factors.append((scope, np.where(hard, -np.inf if seed % 3 == 1 else -1e15, table)))
    return cz.FactorGraph(sizes, factors)


def ten_spins(seed):
    return random_ising(seed, 10, 1)


def shared(seed):
    generator, edges = np.random.default_rng(seed), np.array(list(itertools.combinations(range(6), 2)))
    unaries, weights = generator.normal(size=(6, 4)), generator.uniform(-2 * (seed % 2), 2, len(edges))
    if seed % 3:
        return PairwiseModel.truncated(unaries, edges, weights, cap=2, power=seed % 3)
    table = np.where(generator.random((4, 4)) < 0.2 * (1 - np.eye(4)), -np.inf, generator.normal(size=(4, 4)))
    return PairwiseModel(unaries, edges, table, weights)


def simple_models(family, count):
    for seed in range(count):
        model = family(seed) if family is shared else normalise(family(seed)).model
        if len(model.cardinalities):
            yield model, enumerate_model(model)


def steps_of(model, *engines):
    query, budget = Query(portfolio=only(*engines), task="max"), Budget.start(threads=1)
    root = Subproblem(Problem(model), query, budget)
    return root.ledger, Scheduler([root], budget).run()


def best_by(model, *engines, **options):
    query = Query(portfolio=only(*engines), task="max", **options)
    return solved(Problem(model), query, Budget.start(threads=1))


def slack(score):
    return 1e-11 * max(1, abs(score)) if score > -math.inf else 0


@pytest.mark.parametrize(
    ("family", "engines", "always_proves"),
    [
        (frustrated, (Relaxation,), False),
        (frustrated, (Relaxation, BranchAndBound), True),
        (frustrated, (Relaxation, Satisfying, BranchAndBound), True),
        (random_factor_graph, (Relaxation, BranchAndBound), True),
        (ten_spins, (MinimumCut,), False),
        (ten_spins, (SemidefiniteBound,), False),
        (ten_spins, (CyclePacking,), False),
        (ten_spins, (Relaxation, BranchAndBound), True),
        (shared, (SharedMessages, Expansion), False),
    ],
)
def test_every_bound_and_every_removed_state_holds_at_every_step(family, engines, always_proves):
    tightened = 0
    for model, truth in simple_models(family, 60):
        (ledger, steps), best = steps_of(model, Greedy, *engines), truth.scores.max()
        firsts = np.cumsum(model.cardinalities) - model.cardinalities
        for _ in itertools.chain(steps, [None]):
            assert ledger.upper >= best - slack(best)
            if ledger.assignment is not None:
                assert ledger.score == pytest.approx(model.log_weight(ledger.assignment), 1e-12, 1e-12)
            if ledger.score < best - slack(best):
                assert not ledger.is_exact(False)
                optima = firsts + truth.states[truth.scores == best]
                assert ledger.candidates is None or ledger.candidates[optima].all()
        assert ledger.is_exact(False) or not always_proves
        tightened += ledger.upper < ledger.bounds_by["greedy"][1]
    assert tightened > 20


@pytest.mark.parametrize("family", [frustrated, random_factor_graph])
def test_shrinking_keeps_an_optimum_and_the_differences_between_scores(family):
    removed = 0
    for seed, (model, truth) in enumerate(simple_models(family, 60)):
        guide, best = np.random.default_rng(seed).integers(model.cardinalities), truth.scores.max()
        firsts = np.cumsum(model.cardinalities) - model.cardinalities
        dead = dead_ends(model.tables, guide)
        moved = np.where(dead[firsts + truth.states], guide, truth.states)
        assert (model.log_weight(moved) >= truth.scores * (1 + 1e-12 * -np.sign(truth.scores)) - 1e-12).all()
        removed += dead.sum()
        remainder = finish(shrink(model, np.ones(len(dead), bool), guide), Budget.start())
        if remainder.impossible:
            assert best == -np.inf
            continue
        rest = enumerate_model(remainder.model)
        for row in np.argsort(-rest.scores)[:3]:
            if rest.scores[row] > -np.inf:
                loss = rest.scores.max() - rest.scores[row]
                lifted = model.log_weight(remainder.lift_states(rest.states[row]))
                assert lifted == pytest.approx(best - loss, 1e-11, 1e-9)
    assert removed > 10


def test_shared_tables_narrow_to_the_states_in_play():
    for seed, (model, truth) in enumerate(simple_models(shared, 12)):
        allowed = np.random.default_rng(seed).random((6, 4)) < 0.6
        allowed[:, 1] = True
        remainder = finish(shrink(model, allowed.ravel(), np.ones(6, int)), Budget.start())
        rest = enumerate_model(remainder.model)
        states = remainder.lift_states(rest.states[rest.scores.argmax()])
        best = truth.scores[allowed[np.arange(6), truth.states].all(axis=1)].max()
        assert model.log_weight(states) == pytest.approx(best)


def test_patches_lead_to_an_optimum():
    for model, truth in simple_models(ten_spins, 10):
        ledger, steps = steps_of(model, Greedy, Relaxation, NeighbourhoodSearch)
        best = truth.scores.max()
        assert any(ledger.score > best - slack(best) for _ in itertools.chain(steps, [None]))


@pytest.mark.parametrize("steps", [7, 100_000])
def test_a_cut_meets_elimination_by_either_kind_of_flow(steps, monkeypatch):
    monkeypatch.setattr("clampz.optimisation.flow._STEPS_IN_A_SLICE", steps)
    monkeypatch.setattr("clampz.optimisation.flow._STEPS_FOR_AN_ARC", 1)
    for seed in range(20):
        generator, edges = np.random.default_rng(seed), cz.lattice((30, 7))
        fields = generator.normal(size=210) * (generator.random(210) < 0.05 * (1 + seed))
        model = normalise(
            cz.IsingModel(np.round(3 * fields, seed % 3), edges, 1 + generator.integers(3, size=len(edges)))
        ).model
        cut, exact = (best_by(model, engine) for engine in (MinimumCut, MaxElimination))
        assert cut.exact
        assert cut.lower == pytest.approx(exact.lower, 1e-12)


def test_no_expansion_improves_on_what_the_moves_end_at():
    for seed in range(1, 60, 6):
        generator, edges = np.random.default_rng(seed), cz.lattice((3, 3))
        model = PairwiseModel.truncated(generator.normal(size=(9, 5)), edges, generator.random(12), cap=2)
        states = best_by(model, Greedy, Expansion).assignment
        masks = np.array(list(itertools.product([False, True], repeat=9)))
        for state in range(5):
            assert model.log_weight(np.where(masks, state, states)).max() <= model.log_weight(states) + 1e-12


def test_the_semidefinite_bound_meets_the_known_value():
    ring = [(i, (i + 1) % 5) for i in range(5)]
    value = 5 * math.cos(math.pi / 5)
    model = normalise(cz.IsingModel(np.zeros(5), ring, np.full(5, -1.1))).model
    assert best_by(model, Greedy, SemidefiniteBound).upper == pytest.approx(1.1 * value, 2e-3)


def exact_score(model, states):
    return sum(Fraction(table[tuple(states[list(scope)])]) for scope, table in model.factors)


@pytest.mark.parametrize("max_width", [None, 1])
def test_a_constant_a_unit_or_a_pin_does_not_change_the_assignment(max_width):
    for seed in range(24):
        generator = np.random.default_rng(seed)
        plain = frustrated(6 * seed) if seed % 2 else random_ising(seed, 9, 1, attractive=seed % 4 == 0)
        free = int(np.flatnonzero(plain.evidence < 0)[-1])
        truth = enumerate_model(plain.clamp({free: 0}))
        unit, pin = 10.0 ** generator.integers(-24, 19), 10.0 ** generator.integers(6, 19)
        if seed % 2:
            extra = [
                ((free,), pin * (np.arange(plain.cardinalities[free]) == 0)),
                ((), 1e18),
                ((0, 1), np.full(plain.cardinalities[:2], -pin)),
            ]
            model = cz.FactorGraph(plain.cardinalities, [*plain.factors, *extra])
        else:
            fields = np.where(np.arange(9) == free, -pin, plain.fields)
            model = cz.IsingModel(fields, plain.edges, plain.couplings, offset=1e18)
            model = model.clamp({0: 1}) if plain.evidence[0] == 1 else model
        model = model.scaled(unit)
        best = cz.most_probable(model, max_width=max_width)
        assert best.exact, seed
        assert plain.log_weight(best.assignment) == pytest.approx(truth.scores.max(), abs=1e-9), seed
        assert best.score == best.upper == float(exact_score(model, best.assignment))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_huge_weight_on_a_shared_table_does_not_round_the_rest_away(sign, monkeypatch):
    monkeypatch.setattr("clampz.simplify.shared.MANY_ENTRIES", 0)
    for seed in range(5):
        generator, edges = np.random.default_rng(seed), cz.lattice((2, 3))
        unaries, weights, table = generator.normal(size=(6, 3)), generator.random(7), 1 + np.eye(3)
        hard, soft = (PairwiseModel(unaries, edges, table, [sign * w, *weights[1:]]) for w in (1e18, 100))
        best = cz.most_probable(hard, max_width=0)
        assert soft.log_weight(best.assignment) == pytest.approx(enumerate_model(soft).scores.max())


def test_huge_weights_in_conflict_do_not_round_the_rest_away():
    model = cz.IsingModel([0.3, -0.2, 0.4], [(0, 1), (1, 2), (0, 2)], [-1e18] * 3)
    best = cz.most_probable(model)
    assert (best.assignment.tolist(), best.exact) == ([1, 0, 1], True)
    hurried = cz.most_probable(model, time_limit=0)
    assert not hurried.exact
    assert hurried.upper >= max(
        exact_score(model, np.array(row)) for row in itertools.product((0, 1), repeat=3)
    )


def test_the_optima_are_counted():
    for seed in range(1, 40, 2):
        model = frustrated(seed) if seed % 3 < 2 else random_ising(seed, 8, 1)
        if isinstance(model, cz.IsingModel):
            model = cz.IsingModel(np.zeros(8), model.edges, 0.1 * np.sign(model.couplings))
        scores = enumerate_model(model).scores
        expected = np.count_nonzero(scores > scores.max() - 1e-9)
        assert cz.most_probable(model, count_optima=True).optima == expected
    free = cz.most_probable(cz.IsingModel(np.zeros(2000), [], []), count_optima=True)
    assert (free.optima, free.log_optima) == (math.inf, pytest.approx(2000 * math.log(2)))
    assert cz.most_probable(frustrated(0), count_optima=True, max_width=1).optima is None


def test_the_command_line_counts_the_cuts_of_a_ring(tmp_path, capsys):
    (path := tmp_path / "ring.csv").write_text("a,b,1\nb,c,1\nc,d,1\nd,e,1\ne,a,1\n")
    assert main(["map", str(path), "--weights", "cut", "--count-optima", "--gap", "0", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["score"], result["optima"]) == (4, 10)


def test_a_start_is_kept_unless_it_is_beaten_and_is_checked():
    model = frustrated(24).clamp({2: 1})
    best = cz.most_probable(model)
    for start in (best, best.assignment.tolist()):
        assert cz.most_probable(model, start=start, time_limit=0, max_width=0).score == best.score
    assert cz.most_probable(model, time_limit=0, max_width=0).score < best.score
    for wrong in ([0] * 7, [9] * 8, [0.5] * 8, "start"):
        with pytest.raises(cz.InputError, match="start"):
            cz.most_probable(model, start=wrong)


def test_branches_on_an_executor_cover_every_assignment():
    with ThreadPoolExecutor(4) as executor:
        for model, truth in [*simple_models(frustrated, 9), *simple_models(ten_spins, 6)]:
            answer = best_by(model, Greedy, Relaxation, SharedSearch, BranchAndBound, executor=executor)
            assert answer.exact
            assert answer.lower == pytest.approx(truth.scores.max(), 1e-11, 1e-11)


def test_parts_are_solved_one_by_one():
    parts = [random_ising(seed, 10, 1) for seed in (1, 2, 3)]
    parts = [cz.IsingModel(part.fields, part.edges, part.couplings) for part in parts]
    whole = cz.IsingModel(
        np.concatenate([part.fields for part in parts]),
        np.concatenate([part.edges + 10 * index for index, part in enumerate(parts)]),
        np.concatenate([part.couplings for part in parts]),
    )
    best = cz.most_probable(whole, max_width=1)
    assert best.exact
    assert best.score == pytest.approx(sum(enumerate_model(part).scores.max() for part in parts))


@pytest.mark.parametrize("size", [2, 3])
def test_a_huge_penalty_in_every_table_hides_no_ordinary_weight(size):
    for seed in range(8):
        tables = np.random.default_rng(seed).normal(size=(7, size, size))
        tables[:, 0, 0] = -1e30
        model = cz.FactorGraph([size] * 6, zip(cz.lattice((2, 3)), tables, strict=True))
        best = cz.most_probable(model, count_optima=True)
        assert (best.exact, best.optima) == (True, 1)
        assert best.score == pytest.approx(enumerate_model(model).scores.max(), abs=1e-12)
