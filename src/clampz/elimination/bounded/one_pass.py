"""Bounds on a model too large for rounds: one pass on each side, on much larger tables.

There is no backward pass, so the guide is empty and only the tables on the frontier are kept. The
bounds hold for the reasons that `splits` gives, which ask nothing of the guide.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._arrays import Floats, Integers, frozen, sums_by
from ...core.budget import Budget
from ...core.engine import Quote
from ...core.finding import Estimate, Finding
from ...core.slices import finish
from ...models import IsingModel, Model, Tables
from ..layout import Layout, lay_out
from ..orders import OrderSearch
from ..program import Program
from .passes import Cost, Passes
from .scheme import Kind, Scheme
from .splits import LOWER, MIDDLE, UPPER

_SECONDS_TO_PLAN = 8e-6  # for each variable, with the fresh memory that it takes
_MARGIN, _MARGIN_ONCE_TIMED = 1.5, 1.2  # over the nominal time of a pass, and over what the last one predicts
_BYTES_TO_PLAN = 1200  # for each variable
_FEWEST_VARIABLES, _FEWEST_BITS, _MOST_BITS = 20_000, 4, 20
_PASSES_FOR_ROUNDS, _BITS_FOR_ROUNDS = 40, 7  # what the first round on each side takes
_PASSES_ON_A_LATTICE = 160  # to grow the tables until a guide gains more than four more bits would
_LEAP = 3  # bits; tables that are so much smaller take about a fifth of the time
_OFF_LATTICE = 3  # times a grid's cost, for other graphs
_TABLES_SHARE = 0.25  # of the memory, for each side; the program has the rest
_SUREST_MEAN, _LARGEST_PULL = 0.999, 20.0  # so that the moved fields are finite, and cost no digits


def is_too_large_for_rounds(count: int, seconds: float, is_spin_lattice: bool) -> bool:
    passes = _PASSES_ON_A_LATTICE if is_spin_lattice else _PASSES_FOR_ROUNDS
    return count >= _FEWEST_VARIABLES and passes * Cost.on_a_grid(count).seconds(_BITS_FOR_ROUNDS) > seconds


def one_pass_quote(count: int) -> Quote:
    """The cost on the smallest tables."""
    return Quote(
        count * _SECONDS_TO_PLAN + Cost.on_a_grid(count).seconds(_FEWEST_BITS), count * _BYTES_TO_PLAN
    )


def bound_unguided(
    model: Model, orders: OrderSearch, marginals: Floats | None, seconds: float, budget: Budget
) -> Iterator[Finding]:
    """Passes on the largest tables that should let them end within `seconds`, and never after the budget.

    A pass that does not end gives nothing. So smaller tables come first where they can, and set the pace.
    """
    tables, count, turn = model.tables, orders.graph.node_count, budget.within(seconds)
    if isinstance(model, IsingModel) and marginals is not None:
        tables = _with_fields_early(model, orders.sweep, marginals[1::2] - marginals[::2])
    scheme = Scheme(Kind.PEEL if orders.is_like_a_lattice else Kind.MIXED, orders.sweep, False)
    cost, planning = Cost.on_a_grid(count), count * _SECONDS_TO_PLAN
    pace = _MARGIN * (1 if orders.is_like_a_lattice else _OFF_LATTICE) * (1 if budget.threads > 1 else 2)
    done, most = 0, min(_MOST_BITS, budget.max_entries.bit_length() - 1)
    while not budget.expired:
        final = most
        while final > (done or _FEWEST_BITS) and planning + pace * cost.seconds(final) > turn.remaining:
            final -= 1
        if final <= done:
            return
        bits = final - _LEAP if final - _LEAP >= max(done + _LEAP, _BITS_FOR_ROUNDS) else final
        bits, began = bits if done or bits == final else _BITS_FOR_ROUNDS, turn.elapsed
        program = finish(scheme.plan(tables, bits, budget.memory), budget)
        layout = None if program is None else lay_out(program, False, budget.memory)
        if program is None or layout is None or layout.bytes > _TABLES_SHARE * budget.memory:
            most = bits - _LEAP
            continue
        planning, began = turn.elapsed - began, turn.elapsed
        run = partial(_one_pass, tables, program, layout, budget)
        lower, upper = budget.map(run, (LOWER, UPPER))
        pace = _MARGIN_ONCE_TIMED * (turn.elapsed - began) / cost.seconds(bits)
        yield Finding(
            lower=-math.inf if lower is None else lower,
            upper=math.inf if upper is None else upper,
            iterations=2,
            method="peel",
        )
        if not done and (middle := run(MIDDLE)) is not None:
            yield Finding(estimate=Estimate(log_z=middle, basis="propagation", rank=bits), method="peel")
        done = bits


def _one_pass(tables: Tables, program: Program, layout: Layout, budget: Budget, side: float) -> float | None:
    return finish(Passes.unguided(tables, program, layout).forward(side), budget)


def _with_fields_early(model: IsingModel, order: Integers, means: Floats) -> Tables:
    """The same log-weights, with each spin's coming pull moved onto the first edge that reaches it.

    Tables then know which states are likely, which stands in for a guide.
    """
    count, (first, second) = len(order), model.edges.T
    positions = np.empty_like(order)
    positions[order] = np.arange(count)
    second_is_later = positions[second] > positions[first]
    earlier, later = np.where(second_is_later, first, second), np.where(second_is_later, second, first)
    pulls = np.arctanh(np.clip(np.tanh(model.couplings) * means[later], -_SUREST_MEAN, _SUREST_MEAN))
    coming = np.clip(model.fields + sums_by(earlier, pulls, count), -_LARGEST_PULL, _LARGEST_PULL)
    soonest = np.full(count, count)
    np.minimum.at(soonest, later, positions[earlier])
    edges = np.flatnonzero(positions[earlier] == soonest[later])  # one for each spin, as edges are distinct
    moved, values = coming[later[edges], None], model.tables.values.copy()
    values[: 2 * count].reshape(-1, 2)[later[edges]] -= moved * [-1, 1]
    values[2 * count :].reshape(-1, 4)[edges] += moved * np.where(
        second_is_later[edges, None], [-1, 1, -1, 1], [-1, -1, 1, 1]
    )
    return model.tables._replace(values=frozen(values))
