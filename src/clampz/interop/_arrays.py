"""NumPy arrays, SciPy's sparse matrices and square data frames."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, expect
from ..formats.couplings.coding import Coding, matrix_entries, rbm_model, to_model
from ..models import IsingModel
from ..models.checks import as_array, as_log_weights, as_weights
from ..models.tables import MAX_VARIABLES


def from_matrix(
    matrix: Any,
    *,
    weights: str | None = None,
    states: str = "spin",
    beta: float = 1.0,
    labels: Iterable[Hashable] | None = None,
) -> IsingModel:
    """A dense or sparse matrix, symmetric or triangular, whose diagonal holds the fields.

    Each pair counts once, whereas s'As counts it twice. `weights` must be "score", "energy" or
    "cut", as for `read`. A data frame's columns are its labels.
    `states` and `beta` are as for `read` too, and `labels` names the rows.

    Examples:
        >>> cz.interop.from_matrix([[0, 2], [2, 0]], weights="energy").couplings.tolist()
        [-2.0]
    """
    from scipy import sparse

    if hasattr(matrix, "columns") and hasattr(matrix, "loc"):
        if matrix.shape[0] == matrix.shape[1] and set(matrix.index) == set(matrix.columns):
            matrix = matrix.loc[matrix.columns]
        labels = list(matrix.columns) if labels is None else labels
    if not sparse.issparse(matrix):
        matrix = as_log_weights("the matrix", matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"the matrix must be square, not of shape {matrix.shape}")
    if matrix.shape[0] > MAX_VARIABLES:
        raise InputError(f"the matrix has {matrix.shape[0]:,} rows; the limit is {MAX_VARIABLES:,}")
    listed = sparse.coo_array(matrix)
    pairs = np.stack([listed.row, listed.col], axis=1).astype(np.int64)
    entries = matrix_entries(range(matrix.shape[0]), pairs, as_log_weights("the matrix", listed.data))
    if labels is not None:
        expect(isinstance(labels, Iterable), "labels", "a list", labels)
        entries = entries._replace(labels=labels.tolist() if isinstance(labels, np.ndarray) else list(labels))
        if len(entries.labels) != matrix.shape[0]:
            raise InputError(f"there are {len(entries.labels)} labels for {matrix.shape[0]} rows")
    return to_model(entries, Coding(weights, states)).scaled(beta)


def from_rbm(weights: ArrayLike, visible_biases: ArrayLike, hidden_biases: ArrayLike) -> IsingModel:
    """log-weight = visible_biases . v + hidden_biases . h + h' weights v, over 0/1 units.

    `weights` has shape (hidden, visible). The variables are v0, v1, ..., then h0, h1, ...

    Examples:
        >>> cz.interop.from_rbm([[1, -1]], [0, 0], [0.5]).labels
        ('v0', 'v1', 'h0')
    """
    return rbm_model(
        as_weights("weights", weights, 2),
        as_weights("visible_biases", as_array("visible_biases", visible_biases).ravel()),
        as_weights("hidden_biases", as_array("hidden_biases", hidden_biases).ravel()),
    )
