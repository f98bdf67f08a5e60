"""The default start finds what a single k-means start misses, and says how sure it is."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score
from user_emission import Exponential

from fastem import HMM, GaussianMixture, Mixture
from fastem.data import read_frames
from fastem.emissions import Bernoulli, Poisson, StudentT
from fastem.start.divisions import cut_in_two
from fastem.start.focus import focus
from fastem.start.moves import clumps, exchanges
from fastem.start.prices import Removal, Split


def clusters(centres, sizes, spreads=1.0, seed=0):
    rng, centres = np.random.default_rng(seed), np.asarray(centres, float)
    labels = rng.permutation(np.arange(len(centres)).repeat(sizes))
    spreads = np.broadcast_to(spreads, centres.shape)
    return rng.normal(centres[labels], spreads[labels]), labels


def from_truth(X, labels, form):
    parts = [X[labels == k] for k in range(labels.max() + 1)]
    spreads = [np.cov(part.T) if form == "full" else part.var(axis=0) for part in parts]
    means, weights = [part.mean(axis=0) for part in parts], np.bincount(labels) / len(X)
    return GaussianMixture.from_parameters(weights, means, spreads, form).fit(X)


def side_by_side():
    X, labels = clusters([[0, 0, 0], [7, 0, 0], [14, 0, 0]], 500, [1, 40, 25])
    return X @ np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0], labels


HARD = {
    "noise columns": lambda: clusters(np.outer([0, 12, 24, 36], np.eye(20)[7]), 300),
    "side by side": side_by_side,
    "a spike": lambda: clusters([[0, 0, 0], [0.5, -1, 0.3]], [3000, 90], [[1], [0.1]]),
    "a core and a halo": lambda: clusters([[0] * 4, [0] * 4, [30] * 4], 600, [[1], [5], [1]]),
    "too rare for a sample": lambda: clusters([[0, 0], [9, 0], [0, 40]], [150_000, 150_000, 12]),
    "many": lambda: clusters(9 * np.indices((4, 4, 4)).reshape(3, -1).T, 40 + np.arange(64) * 4),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", HARD)
def test_the_default_fit_is_as_good_as_em_from_the_truth(name, seed):
    X, labels = HARD[name]()
    form = "diag" if name == "many" else "full"
    fit = GaussianMixture(labels.max() + 1, covariance_type=form, random_state=seed).fit(X)
    assert (from_truth(X, labels, form).score(X) - fit.score(X)) * len(X) < 1


@pytest.mark.filterwarnings("ignore:There is a far outlier")
def test_outliers_get_no_student_t_of_their_own():
    X, labels = clusters([[0, 0], [0, 12], [12, 0], [12, 12]], 400)
    X[:8] = np.random.default_rng(0).uniform(1e4, 1e7, (8, 2))
    found = Mixture(StudentT(), 4, random_state=0).fit(X).predict(X)
    assert adjusted_rand_score(labels[8:], found[8:]) > 0.99


def test_clear_clusters_need_one_start():
    fit = GaussianMixture(2, random_state=0).fit(clusters([[0, 0], [20, 0]], 10**4)[0])
    assert (fit.n_starts_, fit.n_agreeing_starts_) == (1, 1)


def test_repeats_count_as_starts():
    fit = GaussianMixture(2, n_init=3, random_state=0).fit(clusters([[0, 0], [20, 0]], 10**4)[0])
    assert (fit.n_starts_, fit.n_agreeing_starts_) == (3, 3)


def test_starts_disagree_on_noise():
    X = np.random.default_rng(0).random((1500, 12)) < 0.5
    fit = Mixture(Bernoulli(), 3, random_state=0).fit(X)
    assert 1 <= fit.n_agreeing_starts_ < fit.n_starts_


@pytest.mark.parametrize("form", ["full", "diag"])
def test_online_em_makes_room_for_clusters_that_come_late(form):
    centres = [[0, 0], [0, 15], [15, 0], [15, 15]]
    X, labels = clusters(centres, 1200)
    model = GaussianMixture(4, covariance_type=form, random_state=0)
    for batch in np.split(X[np.argsort(labels, kind="stable")], 12):
        model.partial_fit(batch)
    assert adjusted_rand_score(labels, model.predict(X)) > 0.99


def test_online_em_keeps_the_places_of_components_that_stay():
    X = clusters([[0, 0], [20, 0]], 1000)[0]
    model = GaussianMixture(3, random_state=0).partial_fit(X)
    before = model.predict([[0, 0], [20, 0]])
    is_alone = np.bincount((model.means_[:, 0] > 10) * 1) == 1
    model.partial_fit(clusters([[0, 50]], 1000)[0])
    assert len(set(model.predict([[0, 0], [20, 0], [0, 50]]))) == 3
    assert model.predict([[0, 0], [20, 0]])[is_alone] == before[is_alone]


def test_the_focus_has_every_far_row_and_is_unbiased():
    X = clusters([[0, 0], [8, 0], [0, 60]], [50_000, 50_000, 10])[0]
    model = GaussianMixture.from_parameters([0.5, 0.5], [[0, 0], [8, 0]], [np.eye(2)] * 2)._model()
    sample, excess = focus(model, read_frames(X), 8000, np.random.default_rng(0))
    is_far = sample.X[:, 1] > 30
    assert_allclose(sample.item_weights[is_far], np.ones(10))
    assert not excess[is_far].any()
    assert sample.total_weight == pytest.approx(len(X), rel=0.1)


def test_a_cut_falls_in_the_gap():
    X, labels = clusters([[0, 0, 0], [0, 9, 0]], [900, 100])
    is_parted = cut_in_two(X)
    assert np.mean(is_parted == labels) > 0.97


components = st.integers(0, 5)


@settings(derandomize=True, deadline=None)
@given(st.lists(components), st.lists(st.tuples(components, components, st.booleans())))
def test_exchanges_never_conflict(parents, pairs):
    splits = [Split(1.0, parent, None) for parent in parents]
    removals = [Removal(0.0, a, b, merges or None) for a, b, merges in pairs if a != b]
    chosen = exchanges(splits, removals, 0)
    gone = [removal.gone for _, removal in chosen]
    assert len(set(gone)) == len(gone)
    assert not set(gone) & {k for split, removal in chosen for k in (split.parent, removal.heir)}


@pytest.mark.filterwarnings("ignore::fastem.exceptions.DegenerateFitWarning")
@pytest.mark.parametrize("seed", range(5))
def test_one_outlier_does_not_send_the_search_round_in_circles(seed):
    X, labels = clusters([[0, 0], [10, 10], [20, 20]], 333, seed=seed)
    X[0] = 1000
    found = GaussianMixture(4, random_state=0).fit(X).predict(X)
    assert adjusted_rand_score(labels[1:], found[1:]) == 1
    assert GaussianMixture(3, random_state=0).fit(X).converged_


def test_labels_keep_a_cluster_that_only_all_the_data_show():
    X, truth = clusters([[0, 0], [10, 10], [40, 40]], [100_000, 100_000, 30])
    labels = np.where((np.arange(len(X)) < 10) & (truth < 2), truth, -1)
    fit = GaussianMixture(3, random_state=1).fit(X, labels=labels)
    assert_allclose(fit.means_[:, 0], [0, 10, 40], atol=0.5)


def test_a_labelled_sample_has_the_rows_that_have_weight():
    X, truth = clusters([[0, 0], [10, 10], [20, 20]], 50_000)
    rows = np.arange(len(X))
    fit = GaussianMixture(3, random_state=0)
    fit.fit(X, sample_weight=rows < 100, labels=np.where(rows < 2, truth, -1))
    assert_allclose(np.sort(fit.means_[:, 0]), [0, 10, 20], atol=0.6)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_clusters_are_matched_to_given_covariances(order):
    X = clusters([[0], [10]], 300, [[0.1], [3]])[0]
    given = {"precisions_init": np.array([100, 1 / 9])[order], "frozen": "covariances"}
    fit = GaussianMixture(2, covariance_type="spherical", random_state=0, **given).fit(X)
    assert_allclose(fit.means_[:, 0], np.array([0, 10])[order], atol=0.5)


def test_clusters_are_matched_to_a_prior_on_the_weights():
    X = clusters([[0], [10]], [800, 200])[0]
    fit = GaussianMixture(2, weights_prior=[200, 800], random_state=0).fit(X)
    assert_allclose(fit.means_[:, 0], [10, 0], atol=0.3)


def test_a_stray_row_takes_no_component_online():
    X = clusters([[0, 0], [10, 10], [20, 20]], 1000)[0]
    model = GaussianMixture(3, random_state=0).partial_fit(X).partial_fit([[1000, 1000]])
    assert model.weights_.min() > 0.2


@pytest.mark.parametrize("seed", range(4))
def test_online_em_follows_counts_that_come_sorted(seed):
    rng, model = np.random.default_rng(seed), Mixture(Poisson(), 3, random_state=0)
    for rate in 2, 2, 25, 25, 90, 90:
        model.partial_fit(rng.poisson(rate, (200, 1)))
    assert_allclose(np.sort(model.emission_.rates[:, 0]), [2, 25, 90], rtol=0.1)


def test_many_unequal_clusters_in_more_columns_than_a_sample_can_fit(monkeypatch):
    monkeypatch.setattr("fastem.start.review.BUDGET", 1e8)  # as if the data were large
    monkeypatch.setattr("fastem.start.mixture.sample_size", lambda *_: 1500)
    rng = np.random.default_rng(0)
    X, labels = clusters(rng.normal(0, 1.5, (24, 40)), (9000 / np.arange(1, 25) ** 1.5).astype(int))
    fit = GaussianMixture(24, covariance_type="diag", random_state=0).fit(X)
    assert adjusted_rand_score(labels, fit.predict(X)) > 0.999


def test_the_pieces_of_one_cluster_form_a_clump():
    overlaps = np.full((5, 5), 1e-3)
    overlaps[np.ix_([0, 2, 4], [0, 2, 4])] = 0.3
    assert [sorted(group) for group in clumps(overlaps, 2)] == [[0, 2, 4]]


def weighted_clusters(seed, n_rows, n_clusters, spread):
    """Return rows, their clusters, and log-normal weights that have nothing to do with either."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_clusters, size=n_rows)
    X = 7 * np.eye(6)[labels] + rng.normal(size=(n_rows, 6))
    return X, labels, rng.lognormal(0, spread, n_rows)


