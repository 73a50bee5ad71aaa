"""A table of cases with blanks: `network.cases` beside a loop over pyAgrum, and `log_likelihood`.

    python benchmarks/cases.py andes.bif.gz barley.bif.gz --rows 1000 --peer-seconds 20

The rows are drawn from the network, and each cell is then blanked with the given probability. Both sides give
every posterior and the probability of the evidence. Ours is timed from the model and the frame, with its
ordering. The peer's loop stops after `--peer-seconds`, and its time is scaled up to all the rows.
"""

import argparse
import gzip
import importlib.util
import math
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import clampz as cz
from clampz.core import jit


def blanked_rows(model, count, blank):
    states, generator = cz.sample(model, count).states, np.random.default_rng(0)
    columns = {
        label: np.where(generator.random(count) < blank, None, np.array(names, object)[column])
        for label, names, column in zip(model.labels, model.state_names, states.T, strict=True)
    }
    return pd.DataFrame(columns)


def peer(path, frame, cases, seconds, clock):
    """Its seconds for all the rows, the rows that it did, and its largest difference from ours."""
    import pyagrum

    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "network.bif")
        plain.write_bytes((gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()))
        network = pyagrum.loadBN(str(plain))
    engine, spent, difference, done = pyagrum.LazyPropagation(network), 0.0, 0.0, 0
    for done, row in enumerate(frame.to_dict("records"), 1):
        evidence = {label: state for label, state in row.items() if isinstance(state, str)}
        began = clock()
        engine.setEvidence(evidence)
        engine.makeInference()
        posteriors = {label: engine.posterior(label).toarray() for label in cases.labels}
        probability = engine.evidenceProbability()
        spent += clock() - began
        errors = [np.abs(each - cases.marginal(label)[done - 1]).max() for label, each in posteriors.items()]
        if probability > 0:  # or else it has underflowed
            errors.append(abs(math.log(probability) - cases.log_z[done - 1]) / max(1, -math.log(probability)))
        difference = max(difference, *errors)
        if spent > seconds:
            break
    return spent * len(frame) / done, done, difference


def tiny_network():
    step = np.log([[0.9, 0.1], [0.2, 0.8]])
    return cz.FactorGraph([2] * 5, [([0], step[0]), *(([at, at + 1], step) for at in range(4))])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("networks", nargs="*", type=Path, help="BIF files")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--likelihood-rows", type=int, default=5000)
    parser.add_argument("--blanks", type=float, nargs="+", default=[0.2, 0.5, 0.8])
    parser.add_argument("--peer-seconds", type=float, default=10)
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a busy machine")
    parser.add_argument("--tiny", action="store_true")
    options = parser.parse_args()
    if not options.tiny and not options.networks:
        parser.error("name a network")
    clock = time.process_time if options.cpu else time.perf_counter
    has_peer = not options.tiny and options.peer_seconds and importlib.util.find_spec("pyagrum")
    for path in [None] if options.tiny else options.networks:
        model = tiny_network() if path is None else cz.read(path)
        for blank in options.blanks:
            frame = blanked_rows(model, 20 if options.tiny else options.rows, blank)
            cz.compile(model).cases(frame[:40])  # which loads the kernels
            began = clock()
            cases = cz.compile(model).cases(frame)
            ours = clock() - began
            line = f"{path.name if path else 'chain':18} {blank:4.0%} blank  cases {ours:7.2f} s"
            if has_peer:
                theirs, done, difference = peer(path, frame, cases, options.peer_seconds, clock)
                line += f"  pyAgrum {theirs:7.1f} s (from {done} rows)  ratio {theirs / ours:5.1f}"
                line += f"  difference {difference:.1e}"
            if options.likelihood_rows:
                frame = blanked_rows(model, 20 if options.tiny else options.likelihood_rows, blank)
                began = clock()
                scored = cz.log_likelihood(model, frame, time_limit=None)
                line += f"  log_likelihood of {len(scored.rows)} rows {clock() - began:6.2f} s"
            print(line, flush=True)


if __name__ == "__main__":
    jit.may_interpret = False  # so that the call before the timed one loads the kernels
    main()
