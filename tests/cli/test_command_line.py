"""What the commands print, write and return."""

import csv
import json
import math
import os
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from oracles import enumerate_model, random_ising

import clampz as cz
from clampz.cli.main import main

UAI = "MARKOV 4 2 3 2 1 2 2 1 0 0 6 1 2 3 4 5 6 1 1e1"
MARGINALS = [4, 2, 0, 1, 3, 1 / 6, 1 / 3, 1 / 2, 2, 0.5, 0.5, 1, 1]
ODD_LABELS = ["=1+1", "[red]", "$x^$", "\x1b[31m"]
COMMANDS = ["solve", "info", "convert", "compete"]
COMPILING = "clampz: compiling kernels, which are kept for later runs\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("MODEL", "EVID", "RESULT", "TIMESEC", "MEMKB", "INF_TIME", "INF_MEMORY"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "a.uai").write_text(UAI)
    (tmp_path / "a.evid").write_text("1 0 1")
    (tmp_path / "odd.csv").write_text("{0},{1},1\n{1},{2},-0.5\n{2},{0},0.25\n{3},{3},1".format(*ODD_LABELS))
    return tmp_path


@pytest.fixture
def run(capsys):
    def run_command(line, status=0):
        assert main(line.split()) == status, capsys.readouterr().err
        output, errors = capsys.readouterr()
        errors = errors.removeprefix(COMPILING)  # whichever test is the first to compile
        assert errors.count("\n") == (status not in (0, 130))
        return output if status in (0, 130) else errors

    return run_command


def solution(path):
    task, numbers = path.read_text().splitlines()
    return task, [float(number) for number in numbers.split()]


def test_help_loads_no_numerics_and_has_examples():
    code = f"""
import sys
from clampz.cli.main import main
assert [main([*words, "--help"]) for words in [[], *zip({COMMANDS})]] == [0] * 5
assert not {{"numpy", "numba"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.count("Example") == 5


def test_the_program_reads_standard_input_and_sets_its_status():
    command = [sys.executable, "-m", "clampz", "convert", "-", "-", "--to", "lg"]
    done = subprocess.run(command, input="MARKOV 1 2 1 1 0 2 1 0", capture_output=True, text=True)
    expected = 'MARKOV\n1\n2\n1\n1 0\n2 0.0 -1001.0\n# clampz: {"forbidden": -1001.0}\n'
    assert (done.returncode, done.stdout) == (0, expected)
    done = subprocess.run(command, input="MARKOV 1", capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert done.stderr.startswith("clampz: standard input: the file ends")


def test_compiling_is_announced_once():
    code = """
from clampz.cli.terminal import announce_compiling
from clampz.core import jit, kernel_cache
kernel_cache.folders = list
announce_compiling()
announce_compiling()
assert [jit.kernel(lambda: 1)(), jit.kernel(lambda: 2)()] == [1, 2]
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stderr == COMPILING


def test_text_and_result_files(run, folder):
    for name in ("r.PR", "r.MAR", "r.json", "r.csv"):
        text = run(f"solve a.uai --evidence a.evid --marginal-bounds --output {name}")
    assert "log Z   5.480638923 (exact)" in text
    assert "0: 0.166667 [0.166666, 0.166667]" in text
    assert solution(folder / "r.PR") == ("PR", [pytest.approx(math.log10(240))])
    assert solution(folder / "r.MAR") == ("MAR", pytest.approx(MARGINALS))
    assert json.loads((folder / "r.json").read_text())["marginals"][1] == pytest.approx(MARGINALS[5:8])
    rows = list(csv.reader((folder / "r.csv").read_text().splitlines()))
    assert rows[0] == ["label", "state", "probability", "low", "high"]
    assert list(map(float, rows[5])) == pytest.approx([1, 2, 0.5, 0.5, 0.5])


