"""The gradients that statistics give are those of the objective, for every kind of model."""

import numpy as np
import pytest
from cases import CASES, RATES, SHARES, TRANSMAT, WEIGHTS, gaussian
from covariates import models as gated
from numpy.testing import assert_allclose

from fastem import HMM, GaussianMixture, Mixture, bayes, emissions
from fastem.emissions import Regression
from fastem.inference.model import LatentModel
from fastem.uncertainty.surface import Surface

PLAIN = {name: case for name, case in CASES.items() if not case.is_bayesian}
WITHOUT_GRADIENT = "Mixture-user", "HMM-user"


def assert_gradient(estimator, X, lengths=None, **channels):
    """Compare with central differences, along a random direction in each parameter."""
    surface = Surface(*estimator._as_latent(estimator._read_data(X, lengths, **channels))[:2])
    rng, slopes = np.random.default_rng(0), surface.slopes(surface.model, surface.statistics)
    for block in surface.blocks:
        assert block.has_gradient
        for _, name, indices in block.charts:
            step = np.zeros(len(surface.origin))
            step[indices] = 1e-6 * rng.standard_normal(len(indices))
            change = surface.change(surface.at(step)) - surface.change(surface.at(-step))
            rise = surface.objective_at(step) - surface.objective_at(-step)
            assert change @ slopes == pytest.approx(rise, rel=1e-5, abs=1e-9), name


@pytest.mark.parametrize("name", PLAIN)
def test_every_family(name):
    case = PLAIN[name]
    X, model = np.array(case.data(200, seed=1), float), case.true_model()
    if name in WITHOUT_GRADIENT:
        assert not model.emission_.gradient(model.accumulate(*case.arguments(X)).emission)
        return
    X[::7] = np.nan
    if not any(family in name for family in ("Multinomial", "VonMisesFisher")):
        X[1::5, -1] = np.nan
    assert_gradient(model, *case.arguments(X))


@gated.every_case
@pytest.mark.parametrize("concentration", [1, 2.5])
def test_covariates_and_groups(case, concentration):
    X, Z = case.data(200)
    priors = ["weights_prior"] if case.transmat is None else ["startprob_prior", "transmat_prior"]
    if case.settings.get("stationary"):
        priors = priors[1:]
    assert_gradient(case.poor_model(**dict.fromkeys(priors, concentration)), X, **case.keywords(Z))


@pytest.mark.parametrize(
    "settings",
    [
        {"stationary": True},
        {"stationary": True, "transmat_prior": 3.0},
        {"startprob_prior": 2.0, "transmat_prior": 3.0},
        {"endprob": [0.1, 0.02, 0.05]},
        {"end_states": [1, 2]},
        {"frozen": {"transmat": [1], "rates": [0]}},
    ],
    ids=str,
)
def test_chains(settings):
    X = CASES["PoissonHMM"].data(200)
    model = HMM.from_parameters(WEIGHTS, TRANSMAT, emissions.Poisson(rates=RATES), **settings)
    labels = np.where(np.arange(200) % 50 == 3, 1, -1)
    assert_gradient(model, X, [50] * 4, sample_weight=[1, 2, 0.5, 3], labels=labels)


@pytest.mark.parametrize(
    "emission",
    [
        gaussian("full", prior=bayes.NormalInverseWishart([1, 1], 2, 5, 3)),
        gaussian("tied", prior=bayes.NormalInverseWishart([1, 1], 2, 5, 3)),
        emissions.Poisson(rates=RATES, prior=bayes.Gamma(3, 2)),
        emissions.Bernoulli(probabilities=SHARES, prior=bayes.Beta(3, 2)),
        emissions.Multinomial(9, probabilities=SHARES, prior=bayes.Dirichlet([2, 3, 4, 5])),
        emissions.Categorical(probabilities=SHARES, prior=bayes.Dirichlet([2, 3, 4, 5])),
    ],
    ids=lambda emission: type(emission).__name__,
)
def test_priors(emission):
    model = Mixture.from_parameters(WEIGHTS, emission, weights_prior=[2, 3, 4])
    assert_gradient(model, model.sample(100, random_state=0)[0])


