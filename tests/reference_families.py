"""The families that are given by a formula, in SciPy. An emission is only a record here."""

import numpy as np
from scipy import special, stats

from fastem import emissions


class Circle:
    """One of SciPy's distributions of angles from 0 to 2 pi, turned to face another way."""

    def __init__(self, law, angles):
        self.law, self.angles = law, angles

    def logpdf(self, x):
        return self.law.logpdf((x - self.angles) % (2 * np.pi))

    def rvs(self, random_state):
        return np.angle(np.exp(1j * (self.angles + self.law.rvs(random_state=random_state))))


def law(family, k):
    """SciPy's distribution of each cell under the components `k`, or None for another family."""
    own = {name: np.asarray(value)[k] for name, value in family.arrays().items()}
    match family:
        case emissions.Poisson():
            return stats.poisson(own["rates"])
        case emissions.Gamma():
            return stats.gamma(own["shapes"], scale=1 / own["rates"])
        case emissions.NegativeBinomial():
            return stats.nbinom(own["sizes"], own["sizes"] / (own["sizes"] + own["means"]))
        case emissions.Binomial():
            return stats.binom(family.n_trials, own["probabilities"])
        case emissions.LogNormal():
            return stats.lognorm(own["log_deviations"], scale=np.exp(own["log_means"]))
        case emissions.Weibull():
            return stats.weibull_min(own["shapes"], scale=own["scales"])
        case emissions.Beta():
            return stats.beta(own["alphas"], own["betas"])
        case emissions.VonMises():
            return Circle(stats.vonmises(own["concentrations"]), own["angles"])
        case emissions.WrappedCauchy():
            return Circle(stats.wrapcauchy(own["concentrations"]), own["angles"])
    return None


def regression_law(regression, k, Z, offset=0.0, trials=None):
    """The same for a regression of one predictor, given the covariates, (n, P)."""
    eta = regression.intercepts[k] + (regression.coefficients[k] @ Z[..., None])[..., 0] + offset
    match regression.family:
        case emissions.Poisson():
            return stats.poisson(np.exp(eta))
        case emissions.Bernoulli():
            return stats.bernoulli(special.expit(eta))
        case emissions.Binomial():
            n = regression.family.n_trials if trials is None else trials
            return stats.binom(n, special.expit(eta))
        case emissions.NegativeBinomial():
            sizes = regression.sizes[k]
            return stats.nbinom(sizes, sizes / (sizes + np.exp(eta)))
        case emissions.Gamma():
            return stats.gamma(regression.shapes[k], scale=np.exp(eta) / regression.shapes[k])
        case emissions.Weibull():
            return stats.weibull_min(regression.shapes[k], scale=np.exp(eta))
    return stats.norm(eta, np.sqrt(regression.covariances[k]))  # a diagonal one


def cell_scores(distribution, X, zero_probabilities=None):
    """The log-density of each cell, with any extra zeros, and 0 where it is missing."""
    is_discrete = hasattr(distribution, "dist") and hasattr(distribution.dist, "pmf")
    scores = distribution.logpmf(X) if is_discrete else distribution.logpdf(X)
    if zero_probabilities is not None:
        scores = scores + np.log1p(-zero_probabilities)
        extra = np.log(zero_probabilities)
        ordinary = np.nan_to_num(scores) if is_discrete else -np.inf
        scores = np.where(X == 0, np.logaddexp(extra, ordinary), scores)
    return np.where(np.isnan(X), 0, scores)


def log_prob(emission, X):
    """The log-density of each row under each component, (n, K)."""
    columns = []
    for k in range(emission.n_components):
        if isinstance(emission, emissions.VonMisesFisher):
            own = stats.vonmises_fisher(emission.directions[k], emission.concentrations[k])
            is_seen, scores = ~np.isnan(X[:, 0]), np.zeros(X.shape)
            scores[is_seen, 0] = own.logpdf(X[is_seen])
        elif isinstance(emission, emissions.ZeroInflated):
            scores = cell_scores(law(emission.family, k), X, emission.zero_probabilities[k])
        else:
            scores = cell_scores(law(emission, k), X)
        columns.append(scores.sum(axis=1))
    return np.column_stack(columns)


def draw(emission, components, rng):
    """A row from each of the components. A family of your own draws for itself."""
    if isinstance(emission, emissions.ZeroInflated):
        X = draw(emission.family, components, rng)
        return X * (rng.random(X.shape) > emission.zero_probabilities[components])
    if isinstance(emission, emissions.VonMisesFisher):
        X = np.empty((len(components), emission.directions.shape[1]))
        for k in np.unique(components):
            own = stats.vonmises_fisher(emission.directions[k], emission.concentrations[k])
            X[components == k] = own.rvs(np.count_nonzero(components == k), random_state=rng)
        return X
    if (own := law(emission, components)) is None:
        return emission.sample(components, rng)
    return 1.0 * own.rvs(random_state=rng)
