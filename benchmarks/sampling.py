"""Measure annealing, `risk=` and `sweep` against answers that are known, and print Markdown tables.

python benchmarks/sampling.py [CORPUS] [--tiny] [--sections lower coverage errors heat rbm]

CORPUS is a folder with `networks/mnistvh_CD25.mat`; without it the RBM is left out.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import scipy.io
from scipy.special import logsumexp

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Portfolio, Query
from clampz.planning.solver import infer
from clampz.sampling.engines import Annealing

RISK = 1e-6
PUBLISHED_RBM = 451.28  # Salakhutdinov and Murray, 2008, by annealing


def table(*header):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def annealed(model, seconds, seed=1):
    query = Query(portfolio=Portfolio((), engines=(Annealing,)))
    return infer(model, query, Budget.start(time_limit=seconds, seed=seed))


def clique(generator, count, scale, field=0.0):
    edges = np.transpose(np.triu_indices(count, 1))
    return cz.IsingModel(generator.normal(0, field, count), edges, generator.normal(0, scale, len(edges)))


def lower(options):
    """How far below a long run of annealing the two lower bounds lie."""
    generator, side, count = np.random.default_rng(0), *((4, 40) if options.tiny else (10, 500))
    cube, seconds = cz.lattice((side,) * 3, periodic=True), 0.5 if options.tiny else 10
    models = {
        f"3D glass, side {side}": cz.IsingModel(
            np.zeros(side**3), cube, generator.choice([-0.3, 0.3], len(cube))
        ),
        f"Sherrington-Kirkpatrick, {count}": clique(generator, count, 0.5 / count**0.5),
        f"Dense and cold, {count // 5}": clique(generator, count // 5, 1.5 / (count / 5) ** 0.5, 0.5),
    }
    table(
        "Model",
        "Long annealing",
        "Sure lower, below it",
        f"Likely lower at {RISK:g}, below it",
        "Estimate, off by",
    )
    for name, model in models.items():
        reference, result = annealed(model, seconds / 2).log_z, cz.solve(model, time_limit=seconds, risk=RISK)
        offsets = reference - result.lower, reference - result.likely_lower, result.log_z - reference
        row(name, f"{reference:.3f}", *(f"{each:.3f}" for each in offsets))


def known_model(generator, kind):
    """A model that elimination solves exactly, of one of five kinds."""
    strength, edges = generator.choice([0.3, 1, 2.5]), cz.lattice((10, 10))
    if kind == 0:
        return cz.IsingModel(generator.normal(0, 0.3, 100), edges, generator.normal(0, strength, len(edges)))
    if kind == 1:
        return cz.IsingModel(generator.normal(0, 0.05, 100), edges, np.full(len(edges), strength / 2))
    if kind == 2:
        return clique(generator, 20, strength / 2, 0.3)
    edges = cz.lattice((7, 7))
    if kind == 3:
        return cz.PairwiseModel.potts(generator.normal(size=(49, 4)), edges, strength)
    differ = np.where(np.eye(4), -np.inf, 0.0)
    return cz.FactorGraph(
        [4] * 49, [(edge, differ + generator.normal(0, strength, (4, 4))) for edge in edges]
    )


def errors(options):
    """Whether annealing's standard errors mean what they say."""
    generator, scores, runs = np.random.default_rng(0), [], 5 if options.tiny else 200
    for seed in range(runs):
        model = known_model(generator, seed % 5)
        answer = annealed(model, generator.choice([0.05, 0.15, 0.4]), seed)
        if answer.standard_error is not None:
            scores.append(abs(answer.log_z - cz.exact(model, marginals=False).log_z) / answer.standard_error)
    table("Runs", "State an error", "Off by over 2 of them", "By over 4")
    row(runs, len(scores), *(sum(score > limit for score in scores) for limit in (2, 4)))


def hidden_mode(generator):
    """A weak clique, and one factor that puts most of the mass on a single assignment of ten spins."""
    spike = np.zeros(2**10)
    spike[generator.integers(2**10)] = np.log(2**10 * generator.uniform(2, 20))
    return cz.FactorGraph([2] * 22, [*clique(generator, 22, 0.15).factors, (range(10), spike)])


