"""Write then read gives the same model; and damage to a file gives a model or our own error."""

import contextlib
import os
import random
import stat

import numpy as np
import pytest
import scipy.io
from oracles import enumerate_model, random_factor_graph, random_ising

import clampz as cz

TABLES = [".uai", ".LG", ".fg", ".npz"]
PAIRS = [".csv", ".tsv", ".txt", ".qubo", ".coo", ".mtx"]
LABELS = [
    None,
    ["=1+1", "[red]", "$x$", "#tag", 'a "b", c', "Zoë", "007", "NA", "a;-b", "weight"],
    [5, 3, "3", (0, 1), "", " a", "\x1b[31m", "two\nlines", "vartype=BINARY", 2.5],
    list(range(3, 33, 3)),
    list(map(str, range(10))),
]


def named_ising(seed):
    model, labels = random_ising(seed, scale=2), LABELS[seed % len(LABELS)]
    build = cz.IsingModel.from_products if seed % 3 else cz.IsingModel
    names = labels and labels[: len(model.fields)]
    return build(model.fields, model.edges, model.couplings, offset=model.offset * (seed % 2), labels=names)


def assert_round_trip(model, path):
    cz.write(model, path)
    again = cz.read(path)
    assert list(again.labels) == list(model.labels)
    np.testing.assert_allclose(enumerate_model(again).scores, enumerate_model(model).scores, atol=1e-10)
    return again


@pytest.mark.parametrize("suffix", [*TABLES, *PAIRS, ".uai.gz", ".csv.xz", ".npz.bz2"])
def test_ising_models_round_trip(tmp_path, suffix):
    for seed in range(30):
        model = named_ising(seed)
        again = assert_round_trip(model, tmp_path / f"a{suffix}")
        if isinstance(again, cz.IsingModel):
            assert again.state_names == model.state_names


@pytest.mark.parametrize("suffix", TABLES)
def test_factor_graphs_round_trip_with_evidence(tmp_path, suffix):
    for seed in range(40):
        model = random_factor_graph(seed, count=seed % 5 + 1).scaled(0.3)
        assert_round_trip(model, tmp_path / f"a{suffix}")
    assert_round_trip(random_ising(1, 4, 1).clamp({2: 0}), tmp_path / f"a{suffix}")
    named = cz.FactorGraph([2, 3], [], labels="ab", state_names=[["no", "yes"], "xyz"])
    assert assert_round_trip(named, tmp_path / f"a{suffix}").state_names == named.state_names


@pytest.mark.parametrize("suffix", PAIRS)
def test_binary_pairwise_tables_become_pairs(tmp_path, suffix):
    generator = np.random.default_rng(0)
    scopes = [(2, 0), (0, 2), (1,), (), (1, 2)]
    factors = [(scope, generator.normal(size=[2] * len(scope))) for scope in scopes]
    assert_round_trip(cz.FactorGraph([2] * 4, factors), tmp_path / f"a{suffix}")


@pytest.mark.parametrize(
    ("model", "suffix", "cause"),
    [
        (cz.FactorGraph([3], []), ".csv", "exactly two states"),
        (cz.FactorGraph([2] * 3, [((0, 1, 2), np.zeros(8))]), ".qubo", "more than two variables"),
        (cz.FactorGraph([2], [((0,), [0, -np.inf])]), ".mtx", "forbidden state"),
        (cz.FactorGraph([2], [((0,), [1, -1e30])]), ".mtx", "rounding the others away"),
        (cz.IsingModel([1], [], []).clamp({0: 1}), ".coo", "evidence"),
        (cz.IsingModel([800], [], []), ".uai", "a .LG or .npz file holds logs"),
        (cz.IsingModel([1], [], [], labels=[frozenset()]), ".npz", "cannot be saved"),
        (cz.IsingModel([1], [], []), ".mat", "end the name in"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, model, suffix, cause):
    path = tmp_path / f"a{suffix}"
    path.write_text("old")
    with pytest.raises(cz.InputError, match=cause):
        cz.write(model, path)
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", [path.name])


def test_writing_keeps_a_link_and_the_permissions(tmp_path):
    (tmp_path / "real.uai").touch(0o600)
    (tmp_path / "link.uai").symlink_to("real.uai")
    cz.write(cz.IsingModel([0], [], []), tmp_path / "link.uai")
    assert (tmp_path / "real.uai").read_text() == "MARKOV\n1\n2\n1\n1 0\n2 1.0 1.0\n"
    assert stat.S_IMODE((tmp_path / "real.uai").stat().st_mode) == 0o600


def test_other_libraries_read_what_we_write(tmp_path):
    from dimod.serialization import coo

    model = cz.IsingModel(
        [1e-7, 0, -2], [(0, 1), (1, 0), (2, 1)], [0.5, 1, 3e-9], labels=["vartype=x", "b", "c"]
    )
    truth = enumerate_model(model)
    spins = 2 * truth.states - 1
    cz.write(model, tmp_path / "a.coo")
    energies = coo.loads((tmp_path / "a.coo").read_text()).energies((spins, [0, 1, 2]))
    np.testing.assert_allclose(-energies, truth.scores, rtol=1e-14)
    cz.write(model, tmp_path / "a.mtx")
    matrix = scipy.io.mmread(tmp_path / "a.mtx").toarray()
    scores = (spins @ np.triu(matrix, 1) * spins).sum(axis=1) + spins @ np.diag(matrix)
    np.testing.assert_allclose(scores, truth.scores, rtol=1e-14)


def damaged(content, generator):
    pieces = [
        b"-1",
        b"nan",
        b"1e999",
        b"9" * 30,
        b"0",
        b'"',
        b",",
        b";",
        b"\n",
        b"#",
        b"\x00",
        b"\xff",
        b" ",
        b"[]",
    ]
    pieces += [b"null", b"0.5", "²".encode(), b"{}", b"-"]
    for _ in range(generator.randint(1, 3)):
        begin = generator.randrange(len(content) + 1)
        end = begin + generator.choice([0, 1, 1, 1, 2, 8, 40, len(content)])
        content = content[:begin] + generator.choice([b"", *pieces]) + content[end:]
    return content


@pytest.mark.parametrize("suffix", [*TABLES, *PAIRS, ".evid", ".uai.gz"])
def test_damaged_files_give_a_model_or_our_error(tmp_path, suffix):
    generator, path, refused = random.Random(suffix), tmp_path / f"a{suffix}", 0
    model = cz.IsingModel([0.5, 0, -1], [(0, 1), (1, 2)], [1, -2], offset=1, labels="abc")
    cz.write(model, tmp_path / "whole.uai")
    if suffix != ".evid":
        cz.write(model, path)
    originals = [b"2 0 1 2 0", b"label,state\na,1\nc,0"] if suffix == ".evid" else [path.read_bytes()]
    for _ in range(300):
        path.write_bytes(damaged(generator.choice(originals), generator))
        refused += 1
        with contextlib.suppress(cz.InputError):
            read = cz.read(tmp_path / "whole.uai", path) if suffix == ".evid" else cz.read(path)
            assert not np.isnan(read.tables.values).any()
            refused -= 1
    assert refused > 50
