"""How findings merge."""

import numpy as np
import pytest

from clampz.core.finding import Estimate, Finding
from clampz.core.ledger import Ledger

CENTRE = Finding(estimate=Estimate(log_z=0.0, basis="propagation"))


def test_an_estimate_outside_the_bounds_is_reflected_inside_and_says_so():
    ledger = Ledger()
    ledger.add("a", CENTRE)
    assert ledger.answer().estimated_by == "propagation"
    ledger.add("b", Finding(lower=2, upper=9))
    assert (ledger.answer().log_z, ledger.answer().estimated_by) == (4, "bounds")


def test_a_sampler_that_missed_weight_yields_to_a_noisier_one():
    ledger = Ledger()
    for name, log_z, error in (("low", 1.0, 0.01), ("high", 3.0, 0.2)):
        ledger.add(
            name,
            Finding(estimate=Estimate(log_z=log_z, basis="sampling", standard_error=error, is_steady=True)),
        )
    assert (ledger.answer().log_z, ledger.answer().standard_error) == (3.0, 0.2)


def test_bounds_that_cross_by_rounding_meet_and_are_exact():
    ledger = Ledger()
    ledger.add("a", Finding(lower=100 + 5e-8))
    ledger.add("b", Finding(upper=100))
    assert (ledger.lower, ledger.upper, ledger.answer().exact) == (100, 100, True)
    assert not ledger.answer(needs_marginals=True).exact


def test_intervals_for_marginals_that_contradict_each_other_are_dropped():
    ledger = Ledger()
    ledger.add("a", Finding(upper=1, marginal_bounds=np.array([[0.1, 0.2], [0.8, 0.9]])))
    with pytest.warns(RuntimeWarning, match="'a' and 'b'"):
        ledger.add("b", Finding(marginal_bounds=np.array([[0.3, 0.4], [0.6, 0.7]])))
    assert (ledger.marginal_bounds, ledger.upper) == (None, np.inf)


def test_what_a_copy_learns_leaves_the_names_behind_the_first_ledgers_bounds_alone():
    (ledger := Ledger()).add("first", Finding(lower=0.0, upper=2.0))
    ledger.copy().add("second", Finding(lower=1.0, upper=1.5))
    assert (ledger.lower, ledger.upper, ledger.answer(False).method) == (0.0, 2.0, "first")


def test_a_sampler_that_is_far_too_low_does_not_lower_the_hopeful_estimate():
    (ledger := Ledger()).add("bound", Finding(upper=300.0))
    ledger.add("sampler", Finding(estimate=Estimate(log_z=20.0, basis="sampling", standard_error=1.0)))
    ledger.add("near", Finding(estimate=Estimate(log_z=299.0, basis="propagation")))
    ledger.add("refuted", Finding(estimate=Estimate(log_z=310.0, basis="propagation")))
    assert ledger.hopeful_log_z == 299
