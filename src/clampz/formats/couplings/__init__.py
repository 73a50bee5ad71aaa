"""Ising models as lists or matrices of couplings."""
