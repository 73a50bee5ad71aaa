"""Marginals on the model's grid or graph, and beside it their intervals."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Flags, Floats, Integers, argmax_runs
from .._extras import require
from ..errors import InputError, expect
from ..models import Model
from ..models.checks import as_floats
from ..result import Result
from ._canvas import label_text, say_instead, shown_figure
from ._layout import by_factions, grid_width, hostile_of, lines_of, spread_out

_MOST_LABELLED = 30  # Up to so many variables are shown by name.
_MOST_SPREAD = 1200  # Beyond this, all the distances between variables take too long.
_MOST_DOTS = 100_000  # Beyond about so many variables, only an even selection is drawn.
_MOST_LINES = 20_000  # So it is with edges.
_MOST_RANKS = 2000  # A curve of sorted marginals has about so many points.
_HOSTILE_COLOUR = "darkorange"
_BAND_COLOURS = ("tab:blue", "tab:orange")
_CLAMPED_STYLE = {"facecolors": "none", "edgecolors": "limegreen", "linewidths": 2, "zorder": 4}


class _Places(NamedTuple):
    points: Floats
    edges: Integers
    is_hostile: Flags
    row_length: int | None = None  #: Set where variables are drawn as the cells of an image.


def plot_marginals(
    model: Model, result: Result, *, positions: ArrayLike | None = None, figure: Any = None
) -> Any:
    """Draw the marginals and their intervals, on a new figure or the one given; return it.

    Each variable shows P(state 1), or in a model that is not binary that of its likeliest state.
    Clamped variables are ringed, and negative couplings are orange. `positions` is an (x, y) for each. By
    default a grid is recognised, and a large network is drawn with its factions apart.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> cz.plots.plot_marginals(pair, cz.solve(pair)).savefig("marginals.png")
    """
    expect(isinstance(model, Model), "model", "one of clampz's models", model)
    expect(isinstance(result, Result), "result", "a Result", result)
    flat, bounds = result.per_state("marginals"), result.per_state("marginal_bounds")
    if flat is not None and not np.array_equal(flat.cardinalities, model.cardinalities):
        raise InputError("the result is not for this model: their variables differ")
    figure = shown_figure(figure, (12, 5))
    if flat is None or not len(flat.values):
        say_instead(figure.subplots(), "No marginals")
        return figure
    is_binary = bool((flat.cardinalities == 2).all())
    shown = flat.starts[:-1] + (1 if is_binary else argmax_runs(flat.values, flat.starts))
    values, intervals = flat.values[shown], None if bounds is None else bounds.values[shown]
    likely = result.per_state("likely_marginal_bounds") if result.risk and not result.exact else None
    bands = {} if intervals is None else {"guaranteed interval": intervals}
    bands |= {} if likely is None else {f"at risk {result.risk:g}": likely.values[shown]}
    title, places = _title(model, is_binary), _places(model, positions)
    has_widths = intervals is not None and len(values) > _MOST_LABELLED and not result.exact
    panels = figure.subplots(1, 2 + has_widths)
    _draw_on_model(panels[0], places, values, "coolwarm" if is_binary else "Blues", 1.0, result)
    panels[0].set_title(title, parse_math=False)
    if intervals is not None and has_widths:
        widths = intervals[:, 1] - intervals[:, 0]
        _draw_on_model(panels[1], places, widths, "Purples", max(widths.max(), 1e-9), result)
        panels[1].set_title("width of its guaranteed interval")
    if len(values) <= _MOST_LABELLED:
        names = list(map(label_text, model.labels))
        for name, point in zip(names, places.points, strict=True):
            style = {"textcoords": "offset points", "ha": "center", "fontsize": 8, "parse_math": False}
            panels[0].annotate(name, point, (0, 11), **style)
        if not is_binary:
            states = zip(names, model.state_names, (shown - flat.starts[:-1]).tolist(), strict=True)
            names = [f"{name} = {label_text(row[state])}" for name, row, state in states]
        _draw_each(panels[-1], names, values, bands, list(result.clamped))
    else:
        _draw_sorted(panels[-1], values, bands)
    panels[-1].set_title(title, parse_math=False)
    return figure


def _title(model: Model, is_binary: bool) -> str:
    if not is_binary:
        return "P(likeliest state)"
    names = {row[1] for row in model.state_names}
    return f"P(x = {label_text(names.pop())})" if len(names) == 1 else "P(second state)"


def _places(model: Model, positions: ArrayLike | None) -> _Places:
    count, edges = len(model.cardinalities), lines_of(model)
    is_hostile = hostile_of(model, edges)
    if positions is not None:
        points = as_floats("positions", positions)
        if points.shape != (count, 2) or not np.isfinite(points).all():
            raise InputError(f"positions must be finite and of shape ({count}, 2), not {points.shape}")
        return _Places(points, edges, is_hostile)
    if (width := grid_width(count, edges)) is None:
        points = spread_out(count, edges) if count <= _MOST_SPREAD else by_factions(count, edges, is_hostile)
        return _Places(points, edges, is_hostile)
    rows, columns = np.divmod(np.arange(count), width)
    points = np.stack([columns, -rows], axis=1).astype(np.float64)
    return _Places(points, edges, is_hostile, width if count > _MOST_LABELLED else None)


def _draw_ties(axes: Any, places: _Places) -> None:
    """An even sample of them, if they are many."""
    lines, step = (
        require("matplotlib.collections", "plot").LineCollection,
        1 + len(places.edges) // _MOST_LINES,
    )
    segments, is_hostile = places.points[places.edges[::step]], places.is_hostile[::step]
    style = {
        "linewidths": 0.8 if len(segments) < 200 else 0.25,
        "alpha": np.clip(2000 / (len(segments) + 1), 0.12, 1),
    }
    axes.add_collection(lines(segments[~is_hostile], colors="0.7", **style))
    if is_hostile.any():
        axes.add_collection(lines(segments[is_hostile], colors=_HOSTILE_COLOUR, **style))
        axes.plot([], [], color=_HOSTILE_COLOUR, label="hostile tie")


def _draw_on_model(
    axes: Any, places: _Places, values: Floats, colours: str, top: float, result: Result
) -> None:
    scale, size = {"cmap": colours, "vmin": 0, "vmax": top}, np.clip(12_000 / len(values), 1.5, 200)
    if places.row_length is None:
        _draw_ties(axes, places)
        step, rim = 1 + len(values) // _MOST_DOTS, 0.4 * (len(values) <= _MOST_SPREAD)
        drawn = axes.scatter(
            *places.points[::step].T,
            size,
            values[::step],
            edgecolors="0.3",
            linewidths=rim,
            zorder=3,
            **scale,
        )
        axes.set_aspect("equal", "datalim")
        axes.margins(0.1)
    else:
        cells = values.reshape(-1, places.row_length)
        extent = (-0.5, cells.shape[1] - 0.5, 0.5 - len(cells), 0.5)
        drawn = axes.imshow(cells, extent=extent, interpolation="nearest", aspect="auto", **scale)
    if result.clamped:
        rings = places.points[list(result.clamped)]
        axes.scatter(*rings.T, max(40, 1.6 * size), label="clamped", **_CLAMPED_STYLE)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)
    axes.set_axis_off()
    axes.figure.colorbar(drawn, ax=axes, shrink=0.8)


def _draw_each(
    axes: Any, names: list[str], values: Floats, bands: dict[str, Floats], clamped: list[int]
) -> None:
    rows = np.arange(len(values))
    axes.plot(values, rows, "o", color="black", markersize=4, label="estimate")
    for (name, intervals), colour in zip(bands.items(), _BAND_COLOURS, strict=False):
        axes.hlines(rows, *intervals.T, color=colour, alpha=0.5, linewidth=5, label=name)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=3, frameon=False)
    axes.scatter(values[clamped], rows[clamped], 90, **_CLAMPED_STYLE)
    axes.set_yticks(rows, names, parse_math=False, fontsize=8)
    axes.set(xlim=(-0.03, 1.03), ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="y", color="0.92")


def _draw_sorted(axes: Any, values: Floats, bands: dict[str, Floats]) -> None:
    """Many variables share a point, whose band covers all of their intervals."""
    order, ranks = np.argsort(values), np.arange(0, len(values), 1 + len(values) // _MOST_RANKS)
    axes.plot(ranks, values[order][ranks], color="black", label="estimate")
    for (name, intervals), colour in zip(bands.items(), _BAND_COLOURS, strict=False):
        low, high = intervals[order].T
        band = np.minimum.reduceat(low, ranks), np.maximum.reduceat(high, ranks)
        axes.fill_between(ranks, *band, step="mid", color=colour, alpha=0.4, linewidth=0, label=name)
        axes.legend(loc="upper left")
    axes.set(xlabel="variables, sorted by probability", ylim=(-0.03, 1.03))
