"""One visit to each of some variables. Every inner loop runs over the states, and is vectorised.

`doubled` holds a row of k numbers twice over, so that each cyclic shift of it is a slice.
"""

import math

import numpy as np

from ..._arrays import Floats, Integers
from ...core.arithmetic import exp, larger, log, loose_sum, smaller
from ...core.jit import inlined, kernel
from .graph import Links

PLAIN_RANGE = 600.0  # Within this range, what exp rounds to 0 is negligible beside the floor's term.


@inlined
def _greatest(values: Floats) -> float:
    top = -math.inf
    for state in range(len(values)):
        top = larger(top, values[state])
    return top


@inlined
def _add(row: Floats, total: Floats) -> None:
    for state in range(len(total)):
        total[state] += row[state]


@inlined
def _copy(row: Floats, target: Floats) -> None:
    for state in range(len(row)):
        target[state] = row[state]


@inlined
def _softmax(logs: Floats, shares: Floats) -> float:
    """Fill `shares` in proportion to exp(logs), and return log(sum(exp(logs)))."""
    top, total = _greatest(logs), 0.0
    for state in range(len(logs)):
        shares[state] = exp(logs[state] - top)
        total = loose_sum(total, shares[state])
    scale = 1 / total
    for state in range(len(logs)):
        shares[state] *= scale
    return top + log(total)


@kernel
def send_maxima(
    links: Links, shares: Floats, messages: Floats, forward: bool, variables: Integers, totals: Floats
) -> None:
    """TRW-S. An edge keeps one message, which points to the end that is visited next."""
    size = links.unaries.shape[1]
    belief, doubled = np.empty(size), np.empty(2 * size)
    for variable in variables:
        _copy(links.unaries[variable], belief)
        for slot in range(links.starts[variable], links.starts[variable + 1]):
            _add(messages[links.edges[slot]], belief)
        total = top = _greatest(belief)
        share = shares[variable]
        for slot in range(links.starts[variable], links.starts[variable + 1]):
            if links.is_later[slot] != forward:
                continue
            message, weight, again = messages[links.edges[slot]], links.weights[slot], doubled[size:]
            peak = -math.inf
            for state in range(size):
                doubled[state] = again[state] = value = share * (belief[state] - top) - message[state]
                peak = larger(peak, value)
            floor = links.floors[slot]
            for state in range(size):
                message[state] = floor
            for place in range(len(links.offsets)):
                shifted, diagonal = doubled[links.offsets[place] :], links.diagonals[links.kinds[slot], place]
                for state in range(size):
                    message[state] = larger(message[state], shifted[state] - peak + weight * diagonal[state])
            total += peak
        totals[variable] = total


@kernel
def choose_states(
    links: Links, messages: Floats, states: Integers, is_polishing: bool, variables: Integers, _: Floats
) -> None:
    """Give each variable its best state beside its earlier neighbours' and the later ones' messages.

    In polishing, the later neighbours' states count too, so that the score cannot fall.
    """
    size = links.unaries.shape[1]
    scores = np.empty(size)
    for variable in variables:
        _copy(links.unaries[variable], scores)
        for slot in range(links.starts[variable], links.starts[variable + 1]):
            if links.is_later[slot] and not is_polishing:
                _add(messages[links.edges[slot]], scores)
                continue
            kind, floor = links.kinds[links.reverses[slot]], links.floors[slot]
            for place in range(len(links.offsets)):
                state = states[links.neighbours[slot]] - links.offsets[place]
                state += size * (state < 0)
                scores[state] += larger(
                    links.weights[slot] * links.diagonals[kind, place, state] - floor, 0.0
                )
        top, best = _greatest(scores), 0
        while scores[best] < top:
            best += 1
        states[variable] = best


