"""Regressions, in mixtures and HMMs: what every model must do, and against SciPy's densities."""

import functools

import numpy as np
import pandas as pd
import pytest
import reference
import reference_families
import reference_hmm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from synthetic import state

import fastem
from fastem import HMM, Batch, Mixture, Source, emissions
from fastem.emissions import Bernoulli, Binomial, Categorical, Gaussian, Poisson, Regression
from fastem.exceptions import DegenerateFitWarning

TERMS = ["dose", "heat"]
WEIGHTS, TRANSMAT = np.array([0.4, 0.6]), np.array([[0.95, 0.05], [0.04, 0.96]])
INTERCEPTS = np.array([[-0.5, 1.5], [2.0, 0.0]])
SLOPES = np.array([[[0.8, -0.3], [0.2, 0.5]], [[-0.6, 0.2], [0.7, -0.9]]])
SPREADS = np.array([[2.0, 3], [4, 2.5]])


def regression(family, offset="exposure"):
    intercepts, slopes = INTERCEPTS, SLOPES
    if isinstance(family, Categorical):
        intercepts, slopes = (np.stack([0 * a, a, 0.5 - a], axis=2) for a in (intercepts, slopes))
    return Regression(family, TERMS, offset=offset, intercepts=intercepts, coefficients=slopes)


TRUTHS = {
    "Gaussian": regression(Gaussian("diag", covariances=1 / SPREADS)),
    "Poisson": regression(Poisson()),
    "Bernoulli": regression(Bernoulli(), None),
    "Binomial": regression(Binomial("trials")),
    "NegativeBinomial": regression(emissions.NegativeBinomial(sizes=SPREADS)),
    "Gamma": regression(emissions.Gamma(shapes=SPREADS), None),
    "Weibull": regression(emissions.Weibull(shapes=SPREADS)),
    "Categorical": regression(Categorical(), None),
    "ZeroInflated": emissions.ZeroInflated(regression(Poisson()), zero_probabilities=SPREADS / 12),
    "hurdle": emissions.ZeroInflated(
        regression(emissions.Gamma(shapes=SPREADS)), zero_probabilities=SPREADS / 12
    ),
}
every_family = pytest.mark.parametrize("name", TRUTHS)


class Symbols:
    """The distribution of symbols with these probabilities, (n, D, M)."""

    def __init__(self, probabilities):
        self.probabilities = probabilities

    def logpdf(self, X):
        codes = np.nan_to_num(X).astype(int)[..., None]
        return np.log(np.take_along_axis(self.probabilities, codes, axis=2))[..., 0]

    def rvs(self, random_state):
        return reference.choose(self.probabilities, random_state)


def law(emission, components, Z):
    """The distribution of each cell, and its probability of an extra zero."""
    if isinstance(emission, emissions.ZeroInflated):
        return law(emission.family, components, Z)[0], emission.zero_probabilities[components]
    z = Z[TERMS].to_numpy()
    if isinstance(emission.family, Categorical):
        slopes = np.einsum("ndmp,np->ndm", emission.coefficients[components], z)
        return Symbols(special.softmax(emission.intercepts[components] + slopes, axis=2)), None
    offset = 0 if emission.offset is None else Z[["exposure"]].to_numpy()
    trials = Z[["trials"]].to_numpy()
    return reference_families.regression_law(emission, components, z, offset, trials), None


def log_prob(emission, X, Z):
    laws = (law(emission, np.full(len(X), k), Z) for k in range(emission.n_components))
    return np.column_stack([reference_families.cell_scores(d, X, p).sum(axis=1) for d, p in laws])


@functools.cache
def data(name, n=1000, gaps=0.0):
    """Rows, their covariates, and their states in one sequence."""
    rng = np.random.default_rng(0)
    Z = pd.DataFrame({"dose": rng.integers(0, 3, n), "heat": rng.normal(0.5, 1, n)})
    Z = Z.assign(exposure=rng.uniform(-0.5, 1, n), trials=rng.integers(5, 20, n))
    states = np.cumsum(rng.random(n) < 0.045) % 2
    distribution, extra = law(TRUTHS[name], states, Z)
    X = 1.0 * distribution.rvs(random_state=rng)
    X *= 1 if extra is None else rng.random(X.shape) > extra
    return np.where(rng.random(X.shape) < gaps, np.nan, X), Z, states


