"""Turning what users pass into arrays that kernels can trust, since kernels check nothing."""

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, Integers, owners_of
from ..errors import InputError
from .tables import MAX_ENTRIES, MAX_LOG_WEIGHT, MAX_SCOPE, MAX_STATES, MAX_VARIABLES


def as_floats(name: str, values: ArrayLike) -> Floats:
    """A copy as real numbers."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        return np.array(values, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None


def as_integers(name: str, values: ArrayLike) -> Integers:
    """A copy as whole numbers."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "ib":
        return np.array(values, np.int64, order="C")
    numbers = as_floats(name, values)
    wrong = ~(np.abs(numbers) < 2**53) | (numbers != np.round(numbers))
    if wrong.any():
        raise InputError(f"{name} must be whole numbers, not {numbers[wrong][0]:g}")
    return numbers.astype(np.int64)


def as_weights(name: str, values: ArrayLike, dimensions: int = 1) -> Floats:
    """A copy as finite log-weights."""
    weights = as_floats(name, values)
    if weights.ndim != dimensions:
        expected = "one number" if dimensions == 0 else f"a {dimensions}-dimensional array"
        raise InputError(f"{name} must be {expected}, not of shape {weights.shape}")
    wrong = np.flatnonzero(~(np.abs(weights) <= MAX_LOG_WEIGHT))
    if len(wrong):
        place = f"{name}[{wrong[0]}]" if dimensions == 1 else name
        raise InputError(
            f"{place} is {weights.flat[wrong[0]]:g}; it must be finite and at most {MAX_LOG_WEIGHT:g} in size"
        )
    return weights


def check_cardinalities(cardinalities: Integers) -> None:
    if cardinalities.ndim != 1:
        raise InputError("cardinalities must be a list with one number for each variable")
    if len(cardinalities) > MAX_VARIABLES:
        raise InputError(f"the model has {len(cardinalities):,} variables; the limit is {MAX_VARIABLES:,}")
    if (empty := np.flatnonzero(cardinalities < 1)).size:
        raise InputError(f"variable {empty[0]} has {cardinalities[empty[0]]} states; it needs at least 1")
    if (states := cardinalities.sum(dtype=np.float64)) > MAX_STATES:
        raise InputError(f"the variables have {states:,.0f} states in all; the limit is {MAX_STATES:,}")


def check_scopes(cardinalities: Integers, scope_starts: Integers, scopes: Integers) -> None:
    """Scopes name distinct variables that exist, and their tables fit the limits."""
    count, factors, arities = len(cardinalities), owners_of(scope_starts), np.diff(scope_starts)
    if (wrong := np.flatnonzero((scopes < 0) | (scopes >= count))).size:
        raise InputError(
            f"factor {factors[wrong[0]]} names variable {scopes[wrong[0]]}, but {variable_range(count)}"
        )
    if (wrong := np.flatnonzero(arities > MAX_SCOPE)).size:
        raise InputError(f"factor {wrong[0]} has {arities[wrong[0]]} variables; the limit is {MAX_SCOPE}")
    for step in range(1, int(arities.max(initial=0))):
        wrong = np.flatnonzero((scopes[step:] == scopes[:-step]) & (factors[step:] == factors[:-step]))
        if wrong.size:
            raise InputError(f"factor {factors[wrong[0]]} names variable {scopes[wrong[0]]} twice")
    log_sizes = np.bincount(factors, np.log2(cardinalities)[scopes], len(arities))
    if (entries := np.exp2(np.minimum(log_sizes, 900)).sum()) > MAX_ENTRIES:
        raise InputError(f"the tables have {entries:.3g} entries in all; the limit is {MAX_ENTRIES:,}")


def check_entries(starts: Integers, values: Floats) -> None:
    if len(values) != starts[-1]:
        raise InputError(f"the scopes need {starts[-1]:,} entries in all, but there are {len(values):,}")
    wrong = np.flatnonzero(~(np.abs(values) <= MAX_LOG_WEIGHT) & (values != -np.inf))
    if wrong.size:
        raise InputError(
            f"factor {np.searchsorted(starts, wrong[0], 'right') - 1} has the log-weight "
            f"{values[wrong[0]]:g}; it must be -inf or at most {MAX_LOG_WEIGHT:g} in size"
        )


def variable_range(count: int) -> str:
    return f"the variables are 0 to {count - 1}" if count else "the model has no variables"


def state_range(count: int) -> str:
    return {1: "its only state is 0", 2: "its states are 0 and 1"}.get(
        count, f"its states are 0 to {count - 1}"
    )
