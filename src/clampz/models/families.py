"""Random models, as in the experiments of Weller and Jebara."""

import numpy as np

from .._arrays import Integers
from ..graph.shapes import complete, lamp, random_graph
from .ising import IsingModel

PAPER_GRAPHS = ("complete-10", "random-10", "random-50", "lamp")


def paper_graph(name: str, generator: np.random.Generator) -> tuple[int, Integers]:
    """The number of variables and the edges of one of `PAPER_GRAPHS`."""
    if name == "random-10":
        return 10, random_graph(10, 0.5, generator)
    if name == "random-50":
        return 50, random_graph(50, 0.1, generator)
    return 10, {"complete-10": complete(10), "lamp": lamp()}[name]


def random_model(
    count: int,
    edges: Integers,
    generator: np.random.Generator,
    *,
    max_field: float,
    max_weight: float,
    attractive: bool = False,
) -> IsingModel:
    """Agreement coding, theta uniform in +-`max_field`, W uniform in +-`max_weight` or from 0 up."""
    theta = generator.uniform(-max_field, max_field, count)
    weights = generator.uniform(0 if attractive else -max_weight, max_weight, len(edges))
    return IsingModel.from_agreements(theta, edges, weights)
