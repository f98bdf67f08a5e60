"""Products and mixtures, nested in any order, treat a family as it is treated alone."""

import functools

import numpy as np
import pandas as pd
import pytest
from cases import TRANSMAT, WEIGHTS, K
from composites import FAMILIES, WRAPPINGS, N, Normal, Wrapping, assert_same, rows, wrappings
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import fastem
from fastem import HMM, Mixture
from fastem.emissions import Autoregressive, Categorical, Gaussian, MixtureOf, Poisson, Product
from fastem.parameters.tree import blank, take

pytestmark = pytest.mark.filterwarnings("ignore::fastem.exceptions.ConvergenceWarning")

INDEPENDENT = [name for name in FAMILIES if name != "autoregressive"]
BUILT_IN = [name for name in FAMILIES if name != "user"]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


@functools.cache
def fitted(case, kind=HMM):
    return case.model(kind).fit(case.data())


# A wrapped family and the bare one.


@each(wrappings())
def test_an_hmm_takes_the_same_steps(case):
    model, bare = fitted(case), fitted(case.bare)
    assert_allclose(model.history_, bare.history_, 1e-10)
    assert_allclose(model.transmat_, bare.transmat_, atol=1e-10)
    assert_same(case.parameters(model), case.bare.parameters(bare))


@pytest.mark.filterwarnings("ignore:The model is not identified")  # three classes on few columns
@each(wrappings(INDEPENDENT))
def test_a_mixture_takes_the_same_steps(case):
    model, bare = fitted(case, Mixture), fitted(case.bare, Mixture)
    assert_allclose(model.score_samples(case.data()), bare.score_samples(rows(case.family)), 1e-9)
    assert_same(case.parameters(model), case.bare.parameters(bare))


@each(wrappings(layers=["", *WRAPPINGS]))
def test_parameters_are_counted_once(case):
    n_emitted = K * sum(FAMILIES[case.family].n_free.values())
    assert fitted(case).n_parameters_ == K - 1 + K * (K - 1) + n_emitted


@each(wrappings(layers=["", "N", "MRM"]))
def test_each_parameter_can_be_frozen(case):
    start = case.parameters(case.model())
    for name, n_free in FAMILIES[case.family].n_free.items():
        is_shared = case.family == "tied" and name == "covariances"
        kept = [0, 1, 2] if is_shared else [0, 2]
        model = case.model(frozen={case.prefix + name: kept}).fit(case.data())
        bare = case.bare.model(frozen={name: kept}).fit(rows(case.family))
        found = case.parameters(model)
        assert_same(found, case.bare.parameters(bare))
        assert_array_equal(found[name][kept], start[name][kept])
        assert is_shared or (found[name][1] != start[name][1]).any()
        assert model.n_parameters_ == fitted(case).n_parameters_ - len(kept) * n_free


@each(wrappings(layers=["", *WRAPPINGS]))
def test_adapting_moves_only_the_means_if_there_are_any(case):
    model, bare, X = fitted(case), fitted(case.bare), rows(case.family)[:60]
    before, after = case.parameters(model), case.parameters(model.adapt(case.data(X)))
    moved = {name for name in before if (before[name] != after[name]).any()}
    assert moved == ({"means"} if "means" in before else set(before))
    assert_same(after, case.bare.parameters(bare.adapt(X)))


@each(wrappings(layers=["N", "MRM"]))
def test_adapting_named_parameters(case):
    names, X = list(FAMILIES[case.family].n_free)[-2:], rows(case.family)[:60]
    adapted = fitted(case).adapt(case.data(X), parameters=[case.prefix + name for name in names])
    wanted = fitted(case.bare).adapt(X, parameters=names)
    assert_same(case.parameters(adapted), case.bare.parameters(wanted))


@each(wrappings())
def test_forecasts_have_the_columns_of_the_data(case):
    found = fitted(case).forecast(case.data(), n_steps=3).observations
    wanted = fitted(case.bare).forecast(rows(case.family), n_steps=3).observations
    if case.family == "regression":  # it knows nothing of its regressors
        assert found is None and wanted is None
        return
    by_column = wanted.reshape(3, rows(case.family).shape[1], -1)  # a symbol's has several values
    assert_allclose(found, by_column[:, case.order].reshape(3, -1), 1e-8)


@each(wrappings(["diag", "autoregressive", "categorical"], ["N", "MN", "NMR"]))
def test_a_model_that_was_never_fitted_finds_its_columns_by_name(case):
    wanted = case.bare.model().forecast(rows(case.family)).observations
    wanted = wanted.reshape(2, -1)[case.order].reshape(1, -1)
    online = case.model().online_filter()
    online.update(case.data())
    assert_allclose(online.forecast().observations, wanted)
    assert_allclose(case.model().forecast(case.data()).observations, wanted)


@each(wrappings([f for f in BUILT_IN if f != "multinomial"]))
def test_missing_values_are_imputed_in_place(case):
    X = rows(case.family).copy()
    X[5::7, -1] = np.nan
    found = np.asarray(fitted(case).impute(case.data(X)))
    assert not np.isnan(found).any()
    assert_allclose(found[:, case.order], fitted(case.bare).impute(X), 1e-7)


