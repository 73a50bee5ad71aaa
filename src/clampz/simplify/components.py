"""Disconnected parts of a simple model. Z is the product of theirs, so bounds on log Z add."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Floats, Integers, positions_of, starts_of
from ..core.answer import Answer, Draws, combined_basis, run_summary
from ..graph.adjacency import Adjacency
from ..graph.sweeps import component_labels
from ..models import Model
from ..models.simple import sub_model

_MAX_PARTS = 64  # Each part has engines of its own, so only the largest components are set apart.
_SMALL = 8  # A component of so few variables costs less to solve than to set apart.


@dataclass(frozen=True)
class Component:
    model: Model  #: Simple, with no offset.
    variables: Integers
    joint: Integers  #: Its factors, among those of the whole model that follow the unary ones.


def is_connected(model: Model) -> bool:
    """This costs far less than `split_components`, which copies even a lone part."""
    return not component_labels(Adjacency.of_scopes(len(model.cardinalities), *model._scopes())).any()


def split_components(model: Model) -> list[Component]:
    """The parts, smallest first. Trees and tiny components, which cost little, share one part."""
    (starts, scopes), count = model._scopes(), len(model.cardinalities)
    labels = component_labels(Adjacency.of_scopes(count, starts, scopes))
    owners = labels[scopes[starts[:-1]]]
    sizes, links = np.bincount(labels), np.bincount(owners, np.diff(starts) - 1)
    apart = np.flatnonzero((sizes > _SMALL) & (links >= sizes))
    apart = apart[np.argsort(sizes[apart], kind="stable")][-_MAX_PARTS:]
    groups = np.zeros(len(sizes), np.int64)
    groups[apart] = np.arange(1, len(apart) + 1)
    homes = groups[owners]
    chosen = [
        (np.flatnonzero(homes[:count] == home), np.flatnonzero(homes[count:] == home))
        for home in np.unique(groups)
    ]
    return [Component(sub_model(model, *each), *each) for each in chosen]


def multiply_parts(
    model: Model, parts: Sequence[Component], answers: Sequence[Answer], with_factors: bool
) -> Answer:
    """The answer for the whole model, from one for each of its parts."""
    answers = [
        replace(answer, clamped=tuple(part.variables[list(answer.clamped)].tolist()))
        for part, answer in zip(parts, answers, strict=True)
    ]
    summary = run_summary(answers)
    if any(answer.impossible for answer in answers):
        return Answer.exactly(-np.inf, method=summary["method"], clamped=summary["clamped"])
    likely, first_state = [answer.at_risk() for answer in answers], starts_of(model.cardinalities)

    def per_state(name: str, sources: Sequence[Answer] = answers) -> Floats | None:
        return _scattered(
            [getattr(each, name) for each in sources], first_state, [part.variables for part in parts]
        )

    def per_entry(pieces: list[Floats | None]) -> Floats | None:
        factors = [np.concatenate([part.variables, len(first_state) - 1 + part.joint]) for part in parts]
        return _scattered(pieces, model.tables.starts, factors)

    has_factor_bounds = with_factors and any(answer.factor_bounds is not None for answer in answers)
    return Answer(
        log_z=model.offset + sum(answer.log_z for answer in answers),
        lower=model.offset + sum(answer.lower for answer in answers),
        upper=model.offset + sum(answer.upper for answer in answers),
        **combined_basis(answers, [1.0] * len(answers)),
        marginals=per_state("marginals"),
        marginal_bounds=per_state("marginal_bounds"),
        likely_lower=model.offset + sum(answer.lower for answer in likely) if summary["risk"] else -np.inf,
        likely_upper=model.offset + sum(answer.upper for answer in likely) if summary["risk"] else np.inf,
        likely_marginal_bounds=per_state("marginal_bounds", likely) if summary["risk"] else None,
        factor_marginals=per_entry([answer.factor_marginals for answer in answers]) if with_factors else None,
        factor_bounds=per_entry(list(map(_factor_bounds, parts, answers))) if has_factor_bounds else None,
        assignment=joined_states(parts, [answer.assignment for answer in answers]),
        draws=_joint_draws(parts, [answer.draws for answer in answers]),
        **summary,
    )


def _scattered(pieces: Sequence[Floats | None], starts: Integers, runs: Sequence[Integers]) -> Floats | None:
    """One array in which each piece fills its own runs, unless a piece is missing."""
    known = [piece for piece in pieces if piece is not None]
    if len(known) < len(pieces):
        return None
    whole = np.empty((starts[-1], *known[0].shape[1:]))
    for piece, own in zip(known, runs, strict=True):
        whole[positions_of(starts, own)] = piece
    return whole


def _factor_bounds(part: Component, answer: Answer) -> Floats:
    bounds = answer.known_factor_bounds()
    return np.tile([0.0, 1.0], (part.model._factors.entries, 1)) if bounds is None else bounds


def joined_states(parts: Sequence[Component], pieces: Sequence[Integers | None]) -> Integers | None:
    """States of the whole model, along the last axis, unless those of a part are missing."""
    known = [piece for piece in pieces if piece is not None]
    if len(known) < len(parts):
        return None
    whole = np.empty((*known[0].shape[:-1], sum(len(part.variables) for part in parts)), np.int64)
    for part, piece in zip(parts, known, strict=True):
        whole[..., part.variables] = piece
    return whole


def _joint_draws(parts: Sequence[Component], pieces: Sequence[Draws | None]) -> Draws | None:
    rows = joined_states(parts, [piece and piece.rows for piece in pieces])
    if rows is None:
        return None
    _, sizes, methods, drifts = zip(*filter(None, pieces), strict=True)
    inexact = dict.fromkeys(method for method, drift in zip(methods, drifts, strict=True) if drift)
    return Draws(rows, min(sizes), "+".join(inexact) or methods[0], sum(drifts))
