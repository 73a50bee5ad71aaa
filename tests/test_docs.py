import doctest
import inspect
import os
import re
import runpy
import subprocess
import sysconfig
from pathlib import Path

import pytest

import clampz as cz

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if "```" in page.read_text()
]
CALLS = [
    getattr(module, name)
    for module in (cz, cz.interop, cz.plots, cz.theory)
    for name in module.__all__
    if inspect.isfunction(getattr(module, name))
    or name.endswith(("IsingModel", "PairwiseModel", "Graph", "Result"))
    if name != "from_pyagrum"  # pyAgrum is no dependency, even of the tests
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    """A tutorial's shell commands run too. Those of other pages name files that the reader has."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    names, blocks = {}, re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    assert 2 * len(blocks) == page.read_text().count("```")  # so no example hides in an odd fence
    for language, code in blocks:
        assert language in ("python", "sh", "console", "text")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif page.parent.name == "tutorials":
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_each_public_call_has_an_example_that_runs(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(call, globs={"cz": cz}):
        runner.run(example)
    assert runner.tries
    assert not runner.failures


def test_the_reference_lists_the_public_names_and_no_others():
    assert set(cz.__all__) == set(re.findall(r"::: clampz\.(.+)", (ROOT / "docs" / "api.md").read_text()))


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_help_shows_a_short_signature_and_only_public_results(call):
    signature = inspect.signature(call)
    assert not re.search(r"numpy\.|clampz\.(?!result\._)|collections\.", str(signature))
    returned = re.findall(r"[A-Z]\w+", str(signature.return_annotation))
    assert set(returned) <= {*cz.__all__, "None", "Any", "Floats", "Integers"}


def test_the_example_of_make_run_closes_its_gap(capsys):
    runpy.run_path(os.fspath(ROOT / "examples" / "spin_glass.py"))
    assert float(re.search(r"gap ([\d.e-]+)", capsys.readouterr().out)[1]) <= 0.1
