"""Every call names the limit that stopped it in the same way."""

import numpy as np
import pytest
from builders import glass

import clampz as cz
from clampz.planning.portfolios import PEEL

pytestmark = pytest.mark.filterwarnings("ignore::clampz.IncompleteWarning")

MODEL = glass((40, 40), 8)
BLANKS = np.where(np.arange(1600) == 0, 1.0, np.nan)[None]
CALLS = {
    "solve": cz.solve,
    "sweep": lambda model, **limits: cz.sweep(model, [1.0], threads=1, **limits),
    "expectation": lambda model, **limits: cz.expectation(
        model, lambda rows: rows[:, 0], count=500, **limits
    ),
    "cases": lambda model, **limits: cz.compile(model, **limits).cases(BLANKS, targets=[1]),
    "log_likelihood": lambda model, **limits: cz.log_likelihood(model, BLANKS, **limits),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_that_is_stopped_by_the_time_says_so(name, machine):
    assert CALLS[name](MODEL, time_limit=0.1).stop_reason == "time"


def test_a_sweep_that_is_stopped_by_the_width_is_not_called_exact(machine, monkeypatch):
    monkeypatch.setattr("clampz.queries.sweep_bounds._PORTFOLIO", PEEL)
    monkeypatch.setattr("clampz.queries.sweep_moments._LONGEST", 0.05)
    curve = cz.sweep(glass((6, 6), 2), [0.5, 1.0], time_limit=None, max_width=2)
    assert (curve.stop_reason, curve.exact.any()) == ("max_width", False)
