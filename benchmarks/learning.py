"""Measure `fit` beside scikit-learn's logistic regressions, one for each column, and print Markdown tables.

    python benchmarks/learning.py [CORPUS] [--tiny]

The corpus holds data/bfi.csv and data/PF00014.fasta.gz; without it, only drawn data is fitted. Both sides are
scored by the mean log-probability of each held-out cell given the rest of its row. Times leave out compiling.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from queries import header, row
from scipy.sparse import csr_array
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

import clampz as cz
from clampz.core import jit
from clampz.queries.rows import model_rows

jit.may_interpret = False  # so that the call before a timed one loads the kernels

PEER_COLUMNS = 6  # the peer's time for all the columns is scaled up from this many


def recovery(side, count):
    generator, edges = np.random.default_rng(0), cz.lattice((side, side))
    spins = cz.IsingModel(
        generator.uniform(-0.3, 0.3, side**2), edges, generator.uniform(-0.5, 0.5, len(edges))
    )
    potts = cz.PairwiseModel.potts(generator.normal(0, 0.3, (side**2, 4)), edges, 0.8)
    true = set(map(frozenset, edges.tolist()))
    header(
        f"{side}x{side} grid, {len(true)} edges", "Rows", "Estimator", "True edges found", "False", "Seconds"
    )
    for name, model, rows, l1 in (
        ("Ising, l1 auto", spins, count, "auto"),
        ("Potts, the strongest edges", potts, count // 10, None),
        ("Potts, l1 auto", potts, count // 10, "auto"),
    ):
        fit = cz.fit(cz.sample(model, rows), l1=l1)
        kept = fit.model.edges if l1 else fit.model.edges[np.argsort(-fit.strengths)[: len(true)]]
        found = set(map(frozenset, kept.tolist()))
        row(name, rows, fit.estimator, len(found & true), len(found - true), f"{fit.seconds:.2f}")


def our_score(model, rows, columns):
    count, size = model.unaries.shape
    tables, (first, second) = np.zeros((count, count, size, size)), model.edges.T
    tables[first, second], tables[second, first] = model.table, model.table.swapaxes(1, 2)
    scores = (model.unaries[at] + tables[np.arange(count), at, rows].sum(axis=1) for at in columns)
    return np.mean(
        [
            log_softmax(each, axis=1)[np.arange(len(rows)), rows[:, at]]
            for each, at in zip(scores, columns, strict=True)
        ]
    )


def peer_score(train, test, size, columns, l2):
    def indicators(rows, without):
        places = np.delete(rows, without, axis=1) + size * np.arange(rows.shape[1] - 1)
        return csr_array(
            (
                np.ones(places.size),
                (np.indices(places.shape)[0].ravel().astype(np.int32), places.ravel().astype(np.int32)),
            ),
            shape=(len(rows), size * places.shape[1]),
        )

    logs = []
    for at in columns:
        # One nearly weightless row for each state, so that none is impossible.
        rows = np.vstack([train, np.arange(size)[:, None].repeat(train.shape[1], axis=1)])
        weights = np.repeat([1, 0.1], [len(train), size])
        regression = LogisticRegression(C=2 / l2, max_iter=1000).fit(
            indicators(rows, at), rows[:, at], weights
        )
        logs.append(regression.predict_log_proba(indicators(test, at))[np.arange(len(test)), test[:, at]])
    return np.mean(logs)


def compare(name, data):
    began = time.perf_counter()
    whole = cz.fit(data)
    row(name, "clampz, all rows, with reading", f"{time.perf_counter() - began:.1f}", whole.stop_reason)
    rows, size = model_rows(data, whole.model), whole.model.unaries.shape[1]
    rows = np.random.default_rng(0).permutation(rows[(rows >= 0).all(axis=1)])
    test, train = np.split(rows, [len(rows) // 5])
    columns = np.linspace(0, rows.shape[1] - 1, PEER_COLUMNS).astype(int)
    fit = cz.fit(
        np.vstack([train, np.arange(size)[:, None].repeat(rows.shape[1], axis=1)]),
        estimator="pseudo-likelihood",
    )
    row(name, "clampz, four fifths", f"{fit.seconds:.1f}", f"{our_score(fit.model, test, columns):.4f}")
    began = time.perf_counter()
    score = peer_score(train, test, size, columns, fit.l2)
    seconds = (time.perf_counter() - began) * rows.shape[1] / len(columns)
    row(
        name,
        f"scikit-learn, four fifths, scaled from {len(columns)} columns",
        f"{seconds:.1f}",
        f"{score:.4f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", nargs="?", type=Path)
    parser.add_argument("--tiny", action="store_true", help="small drawn data only")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*(rare value|more like that)")  # rare residues, once they are numbers
    cz.fit(np.random.default_rng(0).integers(3, size=(100, 3)))
    recovery(*((3, 5000) if options.tiny else (6, 50_000)))
    header("Data", "Fitted by", "Seconds", "Held-out log-probability a cell")
    chain = cz.PairwiseModel.potts(np.zeros((12, 4)), cz.lattice((12,)), 1.0)
    compare("Potts chain", cz.sample(chain, 1000).states)
    if options.corpus and not options.tiny:
        for name in ("bfi.csv", "PF00014.fasta.gz"):
            compare(name, options.corpus / "data" / name)


if __name__ == "__main__":
    main()
