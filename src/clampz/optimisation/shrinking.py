"""Making a model smaller without losing all of its optima. Each step can lift an assignment back.

A state is a *dead end* if changing it to the guide's state never lowers the score, whatever the other
variables do (Goldstein, 1994). That is so if the changes in its factors, each at its worst, add up to 0 or
more. A variable whose bucket is small is replaced by the maximum of that bucket over its states.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._arrays import Flags, Floats, Integers, argmax_runs, frozen, owners_of, starts_of
from ..core.jit import lean_kernel
from ..core.slices import Work
from ..models import FactorGraph, IsingModel, Model, Tables
from ..models.base import FREE
from ..models.pairs import Pairs, weighted
from ..signed.anchor import spins_of, states_of
from ..simplify.buckets import Buckets, Scope, without
from ..simplify.normalisation import Normalised, normalise
from .cycles import Held
from .dual import Costs

if TYPE_CHECKING:
    from ..signed.ties import Minor

SECONDS_PER_ENTRY = 1e-7  #: One round of simplifying takes this long for each entry.
_SECONDS_PER_BUCKET = 4e-5  # Eliminating a variable takes this long.
_SECONDS_PER_FACTOR = 3e-6  # Handling a factor takes this long.
_SMALL_TABLE = 64  # A new table may have so many entries, or else no more than the old ones.
_LARGEST_BUCKET = 1 << 16  # A variable whose bucket has more entries is not eliminated.
_MOST_FACTORS = 100_000  # Each factor costs microseconds in Python, so a model with more is left as it is.
_MOST_SCOPES = 32  # A variable in more factors is a hub.
_WORTH_ANOTHER_ROUND = 0.9  # Another round follows if no more than this share of the entries is left.


@dataclass(frozen=True)
class Eliminated:
    """`model` has the same variables as the original, but those eliminated have one state."""

    model: Model
    choices: list[
        tuple[int, Scope, Integers]
    ]  #: A variable, its neighbours, and its best state beside theirs.

    def lift_states(self, states: Integers) -> Integers:
        values = states.tolist()
        for variable, scope, best in reversed(self.choices):
            values[variable] = best.item(*(values[other] for other in scope))
        return np.array(values)

    def lower_states(self, states: Integers) -> Integers:
        return np.minimum(states, self.model.cardinalities - 1)


@dataclass(frozen=True)
class Narrowed:
    """A pairwise model, as private tables over only some of its states."""

    model: Model
    kept: Integers  #: The places of those states among the unaries.
    size: int  #: The states that each variable had.

    def lift_states(self, states: Integers) -> Integers:
        lifted: Integers = self.kept[starts_of(self.model.cardinalities)[:-1] + states] % self.size
        return lifted

    def lower_states(self, states: Integers) -> Integers:
        sizes = self.model.cardinalities
        places = np.searchsorted(self.kept, np.arange(len(states)) * self.size + states)
        lowered: Integers = np.minimum(places - starts_of(sizes)[:-1], sizes - 1)
        return lowered


@dataclass(frozen=True)
class Contracted:
    """Spins of which each stands for a cluster of the original's."""

    model: Model
    minor: "Minor"

    def lift_states(self, states: Integers) -> Integers:
        return states_of(self.minor.lift(spins_of(states).astype(np.float64)))

    def lower_states(self, states: Integers) -> Integers:
        return states_of(spins_of(states)[self.minor.kept])


Shrinkage = Normalised | Eliminated | Narrowed | Contracted


@dataclass(frozen=True)
class Shrunk:
    """A normalised model. Lifting adds one constant to every score, and takes an optimum to an optimum."""

    steps: list[Shrinkage]
    guide: Integers
    impossible: bool

    @property
    def model(self) -> Model:
        return self.steps[-1].model

    def lift_states(self, states: Integers) -> Integers:
        for step in reversed(self.steps):
            states = step.lift_states(states)
        return states


def shrink(model: Model, allowed: Flags, guide: Integers) -> Work[Shrunk]:
    """What is left of a simple model on these states. Spins are only fixed, so that they stay spins."""
    steps: list[Shrinkage] = []

    def take(step: Shrinkage) -> bool:
        """Whether tables are left, which may shrink further."""
        nonlocal model, guide
        steps.append(step)
        if isinstance(step, Normalised) and step.reduction.impossible:
            return False
        model, guide = step.model, step.lower_states(guide)
        return len(guide) > 0 and isinstance(model, FactorGraph)

    if (pairs := model._factors.as_pairs()) is not None and pairs.size > 2:
        is_open = take(_narrowed(pairs, allowed)) and take(normalise(model, rescale=False))
    else:
        is_open = take(restricted(model, allowed))
    while is_open:
        yield SECONDS_PER_ENTRY * (before := len(model.tables.values))
        if not (left := ~dead_ends(model.tables, guide)).all():
            is_open = take(restricted(model, left))
        if is_open and (step := (yield from _eliminated(model))).choices:
            is_open = take(step) and take(normalise(step.model, rescale=False))
        if is_open and len(model.tables.values) > _WORTH_ANOTHER_ROUND * before:
            break
    last = steps[-1]
    return Shrunk(steps, guide, isinstance(last, Normalised) and last.reduction.impossible)


