"""The random models of the studies, and the tables that the studies fill."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..models import IsingModel
from ..models.families import PAPER_GRAPHS, paper_graph, random_model

StudyRow = dict[str, Any]

KINDS = ("attractive", "general")
MAX_FIELDS = (0.1, 2.0)  #: A setting draws its fields up to one of these sizes...
MAX_WEIGHTS = (2, 4, 8, 12, 16)  #: ...and its weights up to one of these.


class Case(NamedTuple):
    """One random model, in the agreement coding. Its fields are the first columns of each table."""

    graph: str
    kind: str
    max_field: float
    max_weight: int
    seed: int
    model: int

    def build(self) -> IsingModel:
        """The model depends on the case alone, so the order and place of the work change nothing."""
        setting = PAPER_GRAPHS.index(self.graph), KINDS.index(self.kind), MAX_FIELDS.index(self.max_field)
        generator = np.random.default_rng([self.seed, *setting, self.max_weight, self.model])
        return random_model(
            *paper_graph(self.graph, generator),
            generator,
            max_field=self.max_field,
            max_weight=self.max_weight,
            attractive=self.kind == "attractive",
        )


def cases(
    graphs: Sequence[str], max_fields: Sequence[float], max_weights: Sequence[int], seed: int, models: int
) -> list[Case]:
    """Every combination, the settings running fastest so that progress is even."""
    settings = list(itertools.product(graphs, KINDS, max_fields, max_weights))
    return [Case(*setting, seed, model) for model in range(models) for setting in settings]


def grouped(rows: Iterable[StudyRow], keys: Sequence[str]) -> dict[tuple[Any, ...], list[StudyRow]]:
    groups: dict[tuple[Any, ...], list[StudyRow]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def means(rows: Iterable[StudyRow], keys: Sequence[str], columns: Sequence[str]) -> list[StudyRow]:
    """For each setting and method, the columns' means over the models, and their standard errors.

    A mean is None where some model has no value, as with a bound that is not proved.
    """
    keys, summary = [*Case._fields[:4], *keys], []
    for values, group in grouped(rows, keys).items():
        row = dict(zip(keys, values, strict=True)) | {"models": len(group)}
        for column in columns:
            sample = [member[column] for member in group]
            known = None not in sample
            row[column] = float(np.mean(sample)) if known else None
            row[f"{column}_standard_error"] = (
                float(np.std(sample, ddof=1)) / math.sqrt(len(sample)) if known and len(sample) > 1 else None
            )
        summary.append(row)
    return summary
