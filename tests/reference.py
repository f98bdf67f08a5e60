"""EM for mixtures in plain NumPy and SciPy: slow, and simple enough to trust.

An emission serves here only as a record of its family and parameters; none of its methods runs.
"""

import numpy as np
import reference_families
from scipy import optimize, special, stats

from fastem import emissions

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")


def as_matrices(covariances, covariance_type, K, D):
    """Covariances in scikit-learn's shape, or one for each component, as (K, D, D)."""
    covariances = np.asarray(covariances, float)
    if covariance_type in ("full", "tied"):
        return np.broadcast_to(covariances, (K, D, D))
    return covariances.reshape(K, -1, 1) * np.eye(D)


def constrained(scatter, counts, covariance_type):
    """The likeliest covariances of a type, in scikit-learn's shape, from (K, D, D) scatter."""
    full = scatter / counts[:, None, None]
    variances = np.einsum("kii->ki", full)
    return {
        "full": full,
        "tied": scatter.sum(axis=0) / counts.sum(),
        "diag": variances,
        "spherical": variances.mean(axis=1),
    }[covariance_type]


def gaussians(emission):
    """Each component's mean and covariance matrix."""
    means = np.asarray(emission.means, float)
    matrices = as_matrices(emission.covariances, emission.covariance_type, *means.shape)
    return list(zip(means, matrices, strict=True))


def patterns(X):
    """Yield each set of observed columns that occurs, with the rows that have it."""
    distinct, which = np.unique(~np.isnan(X), axis=0, return_inverse=True)
    for i, seen in enumerate(distinct):
        yield seen, np.flatnonzero(which == i)


def conditional(X, seen, mean, covariance):
    """Rows with their gaps filled, the covariance that is left, and the squared distances."""
    inverse = np.linalg.inv(covariance[np.ix_(seen, seen)])
    deviations, gain = X[:, seen] - mean[seen], covariance[:, seen] @ inverse
    left = (covariance - gain @ covariance[seen]) * np.outer(~seen, ~seen)
    filled = np.where(seen, X, mean + deviations @ gain.T)
    return filled, left, ((deviations @ inverse) * deviations).sum(axis=1)


def log_prob(emission, X):
    """The log-density of each row's observed values under each component, (n, K)."""
    X = np.asarray(X, float)
    cells = X[:, None, :]
    match emission:
        case emissions.Product():
            return sum(log_prob(part, X[:, columns]) for part, columns in emission.parts)
        case emissions.Gaussian():
            return _elliptical_log_prob(emission, X)
        case emissions.Multinomial():
            counts = np.nan_to_num(cells)
            return stats.multinomial.logpmf(counts, counts.sum(axis=2), emission.probabilities)
        case emissions.Poisson():
            terms = stats.poisson.logpmf(cells, emission.rates)
        case emissions.Bernoulli():
            terms = stats.bernoulli.logpmf(cells, emission.probabilities)
        case emissions.Gamma():
            terms = stats.gamma.logpdf(cells, emission.shapes, scale=1 / emission.rates)
        case emissions.Categorical():
            chosen = emission.probabilities[:, range(X.shape[1]), np.nan_to_num(X).astype(int)]
            terms = np.log(chosen).swapaxes(0, 1)
        case _:
            return reference_families.log_prob(emission, X)
    return np.where(np.isnan(cells), 0, terms).sum(axis=2)


def _elliptical_log_prob(emission, X):
    components = gaussians(emission)
    result = np.zeros((len(X), len(components)))
    for seen, rows in patterns(X):
        for k, (mean, covariance) in enumerate(components if seen.any() else []):
            arguments = X[rows][:, seen], mean[seen], covariance[np.ix_(seen, seen)]
            if isinstance(emission, emissions.StudentT):
                result[rows, k] = stats.multivariate_t.logpdf(*arguments, df=emission.dofs[k])
            else:
                result[rows, k] = stats.multivariate_normal.logpdf(*arguments)
    return result


def e_step(weights, emission, X, labels=None, groups=None, top_n=None):
    """Each row's log-density, (n,), and responsibilities, (n, K)."""
    joint = log_prob(emission, X) + np.log(weights)
    if labels is not None:
        groups = np.arange(len(weights)) if groups is None else groups
        joint[(labels[:, None] >= 0) & (labels[:, None] != groups)] = -np.inf
    if top_n:
        order = np.argsort(-joint, kind="stable")  # the default sort goes wrong under qemu's AVX2
        np.put_along_axis(joint, order[:, top_n:], -np.inf, axis=1)
    log_densities = special.logsumexp(joint, axis=1)
    return log_densities, np.exp(joint - log_densities[:, None])


