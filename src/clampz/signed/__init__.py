"""Ising models as signed graphs: annealing, packing frustrated cycles, and completing squares."""
