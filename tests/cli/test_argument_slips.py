"""Arguments that are easily taken for something else, and the files that one command hands to another."""

import tracemalloc

import numpy as np
import pytest

import clampz as cz
from clampz.cli.main import main
from clampz.errors import InputWarning


@pytest.mark.parametrize("periodic", [[True, False], (False, True), np.array([1, 0]), True])
def test_each_axis_has_its_own_periodic_flag(periodic):
    sites, (down, across) = np.arange(12).reshape(3, 4), np.broadcast_to(periodic, 2)
    expected = {frozenset(sites[[row, row - 1], column]) for row in range(1 - down, 3) for column in range(4)}
    expected |= {
        frozenset(sites[row, [column, column - 1]]) for row in range(3) for column in range(1 - across, 4)
    }
    edges = cz.lattice((3, 4), periodic)
    assert (len(edges), set(map(frozenset, edges))) == (len(expected), expected)


@pytest.mark.parametrize("periodic", [[True], [True] * 3, "no", [0, 2]])
def test_other_periodic_flags_are_refused(periodic):
    with pytest.raises(cz.InputError, match="periodic must be"):
        cz.lattice((3, 4), periodic)


def test_a_vector_of_weights_is_not_taken_for_a_list_of_states():
    network = cz.compile(cz.FactorGraph([2, 3], [([0, 1], np.zeros((2, 3)))], labels="ab"))
    for evidence in ({"a": [0, 1]}, {"a": np.array([1.0, 0.0])}, {"a": (0.2, 0.8)}, {"b": [0, 0, 1]}):
        with pytest.raises(cz.InputError, match="goes in likelihoods"):
            network.solve(evidence)
    assert np.exp(network.solve({"a": {0, 1}, "b": [0, 1]}).log_z) == pytest.approx(4)


@pytest.mark.parametrize(
    "build",
    [
        lambda table: cz.PairwiseModel(np.zeros((2, 2)), [(0, 1)], table),
        lambda table: cz.PairwiseModel.potts(list(table), [(0, 1)], 1),
        lambda table: cz.PairwiseModel.potts(np.zeros((2, 2)), [(0, 1)], table[0, 1]),
        lambda table: cz.FactorGraph([2, 2], [([0, 1], table)]),
        lambda table: cz.IsingModel(table[0], [], []),
        lambda table: cz.interop.from_matrix(table, weights="score"),
        lambda table: cz.compile(cz.IsingModel([0, 0], [], [])).batch(fields=table),
    ],
)
def test_negated_unsigned_costs_never_pass_in_silence(build):
    costs = np.array([[0, 3], [3, 0]])
    with pytest.warns(InputWarning, match="uint8, in which a minus sign wraps round"):
        build(-costs.astype(np.uint8))
    with pytest.raises(cz.InputError, match="uint16, in which a minus sign wraps round"):
        build(-costs.astype(np.uint16))


@pytest.mark.parametrize(
    "build",
    [
        lambda: cz.PairwiseModel.potts(np.broadcast_to(0.0, (300_000, 1000)), [(0, 1)], 1),
        lambda: cz.PairwiseModel(np.zeros((2, 3)), [(0, 1)], np.broadcast_to(0.0, (10**7, 3, 3))),
        lambda: cz.IsingModel(np.broadcast_to(0.0, 10**8 + 1), [], []),
        lambda: cz.FactorGraph(np.broadcast_to(1, 10**8 + 1), []),
        lambda: cz.FactorGraph([10**5] * 2, [([0, 1], np.broadcast_to(0.0, (10**5, 10**5)))]),
    ],
)
def test_a_model_past_the_limits_is_refused_before_it_is_copied(build):
    tracemalloc.start()
    try:
        with pytest.raises(cz.InputError):
            build()
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("label", ["#metoo", "%rate", "//x", "=1", "@bob", "Åre"])
def test_our_own_csv_files_read_back(tmp_path, monkeypatch, label):
    monkeypatch.chdir(tmp_path)
    model = cz.IsingModel([0.5, 0], [(0, 1)], [-1], labels=["ann", label], state_names=[["#1", "-x"]] * 2)
    cz.write(model, "model.npz")
    assert main(["map", "model.npz", "--output", "best.csv"]) == 0
    assert cz.read("model.npz", "best.csv").evidence.tolist() == [1, 0]
    assert main(["sample", "model.npz", "--count", "50", "--output", "rows.csv"]) == 0
    assert len(cz.log_likelihood(model, "rows.csv").rows) == 50


def test_a_label_that_starts_like_a_comment_needs_no_quotes(tmp_path):
    (tmp_path / "seen.csv").write_text("label,state\nann,1\n#metoo,-1\n")
    cz.write(cz.IsingModel([0, 0], [], [], labels=["ann", "#metoo"]), tmp_path / "a.npz")
    assert cz.read(tmp_path / "a.npz", tmp_path / "seen.csv").evidence.tolist() == [1, 0]
    cz.write(cz.IsingModel([0, 0, 0], [], [], labels=["ann", "#metoo", "metoo"]), tmp_path / "a.npz")
    with pytest.raises(cz.InputError, match="line 3 may be a comment"):
        cz.read(tmp_path / "a.npz", tmp_path / "seen.csv")


def test_the_encoding_holds_for_the_query_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "towns.csv").write_text("Åre,Umeå,0.5\nÅre,Åre,1\n", "cp1252")
    (tmp_path / "asked.txt").write_text("Åre\n", "cp1252")
    assert (
        main(["map", "towns.csv", "--weights", "score", "--encoding", "cp1252", "--query", "asked.txt"]) == 0
    )
    assert capsys.readouterr().out.split()[-2:] == ["Åre", "1"]
