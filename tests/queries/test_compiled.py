"""A compiled model against enumeration: targets, joints, every kind of evidence, and dropped tables."""

import doctest
import json
import math
import pickle
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising, random_network
from scipy.special import logsumexp

import clampz as cz
from clampz.cli.main import main
from clampz.errors import IncompleteWarning

MODELS = [random_factor_graph, random_network, lambda seed: random_ising(seed, count=1 + seed % 7)]


def random_query(model, generator):
    """Evidence of every kind by name, the same as a log-weight for each assignment, and some targets."""
    truth, evidence, likelihoods = enumerate_model(model), {}, {}
    scores = truth.scores.copy()
    for variable, names in enumerate(model.state_names):
        states, kind = truth.states[:, variable], generator.integers(8)
        if kind < 2:
            left = generator.permutation(len(names))[: 1 + kind]
            evidence[variable] = {names[state] for state in left} if kind else names[left[0]]
            scores[~np.isin(states, left)] = -np.inf
        if generator.random() < 0.15:
            likelihoods[variable] = generator.choice([0, 0.2, 1, 7], len(names))
            with np.errstate(divide="ignore"):
                scores += np.log(likelihoods[variable])[states]
    targets = generator.permutation(len(model.labels))[: generator.integers(1, 4)].tolist()
    table = np.zeros(model.cardinalities[targets])
    if scores.max() == -np.inf:
        return evidence, likelihoods, targets, -np.inf, None
    np.add.at(table, tuple(truth.states[:, targets].T), np.exp(scores - scores.max()))
    return evidence, likelihoods, targets, logsumexp(scores), table / table.sum()


def assert_within(bounds, truth):
    assert (bounds[..., 0] <= truth + 1e-9).all()
    assert (truth <= bounds[..., 1] + 1e-9).all()


def check(network, generator, must_be_exact, **limits):
    evidence, likelihoods, targets, log_z, table = random_query(network.model, generator)
    given = {"likelihoods": likelihoods, **limits}
    result = network.solve(evidence, targets=targets, marginal_bounds=True, **given)
    joint, alone = network.joint(targets, evidence, **given), network.solve(evidence, targets=[], **given)
    for each in (result, alone, joint.normaliser):
        assert_brackets(each, log_z)
        assert each.exact or not must_be_exact
    assert alone.marginals is None
    json.dumps(joint.to_dict(), allow_nan=False)
    if table is None:
        assert joint.table is None or not must_be_exact
        return result
    assert list(result.labels) == list(joint.labels) == targets
    assert_within(joint.bounds, table)
    if joint.exact:
        np.testing.assert_allclose(joint.table, table, atol=1e-9)
    for axis, size in enumerate(table.shape):
        marginal = np.einsum(table, range(table.ndim), [axis])
        assert_within(result.marginal_bounds[axis, :size], marginal)
        if result.exact:
            np.testing.assert_allclose(result.marginals[axis, :size], marginal, atol=1e-9)
    return result


@pytest.mark.parametrize("make", MODELS)
def test_queries_equal_enumeration(make):
    for seed in range(30):
        network, generator = cz.compile(make(seed)), np.random.default_rng(seed)
        for _ in range(3):
            check(network, generator, True)
        whole, truth = network.solve(), enumerate_model(network.model)
        assert_brackets(whole, truth.log_z)
        if truth.marginals is not None:
            np.testing.assert_allclose(whole.marginals, truth.marginals, atol=1e-9)


def test_bounds_hold_with_no_room_and_no_time():
    edges = cz.lattice((3, 4))
    generator = np.random.default_rng(0)
    model = cz.IsingModel(generator.normal(size=12), edges, generator.normal(size=len(edges)))
    network = cz.compile(model, max_width=1, time_limit=0)
    assert not all(check(network, generator, False).exact for _ in range(8))
    likely = network.solve(targets=[7, 2], marginal_bounds=True, risk=1e-9)
    assert likely.risk == 1e-9
    assert_within(likely.likely_marginal_bounds, enumerate_model(model).marginals[[7, 2]])