def coverage(options):
    """How often anything likely is wrong at a risk of 0.1, with runs stopped at random times."""
    generator, runs = np.random.default_rng(0), 4 if options.tiny else 1000
    models = [
        hidden_mode(generator) if index % 2 else known_model(generator, index % 5)
        for index in range(min(runs, 20))
    ]
    truths, misses, narrowed = [cz.exact(model) for model in models], 0, 0
    for seed in range(runs):
        model, truth = models[seed % len(models)], truths[seed % len(models)]
        limits = {
            "time_limit": generator.uniform(0.005, 0.1),
            "max_width": int(generator.integers(2, 6)),
            "seed": seed,
        }
        result = cz.solve(model, risk=0.1, marginal_bounds=True, **limits)
        low, high = result.likely_marginal_bounds.transpose(2, 0, 1)
        holds = result.likely_lower - 1e-7 <= truth.log_z <= result.likely_upper + 1e-7
        misses += not (holds and ((low - 1e-7 <= truth.marginals) & (truth.marginals <= high + 1e-7)).all())
        narrowed += result.likely_upper - result.likely_lower < result.gap
    table("Runs at risk 0.1", "Narrower than the sure interval", "Miss anything")
    row(runs, narrowed, misses)


def torus_log_z(side, beta):
    """The ferromagnet on a square torus with unit couplings (Kaufman, 1949)."""
    gammas = np.arccosh(np.cosh(2 * beta) / np.tanh(2 * beta) - np.cos(np.pi * np.arange(2 * side) / side))
    gammas[0] = 2 * beta + np.log(np.tanh(beta))
    terms = [2 * f(side * gammas[first::2] / 2) for first in (0, 1) for f in (np.cosh, np.sinh)]
    total = logsumexp(
        [np.log(np.abs(each)).sum() for each in terms], b=[np.sign(each).prod() for each in terms]
    )
    return total - np.log(2) + side**2 / 2 * np.log(2 * np.sinh(2 * beta))


def heat(options):
    """The specific heat across the transition, beside the closed form."""
    side, seconds = (6, 1) if options.tiny else (32, 30)
    edges, betas, step = cz.lattice((side, side), periodic=True), np.linspace(0.3, 0.6, 20), 1e-4
    curve = cz.sweep(cz.IsingModel(np.zeros(side**2), edges, np.ones(len(edges))), betas, time_limit=seconds)
    below, at, above = (np.array([torus_log_z(side, beta + by) for beta in betas]) for by in (-step, 0, step))
    truth = betas**2 * (below - 2 * at + above) / step**2
    misses, is_stated = np.abs(curve.specific_heat - truth), np.isfinite(curve.specific_heat_error)
    scores = (misses / np.maximum(curve.specific_heat_error, 1e-4 * truth))[is_stated]
    table("Torus", "Seconds", "Worst specific heat", "In standard errors", "Errors stated", "Worst log Z")
    worst = f"{(misses / truth).max():.1%}", f"{scores.max(initial=0):.1f}", is_stated.sum()
    row(f"{side}x{side}", f"{curve.seconds:.1f}", *worst, f"{np.abs(curve.log_z - at).max():.3f}")


def rbm(options):
    """`solve` on the 784x500 machine trained on MNIST."""
    if options.tiny or options.corpus is None:
        return
    arrays = scipy.io.loadmat(options.corpus / "networks/mnistvh_CD25.mat")
    weights, biases = arrays["vishid"], np.r_[arrays["visbiases"].ravel(), arrays["hidbiases"].ravel()]
    edges = np.argwhere(np.ones(weights.shape)) + np.array([0, len(weights)])
    model = cz.IsingModel.from_products(biases, edges, weights.ravel())
    table("RBM, seed", "Seconds", f"Estimate, less {PUBLISHED_RBM}", "Sure lower")
    for seed in range(4):
        began, result = time.perf_counter(), cz.solve(model, seed=seed)
        row(
            seed,
            f"{time.perf_counter() - began:.1f}",
            f"{result.log_z - PUBLISHED_RBM:+.2f}",
            f"{result.lower:.1f}",
        )


SECTIONS = {section.__name__: section for section in (lower, coverage, errors, heat, rbm)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", nargs="?", type=Path)
    parser.add_argument("--tiny", action="store_true", help="small models, to check that it runs")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    arguments = parser.parse_args()
    for name in arguments.sections:
        SECTIONS[name](arguments)
