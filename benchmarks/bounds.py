"""Measure the guaranteed interval and the estimate of `solve`, beside pyGMs' mini-bucket interval.

    python benchmarks/bounds.py [--corpus FOLDER] [TABLE ...] [--time SECONDS] [--plot FILE] [--tiny]

The corpus folder has a `references.tsv` and the UAI models that it lists. pyGMs runs its two sides at once,
on a core each, for the same time as we do, and is given an order for free.
The exit status is 1 if a bound of ours misses a reference.
"""

import argparse
import csv
import json
import math
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
from speed_harness import HERE, Bench, RunError

import clampz as cz
from clampz.core.budget import Budget
from clampz.elimination.orders import OrderSearch
from clampz.graph.shapes import random_graph
from clampz.models.families import random_model
from clampz.simplify.reduction import simplify

HARD = [
    "grid40-mixed",
    "grid40x40.f2",
    "grid40x40.f10",
    "grid40x40.f5.wrap",
    "grid80x80.f5",
    "grid20x20.f10.wrap",
    "dense100-mixed",
]
PEER_WIDTH = 12


def min_fill_order(model):
    """For the peer: the variables that simplifying removes, then a min-fill order of the rest."""
    reduction = simplify(model)
    kept = reduction.variables
    if len(kept):
        orders = OrderSearch(reduction.model.tables, Budget.start())
        kept = kept[orders.greedy_for_approximation()]
    return [*np.setdiff1d(np.arange(len(model.cardinalities)), kept).tolist(), *kept.tolist()]


class Study:
    def __init__(self, bench, seconds):
        self.bench, self.seconds, self.curves = bench, seconds, {}

    @cached_property
    def references(self):
        with open(self.bench.corpus / "references.tsv", newline="") as file:
            return {row["model"]: row for row in csv.DictReader(file, delimiter="\t")}

    def load(self, name):
        evidence = self.references[name]["evidence"]
        return cz.read(self.bench.corpus / name, evidence=self.bench.corpus / evidence if evidence else None)

    def known(self, folder, kind):
        return [
            name
            for name, row in self.references.items()
            if name.startswith(folder) and row["ln_z_is"].startswith(kind)
        ]

    def solve(self, name, seconds=None, **options):
        """Our result, and its errors in log Z and in the marginals where those are known."""
        result = cz.solve(self.load(name), time_limit=seconds or self.seconds, **options)
        truth, path = float(self.references[name]["ln_z"]), self.bench.corpus / f"{name}.MAR"
        slack = 1e-6 if self.references[name]["ln_z_is"].startswith("computed") else 1e-3  # the file's digits
        if not result.lower - slack <= truth <= result.upper + slack:
            self.bench.fault(f"{name}: {truth} is outside [{result.lower}, {result.upper}]")
        errors = np.array([math.nan])
        if path.exists() and result.marginals is not None:
            numbers = iter(path.read_text().removeprefix("MAR").split()[1:])
            true = [float(next(numbers)) for size in numbers for _ in range(int(size))]
            errors = np.abs(result.per_state("marginals").values - true)
        return result, 0.0 if truth == result.log_z else abs(result.log_z - truth), errors

    def peer(self, path, model, width):
        """pyGMs' gap, and its curves of (seconds, bound) for the lower and the upper side."""
        evidence = json.dumps(
            {variable: int(state) for variable, state in enumerate(model.evidence) if state >= 0}
        )
        words = [
            HERE / "bounds_peer.py",
            path,
            evidence,
            str(width),
            str(self.seconds),
            json.dumps(min_fill_order(model)),
        ]
        try:
            words.insert(0, self.bench.python_of("pygms"))
            with ThreadPoolExecutor(2) as pool:
                sides = list(
                    pool.map(
                        lambda side: np.array(json.loads(self.bench.command([*words, side]).stdout)),
                        ["-1", "1"],
                    )
                )
        except RunError as error:
            print(f"  pyGMs has no answer: {error}")
            return math.nan, []
        return sides[1][:, 1].min() - sides[0][:, 1].max(), sides

    def compare(self, name, path, model):
        began = time.perf_counter()
        result = cz.solve(model, time_limit=self.seconds)
        seconds, (gap, sides) = time.perf_counter() - began, self.peer(path, model, PEER_WIDTH)
        if not result.exact:
            self.curves[name] = result, sides
        print(
            f"  {name:<20} [{result.lower:.4f}, {result.upper:.4f}] in {seconds:.1f} s: "
            f"gap {result.gap:.3g}, pyGMs {gap:.4g}"
        )


def hard(study):
    """Grids and a dense model that are too wide to solve exactly."""
    for name in HARD:
        study.compare(name, study.bench.corpus / f"hard/{name}.uai", study.load(f"hard/{name}.uai"))


