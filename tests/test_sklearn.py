"""Working with scikit-learn, and agreeing with it."""

import subprocess
import sys

import pandas as pd
import pytest
import reference
import sklearn.mixture
from cases import CASES
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn_checks import assert_passes_checks
from synthetic import blobs, gaussian_mixture, random_problem, state

from fastem import BayesianGaussianMixture, GaussianMixture, Mixture, emissions

X, LABELS = blobs([[0, 0], [7, 1], [14, -1]], 60)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", reference.COVARIANCE_TYPES)
@pytest.mark.parametrize("reg_covar", [0, 0.01])
@pytest.mark.parametrize(("n_iter", "tol"), [(1, 0), (20, 0), (100, 1e-4)])
def test_em_steps_match(form, reg_covar, n_iter, tol):
    weights, emission, rows, _ = random_problem(form, 500, 4, 5, spread=2)
    settings = {"covariance_type": form, "reg_covar": reg_covar, "max_iter": n_iter, "tol": tol}
    settings |= {"weights_init": weights, "means_init": emission.means + 0.5}
    settings["precisions_init"] = gaussian_mixture(weights, emission).precisions_
    ours = GaussianMixture(4, accelerate=False, **settings).fit(rows)
    theirs = sklearn.mixture.GaussianMixture(4, **settings).fit(rows)
    for name in vars(theirs):
        if name.endswith("_"):
            assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-9, 1e-12, err_msg=name)
    for name in ("score", "score_samples", "predict", "predict_proba", "aic", "bic"):
        assert_allclose(getattr(ours, name)(rows), getattr(theirs, name)(rows), 1e-9, 1e-12)


# The checks fit tiny and degenerate data, of which a fit rightly warns.
@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")
@pytest.mark.filterwarnings("ignore:.*does not inherit from `sklearn.base.BaseEstimator`")
@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(),
        GaussianMixture(2),
        Mixture(emissions.Gaussian("diag")),
        BayesianGaussianMixture(),
        BayesianGaussianMixture(3),
    ],
    ids=repr,
)
def test_check_estimator(model):
    assert_passes_checks(model, more_than=40)


def test_in_a_pipeline():
    frame = pd.DataFrame(X, columns=["a", "b"])
    scaler = StandardScaler().set_output(transform="pandas")
    pipeline = make_pipeline(scaler, GaussianMixture(3, random_state=0))
    assert_array_equal(pipeline.fit_predict(frame), LABELS)
    assert list(pipeline[-1].feature_names_in_) == ["a", "b"]
    pipeline.fit(frame, gaussianmixture__sample_weight=1 + LABELS)
    assert_allclose(pipeline[-1].weights_, [1 / 6, 2 / 6, 3 / 6], atol=1e-3)
    assert not hasattr(pipeline[-1].fit(X), "feature_names_in_")


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (GaussianMixture(random_state=0), "covariance_type"),
        (Mixture(emissions.Gaussian(), random_state=0), "emission__covariance_type"),
    ],
)
def test_in_a_grid_search(model, name):
    grid = {"n_components": [1, 3], name: ["spherical"]}
    search = GridSearchCV(model, grid, cv=KFold(3, shuffle=True, random_state=0)).fit(X)
    assert search.best_params_ == {"n_components": 3, name: "spherical"}
    assert search.best_estimator_.n_parameters_ == 2 + 6 + 3
    assert model.get_params()[name] == "full"


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_clone_has_the_settings_and_not_the_fit(case):
    assert state(clone(case.new(n_iter=1).fit(case.data()))) == state(case.new(n_iter=1))


def test_fastem_does_not_import_it():
    code = (
        "import sys, fastem; fastem.GaussianMixture(2).fit([[0], [1], [7], [9]]);"
        "print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
