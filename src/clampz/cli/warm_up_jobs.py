"""Small jobs that between them reach every kernel. A test fails for a kernel that none of them reaches.

The jobs that compile longest come first, and those side by side share few kernels.
"""

import os
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import clampz as cz

from ..core import jit
from ..core.budget import Budget
from ..core.engine import Portfolio, Query
from ..counting.estimates import Walking
from ..counting.upper import DeterminingSet
from ..elimination.bounded.passes import Passes
from ..elimination.bounded.splits import UPPER
from ..elimination.drawing import draw_weighted
from ..elimination.exact.choose import cover_route
from ..elimination.exact.plan import plan_exact
from ..elimination.orders import OrderSearch
from ..elimination.shared_orders import FirstOrders
from ..formats.tokens import _COMPILE_FROM
from ..models import FactorGraph, IsingModel, PairwiseModel
from ..optimisation.branch_and_bound import BranchAndBound, Relaxation
from ..optimisation.cycles import CyclePacking
from ..optimisation.expansion import Expansion
from ..optimisation.flow import Network
from ..optimisation.heuristics import Greedy, SimulatedAnnealing
from ..optimisation.shrinking import dead_ends
from ..planning.simulation import simulated
from ..planning.solver import infer
from ..sampling.engines import Annealing
from ..sampling.kinds import chains_for
from ..sampling.perfect.coupling import Sampler
from ..sampling.perfect.source import couplings_of
from ..signed.chords import Chords
from ..simplify.clause_weighting import flip_until_satisfied, new_flipper
from ..simplify.reduction import simplify
from ..simplify.trivial_bounds import TrivialBounds

#: For a job that would go on tightening its bounds. On the simulated clock it ends at one place anywhere.
_BRIEFLY: dict[str, Any] = {"time_limit": 0.5, "threads": 1}
JOBS: list[Callable[[], None]] = []


def run_job(index: int) -> dict[str, int]:
    """Do one job in a process of its own, and count the signatures of each kernel that it then has."""
    jit.may_interpret = False
    with simulated():
        JOBS[index]()
    return {name: count for name, each in jit.KERNELS.items() if (count := len(each.compiled.signatures))}


def _spins(*shape: int, strength: float = 1.0) -> IsingModel:
    generator, edges = np.random.default_rng(0), cz.lattice(shape)
    fields = generator.normal(0, 0.1, int(np.prod(shape)))
    return IsingModel(fields, edges, generator.normal(0, strength, len(edges)))


def _colouring(side: int) -> FactorGraph:
    generator = np.random.default_rng(0)
    differ = np.where(np.eye(3), -np.inf, 0.0)
    factors = [(edge, differ + generator.random((3, 3))) for edge in cz.lattice((side, side))]
    return FactorGraph([3] * side**2, factors).clamp({0: 0})


def _image(side: int, states: int = 128) -> PairwiseModel:
    unaries = np.random.default_rng(0).normal(size=(side**2, states))
    return PairwiseModel.truncated(unaries, cz.lattice((side, side)), 1.0, cap=3)


@JOBS.append
def _bounded_elimination() -> None:
    cz.peel(_spins(12, 12), max_width=4, max_iterations=8)
    cz.mini_bucket(_colouring(6), max_width=4, max_iterations=8)
    cz.sample(_spins(12, 12), 10, max_width=4, **_BRIEFLY)
    cz.solve(_spins(12, 12), max_width=4, risk=0.01, marginal_bounds=True, **_BRIEFLY)


@JOBS.append
def _variational_methods() -> None:
    for model in (
        _spins(4, 4),
        _spins(4, 4, strength=300),
        _spins(9),
        _spins(40, 40),
        _colouring(4),
        _image(8),
    ):
        cz.bethe(model, max_iterations=5, factor_marginals=True)
        cz.trw(model, max_iterations=5)
        cz.mean_field(model, max_iterations=5)
    cz.bethe(_spins(4, 4), optimizer="frank-wolfe", max_iterations=2)
    cz.bethe(_image(8).scaled(1000), max_iterations=1)
    cz.bethe(_image(8), max_iterations=1)
    cz.clamp_and_sum(_spins(4, 4), 1, select="strong-cycles", max_iterations=5)
    cz.clamp_and_sum(_spins(40, 40), 1, select="mpower", max_iterations=5)


@JOBS.append
def _counting() -> None:
    generator = np.random.default_rng(0)
    clause = np.r_[-np.inf, np.zeros(7)].reshape(2, 2, 2)
    scopes = [generator.permutation(30)[:3] for _ in range(90)]
    formula = FactorGraph(
        [2] * 30,
        [
            (scope, np.flip(clause, tuple(np.flatnonzero(scope % 2 == generator.integers(0, 2, 3)))))
            for scope in scopes
        ],
    )
    cz.solve(formula, max_width=4, **_BRIEFLY)
    cz.sample(formula, 10, max_width=4, **_BRIEFLY)
    for engine in (Walking, DeterminingSet):
        infer(
            formula, Query(portfolio=Portfolio((FirstOrders,), engines=(engine,))), Budget.start(**_BRIEFLY)
        )
    flip_until_satisfied(new_flipper(np.array([0, 2]), np.array([1, 3]), np.array([0, 2], np.int32)), 10, 5)


