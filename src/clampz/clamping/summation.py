"""Clamp and sum: Z = sum_k Z|x=k, with a method's answer in place of each term.

This is the public shell. `tree` does the work at one node, and `growth` adds the nodes up.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.budget import Budget, amount, catching_interrupts, whole
from ..core.display import showing
from ..core.executors import check_executor
from ..errors import InputError, LimitError
from ..models import Model
from ..models.base import FREE
from ..models.checks import variable_range
from ..result import Result
from ..simplify.gates import with_gates, without_gates
from ..simplify.running import check_model, to_result
from ..variational.bethe import bethe
from ..variational.interface import starting_answer
from .growth import Growth
from .methods import Method, refiner_for, unwrap
from .selection import Rule, check_rule
from .tree import Tree

MAX_BRANCHES = 1 << 20  #: A clamping into more branches is refused.


def clamp_and_sum(
    model: Model,
    count: int = 1,
    *,
    variables: Iterable[int] | None = None,
    select: Rule = "mpower",
    method: Method = bethe,
    time_limit: float | None = None,
    threads: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    marginals: bool = True,
    factor_marginals: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Result:
    """Clamp variables to each of their states, run `method` on every branch, and add up the results.

    `time_limit`, `threads`, `seed`, `marginals`, `factor_marginals` and `progress` are as in `solve` and
    hold for the whole run. By default the time is not limited.

    Args:
        count: How many variables to clamp. Each branch makes its own choice, by the rule `select`.
        variables: The indices to clamp, in place of `count` and `select`.
        select: maxw, mpower, mpower-beta, maxw-core, strong-cycles, frustrated-cycles, maxw-core-entropy or
            greedy; or a function from a branch's model to one index, or to a score for each variable.
        method: Any function from a model to a `Result`. It gets models without the clamped variables.
            `bethe`, `trw` and `mean_field` start each branch from its parent.
        executor: A `concurrent.futures` executor to solve branches on. Work that it loses is done here.
        **options: Keywords for `method`.

    Returns:
        A result in which the branches' estimates and bounds of Z are summed, and their marginals mixed in
        proportion to the estimates. Its bounds hold whenever the method's do, also if time ends or Ctrl-C
        comes before the last branch.

    Raises:
        LimitError: Before any work, if there could be more than 2^20 branches.

    Examples:
        >>> model = cz.IsingModel([0.1] * 9, cz.lattice((3, 3)), [0.5] * 12)
        >>> result = cz.clamp_and_sum(model, count=1)
        >>> result.clamped, cz.bethe(model).lower < result.lower < cz.exact(model).log_z
        ((4,), True)
    """
    check_model(model)
    check_rule(select)
    check_executor(executor)
    function, options = unwrap(method, options)
    # A partial may hold options that belong to the whole run.
    threads, seed = options.pop("threads", threads), options.pop("seed", seed)
    marginals = options.pop("marginals", True) and marginals
    factor_marginals = options.pop("factor_marginals", False) or factor_marginals
    progress = options.pop("progress", progress)
    time_for_each = options.pop("time_limit", None)
    start = starting_answer(model, options.pop("start", None))
    budget = Budget.start(time_limit=time_limit, threads=threads, seed=seed)
    tree = Tree(
        model=with_gates(model, factor_marginals),
        refiner=refiner_for(function, options),
        count=whole("count", count),
        variables=None if variables is None else _checked(variables, model),
        select=select,
        factor_marginals=factor_marginals,
        time_limit=budget.deadline - budget.began,
        time_for_each=math.inf if time_for_each is None else amount("time_limit", time_for_each),
    )
    _refuse_too_many(tree)
    with catching_interrupts(), showing("clamping", progress, budget):
        growth = Growth(tree, budget, executor, start=start)
        own, history = growth.first.answer, []
        if own is not None and not growth.is_complete:
            history.append((budget.elapsed, own.lower, own.log_z, own.upper))
        answer = growth.total(budget)
        answer = replace(
            answer,
            method=answer.method or "exact",
            marginals=answer.marginals if marginals else None,
            state=None if own is None else own.state,
        )
        return to_result(model, without_gates(answer, model), budget, history)


def _checked(variables: Iterable[int], model: Model) -> tuple[int, ...]:
    if not isinstance(variables, Iterable):
        raise InputError(f"variables must be a list of indices, not {variables!r}")
    count = len(model.cardinalities)
    seen: dict[int, bool] = {}
    for variable in variables:
        if not isinstance(variable, numbers.Integral) or not 0 <= variable < count:
            raise InputError(f"there is no variable {variable!r} to clamp: {variable_range(count)}")
        if variable in seen:
            raise InputError(f"variable {variable} is to be clamped twice")
        seen[int(variable)] = True
    return tuple(seen)


def _refuse_too_many(tree: Tree) -> None:
    sizes = np.where(tree.model.evidence == FREE, tree.model.cardinalities, 1)
    sizes = np.sort(sizes)[::-1][: tree.count] if tree.variables is None else sizes[list(tree.variables)]
    if (doublings := float(np.log2(sizes).sum())) > math.log2(MAX_BRANCHES):
        raise LimitError(
            f"clamping {len(sizes)} variables makes up to 2^{doublings:.4g} branches; the limit is "
            f"{MAX_BRANCHES:,}. Clamp fewer, or let solve choose"
        )
