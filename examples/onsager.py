"""The square-lattice Ising model across its transition, beside Onsager's solution. Needs Matplotlib."""

import matplotlib.pyplot as plt
import numpy as np

import clampz as cz

CRITICAL = np.log(1 + np.sqrt(2)) / 2


def onsager(betas):
    """log Z per spin of the infinite lattice."""
    angles = (np.arange(2000) + 0.5) * np.pi / 2000
    modulus = 2 * np.sinh(2 * betas) / np.cosh(2 * betas) ** 2
    roots = np.sqrt(1 - np.outer(modulus, np.sin(angles)) ** 2)
    return np.log(2 * np.cosh(2 * betas)) + np.log((1 + roots) / 2).mean(axis=1) / 2


def main(side=16, seconds=20, output="onsager.png"):
    edges, spins = cz.lattice((side, side), periodic=True), side * side
    model = cz.IsingModel(np.zeros(spins), edges, np.ones(len(edges)))
    sweep = cz.sweep(model, np.linspace(0.2, 0.7, 21), time_limit=seconds)
    print(sweep)

    betas = np.linspace(0.2, 0.7, 400)
    log_z = onsager(betas)
    energy = -np.gradient(log_z, betas)
    free_bounds = -np.c_[sweep.upper, sweep.lower] / sweep.betas[:, None]
    panels = {
        "free energy": (-log_z / betas, -sweep.log_z / sweep.betas, free_bounds),
        "energy": (energy, sweep.energy, sweep.energy_bounds),
        "entropy": (log_z + betas * energy, sweep.entropy, sweep.entropy_bounds),
    }
    figure, row = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
    for axes, (name, (infinite, estimates, bounds)) in zip(row, panels.items(), strict=True):
        axes.plot(betas, infinite, color="tab:red", linewidth=1, label="Onsager, infinite lattice")
        axes.vlines(sweep.betas, *bounds.T / spins, linewidth=4, alpha=0.45, label="guaranteed")
        axes.plot(sweep.betas, estimates / spins, "k.", label=f"{side} x {side} torus")
        axes.axvline(CRITICAL, color="grey", linestyle=":")
        axes.set(xlabel="inverse temperature", title=f"{name} per spin")
    row[0].legend(frameon=False)
    figure.savefig(output)
    print(f"saved {output}")
    return sweep


if __name__ == "__main__":
    main()