def blank(name):
    return TRUTHS[name].with_arrays(dict.fromkeys(TRUTHS[name].parameters))


def true_hmm(name, **settings):
    return HMM.from_parameters(WEIGHTS, TRANSMAT, TRUTHS[name], **settings)


def poor_mixture(name, n_iter, factor=-1.5, **settings):
    """A model whose slopes point the wrong way, and whose fit starts there."""
    arrays = TRUTHS[name].arrays()
    poor = TRUTHS[name].with_arrays({"coefficients": factor * arrays["coefficients"]})
    return Mixture.from_parameters(WEIGHTS, poor, max_iter=n_iter, tol=0, **settings)


@functools.cache
def fitted(name):
    X, Z, _ = data(name)
    return HMM(blank(name), 2, startprob_prior=1, random_state=0).fit(X, covariates=Z)


def assert_same(model, other, tol):
    for key, expected in other.emission_.arrays().items():
        assert_allclose(model.emission_.arrays()[key], expected, rtol=tol, atol=tol, err_msg=key)


@every_family
def test_inference_against_a_list_of_all_paths(name):
    (X, Z, _), model, lengths = data(name, 12, 0.2), true_hmm(name), [7, 1, 4]
    scores = log_prob(TRUTHS[name], X, Z)
    answer = reference_hmm.solve(
        scores, lengths, WEIGHTS, TRANSMAT, method=reference_hmm.by_enumeration
    )
    assert_allclose(model.score_sequences(X, lengths, covariates=Z), answer.log_likelihoods)
    assert_allclose(model.predict_proba(X, lengths, covariates=Z), answer.posteriors, atol=1e-12)
    assert_allclose(model.filter(X, lengths, covariates=Z), answer.filtered, atol=1e-12)
    assert_array_equal(model.predict(X, lengths, covariates=Z), answer.path)


@every_family
def test_a_fit_to_known_states_is_a_maximum_of_scipys_likelihood(name):
    X, Z, states = data(name, 400, 0.1)
    found = Mixture(blank(name), 2).fit(X, covariates=Z, labels=states).emission_

    def likelihood(key, change):
        moved = found.with_arrays({key: found.arrays()[key] + change})
        distribution, extra = law(moved, states, Z)
        return reference_families.cell_scores(distribution, X, extra).sum()

    rng = np.random.default_rng(0)
    for key, values in found.arrays().items():
        step = 1e-3 * rng.normal(size=values.shape)
        low, middle, high = (likelihood(key, sign * step) for sign in (-1, 0, 1))
        assert (high - low) ** 2 < 8e-4 * (2 * middle - low - high), key  # under 1e-4 nats to gain


@every_family
@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.filterwarnings("ignore:.*has no maximum")  # where so poor a start may lead
def test_the_objective_never_falls(name, accelerate):
    X, Z, _ = data(name, 400, 0.1)
    history = poor_mixture(name, 30, -4, accelerate=accelerate).fit(X, covariates=Z).history_
    assert np.diff(history).min() > -1e-12 * abs(history[-1])
    assert history[-1] > history[0] + 10


@every_family
def test_the_default_fit_finds_the_optimum_next_to_the_truth(name):
    (X, Z, _), model = data(name), fitted(name)
    near = true_hmm(name).fit(X, covariates=Z)
    assert model.converged_
    assert model.score(X, covariates=Z) > near.score(X, covariates=Z) - 0.01
    gain = model.score(X, covariates=Z) - true_hmm(name).score(X, covariates=Z)
    assert 0 < gain < model.n_parameters_


@every_family
def test_statistics_add_up_and_weights_are_repetitions(name):
    (X, Z, _), model = data(name, 400, 0.1), poor_mixture(name, 3)
    times = np.tile([0, 1, 2, 5], 100)
    rows = np.arange(400).repeat(times)
    parts = sum(model.accumulate(X[own], covariates=Z.iloc[own]) for own in np.split(rows, [70]))
    whole = model.accumulate(X, sample_weight=times, covariates=Z)
    assert parts.log_likelihood == pytest.approx(whole.log_likelihood, rel=1e-12)
    assert_same(model.update(parts), poor_mixture(name, 3).update(0.25 * whole), 1e-8)


