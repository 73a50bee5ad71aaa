"""Belief propagation between spins, edge by edge.

A node's belief b and the message m into it along an edge are odds. With a = exp(2 J), the edge's new
message into j comes from the other end's belief and message in one division:

    m_j' = (a b_i + m_i) / (b_i + a m_i),        b_j' = b_j m_j' / m_j.

So a sweep streams through the edges and touches only the beliefs at random. Damping d replaces the
ratio r = m' / m by (w r + v) / (v r + w), with v = d / 2 and w = 1 - v. That has slope 1 - d at r = 1,
treats both spins alike, and shares the same division. At d = 1 it is exactly 1.

Messages lie at [slot, lane], with slots as in `graph.forests`, and beliefs at [node, lane]. The three
sweeps take the same arguments; `sweep_logs` holds the logs of odds, and alone reads `weights`.
"""

import math

import numpy as np

from ..._arrays import Floats, Indices, Integers
from ...core.jit import kernel, subroutine
from ..schedule import FROZEN

_RUN = 128  # `sweep_runs` updates so many edges at once.


@subroutine
def _ratio(strength: float, belief: float, back: float, old: float, kept: float) -> float:
    top, bottom = strength * belief + back, (belief + strength * back) * old
    return ((1 - kept) * top + kept * bottom) / (kept * top + (1 - kept) * bottom)


@subroutine
def _larger(first: float, second: float) -> float:
    return first if first > second else second


@kernel
def sweep_lanes(
    ends: Indices,
    strengths: Floats,
    weights: Floats,
    messages: Floats,
    beliefs: Floats,
    damping: Floats,
    residuals: Floats,
    sweeps: Integers,
    count: int,
    tolerance: float,
) -> None:
    """Sweeps over models that share a graph. Vector instructions run across the lanes."""
    width = len(damping)
    change = np.empty(width)
    for _ in range(count):
        for lane in range(width):
            change[lane] = 0.0
        for edge in range(len(strengths)):
            first, second, strength = ends[2 * edge], ends[2 * edge + 1], strengths[edge]
            for lane in range(width):
                kept, left, right = damping[lane] / 2, beliefs[first, lane], beliefs[second, lane]
                into_left, into_right = messages[2 * edge, lane], messages[2 * edge + 1, lane]
                left_ratio = _ratio(strength, right, into_right, into_left, kept)
                right_ratio = _ratio(strength, left, into_left, into_right, kept)
                messages[2 * edge, lane] = into_left * left_ratio
                messages[2 * edge + 1, lane] = into_right * right_ratio
                beliefs[first, lane], beliefs[second, lane] = left * left_ratio, right * right_ratio
                change[lane] = _larger(_larger(abs(left_ratio - 1), abs(right_ratio - 1)), change[lane])
        running = False
        for lane in range(width):
            if damping[lane] < FROZEN:
                sweeps[lane] += 1
                residuals[lane] = change[lane] / (1 - damping[lane])
                if residuals[lane] <= tolerance:
                    damping[lane] = FROZEN
                else:
                    running = True
        if not running:
            return


@kernel
def sweep_runs(
    ends: Indices,
    strengths: Floats,
    weights: Floats,
    messages: Floats,
    beliefs: Floats,
    damping: Floats,
    residuals: Floats,
    sweeps: Integers,
    count: int,
    tolerance: float,
) -> None:
    """Sweeps over one large model, on arrays with no lane axis. Vector instructions run along the edges.

    The edges of a run all read the beliefs before any of them writes, so none waits for another.
    """
    ratios, changes, kept = np.empty(2 * _RUN), np.empty(_RUN), damping[0] / 2
    for _ in range(count):
        for edge in range(_RUN):
            changes[edge] = 0.0
        for begin in range(0, len(strengths), _RUN):
            run, nodes, into = strengths[begin : begin + _RUN], ends[2 * begin :], messages[2 * begin :]
            for slot in range(2 * len(run)):
                ratios[slot] = beliefs[nodes[slot]]
            for edge in range(len(run)):
                into_left, into_right = into[2 * edge], into[2 * edge + 1]
                left_ratio = _ratio(run[edge], ratios[2 * edge + 1], into_right, into_left, kept)
                right_ratio = _ratio(run[edge], ratios[2 * edge], into_left, into_right, kept)
                into[2 * edge], into[2 * edge + 1] = into_left * left_ratio, into_right * right_ratio
                ratios[2 * edge], ratios[2 * edge + 1] = left_ratio, right_ratio
                changes[edge] = _larger(_larger(abs(left_ratio - 1), abs(right_ratio - 1)), changes[edge])
            for slot in range(2 * len(run)):
                beliefs[nodes[slot]] *= ratios[slot]
        change = 0.0
        for edge in range(_RUN):
            change = _larger(changes[edge], change)
        sweeps[0] += 1
        residuals[0] = change / (1 - damping[0])
        if residuals[0] <= tolerance:
            return


@subroutine
def log_message(cavity: float, strength: float) -> float:
    """log((exp(cavity + strength) + 1) / (exp(cavity) + exp(strength))), for numbers of any size."""
    limit = min(abs(cavity), abs(strength))
    correction = (1 + math.exp(-abs(cavity + strength))) / (1 + math.exp(-abs(cavity - strength)))
    return (limit if (cavity > 0) == (strength > 0) else -limit) + math.log(correction)


@kernel
def sweep_logs(
    ends: Indices,
    strengths: Floats,
    weights: Floats,
    messages: Floats,
    beliefs: Floats,
    damping: Floats,
    residuals: Floats,
    sweeps: Integers,
    count: int,
    tolerance: float,
) -> None:
    """Sweeps in logs, where each message counts in its node's belief with the edge's weight.

    Under weights an edge's two messages feed each other, so they are updated in turn.
    """
    for lane in range(len(damping)):
        for _ in range(count if damping[lane] < FROZEN else 0):
            change, share = 0.0, 1 - damping[lane]
            for slot in range(len(ends)):
                cavity = beliefs[ends[slot ^ 1], lane] - messages[slot ^ 1, lane]
                step = log_message(cavity, strengths[slot >> 1]) - messages[slot, lane]
                messages[slot, lane] += share * step
                beliefs[ends[slot], lane] += share * weights[slot >> 1] * step
                change = _larger(abs(step), change)
            sweeps[lane] += 1
            residuals[lane] = change
            if change <= tolerance:
                break


@kernel
def pass_along(
    targets: Integers, sources: Integers, strengths: Floats, back: Floats, beliefs: Floats, sent: Floats
) -> float:
    """Send messages one after another, in logs, each leaving out the one that came `back` along its edge.

    From leaves inwards nothing has come back, and this sums the leaves out. It returns the log of the
    constant that they leave behind.
    """
    constant = 0.0
    for step in range(len(targets)):
        cavity, strength = beliefs[sources[step]] - back[step], strengths[step]
        sent[step] = log_message(cavity, strength)
        beliefs[targets[step]] += sent[step]
        spread = (1 + math.exp(-abs(cavity + strength))) * (1 + math.exp(-abs(cavity - strength)))
        constant += (max(abs(cavity), abs(strength)) + math.log(spread)) / 2
    return constant


@kernel
def lean(
    ends: Indices, strengths: Floats, means: Floats, messages: Floats, beliefs: Floats, lane: int
) -> None:
    """Set one lane's messages, in logs, to roughly those that spins with these means would send."""
    for slot in range(len(ends)):
        messages[slot, lane] = strengths[slot >> 1] * means[ends[slot ^ 1]]
        beliefs[ends[slot], lane] += messages[slot, lane]
