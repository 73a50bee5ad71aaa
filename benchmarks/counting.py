"""Formulas and other hard constraints beside Ganak and tididi, and elimination orders beside goatd.

    python benchmarks/counting.py [--corpus FOLDER | --tiny] [--peer-path FOLDER] [formulas] [counts] [orders]

`formulas` takes the files that `references.tsv` lists under formulas/, in the corpus or its folder outside/,
with their published log counts. clampz runs on --threads, and then the two counters side by side on one core
each. --only and --every choose a subset. The other sections run on one thread.

Times leave out compiling and starting Python. The peers are the packages pyganak, tididi-cnf and goatd,
installed here or with `pip install --target FOLDER`. A peer that is missing gets a dash. In `counts`, Ganak
counts the clauses that clampz makes of a model, if they have no weights.
"""

import argparse
import importlib.util
import itertools
import json
import math
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import clampz as cz
from clampz.core import jit
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.counting.encoding import encode
from clampz.elimination.exact.plan import plan_exact
from clampz.elimination.orders import OrderSearch
from clampz.planning.portfolios import SOLVE
from clampz.planning.solver import infer
from clampz.simplify.gates import with_gates
from clampz.simplify.reduction import simplify

jit.may_interpret = False  # so that the call before a timed one loads the kernels

COUNTED = ["general/2bit*.uai", "general/log-1*.uai", "logic/*", "general/linkage_11.uai", "bayes/BN_69*"]
ORDERED = ["general/linkage*.uai", "general/P*.uai", "general/2bit*.uai", "general/log-1*.uai"]
ORDERED += ["binary/Seg*_11.uai", "binary/Grids_1[15].uai", "hard/grid20x20*.uai", "logic/r?.cnf*"]
CHAINS = ["bayes/or_chain*.uai"]
PEERS = {"Ganak": "pyganak", "tididi": "tididi_cnf"}
#: The alarm ends a counter that is inside its own code when the time is up.
PEER = """
import importlib, json, math, signal, sys, time
path, name, seconds, count, clauses, weights = json.load(sys.stdin)
sys.path.append(path)
peer, weights = importlib.import_module(name), dict(weights)
signal.setitimer(signal.ITIMER_REAL, seconds)
began = time.perf_counter()
if name == "pyganak":
    counter = peer.WeightedCounter() if weights else peer.Counter()
    counter.new_vars(count)
    counter.add_clauses(clauses)
    for literal, weight in weights.items():
        counter.set_lit_weight(literal, weight)
    solutions = counter.count()
else:
    options = {"mode": "wmc", "weights": weights} if weights else {}
    solutions = peer.count(clauses, num_vars=count, **options).count
print(math.log(solutions) if solutions else -math.inf, time.perf_counter() - began)
"""
EXACT = 1e-6  # Files round their weights, so `solve` stops at this gap.
NEAR = 3.0  # nats
HARD_FORMULAS = ("walks", "determining set", "determined buckets")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def colourings(side):
    differ = np.where(np.eye(3), -np.inf, 0.0)
    return cz.FactorGraph([3] * side**2, [(edge, differ) for edge in cz.lattice((side, side))])


def models(options, patterns):
    if options.tiny:
        yield "3-colourings of a 5x5 grid", colourings(5)
        return
    for path in itertools.chain.from_iterable(sorted(options.corpus.glob(each)) for each in patterns):
        evidence = path.with_name(path.name + ".evid")
        yield path.name.split(".uai")[0], cz.read(path, evidence if evidence.exists() else None)


def peer_count(name, starts, literals, log_weights, offset, options):
    """Its log Z and its seconds, or a word for each."""
    if options.no_peers or not importlib.util.find_spec(name):
        return "-", "-"
    every = np.arange(len(log_weights))
    signed = (every // 2 + 1) * (every % 2 * 2 - 1)
    clauses = [each.tolist() for each in np.split(signed[literals], starts[1:-1])]
    weights = [*zip(signed.tolist(), np.exp(log_weights).tolist(), strict=True)] if log_weights.any() else []
    job = [options.peer_path, name, options.seconds, len(every) // 2, clauses, weights]
    done = subprocess.run([sys.executable, "-c", PEER], input=json.dumps(job), text=True, capture_output=True)
    if done.returncode:
        return "-", f"over {options.seconds:g}" if done.returncode == -signal.SIGALRM else "failed"
    log_z, seconds = map(float, done.stdout.split()[-2:])
    return f"{offset + log_z:.6f}", f"{seconds:.2f}"


def ganak(model, options):
    if (clauses := encode(simplify(with_gates(model)).model.tables)).log_weights.any():
        return "-", "-"
    return peer_count("pyganak", *clauses[:4], options)


def published(options):
    """Each formula's name, the formula, and its log count."""
    if options.tiny:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "path.cnf")).write_text("p cnf 3 2\n-1 -2 0\n-2 -3 0\n")
            yield "independent sets of a path", cz.read(path), math.log(5)
        return
    folder = options.corpus / "outside" if (options.corpus / "outside").is_dir() else options.corpus
    lines = [line.split("\t") for line in (folder / "references.tsv").read_text().splitlines()]
    lines = [line for line in lines if line[0].startswith("formulas/")]
    chosen = [line for line in lines if any(part in line[0] for part in options.only.split(","))]
    for name, value, *_ in chosen[:: options.every]:
        yield Path(name).name.split(".")[0], cz.read(folder / name), float(value)


