"""The rows of the benchmark: which models, against whom, and the target."""

import math
import os
import sys
from pathlib import Path

import numpy as np
from speed_harness import rate
from speed_job import arrays_in, timed

import clampz as cz
from clampz.graph.shapes import complete, random_graph

_PEER_SWEEPS = 30  # enough for the peers to converge on these models


def _grid(bench, side, max_weight, **options):
    return bench.model(side**2, cz.lattice((side, side)), max_weight, **options)


def _as_uai(path):
    if not (target := path.with_suffix(".uai")).exists():
        cz.write(cz.IsingModel(*arrays_in(path)), target)
    return target


def _ours(bench, job, path, name="clampz", **options):
    run = bench.run("clampz", job, path, **options)
    bench.show(name, run)
    return run


def _rates(bench, job, path, sweeps, tools):
    ours = _ours(bench, job, path, one_core=True, sweeps=bench.size(sweeps, 20))
    peers = bench.peers(tools, "propagate", path, ours, 1e-4, one_core=True, sweeps=_PEER_SWEEPS)
    return {tool: rate(ours) / rate(run) for tool, run in peers.items()}


def grid_messages(bench):
    """belief propagation on a 1000x1000 grid, one core"""
    path = _grid(bench, bench.size(1000, 40), 0.8, uniform=True)
    for tool, ratio in _rates(bench, "propagate", path, 500, ["pygms", "pgmax", "fbgbp"]).items():
        bench.target(f"times {tool}", ratio, least=5 if tool == "fbgbp" else 10)


def random_messages(bench):
    """belief propagation on a random graph of 100,000 nodes and 500,000 edges, one core"""
    count = bench.size(100_000, 1000)
    path = bench.model(count, random_graph(count, 10 / count, np.random.default_rng(0)), 0.3, uniform=True)
    if ratios := _rates(bench, "propagate", path, 500, ["pygms", "pgmax", "fbgbp"]):
        bench.target("times the fastest peer", min(ratios.values()), least=4)


def converged(bench):
    """from arrays to converged marginals, 1000x1000 grid with W in [-2, 2]; the peers get our sweeps"""
    path = _grid(bench, bench.size(1000, 40), 2)
    ours = _ours(bench, "converge", path)
    peers = bench.peers(["pygms", "pgmax"], "propagate", path, ours, 1e-3, sweeps=ours["sweeps"], whole=True)
    for tool, run in peers.items():
        bench.target(f"times {tool}", run["seconds"] / ours["seconds"], least=10)
    bench.target("peak MB", ours["megabytes"], most=500)


def exact(bench):
    """exact log Z and all marginals, one core"""
    side, count = bench.size((15, 24), (5, 8))
    models = {
        f"{side}x{side} grid": _grid(bench, side, 2),
        f"complete {count}": bench.model(count, complete(count), 1),
    }
    for name, path in models.items():
        ours = _ours(bench, "exact", path, f"clampz, {name}", one_core=True)
        if peers := bench.peers(["pygms", "dwave", "pyagrum"], "exact", path, ours, 1e-6, one_core=True):
            fastest = min(run["seconds"] for run in peers.values())
            bench.target("times the fastest peer", fastest / ours["seconds"], least=10)


def wide_exact(bench):
    """exact log Z and all marginals at width 20, against a NumPy transfer matrix on a 20x20 grid"""
    side = bench.size(20, 8)
    path = _grid(bench, side, 4)
    ours = bench.run("clampz", "exact", path)
    # At the least, each site reads and writes a row's table once forwards and once backwards.
    bench.show("clampz, same grid", ours | {"traffic": side**2 * 2**side * 32})
    peers = bench.peers(["numpy"], "transfer", path, ours, 1e-8, side=side)
    if bench.corpus is None:
        print("  Grids_15.uai needs --corpus; the targets below are for the generated grid")
    else:
        ours = _ours(bench, "exact", bench.corpus / "binary" / "Grids_15.uai", "clampz, Grids_15")
    for run in peers.values():
        bench.target("times the transfer matrix", run["seconds"] / ours["seconds"], least=1)
    bench.target("peak MB", ours["megabytes"], most=1000)


def clamps(bench):
    """six given variables clamped with Bethe (64 sub-models), 30x30 grid, one core"""
    for ratio in _rates(bench, "clamps", _grid(bench, bench.size(30, 8), 1), 1000, ["pygms"]).values():
        bench.target("times pygms", ratio, least=40)


def small(bench):
    """one `solve` call for each of many small complete graphs; seconds are for one call"""
    for count, calls in bench.size([(12, 1000), (14, 300), (16, 100), (18, 20)], [(12, 5), (14, 5)]):
        path = bench.model(count, complete(count), 2)
        ours = _ours(bench, "small", path, f"clampz, {count} variables", calls=calls)
        for run in bench.peers(["numpy"], "small", path, ours, 1e-8, calls=calls).values():
            if count == 12:
                bench.target("milliseconds a call", 1000 * ours["seconds"], most=2)
            else:
                bench.target("times enumeration", run["seconds"] / ours["seconds"], least=1)


