"""Measure `most_probable`, `fit`, `log_likelihood` and `sweep`, and print Markdown tables.

    python benchmarks/queries.py [--corpus FOLDER] [--peer-python PYTHON] [--tiny] [SECTION ...]

The corpus holds binary/*.uai, edges/G14.txt and networks/mnistvh.mat. The peer's Python has dwave-samplers.
Times leave out compiling.
"""

import argparse
import itertools
import json
import subprocess
from pathlib import Path

import numpy as np
from scipy.sparse import csc_array, eye_array
from scipy.sparse.linalg import splu
from scipy.special import expit, logsumexp

import clampz as cz
from clampz.core import jit

jit.may_interpret = False  # so that the call before a timed one loads the kernels

PEER = """
import json, sys, time
from dwave.samplers import SimulatedAnnealingSampler
couplings = {(i, j): -value for i, j, value in json.load(sys.stdin)}
began = time.perf_counter()
found = SimulatedAnnealingSampler().sample_ising(
    {}, couplings, num_reads=10_000, num_sweeps=10_000, seed=0,
    interrupt_function=lambda: time.perf_counter() - began > 10,
)
print(-found.first.energy, time.perf_counter() - began)
"""


def row(*cells):
    print("|", " | ".join(f"{cell:.8g}" if isinstance(cell, float) else str(cell) for cell in cells), "|")


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def best_assignments(options):
    def measure(name, model, **limits):
        best = cz.most_probable(model, **limits)
        row(name, best.score, best.upper, best.exact, best.method, f"{best.seconds:.2f}")

    header("Model", "Score", "Upper", "Exact", "Method", "Seconds")
    for path in sorted(options.corpus.glob("binary/*.uai")) if options.corpus else ():
        measure(path.stem, cz.read(path))
    side = 10 if options.tiny else 1000
    generator, edges = np.random.default_rng(0), cz.lattice((side, side))
    grid = cz.IsingModel(generator.uniform(-1, 1, side**2), edges, generator.random(len(edges)))
    measure(f"{side}x{side} attractive", grid, time_limit=60)
    if options.corpus:
        measure("G14", model := cz.read(options.corpus / "edges/G14.txt", weights="cut"))
    if options.corpus and options.peer_python:
        links = json.dumps(list(zip(*model.edges.T.tolist(), model.couplings.tolist(), strict=True)))
        output = subprocess.check_output([options.peer_python, "-c", PEER], input=links, text=True)
        score, seconds = map(float, output.split())
        row("G14", model.offset + score, "none", False, "dwave-samplers, one thread", f"{seconds:.2f}")


def recovery(options):
    count = 500 if options.tiny else 50_000
    generator, edges = np.random.default_rng(0), cz.lattice((6, 6))
    model = cz.IsingModel(generator.uniform(-0.3, 0.3, 36), edges, generator.uniform(-0.5, 0.5, len(edges)))
    rows = cz.sample(model, count).states
    header(f"Fit to {count:,} samples of a 6x6 grid", "Edges", "Worst coupling", "Worst marginal", "Seconds")
    for name, given, choices in (
        ("default", edges, {}),
        ("unpenalised", edges, {"l2": 0}),
        ("pseudo-likelihood", edges, {"estimator": "pseudo-likelihood"}),
        ("edges by EBIC", None, {"l1": "auto"}),
    ):
        fit, errors = cz.fit(rows, given, **choices), np.zeros((36, 36))
        errors[tuple(np.sort(edges).T)] += model.couplings
        errors[tuple(np.sort(fit.model.edges).T)] -= fit.model.couplings
        mismatch = abs(cz.exact(fit.model).marginals[:, 1] - rows.mean(axis=0)).max()
        row(name, len(fit.model.edges), f"{abs(errors).max():.3f}", f"{mismatch:.1e}", f"{fit.seconds:.2f}")


