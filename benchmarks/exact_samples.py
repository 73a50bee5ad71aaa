"""Measure what exact samples give, and the Binder cumulant beside a plain Wolff sampler.

python benchmarks/exact_samples.py [--tiny] [--seed N] [--sections gaps errors draws coverage binder]

With the defaults, `errors` and `coverage` take 2.5 minutes each, and the others a minute or less.
"""

import argparse
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from families import FAMILIES, ferromagnet
from sampling import row, table, torus_log_z
from scipy.special import gammaln, logsumexp, softmax

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Portfolio, Query
from clampz.planning.simulation import simulated
from clampz.planning.solver import infer
from clampz.sampling.engines import Annealing
from clampz.sampling.perfect.engines import ReverseAnnealing
from clampz.simplify.trivial_bounds import TrivialBounds

MAGNETS_AND_IMAGES = ("ferro3d-0.15", "ferro3d-critical", "ferro2d-critical", "potts8", "potts21")
CRITICAL = 0.2216546  # The cubic lattice orders here.


def solved(name, options, **asked):
    model = FAMILIES[name](np.random.default_rng(options.seed), options.scale)
    cz.solve(model, time_limit=options.time / 10, **asked)  # loads the kernels
    return cz.solve(model, time_limit=options.time, seed=options.seed, **asked)


def gaps(options):
    table("Family", "Sure gap", "Gap at risk 1e-6", "Below the estimate", "Above it")
    for name in MAGNETS_AND_IMAGES:
        result = solved(name, options, risk=1e-6)
        below, above = result.log_z - result.likely_lower, result.likely_upper - result.log_z
        row(name, *(f"{each:.3g}" for each in (result.gap, below + above, below, above)))


def errors(options):
    table("Family", "Sure gap", "Standard error", "Less Kaufman's value")
    for name in MAGNETS_AND_IMAGES[:1] if options.tiny else FAMILIES:
        result = solved(name, options)
        error = "none" if result.standard_error is None else f"{result.standard_error:.2g}"
        miss = f"{result.log_z - torus_log_z(64, 0.4407):+.2f}" if name == "ferro2d-critical" else ""
        row(name, f"{result.gap:.3g}", error, miss)


def draws(options):
    table("Family", "Samples", "Exact", "Method", "Seconds")
    for name in MAGNETS_AND_IMAGES:
        model = FAMILIES[name](np.random.default_rng(options.seed), options.scale)
        cz.sample(model, 1, time_limit=options.time)
        drawn = cz.sample(model, 100, time_limit=options.time, seed=options.seed)
        row(name, len(drawn.states), drawn.exact, drawn.method, f"{drawn.seconds:.1f}")


def mean_field_potts(count, states, coupling, field):
    """All pairs are coupled, and a field favours state 0. Returns the model, its log Z and its marginals."""
    edges, unaries = np.c_[np.triu_indices(count, 1)], np.tile(field * np.eye(states)[0], (count, 1))
    cuts = np.array(list(itertools.combinations(range(count + states - 1), states - 1)))
    sizes = np.diff(cuts, axis=1, prepend=-1, append=count + states - 1) - 1
    logs = gammaln(count + 1) - gammaln(sizes + 1).sum(axis=1) + field * sizes[:, 0]
    logs += coupling / count * (sizes * (sizes - 1) / 2).sum(axis=1)
    model = cz.PairwiseModel.potts(unaries, edges, coupling / count)
    return model, logsumexp(logs), np.tile(softmax(logs) @ sizes / count, count)


def eliminated(model):
    result = cz.exact(model)
    return model, result.log_z, np.ravel(result.marginals)


