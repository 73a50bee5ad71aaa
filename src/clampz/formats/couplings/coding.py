"""What the numbers of an edge list or matrix mean, and the way to and from `IsingModel`.

score    log-weight = +sum w s s        a diagonal entry is a field, w s
energy   log-weight = -sum w s s        `binary` puts x in {0, 1} in place of s
cut      log-weight = sum of w over edges whose ends differ; a loop is never cut
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..._arrays import Floats, Integers, sums_by
from ...errors import InputError, expect
from ...models import IsingModel, Model
from ...models.base import FREE
from ...models.checks import as_weights
from ..names import STATES, WEIGHTS

#: Mirrored entries may differ by this share of an entry plus a typical one, as single precision leaves them.
_ASYMMETRY = 1e-5
#: They may also differ by this share of the largest entry, which cancellation leaves where 0 was meant.
_NOISE = 1e-12
#: Turning a table into spins adds its entries together, so one larger than this would erase the others.
_LARGEST_ENTRY = 1e4


class Coding(NamedTuple):
    """Either part is None until the user or the file has said it."""

    weights: str | None = None
    states: str | None = None
    doubles_pairs: bool = False

    def checked(self) -> "Coding":
        for name, value, choices in (("weights", self.weights, WEIGHTS), ("states", self.states, STATES)):
            if value is not None and value not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        return self

    def given(self, stated: "Coding") -> "Coding":
        """The user's choice, completed by what the file states."""
        for name, chosen, known in zip(("weights", "states"), self, stated.checked(), strict=False):
            if chosen and known and chosen != known:
                raise InputError(
                    f"the file says that its {name} are {known}, not {chosen}; leave out --{name}"
                )
        return Coding(stated.weights or self.weights, stated.states or self.states, self.doubles_pairs)

    @property
    def meaning(self) -> str:
        twice = "; each pair counts twice" if self.doubles_pairs else ""
        if self.weights == "cut":
            return f"cut: log-weight = the sum of w over edges whose ends differ{twice}"
        sign = "-" if self.weights == "energy" else "+"
        terms = "w x x over x in {0, 1}" if self.states == "binary" else "w s s over s in {-1, +1}"
        return f"{self.weights}: log-weight = {sign}sum {terms}; a diagonal entry is a field{twice}"


class Entries(NamedTuple):
    """Weighted pairs of variables. A pair (i, i) lies on the diagonal."""

    labels: Sequence[Hashable]
    pairs: Integers
    values: Floats


def to_model(entries: Entries, coding: Coding) -> IsingModel:
    if coding.checked().weights is None:
        raise InputError(
            "say what the numbers mean with --weights (weights= in Python): score (log-weight = +w s s), "
            "energy (-w s s) or cut (+w where the ends differ)"
        )
    count, is_loop = len(entries.labels), entries.pairs[:, 0] == entries.pairs[:, 1]
    values = as_weights("weight", entries.values) * (-1 if coding.weights == "energy" else 1)
    linear = sums_by(entries.pairs[is_loop, 0], values[is_loop], count)
    edges, weights = entries.pairs[~is_loop], values[~is_loop] * (2 if coding.doubles_pairs else 1)
    if coding.weights == "cut":
        model = IsingModel(np.zeros(count), edges, -weights / 2, offset=float(weights.sum() / 2))
    elif coding.states == "binary":
        model = IsingModel.from_products(linear, edges, weights)
    else:
        model = IsingModel(linear, edges, weights)
    if not isinstance(entries.labels, range):
        model._name(entries.labels, None)
        return model._with(_state_names=_state_names(coding, count))
    return model._with(labels=entries.labels, _state_names=_state_names(coding, count))


def _state_names(coding: Coding, count: int) -> tuple[tuple[int, int], ...] | None:
    return ((0, 1),) * count if coding.states == "binary" else None


