"""What `sweep` measured, against the inverse temperature."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import expect
from ..queries.sweep_result import Sweep
from ._canvas import say_instead, shown_figure

SIZE = (14, 7)  #: The figure is so many inches wide and high.
_MEASURED = {
    "specific_heat": "specific heat",
    "magnetisation": "magnetisation",
    "susceptibility": "susceptibility",
    "binder": "Binder cumulant",
}
_STYLE = {"color": "black", "markersize": 3, "linewidth": 1}
_ROOM = 0.35  # An interval is shown up to this share of the curve's range beyond the curve.


def plot_sweep(sweep: Sweep, *, figure: Any = None) -> Any:
    """Draw each curve with its intervals or its errors, on a new figure or the one given; return it.

    The axes follow the curves, so a wide interval runs off its panel.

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
    betas, is_exact, ((*top, key), bottom) = sweep.betas[order], sweep.exact.all(), figure.subplots(2, 4)

    def bars(axes: Any, bounds: Any, **looks: Any) -> None:
        """Not a band, since nothing is proved between two betas."""
        axes.vlines(betas, *bounds[order].clip(*axes.get_ylim()).T, **looks)

    for axes, (name, (values, bounds)) in zip(top, curves.items(), strict=True):
        axes.plot(betas, values[order], "o-", label="estimate", **_STYLE)
        if not is_exact:
            _fit(axes, values, bounds)
            bars(axes, bounds, color="tab:blue", alpha=0.45, linewidth=4, label="guaranteed")
        title = _noting_gaps(f"{name}, exact" if is_exact else name, values)
        axes.set(xlabel="inverse temperature β", title=title)
    if sweep.risk and not is_exact:
        likely = np.c_[sweep.likely_lower, sweep.likely_upper]
        bars(top[0], likely, color="tab:orange", linewidth=7, label=f"at risk {sweep.risk:g}")
    for axes, (name, title) in zip(bottom, _MEASURED.items(), strict=True):
        if getattr(sweep, name) is None or np.isnan(getattr(sweep, name)).all():
            say_instead(axes, f"No {title}")
        else:
            _measured(axes, title, betas, getattr(sweep, name)[order], getattr(sweep, f"{name}_error")[order])
            axes.set(xlabel="inverse temperature β", xlim=top[0].get_xlim())
    handles = {
        label: handle
        for axes in (*top, *bottom)
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    key.axis("off")
    if len(handles) > 1:
        key.legend(handles.values(), handles, loc="center", frameon=False)
    return figure


def _fit(axes: Any, values: Any, bounds: Any) -> None:
    """Set the range by the curve, or by the finite bounds if the curve has none."""
    known, ends = values[np.isfinite(values)], bounds[np.isfinite(bounds)]
    if len(known) and (room := _ROOM * np.ptp(known)):
        ends = bounds.clip(known.min() - room, known.max() + room)
    if len(ends):
        axes.update_datalim([(0, ends.min()), (0, ends.max())], updatex=False)
        axes.autoscale_view()
    axes.set_ylim(axes.get_ylim())


def _measured(axes: Any, title: str, betas: Any, values: Any, errors: Any) -> None:
    is_rough, stated = (errors == np.inf) & ~np.isnan(values), np.where(errors == np.inf, 0.0, errors)
    label = "standard error" if stated.any() else None
    axes.errorbar(betas, values, stated, fmt="o-", ecolor="tab:red", label=label, **_STYLE)
    if is_rough.any():
        hollow = _STYLE | {"markerfacecolor": "white", "markersize": 5, "zorder": 3}
        axes.plot(betas[is_rough], values[is_rough], "o", label="error unknown", **hollow)
    axes.set(title=_noting_gaps(title if errors.any() else f"{title}, exact", values))


def _noting_gaps(title: str, values: Any) -> str:
    return f"{title} ({missing:,} missing)" if (missing := np.isnan(values).sum()) else title
