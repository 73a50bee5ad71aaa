"""A fitted model, in spins and in the data's own coding.

Where a column holds x = c + d s, the log-weight sum h s + sum J s s is, up to a constant,
sum a x + sum W x x with W_ij = J_ij / (d_i d_j) and a_i = h_i / d_i - sum_j W_ij c_j.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._arrays import Floats, Integers, sums_by
from .._text import Tabular, counted, shortened, text_table
from ..models import IsingModel, PairwiseModel
from ..queries.reporting import run_line
from ..result import plain_name
from .uncertainty import Uncertainty

#: A printed fit lists this many variables and edges, which fills a screen.
SHOWN_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class BaseFit(Tabular, ABC):
    model: IsingModel | PairwiseModel
    estimator: str  #: likelihood or pseudo-likelihood.
    method: str  #: What gave the likelihood's gradient; empty for pseudo-likelihood.
    l2: float
    l1: float | None  #: The strength that chose the edges.
    rows: int  #: Those that hold a value.
    converged: bool
    iterations: int
    stop_reason: str  #: converged, iterations, time, interrupted, or stalled.
    seconds: float
    warnings: tuple[str, ...]

    @abstractmethod
    def _parameters(self) -> dict[str, Any]: ...

    @abstractmethod
    def _details(self) -> tuple[tuple[str, str], list[str]]:
        """A last line for the summary, and the tables below it, that of the edges last."""

    def _matrix(self, values: Floats) -> Floats:
        matrix = np.zeros((len(self.model.labels),) * 2)
        matrix[tuple(self.model.edges.T)] = values
        return matrix + matrix.T

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON holds them."""
        model = self.model
        return {
            "labels": [plain_name(label) for label in model.labels],
            "state_names": [[plain_name(name) for name in names] for names in model.state_names],
            "edges": model.edges.tolist(),
            **self._parameters(),
            **{field.name: getattr(self, field.name) for field in fields(BaseFit)[1:]},
        }

    def __repr__(self) -> str:
        return f"Fit({self.model!r}, estimator={self.estimator!r}, converged={self.converged})"

    def __str__(self) -> str:
        model, estimator = self.model, self.estimator + (f" ({self.method})" if self.method else "")
        penalty = f"L2 {self.l2:g}" + ("" if self.l1 is None else f", edges chosen by L1 {self.l1:.3g}")
        last_line, tables = self._details()
        run = run_line(estimator, self.seconds, self.stop_reason) + ", not converged" * (not self.converged)
        summary = [
            ("model", f"{counted(len(model.labels), 'variable')}, {counted(len(model.edges), 'edge')}"),
            ("data", counted(self.rows, "row")),
            ("estimator", run),
            ("penalty", penalty),
            last_line,
        ]
        return "\n\n".join([text_table(summary), *(tables if len(model.edges) else tables[:-1])])


@dataclass(frozen=True, eq=False, repr=False)
class Fit(BaseFit):
    """`model.state_names` says which of a column's values became spin -1 and which +1."""

    model: IsingModel
    _uncertainty: Uncertainty
    _places: Integers  # where each of the model's edges is among the fitted ones

    @property
    def coding(self) -> Floats:
        """The numbers that each column's two values count as: themselves, or 0 and 1 for text."""
        pairs = [
            pair if all(isinstance(name, int | float) for name in pair) else (0, 1)
            for pair in self.model.state_names
        ]
        return np.array(pairs, np.float64)

    @property
    def weights(self) -> Floats:
        """W, for each edge, in log-weight = sum a_i x_i + sum W_ij x_i x_j over the data's `coding`."""
        weights: Floats = self.model.couplings / (self.coding @ [-0.5, 0.5])[self.model.edges].prod(axis=1)
        return weights

    @property
    def thresholds(self) -> Floats:
        """a, for each variable, in the same sum."""
        coding, edges = self.coding, self.model.edges
        pulls = self.weights[:, None] * coding.mean(axis=1)[edges[:, ::-1]]
        return self.model.fields / (coding @ [-0.5, 0.5]) - sums_by(edges.ravel(), pulls.ravel(), len(coding))

    @property
    def weight_matrix(self) -> Floats:
        """`weights` as a symmetric matrix, in the order of the labels, with 0 where there is no edge."""
        return self._matrix(self.weights)

    @property
    def weight_errors(self) -> Floats:
        """The standard error of each of `weights`, given the edges. It is worked out on first use."""
        variances = self._uncertainty.covariance.diagonal()[len(self.model.fields) + self._places]
        errors: Floats = np.sqrt(variances) / np.abs(self.coding @ [-0.5, 0.5])[self.model.edges].prod(axis=1)
        return errors

    @property
    def threshold_errors(self) -> Floats:
        """The standard error of each of `thresholds`."""
        covariance, edges, count = self._uncertainty.covariance, self.model.edges, len(self.model.fields)
        halves, own = self.coding @ [-0.5, 0.5], np.arange(count)
        pulls = self.coding.mean(axis=1)[edges[:, ::-1]] / halves[edges].prod(axis=1, keepdims=True)
        places = np.append(own, edges), np.append(own, np.repeat(count + self._places, 2))
        slopes: Any = csr_array((np.append(1 / halves, -pulls), places), shape=(count, len(covariance)))
        errors: Floats = np.sqrt(np.maximum((slopes @ (slopes @ covariance).T).diagonal(), 0))
        return errors

    def _parameters(self) -> dict[str, Any]:
        is_quick = self._uncertainty.is_quick
        return {
            **{name: getattr(self.model, name).tolist() for name in ("fields", "couplings")},
            **{name: getattr(self, name).tolist() for name in ("coding", "thresholds", "weights")},
            **{
                name: getattr(self, name).tolist() if is_quick else None
                for name in ("threshold_errors", "weight_errors")
            },
        }

    def _details(self) -> tuple[tuple[str, str], list[str]]:
        model, errors = self.model, ["error"] * self._uncertainty.is_quick
        own = np.column_stack([model.fields, self.thresholds, *(self.threshold_errors for _ in errors)])
        paired = np.column_stack([model.couplings, self.weights, *(self.weight_errors for _ in errors)])
        named = zip(model.labels[:SHOWN_ROWS], model.state_names, own, strict=False)
        variables = [printed_row([label, *names], *numbers) for label, names, numbers in named]
        strongest = np.argsort(-np.abs(model.couplings), kind="stable")[:SHOWN_ROWS]
        edges = [printed_row([model.labels[end] for end in model.edges[at]], *paired[at]) for at in strongest]
        return (
            "coding",
            "h and J are over spins; a and W over the data's values, text counting as 0 and 1",
        ), [
            listed(["variable", "spin -1", "spin +1", "h", "a", *errors], variables, len(model.fields)),
            listed(["edge", "", "J", "W", *errors], edges, len(model.edges)),
        ]


def printed_row(names: list[Hashable], *numbers: float) -> list[str]:
    return [shortened(str(name)) for name in names] + [f"{number: .4f}" for number in numbers]


def listed(header: list[str], rows: list[list[str]], total: int) -> str:
    return text_table([header, *rows]) + (
        f"\n... and {total - len(rows):,} more" if total > len(rows) else ""
    )
