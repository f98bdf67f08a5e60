"""Emissions as a user would write them."""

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


class InverseGaussian(emissions.ExponentialFamily):
    """An independent first-passage time in each column, which is compiled."""

    parameters = {"means": emissions.POSITIVE, "shapes": emissions.POSITIVE}
    support = "positive"

    def features(self, x):
        return [x, 1 / x]

    def log_base(self, x):
        return -0.5 * np.log(2 * np.pi * x**3)

    def natural_parameters(self):
        return [-self.shapes / (2 * self.means**2), -self.shapes / 2]

    def log_partition(self):
        return -self.shapes / self.means - 0.5 * np.log(self.shapes)

    def from_averages(self, x, inverse):
        means = self.keep("means", x)
        return self.replace(means=means, shapes=1 / (x / means**2 - 2 / means + inverse))

    def sample(self, components, rng):
        return rng.wald(self.means[components], self.shapes[components])

    def expected_values(self):
        return self.means
