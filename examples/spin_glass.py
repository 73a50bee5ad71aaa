"""Bound log Z of a 40x40 spin glass, which has 2^1600 states and is far too wide to solve exactly."""

import numpy as np

import clampz as cz

generator = np.random.default_rng(0)
edges = cz.lattice((40, 40))
model = cz.IsingModel(generator.uniform(-1, 1, 1600), edges, generator.uniform(-1, 1, len(edges)))
print("Solving. The first run also compiles, which can take half a minute.", flush=True)
print(cz.solve(model, gap=0.001))