def test_impossible_evidence_is_an_answer(run, folder):
    (folder / "z.uai").write_text("MARKOV 1 2 1 1 0 2 1 0")
    assert "impossible" in run("solve z.uai --observe 0=1 --output r.csv --plot r.png")
    assert (folder / "r.csv").read_text() == "label,state,probability\n"
    assert "impossible" in run("info z.uai --observe 0=1")


def test_labels_stay_text(run, folder):
    text = run("solve odd.csv --weights score --observe =1+1=+1 --output r.csv --plot r.svg")
    assert "\x1b" not in text
    assert all(label in text for label in [*ODD_LABELS[:3], r"\x1b[31m"])
    rows = list(csv.reader((folder / "r.csv").read_text().splitlines()))
    assert rows[1:3] == [["'=1+1", "-1", "0.0"], ["'=1+1", "1", "1.0"]]
    assert "$x^$" in (folder / "r.svg").read_text()  # as mathematics it would not even parse
    assert json.loads(run("solve odd.csv --weights score --json"))["labels"] == ODD_LABELS


@pytest.mark.parametrize("method", ["auto", "exact", "bethe", "frank-wolfe", "trw", "mini-bucket", "peel"])
def test_clamping_a_triangle_makes_it_exact(run, method):
    truth = enumerate_model(cz.read("odd.csv", weights="score")).log_z
    for choice in ("--clamp-vars 1", "--clamp 1 --select maxw"):
        result = json.loads(run(f"solve odd.csv --weights score --json --method {method} {choice}"))
        assert result["log_z"] == pytest.approx(truth, abs=1e-6)
        assert result["clamped"] == [1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solve missing.uai", "missing.uai: No such file"),
        ("solve .", "directory"),
        ("solve odd.csv", "--weights"),
        ("solve a.uai --time nan", "--time"),
        ("solve a.uai --memory lots", "500MB"),
        ("solve a.uai --beta inf", "beta"),
        ("solve a.uai --observe 9=1", "no variable has the label '9'"),
        ("solve a.uai --observe 1", "LABEL=STATE"),
        ("solve a.uai --clamp-vars a", "such as 0,3"),
        ("solve a.uai --clamp-vars 9", "no variable 9"),
        ("solve a.uai --clamp 1 --clamp-vars 0", "not both"),
        ("solve a.uai --clamp 1 --select best", "mpower"),
        ("solve a.uai --method trw --marginal-bounds", "--method auto can"),
        ("solve a.uai --output r.xlsx", ".json, .csv"),
        ("solve a.uai --output r.MAR --no-marginals", "holds marginals"),
        ("solve a.uai --output nowhere/r.json", "folder does not exist"),
        ("solve odd.csv --weights score --output ./odd.csv", "would replace an input"),
        ("solve a.uai --plot r.doc", ".png, .svg"),
        ("convert a.uai a.qubo", "cannot hold"),
        ("compete a.uai a.evid q MLC", "the task must be"),
        ("compete a.uai", "MODEL EVIDENCE QUERY TASK"),
        ("resolve", "No such command"),
    ],
)
def test_bad_usage_gets_one_line(run, line, cause):
    assert cause in run(line, 2)


def test_a_failed_run_leaves_the_old_output(run, folder):
    cz.write(random_ising(0, count=10, scale=1), "wide.npz")
    (folder / "r.json").write_text("old")
    assert "limit" in run("solve wide.npz --method exact --max-width 1 --output r.json", 3)
    assert (folder / "r.json").read_text() == "old"


