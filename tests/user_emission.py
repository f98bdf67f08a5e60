"""An emission as a user would write it."""

import numpy as np

from fastem import Statistics, emissions


class Exponential(emissions.Emission):
    """An independent waiting time in each column."""

    parameters = {"rates": emissions.POSITIVE}

    def log_prob(self, X):
        return np.log(self.rates).sum(axis=1) - X @ self.rates.T

    def accumulate(self, X, posteriors):
        return Statistics(counts=posteriors.sum(axis=0), totals=posteriors.T @ X)

    def update(self, statistics):
        return self.replace(rates=statistics.counts[:, None] / statistics.totals)

    def sample(self, components, rng):
        return rng.exponential(1 / self.rates[components])
