"""The classifier, against discriminant analysis, textbook EM and scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
from sklearn_checks import assert_passes_checks

import fastem
from fastem import CategoricalHMM, GaussianHMM, GaussianMixture, GenerativeClassifier, Mixture
from fastem.exceptions import (
    ConvergenceWarning,
    DegenerateFitWarning,
    FitWarning,
    ImpossibleDataError,
)

RNG = np.random.default_rng(0)
Y = RNG.choice(3, 300, p=[0.5, 0.3, 0.2])
X = RNG.normal(size=(300, 2)) * (1 + 0.3 * Y[:, None]) + np.array([[0, 0], [5, 1], [1, 6]])[Y]
WORDS = [
    np.linspace(0, 1, n)[:: 1 - 2 * (n % 2), None] + RNG.normal(0, 0.2, (n, 1))
    for n in range(10, 50)
]
FALLS = np.arange(40) % 2
WORD = GaussianHMM(3, topology="left-to-right")


def test_one_diagonal_gaussian_is_naive_bayes():
    weights, names = 1 + np.arange(300) % 3, np.array(["b", "c", "a"])[Y]
    ours = GenerativeClassifier(GaussianMixture(covariance_type="diag")).fit(X, names, weights)
    theirs = GaussianNB(var_smoothing=0).fit(X, names, weights)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-9)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.score(X, names, weights), theirs.score(X, names, weights))
    joint = theirs.predict_joint_log_proba(X)[range(300), np.searchsorted(ours.classes_, names)]
    assert_allclose(ours.history_[-1], weights @ joint)


def test_given_priors_and_scale_enter_bayes_rule():
    fitted = GenerativeClassifier(GaussianMixture(), priors=[0.1, 0.2, 0.7], scale=0.5).fit(X, Y)
    odds = np.exp(0.5 * fitted.class_log_likelihoods(X)) * [0.1, 0.2, 0.7]
    assert_allclose(fitted.predict_proba(X), odds / odds.sum(axis=1, keepdims=True))


def test_semi_supervised_em_is_the_textbook_one():
    partial = np.where(np.arange(300) < 40, Y, -1)
    shares = np.eye(3)[Y] * (partial >= 0)[:, None]
    for _ in range(300):
        priors = shares.sum(axis=0) / shares.sum()
        fits = [(np.average(X, 0, w), np.cov(X.T, aweights=w, bias=True)) for w in shares.T]
        joint = np.transpose([multivariate_normal.pdf(X, *fit) for fit in fits]) * priors
        shares[40:] = joint[40:] / joint[40:].sum(axis=1, keepdims=True)
    fitted = GenerativeClassifier(GaussianMixture()).fit(X, partial)
    assert fitted.converged_
    assert_allclose(fitted.priors_, priors, atol=1e-5)
    assert_allclose(fitted.predict_proba(X[40:]), shares[40:], atol=1e-3)
    expected = np.log(joint[range(40), Y[:40]]).sum() + np.log(joint[40:].sum(axis=1)).sum()
    assert_allclose(fitted.history_[-1], expected)


@pytest.mark.parametrize(("form", "least"), [("full", 0.95), ("diag", 0.9)])
@pytest.mark.parametrize("n_labels", [1, 2])
def test_a_label_or_two_a_class_are_enough(form, least, n_labels):
    flowers, kinds = load_iris(return_X_y=True)
    classifier = GenerativeClassifier(GaussianMixture(covariance_type=form))
    for first in (0, 2, 4, 8, 10, 12):  # the seventh virginica looks like a versicolor
        partial = np.where((np.arange(150) % 50 - first) // n_labels == 0, kinds, -1)
        assert classifier.fit(flowers, partial).score(flowers, kinds) > least


HIDDEN = np.arange(300) >= 40
NAMES = np.array(["a", "b", "c"])[Y]


@pytest.mark.parametrize(
    "labels",
    [
        np.where(HIDDEN, np.nan, Y),
        np.where(HIDDEN, "-1", NAMES),
        pd.Series(Y, dtype="Int64").mask(HIDDEN),
        *(pd.Series(NAMES, dtype=kind).mask(HIDDEN) for kind in (object, "string", "category")),
        *([*NAMES[:40].tolist(), *[mark] * 260] for mark in (-1, None, np.nan)),
    ],
)
def test_every_way_of_leaving_a_label_out(labels):
    expected = GenerativeClassifier(GaussianMixture()).fit(X, np.where(HIDDEN, -1, Y))
    fitted = GenerativeClassifier(GaussianMixture()).fit(X, labels)
    assert_array_equal(fitted.predict_proba(X), expected.predict_proba(X))
    assert fitted.score(X, labels) == expected.score(X[:40], Y[:40])


@pytest.mark.parametrize("criterion", ["ml", "mmi"])
def test_sequences_that_differ_only_in_order(criterion):
    partial = np.ma.masked_array(FALLS, np.arange(40) >= 6)
    fitted = GenerativeClassifier(WORD, criterion).fit(WORDS, partial)
    assert_array_equal(fitted.predict(WORDS), FALLS)
    joined = fitted.predict_proba(np.vstack(WORDS), lengths=range(10, 50))
    for words in (WORDS, pd.Series(WORDS, index=range(5, 45)), np.array(WORDS, object)):
        assert_array_equal(joined, fitted.predict_proba(words))


def test_adapted_means_follow_the_formula():
    background = GaussianMixture(2, random_state=0).fit(X[::2])
    fitted = clone(GenerativeClassifier(background, relevance=10)).fit(X, Y)
    for c, own in enumerate(fitted.models_):
        shares = background.predict_proba(X[Y == c])
        means = (shares.T @ X[Y == c] + 10 * background.means_) / (shares.sum(0) + 10)[:, None]
        assert_allclose(own.means_, means)
        assert_array_equal(own.covariances_, background.covariances_)


def test_an_unfitted_background_is_fitted_to_all_the_items():
    model, partial = GaussianMixture(3, random_state=0), np.where(np.arange(300) < 90, Y, -1)
    fitted = GenerativeClassifier(model, "mmi", relevance=2, adapt=["means", "weights"])
    assert fitted.fit(X, partial).score(X, Y) > 0.95
    assert not hasattr(model, "means_")
    assert_array_equal(fitted.background_.means_, model.fit(X).means_)


def test_symbols_that_a_class_has_never_seen():
    texts = [np.array(symbols) for symbols in ([0, 1, 0], [1, 1, 0], [0, 2, 2], [2, 0, 2])]
    fitted = GenerativeClassifier(CategoricalHMM(1), "mmi").fit(texts, [0, 0, 1, 1])
    assert_allclose(fitted.predict_proba(texts), np.eye(2)[[0, 0, 1, 1]], atol=1e-14)
    new = [texts[0], np.array([1, 2, 2]), np.array([1, 1, 2]), np.array([7, 2, 0])]
    assert np.isfinite(fitted.class_log_likelihoods(new)).all()
    assert_array_equal(fitted.predict(new), [0, 1, 0, 1])

    for model in fitted.models_:  # zeros that the user sets
        model.emissionprob_ = model.emissionprob_.round(12)
    with pytest.warns(FitWarning, match="No class can produce sequence 1, sequence 2,"):
        assert_array_equal(fitted.predict(new[:3]), [0, 1, 0])


@pytest.mark.parametrize("form", [np.array, list, lambda y: np.r_[np.nan, y[1:]]])
def test_minus_one_beside_zero_and_one_must_be_explained(form):
    y, model = form(Y - 1), GaussianMixture(1)
    with pytest.raises(ValueError, match=r"unlabelled=None .* unlabelled=-1"):
        GenerativeClassifier(model).fit(X, y)
    three = GenerativeClassifier(model, unlabelled=None).fit(X, y)
    assert_array_equal(three.classes_, [-1, 0, 1])
    assert_array_equal(GenerativeClassifier(model, unlabelled=-1).fit(X, y).classes_, [0, 1])
    assert_array_equal(GenerativeClassifier(model).fit(X, np.where(Y, Y, -1)).classes_, [1, 2])


def test_a_sequence_that_is_too_short_for_every_class():
    fitted = GenerativeClassifier(clone(WORD).set_params(end_states=[2])).fit(WORDS, FALLS)
    with pytest.raises(ImpossibleDataError, match=r"sequence 1: .* too short"):
        fitted.predict([WORDS[0], WORDS[1][:2]])


@pytest.mark.parametrize("classes", [[-1, 1, 1], [-2, -1, 0], ["-1", "0", "1"]])
def test_minus_one_is_a_class_where_it_cannot_be_a_mark(classes):
    labels = np.array(classes)[Y]
    fitted = GenerativeClassifier(GaussianMixture()).fit(X, labels)
    assert_array_equal(fitted.classes_, np.unique(classes))
    assert fitted.score(X, labels) == np.mean(fitted.predict(X) == labels)


def test_minus_one_is_a_class_on_request():
    fitted = GenerativeClassifier(GaussianMixture(), unlabelled=None).fit(X, Y - 1)
    assert list(fitted.classes_) == [-1, 0, 1]


def test_a_column_that_one_class_lacks():
    gappy = np.where((Y == 2)[:, None] & [True, False], np.nan, X)
    with pytest.raises(ValueError, match="In class 2: There are no values in column 0"):
        GenerativeClassifier(GaussianMixture()).fit(gappy, Y)
    adapted = GenerativeClassifier(GaussianMixture(covariance_type="diag"), relevance=1)
    assert_allclose(adapted.fit(gappy, Y).models_[2].means_[0, 0], X[Y < 2, 0].mean(), 1e-3)


def test_warnings_name_the_class():
    with pytest.warns(DegenerateFitWarning, match="In class 2"):
        GenerativeClassifier(GaussianMixture()).fit(X * ((Y < 2)[:, None] | [True, False]), Y)
    with pytest.warns(ConvergenceWarning, match="2 iterations"):
        assert not GenerativeClassifier(GaussianMixture(), "mmi", max_iter=2).fit(X, Y).converged_


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({}, Y[1:], "one label for each of the 300 rows"),
        ({}, 0 * Y, "one class"),
        ({}, Y + 0.5, "continuous"),
        ({}, np.array(["a", 1] * 150, object), "cannot be sorted"),
        ({"model": GaussianNB()}, Y, "model must be"),
        ({"model": WORD}, Y, "whole sequences"),
        ({"model": GaussianMixture(200)}, Y, "In class 0: 200 components"),
        ({"model": Mixture(fastem.emissions.StudentT()), "criterion": "mmi"}, Y, "not StudentT"),
        ({"criterion": "mce"}, Y, "criterion"),
        ({"priors": [0.5, 0.5]}, Y, "priors must have shape"),
        ({"priors": [0.5, 0.5, 0.5]}, Y, "priors sums to"),
        ({"scale": 0}, Y, "scale"),
        ({"adapt": "means"}, Y, "without relevance"),
    ],
)
def test_bad_input_leaves_the_fit_as_it_was(settings, labels, message):
    fitted = GenerativeClassifier(GaussianMixture()).fit(X, Y)
    before = fitted.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        fitted.set_params(**settings).fit(X, labels)
    assert_array_equal(fitted.predict_proba(X), before)


def test_files_pickles_and_column_names(tmp_path):
    frame, names = pd.DataFrame(X, columns=["a", "b"]), pd.Series(Y).map("xyz".__getitem__)
    fitted = GenerativeClassifier(GaussianMixture(), "mmi").fit(frame, names)
    fitted.save(tmp_path / "model.npz")
    for twin in (fastem.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fitted))):
        assert_array_equal(twin.predict_proba(frame), fitted.predict_proba(frame))
        assert_array_equal(twin.predict(frame), fitted.predict(frame))
        with pytest.raises(ValueError, match="feature names"):
            twin.predict(frame[["b", "a"]])


# The checks fit tiny and degenerate data, of which a fit rightly warns.
@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")
@pytest.mark.filterwarnings("ignore:.*does not inherit from `sklearn.base.BaseEstimator`")
@pytest.mark.parametrize("criterion", ["ml", "mmi"])
def test_check_estimator(criterion):
    classifier = GenerativeClassifier(GaussianMixture(covariance_type="diag"), criterion)
    assert_passes_checks(classifier, more_than=50)