@JOBS.append
def _exact_methods() -> None:
    cz.exact(_spins(15, 15), factor_marginals=True)
    cz.sample(_colouring(4), 10)
    OrderSearch(simplify(_spins(24, 24)).model.tables, Budget.start()).improve(Budget.start(), seconds=0.1)


@JOBS.append
def _compiled_networks() -> None:
    network = cz.compile(_colouring(3))
    network.solve({1: 1}, targets=[2])
    spins = cz.compile(_spins(3, 3))
    spins.batch(fields=np.zeros((64, 9)))
    spins.decode()


@JOBS.append
def _best_assignments() -> None:
    for model in _spins(12, 12), _colouring(6), _image(8):
        cz.most_probable(model, max_width=4, time_limit=0.1, threads=1)
    for engines in (Expansion,), (Relaxation, BranchAndBound):
        portfolio = Portfolio((Greedy,), engines=engines)
        infer(_image(3, 4).scaled(-1), Query(portfolio=portfolio, task="max"), Budget.start(**_BRIEFLY))
    dead_ends(simplify(_colouring(3)).model.tables, np.zeros(8, np.int64))
    Network(2, np.array([[0, 1]])).push_relabel(Budget.start())


@JOBS.append
def _signed_graphs() -> None:
    query = Query(portfolio=Portfolio((Greedy,), engines=(SimulatedAnnealing, CyclePacking)), task="max")
    infer(_spins(12, 12), query, Budget.start(time_limit=0.05, threads=1))
    Chords(_spins(2, 2), np.ones(5, np.int8))


@JOBS.append
def _dense_models() -> None:
    generator = np.random.default_rng(0)
    layers = np.argwhere(np.ones((12, 100))) + np.array([0, 12])
    rbm = IsingModel(np.zeros(112), layers, generator.normal(0, 0.2, len(layers)))
    route = cover_route(rbm, budget := Budget.start(), True, clamping=False)
    assert route is not None
    route.run(budget)


@JOBS.append
def _annealing() -> None:
    layers = np.argwhere(np.ones((50, 50))) + np.array([0, 50])
    for model in (
        _spins(4, 4),
        IsingModel(np.zeros(100), layers, np.ones(2500)),
        simplify(_colouring(3)).model,
    ):
        chains_for(model).start(1, np.random.default_rng(0))
    query, square = Query(portfolio=Portfolio((TrivialBounds,), engines=(Annealing,))), cz.lattice((16, 16))
    for ferromagnet in (
        PairwiseModel.potts(np.zeros((16, 3)), cz.lattice((4, 4)), 1.0),
        IsingModel(np.zeros(256), square, np.full(len(square), 0.5)),
    ):
        infer(ferromagnet, query, Budget.start(time_limit=0.1, threads=1))


@JOBS.append
def _coupling_from_the_past() -> None:
    for model in IsingModel([0, 0], [(0, 1)], [1]), simplify(_image(2, 3)).model:
        for coupling in couplings_of(model):
            list(Sampler(coupling).draw(np.random.default_rng(0), 1, Budget.start()))


@JOBS.append
def _sparse_models() -> None:
    cz.solve(_spins(30, 30), marginal_bounds=True, **_BRIEFLY)
    cube = cz.lattice((6, 6, 6))
    cz.solve(IsingModel(np.full(216, 0.01), cube, np.full(len(cube), 0.3)), max_width=4, **_BRIEFLY)
    cz.solve(_image(12, 4), max_width=8, **_BRIEFLY)


@JOBS.append
def _large_files() -> None:
    """Padding makes a file large enough to be read by kernels."""
    with tempfile.TemporaryDirectory() as folder:
        for path in Path(folder, "model.uai"), Path(folder, "model.fg"):
            cz.write(_colouring(2), path)
            path.write_text(path.read_text() + " " * _COMPILE_FROM)
            cz.read(path)


def _passes() -> None:
    """An exact plan serves as the program, since the planner of splits is itself slow to compile."""
    tables = _spins(2).tables
    plan = plan_exact(tables, np.arange(2))
    assert plan is not None
    passes = Passes.within(tables, plan.unordered, False, np.inf, True)
    assert passes is not None
    for work in (
        passes.forward(UPPER),
        passes.backward(1.0),
        draw_weighted(passes, 0.0, 8, np.random.default_rng(0)),
    ):
        list(work)


def _help_a_first_run(index: int, count: int) -> None:
    """Do every `count`th job until standard input closes, giving way to the run that is waiting."""

    def end_with_the_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=end_with_the_input, daemon=True).start()
    getattr(os, "nice", int)(10)
    jit.may_interpret = False
    with simulated():
        for job in [_passes, *JOBS[1:], JOBS[0]][index::count]:
            job()


if __name__ == "__main__":
    _help_a_first_run(*map(int, sys.argv[1:]))
