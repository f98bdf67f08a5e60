"""Every other public method, on tiny and on large data.

Where the peer lacks a method, the baseline is the peer's nearest one, which the row names.
"""

import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import hmmlearn.hmm
import numpy as np
import scipy.stats
import sklearn.decomposition
import sklearn.mixture

import fastem
from fastem import emissions

from . import hmms, mixtures
from .harness import Row, best_time, our_iteration, peer_iteration
from .workloads import blobs, factor_rows, regimes


def race(name, data, contests):
    """Each contest is a label and two jobs: ours, and the peer's or the baseline."""
    for label, ours, theirs in contests:
        yield Row(name, f"{label}; {data}", "float64", best_time(ours, 0.1), best_time(theirs, 0.1))


def shared(ours, theirs, methods, *arguments):
    """The contests for methods that both have, or for `ours/theirs` where the names differ."""
    for method in methods.split():
        own, _, nearest = method.partition("/")
        yield (
            f"{own} (baseline {nearest})" if nearest else own,
            partial(getattr(ours, own), *arguments),
            partial(getattr(theirs, nearest or own), *arguments),
        )


def gaussian_mixtures(X, K, form, kind="GaussianMixture"):
    settings = {"covariance_type": form, "max_iter": 3, "random_state": 0}
    return [
        getattr(library, kind)(n_components=K, **settings).fit(X[:20_000])
        for library in (fastem, sklearn.mixture)
    ]


def mixture(name):
    for N, D, K, form in (100, 2, 3, "full"), (150_000, 12, 20, "full"), (50_000, 30, 200, "diag"):
        X = blobs(N, D, K, 1.0)
        ours, theirs = gaussian_mixtures(X, K, form)
        bayesian = gaussian_mixtures(X, K, form, "BayesianGaussianMixture")
        holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
        methods = (
            "score score_samples predict predict_proba bic icl/bic accumulate/predict_proba "
            "adapt/predict_proba partial_fit/predict_proba"
        )
        contests = [
            *shared(ours, theirs, methods, X),
            *shared(ours, theirs, "sample", N),
            *((f"Bayesian {c[0]}", *c[1:]) for c in shared(*bayesian, "score_samples predict", X)),
            (
                "impute a tenth (baseline predict_proba)",
                partial(ours.impute, holed),
                partial(theirs.predict_proba, X),
            ),
        ]
        yield from race(name, f"{form}, {N:,} x {D}, K {K}", contests)


def hmm(name):
    for n_sequences, length, D, K in (1, 200, 1, 2), (1, 300_000, 2, 5), (1500, 100, 10, 12):
        X, means = regimes(n_sequences * length, D, K)
        lengths = [length] * n_sequences
        start = {"means_": means, "covars_": np.ones((K, D))} | hmms.sticky_chain(K)
        ours = hmms.fitter(fastem.GaussianHMM, X, lengths, start)(1)
        theirs = hmms.fitter(hmmlearn.hmm.GaussianHMM, X, lengths, start, implementation="scaling")(
            1
        )
        methods = (
            "score predict predict_proba score_sequences/score filter/score forecast/score "
            "expected_transitions/predict_proba sample_paths/predict adapt/predict_proba "
            "partial_fit/predict_proba"
        )
        scores = scipy.stats.norm.logpdf(X[:, None], means).sum(axis=2)
        given = scores, ours.startprob_, ours.transmat_, lengths
        contests = [*shared(ours, theirs, methods, X, lengths)]
        for function, nearest in ("forward_backward", "predict_proba"), ("viterbi", "predict"):
            own = partial(getattr(fastem.hmm, function), *given)
            baseline = partial(getattr(theirs, nearest), X, lengths)
            contests.append((f"{function} (baseline {nearest})", own, baseline))
        yield from race(name, f"{n_sequences} x {length:,} frames, D {D}, {K} states", contests)


