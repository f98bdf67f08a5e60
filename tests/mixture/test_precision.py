"""One odd component or row costs only its own share of a float32 pass, and is still exact."""

import numpy as np
import pytest
import scipy

import fastem
from fastem.data import read_frames
from fastem.emissions import Gaussian
from fastem.inference.mixture import MixtureModel


def clusters(rng, n_components, n_features, n_rows, is_full):
    means = rng.normal(0, 2, (n_components, n_features))
    X = means[rng.integers(n_components, size=n_rows)] + rng.normal(size=(n_rows, n_features))
    shape = np.eye(n_features) if is_full else np.ones(n_features)
    return X.astype(np.float32), means, np.array([shape] * n_components)


def textbook_step(X, weights, means, covariances):
    X, is_full = X.astype(float), covariances.ndim == 3
    roots = np.linalg.cholesky(covariances if is_full else [np.diag(c) for c in covariances])
    white = [
        scipy.linalg.solve_triangular(root, (X - mean).T, lower=True)
        for root, mean in zip(roots, means, strict=True)
    ]
    heights = -np.log(np.einsum("kii->ki", roots) * np.sqrt(2 * np.pi)).sum(axis=1)
    joint = np.log(weights) + heights - 0.5 * np.square(white).sum(axis=1).T
    posteriors = scipy.special.softmax(joint, axis=1)
    new_means = posteriors.T @ X / posteriors.sum(axis=0)[:, None]
    return scipy.special.logsumexp(joint, axis=1), posteriors, new_means


@pytest.fixture
def passes(monkeypatch):
    """The precision of each pass over all the data."""
    made, original = [], MixtureModel._total

    def total(self, data, dtype, threshold):
        made.append(dtype)
        return original(self, data, dtype, threshold)

    monkeypatch.setattr(MixtureModel, "_total", total)
    return made


@pytest.mark.parametrize(("form", "K", "D"), [("diag", 80, 12), ("diag", 16, 5), ("full", 48, 16)])
@pytest.mark.parametrize("oddity", ["narrow", "starved", "dying", "collapsing"])
def test_an_odd_component_is_exact_without_a_second_pass(passes, form, K, D, oddity):
    rng = np.random.default_rng(K)
    X, means, covariances = clusters(rng, K, D, 40_000 if K < 20 else 6000, form == "full")
    weights = np.full(K, 1 / K)
    if oddity == "narrow":
        means[3], covariances[3] = 1000 + rng.random(D), 1e-6 * covariances[3]
        X[:50] = means[3] + 1e-3 * rng.normal(size=(50, D))
    elif oddity == "starved":
        means[3] = 0
        means[3, 0] = X[:, 0].max() + 11
    elif oddity == "dying":
        weights[3] = 1e-50
    else:
        means[3], X[0] = 40, 41
    model = MixtureModel.of(weights, Gaussian(form, means=means, covariances=covariances))
    data = read_frames(X)
    statistics = model.expect(data)
    densities, posteriors, new_means = textbook_step(X, weights, means, covariances)
    assert passes == [np.float32]
    np.testing.assert_allclose(statistics.counts, posteriors.sum(axis=0), rtol=2e-4)
    spread = 1e-3 if oddity == "narrow" else 1
    np.testing.assert_allclose(statistics.emission.means[3], new_means[3], 0, 1e-3 * spread)
    np.testing.assert_allclose(model.log_densities(data), densities, 0, 1e-3)


def test_nearly_singular_components_keep_their_least_variances(passes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 24)) * rng.choice([1, 3], (4000, 1))
    X = (X - X.mean(axis=1, keepdims=True) + 1e-5 * rng.normal(size=(4000, 1))).astype(np.float32)
    covariances = np.array([0.2, 1.8])[:, None, None] * np.cov(X.T.astype(float))
    gaussians = Gaussian(means=np.zeros((2, 24)), covariances=covariances)
    model = MixtureModel.of(np.array([0.5, 0.5]), gaussians)
    single, double = (model.expect(read_frames(X.astype(t))) for t in (np.float32, np.float64))
    assert passes == [np.float32, np.float64]
    least = [np.linalg.eigvalsh(s.emission.second)[:, 0] for s in (single, double)]
    np.testing.assert_allclose(*least, rtol=1e-3)
    assert single.log_likelihood == pytest.approx(double.log_likelihood, abs=0.05)


@pytest.mark.parametrize("form", ["diag", "full"])
def test_a_far_row_gets_the_right_label(form, passes):
    X, means, covariances = clusters(np.random.default_rng(1), 4, 3, 500, form == "full")
    means[:, 0] = 0  # so that only the other columns, which the far one drowns, can decide
    X[::7, 0] = 999_999
    weights, gaussians = np.full(4, 0.25), Gaussian(form, means=means, covariances=covariances)
    densities, posteriors, _ = textbook_step(X, weights, means, covariances)
    mixture = fastem.Mixture.from_parameters(weights, gaussians)
    np.testing.assert_array_equal(mixture.predict(X), posteriors.argmax(axis=1))
    np.testing.assert_allclose(mixture.predict_proba(X), posteriors, atol=1e-3)
    np.testing.assert_allclose(mixture.accumulate(X).counts, posteriors.sum(axis=0), rtol=1e-4)
    assert mixture.score(X) == pytest.approx(densities.mean(), rel=1e-12)
    hmm = fastem.HMM.from_parameters(weights, np.full((4, 4), 0.25), gaussians)
    np.testing.assert_array_equal(hmm.predict(X), posteriors.argmax(axis=1))


def test_sorted_labels_give_the_statistics_of_shuffled_ones():
    rng = np.random.default_rng(2)
    X, means, covariances = clusters(rng, 30, 3, 2000, True)
    model = MixtureModel.of(np.full(30, 1 / 30), Gaussian(means=means, covariances=covariances))
    model, labels = model.replace(groups=np.arange(30) // 3), np.sort(rng.integers(-1, 10, 2000))
    X, order = X.astype(float), rng.permutation(2000)
    ordered = model.expect(read_frames(X, labels=labels))
    shuffled = model.expect(read_frames(X[order], labels=labels[order]))
    np.testing.assert_allclose(ordered.emission.second, shuffled.emission.second, 1e-9, 1e-9)
    assert ordered.log_likelihood == pytest.approx(shuffled.log_likelihood, rel=1e-12)
