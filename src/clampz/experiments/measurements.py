"""What is measured on each random model: the error of one clamp, and of several.

Errors are absolute: in log Z, and in P(x_i = 1) averaged over the variables.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..clamping.selection import RULES, rank
from ..clamping.tree import Node, Tree
from ..core.answer import Answer, add_branches
from ..core.budget import Budget
from ..elimination.methods import exact
from ..models import IsingModel
from ..result import Result
from ..simplify.reduction import simplify
from ..variational.bethe import bethe
from ..variational.interface import REFINERS, Branch, Refiner
from ..variational.mean_field import mean_field
from ..variational.trw import trw
from .settings import Case, StudyRow

ERRORS = ("log_z_error", "marginal_error")
SLACKS = ("lower_slack", "upper_slack")
MOST_CLAMPS = 4  #: A study clamps up to so many variables.
_METHODS: dict[str, Callable[..., Result]] = {"bethe": bethe, "trw": trw, "mean-field": mean_field}
_TOLERANCE = 1e-7  # This is below anything that the figures show.
_SWEEPS_IN_A_TREE = 400  # With more, TRW's last digits would take half of the study's time.


def one_clamp(case: Case, budget: Budget) -> list[StudyRow]:
    """Bethe and TRW, then Bethe with one clamp: each rule's, and the best, worst and average in hindsight.

    The branches are those of `clamp_and_sum`, all started from one solution of the whole model.
    """
    model = case.build()
    truth, plan = exact(model, threads=1), _plan(model, "bethe")
    whole, count = _solve(plan, [Node()], budget)[0], len(model.fields)
    nodes = [Node(((variable, state),), whole) for variable in range(count) for state in (0, 1)]
    branches = _solve(plan, nodes, budget)
    clamps = [_errors(add_branches(branches[2 * index : 2 * index + 2]), truth) for index in range(count)]
    in_log_z, simple = [errors["log_z_error"] for errors in clamps], simplify(model).model
    picks = {"best": int(np.argmin(in_log_z)), "worst": int(np.argmax(in_log_z))}
    picks |= {rule: int(rank(simple, rule, budget).argmax()) for rule in RULES if rule != "greedy"}
    rows = [
        ("bethe", None, _errors(whole, truth)),
        ("trw", None, _errors(_solve(_plan(model, "trw"), [Node()], budget)[0], truth)),
        ("average", None, {name: float(np.mean([errors[name] for errors in clamps])) for name in ERRORS}),
        *((method, pick, clamps[pick]) for method, pick in picks.items()),
    ]
    return [case._asdict() | {"method": name, "variable": pick} | errors for name, pick, errors in rows]


def many_clamps(case: Case, budget: Budget) -> list[StudyRow]:
    """Each method under each rule, after every level of the tree that `clamp_and_sum` walks."""
    model, rows = case.build(), []
    truth = exact(model, threads=1)
    for method, function in _METHODS.items():
        refiner = _Remembering(REFINERS[function](tolerance=_TOLERANCE, max_iterations=_SWEEPS_IN_A_TREE))
        for rule in RULES:
            plan, nodes = Tree(model=model, refiner=refiner, count=MOST_CLAMPS, select=rule), [Node()]
            for clamps in range(MOST_CLAMPS + 1):
                visits = plan.visit(nodes, budget)
                total = add_branches([visit.answer for visit in visits if visit.answer is not None])
                slacks = truth.log_z - total.lower, total.upper - truth.log_z
                rows.append(
                    case._asdict()
                    | {"method": method, "rule": rule, "clamps": clamps}
                    | _errors(total, truth)
                    | {name: s if math.isfinite(s) else None for name, s in zip(SLACKS, slacks, strict=True)}
                )
                nodes = [
                    child
                    for node, visit in zip(nodes, visits, strict=True)
                    for split in visit.splits
                    for child in visit.children(node, split)
                ]
    return rows


class _Remembering(Refiner):
    """A method that solves each branch once, since the rules often pick the same variables."""

    def __init__(self, refiner: Refiner) -> None:
        self._refiner = refiner
        self._known: dict[bytes, Answer] = {}

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        keys = [branch.reduction.allowed.tobytes() for branch in branches]
        new = {key: branch for key, branch in zip(keys, branches, strict=True) if key not in self._known}
        if new:
            self._known.update(zip(new, self._refiner.refine(list(new.values()), budget), strict=True))
        return [self._known[key] for key in keys]


def _plan(model: IsingModel, method: str) -> Tree:
    return Tree(model=model, refiner=REFINERS[_METHODS[method]](tolerance=_TOLERANCE), count=0)


def _solve(plan: Tree, nodes: list[Node], budget: Budget) -> list[Answer]:
    return [visit.answer for visit in plan.visit(nodes, budget) if visit.answer is not None]


def _errors(answer: Answer, truth: Result) -> StudyRow:
    assert answer.marginals is not None
    assert truth.marginals is not None
    in_marginals = float(np.abs(answer.marginals[1::2] - truth.marginals[:, 1]).mean())
    return {"log_z_error": abs(answer.log_z - truth.log_z), "marginal_error": in_marginals}
