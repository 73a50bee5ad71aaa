"""What `sweep` measured, against the inverse temperature."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import expect
from ..queries.sweep_result import Sweep
from ._canvas import say_instead, shown_figure

SIZE = (12, 7)
_MEASURED = ("specific_heat", "magnetisation", "susceptibility")


def plot_sweep(sweep: Sweep, *, figure: Any = None) -> Any:
    """Draw each curve with its intervals or its errors, on a new figure or the one given; return it.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> cz.plots.plot_sweep(cz.sweep(pair, [0.5, 1, 2])).savefig("sweep.png")
    """
    expect(isinstance(sweep, Sweep), "sweep", "the result of `sweep`", sweep)
    figure, order = shown_figure(figure, SIZE), np.argsort(sweep.betas)
    curves = {
        "log Z": (sweep.log_z, np.c_[sweep.lower, sweep.upper]),
        "energy": (sweep.energy, sweep.energy_bounds),
        "entropy (nats)": (sweep.entropy, sweep.entropy_bounds),
    }
    betas, is_exact, (top, bottom) = sweep.betas[order], sweep.exact.all(), figure.subplots(2, 3)
    style = {"color": "black", "markersize": 3, "linewidth": 1}

    def bars(axes: Any, bounds: Any, **looks: Any) -> None:
        """Not a band, since nothing is proved between two betas."""
        axes.vlines(betas, *np.where(np.isfinite(bounds), bounds, np.nan)[order].T, **looks)

    for axes, (name, (values, bounds)) in zip(top, curves.items(), strict=True):
        axes.plot(betas, values[order], "o-", label="estimate", **style)
        if not is_exact:
            bars(axes, bounds, color="tab:blue", alpha=0.45, linewidth=4, label="guaranteed")
        axes.set(
            xlabel="inverse temperature β", title=_noting_gaps(f"{name}, exact" if is_exact else name, values)
        )
    if not is_exact:
        if sweep.risk:
            likely = np.c_[sweep.likely_lower, sweep.likely_upper]
            bars(top[0], likely, color="tab:orange", linewidth=7, label=f"at risk {sweep.risk:g}")
        top[0].legend(frameon=False)
    for axes, name in zip(bottom, _MEASURED, strict=True):
        title = name.replace("_", " ")
        if getattr(sweep, name) is None or np.isnan(getattr(sweep, name)).all():
            say_instead(axes, f"No {title}")
            continue
        values, errors = getattr(sweep, name)[order], getattr(sweep, f"{name}_error")[order]
        is_rough = (errors == np.inf) & ~np.isnan(values)
        axes.errorbar(
            betas, values, np.where(errors == np.inf, 0.0, errors), fmt="o-", ecolor="tab:red", **style
        )
        if is_rough.any():
            hollow = style | {"markerfacecolor": "white", "markersize": 5, "zorder": 3}
            axes.plot(betas[is_rough], values[is_rough], "o", label="error unknown", **hollow)
            axes.legend(frameon=False)
        title += " ± standard error" if errors.any() else ", exact"
        axes.set(xlabel="inverse temperature β", title=_noting_gaps(title, values), xlim=top[0].get_xlim())
    return figure


def _noting_gaps(title: str, values: Any) -> str:
    return f"{title} ({missing:,} missing)" if (missing := np.isnan(values).sum()) else title
