"""Moving a forward pass, between two steps, to another program that begins with the same steps.

Those steps would have made the same tables in either, so the pass ends with the second program's value.
Only the order of a table's axes may differ, since the step that reads it chooses that.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays import Floats
from ...models import Tables
from ..blocks import Memory
from ..program import Program


class Front(NamedTuple):
    """What the later steps need of the earlier ones."""

    factors: Floats  #: The model's own tables, which lie first in every layout.
    made: dict[int, tuple[list[int], Floats]]  #: The scope and the entries of each other table still unread.

    @classmethod
    def after(cls, steps: int, program: Program, memory: Memory, tables: Tables) -> "Front":
        first, last = tables.factor_count, program.outputs[steps - 1]
        is_unread = np.ones(len(program.sizes), np.bool_)
        is_unread[program.inputs[: program.input_starts[steps]]] = False
        made = {}
        for table in (first + np.flatnonzero(is_unread[first : last + 1])).tolist():
            scope, entries = _table(table, program, memory)
            made[table] = scope, entries.copy()
        return cls(memory.values[: len(tables.values)].copy(), made)

    def put(self, program: Program, memory: Memory) -> None:
        memory.values[: len(self.factors)] = self.factors
        for table, (old_scope, old_entries) in self.made.items():
            scope, entries = _table(table, program, memory)
            entries[...] = old_entries.transpose([old_scope.index(variable) for variable in scope])


def _table(table: int, program: Program, memory: Memory) -> tuple[list[int], Floats]:
    scope = program.scopes[program.scope_starts[table] : program.scope_starts[table + 1]]
    entries = memory.values[memory.places[table] :][: int(program.sizes[table])]
    return scope.tolist(), entries.reshape(program.cardinalities[scope])
