"""Choosing among models."""

import numpy as np
import pytest
from cases import CASES
from synthetic import blobs, state

from fastem import GaussianHMM, GaussianMixture, Mixture, PoissonHMM, emissions, select
from fastem.exceptions import DegenerateFitWarning

X = blobs([[0, 0], [7, 0], [0, 7]], 100)[0]


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl", "heldout"])
@pytest.mark.parametrize("name", ["GaussianMixture-full", "Mixture-Poisson", "GaussianHMM-diag"])
def test_the_best_row_of_the_table_wins(name, criterion):
    case = CASES[name]
    model, data = case.new(), case.arguments(case.data())
    result = select(model, *data, n_components=[1, 3, 2], criterion=criterion, cv=3)
    assert state(model) == state(case.new())
    assert result.best_params_ == {"n_components": 3}
    assert [row["n_components"] for row in result.table_] == [1, 3, 2]
    best, row = result.best_estimator_, result.table_[1]
    assert row["log_likelihood"] == pytest.approx(best.accumulate(*data).log_likelihood)
    if criterion == "heldout":
        assert -0.2 < row[criterion] - row["log_likelihood"] / 600 < 0
    else:
        assert row[criterion] == pytest.approx(getattr(best, criterion)(*data))


@pytest.mark.parametrize("criterion", ["bic", "icl", "heldout"])
@pytest.mark.parametrize("model", [GaussianMixture, GaussianHMM])
def test_too_large_a_model_loses(model, criterion):
    rows = np.random.default_rng(0).permutation(X)
    result = select(model(random_state=0), rows, n_components=[3, 6], criterion=criterion, cv=3)
    assert result.best_estimator_.n_components == 3


@pytest.mark.parametrize("model", [GaussianMixture(), Mixture(emissions.Gaussian())], ids=repr)
def test_a_grid_over_size_and_form(model):
    grid = {"n_components": range(2, 5), "covariance_type": ["full", "spherical"]}
    result = select(model.set_params(random_state=0), X, **grid)
    assert result.best_params_ == {"n_components": 3, "covariance_type": "spherical"}
    assert len(repr(result).splitlines()) == 1 + 6 + 1


@pytest.mark.parametrize("reg_covar", [None, 0, 1e-6])
def test_a_collapsed_fit_is_never_chosen(reg_covar):
    rows = np.vstack([X[:100], np.full((30, 2), 9.0)])
    model = GaussianMixture(reg_covar=reg_covar, random_state=0)
    with pytest.warns(DegenerateFitWarning, match="fits better than the choice"):
        result = select(model, rows, n_components=[1, 2])
    assert result.best_params_ == {"n_components": 1}
    assert result.table_[1]["collapsed"]
    assert not result.table_[1]["bic"] > result.table_[0]["bic"]
    with pytest.raises(ValueError, match="Every candidate collapsed"):
        select(model, rows, n_components=[2])


def test_sizes_beyond_the_number_of_rows_are_passed_over():
    result = select(GaussianMixture(random_state=0), X[:5], n_components=[1, 6])
    assert result.best_params_ == {"n_components": 1}
    assert np.isnan(result.table_[1]["bic"])


def test_only_an_estimator_can_be_selected():
    with pytest.raises(ValueError, match="estimator must be one of fastem's"):
        select(GaussianMixture, X, n_components=[1])


def test_weights_are_repetitions():
    weights, model = np.arange(len(X)) % 3, GaussianMixture(3, random_state=0)
    weighted = select(model, X, sample_weight=weights).table_[0]
    assert weighted["bic"] == pytest.approx(select(model, X.repeat(weights, 0)).table_[0]["bic"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"criterion": "cv"}, "criterion"), ({"size": [1]}, "size"), ({"n_iter": []}, "one value")],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        select(PoissonHMM(), [1, 2, 3], **arguments)
