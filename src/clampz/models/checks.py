"""Turning what users pass into arrays that kernels can trust, since kernels check nothing."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arrays import Floats, Integers, owners_of
from ..errors import InputError, InputWarning
from .tables import MAX_ENTRIES, MAX_LOG_WEIGHT, MAX_SCOPE, MAX_STATES, MAX_VARIABLES


def as_array(name: str, values: ArrayLike) -> NDArray[Any]:
    """An array that is small enough to copy. One that was given as an array is not copied yet."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:  # PyTorch raises the last for a tracked tensor
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if array.size > MAX_ENTRIES:
        raise InputError(f"{name} has {array.size:,} entries; the limit is {MAX_ENTRIES:,}")
    return array


def as_floats(name: str, values: ArrayLike) -> Floats:
    """A copy as real numbers."""
    array = as_array(name, values)
    try:
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return np.array(array, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None


def as_log_weights(name: str, values: ArrayLike) -> Floats:
    """A copy as real numbers, of what users often get by negating costs.

    Negating an unsigned c gives 2^bits - c. In a wide type that shows in the top bit. A byte may be either.
    """
    array = as_array(name, values)
    if array.dtype.kind == "u" and (largest := int(array.max(initial=0))):
        cause = f"the type of {name} is {array.dtype}, in which a minus sign wraps round"
        advice = "convert to float first, and only then negate any costs"
        if array.itemsize > 1 and largest.bit_length() == 8 * array.itemsize:
            raise InputError(f"{cause}, as it seems to have in {largest:,}; {advice}")
        if array.itemsize == 1:
            warnings.warn(f"{cause}; {advice}", InputWarning, stacklevel=3)
    return as_floats(name, array)


def as_integers(name: str, values: ArrayLike) -> Integers:
    """A copy as whole numbers."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "ib":
        return np.array(as_array(name, values), np.int64, order="C")
    numbers = as_floats(name, values)
    wrong = ~(np.abs(numbers) < 2**53) | (numbers != np.round(numbers))
    if wrong.any():
        raise InputError(f"{name} must be whole numbers, not {numbers[wrong][0]:g}")
    return numbers.astype(np.int64)


def as_weights(name: str, values: ArrayLike, dimensions: int = 1) -> Floats:
    """A copy as finite log-weights."""
    weights = as_log_weights(name, values)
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


def as_edges(edges: ArrayLike, count: int, home_of_loops: str) -> Integers:
    """A copy as pairs of distinct variables that exist."""
    pairs = as_integers("edges", edges)
    if pairs.size == 0:
        pairs = pairs.reshape(0, 2)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError(f"edges must have shape (m, 2), not {pairs.shape}")
    if pairs.size and (pairs.min() < 0 or pairs.max() >= count):
        edge, end = np.argwhere((pairs < 0) | (pairs >= count))[0]
        raise InputError(f"edge {edge} names variable {pairs[edge, end]}, but {variable_range(count)}")
    if (loops := np.flatnonzero(pairs[:, 0] == pairs[:, 1])).size:
        raise InputError(
            f"edge {loops[0]} joins variable {pairs[loops[0], 0]} to itself; "
            f"put its weight in {home_of_loops}"
        )
    return pairs


def check_log_weights(name: str, values: Floats) -> None:
    wrong = ~(values <= MAX_LOG_WEIGHT) | ((values < -MAX_LOG_WEIGHT) & (values != -np.inf))
    if wrong.any():
        place = np.argwhere(wrong)[0].tolist()
        raise InputError(
            f"{name}{place} is {values[tuple(place)]:g}; "
            f"it must be -inf or at most {MAX_LOG_WEIGHT:g} in size"
        )


def check_cardinalities(cardinalities: Integers) -> None:
    if cardinalities.ndim != 1:
        raise InputError("cardinalities must be a list with one number for each variable")
    if (empty := np.flatnonzero(cardinalities < 1)).size:
        raise InputError(f"variable {empty[0]} has {cardinalities[empty[0]]} states; it needs at least 1")
    check_counts(len(cardinalities), cardinalities.sum(dtype=np.float64))


def check_counts(variables: int, states: float) -> None:
    if variables > MAX_VARIABLES:
        raise InputError(f"the model has {variables:,} variables; the limit is {MAX_VARIABLES:,}")
    if states > MAX_STATES:
        raise InputError(f"the variables have {states:,.0f} states in all; the limit is {MAX_STATES:,}")


def check_scopes(cardinalities: Integers, scope_starts: Integers, scopes: Integers) -> None:
    check_variables(cardinalities, scope_starts, scopes)
    check_table_sizes(cardinalities, scope_starts, scopes)


def check_variables(cardinalities: Integers, scope_starts: Integers, scopes: Integers) -> None:
    """Scopes name distinct variables that exist."""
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


def check_table_sizes(cardinalities: Integers, scope_starts: Integers, scopes: Integers) -> None:
    log_sizes = np.bincount(owners_of(scope_starts), np.log2(cardinalities)[scopes], len(scope_starts) - 1)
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
