"""Online EM and MAP adaptation."""

import numpy as np
import pytest
import reference
from cases import CASES
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import blobs, gaussian_mixture, random_problem, state

from fastem import GaussianMixture, Mixture, emissions

every_form = pytest.mark.parametrize("form", reference.COVARIANCE_TYPES)


@every_form
def test_online_em_approaches_the_batch_fit(form):
    X = CASES[f"GaussianMixture-{form}"].data(10_000)
    online = GaussianMixture(3, covariance_type=form, random_state=0)
    for batch in np.split(X, 40):
        online.partial_fit(batch)
    batch_fit = GaussianMixture(3, covariance_type=form, random_state=0).fit(X)
    assert online.score(X) > batch_fit.score(X) - 0.002
    assert online.n_iter_ == 40
    assert online.lower_bound_ == pytest.approx(batch_fit.lower_bound_, abs=0.3)


def test_steps_of_one_over_n_give_the_running_moments():
    X, model = 1e9 + blobs([[0, 0], [5, 9], [-4, 30]], 50)[0], GaussianMixture()
    for n, batch in enumerate(np.split(X, 3), 1):
        model.partial_fit(batch, step=1 / n)
    assert_allclose(model.means_[0], X.mean(axis=0), rtol=1e-14)
    assert_allclose(model.covariances_[0], np.cov(X.T, bias=True), rtol=1e-6)


def test_a_constant_step_follows_drift():
    model = GaussianMixture()
    for batch in np.split(blobs([0, 0, 0, *[10] * 9])[0], 12):
        model.partial_fit(batch, step=0.5)
    assert model.means_[0, 0] == pytest.approx(10, abs=0.15)


def test_a_later_batch_may_bring_a_new_symbol():
    model = Mixture(emissions.Categorical(3)).partial_fit([[0], [1]])
    model.partial_fit([[2], [2]], step=0.5)
    assert_allclose(model.emission_.probabilities.ravel(), [0.25, 0.25, 0.5])


@every_form
def test_adaptation_against_the_closed_form(form):
    """Each component of the prior counts as ten rows that have its moments."""
    weights, emission, X, _ = random_problem(form, 90, 3, 2, spread=3)
    X, prior = 1.3 * X + 0.5, gaussian_mixture(weights, emission)
    shares = reference.e_step(weights, emission, X)[1]
    n, old = shares.sum(axis=0), emission.means
    alpha = n / (n + 10)
    means = (shares.T @ X + 10 * old) / (n + 10)[:, None]
    squares = (
        reference.as_matrices(emission.covariances, form, 3, 2) + old[:, None] * old[..., None]
    )
    squares = np.einsum("nk,ni,nj->kij", shares, X, X) + 10 * squares
    scatter = squares - (n + 10)[:, None, None] * means[:, None] * means[..., None]
    new_weights = alpha * n / len(X) + (1 - alpha) * weights

    before = state(prior)
    only_means = prior.adapt(X, relevance=10)
    assert_allclose(only_means.means_, means)
    assert_array_equal(only_means.covariances_, prior.covariances_)
    assert_array_equal(only_means.weights_, prior.weights_)
    everything = prior.adapt(X, 10, parameters=["means", "covariances", "weights"])
    assert_allclose(everything.means_, means)
    assert_allclose(everything.covariances_, reference.constrained(scatter, n + 10, form))
    assert_allclose(everything.weights_, new_weights / new_weights.sum())
    assert state(prior) == before


@pytest.mark.parametrize("relevance", [0, 16])
def test_a_component_without_data_is_not_adapted(relevance):
    prior = GaussianMixture.from_parameters([0.5, 0.5], [[0], [1e3]], [1, 2], "spherical")
    adapted = prior.adapt([[1.0], [3.0]], relevance, parameters=["means", "covariances"])
    assert_allclose(adapted.means_[:, 0], [4 / (2 + relevance), 1e3])
    assert adapted.covariances_[1] == 2


def test_an_emission_without_means_adapts_all_its_parameters():
    prior = Mixture.from_parameters([1], emissions.Poisson(rates=[[2.0]]))
    assert prior.adapt([[5], [7]], 4).emission_.rates[0, 0] == pytest.approx((12 + 4 * 2) / (2 + 4))


@pytest.mark.parametrize(
    "other", [("full", 30, 3, 2), ("diag", 30, 2, 2), ("full", 30, 2, 3), ("poisson", 30, 2, 2)]
)
def test_statistics_of_another_model_are_refused(other):
    weights, emission, X, _ = random_problem("full", 30, 2, 2)
    model = gaussian_mixture(weights, emission)
    weights, emission, rows, _ = random_problem(*other)
    foreign, before = Mixture.from_parameters(weights, emission).accumulate(rows), state(model)
    with pytest.raises(ValueError, match="another kind or size"):
        model.update(foreign)
    with pytest.raises(ValueError, match="different kinds or sizes"):
        model.accumulate(X) + foreign
    assert state(model) == before
