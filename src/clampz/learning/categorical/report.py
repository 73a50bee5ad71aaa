"""A fitted pairwise model, with a strength for each edge."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Floats
from ...models import PairwiseModel
from ..report import SHOWN_ROWS, BaseFit, listed, printed_row


@dataclass(frozen=True, eq=False, repr=False)
class CategoricalFit(BaseFit):
    """`model.table` has a table for each edge, whose rows and columns add up to 0.

    A column with fewer values than another has spare states, named `unused 1` and so on, which are forbidden.
    """

    model: PairwiseModel
    #: For each edge, the standard deviation of its interaction under the data's frequencies of single states.
    #: Between two balanced spins it would be the size of the coupling.
    strengths: Floats

    @property
    def strength_matrix(self) -> Floats:
        """`strengths` as a symmetric matrix."""
        return self._matrix(self.strengths)

    @property
    def contact_scores(self) -> Floats:
        """A symmetric matrix of the tables' Frobenius norms, less the average product (Dunn et al., 2008)."""
        norms = self._matrix(np.linalg.norm(self._tables, axis=(1, 2)))
        totals, count = norms.sum(axis=0), len(norms)
        scores: Floats = norms - np.outer(totals, totals) * count / ((count - 1) * totals.sum() or 1)
        np.fill_diagonal(scores, 0.0)
        return scores

    @property
    def _tables(self) -> Floats:
        size = self.model.unaries.shape[1]
        return self.model.table.reshape(-1, size, size)

    def _parameters(self) -> dict[str, Any]:
        unaries = self.model.unaries.tolist()
        return {
            "unaries": [[None if value == -np.inf else value for value in row] for row in unaries],
            "tables": self._tables.tolist(),
            "strengths": self.strengths.tolist(),
            "contact_scores": self.contact_scores[tuple(self.model.edges.T)].tolist(),
        }

    def _details(self) -> tuple[tuple[str, str], list[str]]:
        model, strongest = self.model, np.argsort(-self.strengths, kind="stable")[:SHOWN_ROWS]
        sizes = sorted(set((model.unaries > -np.inf).sum(axis=1).tolist()))
        states = " to ".join(map(str, dict.fromkeys([sizes[0], sizes[-1]])))
        edges = [
            printed_row([model.labels[end] for end in model.edges[at]], self.strengths[at])
            for at in strongest
        ]
        return ("states", f"{states} a variable"), [listed(["edge", "", "strength"], edges, len(model.edges))]
