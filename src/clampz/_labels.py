"""Finding a variable by its label."""

from collections.abc import Hashable, Sequence
from typing import Any


class LabelIndex:
    """A label may be given as the text that it prints as, unless another label is that text."""

    def __init__(self, labels: Sequence[Hashable]) -> None:
        self._labels, self._places = labels, dict[Hashable, int]()
        if not isinstance(labels, range):  # A table of a large model's numbers would outweigh the model.
            self._places.update((str(label), index) for index, label in enumerate(labels))
            self._places.update((label, index) for index, label in enumerate(labels))

    def get(self, label: Any, default: int | None = None) -> int | None:
        if not isinstance(self._labels, range):
            return self._places.get(label, self._places.get(str(label), default))
        try:
            number = int(label)
        except (TypeError, ValueError, OverflowError):
            return default
        is_label = number in self._labels and (number == label or str(number) == str(label))
        return self._labels.index(number) if is_label else default

    def __contains__(self, label: object) -> bool:
        return self.get(label) is not None
