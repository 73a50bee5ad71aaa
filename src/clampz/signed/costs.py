"""What the methods on signed graphs cost. Offers need only this, which does not load SciPy."""

LANES = 16  #: Replicas that one thread anneals side by side.
FEWEST_SWEEPS = 16  #: No run of annealing has fewer sweeps.
SLICE_SECONDS = 0.01  #: A slice takes about this long.
ANNEALING_BYTES_PER_LINK = 120  #: Annealing takes so much for each link...
PACKING_BYTES_PER_LINK = 250  #: ...and packing cycles takes so much.
PACKING_SECONDS_PER_LINK = 2e-7  #: A few rounds, beside which taking the bound costs little.


def sweep_seconds(count: int, links: int) -> float:
    return 2e-9 * count + 7e-10 * links


def minor_seconds(links: int) -> float:
    """Of contracting ties and removing the spins of low degree."""
    return 2e-3 + 1e-7 * links


def cholesky_seconds(size: float) -> float:
    return size * (1e-6 + size * (1e-8 + size * 7e-12))