@every_family
def test_the_units_of_covariates_do_not_matter(name):
    X, Z, _ = data(name)
    moved = Z.assign(dose=Z.dose * 1e-7, heat=1e6 + 1e3 * Z.heat)
    model = HMM(blank(name), 2, startprob_prior=1, random_state=0).fit(X, covariates=moved)
    expected = fitted(name).predict_proba(X, covariates=Z)
    assert_allclose(model.predict_proba(X, covariates=moved), expected, atol=1e-3)


@every_family
def test_threads_and_sources_change_nothing(name):
    X, Z, _ = data(name, 20_000)
    one, three = (poor_mixture(name, 3, n_threads=n).fit(X, covariates=Z) for n in (1, 3))
    assert_same(one, three, 0)
    parts = [slice(0, 3000), slice(3000, None)]
    source = Source(parts, lambda rows: Batch(X[rows], covariates=Z[rows]))
    assert_same(poor_mixture(name, 3).fit(source), one, 1e-7)


@every_family
def test_storing_changes_nothing(name, tmp_path):
    (X, Z, _), model = data(name), fitted(name)
    model.save(tmp_path / "model.npz")
    twin = fastem.load(tmp_path / "model.npz")
    assert state(twin) == state(model)
    assert "~ dose" in str(twin.summary())
    twin.accumulate(X, covariates=Z).save(tmp_path / "statistics.npz")
    twin.update(fastem.load(tmp_path / "statistics.npz"))
    assert twin.score(X, covariates=Z) >= model.score(X, covariates=Z) - 1e-9


@every_family
def test_samples_follow_the_model(name):
    Z = data(name, 20_000)[1]
    X, states = true_hmm(name).sample(covariates=Z, random_state=0)
    model = Mixture(blank(name), 2).fit(X, covariates=Z, labels=states)
    assert_same(model, true_hmm(name), 0.15)


@pytest.mark.parametrize("name", [name for name in TRUTHS if name != "Categorical"])
def test_imputed_values_and_forecasts_are_expectations(name):
    (X, Z, _), model = data(name, 12, 0.2), true_hmm(name)
    laws = [law(TRUTHS[name], np.full(len(X), k), Z) for k in range(2)]
    means = np.array([own.mean() * (1 if extra is None else 1 - extra) for own, extra in laws])
    expected = np.einsum("nk,knd->nd", model.predict_proba(X, covariates=Z), means)
    assert_allclose(model.impute(X, covariates=Z), np.where(np.isnan(X), expected, X))
    ahead = model.forecast(X[:9], n_steps=3, covariates=Z[:9], future_covariates=Z[9:])
    assert_allclose(ahead.observations, np.einsum("nk,knd->nd", ahead.states, means[:, 9:]))


@every_family
def test_online_learning_approaches_the_optimum(name):
    (X, Z, _), (held, own, _) = data(name, 20_000), data(name)
    model = HMM(blank(name), 2, random_state=0)
    for first in range(0, 10_000, 1000):
        model.partial_fit(X[first : first + 1000], covariates=Z[first : first + 1000])
    assert model.score(held, covariates=own) > true_hmm(name).score(held, covariates=own) - 10


@pytest.mark.parametrize("name", ["Gaussian", "Poisson", "Gamma", "Categorical"])
@pytest.mark.parametrize("frozen", ["intercepts", "coefficients"])
def test_the_rest_is_fitted_around_what_is_frozen(name, frozen):
    (X, Z, states), free = data(name), ({"intercepts", "coefficients"} - {frozen}).pop()
    start = blank(name).with_arrays({frozen: TRUTHS[name].arrays()[frozen]})
    model = Mixture(start, 2, frozen=frozen).fit(X, covariates=Z, labels=states)
    found = model.emission_.arrays()
    assert_allclose(found[frozen], TRUTHS[name].arrays()[frozen], atol=1e-12)
    assert_allclose(found[free], TRUTHS[name].arrays()[free], atol=0.35)


