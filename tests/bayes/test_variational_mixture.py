"""BayesianGaussianMixture, against exact evidence, enumeration, scikit-learn and simulation."""

import copy
import functools
import itertools

import numpy as np
import pytest
import reference
import sklearn.mixture
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from shared_data import load_columns
from synthetic import blobs, random_problem, state

import fastem
from fastem import BayesianGaussianMixture
from fastem.bayes import Dirichlet, NormalGamma, NormalInverseWishart
from fastem.exceptions import FitWarning

KINDS = ["dirichlet_process", "dirichlet_distribution"]
every_form = pytest.mark.parametrize("form", reference.COVARIANCE_TYPES)
every_kind = pytest.mark.parametrize("kind", KINDS)


def mixture(K, form="full", kind=KINDS[0], **settings):
    settings = {"covariance_type": form, "random_state": 0, **settings}
    return BayesianGaussianMixture(K, weight_concentration_prior_type=kind, **settings)


def prior_of(model):
    values = model.mean_prior_, model.mean_precision_prior_
    values += model.degrees_of_freedom_prior_, model.covariance_prior_
    if model.covariance_type in ("full", "tied"):
        return NormalInverseWishart(*values)
    return NormalGamma(*values, spherical=model.covariance_type == "spherical")


def given_partition(model, X, labels):
    """log p(X | labels). A tied covariance is learnt part by part, with a fresh mean for each."""
    prior, total = prior_of(model), 0.0
    for k in np.unique(labels):
        total += prior.log_evidence(X[labels == k])
        if model.covariance_type == "tied":
            learnt = prior.update(X[labels == k])
            prior = NormalInverseWishart(prior.mean, prior.mean_precision, learnt.dof, learnt.scale)
    return total


@functools.cache
def partition_prior(kind, concentration, K, n):
    """Every labelling of n rows, and its log-probability."""
    labellings = np.array(list(itertools.product(range(K), repeat=n)))
    if kind == "dirichlet_distribution":
        prior = Dirichlet(np.full(K, concentration))
        return labellings, np.array([prior.log_evidence(labels) for labels in labellings])
    counts = np.eye(K)[labellings].sum(axis=1)
    logs = special.betaln(1 + counts, concentration + n - counts.cumsum(axis=1)).sum(axis=1)
    return labellings, logs - special.logsumexp(logs)


# The bound.


@every_form
@every_kind
def test_with_one_component_the_bound_is_the_evidence(form, kind):
    X = random_problem("full", 40, 2, 3)[2]
    model = mixture(1, form, kind).fit(X)
    assert model.lower_bound_ == pytest.approx(prior_of(model).log_evidence(X), rel=1e-12)
    assert model.elbo(X) == pytest.approx(model.lower_bound_, rel=1e-12)
    assert_allclose(model.score_samples(X), prior_of(model).update(X).log_predictive(X))


@every_form
@every_kind
def test_the_bound_lies_between_the_best_labelling_and_the_sum_over_all(form, kind):
    X = blobs([[0, 0], [3, 2]], 3)[0]
    model = mixture(2, form, kind).fit(X)
    labellings, joint = partition_prior(kind, 0.5, 2, len(X))
    joint = joint + [given_partition(model, X, labels) for labels in labellings]
    assert joint.max() - 1e-9 < model.lower_bound_ < special.logsumexp(joint)


@every_form
@every_kind
def test_with_known_labels_the_bound_is_exact(form, kind):
    X, labels = blobs([[0, 0], [3, 2], [1, 5]], [3, 2, 1])
    model = mixture(3, form, kind, weight_concentration_prior=1.7).fit(X, labels=labels)
    labellings, logs = partition_prior(kind, 1.7, 3, len(X))
    expected = logs[(labellings == labels).all(axis=1)].item() + given_partition(model, X, labels)
    assert model.lower_bound_ == pytest.approx(expected, rel=1e-10)


