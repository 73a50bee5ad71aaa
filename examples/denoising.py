"""Denoise a binary image, with a guaranteed interval for each pixel. Needs Matplotlib."""

import matplotlib.pyplot as plt
import numpy as np

import clampz as cz


def main(side=48, seconds=10, output="denoising.png"):
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    clean = np.where((abs(np.hypot(x, y) - 0.65) < 0.2) | (abs(x) + abs(y) < 0.25), 1, -1)
    noisy = clean + np.random.default_rng(0).normal(size=clean.shape)

    # Under unit Gaussian noise, a pixel's field is its observed value. Neighbours tend to agree.
    edges = cz.lattice((side, side))
    model = cz.IsingModel(noisy.ravel(), edges, np.full(len(edges), 0.6))
    result = cz.solve(model, time_limit=seconds, marginal_bounds=True)
    best = cz.most_probable(model).assignment.reshape(side, side)
    low, high = result.marginal_bounds[:, 1].T

    print(f"wrong pixels: {np.mean(noisy * clean < 0):.1%} before, {np.mean(best != (clean > 0)):.1%} after")
    print(f"pixels whose likelier value is proved: {np.mean((low > 0.5) | (high < 0.5)):.1%}")
    panels = {
        "noisy": (noisy + 2) / 4,
        "most probable image": best,
        "P(white)": result.marginals[:, 1],
        "P(white) is at least": low,
        "and at most": high,
    }
    figure, row = plt.subplots(1, 5, figsize=(13, 3), layout="constrained")
    for axes, (title, image) in zip(row, panels.items(), strict=True):
        axes.imshow(image.reshape(side, side), cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(output)
    print(f"saved {output}")
    return result


if __name__ == "__main__":
    main()
