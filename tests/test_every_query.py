"""Every public query, under huge and conflicting weights, a clock that runs out at any moment, and Ctrl-C.

Whatever is marked exact equals exact arithmetic. Whatever else is returned lies in its interval, or is
missing with a warning. The variable SEEDS sets how many models are tried.
"""

import itertools
import json
import math
import os
import signal
import threading
import warnings
from collections import Counter
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from exact_arithmetic import extreme_case

import clampz as cz
from clampz.core import jit
from clampz.errors import IncompleteWarning, InterruptWarning

#: The later ones have each found a fault.
SEEDS = sorted({*range(int(os.environ.get("SEEDS", 12))), 31, 43, 76, 86, 236, 436, 462})
CLOSE = 1e-8  # for a probability
NOT_QUERIES = {"fit", "lattice", "read", "write"}


def assert_within(lower, value, upper, size=None):
    slack = Fraction(1e-9) * max(1, abs(value if size is None else size))
    assert lower <= value + slack
    assert upper >= value - slack


def assert_bounded(estimate, lower, truth, upper, is_exact, size=None):
    """An estimate may be missing only if it is not exact."""
    assert_within(lower, truth, upper, size)
    if is_exact:
        assert_within(estimate, truth, estimate, size)
    assert math.isnan(estimate) or lower <= estimate <= upper


def assert_table(table, bounds, truth, is_exact):
    assert table.sum() == pytest.approx(1, abs=1e-6)
    assert table.min() >= -CLOSE
    if is_exact:
        np.testing.assert_allclose(table, truth, rtol=0, atol=CLOSE)
    if bounds is not None:
        for values in truth, table:
            assert (bounds[..., 0] - CLOSE <= values).all()
            assert (values <= bounds[..., 1] + CLOSE).all()


def check_result(result, model, truth):
    assert not math.isnan(result.log_z)
    assert_bounded(result.log_z, result.lower, truth.log_z, result.upper, result.estimated_by == "exact")
    assert_within(result.likely_lower, truth.log_z, result.likely_upper)
    assert not result.exact or result.estimated_by == result.stop_reason == "exact"
    for place, variable in enumerate(() if result.marginals is None else result.labels):
        own = (place, slice(truth.sizes[variable]))
        bounds = None if result.marginal_bounds is None else result.marginal_bounds[own]
        assert_table(result.marginals[own], bounds, truth.joint([variable]), result.exact)
    if result.factor_marginals is not None:
        scopes = model.edges if isinstance(model, cz.IsingModel) else [scope for scope, _ in model.factors]
        ranges = (
            itertools.repeat(None) if result.factor_marginal_bounds is None else result.factor_marginal_bounds
        )
        for scope, table, bounds in zip(scopes, result.factor_marginals, ranges, strict=False):
            if len(scope):
                assert_table(table, bounds, truth.joint(scope), result.exact)
    json.dumps(result.to_dict(), allow_nan=False)
    assert "nan" not in str(result)
    return result.exact


def method(function, *ignored, **options):
    def query(model, truth, **limits):
        limits = {name: value for name, value in limits.items() if name not in ignored}
        return check_result(function(model, **options, **limits), model, truth)

    return query


def compiled(model, truth, **limits):
    evidence = {0: int(truth.states[-1, 0])}
    named = {0: model.state_names[0][evidence[0]]}
    result = cz.compile(model, **limits).solve(named, targets=[2, 1], marginal_bounds=True)
    return check_result(result, model, truth.given(evidence))


def joint(model, truth, **limits):
    found = cz.compile(model, **limits).joint([3, 0])
    assert_table(found.table, found.bounds, truth.joint([3, 0]), found.exact)
    check_result(found.normaliser, model, truth)
    return found.exact


def batch(model, truth, **limits):
    network = cz.compile(model, threads=1)
    if isinstance(model, cz.IsingModel):
        found = network.batch(fields=np.tile(model.fields, (5, 1)))
        slopes = [np.array([1 - mean, 1 + mean]) / 2 for mean in found.gradients["fields"][-1]]
    elif isinstance(model, cz.PairwiseModel):
        found = network.batch(unaries=model.unaries)
        slopes = found.gradients["unaries"][0]
    else:
        found = network.batch(factors=[table for _, table in model.factors][: model.tables.factor_count])
        slopes = [table[0] for table in found.gradients["factors"]]
    assert_within(found.log_z[-1], truth.log_z, found.log_z[-1])
    for variable in range(len(truth.sizes)):
        assert_table(slopes[variable], None, truth.joint([variable]), True)
    return True


