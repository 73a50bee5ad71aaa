"""Evidence files in UAI form, by index."""

import numpy as np

from ..errors import InputError
from ..models import Model
from .tokens import Tokens, without_comments


def apply(model: Model, text: str) -> Model:
    """The UAI forms are told apart by their number of tokens, not by their lines."""
    tokens = Tokens(without_comments(text))
    numbers = tokens.integers(np.arange(len(tokens)), "evidence").tolist()
    if not numbers or len(numbers) == 1 + 2 * numbers[0]:
        pairs = numbers[1:]
    elif len(numbers) > 1 and numbers[0] == 1 and len(numbers) == 2 + 2 * numbers[1]:
        pairs = numbers[2:]
    else:
        raise InputError(
            f"UAI evidence is a count k and then k pairs, but {len(numbers) - 1} numbers follow the "
            f"count {numbers[0]}; the file is damaged or holds several samples"
        )
    states: dict[int, int] = {}
    for variable, state in zip(pairs[::2], pairs[1::2], strict=True):
        if states.setdefault(variable, state) != state:
            raise InputError(
                f"the evidence gives variable {variable} two values, {states[variable]} and {state}"
            )
    return model.clamp(states)
