"""`do` against the truncated product of a network's tables, also once it has been saved."""

import json

import numpy as np
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import clampz as cz
from clampz.cli.main import main

#: Rain makes the lawn wet, so only an observation of the lawn says anything of the rain.
LAWN = """variable rain { type discrete [2] { no, yes }; } variable wet { type discrete [2] { no, yes }; }
probability (rain) { table 0.8, 0.2; } probability (wet | rain) { (no) 0.9, 0.1; (yes) 0.1, 0.9; }"""


def random_network(seed):
    """The sizes, and factors in no causal order, each with its child last."""
    generator = np.random.default_rng(seed)
    sizes, order, factors = generator.integers(2, 4, 6), generator.permutation(6), []
    for at in generator.permutation(6):
        scope = [*generator.permutation(order[:at])[:3].tolist(), int(order[at])]
        factors.append((scope, generator.dirichlet(np.ones(sizes[scope[-1]]), sizes[scope[:-1]])))
    return sizes, factors


def truncated_product(sizes, factors, done, seen):
    states, joint = np.indices(sizes), np.ones(sizes)
    for scope, table in factors:
        joint *= 1 if scope[-1] in done else table[tuple(states[scope])]
    for variable, state in (done | seen).items():
        joint *= states[variable] == state
    return joint


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("suffix", ["npz", "uai", "LG", "fg"])
def test_interventions_match_enumeration_before_and_after_saving(tmp_path, seed, suffix):
    def saved(model):
        cz.write(model, tmp_path / f"model.{suffix}")
        return cz.read(tmp_path / f"model.{suffix}")

    sizes, factors = random_network(seed)
    network = cz.FactorGraph(sizes, [(scope, np.log(table)) for scope, table in factors], directed=True)
    joint, rows = truncated_product(sizes, factors, {0: 1, 3: 0}, {5: 1}), np.indices(sizes).reshape(6, -1).T
    for model in (
        network.do({0: 1, 3: 0}).observe({5: 1}),
        saved(network).do({0: 0}).observe({5: 1}).do({0: 1, 3: 0}),
        saved(saved(network.observe({5: 1}).do({3: 0}))).do({0: 1}),
    ):
        assert np.exp(model.log_weight(rows)) == pytest.approx(joint.ravel())
    result = cz.solve(model)
    assert result.log_z == pytest.approx(np.log(joint.sum()))
    assert result.marginal(1)[0] == pytest.approx(joint[:, 0].sum() / joint.sum())


def test_directions_come_with_a_bayes_file_and_with_pgmpy_s_network(tmp_path):
    (tmp_path / "lawn.uai").write_text("BAYES 2 2 2 2 2 1 0 1 1 4 0.9 0.1 0.1 0.9 2 0.8 0.2")
    network = DiscreteBayesianNetwork([(1, 0)])
    network.add_cpds(TabularCPD(0, 2, [[0.9, 0.1], [0.1, 0.9]], [1], [2]), TabularCPD(1, 2, [[0.8], [0.2]]))
    for model in (cz.read(tmp_path / "lawn.uai"), cz.interop.from_pgmpy(network)):
        assert cz.solve(model.do({0: 1})).marginal(1)[1] == pytest.approx(0.2)
        assert cz.solve(model.do({1: 1})).marginal(0)[1] == pytest.approx(0.9)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lawn.bif").write_text(LAWN)
    assert main(["convert", "lawn.bif", "lawn.npz"]) == 0
    assert main(["solve", "lawn.npz", "--do", "wet=yes", "--json"]) == 0
    assert np.array(json.loads(capsys.readouterr().out)["marginals"]) == pytest.approx(
        np.array([[0.8, 0.2], [0, 1]])
    )
    assert main(["solve", "lawn.npz", "--do", "wet=yes", "--observe", "wet=no"]) == 2
    assert "--do wet=yes: variable 'wet' (index 1) is already observed" in capsys.readouterr().err


def test_a_model_without_directions_is_refused():
    sizes, factors = random_network(0)
    logs = [(scope, np.log(table)) for scope, table in factors]
    for model in (
        cz.IsingModel([0, 0], [(0, 1)], [1]),
        cz.PairwiseModel.potts(np.zeros((2, 3)), [(0, 1)], 1),
        cz.FactorGraph(sizes, logs),
        cz.FactorGraph(sizes, logs, directed=True).scaled(2),
    ):
        with pytest.raises(cz.InputError, match="no directions"):
            model.do({0: 1})


@pytest.mark.parametrize(
    ("scopes", "cause"),
    [
        ([[0, 1], [1, 0]], "own ancestor"),
        ([[1], [0, 1]], "one table for each"),
        ([[0]], "one table for each"),
    ],
)
def test_false_directions_are_refused(scopes, cause):
    with pytest.raises(cz.InputError, match=cause):
        cz.FactorGraph([2, 2], [(scope, np.zeros([2] * len(scope))) for scope in scopes], directed=True)
