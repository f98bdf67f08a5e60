"""Variational Bayes: the same statistics, with a posterior in place of each estimate."""