def decode(model, truth, **limits):
    found = cz.compile(model, threads=1).decode(mask=np.ones((5, len(truth.sizes))))
    assert_within(found.scores[-1], truth.best, found.scores[-1])
    assert_within(
        found.scores[-1], truth.given(dict(enumerate(found.assignments[-1]))).best, found.scores[-1]
    )
    return True


def sample(model, truth, **limits):
    drawn = cz.sample(model, 400, **limits)
    assert set(map(tuple, drawn.states.tolist())) <= set(map(tuple, truth.states.tolist()))
    for variable, size in enumerate(truth.sizes if drawn.exact else ()):
        shares = np.bincount(drawn.states[:, variable], minlength=size) / 400
        assert np.abs(shares - truth.joint([variable])).max() < 0.125  # five standard errors
    return drawn.exact


def expectation(model, truth, **limits):
    found = cz.expectation(model, lambda states: states[:, :3], count=400, **limits)
    errors = np.abs(found.mean - truth.probabilities @ truth.states[:, :3])
    assert (errors <= (CLOSE if found.exact else 0.25 if found.method == "exact samples" else 2)).all()
    assert (found.standard_error == 0).all() == found.exact
    return found.exact


def best(model, truth, **limits):
    found = cz.most_probable(model, count_optima=True, **limits)
    assert_within(found.score, truth.best, found.upper)
    if found.assignment is not None:
        own = truth.given(dict(enumerate(found.assignment.tolist()))).best
        assert_within(found.score, own, found.score)
        assert not found.exact or truth.best - own <= 1e-9 * max(1, min(abs(own), 1e7))
    if found.optima is not None:
        assert np.sum(truth.distances == 0) <= found.optima <= np.sum(truth.distances <= 0.02)
    return found.exact


def marginal_map(model, truth, **limits):
    found = cz.most_probable(model, over=[2, 0], **limits)
    cells = {cell: truth.given({2: cell[0], 0: cell[1]}) for cell in np.ndindex(truth.joint([2, 0]).shape)}
    top = max(each.log_z for each in cells.values() if each)
    assert_within(found.score, top, found.upper)
    if found.score > -math.inf:
        own = cells[tuple(found.assignment.tolist())].log_z
        assert_within(found.score, own, found.score_upper)
        assert not found.exact or top - own <= 1e-9 * max(1, min(abs(own), 1e7))
    return found.exact


def ranked(model, truth, over=None, **limits):
    scores = dict(zip(map(tuple, truth.states.tolist()), truth.scores, strict=True))
    if over is not None:
        cells = {tuple(row[variable] for variable in over) for row in scores}
        scores = {cell: truth.given(dict(zip(over, cell, strict=True))).log_z for cell in cells}
    found, top = cz.ranked(model, 3, over=over, **limits), sorted(scores.values(), reverse=True)[:3]
    assert len({tuple(each.assignment) for each in found}) == len(found)
    for each, best in zip(found, top, strict=False):
        assert_bounded(each.score, each.score, best, each.upper, each.exact)
        assert_within(each.score, scores[tuple(each.assignment.tolist())], each.score_upper)
    return "missing" if len(found) < len(top) else all(each.exact for each in found)


def cases(model, truth, **limits):
    rows = truth.states[[truth.distances.argmin(), 0, -1, -1, 0]].astype(float)
    rows[:, 2] = rows[2, 3:] = rows[3, 1:] = rows[4, :2] = np.nan
    data = 2 * rows - 1 if isinstance(model, cz.IsingModel) else rows
    found = cz.compile(model, **limits).cases(data, targets=[2, 0], time_limit=limits["time_limit"])
    for at, row in enumerate(rows):
        own = truth.given({place: int(state) for place, state in enumerate(row) if not math.isnan(state)})
        assert_bounded(found.log_z[at], found.lower[at], own.log_z, found.upper[at], found.exact[at])
        for target in () if np.isnan(found.marginal(2)[at]).any() else (2, 0):
            assert_table(found.marginal(target)[at], None, own.joint([target]), found.exact[at])
    return "missing" if np.isnan([found.log_z, found.marginal(0)[:, 0]]).any() else found.exact.all()


