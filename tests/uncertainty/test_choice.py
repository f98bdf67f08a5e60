"""The table of a selection, the bootstrap test, and the data that it draws."""

import numpy as np
import pandas as pd
import pytest
from cases import CASES
from covariates import models as gated
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import entr

import fastem
from fastem import HMM, FactorAnalysis, GaussianMixture, Mixture, PoissonHMM, bootstrap_test, select
from fastem import emissions as em
from fastem.exceptions import WeightWarning
from fastem.uncertainty.simulation import simulated


@pytest.mark.parametrize("name", ["GaussianMixture-diag", "PoissonHMM"])
def test_the_table_describes_the_fits_that_are_kept(name):
    case = CASES[name]
    arguments = case.arguments(case.data(300))
    choice = select(case.new(), *arguments, n_components=[1, 3])
    for row, fit in zip(choice.table_, choice.estimators_, strict=True):
        assert row["n_components"] == fit.n_components
        for criterion in "aic", "bic", "icl":
            assert row[criterion] == pytest.approx(getattr(fit, criterion)(*arguments))
        assert row["smallest_class"] == pytest.approx(fit.predict_proba(*arguments).mean(0).min())
    entropy = 1 - entr(fit.predict_proba(*arguments)).sum() / (300 * np.log(3))
    assert_allclose(pd.DataFrame(choice.table_).entropy, [1, entropy])


def test_select_passes_on_labels_and_the_kind_of_weights():
    case = CASES["GaussianMixture-diag"]
    X, weights = case.data(300), np.linspace(100, 900, 300)
    labels = np.where(np.arange(300) < 30, 2 - case.true_model().predict(X), -1)
    best = select(case.new(), X, labels=labels, covariance_type=["diag", "tied"]).best_estimator_
    assert_array_equal(best.predict(X[:30]), labels[:30])

    def table(**keywords):
        return pd.DataFrame(select(case.new(), X, n_components=[2, 3], **keywords).table_)

    relative = table(sample_weight=weights, weight_kind="sampling")
    assert_allclose(relative.bic, table(sample_weight=weights / 500).bic)
    with pytest.warns(WeightWarning) as caught:
        assert (table(sample_weight=weights).bic > 100 * relative.bic).all()
    assert len(caught) == 1


def test_a_regular_test_has_the_chi_square_distribution():
    X = np.random.default_rng(0).normal(size=(200, 3))
    diagonal, full = GaussianMixture(covariance_type="diag"), GaussianMixture()
    test = bootstrap_test(diagonal, full, X, n_resamples=150, random_state=0)
    assert test.statistic == pytest.approx(-200 * np.log(np.linalg.det(np.corrcoef(X.T))))
    assert stats.kstest(test.null_distribution, stats.chi2(3).cdf).pvalue > 0.01
    assert test.p_value == pytest.approx(stats.chi2(3).sf(test.statistic), abs=0.1)
    assert not hasattr(full, "means_")


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("GaussianMixture-diag", GaussianMixture),
        ("PoissonHMM", PoissonHMM),
        ("Mixture-FactorAnalyser", lambda size: FactorAnalysis(size - 1)),
    ],
)
def test_clear_structure_gets_the_least_p_value(name, make):
    arguments = CASES[name].arguments(CASES[name].data(100))
    first, second = (
        bootstrap_test(make(1), make(2), *arguments, n_resamples=4, random_state=0) for _ in "12"
    )
    assert first.p_value == 1 / 5
    assert_array_equal(first.null_distribution, second.null_distribution)


def test_simulations_do_not_repeat_data_that_were_drawn_from_the_same_seed():
    truth = GaussianMixture.from_parameters([1], [[0, 0, 0]], [[1, 1, 1]], "diag")
    design = truth._read_data(np.ones((200, 3)), None)
    X = simulated(truth._model(), design, np.random.default_rng(0)).X
    models = (GaussianMixture(covariance_type=form, random_state=0) for form in ("diag", "full"))
    test = bootstrap_test(*models, X, n_resamples=1)
    assert test.null_distribution[0] != pytest.approx(test.statistic, rel=1e-3)


def test_a_larger_model_that_fits_worse_is_reported():
    X = np.random.default_rng(0).poisson(2, (200, 1))
    with pytest.warns(fastem.exceptions.FitWarning, match="not nested"):
        test = bootstrap_test(Mixture(em.Poisson()), GaussianMixture(), X, n_resamples=2)
    assert test.p_value == 1


def test_counted_rows_of_text():
    rows = pd.DataFrame({"a": list("xxyy"), "b": list("uvuv"), "c": list("ppqq")})
    counts, models = [30, 5, 6, 20], (Mixture(n_components=1), Mixture(n_components=2))
    weighted, repeated = (
        bootstrap_test(*models, X, sample_weight=weights, n_resamples=3, random_state=0)
        for X, weights in ((rows, counts), (rows.loc[rows.index.repeat(counts)], None))
    )
    assert weighted.statistic == pytest.approx(repeated.statistic)
    assert_allclose(weighted.null_distribution, repeated.null_distribution, rtol=1e-3)


@gated.every_case
def test_drawn_data_follow_the_model_and_keep_the_design(case):
    X, Z = case.data(3000)
    X, model = np.where(np.arange(3000)[:, None] % 7, X, np.nan), case.true_model()
    labels = np.zeros(3000, int)  # which then show the drawn states
    design = model._read_data(X, None, labels=labels, **case.keywords(Z))
    drawn = simulated(model._bind(design)[0], design, np.random.default_rng(1))
    assert_array_equal(np.isnan(drawn.X), np.isnan(X))
    test = {"labels": drawn.labels, **case.keywords(Z)}
    truth = model.accumulate(drawn.X, **test).log_likelihood
    gain = model.fit(drawn.X, **test).accumulate(drawn.X, **test).log_likelihood - truth
    assert 0.001 < stats.chi2(model.n_parameters_).cdf(2 * gain) < 0.999


def test_a_drawn_autoregression_begins_near_its_mean():
    emission = em.Autoregressive(means=[[100.0]], coefficients=[[[0.9]]], covariances=[[[1.0]]])
    model = HMM.from_parameters([1], [[1]], emission)
    design = model._read_data(np.zeros(40), [20, 20])
    assert_allclose(simulated(model._model(), design, np.random.default_rng(0)).X, 1000, atol=10)


def test_mistakes():
    X, one, two = CASES["GaussianMixture-diag"].data(100), GaussianMixture(1), GaussianMixture(2)
    for models, keywords, message in [
        ((two, one), {}, "fewer parameters"),
        ((one, "two"), {}, "larger must be"),
        ((one, fastem.BayesianGaussianMixture(2)), {}, "variational"),
        ((one, fastem.GaussianHMM(2)), {}, "only against another HMM"),
        ((one, FactorAnalysis(1)), {}, "only against another factor analysis"),
        ((one, two), {"sample_weight": np.full(100, 1.5)}, "whole numbers"),
        ((one, two), {"n_resamples": 0}, "n_resamples"),
    ]:
        with pytest.raises(ValueError, match=message):
            bootstrap_test(*models, X, **keywords)
