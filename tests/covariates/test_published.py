"""Default fits reach the best known ones. Each data set's SOURCE.md names the peer behind them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from shared_data import shared_path

from fastem import HMM, Mixture
from fastem.emissions import Autoregressive, Bernoulli, Categorical, Gaussian, Product
from fastem.exceptions import DegenerateFitWarning

SEEDS = 0, 1, 18  # with the last, the first three starts agree on a poor fit to Filardo's data


def table(name):
    return pd.read_csv(shared_path(f"fits/{name}/{name}.csv"))


def assert_reaches(expected, model, X, **keywords):
    for seed in SEEDS:
        found = model.set_params(random_state=seed).fit(X, **keywords).accumulate(X, **keywords)
        assert found.log_likelihood == pytest.approx(expected, abs=0.01)
    return model


@pytest.mark.parametrize(
    ("lag", "expected", "slopes"),
    [(0, -247.891514, [9.258862, -14.77329]), (1, -248.972202, [9.120028, -15.81302])],
    ids=["the row entered", "the row left, as in depmixS4"],
)
def test_speed(lag, expected, slopes):
    trials = pd.read_csv(shared_path("speed/speed.csv"))
    emission = Product([(Gaussian(), ["rt"]), (Categorical(), ["corr"])])
    model = HMM(emission, 2, transition_covariates=["Pacc"], startprob_prior=1)
    Z = trials[["Pacc"]].shift(lag, fill_value=0)
    assert_reaches(expected, model, trials[["rt", "corr"]], covariates=Z, groups=trials.series)
    assert_allclose(model.transition_logit_.coefficients[[0, 1], [1, 0], 0], slopes, rtol=0.01)


def test_filardo():
    months = table("filardo")
    model = HMM(Autoregressive(4), 2, transition_covariates=["leading_lag"], stationary=True)
    assert_reaches(-559.992002, model, months.growth, covariates=months)
    slopes = np.sort(model.transition_logit_.coefficients[[0, 1], [1, 0], 0])
    assert_allclose(slopes, [1.503011, 2.09928], rtol=0.01)


def test_respiratory():
    visits = table("respiratory")
    keywords = {"covariates": visits, "groups": visits.subject}
    model = HMM(Bernoulli(), 2, start_covariates=["centre2"], startprob_prior=1)
    assert_reaches(-298.470920, model, visits.good, **keywords)
    assert model.start_logit_.coefficients[1, 0] == pytest.approx(1.650366, rel=0.01)
    model.set_params(transition_covariates=["treated"])
    with pytest.warns(DegenerateFitWarning, match="'treated' for the transition 1 -> 0 has no max"):
        assert_reaches(-292.087982, model, visits.good, **keywords)


def test_cheating():
    students = table("cheating")
    model = Mixture(Categorical(), 2, weight_covariates=["GPA"])
    assert_reaches(-429.638384, model, students.drop(columns="GPA"), covariates=students)
    assert abs(model.weight_logit_.coefficients[1, 0]) == pytest.approx(0.8424849, rel=0.01)
