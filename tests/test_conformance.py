"""What every model must do. The models are listed in cases.py."""

import functools
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import CASES, LENGTH
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import state

import fastem
from fastem import emissions
from fastem.exceptions import NotFittedError

RECOVERED = 0.12  # the relative error that 10,000 rows leave in the least certain parameter


def cases_where(condition):
    chosen = {name: case for name, case in CASES.items() if condition(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


every_case = cases_where(lambda case: True)


@functools.cache
def _fitted(case):
    return pickle.dumps(case.new().fit(*case.arguments(case.data(2000))))


def fitted(case):
    """A fresh copy of the default fit."""
    return pickle.loads(_fitted(case))


def named(X):
    return pd.DataFrame(X).add_prefix("c")


def assert_same_parameters(case, model, other, tol=0.0):
    expected = case.parameters(other)
    for name, value in case.parameters(model).items():
        assert_allclose(value, expected[name], rtol=tol, atol=tol, err_msg=name)


# Fitting.


@every_case
@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_the_objective_never_falls(case, accelerate, gaps):
    X = case.data().copy()
    X[np.random.default_rng(0).random(len(X)) < gaps * case.takes_gaps] = np.nan
    history = case.poor_model(n_iter=30, accelerate=accelerate).fit(*case.arguments(X)).history_
    assert len(history) == 30
    assert np.diff(history).min() > -1e-12 * abs(history[-1])
    assert history[-1] > history[0] + 10


@every_case
@pytest.mark.parametrize("start", ["poor", "default"])
def test_the_fit_recovers_the_truth_and_the_start_does_not(case, start):
    data = case.arguments(case.data(10_000))
    assert case.error(case.poor_model()) > 2 * RECOVERED
    model = (case.poor_model() if start == "poor" else case.new()).fit(*data)
    assert model.converged_
    assert not model.collapsed_
    assert case.error(model) < RECOVERED
    assert model.score(*data) > case.true_model().score(*data)


@every_case
def test_statistics_of_parts_add_up_to_those_of_the_whole(case):
    X, model = case.data(), case.poor_model()
    before = state(model)
    whole = model.accumulate(*case.arguments(X))
    parts = sum(model.accumulate(*case.arguments(p)) for p in np.split(X, [LENGTH, 5 * LENGTH]))
    assert state(model) == before
    assert parts.weight == whole.weight == len(X)
    assert parts.log_likelihood == pytest.approx(whole.log_likelihood, rel=1e-12)
    one_step = case.poor_model(n_iter=1).fit(*case.arguments(X))
    objective = model.elbo(*case.arguments(X)) if case.is_bayesian else whole.log_likelihood
    assert one_step.history_ == pytest.approx([objective], rel=1e-12)
    assert model.update(parts) is model
    assert_same_parameters(case, model, one_step, 1e-10)
    if not case.is_bayesian:  # against a prior, the amount of data matters
        assert_same_parameters(case, case.poor_model().update(0.25 * whole), one_step, 1e-10)


@every_case
def test_weights_are_repetitions(case):
    items = case.data().reshape(-1, LENGTH if case.is_sequential else 1, case.data().shape[1])
    weights = np.tile([0, 1, 2, 5], len(items) // 4)
    repeated = case.poor_model(n_iter=4).fit(*case.arguments(np.vstack(items.repeat(weights, 0))))
    weighted = case.poor_model(n_iter=4).fit(*case.arguments(case.data()), sample_weight=weights)
    assert_same_parameters(case, weighted, repeated, 1e-9)
    assert_allclose(weighted.history_, repeated.history_, rtol=1e-11)


@cases_where(lambda case: not case.is_bayesian)
def test_weights_may_be_shares_of_a_whole(case):
    data = case.arguments(case.data(2000))
    model = case.new().fit(*data, sample_weight=np.full(len(data[-1]), 1e-9))
    found, expected = (m.accumulate(*data).log_likelihood for m in (model, fitted(case)))
    assert found == pytest.approx(expected, abs=0.01)


@cases_where(lambda case: case.units)
@pytest.mark.parametrize(("n_iter", "tol"), [(1, 1e-6), (None, 1e-3)], ids=["start", "end"])
def test_units_do_not_matter(case, n_iter, tol):
    shift, scale = case.units
    X, unseen = case.data(2000), case.data(seed=1)
    model = case.new(n_iter).fit(*case.arguments(X))
    moved = case.new(n_iter).fit(*case.arguments(X * scale + shift))
    data, moved_data = case.arguments(unseen), case.arguments(unseen * scale + shift)
    assert_allclose(moved.predict_proba(*moved_data), model.predict_proba(*data), atol=tol)
    n_scored = len(unseen) - case.truth.memory * len(unseen) // LENGTH
    if isinstance(case.truth, emissions.ZeroInflated):  # a zero has a probability, not a density
        n_scored = np.count_nonzero(unseen, axis=0)
    jacobian = (n_scored * np.log(np.broadcast_to(scale, X.shape[1]))).sum()
    assert moved.accumulate(*moved_data).log_likelihood + jacobian == pytest.approx(
        model.accumulate(*data).log_likelihood, abs=100 * tol
    )


@every_case
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_same_bits_for_any_number_of_threads(case, dtype):
    data = case.arguments(case.data(60_000).astype(dtype))
    models = [case.poor_model(n_iter=4, n_threads=n).fit(*data) for n in (1, 2, 3)]
    results = [[m.history_, case.parameters(m), m.predict_proba(*data)] for m in models]
    assert state(results[0]) == state(results[1]) == state(results[2])


@every_case
def test_the_default_start_is_repeatable(case):
    again = case.new(n_threads=1).fit(*case.arguments(case.data(2000)))
    assert state(again.set_params(n_threads=None)) == state(fitted(case))


@every_case
def test_samples_follow_the_model(case):
    X, hidden = case.true_model().sample(10_000, random_state=0)
    assert X.shape == (len(hidden), case.data().shape[1])
    assert case.error(case.true_model(n_iter=1).fit(X, labels=hidden)) < RECOVERED


# Storage.


@every_case
@pytest.mark.parametrize("way", ["file", "pickle"])
def test_storing_changes_nothing(case, way, tmp_path):
    def stored(value):
        if way == "pickle":
            return pickle.loads(pickle.dumps(value))
        value.save(tmp_path / "model.npz")
        return fastem.load(tmp_path / "model.npz")

    data = case.arguments(case.data())
    model = case.new(n_iter=2).fit(*data)
    twin = stored(model)
    assert type(twin) is type(model)
    assert state(twin) == state(model)
    assert_array_equal(twin.predict_proba(*data), model.predict_proba(*data))
    statistics = model.accumulate(*data)
    assert_same_parameters(case, twin.update(stored(statistics)), model.update(statistics))
    assert state(stored(case.new())) == state(case.new())


# Ordinary input.


def as_memmap(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


CONTAINERS = {
    "list": lambda X, _: X.tolist(),
    "pandas": lambda X, _: named(X),
    "pandas-nullable": lambda X, _: named(X).convert_dtypes(),
    "polars": lambda X, _: pl.DataFrame(X, orient="row"),
    "objects": lambda X, _: X.astype(object),
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: X[::-1].repeat(2, axis=1)[::-1, ::2],
    "big-endian": lambda X, _: X.astype(">f8"),
    "unaligned": lambda X, _: unaligned(X),
    "masked": lambda X, _: np.ma.masked_array(X),
    "memmap": as_memmap,
    "big-endian-memmap": lambda X, folder: as_memmap(np.asfortranarray(X, ">f8"), folder),
}


def outcome(case, X):
    model = case.poor_model(n_iter=2).fit(*case.arguments(X))
    return state([case.parameters(model), model.predict_proba(*case.arguments(X))])


@every_case
def test_the_container_does_not_matter(case, tmp_path_factory, subtests):
    expected = outcome(case, case.data())
    for name, convert in CONTAINERS.items():
        with subtests.test(name):
            assert outcome(case, convert(case.data(), tmp_path_factory.mktemp(name))) == expected


@cases_where(lambda case: not isinstance(case.truth, emissions.Beta))  # which has no whole number
@pytest.mark.parametrize("dtype", [np.int64, np.uint8, bool, np.float16])
def test_the_type_of_number_does_not_matter(case, dtype):
    X = np.ceil(abs(case.data())).astype(dtype)
    model = case.true_model()
    X[X == 0] = getattr(case.truth, "support", None) == "positive"
    if isinstance(case.truth, emissions.VonMisesFisher):
        X = np.eye(X.shape[1], dtype=dtype)[case.data().argmax(axis=1)]
    found, expected = (model.accumulate(*case.arguments(Z)) for Z in (X, X.astype(float)))
    assert state(found) == state(expected)


@cases_where(lambda case: case.is_sequential and not isinstance(case.truth, emissions.Multinomial))
def test_a_vector_is_a_sequence_of_scalars(case):
    x = case.data().sum(axis=1)
    models = [case.new(n_iter=2, n_components=1).fit(X) for X in (x, x.tolist(), x[:, None])]
    assert state(models[0]) == state(models[1]) == state(models[2])


@cases_where(lambda case: case.takes_gaps)
def test_masked_cells_are_missing(case):
    mask = np.zeros(case.data().shape, bool)
    is_whole = isinstance(case.truth, emissions.Multinomial | emissions.VonMisesFisher)
    mask[::7, : None if is_whole else 1] = True
    masked = np.ma.masked_array(np.where(mask, np.inf, case.data()), mask)
    expected = outcome(case, np.where(mask, np.nan, case.data()))
    assert outcome(case, masked) == outcome(case, named(masked).convert_dtypes()) == expected
    assert expected != outcome(case, case.data())


@every_case
def test_the_callers_arrays_are_not_written_to(case):
    X = case.data(2000).copy()
    X[::9] = np.nan if case.takes_gaps else X[::9]
    data = case.arguments(X)
    weights = np.linspace(1, 2, len(data[-1]))
    before = state([X, weights])
    model = case.new(n_iter=2).fit(*data, sample_weight=weights).partial_fit(*data)
    for method in (model.score, model.predict, model.predict_proba, model.adapt, model.bic):
        method(*data)
    if case.takes_gaps:
        assert not np.shares_memory(model.impute(*data), X)
    assert state([X, weights]) == before


# Bad input.


def with_cell(X, value, dtype=float):
    X = X.astype(dtype)
    X[7, -1] = value
    return X


def assert_refused(model, methods, message, *arguments, **keywords):
    before = state(model)
    for method in methods.split():
        with pytest.raises(ValueError, match=message):
            getattr(model, method)(*arguments, **keywords)
        assert state(model) == before


SEVENTH = r"(row|frame) 7, column \d"
USES = "partial_fit accumulate adapt score score_samples predict predict_proba impute bic"
BAD_DATA = {
    "no rows": (lambda X: X[:0], "no rows"),
    "infinity": (lambda X: with_cell(X, np.inf), f"infinity.*{SEVENTH}"),
    "minus infinity": (lambda X: with_cell(X, -np.inf, np.float32), f"infinity.*{SEVENTH}"),
    "text": (lambda X: with_cell(X, "n/a", object), f"text.*n/a.*{SEVENTH}"),
    "complex": (lambda X: with_cell(X, 1j, complex), "[Cc]omplex"),
}


@every_case
@pytest.mark.parametrize(("spoil", "message"), BAD_DATA.values(), ids=BAD_DATA)
def test_bad_data(case, spoil, message):
    assert_refused(fitted(case), f"fit {USES}", message, spoil(case.data()))


@every_case
def test_the_wrong_number_of_columns(case):
    X = np.tile(case.data(), 2)
    assert_refused(fitted(case), USES, f"{X.shape[1]} features.*{X.shape[1] // 2} features", X)


@every_case
def test_columns_named_differently(case):
    model = case.poor_model(n_iter=1).fit(named(case.data()))
    assert_refused(model, USES, "other.*c0", named(case.data()).rename(columns={"c0": "other"}))


@cases_where(lambda case: case.is_sequential)
@pytest.mark.parametrize(
    ("lengths", "message"),
    [([601, -1], r"lengths\[1\] is -1"), ([300, 200], "500.*600 rows"), ([0.5, 599.5], "whole")],
)
def test_bad_lengths(case, lengths, message):
    assert_refused(fitted(case), f"fit {USES}", message, case.data(), lengths)


@every_case
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda w: w - 2 * (np.arange(len(w)) == 3), r"sample_weight\[3\] is -1"),
        (lambda w: 0 * w, "sample_weight is zero"),
        (lambda w: np.nan * w, "sample_weight must be finite"),
        (lambda w: w[1:], "sample_weight must have shape"),
        (lambda w: np.ma.masked_array(w, np.arange(len(w)) == 3), "sample_weight.*masked"),
    ],
    ids=["negative", "zero", "nan", "short", "masked"],
)
def test_bad_weights(case, spoil, message):
    data = case.arguments(case.data())
    weights = spoil(np.ones(len(data[-1])))
    methods = "fit partial_fit accumulate adapt score"
    assert_refused(fitted(case), methods, message, *data, sample_weight=weights)


@every_case
@pytest.mark.parametrize("label", [-2, 0.5, 3])
def test_bad_labels(case, label):
    labels = np.where(np.arange(600) == 7, label, -1)
    methods = "fit partial_fit accumulate predict predict_proba"
    assert_refused(fitted(case), methods, r"labels\[7\]", case.data(), labels=labels)


@cases_where(lambda case: case.outside and not case.units)
def test_values_outside_the_familys_range(case):
    for value in case.outside:
        # In training any whole number is a symbol. A negative one that it lacked is an error.
        is_symbol = isinstance(case.truth, emissions.Categorical) and value == -1
        methods = USES if is_symbol else f"fit {USES}"
        assert_refused(fitted(case), methods, SEVENTH, with_cell(case.data(), value))


@cases_where(lambda case: isinstance(case.truth, emissions.Categorical | emissions.Bernoulli))
@pytest.mark.parametrize("value", [4, 2**40])
def test_symbols_out_of_range(case, value):
    model, X = fitted(case), with_cell(case.data(), value)
    if isinstance(case.truth, emissions.Bernoulli):
        assert_refused(model, USES, SEVENTH, X)
    else:  # an alphabet that came from the data is open to scoring, but not to learning
        assert_refused(model, "partial_fit accumulate adapt", SEVENTH, X)
        assert -np.inf < model.score(X) < model.score(case.data())


@cases_where(lambda case: not case.takes_gaps)
def test_gaps_that_an_emission_cannot_handle(case):
    X = with_cell(case.data(), np.nan)
    assert_refused(fitted(case), f"fit {USES}", f"missing.*{SEVENTH}", X)


def assert_parameter_refused(case, name, value, message):
    model = case.true_model()
    if not name.endswith("_"):
        name, value = "emission_", model.emission_.with_arrays({name: value})
    try:
        setattr(model, name, value)
    except ValueError as error:  # at once is as good as at the first use
        assert re.search(message, str(error))
    else:
        methods = USES if case.takes_gaps else USES.replace("impute", "")
        assert_refused(model, f"fit {methods}", message, case.data())


@every_case
@pytest.mark.parametrize(
    "spoil",
    [lambda a: a[:-1], lambda a: a[..., None, None], lambda a: a.flat[0], lambda a: a * np.nan],
    ids=["short", "deep", "scalar", "nan"],
)
def test_bad_parameters_set_by_hand(case, spoil):
    for name, value in case.settable(case.true_model()).items():
        if name != "dofs" or np.ndim(spoil(value)):  # one number may stand for all
            assert_parameter_refused(case, name, spoil(value), name.rpartition(".")[2])


@cases_where(lambda case: not case.is_bayesian)
def test_probabilities_that_do_not_sum_to_one(case):
    for name, value in case.parameters(case.true_model()).items():
        if value.ndim and np.allclose(value.sum(axis=-1), 1):
            assert_parameter_refused(case, name, 0.9 * value, f"{name}.* sums to 0.9,")


@cases_where(lambda case: "covariances" in case.truth.parameters)
def test_covariances_that_are_not_positive_definite(case):
    for name, value in case.settable(case.true_model()).items():
        if re.search("covar|scale", name):
            assert_parameter_refused(case, name, -value, f"{name}.*positive")


@every_case
@pytest.mark.parametrize("factor", [0, -1, np.nan])
def test_statistics_that_no_data_could_give(case, factor):
    model = case.true_model()
    assert_refused(model, "update", "statistics", factor * model.accumulate(case.data()))


@every_case
def test_an_unfitted_model_says_so(case):
    with pytest.raises(NotFittedError, match="not fitted"):
        case.new().score(case.data())
