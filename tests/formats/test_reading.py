"""Each format gives the model that its specification describes, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import math
import sys
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from oracles import enumerate_model

import clampz as cz
from clampz.formats import tokens

UAI = "MARKOV / 4 / 2 3 2 1 / 2 / 2 1 0 / 0 / 6 1 2 3 4 5 6 / 1 1e1"
FG = "1 /  / 2 / 7 3 / 2 3 / 3 / 0 1 / 1 2 / 4 4"
GSET = "4 3 / 1 2 1 / 2 3 1 / 1 3 0.5"
QUBO = "p qubo 0 9 1 1 / 0 0 -1 / 0 3 2"
BANNER = "%%MatrixMarket matrix"
SCORE = {"weights": "score"}


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.replace(" / ", "\n").encode())
        return tmp_path / name

    return save


def log_z(model):
    return enumerate_model(model).log_z


@pytest.mark.parametrize(
    ("name", "text", "options", "expected"),
    [
        ("a.uai", UAI, {}, 6.040255),
        ("a.UAI", f"\ufeff# first / {UAI} # last".replace(" / ", "\r\n"), {}, 6.040255),
        ("unnamed", f"# first / {UAI}", {}, 6.040255),
        ("a.uai", "MARKOV 1 2 1 1 0 2 1 3", {"beta": 2}, math.log(10)),
        ("a.uai", "MARKOV 1 3 1 1 0 3 1e-400 0 3e-400", {}, math.log(4) - 400 * math.log(10)),
        ("a.uai", "MARKOV 1 2 1 1 0 2 1 1e+400", {}, 400 * math.log(10)),
        ("a.LG", "MARKOV / 1 / 2 / 1 / 1 0 / 2 0 1", {}, 1.313262),
        ("a.txt", "MARKOV 1 2 1 1 0 2 -inf 1", {"format": "LG"}, 1),
        ("a.fg", FG, {}, 1.945910),
        ("a.txt", GSET, SCORE, 3.997737),
        ("a.txt", GSET, {"weights": "energy"}, 3.448236),
        ("a.txt", GSET, {"weights": "cut"}, 4.240027),
        ("a.txt", f"{GSET} / 2 2 9", {"weights": "cut"}, 4.240027),
        ("a.txt", "4 3 / 0 1 1 / 1 2 1 / 0 2 0.5", SCORE, 3.997737),
        ("a.txt", "4 3 / a b 1 / b c 1 / a c 0.5", SCORE, 3.997737),
        ("a.csv", "a,b,0.5,99 / b,a,1,99 / a,a,-1,99", SCORE, 2.675515),
        ("a.qubo", QUBO, {}, 1.626523),
        ("unnamed", f"c a note / {QUBO}", {}, 1.626523),
        ("a.coo", "# vartype=SPIN / 0 0 0.5 / 0 1 -1", {}, 1.940190),
        ("a.txt", "# vartype=BINARY / 0 0 5e-1 / 0 1 -1", {}, 1.448154),
        ("a.mtx", f"{BANNER} coordinate real symmetric / 3 3 1 / 2 1 1", SCORE, 2.513222),
        ("unnamed", f"{BANNER} coordinate pattern general / % note / 3 3 2 / 2 1 / 1 2", SCORE, 2.513222),
    ],
)
def test_worked_examples(saved, name, text, options, expected):
    assert log_z(cz.read(saved(name, text), **options)) == pytest.approx(expected, abs=1e-6)


def test_libdai_runs_its_first_variable_fastest(saved):
    model = cz.read(saved("a.fg", FG))
    assert model.labels == (3, 7)
    assert enumerate_model(model).marginals[1, 0] == pytest.approx(5 / 7)


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.coo_array])
def test_matrices_that_scipy_writes(tmp_path, layout, symmetry):
    upper = np.triu(np.random.default_rng(0).normal(size=(4, 4)), 1)
    fields = np.array([0.5, 0, -1, 2])
    scipy.io.mmwrite(tmp_path / "a.mtx", layout(upper + upper.T + np.diag(fields)), symmetry=symmetry)
    truth = enumerate_model(cz.read(tmp_path / "a.mtx", weights="energy"))
    spins = 2 * truth.states - 1
    np.testing.assert_allclose(truth.scores, -(spins @ upper * spins).sum(axis=1) - spins @ fields)


def test_rbm_in_a_matlab_file(tmp_path):
    scipy.io.savemat(
        tmp_path / "a.mat", {"vishid": [[1.0], [-2]], "visbiases": [0.5, 0], "hidbiases": [-1.0]}
    )
    assert log_z(cz.read(tmp_path / "a.mat")) == pytest.approx(2.026431, abs=1e-6)
    content = bytearray((tmp_path / "a.mat").read_bytes())
    content[content.index(b"vishid") + 8] = 0  # a type of number that does not exist
    (tmp_path / "a.mat").write_bytes(content)
    with pytest.raises(cz.InputError, match="cannot read an RBM"):
        cz.read(tmp_path / "a.mat")


@pytest.mark.parametrize(("suffix", "library"), [(".gz", gzip), (".xz", lzma), (".bz2", bz2)])
def test_compressed_files(saved, suffix, library):
    packed = library.compress(FG.replace(" / ", "\n").encode())
    assert log_z(cz.read(saved(f"a.fg{suffix}", packed))) == pytest.approx(math.log(7))
    for damaged in (packed[:-9], b"plain text"):
        with pytest.raises(cz.InputError, match=f"a.fg{suffix}: "):
            cz.read(saved(f"a.fg{suffix}", damaged))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(UAI.replace("/", "").encode())))
    assert log_z(cz.read("-")) == pytest.approx(math.log(420))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        *[("e.evid", text, 6.040255) for text in ("", "0", "1 0")],
        *[("e.evid", text, 5.480639) for text in ("1 0 1", "1 / 1 0 1", "1 1 / 0 1")],
        ("e.txt", "1 0", 6.040255),
        ("e.txt", "0 1", 5.480639),
        ("e.csv", "1 0", math.log(60)),
        ("e.csv", "Seen today / variable;state / 0;1,0", 5.480639),
        ("e.csv", ",state,label,note / 0,1,0,checked", 5.480639),
    ],
)
def test_evidence_forms(saved, name, text, expected):
    assert log_z(cz.read(saved("a.uai", UAI), saved(name, text))) == pytest.approx(expected, abs=1e-6)


def test_evidence_by_label(saved):
    model = saved("a.csv", 'ann,"Zoë, Jr",1 / 007,7,1')
    evidence = saved("e.csv", 'who,spin / "Zoe\u0308, Jr",+1 / 007,-1')
    assert cz.read(model, evidence, **SCORE).evidence.tolist() == [-1, 1, 0, -1]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("e.evid", "2 0 1", "damaged or holds several samples"),
        ("e.evid", "2 0 1 0 0", "variable 0 both 1 and 0"),
        ("e.evid", "1 9 0", "there is no variable 9"),
        ("e.txt", "1 1 / 0 1", "UAI evidence or as columns"),
        ("e.csv", "zero,1 / 1,1", "line 1: no variable has the label 'zero'"),
        ("e.csv", "0,1 / 1,7", "line 2: variable 1 has no state '7'"),
        ("e.csv", "0,1 / 0,0", "observed in two states"),
    ],
)
def test_bad_evidence(saved, name, text, cause):
    with pytest.raises(cz.InputError, match=f"{name}: .*{cause}"):
        cz.read(saved("a.uai", UAI), saved(name, text))


@pytest.mark.parametrize(
    ("name", "text", "options", "cause"),
    [
        ("a.uai", "", {}, "empty"),
        ("a.uai", "1 2 0.5", {}, "starts with MARKOV or BAYES"),
        ("a.uai", "MARKOV 1 2 1 / 1 0 / 2 1 nan", {}, "line 3: factor 0 .* nan"),
        ("a.uai", "MARKOV 1 2 1 / 1 0 / 2 1 -1e-400", {}, "line 3: factor 0 .* negative"),
        ("a.uai", "MARKOV 1 2 1 / 1 0 / 2 1 0,5", {}, "line 3: '0,5' is not a number; write decimals with"),
        ("a.uai", "MARKOV 1 2 1 / 1 0 / 2 1 1_0", {}, "line 3: '1_0' is not a number"),
        ("a.uai", "MARKOV 1 2 1 / 1 4 / 2 1 1", {}, "line 2: factor 0 names variable 4"),
        ("a.uai", "MARKOV 1 2 1 / 2 0 0 / 4 1 1 1 1", {}, "names variable 0 twice"),
        ("a.uai", "MARKOV 1 2 1 / 1 0 / 3 1 1 1", {}, "line 3: .* its length, 2, not 3"),
        ("a.uai", "MARKOV 1 2 1 / 1 0 / 2 1 1 / 5", {}, "line 4: the file goes on"),
        ("a.uai", "MARKOV / 1 2.5 0", {}, "line 2: a cardinality must be a whole number"),
        ("a.uai", UAI, SCORE, "leave out --weights"),
        ("a.fg", "2 / 1 7 2 0 / 1 7 3 0", {}, "line 3: variable 7 has 3 states here but 2 elsewhere"),
        ("a.fg", "1 / 1 7 2 1 / 2 1", {}, "line 3: entry 2 of factor 0 is outside its table"),
        ("a.fg", "1 / 1 7 2 2 / 0 1 / 0 2", {}, "listed twice"),
        ("a.fg", "1 / 1 7 2 2 / 0 1", {}, "ends before the last of the 2 entries"),
        ("a.txt", GSET, {}, "--weights"),
        ("a.txt", GSET, {"weights": "cost"}, "weights must be one of"),
        ("a.txt", "4 3 / 1 2 1", SCORE, "the number of rows after it is 1"),
        ("a.txt", "2 2 / 1 2 1 / 2 3 1", SCORE, "declares 2 variables, but its rows name 3"),
        ("a.txt", "é b 1".encode("cp1252"), SCORE, "line 1 is not UTF-8"),
        ("a.qubo", QUBO, SCORE, "its weights are energy"),
        ("a.qubo", "p qubo 0 9 1 2 / 0 0 -1 / 0 3 2", {}, "1 of the 2 couplers"),
        (
            "a.mtx",
            f"{BANNER} coordinate real general / 2 2 2 / 1 2 1 / 2 1 3",
            SCORE,
            "neither symmetric nor",
        ),
        ("a.mtx", f"{BANNER} coordinate real general / 2 3 0", SCORE, "must be square"),
        ("a.mtx", f"{BANNER} coordinate complex general / 2 2 0", SCORE, "banner of a real matrix"),
        ("a.npz", "not a zip", {}, "not a .npz file"),
        ("a.uai", "MARKOV 1000000000000", {}, "the limit is"),
        ("a.uai", "MARKOV 1 2 1000000000000", {}, "the limit is"),
        ("a.uai", "MARKOV 3 10000 10000 10000 1 3 0 1 2", {}, "the limit is"),
        ("a.fg", "1000000000000", {}, "the limit is"),
        ("a.fg", "1 / 2 0 1 30000 30000 0", {}, "the limit is"),
        ("a.txt", "1000000000000 1 / 1 2 1", SCORE, "the limit is"),
        ("a.qubo", "p qubo 0 1000000000000 1 1 / 0 0 1 / 0 1 1", {}, "the limit is"),
        ("a.mtx", f"{BANNER} coordinate real general / 1000000000000 1000000000000 0", SCORE, "the limit is"),
        ("a.mtx", f"{BANNER} coordinate real general / 2 2 1000000000000", SCORE, "the limit is"),
        ("a.mtx", f"{BANNER} array real general / 1000000 1000000 / 1", SCORE, "ends after 1 of"),
    ],
)
def test_refusals(saved, name, text, options, cause):
    with pytest.raises(cz.InputError, match=f"{name}: .*{cause}"):
        cz.read(saved(name, text), **options)


def test_small_files_that_expand_are_refused(saved, tmp_path):
    with pytest.raises(cz.InputError, match="expands past the limit of 100 MB"):
        cz.read(saved("a.uai.gz", gzip.compress(b" " * 10**6) * 1000))
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("values.npy", bytes(101 * 10**6))
    with pytest.raises(cz.InputError, match="expands past the limit of 100 MB"):
        cz.read(tmp_path / "a.npz")


def test_npz_refuses_pickles_strangers_and_later_versions(tmp_path):
    for arrays, cause in [
        ({"header": np.array([{}], object)}, "allow_pickle"),
        ({"matrix": np.eye(2)}, "did not write"),
        ({"header": np.frombuffer(b'{"clampz": 4}', np.uint8)}, "version 4"),
    ]:
        np.savez(tmp_path / "a.npz", **arrays)
        with pytest.raises(cz.InputError, match=cause):
            cz.read(tmp_path / "a.npz")


def test_compiled_path_of_large_files_reads_the_same(saved, monkeypatch):
    generator = np.random.default_rng(0)
    numbers = (generator.normal(size=400) * 10.0 ** generator.integers(-30, 30, 400)).tolist()
    words = [format(number, style) for number in numbers for style in ("", ".3f", "+.25E", "g")]
    words += [".5", "5.", "007", "-inf", "1e-300", "0"]
    monkeypatch.setattr(tokens, "_COMPILE_FROM", 0)
    monkeypatch.setattr(tokens, "_CHUNK_CHARACTERS", 100)
    model = cz.read(saved("a.LG", f"MARKOV 1 {len(words)} 1 1 0 {len(words)} " + " / ".join(words)))
    np.testing.assert_allclose(model.factors[0][1], list(map(float, words)), rtol=1e-15)
    assert log_z(cz.read(saved("a.fg", FG))) == pytest.approx(math.log(7))
    for wrong in ("1.2.3", "1e", "-", "1-2", "e5", "1\x012"):
        with pytest.raises(cz.InputError, match=r"line 101: .* is not a number"):
            cz.read(saved("a.uai", "MARKOV" + " / 1" * 99 + f" / {wrong}"))