def test_a_gaussian_regression_is_a_linear_gaussian():
    X, Z, _ = data("Gaussian")
    ours = Mixture(Regression(Gaussian(), TERMS), 2, random_state=0).fit(X, covariates=Z)
    joined = np.hstack([Z[TERMS], X])
    other = Mixture(emissions.LinearGaussian(2), 2, random_state=0).fit(joined)
    assert_allclose(ours.emission_.intercepts, other.emission_.means)
    assert_allclose(ours.emission_.covariances, other.emission_.covariances)
    assert ours.bic(X, covariates=Z) == pytest.approx(other.bic(joined))


def test_text_is_expanded_and_one_component_has_the_closed_form():
    sites = np.repeat(["east", "north", "west"], 4)
    counts, days = np.array([1, 0, 3, 2, 9, 7, 8, 12, 4, 4, 0, 5]), np.tile([1, 2, 3, 4], 3)
    Z = pd.DataFrame({"site": sites, "log_days": np.log(days)})
    model = Mixture(Regression(Poisson(), offset="log_days")).fit(counts[:, None], covariates=Z)
    rates = counts.reshape(3, 4).sum(axis=1) / 10
    assert model.emission_.covariate_names == ["site[north]", "site[west]"]
    assert_allclose(model.emission_.intercepts[0], np.log(rates[0]), rtol=1e-5)
    assert_allclose(model.emission_.coefficients[0, 0], np.log(rates[1:] / rates[0]), rtol=1e-5)
    assert model.n_parameters_ == 3


def test_an_array_of_covariates_and_a_logit_against_scipys_optimiser():
    X, Z, _ = data("Bernoulli")
    y, design = X[:, 0], np.column_stack([np.ones(len(Z)), Z[TERMS]])
    best = optimize.minimize(
        lambda b: -stats.bernoulli.logpmf(y, special.expit(design @ b)).sum(), np.zeros(3)
    )
    found = Mixture(Regression(Bernoulli())).fit(X[:, :1], covariates=design[:, 1:]).emission_
    assert_allclose(np.append(found.intercepts, found.coefficients), best.x, atol=1e-4)


def test_regressions_within_composites():
    (X, Z, _), counts = data("Gaussian"), data("Poisson")[0]
    parts = [(TRUTHS["Poisson"], [3, 0]), (TRUTHS["Gaussian"], [1, 2])]
    rows = np.column_stack([counts[:, 1], X, counts[:, 0]])
    scores = log_prob(TRUTHS["Poisson"], counts, Z) + log_prob(TRUTHS["Gaussian"], X, Z)
    expected = special.logsumexp(scores + np.log(WEIGHTS), axis=1).mean()
    product = emissions.Product(parts)
    nested = emissions.MixtureOf(product, 2, weights=WEIGHTS[None])
    for weights, emission in (WEIGHTS, product), ([1], nested):
        model = Mixture.from_parameters(weights, emission)
        assert model.score(rows, covariates=Z) == pytest.approx(expected)
        assert model.sample(covariates=Z)[0].shape == rows.shape
        unknown = emission.with_arrays(dict.fromkeys(emission.parameters))
        model = Mixture(unknown, len(weights), random_state=0).fit(rows, covariates=Z)
        assert model.score(rows, covariates=Z) > expected


def test_a_product_with_trials_by_row_and_a_regression_of_text():
    (counts, Z, states), codes = data("Binomial"), data("Categorical")[0][:, 0].astype(int)
    X = pd.DataFrame({"answer": np.array(["no", "sometimes", "yes"])[codes], "hits": counts[:, 0]})
    parts = [(Binomial("trials"), "hits"), (Regression(Categorical(), TERMS), "answer")]
    model = HMM(emissions.Product(parts), 2).fit(X, covariates=Z, labels=states)
    shares = np.bincount(states, X.hits) / np.bincount(states, Z.trials)
    assert_allclose(model.emission_[0].probabilities[:, 0], shares)
    assert "answer=yes ~ dose" in str(model.summary())
    assert set(model.sample(covariates=Z, random_state=0)[0][:, 0]) == set(X.answer)
    ahead = model.forecast(X, covariates=Z, future_covariates=Z[:2])
    assert_allclose(ahead.observations[:, :3].sum(axis=1), 1)
    hits = ahead.states @ model.emission_[0].probabilities[:, 0] * Z.trials[:2]
    assert_allclose(ahead.observations[:, 3], hits)
    with pytest.raises(ValueError, match="never"):
        model.score(X.assign(answer="never"), covariates=Z)


