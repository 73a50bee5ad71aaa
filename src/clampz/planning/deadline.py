"""Fitting steps to the time that is left. This is all that the time limit changes in a run.

Until the limit is near, every step has the length that its engine offers, so a long run is a short one
continued. Then offers that cannot end are dropped, and an engine's last few steps are stretched or shortened
so that the largest ends just in time.
"""

import math
from collections.abc import Sequence

from ..core.engine import GROWTH, Offer

_FITTED_STEPS = 3  # With more steps than this still to come, their lengths do not matter yet.
_TIME_USED = 0.88  # A last step is planned to take this share of the time left.


def fitted(offer: Offer, own_seconds: float, all_seconds: float) -> Offer | None:
    """The offer at the length that it should have, or None if it cannot pay in time.

    `own_seconds` is the nominal work that the engine can expect to be given, and `all_seconds` what it could
    do if it had its threads to itself.
    """
    shortest = min(offer.seconds, offer.shortest)
    if shortest + offer.pending > all_seconds:
        return None
    if offer.shortest == math.inf or own_seconds == math.inf:
        return offer
    if offer.longest <= offer.seconds:  # it is shortened only if it must be
        return offer._replace(seconds=max(min(offer.seconds, _TIME_USED * all_seconds), shortest))
    # The steps to come make a geometric series, whose sum is to be the engine's time.
    total = _TIME_USED * own_seconds * (GROWTH - 1)
    steps = max(1, round(math.log1p(total / max(offer.seconds, 1e-9)) / math.log(GROWTH)))
    if steps > _FITTED_STEPS:
        return offer
    seconds = min(max(total / (GROWTH**steps - 1), shortest), offer.longest)
    memory = max(offer.memory, min(offer.memory * seconds / max(offer.seconds, 1e-9), offer.most_memory))
    return offer._replace(seconds=seconds, memory=memory)


def fair_threads(weights: Sequence[float], caps: Sequence[int], threads: int) -> float:
    """The threads that the first engine has on average, if each has them by its weight, up to its cap."""
    left, total = float(threads), math.fsum(weights)
    for index in sorted(range(len(weights)), key=lambda index: -weights[index] / caps[index]):
        share = min(caps[index], left * weights[index] / total) if total > 0 else caps[index]
        if index == 0:
            break
        left, total = left - share, total - weights[index]
    return share
