"""log Z, energy and entropy against the inverse temperature."""

from typing import Any

import numpy as np

from ..queries.temperature import Sweep
from ._canvas import shown_figure

SIZE = (12, 3.8)


def plot_sweep(sweep: Sweep, *, figure: Any = None) -> Any:
    """Draw each curve in its guaranteed interval, on a new figure or the one given; return it."""
    figure, order = shown_figure(figure, SIZE), np.argsort(sweep.betas)
    curves = {
        "log Z": (sweep.log_z, np.stack([sweep.lower, sweep.upper], axis=1)),
        "energy": (sweep.energy, sweep.energy_bounds),
        "entropy (nats)": (sweep.entropy, sweep.entropy_bounds),
    }
    betas, is_exact = sweep.betas[order], sweep.exact.all()
    for axes, (name, (values, bounds)) in zip(figure.subplots(1, 3), curves.items(), strict=True):
        axes.plot(betas, values[order], "o-", color="black", markersize=3, linewidth=1, label="estimate")
        if not is_exact:
            low, high = np.where(np.isfinite(bounds), bounds, np.nan)[order].T
            # Bars, since nothing is proved between two betas.
            axes.vlines(betas, low, high, color="tab:blue", alpha=0.45, linewidth=4, label="guaranteed")
        axes.set(xlabel="inverse temperature β", title=f"{name}, exact" if is_exact else name)
    if not is_exact:
        figure.axes[0].legend(frameon=False)
    return figure
