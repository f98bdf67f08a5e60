"""MMI's statistics and update, against finite differences and a general optimiser."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from scipy.stats import norm

from fastem import GMMHMM, CategoricalHMM, GaussianHMM, GaussianMixture, GenerativeClassifier
from fastem.discriminative.classifier import bind
from fastem.discriminative.extended_baum_welch import least_damping
from fastem.discriminative.items import read_items
from fastem.discriminative.mmi import ConditionalModel, Labelled
from fastem.discriminative.mmi_pass import MMIPass
from fastem.emissions import Gaussian
from fastem.hmm.base import BaseHMM

pytestmark = pytest.mark.filterwarnings("ignore::fastem.exceptions.DegenerateFitWarning")

SCALE = 0.3
ROUGH = {"tol": 0, "max_iter": 3, "init_params": "kmeans", "random_state": 0}
CHAIN = {"tol": 0, "n_iter": 3, "topology": "left-to-right", "random_state": 0}
MODELS = {
    **{
        form: GaussianMixture(2, covariance_type=form, **ROUGH)
        for form in ("diag", "full", "tied", "spherical")
    },
    "regularised": GaussianMixture(2, reg_covar=1e-3, **ROUGH),
    "hmm": GaussianHMM(3, "full", **CHAIN),
    # The priors keep a state from collapsing on an outlier, where differences are meaningless.
    "ergodic": GaussianHMM(2, covars_prior=1, transmat_prior=2, **{**CHAIN, "topology": "ergodic"}),
    "long chain": GaussianHMM(30, **CHAIN, covars_prior=0.5, covars_weight=2),
    "ending": GaussianHMM(2, end_probabilities=True, **CHAIN),
    "gmmhmm": GMMHMM(2, n_mix=2, **CHAIN),
    "symbols": CategoricalHMM(2, **CHAIN),
}


def problem(name="diag", n=90, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % 3
    X = [rng.standard_t(6, (rng.integers(4, 25), 2)) + np.array([0.2, 0.1 * c]) * c for c in y]
    if name == "symbols":
        X = [np.digitize(x[:, :1], [-1, 0, 1]) for x in X]
    return X, y, rng.uniform(0.5, 2, n)


def criterion(model, X, y, weights, smoothing=0.0):
    classifier = GenerativeClassifier(model).fit(X, y, weights)
    models, items = bind(
        classifier.models_, read_items(X, None, weights, isinstance(model, BaseHMM))
    )
    settings = {"priors": classifier.priors_, "scale": SCALE, "smoothing": smoothing}
    start = ConditionalModel(models=models, anchors=models, **settings)
    return start, Labelled(items, y), classifier


def by_public_scores(estimators, priors, X, y, weights):
    """The conditional log-likelihood, by the estimators' own scoring."""

    def scores(own):
        if isinstance(own, BaseHMM):
            return own.score_sequences(X)
        return [own.score_samples(np.atleast_2d(x)).sum() for x in X]

    joint = SCALE * np.transpose([scores(own) for own in estimators]) + np.log(priors)
    return weights @ log_softmax(joint, axis=1)[np.arange(len(y)), y]


@pytest.fixture(params=["one pass", "two passes"])
def route(request, monkeypatch):
    if request.param == "two passes":
        monkeypatch.setattr(MMIPass, "is_practical", False)


