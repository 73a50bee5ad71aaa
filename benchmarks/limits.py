"""Every query on a large model of every kind, under small limits on time and memory, and under Ctrl-C.

    python benchmarks/limits.py [--models NAME ...] [--queries NAME ...] [--cpu] [--tiny]

A query keeps its limits if it ends within 15% plus half a second of its time limit, grows the process by no
more than its memory limit, and answers Ctrl-C within a second. It may refuse with LimitError. Each run has a
forked process of its own, so this needs Linux or macOS. The exit status is 1 if any limit is broken.
"""

import argparse
import ctypes
import gc
import multiprocessing
import resource
import signal
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import clampz as cz
from clampz.cli import warm_up_jobs
from clampz.core import jit

TIME_LIMIT = 1.0
MEMORY = 200e6
PRESS_AFTER = 0.5  # Ctrl-C comes so many seconds into a run that has a far longer limit.
GIVEN_UP = 60  # A run is killed after so many seconds.


def spins(side, generator):
    edges = cz.lattice((5 * side, 5 * side))
    return cz.IsingModel(generator.normal(0, 0.3, 25 * side**2), edges, generator.normal(size=len(edges)))


def tables(side, generator):
    """Factors over three variables of four states."""
    count = 2 * side**2
    scopes = (np.arange(count)[:, None] + [0, 1, side]) % count
    return cz.FactorGraph([4] * count, zip(scopes, generator.normal(size=(count, 4, 4, 4)), strict=True))


def shared(side, generator):
    side = 3 * side // 2
    return cz.PairwiseModel.truncated(generator.normal(size=(side**2, 32)), cz.lattice((side, side)), 1.0)


def repeated(side, generator):
    """A factor graph that is given one table many times. The table forbids some pairs of states."""
    table = np.where(generator.random((24, 24)) < 0.05, -np.inf, generator.normal(size=(24, 24)))
    return cz.FactorGraph([24] * side**2, [(edge, table) for edge in cz.lattice((side, side))])


def formula(side, generator):
    """Short clauses, and one over half of the variables."""
    count = side**2
    chosen = [generator.choice(count, size, replace=False) for size in [3] * 2 * count + [count // 2]]
    lines = [" ".join(map(str, (each + 1) * generator.choice([-1, 1], len(each)))) + " 0" for each in chosen]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "formula.cnf")).write_text("\n".join([f"p cnf {count} {len(lines)}", *lines]))
        return cz.read(path)


def likelihood(model, **limits):
    """Two rows, of which the second lacks half of its values."""
    rows = np.array([[names[0] for names in model.state_names]] * 2, float)
    rows[1, ::2] = np.nan
    return cz.log_likelihood(model, rows, **limits)


def compiled(model, **limits):
    first, second, third = model.labels[:3]
    weights = {second: np.linspace(0.5, 1, model.cardinalities[1])}
    evidence = {first: model.state_names[0][0]}
    return cz.compile(model, **limits).solve(evidence, likelihoods=weights, targets=[third])


def without_memory(function):
    """For a method that takes no limit on memory, since it needs a fixed multiple of the model's own."""
    return lambda model, memory, **limits: function(model, **limits)


