import signal

import pytest

from clampz.core import jit
from clampz.planning.simulation import simulated

jit.may_interpret = False  # or else a test would run the kernels only if an earlier one had loaded them


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_is_heard():
    """A shell starts background jobs with Ctrl-C ignored, and the tests that press it would then fail."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(autouse=True)
def ctrl_c_is_the_first(monkeypatch):
    """A press soon after that of the test before would count as a second one."""
    monkeypatch.setattr("clampz.core.budget._last_interrupted", -float("inf"))


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves by `clock.tick` seconds each time it is read, so that limits cost no waiting.

    A run under it stops at the same place on every machine, given one thread.
    """
    ticking = TickingClock()
    monkeypatch.setattr("clampz.core.jit._read_clock", ticking)
    return ticking


class TickingClock:
    def __init__(self):
        self.now, self.tick = 0.0, 1e-3

    def __call__(self):
        self.now += self.tick
        return self.now


@pytest.fixture
def machine():
    """A simulated machine, whose clock advances by the work that the scheduler's steps report."""
    with simulated() as machine:
        yield machine