def formulas(options):
    portfolios = {"clampz": SOLVE} | ({"without": SOLVE.without(*HARD_FORMULAS)} if options.ablate else {})
    columns = [each for name in portfolios for each in (f"{name}: log Z", "Lower", "Upper", "Seconds")]
    header("Formula", "Truth", *columns, *(each for name in PEERS for each in (name, "Seconds")))
    answers, counted = {name: [] for name in portfolios}, dict.fromkeys(PEERS, 0)
    for name, model, truth in published(options):
        cells = []
        for label, portfolio in portfolios.items():
            budget = Budget.start(time_limit=options.seconds, threads=options.threads)
            found = infer(model, Query(portfolio=portfolio, gap=EXACT), budget)
            answers[label].append((found.lower - truth, found.log_z - truth, found.upper - truth))
            cells += [f"{each:.2f}" for each in (found.log_z, found.lower, found.upper, budget.elapsed)]
        given = model._starts, model._literals, model._log_weights, model.offset, options
        with ThreadPoolExecutor(len(PEERS)) as pool:
            jobs = {peer: pool.submit(peer_count, package, *given) for peer, package in PEERS.items()}
        for peer, job in jobs.items():
            counted[peer] += job.result()[0] != "-"
            cells += job.result()
        row(name, f"{truth:.2f}", *cells)
    header(
        "Solver", "Exact", "Bounds that exclude the truth", "Of the rest, within 3 nats", "Their median gap"
    )
    for label, rows in answers.items():
        lower, error, upper = np.array(rows).T
        is_open = upper - lower > EXACT
        near, gaps = np.sum(np.abs(error[is_open]) <= NEAR), (upper - lower)[is_open]
        excluded = np.sum((lower > 2 * EXACT) | (upper < -2 * EXACT))  # published counts have six decimals
        median = f"{np.median(gaps):.3g}" if len(gaps) else "-"
        row(label, f"{np.sum(~is_open)} of {len(rows)}", excluded, f"{near} of {len(gaps)}", median)
    for peer, package in PEERS.items():
        has_run = importlib.util.find_spec(package) and not options.no_peers
        row(peer, f"{counted[peer]} of {len(answers['clampz'])}" if has_run else "-", "-", "-", "-")


def counts(options):
    header("Model", "log Z", "Gap", "Method", "Seconds", "Ganak's log Z", "Seconds")
    for patterns, limit in ((COUNTED, 20), (CHAINS, 60))[: 1 if options.tiny else 2]:
        for name, model in models(options, patterns):
            found = cz.solve(model, time_limit=limit, threads=1, marginals=False)
            ours = f"{found.log_z:.6f}", f"{found.gap:.2g}", found.method, f"{found.seconds:.2f}"
            row(name, *ours, *ganak(model, options))


def goatd_order(graph, milliseconds):
    """The order that removes each variable at the last bag that has it, from the leaves inwards."""
    import goatd

    ends = zip(np.repeat(range(graph.node_count), np.diff(graph.starts)), graph.neighbours, strict=True)
    theirs = goatd.Graph(graph.node_count, [(int(one), int(other)) for one, other in ends if one < other])
    began = time.perf_counter()
    tree = goatd.decompose(theirs, budget_ms=milliseconds)
    seconds, bags = time.perf_counter() - began, tree.bags
    around, seen, outwards = [[] for _ in bags], set(), {}
    for one, other in tree.edges:
        around[one].append(other)
        around[other].append(one)
    waiting = sorted(range(len(bags)), key=lambda bag: len(bags[bag]))
    while waiting:
        if (bag := waiting.pop()) not in seen:
            seen.add(bag)
            outwards |= dict.fromkeys(bags[bag])
            waiting += around[bag]
    return np.array(list(outwards)[::-1]), seconds


def orders(options):
    """goatd runs first, and clampz then gets as long as it took."""
    header("Model", "Seconds", "Width", "goatd's", "log2 of the entries", "goatd's", "Ratio")
    ratios, is_installed = [], importlib.util.find_spec("goatd")
    for name, model in models(options, ORDERED + CHAINS):
        tables = simplify(model).model.tables
        OrderSearch(tables, Budget.start()).improve(Budget.start(threads=1), math.inf, 0.05)  # loads kernels
        search, theirs, seconds = OrderSearch(tables, Budget.start()), None, 0.1 if options.tiny else 1.0
        if is_installed:
            order, seconds = goatd_order(search.graph, int(1000 * seconds))
            theirs = plan_exact(tables, order)
        ours = search.improve(Budget.start(time_limit=seconds, threads=1), math.inf)
        widths = [plan.width if plan else "-" for plan in (ours, theirs)]
        costs = [f"{math.log2(plan.operations):.1f}" if plan else "-" for plan in (ours, theirs)]
        if ours and theirs:
            ratios.append(ours.operations / theirs.operations)
        row(name, f"{seconds:.2f}", *widths, *costs, f"{ratios[-1]:.2g}" if ours and theirs else "-")
    if ratios:
        print(f"\nOur cost over goatd's: median {np.median(ratios):.2g}, at most {max(ratios):.2g}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--corpus", type=Path)
    source.add_argument("--tiny", action="store_true", help="one small generated model")
    parser.add_argument("--peer-path", default="", help="a folder that holds the peers")
    parser.add_argument("--seconds", type=float, default=10, help="for each formula, and each peer's count")
    parser.add_argument("--threads", type=int, default=2, help="of clampz, on the formulas")
    parser.add_argument("--only", default="", help="parts of the formulas' names, such as track1_09,track2_1")
    parser.add_argument("--every", type=int, default=1, help="take every so-manyth formula")
    parser.add_argument("--no-peers", action="store_true", help="leave the two counters out")
    parser.add_argument("--ablate", action="store_true", help="also solve with no walks or determining sets")
    parser.add_argument("sections", nargs="*", default=["formulas", "counts", "orders"])
    options = parser.parse_args()
    sys.path.append(options.peer_path)
    for section in options.sections:
        {"formulas": formulas, "counts": counts, "orders": orders}[section](options)


if __name__ == "__main__":
    main()
