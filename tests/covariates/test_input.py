"""The forms in which groups and covariates may come, and the errors for those that they may not."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastem
from fastem import HMM, GaussianMixture
from fastem.emissions import Gaussian

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"]).assign(
    id=np.tile(["c", "a", "b"], 20), visit=np.repeat([1, 2], 30)
)
Y, BY_ID = TABLE[["y"]], TABLE.groupby("id")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(("keys", "n_groups"), [(["id"], 3), (("id", "visit"), 6)])
def test_columns_of_any_frame_name_groups(frame, keys, n_groups):
    model = HMM(Gaussian()).fit(Y)
    scores = model.score_sequences(frame(TABLE[["y", *keys]]), groups=keys)
    assert len(scores) == n_groups
    assert scores == pytest.approx(model.score_sequences(TABLE.groupby(list(keys))[["y"]]))


def test_covariates_may_be_lazy():
    model = HMM(Gaussian(), transition_covariates=["x"])
    assert model.fit(Y, covariates=pl.from_pandas(TABLE).lazy()).transition_logit_.names == ["x"]


@pytest.mark.parametrize("sort", [True, False])
def test_fit_many_takes_a_groupby(sort):
    groups = TABLE[["y", "id"]].groupby("id", sort=sort)
    weights = abs(TABLE.x).groupby(TABLE.id, sort=sort)
    fits = fastem.fit_many(GaussianMixture(), groups, sample_weight=weights)
    for name, fit in zip(groups.size().index, fits, strict=True):
        own = TABLE[TABLE.id == name]
        assert fit.means_.item() == pytest.approx(np.average(own.y, weights=abs(own.x)))


def fit(X=Y, terms=None, **channels):
    return lambda: HMM(Gaussian(), transition_covariates=terms).fit(X, **channels)


def fit_many(datasets, **arguments):
    return lambda: fastem.fit_many(GaussianMixture(), datasets, **arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (fit(pl.from_pandas(TABLE).group_by("id")), "Only a groupby of pandas"),
        (fit_many(pl.from_pandas(TABLE).group_by("id")), "Only a groupby of pandas"),
        (fit_many(BY_ID[["y"]], sample_weight=TABLE.groupby("id", sort=False).visit), "same rows"),
        (fit_many(Y.groupby(pd.Categorical(TABLE.id, [*"abcd"]), observed=False)), "observed=True"),
        (lambda: fastem.FactorAnalysis(1).fit(BY_ID), "takes no groups"),
        (fit(groups=BY_ID), "in place of X"),
        (fit(TABLE, groups=["id", "vist"]), "no column or level of its index called 'vist'"),
        (fit(Y.to_numpy(), groups=0), "no column or level"),
        (fit(terms="~ x + visit", covariates=TABLE), "In place of a formula"),
        (fit(terms="x", covariates=["x", "visit"]), "names go in the model's settings"),
        (fit(terms="x", covariates={"x": [0, pd.NA, *TABLE.x[2:]]}), "'x' is missing in row 1"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