@pytest.mark.parametrize("kind", ["diag", "full", "rows", "gaps", "hmm", "ergodic"])
def test_statistics_give_the_gradient(kind, route):
    X, y, weights = problem()
    if kind == "rows":
        X = np.array([x[0] for x in X])
    if kind == "gaps":
        for x in X:
            x[::3, 1] = np.nan
    start, data, classifier = criterion(MODELS.get(kind, MODELS["full"]), X, y, weights)
    statistics, estimators = start.expect(data), classifier.models_
    assert_allclose(
        statistics.log_likelihood, by_public_scores(estimators, start.priors, X, y, weights)
    )

    def slope(c, name, direction):
        own, values = estimators[c], []
        present = vars(own)[name]
        for step in (1e-6, -1e-6):
            setattr(own, name, present + step * direction)
            values.append(by_public_scores(estimators, start.priors, X, y, weights))
        setattr(own, name, present)
        return (values[0] - values[1]) / 2e-6

    rng = np.random.default_rng(1)
    for c, model in enumerate(start.models):
        gains, losses = (getattr(statistics, f"{side}{c}") for side in ("numerator", "denominator"))
        n, first, second = (
            SCALE * (getattr(gains.emission, name) - getattr(losses.emission, name))
            for name in ("counts", "first", "second")
        )
        C, is_hmm = model.emission.covariances, isinstance(estimators[c], BaseHMM)
        if C.ndim == 2:
            gradients = {"means_": first / C, "covariances_": (second / C - n[:, None]) / (2 * C)}
        else:
            P = np.linalg.inv(C)
            by_covariance = (P @ second @ P - n[:, None, None] * P) / 2
            gradients = {"means_": np.einsum("kij,kj->ki", P, first), "covariances_": by_covariance}
        for name, gradient in gradients.items():
            direction = rng.normal(size=gradient.shape)
            direction = direction + direction.mT if direction.ndim == 3 else direction
            name = "covars_" if is_hmm and name == "covariances_" else name
            assert_allclose(slope(c, name, direction), (gradient * direction).sum(), 1e-4, 1e-6)

        name, sums = ("transmat_", "transitions") if is_hmm else ("weights_", "counts")
        p = getattr(estimators[c], name)
        relative = rng.normal(size=p.shape)
        relative -= (p * relative).sum(axis=-1, keepdims=True)
        predicted = SCALE * ((getattr(gains, sums) - getattr(losses, sums)) * relative).sum()
        assert_allclose(slope(c, name, p * relative), predicted, 1e-4, 1e-6)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_pass_and_two_take_the_same_step(name, dtype, monkeypatch):
    X, y, weights = problem(name, 150)
    start, data, _ = criterion(MODELS[name], [x.astype(dtype) for x in X], y, weights, 5.0)
    assert MMIPass(start.models, data.items, data.edges).is_practical
    one = start.expect(data)
    monkeypatch.setattr(MMIPass, "is_practical", False)
    two, close = start.expect(data), 2e-4 if dtype is np.float32 else 1e-9
    assert_allclose(one.log_likelihood, two.log_likelihood, close)
    assert_allclose(*(start.maximize(s).to_vector(start) for s in (one, two)), close, close)


@pytest.mark.parametrize("name", MODELS)
def test_training_ends_where_no_direction_gains(name):
    X, y, weights = problem(name)
    start, data, _ = criterion(MODELS[name], X, y, weights, 20.0)
    fitted = GenerativeClassifier(MODELS[name], "mmi", scale=SCALE).fit(X, y, weights)
    assert fitted.converged_
    assert (np.diff(fitted.history_) >= 0).all()
    assert fitted.history_[-1] > fitted.history_[0] + 1

    def objective(model):
        return model.expect(data).log_likelihood + model.log_prior

    end = replace(start, models=[own._model() for own in fitted.models_])
    assert_allclose(objective(end), fitted.history_[-1])
    point = end.to_vector(end)
    for direction in np.random.default_rng(0).normal(size=(3, len(point))) * (point != 0):
        for sign in (-1, 1) if name in ("diag", "ending", "gmmhmm", "symbols") else ():
            nearby = end.from_vector(point + sign * 1e-3 * direction)
            assert objective(nearby) < fitted.history_[-1] + 1e-4