def coverage(options):
    """At risk 0.1, with runs stopped at random points of a simulated clock."""
    generator, grid = np.random.default_rng(options.seed), cz.lattice((6, 6))
    cases = {
        "First-order transition": mean_field_potts(20, 5, 8 / 3 * np.log(4) * 20 / 19, 0.0),
        "Rare mode": mean_field_potts(20, 2, 4.0, 0.2),
        "Critical torus": eliminated(ferromagnet(6, 2, 0.44)(generator, 1)),
        "Weak glass": eliminated(
            cz.IsingModel(generator.normal(0, 0.3, 36), grid, generator.normal(0, 0.4, 60))
        ),
        "Image": eliminated(cz.PairwiseModel.truncated(generator.normal(0, 1.5, (36, 4)), grid, 0.5, cap=2)),
    }
    portfolio, runs = (
        Portfolio((TrivialBounds,), engines=(Annealing, ReverseAnnealing)),
        2 if options.tiny else 200,
    )
    table("Model", "Runs", "With a likely upper bound", "Its median distance", "Miss anything")
    for name, (model, log_z, marginals) in cases.items():
        distances, misses = [], 0
        for seed in generator.integers(2**31, size=runs).tolist():
            with simulated():
                budget = Budget.start(time_limit=generator.uniform(0.03, 0.09), threads=2, seed=seed)
                answer = infer(model, Query(portfolio=portfolio, risk=0.1, marginal_bounds=True), budget)
            holds = answer.likely_lower <= log_z <= answer.likely_upper
            if (bounds := answer.likely_marginal_bounds) is not None:
                holds &= ((bounds[:, 0] <= marginals) & (marginals <= bounds[:, 1])).all()
            misses += not holds
            distances += [answer.likely_upper - log_z] * bool(answer.likely_upper < answer.upper)
        row(name, runs, len(distances), f"{np.median(distances or [np.nan]):.2g}", misses)


@numba.njit(nogil=True)
def wolff_steps(spins, neighbours, beta, count):
    """The square of the magnetisation after each of so many cluster flips."""
    bond, total, squares, stack = 1 - np.exp(-2 * beta), spins.sum(), np.empty(count), np.empty_like(spins)
    for step in range(count):
        stack[0], size = np.random.randint(len(spins)), 1
        old = spins[stack[0]]
        spins[stack[0]] = -old
        while size:
            size, total = size - 1, total - 2 * old
            for other in neighbours[stack[size]]:
                if spins[other] == old and np.random.random() < bond:
                    spins[other], stack[size], size = -old, other, size + 1
        squares[step] = (total / len(spins)) ** 2
    return squares


def wolff(neighbours, beta, seconds):
    """The cumulant, and its error by the jackknife over 32 blocks. The first 500 flips are dropped."""
    spins, squares, end = np.ones(len(neighbours), np.int64), [], time.perf_counter() + seconds
    while len(squares) < 2 or time.perf_counter() < end:
        squares.append(wolff_steps(spins, neighbours, beta, 500))
    blocks = np.array(
        [(each.mean(), (each**2).mean()) for each in np.array_split(np.concatenate(squares[1:]), 32)]
    )
    second, fourth = ((blocks.sum(axis=0) - blocks) / 31).T
    cumulants = 1 - fourth / (3 * second**2)
    return cumulants.mean(), cumulants.std() * 31**0.5


def binder(options):
    """Wolff's sampler has the same time, on one thread and on two."""
    side, betas = 4 if options.tiny else 12, CRITICAL + 0.002 * np.arange(-2, 3)
    model, sites = ferromagnet(side, 3, 1.0)(None, 1), np.arange(side**3).reshape((side,) * 3)
    neighbours = np.stack([np.roll(sites, by, axis).ravel() for axis in range(3) for by in (-1, 1)], axis=1)
    cz.sweep(model, betas, time_limit=options.time / 5)
    wolff(neighbours, CRITICAL, 0)
    curve = cz.sweep(model, betas, time_limit=options.time, seed=options.seed)
    rows = {"clampz": zip(curve.binder, curve.binder_error, strict=True)}
    rows["Wolff, one thread"] = [wolff(neighbours, beta, options.time / 5) for beta in betas]
    with ThreadPoolExecutor(2) as pool:
        pairs = [
            np.array(list(pool.map(wolff, [neighbours] * 2, [beta] * 2, [options.time / 5] * 2)))
            for beta in betas
        ]
    rows["Wolff, two threads"] = [(pair[:, 0].mean(), np.hypot(*pair[:, 1]) / 2) for pair in pairs]
    table(f"Cube of side {side}", *(f"beta = {beta:.4f}" for beta in betas))
    for name, values in rows.items():
        row(name, *(f"{value:.4f} +- {error:.4f}" for value, error in values))


SECTIONS = {section.__name__: section for section in (gaps, errors, draws, coverage, binder)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tiny", action="store_true", help="small models, to check that it runs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    arguments = parser.parse_args()
    arguments.scale, arguments.time = (0.01, 0.5) if arguments.tiny else (1, 10)
    for section in arguments.sections:
        SECTIONS[section](arguments)
