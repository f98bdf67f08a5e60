"""The data and the given starts behind the records. A change here makes the records wrong."""

import numpy as np
import pandas as pd
import scipy.sparse
from user_emission import Exponential

import fastem
from fastem import bayes, emissions

K, N = 3, 240
LENGTHS = [30, 50, 40, 60, 25, 35]
FORMS = "full", "diag", "tied", "spherical"
WEIGHTS = np.array([0.25, 0.45, 0.3])
TRANSMAT = np.array([[0.7, 0.2, 0.1], [0.15, 0.6, 0.25], [0.2, 0.1, 0.7]])
RING = np.array([[0.8, 0.2, 0], [0, 0.7, 0.3], [0.25, 0, 0.75]])
ONWARD = np.array([[0.8, 0.2, 0], [0, 0.7, 0.3], [0, 0, 1]])
MEANS = np.array([[-2.5, 0], [0, 2], [2.5, -1]])
SCATTER = np.array([[[1, 0.5], [0.5, 1]], [[2, -0.4], [-0.4, 0.6]], [[0.7, 0], [0, 1.5]]])
RATES = np.array([[1.0, 12], [8, 2], [14, 11]])
SHARES = np.array([[0.7, 0.1, 0.1, 0.1], [0.05, 0.75, 0.15, 0.05], [0.05, 0.05, 0.3, 0.6]])

# NumPy promises never to change this generator's numbers. Rounding makes them the same to the bit
# on every machine, as a checkpoint's checksum of the data needs.
_rng = np.random.RandomState(0)


def _normal(*shape):
    return _rng.normal(size=shape)


def _fixed(array):
    array = np.round(array, 3) + 0  # no negative zeros
    array.flags.writeable = False
    return array


def _symbols(n_columns):
    return (_rng.rand(N, n_columns, 1) > SHARES.cumsum(1)[STATES, None, :3]).sum(2)