@kernel
def send_sums(
    links: Links,
    appearances: Floats,
    messages: Floats,
    marginals: Floats,
    changes: Floats,
    damping: float,
    forward: bool,
    variables: Integers,
    totals: Floats,
) -> None:
    """Reweighted propagation. Each slot keeps the message that it receives, as logs whose greatest is 0."""
    size, count = links.unaries.shape[1], len(links.offsets)
    belief, doubled, sums, fresh = np.empty(size), np.empty(2 * size), np.empty(size), np.empty(size)
    gains, again = np.empty((count, size)), doubled[size:]  # each diagonal's weights, less the floor's
    known_kind, known_weight, known_floor, floor_weight = -1, 0.0, 0.0, 0.0
    for variable in variables:
        _copy(links.unaries[variable], belief)
        for slot in range(links.starts[variable], links.starts[variable + 1]):
            _add(messages[slot], belief)
        total = normaliser = _softmax(belief, marginals[variable])
        change = 0.0
        for slot in range(links.starts[variable], links.starts[variable + 1]):
            if links.is_later[slot] != forward:
                continue
            appearance, kind, received = appearances[slot], links.kinds[slot], messages[slot]
            inverse = 1 / appearance
            weight, floor = links.weights[slot] * inverse, links.floors[slot] * inverse
            is_plain = floor > -PLAIN_RANGE
            if kind != known_kind or weight != known_weight or floor != known_floor:
                known_kind, known_weight, known_floor, floor_weight = kind, weight, floor, exp(floor)
                for place in range(count):
                    _fill_gains(links.diagonals[kind, place], weight, floor, is_plain, gains[place])
            peak, mass = -math.inf, 0.0
            for state in range(size):
                fresh[state] = belief[state] - normaliser - received[state] * inverse
                peak = larger(peak, fresh[state])
            for state in range(size):
                sums[state] = exp(fresh[state] - peak)
                mass = loose_sum(mass, sums[state])
            if is_plain:
                _copy(sums, doubled)
                _copy(sums, again)
                for state in range(size):
                    sums[state], fresh[state] = floor_weight * mass, 0.0
                for place in range(count):
                    shifted, gain = doubled[links.offsets[place] :], gains[place]
                    for state in range(size):
                        sums[state] += shifted[state] * gain[state]
            else:
                for state in range(size):
                    doubled[state] = again[state] = fresh[state] - peak
                _sum_in_logs(doubled, links.offsets, gains, floor + log(mass), fresh, sums)
            high, excess, sent = -math.inf, -math.inf, messages[links.reverses[slot]]
            for state in range(size):
                fresh[state] = appearance * (fresh[state] + log(sums[state]))
                high = larger(high, fresh[state])
            for state in range(size):
                step = fresh[state] - high - sent[state]
                sent[state] = fresh[state] - high - damping * step
                change, excess = larger(change, abs(step)), larger(excess, damping * step)
            total += appearance * peak + high + excess
        totals[variable], changes[variable] = total, larger(changes[variable], change)


@kernel
def send_weights(
    links: Links,
    messages: Floats,
    marginals: Floats,
    changes: Floats,
    damping: float,
    forward: bool,
    variables: Integers,
    totals: Floats,
) -> None:
    """Belief propagation on plain weights, where the floors at each variable add up to a plain range."""
    size, count = links.unaries.shape[1], len(links.offsets)
    doubled, sums, gains = np.empty(2 * size), np.empty(size), np.empty((count, size))
    known_kind, known_weight, floor_weight, again = -1, 0.0, 0.0, doubled[size:]
    for variable in variables:
        belief, unaries = marginals[variable], links.unaries[variable]
        top, mass, change = _greatest(unaries), 0.0, 0.0
        for state in range(size):
            belief[state] = exp(unaries[state] - top)
        for slot in range(links.starts[variable], links.starts[variable + 1]):
            for state in range(size):
                belief[state] *= messages[slot, state]
        for state in range(size):
            mass = loose_sum(mass, belief[state])
        total, scale = top + log(mass), 1 / mass
        for state in range(size):
            belief[state] *= scale
        for slot in range(links.starts[variable], links.starts[variable + 1]):
            if links.is_later[slot] != forward:
                continue
            kind, weight, floor = links.kinds[slot], links.weights[slot], links.floors[slot]
            if kind != known_kind or weight != known_weight:
                known_kind, known_weight, floor_weight = kind, weight, exp(floor)
                for place in range(count):
                    _fill_gains(links.diagonals[kind, place], weight, floor, True, gains[place])
            received, sent, mass = messages[slot], messages[links.reverses[slot]], 0.0
            for state in range(size):
                doubled[state] = value = belief[state] / received[state]
                mass = loose_sum(mass, value)
            for state in range(size):
                again[state], sums[state] = doubled[state], floor_weight * mass
            for place in range(count):
                shifted, gain = doubled[links.offsets[place] :], gains[place]
                for state in range(size):
                    sums[state] += shifted[state] * gain[state]
            high = _greatest(sums)
            total, scale = total + log(high), 1 / high
            for state in range(size):
                fresh, old = sums[state] * scale, sent[state]
                change = larger(change, abs(fresh - old) / smaller(fresh, old))
                sent[state] = fresh + damping * (old - fresh)
        totals[variable], changes[variable] = total, larger(changes[variable], math.log1p(change))


