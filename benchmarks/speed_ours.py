"""Our own jobs. Each first runs untimed, so that no time goes to compiling or loading kernels."""

import math
import pickle
from concurrent.futures import Executor, Future
from functools import partial

import numpy as np
from speed_job import arrays_in, megabytes, timed

import clampz as cz
from clampz.core import jit
from clampz.core.budget import Budget

jit.may_interpret = False  # so that the call before a timed one loads the kernels

# Heavy damping costs a sweep nothing extra, and keeps a run from ending before its last sweep.
_ENDLESS = {"optimizer": "belief-propagation", "restarts": 0, "tolerance": 0, "damping": 0.99}
_FEW_PASSES = {"time_limit": None, "gap": 0, "max_iterations": 6}
_BYTES_FOR_AN_EDGE = 8 + 8 + 2 * 16  # its strength and ends are read; two messages are read and written
_BYTES_FOR_A_NODE = 16


def _model(path):
    return cz.IsingModel(*arrays_in(path)) if path.endswith(".npz") else cz.read(path)


def _small(side=40):
    edges, generator = cz.lattice((side, side)), np.random.default_rng(0)
    return cz.IsingModel(generator.uniform(-1, 1, side**2), edges, generator.uniform(-0.5, 0.5, len(edges)))


def _answer(seconds, result):
    return {"seconds": seconds, "log_z": result.log_z, "marginals": result.marginals[:, 1]}


def _sweeps(model, seconds, sweeps, edges):
    traffic = sweeps * (_BYTES_FOR_AN_EDGE * edges + _BYTES_FOR_A_NODE * len(model.fields))
    marginals = cz.bethe(model, restarts=0).marginals[:, 1]
    return {"seconds": seconds, "messages": 2 * edges * sweeps, "traffic": traffic, "marginals": marginals}


def _six_variables(model):
    return np.linspace(0, len(model.fields), 8).astype(int)[1:-1].tolist()


def clampz_propagate(path, sweeps):
    """The whole call is timed, with its laying out and its estimate."""
    model = _model(path)
    cz.bethe(_small())
    cz.bethe(model, **_ENDLESS, max_iterations=1)
    seconds, result = timed(lambda: cz.bethe(model, **_ENDLESS, max_iterations=sweeps))
    return _sweeps(model, seconds, result.iterations, len(model.edges))


def clampz_clamps(path, sweeps):
    """Sub-models at every level are counted as if they had only the edges of the last."""
    model = _model(path)
    variables = _six_variables(model)
    run = partial(cz.clamp_and_sum, model, variables=variables, **_ENDLESS)
    run(max_iterations=1)
    seconds, result = timed(lambda: run(max_iterations=sweeps))
    return _sweeps(model, seconds, result.iterations, (~np.isin(model.edges, variables).any(axis=1)).sum())


def clampz_converge(path):
    arrays = arrays_in(path)
    cz.bethe(_small())
    seconds, result = timed(lambda: cz.bethe(cz.IsingModel(*arrays), tolerance=1e-6))
    assert result.converged
    return _answer(seconds, result) | {"sweeps": result.iterations}


def clampz_exact(path):
    model = _model(path)
    cz.exact(_model(path))  # a small model might take another route, with other kernels
    return _answer(*timed(lambda: cz.exact(model)))


def clampz_small(path, calls):
    fields, edges, couplings = arrays_in(path)
    models = [cz.IsingModel(fields, edges, scale * couplings) for scale in np.linspace(0.5, 1, calls)]
    cz.solve(models[0])
    seconds, results = timed(lambda: [cz.solve(model) for model in models])
    return _answer(seconds / calls, results[-1]) | {"log_z": [result.log_z for result in results]}


