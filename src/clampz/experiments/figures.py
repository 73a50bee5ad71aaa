"""A figure for each table of the studies. None uses pyplot, so none needs a display."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from .._extras import require
from ..clamping.selection import RULES
from ..models import IsingModel
from .examples import COUNTER_EXAMPLE, LAMP
from .settings import KINDS, MAX_FIELDS, StudyRow, grouped

_FLOOR = 1e-6  # Errors are drawn on a log scale above this, and on a linear one below.
_ERROR_NAMES = {"log_z_error": "error in log Z", "marginal_error": "error in marginals"}
_METHOD_NAMES = {"bethe": "Bethe", "trw": "TRW", "mean-field": "mean field"}
_PAPER_CURVES: dict[str, dict[str, Any]] = {
    "bethe": {"label": "Bethe", "color": "black", "marker": "o"},
    "trw": {"label": "TRW", "color": "#999999", "marker": "s"},
    "worst": {"label": "worst clamp", "color": "#d55e00", "linestyle": ":", "marker": "^"},
    "average": {"label": "average clamp", "color": "#e69f00", "linestyle": "--", "marker": "."},
    "best": {"label": "best clamp", "color": "#009e73", "linestyle": ":", "marker": "v"},
    "maxw": {"label": "maxW", "color": "#0072b2", "marker": "+"},
    "mpower": {"label": "Mpower", "color": "#cc79a7", "marker": "x"},
}
_LAMP_PLACES = [(0, 3), (2, 3), (1, 2.5), (1, 1.7), (1, 1.0), (1, 0.3), *((k / 1.5, -0.5) for k in range(4))]
_SQUARE_PLACES = [(0, 1), (1, 1), (0, 0), (1, 0)]


def figures_of(tables: Mapping[str, list[StudyRow]]) -> Iterator[tuple[str, Any]]:
    """Each figure with its name."""
    for (graph,), rows in grouped(tables["errors-mean"], ["graph"]).items():
        yield f"errors-{graph}", _errors(graph, rows)
    for (graph, kind), rows in grouped(tables["clamps-mean"], ["graph", "kind"]).items():
        yield f"clamps-{graph}-{kind}", _clamps(f"{graph}, {kind}", rows)
    yield "lamp", _every_clamp("The lamp", LAMP, _LAMP_PLACES, tables["lamp"])
    title = "The counter-example (red repels)"
    yield "counter-example", _every_clamp(title, COUNTER_EXAMPLE, _SQUARE_PLACES, tables["counter-example"])
    yield "entropy-ratio", _entropy_ratio(tables["entropy-ratio"])
    yield "constrained-optimum", _constrained(tables["constrained-optimum"])


def _panels(title: str, rows: int, columns: int, width: float = 3.2, height: float = 2.8) -> tuple[Any, Any]:
    size = (width * columns, height * rows + 0.7)
    figure = require("matplotlib.figure", "plot").Figure(figsize=size, layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns, squeeze=False)


def _column(rows: list[StudyRow], name: str) -> list[Any]:
    return [row[name] for row in rows]


def _error_scale(axes: Any, values: list[float]) -> None:
    if min(values) > _FLOOR:
        axes.set_yscale("log")
    else:
        axes.set_yscale("symlog", linthresh=_FLOOR, linscale=0.5)
        axes.set_ylim(-_FLOOR / 4, 2 * max(*values, _FLOOR))
    axes.grid(alpha=0.25)


def _legend(figure: Any, axes: Any, columns: int) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False)


def _errors(graph: str, rows: list[StudyRow]) -> Any:
    figure, panels = _panels(f"{graph}: one clamp, mean over {rows[0]['models']} models a point", 2, 4)
    curves = grouped(rows, ["kind", "max_field", "method"])
    for column, (kind, field) in enumerate(itertools.product(KINDS, MAX_FIELDS)):
        panels[0, column].set_title(f"{kind}, $T$ = {field:g}")
        panels[1, column].set_xlabel("$W_{max}$")
        for axes, (error, name) in zip(panels[:, column], _ERROR_NAMES.items(), strict=True):
            for method, style in _PAPER_CURVES.items():
                curve = curves[kind, field, method]
                axes.plot(_column(curve, "max_weight"), _column(curve, error), markersize=5, **style)
            axes.set(xticks=_column(curve, "max_weight"), ylabel=name if column == 0 else "")
            _error_scale(
                axes, [row[error] for method in _PAPER_CURVES for row in curves[kind, field, method]]
            )
    _legend(figure, panels[0, 0], len(_PAPER_CURVES))
    return figure


def _clamps(setting: str, rows: list[StudyRow]) -> Any:
    first = rows[0]
    ranges = f"$T$ = {first['max_field']:g}, $W_{{max}}$ = {first['max_weight']}"
    figure, panels = _panels(f"{setting}, {ranges}: mean over {first['models']} models", 2, 4)
    curves = grouped(rows, ["method", "rule"])
    for column, (method, title) in enumerate(_METHOD_NAMES.items()):
        start = curves[method, RULES[0]][0]
        sides = [f", the {side} bound" for side in ("lower", "upper") if start[f"{side}_slack"] is not None]
        panels[0, column].set_title(title + "".join(sides))
        for axes, (error, name) in zip(panels[:, column], _ERROR_NAMES.items(), strict=True):
            _by_rule(axes, name, [_column(curves[method, rule], error) for rule in RULES])
    levels = grouped(rows, ["rule", "clamps"])
    widths = [[_width(level) for (name, _), level in levels.items() if name == rule] for rule in RULES]
    panels[0, 3].set_title("the best bounds of the three")
    _by_rule(panels[0, 3], "upper - lower", widths)
    panels[1, 3].set_axis_off()
    panels[1, 3].legend(*panels[0, 0].get_legend_handles_labels(), loc="center", frameon=False)
    return figure


def _width(rows: list[StudyRow]) -> float:
    """The mean gap between the methods that are best, on average, on each side."""
    slacks = (_column(rows, f"{side}_slack") for side in ("lower", "upper"))
    return float(sum(min(slack for slack in side if slack is not None) for side in slacks))


def _by_rule(axes: Any, name: str, curves: list[list[float]]) -> None:
    for rule, curve, marker in zip(RULES, curves, itertools.cycle("+x.s^vDo"), strict=False):
        axes.plot(curve, marker=marker, markersize=4, linewidth=1, label=rule)
    axes.set(xticks=range(len(curves[0])), xlabel="clamps", ylabel=name)
    axes.grid(alpha=0.25)
    values = list(itertools.chain(*curves))
    if min(values) < max(values) / 100:
        _error_scale(axes, values)


def _every_clamp(title: str, model: IsingModel, places: Any, rows: list[StudyRow]) -> Any:
    figure, ((graph, bars),) = _panels(title, 1, 2, 5, 3.8)
    plain, *clamps = rows
    for ends, coupling in zip(model.edges, model.couplings, strict=True):
        colour = "#0072b2" if coupling > 0 else "#d50000"
        graph.plot(*zip(*(places[end] for end in ends), strict=True), color=colour, lw=3 * abs(coupling))
    for row, (across, up) in zip(clamps, places, strict=True):
        picked = row["picked_by"] if model is LAMP else ""
        circle = {"boxstyle": "circle", "facecolor": "#f0e442" if picked else "white"}
        graph.text(across, up, row["variable"], ha="center", va="center", bbox=circle)
        graph.text(across + 0.25, up + 0.15, picked.replace(" ", "\n"), va="top", size=8, in_layout=False)
    graph.set_axis_off()
    graph.margins(0.12)
    graph.autoscale_view()  # the layout measures the labels before it would scale the axes
    heights = bars.bar(_column(clamps, "variable"), _column(clamps, "log_z_error"))
    bars.bar_label(heights, fmt="%.2g", size=8, rotation=90, padding=3)
    bars.axhline(plain["log_z_error"], color="black", linestyle="--", label="Bethe with no clamp")
    bars.set(xticks=range(len(places)), xlabel="variable clamped", ylabel="error in log Z")
    bars.margins(y=0.25)
    bars.legend(loc="upper right", frameon=False)
    return figure


def _entropy_ratio(rows: list[StudyRow]) -> Any:
    figure, ((axes,),) = _panels(r"$f_c(x) = (1 + e^c) / \exp(c x + S(x))$, a reconstruction", 1, 1, 6, 3.5)
    for (slope,), curve in grouped(rows, ["c"]).items():
        axes.plot(_column(curve, "x"), _column(curve, "ratio"), label=f"c = {slope}")
    axes.axhline(1, color="black", lw=0.5)
    axes.set(xlabel="x", ylabel="$f_c(x)$")
    axes.legend(frameon=False)
    return figure


def _constrained(rows: list[StudyRow]) -> Any:
    curves = grouped(rows, ["model", "variable"])
    figure, (panels,) = _panels("The Bethe optimum with $q_i = x$", 1, len(curves), 3.5, 3.2)
    for axes, ((name, variable), curve) in zip(panels, curves.items(), strict=True):
        axes.plot(_column(curve, "x"), _column(curve, "log_z"), label=r"$\log Z_{Bi}(x)$")
        axes.plot(_column(curve, "x"), _column(curve, "a"), label=r"$A_i(x) = \log Z_{Bi}(x) - S(x)$")
        axes.plot([0, 1], [curve[0]["a"], curve[-1]["a"]], "k:", label="chord of $A_i$")
        axes.set(title=f"{name}, i = {variable}", xlabel="x")
    _legend(figure, panels[0], 3)
    return figure
