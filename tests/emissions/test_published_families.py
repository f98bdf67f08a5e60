"""Default fits against those in ../shared/data/fits, whose SOURCE.md files name the peers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from shared_data import load_columns

from fastem import HMM, Mixture, emissions
from fastem.emissions import Binomial, NegativeBinomial, Poisson, Regression, ZeroInflated

ARTICLES = "fits/families/articles.csv", "articles"
TURTLES = "fits/families/turtles.csv", "angle"
WAITING = "faithful/faithful.csv", "waiting"
HOUSEHOLD = "fits/families/household.csv", "housing", "food", "service"
SWISS = "fits/families/swiss.csv", "catholic"
# The data, the family, K, the log-likelihood, and one parameter in rising order.
FITS = {
    "von Mises": (TURTLES, emissions.VonMises(), 2, -105.410441, "angles", [-2.073394, 1.107789]),
    "Cauchy": (TURTLES, emissions.WrappedCauchy(), 2, -107.058804, "angles", [-2.04017, 1.100893]),
    "sphere": (
        HOUSEHOLD,
        emissions.VonMisesFisher(),
        2,
        11.838298,
        "concentrations",
        [17.95869, 114.7196],
    ),
    "one count": (ARTICLES, NegativeBinomial(), 1, -1609.936743, "sizes", [1.706205]),
    "two counts": (ARTICLES, NegativeBinomial(), 2, -1605.001819, "sizes", [0.4955413, 2.420908]),
    "ZIP": (ARTICLES, ZeroInflated(Poisson()), 1, -1679.391084, "zero_probabilities", [0.206618]),
    "ZINB": (ARTICLES, ZeroInflated(NegativeBinomial()), 1, -1609.936743, "sizes", [1.706205]),
    "beta": (SWISS, emissions.Beta(), 2, 36.412675, "betas", [0.4106147, 27.5616]),
    "Weibull": (WAITING, emissions.Weibull(), 2, -1040.210627, "scales", [55.32446, 81.8412]),
    "log-normal": (WAITING, emissions.LogNormal(), 2, -1032.709967, "log_means", [4.00385, 4.3843]),
}


@pytest.mark.parametrize("name", FITS)
def test_a_default_fit_reaches_the_published_one(name, seed=0):
    source, family, K, log_likelihood, parameter, values = FITS[name]
    X = load_columns(*source)
    if source is HOUSEHOLD:
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    model = Mixture(family, K, random_state=seed).fit(X)
    if name == "two counts" and model.score(X) * len(X) > log_likelihood + 0.01:
        # A better optimum than the published one gives the few most prolific authors a component.
        log_likelihood, parameter, values = -1604.466693, "means", [1.63541, 13.93807]
    assert model.score(X) * len(X) == pytest.approx(log_likelihood, abs=0.01)
    assert_allclose(np.sort(model.emission_.arrays()[parameter].ravel()), values, rtol=0.02)


def test_the_saxon_families(seed=0):
    boys, families = np.hsplit(load_columns("fits/families/saxony.csv", "boys", "families"), 2)
    model = Mixture(Binomial(12), 2, random_state=seed).fit(boys, sample_weight=families[:, 0])
    found = model.score_samples(boys) @ families[:, 0]
    assert found == pytest.approx(-12492.406222, abs=0.01)
    assert_allclose(model.emission_.probabilities[:, 0], [0.4814299, 0.6163996], atol=0.004)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_the_beta_blocker_trials(is_grouped, seed=0):
    names = "deaths", "center", "treated", "total"
    columns = load_columns("fits/betablocker/betablocker.csv", *names)
    y, table = columns[:, :1], dict(zip(names, columns.T, strict=True))
    given = {"covariates": table, "groups": table["center"] if is_grouped else None}
    model = Mixture(Regression(Binomial("total"), ["treated"]), 3, random_state=seed).fit(
        y, **given
    )
    log_likelihood, slopes = (-167.856524, [-0.446279, -0.2244686, -0.07675812])
    if is_grouped:
        log_likelihood, slopes = (-158.309480, [-0.08047616, -0.2629944, -0.3248511])
    assert model.score(y, **given) * len(y) == pytest.approx(log_likelihood, abs=0.01)
    assert_allclose(model.emission_.coefficients.ravel(), slopes, atol=0.005)


def test_the_speed_accuracy_glm_hmm(seed=0):
    rt, reward, series = load_columns("speed/speed.csv", "rt", "Pacc", "series").T
    X = np.column_stack([rt, load_columns("speed/speed.csv", "corr", dtype=str) == "cor"])
    parts = [(Regression(emissions.Gaussian()), 0), (Regression(emissions.Bernoulli()), 1)]
    model = HMM(emissions.Product(parts), 2, startprob_prior=1, random_state=seed)
    model.fit(X, covariates=reward, groups=series)
    assert model.score(X, covariates=reward, groups=series) == pytest.approx(-291.929692, abs=0.01)
    assert_allclose(model.emission_[1].coefficients.ravel(), [-0.6646461, 2.832286], atol=0.02)
