"""dimod's binary quadratic models, whose numbers are energies."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._extras import require
from ..errors import InputError
from ..formats.couplings.coding import as_ising
from ..models import IsingModel, Model


def from_dimod(bqm: Any, beta: float = 1.0) -> IsingModel:
    """A `BinaryQuadraticModel`: log-weight = -beta energy. States keep its names, -1/1 or 0/1.

    Examples:
        >>> import dimod
        >>> cz.interop.from_dimod(dimod.BQM.from_ising({}, {("a", "b"): 1})).couplings.tolist()
        [-1.0]
    """
    if not hasattr(bqm, "to_numpy_vectors") or not hasattr(bqm, "vartype"):
        raise InputError(f"expected a dimod BinaryQuadraticModel, not {type(bqm).__name__}")
    labels = list(bqm.variables)
    linear, (first, second, quadratic), offset = bqm.to_numpy_vectors(variable_order=labels)
    build = IsingModel if bqm.vartype.name == "SPIN" else IsingModel.from_products
    return build(
        -linear, np.stack([first, second], axis=1), -quadratic, offset=-offset, labels=labels
    ).scaled(beta)


def to_dimod(model: Model) -> Any:
    """A `BinaryQuadraticModel` over spins whose energy is minus the log-weight.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> float(cz.interop.to_dimod(pair).energy({0: 1, 1: 1}))
        -0.5
    """
    dimod, ising = require("dimod", "dimod"), as_ising(model, "a dimod model")
    quadratic = (*ising.edges.T.copy(), -ising.couplings)
    return dimod.BinaryQuadraticModel.from_numpy_vectors(
        -ising.fields, quadratic, -ising.offset, "SPIN", variable_order=list(ising.labels)
    )
