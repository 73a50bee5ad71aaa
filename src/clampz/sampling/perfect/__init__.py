"""Exact samples from coupled Markov chains, and the likely bounds that they give."""