@inlined
def _fill_gains(diagonal: Floats, weight: float, floor: float, is_plain: bool, gains: Floats) -> None:
    if is_plain:
        least = exp(floor)
        for state in range(len(gains)):
            gains[state] = larger(exp(weight * diagonal[state]) - least, 0.0)
    else:
        for state in range(len(gains)):
            entry = weight * diagonal[state]
            gains[state] = entry + log(1 - exp(floor - entry)) if entry > floor else -math.inf


@inlined
def _sum_in_logs(
    doubled: Floats, offsets: Integers, gains: Floats, least: float, tops: Floats, sums: Floats
) -> None:
    """Leave each state's sum as exp(tops) * sums, which holds any range of weights."""
    for state in range(len(tops)):
        tops[state] = least
    for place in range(len(offsets)):
        shifted, gain = doubled[offsets[place] :], gains[place]
        for state in range(len(tops)):
            tops[state] = larger(tops[state], shifted[state] + gain[state])
    for state in range(len(tops)):
        sums[state] = exp(least - tops[state])
    for place in range(len(offsets)):
        shifted, gain = doubled[offsets[place] :], gains[place]
        for state in range(len(tops)):
            sums[state] += exp(shifted[state] + gain[state] - tops[state])


@kernel
def fit_marginals(
    links: Links, marginals: Floats, changes: Floats, variables: Integers, totals: Floats
) -> None:
    """Mean field. A variable's total is its entropy and what it expects of its unaries and earlier edges."""
    size = links.unaries.shape[1]
    fields, doubled, fresh = np.empty((2, size)), np.empty(2 * size), np.empty(size)
    earlier, later = fields[0], fields[1]
    for variable in variables:
        _copy(links.unaries[variable], earlier)
        for state in range(size):
            later[state] = 0.0
        total = change = 0.0
        for slot in range(links.starts[variable], links.starts[variable + 1]):
            _copy(marginals[links.neighbours[slot]], doubled)
            _copy(marginals[links.neighbours[slot]], doubled[size:])
            field, weight, floor = fields[int(links.is_later[slot])], links.weights[slot], links.floors[slot]
            total += 0.0 if links.is_later[slot] else floor
            for place in range(len(links.offsets)):
                shifted = doubled[links.offsets[place] :]
                diagonal = links.diagonals[links.kinds[links.reverses[slot]], place]
                for state in range(size):
                    field[state] += shifted[state] * larger(weight * diagonal[state] - floor, 0.0)
        _add(later, earlier)
        normaliser, own = _softmax(earlier, fresh), marginals[variable]
        for state in range(size):
            change, total = (
                larger(change, abs(fresh[state] - own[state])),
                loose_sum(total, -fresh[state] * later[state]),
            )
            own[state] = fresh[state]
        totals[variable], changes[variable] = total + normaliser, change