@every_form
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 1000),
    K=st.integers(2, 7),
    D=st.integers(1, 4),
    kind=st.sampled_from(KINDS),
    gaps=st.sampled_from([0, 0.2]),
    accelerate=st.booleans(),
)
def test_the_bound_never_falls(form, seed, K, D, kind, gaps, accelerate):
    X = random_problem(form, 80, 3, D, spread=4, gaps=gaps, seed=seed)[2]
    model = mixture(K, form, kind, init_params="random", max_iter=40, tol=0, accelerate=accelerate)
    weights = np.random.default_rng(seed).uniform(0, 3, len(X))
    assert np.diff(model.fit(X, sample_weight=weights).history_).min() > -1e-9


@every_form
def test_with_missing_values_the_bound_is_close_under_the_evidence(form):
    X = random_problem("full", 200, 1, 2)[2]
    model = mixture(1, form).fit(np.vstack([X, [0.4, np.nan]]))
    learnt = prior_of(model).update(X)
    seen = integrate.quad(lambda y: np.exp(learnt.log_predictive([[0.4, y]]))[0], -30, 30)[0]
    assert 0 < prior_of(model).log_evidence(X) + np.log(seen) - model.lower_bound_ < 0.02


# scikit-learn.


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@every_kind
@pytest.mark.parametrize("reg_covar", [0, 0.01])
@pytest.mark.parametrize(("form", "D"), [("full", 3), ("diag", 1), ("spherical", 1)])
def test_steps_match_scikit_learn(form, D, kind, reg_covar):
    X = random_problem(form, 300, 3, D, spread=4)[2]
    common = {"covariance_type": form, "weight_concentration_prior_type": kind, "tol": 0}
    common |= {"n_components": 5, "reg_covar": reg_covar, "warm_start": True, "max_iter": 1}
    theirs = sklearn.mixture.BayesianGaussianMixture(random_state=0, **common).fit(X)
    ours = BayesianGaussianMixture(accelerate=False, **common)
    for name in ours._parameter_names:
        setattr(ours, name, copy.deepcopy(getattr(theirs, name)))
    for model in (ours, theirs):
        model.set_params(max_iter=15).fit(X)
    for name in (*ours._parameter_names, "weights_", "precisions_", "precisions_cholesky_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8, 1e-11, err_msg=name)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)


# Prediction.


@every_form
@every_kind
def test_the_density_integrates_to_one(form, kind):
    model = mixture(2, form, kind).fit(np.array([[0.0], [1], [2], [7], [8], [9]]))
    steps = np.arange(-30, 30, 0.005)
    densities = np.exp(model.score_samples(np.sinh(steps)[:, None]))
    assert densities @ np.cosh(steps) * 0.005 == pytest.approx(1, abs=1e-9)


@every_form
def test_the_density_is_the_mixture_of_the_components_predictions(form):
    X = blobs([[0, 0], [8, 3]], 10)[0]
    model = mixture(3, form).fit(X)
    parts = np.exp([posterior.log_predictive(X + 1) for posterior in model.posterior_])
    assert_allclose(model.score_samples(X + 1), np.log(model.weights_ @ parts))
    assert model.score(X + 1) == pytest.approx(model.score_samples(X + 1).mean())

    def density(y):
        return np.exp(model.score_samples([[1, y]]))[0]

    marginal = integrate.quad(density, -np.inf, np.inf)[0]
    assert density(np.nan) == pytest.approx(marginal, rel=1e-6)


@every_form
def test_samples_follow_the_predictive_density(form):
    model = mixture(1, form).fit(blobs([[0, 0]], 4)[0])
    drawn, expected = model.sample(20_000)[0], model.posterior_[0].sample_predictive(20_000, 1)
    assert stats.ks_2samp(*map(model.score_samples, (drawn, expected))).pvalue > 1e-3


# How many components.


def separated(k, D, rng):
    """Clusters of unequal sizes and shapes, at least 8 apart."""
    places = rng.permutation(list(itertools.product(range(9 if D == 1 else 3), repeat=D)))[:k]
    shapes = [np.linalg.qr(rng.normal(size=(D, D)))[0] * rng.uniform(0.5, 1.3, D) for _ in places]
    noise = [rng.normal(size=(rng.integers(30, 200), D)) @ shape.T for shape in shapes]
    return np.vstack(
        [9 * at + rng.random(D) + rows for at, rows in zip(places, noise, strict=True)]
    )


def test_fifteen_components_become_the_true_number():
    n_right = 0
    for seed, (k, D) in enumerate(itertools.product(range(1, 9), [1, 2, 3, 4, 6])):
        X = separated(k, D, np.random.default_rng(seed))
        model = mixture(15, kind=KINDS[seed % 2], random_state=seed).fit(X)
        n_right += model.n_occupied_ == k and model.statistics_.counts[k:].sum() < 0.1
    assert n_right >= 38


def test_large_data_are_pruned_too():
    X = blobs([[0, 0], [9, 0], [0, 9]], [50_000, 5000, 500])[0]
    assert_allclose(mixture(15).fit(X).statistics_.counts[:4], [50_000, 5000, 500, 0], atol=2)


@every_kind
def test_old_faithful_has_two_components(kind):
    X = load_columns("faithful/faithful.csv", "eruptions", "waiting")
    model = mixture(15, kind=kind).fit(X)
    assert model.n_occupied_ == 2
    assert_allclose(model.weights_[:2], [0.644, 0.356], atol=0.005)


def test_tight_clusters_far_apart_keep_their_width():
    model = mixture(5).fit(blobs([[0, 0], [1e5, -1e5]], 200)[0])
    assert_allclose(model.covariances_[:2], [np.eye(2)] * 2, atol=0.2)


@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
@pytest.mark.parametrize("place", [0, 20], ids=["inside", "apart"])
def test_a_tight_cluster_keeps_its_width_beside_a_wide_one(form, place):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(0, 1, (400, 2)), rng.normal(place, 1e-3, (200, 2))])
    model = mixture(5, form).fit(X)
    assert model.n_occupied_ == 2
    assert_allclose([np.max(c) for c in model.covariances_[:2]], [1, 1e-6], rtol=0.25)