def importance_sampled(weights, visible, hidden, steps, chains=100):
    """log Z of an RBM by plain annealed importance sampling, which shares no code with clampz."""
    generator, betas = np.random.default_rng(0), np.linspace(0, 1, steps + 1)
    units, logs = generator.random((chains, len(visible))) < expit(visible), np.zeros(chains)
    for before, beta in itertools.pairwise(betas):
        inputs = units @ weights.T + hidden
        logs += (np.logaddexp(0, beta * inputs) - np.logaddexp(0, before * inputs)).sum(axis=1)
        upper = generator.random(inputs.shape) < expit(beta * inputs)
        units = generator.random(units.shape) < expit(visible + beta * (upper @ weights))
    return float(np.logaddexp(0, visible).sum() + len(hidden) * np.log(2) + logsumexp(logs) - np.log(chains))


def likelihoods(options):
    from sklearn.datasets import load_digits
    from sklearn.neural_network import BernoulliRBM

    header("RBM", "log Z", "Lower", "Upper", "Reference", "Seconds")
    if options.corpus:
        result = cz.solve(cz.read(options.corpus / "networks/mnistvh.mat"), marginals=False)
        row(
            "mnistvh",
            f"{result.log_z:.7f}",
            result.lower,
            result.upper,
            "215.1384055",
            f"{result.seconds:.2f}",
        )
    hidden, steps, rows = (5, 100, 10) if options.tiny else (100, 10_000, 10_000)
    rbm = BernoulliRBM(hidden, learning_rate=0.03, n_iter=30, random_state=0)
    rbm.fit(load_digits().data[:1500] > 7)
    result = cz.solve(cz.interop.from_sklearn(rbm), marginals=False)
    reference = importance_sampled(rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_, steps)
    row(f"digits, 64x{hidden}", result.log_z, result.lower, result.upper, reference, f"{result.seconds:.2f}")
    generator = np.random.default_rng(0)
    model = cz.interop.from_rbm(generator.normal(0, 0.05, (500, 784)), np.zeros(784), np.zeros(500))
    scored = cz.log_likelihood(model, generator.integers(2, size=(rows, 784)), normaliser=cz.Result(1e6))
    print(f"\n{rows:,} rows on a 784x500 RBM take {scored.seconds:.2f} s beyond Z.")


def kac_ward(side, edges, beta):
    """log Z of the open square lattice with unit couplings, by the Kac-Ward determinant."""
    tails, heads = np.concatenate([edges, edges[:, ::-1]]).T
    steps = (heads // side - tails // side) + 1j * (heads % side - tails % side)
    first, second = np.nonzero((heads[:, None] == tails) & (tails[:, None] != heads))
    turns = np.tanh(beta) * np.exp(0.5j * np.angle(steps[second] / steps[first]))
    matrix = csc_array(eye_array(len(tails)) - csc_array((turns, (first, second))))
    log_determinant = np.log(abs(splu(matrix).U.diagonal())).sum()
    return side * side * np.log(2) + len(edges) * np.log(np.cosh(beta)) + log_determinant / 2


def temperatures(options):
    side, seconds = 6 if options.tiny else 40, 30
    edges = cz.lattice((side, side))
    model = cz.IsingModel(np.zeros(side * side), edges, np.ones(len(edges)))
    sweep = cz.sweep(model, np.linspace(0.3, 0.6, 11), time_limit=seconds)
    header("Beta", *(f"{name}: Kac-Ward, interval" for name in ("log Z", "Energy", "Entropy")), "All hold")
    for at, beta in enumerate(sweep.betas):
        below, log_z, above = (kac_ward(side, edges, beta + shift) for shift in (-1e-5, 0, 1e-5))
        energy = (below - above) / 2e-5
        intervals = (sweep.lower[at], sweep.upper[at]), sweep.energy_bounds[at], sweep.entropy_bounds[at]
        checks = list(zip((log_z, energy, log_z + beta * energy), intervals, strict=True))
        holds = all(
            low - 1e-4 <= true <= high + 1e-4 for true, (low, high) in checks
        )  # the differences' error
        row(f"{beta:.2f}", *(f"{true:.2f}, [{low:.2f}, {high:.2f}]" for true, (low, high) in checks), holds)


SECTIONS = {"map": best_assignments, "fit": recovery, "likelihood": likelihoods, "sweep": temperatures}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--peer-python")
    parser.add_argument("--tiny", action="store_true", help="only check that the benchmark runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}")
    for section in arguments.sections or SECTIONS:
        SECTIONS[section](arguments)
