"""The bounds on log Z against time."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._arrays import Floats
from ..core.risk import WIDE_GAP
from ..errors import expect
from ..result import Result
from ._canvas import say_instead, shown_figure

_ZOOM = 8  # The view spans at most so many typical gaps, or the first bounds would flatten it.


def plot_bounds(result: Result, *, figure: Any = None) -> Any:
    """Draw the bounds and the estimate as they improved, on a new figure or the one given; return it.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> cz.plots.plot_bounds(cz.solve(pair)).savefig("bounds.png")
    """
    expect(isinstance(result, Result), "result", "a Result", result)
    figure = shown_figure(figure, (7, 4))
    axes = figure.subplots()
    rows = np.array(result.history or [(result.seconds, result.lower, result.log_z, result.upper)])
    rows[~np.isfinite(rows)] = np.nan
    seconds, lower, estimate, upper = rows.T
    if np.isnan(rows[:, 1:]).all():
        say_instead(axes, "Z = 0: the evidence is impossible" if result.impossible else "No finite bounds")
        return figure
    axes.fill_between(seconds, lower, upper, step="post", color="tab:blue", alpha=0.12, linewidth=0)
    for name, values, colour, marker in (
        ("upper bound", upper, "tab:red", "v"),
        ("estimate", estimate, "black", "o"),
        ("lower bound", lower, "tab:blue", "^"),
    ):
        if not np.isnan(values).all():
            style = {"marker": marker, "markersize": 4, "markevery": 1 if len(rows) < 40 else [-1]}
            axes.step(seconds, values, where="post", color=colour, label=name, linewidth=1.2, **style)
    if result.risk and not result.exact:
        likely, style = (result.likely_lower, result.likely_upper), {"linewidth": 1.2, "linestyle": "--"}
        low, high = np.where(np.isfinite(likely), likely, np.nan)
        axes.hlines(
            [low, high], 0, seconds[-1], "tab:orange", label=f"final bounds at risk {result.risk:g}", **style
        )
    axes.set_xlim(0, 1.05 * seconds.max() or 1)
    _zoom(axes, lower, upper)
    axes.ticklabel_format(axis="y", useOffset=False)
    ending = "exact" if result.exact else f"between {result.lower:.8g} and {result.upper:.8g}"
    if result.gap > WIDE_GAP and not result.risk and result._answer is not None and result._answer.turns:
        ending += "\nsolve with risk=1e-6 or --risk may add a narrower interval"
    axes.set(xlabel="seconds", ylabel="log Z", title=f"log Z = {result.log_z:.8g}, {ending}")
    axes.legend(frameon=False)
    return figure


def _zoom(axes: Any, lower: Floats, upper: Floats) -> None:
    gaps = (upper - lower)[upper > lower]
    if len(gaps) and gaps.max() > (reach := _ZOOM * np.median(gaps)) > 1e-9 * abs(upper[-1]):
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, lower[-1] - reach / 2), min(top, upper[-1] + reach / 2))
