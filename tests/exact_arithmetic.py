"""Small models with huge weights, and their answers in fractions. Nothing here shares code with clampz."""

import itertools
import math
from fractions import Fraction
from functools import cache

import numpy as np

import clampz as cz

_NEVER = -2000  # exp of less is 0 in floating point


class Exact:
    """Scores as fractions. Only their distances from the best are rounded, so nothing large cancels."""

    def __init__(self, sizes, states, scores):
        """`states` are the allowed assignments."""
        self.sizes, self.states, self.scores, self.best = sizes, states, scores, max(scores)
        self.distances = np.array([float(self.best - score) for score in scores])
        weights = np.exp(np.maximum(-self.distances, _NEVER))
        self.log_z, self.probabilities = (
            self.best + Fraction(math.log(weights.sum())),
            weights / weights.sum(),
        )

    @classmethod
    def of(cls, sizes, factors, evidence):
        states, scores = [], []
        for row in itertools.product(*map(range, sizes)):
            terms = [float(table[tuple(row[variable] for variable in scope)]) for scope, table in factors]
            if -math.inf not in terms and all(row[variable] == state for variable, state in evidence.items()):
                states.append(row)
                scores.append(sum(map(Fraction, terms)))
        return cls(sizes, np.array(states), scores) if states else None

    def scaled(self, beta):
        return Exact(self.sizes, self.states, [Fraction(beta) * score for score in self.scores])

    def given(self, evidence):
        """None if the evidence is impossible."""
        kept = np.flatnonzero((self.states[:, list(evidence)] == list(evidence.values())).all(axis=1))
        return Exact(self.sizes, self.states[kept], [self.scores[at] for at in kept]) if len(kept) else None

    def joint(self, scope):
        table = np.zeros([self.sizes[variable] for variable in scope])
        np.add.at(table, tuple(self.states[:, list(scope)].T), self.probabilities)
        return table


@cache
def extreme_case(seed):
    """A model of any kind and its `Exact`. Its huge weights pin, cancel, and conflict at equal sizes."""
    for attempt in itertools.count():
        model, factors, evidence = _extreme_model(seed % 3, np.random.default_rng([seed, attempt]))
        if (truth := Exact.of(model.cardinalities.tolist(), factors, evidence)) is not None:
            return model.clamp(evidence), truth


def _extreme_model(kind, generator):
    huge = 10.0 ** generator.choice([2, 3, 5, 7, 9, 12, 17, 30, 90], 2) * generator.choice([1, 1.37])
    unit = 10.0 ** generator.choice([0, 0, 0, 0, 0, 0, -12, 3, 15])

    def weights(*shape):
        """A share of them are of one of the two huge sizes, with a small part too where that fits."""
        is_huge = generator.random(shape) < generator.choice([0, 0.1, 0.5, 1])
        sizes = generator.choice(huge, shape, p=[0.8, 0.2]) * generator.choice([-1, 1], shape, p=[0.8, 0.2])
        return unit * generator.normal(size=shape) + is_huge * sizes

    def with_zeros(table):
        return np.where(generator.random(table.shape) < generator.choice([0, 0, 0.15]), -np.inf, table)

    sizes = [[2] * 7, [3] * 5, generator.choice([1, 2, 2, 3], 6).tolist()][kind]
    count = len(sizes)
    edges = [pair for pair in itertools.permutations(range(count), 2) if generator.random() < 0.4] or [(0, 1)]
    if kind == 0:
        fields, couplings = weights(count), weights(len(edges))
        factors = [((variable,), field * np.array([-1, 1])) for variable, field in enumerate(fields)]
        factors += [(edge, each * (2 * np.eye(2) - 1)) for edge, each in zip(edges, couplings, strict=True)]
    elif kind == 1:
        is_potts, unaries = generator.random() < 0.5, with_zeros(weights(count, 3))
        table = np.eye(3) if is_potts else with_zeros(weights(3, 3))
        scales = weights(len(edges)) if is_potts else generator.choice([-1, 0.5, 1, 2], len(edges))
        factors = [((variable,), row) for variable, row in enumerate(unaries)]
        for edge, scale in zip(edges, scales, strict=True):
            factors.append((edge, np.where(table > -np.inf, scale * np.nan_to_num(table, neginf=0), -np.inf)))
    else:
        scopes = [*zip(range(count)), *edges[::2], tuple(generator.permutation(count)[:3].tolist())]
        factors = [(scope, with_zeros(weights(*np.take(sizes, scope)))) for scope in scopes]
    evidence = {count - 1: 0} if generator.random() < 0.3 else {}
    plain = Exact.of(sizes, factors, evidence)
    offset = generator.choice([0, 0, huge[0], -float(plain.best) if plain else 0])
    if kind == 1:
        unaries[0] += offset  # `factors` holds a view of this row
        return cz.PairwiseModel(unaries, edges, table, scales), factors, evidence
    factors.append(((), np.array(offset)))
    model = (
        cz.IsingModel(fields, edges, couplings, offset=offset)
        if kind == 0
        else cz.FactorGraph(sizes, factors)
    )
    return model, factors, evidence