@pytest.mark.parametrize("offset", [0, 1e17])
def test_a_joint_that_is_too_wide_is_solved_cell_by_cell(offset):
    model = cz.IsingModel(np.linspace(-1, 1, 6), [(0, leaf) for leaf in range(1, 6)], np.linspace(0.2, 1, 5))
    shifted = cz.IsingModel(model.fields, model.edges, model.couplings, offset=offset)
    joint = cz.compile(shifted).joint([1, 2, 3], max_width=1, gap=1)
    truth = enumerate_model(model)
    table = np.exp(truth.scores - truth.log_z).reshape([2] * 6).sum(axis=(0, 4, 5))
    assert_within(joint.bounds, table)
    assert offset or np.allclose(joint.table, table, atol=1e-6)


def leaky_network(miss):
    """A cause with a hundred effects, whose tables sum to 1 + miss where it is present."""
    effect = np.log([np.full(40, 1 / 40), np.full(40, (1 + miss) / 40)])
    factors = [((0,), np.log([0.5, 0.5]))] + [((0, child), effect) for child in range(1, 101)]
    weight = (1 + miss) ** 100
    return (
        cz.compile(cz.FactorGraph([2] + [40] * 100, factors)),
        math.log((1 + weight) / 2),
        weight / (1 + weight),
    )


@pytest.mark.parametrize(("miss", "is_exact"), [(0, True), (5e-7, False), (-5e-7, False), (1e-3, True)])
def test_tables_that_miss_their_constant_widen_the_bounds(miss, is_exact):
    network, log_z, chance = leaky_network(miss)
    result = network.solve(targets=[0], marginal_bounds=True)
    assert result.exact == is_exact
    assert result.gap < 1e-4
    assert_brackets(result, log_z)
    assert_within(result.marginal_bounds[0, 1], chance)
    assert_within(network.joint([0]).bounds[1], chance)
    assert network.solve(targets=[0], gap=0).marginals[0, 1] == pytest.approx(chance, abs=1e-10)


def test_what_cannot_affect_the_target_is_dropped():
    """Every pair of 70 causes has an effect, so the whole network is far too wide."""
    pairs = [(first, second) for first in range(70) for second in range(first)]
    effect = np.log([[[0.9, 0.1], [0.4, 0.6]], [[0.4, 0.6], [0.2, 0.8]]])
    factors = [((cause,), np.log([0.7, 0.3])) for cause in range(70)]
    factors += [((*pair, child), effect) for child, pair in enumerate(pairs, 70)]
    result = cz.compile(cz.FactorGraph([2] * len(factors), factors), time_limit=0).solve({70: 1}, targets=[0])
    present, absent = 0.3 * (0.7 * 0.6 + 0.3 * 0.8), 0.7 * (0.7 * 0.1 + 0.3 * 0.6)
    assert result.exact
    assert result.log_z == pytest.approx(math.log(present + absent))
    assert result.marginal(0)[1] == pytest.approx(present / (present + absent))


def test_threads_and_copies_give_the_same_answers():
    model = random_network(3, count=12, zeros=0)
    queries = [({variable: 0}, [(variable + step) % 12]) for variable in range(12) for step in range(12)] * 3
    shared, copy = cz.compile(model), pickle.loads(pickle.dumps(cz.compile(model)))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda query: shared.solve(query[0], targets=query[1]), queries))
    for (evidence, targets), result in zip(queries, results, strict=True):
        np.testing.assert_allclose(
            result.marginals, copy.solve(evidence, targets=targets).marginals, atol=1e-12
        )


@pytest.fixture(scope="module")
def weather():
    factors = [((0,), np.log([0.5, 0.3, 0.2])), ((0, 1), np.log([[0.9, 0.1], [0.6, 0.4], [0.1, 0.9]]))]
    names = [["sun", "cloud", "rain"], ["dry", "wet"]]
    return cz.compile(cz.FactorGraph([3, 2], factors, labels=["sky", "grass"], state_names=names))