def families(study):
    """Periodic 3D spin glasses with J = +-1, and random graphs of mean degree 4 with |W| <= 6."""
    generator, models = np.random.default_rng(0), {}
    for side in study.bench.size((4, 6, 8, 10), (5,)):
        edges = cz.lattice((side,) * 3, periodic=True)
        models[f"cube {side}"] = cz.IsingModel(
            np.zeros(side**3), edges, generator.choice([-1, 1], len(edges))
        )
    for count in study.bench.size((300, 1000), (30,)):
        edges = random_graph(count, 4 / count, generator)
        models[f"random {count}"] = random_model(count, edges, generator, max_field=2, max_weight=6)
    for name, model in models.items():
        cz.write(model, path := study.bench.folder / "model.uai")
        study.compare(name, path, model)


def exact(study):
    """Models with a computed reference, with twice the time for general ones."""
    for name in [
        *study.known("binary/", "computed"),
        *study.known("hard/", "computed"),
        *study.known("general/", "computed"),
    ]:
        result, error, errors = study.solve(name, study.seconds * (1 + name.startswith("general/")))
        print(
            f"  {name:<36} {result.stop_reason} in {result.seconds:.2f} s, "
            f"off by {error:.1g}, marginals by {errors.max():.1g}"
        )


def narrow(study):
    """Binary models at a width of 12: the estimate should be within 0.05 in the median and 1 at worst."""
    found = []
    for name in study.known("binary/", "computed"):
        result, error, errors = study.solve(name, max_width=12)
        found.append((error, errors.mean()))
        print(
            f"  {name:<36} gap {result.gap:.3g}, off by {error:.2g}, "
            f"marginals by {errors.mean():.2g} on average"
        )
    errors, marginals = zip(*found, strict=True)
    print(
        f"  median {statistics.median(errors):.2g}, worst {max(errors):.2g}; "
        f"marginals at worst {max(marginals):.2g}"
    )


def general(study):
    """General models at a width of 10: at most half of pyGMs' gap, and within 0.2 in the median."""
    ratios, errors, unbounded = [], [], 0
    for name in study.known("general/", "computed"):
        result, error, _ = study.solve(name, max_width=10)
        gap = (
            math.nan if result.impossible else study.peer(study.bench.corpus / name, study.load(name), 10)[0]
        )
        errors.append(error)
        unbounded += gap == math.inf
        if result.gap > 1e-6 and math.isfinite(gap):
            ratios.append(result.gap / gap)
        print(f"  {name:<36} gap {result.gap:.3g}, pyGMs {gap:.3g}; off by {error:.2g}")
    print(f"  median error {statistics.median(errors):.2g}; pyGMs' interval is infinite on {unbounded}")
    print(
        f"  gap over pyGMs' on the {len(ratios)} where neither is 0 or infinite: "
        f"{statistics.geometric_mean(ratios):.2g}"
    )


def published(study):
    """General models with a published value only, with six times the time: within 0.5."""
    for name in study.known("general/", "published"):
        result, error, _ = study.solve(name, 6 * study.seconds)
        print(
            f"  {name:<36} [{result.lower:.4f}, {result.upper:.4f}] in {result.seconds:.1f} s, "
            f"off by {error:.2g}"
        )


def draw(curves, path):
    from matplotlib.figure import Figure

    rows = math.ceil(len(curves) / 4)
    figure = Figure(figsize=(12, 2.7 * rows), layout="constrained")
    for index, (name, (result, sides)) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(rows, 4, index, title=name, xlabel="seconds", ylabel="bound - estimate")
        history = np.array(result.history)
        for column in (1, 3):
            axes.step(
                history[:, 0],
                history[:, column] - result.log_z,
                "C0",
                where="post",
                label="clampz" * (column == 1),
            )
        for side, best in zip(sides, (np.maximum, np.minimum), strict=False):
            axes.step(
                side[:, 0],
                best.accumulate(side[:, 1]) - result.log_z,
                "C1.-",
                where="post",
                label="pyGMs" * (best is np.maximum),
            )
        axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(max(result.gap, 1e-6))))
        axes.yaxis.get_major_locator().set_params(numticks=7)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(path, dpi=80)


def main():
    tables = {table.__name__: table for table in (hard, families, exact, narrow, general, published)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(tables)}; by default all"
    )
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--tiny", action="store_true", help="only check that the benchmark runs")
    parser.add_argument("--time", type=float, default=10, help="seconds for each model (default 10)")
    parser.add_argument("--plot", type=Path, help="draw the bounds of hard and families against time")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"there is no table {unknown.pop()}")
    if options.tiny:
        options.tables, options.time = ["families"], 1
    if options.corpus is None and options.tables != ["families"]:
        parser.error("every table but families needs --corpus")
    with tempfile.TemporaryDirectory() as folder:
        study = Study(Bench(Path(folder), options.tiny, options.corpus, 600), options.time)
        for name in options.tables or tables:
            print(f"{name}: {tables[name].__doc__}", flush=True)
            tables[name](study)
    if options.plot and study.curves:
        draw(study.curves, options.plot)
    return int(study.bench.faults > 0)


if __name__ == "__main__":
    sys.exit(main())
