"""Engines for the best assignment run side by side, so none may write where another reads."""

import numpy as np

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.core.finding import Finding
from clampz.core.ledger import Ledger
from clampz.optimisation.branch_and_bound import Relaxation, Root
from clampz.planning.portfolios import BEST
from clampz.simplify.normalisation import normalise
from clampz.simplify.problem import Problem


def test_messages_that_go_on_leave_the_root_of_the_search_as_it_was():
    generator, budget = np.random.default_rng(0), Budget.start()
    model = cz.FactorGraph([4] * 64, [(edge, generator.normal(size=(4, 4))) for edge in cz.lattice((8, 8))])
    engine = Relaxation(Problem(normalise(model).model), Query(portfolio=BEST, task="max"), Ledger())
    offer = next(engine.offers(budget))
    root = [item for item in engine.work(offer, budget) if isinstance(item, Finding)][-1].note
    assert isinstance(root, Root)
    arrays = [*root.costs, root.messages, root.sizes]
    root.costs.scratch[:], root.costs.digits[:] = 7, 7
    before = [array.tobytes() for array in arrays]
    list(engine.work(offer, budget))
    assert [array.tobytes() for array in arrays] == before
