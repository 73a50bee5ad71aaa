"""The gap against the time limit, beside an earlier version in the same run.

    python benchmarks/ladder.py [MODEL ...] [--against SRC] [--times T ...] [--seed N] [--plot FILE]

A model is a generated family, `million` for a 1000x1000 grid, or the path of a file. SRC is the `src` folder
of another checkout. Each cell is our gap, then the other version's best at that limit or a shorter one. The
exit status is 1 if a gap is over 1.2 times ours at a shorter limit, or over 1.5 times the other's.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from families import FAMILIES

import clampz as cz

BACKWARDS, BEHIND = 1.2, 1.5
DENSE = ("sk", "dense")  # the others are lattices and sparse graphs


def model_of(name, seed, scale):
    generator = np.random.default_rng(seed)
    if name == "million":
        side = max(4, round(1000 * scale**0.5))
        edges = cz.lattice((side, side))
        return cz.IsingModel(generator.uniform(-1, 1, side**2), edges, generator.uniform(-1, 1, len(edges)))
    return FAMILIES[name](generator, scale) if name in FAMILIES else cz.read(name)


def gaps_of(name, options):
    model, limits = (
        model_of(name, options.seed, options.scale),
        {"seed": options.seed, "threads": options.threads},
    )
    cz.solve(model, time_limit=min(2, max(options.times)), **limits)  # loads the kernels
    return [cz.solve(model, time_limit=seconds, **limits).gap for seconds in options.times]


def gaps_elsewhere(name, source):
    """The same command, on the other version's code."""
    command = [sys.executable, __file__, *sys.argv[1:], "--only", name]
    run = subprocess.run(command, env=os.environ | {"PYTHONPATH": source}, stdout=subprocess.PIPE, check=True)
    return json.loads(run.stdout)


def plot(curves, times, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    columns = min(5, len(curves))
    rows = -(-len(curves) // columns)
    figure = Figure(figsize=(2.1 * columns, 1.8 * rows), layout="constrained")
    for place, (name, ours) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(rows, columns, place, title=Path(name).name.removesuffix(".uai"))
        axes.loglog(times, ours, "o-")
        axes.set_xticks(times, [f"{each:g}" for each in times])
        axes.set_ylim(min(ours) / 1.6, max(ours) * 1.6)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    figure.supxlabel("time limit, seconds")
    figure.supylabel("gap, nats")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--against", metavar="SRC")
    parser.add_argument("--times", type=float, nargs="+", default=[0.5, 1, 2, 4, 8, 16])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="of the number of variables (default 1)")
    parser.add_argument("--plot", metavar="FILE", help="draw our gaps against the limits")
    parser.add_argument("--tiny", action="store_true", help="only check that the benchmark runs")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.tiny:
        options.scale, options.times = 1e-3, [2, 4]
    if options.only:
        print(json.dumps(gaps_of(options.only, options)))
        return
    curves, faults, ratios = {}, [], []
    print(f"{'model':<24}" + "".join(f"{seconds:>18g} s" for seconds in options.times))
    for name in options.models or FAMILIES:
        ours = np.array(gaps_of(name, options))
        theirs = np.array(gaps_elsewhere(name, options.against)) if options.against else None
        curves[name] = ours
        best = np.full(len(ours), np.inf) if theirs is None else np.minimum.accumulate(theirs)
        cells = (
            f"{own:.3g}" + f" / {other:.3g}" * (theirs is not None)
            for own, other in zip(ours, best, strict=True)
        )
        print(f"{Path(name).name:<24}" + "".join(f"{cell:>20}" for cell in cells), flush=True)
        for seconds, gap, earlier, other in zip(
            options.times, ours, np.minimum.accumulate(ours), best, strict=True
        ):
            faults += [f"{name}: worse at {seconds:g} s than with less time"] * bool(
                gap > BACKWARDS * earlier + 1e-6
            )
            faults += [f"{name}: behind the other version at {seconds:g} s"] * bool(
                gap > BEHIND * other + 1e-6
            )
        if theirs is not None and not Path(name).name.startswith(DENSE):
            ratios += (np.maximum(ours, 1e-6) / np.maximum(theirs, 1e-6)).tolist()
    if ratios:
        print(f"geometric mean of the ratios, on sparse models: {np.exp(np.log(ratios).mean()):.2f}")
    if options.plot:
        plot(curves, options.times, options.plot)
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
