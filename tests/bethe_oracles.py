"""The Bethe free energy from its textbook formulas, in long decimals. No code comes from clampz."""

import decimal
import itertools
from decimal import Decimal

import numpy as np

import clampz as cz

LAMP_EDGES = [*itertools.combinations(range(4), 2), (3, 4), (4, 5), (5, 6), (5, 7), (5, 8), (5, 9)]
LAMP = cz.IsingModel.from_agreements(
    [0.5, -1, 0.3, 0.2, -0.4, 0.1, 1, -1, 0.6, -0.7], LAMP_EDGES, [4, 3, 5, 2, 6, 4, 3, 4, 5, 6, 4, 5]
)
_STEP = Decimal("1e-45")


def small_model(seed, count=5, weight=6.0, attractive=False, edges=None, field=1.0):
    """Distinct edges, with W uniform up to `weight`."""
    generator = np.random.default_rng(seed)
    if edges is None:
        edges = [pair for pair in itertools.combinations(range(count), 2) if generator.random() < 0.75]
    weights = generator.uniform(0 if attractive else -weight, weight, len(edges))
    return cz.IsingModel.from_agreements(generator.uniform(-field, field, count), edges, weights)


def flipped(model, seed):
    """The same Z, with some variables' states swapped."""
    signs = np.random.default_rng(seed).choice([-1, 1], len(model.fields))
    couplings = model.couplings * signs[model.edges].prod(axis=1)
    return cz.IsingModel(model.fields * signs, model.edges, couplings, offset=model.offset)


def exact_xi(p, q, weight):
    with decimal.localcontext(prec=200 + int(abs(weight))):
        p, q, alpha = Decimal(p), Decimal(q), Decimal(weight).exp() - 1
        linear = 1 + alpha * (p + q)
        return (
            (linear - (linear**2 - 4 * alpha * (1 + alpha) * p * q).sqrt()) / (2 * alpha) if alpha else p * q
        )


def exact_free_energy(model, marginals):
    def entropy(*cells):
        return -sum(cell * cell.ln() for cell in cells if cell > 0)

    with decimal.localcontext(prec=140):
        q = [Decimal(value) for value in marginals]
        total = Decimal(model.offset)
        for field, value in zip(model.fields, q, strict=True):
            total += Decimal(field) * (2 * value - 1) + entropy(value, 1 - value)
        for (i, j), coupling in zip(model.edges, model.couplings, strict=True):
            xi = exact_xi(q[i], q[j], 4 * coupling)
            total += Decimal(coupling) * (1 - 2 * (q[i] + q[j] - 2 * xi))
            total += entropy(xi, q[i] - xi, q[j] - xi, 1 + xi - q[i] - q[j])
            total -= entropy(q[i], 1 - q[i]) + entropy(q[j], 1 - q[j])
        return -total


def differences(model, marginals):
    """The gradient and the Hessian by central differences, as decimals."""
    count = len(marginals)

    def at(*moves):
        moved = [Decimal(value) for value in marginals]
        for variable, sign in moves:
            moved[variable] += sign * _STEP
        return exact_free_energy(model, moved)

    with decimal.localcontext(prec=140):
        gradient = [(at((i, 1)) - at((i, -1))) / (2 * _STEP) for i in range(count)]
        hessian = np.zeros((count, count), object)
        for i, j in itertools.combinations_with_replacement(range(count), 2):
            total = sum(a * b * at((i, a), (j, b)) for a in (-1, 1) for b in (-1, 1))
            hessian[i, j] = hessian[j, i] = total / (4 * _STEP**2)
        return np.array(gradient), hessian


def exact_response(hessian):
    """Equation 11 for variable 0, by Gauss-Jordan elimination on decimals."""
    with decimal.localcontext(prec=140):
        rows = hessian[1:].copy()
        for pivot in range(len(rows)):
            rows[pivot] /= rows[pivot, pivot + 1]
            for other in set(range(len(rows))) - {pivot}:
                rows[other] -= rows[other, pivot + 1] * rows[pivot]
        return np.array([1, *-rows[:, 0]], float)


def plain_belief_propagation(model, sweeps=400):
    """P(x_i = 1) after parallel sweeps from zero messages."""
    messages, pulls = np.zeros(model.edges.shape), np.tanh(model.couplings)[:, None]
    for _ in range(sweeps):
        totals = model.fields + np.bincount(model.edges.ravel(), messages.ravel(), len(model.fields))
        messages = np.arctanh(pulls * np.tanh(totals[model.edges] - messages)[:, ::-1])
    return (1 + np.tanh(totals)) / 2
