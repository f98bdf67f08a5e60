"""MAP training under the conjugate priors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from synthetic import blobs, random_problem

import fastem
from fastem import emissions
from fastem.bayes import Beta, Dirichlet, Gamma, NormalGamma, NormalInverseWishart

WISHART = NormalInverseWishart([1, 0, -1], 2, 6, [3, 4, 5])
PRIORS = {
    "full": WISHART,
    "tied": WISHART,
    "diag": NormalGamma([1, 0, -1], 2, 6, [3, 4, 5]),
    "spherical": NormalGamma([1, 0, -1], 2, 6, 4, spherical=True),
    "poisson": Gamma(6, 2),
    "bernoulli": Beta([2, 3, 4], 3),
    "categorical": Dirichlet([2, 3, 4, 2, 6]),
    "multinomial": Dirichlet([20, 3, 4]),
}


def problem(family, N=60, K=2):
    _, truth, X, labels = random_problem(family, N, K, 3, spread=3)
    return (
        truth.with_arrays(dict.fromkeys(truth.parameters)).replace(prior=PRIORS[family]),
        X,
        labels,
    )


@pytest.mark.parametrize("family", sorted(set(PRIORS) - {"tied", "multinomial"}))
def test_with_known_labels_each_component_is_its_posteriors_mode(family):
    blank, X, labels = problem(family)
    model = fastem.Mixture(blank, 2, weights_prior=[3, 9], random_state=0).fit(X, labels=labels)
    assert_allclose(model.weights_, Dirichlet([3, 9]).update(labels).mode())
    for k in range(2):
        mode = PRIORS[family].update(X[labels == k]).mode()
        found = [array[k] for array in model.emission_.arrays().values()]
        for ours, expected in zip(found, mode if len(found) > 1 else [mode], strict=True):
            assert_allclose(ours, expected)


@pytest.mark.parametrize("family", PRIORS)
@pytest.mark.parametrize("kind", ["mixture", "hmm"])
def test_the_objective_never_falls(family, kind):
    blank, X, _ = problem(family, K=3)
    if kind == "mixture":
        model = fastem.Mixture(blank, 3, weights_prior=2, init_params="random", max_iter=30)
    else:
        model = fastem.HMM(blank, 3, transmat_prior=Dirichlet([2, 2, 2]), n_iter=30)
    history = model.set_params(tol=0, random_state=0).fit(X).history_
    assert np.diff(history).min() > -1e-10


def test_a_tied_fit_maximises_the_posterior_density():
    X, rng = problem("tied")[1], np.random.default_rng(0)
    model = fastem.GaussianMixture(2, covariance_type="tied", prior=WISHART, random_state=0)
    model.set_params(tol=1e-14).fit(X)

    def log_posterior(means, covariance):
        parts = np.array([stats.multivariate_normal(m, covariance).pdf(X) for m in means])
        of_means = stats.multivariate_normal(WISHART.mean, covariance / 2).logpdf(means).sum()
        of_covariance = stats.invwishart.logpdf(covariance, 6, WISHART.scale)
        return np.log(model.weights_ @ parts).sum() + of_means + of_covariance

    best = log_posterior(model.means_, model.covariances_)
    for _ in range(20):
        step, twist = 1e-4 * rng.standard_normal((2, 3)), 1e-4 * rng.standard_normal((3, 3))
        assert log_posterior(model.means_ + step, model.covariances_ + twist + twist.T) < best


def test_a_prior_keeps_a_component_from_collapsing(tmp_path):
    X = np.vstack([blobs([[0, 0]], 50)[0], np.tile([9.0, 9], (5, 1))])
    model = fastem.GaussianMixture(2, prior=NormalInverseWishart([0, 0], 0.01, 4, 4))
    assert not model.set_params(random_state=0).fit(X).collapsed_
    assert np.linalg.eigvalsh(model.covariances_).min() > 0.3
    model.save(tmp_path / "model.npz")
    twin = fastem.load(tmp_path / "model.npz")
    assert_allclose(twin.update(twin.accumulate(X)).covariances_, model.covariances_, rtol=1e-6)
    assert model.marginal([0]).means_.shape == (2, 1)


@pytest.mark.parametrize(
    ("emission", "message"),
    [
        (emissions.Gaussian("diag", prior=WISHART), "NormalGamma"),
        (emissions.Gaussian("spherical", prior=NormalGamma([0, 0], 1, 1, 1)), "spherical=True"),
        (emissions.Gaussian(prior=WISHART), "2 features.*3 features"),
        (emissions.Poisson(prior=Beta(1, 1)), "bayes.Gamma"),
        (emissions.Bernoulli(prior=PRIORS["bernoulli"]), "2 features.*3 features"),
        (emissions.Categorical(2, prior=PRIORS["categorical"]), "n_symbols is 2"),
        (emissions.Multinomial(prior=PRIORS["multinomial"]), "prior.concentration"),
    ],
)
def test_a_prior_that_does_not_fit(emission, message):
    with pytest.raises(ValueError, match=message):
        fastem.Mixture(emission).fit(np.eye(2))
