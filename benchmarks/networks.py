"""Measure `compile` beside pyAgrum and batched NumPy, count the proofs of marginal MAP, and print Markdown.

    python benchmarks/networks.py CORPUS [queries] [batches] [marginal-map] [--seconds 10] [--jobs N]
    python benchmarks/networks.py --tiny

The corpus holds bayes/, binary/ and general/. `queries` needs pyAgrum. Times leave out compiling kernels.
"""

import argparse
import gzip
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from queries import header, row

import clampz as cz
from clampz.core import jit

jit.may_interpret = False  # so that the call before a timed one loads the kernels

PEER_SECONDS = 30
NETWORKS = [
    "alarm.bif",
    "alarm.bifxml",
    "alarm.net",
    "alarm.xdsl",
    "pigs.bif.gz",
    "munin.bif.gz",
    "link.bif.gz",
]


def timed(work, *arguments, **options):
    began = time.perf_counter()
    outcome = work(*arguments, **options)
    return outcome, 1e3 * (time.perf_counter() - began)


def network_files(options, folder):
    """Plain files, which both libraries read."""
    if options.tiny:
        import pyagrum as gum

        gum.initRandom(1)
        gum.saveBN(gum.randomBN(n=12), str(folder / "random.xdsl"))
        yield folder / "random.xdsl"
    for name in () if options.tiny else NETWORKS:
        path = plain = options.corpus / "bayes" / name
        if path.suffix == ".gz":
            (plain := folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        yield plain


def peer_answers(path, cases, labels):
    """On one thread, as ours are. With no targets of its own, the engine prepares every marginal."""
    import pyagrum as gum

    def ask(evidence, targets):
        engine.setEvidence(evidence)
        if targets:
            engine.setTargets(set(targets))
        engine.makeInference()
        return [engine.posterior(label).tolist() for label in targets or labels]

    gum.setNumberOfThreads(1)
    engine = gum.LazyPropagation(network := gum.loadBN(str(path)))
    assert network.size() == len(labels)
    return [timed(ask, *case) for case in cases]


def random_cases(model, count, has_target):
    """Each observes five other variables, so no plan of an earlier query serves it."""
    generator, labels = np.random.default_rng(count), model.labels
    for states in cz.sample(model, count).states:
        target, *observed = generator.permutation(len(labels))[:6]
        evidence = {labels[each]: str(model.state_names[each][states[each]]) for each in observed}
        yield evidence, [labels[target]] if has_target else None


def queries(options):
    if find_spec("pyagrum") is None:
        print("The queries are left out, since pyAgrum is not installed.")
        return
    header("Network", "Compile, ms", "Query", "clampz, ms", "pyAgrum, ms", "Ratio", "Largest difference")
    with tempfile.TemporaryDirectory() as folder:
        for path in network_files(options, Path(folder)):
            cz.compile(model := cz.read(path)).solve()
            network, setup = timed(cz.compile, model, threads=1)
            for kind, count in (("one target", 51), ("all marginals", 3 if len(model.labels) > 100 else 21)):
                cases = list(random_cases(model, count, kind == "one target"))
                ours = [timed(network.solve, evidence, targets=targets) for evidence, targets in cases]
                own = np.median([spent for _, spent in ours])
                cells = path.name, f"{setup:.0f}", kind, f"{own:.3f}"
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    try:
                        theirs = pool.apply_async(peer_answers, (path, cases, model.labels)).get(PEER_SECONDS)
                    except multiprocessing.TimeoutError:
                        row(*cells, f"{count} queries unfinished in {PEER_SECONDS} s", "", "")
                        continue
                difference = max(
                    np.abs(first[: len(second)] - second).max()
                    for (result, _), (rows, _) in zip(ours, theirs, strict=True)
                    for first, second in zip(result.marginals, rows, strict=True)
                )
                other = np.median([spent for _, spent in theirs])
                row(*cells, f"{other:.3f}", f"{other / own:.1f}", f"{difference:.1e}")


def forward_backward(unaries, table):
    """log Z, the marginals and the summed pair marginals of chains, by scaled matrix products."""
    weights, steps = np.exp(unaries.transpose(1, 0, 2)), np.exp(table)
    forward, backward, scales = np.empty_like(weights), np.ones_like(weights), np.empty(weights.shape[:2])
    for at in range(len(weights)):
        message = (forward[at - 1] @ steps) * weights[at] if at else weights[0]
        scales[at] = message.sum(axis=1)
        forward[at] = message / scales[at, :, None]
    weights /= scales[..., None]
    for at in range(len(weights) - 1, 0, -1):
        weights[at] *= backward[at]
        backward[at - 1] = weights[at] @ steps.T
    pairs = forward[:-1].transpose(1, 2, 0) @ weights[1:].transpose(1, 0, 2) * steps
    return np.log(scales).sum(axis=0), (forward * backward).transpose(1, 0, 2), pairs


def batches(options):
    count, length, size = (8, 5, 3) if options.tiny else (256, 30, 9)
    generator = np.random.default_rng(0)
    unaries, table = generator.normal(size=(count, length, size)), generator.normal(size=(size, size))
    network = cz.compile(cz.PairwiseModel(unaries[0], cz.lattice((length,)), table))
    runs = [
        (timed(network.batch, unaries=unaries, table=table), timed(forward_backward, unaries, table))
        for _ in range(31)
    ]
    (ours, _), (theirs, _) = runs[-1]
    pairs = zip([ours.log_z, ours.gradients["unaries"], ours.gradients["table"]], theirs, strict=True)
    own, other = np.median([[spent for _, spent in run] for run in runs], axis=0)
    header("Chains, with gradients", "clampz, ms", "NumPy, ms", "Largest difference")
    difference = max(np.abs(first - second).max() for first, second in pairs)
    row(
        f"{count} of {length} variables with {size} states", f"{own:.2f}", f"{other:.2f}", f"{difference:.1e}"
    )


def marginal_map_of(path, part, seconds):
    """The result, and by how much it is proved to beat the best assignment cut down; below 0 if it loses."""
    if path is None:
        edges = cz.lattice((6, 6))
        model = cz.IsingModel(np.full(36, 0.1), edges, np.random.default_rng(0).normal(size=len(edges)))
    else:
        evidence = Path(f"{path}.evid")
        model = cz.read(path, evidence=evidence if evidence.exists() else None)
    over = np.random.default_rng(0).permutation(len(model.labels))[: len(model.labels) // part].tolist()
    found = cz.most_probable(model, over=over, time_limit=seconds, threads=1)
    whole = cz.most_probable(model, time_limit=seconds / 5, threads=1).assignment
    if whole is None or np.array_equal(whole[over], found.assignment):
        return found, 0.0
    clamped = model.clamp(dict(zip(over, whole[over], strict=True)))
    cut = cz.solve(clamped, marginals=False, time_limit=seconds / 5, threads=1)
    return found, max(found.score - cut.upper, 0.0) + min(found.score_upper - cut.lower, 0.0)


def marginal_map(options):
    paths = (
        [None]
        if options.tiny
        else [path for kind in ("binary", "general") for path in sorted(options.corpus.glob(f"{kind}/*.uai"))]
    )
    jobs = [(path, part, options.seconds) for path in paths for part in (10, 2)]
    header("Model", "Query", "Score", "Gap", "Proved", "Seconds", "Gain on the best assignment")
    proved, losses = {10: 0, 2: 0}, 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for (path, part, _), (found, gain) in zip(
            jobs, pool.map(marginal_map_of, *zip(*jobs, strict=True)), strict=True
        ):
            gap = 0 if found.impossible else found.upper - found.score
            name = path.stem if path else "grid"
            row(
                name,
                f"1/{part}",
                found.score,
                f"{gap:.3g}",
                found.exact,
                f"{found.seconds:.1f}",
                f"{gain:.3g}",
            )
            proved[part] += found.exact
            losses += gain < -1e-9 * max(1, abs(found.score))
    print(f"\nOf {len(paths)} models, it proves {proved[10]} over a tenth and {proved[2]} over a half.")
    print(f"It is worse than the best assignment cut down on {losses} of {len(jobs)} queries.")


def main():
    sections = {"queries": queries, "batches": batches, "marginal-map": marginal_map}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, nargs="?")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--tiny", action="store_true", help="small made-up models, with no corpus")
    parser.add_argument(
        "--seconds", type=float, default=10, help="for each marginal MAP query, on one thread"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="marginal MAP queries at a time")
    options = parser.parse_args()
    if (options.corpus is None) != options.tiny or not set(options.sections) <= set(sections):
        parser.error(f"give --tiny, or a corpus and any of {', '.join(sections)}")
    for name in options.sections or sections:
        sections[name](options)


if __name__ == "__main__":
    main()
