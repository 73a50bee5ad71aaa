"""The contract that every engine keeps."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from builders import normal_spins
from oracles import enumerate_model
from portfolios import only

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.counting.upper import DeterminingSet
from clampz.elimination.exact.engines import Elimination
from clampz.elimination.shared_orders import FirstOrders
from clampz.models import PairwiseModel
from clampz.optimisation.branch_and_bound import Relaxation
from clampz.optimisation.cuts import MinimumCut
from clampz.optimisation.heuristics import Greedy
from clampz.peeling.engines import MixedAbove
from clampz.peeling.estimates import BriefJoinGraph, WeightedDraws
from clampz.planning import scheduler
from clampz.planning.portfolios import BEST, SAMPLE, SOLVE
from clampz.planning.simulation import simulated
from clampz.planning.subproblems import Subproblem
from clampz.simplify.normalisation import normalise
from clampz.simplify.problem import Problem
from clampz.simplify.reduction import simplify
from clampz.simplify.trivial_bounds import TrivialBounds
from clampz.variational.dense.engines import AnnealedMeanField
from clampz.variational.stars.engines import ChoosingStars

GRID, CLIQUE = cz.lattice((3, 4), periodic=True), np.c_[np.triu_indices(10, 1)]


def formula(count, clauses):
    generator = np.random.default_rng(1)
    scopes = [generator.permutation(count)[:3] for _ in range(clauses)]
    tables = np.where(np.eye(8)[generator.integers(8, size=clauses)], -np.inf, 0)
    return cz.FactorGraph([2] * count, zip(scopes, tables, strict=True))


def network():
    generator = np.random.default_rng(0)
    parents = [generator.permutation(child)[:3] for child in range(10)]
    tables = [np.log(generator.dirichlet([1, 1], (2,) * len(some))) for some in parents]
    factors = [
        ((*some, child), table) for child, (some, table) in enumerate(zip(parents, tables, strict=True))
    ]
    return cz.FactorGraph([2] * 10, factors).clamp({5: 1})


def models():
    """Simple models, among which every engine finds one that it applies to."""
    ring, unaries = (
        np.c_[np.arange(9), np.roll(np.arange(9), 1)],
        np.random.default_rng(0).normal(size=(6, 4)),
    )
    plain = [
        normal_spins(GRID, 0.7),
        normal_spins(CLIQUE, 0.4),
        cz.IsingModel(np.r_[[9.0] * 4, [0.1] * 6], CLIQUE, normal_spins(CLIQUE, 0.4).couplings),
        cz.IsingModel(np.full(12, 0.1), GRID, np.full(len(GRID), 0.4)),
        cz.FactorGraph(
            [3] * 6, [(edge, np.outer(unaries[0, :3], unaries[1, :3])) for edge in cz.lattice((2, 3))]
        ),
        formula(12, 42),
        network(),
        normal_spins(np.vstack([ring, ring + 9]), 1.0),
    ]
    return [simplify(model).model for model in plain] + [
        PairwiseModel.potts(unaries, cz.lattice((2, 3)), 0.8)
    ]


#: For each query: its portfolio, the engines that others build on, and what is asked.
QUERIES = {
    "sum": (SOLVE, (TrivialBounds, FirstOrders, ChoosingStars), {}),
    "draw": (SAMPLE, (FirstOrders, MixedAbove, WeightedDraws), {"count": 20}),
    "max": (BEST, (Greedy, FirstOrders), {}),
}
ASKED = {
    "unswept beliefs": {"factor_marginals": True},
    **{name: {"risk": 1e-6} for name in ("envelope", "reverse annealing")},
    **{name: {"marginal_bounds": True} for name in ("local marginals", "cuts", "probes")},
}
NEEDS = {
    "determined buckets": (DeterminingSet,),
    "clamped mean field": (AnnealedMeanField,),
    "cutset": (Elimination,),
    "shrinking": (MinimumCut,),
    **dict.fromkeys(("search", "neighbourhoods"), (Relaxation,)),
    **dict.fromkeys(("clamping", "probes", "envelope"), (MixedAbove, BriefJoinGraph)),
}
WIDE = {"enumeration", "quick exact", "exact", "stars above", "strips"}


def assert_holds(finding, truth, task):
    value = truth.scores.max() if task == "max" else truth.log_z
    slack = 1e-9 * max(1, abs(value)) if value > -math.inf else 0
    assert max(finding.lower, finding.score, finding.likely_lower) <= value + slack
    assert min(finding.upper, finding.likely_upper) >= value - slack
    if finding.marginal_bounds is not None:
        (low, high), marginals = finding.marginal_bounds.T, truth.marginals.ravel()
        assert ((low <= marginals + 1e-9) & (marginals <= high + 1e-9)).all()


@pytest.mark.parametrize(
    ("task", "engine"),
    [
        (task, engine)
        for task, (portfolio, *_) in QUERIES.items()
        for group in portfolio[:3]
        for engine in group
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_an_engine_applies_somewhere_and_holds_though_paused_and_released(task, engine, monkeypatch):
    (_, others, asked), heard, truths = QUERIES[task], [], {}
    add, begin, counter = Subproblem.add, scheduler.Scheduler._begin, itertools.count()

    def checked(subproblem, source, finding):
        if type(source) is engine:
            model = subproblem.problem.model
            if id(model) not in truths:
                truths[id(model)] = model, enumerate_model(model)  # the model is kept, and so is its id
            assert_holds(finding, truths[id(model)][1], task)
            heard.append(finding)
        add(subproblem, source, finding)

    def released(self, subproblem, account, offer, memory):
        assert offer.seconds >= 0
        begin(self, subproblem, account, offer, memory)
        assert account.job.budget.deadline == math.inf
        if next(counter) % 5 == 4:
            account.engine.release()

    monkeypatch.setattr(Subproblem, "add", checked)
    monkeypatch.setattr(scheduler.Scheduler, "_begin", released)
    monkeypatch.setattr(scheduler, "_LONGEST_SLICE", 1e-9)
    portfolio = only(*dict.fromkeys((*others, *NEEDS.get(engine.name, ()), engine)))
    if engine.name == "ordering":
        portfolio = portfolio.without(FirstOrders.name)
    for model in models():
        model = normalise(model).model if task == "max" and model._pairs is None else model
        with simulated(), ThreadPoolExecutor(1) as pool:
            executor = pool if engine.name == "executor" else None
            query = Query(
                portfolio=portfolio, task=task, executor=executor, **asked, **ASKED.get(engine.name, {})
            )
            limits = {"time_limit": 1.5 if executor else 0.3, "max_width": None if engine.name in WIDE else 2}
            scheduler.solved(Problem(model), query, Budget.start(threads=2, **limits))
        if len(heard) > 3:
            break
    assert heard
