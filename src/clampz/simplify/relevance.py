"""The part of a model that one query needs.

Take a variable that is neither asked about nor observed, and that one table alone holds. If the logs of that
table's sums over it all lie in [a, b], then dropping both changes the log-weight of every assignment to the
other variables by an amount in [a, b]. That may free the table's other variables in turn. In a Bayesian
network it leaves the ancestors of the targets and the evidence. With A and B the totals over all that is
dropped, log Z lies within [A, B] of the part's, and any probability within a factor exp(B - A) of the part's.
This holds for sums at these weights alone: not for maxima, other temperatures or gradients.
"""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import Flags, Floats, Integers, frozen
from ..core.budget import Budget
from ..core.jit import interpretable, kernel, lean_kernel
from ..models import FactorGraph, Model, Tables
from .shared import stays_shared

#: Tables of probabilities that were printed to seven digits sum to within so many nats.
NEARLY_CONSTANT = 1e-6
ROUNDING = 5e-10  #: A table that misses its constant by less, half of the tolerance on log Z, is constant.
_LARGEST_SUM = 1e3  # The rounding of a sum of more nats could matter once others cancel it.
_BYTES_PER_ENTRY = 24  # A part takes this much for each entry of the model, with its dense tables.
_BYTES_PER_FACTOR = 430  # Planning and simplifying it add this much, which matters where tables are tiny.
_NO_VALUES = frozen(np.zeros(0))


class Part(NamedTuple):
    """What is kept. An observed variable stays, but only in its own unary factor."""

    variables: Integers  #: In the model's numbering, the targets first.
    factors: Integers
    #: A unary factor for each of `variables`, then `factors`, then any over the targets. It has no values.
    shape: Tables
    order: Integers  #: The model's elimination order, cut down to `variables` and in their numbering.
    least: float  #: A, as above.
    spread: float  #: B - A.


class Relevance:
    """The sums of every table over each of its variables, worked out once. An outline drops nothing."""

    def __init__(self, tables: Tables, is_outline: bool = False) -> None:
        self._tables = tables._replace(values=_NO_VALUES) if is_outline else tables
        self.order = np.arange(len(tables.cardinalities))  #: What each part's order is cut from.
        self._sums = np.tile([-np.inf, np.inf], (len(tables.scopes), 1))
        if not is_outline:
            _range_of_sums(tables, self._sums)

    def part(self, targets: Integers, weighted: Integers, observed: Flags, slack: float, joint: bool) -> Part:
        """The part for distinct `targets`, with B - A at most `slack`. `joint` adds a factor over them.

        `weighted` are the variables with any evidence, and `observed` marks those with one state left.
        """
        *arrays, least, spread = _select(
            self._tables, self._sums, self.order, targets, weighted, observed, slack, joint
        )
        variables, factors, order, sizes, scope_starts, scopes, starts = arrays
        shape = Tables(frozen(sizes), frozen(scope_starts), frozen(scopes), frozen(starts), _NO_VALUES, 0.0)
        return Part(variables, factors, shape, order, least, spread)


def can_copy_tables(model: Model, budget: Budget) -> bool:
    """Whether parts can be cut from the model. Shared tables would lose the methods that suit them."""
    return model._has_room(budget, _BYTES_PER_ENTRY, _BYTES_PER_FACTOR) and not stays_shared(model)


def part_model(part: Part, values: Floats, offset: float) -> FactorGraph:
    """The part with these log-weights, and with A as one more factor."""
    shape = part.shape
    arities, entries = np.append(shape.arities, 0), np.append(values, part.least)
    return FactorGraph._trusted(Tables.build(shape.cardinalities, arities, shape.scopes, entries, offset))


