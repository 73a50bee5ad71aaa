"""Measure `most_probable` beside toulbar2 and PyMaxflow, and print Markdown tables.

    python benchmarks/best.py [--corpus FOLDER] [--tiny] [SECTION ...]

The corpus holds best/best.tsv and its models, hard/*.uai, edges/G14.txt and data/stereo-costs.npz. The peers
are the packages pytoulbar2 and PyMaxflow, and each is left out where it is not installed. Times leave out
reading and compiling. Every peer's assignment is scored on our model.
"""

import argparse
import csv
import gzip
import lzma
import multiprocessing
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import clampz as cz
from clampz.core import jit

jit.may_interpret = False  # so that the call before a timed one loads the kernels

HARD = ["grid40x40.f10", "rus_20_40_1_1", "rus2_20_40_0_1", "rus2_50_100_1_1"]
POTTS_COST = 20.0


def row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.9g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def apart(function, *arguments):
    """In a fresh process, since toulbar2 keeps global state and peak memory never falls."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run_toulbar2(path, evidence, seconds):
    import pytoulbar2

    with tempfile.TemporaryDirectory() as folder:
        unpack = {".xz": lzma.open, ".gz": gzip.open}.get(path.suffix)
        plain = Path(folder, path.stem if unpack else path.name)
        with (unpack or open)(path, "rb") as source:
            plain.write_bytes(source.read())
        if evidence:
            shutil.copy(evidence, f"{plain}.evid")
        solver = pytoulbar2.CFN()
        solver.Option.resolution = 7
        solver.Read(str(plain))
        began = time.perf_counter()
        found = solver.Solve(timeLimit=int(seconds))
        taken = time.perf_counter() - began
        return (
            found and found[0],
            solver.Limit is None and taken < int(seconds),
            taken,
        )  # Limit misses a timeout


def compare(name, path, evidence, seconds, **reading):
    model = cz.read(path, evidence=evidence, **reading)
    cz.most_probable(model, time_limit=seconds / 20)  # loads the libraries
    best, peer = cz.most_probable(model, time_limit=seconds), ["-"] * 3
    if find_spec("pytoulbar2") and not reading:
        try:
            states, is_proved, taken = apart(run_toulbar2, path, evidence, seconds)
            peer = [model.log_weight(states) if states else "none", is_proved, f"{taken:.2f}"]
        except BrokenProcessPool:
            peer[0] = "crashed"
    row(name, best.score, best.upper, best.exact, best.method, f"{best.seconds:.2f}", *peer)


def proofs(options):
    header("Model", "Score", "Upper", "Proved", "Method", "Seconds", "toulbar2", "Proved", "Seconds")
    generator, seconds = np.random.default_rng(0), 1 if options.tiny else 10
    with tempfile.TemporaryDirectory() as folder:
        side = 4 if options.tiny else 30
        tables = [(edge, generator.normal(size=(5, 5))) for edge in cz.lattice((side, side))]
        cz.write(cz.FactorGraph([5] * side**2, tables), path := Path(folder, "grid.uai"))
        compare(f"{side}x{side}, 5 states, random tables", path, None, seconds)
    if not options.corpus:
        return
    folder = options.corpus / "best"
    for entry in csv.DictReader((folder / "best.tsv").read_text().splitlines(), delimiter="\t"):
        path = folder / entry["model"]
        compare(
            path.name.split(".")[0], path, folder / entry["evidence"] if entry["evidence"] else None, seconds
        )
    for name in HARD:
        compare(name, options.corpus / f"hard/{name}.uai", options.corpus / f"hard/{name}.uai.evid", seconds)
    compare("G14", options.corpus / "edges/G14.txt", None, seconds, weights="cut")


def noisy_costs(side, labels):
    """A smooth depth map, seen through noise."""
    generator = np.random.default_rng(0)
    field = gaussian_filter(generator.normal(size=(side, side)), side / 20)
    depths = np.rint((field - field.min()) / np.ptp(field) * (labels - 1)).astype(np.int16)
    costs = 3 * np.minimum(np.abs(np.arange(labels, dtype=np.int16) - depths[:, :, None]), 8)
    return costs + generator.integers(0, 40, costs.shape, np.int16)


def potts(costs):
    """The model, and the number from which a score is taken to give the energy."""
    edges = cz.lattice(costs.shape[:2])
    model = cz.PairwiseModel.potts(-1.0 * costs.reshape(-1, costs.shape[2]), edges, POTTS_COST)
    return model, POTTS_COST * len(edges)


def stereo(options):
    if options.corpus:
        with np.load(options.corpus / "data/stereo-costs.npz") as stored:
            costs = stored[stored.files[0]].astype(np.int64)
    else:
        costs = noisy_costs(20 if options.tiny else 150, 16).astype(np.int64)
    (model, top), reports, rival = potts(costs), [], np.inf
    header("Stereo, Potts cost 20", "Energy", "Proved above", "Seconds")
    if find_spec("maxflow"):
        from maxflow.fastmin import aexpansion_grid

        began = time.perf_counter()
        labels = aexpansion_grid(1.0 * costs, POTTS_COST * (1 - np.eye(costs.shape[2])))
        taken, rival = time.perf_counter() - began, top - model.log_weight(labels.ravel().astype(np.int64))
        row("PyMaxflow's alpha-expansion", rival, "-", f"{taken:.2f}")
    cz.most_probable(model, time_limit=1)
    reports.append(cz.most_probable(model, callback=reports.append))
    for name, holds in (
        ("clampz, first as low", lambda best: top - best.score <= rival < np.inf),
        ("clampz, first within 0.02%", lambda best: best.upper - best.score < 2e-4 * (top - best.upper)),
        ("clampz, at the end", lambda best: best is reports[-1]),
    ):
        best = next(filter(holds, reports), None)
        row(name, *([top - best.score, top - best.upper, f"{best.seconds:.2f}"] if best else ["-"] * 3))


def run_large(form, side, seconds):
    costs = noisy_costs(side, 64)
    if form == "Potts":
        model, top = potts(costs)
    else:
        model = cz.PairwiseModel.truncated(-1.0 * costs.reshape(-1, 64), cz.lattice((side, side)), 8.0, cap=4)
        top = 0.0
    best = cz.most_probable(model, time_limit=seconds)
    gap = (best.upper - best.score) / (top - best.upper)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return top - best.score, top - best.upper, f"{gap:.4%}", f"{best.seconds:.1f}", f"{peak:.2f}"


def large(options):
    side, seconds = (12, 1) if options.tiny else (500, 30)
    header(f"{side}x{side}, 64 labels", "Energy", "Proved above", "Gap", "Seconds", "Peak GB")
    for form in ("Potts", "truncated linear"):
        row(form, *apart(run_large, form, side, seconds))


SECTIONS = {"proofs": proofs, "stereo": stereo, "large": large}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--tiny", action="store_true", help="small generated models, in seconds")
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    options = parser.parse_args()
    for name in options.sections or SECTIONS:
        SECTIONS[name](options)
