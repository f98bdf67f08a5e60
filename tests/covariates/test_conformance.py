"""What every model must do, for those whose methods also take covariates or groups."""

import functools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from covariates.models import LENGTH, cases_where, covariates, every_case, every_grouped, every_hmm
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import state

import fastem
from fastem import Batch, Source

pytestmark = pytest.mark.filterwarnings("ignore:The (data never|coefficient of|data do not)")
every_gated = cases_where(lambda case: case.keywords(case.data()[1])["covariates"] is not None)


def fit(case, model, X, Z, **more):
    return model.fit(X, **case.keywords(Z), **more)


def likelihood(case, model, X, Z):
    return model.accumulate(X, **case.keywords(Z)).log_likelihood


@functools.cache
def _fitted(case):
    return pickle.dumps(fit(case, case.new(), *case.data(2000)))


def fitted(case):
    return pickle.loads(_fitted(case))


def assert_same(case, model, other, tol):
    assert_allclose(case.parameters(model), case.parameters(other), rtol=tol, atol=tol)


@every_case
@pytest.mark.parametrize("accelerate", [False, True])
def test_the_objective_never_falls(case, accelerate):
    X, Z = case.data()
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    history = fit(case, case.poor_model(30, accelerate=accelerate), X, Z).history_
    assert np.diff(history).min() > -1e-12 * abs(history[-1])
    assert history[-1] > history[0] + 10


@every_case
def test_the_default_fit_finds_the_optimum_next_to_the_truth(case):
    data, truth = case.data(2000), case.true_model()
    found, least = (likelihood(case, model, *data) for model in (fitted(case), truth))
    assert fitted(case).converged_
    assert least < found < least + fitted(case).n_parameters_
    assert found == pytest.approx(likelihood(case, fit(case, truth, *data), *data), abs=0.02)


@every_case
def test_the_fit_recovers_the_truth(case):
    model = fit(case, case.poor_model(), *case.data(40_000))
    assert_allclose(case.parameters(model), case.parameters(case.true_model()), atol=0.3)


@every_case
def test_statistics_of_parts_add_up_to_those_of_the_whole(case):
    (X, Z), model = case.data(), case.poor_model()
    parts = [slice(LENGTH), slice(LENGTH, 5 * LENGTH), slice(5 * LENGTH, None)]
    total = sum(model.accumulate(X[rows], **case.keywords(Z[rows])) for rows in parts)
    assert total.log_likelihood == pytest.approx(likelihood(case, model, X, Z), rel=1e-12)
    scaled = case.poor_model().update(0.25 * model.accumulate(X, **case.keywords(Z)))
    assert_same(case, model.update(total), scaled, 1e-9)
    assert likelihood(case, model, X, Z) > total.log_likelihood