@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")
@pytest.mark.parametrize(
    "emission",
    [
        Regression(emissions.Gaussian(), [0, 1], offset=2),
        Regression(emissions.Gaussian("diag")),
        Regression(emissions.Poisson(), [0, 1], offset=2),
        Regression(emissions.Binomial(9)),
        Regression(emissions.NegativeBinomial()),
        Regression(emissions.Gamma()),
        Regression(emissions.Weibull()),
        Regression(emissions.Categorical()),
        emissions.ZeroInflated(Regression(emissions.Poisson())),
    ],
    ids=repr,
)
def test_regressions(emission):
    rng = np.random.default_rng(0)
    Z, X = rng.normal([5, 0, 0], [2, 1, 0.2], (400, 3)), rng.integers(1, 8, (400, 2)) * 1.0
    if isinstance(emission, emissions.ZeroInflated):
        X[::3] = 0
    X[::9, 0] = np.nan
    model = Mixture(emission, 2, init_params="kmeans", max_iter=1, random_state=0)
    assert_gradient(model.fit(X[:200], covariates=Z[:200]), X[200:], covariates=Z[200:])


@pytest.mark.parametrize("name", ["Mixture-StudentT", "Mixture-VonMisesFisher", "PoissonHMM"])
def test_the_errors_are_those_from_the_likelihood_alone(name, monkeypatch):
    case = PLAIN[name]
    arguments = case.arguments(case.data())
    model = case.true_model().fit(*arguments)
    found = [row["error"] for row in model.standard_errors(*arguments).table()]
    monkeypatch.setattr(LatentModel, "gradient", lambda *_: {})
    expected = [row["error"] for row in model.standard_errors(*arguments).table()]
    assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("form", ["VEI", "EVI", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "noise"])
def test_curved_forms_and_noise(form, monkeypatch):
    X = PLAIN["GaussianMixture-full"].data(300)  # from none of the forms, so their constraints bind
    settings = {"uniform_noise": True} if form == "noise" else {"covariance_type": form}
    model = GaussianMixture(3, init_params="kmeans", random_state=0, **settings)
    X = np.vstack([X, np.random.default_rng(1).uniform(-9, 9, (20, 2))])
    found = [row["error"] for row in model.fit(X).standard_errors(X).table()]
    monkeypatch.setattr(LatentModel, "gradient", lambda *_: {})
    assert_allclose(found, [row["error"] for row in model.standard_errors(X).table()], rtol=1e-3)


@pytest.mark.parametrize(
    "durations", [emissions.Poisson(), emissions.NegativeBinomial(), emissions.Categorical(9)]
)
def test_durations(durations):
    X = PLAIN["GaussianMixture-full"].data(100)
    model = HMM(emissions.Gaussian(), 3, durations=durations, n_iter=0, random_state=0)
    assert_gradient(model.fit(np.sort(X, axis=0) + X), X, [50, 43, 7])


@pytest.mark.parametrize("form", ["full", "diag"])
@pytest.mark.parametrize("kind", ["errors", "bounds", "truncation"])
def test_inexact_values(form, kind):
    X, rng = np.array(PLAIN["GaussianMixture-full"].data(100)), np.random.default_rng(0)
    model = GaussianMixture(3, covariance_type=form, random_state=0).fit(X[:60])
    X[::4, 0] = X[::3, 1] = np.nan
    roots = rng.normal(size=(100, 2, 2))
    channels = {"errors": roots @ roots.mT} if kind == "errors" else {"bounds": (-1, [2, None])}
    if kind == "truncation":
        model.truncation = np.nanmin(X, axis=0), np.nanmax(X, axis=0)
    assert_gradient(model, X, **channels)
