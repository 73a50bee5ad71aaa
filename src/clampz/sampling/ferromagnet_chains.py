"""Heat-bath sweeps with cluster flips between them, for a ferromagnet near its transition (Wolff, 1989).

Each satisfied edge becomes a bond with probability 1 - exp(-2 |beta J|). Given the bonds, a cluster's two
orientations differ only by their fields, so the clusters of a few random spins are flipped by Metropolis's
rule. The 64 replicas of a block are the bits of a word, and their clusters grow together.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers, Singles
from ..core.arithmetic import EXP_RANGE, exp, smaller
from ..core.jit import inlined, lean_kernel
from ..graph.balance import balancing_signs
from ..models import IsingModel
from .chains import Replicas, Streams, uniform
from .spin_chains import LANES, SpinChains

LaneBits = NDArray[np.uint64]
_FEWEST_SPINS = 256  # A smaller model mixes soon enough without clusters.
_MOST_NEIGHBOURS = 16  # With more on average, single flips slow down little and clusters cost much.
_WEAK_FIELDS = 0.05  # Fields above this share of the couplings pin the clusters.
# Clusters flip while beta times a spin's coupling to its further neighbours lies in this range.
# Lattices order between 1 and 1.4.
_NEAR_TRANSITION = (1.0, 1.55)
_WITH_FLIPS = 1.3  # Cluster flips make a run through the transition so many times as slow.
_SEEDS = 5  # One often misses the large clusters, and many would flip them all together.
_MOST_PASSES = 32  # Clusters grow for at most so many passes over the edges and back.


def has_transition(model: IsingModel) -> bool:
    """Whether the model is a large, sparse ferromagnet in weak fields, once some spins are renamed."""
    count, sizes = len(model.fields), np.abs(model.couplings)
    if count < _FEWEST_SPINS or not count < len(sizes) <= _MOST_NEIGHBOURS * count / 2:
        return False
    if np.abs(model.fields).mean() > _WEAK_FIELDS * sizes.mean():
        return False
    return balancing_signs(count, model.edges, model.couplings < 0) is not None


class FerromagnetChains(SpinChains):
    def __init__(self, model: IsingModel) -> None:
        super().__init__(model)
        degrees = np.bincount(model.edges.ravel()).astype(np.float64)
        self._branching = float(np.abs(model.couplings).mean() * (degrees @ degrees / degrees.sum() - 1))
        self._ends = model.edges.copy()
        self.sweep_seconds *= _WITH_FLIPS if self._branching > _NEAR_TRANSITION[0] else 1.0

    def sweep(self, block: Replicas, settings: Floats) -> None:
        strengths = self._branching * np.abs(settings[:-1, 0])
        is_near = (_NEAR_TRANSITION[0] < strengths) & (strengths < _NEAR_TRANSITION[1])
        words, bonds = np.empty((2, len(self._fields)), np.uint64), np.empty(len(self._ends), np.uint64)
        weights, spaces, done = (self._levels, self._unit, self._fields, self._base), np.empty((2, LANES)), 0
        for step in np.flatnonzero(is_near).tolist():  # A sweep follows each flip, and mends the scores.
            if done < step:
                super().sweep(block, settings[done : step + 1])
            _flip_clusters(self._ends, *weights, settings[step, 0], block, words, bonds, spaces)
            done = step
        super().sweep(block, settings[done:])


@inlined
def _thinned(word: np.uint64, chance: float, streams: Streams) -> np.uint64:
    """Keep each bit with this chance, by comparing random digits with the chance's until they differ.

    The digits come from SplitMix64, whose bits can serve side by side. It counts on from one lane's stream.
    """
    kept, state = np.uint64(0), streams[0]
    while word and chance > 0:
        state += np.uint64(0x9E3779B97F4A7C15)
        digits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        digits = (digits ^ (digits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        digits ^= digits >> np.uint64(31)
        is_one = chance >= 0.5
        kept |= word & ~digits if is_one else np.uint64(0)
        word &= digits if is_one else ~digits
        chance = 2 * chance - is_one
    streams[0] = state
    return kept


@inlined
def _grow(edges: Integers, bonds: LaneBits, inside: LaneBits) -> np.uint64:
    """Spread along the bonds. Returns the lanes whose clusters may still be growing, which must not flip.

    That depends on the bonds and the first spins alone, and a flip changes neither.
    """
    growing = np.uint64(0)
    for _ in range(_MOST_PASSES):
        growing = np.uint64(0)
        for place in range(2 * len(edges)):
            edge = np.uint64(min(place, 2 * len(edges) - 1 - place))
            first, second = np.uint64(edges[edge, 0]), np.uint64(edges[edge, 1])
            joined = (inside[first] ^ inside[second]) & bonds[edge]
            inside[first] |= joined
            inside[second] |= joined
            growing |= joined
        if not growing:
            break
    return growing


@inlined
def _has(word: np.uint64, lane: int) -> bool:
    return bool((word >> np.uint64(lane)) & np.uint64(1))


@lean_kernel
def _flip_clusters(
    edges: Integers,
    levels: Singles,
    unit: float,
    fields: Floats,
    base: Floats,
    beta: float,
    block: Replicas,
    words: LaneBits,
    bonds: LaneBits,
    spaces: Floats,
) -> None:
    spins, streams, lanes = block.states, block.streams, len(block.streams)
    ups, inside, tilts, leanings = words[0], words[1], spaces[0], spaces[1]
    for spin in range(len(spins)):
        word = np.uint64(0)
        for lane in range(lanes):
            word |= np.uint64(spins[spin, lane] > 0) << np.uint64(lane)
        ups[spin], inside[spin] = word, 0
    chance, last = 0.0, 0.0
    for edge in range(len(edges)):
        coupling, differ = beta * unit * levels[edge], ups[edges[edge, 0]] ^ ups[edges[edge, 1]]
        if coupling != last:
            chance, last = -math.expm1(-2 * abs(coupling)), coupling
        bonds[edge] = _thinned(~differ if coupling > 0 else differ, chance, streams)
    for lane in range(lanes):
        for _ in range(_SEEDS):
            inside[int(uniform(streams, lane) * len(spins))] |= np.uint64(1) << np.uint64(lane)
        tilts[lane] = leanings[lane] = 0.0
    flipped = ~_grow(edges, bonds, inside)
    for spin in range(len(spins)):
        if fields[spin] or base[spin]:
            own, leaning, word = fields[spin], base[spin], inside[spin]
            for lane in range(lanes):
                tilts[lane] += own * spins[spin, lane] * _has(word, lane)
                leanings[lane] += leaning * spins[spin, lane] * _has(word, lane)
    for lane in range(lanes):
        if uniform(streams, lane) >= exp(smaller(-2 * (leanings[lane] + beta * tilts[lane]), EXP_RANGE)):
            flipped &= ~(np.uint64(1) << np.uint64(lane))
    for spin in range(len(spins)):
        word = inside[spin] & flipped
        for lane in range(lanes):
            spins[spin, lane] = -spins[spin, lane] if _has(word, lane) else spins[spin, lane]