@each(wrappings([name for name in FAMILIES if name != "regression"]))
def test_samples_have_the_columns_of_the_data(case):
    found, states = fitted(case).sample(3000, random_state=0)
    wanted, same_states = fitted(case.bare).sample(3000, random_state=0)
    assert_array_equal(states, same_states)
    for k in range(K):
        own, other = found[states == k][:, case.order], wanted[states == k]
        error = abs(own.mean(axis=0) - other.mean(axis=0))
        assert (error <= 8 * wanted.std(axis=0) / np.sqrt(len(own))).all()


@each(wrappings(layers=["P", "MP", "PM"]))
def test_a_summary_shows_the_same_numbers(case):
    def last_table(model):
        lines = model.summary().split("\n\n")[-1].splitlines()
        return [line.split()[1:] for line in lines]

    assert last_table(fitted(case)) == last_table(fitted(case.bare))


@each(wrappings(layers=["MN", "NMR"]))
def test_a_saved_model_goes_on_as_it_would_have(case, tmp_path):
    name = case.prefix + next(iter(FAMILIES[case.family].n_free))
    model = case.model(frozen={name: [1]}).fit(case.data())
    model.save(tmp_path / "model")
    loaded = fastem.load(tmp_path / "model")
    assert loaded.summary() == model.summary()
    assert_array_equal(loaded.fit(case.data()).history_, model.fit(case.data()).history_)


@each(wrappings(layers=["MN", "NMR"]))
def test_the_default_start_and_acceleration_reach_the_same_fit(case):
    model = HMM(case.wrap(blank(FAMILIES[case.family].emission)), K, random_state=0, n_iter=30).fit(
        case.data()
    )
    assert np.diff(model.history_).min(initial=0) > -1e-6
    assert model.score(case.data()) > fitted(case.bare).score(rows(case.family)) - 3


@pytest.mark.parametrize("layers", ["", "M", "P", "MP", "PM"])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_orders_of_a_nested_autoregression_are_compared_on_the_same_rows(layers, scale):
    noise = scale * np.random.default_rng(0).normal(size=(300, 2))
    case = Wrapping("autoregressive", layers)
    candidates = [case.wrap(Autoregressive(order)) for order in (1, 2, 6)]
    result = fastem.select(HMM(candidates[0]), noise, emission=candidates)
    assert case.unwrap(result.best_estimator_.emission_).order == 1
    lagged = np.column_stack([np.ones(294), noise[5:-1]])
    residuals = noise[6:] - lagged @ np.linalg.lstsq(lagged, noise[6:])[0]
    wanted = -147 * np.linalg.slogdet(2 * np.pi * np.e * residuals.T @ residuals / 294)[1]
    assert result.table_[0]["log_likelihood"] == pytest.approx(wanted)


def test_a_setting_within_a_mixture_can_be_selected():
    noise = 100 * np.random.default_rng(0).normal(size=300)
    result = fastem.select(HMM(MixtureOf(Autoregressive())), noise, components__order=[1, 2, 8])
    assert result.best_params_ == {"components__order": 1}


# Composites of several.


@pytest.mark.parametrize("family", [name for name in INDEPENDENT if name != "tied"])
def test_a_mixture_of_mixtures_steps_as_the_flat_one(family):
    X, emission = rows(family), take(FAMILIES[family].emission.checked(K), [0, 1, 2, 1])
    outer, inner = np.array([0.4, 0.6]), np.array([[0.3, 0.7], [0.8, 0.2]])
    flat = Mixture.from_parameters((outer[:, None] * inner).ravel(), emission)
    nested = Mixture.from_parameters(outer, MixtureOf(emission, 2, weights=inner))
    for model in flat, nested:
        model.update(model.accumulate(X))
    assert_allclose((nested.weights_[:, None] * nested.emission_.weights).ravel(), flat.weights_)
    assert_same(nested.emission_.components.arrays(), flat.emission_.arrays())


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("layers", ["P", "MP"])
def test_a_part_beside_one_that_tells_nothing(family, layers):
    """The other part's column comes first in the data, and its mean is known."""
    X, inner = rows(family), Wrapping(family, layers if family != "tied" else "P")
    counts = np.random.default_rng(0).poisson(50, N)
    names = [f"c{j}" for j in range(X.shape[1])]
    table = pd.DataFrame(np.column_stack([counts, X]), columns=["count", *names])
    parts = [
        (inner.wrap(FAMILIES[family].emission), names),
        (Poisson(rates=np.full((K, 1), 50.0)), "count"),
    ]
    settings = {"n_iter": 2, "tol": 0, "accelerate": False, "frozen": "1.rates"}
    model = HMM.from_parameters(WEIGHTS, TRANSMAT, Product(parts), **settings).fit(table)
    bare = fitted(inner.bare)
    assert_same(inner.unwrap(model.emission_[0]).arrays(), bare.emission_.arrays())
    if family != "regression":
        wanted = np.append(50, bare.forecast(X).observations)
        assert_allclose(model.forecast(table).observations[0], wanted, 1e-8)
        assert model.sample(200, random_state=0)[0][:, 0].mean() == pytest.approx(50, abs=3)