def sweep(model, truth, **limits):
    curve, size = cz.sweep(model, [-1, 0, 0.5, 1], **limits), truth.sizes[0]
    for at, beta in enumerate(curve.betas.tolist()):
        own, is_exact = truth.scaled(beta), curve.exact[at]
        likeliest = truth.scores[own.distances.argmin()]
        rises = np.array([float(score - likeliest) for score in truth.scores])
        energy = -likeliest - Fraction(own.probabilities @ rises)
        entropy = float(own.log_z - own.best) + own.probabilities @ own.distances
        error = curve.standard_error[at]
        assert_bounded(curve.log_z[at], curve.lower[at], own.log_z, curve.upper[at], is_exact or error == 0)
        low, high = curve.energy_bounds[at]
        spread = Fraction(own.probabilities @ np.abs(rises)) + abs(energy)  # what a mean is rounded against
        assert_bounded(curve.energy[at], low, energy, high, is_exact or curve.energy_error[at] == 0, spread)
        low, high = curve.entropy_bounds[at]
        assert_bounded(curve.entropy[at], low, entropy, high, False)
        shares = np.max([(truth.states == state).mean(axis=1) for state in range(size)], axis=0)
        order = (size * shares - 1) / max(size - 1, 1)
        moments = {
            "entropy": entropy,
            "specific_heat": beta**2 * own.probabilities @ (rises - own.probabilities @ rises) ** 2,
            "magnetisation": own.probabilities @ order,
            "susceptibility": beta * len(truth.sizes) * np.cov(order, aweights=own.probabilities, ddof=0),
        }
        assert not is_exact or curve.entropy_error[at] == 0
        for name, value in moments.items():
            if getattr(curve, name) is not None and getattr(curve, f"{name}_error")[at] == 0:
                assert getattr(curve, name)[at] == pytest.approx(value, rel=1e-5, abs=1e-6), name
    fields = json.loads(json.dumps(curve.to_dict(), allow_nan=False))
    assert "nan" not in str(curve)
    if any(None in (fields[name] or ()) for name in ("log_z", "energy", *moments)):
        return "missing"
    return curve.exact.all()


def likelihood(model, truth, **limits):
    rows = truth.states[[truth.distances.argmin(), 0, -1, truth.distances.argmin()]].astype(float)
    rows[2, 2:] = rows[3, 1:] = np.nan
    if isinstance(model, cz.IsingModel):
        found = cz.log_likelihood(model, 2 * rows - 1, **limits)
    else:
        found = cz.log_likelihood(model, rows, **limits)
    known = [{at: int(state) for at, state in enumerate(row) if not math.isnan(state)} for row in rows]
    logs = [truth.given(evidence).log_z - truth.log_z for evidence in known]
    for estimate, (low, high), log in zip(found.rows, found.row_bounds, logs, strict=True):
        assert_bounded(estimate, low, log, high, found.exact)
    assert_bounded(found.mean, found.lower, sum(logs) / len(logs), found.upper, found.exact)
    check_result(found.normaliser, model, truth)
    assert "nan" not in str(found)
    return "missing" if np.isnan(found.rows).any() else found.exact


def cycle_bound(model, truth, **limits):
    result = cz.theory.cycle_bound(model, time_limit=limits["time_limit"], max_iterations=10)
    assert_bounded(math.nan, result.lower, truth.log_z, result.upper, False)
    return result.exact


