"""The names, arguments and flags of the last release still work, and so do the files of every release."""

import functools
import inspect
import json
from pathlib import Path

import numpy as np
import pytest

import clampz as cz
from clampz.cli.main import main

RELEASED = Path(__file__).parent / "data" / "released"
SURFACE = json.loads((RELEASED / "surface.json").read_text())
EXPECTED = json.loads((RELEASED / "version-2" / "expected.json").read_text(encoding="utf-8"))
#: Calls whose first arguments could be given by position, and how many.
POSITIONAL = {"read": 6, "write": 3, "fit": 2, "sample": 2, "sweep": 2, "IsingModel": 3, "FactorGraph": 2}


@pytest.mark.parametrize("name", [name for name in SURFACE if " " not in name])
def test_a_name_keeps_its_arguments(name):
    *path, last = name.split(".")[1:]
    owner = functools.reduce(getattr, path, cz)
    assert hasattr(owner, last) or last in owner.__dataclass_fields__
    if released := [argument for argument in SURFACE[name] if not argument.startswith("_")]:
        parameters = inspect.signature(getattr(owner, last)).parameters
        assert set(released) <= set(parameters)
        in_order = [each.name for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
        assert in_order[: len(released)] == released[: len(in_order)]
        assert len(in_order) >= POSITIONAL.get(last, 1)
        added = [each for each in parameters.values() if each.name not in released and each.name[0] != "_"]
        assert all(each.default is not each.empty or each.kind is each.VAR_KEYWORD for each in added)


@pytest.mark.parametrize("command", [name for name in SURFACE if " " in name])
def test_a_command_keeps_its_flags(command, capsys):
    assert main([command.split()[1], "--help"]) == 0
    assert set(SURFACE[command]) <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize("suffix", ["npz", "uai", "LG", "fg", "csv", "coo", "qubo", "mtx"])
def test_a_released_ising_model_opens_whole(suffix):
    model, states = cz.read(RELEASED / "version-1" / f"ising.{suffix}"), np.indices((2,) * 4).reshape(4, -1)
    a, b, c, d = 2 * states - 1
    expected = 2.5 + 0.25 * a - 0.5 * b + 1e-7 * d + 0.75 * a * b - 1.5 * b * c + 0.125 * a * d
    np.testing.assert_allclose(model.log_weight(states.T), expected, atol=1e-13)
    assert model.labels == ("ann", "007", "Åre", "=1")
    assert set(map(tuple, model.state_names)) == {(0, 1) if suffix in ("uai", "LG", "fg") else (-1, 1)}


@pytest.mark.parametrize("suffix", ["npz", "uai", "LG", "fg"])
def test_a_released_factor_graph_opens_whole(suffix):
    model, states = cz.read(RELEASED / "version-1" / f"graph.{suffix}"), np.indices((2, 3, 2)).reshape(3, -1)
    a, b, c = states
    pair = np.array([[0, -np.inf], [0.5, 1], [-1, 2]])
    expected = np.where(c == 1, pair[b, a] + 0.25 + (6 * a + 3 + b) / 8, -np.inf)
    np.testing.assert_allclose(model.log_weight(states.T), expected, atol=1e-13)
    assert model.labels == ("rain", ("x", 1), 7)
    assert model.state_names == (("no", "yes"), ("lo", "mid", "hi"), (False, True))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_of_the_last_release_gives_the_same_answers(name):
    expected = EXPECTED[name]
    model = cz.read(RELEASED / "version-2" / name, **expected["options"])
    assert list(model.labels) == expected["labels"]
    assert list(map(list, model.state_names)) == expected["state_names"]
    result = cz.solve(model)
    assert result.log_z == pytest.approx(expected["log_z"], abs=1e-9)
    np.testing.assert_allclose(result.marginals, expected["marginals"], atol=1e-9)
