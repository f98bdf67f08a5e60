"""Giving up on components early must change nothing."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import norm
from synthetic import random_problem, state

from fastem import Mixture, emissions
from fastem.discriminative.classifier import bind
from fastem.discriminative.items import read_items
from fastem.discriminative.mmi_pass import MMIPass

# Large enough to be shortlisted, and no multiple of a block or a stage.
SHAPES = [("diag", 64, 8), ("diag", 131, 37), ("diag", 65, 101), ("full", 48, 16), ("full", 67, 29)]


def check_against_every_score(weights, emission, X, top_n=None):
    tol = 3e-3 if X.dtype == np.float32 else 1e-8
    model = Mixture.from_parameters(weights, emission, top_n=top_n)
    log_densities, posteriors = reference.e_step(weights, emission, X, None, None, top_n)
    assert_allclose(model.score_samples(X), log_densities, rtol=tol / 100, atol=tol)
    assert_allclose(posteriors[range(len(X)), model.predict(X)], posteriors.max(axis=1), atol=tol)
    counts = model.accumulate(X).counts
    assert_allclose(counts, posteriors.sum(axis=0), rtol=tol, atol=tol * 1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", [4, 9, 30, 3000])
@pytest.mark.parametrize(("form", "K", "D"), SHAPES)
def test_any_separation(form, K, D, spread, dtype):
    weights, emission, X, _ = random_problem(form, 12 * K + 3, K, D, spread)
    check_against_every_score(weights, emission, X.astype(dtype))


def check_diagonal(weights, means, deviations, X):
    """Compare with every score. The reference's dense matrices would be slow at these widths."""
    tol = 3e-3 if X.dtype == np.float32 else 1e-8
    emission = emissions.Gaussian("diag", means=means, covariances=deviations**2)
    model = Mixture.from_parameters(weights, emission)
    joint = np.log(weights) + np.transpose(
        [norm.logpdf(X, *own).sum(axis=1) for own in zip(means, deviations, strict=True)]
    )
    found, posteriors = model.score_samples(X), softmax(joint, axis=1)
    assert found.dtype == X.dtype
    assert_allclose(found, logsumexp(joint, axis=1), rtol=tol / 1000, atol=tol)
    assert_allclose(model.predict_proba(X), posteriors, atol=tol)
    assert_allclose(posteriors[range(len(X)), model.predict(X)], posteriors.max(axis=1), atol=tol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("D", [161, 513])
def test_frames_of_many_chunks(D, dtype):
    rng = np.random.default_rng(D)
    means, deviations = 0.3 * rng.normal(size=(64, D)), rng.uniform(0.9, 1.1, (64, D))
    X = means[np.arange(293) % 64] + rng.normal(size=(293, D))
    check_diagonal(np.full(64, 1 / 64), means, deviations, X.astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_best_bound_that_misleads(dtype):
    """Clipped to the box, a far row seems nearest to a narrow component, and a wide one has it."""
    rng = np.random.default_rng(0)
    means, deviations = 3 * rng.normal(size=(64, 24)), np.ones((64, 24))
    means[:2, 0], deviations[1, 0] = (20, -20), 3
    means[1, 1:] = means[0, 1:]
    X = means[np.arange(320) % 64] + rng.normal(size=(320, 24))
    X[::64, 0] = 200
    check_diagonal(np.full(64, 1 / 64), means, deviations, X.astype(dtype))


@pytest.mark.parametrize(("form", "K", "D"), SHAPES)
def test_the_best_few(form, K, D):
    weights, emission, X, _ = random_problem(form, 12 * K, K, D, 9)
    check_against_every_score(weights, emission, X, top_n=3)


@pytest.mark.parametrize(("form", "K", "D"), [("diag", 65, 24), ("full", 48, 16)])
def test_any_thread_count_gives_the_same_bits(form, K, D):
    """Whether a tile is shortlisted depends on what the tiles before it cost."""
    weights, emission, X, _ = random_problem(form, 9001, K, D, 20)
    X[np.arange(len(X)) // 300 % 2 == 1] = 0  # where the bounds rule out little
    found = [
        Mixture.from_parameters(weights, emission, n_threads=n).accumulate(X.astype(np.float32))
        for n in (1, 3)
    ]
    assert state(found[0]) == state(found[1])


@pytest.mark.parametrize("length", [1, 7])
@pytest.mark.parametrize(("form", "K", "D"), [("diag", 65, 24), ("full", 48, 16)])
def test_classes_that_compete_in_one_pass(form, K, D, length):
    weights, emission, X, _ = random_problem(form, 490, K, D, 20)
    X[200, 3] = np.nan  # one tile goes without the shortlist
    rivals, n = [emission, emission.replace(means=emission.means + 0.1)], len(X) // length
    raw = read_items(np.split(X, n) if length > 1 else X, None, None, False)
    models, items = bind([Mixture.from_parameters(weights, own) for own in rivals], raw)
    edges, y = np.array([0, n // 2, n]), np.repeat([0, 1], n // 2)
    total, numerators, denominators = MMIPass(models, items, edges).run(np.full(2, 0.5), 1.0)

    steps = [reference.e_step(weights, own, X) for own in rivals]
    shares = log_softmax([step[0].reshape(n, length).sum(axis=1) for step in steps], axis=0)
    assert_allclose(total, shares[y, range(n)].sum())
    doubts = np.exp(shares[1 - y, range(n)])
    for c, (_, posteriors) in enumerate(steps):
        for found, is_counted in ((numerators[c], y == c), (denominators[c], y != c)):
            expected = np.repeat(doubts * is_counted, length) @ posteriors
            assert_allclose(found.counts, expected, atol=1e-10)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([0, 0.1, 1, 3]), st.sampled_from([1, 30, 1e4]))
def test_uneven_widths_units_weights_and_outliers(seed, unevenness, reach):
    rng = np.random.default_rng(seed)
    K, D, units = 70, 25, 10 ** rng.uniform(-6, 6, 25)
    deviations = np.exp(unevenness * rng.normal(size=(K, D))) * units
    means = (100 + 2 * rng.normal(size=(K, D))) * units
    emission = emissions.Gaussian("diag", means=means, covariances=deviations**2)
    weights = np.append(0, rng.dirichlet(np.full(K - 1, 0.3)))
    components = np.repeat(np.arange(K), 8)
    noise = rng.normal(size=(len(components), D))
    noise[::7, rng.integers(D)] *= reach
    X = means[components] + noise * deviations[components]
    model = Mixture.from_parameters(weights, emission)
    scores = norm.logpdf(X[:, None], means, deviations).sum(axis=2)
    found = model.score_samples(X)
    rounding = 1e-14 * abs(means / deviations).max()  # of x s - m
    assert_allclose(found, logsumexp(scores[:, 1:], 1, weights[1:]), rtol=1e-10, atol=rounding)
    assert_allclose(
        found, logsumexp(emission.log_prob(X)[:, 1:], 1, weights[1:]), atol=1e-12, rtol=1e-14
    )


@pytest.mark.parametrize("D", [24, 43])
def test_flat_components_of_many_scales_in_float32(D):
    """As in image patches: every component is flat in one direction, and some in many."""
    rng, K = np.random.default_rng(D), 40
    ranks = np.where(np.arange(K) % 3, D - 1, rng.integers(3, D, K))
    factors = rng.normal(size=(K, D, D)) * (np.arange(D) < ranks[:, None, None])
    factors *= np.geomspace(0.01, 0.1, K)[:, None, None]
    covariances, means = factors @ factors.mT + 1e-8 * np.eye(D), rng.normal(0, 0.01, (K, D))
    own = rng.permutation(701) % K
    X = (means[own] + np.vecdot(factors[own], rng.normal(size=(701, 1, D)))).astype(np.float32)
    weights = rng.dirichlet(np.full(K, 3.0))
    emission = emissions.Gaussian("full", means=means, covariances=covariances)
    check_against_every_score(weights, emission, X)

    model = Mixture.from_parameters(weights, emission)
    assert model.score_samples(X).dtype == np.float32
    posteriors, deviations = reference.e_step(weights, emission, X)[1], X - means[:, None]
    expected = (posteriors.T[:, :, None] * deviations).mT @ deviations
    assert_allclose(model.accumulate(X).emission.second, expected, atol=1e-4)


def test_faint_posteriors_leave_float64_sums_right_to_ten_digits():
    rng, K = np.random.default_rng(0), 96
    weights, means = softmax(rng.normal(0, 3, K)), 1.3 * rng.normal(size=(K, 16))
    X = means[rng.choice(K, 3000, p=weights)] + rng.normal(size=(3000, 16))
    emission = emissions.Gaussian("diag", means=means, covariances=np.ones((K, 16)))
    log_densities, posteriors = reference.e_step(weights, emission, X)
    faint = posteriors / posteriors.max(axis=1, keepdims=True)
    assert np.mean((faint > 2.0**-53) & (faint < 2.0**-40)) > 0.1
    found, counts = Mixture.from_parameters(weights, emission).accumulate(X), posteriors.sum(axis=0)
    assert_allclose(found.log_likelihood, log_densities.sum(), rtol=1e-12)
    assert_allclose(found.counts[counts > 1], counts[counts > 1], rtol=1e-10)
    assert_allclose(found.counts, counts, rtol=2.0**-26)