def families(name):
    """An iteration of each other family, against scikit-learn's of Gaussians on the same rows."""
    for N, D, K in (200, 3, 2), (200_000, 10, 10):
        X = blobs(N, D, K, 1.0)
        counts = np.random.default_rng(0).poisson(np.exp(X / 3)).astype(float)
        for emission, data, form in (
            (emissions.StudentT("full"), X, "full"),
            (emissions.FactorAnalyser(2), X, "full"),
            (emissions.Poisson(), counts, "diag"),
            (emissions.Bernoulli(), np.minimum(counts, 1), "diag"),
            (emissions.Categorical(), np.minimum(counts, 4), "diag"),
            (emissions.Multinomial(), counts, "diag"),
            (emissions.Gamma(), np.exp(X), "diag"),
        ):
            start = fastem.Mixture(emission, K, max_iter=1, random_state=0).fit(data[:2000])

            def fit(n_iter, start=start, data=data, K=K):
                settings = {"max_iter": n_iter, "tol": 0, "accelerate": False}
                return fastem.Mixture(start.emission_, K, **settings).fit(data)

            theirs = mixtures.fitter(sklearn.mixture, X, gaussian_mixtures(X, K, form)[0])
            work = f"{type(emission).__name__} (baseline {form} Gaussians); {N:,} x {D}, K {K}"
            yield Row(name, work, "float64", our_iteration(fit, 0.1), peer_iteration(theirs, 0.1))


def factors(name):
    for N, D, R in (200, 8, 2), (100_000, 100, 10):
        X = factor_rows(N, D, R)
        models = (lib.FactorAnalysis(R).fit(X[:3000]) for lib in (fastem, sklearn.decomposition))
        contests = shared(*models, "transform score_samples", X)
        yield from race(name, f"{N:,} x {D}, {R} factors", contests)


def conjugate(name):
    for N, D in (50, 2), (500_000, 10):
        X = blobs(N, D, 1, 1.0)
        prior = fastem.bayes.NormalInverseWishart(np.zeros(D), 1, D + 2, np.eye(D))
        student = scipy.stats.multivariate_t(np.zeros(D), df=3)
        contests = [
            (
                "update (baseline numpy.cov)",
                partial(prior.update, X),
                partial(np.cov, X.T),
            ),
            (
                "log_predictive (baseline SciPy's t)",
                partial(prior.log_predictive, X),
                partial(student.logpdf, X),
            ),
        ]
        yield from race(name, f"{N:,} x {D}", contests)


def whole_jobs(name):
    """Default fits and selection, where the peer has to be restarted to be as reliable."""
    X, series = blobs(2000, 4, 4, 3.0), regimes(3000, 1, 3)[0]

    def restarted():
        fits = (hmmlearn.hmm.GaussianHMM(3, n_iter=100, random_state=seed) for seed in range(10))
        return max(model.fit(series).score(series) for model in fits)

    def searched():
        fits = (sklearn.mixture.GaussianMixture(K, n_init=10).fit(X) for K in range(1, 8))
        return min(model.bic(X) for model in fits)

    selection = fastem.GaussianMixture(random_state=0)
    yield from race(
        name,
        "baseline 10 starts",
        [
            (
                "select K of 1 to 7, 2,000 x 4",
                lambda: fastem.select(selection, X, n_components=range(1, 8)),
                searched,
            ),
            (
                "default HMM fit, 3,000 frames",
                lambda: fastem.GaussianHMM(3, random_state=0).fit(series),
                restarted,
            ),
        ],
    )


SCRIPT = """
import sys, pickle, pandas, sklearn.mixture
X = pandas.read_csv(sys.argv[1])
pickle.dump(sklearn.mixture.GaussianMixture(8, random_state=0).fit(X), open(sys.argv[2], "wb"))
"""


def files(name):
    def python(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "data.csv"), Path(folder, "model.npz")
        for N in 500, 500_000:
            X = blobs(N, 8, 8, 1.5)
            np.savetxt(table, X, "%.6g", ",", header=",".join("abcdefgh"), comments="")
            ours = python("-m", "fastem", "fit", "gmm", table, "-k", "8", "-o", model)
            contest = "fastem fit (baseline a script)", ours, python("-c", SCRIPT, table, model)
            yield from race(name, f"CSV of {N:,} x 8", [contest])
        ubm = gaussian_mixtures(blobs(5000, 60, 64, 1.0), 64, "full")[0]
        contest = (
            "save and load (baseline pickle)",
            lambda: (ubm.save(model), fastem.load(model)),
            lambda: (model.write_bytes(pickle.dumps(ubm)), pickle.loads(model.read_bytes())),
        )
        yield from race(name, "full, D 60, K 64", [contest])


ROWS = {
    "M-mixture": mixture,
    "M-hmm": hmm,
    "M-families": families,
    "M-factors": factors,
    "M-conjugate": conjugate,
    "M-jobs": whole_jobs,
    "M-files": files,
}


def run(name):
    return ROWS[name](name)
