"""What a fit is asked for: its edges, its size, and what in the data is likely to mislead."""

import numbers
import os
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._arrays import Flags, Floats, Integers
from .._text import counted, quoted
from ..core.budget import Budget, format_bytes
from ..errors import InputError, LimitError
from ..formats.data.data_table import read_pairs
from .spin_rows import SpinNeighbours

#: A fit takes this many bytes for each entry of a table, mostly for the optimiser's history.
_BYTES_PER_ENTRY = 250
#: It takes this many for each cell of the data, which is held in several codings.
_BYTES_PER_CELL = 40
#: With fewer rows than this for each parameter of a variable, its couplings are mostly noise.
_ROWS_PER_NEIGHBOUR = 5
#: A warning names this many columns or pairs, and counts the rest.
_NAMED_AT_MOST = 5


def graph_of(
    edges: Any, labels: Sequence[Hashable], rows: int, states: int, budget: Budget, encoding: str | None
) -> tuple[SpinNeighbours, Integers]:
    """The graph, and the distinct pairs in the order given. No edges means all pairs."""
    count = len(labels)
    pairs = None if edges is None else _pairs(edges, labels, encoding)
    size = count * (count - 1) // 2 if pairs is None else len(pairs)
    needed = _BYTES_PER_ENTRY * (count * states + size * states**2) + _BYTES_PER_CELL * rows * count
    if needed > budget.memory:
        raise LimitError(
            f"fitting {counted(size, 'edge')} to {counted(rows, 'row')} needs {format_bytes(needed)}, "
            f"and the memory limit is {format_bytes(budget.memory)}; raise it, or give fewer edges"
        )
    if pairs is None:
        pairs = np.stack(np.triu_indices(count, 1), axis=1).astype(np.int64)
    if (loops := np.flatnonzero(pairs[:, 0] == pairs[:, 1])).size:
        raise InputError(f"edge {loops[0]} joins {quoted(str(labels[pairs[loops[0], 0]]))} to itself")
    ordered = np.sort(pairs, axis=1)
    firsts = np.unique(ordered @ [count, 1], return_index=True)[1]
    return SpinNeighbours(count, ordered[firsts]), pairs[np.sort(firsts)]


def _pairs(edges: Any, labels: Sequence[Hashable], encoding: str | None) -> Integers:
    """Pairs of labels, or else all of indices."""
    if isinstance(edges, str | os.PathLike):
        return np.array(read_pairs(edges, labels, encoding), np.int64).reshape(-1, 2)
    index = {str(label): at for at, label in enumerate(labels)} | {
        label: at for at, label in enumerate(labels)
    }
    try:
        listed = np.asarray(edges).tolist() if hasattr(edges, "__array__") else edges
        ends = [end for first, second in listed for end in (first, second)]
        unknown = [end for end in ends if end not in index]
    except (TypeError, ValueError):
        raise InputError("edges must be pairs of labels or of indices") from None
    if not unknown:
        return np.array([index[end] for end in ends], np.int64).reshape(-1, 2)
    wrong = [end for end in ends if not (isinstance(end, numbers.Integral) and 0 <= int(end) < len(labels))]
    if wrong:
        named = next((end for end in unknown if end in wrong), unknown[0])
        raise InputError(f"an edge names {quoted(str(named))}, but the data has no such column")
    return np.array(ends, np.int64).reshape(-1, 2)


def cautions(graph: SpinNeighbours, spins: Floats, labels: Sequence[Hashable]) -> list[str]:
    """One line for each reason why the penalty, not the data, sets some parameters."""
    ups, downs = (spins > 0).astype(np.float64), (spins < 0).astype(np.float64)
    kinds: Integers = np.sum([ups.any(axis=0), downs.any(axis=0)], axis=0)
    names, lines = [quoted(str(label)) for label in labels], []
    lines += blank_columns(kinds == 0, labels)
    if (constant := np.flatnonzero(kinds == 1)).size:
        listed = _some("column", [names[at] for at in constant])
        lines.append(
            f"constant {listed}: the likelihood has no finite maximum, so the size of its field is arbitrary"
        )
    degree = int(np.bincount(graph.edges.ravel(), minlength=1).max())
    if len(spins) < _ROWS_PER_NEIGHBOUR * (degree + 1):
        lines.append(
            f"too few rows: {len(spins):,} for up to {counted(degree + 1, 'parameter')} a variable, so the "
            "couplings are mostly noise; give fewer edges, or let the L1 penalty choose them"
        )
        return lines
    counts = [graph.products(left, right)[0] for left in (ups, downs) for right in (ups, downs)]
    is_split = np.min(counts, axis=0) == 0
    if (pairs := graph.edges[is_split & (kinds[graph.edges] == 2).all(axis=1)]).size:
        listed = _some(
            "pair", [f"({names[first]}, {names[second]})" for first, second in pairs[:1000]], len(pairs)
        )
        lines.append(
            f"a combination of values never occurs in the {listed}, so the size of its coupling is arbitrary"
        )
    return lines


def blank_columns(is_blank: Flags, labels: Sequence[Hashable]) -> list[str]:
    names = [quoted(str(labels[at])) for at in np.flatnonzero(is_blank).tolist()]
    return [f"blank {_some('column', names)}: the data says nothing about it"] if names else []


def first_few(lines: list[str]) -> list[str]:
    more = len(lines) - _NAMED_AT_MOST
    return lines[:_NAMED_AT_MOST] + [f"and {more:,} more like that"] * (more > 0)


def _some(noun: str, names: list[str], count: int = 0) -> str:
    more = max(count, len(names)) - _NAMED_AT_MOST
    return f"{noun}{'s' * (len(names) > 1)} {', '.join(names[:_NAMED_AT_MOST])}" + f" and {more:,} more" * (
        more > 0
    )
