"""Two factions in a network of friends and enemies, and how sure each side is. Needs Matplotlib."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection

import clampz as cz


def main(people=120, seconds=5, output="factions.png"):
    generator, lying = np.random.default_rng(0), 0.12
    sides = np.append(1, generator.choice([-1, 1], people - 1))
    edges = np.argwhere(np.triu(generator.random((people, people)) < 6 / people, 1))
    signs = sides[edges].prod(axis=1) * np.where(generator.random(len(edges)) < lying, -1, 1)

    # The posterior over sides. Swapping the factions changes nothing, so the best connected person is fixed.
    leader = int(np.bincount(edges.ravel()).argmax())
    model = cz.IsingModel(np.zeros(people), edges, signs * np.log((1 - lying) / lying) / 2)
    model = model.observe({leader: sides[leader]})
    best = cz.most_probable(model, time_limit=seconds)
    chances = cz.solve(model, time_limit=seconds).marginals[:, 1]
    found = 2 * best.assignment - 1
    print(f"best split: score {best.score:.2f}, and none scores above {best.upper:.2f}")
    print(f"it puts {np.mean(found == sides):.0%} of the people on their true side")

    places = np.c_[chances + generator.normal(0, 0.015, people), generator.random(people)]
    figure, axes = plt.subplots(figsize=(9, 5), layout="constrained")
    for sign, colour, name in ((1, "tab:green", "friends"), (-1, "tab:red", "enemies")):
        axes.add_collection(LineCollection(places[edges[signs == sign]], color=colour, alpha=0.2, label=name))
    for side, colour in ((1, "tab:blue"), (-1, "tab:orange")):
        axes.scatter(*places[sides == side].T, color=colour, zorder=3, label=f"truly in faction {side:+}")
    axes.set(xlabel="P(faction +1), jittered", yticks=[])
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(output)
    print(f"saved {output}")
    return np.mean(found == sides)


if __name__ == "__main__":
    main()