def matrix_entries(labels: Sequence[Hashable], pairs: Integers, values: Floats) -> Entries:
    """Each pair of a symmetric or triangular matrix once. Entries at the same place add."""
    count, (rows, columns) = len(labels), pairs.T
    values = as_weights("weight", values)
    keys, slots = np.unique(
        np.minimum(rows, columns) * count + np.maximum(rows, columns), return_inverse=True
    )
    upper, lower, diagonal = (
        sums_by(slots[side], values[side], len(keys))
        for side in (rows < columns, rows > columns, rows == columns)
    )
    merged = np.stack(np.divmod(keys, max(1, count)), axis=1)
    if not (upper.any() and lower.any()):
        return Entries(labels, merged, upper + lower + diagonal)
    typical = np.quantile(np.abs(upper[upper != 0]), 0.5, method="lower")
    rounding = _ASYMMETRY * (np.abs(upper) + typical) + _NOISE * np.abs(upper).max()
    if (wrong := np.flatnonzero(np.abs(upper - lower) > rounding)).size:
        first, second = (labels[index] for index in merged[wrong[0]])
        raise InputError(
            f"the matrix is neither symmetric nor triangular: entry ({first}, {second}) is "
            f"{upper[wrong[0]]:.15g} but ({second}, {first}) is {lower[wrong[0]]:.15g}"
        )
    return Entries(labels, merged, (upper + lower) / 2 + diagonal)


def rbm_model(weights: Floats, visible: Floats, hidden: Floats) -> IsingModel:
    """log-weight = visible . v + hidden . h + h' weights v over 0/1 units, named v0, ..., h0, ..."""
    if weights.shape != (len(hidden), len(visible)):
        raise InputError(
            f"the weights have shape {weights.shape}, but {len(hidden)} hidden and {len(visible)} visible "
            f"biases need {(len(hidden), len(visible))}"
        )
    units, pixels = np.indices(weights.shape).reshape(2, -1)
    return IsingModel.from_products(
        np.concatenate([visible, hidden]),
        np.stack([pixels, len(visible) + units], axis=1),
        weights.ravel(),
        labels=[f"v{index}" for index in range(len(visible))] + [f"h{index}" for index in range(len(hidden))],
    )


def as_ising(model: Model, target: str) -> IsingModel:
    """The same model over spins, or the reason that `target` cannot hold it."""
    expect(isinstance(model, Model), "model", "one of clampz's models", model)
    if reason := _obstacle(model):
        raise InputError(f"{target} cannot hold {reason}; .uai, .LG, .fg and .npz files can")
    if isinstance(model, IsingModel):
        return model
    tables, count = model.tables, len(model.cardinalities)
    constants, singles, doubles = (np.flatnonzero(tables.arities == arity) for arity in range(3))
    unary = tables.values[tables.starts[singles, None] + np.arange(2)]
    paired = tables.values[tables.starts[doubles, None] + np.arange(4)]
    edges = tables.scopes[tables.scope_starts[doubles, None] + np.arange(2)]
    fields = sums_by(tables.scopes[tables.scope_starts[singles]], unary @ [-0.5, 0.5], count)
    fields += sums_by(edges[:, 0], paired @ [-0.25, -0.25, 0.25, 0.25], count)
    fields += sums_by(edges[:, 1], paired @ [-0.25, 0.25, -0.25, 0.25], count)
    offset = model.offset + tables.values[tables.starts[constants]].sum() + unary.sum() / 2 + paired.sum() / 4
    ising = IsingModel(fields, edges, paired @ [0.25, -0.25, -0.25, 0.25], offset=offset)
    return ising._with(labels=model.labels, _state_names=model._state_names or ((0, 1),) * count)


def _obstacle(model: Model) -> str | None:
    if (model.evidence != FREE).any():
        return "evidence"
    if isinstance(model, IsingModel):
        return None
    if model._floor > -np.inf:
        return "a bound on the total cost"
    if (model.cardinalities != 2).any():
        return "a variable that does not have exactly two states"
    if (model.tables.arities > 2).any():
        return "a factor on more than two variables"
    if (model.tables.values == -np.inf).any():
        return "a forbidden state"
    if np.abs(model.tables.values).max(initial=0) > _LARGEST_ENTRY:
        return f"a table with a log-weight beyond {_LARGEST_ENTRY:g} without rounding the others away"
    return None


def over_bits(model: IsingModel) -> tuple[Floats, Floats, float]:
    """(a, W, c) such that log-weight = c + sum a x + sum W x x over x in {0, 1}."""
    pull = sums_by(model.edges.ravel(), np.repeat(model.couplings, 2), len(model.fields))
    constant = model.offset - model.fields.sum() + model.couplings.sum()
    return 2 * (model.fields - pull), 4 * model.couplings, float(constant)
