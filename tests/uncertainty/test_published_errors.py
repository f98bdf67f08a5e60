"""Standard errors match those in ../shared/data/fits, which come from direct likelihoods."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from shared_data import shared_path

from fastem import HMM, GaussianMixture, Mixture, PoissonHMM
from fastem import emissions as em
from fastem.exceptions import DegenerateFitWarning

OFF_DIAGONAL = [0, 1], [1, 0]


def read(path):
    return pd.read_csv(shared_path(f"{path}.csv"))


def published(folder, first_estimate, column="SE"):
    """A column of the table in a folder's SOURCE.md that begins with this estimate."""
    text = shared_path(f"fits/{folder}/SOURCE.md").read_text()
    for table in re.findall(r"^\| parameter .*?\n(?!\|)", text + "\n", re.DOTALL | re.MULTILINE):
        head, _, *rows = (line.strip("| ").split(" | ") for line in table.strip().splitlines())
        if rows[0][1] == first_estimate:
            return np.array([row[head.index(column)] for row in rows], float)
    raise LookupError(first_estimate)


def assert_match(found, expected):
    """The components may be numbered otherwise, so compare the errors in order of size."""
    found = np.concatenate([np.ravel(own) for own in found])
    assert_allclose(np.sort(found), np.sort(expected), rtol=0.01)


def errors_of(model, X, **keywords):
    return model.set_params(random_state=0).fit(X, **keywords).standard_errors(X, **keywords)


@pytest.mark.parametrize(("method", "column"), [("observed", "SE"), ("sandwich", "SE_sandwich")])
def test_faithful(method, column):
    X = read("faithful/faithful")
    errors = GaussianMixture(2, random_state=0).fit(X).standard_errors(X, method=method)
    found = errors.weights_[0], errors.means_, errors.covariances_[:, [0, 0, 1], [0, 1, 1]]
    assert_match(found, published("standard_errors", "0.6441271", column))


def test_earthquakes():
    X = read("earthquakes/earthquakes")[["count"]]
    errors = errors_of(PoissonHMM(2, stationary=True), X)
    found = errors.lambdas_, errors.transmat_[OFF_DIAGONAL], errors.long_run_shares_[0]
    assert_match(found, published("standard_errors", "15.47228"))
    assert errors.startprob_[0] == pytest.approx(errors.long_run_shares_[0])

    errors = errors_of(PoissonHMM(2, startprob_prior=1), X)
    assert errors.status.startprob_.tolist() == ["boundary"] * 2
    found = errors.derived(lambda model: np.log(model.lambdas_)).error, errors.transmat_[0, 1]
    assert_match(found, published("standard_errors", "2.735715")[:3])


def test_cheating():
    students = read("fits/cheating/cheating")
    model = Mixture(em.Categorical(), 2, weight_covariates=["GPA"])
    errors = errors_of(model, students.drop(columns="GPA"), covariates=students)
    logit = errors.weight_logit_
    found = logit.intercepts[1], logit.coefficients[1], errors.emission_.probabilities[..., -1]
    assert_match(found, published("cheating", "0.1134225"))


@pytest.mark.parametrize(("groups", "first"), [(None, "0.2008891"), ("center", "0.5111301")])
def test_betablocker(groups, first):
    trials = read("fits/betablocker/betablocker")
    model = Mixture(em.Regression(em.Binomial("total"), ["treated"]), 3, n_init=3)
    errors = errors_of(model, trials.deaths, covariates=trials, groups=trials.get(groups))
    found = errors.weights_, errors.emission_.intercepts, errors.emission_.coefficients
    assert_match(found, published("betablocker", first))


def test_filardo():
    months = read("fits/filardo/filardo")
    model = HMM(em.Autoregressive(4), 2, transition_covariates=["leading_lag"], stationary=True)
    errors = errors_of(model, months.growth, covariates=months)
    found = [own[OFF_DIAGONAL] for own in errors.transition_logit_.arrays().values()]
    assert_match([*found, *errors.emission_.arrays().values()], published("filardo", "3.133294"))


