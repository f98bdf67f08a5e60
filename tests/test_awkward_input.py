"""Awkward data give a finite model, and a warning that names the column or the component."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest
import reference
from synthetic import blobs

import fastem
from fastem.exceptions import CollapseError, DegenerateFitWarning

MODELS = {
    "GaussianMixture": lambda K, form: fastem.GaussianMixture(K, covariance_type=form),
    "GaussianHMM": lambda K, form: fastem.GaussianHMM(K, form),
    "GMMHMM": lambda K, form: fastem.GMMHMM(K, 2, covariance_type=form),
    "BayesianGaussianMixture": lambda K, form: fastem.BayesianGaussianMixture(
        K, covariance_type=form
    ),
    "VariationalGaussianHMM": lambda K, form: fastem.VariationalGaussianHMM(K, form),
    "StudentT": lambda K, form: fastem.Mixture(fastem.emissions.StudentT(form), K),
}
CLEAN = blobs([[0, 0], [8, 8]], 100)[0]
COPIES = np.vstack([CLEAN, np.tile([3.0, -9], (150, 1))])
NAMED = r"(component|state|column) \d"
AWKWARD = {  # the data, the number of components, and what a warning must say
    "constant column": (np.insert(CLEAN, 1, 7.0, axis=1), 2, "constant in column 1"),
    "column of zeros": (np.insert(CLEAN, 1, 0.0, axis=1), 2, "constant in column 1"),
    "empty column": (np.insert(CLEAN, 1, np.nan, axis=1), 2, "no values in column 1"),
    "identical columns": (CLEAN[:, [0, 1, 0]], 2, "column 2 repeat.* column 0"),
    "few rows": (np.random.default_rng(0).standard_normal((6, 10)), 2, "too few.* column 0"),
    "one row": (CLEAN[:1], 1, "column 0"),
    "copies of a row": (COPIES, 3, NAMED),
    "only copies": (np.tile([3.0, -9], (50, 1)), 2, "column 0"),
    "few distinct rows": (np.tile(CLEAN[[0, 1, -1]], (20, 1)), 5, NAMED),
    "far outlier": (np.vstack([CLEAN, [0, 1e9]]), 2, "outlier.* column 1"),
}

every_form = pytest.mark.parametrize("form", reference.COVARIANCE_TYPES)


@every_form
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize(("X", "K", "message"), AWKWARD.values(), ids=AWKWARD)
def test_a_finite_model_and_a_warning(X, K, message, make, dtype, form):
    model = make(K, form).set_params(random_state=0)
    with pytest.warns(DegenerateFitWarning) as caught:
        model.fit(X.astype(dtype))
    assert re.search(message, " ".join(str(warning.message) for warning in caught))
    X = X.astype(dtype)
    model.n_threads = 1  # an assignment has every parameter checked again
    assert np.isfinite(model.score(X))
    assert np.allclose(model.predict_proba(X).sum(axis=1), 1)


@every_form
@pytest.mark.parametrize("name", ["GaussianMixture", "GaussianHMM"])
def test_a_component_that_no_row_visits_keeps_its_parameters(name, form):
    means = np.array([[0, 0], [1e6, 1e6], [8, 8]])
    if name == "GaussianMixture":
        model = MODELS[name](3, form).set_params(means_init=means)
    else:
        model = MODELS[name](3, form).set_params(init_params="stc")
        model.means_ = means
    with pytest.warns(DegenerateFitWarning, match="Hardly any data went to (component|state) 1"):
        model.fit(CLEAN)
    assert np.allclose(model.means_, means, atol=0.3, rtol=0)
    assert np.isfinite(model.score(CLEAN))


def test_a_constant_column_leaves_the_others_alone():
    frame = pd.DataFrame({"a": CLEAN[:, 0], "site": 7.0, "b": CLEAN[:, 1]})
    with pytest.warns(DegenerateFitWarning, match="column 'site'"):
        model = fastem.GaussianMixture(2, random_state=0).fit(frame)
    clean = fastem.GaussianMixture(2, random_state=0).fit(CLEAN)
    assert not model.collapsed_
    assert np.allclose(model.marginal(["a", "b"]).covariances_, clean.covariances_)


@every_form
def test_without_a_floor_a_collapse_of_everything_is_an_error(form):
    with pytest.raises(CollapseError, match="singular with reg_covar=0"):
        fastem.GaussianMixture(covariance_type=form, reg_covar=0).fit(np.ones((5, 2)))


@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
def test_without_a_floor_one_singular_component_is_repaired(form):
    model = fastem.GaussianMixture(3, covariance_type=form, reg_covar=0)
    with pytest.warns(DegenerateFitWarning, match="component 1 collapsed"):
        model.set_params(means_init=[[0, 0], [3, -9], [8, 8]]).fit(COPIES)
    assert model.collapsed_
    assert np.isfinite(model.score(COPIES))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("model", [fastem.GaussianMixture(), fastem.GaussianHMM()], ids=repr)
def test_a_column_of_dates_is_named(library, model):
    days = [datetime.datetime(2020, 1, day) for day in range(1, 9)]
    table = pytest.importorskip(library).DataFrame({"x": np.arange(8.0) ** 2, "day": days})
    with pytest.raises(ValueError, match="dates or times in column 'day'"):
        model.fit(table)