@pytest.mark.parametrize("family", [Gaussian(), Poisson()], ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_the_classes_of_each_site_are_paired_rightly(family, seed):
    """Each site has its own order of the classes' levels, so that only their shares join them."""
    rng = np.random.default_rng(seed)
    classes, sites = rng.choice(3, 900, p=[0.6, 0.3, 0.1]), rng.integers(4, size=900)
    means = rng.permuted(np.tile([20, 70, 150], (4, 1)), axis=1)[sites, classes]
    y = rng.normal(means, 5) if type(family) is Gaussian else rng.poisson(means)
    Z = {"site": np.array(list("abcd"))[sites]}
    model = Mixture(Regression(family), 3, random_state=0).fit(y[:, None], covariates=Z)
    assert len(set(zip(classes, model.predict(y[:, None], covariates=Z), strict=True))) == 3


def test_select_finds_the_number_of_regressions():
    X, Z, _ = data("Poisson")
    model = Mixture(blank("Poisson"), random_state=0)
    found = fastem.select(model, X, n_components=[1, 2, 3], covariates=Z)
    assert found.best_params_ == {"n_components": 2}


@pytest.mark.parametrize("family", [Bernoulli(), Poisson(), Categorical(), Binomial(3)], ids=repr)
def test_separation_ends_finite_and_names_the_coefficient(family):
    rng = np.random.default_rng(0)
    Z = pd.DataFrame({"age": rng.normal(size=200), "vaccinated": np.arange(200) % 2})
    y = rng.integers(0, 2, (200, 1)) * (1 - Z[["vaccinated"]].to_numpy())
    with pytest.warns(DegenerateFitWarning, match="of 'vaccinated' in component 0 has no maximum"):
        model = Mixture(Regression(family)).fit(y, covariates=Z)
    rest = Mixture(Regression(family, ["age"])).fit(y[::2], covariates=Z[::2])
    assert model.converged_
    assert np.isfinite(model.emission_.coefficients).all()
    assert 2 * model.score(y, covariates=Z) == pytest.approx(
        rest.score(y[::2], covariates=Z[::2]), abs=1e-4
    )


@pytest.mark.filterwarnings("error")
def test_a_fit_that_is_stopped_early_is_not_called_separated():
    X, Z, _ = data("Categorical", 400, 0.1)
    assert not poor_mixture("Categorical", 3, -4).fit(X, covariates=Z).converged_


@pytest.mark.parametrize("name", ["Gaussian", "Poisson"])
def test_collinear_covariates_are_named_and_cost_nothing(name):
    X, Z, _ = data(name)
    family = type(TRUTHS[name].family)()
    with pytest.warns(DegenerateFitWarning, match="collinear in 'dose', 'twice'"):
        model = Mixture(Regression(family)).fit(X, covariates=(more := Z.assign(twice=2 * Z.dose)))
    plain = Mixture(Regression(family)).fit(X, covariates=Z)
    assert model.score(X, covariates=more) == pytest.approx(plain.score(X, covariates=Z))


@pytest.mark.parametrize("name", ["Gaussian", "Binomial"])
def test_bad_covariates(name):
    X, Z, _ = data(name)
    model = poor_mixture(name, 1)
    before = state(model)
    for table, message in [
        (Z.assign(dose=Z.dose.mask(Z.index == 17)), "'dose' is missing in row 17"),
        (Z.assign(exposure="long"), "'exposure' must hold numbers"),
        (Z.drop(columns="heat"), "no column 'heat'"),
        (None, "pass covariates="),
    ]:
        for method in (model.fit, model.score, model.predict):
            with pytest.raises(ValueError, match=message):
                method(X, covariates=table)
    with pytest.raises(ValueError, match="pass covariates="):
        model.sample(3)
    assert state(model) == before


def test_more_successes_than_trials():
    X, Z, _ = data("Binomial")
    trials = Z.assign(trials=Z.trials.mask(Z.index == X[:, 0].argmax(), 1))
    for family in Binomial("trials"), blank("Binomial"):
        with pytest.raises(ValueError, match=f"at most n_trials.*row {X[:, 0].argmax()}"):
            Mixture(family).fit(X, covariates=trials)


@pytest.mark.parametrize("family", [emissions.Beta(), Poisson, "poisson", Poisson(rates=[[1]])])
def test_families_that_a_regression_refuses(family):
    with pytest.raises(ValueError, match="Regression"):
        Regression(family)


@pytest.mark.parametrize(("intercept", "offset"), [(40, 0), (-860, 900)])
def test_a_component_with_a_huge_mean_at_the_centre_does_not_end_the_fit(intercept, offset):
    rng = np.random.default_rng(0)
    Z = pd.DataFrame({"x": np.append(rng.normal(size=300), np.linspace(-20, -19, 20)), "o": offset})
    y = rng.poisson(np.exp(np.where(Z.x < -10, 40 + 2 * Z.x, 3 + Z.x)))[:, None]
    start = {"intercepts": [[intercept], [-offset]], "coefficients": [[[2]], [[-0.2]]]}
    model = Mixture(Regression(Poisson(), ["x"], offset="o", **start), 2).fit(y, covariates=Z)
    assert model.emission_.coefficients[1, 0, 0] == pytest.approx(1, abs=0.03)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("slope", "outlier", "tol"), [(30, 1, 1e-5), (1, 1e5, None)])