def test_the_optimum_is_a_general_optimisers():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    x = rng.exponential(1 + y) + y
    first = np.array([[x[y == c].mean(), np.log(x[y == c].std())] for c in (0, 1)])

    def loss(vector):
        means, deviations = vector[::2], np.exp(vector[1::2])
        fit = log_softmax(0.5 * norm.logpdf(x[:, None], means, deviations), axis=1)[range(400), y]
        was = np.exp(first[:, 1])
        kl = np.log(deviations / was) + (was**2 + (first[:, 0] - means) ** 2) / 2 / deviations**2
        return 0.5 * 30 * (kl - 0.5).sum() - fit.sum()

    best = scipy.optimize.minimize(loss, first.ravel(), tol=1e-9)
    fitted = GenerativeClassifier(GaussianMixture(), "mmi", scale=0.5, smoothing=30).fit(
        x[:, None], y
    )
    assert_allclose(fitted.history_[-1], -best.fun, 1e-8)
    assert_allclose([own.means_.item() for own in fitted.models_], best.x[::2], 1e-3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["diag", "full"]), st.integers(1, 4))
def test_the_least_damping_is_where_a_variance_vanishes(seed, form, D):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(D, D + 2))
    C = factor @ factor.T * (np.eye(D) if form == "diag" else 1)
    held = C.diagonal()[None] if form == "diag" else C[None]
    gaussian = Gaussian(form, means=np.zeros((1, D)), covariances=held)
    X, weights = rng.normal(size=(12, D)), rng.normal(size=(12, 1))
    sides = [gaussian.accumulate(X, np.maximum(sign * weights, 0)) for sign in (1, -1)]
    least = least_damping(gaussian, (sides[0] + -1.0 * sides[1]).about(gaussian.means))[0]

    def smallest_variance(damping):
        n = weights.sum() + damping
        mean = (weights * X).sum(axis=0) / n
        covariance = ((weights * X).T @ X + damping * C) / n - np.outer(mean, mean)
        return min(covariance.diagonal() if form == "diag" else np.linalg.eigvalsh(covariance))

    assert abs(smallest_variance(least)) < 1e-7 < smallest_variance(least + 1)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from(list(MODELS)), st.sampled_from([0.02, 1.0, 5.0]))
def test_the_objective_never_falls_even_without_smoothing(seed, name, scale):
    settings = {"scale": scale, "smoothing": 0, "max_iter": 8, "tol": 0}
    fitted = GenerativeClassifier(MODELS[name], "mmi", **settings).fit(*problem(name, 45, seed))
    assert len(fitted.history_) == 9
    assert (np.diff(fitted.history_) >= 0).all()


@pytest.mark.parametrize("name", ["diag", "hmm"])
def test_units_do_not_matter(name):
    X, y, _ = problem()
    moved = [x * [1e-7, 1e4] + [1e-3, 1e9] for x in X]
    classifier = GenerativeClassifier(MODELS[name], "mmi", max_iter=6, tol=0)
    expected = classifier.fit(X, y).predict_proba(X)
    assert_allclose(classifier.fit(moved, y).predict_proba(moved), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["full", "gmmhmm"])
def test_any_thread_count_gives_the_same_bits(name):
    X, y, _ = problem(n=3000)
    classifier = GenerativeClassifier(MODELS[name], "mmi", max_iter=3, tol=0)
    histories = [classifier.set_params(model__n_threads=n).fit(X, y).history_ for n in (1, 3)]
    assert_array_equal(*histories)


def test_frozen_parameters_stay():
    X, y, _ = problem()
    model = GaussianHMM(2, params="mc", **CHAIN)
    ml, mmi = (GenerativeClassifier(model, c).fit(X, y).models_[0] for c in ("ml", "mmi"))
    assert_array_equal(ml.transmat_, mmi.transmat_)
    assert not np.allclose(ml.means_, mmi.means_)


@pytest.mark.parametrize("smoothing", [0, 20])
def test_classes_without_any_doubt_stay_as_they_are(smoothing, route):
    X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([0, 1000], 30)[:, None]
    settings = {"scale": 1, "smoothing": smoothing}
    fitted = GenerativeClassifier(GaussianMixture(), "mmi", **settings).fit(X, X[:, 0] > 500)
    assert fitted.converged_
    assert_allclose(fitted.models_[1].means_[0], X[30:].mean(axis=0))