def contract(model: IsingModel, held: Held | None, guide: Integers) -> Shrunk:
    """What is left once these ties are contracted, and spins of low degree follow their neighbours."""
    from ..signed.ties import Minor, model_of, ties_of  # SciPy is slow to import

    minor = Minor.whole(ties_of(model))
    minor = (minor if held is None else minor.contracted(*held)).without_low_degrees()
    first = Contracted(model_of(minor.ties), minor)
    second = normalise(first.model, rescale=False)
    return Shrunk([first, second], second.lower_states(first.lower_states(guide)), False)


def restricted(model: Model, allowed: Flags) -> Normalised:
    """Where each variable keeps one state or all, that is evidence, under which the model keeps its kind."""
    firsts, sizes = starts_of(model.cardinalities), _sizes_left(model, allowed)
    if ((sizes == 1) | (sizes == model.cardinalities)).all():
        evidence = np.where(sizes == 1, argmax_runs(allowed.astype(np.float64), firsts), FREE)
        return normalise(model._with(evidence=frozen(evidence)), rescale=False)
    values = model.tables.values.copy()
    values[: len(allowed)][~allowed] = -np.inf
    return normalise(FactorGraph._trusted(model.tables._replace(values=frozen(values))), rescale=False)


def entries_left(model: Model, allowed: Flags) -> int:
    """The entries of a table for each factor, over these states."""
    sizes, factors = _sizes_left(model, allowed), model._factors
    return int(np.multiply.reduceat(sizes[factors.scopes], starts_of(factors.arities)[:-1]).sum())


def _sizes_left(model: Model, allowed: Flags) -> Integers:
    return np.add.reduceat(allowed, starts_of(model.cardinalities)[:-1], dtype=np.int64)


def _narrowed(pairs: Pairs, allowed: Flags) -> Narrowed:
    kept, count = np.flatnonzero(allowed), len(pairs.unaries)
    sizes, states = np.bincount(kept // pairs.size, minlength=count), kept % pairs.size
    firsts, (first, second) = starts_of(sizes), pairs.edges.T
    starts = starts_of(sizes[first] * sizes[second])
    edges = owners_of(starts)
    rows, columns = np.divmod(np.arange(len(edges)) - starts[edges], sizes[second][edges])
    joint = pairs.stack[
        pairs.kinds[edges], states[firsts[first][edges] + rows], states[firsts[second][edges] + columns]
    ]
    values = np.concatenate([pairs.unaries.ravel()[kept], weighted(pairs.weights[edges], joint)])
    arities, scopes = (
        np.repeat([1, 2], [count, len(first)]),
        np.concatenate([np.arange(count), pairs.edges.ravel()]),
    )
    return Narrowed(FactorGraph._trusted(Tables.build(sizes, arities, scopes, values)), kept, pairs.size)


def dead_ends(tables: Tables, guide: Integers) -> Flags:
    """A flag for each state. Any assignment scores as much with the guide's states in place of those."""
    costs, firsts = Costs.of(tables)[0], starts_of(tables.cardinalities)
    margins = np.zeros(firsts[-1])
    _add_margins(costs, guide, margins)
    margins[firsts[:-1] + guide] = -1.0
    return margins >= 0


@lean_kernel
def _add_margins(costs: Costs, guide: Integers, margins: Floats) -> None:
    """Add the least by which each state costs more than the guide's, in each factor, rounded down."""
    least = costs.scratch[0]
    for slot in range(len(costs.scopes)):
        variable, factor, stride = costs.scopes[slot], costs.factors[slot], costs.strides[slot]
        own, size = costs.starts[variable], costs.starts[variable + 1] - costs.starts[variable]
        for state in range(size):
            least[state] = math.inf
        for block in range(costs.starts[factor], costs.starts[factor + 1], size * stride):
            for row in range(block, block + stride):
                guided = costs.values[row + guide[variable] * stride]
                for state in range(size):
                    cost = costs.values[row + state * stride]
                    if cost < math.inf:
                        least[state] = min(least[state], cost - guided)
        for state in range(size):
            margins[own + state] += least[state] * (1 - math.copysign(1e-13, least[state]))


def _eliminated(model: Model) -> Work[Eliminated]:
    """Eliminate variables, the smallest bucket first, for as long as that does not enlarge the model."""
    if model.tables.factor_count > _MOST_FACTORS:
        return Eliminated(model, [])
    buckets, choices = Buckets(model.cardinalities), []
    buckets.add_all(model.tables)
    scopes, tables = buckets.scopes, buckets.tables
    yield _SECONDS_PER_FACTOR * len(tables)
    for variable, whole in buckets.smallest_first(_LARGEST_BUCKET, _MOST_SCOPES):
        rest, axis = without(variable, whole)
        if buckets.entries(rest) > max(_SMALL_TABLE, sum(tables[scope].size for scope in scopes[variable])):
            continue
        near = (scope for other in rest if len(scopes[other]) <= _MOST_SCOPES for scope in scopes[other])
        inside = {scope: None for scope in near if len(scope) > 1 and set(scope) <= set(rest)}
        total = buckets.take_sum(
            scopes[variable] | inside, whole
        )  # one table bounds more tightly than several
        choices.append((variable, rest, total.argmax(axis=axis)))
        buckets.sizes[variable] = 1
        buckets.add(rest, total.max(axis=axis))
        yield _SECONDS_PER_BUCKET
    if not choices:
        return Eliminated(model, [])
    return Eliminated(FactorGraph._trusted(buckets.packed(np.arange(len(scopes)))), choices)