@pytest.mark.parametrize("layers", ["", "P", "PP"])
@pytest.mark.parametrize("family", ["diag", "poisson", "user"])
def test_freezing_the_components_keeps_their_inner_weights(family, layers):
    case, inner = Wrapping(family, layers), [[0.9, 0.1], [0.5, 0.5]]
    members = take(FAMILIES[family].emission.checked(K), [0, 1, 2, 1])
    emission = case.wrap(MixtureOf(members, 2, weights=inner))
    model = Mixture(emission, 2, weights_init=[0.1, 0.9], frozen="components").fit(rows(family))
    assert_array_equal(case.unwrap(model.emission_).weights, inner)
    assert model.weights_[0] > 0.3 and model.n_parameters_ == 1


@pytest.mark.parametrize("layers", ["", "P"])
def test_a_covariance_is_tied_within_each_mixture(layers):
    emission = MixtureOf(Wrapping("tied", layers).wrap(Gaussian("tied")), 2)
    model = HMM(emission, 2, random_state=0).fit(rows("full"))
    covariances = model.emission_.arrays()["0." * len(layers) + "covariances"]
    assert_array_equal(covariances[:, 0], covariances[:, 1])
    assert (covariances[0] != covariances[1]).all()
    assert model.n_parameters_ == 1 + 2 + 2 * (1 + 2 * 2 + 3)


def test_adapting_a_product_moves_the_means_and_all_of_a_family_without_any():
    X = np.column_stack([rows("diag"), rows("poisson")])
    parts = [(FAMILIES["diag"].emission, [0, 1]), (FAMILIES["poisson"].emission, [2, 3])]
    model = Mixture.from_parameters(WEIGHTS, Product(parts))
    posteriors = model.predict_proba(X)
    before, after = model.emission_, model.adapt(X, 5).emission_
    prior = np.hstack([before[0].means, before[1].rates])
    wanted = (posteriors.T @ X + 5 * prior) / (posteriors.sum(axis=0)[:, None] + 5)
    assert_allclose(np.hstack([after[0].means, after[1].rates]), wanted)
    assert_array_equal(after[0].covariances, before[0].covariances)


def test_a_forecast_of_symbols_among_numbers():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(100, 1, N), rng.integers(3, size=N), rng.poisson(7, N)])
    product = Product([(Poisson(), 2), (Categorical(), 1), (Gaussian(), 0)])
    wanted = [X[:, 0].mean(), *np.bincount(X[:, 1].astype(int)) / N, X[:, 2].mean()]
    assert_allclose(HMM(product).fit(X).forecast(X).observations[0], wanted)


@pytest.mark.parametrize("seed", range(3))
def test_acceleration_never_hands_a_users_emission_an_indefinite_covariance(seed):
    class Ridged(Normal):
        def update(self, statistics):
            fit = super().update(statistics)
            return fit.replace(covariances=fit.covariances + 1e-3 * np.eye(4))

    X = load_iris().data
    assert Mixture(Ridged(), 3, random_state=seed).fit(X).score(X) > -1.3


# An emission used by itself.


@each(wrappings([name for name in BUILT_IN if name != "autoregressive"], ["", "P", "M"]))
def test_an_emission_without_parameters_says_so(case):
    emission, X = case.model().emission_, rows(case.family)
    posteriors = np.full((N, K), 1 / K)
    statistics, unset = emission.accumulate(X, posteriors), blank(emission)
    for call in (lambda: unset.log_prob(X), lambda: unset.update(statistics)):
        with pytest.raises(ValueError, match=f"lacks .*{list(FAMILIES[case.family].n_free)[-1]}"):
            call()


@each(wrappings([name for name in BUILT_IN if name != "autoregressive"], ["", "P", "M", "MPM"]))
def test_update_keeps_a_component_that_got_no_data(case):
    emission = case.wrap(FAMILIES[case.family].emission).checked(K)
    posteriors = np.eye(K)[np.arange(N) % 2]
    updated = emission.update(emission.accumulate(rows(case.family), posteriors))
    before, after = case.unwrap(emission).arrays(), case.unwrap(updated).arrays()
    for name in before:
        assert (after[name][0] != before[name][0]).any()
        if case.family != "tied" or name != "covariances":
            assert_array_equal(after[name][2], before[name][2])


@each(wrappings(["full", "diag", "spherical", "student", "factor"], ["", "P", "MPM"]))
def test_update_keeps_to_the_floor_that_a_fit_measured(case):
    X, emission = rows(case.family), fitted(case).emission_
    labels = np.minimum(np.arange(N), 1 + np.arange(N) % 2)  # the first component has one row
    updated = case.unwrap(emission.update(emission.accumulate(X, np.eye(K)[labels])))
    covariance = updated.covariances[0]
    variances = covariance if covariance.ndim == 1 else np.diag(covariance)
    assert_allclose(updated.means[0], X[0])
    assert (variances >= updated.floor * (1 - 1e-9)).all() and (updated.floor > 0).all()
    assert (variances < 1e-2).all() and np.isfinite(updated.log_prob(X)).all()