STATES = np.repeat(np.arange(N // 4) % K, _rng.randint(4, 12, N // 4))[:N]
X = _fixed(MEANS[STATES] + _normal(N, 2))
GAPPY = _fixed(np.where(_rng.rand(N, 2) < 0.15, np.nan, X))
COUNTS = _fixed(_rng.poisson(RATES[STATES]))
WIDE = _fixed(np.hstack([X, -X]) + _normal(N, 1) + 0.8 * _normal(N, 4))
HEAVY = _fixed(MEANS[STATES] + _rng.standard_t(3, (N, 2)))
POSITIVE = _fixed(0.01 + _rng.gamma(RATES[STATES] + 2))
MIXED = _fixed(np.column_stack([X[:, 0], COUNTS, X[:, 1]]))
SYMBOL, SYMBOLS = _fixed(_symbols(1)), _fixed(_symbols(4))
FLAGS = _fixed(1 * (_rng.rand(N, 8) < np.tile(SHARES, 2)[STATES]))
TALLIES = _fixed((_symbols(10)[..., None] == np.arange(4)).sum(1))
LINES = _fixed(np.column_stack([X[:, 1], X[:, 0] * 2 + (STATES - 1) * X[:, 1]]))
LABELS = np.where(np.arange(N) % 5 == 0, STATES, -1)
ROW_WEIGHTS = _fixed(_rng.uniform(0.5, 3, N))

SPEAKERS = np.repeat(np.arange(N * 2 // 5), np.tile([1, 2, 3, 4], N // 10))
NAMED_SPEAKERS = np.array([f"s{speaker}" for speaker in SPEAKERS])
_PATTERN = np.array([[1.5, 1.2, 1, 0.9, 1.3], [1, -1.1, 1.2, -0.8, 0.1]])
FACTORS = _fixed(3 + _normal(N, 2) @ _PATTERN + _normal(N, 5))
GAPPY_FACTORS = _fixed(np.where(_rng.rand(N, 5) < 0.1, np.nan, FACTORS))
VECTORS = _fixed(FACTORS + (_normal(N, 5) @ (np.eye(5) + 0.5 * _normal(5, 5)))[SPEAKERS])
LOADINGS, CHANNELS = _fixed(0.5 * _normal(5, 5)), _fixed(0.5 * _normal(5, 2))
VARIABILITY = _fixed(0.3 * _normal(K, 2, 2))
TALKERS = np.repeat(np.arange(12), 3)
UTTERANCES = [
    _fixed(MEANS[np.arange(15) % K] + voice + 0.7 * _normal(15, 2))
    for voice in _normal(12, 2)[TALKERS]
]
# A verifier would take two columns for stereo samples.
FEATURES = [_fixed(np.hstack([rows, _normal(15, 1)])) for rows in UTTERANCES]

_TIME = np.arange(4000) / 8000
RECORDINGS = [
    (_fixed(np.hanning(4000) * (np.sin(pitch * _TIME) ** 3 / 2 + 0.05 * _normal(4000))), 8000)
    for pitch in (700, 900, 1100, 1300)
]


def table(rows=MIXED):
    return pd.DataFrame(rows, columns=["height", "visits", "calls", "width"][: rows.shape[1]])


def covariances(form):
    variances = np.einsum("kii->ki", SCATTER)
    shaped = {"full": SCATTER, "tied": SCATTER[0], "diag": variances, "spherical": variances[:, 0]}
    return 1.5 * shaped[form]


def gaussian(form="full", family=emissions.Gaussian, **more):
    return family(covariance_type=form, means=0.6 * MEANS, covariances=covariances(form), **more)


def ubm(form="diag"):
    return fastem.GaussianMixture.from_parameters(WEIGHTS, MEANS, covariances(form), form)


def ring():
    return scipy.sparse.csr_array(RING)


def pairs(form):
    """Two Gaussians for each state."""
    means = np.repeat(0.8 * MEANS, 2, axis=0) + np.tile([[-0.5, -0.5], [0.5, 0.5]], (K, 1))
    spread = covariances(form) if form == "tied" else np.repeat(covariances(form), 2, axis=0)
    return emissions.Gaussian(form, means=means, covariances=spread)


def nested(components):
    return emissions.MixtureOf(components, 2, weights=[[0.3, 0.7], [0.5, 0.5], [0.6, 0.4]])


def product(normal, rates):
    return emissions.Product([(normal, [0, 3]), (emissions.Poisson(rates=rates), [1, 2])])


def priors():
    """Each conjugate prior, with data that it can take."""
    return {
        "NormalInverseWishart": (bayes.NormalInverseWishart([0, 1], 0.5, 5, 3 * SCATTER[0]), X),
        "NormalGamma": (bayes.NormalGamma([0, 1], 0.5, 5, [3, 4]), X),
        "NormalGamma-spherical": (bayes.NormalGamma([0, 1], 0.5, 5, 3, spherical=True), X),
        "Dirichlet": (bayes.Dirichlet([2, 3, 1.5, 4]), SYMBOL[:, 0]),
        "Beta": (bayes.Beta(2, 3), FLAGS[:, 0]),
        "Gamma": (bayes.Gamma(3, 0.5), COUNTS[:, 0]),
    }


def families():
    """Each emission, with all of its parameters, and its data."""
    e, prior = emissions, {name: own for name, (own, _) in priors().items()}
    shares, rates = (SHARES + 0.25) / 2, (RATES + 7) / 2
    symbols, flags = np.repeat(shares[:, None], 4, axis=1), np.tile(shares, 2)
    factors = {"means": np.hstack([MEANS, -MEANS]), "loadings": LOADINGS[:K, :4, None]}
    line = {"means": MEANS[:, :1], "coefficients": np.reshape([-0.5, 0.1, 0.5], (K, 1, 1))}
    lags = 0.2 * SCATTER[::-1]
    return {
        **{f"Gaussian-{form}": (gaussian(form), X) for form in FORMS},
        **{
            f"StudentT-{form}": (gaussian(form, e.StudentT, dofs=[4.0, 6, 5]), HEAVY)
            for form in FORMS
        },
        "FactorAnalyser": (e.FactorAnalyser(**factors, noise_variances=np.ones((K, 4))), WIDE),
        "Poisson": (e.Poisson(rates=rates), COUNTS),
        "Bernoulli": (e.Bernoulli(probabilities=flags), FLAGS),
        "Categorical": (e.Categorical(probabilities=symbols), SYMBOLS),
        "Multinomial": (e.Multinomial(10, probabilities=shares), TALLIES),
        "Gamma": (e.Gamma(shapes=rates, rates=np.full((K, 2), 0.8)), POSITIVE),
        "LinearGaussian": (e.LinearGaussian(**line, covariances=np.full((K, 1, 1), 4.0)), LINES),
        "Autoregressive": (gaussian("full", e.Autoregressive, coefficients=lags), X),
        "Autoregressive-2": (
            gaussian("diag", e.Autoregressive, order=2, coefficients=np.dstack([lags, -lags / 2])),
            X,
        ),
        "Product": (product(gaussian(), rates), MIXED),
        "MixtureOf": (nested(pairs("diag")), X),
        "MixtureOf-tied": (nested(pairs("tied")), X),
        "MixtureOf-Product": (nested(product(pairs("diag"), np.repeat(rates, 2, 0))), MIXED),
        "user": (Exponential(rates=1 / rates), POSITIVE),
        "Gaussian-prior": (gaussian(prior=prior["NormalInverseWishart"]), X),
        "Poisson-prior": (e.Poisson(rates=rates, prior=prior["Gamma"]), COUNTS),
        "Bernoulli-prior": (e.Bernoulli(probabilities=flags, prior=prior["Beta"]), FLAGS),
        "Categorical-prior": (
            e.Categorical(probabilities=symbols, prior=prior["Dirichlet"]),
            SYMBOLS,
        ),
        "Multinomial-prior": (
            e.Multinomial(10, probabilities=shares, prior=prior["Dirichlet"]),
            TALLIES,
        ),
    }


def half_square(rows):
    return -(rows**2) / 2