def lattice(k):
    return blobs([[100 * (i % 11), 100 * (i // 11)] for i in range(k)], 30)[0]


def test_dozens_of_clusters_keep_their_width():
    model = mixture(50, "diag").fit(lattice(44))
    assert_allclose(model.covariances_[:44].mean(axis=0), 1, atol=0.15)


def test_a_default_prior_that_swamps_a_component_is_reported():
    X = blobs([[100 * i] for i in range(100)], 22)[0]  # too small for a part to measure
    with pytest.warns(FitWarning, match="far wider than its rows.*covariance_prior"):
        mixture(100, "diag", init_params="kmeans").fit(X)
    mixture(1, covariance_prior=1e6).fit(lattice(1))


@pytest.mark.parametrize("form", ["full", "tied"])
@pytest.mark.parametrize("outlier", [[1e6, 0], [1e10, 1e10], [1e12, 1e12]])
def test_a_far_outlier_leaves_the_clusters_alone(form, outlier):
    X = np.vstack([blobs([[0, 0], [8, 8], [16, 0]], 200)[0], outlier])
    with pytest.warns(FitWarning, match="far outlier"):
        model = mixture(10, form).fit(X)
    assert_allclose(model.statistics_.counts[:4], [200, 200, 200, 1], atol=0.01)
    if form == "full":
        assert_allclose(model.covariances_[:3], [np.eye(2)] * 3, atol=0.25)


@every_form
def test_the_default_prior_reaches_the_data_from_a_given_mean(form):
    model = mixture(6, form, mean_prior=[0, 0]).fit(blobs([[1000, 1000], [1008, 1000]], 200)[0])
    assert model.n_occupied_ == 2
    assert np.max(model.covariances_[0]) == pytest.approx(1, abs=0.2)


def test_weights_that_sum_to_one_are_reported():
    with pytest.warns(FitWarning, match="60 rows count as 1,"):
        mixture(3).fit(lattice(2), sample_weight=np.full(60, 1 / 60))


def test_rounded_data_are_one_component():
    X = np.random.default_rng(0).normal(0, 1.5, (2000, 1)).round()
    assert mixture(10).fit(X).n_occupied_ == 1


@every_kind
@pytest.mark.parametrize("k", [1, 2, 4])
def test_selection_by_evidence(k, kind):
    X = separated(k, 2, np.random.default_rng(0))
    chosen = fastem.select(mixture(1, kind=kind), X, n_components=range(1, 7), criterion="evidence")
    assert chosen.best_params_ == {"n_components": k}
    assert chosen.table_[k - 1]["evidence"] == pytest.approx(chosen.best_estimator_.elbo(X))


def test_a_point_estimate_has_no_evidence():
    with pytest.raises(ValueError, match="BayesianGaussianMixture"):
        fastem.select(fastem.GaussianMixture(), np.eye(3), criterion="evidence")


# Sequential learning.


@every_form
def test_batches_give_the_posterior_and_the_evidence_of_the_whole(form):
    X, model = random_problem("full", 90, 2, 3)[2], mixture(1, form)
    for batch in np.split(X, [30, 31, 70]):
        model.partial_fit(batch)
    assert model.posterior_[0].kl(prior_of(model).update(X)) == pytest.approx(0, abs=1e-10)
    assert model.history_.sum() == pytest.approx(prior_of(model).log_evidence(X), rel=1e-11)


def test_a_first_batch_too_small_for_the_default_prior_is_reported():
    X = lattice(1)[:5]
    with pytest.warns(FitWarning, match="first batch"):
        mixture(3).partial_fit(X)
    mixture(3, covariance_prior=1).partial_fit(X).partial_fit(X)


def test_a_posterior_set_by_hand_is_the_next_prior():
    X = random_problem("full", 90, 2, 3)[2]
    model = mixture(1).fit(X[:40])
    model.means_ = model.means_ + 1
    expected = model.posterior_[0].update(X[40:])
    assert model.partial_fit(X[40:]).posterior_[0].kl(expected) == pytest.approx(0, abs=1e-10)


@every_kind
def test_a_later_batch_can_open_a_component(kind):
    X, model = blobs([[0, 0], [9, 0], [0, 9]], 200)[0], mixture(8, kind=kind)
    assert [model.partial_fit(b).n_occupied_ for b in np.split(X, 6)] == [1, 1, 2, 2, 3, 3]
    assert model.history_.sum() == pytest.approx(model.elbo(X), abs=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weight_concentration_prior_type": "flat"}, "weight_concentration_prior_type"),
        ({"weight_concentration_prior": 0}, "weight_concentration_prior must be positive"),
        ({"mean_precision_prior": -1}, "mean_precision_prior_? must be positive"),
        ({"mean_prior": [0, 0, 0]}, "mean_prior has shape"),
        ({"degrees_of_freedom_prior": 1}, "degrees_of_freedom_prior must be greater than 1"),
        ({"covariance_prior": [[1, 2], [2, 1]]}, "covariance_prior.* not positive definite"),
        ({"covariance_prior": [1, 2, 3]}, "covariance_prior.* shape"),
        ({"covariance_type": "banded"}, "covariance_type"),
        ({"init_params": "best"}, "init_params"),
        ({"reg_covar": -1}, "reg_covar"),
    ],
)
def test_bad_settings(settings, message):
    X = blobs([[0, 0]], 20)[0]
    model = mixture(2, init_params="kmeans").fit(X).set_params(**settings)
    before = state(model)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    assert state(model) == before


def test_the_weights_cannot_be_set_apart_from_their_posterior():
    with pytest.raises(ValueError, match="weight_concentration_"):
        mixture(1).weights_ = [1.0]


def test_grow_passes_on_what_is_known_of_the_rows():
    X = np.random.default_rng(0).normal(size=(40, 1))
    model = BayesianGaussianMixture(random_state=0).fit(X)
    with pytest.raises(ValueError, match="groups cannot be used"):
        model.grow(X, 2, groups=np.arange(40) // 2)
