"""What an engine reports. Every part is optional, so nobody invents a value to carry another."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from .._arrays import Flags, Floats, Integers
from .answer import Answer, Draws


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A guess at log Z and the marginals. Its `log_z` is never a bound."""

    log_z: float
    basis: str  #: "sampling", "propagation", or "bounds" if only its marginals say anything new.
    marginals: Floats | None = None  #: Flat, as in `Answer`.
    factor_marginals: Floats | None = None
    drift: float = math.inf  #: As in `Answer`: 0 if the marginals are the true ones.
    standard_error: float | None = None  #: Of a sampled `log_z`, as the scatter of its runs gives it.
    is_steady: bool = False  #: Whether the draws are many and even enough for that error to be stated.
    noise: float = 0.0  #: The mean variance of a sampled marginal.
    #: How far to trust it among those of its basis that were not sampled: about log2 of its tables' size.
    #: If it is infinite, even a `log_z` that rests on the bounds is better than the middle of wide ones.
    rank: float = 0.0
    method: str = ""  #: The ledger fills this in.

    @classmethod
    def of(cls, answer: Answer, rank: float = 0.0) -> "Estimate":
        return cls(
            log_z=answer.log_z,
            basis="propagation" if answer.estimated_by == "exact" else answer.estimated_by,
            marginals=answer.marginals,
            factor_marginals=answer.factor_marginals,
            drift=answer.drift,
            standard_error=answer.standard_error,
            is_steady=answer.standard_error is not None,
            rank=rank,
        )

    @cached_property
    def bare(self) -> "Estimate":
        return replace(self, marginals=None, factor_marginals=None)

    @property
    def cautious_log_z(self) -> float:
        """Two standard errors down. Missing a mode errs low, so a sampler far below this is wrong."""
        return self.log_z - 2 * (self.standard_error or 0.0)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something learnt about one simple model. Its bounds are on log Z, or on the best score.

    An exact value is a pair of bounds that meet. An engine never repeats the ledger's bounds as its own,
    since the ledger may have to drop them.
    """

    lower: float = -math.inf
    upper: float = math.inf
    estimate: Estimate | None = None  #: It replaces the same engine's earlier one of the same basis.
    marginal_bounds: Floats | None = None
    factor_bounds: Floats | None = None
    #: Bounds that may fail, but only if a test does that has a share from the ledger's `allowance`.
    likely_lower: float = -math.inf
    likely_upper: float = math.inf
    likely_marginal_bounds: Floats | None = None
    assignment: Integers | None = None
    score: float = -math.inf  #: The log-weight of `assignment`, which bounds log Z and the best score below.
    draws: Draws | None = None
    #: A flag for each state. Unless the ledger holds an optimum, all the optima use only these states.
    candidates: Flags | None = None
    note: object = None  #: For other engines, such as an order. It replaces the last of its type.
    #: Whether the engine takes back its earlier bounds, as it must if its own ledger has dropped some.
    withdraws: bool = False
    method: str = ""  #: What results call the method, if not by the engine's name.
    iterations: int = 0  #: Since the engine's last finding.
    clamped: tuple[int, ...] = ()

    @classmethod
    def of(cls, answer: Answer, rank: float = 0.0) -> "Finding":
        """All that an answer holds."""
        return cls(
            lower=answer.lower,
            upper=answer.upper,
            estimate=Estimate.of(answer, rank),
            marginal_bounds=answer.marginal_bounds,
            factor_bounds=answer.factor_bounds,
            likely_lower=answer.likely_lower,
            likely_upper=answer.likely_upper,
            likely_marginal_bounds=answer.likely_marginal_bounds,
            assignment=answer.assignment,
            score=-math.inf if answer.assignment is None else answer.lower,
            draws=answer.draws,
            method=answer.method,
            iterations=answer.iterations,
            clamped=answer.clamped,
        )
