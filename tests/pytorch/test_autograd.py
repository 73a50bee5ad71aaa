"""These need PyTorch, so `make test-torch` runs them and `make test` does not."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import clampz as cz

EDGES = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)]
PAIRWISE = cz.PairwiseModel(np.zeros((4, 3)), EDGES, np.zeros((3, 3)))


def tensors(*shapes, dtype=torch.float64):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (PAIRWISE, {"unaries": (5, 4, 3), "table": (3, 3)}),
        (PAIRWISE.clamp({1: 2}), {"unaries": (1, 4, 3), "table": (5, 3, 3), "weights": (5,)}),
        (cz.IsingModel(np.zeros(4), EDGES, np.zeros(5)), {"fields": (4,), "couplings": (6, 5)}),
    ],
)
def test_gradcheck(model, shapes):
    log_z = cz.compile(model).torch_log_z
    assert torch.autograd.gradcheck(
        lambda *values: log_z(**dict(zip(shapes, values, strict=True))), tensors(*shapes.values())
    )


def test_gradcheck_on_factors():
    model = cz.FactorGraph([2, 3, 2], [((2, 0, 1), np.zeros((2, 2, 3))), ((1,), np.zeros(3)), ((), 0.0)])
    log_z = cz.compile(model).torch_log_z
    assert torch.autograd.gradcheck(lambda *tables: log_z(factors=tables), tensors((4, 2, 2, 3), (3,), ()))


def test_single_precision_equals_autograd_through_enumeration():
    unaries, table = tensors((6, 4, 3), (3, 3), dtype=torch.float32)
    states = torch.tensor(list(itertools.product(range(3), repeat=4)))
    scores = unaries[:, range(4), states].sum(-1) + sum(table[states[:, i], states[:, j]] for i, j in EDGES)
    ours = cz.compile(PAIRWISE).torch_log_z(weights=np.ones(5), unaries=unaries, table=table)
    outcomes = [
        (each, torch.autograd.grad(each.square().sum(), [unaries, table]))
        for each in (ours, scores.logsumexp(1))
    ]
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-4)


def test_nothing_is_tracked_without_gradients():
    with torch.no_grad():
        assert not cz.compile(PAIRWISE).torch_log_z(unaries=tensors((4, 3))[0]).requires_grad


def test_second_derivatives_are_refused():
    (unaries,) = tensors((4, 3))
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(
            cz.compile(PAIRWISE).torch_log_z(unaries=unaries).sum(), unaries, create_graph=True
        )


def test_the_example_learns_to_use_its_edges():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "random_field.py"))
    alone, together = example["main"](steps=60)
    assert together > alone + 0.05


@pytest.mark.parametrize("edges", [EDGES[:3], EDGES])
def test_gradcheck_under_a_mask_and_decoding_of_tensors(edges):
    network = cz.compile(cz.PairwiseModel(np.zeros((4, 3)), edges, np.zeros((3, 3))))
    mask, (unaries, table) = torch.arange(4) < torch.arange(5)[:, None], tensors((5, 4, 3), (3, 3))
    assert torch.autograd.gradcheck(
        lambda a, b: network.torch_log_z(unaries=a, table=b, mask=mask), (unaries, table)
    )
    best = network.decode(unaries=unaries, table=table, mask=mask)
    assert best.assignments[1].tolist() == [unaries[1, 0].argmax(), -1, -1, -1]


def test_the_tagger_learns_its_transitions():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tagger.py"))
    alone, together = example["main"](steps=60)
    assert together > alone + 0.1


def test_tensors_inside_lists_keep_their_gradients():
    spins, pairs = cz.compile(cz.IsingModel(np.zeros(4), EDGES, np.ones(5))), cz.compile(PAIRWISE)
    graph = cz.compile(cz.FactorGraph([2, 2], [((0,), np.zeros(2)), ((1,), np.zeros(2))]))
    for function in (
        lambda a, b: spins.torch_log_z(fields=[a, a, 0.5, b[0]]),
        lambda a, b: spins.torch_log_z(fields=[(a, 0, 0, 0), b]),
        lambda a, b: pairs.torch_log_z(table=[[a, 0, 0], b[:3], [0, 0, a]]),
        lambda a, b: graph.torch_log_z(factors=[[a, 0], b[:2]]),
        lambda a, b: graph.torch_log_z(factors=a * b.reshape(2, 2)),
    ):
        assert torch.autograd.gradcheck(function, tensors((), (4,)))
