"""Choosing a cutset: a few variables whose clamping lets exact elimination fit, or be shared out."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Integers, owners_of, starts_of, sums_by
from ..core.budget import Budget
from ..elimination.exact.plan import ExactPlan
from ..elimination.orders import OrderSearch, restricted_order
from ..simplify.restriction import restrict

_SECONDS_PER_BRANCH = 8e-4  # Setting up one branch takes this long...
_SECONDS_PER_MODEL_ENTRY = 1e-7  # ...and this much longer for each entry of the model.
_CACHED_ENTRIES = 1 << 22  # Larger tables run at the speed of memory, so a nearly free clamp pays.
_FAVOUR_LARGE = 1.3  # A table's load is its size to this power, since the largest also set the memory.
_SEARCH_SHARE = 0.01  # After each clamp, the search for a better order takes this share of the work...
_SEARCH_SECONDS = 0.1  # ...and no longer than this.
_HOPELESS = 1.5  # More clamps will not help once the branches take this many times the seconds allowed...
_WORSE = 1.15  # ...or this many times those of the best cutset so far.


@dataclass(frozen=True)
class Cutset:
    variables: tuple[int, ...]
    order: Integers  #: Of all the variables; each branch follows it for those that it has.
    seconds: float


def busiest_variable(plan: ExactPlan) -> int:
    """The variable whose clamp takes most from the largest tables, for the branches that it makes."""
    program = plan.unordered
    load = np.zeros(len(program.sizes))
    load[program.outputs] = (program.work / plan.largest) ** _FAVOUR_LARGE
    shares = sums_by(
        program.scopes[: program.scope_starts[-1]].astype(np.int64),
        load[owners_of(program.scope_starts)],
        len(plan.order),
    )
    shares[program.variables] += load[program.outputs]
    sizes = program.cardinalities
    return int(np.argmax(-np.log1p(-shares / load.sum() * (1 - 1 / sizes)) / np.log(sizes)))


def plan_cutset(plan: ExactPlan, budget: Budget, marginals: bool, seconds: float) -> Cutset | None:
    """Clamps that let each thread's branch fit its share of the memory, if all take at most `seconds`."""
    names, branches, best = np.arange(len(plan.order)), 1.0, None
    chosen: tuple[int, ...] = ()
    overhead = _SECONDS_PER_BRANCH + _SECONDS_PER_MODEL_ENTRY * len(plan.tables.values)
    while len(plan.order) > 1 and not budget.expired:
        variable, sizes = busiest_variable(plan), plan.tables.cardinalities
        allowed, first_state = np.ones(int(sizes.sum()), np.bool_), starts_of(sizes)
        allowed[first_state[variable] + 1 : first_state[variable + 1]] = False
        chosen, branches = (*chosen, int(names[variable])), branches * int(sizes[variable])
        left = np.delete(np.arange(len(names)), variable)
        search = OrderSearch(restrict(plan.tables, allowed)[0], budget, restricted_order(plan.order, left))
        found = search.improve(
            budget, _SEARCH_SHARE * branches, min(_SEARCH_SECONDS, _SEARCH_SHARE * seconds / 2)
        )
        if found is None:
            break
        plan, names = found, names[left]
        needed = branches * (overhead + plan.seconds(marginals, 1) / min(branches, budget.threads))
        if needed > (_HOPELESS * seconds if best is None else _WORSE * best.seconds):
            break
        if plan.fits(marginals, budget.memory // budget.threads, budget.max_entries):
            best = Cutset(chosen, np.concatenate([names[plan.order], chosen]), needed)
            if branches >= budget.threads and plan.largest <= _CACHED_ENTRIES:
                break
    return best if best is not None and best.seconds <= seconds else None
