"""Every family with parameters and data, and every way of wrapping one that changes nothing."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
from cases import CASES, MEANS, SCATTER, SHARES, TRANSMAT, WEIGHTS, K, gaussian

from fastem import HMM, Mixture, Statistics
from fastem.emissions import (
    COVARIANCE,
    REAL,
    Categorical,
    Emission,
    LinearGaussian,
    MixtureOf,
    Product,
)

N = 150


class Normal(Emission):
    """A user's emission with a matrix among its parameters."""

    parameters = {"means": REAL, "covariances": COVARIANCE}

    def log_prob(self, X):
        roots = np.linalg.cholesky(self.covariances)
        white = np.linalg.solve(roots, (X - self.means[:, None]).mT)
        heights = np.log(np.einsum("kii->ki", roots) * np.sqrt(2 * np.pi)).sum(axis=1)
        return -0.5 * (white**2).sum(axis=1).T - heights

    def accumulate(self, X, posteriors):
        second = np.einsum("nk,ni,nj->kij", posteriors, X, X)
        return Statistics(counts=posteriors.sum(axis=0), first=posteriors.T @ X, second=second)

    def update(self, statistics):
        means = self.keep("means", statistics.first / statistics.counts[:, None])
        cross = statistics.first[:, :, None] * means[:, None]
        scatter = (statistics.second - cross - cross.mT) / statistics.counts[:, None, None]
        return self.replace(means=means, covariances=scatter + means[:, :, None] * means[:, None])

    def sample(self, components, rng):
        noise = rng.standard_normal((len(components), self.means.shape[1], 1))
        roots = np.linalg.cholesky(self.covariances)
        return self.means[components] + (roots[components] @ noise)[..., 0]

    def expected_values(self):
        return self.means


class Family(NamedTuple):
    """K components, and how many free parameters each has, worked out on paper."""

    emission: Emission
    n_free: dict[str, int]


def _truth(name):
    return CASES[name].truth


FAMILIES = {
    "full": Family(gaussian("full"), {"means": 2, "covariances": 3}),
    "tied": Family(gaussian("tied"), {"means": 2, "covariances": 1}),  # 3 among 3 components
    "diag": Family(gaussian("diag"), {"means": 2, "covariances": 2}),
    "spherical": Family(gaussian("spherical"), {"means": 2, "covariances": 1}),
    "student": Family(_truth("Mixture-StudentT"), {"means": 2, "covariances": 3, "dofs": 1}),
    "factor": Family(
        _truth("Mixture-FactorAnalyser"), {"means": 4, "loadings": 4, "noise_variances": 4}
    ),
    "regression": Family(
        LinearGaussian(
            1,
            means=MEANS[:, :1],
            coefficients=np.array([1.0, -1, 0.5]).reshape(K, 1, 1),
            covariances=np.ones((K, 1, 1)),
        ),
        {"means": 1, "covariances": 1, "coefficients": 1},
    ),
    "autoregressive": Family(
        _truth("HMM-Autoregressive"), {"means": 2, "covariances": 3, "coefficients": 4}
    ),
    "poisson": Family(_truth("Mixture-Poisson"), {"rates": 2}),
    "bernoulli": Family(_truth("Mixture-Bernoulli"), {"probabilities": 12}),
    "categorical": Family(
        Categorical(probabilities=np.stack([SHARES, SHARES[::-1]], axis=1)), {"probabilities": 6}
    ),
    "multinomial": Family(_truth("Mixture-Multinomial"), {"probabilities": 3}),
    "gamma": Family(_truth("Mixture-Gamma"), {"shapes": 2, "rates": 2}),
    "user": Family(Normal(means=MEANS, covariances=SCATTER), {"means": 2, "covariances": 3}),
}

# From the outside in. M is a mixture of one. The others are products of one part, which takes the
# columns as they are (P), in reverse (R), or in reverse and by name (N).
WRAPPINGS = ["P", "M", "N", "RM", "MN", "NR", "MRM", "NMR"]


@functools.cache
def rows(family):
    """Read-only rows that come from the family."""
    rng, emission = np.random.default_rng(0), FAMILIES[family].emission
    states = np.repeat(np.arange(N // 10) % K, 10)
    if family == "regression":
        x = rng.normal(size=N)
        y = emission.means[states, 0] + emission.coefficients[states, 0, 0] * x
        X = np.column_stack([x, y + rng.normal(size=N)])
    else:
        X = emission.checked(K).sample(states, rng).astype(float)
    X.flags.writeable = False
    return X


class Wrapping(NamedTuple):
    """A family within some composites. With no layers, it is the bare family."""

    family: str
    layers: str = ""

    @property
    def prefix(self):
        """What the names of the family's parameters begin with."""
        return "0." * len(self.layers.replace("M", ""))

    @property
    def order(self):
        """Where the family's columns are in the data, and the other way round."""
        n_reversals = self.layers.count("R") + self.layers.count("N")
        return slice(None, None, (-1) ** n_reversals)

    @property
    def bare(self):
        """The family alone."""
        return Wrapping(self.family)

    def wrap(self, emission, n_components=K):
        columns = list(range(rows(self.family).shape[1]))
        choices = {"P": columns, "R": columns[::-1], "N": [f"c{j}" for j in columns[::-1]]}
        for layer in self.layers[::-1]:
            if layer == "M":
                weights = np.ones((n_components, 1)) if emission.arrays() else None
                emission = MixtureOf(emission, 1, weights=weights)
            else:
                emission = Product([(emission, choices[layer])])
        return emission

    def unwrap(self, emission):
        for layer in self.layers:
            emission = emission.components if layer == "M" else emission[0]
        return emission

    def data(self, X=None):
        """The family's rows, or others, as the composite is to get them."""
        X = (rows(self.family) if X is None else X)[:, self.order]
        if "N" not in self.layers:
            return X
        return pd.DataFrame(X, columns=[f"c{j}" for j in range(X.shape[1])])

    def model(self, kind=HMM, **settings):
        """A model that is ready for use, and whose fit takes two plain steps."""
        emission = self.wrap(FAMILIES[self.family].emission)
        settings = {"accelerate": False, "tol": 0, **settings}
        if kind is Mixture:
            return Mixture.from_parameters(WEIGHTS, emission, **{"max_iter": 2, **settings})
        return HMM.from_parameters(WEIGHTS, TRANSMAT, emission, **{"n_iter": 2, **settings})

    def parameters(self, model):
        """The family's parameters within a model."""
        return self.unwrap(model.emission_).arrays()

    def __str__(self):
        return f"{self.family}-{self.layers or 'bare'}"


def wrappings(families=FAMILIES, layers=WRAPPINGS):
    """Each family in each wrapping, but for a tie within mixtures of one, which ties nothing."""
    every = [Wrapping(family, own) for family in families for own in layers]
    return [own for own in every if not (own.family == "tied" and "M" in own.layers)]


def assert_same(found, wanted, rtol=1e-8):
    """Compare two dicts of arrays."""
    assert found.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], rtol, 1e-10, err_msg=name)
