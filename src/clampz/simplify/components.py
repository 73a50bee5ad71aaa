"""Disconnected parts of a simple model. Z is the product of theirs, so bounds on log Z add."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Floats, Integers, positions_of, starts_of
from ..core.answer import Answer, Draws, combined_basis, run_summary
from ..graph.adjacency import Adjacency
from ..graph.sweeps import component_labels
from ..models import FactorGraph, IsingModel, Model, PairwiseModel, Tables
from ..models.pairs import Pairs

_MAX_PARTS = 64
_SMALL = 8  # variables


@dataclass(frozen=True)
class Part:
    model: Model  #: Simple, with no offset.
    variables: Integers
    entries: Integers  #: Where its table entries lie among the whole model's, the unary ones first.


def is_connected(model: Model) -> bool:
    """This costs far less than `split_components`, which copies even a lone part."""
    return not component_labels(Adjacency.of_scopes(len(model.cardinalities), *model._scopes())).any()


def split_components(model: Model) -> list[Part]:
    """The parts, smallest first. Trees and tiny components, which cost little, share one part."""
    (starts, scopes), count = model._scopes(), len(model.cardinalities)
    labels = component_labels(Adjacency.of_scopes(count, starts, scopes))
    owners = labels[scopes[starts[:-1]]]
    sizes, links = np.bincount(labels), np.bincount(owners, np.diff(starts) - 1)
    apart = np.flatnonzero((sizes > _SMALL) & (links >= sizes))
    apart = apart[np.argsort(sizes[apart], kind="stable")][-_MAX_PARTS:]
    groups = np.zeros(len(sizes), np.int64)
    groups[apart] = np.arange(1, len(apart) + 1)
    return [_part(model, np.flatnonzero(groups[owners] == group)) for group in np.unique(groups)]


def _part(model: Model, factors: Integers) -> Part:
    count = len(model.cardinalities)
    variables, renamed = factors[factors < count], np.empty(count, np.int64)
    renamed[variables] = np.arange(len(variables))
    if isinstance(model, PairwiseModel):
        return _shared_part(model._pairs, variables, renamed, factors[len(variables) :] - count)
    tables = model.tables
    entries = positions_of(tables.starts, factors)
    if isinstance(model, IsingModel):
        edges = factors[len(variables) :] - count
        spins = IsingModel._trusted(
            model.fields[variables], renamed[model.edges[edges]], model.couplings[edges], 0.0
        )
        return Part(spins, variables, entries)
    scopes = renamed[tables.scopes[positions_of(tables.scope_starts, factors)]]
    own = Tables.build(
        tables.cardinalities[variables], tables.arities[factors], scopes, tables.values[entries]
    )
    return Part(FactorGraph._trusted(own), variables, entries)


def _shared_part(pairs: Pairs, variables: Integers, renamed: Integers, edges: Integers) -> Part:
    """Only its unary entries are placed, since a model keeps shared tables only without factor marginals."""
    used, kinds = np.unique(pairs.kinds[edges], return_inverse=True)
    ends = renamed[pairs.edges[edges]]
    own = Pairs(pairs.unaries[variables], ends, pairs.stack[used], kinds, pairs.weights[edges], 0.0)
    entries = variables[:, None] * pairs.size + np.arange(pairs.size)
    return Part(PairwiseModel._trusted(own), variables, entries.ravel())


def multiply_parts(model: Model, parts: Sequence[Part], answers: Sequence[Answer]) -> Answer:
    """The answer for the whole model, from one for each of its parts."""
    answers = [
        replace(answer, clamped=tuple(part.variables[list(answer.clamped)].tolist()))
        for part, answer in zip(parts, answers, strict=True)
    ]
    summary = run_summary(answers)
    if any(answer.impossible for answer in answers):
        return Answer.exactly(-np.inf, method=summary["method"], clamped=summary["clamped"])
    states = int(starts_of(model.cardinalities)[-1])

    likely = [answer.at_risk() for answer in answers]

    def gathered(name: str, length: int, sources: Sequence[Answer] = answers) -> Floats | None:
        pieces = [getattr(answer, name) for answer in sources]
        if any(piece is None for piece in pieces):
            return None
        whole = np.empty((length, *pieces[0].shape[1:]))
        for part, piece in zip(parts, pieces, strict=True):
            whole[part.entries[: len(piece)]] = piece
        return whole

    return Answer(
        log_z=model.offset + sum(answer.log_z for answer in answers),
        lower=model.offset + sum(answer.lower for answer in answers),
        upper=model.offset + sum(answer.upper for answer in answers),
        **combined_basis(answers, [1.0] * len(answers)),
        marginals=gathered("marginals", states),
        marginal_bounds=gathered("marginal_bounds", states),
        likely_lower=model.offset + sum(answer.lower for answer in likely) if summary["risk"] else -np.inf,
        likely_upper=model.offset + sum(answer.upper for answer in likely) if summary["risk"] else np.inf,
        likely_marginal_bounds=gathered("marginal_bounds", states, likely) if summary["risk"] else None,
        factor_marginals=None if model._pairs else gathered("factor_marginals", len(model.tables.values)),
        factor_bounds=_factor_bounds(model, parts, answers),
        assignment=_side_by_side(parts, [answer.assignment for answer in answers]),
        draws=_joint_draws(parts, [answer.draws for answer in answers]),
        **summary,
    )


def _factor_bounds(model: Model, parts: Sequence[Part], answers: Sequence[Answer]) -> Floats | None:
    if model._pairs or all(answer.factor_bounds is None for answer in answers):
        return None
    whole = np.tile([0.0, 1.0], (len(model.tables.values), 1))
    for part, answer in zip(parts, answers, strict=True):
        if (bounds := answer.known_factor_bounds()) is not None:
            whole[part.entries] = bounds
    return whole


def _side_by_side(parts: Sequence[Part], pieces: Sequence[Integers | None]) -> Integers | None:
    """States of the whole model, along the last axis, unless those of a part are missing."""
    known = [piece for piece in pieces if piece is not None]
    if len(known) < len(parts):
        return None
    whole = np.empty((*known[0].shape[:-1], sum(len(part.variables) for part in parts)), np.int64)
    for part, piece in zip(parts, known, strict=True):
        whole[..., part.variables] = piece
    return whole


def _joint_draws(parts: Sequence[Part], pieces: Sequence[Draws | None]) -> Draws | None:
    rows = _side_by_side(parts, [piece and piece.rows for piece in pieces])
    if rows is None:
        return None
    _, sizes, methods, drifts = zip(*filter(None, pieces), strict=True)
    inexact = dict.fromkeys(method for method, drift in zip(methods, drifts, strict=True) if drift)
    return Draws(rows, min(sizes), "+".join(inexact) or methods[0], sum(drifts))