def threads(bench):
    """two threads against one"""
    kinds = {  # the grid's side, W, and the sweeps, interval or gap that fixes the work
        "bethe": bench.size((1000, 2, 600), (40, 2, 10)),
        "clamps": bench.size((60, 2, 2000), (8, 2, 10)),
        "local": bench.size((500, 1, 1e-4), (20, 1, 1e-2)),
        "exact": bench.size((22, 2, 0), (8, 2, 0)),
        "peel-gap": bench.size((60, 4, 0.01), (10, 4, 1)),
        "mini-bucket-gap": bench.size((60, 4, 10), (10, 4, 1)),
    }
    for kind, (side, max_weight, size) in kinds.items():
        path = _grid(bench, side, max_weight)
        one, two = (
            _ours(bench, "work", path, f"{kind}, threads={count}", kind=kind, size=size, threads=count)
            for count in (1, 2)
        )
        # Threads change the steps, so runs that stop at a gap have upper bounds that agree only within it.
        tolerance = size / max(1.0, abs(one["checksum"])) if kind.endswith("gap") else 1e-9
        bench.compare("one thread", one, two, tolerance)
        bench.target("speed-up", one["seconds"] / two["seconds"], least=1.6)


def cluster_tasks(bench):
    """the tasks that `clamp_and_sum` with Bethe would send to a cluster, on grids with W in [-4, 4]"""
    for side, count in bench.size([(30, 10), (100, 8)], [(8, 3)]):
        run = _ours(bench, "tasks", _grid(bench, side, 4), f"{side}x{side}, {count} clamps", count=count)
        seconds, sizes = run["task_seconds"], run["task_bytes"]
        print(
            f"  {len(seconds)} tasks of {1000 * seconds.mean():.3g} ms and {sizes.mean() / 1000:.0f} kB each"
        )
        # Each level waits for the one before it, and the rest of the time is the caller's own.
        least = run["seconds"] - seconds.sum() + max(seconds.sum() / 100, count * np.median(seconds))
        print(f"  100 workers on a free network: about {run['seconds'] / least:.0f} times faster")


def large_gap(bench):
    """`solve` for 30 s, 1000x1000 grid, theta in [-2, 2], W in [-4, 4]"""
    path = _grid(bench, bench.size(1000, 40), 4)
    run = _ours(bench, "solve", path, seconds=bench.size(30, 1), marginal_bounds=False)
    bench.target("gap for each variable", run["gap"], most=2e-4)


def large_marginals(bench):
    """the same with W in [-1, 1] and bounds on the marginals"""
    path = _grid(bench, bench.size(1000, 40), 1)
    run = _ours(bench, "solve", path, seconds=bench.size(30, 1), marginal_bounds=True)
    bench.target("mean interval", run["width"], most=1e-3)


def scaling(bench):
    """a 1000x1000 grid against a 316x316 one; memory is what the work adds to the process"""
    paths = [_grid(bench, side, 1) for side in bench.size((316, 1000), (32, 101))]
    kinds = {"reading": str(_as_uai(_grid(bench, 30, 1))), "building": 0, "ordering": 0}
    kinds |= {"bethe": 100, "trw": 10, "mean-field": 10, "local": 1e-2, "peel": 6, "mini-bucket": 4}
    for kind, size in kinds.items():
        sources = map(_as_uai, paths) if kind == "reading" else paths
        less, more = (
            _ours(bench, "work", source, kind, kind=kind, size=size, threads=1) for source in sources
        )
        bench.target("times the time", more["seconds"] / less["seconds"], most=13)
        bench.target(
            "times the memory", more["added"] / less["added"] if less["added"] else math.nan, most=13
        )


def reading(bench):
    """reading a UAI file of a million variables, one core"""
    path = _as_uai(_grid(bench, bench.size(1000, 40), 1))
    bench.run("clampz", "read", path)  # compiles, and brings the file into memory
    ours = _ours(bench, "read", path, one_core=True)
    for run in bench.peers(["pygms"], "read", path, ours, 1e-9, one_core=True).values():
        bench.target("times pygms", run["seconds"] / ours["seconds"], least=10)


def startup(bench):
    """the command line, in seconds, starting from an empty cache of kernels"""
    program, path = Path(sys.executable).with_name("clampz"), _as_uai(_grid(bench, 6, 2))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(bench.folder / "kernels")}

    def run(*words):
        return timed(lambda: bench.command([program, *words], env=environment))

    seconds, first = run("solve", path)
    bench.target("the first solve ever", seconds, most=20)
    if "compiling" not in first.stderr.lower():
        print("  it did not say that it was compiling")
    bench.target("a small solve", min(run("solve", path)[0] for _ in range(3)), most=1.5)
    bench.target("--help", min(run("--help")[0] for _ in range(3)), most=0.3)


_ALL = [grid_messages, random_messages, converged, exact, wide_exact, clamps, small, threads]
_ALL += [cluster_tasks, large_gap, large_marginals, scaling, reading, startup]
ROWS = {row.__name__.replace("_", "-"): row for row in _ALL}
