"""Slips that are easy to make when a tutorial is followed on other data."""

import warnings

import numpy as np
import pytest

import clampz as cz
from clampz.errors import InputWarning

WEATHER = cz.FactorGraph(
    [3, 2],
    [((0, 1), np.zeros((3, 2)))],
    labels=["sky", "grass"],
    state_names=[["sun", "cloud", "rain"], ["dry", "wet"]],
)


@pytest.mark.parametrize("build", [cz.PairwiseModel.potts, cz.PairwiseModel.truncated])
def test_negated_unsigned_costs_are_warned_of(build):
    costs = np.array([[0, 3], [2, 0]], np.uint8)
    with pytest.warns(InputWarning, match="uint8, in which a minus sign wraps round"):
        build(-costs, [(0, 1)], 1.0)
    with warnings.catch_warnings(action="error"):
        build(-costs.astype(float), [(0, 1)], 1.0)


def test_clamping_a_label_points_to_observe():
    with pytest.raises(cz.InputError, match="observe takes labels"):
        WEATHER.clamp({"sky": 0})
    with pytest.raises(cz.InputError, match=r"0 to 1$"):
        WEATHER.clamp({"sea": 0})


def test_a_missing_likelihood_is_named():
    with pytest.raises(cz.InputError, match="'cloud' has none"):
        cz.compile(WEATHER).solve(likelihoods={"sky": {"sun": 1, "rain": 3}})


def test_a_variable_that_was_no_target_is_not_called_unknown():
    with pytest.raises(cz.InputError, match="among those that were solved for"):
        cz.compile(WEATHER).solve(targets=["sky"]).marginal("grass")
