"""HMMs that are fitted to a named series."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastem

pd = pytest.importorskip("pandas")

VALUES = np.random.default_rng(0).normal(size=200) + np.repeat([0, 5], 100)
FITS = {
    "fit": lambda model, X: model.fit(X),
    "partial_fit": lambda model, X: model.partial_fit(X).partial_fit(X.rename("later")),
    "select": lambda model, X: fastem.select(model, X, n_components=[2]).best_estimator_,
}


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("fit", FITS)
def test_the_name_is_kept_but_not_asked_of_other_series(fit, library):
    series = pytest.importorskip(library).Series(VALUES).rename("returns")
    model = FITS[fit](fastem.GaussianHMM(2, random_state=0), series)
    assert list(model.feature_names_in_) == ["returns"]
    assert "returns" in model.summary() and "x0" not in model.summary()
    for other in (series.rename("other"), series.to_frame(), [series.rename("other")]):
        assert_array_equal(model.predict(other), model.predict(VALUES))


@pytest.mark.parametrize("name", [None, 3, ""])
def test_only_text_is_a_name(name):
    assert not hasattr(fastem.GaussianHMM().fit(pd.Series(VALUES, name=name)), "feature_names_in_")


def test_a_summary_speaks_of_states():
    summary = fastem.HMM(fastem.emissions.StudentT(), 2, random_state=0).fit(VALUES).summary()
    assert [line.split() for line in summary.splitlines() if "dofs" in line] == [["state", "dofs"]]
