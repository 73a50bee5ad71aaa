"""A tagger's training step and its decoding, on sequences of different lengths, beside pytorch-crf.

    pip install torch pytorch-crf && python benchmarks/sequences.py

Both sides start from the same tensors, in single precision, and have scores for the first and last tags. A
training step is the negative log-likelihood and its gradients. Each time is the median of the repeats.
"""

import argparse
import importlib.util
import statistics
import time

import numpy as np

import clampz as cz
from clampz.core import jit


def median_ms(work, repeats, clock):
    work()
    times = []
    for _ in range(repeats):
        began = clock()
        work()
        times.append(clock() - began)
    return 1000 * statistics.median(times)


def beside_the_peer(chain, scores, mask, repeats, clock):
    import torch
    from torchcrf import CRF

    torch.manual_seed(0)
    peer, mask = CRF(scores.shape[2], batch_first=True), torch.tensor(mask)
    scores = torch.tensor(scores, dtype=torch.float32, requires_grad=True)
    tags, places = torch.randint(scores.shape[2], mask.shape), torch.arange(mask.shape[1])
    leaves = [scores, *peer.parameters()]

    def unaries():
        is_last = places == mask.sum(1, keepdim=True) - 1
        return (
            scores
            + (places == 0)[:, None] * peer.start_transitions
            + is_last[..., None] * peer.end_transitions
        )

    def our_step():
        own = unaries()
        gold = (own.gather(2, tags[..., None])[..., 0] * mask).sum()
        gold += (peer.transitions[tags[:, :-1], tags[:, 1:]] * mask[:, 1:]).sum()
        loss = chain.torch_log_z(unaries=own, table=peer.transitions, mask=mask).sum() - gold
        return loss, *torch.autograd.grad(loss, leaves)

    def their_step():
        loss = -peer(scores, tags, mask)
        return loss, *torch.autograd.grad(loss, leaves)

    @torch.no_grad()
    def our_paths():
        return chain.decode(unaries=unaries(), table=peer.transitions, mask=mask).assignments

    @torch.no_grad()
    def their_paths():
        return peer.decode(scores, mask)

    torch.testing.assert_close(our_step(), their_step(), rtol=1e-4, atol=1e-4)
    assert [path[path >= 0].tolist() for path in our_paths()] == their_paths()
    print("the losses, the gradients and the paths agree")
    for name, *sides in ("training step", our_step, their_step), ("decoding", our_paths, their_paths):
        ours, theirs = (median_ms(side, repeats, clock) for side in sides)
        print(f"{name:14} clampz {ours:6.2f} ms  pytorch-crf {theirs:6.2f} ms  ratio {theirs / ours:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in ("batch", 32), ("steps", 50), ("tags", 17), ("repeats", 100):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a busy machine")
    parser.add_argument("--tiny", action="store_true")
    options, generator = parser.parse_args(), np.random.default_rng(0)
    clock, repeats = (
        time.process_time if options.cpu else time.perf_counter,
        1 if options.tiny else options.repeats,
    )
    scores = generator.normal(size=(options.batch, options.steps, options.tags))
    mask = np.arange(options.steps) < generator.integers(1, options.steps + 1, (options.batch, 1))
    chain = cz.compile(cz.PairwiseModel(scores[0], cz.lattice((options.steps,)), np.eye(options.tags)))
    for call in chain.batch, chain.decode:
        spent = median_ms(lambda call=call: call(unaries=scores, mask=mask), repeats, clock)
        print(f"{call.__name__:14} clampz {spent:6.2f} ms, on arrays")
    if not options.tiny and importlib.util.find_spec("torchcrf"):
        beside_the_peer(chain, scores, mask, repeats, clock)


if __name__ == "__main__":
    jit.may_interpret = False  # so that the call before the timed one loads the kernels
    main()
