"""Samples, the best assignment and temperature sweeps."""
