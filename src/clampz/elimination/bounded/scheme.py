"""The ways to approximate one model: an order, and a kind of split."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from ..._arrays import Floats, Integers
from ...core.slices import Work
from ...models import Tables
from ...models.tables import MAX_SCOPE
from ..layout import Layout, lay_out
from ..orders import restricted_order
from ..program import Program
from .passes import Passes
from .split_plan import BYTES_PER_STEP, Rules, plan_splits

_SECONDS_TO_LAY_OUT = 5e-4  # Laying out a program takes this long...
_SECONDS_PER_STEP = 3e-7  # ...and this much longer for each step.
_SECONDS_PER_FORWARD_STEP = 1e-7
_HAIR = 1e-9  # Bits are logs of whole numbers, which rounding must not push just below them.


class Kind(Enum):
    """What a split does with a table that holds too many variables."""

    PEEL = auto()  #: It peels them off one by one. This is best on lattices.
    MIXED = auto()  #: It peels off one, or else makes a mini-bucket. This is best on most sparse graphs.
    BUCKETS = auto()  #: It makes a mini-bucket with a maximum or a minimum.
    WEIGHTED = auto()  #: It makes a weighted mini-bucket, which bounds only above, and suits many states.

    @property
    def max_peels(self) -> int:
        return {Kind.PEEL: MAX_SCOPE, Kind.MIXED: 1}.get(self, 0)

    @property
    def method(self) -> str:
        return "peel" if self.max_peels else "mini-bucket"


@dataclass(frozen=True, eq=False)
class Scheme:
    kind: Kind
    order: Integers

    def restricted(self, variables: Integers) -> "Scheme":
        """The scheme for the sub-model on these variables."""
        return replace(self, order=restricted_order(self.order, variables))

    def shift_bits(self, bits: Any) -> Any:
        """The size of the shift tables that go best with buckets of this size, or of each of these."""
        return bits / 2 if self.kind is Kind.PEEL else np.minimum(bits, bits // 2 + 2)

    def plan(self, tables: Tables, bits: float | Floats, memory: float) -> Work[Program | None]:
        """A program whose buckets have at most 2^bits entries, or None if it does not fit the memory.

        The size may differ from variable to variable.
        """
        each = np.broadcast_to(np.asarray(bits, np.float64), len(self.order))
        rules = Rules(np.exp2(each + _HAIR), np.exp2(self.shift_bits(each) + _HAIR), self.kind.max_peels)
        return plan_splits(tables, self.order, rules, memory)

    def plan_forwards(
        self, tables: Tables, bits: float | Floats, memory: float
    ) -> Work[tuple[Program, Layout] | None]:
        """The same with a layout for passes that only go forwards, or None if they do not fit the memory."""
        if (program := (yield from self.plan(tables, bits, memory))) is None:
            return None
        yield _SECONDS_PER_FORWARD_STEP * program.step_count
        layout = lay_out(program, False, memory)
        needed = layout.bytes + 8 * program.sizes.max() + BYTES_PER_STEP * program.step_count
        return (program, layout) if needed <= memory else None

    def build(
        self, tables: Tables, bits: float | Floats, memory: float, keep_all: bool = True
    ) -> Work[Passes | None]:
        """The program with its tables, or None if they do not fit the memory."""
        program = yield from self.plan(tables, bits, memory)
        if program is None:
            return None
        yield _SECONDS_TO_LAY_OUT + _SECONDS_PER_STEP * program.step_count
        return Passes.within(tables, program, self.kind is Kind.WEIGHTED, memory, keep_all)
