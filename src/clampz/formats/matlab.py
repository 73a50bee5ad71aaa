"""A restricted Boltzmann machine in a MATLAB file, under the names that Hinton's code gives it."""

import io
import math
from typing import Any

from ..errors import InputError
from ..models import IsingModel
from ..models.checks import as_weights
from .pairwise import rbm_model
from .source import check_expansion

_NAMES = ("vishid", "visbiases", "hidbiases")


def parse(content: bytes) -> IsingModel:
    from scipy.io import loadmat, whosmat

    stream: Any = io.BytesIO(content)
    try:
        listed = [entry for entry in whosmat(stream) if entry[0] in _NAMES]
        if sorted(name for name, _, kind in listed if kind in ("double", "single")) != sorted(_NAMES):
            raise InputError(f"a .mat file must hold an RBM as the numeric arrays {', '.join(_NAMES)}")
        check_expansion(sum(8 * math.prod(map(int, shape)) for _, shape, _ in listed), len(content))
        arrays = loadmat(stream, variable_names=_NAMES)
    except InputError:
        raise
    except Exception as error:  # damage surfaces as almost any error
        raise InputError(f"it is not a MATLAB file that SciPy can read: {error}") from None
    weights, visible, hidden = (as_weights(name, arrays[name], 2) for name in _NAMES)
    return rbm_model(weights.T, visible.ravel(), hidden.ravel())