@pytest.mark.filterwarnings("ignore::fastem.exceptions.WeightWarning")
@pytest.mark.parametrize(("form", "kind", "fewest"), [("full", None, 7), ("diag", "sampling", 400)])
@pytest.mark.parametrize("seed", range(3))
def test_a_heavy_row_does_not_get_a_component(seed, form, kind, fewest):
    X, labels, weights = weighted_clusters(seed, 4000, 6, 1)
    X[:, 1] -= 3.8 * (labels == 1)
    X[:, 0] += 7 * (labels == 1)  # so near the first cluster that merging them costs little
    model = GaussianMixture(6, covariance_type=form, random_state=0)
    model.fit(X, sample_weight=weights, weight_kind=kind)
    assert not model.collapsed_
    assert np.bincount(model.predict(X)).min() >= fewest


def test_the_scale_of_the_weights_does_not_spoil_a_small_search():
    X, labels, _ = weighted_clusters(0, 600, 6, 0)
    model = GaussianMixture(6, covariance_type="diag", random_state=0)
    model.fit(X, sample_weight=np.full(600, 1e40), weight_kind="counts")
    assert len(set(zip(labels, model.predict(X), strict=True))) == 6


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(6))
def test_a_trial_that_breaks_a_users_emission_does_not_end_the_search(seed):
    # It has no floor, so a component on zeros alone gets an infinite rate.
    means = np.repeat([[1.0, 5, 2], [20, 1, 9]], 300, axis=0)
    X = np.random.default_rng(seed).exponential(means).round(1)
    fits = [Mixture(Exponential(), K, random_state=seed).fit(X) for K in (2, 3)]
    assert fits[0].score(X) < fits[1].score(X) < np.inf


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", [3, 5])
def test_nor_does_it_end_the_search_of_an_hmm(seed):
    means = np.repeat([[1.0, 5, 2], [20, 1, 9]], 300, axis=0)
    X = np.random.default_rng(seed).exponential(means).round(1)
    # Only a few iterations follow, as plain EM can take a spare state to the zeros by itself.
    model = HMM(Exponential(), 3, random_state=seed).fit(X, callback=lambda it: it.number == 10)
    assert HMM(Exponential(), 2, random_state=seed).fit(X).score(X) < model.score(X) + 5 < np.inf
