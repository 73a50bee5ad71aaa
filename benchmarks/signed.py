"""Measure cuts beside dwave-samplers, and the bounds on signed networks, and print Markdown tables.

    python benchmarks/signed.py [--corpus FOLDER] [--seconds S] [--long S] [--only NAME] [SECTION ...]

The corpus holds outside/cuts, outside/signed and outside/references.tsv. Generated graphs of the same kinds
are always run. The peer is the simulated annealing of dwave-samplers, in one run that fills the time, and is
left out where it is not installed. Times leave out reading and compiling.
"""

import argparse
import csv
import math
import statistics
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from best import header, row

import clampz as cz
from clampz.core import jit

jit.may_interpret = False  # so that the call before a timed one loads the kernels

BETA = 0.2


def cut_of(count, edges, weights):
    return cz.IsingModel(np.zeros(count), edges, -weights / 2, offset=weights.sum() / 2)


def random_edges(generator, count, draws, skew=0.0):
    pull = np.arange(1, count + 1) ** -skew
    pairs = np.sort(generator.choice(count, (draws, 2), p=pull / pull.sum()))
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)


def files(options, pattern, weights):
    """Names, models, and the best values known."""
    if options.corpus:
        folder = options.corpus / "outside"
        table = csv.DictReader((folder / "references.tsv").read_text().splitlines(), delimiter="\t")
        known = {entry["file"]: float(entry["value"] or "nan") for entry in table}
        for path in sorted(folder.glob(pattern)):
            value = known.get(path.relative_to(folder).as_posix(), math.nan)
            yield path.name.split(".")[0], cz.read(path, weights=weights), value


def chosen(options, cases):
    """Each after a brief run, which loads the libraries and kernels."""
    for name, model, known in cases:
        if not options.only or name in options.only:
            cz.most_probable(model, time_limit=options.seconds / 20)
            yield name, model, known


def graphs(options):
    generator, count = np.random.default_rng(0), 100 if options.tiny else 7000
    edges = random_edges(generator, count, 5 * count)
    return [
        ("random", cut_of(count, edges, np.ones(len(edges))), math.nan),
        *files(options, "cuts/G*", "cut"),
    ]


def peer_cut(model, seconds):
    """Its best score and its seconds. Two trial runs measure a sweep."""
    from dwave.samplers import SimulatedAnnealingSampler

    couplings = dict(zip(map(tuple, model.edges.tolist()), (-model.couplings).tolist(), strict=True))

    def run(sweeps):
        began = time.perf_counter()
        fields = [0.0] * len(model.fields)
        found = SimulatedAnnealingSampler().sample_ising(fields, couplings, num_sweeps=sweeps, seed=0)
        return model.offset - found.first.energy, time.perf_counter() - began

    setup, trial = run(10)[1], run(2010)[1]
    return run(max(10, int(2000 * (seconds - setup) / max(trial - setup, 1e-3))))


def share(value, known):
    return "-" if math.isnan(known) else f"{value / known - 1:+.3%}"


def cuts(options):
    header("One core", "Cut", "To best known", "Upper", "To best known", "Seconds", "Peer's cut", "Seconds")
    for name, model, known in chosen(options, graphs(options)):
        best, peer = cz.most_probable(model, time_limit=options.seconds, threads=1), ("-", "-")
        if find_spec("dwave"):
            score, seconds = peer_cut(model, options.seconds)
            peer = score, f"{seconds:.1f}"
        ours = best.score, share(best.score, known), best.upper, share(best.upper, known)
        row(name, *ours, f"{best.seconds:.1f}", *peer)


def long(options):
    header("Two cores", "Cut", "To best known", "Upper", "Seconds")
    ratios = []
    for name, model, known in chosen(options, graphs(options)):
        best = cz.most_probable(model, time_limit=options.long, threads=2)
        row(name, best.score, share(best.score, known), best.upper, f"{best.seconds:.1f}")
        ratios += [] if math.isnan(known) else [best.score / known]
    if ratios:
        row("median", "", share(statistics.median(ratios), 1), "", "")


def proofs(options):
    header("Spin glass", "Cut", "Upper", "Proved", "Seconds")
    generator, cases = np.random.default_rng(0), list(files(options, "cuts/t[23]g*", "cut"))
    for shape in [(5, 5)] if options.tiny else [(20, 20), (40, 40), (5, 5, 5), (6, 6, 6)]:
        edges = cz.lattice(shape, periodic=True)
        model = cut_of(math.prod(shape), edges, generator.normal(size=len(edges)))
        cases.append(("x".join(map(str, shape)), model, math.nan))
    for name, model, _ in chosen(options, cases):
        best = cz.most_probable(model, time_limit=3 * options.seconds, threads=2)
        row(name, best.score, best.upper, best.exact, f"{best.seconds:.2f}")


def networks(options):
    header("Network", "Frustration index", "Seconds", f"log Z at beta {BETA}", "Estimated by", "Gap", "Share")
    generator, count = np.random.default_rng(0), 100 if options.tiny else 20_000
    edges = random_edges(generator, count, 6 * count, 0.75)
    sides = generator.choice([-1, 1], count, p=[0.2, 0.8])
    signs = sides[edges].prod(axis=1) * generator.choice([-1.0, 1.0], len(edges), p=[0.08, 0.92])
    generated = "factions", cz.IsingModel(np.zeros(count), edges, signs), math.nan
    for name, model, _ in chosen(options, [generated, *files(options, "signed/*", "score")]):
        best = cz.most_probable(model, time_limit=options.seconds, threads=2)
        result = cz.solve(model.scaled(BETA), time_limit=options.seconds, threads=2)
        index, gap = "{:.0f} to {:.0f}".format(*best.frustration), result.upper - result.lower
        gaps = f"{gap:.1f}", f"{gap / result.lower:.2%}"
        row(name, index, f"{best.seconds:.1f}", result.log_z, result.estimated_by, *gaps)


SECTIONS = {"cuts": cuts, "networks": networks, "proofs": proofs, "long": long}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument(
        "--seconds", type=float, default=10, help="for each run; a proof gets three times that"
    )
    parser.add_argument("--long", type=float, default=60, help="seconds for each run of the section long")
    parser.add_argument("--only", action="append", metavar="NAME", help="a model, such as G55; may repeat")
    parser.add_argument("--tiny", action="store_true", help="small generated models, in seconds")
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    options = parser.parse_args()
    if options.tiny:
        options.seconds = options.long = 0.3
    for name in options.sections or SECTIONS:
        SECTIONS[name](options)
