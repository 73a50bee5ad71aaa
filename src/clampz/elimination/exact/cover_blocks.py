"""The inner loops of `bipartite`: the mass of blocks of states, and their share of the marginals.

A block fixes the *high* spins of the cover and runs over its *low* ones. A spin j outside the cover
then feels x_j(high) + y_j(low), and sums out to

    2 cosh(x + y) = 2 cosh(x) e^y (alpha + beta U),    alpha = 1 - beta = 1 / (1 + e^-2x),    U = e^-2y.

The last factor lies between 1 and U, whatever x is. So a run of them, chosen from the low couplings
alone, can be multiplied without overflow, at one multiply-add and one multiply each.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Floats, Integers
from ...core.arithmetic import exp, larger, log, loose_sum
from ...core.jit import intrinsic, lean_kernel, lean_subroutine

GROUP = 4  #: Factors taken in one pass over a block. The outer spins are padded to a multiple of it.
_Four = tuple[float, float, float, float]


class Cover(NamedTuple):
    """Columns are the outer spins, then the low, then the high. Bit 0 stands for spin +1."""

    fields: Floats
    couplings: Floats  #: A row for each high spin.
    ratios: Floats  #: U, with a row for each outer spin.
    run_starts: Integers  #: In groups.
    low_spins: Floats  #: A row for each low spin.
    low_scores: Floats  #: The terms that depend on low spins alone, sum_j y_j included.
    rises: Floats  #: [t] bounds a block's log mass above its base, after any flips of its last t bits.


class CoverScratch(NamedTuple):
    pulls: Floats  #: Row t has the fields with the high spins from t onwards fixed.
    energies: Floats  #: Entry t has the log-weight of those spins.
    alphas: Floats
    betas: Floats
    scores: Floats
    products: Floats

    @classmethod
    def sized_for(cls, cover: Cover) -> "CoverScratch":
        levels, (outer, states) = len(cover.couplings) + 1, cover.ratios.shape
        pulls = np.empty((levels, len(cover.fields)))
        pulls[-1] = cover.fields
        return cls(pulls, np.zeros(levels), *np.empty((2, outer)), *np.empty((2, states)))


@lean_kernel
def visit_blocks(
    cover: Cover,
    scratch: CoverScratch,
    blocks: Integers,
    floor: float,
    masses: Floats,
    scale: float,
    sums: Floats,
) -> None:
    """Fill in the log mass of each block, but for those proved to lie below `floor`.

    With a finite floor the blocks must be consecutive. If `sums` is not empty, it gains each column's
    mass at spin +1, and in its last entry the whole mass, both divided by e^scale.
    """
    high, slot, previous = len(cover.couplings), 0, ~blocks[0]
    while slot < len(blocks):
        block = blocks[slot]
        _fix_high_spins(cover, scratch, block, block ^ previous)
        base, previous = _base(cover, scratch), block
        ceiling = base
        for spin in range(len(cover.low_spins)):
            ceiling += abs(scratch.pulls[0, len(cover.ratios) + spin])
        if ceiling + cover.rises[0] < floor:
            bits = 0
            while bits < high and not (block >> bits) & 1 and ceiling + cover.rises[bits + 1] < floor:
                bits += 1
            slot += 1 << bits
            continue
        peak, total = _weigh(cover, scratch)
        masses[slot] = base + peak + math.log(total)
        if len(sums):
            _add_marginals(cover, scratch, block, exp(masses[slot] - scale), total, sums)
        slot += 1


@lean_subroutine
def _fix_high_spins(cover: Cover, scratch: CoverScratch, block: int, changed: int) -> None:
    """Rows are rebuilt from the highest bit that changed, so rounding never accumulates."""
    high, pulls = len(cover.couplings), scratch.pulls
    for step in range(high):
        bit = high - 1 - step
        if changed >> bit:
            spin = 1.0 - 2.0 * ((block >> bit) & 1)
            scratch.energies[bit] = (
                scratch.energies[bit + 1] + spin * pulls[bit + 1, pulls.shape[1] - 1 - step]
            )
            target, source, row = pulls[bit], pulls[bit + 1], cover.couplings[bit]
            for column in range(len(row)):
                target[column] = source[column] + spin * row[column]


@lean_subroutine
def _base(cover: Cover, scratch: CoverScratch) -> float:
    """Set alpha and beta, and return the high spins' log-weight plus sum_j log 2 cosh x_j."""
    pulls, alphas, betas, total = scratch.pulls[0], scratch.alphas, scratch.betas, 0.0
    for spin in range(len(alphas)):
        pull = pulls[spin]
        odds = exp(-2 * abs(pull))
        likely = 1 / (1 + odds)
        alphas[spin] = likely if pull > 0 else odds * likely
        betas[spin] = odds * likely if pull > 0 else likely
        total = loose_sum(total, abs(pull) + log(1 + odds))
    return float(scratch.energies[0] + total)


