"""When to stop packing. Its bound moves in fits, as the searches reach further."""

import math

_PATIENCE = 3  # It stops once it has taken so many times the steps that its last gain took...
_FEWEST_STEPS = 8  # ...and so many more.
_GAIN = 1e-3  # Less than this share of the gap is no gain.


class SignedPatience:
    upper = math.inf  #: As of the last gain.
    _steps = _gained_at = 0

    def note(self, upper: float, lower: float) -> None:
        """A step has ended with this bound."""
        self._steps += 1
        if upper < self.upper - _GAIN * min(upper - lower, abs(upper)):
            self.upper, self._gained_at = upper, self._steps

    @property
    def is_over(self) -> bool:
        return self._steps > _PATIENCE * self._gained_at + _FEWEST_STEPS