@interpretable()
@lean_kernel
def _range_of_sums(tables: Tables, sums: Floats) -> None:
    """For each variable of each scope, the least and the greatest log-sum over it, or else [-inf, inf]."""
    for factor in range(len(tables.starts) - 1):
        first, stride = tables.starts[factor], 1
        for slot in range(tables.scope_starts[factor + 1] - 1, tables.scope_starts[factor] - 1, -1):
            states, least, most = tables.cardinalities[tables.scopes[slot]], np.inf, -np.inf
            for rest in range((tables.starts[factor + 1] - first) // states):
                begin, top, total = first + rest // stride * stride * states + rest % stride, -np.inf, 0.0
                for state in range(states):
                    top = max(top, tables.values[begin + state * stride])
                for state in range(states):
                    total += math.exp(tables.values[begin + state * stride] - top)
                least, most = min(least, top + math.log(total)), max(most, top + math.log(total))
                if abs(top) > _LARGEST_SUM or most - least > NEARLY_CONSTANT:
                    least, most = -np.inf, np.inf
                    break
            sums[slot, 0], sums[slot, 1] = least, most
            stride *= states


@interpretable()
@kernel
def _select(
    tables: Tables,
    sums: Floats,
    order: Integers,
    targets: Integers,
    weighted: Integers,
    observed: Flags,
    slack: float,
    joint: bool,
) -> tuple[Integers, Integers, Integers, Integers, Integers, Integers, Integers, float, float]:
    count, factor_count = len(order), len(tables.starts) - 1
    degrees, last = np.zeros(count, np.int64), np.zeros(count, np.int64)  # `last` adds up slots
    owners, is_dropped = np.zeros(len(tables.scopes), np.int64), np.zeros(factor_count, np.int64)
    for factor in range(factor_count):
        for slot in range(tables.scope_starts[factor], tables.scope_starts[factor + 1]):
            owners[slot] = factor
            degrees[tables.scopes[slot]] += 1
            last[tables.scopes[slot]] += slot
    for variable in targets:
        degrees[variable] += 2
    for variable in weighted:
        degrees[variable] += 2

    waiting, waiting_count, renamed = np.zeros(count, np.int64), 0, np.zeros(count, np.int64)
    for variable in range(count):
        renamed[variable] = count  # kept, and not yet numbered
        if degrees[variable] == 1:
            waiting[waiting_count] = variable
            waiting_count += 1
    least = lost = spread = 0.0
    while waiting_count:
        waiting_count -= 1
        variable = waiting[waiting_count]
        slot = last[variable]  # a sum of one term by now
        if (
            degrees[variable] != 1
            or sums[slot, 0] == -np.inf
            or spread + sums[slot, 1] - sums[slot, 0] > slack
        ):
            continue
        spread += sums[slot, 1] - sums[slot, 0]
        total = least + sums[slot, 0]
        lost += (least - (total - (total - least))) + (sums[slot, 0] - (total - least))
        least, renamed[variable], is_dropped[owners[slot]] = total, -1, 1
        for other in range(tables.scope_starts[owners[slot]], tables.scope_starts[owners[slot] + 1]):
            degrees[tables.scopes[other]] -= 1
            last[tables.scopes[other]] -= other
            if degrees[tables.scopes[other]] == 1:
                waiting[waiting_count] = tables.scopes[other]
                waiting_count += 1

    variables, sizes, kept = np.zeros(count, np.int64), np.zeros(count, np.int64), 0
    scopes = np.zeros(2 * count + len(owners), np.int64)
    scope_starts, starts = (
        np.zeros(count + factor_count + 2, np.int64),
        np.zeros(count + factor_count + 2, np.int64),
    )
    for at in range(len(targets) + count):
        variable = targets[at] if at < len(targets) else at - len(targets)
        if renamed[variable] == count:
            renamed[variable], variables[kept], sizes[kept] = kept, variable, tables.cardinalities[variable]
            scopes[kept], scope_starts[kept + 1], starts[kept + 1] = (
                kept,
                kept + 1,
                starts[kept] + sizes[kept],
            )
            kept += 1
    factors, made, used = np.zeros(factor_count, np.int64), kept, kept
    for factor in range(factor_count):
        if not is_dropped[factor]:
            factors[made - kept], size = factor, 1
            for variable in tables.scopes[tables.scope_starts[factor] : tables.scope_starts[factor + 1]]:
                if not observed[variable]:
                    scopes[used] = renamed[variable]
                    size *= tables.cardinalities[variable]
                    used += 1
            made += 1
            scope_starts[made], starts[made] = used, starts[made - 1] + size
    factors = factors[: made - kept]
    if joint:
        size = 1
        for variable in range(len(targets)):
            scopes[used] = variable
            size *= sizes[variable]
            used += 1
        made += 1
        scope_starts[made], starts[made] = used, starts[made - 1] + size
    cut, placed = np.zeros(kept, np.int64), 0
    for variable in order:
        if renamed[variable] >= 0:
            cut[placed] = renamed[variable]
            placed += 1
    least += lost
    return (
        variables[:kept],
        factors,
        cut,
        sizes[:kept],
        scope_starts[: made + 1],
        scopes[:used],
        starts[: made + 1],
        least,
        spread,
    )


@interpretable()
@kernel
def part_values(tables: Tables, part: Part, states: Integers, firsts: Integers, weights: Floats) -> Floats:
    """The log-weights of a part, where `states` gives each observed variable's state and is -1 elsewhere.

    The unary factors hold the evidence: variable v has the log-weights from `weights[firsts[v]]` on.
    """
    starts, count = part.shape.starts, len(part.variables)
    values, sources = np.zeros(starts[-1]), np.zeros(starts[-1], np.int64)
    for at in range(count):
        variable = part.variables[at]
        for state in range(tables.cardinalities[variable]):
            is_allowed = states[variable] < 0 or states[variable] == state
            values[starts[at] + state] = weights[firsts[variable] + state] if is_allowed else -np.inf
    for at in range(len(part.factors)):
        factor, first = part.factors[at], starts[count + at]
        base, stride, filled = tables.starts[factor], 1, 1
        for slot in range(tables.scope_starts[factor + 1] - 1, tables.scope_starts[factor] - 1, -1):
            variable = tables.scopes[slot]
            if states[variable] >= 0:
                base += stride * states[variable]
            else:
                for state in range(1, tables.cardinalities[variable]):
                    for entry in range(first, first + filled):
                        sources[entry + state * filled] = sources[entry] + state * stride
                filled *= tables.cardinalities[variable]
            stride *= tables.cardinalities[variable]
        for entry in range(first, first + filled):
            values[entry] = tables.values[base + sources[entry]]
    return values