def test_answers_are_named(weather):
    joint = weather.joint(
        ["grass", "sky"], {"sky": {"sun", "rain"}}, likelihoods={"grass": {"wet": 1, "dry": 0}}
    )
    assert joint.by_label()["wet", "rain"] == pytest.approx(0.18 / 0.23)
    assert joint.to_frame().columns.tolist() == ["grass", "sky", "probability", "low", "high"]
    assert "0.782609" in str(joint)
    assert weather.solve({"grass": "wet"}, targets="sky").marginal("sky")["rain"] == pytest.approx(
        0.18 / 0.35
    )
    assert weather.solve({"sky": []}).impossible


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": ["sea"]}, "no variable has the label 'sea'"),
        ({"targets": ["sky", "sky"]}, "'sky' twice"),
        ({"targets": [["sky"]]}, "no variable has the label"),
        ({"evidence": {"sky": "snow"}}, "no state 'snow'"),
        ({"evidence": {"sky": {"sun": 0.5}}}, "weights go in likelihoods"),
        ({"evidence": ["sky"]}, "must be a dict"),
        ({"likelihoods": {"sky": [1, 2]}}, "must be 3 numbers"),
        ({"likelihoods": {"sky": {"sun": 1}}}, "must be 3 numbers"),
        ({"likelihoods": {"grass": [-1, 2]}}, "not logs"),
        ({"likelihoods": {"grass": [math.nan, 2]}}, "finite"),
    ],
)
def test_bad_queries_are_named(weather, arguments, message):
    with pytest.raises(cz.InputError, match=message):
        weather.solve(**arguments)


def test_a_joint_has_a_limit_on_its_cells():
    with pytest.raises(cz.LimitError, match="cells"):
        cz.compile(cz.IsingModel(np.zeros(40), [], [])).joint(range(40))


def test_the_command_line(weather, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cz.write(weather.model, "weather.npz")

    def run(options, status=0):
        assert main(["solve", "weather.npz", *options.split()]) == status
        return capsys.readouterr()

    result = json.loads(run("--observe grass=wet --target sky --json --output sky.csv").out)
    assert result["labels"] == ["sky"]
    assert result["log_z"] == pytest.approx(math.log(0.35))
    assert len((tmp_path / "sky.csv").read_text().splitlines()) == 4
    joint = json.loads(run("--target grass,sky --joint --json --output joint.csv").out)
    assert joint["table"][1] == pytest.approx([0.05, 0.12, 0.18])
    assert (tmp_path / "joint.csv").read_text().startswith("grass,sky,probability,low,high\ndry,sun,0.4")
    assert "needs a --target" in run("--joint", 2).err
    assert "cannot be used with --method" in run("--target sky --method bethe", 2).err
    assert "lists every variable" in run("--target sky --output sky.MAR", 2).err
    assert "no variable has the label 'sea'" in run("--target sea", 2).err


def test_the_diagnosis_example():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "diagnosis.py"))
    model = example["build"]().observe(
        {"cough": "yes", "sneezing": "yes", "itchy eyes": "no", "aches": "yes"}
    )
    flu_and_fever = np.exp(enumerate_model(model).scores).reshape([2] * 8).sum(axis=(0, 2, 4, 5, 6, 7))
    weights = flu_and_fever @ [0.2, 0.9]
    assert example["main"]().marginal("flu")["yes"] == pytest.approx(weights[1] / weights.sum())


def test_a_long_clause_is_never_a_table(tmp_path):
    (tmp_path / "one.cnf").write_text(f"p cnf 40 1\n{' '.join(map(str, range(1, 41)))} 0\n")
    model = cz.read(tmp_path / "one.cnf")
    evidence = dict.fromkeys(model.labels[2:], model.state_names[0][0])
    network = cz.compile(model)
    assert network.solve(evidence).marginals[:3, 1] == pytest.approx([2 / 3, 2 / 3, 0])
    np.testing.assert_allclose(network.joint(model.labels[:2], evidence).table, [[0, 1 / 3], [1 / 3, 1 / 3]])
    best = cz.most_probable(model.observe(evidence), over=model.labels[:1])
    assert (best.assignment.tolist(), best.score) == ([1], pytest.approx(math.log(2)))


