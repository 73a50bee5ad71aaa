"""A result by label, as a table, in a notebook and in figures."""

import math

import numpy as np
import pytest
from matplotlib.figure import Figure

import clampz as cz
from clampz.plots import plot_bounds, plot_marginals

MODEL = cz.FactorGraph([2, 3], [], labels=["<b>", 7], state_names=[["no", "yes"], "xyz"])
RESULT = cz.Result(
    1.5,
    lower=1,
    upper=2,
    stop_reason="time",
    marginals=[[0.25, 0.75], [0.2, 0.5, 0.3]],
    marginal_bounds=[[[0.2, 0.3], [0.7, 0.8]], [[0.1, 0.3], [0.4, 0.6], [0.1234567, 0.3333333]]],
    labels=MODEL.labels,
    state_names=MODEL.state_names,
    clamped=(1,),
    history=((0.1, -math.inf, 1.2, 3), (0.5, 1, 1.5, 2)),
)


def test_marginals_by_label():
    assert RESULT.marginal("<b>") == {"no": 0.25, "yes": 0.75}
    assert RESULT.marginal(7) == RESULT.marginal("7") == {"x": 0.2, "y": 0.5, "z": 0.3}
    assert cz.Result(0, marginals=[[1], [0.4, 0.6]]).marginal(1) == {0: 0.4, 1: 0.6}
    with pytest.raises(cz.InputError, match="no variable has the label 1"):
        RESULT.marginal(1)
    with pytest.raises(cz.InputError, match="no marginals"):
        cz.Result(0).marginal(0)


def test_frame():
    frame = RESULT.to_frame()
    assert list(frame.columns) == ["label", "state", "probability", "low", "high"]
    assert frame.iloc[3].tolist() == [7, "y", 0.5, 0.4, 0.6]


def test_text_and_notebook():
    for part in (
        "1.5 (estimate by propagation)",
        "1 <= log Z <= 2",
        "time limit",
        "clamped  7",
        "[0.123456, 0.333334]",
    ):
        assert part in str(RESULT)
    assert "&lt;b&gt;" in RESULT._repr_html_()
    assert str(cz.Result(0, marginals=[[1.0]] * 1020)).endswith("and 1,000 more variables")


def test_bounds_are_drawn_against_time():
    lines = {
        line.get_label(): line.get_xydata() for line in plot_bounds(RESULT, figure=Figure()).axes[0].lines
    }
    np.testing.assert_array_equal(lines["upper bound"], [[0.1, 3], [0.5, 2]])
    np.testing.assert_array_equal(lines["lower bound"], [[0.1, np.nan], [0.5, 1]])


def test_a_small_model_shows_names_intervals_and_clamps():
    graph, intervals, _ = plot_marginals(MODEL, RESULT, positions=[[0, 0], [3, 4]], figure=Figure()).axes
    assert graph.collections[-1].get_offsets().tolist() == [[3, 4]]
    assert [text.get_text() for text in intervals.get_yticklabels()] == ["<b> = yes", "7 = y"]
    assert [line[:, 0].tolist() for line in intervals.collections[0].get_segments()] == [
        [0.7, 0.8],
        [0.4, 0.6],
    ]
    with pytest.raises(cz.InputError, match="not for this model"):
        plot_marginals(cz.IsingModel([0], [], []), RESULT, figure=Figure())


@pytest.mark.parametrize("periodic", [False, True])
def test_a_grid_is_drawn_as_one(periodic):
    edges, high = cz.lattice((5, 8), periodic), np.linspace(0, 1, 40)
    result = cz.Result(0, marginals=np.stack([1 - high, high], axis=1))
    figure = plot_marginals(cz.IsingModel(np.zeros(40), edges, np.ones(len(edges))), result, figure=Figure())
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), high.reshape(5, 8))


def test_neighbours_are_drawn_close_together():
    ring = np.random.default_rng(0).permutation(40)
    edges = np.stack([ring, np.roll(ring, 1)], axis=1)
    result = cz.Result(0, marginals=np.full((40, 2), 0.5))
    figure = plot_marginals(cz.IsingModel(np.zeros(40), edges, np.ones(40)), result, figure=Figure())
    points = figure.axes[0].collections[1].get_offsets()[ring]
    assert np.hypot(*np.diff(points, axis=0).T).max() < np.hypot(*(points[:20] - points[20:]).T).min() / 5


def test_a_large_network_is_drawn_with_its_factions_apart_and_its_hostile_ties():
    generator = np.random.default_rng(0)
    sides, edges = (
        generator.choice([-1, 1], 1500),
        np.c_[np.triu_indices(1500, 1)][generator.random(1124250) < 0.01],
    )
    model = cz.IsingModel(np.zeros(1500), edges, sides[edges].prod(axis=1))
    figure = plot_marginals(model, cz.Result(0, marginals=np.full((1500, 2), 0.5)), figure=Figure())
    friendly, hostile, members = figure.axes[0].collections
    assert abs(np.sign(members.get_offsets()[:, 0]) @ sides) == 1500
    assert (np.array(hostile.get_segments())[:, :, 0].prod(axis=1) < 0).all()
    assert len(friendly.get_segments()) == (model.couplings > 0).sum()