MODELS = {build.__name__: build for build in (spins, tables, shared, repeated, formula)}
SWEEPING = {
    "bethe": cz.bethe,
    "trw": cz.trw,
    "mean_field": cz.mean_field,
    "clamp_and_sum": partial(cz.clamp_and_sum, count=2),
}
QUERIES = {
    "solve": cz.solve,
    "solve-bounds": partial(cz.solve, marginal_bounds=True, risk=1e-6),
    "solve-factors": partial(cz.solve, factor_marginals=True),
    "exact": cz.exact,
    "peel": cz.peel,
    "mini_bucket": cz.mini_bucket,
    **{name: without_memory(function) for name, function in SWEEPING.items()},
    "most_probable": partial(cz.most_probable, count_optima=True),
    "marginal-map": lambda model, **limits: cz.most_probable(model, over=model.labels[::2], **limits),
    "sample": partial(cz.sample, count=4),
    "expectation": partial(cz.expectation, function=lambda rows: rows[:, 0], count=4),
    "sweep": partial(cz.sweep, betas=[0.5, 1]),
    "compile-solve": compiled,
    "compile-joint": lambda model, **limits: cz.compile(model, **limits).joint(model.labels[:2]),
    "compile-batch": lambda model, **limits: cz.compile(model, **limits).batch(),
    "log_likelihood": likelihood,
}
#: These answer only pairwise models, and say so.
PAIRWISE_ONLY = {"trw"}


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(name, model, presses, on_cpu, pipe):
    """Send how the query ended, its seconds after the start or the press, and the bytes that it added."""
    read, timer, alarm = time.perf_counter, signal.ITIMER_REAL, signal.SIGALRM
    if on_cpu:
        read, timer, alarm = time.process_time, signal.ITIMER_PROF, signal.SIGPROF
        jit._read_clock = read
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(alarm, lambda *_: signal.raise_signal(signal.SIGINT))
    limits = {
        "time_limit": 30 if presses else TIME_LIMIT,
        "memory": int(MEMORY),
        "threads": 1 if on_cpu else None,
    }
    before, began = peak_bytes(), read() + presses * PRESS_AFTER
    try:
        signal.setitimer(timer, presses * PRESS_AFTER)
        QUERIES[name](model, **limits)
        outcome = "answered"
    except (cz.LimitError, KeyboardInterrupt):
        outcome = "refused"
    except Exception as error:
        is_stated = name in PAIRWISE_ONLY and isinstance(error, cz.InputError)
        outcome = "refused" if is_stated else f"{type(error).__name__}: {error}"
    signal.setitimer(timer, 0)
    pipe.send((outcome, max(read() - began, 0.0), peak_bytes() - before))


def in_a_fork(*arguments):
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # A query could reuse freed pages without growing.
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    (process := context.Process(target=measure, args=(*arguments, theirs))).start()
    found = ours.recv() if ours.poll(GIVEN_UP) else ("killed", GIVEN_UP, 0)
    process.kill()
    process.join()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--queries", nargs="+", choices=QUERIES, default=list(QUERIES))
    parser.add_argument("--side", type=int, default=100, help="the models grow as its square")
    parser.add_argument("--cpu", action="store_true", help="one thread and its CPU time, for a busy machine")
    parser.add_argument("--tiny", action="store_true", help="one query on small models, and no verdict")
    options, broken = parser.parse_args(), 0
    for job in range(0 if options.tiny else len(warm_up_jobs.JOBS)):
        warm_up_jobs.run_job(job)  # Loading kernels does not count against a limit.
    print(f"The limits are {TIME_LIMIT:g} s and {MEMORY / 1e6:g} MB.")
    print(f"{'model':10}{'query':16}{'seconds':>8}{'MB':>7}{'Ctrl-C':>8}  outcome")
    for kind in options.models:
        model = MODELS[kind](4 if options.tiny else options.side, np.random.default_rng(0))
        for name in ["bethe"] if options.tiny else options.queries:
            outcome, seconds, grown = in_a_fork(name, model, False, options.cpu)
            pressed, waited, _ = in_a_fork(name, model, True, options.cpu)
            faults = {
                "TIME": seconds > 1.15 * TIME_LIMIT + 0.5,
                "MEMORY": grown > MEMORY and name not in SWEEPING,
                "CTRL-C": waited > 1,
                "ERROR": not {outcome, pressed} <= {"answered", "refused"},
            }
            broken += any(faults.values())
            words = " ".join([outcome, *(word for word, is_found in faults.items() if is_found)])
            print(f"{kind:10}{name:16}{seconds:8.2f}{grown / 1e6:7.0f}{waited:8.2f}  {words}", flush=True)
    print(f"{broken} broke a limit.")
    return bool(broken) and not options.tiny


if __name__ == "__main__":
    sys.exit(main())