def clampz_solve(path, seconds, marginal_bounds):
    model = _model(path)
    cz.solve(_small(), time_limit=1, marginal_bounds=marginal_bounds)
    took, result = timed(lambda: cz.solve(model, time_limit=seconds, marginal_bounds=marginal_bounds))
    width = np.ptp(result.marginal_bounds[:, 1], axis=1).mean() if marginal_bounds else math.nan
    return {"seconds": took, "gap": result.gap / len(model.fields), "width": width}


def clampz_read(path):
    cz.read  # noqa: B018  loads the module
    seconds, model = timed(lambda: cz.read(path))
    return {"seconds": seconds, "checksum": model.log_weight(np.zeros(len(model.cardinalities), int))}


class _Recorder(Executor):
    """Runs each task at once, and records its seconds and the bytes that it would send and return."""

    def __init__(self):
        self.seconds, self.bytes = [], []

    def submit(self, function, shared, task):
        seconds, outcome = timed(lambda: function(shared, task))
        self.seconds.append(seconds)
        self.bytes.append(len(pickle.dumps(task)) + len(pickle.dumps(outcome)))
        future = Future()
        future.set_result(outcome)
        return future


def clampz_tasks(path, count):
    model, recorder = _model(path), _Recorder()
    cz.clamp_and_sum(model, 2)
    seconds, _ = timed(lambda: cz.clamp_and_sum(model, count, executor=recorder, threads=1))
    return {"seconds": seconds, "task_seconds": recorder.seconds, "task_bytes": recorder.bytes}


def _order(model, threads, size):
    from clampz.elimination.orders import OrderSearch

    return len(OrderSearch(model.tables, Budget.start(threads=threads)).sweep)


def _local(model, threads, size):
    from clampz.clamping.local.marginals import MarginalWalks

    walks = MarginalWalks(model, size)
    while walks.is_open:
        walks.deepen(Budget.start(threads=threads))
    return walks.rows.sum()


def _clamps(model, threads, size):
    variables = _six_variables(model)
    return cz.clamp_and_sum(
        model, variables=variables, **_ENDLESS, max_iterations=size, threads=threads
    ).log_z


#: A fixed amount of each kind of work, which returns a number to compare between runs.
WORK = {
    "building": lambda model, threads, size: cz.IsingModel(model.fields, model.edges, model.couplings).offset,
    "ordering": _order,
    "bethe": lambda model, threads, size: (
        cz.bethe(model, **_ENDLESS, max_iterations=size, threads=threads).log_z
    ),
    "trw": lambda model, threads, size: (
        cz.trw(model, tolerance=0, max_iterations=size, threads=threads).upper
    ),
    "mean-field": lambda model, threads, size: (
        cz.mean_field(model, max_iterations=size, threads=threads).lower
    ),
    "clamps": _clamps,
    "local": _local,
    "exact": lambda model, threads, size: cz.exact(model, threads=threads).log_z,
    "peel": lambda model, threads, size: cz.peel(model, **_FEW_PASSES, max_width=size, threads=threads).upper,
    "mini-bucket": lambda model, threads, size: (
        cz.mini_bucket(model, **_FEW_PASSES, max_width=size, threads=threads).upper
    ),
    "peel-gap": lambda model, threads, size: cz.peel(model, time_limit=None, gap=size, threads=threads).upper,
    "mini-bucket-gap": lambda model, threads, size: (
        cz.mini_bucket(model, time_limit=None, gap=size, threads=threads).upper
    ),
}


def clampz_work(path, kind, size, threads):
    """`added` is the memory beyond that of the interpreter, the libraries and the kernels."""
    if kind == "reading":
        cz.read(size)
        before, (seconds, _) = megabytes("VmRSS"), timed(lambda: cz.read(path))
        return {"seconds": seconds, "added": megabytes() - before}
    WORK[kind](_small(12 if kind == "exact" else 40), threads, min(size, 8))
    before, model = megabytes("VmRSS"), _model(path)
    seconds, checksum = timed(lambda: WORK[kind](model, threads, size))
    return {"seconds": seconds, "added": megabytes() - before, "checksum": checksum}
