"""Bounded elimination as engines: bounds, estimates, samples and intervals for marginals."""
