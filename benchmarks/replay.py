"""Tune the scheduler in seconds, against a record of what each engine gains with time.

    python benchmarks/replay.py record FILE [FAMILY ...] [--time SECONDS] [--scale S]
    python benchmarks/replay.py replay FILE [--times T ...] [--threads N]

`record` runs each engine that bounds log Z, beside only those that it builds on, and keeps its bounds against
its nominal seconds. `replay` runs the scheduler on a simulated machine, with engines that read their bounds
from that record. Each cell is the gap that it leaves, over the least that any division of the time could.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from families import FAMILIES

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import BOUNDS, GROWTH, Engine, Offer, Portfolio, Query
from clampz.core.finding import Estimate, Finding
from clampz.planning.portfolios import SOLVE
from clampz.planning.scheduler import Scheduler, solved
from clampz.planning.simulation import simulated
from clampz.simplify.problem import Problem
from clampz.simplify.reduction import simplify

BUILT_ON = ("ordering", "bethe", "choosing stars")


def curve_of(engine, model, seconds):
    """Rows of a step's nominal seconds, and the engine's best lower and upper bound after it."""
    rows, settle = [], Scheduler._settle

    def noting(scheduler, piece):
        job = piece.account.job
        yield from settle(scheduler, piece)
        lower, upper = piece.subproblem.ledger.bounds_by.get(engine.name, (-math.inf, math.inf))
        if (
            type(piece.account.engine) is engine
            and piece.has_ended
            and (lower > -math.inf or upper < math.inf)
        ):
            rows.append((job.pace.nominal, lower, upper))

    engines = tuple(each for each in SOLVE.engines if each is engine or each.name in BUILT_ON)
    with mock.patch.object(Scheduler, "_settle", noting):
        query = Query(portfolio=Portfolio(SOLVE.opening[1:2] + SOLVE.opening[3:], engines=engines))
        solved(Problem(model), query, Budget.start(time_limit=seconds, threads=1))
    return rows


def record(options):
    records = {}
    for name in options.families or FAMILIES:
        model = simplify(FAMILIES[name](np.random.default_rng(0), options.scale)).model
        curves = {engine.name: curve_of(engine, model, options.time) for engine in SOLVE.engines}
        trivial, log_z = cz.solve(model, time_limit=0), cz.solve(model, time_limit=options.time).log_z
        start = {"lower": trivial.lower, "upper": trivial.upper, "log_z": log_z}
        records[name] = start | {"curves": {engine: rows for engine, rows in curves.items() if rows}}
    options.file.write_text(json.dumps(records))


def bounds_at(rows, seconds, log_z):
    """Between two recorded steps, the distances from log Z follow a power law."""
    times, lower, upper = np.array(sorted(rows)).T
    distances = (np.minimum.accumulate(np.clip(each, 1e-9, 1e300)) for each in (log_z - lower, upper - log_z))
    below, above = (
        np.exp(np.interp(np.log(seconds), np.log(times), np.log(each), left=700)) for each in distances
    )
    return log_z - below, log_z + above


def replaying(label, rows, log_z):
    goals = tuple(goal for goal, bound in zip(BOUNDS, rows[-1][1:], strict=True) if math.isfinite(bound))
    first, last = min(rows)[0], max(rows)[0]

    class Replay(Engine):
        name, seconds = label, 0.0

        def offers(self, budget):
            shortest = min(max(first, 1.5 * self.seconds), last)
            if self.seconds < last:
                yield Offer(
                    goals, min(max(first, GROWTH * self.seconds), last), shortest=shortest, longest=last
                )

        def work(self, offer, budget):
            self.seconds = offer.seconds
            yield from [offer.seconds / 10] * 10
            lower, upper = bounds_at(rows, offer.seconds, log_z)
            yield Finding(
                lower=lower if BOUNDS[0] in goals else -math.inf,
                upper=upper if BOUNDS[1] in goals else math.inf,
            )

    return Replay


def least_gap(known, seconds, threads):
    """With hindsight: one engine for both sides, or one for each, and a single step."""
    log_z, shares = known["log_z"], np.linspace(0.05, 0.95, 19) if threads == 1 else np.ones(1)
    whole = [bounds_at(rows, seconds, log_z) for rows in known["curves"].values()]
    lower = np.max([bounds_at(rows, shares * seconds, log_z)[0] for rows in known["curves"].values()], axis=0)
    upper = np.min(
        [bounds_at(rows, shares[::-1] * seconds, log_z)[1] for rows in known["curves"].values()], axis=0
    )
    return min((upper - lower).min(), known["upper"] - known["lower"], *(high - low for low, high in whole))


def replay(options):
    ratios = []
    print(f"{'family':<17}" + "".join(f"{seconds:>7g} s" for seconds in options.times))
    for name, known in json.loads(options.file.read_text()).items():

        class Start(Engine):
            name = "start"

            def offers(self, budget):
                yield Offer(BOUNDS, 0.0)

            def work(self, offer, budget, known=known):
                estimate = Estimate(log_z=known["log_z"], basis="propagation")
                yield Finding(lower=known["lower"], upper=known["upper"], estimate=estimate)

        engines = tuple(replaying(label, rows, known["log_z"]) for label, rows in known["curves"].items())
        query, row = Query(portfolio=Portfolio((Start,), engines=engines)), []
        for seconds in options.times:
            with simulated():
                budget = Budget.start(time_limit=seconds, threads=options.threads)
                gap = solved(Problem(cz.IsingModel([0.0], [], [])), query, budget).gap
            row.append(max(gap, 1e-6) / max(least_gap(known, seconds, options.threads), 1e-6))
        print(f"{name:<17}" + "".join(f"{ratio:>9.2f}" for ratio in row))
        ratios += row
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", nargs="?", choices=["record", "replay"], default="replay")
    parser.add_argument("file", nargs="?", type=Path, default=Path("gains.json"))
    parser.add_argument("families", nargs="*", metavar="FAMILY")
    parser.add_argument("--time", type=float, default=8, help="seconds for each engine on each family")
    parser.add_argument("--times", type=float, nargs="+", default=[0.5, 1, 2, 4])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1, help="of the number of variables (default 1)")
    parser.add_argument("--tiny", action="store_true", help="only check that the benchmark runs")
    options = parser.parse_args()
    if not options.tiny:
        (record if options.action == "record" else replay)(options)
        return
    with tempfile.TemporaryDirectory() as folder:
        options.file, options.families = Path(folder, "gains.json"), ["glass3d"]
        options.scale, options.time = 0.2, 0.1
        record(options)
        replay(options)


if __name__ == "__main__":
    main()
