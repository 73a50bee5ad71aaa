"""Structure with no weights: orders, cores, cycles and forests."""
