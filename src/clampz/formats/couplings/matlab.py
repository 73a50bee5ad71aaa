"""A restricted Boltzmann machine in a MATLAB file, under the names that Hinton's code gives it.

SciPy's reader can crash the interpreter on a damaged file, so it runs in a process of its own.
"""

import io
import math
import subprocess
import sys
from typing import Any

import numpy as np

from ...errors import InputError
from ...models import IsingModel
from ...models.checks import as_weights
from ..source import check_expansion
from .coding import rbm_model

_NAMES = ("vishid", "visbiases", "hidbiases")


def parse(content: bytes, stored: int) -> IsingModel:
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(stored)], input=content, capture_output=True
    )
    if child.returncode:
        causes = child.stderr.decode(errors="replace").splitlines() or ["it is damaged"]
        raise InputError(f"cannot read an RBM from this MATLAB file: {causes[-1]}")
    arrays = np.load(io.BytesIO(child.stdout))
    weights, visible, hidden = (as_weights(name, arrays[name], 2) for name in _NAMES)
    return rbm_model(weights.T, visible.ravel(), hidden.ravel())


def _as_npz(content: bytes, stored: int) -> bytes:
    from scipy.io import loadmat, whosmat

    stream: Any = io.BytesIO(content)
    listed = [entry for entry in whosmat(stream) if entry[0] in _NAMES]
    if sorted(name for name, _, kind in listed if kind in ("double", "single")) != sorted(_NAMES):
        raise InputError(f"it must hold the numeric arrays {', '.join(_NAMES)}")
    check_expansion(sum(8 * math.prod(map(int, shape)) for _, shape, _ in listed), stored)
    arrays, saved = loadmat(stream, variable_names=_NAMES), io.BytesIO()
    np.savez(saved, **{name: arrays[name] for name in _NAMES})
    return saved.getvalue()


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(_as_npz(sys.stdin.buffer.read(), int(sys.argv[1])))
    except Exception as error:  # damage surfaces as almost any error
        sys.exit(str(error) or "it is damaged")
