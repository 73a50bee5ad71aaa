import os
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    assert "cz" in runpy.run_path(os.fspath(script))


def test_the_example_of_make_run_closes_its_gap(capsys):
    runpy.run_path(os.fspath(ROOT / "examples" / "spin_glass.py"))
    assert float(re.search(r"gap ([\d.e-]+)", capsys.readouterr().out)[1]) <= 0.1