def moments(emission, X, shares):
    """Expected sums about the present means: of 1, x and x x', and a t's E[log u - u]."""
    X, (K, D) = np.asarray(X, float), np.shape(emission.means)
    mass, first, second, excess = np.zeros(K), np.zeros((K, D)), np.zeros((K, D, D)), np.zeros(K)
    for seen, rows in patterns(X):
        for k, (mean, covariance) in enumerate(gaussians(emission)):
            filled, left, distances = conditional(X[rows], seen, mean, covariance)
            share, scale = shares[rows, k], 1
            if isinstance(emission, emissions.StudentT):
                shape, rate = (
                    (emission.dofs[k] + seen.sum()) / 2,
                    (emission.dofs[k] + distances) / 2,
                )
                scale = shape / rate
                excess[k] += share @ (special.digamma(shape) - np.log(rate) - scale)
            weighted = (share * scale)[:, None] * (filled - mean)
            mass[k] += (share * scale).sum()
            first[k] += weighted.sum(axis=0)
            second[k] += weighted.T @ (filled - mean) + share.sum() * left
    return mass, first, second, excess


def gamma_shape(gap):
    """Solve log(a) - digamma(a) = gap."""
    return optimize.brentq(lambda a: np.log(a) - special.digamma(a) - gap, 1e-3, 1e6, xtol=1e-14)


def m_step(emission, X, shares):
    """The new parameters by name, given weighted responsibilities, (n, K)."""
    X = np.asarray(X, float)

    def average(values):
        return shares.T @ np.nan_to_num(values) / (shares.T @ ~np.isnan(X))

    match emission:
        case emissions.Product():
            return {
                f"{i}.{name}": value
                for i, (part, columns) in enumerate(emission.parts)
                for name, value in m_step(part, X[:, columns], shares).items()
            }
        case emissions.Gaussian():
            return _elliptical_m_step(emission, X, shares)
        case emissions.Poisson():
            return {"rates": average(X)}
        case emissions.Bernoulli():
            return {"probabilities": average(X)}
        case emissions.Multinomial():
            return {"probabilities": average(X) / average(X).sum(axis=1, keepdims=True)}
        case emissions.Categorical():
            symbols = range(emission.probabilities.shape[2])
            return {"probabilities": np.stack([average(m == X) for m in symbols], axis=2)}
        case emissions.Gamma():
            shapes = np.vectorize(gamma_shape)(np.log(average(X)) - average(np.log(X)))
            return {"shapes": shapes, "rates": shapes / average(X)}


def _elliptical_m_step(emission, X, shares):
    mass, first, second, excess = moments(emission, X, shares)
    counts, shift, form = shares.sum(axis=0), first / mass[:, None], emission.covariance_type
    covariances = constrained(second - first[:, :, None] * shift[:, None, :], counts, form)
    covariances = as_matrices(covariances, form, *shift.shape)
    if form in ("diag", "spherical"):
        covariances = np.einsum("kii->ki", covariances)
    found = {"means": emission.means + shift, "covariances": covariances}
    if isinstance(emission, emissions.StudentT):
        found["dofs"] = 2 * np.vectorize(gamma_shape)(-1 - excess / counts)
    return found


def draw(emission, components, rng):
    """A row from each of the components, in order. A family of your own draws for itself."""
    match emission:
        case emissions.Product():
            X = np.empty((len(components), sum(len(columns) for _, columns in emission.parts)))
            for part, columns in emission.parts:
                X[:, columns] = draw(part, components, rng)
            return X
        case emissions.MixtureOf():
            inner = choose(emission.weights[components], rng)
            return draw(emission.components, components * emission.n_mix + inner, rng)
        case emissions.Gaussian():
            return _elliptical_draw(emission, components, rng)
        case emissions.Poisson():
            return rng.poisson(emission.rates[components]).astype(float)
        case emissions.Bernoulli():
            return rng.binomial(1, emission.probabilities[components]).astype(float)
        case emissions.Multinomial():
            return 1.0 * rng.multinomial(emission.n_trials, emission.probabilities[components])
        case emissions.Categorical():
            return (
                choose(emission.probabilities[components], rng).reshape(len(components), -1) * 1.0
            )
        case emissions.Gamma():
            return rng.gamma(emission.shapes[components], 1 / emission.rates[components])
    return reference_families.draw(emission, components, rng)


def _elliptical_draw(emission, components, rng):
    factors = np.linalg.cholesky([covariance for _, covariance in gaussians(emission)])
    noise = rng.standard_normal((len(components), factors.shape[1]))
    for k, factor in enumerate(factors):
        noise[components == k] @= factor.T
    if isinstance(emission, emissions.StudentT):
        dofs = emission.dofs[components]
        noise *= np.sqrt(dofs / rng.chisquare(dofs))[:, None]
    X = emission.means[components] + noise
    if isinstance(emission, emissions.Autoregressive):
        for t in range(emission.order, len(X)):
            X[t] += emission.coefficients[components[t]] @ X[t - emission.order : t][::-1].ravel()
    return X


def choose(probabilities, rng):
    """An index along the last axis, drawn with these probabilities."""
    uniforms = rng.random((*probabilities.shape[:-1], 1))
    return (probabilities.cumsum(axis=-1)[..., :-1] < uniforms).sum(axis=-1)
