"""Figures of results. They need Matplotlib: pip install 'clampz[plot]'."""

from ._bounds import plot_bounds
from ._marginals import plot_marginals

__all__ = ["plot_bounds", "plot_marginals"]
