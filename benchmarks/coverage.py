"""How often intervals cover the truth, and how often the bootstrap test rejects a true model.

    python -m benchmarks.coverage [number of data sets] [pattern of the rows' names]

Every fit is a default one. Coverage is over all of a model's parameters, and that of the parameter
which is covered least follows it.
"""

import fnmatch
import sys
import time
import warnings

import numpy as np

import fastem
from fastem import HMM, FactorAnalysis, GaussianMixture, Logit, Mixture
from fastem.emissions import Bernoulli, Gaussian, Poisson, Regression

LEVEL = 0.95
MOVES = [[0.9, 0.1], [0.2, 0.8]]
GAUSSIANS = GaussianMixture.from_parameters(
    [0.4, 0.6], [[0, 0], [3, 2]], [[[1, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 2]]]
)
CLASSES = Bernoulli(
    probabilities=[[0.8, 0.7, 0.85, 0.75, 0.7, 0.8], [0.2, 0.3, 0.25, 0.15, 0.3, 0.2]]
)
COUNTS = Regression(Poisson(), intercepts=[[0.5], [2.2]], coefficients=[[[0.6]], [[-0.3]]])
REGIMES = Gaussian("diag", means=[[0], [2.5]], covariances=[[1], [1.5]])
LOADINGS = np.kron(np.eye(2), [0.9, 0.8, 0.6, 0.7]) + 0.1


def drawn(truth, n):
    return lambda rng: (truth.sample(n, random_state=rng)[0], {})


def with_covariate(truth, n):
    def draw(rng):
        Z = rng.normal(size=(n, 1))
        return truth.sample(covariates=Z, random_state=rng)[0], {"covariates": Z}

    return draw


def survey(rng):
    """A sample in which rows with a high first column are three times as likely to be."""
    X = GAUSSIANS.sample(1500, random_state=rng)[0]
    chances = np.where(X[:, 0] > 2, 0.9, 0.3)
    is_in = rng.random(len(X)) < chances
    return X[is_in], {"sample_weight": 100 / chances[is_in], "weight_kind": "sampling"}


def households(rng):
    """Rows in threes that have the same component, which the model is not told."""
    components = np.repeat(rng.random(300) < 0.6, 3) * 1
    emission = Gaussian(means=GAUSSIANS.means_, covariances=GAUSSIANS.covariances_)
    return emission.sample(components, rng), {"clusters": np.arange(900) // 3}


def interval_rows():
    """Yield a name, the truth, an estimator, what draws data, and any further options."""
    plain = GAUSSIANS, GaussianMixture(2)
    yield "Gaussians", *plain, drawn(GAUSSIANS, 600), {}
    yield "Gaussians, sandwich", *plain, drawn(GAUSSIANS, 600), {"method": "sandwich"}
    yield "Gaussians, survey weights", *plain, survey, {}
    yield "Gaussians, clusters", *plain, households, {}
    truth = Mixture.from_parameters([0.35, 0.65], CLASSES)
    yield "Latent classes", truth, Mixture(Bernoulli(), 2), drawn(truth, 600), {}
    truth = Mixture.from_parameters(Logit([0, 0.3], [[0], [1]], [0]), COUNTS)
    blank = Mixture(Regression(Poisson()), 2, weight_covariates=[0])
    yield "Poisson regressions, gated", truth, blank, with_covariate(truth, 600), {}
    truth = HMM.from_parameters([2 / 3, 1 / 3], MOVES, REGIMES)
    blank = HMM(Gaussian("diag"), 2)
    yield "HMM", truth, blank, drawn(truth, 1000), {}
    yield "HMM, sandwich", truth, blank, drawn(truth, 1000), {"method": "sandwich"}
    rows = FactorAnalysis.from_parameters(
        np.zeros(8), LOADINGS, np.full(8, 0.5), rotation="oblimin"
    )
    blank = FactorAnalysis(2, rotation="oblimin")
    yield "Factors, oblimin", rows.fit(exact_rows(rows)), blank, drawn(rows, 500), {}
    yield (
        "Gaussians, bootstrap",
        *plain,
        drawn(GAUSSIANS, 600),
        {"method": "bootstrap", "n_resamples": 79},
    )


def exact_rows(factors):
    """Rows that have just the model's covariance, so that a fit to them only rotates it."""
    roots = np.linalg.cholesky(factors.get_covariance()).T
    return np.vstack([roots, -roots]) * np.sqrt(len(roots))


def parameters(model):
    """Those of a model, or the ends of their intervals. One sequence has little of a start."""
    names = "weights_ weight_logit_ transmat_ mean_stays_ emission_ means_ covariances_"
    names += " mean_ components_ noise_variance_ factor_correlations_"
    values = [getattr(model, name) for name in names.split() if hasattr(model, name)]
    arrays = (a for v in values for a in (v.arrays().values() if hasattr(v, "arrays") else [v]))
    return np.concatenate([np.ravel(array) for array in arrays])


def coverage(truth, blank, draw, options, n_sets):
    hits = []
    for seed in range(n_sets):
        X, keywords = draw(np.random.default_rng([1, seed]))
        fitting = {name: value for name, value in keywords.items() if name != "clusters"}
        model = blank.set_params(random_state=seed).fit(X, **fitting).aligned_to(truth)
        lower, upper = map(
            parameters, model.standard_errors(X, **keywords, **options).interval(LEVEL)
        )
        true = parameters(truth)
        if hasattr(truth, "weight_logit_"):  # weights_ are those at each sample's own mean
            lower[:2] = np.nan
        hits.append(np.where(np.isnan(lower), np.nan, (lower <= true) & (true <= upper)))
    shares = np.nanmean(hits, axis=0)
    return f"covers {np.nanmean(shares):.1%}, least {np.nanmin(shares):.1%}"


def null_rows():
    one = GaussianMixture.from_parameters([1], [[0]], [[[1]]])
    yield "Test of 1 Gaussian against 2", GaussianMixture, 1, drawn(one, 100)
    one = Mixture.from_parameters([1], Poisson(rates=[[4]]))
    yield "Test of 1 Poisson against 2", lambda K: Mixture(Poisson(), K), 1, drawn(one, 100)


def rejections(make, size, draw, n_sets):
    """With 19 resamples, the least p-value is just 5%."""
    sets = (draw(np.random.default_rng([1, seed]))[0] for seed in range(n_sets))
    tests = (
        fastem.bootstrap_test(make(size), make(size + 1), X, n_resamples=19, random_state=seed)
        for seed, X in enumerate(sets)
    )
    return f"rejects {np.mean([test.p_value <= 0.05 for test in tests]):.1%}"


def main(n_sets=400, pattern="*"):
    warnings.simplefilter("ignore")
    for measure, rows in (coverage, interval_rows()), (rejections, null_rows()):
        for name, *arguments in rows:
            if fnmatch.fnmatch(name, pattern):
                began, found = time.process_time(), measure(*arguments, int(n_sets))
                print(f"{name}: {found} ({time.process_time() - began:.1f} s)", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
