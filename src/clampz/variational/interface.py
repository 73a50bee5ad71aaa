"""What clamping asks of a method: answers for a batch of sub-models, each from its parent's answer.

Every sub-model is a reduction of one original model. What a method remembers is keyed by the
original's variables, so it carries over to any other reduction without a map between the two.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Floats, Integers
from ..core.answer import Answer
from ..core.budget import Budget
from ..errors import InputError
from ..models import Model
from ..result import Result
from ..simplify.gates import with_gates
from ..simplify.reduction import Reduction
from ..simplify.running import check_model, run_method

_WORTH_THREADS = 10_000  # A sweep over fewer entries takes less time than handing it to a thread.


class Branch(NamedTuple):
    """A sub-model with a variable or more, and what to start it from."""

    reduction: Reduction
    start: Answer | None = None  #: Numbered as `reduction.original` is.

    @property
    def wants_tables(self) -> bool:
        return self.reduction.targets is not None

    @property
    def state(self) -> Any:
        return None if self.start is None else self.start.state

    def starting_marginals(self) -> Floats | None:
        """The start's marginals on the states that are left. They may no longer sum to 1."""
        if self.start is None or self.start.marginals is None:
            return None
        gates = len(self.reduction.allowed) - len(self.start.marginals)  # A user's result has none of these.
        marginals = np.concatenate([self.start.marginals, np.full(gates, 0.5)])
        is_whole = len(marginals) == self.reduction.model.cardinalities.sum()
        return marginals if is_whole else marginals[self.reduction.kept_states]

    def edge_keys(self, edges: Integers) -> Integers:
        """A number for each edge that is the same in every reduction. They ascend as the edges do."""
        variables = self.reduction.variables
        keys = (variables * len(self.reduction.original.cardinalities))[edges[:, 0]]
        keys += variables[edges[:, 1]]
        return keys


class Refiner(ABC):
    """A method with its options set. It must pickle, to run on a cluster."""

    @property
    def resumes(self) -> bool:
        """Whether the parent's answer helps. If not, clamping solves only the branches that it needs."""
        return True

    @property
    def uses_all_time(self) -> bool:
        """Whether it may spend any time that it is given, so that each branch needs a share."""
        return False

    @abstractmethod
    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        """An answer for each branch's simple model, whose bounds hold however little time is left."""

    def run(
        self, model: Model, budget: Budget, start: Answer | None = None, *, with_tables: bool = False
    ) -> Answer:
        """The answer for one simple model with a variable or more, from an earlier answer for it."""
        allowed = np.ones(int(model.cardinalities.sum()), np.bool_)
        targets = np.arange(model._factors.entries) if with_tables else None
        whole = Reduction(model, model, np.arange(len(model.cardinalities)), allowed, targets)
        return self.refine([Branch(whole, start)], threads_if_worthwhile(budget, size_of(model)))[0]


#: The refiner behind each public method. It takes the method's own options as keywords.
REFINERS: dict[Callable[..., Result], Callable[..., Refiner]] = {}


def run_refiner(
    name: str,
    refiner: Refiner,
    model: Model,
    budget: Budget,
    start: Result | None,
    marginals: bool,
    factor_marginals: bool,
    progress: bool | None,
) -> Result:
    """The whole of a public method, once its options are checked."""
    earlier = starting_answer(model, start)
    budget = threads_if_worthwhile(budget, size_of(with_gates(model)))
    return run_method(
        name,
        model,
        budget,
        lambda reduction: refiner.refine([Branch(reduction, earlier)], budget)[0],
        marginals=marginals,
        factor_marginals=factor_marginals,
        progress=progress,
    )


def size_of(model: Model) -> int:
    """Roughly how many numbers a sweep touches."""
    return 1 + model._factors.entries


def threads_if_worthwhile(budget: Budget, size: int) -> Budget:
    """On small work, threads would only wait for each other and for the interpreter."""
    return budget if size >= _WORTH_THREADS else replace(budget, threads=1)


def starting_answer(model: Model, start: Result | None) -> Answer | None:
    """Check `start=`. It may be for other weights or edges, so none of its bounds is kept.

    What it remembers is keyed by pairs of variables, which mean the same only among as many variables.
    """
    check_model(model)
    if start is None:
        return None
    if not isinstance(start, Result):
        raise InputError(f"start must be an earlier Result, not {type(start).__name__}")
    if start._answer is not None and len(start.labels) != len(model.labels):
        raise InputError(
            "start is for other variables than the model's: "
            f"it has {len(start.labels)}, not {len(model.labels)}"
        )
    state = None if start._answer is None else start._answer.state
    return Answer(log_z=0.0, marginals=flat_marginals("start", start, model), state=state)


def flat_marginals(source: str, result: Result, model: Model, name: str = "marginals") -> Floats | None:
    """A result's marginals, or their bounds, without padding and checked against the model."""
    flat = result.per_state(name)
    if flat is None:
        return None
    sizes, given = model.cardinalities, flat.cardinalities
    is_padded = len(given) == len(sizes) and (given == sizes.max(initial=0)).all()
    if not is_padded and not np.array_equal(given, sizes):
        raise InputError(f"{source} has {name} for other variables or states than the model's")
    values = flat.values
    if not ((values >= -1e-9) & (values <= 1 + 1e-9)).all():
        raise InputError(f"{source} has {name} outside [0, 1]")
    if len(values) > sizes.sum():
        values = values[(np.arange(sizes.max()) < sizes[:, None]).ravel()]
    return np.clip(values, 0.0, 1.0)


def key_places(keys: Integers, wanted: Integers) -> Integers:
    """Where each wanted key lies among ascending keys, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)
