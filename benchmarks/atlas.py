"""Measure `solve` on every generated family, beside each single method.

    python benchmarks/atlas.py [FAMILY ...] [--time SECONDS] [--seed N] [--scale S] [--explain]
        [--without ENGINE ...] [--tiny]

With `--without`, each row is instead the gap with every engine, and how many times as wide it is without
those named. An engine that moves no family, model or time limit by a tenth has not earned its place.

Otherwise a single method gets a fifth of the time. Its column is how far its bound lies outside that of
`solve`. The exit status is 1 if a single method proves more than `solve`, if two bounds contradict each
other, or if `solve` overruns its time by more than 15% and half a second.
"""

import argparse
import sys
from unittest import mock

import numpy as np
from families import FAMILIES

import clampz as cz
from clampz.planning.portfolios import SOLVE

SINGLES = {"bethe": "lower", "mean_field": "lower", "trw": "upper"}
SLACK = 1e-6  # relative; `solve` stops its sweeps at a looser tolerance


def measure(name, model, options):
    """Print one row, and return its faults."""
    cz.solve(model, time_limit=options.time / 5)  # loads the kernels
    result = cz.solve(model, time_limit=options.time, seed=options.seed)
    faults, behind, slack = [], [], SLACK * max(1, abs(result.log_z))
    for method, side in SINGLES.items():
        single = getattr(cz, method)(model, time_limit=options.time / 5, seed=options.seed)
        behind.append(result.lower - single.lower if side == "lower" else single.upper - result.upper)
        if behind[-1] < -slack:
            faults.append(f"{name}: {method} proves a better {side} bound")
        if single.lower > result.upper + slack or single.upper < result.lower - slack:
            faults.append(f"{name}: {method} contradicts solve")
    if result.seconds > 1.15 * options.time + 0.5:
        faults.append(f"{name}: solve took {result.seconds:.1f} s")
    error = "" if result.standard_error is None else f"{result.standard_error:.2g}"
    print(
        f"{name:<17}{result.gap:>9.3g}{result.log_z - result.lower:>9.3g}{result.upper - result.log_z:>9.3g}"
        f"{result.log_z:>12.2f}{error:>8}{result.seconds:>8.1f}"
        + "".join(f"{distance:>11.3g}" for distance in behind),
        flush=True,
    )
    if options.explain:
        print(result.explain())
    return faults


def ablate(name, model, options):
    """Print one row. It has no faults."""
    cz.solve(model, time_limit=options.time / 5)
    results = []
    for portfolio in (SOLVE, SOLVE.without(*options.without)):
        with mock.patch("clampz.queries.solve.SOLVE", portfolio):
            results.append(cz.solve(model, time_limit=options.time, seed=options.seed))
    whole, rest = results
    errors = (f"{each.standard_error or float('nan'):>9.2g}" for each in results)
    print(f"{name:<17}{whole.gap:>9.3g}{rest.gap / (whole.gap or 1):>9.2f}" + "".join(errors), flush=True)
    return []


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"any of {', '.join(FAMILIES)}")
    parser.add_argument("--time", type=float, default=10, help="seconds for each model (default 10)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="of the number of variables (default 1)")
    parser.add_argument("--explain", action="store_true", help="list the engines that ran")
    engines = [engine.name for group in SOLVE[:3] for engine in group]
    parser.add_argument(
        "--without", nargs="+", metavar="ENGINE", choices=engines, help="as --explain names it"
    )
    parser.add_argument("--tiny", action="store_true", help="only check that the benchmark runs")
    options = parser.parse_args()
    if options.tiny:
        options.scale, options.time = 1e-3, 5
    if options.without:
        print(f"{'family':<17}{'gap':>9}{'without':>9}{'error':>9}{'without':>9}")
    else:
        print(
            f"{'family':<17}{'gap':>9}{'below':>9}{'above':>9}{'estimate':>12}{'error':>8}{'seconds':>8}"
            + "".join(f"{method:>11}" for method in SINGLES)
        )
    faults = [
        fault
        for name in options.families or FAMILIES
        for fault in (ablate if options.without else measure)(
            name, FAMILIES[name](np.random.default_rng(options.seed), options.scale), options
        )
    ]
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
