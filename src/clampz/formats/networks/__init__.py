"""The files of Bayesian networks and of cost function networks."""
