"""Likelihood and fitting."""
