"""The command with covariates, groups and other families gives what the library does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem import HMM, Mixture
from fastem.emissions import Binomial, Gamma, Gaussian, Poisson, Product, Regression, VonMises


@pytest.fixture
def table(run):
    """Thirty interleaved subjects, saved as a German spreadsheet would."""
    rng = np.random.default_rng(0)
    who, heat = np.tile(np.arange(30), 20), rng.normal(size=600).round(3)
    site = np.array(["east", "west"])[who % 2]
    is_high = rng.logistic(size=600) < 2 * heat + (site == "west")
    frame = pd.DataFrame({"who": [f"s{i}" for i in who], "heat": heat, "site": site})
    frame["x"] = rng.gamma(20, 0.1 + 0.3 * is_high).round(3)
    frame["angle"] = rng.vonmises(2 * is_high, 3).round(3)
    frame["total"] = rng.integers(10, 30, 600)
    frame["hits"] = rng.binomial(frame.total, 1 / (1 + np.exp(2 * (who % 3 == 0) - heat / 2)))
    frame.to_csv("data.csv", index=False, sep=";", decimal=",")
    return frame


GATED = {"transition_covariates": ["heat", "site"]}
FITS = {
    "gmm --columns x --covariates heat,site": (
        Mixture(Gaussian(), weight_covariates=["heat", "site"]),
        ["x"],
    ),
    "hmm --exclude angle:hits --covariates heat,site --start-covariates heat --groups who": (
        HMM(Gaussian("diag"), start_covariates=["heat"], **GATED),
        ["x"],
    ),
    "hmm --emission x=gamma,angle=von-mises --covariates heat,site --sequence who": (
        HMM(Product([(Gamma(), ["x"]), (VonMises(), ["angle"])]), **GATED),
        ["x", "angle"],
    ),
    "gmm --columns hits --emission binomial --trials total --regressors heat --groups who": (
        Mixture(Regression(Binomial("total"), ["heat"])),
        ["hits"],
    ),
    "gmm --columns hits --emission poisson --groups who": (Mixture(Poisson()), ["hits"]),
}


@pytest.mark.parametrize("line", FITS)
@pytest.mark.filterwarnings("ignore:The covariates have no effect")
def test_fit_score_and_predict(run, table, line, monkeypatch):
    model, X = FITS[line][0], table[FITS[line][1]]
    keywords = {"covariates": table, "groups": table.who if "who" in line else None}
    model.set_params(n_components=2, random_state=0).fit(X, **keywords)
    expected = model.accumulate(X, **keywords).log_likelihood
    run(f"fit {line.replace(' ', ' data.csv ', 1)} -k 2 -o model.npz")
    assert run.table("score model.npz data.csv").log_likelihood[0] == pytest.approx(expected)
    found = run.table("predict model.npz data.csv --probabilities --keep site")
    assert_allclose(found[["p0", "p1"]], model.predict_proba(X, **keywords), atol=1e-3)
    assert_array_equal(found.site, table.site)
    table.to_parquet("again.parquet")
    monkeypatch.setattr("fastem.cli.training.HELD_SHARE", 0)
    run("accumulate model.npz data.csv again.parquet -o sums.npz")
    assert fastem.load("sums.npz").log_likelihood == pytest.approx(2 * expected)


def test_choosing_and_sampling(run, table):
    run("fit gmm data.csv --columns x --emission gamma --covariates site -k 1:3 -o model.npz")
    assert "site[west]" in run("info model.npz")
    pd.DataFrame({"site": ["west", "east"] * 2000}).to_csv("sites.csv", index=False)
    drawn = run.table("sample model.npz --covariates sites.csv")
    assert_allclose(drawn.groupby("site").x.mean(), table.groupby("site").x.mean(), rtol=0.06)
    run.refuses("sample model.npz -n 5", "give --covariates", 2)


def test_groups_are_drawn_whole(run, table):
    run("fit gmm data.csv --columns hits --groups who -k 2 -o model.npz")
    line = "sample model.npz --covariates data.csv --labels"
    assert run.table(line).component.groupby(table.who).nunique().max() == 1
    assert run.table(f"{line} --groups site").component.groupby(table.site).nunique().max() == 1
    run.refuses("sample model.npz -n 5 --groups who", "instead of -n", 2)
    run("fit hmm data.csv --columns x --covariates heat --groups who -k 2 -o model.npz")
    assert len(run.table(line)) == len(table)
    table.drop(columns="who").to_csv("data.csv", index=False)
    assert len(run.table(line)) == len(table)
    run.refuses(f"{line} --groups who", "no column 'who'")


def test_mistakes(run, table):
    fit = "fit gmm data.csv -k 2 -o model.npz --columns hits"
    run.refuses(f"{fit} --covariates age", "no column 'age'")
    run.refuses(f"{fit} --emission binomial", "--trials", 2)
    run.refuses(f"{fit} --emission x=gamma,beta", "COLUMN=FAMILY", 2)
    run.refuses(f"{fit} --offset heat", "--regressors", 2)
    run(f"{fit} --covariates site --groups who")
    table.drop(columns="who").to_csv("loose.csv", index=False)
    run.refuses("predict model.npz loose.csv", "no column 'who'")
    assert len(run.table("predict model.npz loose.csv --sequence ''")) == len(table)
    table.assign(site=table.site.mask(table.index == 40)).to_csv("gap.csv", index=False)
    run.refuses("predict model.npz gap.csv", "'site' is missing in row 41")
    np.save("rows.npy", table[["hits"]].values)
    run.refuses("predict model.npz rows.npy", "not one")
