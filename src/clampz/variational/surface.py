"""The Bethe surface of an Ising model, as a function of the singleton marginals alone.

    G(q) = expected log-weight + sum_edges S(edge's table) - sum_i (degree_i - 1) S(q_i)

is the negative Bethe free energy, with S the entropy. Each edge's table is the best one with the
marginals p and q at its ends (Welling and Teh, 2001). Flip one end if need be, so that W = 4 J >= 0,
and write t = exp(-W), P = 1 - p, Q = 1 - q. With p >= q,

    b = (p - q) + t (q + P)                  r = sqrt(b^2 + 4 t (1 - t) q P)
    table[0, 1] = 2 t q P / (b + r)          table[1, 1] = 2 p q / (t + (1 - t) (p + q) + r)
    table[1, 0] = table[0, 1] + (p - q)      table[0, 0] = 2 P Q / (t + (1 - t) (P + Q) + r)

and p - q = p Q (1 - odds(q) / odds(p)). Nothing here is a difference of nearly equal numbers, so every
cell keeps its relative accuracy. Marginals come as log-odds for the same reason.
"""

import math

import numpy as np
from scipy.special import expit, log_expit

from .._arrays import Floats, Integers
from .._jit import kernel, subroutine
from ..models import IsingModel


def bethe_value(model: IsingModel, log_odds: Floats) -> float:
    """G at any marginals of a simple model, 0 and 1 included.

    The tables are not negative and have the given marginals, so the point lies in the local polytope
    and G <= log Z_B. On a balanced model log Z_B <= log Z (Ruozzi, 2012), which makes G a lower bound.
    """
    odds = np.array(log_odds, np.float64)
    high, low, ends = expit(odds), expit(-odds), model.edges.ravel()
    terms = np.empty(len(model.couplings))
    _edge_terms(ends.copy(), model.couplings.copy(), high, low, terms)
    rarer = np.minimum(np.abs(odds), 1e3)
    entropies = expit(-rarer) * rarer - log_expit(rarer)
    surplus = np.bincount(ends, minlength=len(odds)) - 1
    return float(model.offset + (model.fields * (high - low) - surplus * entropies).sum() + terms.sum())


@subroutine
def _entropy_of_cell(top: float, bottom: float) -> float:
    cell = top / bottom if top > 0 else 0.0
    return -cell * math.log(cell) if cell > 0 else 0.0


@kernel
def _edge_terms(ends: Integers, couplings: Floats, high: Floats, low: Floats, terms: Floats) -> None:
    """Each edge's expected log-weight plus entropy. Plain numbers serve: a sum needs no tiny cell."""
    for edge in range(len(couplings)):
        first, second, strength = ends[2 * edge], ends[2 * edge + 1], abs(couplings[edge])
        p, not_p, q, not_q = high[first], low[first], high[second], low[second]
        if couplings[edge] < 0:
            q, not_q = not_q, q
        excess = p * not_q - q * not_p
        if excess < 0:
            p, not_p, q, not_q, excess = q, not_q, p, not_p, -excess
        t = math.exp(-4 * strength)
        b = excess + t * (q + not_p)
        root = math.sqrt(b * b + 4 * t * (1 - t) * q * not_p)
        top = 2 * t * q * not_p
        rare = top / (b + root) if top > 0 else 0.0
        terms[edge] = (
            strength * (1 - 2 * (2 * rare + excess))
            + _entropy_of_cell(rare, 1.0)
            + _entropy_of_cell(rare + excess, 1.0)
            + _entropy_of_cell(2 * p * q, t + (1 - t) * (p + q) + root)
            + _entropy_of_cell(2 * not_p * not_q, t + (1 - t) * (not_p + not_q) + root)
        )
