"""Reprs, summaries, and the names of a data frame's columns."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from cases import CASES
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem import emissions
from fastem.summary import Listing

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(300, 2)) @ RNG.normal(size=(2, 5)) + RNG.normal(size=(300, 5))
NAMES = ["_id", "$ a $", "b b", "größe", "e"]


def table(summary, title):
    """Read a table back from the text, as {column: values}."""
    block = next(b for b in summary.split("\n\n") if b.startswith(f"{title}  "))
    header, *rows = (re.split(r" {2,}", line) for line in block.splitlines())
    return {name: [float(row[j]) for row in rows] for j, name in enumerate(header) if j}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_model_names_its_columns_even_after_loading(case, tmp_path):
    X = pd.DataFrame(case.data(200)).add_prefix("$c")
    assert case.new().summary() == f"{case.new()!r}\nnot fitted"
    model = case.poor_model(n_iter=2).fit(*case.arguments(X))
    model.save(tmp_path / "model.npz")
    summary = fastem.load(tmp_path / "model.npz").summary()
    assert summary == model.summary() == repr(summary)
    assert "not converged after 2 iterations" in summary
    assert f"parameters: {model.n_parameters_}\n" in summary
    assert all(name in summary for name in X)


def test_a_mixture_by_hand():
    covariances = [[[4, -3], [-3, 9]], [[1, 0], [0, 0.25]]]
    model = fastem.GaussianMixture.from_parameters([0.3, 0.7], [[0, 1], [2, 3]], covariances)
    summary = model.summary()
    assert table(summary, "component") == {"weight": [0.3, 0.7]}
    assert table(summary, "means") == {"x0": [0, 2], "x1": [1, 3]}
    assert table(summary, "deviations") == {"x0": [2, 1], "x1": [3, 0.5]}
    assert table(summary, "correlations") == {"x0 ~ x1": [-0.5, 0]}
    assert "converged" not in summary


def test_a_chain_by_hand():
    rates, transmat = emissions.Poisson(rates=[[1], [5]]), [[0.9, 0.1], [0.4, 0.6]]
    summary = fastem.HMM.from_parameters([1, 0], transmat, rates).summary()
    expected = {"start": [1, 0], "mean stay": [10, 2.5], "long-run share": [0.8, 0.2]}
    assert table(summary, "state") == expected
    assert table(summary, "from \\ to") == {"0": [0.9, 0.4], "1": [0.1, 0.6]}
    ending = fastem.HMM.from_parameters([1, 0], [[0.75, 0.25], [0, 1]], rates, [0, 0.5]).summary()
    assert table(ending, "state") == {"start": [1, 0], "end": [0, 0.5], "mean stay": [4, 2]}


def test_parts_and_regressions_get_the_right_names():
    x, count = RNG.normal(size=500), RNG.poisson(7, 500)
    X = pd.DataFrame({"y": 1 + 3 * x + RNG.normal(0, 1e-2, 500), "count": count, "x": x})
    parts = [(emissions.Poisson(), "count"), (emissions.LinearGaussian(), ["x", "y"])]
    summary = fastem.Mixture(emissions.Product(parts)).fit(X).summary()
    assert_allclose(table(summary, "rates")["count"], count.mean(), rtol=1e-3)
    assert_allclose(table(summary, "intercepts")["y"], 1, rtol=1e-2)
    assert_allclose(table(summary, "coefficients")["y ~ x"], 3, rtol=1e-2)


def test_the_other_models():
    X, speakers = pd.DataFrame(ROWS, columns=NAMES), np.arange(300) // 10
    ubm = fastem.GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)
    factors = fastem.FactorAnalysis(2).fit(X)
    assert_allclose(
        table(factors.summary(), "loadings")["factor 1"], factors.components_[1], atol=1e-3
    )
    assert all(f"\n{name}  " in factors.summary() for name in NAMES)
    plda = fastem.PLDA().fit(X, speakers)
    assert_allclose(*table(plda.summary(), "direction").values(), plda.psi_, atol=1e-4)
    extractor = fastem.TotalVariability(ubm, 2, max_iter=2, tol=0).fit(np.split(ROWS, 30))
    assert len(*table(extractor.summary(), "factor").values()) == 2
    classifier = fastem.GenerativeClassifier(ubm).fit(X, np.where(speakers < 12, "a", "b"))
    assert table(classifier.summary(), "class") == {"prior": [0.4, 0.6]}
    nce = fastem.NoiseContrastive(np.square, random_state=0).fit(ROWS[:, :1])
    found = table(nce.summary(), "coefficient")
    assert_allclose(found["estimate"], [nce.log_normalizer_, *nce.coef_], atol=1e-3)
    assert_allclose(found["standard error"], nce.standard_errors_[::-1], atol=1e-4)
    assert repr(nce) == "NoiseContrastive(features=square, random_state=0)"
    belief = fastem.bayes.Dirichlet(np.arange(1, 9))
    assert table(belief.summary(), "concentration")["x7"] == [8]


def test_a_verifier():
    verifier = fastem.speech.Verifier("plda", plda=fastem.PLDA())
    assert verifier.summary().endswith("not fitted")
    verifier.fit(ROWS, np.arange(300) // 10).set_cohort(ROWS[:7])
    expected = ["PLDA: PLDA()", "s-norm cohort: 7", "calibration: none", "columns: 5"]
    assert verifier.summary().splitlines()[1:] == expected


def test_a_large_model_stays_short():
    K = 20_000
    transmat = scipy.sparse.diags_array([np.append(np.full(K - 1, 0.5), 1), 0.5], offsets=[0, 1])
    rates = emissions.Poisson(rates=np.ones((K, 30)))
    model = fastem.HMM.from_parameters(
        np.arange(K) == 0, transmat, rates, topology=transmat, label_groups=list(range(K))
    )
    assert len(repr(model)) < 250
    assert len(model.summary().splitlines()) < 150
    assert f"(the first 3 of {K} rows and 3 of 30 columns)" in model.summary(3)
    with pytest.raises(ValueError, match="limit"):
        model.summary(0)


def test_a_name_cannot_break_a_table():
    assert Listing("t", np.ones((1, 1)), ["a\nb\x1b"]).text(None) == "t  a\\nb\\x1b\n0     1.000"


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.sampled_from([0, 1, -1e3, 1e6]), st.integers(-30, 30), st.integers(0, 1000))
def test_numbers_tell_components_apart_in_any_units(shift, exponent, seed):
    values = (shift + np.random.default_rng(seed).normal(size=(4, 1))) * 10.0**exponent
    shown = table(Listing("t", values, ["x"]).text(None), "t")["x"]
    assert_allclose(shown, values[:, 0], rtol=0, atol=0.06 * np.ptp(values))
    assert_allclose(shown, values[:, 0], rtol=0.06)


@pytest.mark.parametrize(
    "model",
    [fastem.GaussianMixture(1), fastem.GaussianHMM(1), fastem.FactorAnalysis(2)],
    ids=repr,
)
def test_impute_returns_the_kind_of_table_it_was_given(model):
    gappy = np.where(np.eye(300, 5), np.nan, ROWS)
    X = pd.DataFrame(gappy, pd.date_range("2020-01-01", periods=300), NAMES)
    expected = model.fit(X).impute(gappy)
    assert type(expected) is np.ndarray
    pd.testing.assert_frame_equal(model.impute(X), pd.DataFrame(expected, X.index, X.columns))
    filled = model.impute(pl.DataFrame(gappy, NAMES, orient="row", nan_to_null=True))
    assert filled.columns == NAMES
    assert_array_equal(filled.to_numpy(), expected)


def test_impute_joins_sequences_and_keeps_a_series():
    series = pd.Series([1, np.nan, 2, 6], list("abcd"), name="price")
    model, expected = fastem.GaussianHMM(1).fit(series.dropna()), series.fillna(3)
    pd.testing.assert_series_equal(model.impute(series), expected)
    parts = [series.to_frame()[:2], series.to_frame()[2:]]
    pd.testing.assert_frame_equal(model.impute(parts), expected.to_frame())
    filled = model.impute(pl.Series("price", [1.0, None]))
    assert (filled.name, filled.round(6).to_list()) == ("price", [1, 3])


def test_a_notebook_shows_tables_in_which_names_stay_text():
    names = ["<script>alert(1)</script>", "a & $b$"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=names)
    X[">"] = ["</td><b>", "x"] * 30
    model = fastem.Mixture("auto", 1).fit(X)
    page = ElementTree.fromstring(model._repr_html_())
    assert {own.tag for own in page.iter()} == {
        "div",
        "pre",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    headings = [cell.text for cell in page.iter("th")]
    assert set(names) <= set(headings)
    assert any("</td><b>" in text for text in headings)
    assert all(cell.text.strip() in model.summary() for cell in page.iter("td"))
    assert "mathjax_ignore" in page.get("class")
    assert fastem.GaussianMixture()._repr_html_() is None
    choice = fastem.select(fastem.GaussianMixture(), X[names], n_components=[1, 2])
    assert len(list(ElementTree.fromstring(choice._repr_html_()).iter("tr"))) == 3
