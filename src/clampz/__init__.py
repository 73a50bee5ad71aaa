"""Inference in discrete Markov random fields: log Z, marginals, and a guaranteed interval for each.

Names load on first use, so that `clampz --help` does not wait for Numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
