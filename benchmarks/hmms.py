"""One EM iteration of an HMM, beside hmmlearn."""

import hmmlearn.hmm
import numpy as np

import fastem

from .harness import Row, check_agreement, our_iteration, peer_iteration
from .workloads import regimes, utterances

NO_TARGET = (None, None)

# Sequences, their length, columns, states, floors, goals.
GAUSSIAN = {
    "H1": (2048, 100, 1, 4, (40, 25), (120, 80)),
    "H2": (2048, 100, 13, 8, (25, 15), (70, 40)),
    "H3": (512, 200, 39, 32, (20, 12), (70, 40)),
    "H4": (128, 500, 13, 128, (30, 15), (100, 50)),
    "H5": (1, 1_000_000, 1, 4, (5, 5), (20, 20)),
    # Ragged, and no multiple of a tile.
    "H1-odd": (1999, (30, 171), 1, 3, (40, 25), NO_TARGET),
    "H2-odd": (1777, (30, 171), 11, 7, (25, 15), NO_TARGET),
    "H3-odd": (333, (90, 311), 37, 29, (20, 12), NO_TARGET),
    "H4-odd": (101, (300, 701), 11, 101, (30, 15), NO_TARGET),
    "H5-odd": (1, 77_777, 11, 19, (5, 5), NO_TARGET),
}
EMISSIONS = ("H-categorical", "H-multinomial", "H-poisson", "H-full", "H-tied", "H-spherical")
ROWS = [*list(GAUSSIAN)[:5], "H6", *list(GAUSSIAN)[5:], *EMISSIONS]


def sticky_chain(K):
    return {"startprob_": np.full(K, 1 / K), "transmat_": 0.8 * np.eye(K) + 0.2 / K}


def fitter(kind, X, lengths, parameters, fit_arguments=None, **settings):
    """Return a function that fits `X` for some iterations from these parameters."""

    def fit(n_iter):
        K = len(parameters["startprob_"])
        model = kind(K, n_iter=n_iter, tol=-np.inf, init_params="", **settings)
        for name, value in parameters.items():
            setattr(model, name, value.copy())
        return model.fit(X, lengths, **fit_arguments or {})

    return fit


def compare(name, work, kind, data, lengths, parameters, targets, peer_settings=None, **settings):
    peer_settings = {"implementation": "scaling"} | (peer_settings or {})
    theirs = fitter(
        getattr(hmmlearn.hmm, kind), data, lengths, parameters, **settings, **peer_settings
    )
    expected, peer_time = theirs(1).transmat_, peer_iteration(theirs)
    dtypes = (np.float32, np.float64) if data.dtype.kind == "f" else (np.int64,)
    for dtype, floor, goal in zip(dtypes, *targets, strict=False):
        X = data.astype(dtype)
        ours = fitter(getattr(fastem, kind), X, lengths, parameters, accelerate=False, **settings)
        check_agreement(ours(1).transmat_, expected, 0.1, dtype)
        yield Row(name, work, dtype.__name__, our_iteration(ours), peer_time, floor, goal)


def sequence_lengths(n_sequences, length, rng):
    """Return equal lengths or, for a range, ragged ones."""
    if np.isscalar(length):
        return np.full(n_sequences, length)
    return rng.integers(*length, n_sequences)


def gaussian_problem(name):
    """Return a row's frames, their lengths, and the parameters to start from."""
    n_sequences, length, D, K, *_ = GAUSSIAN[name]
    rng = np.random.default_rng(0)
    lengths = sequence_lengths(n_sequences, length, rng)
    X, means = regimes(lengths.sum(), D, K)
    start = {"means_": means + rng.normal(0, 0.3, means.shape), "covars_": np.full((K, D), 1.5)}
    return X, lengths, start | sticky_chain(K)


def gaussian(name):
    n_sequences, _, D, K, *targets = GAUSSIAN[name]
    X, lengths, start = gaussian_problem(name)
    work = f"{n_sequences} x {lengths.mean():,.0f} frames, D {D}, {K} states"
    return compare(name, work, "GaussianHMM", X, lengths, start, targets, {"covars_prior": 0})


def words(name):
    recordings, digits = utterances()
    chosen = [recordings[i][:, :26] for i in np.flatnonzero(digits == 0)]
    X, lengths = np.vstack(chosen).astype(float), [len(item) for item in chosen]
    trained = fastem.GMMHMM(8, 4, topology="left-to-right", n_iter=5, tol=0).fit(X, lengths)
    names = ("startprob_", "transmat_", "weights_", "means_", "covars_")
    start = {name: getattr(trained, name) for name in names}
    work = f"GMM-HMM, 8 x 4, {len(lengths)} words, D 26"
    targets, peer_settings = ((20, 20), (60, 60)), {"implementation": "log"}
    return compare(name, work, "GMMHMM", X, lengths, start, targets, peer_settings, n_mix=4)


def emission(name):
    K, D, lengths = 6, 10, np.random.default_rng(0).integers(30, 171, 500)
    rng, family = np.random.default_rng(1), name.removeprefix("H-")
    table, means = rng.dirichlet(np.ones(D), K), rng.normal(size=(K, D))
    covars = {"full": np.tile(np.eye(D), (K, 1, 1)), "tied": np.eye(D), "spherical": np.ones(K)}
    kind, start, settings = {
        "categorical": ("CategoricalHMM", {"emissionprob_": table}, {}),
        "multinomial": ("MultinomialHMM", {"emissionprob_": table}, {"n_trials": 20}),
        "poisson": ("PoissonHMM", {"lambdas_": 30 * table}, {}),
    }.get(family) or (
        "GaussianHMM",
        {"means_": means, "covars_": covars[family]},
        {"covariance_type": family},
    )
    start |= sticky_chain(K)
    truth = getattr(fastem, kind)(K, **settings)
    for attribute, value in start.items():
        setattr(truth, attribute, value)
    X = truth.sample(lengths.sum(), random_state=0)[0]
    work = f"{family}, 500 x 100 frames, {K} states"
    return compare(name, work, kind, X, lengths, start, ((15, 15), NO_TARGET), **settings)


def run(name):
    return (gaussian if name in GAUSSIAN else emission if name in EMISSIONS else words)(name)
