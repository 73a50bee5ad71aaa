import numpy as np
import pytest
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising

import clampz as cz
from clampz.core.answer import Answer
from clampz.simplify.reduction import simplify


def flat(model, truth):
    marginals = truth.marginals[np.arange(truth.marginals.shape[1]) < model.cardinalities[:, None]]
    unary = [marginals] if isinstance(model, cz.IsingModel) else []
    tables = truth.factor_marginals[: model.tables.factor_count]
    return marginals, np.concatenate([np.zeros(0), *unary, *map(np.ravel, tables)])


@pytest.mark.parametrize("track_factors", [False, True])
@pytest.mark.parametrize("make", [random_ising, random_factor_graph])
def test_simplifying_changes_neither_z_nor_marginals(make, track_factors):
    for seed in range(150):
        model = make(seed)
        truth, reduction = enumerate_model(model), simplify(model, track_factors=track_factors)
        if reduction.impossible:
            assert truth.log_z == -np.inf
            continue
        reduced = enumerate_model(reduction.model)
        assert reduced.log_z == pytest.approx(truth.log_z, rel=1e-11, abs=1e-11)
        np.testing.assert_allclose(
            model.log_weight(reduction.lift_states(reduced.states)), reduced.scores, atol=1e-9
        )
        if truth.log_z > -np.inf:
            marginals, tables = flat(reduction.model, reduced)
            lifted = reduction.lift(Answer(log_z=0, marginals=marginals, factor_marginals=tables))
            np.testing.assert_allclose(lifted.marginals, flat(model, truth)[0], atol=1e-9)
            if track_factors:
                np.testing.assert_allclose(lifted.factor_marginals, flat(model, truth)[1], atol=1e-9)


def test_a_graph_that_evidence_makes_binary_and_positive_becomes_spins():
    table = np.log(np.arange(1.0, 13).reshape(2, 3, 2))
    assert isinstance(
        simplify(cz.FactorGraph([2, 3, 2], [((0, 1, 2), table)]).clamp({1: 2})).model, cz.IsingModel
    )


def test_a_huge_penalty_does_not_erase_the_other_entries():
    model = cz.FactorGraph([2, 2], [((0, 1), [[0.0, 1.0], [2.0, -1e30]])])
    assert enumerate_model(simplify(model).model).log_z == pytest.approx(np.log(1 + np.e + np.e**2))


def test_binary_tables_become_spins_where_tables_would_round_no_less():
    """The tables' means cancel a few strong fields, but the many weak couplings are larger than both."""
    edges = np.c_[np.triu_indices(200, 1)]
    couplings = np.random.default_rng(0).normal(0, 0.5, len(edges))
    factors = [((spin,), [-10.0, 10.0]) for spin in range(80)]
    factors += [(edge, np.array([[j, -j], [-j, j]]) - 0.04) for edge, j in zip(edges, couplings, strict=True)]
    assert isinstance(simplify(cz.FactorGraph([2] * 200, factors)).model, cz.IsingModel)


def test_such_spins_keep_their_bounds_when_log_z_cancels_to_nothing():
    """Frustrated cliques and lone spins, with the cliques' tables lowered so that log Z is about 0."""
    pairs, table = np.c_[np.triu_indices(6, 1)], np.array([[-4.0, 4.0], [4.0, -4.0]])
    lone = np.logaddexp(-10, 10)
    shift = (
        enumerate_model(cz.FactorGraph([2] * 6, [(pair, table) for pair in pairs])).log_z + 2 * lone
    ) / 15
    clique = enumerate_model(cz.FactorGraph([2] * 6, [(pair, table - shift) for pair in pairs])).log_z
    factors = [(6 * copy + pair, table - shift) for copy in range(200) for pair in pairs]
    model = cz.FactorGraph([2] * 1600, factors + [((spin,), [-10.0, 10.0]) for spin in range(1200, 1600)])
    for limit in (0, None):
        assert_brackets(cz.solve(model, time_limit=limit), 200 * (clique + 2 * lone))
