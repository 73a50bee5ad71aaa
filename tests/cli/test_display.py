"""Progress on a terminal, in a log and in a notebook, and results as tables there."""

import inspect
import re
import sys
import threading
from types import SimpleNamespace

import pytest

import clampz as cz
from clampz.core import display, jit

MODEL = cz.IsingModel([0.5, 0, 0], [(0, 1), (1, 2)], [1, -2], labels=["<b>", "a  b", "c"])
DATA = {"c": [1, -1, 1, 1], "<b>": [1, None, -1, 1]}
CALLS = {
    **{name: getattr(cz, name) for name in ("solve", "exact", "bethe", "trw", "mean_field", "peel")},
    **{name: getattr(cz, name) for name in ("mini_bucket", "clamp_and_sum", "most_probable")},
    "ranked": lambda model, **options: cz.ranked(model, 3, **options),
    "sample": lambda model, **options: cz.sample(model, 3, **options),
    "expectation": lambda _, **options: cz.expectation(
        cz.IsingModel([0] * 30, [], []), abs, count=5, **options
    ),
    "sweep": lambda model, **options: cz.sweep(model, [0, 1], **options),
    "log_likelihood": lambda model, **options: cz.log_likelihood(model, DATA, **options),
    "fit": lambda _, **options: cz.fit([[1, 0], [0, 1], [1, 1], [0, 0], [1, 1]] * 5, **options),
    "compile": lambda model, **options: cz.compile(model, **options).cases(DATA),
}


@pytest.fixture
def lines(monkeypatch):
    """Every line that is drawn, at once."""
    drawn, follow = [], display.Line._follow
    monkeypatch.setattr(display, "_DELAY", 0)
    monkeypatch.setattr(
        display.Line, "_follow", lambda line, *rest: drawn.append(line) or follow(line, *rest)
    )
    return drawn


def test_every_call_with_limits_takes_progress():
    calls = [name for name in cz.__all__ if inspect.isfunction(getattr(cz, name))]
    assert {name for name in calls if "time_limit" in inspect.signature(getattr(cz, name)).parameters} <= set(
        CALLS
    )


@pytest.mark.parametrize("name", CALLS)
def test_a_log_gets_progress_only_if_asked_and_the_result_is_a_table(name, lines, capsys):
    CALLS[name](MODEL)
    assert capsys.readouterr() == ("", "")
    threads, result = threading.active_count(), CALLS[name](MODEL, progress=True)
    out, err = capsys.readouterr()
    assert (out, err.count("clampz: "), len(lines)) == ("", *[1 + (name == "compile")] * 2)
    assert threading.active_count() <= threads + 2  # the pool may grow, but no drawer is left
    assert result._repr_html_().startswith("<table")
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("name", "news"),
    [
        ("solve", "3.9583396 <= log Z <= 3.9583396"),
        ("most_probable", r"\S+ <= best score <= 3.5"),
        ("compile", "4 of 4 rows"),
        ("fit", r"iteration \d+, objective .*"),
    ],
)
def test_the_line_has_the_latest_news(name, news, lines):
    CALLS[name](MODEL if name != "fit" else None, progress=True)
    assert re.fullmatch(news, lines[-1]._latest()[1])


def test_a_terminal_shows_the_compiler_unless_told_not_to(lines, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(jit, "is_compiling", lambda: True)
    cz.log_likelihood(MODEL, DATA, progress=False)
    assert capsys.readouterr().err == ""
    cz.solve(MODEL)
    assert "compiling kernels" in capsys.readouterr().err


def test_a_notebook_gets_one_output_that_is_emptied_at_the_end(lines, monkeypatch):
    sent = []
    handle = SimpleNamespace(
        display=lambda data, raw: sent.append(("new", data["text/html"])),
        update=lambda data, raw: sent.append(("changed", data["text/html"])),
    )
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(DisplayHandle=lambda: handle))
    monkeypatch.setattr(sys, "stderr", type("OutStream", (), {"__module__": "ipykernel.iostream"})())
    cz.solve(MODEL)
    assert [kind for kind, _ in sent] == ["new"] + ["changed"] * (len(sent) - 1)
    assert "<progress" in sent[0][1]
    assert sent[-1][1] == ""


def test_the_cells_in_a_notebook_are_those_of_the_text():
    rows = re.findall("<tr>(.*?)</tr>", cz.compile(MODEL).decode(fields=[[1, 0, 0]] * 12)._repr_html_())
    cells = [re.findall('">(.*?)</td>', row) for row in rows]
    assert cells[:2] == [["member", "score", "assignment"], ["0", "4", "[1 1 0]"]]
    assert cells[-1] == ["... and 2 more"]