def test_shared_tables_are_answered_without_a_table_for_each_edge():
    chain = cz.PairwiseModel.potts(np.zeros((301, 100)), cz.lattice((301,)), 1)
    weights = np.arange(1.0, 101)
    result = cz.compile(chain, memory="30MB").solve({1: 7}, likelihoods={0: weights}, targets=[0])
    weights[7] *= np.e
    assert result.marginals[0] == pytest.approx(weights / weights.sum())
    assert result.log_z == pytest.approx(np.log(weights.sum()) + 299 * np.log(99 + np.e))
    assert "tables" not in vars(chain)


def test_the_examples_of_the_methods_run(weather):
    failed, attempted = doctest.testmod(sys.modules[type(weather).__module__])
    assert attempted > 6
    assert not failed


@pytest.mark.parametrize("seconds", [0, 0.1, 0.3])
def test_a_joint_that_is_cut_short_sums_to_one_and_says_so(seconds, clock):
    unaries = np.random.default_rng(0).normal(size=(36, 3))
    colouring = cz.PairwiseModel(unaries, cz.lattice((6, 6)), np.where(np.eye(3), -np.inf, 0))
    with pytest.warns(IncompleteWarning, match="of the joint's 729 cells"):
        joint = cz.compile(colouring, max_width=2, time_limit=seconds, threads=1).joint(range(6))
    assert joint.table.sum() == pytest.approx(1)
    for table in joint.table, cz.compile(colouring).joint(range(6)).table:
        assert ((joint.bounds[..., 0] <= table + 1e-12) & (table <= joint.bounds[..., 1] + 1e-12)).all()


def test_a_posterior_from_rounded_tables_says_how_right_it_is():
    rounded = np.log(np.round(np.random.default_rng(0).dirichlet([1] * 9, (60, 9)), 7))
    chain = cz.FactorGraph([9] * 61, [((at, at + 1), table) for at, table in enumerate(rounded)])
    result = cz.compile(chain).solve({0: 1}, targets=[1])
    stated = re.search(r"right to within (\S+); the marginals are right to within (\S+)\)", str(result))
    truth = cz.exact(chain.clamp({0: 1}))
    assert not result.exact
    assert abs(result.log_z - truth.log_z) <= float(stated[1]) < 1e-4
    assert np.abs(result.marginals[0] - truth.marginals[1]).max() <= float(stated[2]) < 1e-4


@pytest.mark.parametrize("memory", ["1GB", "10kB"])
def test_a_model_too_large_to_copy_goes_to_the_engines_whole(memory, monkeypatch):
    """With the second limit it is not even ordered first."""
    monkeypatch.setattr("clampz.queries.compiled.parts.can_copy_tables", lambda *_: False)
    generator, edges = np.random.default_rng(0), cz.lattice((3, 3))
    model = cz.IsingModel(generator.normal(size=9), edges, generator.normal(size=12), offset=2)
    network = cz.compile(model, memory=memory)
    assert (network._parts.plan is None) == (memory == "10kB")
    for weights in ([0.2, 0.9], [0.0, 0.5]):
        with np.errstate(divide="ignore"):
            weighted = cz.FactorGraph([2] * 9, [*model.factors, ([4], np.log(weights))])
        truth = enumerate_model(weighted.clamp({0: 1}))
        given = {"evidence": {0: 1}, "likelihoods": {4: weights}, "memory": "1GB"}
        result, joint = network.solve(targets=[7, 2], **given), network.joint([7, 2], **given)
        assert result.log_z == pytest.approx(truth.log_z)
        np.testing.assert_allclose(result.marginals, truth.marginals[[7, 2]])
        np.testing.assert_allclose(joint.table.sum(axis=1), truth.marginals[7])
