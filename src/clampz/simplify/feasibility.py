"""Finding an assignment that no factor forbids, as a problem of satisfiability."""

import numpy as np

from .._arrays import Flags, Floats, Integers, frozen, owners_of, starts_of
from ..core.budget import Budget
from ..core.slices import Work, finish
from ..models import FactorGraph, Tables
from .propagation import NONE
from .satisfiability import Satisfier

# Zeros that need more literals are not searched, since their clauses would be too large.
_MAX_LITERALS = 20_000_000


def literals_of_states(sizes: Integers) -> Integers:
    """The literal that says so, for each state of each variable. Two states share a bit."""
    first_state, first_bit = starts_of(sizes), starts_of(np.where(sizes == 2, 1, sizes))
    owners = owners_of(first_state)
    ranks = np.arange(len(owners)) - first_state[owners]
    literals: Integers = 2 * first_bit[owners] + np.where(sizes[owners] == 2, ranks, 2 * ranks + 1)
    return literals


class Constraints:
    """A simple model's zeros as clauses, over a bit for each variable of two states and each other state."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self._first_state = tables, starts_of(tables.cardinalities)
        self._solver: Satisfier | None = None
        self._literals = literals_of_states(tables.cardinalities)
        self._forbidden = np.flatnonzero(tables.values == -np.inf)

    @property
    def contradictory(self) -> bool:
        """Whether the search has proved that Z = 0."""
        return self._solver is not None and self._solver.contradictory

    def find(self, preferences: Floats, budget: Budget) -> Integers | None:
        """The outcome of `search`, or None if the budget ends first. It takes a slice in any case."""
        return finish(self.search(preferences), budget, is_eager=True)

    def search(self, preferences: Floats) -> Work[Integers | None]:
        """Allowed states that lean to the highest preferences. None if there are none, or too many clauses.

        It tries each variable's favourite first, and then rules the other states out, least preferred first.
        """
        tables, owners, firsts = self._tables, owners_of(self._first_state), self._first_state[:-1]
        ranked = np.lexsort((-preferences, owners))
        favourites = ranked[firsts] - firsts
        if not len(self._forbidden) or tables.values[tables.entries_at(favourites[None])].min() > -np.inf:
            return favourites
        if len(self._forbidden) * int(tables.arities.max()) > _MAX_LITERALS:
            return None
        self._solver = self._solver or self._encode()
        others = self._literals[np.delete(ranked, firsts)[::-1]] ^ 1
        chosen = yield from self._solve(self._solver, np.append(self._literals[ranked[firsts]], others))
        return None if chosen is None else np.lexsort((-preferences, ~chosen, owners))[firsts] - firsts

    def impossible_states(self, budget: Budget) -> Flags:
        """The states that are proved, in the time, to be in no allowed assignment.

        Each search insists on one state that no solution has shown yet, and leans to all the others.
        """
        count = int(self._first_state[-1])
        is_impossible, is_open = np.zeros(count, np.bool_), np.ones(count, np.bool_)
        if not 0 < len(self._forbidden) * int(self._tables.arities.max(initial=0)) <= _MAX_LITERALS:
            return is_impossible
        solver = self._solver = self._solver or self._encode()
        while is_open.any() and not budget.expired:
            search = self._solve(solver, self._literals[np.argsort(~is_open, kind="stable")], insists=True)
            chosen = finish(search, budget, is_eager=True)
            if solver.contradictory:
                return np.ones(count, np.bool_)
            is_impossible = np.isin(self._literals ^ 1, solver.forced)
            is_open &= ~is_impossible if chosen is None else ~is_impossible & ~chosen
        return is_impossible

    def _solve(self, solver: Satisfier, literals: Integers, insists: bool = False) -> Work[Flags | None]:
        """Which states hold in a solution that leans to the first literal of each bit."""
        solver.prefer(literals[np.sort(np.unique(literals >> 1, return_index=True)[1])])
        values = yield from solver.search(int(literals[0]) if insists else NONE)
        return None if values is None else values[self._literals >> 1] == self._literals & 1

    def _encode(self) -> Satisfier:
        """Each variable has a true state. Any choice among them is allowed, so it may have several."""
        tables, is_wide = self._tables, self._tables.cardinalities > 2
        sizes, literals = (
            [tables.cardinalities[is_wide]],
            [self._literals[np.repeat(is_wide, tables.cardinalities)]],
        )
        factors = np.searchsorted(tables.starts, self._forbidden, "right") - 1
        arities = tables.arities[factors]
        for arity in np.unique(arities):
            members = factors[arities == arity]
            rest = self._forbidden[arities == arity] - tables.starts[members]
            clauses = np.empty((len(members), arity), np.int64)
            for axis in reversed(range(arity)):
                variables = tables.scopes[tables.scope_starts[members] + axis]
                rest, states = np.divmod(rest, tables.cardinalities[variables])
                clauses[:, axis] = self._literals[self._first_state[variables] + states] ^ 1
            sizes.append(np.full(len(members), arity))
            literals.append(clauses.ravel())
        return Satisfier(
            int(self._literals[-1]) // 2 + 1, starts_of(np.concatenate(sizes)), np.concatenate(literals)
        )


def with_backbone(tables: Tables, budget: Budget) -> FactorGraph:
    """A simple model with the same log-weights, in which the unary factors forbid the impossible states."""
    values = tables.values.copy()
    values[np.flatnonzero(Constraints(tables).impossible_states(budget))] = -np.inf
    return FactorGraph._trusted(tables._replace(values=frozen(values)))
