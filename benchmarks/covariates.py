"""Models with covariates, on one thread. C1-R needs depmixS4, C3 statsmodels, and C4 StepMix."""

import numpy as np
from threadpoolctl import threadpool_limits

from fastem import HMM, Logit, Mixture
from fastem.emissions import Bernoulli, Gaussian

from .harness import Row, best_time, check_agreement, our_iteration
from .rivals import depmix, numpy_hmm

TARGETS = {"floor": 10, "goal": 50}


def switching(n_frames, K, P, **settings):
    """Return a series of K levels, its covariates, and the model that it came from."""
    rng, leaves = np.random.default_rng(0), 1 - np.eye(K)
    Z = rng.normal(size=(n_frames, P))
    logit = Logit(-3 * leaves, rng.normal(0, 0.7, (K, K, P)) * leaves[..., None], range(P))
    means, variances = 2.0 * np.arange(K)[:, None], np.linspace(0.7, 1.4, K)[:, None]
    emission = Gaussian("diag", means=means, covariances=variances)
    truth = HMM.from_parameters(np.full(K, 1 / K), logit, emission, n_threads=1, **settings)
    return truth.sample(covariates=Z, random_state=1)[0], Z, truth


def worst_default_fit(model, likelihood_to_reach, X, **channels):
    """Return the longest time over three seeds, each of which must do as well as the peer."""
    times = []
    for seed in range(3):
        model.set_params(random_state=seed, n_threads=1)
        times.append(best_time(lambda: model.fit(X, **channels)))
        if model.accumulate(X, **channels).log_likelihood < likelihood_to_reach - 0.01:
            raise AssertionError("fastem's likelihood is the lower")
    return max(times)


def against_numpy(name, work, truth, X, Z, iterate):
    check_agreement(truth.score(X, covariates=Z), iterate()[0], len(X), np.float64)
    ours = our_iteration(lambda n: truth.set_params(n_iter=n, tol=0).fit(X, covariates=Z))
    yield Row(name, f"{work} (NumPy)", "float64", ours, best_time(iterate), **TARGETS)


def transitions(name):
    X, Z, truth = switching(50_000, 3, 2, accelerate=False)
    logit, emission = truth.transition_logit_, truth.emission_
    logits = np.concatenate([logit.intercepts[..., None], logit.coefficients], axis=2)
    start = truth.startprob_, logits, emission.means.ravel(), emission.covariances.ravel()
    design = np.column_stack([np.ones(len(Z)), Z])
    work = "an iteration, 50,000 frames, K 3, 2 covariates on transitions"
    return against_numpy(
        name, work, truth, X, Z, lambda: numpy_hmm.varying_transitions(X[:, 0], design, *start)
    )


def depmixs4(name):
    (row,), (X, Z, _) = transitions(name), switching(50_000, 3, 2)
    yield row._replace(
        work=row.work.replace("NumPy", "depmixS4"), peer=depmix.iteration_time(X, Z, 3)
    )


def markov_switching(name):
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    X, Z, _ = switching(10_000, 2, 1)
    design, results = np.column_stack([np.ones(len(Z)), Z]), []
    peer = MarkovRegression(X[:, 0], 2, exog_tvtp=design, switching_variance=True)
    theirs = best_time(lambda: results.append(peer.fit(cov_type="none")))
    model = HMM(Gaussian(), 2, transition_covariates=[0], stationary=True)
    ours = worst_default_fit(model, results[0].llf, X, covariates=Z)
    work = "default fit, 10,000 frames, K 2, varying transitions (statsmodels)"
    yield Row(name, work, "float64", ours, theirs, **TARGETS)


def latent_class_regression(name):
    from stepmix.stepmix import StepMix

    rng = np.random.default_rng(0)
    Z = rng.normal(size=(50_000, 2))
    logit = Logit(np.zeros(4), rng.normal(0, 0.7, (4, 2)), [0, 1])
    items = Bernoulli(probabilities=rng.uniform(0.1, 0.9, (4, 12)))
    X = Mixture.from_parameters(logit, items).sample(covariates=Z, random_state=1)[0].astype(float)

    same = {"measurement": "binary", "structural": "covariate", "random_state": 0}

    def peer(**settings):
        return StepMix(4, verbose=0, progress_bar=0, **same, **settings)

    def peer_time(n_iter):
        return best_time(lambda: peer(max_iter=n_iter, abs_tol=0).fit(X, Z))

    theirs = (peer_time(13) - peer_time(3)) / 10
    settings = {"tol": 0, "accelerate": False, "n_threads": 1}

    def fit(n_iter):
        return Mixture.from_parameters(logit, items, max_iter=n_iter, **settings).fit(
            X, covariates=Z
        )

    work = "latent class regression, 50,000 x 12, K 4 (StepMix)"
    yield Row(name, f"an iteration, {work}", "float64", our_iteration(fit), theirs, **TARGETS)

    whole = peer()
    theirs = best_time(lambda: whole.fit(X, Z))
    # StepMix's own score also counts its class weights, which the covariates replace.
    found = whole.get_parameters()
    beta, chances = found["structural"]["beta"], found["measurement"]["pis"]
    rival = Mixture.from_parameters(
        Logit(beta[:, 0], beta[:, 1:], [0, 1]), Bernoulli(probabilities=chances)
    )
    model = Mixture(Bernoulli(), 4, weight_covariates=[0, 1])
    ours = worst_default_fit(model, len(X) * rival.score(X, covariates=Z), X, covariates=Z)
    yield Row(name, f"default fit, {work}", "float64", ours, theirs, **TARGETS)


ROWS = {"C1": transitions, "C1-R": depmixs4, "C3": markov_switching, "C4": latent_class_regression}
ON_REQUEST = ("C1-R",)


def run(name):
    with threadpool_limits(1):
        yield from ROWS[name](name)
