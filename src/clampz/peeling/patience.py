"""When to stop iterating: when a pass gains less than its time would gain from larger tables."""

import math
from dataclasses import dataclass, field

_CLOSE = 0.15  # A pass within this share of the gap from the final value was the last that was needed.
_UNKNOWN_GAP = 10.0  # The gap counts as so many nats where the other side is infinite.


@dataclass
class Patience:
    gain: float  #: What doubling the work is expected to gain, as a share of the gap.
    max_passes: int
    window: int  #: The passes over which progress is judged.
    losses: list[float] = field(default_factory=list)  #: The best so far after each pass; lower is better.

    def goes_on(self, loss: float, gap: float) -> bool:
        self.losses.append(min([loss, *self.losses[-1:]]))
        count = len(self.losses)
        if count >= self.max_passes or gap <= 0 or self.losses[-1] == -math.inf:
            return False
        if count <= self.window + 1:
            return True
        gained = self.losses[-1 - self.window] - self.losses[-1]
        scale = gap if math.isfinite(gap) else max(1.0, self.losses[0] - self.losses[-1])
        return gained > self.gain * scale * self.window / count

    def useful_passes(self, gap: float) -> int:
        """How many passes it took to come close to the final value."""
        close = self.losses[-1] + _CLOSE * (gap if math.isfinite(gap) else _UNKNOWN_GAP)
        return next((count for count, loss in enumerate(self.losses, 1) if loss <= close), len(self.losses))
