"""The figure of `clampz solve --plot`."""

from ..formats.source import FilePath
from ..models import Model
from ..result import Result
from ._bounds import plot_bounds
from ._canvas import file_figure, save_figure
from ._marginals import plot_marginals


def save_overview(model: Model, result: Result, path: FilePath) -> None:
    if result.per_state("marginals") is None:
        figure = plot_bounds(result, figure=file_figure((8, 4.5)))
    else:
        figure = file_figure((12, 8.5))
        above, below = figure.subfigures(2, 1, height_ratios=[2, 3])
        plot_bounds(result, figure=above)
        plot_marginals(model, result, figure=below)
    save_figure(figure, path)
