"""A fitted model, in spins and in the data's own coding.

Where a column holds x = c + d s, the log-weight sum h s + sum J s s is, up to a constant,
sum a x + sum W x x with W_ij = J_ij / (d_i d_j) and a_i = h_i / d_i - sum_j W_ij c_j.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Floats, sums_by
from .._text import counted, shortened, text_table
from ..models import IsingModel
from ..queries.reporting import run_line
from ..result import plain_name

_SHOWN_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """`model.state_names` says which of a column's values became spin -1 and which +1."""

    model: IsingModel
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

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON holds them."""
        model = self.model
        return {
            "labels": [plain_name(label) for label in model.labels],
            "state_names": [[plain_name(name) for name in names] for names in model.state_names],
            **{name: getattr(model, name).tolist() for name in ("fields", "edges", "couplings")},
            **{name: getattr(self, name).tolist() for name in ("coding", "thresholds", "weights")},
            **{name: value for name, value in vars(self).items() if name != "model"},
        }

    def __repr__(self) -> str:
        return f"Fit({self.model!r}, estimator={self.estimator!r}, converged={self.converged})"

    def __str__(self) -> str:
        model, estimator = self.model, self.estimator + (f" ({self.method})" if self.method else "")
        penalty = f"L2 {self.l2:g}" + ("" if self.l1 is None else f", edges chosen by L1 {self.l1:.3g}")
        summary = [
            ("model", f"{counted(len(model.fields), 'variable')}, {counted(len(model.edges), 'edge')}"),
            ("data", counted(self.rows, "row")),
            (
                "estimator",
                run_line(estimator, self.seconds, self.stop_reason)
                + ", not converged" * (not self.converged),
            ),
            ("penalty", penalty),
            ("coding", "h and J are over spins; a and W over the data's values, text counting as 0 and 1"),
        ]
        named = zip(
            model.labels[:_SHOWN_ROWS], model.state_names, model.fields, self.thresholds, strict=False
        )
        variables = [_row([label, *names], field, threshold) for label, names, field, threshold in named]
        strongest, weights = np.argsort(-np.abs(model.couplings), kind="stable")[:_SHOWN_ROWS], self.weights
        edges = [
            _row([model.labels[end] for end in model.edges[at]], model.couplings[at], weights[at])
            for at in strongest
        ]
        tables = [
            text_table(summary),
            _listed(["variable", "spin -1", "spin +1", "h", "a"], variables, len(model.fields)),
            _listed(["edge", "", "J", "W"], edges, len(model.edges)),
        ]
        return "\n\n".join(tables if edges else tables[:2])


def _row(names: list[Hashable], *numbers: float) -> list[str]:
    return [shortened(str(name)) for name in names] + [f"{number: .4f}" for number in numbers]


def _listed(header: list[str], rows: list[list[str]], total: int) -> str:
    return text_table([header, *rows]) + (
        f"\n... and {total - len(rows):,} more" if total > len(rows) else ""
    )
