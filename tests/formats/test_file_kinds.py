"""A file is read as what it is, or refused by name; and what we write, other programs can read."""

import io
import json
import re
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.models import DiscreteMarkovNetwork
from pgmpy.readwrite import UAIReader

import clampz as cz
from clampz.cli.main import main

pytestmark = pytest.mark.filterwarnings("error::clampz.errors.InputWarning")
UPPER = np.triu(np.random.default_rng(0).normal(size=(5, 5)).round(3), 1)
FRAME = pd.DataFrame(UPPER + UPPER.T, list("uvwxy"), list("uvwxy"))
PLAIN = FRAME.to_csv(index=False, header=False)


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="file.txt", evidence=None, **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        if evidence is not None:
            (tmp_path / "evidence").write_text(evidence)
        return cz.read(tmp_path / name, evidence and tmp_path / "evidence", **options)

    return read_text


def scores(model):
    sizes = model.cardinalities.tolist()
    return model.log_weight(np.indices(sizes).reshape(len(sizes), -1).T)


def matrix_of(model):
    matrix = np.diag(model.fields)
    np.add.at(matrix, tuple(np.sort(model.edges).T), model.couplings)
    return matrix


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (PLAIN, range(5)),
        (PLAIN.replace(",", " "), range(5)),
        (PLAIN.replace(",", ";").replace(".", ","), range(5)),
        (PLAIN.replace("\n", ",\r\n"), range(5)),
        ("Couplings of run 7\n5\n" + PLAIN.replace(",", "\t"), range(5)),
        (pd.DataFrame(UPPER).to_csv(), range(5)),
        (pd.DataFrame(UPPER.T).to_csv(index=False), range(5)),
        (FRAME.to_csv(), "uvwxy"),
        (FRAME[::-1].to_csv(index_label="node"), "uvwxy"),
        (FRAME.to_csv(index=False), "uvwxy"),
        (FRAME.to_csv(header=False), "uvwxy"),
        (FRAME.to_csv(sep=" ", index_label=False, quoting=2), "uvwxy"),
        (FRAME.to_string(), "uvwxy"),
        (FRAME.where(UPPER != 0).to_csv(), "uvwxy"),
        (FRAME.where(UPPER.T != 0).to_csv(), "uvwxy"),
        (FRAME.where(FRAME != 0).to_csv(na_rep="NA"), "uvwxy"),
    ],
)
def test_a_square_table_is_a_matrix(read, text, labels):
    model = read(text, "a.csv", weights="score")
    assert list(model.labels) == list(labels)
    np.testing.assert_allclose(matrix_of(model), UPPER)


def test_format_settles_a_doubt(read):
    text = "0 1 2\n1 0 3\n2 3 0"
    with pytest.raises(cz.InputError, match="--format matrix"):
        read(text, weights="score")
    assert read(text, weights="score", format="matrix").couplings.tolist() == [1, 2, 3]
    assert read(text, weights="score", format="edges").couplings.tolist() == [2, 3, 0]
    timed = "1 2 0.5 99\n2 3 1 98\n3 4 1 97\n4 1 1 96"
    assert read(timed, weights="score").labels == (1, 2, 3, 4)


