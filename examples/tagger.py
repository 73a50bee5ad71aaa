"""Train and decode a tagger on sequences of different lengths, as a linear-chain CRF. Needs PyTorch."""

import numpy as np
import torch

import clampz as cz

LONGEST, TAGS, WORDS = 20, 5, 30
CHAIN = cz.PairwiseModel(np.zeros((LONGEST, TAGS)), cz.lattice((LONGEST,)), np.zeros((TAGS, TAGS)))


def sentences(count, seed):
    """Each tag mostly follows the one before it. Half of the words hint at their tag, and the rest do not."""
    generator = np.random.default_rng(seed)
    moves = np.where(
        generator.random((count, LONGEST)) < 0.85, 1, generator.integers(TAGS, size=(count, LONGEST))
    )
    tags = (generator.integers(TAGS, size=(count, 1)) + moves.cumsum(axis=1)) % TAGS
    words = generator.integers(WORDS, size=tags.shape)
    words = np.where(generator.random(tags.shape) < 0.5, words - words % TAGS + tags, words)
    mask = np.arange(LONGEST) < generator.integers(3, LONGEST + 1, size=(count, 1))
    return torch.tensor(words), torch.tensor(tags), torch.tensor(mask)


def main(steps=100):
    torch.manual_seed(0)
    chain = cz.compile(CHAIN)
    lexicon, table = torch.zeros(WORDS, TAGS, requires_grad=True), torch.zeros(TAGS, TAGS, requires_grad=True)
    optimiser = torch.optim.Adam([lexicon, table], lr=0.1)
    for step in range(steps):
        words, tags, mask = sentences(32, seed=step)
        scores = lexicon[words]
        gold = (scores.gather(2, tags[..., None])[..., 0] * mask).sum(1)
        gold += (table[tags[:, :-1], tags[:, 1:]] * mask[:, 1:]).sum(1)
        loss = (chain.torch_log_z(unaries=scores, table=table, mask=mask) - gold).sum() / mask.sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 20 == 0:
            print(f"step {step:3}: {loss.item():.3f} nats a word")

    words, tags, mask = sentences(500, seed=steps)
    paths = torch.tensor(chain.decode(unaries=lexicon[words], table=table, mask=mask).assignments)
    alone, together = (
        (each == tags)[mask].float().mean().item() for each in (lexicon[words].argmax(2), paths)
    )
    print(f"right on new sentences: {alone:.1%} of the tags by their own word, {together:.1%} by the chain")
    return alone, together


if __name__ == "__main__":
    main()