sweeping = partial(method, max_iterations=10)
QUERIES = {
    "solve": method(cz.solve),
    "solve, for log Z alone": method(cz.solve, marginals=False),
    "solve, with all bounds": method(cz.solve, marginal_bounds=True, factor_marginals=True, risk=1e-9),
    "exact": method(cz.exact, marginal_bounds=True, factor_marginals=True),
    "bethe": sweeping(cz.bethe, "max_width"),
    "trw": sweeping(cz.trw, "max_width"),
    "mean_field": sweeping(cz.mean_field, "max_width"),
    "peel": sweeping(cz.peel),
    "mini_bucket": sweeping(cz.mini_bucket),
    "clamp_and_sum, by bethe": method(
        partial(cz.clamp_and_sum, method=cz.bethe), "max_width", count=2, max_iterations=5
    ),
    "clamp_and_sum, exactly": method(
        partial(cz.clamp_and_sum, method=cz.exact), "max_width", variables=[0, 2]
    ),
    "compile, solve": compiled,
    "compile, joint": joint,
    "compile, cases": cases,
    "compile, batch": batch,
    "compile, decode": decode,
    "sample": sample,
    "expectation": expectation,
    "most_probable": best,
    "most_probable, over some": marginal_map,
    "ranked": ranked,
    "ranked, over some": partial(ranked, over=[2, 0]),
    "sweep": sweep,
    "log_likelihood": likelihood,
    "theory, cycle_bound": cycle_bound,
}
#: These need not be exact on most models, however long they run.
APPROXIMATE = {
    "bethe",
    "trw",
    "mean_field",
    "clamp_and_sum, by bethe",
    "clamp_and_sum, exactly",
    "theory, cycle_bound",
}


class Mishap:
    """Stands before the `clock` fixture. At a set moment the time runs out, or Ctrl-C is pressed."""

    def __init__(self, read):
        self._read, self._jump = read, 0.0
        self.plan(None, math.inf)

    def plan(self, kind, seconds):
        self._kind, self._moment, self.has_pressed = kind, self._read() + seconds, False

    def __call__(self):
        if (now := self._read()) >= self._moment and threading.current_thread() is threading.main_thread():
            self._moment, self.has_pressed = math.inf, self._kind == "ctrl-c"
            self._jump += 1000 * (self._kind == "late")
            if self.has_pressed:
                signal.raise_signal(signal.SIGINT)
        return now + self._jump


def outcome_of(query, seed, mishap, **limits):
    """True if the answer is exact, and False or a word if not. The query checks it against the truth."""
    model, truth = extreme_case(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", IncompleteWarning)
        try:
            outcome = query(model, truth, threads=1, **limits)
        except KeyboardInterrupt:
            assert mishap.has_pressed
            return "stopped"
        except cz.LimitError:
            return "refused"
    kinds = {each.category for each in caught}
    assert (InterruptWarning in kinds) == mishap.has_pressed
    assert outcome != "missing" or IncompleteWarning in kinds
    return outcome


@pytest.mark.parametrize("name", QUERIES)
def test_what_is_exact_is_right_and_the_rest_is_bounded_or_missing(name, clock, monkeypatch):
    mishap, whole = Mishap(jit._read_clock), Counter()
    monkeypatch.setattr(jit, "_read_clock", mishap)
    for seed in SEEDS:
        generator, model = np.random.default_rng(seed), extreme_case(seed)[0]
        if name == "trw" and isinstance(model, cz.FactorGraph):
            continue
        monkeypatch.setattr("clampz.simplify.shared.MANY_ENTRIES", 0 if seed % 4 == 3 else math.inf)
        monkeypatch.setattr("clampz.queries.small_models._MOST_CELLS", 0 if seed % 5 == 4 else 1 << 20)
        ample, narrow = {"time_limit": 1}, {"max_width": int(generator.integers(1, 4)), "time_limit": 0.1}
        for limits in ample, narrow:
            seconds = math.inf  # of the run with no mishap, which comes first
            for kind in None, "late", "ctrl-c":
                monkeypatch.setattr("clampz.core.budget._last_interrupted", -math.inf)
                began = mishap()
                mishap.plan(kind, generator.uniform(0.01, 1) * seconds)
                try:
                    outcome = outcome_of(QUERIES[name], seed, mishap, **limits)
                except BaseException as error:
                    error.add_note(f"seed {seed}, {limits}, {kind}")
                    raise
                mishap.plan(None, math.inf)
                seconds = seconds if kind else mishap() - began
                whole[outcome] += kind is None and limits is ample
    assert whole["refused"] <= 0.1 * len(SEEDS)
    assert name in APPROXIMATE or whole[True] >= 0.4 * len(SEEDS), whole


def test_no_query_is_left_out():
    calls = {name for name in cz.__all__ if name.islower() and callable(getattr(cz, name))}
    assert calls - NOT_QUERIES == {name.partition(",")[0] for name in QUERIES} - {"theory"}