@pytest.mark.parametrize("name", ["file", "a.csv", "a.net"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN.replace("0.0,", "0.0,1", 1).replace("1-", "1"), "neither symmetric nor triangular"),
        ("0 1 1 0\n0 0 1 1\n1 0 0 1\n1 1 0 0", "neither symmetric nor triangular"),
        (PLAIN.partition("\n")[2], "matrix, but is not square"),
        ("0\n1 0\n1 2 0\n1 2 3 0\n1 2 3 4 0", "matrix, but is not square"),
        (FRAME.assign(total=FRAME.sum()).to_csv(), "matrix, but is not square"),
        (FRAME.to_csv().replace("u,0.0", "u,#REF!"), "matrix, but is not square"),
        (
            FRAME.round().astype(int).add_prefix("n").rename("n{}".format)[:4].to_csv(),
            "matrix, but is not square",
        ),
        (PLAIN * 40, "matrix, but is not square"),
        ("c a graph\np edge 3 2\ne 1 2\ne 2 3", "DIMACS"),
        ("p sp 3 2\na 1 2 7\na 2 3 1", "DIMACS"),
        ("1 2 0\n-1 3 0", "DIMACS"),
        ("p cnf 3 2\n1 2 0\n-1 3 0", "cnf format says"),
        ("c soft\n4 1 2 0\nh -1 3 0\n", "MaxSAT"),
        ("*Vertices 2\n1 a\n2 b\n*Edges\n1 2 1", "Pajek"),
        ("graph [\n node [ id 1 ]\n]", "GML"),
        ("* #variable= 2 #constraint= 1\n+1 x1 +1 x2 >= 1;", "OPB"),
        ('<?xml version="1.0"?>\n<graphml>', "GraphML"),
        ('{"linear": [1, 2, 3]}', "JSON"),
        (b"\x89HDF\r\n", "HDF5"),
        ("2\n1 2 1\n2 3 1", "declares 2 variables"),
        ("-3 2\n1 2 1\n2 3 1", "line 1"),
    ],
)
def test_what_is_no_edge_list_is_named(read, text, cause, name):
    with pytest.raises(cz.InputError, match=cause):
        read(text, name, weights="score")


def test_a_lone_count_declares_the_variables(read):
    assert read("4\n0 1 0.5\n1 2 1", weights="score").labels == range(4)
    assert read("4\n1 2 0.5\n2 3 1", weights="score").labels == range(1, 5)


def test_double_pairs_gives_the_quadratic_form(read):
    model = read("3 3\n1 1 2\n1 2 -3\n2 3 0.5", weights="score", states="binary", double_pairs=True)
    bits, form = np.indices((2,) * 3).reshape(3, -1).T, np.array([[2, -3, 0], [-3, 0, 0.5], [0, 0.5, 0]])
    np.testing.assert_allclose(scores(model), ((bits @ form) * bits).sum(axis=1), atol=1e-12)


UAI = "c made by hand\nMARKOV\n3\nc sizes\n2 2 2\n1\n2 0 1\n4 1 2 3 4\nc end"


@pytest.mark.parametrize(
    "evidence",
    [
        "2\n1 0 1\n0",
        "2\n1\n0 1\n0",
        "3\n1 0 1\n1 1 0\n1 2 0",
        "4\n0\n2 0 1 1 0\n0\n0",
        "sample,variable,state\n1,0,1\n2,1,1",
    ],
)
def test_several_samples_of_evidence_are_refused(read, evidence):
    with pytest.raises(cz.InputError, match="samples"):
        read(UAI, evidence=evidence)


@pytest.mark.parametrize("evidence", ["2 1 0 2 0", "2\n1 0\n2 0", "c seen\n1\n2 1 0 2 0"])
def test_comments_as_in_dimacs(read, evidence):
    assert read(UAI, evidence=evidence).evidence.tolist() == [-1, 0, 0]


@pytest.mark.parametrize("other", ["Ash", "ash.", "ash\u200b"])
def test_labels_that_look_alike_are_pointed_out(tmp_path, capsys, other):
    (tmp_path / "a.csv").write_text(f"ash,elm,1\n{other},oak,1", "utf-8")
    assert main(["convert", str(tmp_path / "a.csv"), str(tmp_path / "b.npz"), "--weights", "score"]) == 0
    assert re.fullmatch(r"clampz: warning: .*differ only in case.*'ash' and .*\n", capsys.readouterr().err)
    assert len(cz.read(tmp_path / "b.npz").labels) == 4


def test_an_encoding_is_named_and_used(read):
    content = "Åre,Öre,1".encode("cp1252")
    with pytest.raises(cz.InputError, match="--encoding"):
        read(content, weights="score")
    assert read(content, weights="score", encoding="cp1252").labels == ("Åre", "Öre")