def test_outcomes_that_overlap_are_not_called_separated(slope, outlier, tol):
    rng = np.random.default_rng(0)
    x = np.append(outlier, rng.normal(size=2000))
    y = rng.logistic(size=len(x)) < slope * x
    model = Mixture(Regression(Bernoulli()), tol=tol).fit(y, covariates=x)
    assert model.emission_.coefficients.item() == pytest.approx(slope, rel=0.25)


@pytest.mark.parametrize("family", [Gaussian(), Poisson(), Categorical()], ids=repr)
def test_intercepts_alone_fit_as_the_family_does(family):
    y = np.random.default_rng(0).poisson(np.repeat([0.5, 6], 150))[:, None].clip(0, 7)
    model = HMM(Regression(family, []), 2, random_state=0).fit(y)
    assert model.bic(y) == pytest.approx(HMM(family, 2, random_state=0).fit(y).bic(y), abs=0.01)


@pytest.mark.parametrize("family", [Gaussian(), Poisson()], ids=repr)
@pytest.mark.parametrize("offset", [0, -1])
def test_an_offset_may_be_the_only_covariate(family, offset):
    rng = np.random.default_rng(0)
    Z, levels = rng.normal(size=(400, 1)), np.repeat([1, 5], 200)[:, None]
    y = rng.normal(levels + Z, 0.5) if type(family) is Gaussian else rng.poisson(np.exp(levels + Z))
    model = Mixture(Regression(family, offset=offset), 2, random_state=0).fit(y, covariates=Z)
    assert model.emission_.covariate_names == []
    assert_allclose(np.sort(model.emission_.intercepts[:, 0]), [1, 5], atol=0.15)


def test_a_target_is_not_its_own_covariate():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.normal(size=100), "y": rng.poisson(3, 100)})
    model = Mixture(Regression(Poisson()))
    for y in table[["y"]], table.y, Source([table[["y"]]]):
        with pytest.raises(ValueError, match="'y' is the target itself"):
            model.fit(y, covariates=table)
    with pytest.raises(ValueError, match="X must hold only the targets"):
        Mixture(Regression(Gaussian(), ["dose"])).fit(table, covariates=table)
    model.fit(table[["y"]], covariates=table.assign(y=np.roll(table.y, 1)))
    assert model.emission_.covariate_names == ["dose", "y"]