def test_a_missing_extra_is_found_before_solving(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install 'clampz[plot]'" in run("solve missing.uai --plot r.png", 2)


def write_hard_model():
    edges, generator = cz.lattice((7, 7, 7)), np.random.default_rng(0)
    cz.write(cz.IsingModel(generator.normal(size=343), edges, generator.normal(size=len(edges))), "hard.npz")


def test_interrupt_prints_the_best_answer_so_far(run, monkeypatch):
    solve, pending = cz.solve, [signal.SIGINT]

    def interrupted_solve(model, *, time_limit):
        return solve(
            model, time_limit=time_limit, callback=lambda _: pending and signal.raise_signal(pending.pop())
        )

    write_hard_model()
    monkeypatch.setattr(cz, "solve", interrupted_solve)
    result = json.loads(run("solve hard.npz --json --time 60", 130))
    assert result["stop_reason"] == "interrupted"
    assert result["lower"] < result["upper"]


def test_progress_shows_only_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("clampz.core.display._DELAY", 0)
    assert main(["solve", "a.uai", "--json"]) == 0
    output, errors = capsys.readouterr()
    assert json.loads(output)["exact"]
    assert "reading" in errors
    assert "solving" in errors


def test_convert_keeps_evidence_and_beta(run):
    run("convert odd.csv b.fg.gz --weights energy --beta 2 --observe [red]=-1")
    expected = cz.read("odd.csv", weights="energy", beta=2).observe({"[red]": -1})
    np.testing.assert_allclose(enumerate_model(cz.read("b.fg.gz")).scores, enumerate_model(expected).scores)


def test_info(run, folder):
    (folder / "bow.txt").write_text("6 6\n1 2 1\n2 3 1\n1 3 1\n3 4 1\n4 5 1\n3 5 1")
    facts = json.loads(run("info bow.txt --weights score --json"))
    expected = {
        "variables": 6,
        "edges": 6,
        "components": 2,
        "largest_component": 5,
        "width": 2,
        "attractive": True,
    }
    assert facts.items() >= expected.items()
    assert facts["worth_clamping"][0] == {"index": 2, "label": 3}
    text = run("info bow.txt --weights energy")
    assert "log-weight = -sum w s s" in text
    assert "frustrated" in text
    assert "balanced: attractive once" in run("info bow.txt --weights energy --observe 3=1")
    assert "with 1 to 3 states" in run("info a.uai")


def test_compete_in_both_conventions(run, folder, monkeypatch):
    run(f"compete {folder / 'a.uai'} a.evid unused MAR --time 600")
    assert solution(folder / "a.uai.MAR") == ("MAR", pytest.approx(MARGINALS))
    for name, value in {"MODEL": "a.uai", "EVID": "a.evid", "RESULT": "out.PR", "TIMESEC": "600"}.items():
        monkeypatch.setenv(name, value)
    run("compete")
    assert solution(folder / "out.PR") == ("PR", [pytest.approx(math.log10(240))])


def test_compete_finds_the_best_assignment(run, folder):
    (folder / "b.uai").write_text("MARKOV 2 2 3 1 2 0 1 6 1 9 2 3 4 5")
    run("compete b.uai a.evid unused MPE --time 600")
    assert solution(folder / "b.uai.MPE") == ("MPE", [2, 1, 2])


def test_compete_keeps_its_deadline_and_a_whole_file_while_the_solver_stalls(run, folder, monkeypatch):
    released, seen = threading.Event(), {}

    def stalling_solve(model, *, callback, **options):
        seen.update(options, first=solution(folder / "a.uai.PR"))
        callback(SimpleNamespace(log_z=math.log(1000), impossible=False))
        released.wait(60)
        seen.update(has_ended=True)

    monkeypatch.setattr(cz, "solve", stalling_solve)
    monkeypatch.setenv("INF_TIME", "2")
    monkeypatch.setenv("INF_MEMORY", "1")
    run("compete a.uai a.evid unused PR")
    assert "has_ended" not in seen
    released.set()
    assert seen["first"] == ("PR", [pytest.approx(math.log10(210))])
    assert (seen["threads"], seen["time_limit"] < 2, seen["memory"] < 1e9) == (1, True, True)
    assert solution(folder / "a.uai.PR") == ("PR", [pytest.approx(3)])
    assert not [name for name in os.listdir() if name.endswith(".tmp")]