def test_matrices_of_other_number_types(read):
    stream = io.BytesIO()
    scipy.io.mmwrite(stream, np.array([[0, 3], [3, 0]], np.uint64))
    assert b"unsigned-integer" in stream.getvalue()
    assert read(stream.getvalue(), weights="score").couplings.tolist() == [3]
    factor = np.random.default_rng(0).normal(size=(30, 30)).astype(np.float32)
    matrix = factor * factor[0] @ factor.T
    assert (matrix != matrix.T).any()
    model = cz.interop.from_matrix(matrix, weights="score")
    np.testing.assert_allclose(matrix_of(model), np.triu(matrix), atol=1e-4)


def test_networkx_weights_as_text_are_not_dropped():
    assert cz.interop.from_networkx(nx.Graph([(0, 1, {"weight": "0.5"})]), weights="score").couplings == [0.5]
    for edges in ([(0, 1, {"Weight": "0.5"})], [(0, 1, {"weight": 2}), (1, 2, {"value": "0,5"})]):
        with pytest.raises(cz.InputError, match="attribute"):
            cz.interop.from_networkx(nx.Graph(edges), weights="score")


@pytest.mark.parametrize("form", ["to_factor_graph", "to_junction_tree"])
def test_pgmpy_s_own_conversions(form):
    network, generator = (
        DiscreteMarkovNetwork(list(zip("abcd", "bcda", strict=True))),
        np.random.default_rng(0),
    )
    network.add_factors(*(DiscreteFactor(edge, [2, 2], generator.random(4)) for edge in network.edges))
    model = cz.interop.from_pgmpy(getattr(network, form)())
    assert sorted(model.labels) == list("abcd")
    assert np.exp(scores(model)).sum() == pytest.approx(network.get_partition_function())


def test_graphml_and_gml_hold_our_graphs(tmp_path):
    model = cz.IsingModel([0.1, 0, -2], [(0, 1), (1, 2)], [0.5, -1], offset=3, labels="abc")
    for write, read in ((nx.write_graphml, nx.read_graphml), (nx.write_gml, nx.read_gml)):
        write(cz.interop.to_networkx(model), tmp_path / "graph")
        np.testing.assert_allclose(scores(cz.interop.from_networkx(read(tmp_path / "graph"))), scores(model))


def test_pgmpy_reads_our_uai_file(tmp_path):
    table = np.array([[1e-7, 2], [3e20, 0.5]])
    cz.write(cz.FactorGraph([2, 2], [((0, 1), np.log(table))], labels="ab"), tmp_path / "a.uai")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (factor,) = UAIReader(str(tmp_path / "a.uai")).get_model().factors
    np.testing.assert_allclose(factor.values, table)


def test_a_file_of_logs_is_finite_and_still_forbids(tmp_path):
    model = cz.FactorGraph([2, 2], [((0, 1), [-np.inf, -5000, -4000, -np.inf]), ((0,), [3000, 0])])
    cz.write(model, tmp_path / "a.LG")
    assert scores(cz.read(tmp_path / "a.LG")).tolist() == scores(model).tolist()
    body, note = (tmp_path / "a.LG").read_text().split("# clampz: ")
    (tmp_path / "b.LG").write_text(body)
    seen = scores(cz.read(tmp_path / "b.LG"))
    assert np.isfinite([*seen, json.loads(note)["forbidden"]]).all()
    assert max(seen[0], seen[3]) < min(seen[1], seen[2]) - 745


def test_matrix_market_lines_are_short(tmp_path):
    model = cz.IsingModel(np.ones(300), [], [], labels=[f"the  spin {at}, +%" for at in range(300)])
    cz.write(model, tmp_path / "a.mtx")
    assert max(map(len, (tmp_path / "a.mtx").read_text().splitlines())) < 1024
    assert cz.read(tmp_path / "a.mtx").labels == model.labels
    assert scipy.io.mmread(tmp_path / "a.mtx").shape == (300, 300)
