"""Finding weight that the sampler missed. It improves the estimate and never touches a bound.

Zeros can cut the assignments into separate modes. Propagation settles on one, and the draws that it guides
never leave. An upper bound covers every mode, so a state that it favours and that no draw has points to
another. Clamping that state splits Z in two parts, and each is sampled with its own guide.
"""

import itertools
import math

import numpy as np

from ..._arrays import Floats, starts_of
from ...core.answer import log_sum, mixture
from ...core.estimates import STEADY_RUNS
from ...core.finding import Estimate
from ...core.slices import Work
from ..drawing import SECONDS_PER_DRAW, draw_weighted, most_draws
from .passes import ROUND_TRIP, Passes
from .smc import Batches
from .tightening import middle_pass, settle_middle

_FAVOURED, _UNSEEN = 0.3, 1e-3  # a state's belief under the upper bound, and its share of the draws
_NEGLIGIBLE = 3.0  # nats below the estimate
_PASSES, _DRAWS = 7, 400  # for each part: enough to settle its guide, and in one run


def seconds_for_a_part(passes: Passes) -> float:
    """The nominal cost of settling a guide for one part and sampling it."""
    drawing = STEADY_RUNS * _DRAWS * passes.program.step_count * SECONDS_PER_DRAW
    return ROUND_TRIP * (_PASSES + 1) * passes.cost.seconds() + drawing


def unseen_state(sampled: Estimate, upper_beliefs: Floats, tried: list[int]) -> int | None:
    """The upper bound's favourite among the states, of all variables, that the draws lack."""
    if sampled.marginals is None:
        return None
    beliefs = np.where(sampled.marginals < _UNSEEN, upper_beliefs, 0.0)
    beliefs[tried] = 0.0
    return int(beliefs.argmax()) if beliefs.max() > _FAVOURED else None


def sample_apart(
    passes: Passes, state: int, known: float, with_factors: bool, generator: np.random.Generator
) -> Work[Estimate | None]:
    """An estimate from the parts with and without `state`, unless the first is small beside `known`.

    The second part is sampled afresh. The old draws chose the state, so reusing them would bias the sum.
    """
    starts = starts_of(passes.tables.cardinalities)
    variable = int(np.searchsorted(starts, state, "right")) - 1
    others = [other for other in range(starts[variable], starts[variable + 1]) if other != state]
    inside = yield from _sample_without(passes, others, with_factors, generator)
    if inside is None or inside.log_z < known - _NEGLIGIBLE:
        return None
    outside = yield from _sample_without(passes, [state], with_factors, generator)
    if outside is None:
        return None
    log_z = log_sum([inside.log_z, outside.log_z])
    first, second = shares = np.exp([inside.log_z - log_z, outside.log_z - log_z])
    return Estimate(  # not steady: where one mode was missed, others may be
        log_z=log_z,
        basis="sampling",
        marginals=mixture([inside.marginals, outside.marginals], shares),
        factor_marginals=mixture([inside.factor_marginals, outside.factor_marginals], shares),
        standard_error=math.hypot(
            first * (inside.standard_error or 0.0), second * (outside.standard_error or 0.0)
        ),
        noise=first**2 * inside.noise + second**2 * outside.noise,
    )


def _sample_without(
    passes: Passes, states: list[int], with_factors: bool, generator: np.random.Generator
) -> Work[Estimate | None]:
    passes.is_fresh = True
    passes.unary[states] = -math.inf
    done, batches = itertools.count(1), Batches(passes.tables, with_factors)
    yield from settle_middle(passes, False, lambda value: next(done) < _PASSES and value > -math.inf)
    value = yield from middle_pass(passes, True)
    count = min(_DRAWS, most_draws(passes))
    for _ in range(STEADY_RUNS if value > -math.inf else 0):
        batches.add((yield from draw_weighted(passes, value, count, generator)))
    passes.unary[:] = passes.tables.values[: len(passes.unary)]
    return batches.estimate()
