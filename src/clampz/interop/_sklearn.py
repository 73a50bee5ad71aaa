"""scikit-learn's restricted Boltzmann machine."""

from __future__ import annotations

from typing import Any

from ..errors import InputError
from ..models import IsingModel
from ._arrays import from_rbm


def from_sklearn(rbm: Any) -> IsingModel:
    """A fitted `BernoulliRBM`, as `from_rbm` lays it out.

    Examples:
        >>> from sklearn.neural_network import BernoulliRBM
        >>> cz.interop.from_sklearn(BernoulliRBM(1).fit([[0, 1], [1, 1]])).labels
        ('v0', 'v1', 'h0')
    """
    parts = ("components_", "intercept_visible_", "intercept_hidden_")
    if not all(hasattr(rbm, part) for part in parts):
        raise InputError(f"expected a BernoulliRBM that has been fitted, not this {type(rbm).__name__}")
    return from_rbm(*(getattr(rbm, part) for part in parts))
