"""Running belief propagation on a simple factor graph, and reading its beliefs.

A sweep goes inwards along the trees that hang off the graph, over the core, and out again. On a forest
one sweep is exact. With `weights` the propagation is tree-reweighted: tables are divided by them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from ..._arrays import Floats, Integers, owners_of, positions_of, softmax_runs, starts_of, sums_by
from ...core.budget import Budget
from ...graph.forests import strip_leaves
from ...models import Tables
from ..interface import Branch, key_places
from ..schedule import Outcome, Schedule, iterate_one
from .kernels import MessageLayout, add_cavities, update_factors

_NEGLIGIBLE = 800.0  # No float can hold a ratio whose log is this large.
_ENTRIES_IN_A_SLICE = 1 << 21  # So many entries come between looks at the clock.
_MIXER = np.int64(-0x61C8864680B583EB)  # This multiplier is odd, and its bits are well spread.


class FactorMessages(NamedTuple):
    """What a run leaves for the next: each entry of each message, by ascending key."""

    keys: Integers
    messages: Floats


class TableGraph:
    """A simple factor graph, laid out for sweeps. Unary factors have messages too, which stay 0."""

    def __init__(self, tables: Tables, weights: Floats | None = None) -> None:
        self.tables, self.count = tables, len(tables.cardinalities)
        self.first_state = starts_of(tables.cardinalities)
        self.unary = tables.values[: self.first_state[-1]]
        weights = np.ones(tables.factor_count) if weights is None else weights
        sizes = np.diff(tables.starts)
        logs = tables.values / np.repeat(weights, sizes)
        self._tops = np.maximum.reduceat(logs, tables.starts[:-1])
        logs -= np.repeat(self._tops, sizes)
        slot_starts = starts_of(tables.cardinalities[tables.scopes])
        states = positions_of(self.first_state, tables.scopes)
        self.layout = MessageLayout(
            tables.scope_starts.copy(), slot_starts, states, tables.starts.copy(), logs, np.exp(logs), weights
        )
        self._owners = owners_of(tables.scope_starts)
        self.entry_weights = np.repeat(weights[self._owners], np.diff(slot_starts))
        depths = np.minimum.reduceat(np.where(logs > -np.inf, logs, 0.0), tables.starts[:-1])
        # No message on a forest spans more than this.
        self._floor = float(depths.sum() - np.log(tables.cardinalities).sum() - _NEGLIGIBLE)
        self._room = 2 * int(sizes.max())
        self._plan_sweep(sizes)

    def _plan_sweep(self, sizes: Integers) -> None:
        count, tables = self.count, self.tables
        links = np.stack([tables.scopes[count:], self._owners[count:]], axis=1)  # factors follow variables
        leaves = strip_leaves(tables.factor_count, links)
        self.is_forest = len(leaves) == len(links)
        self._inward_slots = count + (leaves[leaves & 1 == 1] >> 1)
        self._child_slots = count + (leaves[leaves & 1 == 0] >> 1)
        self._inwards = self._owners[self._inward_slots]
        core = np.delete(np.arange(count, tables.factor_count), self._inwards - count)
        order = np.concatenate([self._inwards, core, self._inwards[::-1]])
        cuts = np.flatnonzero(np.diff(np.cumsum(sizes[order]) // _ENTRIES_IN_A_SLICE)) + 1
        self._slices = np.split(order, cuts)

    def _workspace(self) -> tuple[Floats, Floats, Floats]:
        return np.zeros((2, len(self._owners))), np.empty((3, len(self.layout.states))), np.empty(self._room)

    def beliefs(self, messages: Floats) -> Floats:
        return self.unary + sums_by(self.layout.states, self.entry_weights * messages, len(self.unary))

    def propagate(self, messages: Floats, schedule: Schedule, budget: Budget) -> Outcome:
        """Iterate the messages in place."""
        workspace = self._workspace()
        np.maximum(messages, self._floor, out=messages)

        def sweep(damping: float) -> float:
            beliefs, change = self.beliefs(messages), 0.0  # afresh, so that rounding cannot build up
            for index, order in enumerate(self._slices):
                if index and budget.expired:
                    return np.inf
                step = update_factors(self.layout, order, messages, beliefs, *workspace, damping, self._floor)
                change = max(change, step)
            return change

        return iterate_one(sweep, schedule, budget)

    def sum_forest(self) -> tuple[float, Floats]:
        """The log Z of a forest, as what was shifted out on the way in plus the roots, and its messages."""
        messages, beliefs, workspace = np.zeros(len(self.layout.states)), self.unary.copy(), self._workspace()
        update_factors(self.layout, self._inwards, messages, beliefs, *workspace, 0.0, self._floor)
        cavity_shifts, message_shifts = workspace[0]
        totals = np.logaddexp.reduceat(beliefs, self.first_state[:-1])
        roots = np.delete(totals, self.tables.scopes[self._child_slots])
        shifted = cavity_shifts[self._child_slots].sum() + message_shifts[self._inward_slots].sum()
        log_z = self.tables.offset + self._tops[self.count :].sum() + shifted + roots.sum()
        # The messages to children came from parents that were not yet complete.
        messages[positions_of(self.layout.slot_starts, self._child_slots)] = 0.0
        outwards = self._inwards[::-1].copy()
        update_factors(self.layout, outwards, messages, self.beliefs(messages), *workspace, 0.0, self._floor)
        return float(log_z), messages

    def joint_beliefs(self, messages: Floats) -> Floats:
        """Each factor's belief, laid out as `tables.values`. It begins with the variables' marginals."""
        beliefs, joint = self.beliefs(messages), np.empty(len(self.tables.values))
        cavities = beliefs[self.layout.states] - messages
        slot_starts = self.layout.slot_starts
        cavities -= np.repeat(np.maximum.reduceat(cavities, slot_starts[:-1]), np.diff(slot_starts))
        add_cavities(self.layout, cavities, joint)
        joint += self.layout.logs
        joint[: len(beliefs)] = beliefs
        return softmax_runs(joint, self.tables.starts)[0]

    def bethe_value(self, joint: Floats) -> float:
        """The expected log-weight plus the Bethe entropy of these beliefs. It bounds nothing."""
        tables, believed = self.tables, joint > 0
        surplus = np.repeat(np.bincount(tables.scopes) - 1, tables.cardinalities)
        entropies = entr(joint)
        energy = (joint[believed] * tables.values[believed]).sum()
        return float(tables.offset + energy + entropies.sum() - (surplus * entropies[: len(surplus)]).sum())

    def message_keys(self, branch: Branch) -> Integers:
        """A hash of each entry's scope and state in the original's numbering. A clash costs only sweeps."""
        codes = (branch.reduction.variables + 1) * _MIXER
        codes = (codes ^ (codes >> 29)) * _MIXER
        scopes = np.add.reduceat(codes[self.tables.scopes], self.tables.scope_starts[:-1])
        by_entry = np.repeat(scopes[self._owners], np.diff(self.layout.slot_starts))
        keys: Integers = by_entry + branch.reduction.kept_states[self.layout.states]
        return keys

    def leaning_messages(self, preferences: Floats) -> Floats:
        """Messages that add these log-weights to the beliefs, shared between each variable's factors."""
        states, unary_entries = self.layout.states, len(self.unary)
        shares = sums_by(states[unary_entries:], self.entry_weights[unary_entries:], unary_entries)
        messages = preferences[states] / np.maximum(shares, 1.0)[states]
        messages[:unary_entries] = 0.0
        return messages

    def starting_messages(self, branch: Branch, state: object) -> Floats:
        """The messages in `state`, or else ones that lean as the start's marginals do, or else none."""
        if isinstance(state, FactorMessages):
            places = key_places(state.keys, self.message_keys(branch))
            messages = np.where(places >= 0, state.messages[places], 0.0)
            messages[: len(self.unary)] = 0.0
            return messages
        marginals = branch.starting_marginals()
        if marginals is None:
            return np.zeros(len(self.layout.states))
        return self.leaning_messages(np.log(marginals + 1e-9))

    def state_of(self, branch: Branch, messages: Floats) -> FactorMessages:
        keys = self.message_keys(branch)
        order = np.argsort(keys)
        return FactorMessages(keys[order], messages[order])
