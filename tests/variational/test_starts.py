"""A start may come from any result. It is refused, or it leaves the bounds true."""

import itertools

import numpy as np
import pytest
from oracles import assert_brackets, enumerate_model, random_ising

import clampz as cz

METHODS = [cz.bethe, cz.trw, cz.mean_field]


def tables(seed, sizes):
    generator = np.random.default_rng(seed)
    edges = [pair for pair in itertools.combinations(range(len(sizes)), 2) if generator.random() < 0.7]
    values = [generator.normal(0, generator.choice([1, 100]), np.take(sizes, edge)) for edge in edges]
    values = [np.where(generator.random(table.shape) < 0.1, -np.inf, table) for table in values]
    return cz.FactorGraph(sizes, zip(edges, values, strict=True))


@pytest.mark.parametrize("method", METHODS)
def test_a_start_for_another_number_of_variables_is_refused(method):
    start = cz.trw(random_ising(0, 8, 1.0), marginals=False)
    for call in method, lambda model, start: cz.clamp_and_sum(model, method=method, start=start):
        with pytest.raises(cz.InputError, match="it has 8, not 5"):
            call(random_ising(1, 5, 1.0), start=start)


@pytest.mark.parametrize("method", [*METHODS, cz.solve])
def test_a_start_from_other_edges_states_or_weights_leaves_the_bounds_true(method):
    generator = np.random.default_rng(0)

    def any_model(seed):
        return (
            tables(seed, generator.integers(2, 4, 5)) if generator.random() < 0.6 else random_ising(seed, 5)
        )

    for seed in range(40):
        start = generator.choice([*METHODS, method, cz.solve])(any_model(seed), marginals=False)
        model = any_model(seed + 100)
        options = {} if method is cz.solve else {"max_iterations": int(generator.choice([0, 1, 50]))}
        assert_brackets(method(model, start=start, **options), enumerate_model(model).log_z)


def test_restarts_in_many_waves_find_what_few_find_and_stop_on_time(clock):
    model = random_ising(2, 8, 1.0, attractive=True)
    assert cz.bethe(model, restarts=600).log_z == pytest.approx(cz.bethe(model).log_z)
    for each in model, tables(1, [3] * 5):
        assert cz.bethe(each, restarts=10**12, time_limit=0.05).stop_reason == "time"
