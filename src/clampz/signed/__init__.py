"""Ising models as signed graphs: annealing, contraction, and bounds that see frustration."""