def test_respiratory():
    visits = read("fits/respiratory/respiratory")
    keywords = {"covariates": visits, "groups": visits.subject}
    model = HMM(em.Bernoulli(), 2, start_covariates=["centre2"], startprob_prior=1)

    def shared(errors):
        start = errors.start_logit_
        return start.intercepts[1], start.coefficients[1], errors.emission_.probabilities

    errors = errors_of(model, visits.good, **keywords)
    found = *shared(errors), errors.transmat_[OFF_DIAGONAL]
    assert_match(found, published("respiratory", "-0.4295591"))

    with pytest.warns(DegenerateFitWarning, match="no maximum"):
        model.set_params(transition_covariates=["treated"]).fit(visits.good, **keywords)
    with pytest.warns(DegenerateFitWarning, match=r"transition_logit_.coefficients\[1, 0, 0\]"):
        errors = model.standard_errors(visits.good, **keywords)
    moves = errors.transition_logit_
    found = *shared(errors), moves.intercepts[OFF_DIAGONAL], moves.coefficients[0, 1]
    assert_match(found, np.delete(published("respiratory", "-0.4311172"), 5))


@pytest.mark.parametrize(("lag", "first"), [(0, "-4.587965"), (1, "-4.21837")])
def test_speed(lag, first):
    trials = read("speed/speed")
    emission = em.Product([(em.Gaussian(), ["rt"]), (em.Categorical(), ["corr"])])
    model = HMM(emission, 2, transition_covariates=["Pacc"], startprob_prior=1)
    Z = trials[["Pacc"]].shift(lag, fill_value=0)
    errors = errors_of(model, trials[["rt", "corr"]], covariates=Z, groups=trials.series)
    found = [own[OFF_DIAGONAL] for own in errors.transition_logit_.arrays().values()]
    found += errors.emission_[0].means, errors.emission_[1].probabilities[..., 0]
    found += [errors.derived(lambda own: own.emission_[0].covariances ** 0.5).error]
    assert_match(found, published("speed_covariates", first))


def test_speed_with_regressions():
    trials = read("speed/speed").assign(y=lambda table: 1 * (table["corr"] == "cor"))
    parts = [(em.Gaussian(), "rt"), (em.Bernoulli(), "y")]
    emission = em.Product([(em.Regression(family, ["Pacc"]), [name]) for family, name in parts])
    keywords = {"covariates": trials, "groups": trials.series}
    errors = errors_of(HMM(emission, 2, startprob_prior=1), trials[["rt", "y"]], **keywords)
    found = [own for name, own in errors.emission_.arrays().items() if "covariances" not in name]
    found += [errors.derived(lambda own: own.emission_[0].covariances ** 0.5).error]
    assert_match(
        [*found, errors.transmat_[OFF_DIAGONAL]], published("speed_covariates", "0.1218144")
    )


@pytest.mark.parametrize(
    ("family", "path", "column", "first"),
    [
        (em.NegativeBinomial(), "fits/families/articles", -1, "0.09075399"),
        (em.Beta(), "fits/families/swiss", -1, "0.4340867"),
        (em.Weibull(), "faithful/faithful", -1, "0.3006608"),
        (em.LogNormal(), "faithful/faithful", -1, "0.3761536"),
        (em.WrappedCauchy(), "fits/families/turtles", -1, "0.1164984"),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, em.Emission) else "",
)
def test_families(family, path, column, first):
    errors = errors_of(Mixture(family, 2), read(path).iloc[:, [column]])
    found = errors.weights_[0], *errors.emission_.arrays().values()
    assert_match(found, published("families", first))


def test_weights_that_are_counts():
    families = read("fits/families/saxony")
    errors = errors_of(
        Mixture(em.Binomial(12), 2), families[["boys"]], sample_weight=families.families
    )
    assert_match(
        [errors.weights_[0], errors.emission_.probabilities], published("families", "0.720047")
    )
