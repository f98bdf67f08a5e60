"""Semi-Markov models, against enumeration, a dense recursion and published fits."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from shared_data import shared_path

import fastem
from fastem import HMM
from fastem.emissions import Autoregressive, Categorical, Gaussian, NegativeBinomial, Poisson
from fastem.exceptions import ImpossibleDataError
from fastem.uncertainty.simulation import simulated

START = np.array([0.5, 0.3, 0.2])
JUMPS = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.1, 0.9, 0]])
MEANS = np.array([[0.0], [2.0], [4.0]])
TABLE = np.array([[0.1, 0.5, 0.4, 0], [0, 0.2, 0.3, 0.5], [0.7, 0.1, 0.1, 0.1]])
STAYS = {
    "Poisson": (Poisson(rates=[[2], [0.5], [6]]), [stats.poisson(r) for r in (2, 0.5, 6)]),
    "NegativeBinomial": (
        NegativeBinomial(means=[[2], [5], [3]], sizes=[[0.2], [1], [9]]),
        [stats.nbinom(s, s / (s + m)) for m, s in [(2, 0.2), (5, 1), (3, 9)]],
    ),
    "table": (
        Categorical(probabilities=TABLE),
        [stats.rv_discrete(values=(range(4), row)) for row in TABLE],
    ),
}


def model_of(durations, **settings):
    emission = Gaussian("diag", means=MEANS, covariances=np.ones((3, 1)))
    return HMM.from_parameters(START, JUMPS, emission, durations=durations, **settings)


def log_tables(laws, n):
    """Return the log-probabilities of each length less one, and of at least that."""
    with np.errstate(divide="ignore"):  # a table gives most lengths a probability of 0
        masses = np.array([law.logpmf(np.arange(n + 2000)) for law in laws])
    return masses, np.logaddexp.accumulate(masses[:, ::-1], axis=1)[:, ::-1]


def enumerated(laws, scores):
    """Return every path, and its log-probability together with the scores."""
    paths = np.array(list(itertools.product(range(3), repeat=len(scores))))
    masses, survivals = log_tables(laws, len(scores))
    joint = scores[np.arange(len(scores)), paths].sum(axis=1) + np.log(START[paths[:, 0]])
    for i, path in enumerate(paths):
        stays = [(k, len(list(run)) - 1) for k, run in itertools.groupby(path)]
        for (k, extra), (following, _) in itertools.pairwise(stays):
            joint[i] += masses[k, extra] + np.log(JUMPS[k, following])
        joint[i] += survivals[stays[-1]]
    return paths, joint


def marginals(paths, joint):
    return np.einsum("p,ptk->tk", special.softmax(joint), np.eye(3)[paths])


def dense_score(laws, scores):
    """The forward recursion over every length, in logarithms."""
    masses, survivals = log_tables(laws, len(scores))
    weights = np.log(START)[:, None]
    for t, frame in enumerate(scores):
        weights = weights + frame[:, None]
        leaving = np.logaddexp.reduce(weights + masses[:, : t + 1], axis=1)
        with np.errstate(divide="ignore"):
            entering = np.logaddexp.reduce(leaving[:, None] + np.log(JUMPS), axis=0)
        weights = np.column_stack([entering, weights])
    return special.logsumexp(weights[:, 1:] + survivals[:, : len(scores)])


@pytest.mark.parametrize("name", STAYS)
def test_inference_matches_enumeration(name):
    (durations, laws), X = STAYS[name], np.array([[0.3, 1.2, 3.0, 2.5, 4.1, -0.2]]).T
    model, scores = model_of(durations), stats.norm.logpdf(X, MEANS.T)
    paths, joint = enumerated(laws, scores)
    assert_allclose(model.score(X), special.logsumexp(joint), rtol=1e-13)
    assert_allclose(model.predict_proba(X), marginals(paths, joint), rtol=1e-11)
    best, path = model.decode(X)
    assert_allclose(best, joint.max(), rtol=1e-13)
    assert_array_equal(path, paths[joint.argmax()])
    filtered = [marginals(*enumerated(laws, scores[: t + 1]))[-1] for t in range(len(X))]
    assert_allclose(model.filter(X), filtered, rtol=1e-11)
    ahead = marginals(*enumerated(laws, np.vstack([scores[:3], np.zeros((3, 3))])))[3:]
    assert_allclose(model.forecast(X[:3], n_steps=3).states, ahead, rtol=1e-11)
    assert_allclose(model.forecast([X, X[:3]], n_steps=3).observations[1], ahead @ MEANS)
    online = model.online_filter()
    assert_allclose(online.forecast().states[0], START)
    assert_allclose([online.update(x[0]) for x in X[:3]], filtered[:3], rtol=1e-11)
    assert_allclose(online.forecast(3).states, ahead, rtol=1e-11)
    assert_allclose(online.update(X[3:]), filtered[3:], rtol=1e-11)
    assert_allclose(online.log_likelihood, special.logsumexp(joint), rtol=1e-13)
    drawn = model.sample_paths(X, n_paths=20_000, random_state=0)
    shares = np.bincount(drawn @ 3 ** np.arange(5, -1, -1), minlength=len(paths)) / len(drawn)
    assert_allclose(shares, special.softmax(joint), atol=0.012)


@pytest.mark.parametrize("name", STAYS)
@pytest.mark.parametrize("contrast", [0.05, 1, 30])
def test_no_stay_that_matters_is_dropped(name, contrast):
    """The data have stays far longer than the model expects, and an outlier."""
    (durations, laws), rng = STAYS[name], np.random.default_rng(0)
    X = contrast * MEANS[np.repeat([0, 2, 1, 0], [250, 3, 120, 60])] + rng.normal(size=(433, 1))
    X[300] = 1e3
    model = model_of(durations)
    model.emission_.means = contrast * MEANS
    expected = dense_score(laws, stats.norm.logpdf(X, contrast * MEANS.T))
    assert_allclose(model.score(X), expected, rtol=1e-14)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_no_stay_is_dropped_that_a_later_peak_of_its_table_revives(seed):
    rng = np.random.default_rng(seed)
    table = special.softmax(rng.normal(0, 15, (3, 60)).cumsum(axis=1), axis=1)
    table[rng.random(table.shape) < 0.05 * (seed % 2)] = 0
    table /= table.sum(axis=1, keepdims=True)
    laws = [stats.rv_discrete(values=(range(60), row)) for row in table]
    X = MEANS[rng.integers(3, size=10).repeat(30)] + rng.normal(size=(300, 1))
    expected = dense_score(laws, stats.norm.logpdf(X, MEANS.T))
    assert_allclose(model_of(Categorical(probabilities=table)).score(X), expected, rtol=1e-13)


def test_a_stay_far_shorter_than_expected_does_not_underflow():
    laws, X = [stats.poisson(1500)] * 3, 40 * MEANS[np.repeat([0, 1, 2], 5)]
    model = model_of(Poisson(rates=np.full((3, 1), 1500)))
    model.emission_.means = 40 * MEANS
    assert_allclose(model.score(X), dense_score(laws, stats.norm.logpdf(X, 40 * MEANS.T)))
    assert_array_equal(model.predict(X), np.repeat([0, 1, 2], 5))


def test_the_rounding_of_a_score_does_not_grow_with_the_sequence():
    """If it did, a fit would take the noise for a fall, and halve its steps again and again."""
    model, X = model_of(STAYS["Poisson"][0]), np.random.default_rng(0).normal(size=(30_000, 1))
    model.emission_.means = 0 * MEANS
    assert_allclose(model.score(X), stats.norm.logpdf(X).sum(), rtol=1e-15)


def test_geometric_stays_are_the_hmm():
    staying = np.array([[0.9], [0.5], [0.97]])
    semi = model_of(NegativeBinomial(means=staying / (1 - staying), sizes=np.ones((3, 1))))
    hmm = HMM.from_parameters(START, staying * np.eye(3) + (1 - staying) * JUMPS, semi.emission_)
    X, lengths = hmm.sample(600, 0)[0], [400, 1, 199]
    for method in "score", "predict_proba", "filter", "predict", "residuals":
        assert_allclose(*(getattr(own, method)(X, lengths) for own in (semi, hmm)), atol=1e-10)
    assert_allclose(semi.long_run_shares_, hmm.long_run_shares_)
    settings = {"n_iter": 500, "tol": 1e-11, "startprob_prior": 1}
    semi.set_params(frozen="durations.sizes", **settings).fit(X, lengths)
    hmm.set_params(**settings).fit(X, lengths)
    assert_allclose(semi.score(X, lengths), hmm.score(X, lengths), atol=1e-7)
    assert_allclose(semi.mean_stays_, hmm.mean_stays_, rtol=1e-4)
    assert semi.n_parameters_ == hmm.n_parameters_


@pytest.mark.parametrize("name", STAYS)
def test_a_default_fit_reaches_the_optimum_near_the_truth(name, tmp_path):
    truth = model_of(STAYS[name][0], startprob_prior=1)
    truth.emission_.means = 1.5 * MEANS
    X, lengths = np.vstack([truth.sample(50, seed)[0] for seed in range(16)]), [50] * 16
    family = type(STAYS[name][0])()
    model = HMM(Gaussian("diag"), 3, durations=family, startprob_prior=1, random_state=0)
    model.fit(X, lengths)
    assert model.score(X, lengths) > truth.fit(X, lengths).score(X, lengths) - 0.01
    assert np.diff(model.history_).min() > -1e-9
    model.save(tmp_path / "model")
    assert fastem.load(tmp_path / "model").score(X, lengths) == model.score(X, lengths)
    assert "stay - 1" in str(model.summary())


def test_weights_sources_and_threads_give_the_same_statistics():
    model = model_of(STAYS["NegativeBinomial"][0])
    parts = [model.sample(n, n)[0] for n in (9000, 30, 9001)]
    expected = model.accumulate([parts[0], parts[0], parts[2]])
    batches = [fastem.Batch(X, sample_weight=[w]) for X, w in zip(parts, [2, 0, 1], strict=True)]
    for found in model.accumulate(parts, sample_weight=[2, 0, 1]), model.accumulate(batches):
        assert_allclose(found.log_likelihood, expected.log_likelihood)
        assert_allclose(found.transitions, expected.transitions)
        assert_allclose(found.durations.gradient, expected.durations.gradient)
    one, two = (model.set_params(n_threads=n).accumulate(parts) for n in (1, 2))
    assert_array_equal(one.durations.gradient, two.durations.gradient)


@pytest.mark.parametrize("is_bootstrap", [False, True])
def test_drawn_stays_have_their_distribution(is_bootstrap):
    model = model_of(STAYS["table"][0])
    X, states = model.sample(30_000, 0)
    if is_bootstrap:  # which gives new labels to the frames that have one
        raw = model._read_data(X, None, labels=states)
        states = simulated(model._as_latent(raw)[0], raw, np.random.default_rng(0)).labels
    stays = np.array([(k, len(list(run))) for k, run in itertools.groupby(states)])[:-1]
    for k, row in enumerate(TABLE):
        own = stays[stays[:, 0] == k, 1]
        assert_allclose(np.bincount(own - 1, minlength=4) / len(own), row, atol=0.03)


def test_residuals_and_forecast_intervals_know_the_age_of_a_stay():
    (durations, laws), X = STAYS["Poisson"], np.array([[0.3, 1.2, 3.0, 2.5, 4.1]]).T
    model, scores = model_of(durations), stats.norm.logpdf(X, MEANS.T)
    blank = np.zeros((1, 3))
    ahead = [marginals(*enumerated(laws, np.vstack([scores[:t], blank])))[-1] for t in range(6)]
    shares = np.vecdot(ahead[:-1], stats.norm.cdf(X, MEANS.T))
    assert_allclose(model.residuals(X)[:, 0], stats.norm.ppf(shares), atol=1e-10)
    ends = np.reshape(model.forecast(X).interval(0.9), (2, 1))
    assert_allclose(stats.norm.cdf(ends, MEANS.T) @ ahead[-1], [0.05, 0.95], atol=1e-6)


def test_left_to_right_has_a_last_state_that_is_never_left():
    rng = np.random.default_rng(0)
    stays = 1 + rng.poisson([8, 3, 5], (40, 3))
    X = [10 * MEANS[np.repeat(range(3), own)] + rng.normal(size=(own.sum(), 1)) for own in stays]
    model = HMM(Gaussian(), 3, durations=Poisson(), topology="left-to-right").fit(X)
    assert_allclose(model.mean_stays_, [*stays.mean(axis=0)[:2], np.inf], rtol=1e-6)
    assert model.n_parameters_ == 2 + 6


def test_the_other_ways_to_fit():
    truth = model_of(STAYS["Poisson"][0])
    truth.emission_.means = 3 * MEANS
    X, states = truth.sample(400, 0)
    model = HMM(Gaussian(), 3, durations=Poisson(), random_state=0)
    expected = model.fit(X, labels=states).mean_stays_
    assert_allclose(model.fit(X).mean_stays_, expected, rtol=0.05)
    assert_allclose(model.set_params(training="viterbi").fit(X).mean_stays_, expected, rtol=0.05)
    assert_allclose(model.partial_fit(X).mean_stays_, expected, rtol=0.05)
    adapted = truth.adapt(X, relevance=0, parameters="durations")
    assert_allclose(adapted.mean_stays_, expected, rtol=0.05)
    blank = HMM(Gaussian(), durations=Poisson(), random_state=0)
    assert fastem.select(blank, X, n_components=[1, 3, 4]).best_params_ == {"n_components": 3}
    kinds = fastem.select(blank.set_params(n_components=3), X, durations=[None, Poisson()])
    assert kinds.best_params_["durations"] is not None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"durations": Gaussian()}, "durations must be Poisson"),
        ({"durations": "poisson"}, "durations must be Poisson"),
        ({"durations": Poisson(), "stationary": True}, "cannot be used with stationary"),
        ({"durations": Poisson(rates=[[1.0]])}, "rates must have shape"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        HMM(Gaussian(), 2, **settings).fit(np.arange(20.0))


def test_what_the_durations_rule_out_is_refused():
    model, X = model_of(STAYS["table"][0]), np.zeros((6, 1))
    assert model.score(X, labels=[1] * 6) == -np.inf
    with pytest.raises(ImpossibleDataError, match="sequence 0, frame 4"):
        model.predict(X, labels=[1] * 6)
    model.transmat_ = np.full((3, 3), 1 / 3)
    with pytest.raises(ValueError, match=r"transmat_\[0, 0\] must be 0"):
        model.score(X)
    series = model_of(STAYS["Poisson"][0]).sample(200, 0)[0]
    model = HMM(Autoregressive(), 2, durations=Poisson(), random_state=0).fit(series)
    assert model.forecast(series).observations.shape == (1, 1)
    with pytest.raises(ValueError, match="one step ahead"):
        model.forecast(series, n_steps=2)


# The references are direct maximisations, confirmed by mhsmm 0.4.21.


def test_earthquakes():
    X = np.genfromtxt(shared_path("earthquakes/earthquakes.csv"), delimiter=",", skip_header=1)[
        :, 1
    ]
    three = HMM.from_parameters(
        START, JUMPS, Poisson(rates=[[13], [20], [30]]), durations=Poisson(rates=[[10], [8], [4]])
    )
    assert_allclose(three.score(X), -337.314119, atol=1e-6)
    model = HMM(Poisson(), 2, durations=Poisson(), startprob_prior=1, random_state=0).fit(X)
    assert_allclose(model.score(X), -349.118919, atol=1e-4)
    errors = model.standard_errors(X)
    assert_allclose(errors.durations_.rates[:, 0], [2.1906, 2.3384], rtol=0.01)
    assert_allclose(errors.emission_.rates[:, 0], [0.53824, 0.92328], rtol=0.01)
    assert_allclose(errors.mean_stays_, [2.1906, 2.3384], rtol=0.01)


def test_response_times():
    X = np.genfromtxt(shared_path("speed/speed.csv"), delimiter=",", names=True)["rt"]
    model = HMM(Gaussian(), 2, durations=NegativeBinomial(), startprob_prior=1, random_state=0)
    lengths = [168, 134, 137]
    # The reference is a local maximum. A higher one, -79.36, has Poisson stays in one state.
    assert model.fit(X, lengths).score(X, lengths) > -80.088295 - 1e-4
    nearby = NegativeBinomial(means=[[9], [12]], sizes=[[8], [1]])
    levels = Gaussian(means=[[5.5], [6.4]], covariances=[[[0.04]], [[0.06]]])
    model.set_params(emission=levels, durations=nearby)
    assert_allclose(model.fit(X, lengths).score(X, lengths), -80.088295, atol=1e-4)
    errors = model.standard_errors(X, lengths)
    assert_allclose(errors.durations_.means[:, 0], [1.2177, 2.9896], rtol=0.01)
    assert_allclose(errors.durations_.sizes[:, 0], [8.0297, 0.37381], rtol=0.01)
    assert_allclose(errors.emission_.means[:, 0], [0.017237, 0.016048], rtol=0.01)
