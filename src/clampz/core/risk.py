"""Handing out shares of the risk, so that all the likely bounds of a result hold together.

A test is anything that may wrongly exclude the truth, with at most the probability of its share, however
long it runs and whenever it stops. Its share and its design may depend on all that came before it, since it
draws from a random stream of its own. The shares never add up to more than the risk, so by the union bound
no test errs except with that probability. Bounds that are derived from the tests' need no share.

The tests assume ideal random numbers. Theirs come from generators with 64 bits of state or seed, and have 52
or 53 bits each, so they cannot vouch for far smaller risks than `_LEAST_RISK`.
"""

import numbers
from typing import NamedTuple

import numpy as np

from ..errors import InputError

WIDE_GAP = 0.1  #: Nats between the sure bounds, beyond which a user is told of `risk`.
_LEAST_RISK = 1e-15  # A move that is much less likely than this is never drawn.


class Share(NamedTuple):
    """The probability with which one test, or one whole query on a part of the model, may err."""

    risk: float
    seed: int  #: For its draws. Nothing that came before has used it.

    def split(self, count: int) -> list["Share"]:
        """Equal shares for so many tests, which may run in any order or side by side."""
        return [Share(self.risk / count, _derived(self.seed, index)) for index in range(count)]


class Allowance:
    """The risk of one query. The k-th share is 1 / (k (k + 1)) of it, and that series sums to 1.

    A test's width grows only with log(1 / share), so even a late share serves.
    """

    def __init__(self, risk: float) -> None:
        self._risk, self._taken = risk, 0

    def take(self, seed: int) -> Share:
        """A share for a new test, before any of its draws are made. `seed` is the budget's."""
        self._taken += 1
        return Share(self._risk / (self._taken * (self._taken + 1)), _derived(seed, self._taken))


def _derived(seed: int, index: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(index, 0)).generate_state(1, np.uint64)[0]) >> 1


def check_risk(risk: object) -> float:
    """The risk as a user gave it. None and 0 both mean that only sure bounds are wanted."""
    if risk is None:
        return 0.0
    if not isinstance(risk, numbers.Real) or not (risk == 0 or _LEAST_RISK <= float(risk) < 1):
        raise InputError(
            f"risk must be a probability below 1, such as 1e-6, and either 0 or at least {_LEAST_RISK:g}; "
            f"not {risk!r}"
        )
    return float(risk)