@every_case
def test_weights_are_repetitions(case):
    X, Z = case.data()
    times = np.tile([0, 1, 2, 5], len(X) // LENGTH // 4)
    rows = np.arange(len(X)).reshape(-1, LENGTH).repeat(times, axis=0).ravel()
    copies = Z.iloc[rows].assign(id=np.arange(len(rows)) // LENGTH)
    repeated = fit(case, case.poor_model(4), X[rows], copies)
    weighted = fit(case, case.poor_model(4), X, Z, sample_weight=times.repeat(LENGTH))
    assert_same(case, weighted, repeated, 1e-8)


@every_gated
def test_the_units_of_covariates_do_not_matter(case):
    X, Z = case.data(2000)
    moved = Z.assign(heat=1e6 + 1e3 * Z.heat, age=Z.age * 1e-7, dose=Z.dose - 50)
    found = fit(case, case.new(), X, moved).predict_proba(X, **case.keywords(moved))
    assert_allclose(found, fitted(case).predict_proba(X, **case.keywords(Z)), atol=1e-3)


@every_case
def test_same_bits_for_any_number_of_threads(case):
    X, Z = case.data(40_000)
    models = [fit(case, case.poor_model(3, n_threads=n), X.astype("f"), Z) for n in (1, 3)]
    assert_array_equal(*map(case.parameters, models))


@every_case
def test_storing_changes_nothing(case, tmp_path):
    (X, Z), model = case.data(), fitted(case)
    model.save(tmp_path / "model.npz")
    twin = fastem.load(tmp_path / "model.npz")
    assert state(twin) == state(model)
    assert str(twin.summary()) == str(model.summary())
    twin.accumulate(X, **case.keywords(Z)).save(tmp_path / "statistics.npz")
    twin.update(fastem.load(tmp_path / "statistics.npz"))
    assert_same(case, twin, model.update(model.accumulate(X, **case.keywords(Z))), 0)


@every_case
def test_a_checkpoint_resumes(case, tmp_path):
    X, Z = case.data()
    path = tmp_path / "checkpoint.npz"
    fit(case, case.new(3), X, Z, checkpoint=path)
    assert_same(
        case, fit(case, case.new(6), X, Z, checkpoint=path), fit(case, case.new(6), X, Z), 0
    )
    other = Z.assign(dose=Z.dose**2, id=Z.id + 100 * (Z.index < 5))
    with pytest.raises(ValueError, match="data"):
        fit(case, case.new(9), X, other, checkpoint=path)


@every_gated
def test_the_container_does_not_matter(case):
    (X, Z), model = case.data(), fitted(case)
    expected, columns = likelihood(case, model, X, Z), {name: Z[name].values for name in Z}
    for table in [
        Z[Z.columns[::-1]].assign(note="unused", gap=np.nan),
        Z.convert_dtypes(),
        pl.DataFrame(columns),
        Z.to_records(index=False),
        {name: values.tolist() for name, values in columns.items()},
    ]:
        found = model.accumulate(X, **case.keywords(Z) | {"covariates": table})
        assert found.log_likelihood == expected


@every_grouped
def test_groups_may_be_interleaved(case):
    X, Z = case.data()
    order, model = np.arange(len(X)).reshape(-1, LENGTH).T.ravel(), fitted(case)
    X = np.where(np.arange(X.size).reshape(X.shape) % 7, X, np.nan)
    named = Z.iloc[order].assign(id=lambda own: "patient " + own.id.astype(str))
    for method in (model.predict_proba, model.predict, model.impute):
        expected = method(X, **case.keywords(Z))[order]
        assert_array_equal(method(X[order], **case.keywords(named)), expected)
    labels = np.where(np.arange(len(X)) % 50, -1, model.predict(X, **case.keywords(Z)))
    found = fit(case, case.poor_model(2), X[order], named, labels=labels[order])
    assert_same(case, found, fit(case, case.poor_model(2), X, Z, labels=labels), 1e-12)


@every_grouped
def test_groups_may_come_with_the_frame(case):
    (X, Z), model = case.data(), case.true_model()
    frame, given = pd.DataFrame(X).add_prefix("x").assign(id=Z.id), case.keywords(Z)["covariates"]
    expected = model.predict_proba(X, **case.keywords(Z))
    split = frame.drop(columns="id").assign(site=Z.id % 7 / 2, visit=2**60 + Z.id // 7)
    for table, groups in [
        (frame, "id"),
        (frame.groupby("id"), None),
        (frame.groupby("id")[["x0", "x1"]], None),
        (frame.set_index(["id", Z.index % LENGTH]), "id"),
        (pl.DataFrame({name: frame[name].values for name in frame}), "id"),
        (split, ["site", "visit"]),
        (split.set_index("site"), ["site", "visit"]),
        (split.set_index(["visit", "site"]), ["site", "visit"]),
        (pl.DataFrame({name: split[name].values for name in split}), ["site", "visit"]),
        (X, split[["site", "visit"]]),
        (X, pd.MultiIndex.from_frame(split[["site", "visit"]])),
    ]:
        assert_array_equal(model.predict_proba(table, groups=groups, covariates=given), expected)


@every_case
@pytest.mark.parametrize("kind", ["batches", "beside", "dask"])
def test_a_source_gives_the_same_fit(case, kind, monkeypatch):
    monkeypatch.setattr("fastem.data.streams.PIECE_VALUES", 300)
    X, Z = case.data()
    parts, keywords = [slice(i, i + 100) for i in range(0, len(X), 100)], case.keywords(Z)
    if kind == "batches":
        source, keywords = Source(parts, lambda r: Batch(X[r], **case.keywords(Z[r]))), {}
    elif kind == "beside":
        source = Source(parts, lambda rows: X[rows])
    else:
        source = pytest.importorskip("dask.array").from_array(X, (100, 2))
    found, expected = (
        case.poor_model(3).fit(source, **keywords),
        fit(case, case.poor_model(3), X, Z),
    )
    assert_same(case, found, expected, 1e-9)
    posteriors = expected.predict_proba(X, **case.keywords(Z))
    assert_allclose(found.predict_proba(source, **keywords), posteriors, atol=1e-8)
    if kind == "batches":
        scores = [
            likelihood(case, m, X, Z) for m in (case.new().fit(source), fit(case, case.new(), X, Z))
        ]
        assert scores[0] == pytest.approx(scores[1], abs=0.02)


@every_case
def test_online_learning_and_adaptation_approach_the_optimum(case):
    (X, Z), held = case.data(40_000), case.data(2000, seed=1)
    best, model = likelihood(case, case.true_model(), *held), case.new()
    for first in range(0, 10_000, 500):
        model.partial_fit(X[first : first + 500], **case.keywords(Z[first : first + 500]))
    assert likelihood(case, model, *held) > best - 20
    name = "weights" if case.transmat is None else "transmat"
    poor = case.poor_model()
    adapted = poor.adapt(held[0], parameters=[name], **case.keywords(held[1]))
    assert likelihood(case, adapted, *held) > likelihood(case, poor, *held)
    assert_array_equal(adapted.emission_.means, poor.emission_.means)


@every_case
@pytest.mark.parametrize("criterion", ["bic", "heldout"])
@pytest.mark.filterwarnings("ignore::fastem.exceptions.RangeWarning")
def test_select(case, criterion):
    X, Z = case.data()
    blank = case.new(**({} if case.transmat is None else {"topology": "ergodic"}))
    found = fastem.select(
        blank, X, n_components=[1, 3], criterion=criterion, cv=2, **case.keywords(Z)
    )
    assert found.best_params_ == {"n_components": 3}
    expected = likelihood(case, found.best_estimator_, X, Z)
    assert found.table_[1]["log_likelihood"] == pytest.approx(expected)


@every_hmm
def test_samples_follow_the_transitions(case):
    Z = covariates([20_000], np.random.default_rng(0))
    X, states = case.true_model().sample(covariates=Z, random_state=0)
    expected = case.chain(Z)[2][np.arange(1, len(Z)), states[:-1]]
    errors = np.eye(3)[states[1:]] - expected
    assert X.shape == (len(Z), 2)
    assert expected[np.arange(len(errors)), states[1:]].min() > 0
    assert abs(errors.T @ np.column_stack([Z.heat[1:], np.eye(3)[states[:-1]]])).max() < 250


@every_gated
def test_bad_covariates(case):
    (X, Z), model = case.data(), fitted(case)
    before = state(model)
    for table, message in [
        (Z.assign(dose=Z.dose.mask(Z.index == 17)), "'dose' is missing in row 17"),
        (Z.assign(dose=Z.dose.mask(Z.index == 17, np.inf)), "'dose' is inf in row 17"),
        (Z.drop(columns="dose"), "no column 'dose'"),
        (Z[1:], "599 rows, but X has 600"),
        (None, "pass covariates="),
    ]:
        for method in (model.fit, model.partial_fit, model.score, model.predict, model.bic):
            with pytest.raises(ValueError, match=message):
                method(X, **case.keywords(Z) | {"covariates": table})
    assert state(model) == before