@lean_subroutine
def _weigh(cover: Cover, scratch: CoverScratch) -> tuple[float, float]:
    """Leave each state's weight in `scores`. Return the log of their unit, and their sum."""
    scores, products, low_scores = scratch.scores, scratch.products, cover.low_scores
    for state in range(len(scores)):
        scores[state], products[state] = low_scores[state], 1.0
    for spin in range(len(cover.low_spins)):
        pull, signs = scratch.pulls[0, len(cover.ratios) + spin], cover.low_spins[spin]
        for state in range(len(scores)):
            scores[state] += pull * signs[state]
    for run in range(len(cover.run_starts) - 1):
        for group in range(cover.run_starts[run], cover.run_starts[run + 1]):
            terms = _terms(scratch, GROUP * group)
            for state in range(len(scores)):
                first, second, third, fourth = _factors(terms, cover.ratios, GROUP * group, state)
                products[state] *= (first * second) * (third * fourth)
        for state in range(len(scores)):
            scores[state] += log(products[state])
            products[state] = 1.0
    peak, total = scores[0], 0.0
    for state in range(len(scores)):
        peak = larger(peak, scores[state])
    for state in range(len(scores)):
        scores[state] = exp(scores[state] - peak)
        total = loose_sum(total, scores[state])
    return peak, total


@lean_subroutine
def _add_marginals(
    cover: Cover, scratch: CoverScratch, block: int, mass: float, total: float, sums: Floats
) -> None:
    """An outer spin is +1 with probability alpha / (alpha + beta U). A group shares one division."""
    weights, unit, outer = scratch.scores, mass / total, len(cover.ratios)
    for group in range(outer // GROUP):
        terms = _terms(scratch, GROUP * group)
        one = two = three = four = 0.0
        for state in range(len(weights)):
            first, second, third, fourth = _factors(terms, cover.ratios, GROUP * group, state)
            shared = weights[state] / ((first * second) * (third * fourth))
            front, back = shared * (third * fourth), shared * (first * second)
            one, two = loose_sum(one, front * second), loose_sum(two, front * first)
            three, four = loose_sum(three, back * fourth), loose_sum(four, back * third)
        totals = (one, two, three, four)
        for member in range(GROUP):
            sums[GROUP * group + member] += unit * scratch.alphas[GROUP * group + member] * totals[member]
    for spin in range(len(cover.low_spins)):
        signs, up = cover.low_spins[spin], 0.0
        for state in range(len(weights)):
            up = loose_sum(up, weights[state] * (1 + signs[state]))
        sums[outer + spin] += unit * up / 2
    for bit in range(len(cover.couplings)):
        sums[outer + len(cover.low_spins) + bit] += mass * (1 - ((block >> bit) & 1))
    sums[len(sums) - 1] += mass


@lean_subroutine
def _terms(scratch: CoverScratch, spin: int) -> tuple[_Four, _Four]:
    """A group's alphas and betas as values, which stay in registers while the loop stores products."""
    alphas, betas = scratch.alphas, scratch.betas
    return (
        (alphas[spin], alphas[spin + 1], alphas[spin + 2], alphas[spin + 3]),
        (betas[spin], betas[spin + 1], betas[spin + 2], betas[spin + 3]),
    )


@lean_subroutine
def _factors(terms: tuple[_Four, _Four], ratios: Floats, spin: int, state: int) -> _Four:
    alphas, betas = terms
    return (
        _multiply_add(betas[0], ratios[spin, state], alphas[0]),
        _multiply_add(betas[1], ratios[spin + 1, state], alphas[1]),
        _multiply_add(betas[2], ratios[spin + 2, state], alphas[2]),
        _multiply_add(betas[3], ratios[spin + 3, state], alphas[3]),
    )


def _type_multiply_add(_: Any, first: Any, second: Any, third: Any) -> Any:
    from numba import float64

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(values[0], values[1], flags=("contract",))
        return builder.fadd(product, values[2], flags=("contract",))

    return float64(float64, float64, float64), emit


_multiply_add: Callable[[float, float, float], float] = intrinsic(_type_multiply_add)
