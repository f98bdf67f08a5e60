"""Censored, binned and truncated values, against quadrature and direct maximisations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats
from shared_data import load_columns

import fastem
from fastem import HMM, GaussianMixture, Mixture
from fastem.emissions import (
    Binomial,
    Gamma,
    Gaussian,
    LogNormal,
    MixtureOf,
    NegativeBinomial,
    Poisson,
    Product,
    Regression,
    StudentT,
    Weibull,
    ZeroInflated,
)
from fastem.emissions.boxes import within_box
from fastem.exceptions import ImpossibleDataError
from fastem.uncertainty.simulation import simulated

INF, NAN = np.inf, np.nan
# How to build a family from two parameters, the same in SciPy, and the parameters.
FAMILIES = {
    "Gaussian": (lambda a, b: Gaussian(means=a, covariances=[np.square(b)]), stats.norm, (5, 2)),
    "LogNormal": (
        lambda a, b: LogNormal(log_means=a, log_deviations=b),
        lambda a, b: stats.lognorm(b, scale=np.exp(a)),
        (1.5, 0.6),
    ),
    "Gamma": (
        lambda a, b: Gamma(shapes=a, rates=b),
        lambda a, b: stats.gamma(a, 0, 1 / b),
        (0.7, 0.15),
    ),
    "Weibull": (
        lambda a, b: Weibull(shapes=a, scales=b),
        lambda a, b: stats.weibull_min(a, 0, b),
        (1.5, 5),
    ),
    "Poisson": (lambda a, _: Poisson(rates=a), lambda a, _: stats.poisson(a), (5, 1)),
    "NegativeBinomial": (
        lambda a, b: NegativeBinomial(means=a, sizes=b),
        lambda a, b: stats.nbinom(b, b / (a + b)),
        (6, 0.8),
    ),
    "Binomial": (
        lambda a, _: Binomial(500, probabilities=np.divide(a, 500)),
        lambda a, _: stats.binom(500, a / 500),
        (5, 1),
    ),
}


def single(name, **settings):
    build, law, (a, b) = FAMILIES[name]
    return Mixture.from_parameters([1], build([[a]], [[b]]), **settings), law(a, b)


def blank(name):
    return Binomial(500) if name == "Binomial" else type(single(name)[0].emission_)()


def within(law, lower, upper):
    """Return an interval's log-probability and its mean."""
    if hasattr(law, "pmf"):
        x = np.arange(max(np.ceil(lower), 0), np.floor(min(upper, 5000)) + 1)
        return special.logsumexp(law.logpmf(x)), special.softmax(law.logpmf(x)) @ x
    lower = max(lower, law.support()[0])
    top = law.logpdf(np.clip(law.median(), lower, upper))
    mass, moment = (
        integrate.quad(
            lambda x, n=n: x**n * np.exp(law.logpdf(x) - top), lower, upper, epsabs=0, epsrel=1e-11
        )[0]
        for n in (0, 1)
    )
    return top + np.log(mass), moment / mass


def log_mass(law, lower, upper):
    return np.log(law.cdf(upper) - law.cdf(lower - hasattr(law, "pmf")))


@pytest.mark.parametrize("name", FAMILIES)
def test_an_interval_matches_quadrature_far_into_the_tails(name):
    model, law = single(name)
    ends = np.array([(-INF, 1), (2, 7), (3, 3.000001), (9, INF), (400, INF), (400, 401), (0, 1e-5)])
    X, bounds = np.full((len(ends), 1), NAN), tuple(ends.T)
    scores, means = np.transpose([within(law, *pair) for pair in ends])
    assert_allclose(model.score_samples(X, bounds=bounds), scores, rtol=1e-9)
    assert_allclose(model.impute(X, bounds=bounds)[:, 0], means, rtol=1e-8)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("is_truncated", [False, True])
def test_a_fit_is_the_direct_maximum(name, is_truncated):
    """Low values are censored at a limit or never recorded, and high ones are binned."""
    (truth, _), (_, law_of, start) = single(name), FAMILIES[name]
    x = truth.sample(300, 0)[0][:, 0].astype(float)
    x = x[x >= 2] if is_truncated else x
    is_low, is_high = x <= 2 - is_truncated, x >= 8
    lower, upper = np.where(is_high, 8, -INF), np.where(is_high, INF, 2)
    X = np.where(is_low | is_high, NAN, x)[:, None]

    def loss(p):
        law = law_of(*p)
        exact = (law.logpmf if hasattr(law, "pmf") else law.logpdf)(x[~is_low & ~is_high]).sum()
        bounded = is_low.sum() * log_mass(law, -INF, 2) + is_high.sum() * log_mass(law, 8, INF)
        return is_truncated * len(x) * log_mass(law, 2, INF) - exact - bounded

    best = optimize.minimize(loss, start, method="Nelder-Mead", bounds=[(1e-3, None)] * 2)
    model = Mixture(blank(name), truncation=(2, None) if is_truncated else None)
    model.fit(X, bounds=(lower, upper))
    assert_allclose(len(x) * model.score(X, bounds=(lower, upper)), -best.fun, atol=2e-3)
    assert np.diff(model.history_).min() > -1e-8


COVARIANCE = np.array(
    [[2, 0.9, -0.5, 0.3], [0.9, 1, 0.2, 0.1], [-0.5, 0.2, 1.5, 0], [0.3, 0.1, 0, 1]]
)


def on_grid(covariance, lower, upper, n_nodes=60):
    """Return the log-mass, the mean and the covariance in a finite box, by a product rule."""
    points, weights = np.polynomial.legendre.leggauss(n_nodes)
    index = np.indices([n_nodes] * len(lower)).reshape(len(lower), -1).T
    x = lower + (upper - lower) * (points[index] + 1) / 2
    logs = stats.multivariate_normal(cov=covariance).logpdf(x)
    logs += np.log(weights[index] * (upper - lower) / 2).sum(axis=1)
    shares = special.softmax(logs)
    return special.logsumexp(logs), shares @ x, np.cov(x.T, aweights=shares, ddof=0)


@pytest.mark.parametrize("m", [1, 2, 3])
@pytest.mark.parametrize("shift", [0, 12])
def test_bounded_cells_under_a_full_covariance(m, shift):
    """The first m cells are bounded, the last is seen, and any others are missing."""
    lower, upper = np.array([-1, 0.5, -2])[:m] + shift, np.array([1.5, 2, 0])[:m] + shift
    left = COVARIANCE[:3, :3] - np.outer(COVARIANCE[3, :3], COVARIANCE[3, :3])
    centre, gains = 0.7 * COVARIANCE[3, :3], np.linalg.solve(left[:m, :m], left[:m])
    score, mean, spread = on_grid(left[:m, :m], lower - centre[:m], upper - centre[:m])
    model = GaussianMixture.from_parameters([1], np.zeros((1, 4)), [COVARIANCE])
    X, bounds = (
        [[NAN, NAN, NAN, 0.7]],
        tuple(np.pad(own, (0, 4 - m), constant_values=NAN) for own in (lower, upper)),
    )
    assert_allclose(model.score(X, bounds=bounds), score + stats.norm.logpdf(0.7), atol=1e-7)
    expected = np.append(centre + mean @ gains, 0.7)
    assert_allclose(model.impute(X, bounds=bounds)[0], expected, atol=1e-7)
    doubt = left + gains.T @ (np.atleast_2d(spread) - left[:m, :m]) @ gains
    second = model.accumulate(X, bounds=bounds).emission.second[0]
    assert_allclose(second - np.outer(expected, expected), np.pad(doubt, (0, 1)), atol=1e-6)


@pytest.mark.parametrize("m", [2, 3])
@pytest.mark.parametrize(
    ("correlation", "error"), [(-0.45, 1e-8), (0.5, 1e-8), (0.9, 1e-7), (0.99, 1e-4)]
)
def test_an_orthant_has_its_closed_form(m, correlation, error):
    covariance = correlation + (1 - correlation) * np.eye(m)
    found = within_box(covariance[None], np.zeros((1, 1, m)), np.full((1, 1, m), INF))
    expected = 2.0**-m + np.arcsin(correlation) / np.pi * (0.5 if m == 2 else 0.75)
    assert_allclose(np.exp(found.log_masses.item()), expected, rtol=error)


def two_clusters(n=400):
    truth = GaussianMixture.from_parameters(
        [0.4, 0.6], [[0, 0], [4, 3]], [COVARIANCE[:2, :2], np.eye(2)]
    )
    return truth, np.random.default_rng(0).permutation(truth.sample(n, 0)[0])


def test_open_bounds_and_an_open_box_give_the_plain_fit():
    X = two_clusters()[1]
    X[::5, 0] = NAN
    plain = GaussianMixture(2, random_state=0).fit(X)
    for size, error in (INF, 0), (1e3, 2e-3):
        censored = GaussianMixture(2, random_state=0).fit(X, bounds=(-size, size))
        truncated = GaussianMixture(2, truncation=(-size, [size, None]), random_state=0).fit(X)
        for model in censored, truncated:
            assert_allclose(model.means_, plain.means_, atol=error, rtol=0)


@pytest.mark.parametrize("form", ["full", "diag"])
def test_a_fit_below_detection_limits_is_the_one_near_the_truth(form):
    X, bounds = two_clusters()[1], (None, [0.3, -0.2])
    model = GaussianMixture(2, covariance_type=form, random_state=0).fit(X)
    means, X = model.means_, np.where(X < bounds[1], NAN, X)
    near = model.set_params(warm_start=True).fit(X, bounds=bounds).score(X, bounds=bounds)
    model.set_params(warm_start=False).fit(X, bounds=bounds)
    assert_allclose(model.score(X, bounds=bounds), near, atol=1e-5)
    assert_allclose(model.means_, means, atol=0.3)


def test_a_truncated_mixture_scores_draws_and_fits_recorded_rows(tmp_path):
    truth, X = two_clusters(1500)
    box = np.array([[-0.5, -1], [5, 6]])
    X = X[((X > box[0]) & (X < box[1])).all(axis=1)]
    pairs = zip(truth.means_, truth.covariances_, strict=True)
    masses = truth.weights_ * [np.exp(on_grid(own, *(box - mean))[0]) for mean, own in pairs]
    expected = truth.score_samples(X) - np.log(masses.sum())
    truth.set_params(truncation=tuple(box))
    assert_allclose(truth.score_samples(X), expected, atol=1e-8)
    assert truth.score_samples([[6, 0]]) == truth.score([[6, 0]]) == -INF
    drawn, components = truth.sample(20_000, 0)
    assert ((drawn > box[0]) & (drawn < box[1])).all()
    assert_allclose(components.mean(), masses[1] / masses.sum(), atol=0.01)
    assert_allclose(np.mean(truth.tail_probabilities(X, n_draws=5000) < 0.2), 0.2, atol=0.04)
    model = GaussianMixture(2, truncation=tuple(box), random_state=0).fit(X)
    assert_allclose(model.score(X), truth.fit(X).score(X), atol=1e-5)
    assert_allclose(model.weights_, [0.4, 0.6], atol=0.06)
    model.save(tmp_path / "model")
    assert fastem.load(tmp_path / "model").score(X) == model.score(X)


def test_a_bootstrap_draws_within_the_box_and_refuses_bounds():
    truth, X = two_clusters(2000)
    X = X[X[:, 0] > 0]
    raw = truth.set_params(truncation=([0, None], None))._read_data(X, None)
    drawn = simulated(truth._as_latent(raw)[0], raw, np.random.default_rng(1)).X
    assert drawn[:, 0].min() > 0 and stats.ks_2samp(drawn, X).pvalue.min() > 0.01
    X = np.where(X < 1, NAN, X)[:100]
    with pytest.raises(ValueError, match="bounds do not say how new values"):
        fastem.bootstrap_test(GaussianMixture(1), GaussianMixture(2), X, bounds=(None, 1))


def test_composites_hmms_and_frames():
    levels = Gaussian("diag", means=[[0], [1], [4], [5]], covariances=np.ones((4, 1)))
    parts = Product(
        [
            (MixtureOf(levels, 2, weights=np.full((2, 2), 0.5)), "b"),
            (Poisson(rates=[[1], [6]]), "a"),
        ]
    )
    chain = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
    hmm = HMM.from_parameters(*chain, parts, tol=0, n_iter=5)
    table = pd.DataFrame({"a": [0, NAN, 3, NAN, 1, 2], "b": [NAN, 4.2, NAN, 5, 0.7, 1.5]})
    bounds = pd.Series({"b": -INF, "a": 5}), pd.Series({"b": 0.5, "a": INF})
    a, b, means = table[["a"]].to_numpy(), table[["b"]].to_numpy(), np.ravel(levels.means)
    scores = np.where(np.isnan(a), stats.poisson.logsf(4, [1, 6]), stats.poisson.logpmf(a, [1, 6]))
    densities = np.where(np.isnan(b), stats.norm.cdf(0.5, means), stats.norm.pdf(b, means))
    scores += np.log(densities.reshape(-1, 2, 2).mean(axis=2))
    expected = fastem.hmm.forward_backward(scores, *chain).log_likelihood
    assert_allclose(hmm.score(table, bounds=bounds), expected)
    filled = hmm.impute(table, bounds=bounds)
    assert (filled.a[[1, 3]] > 5).all() and (filled.b[[0, 2]] < 0.5).all()
    assert_array_equal(filled[4:], table[4:])
    with pytest.warns(fastem.exceptions.DegenerateFitWarning):
        assert np.diff(hmm.set_params(n_iter=100).fit(table, bounds=bounds).history_).min() > -1e-8


def test_sources_batches_and_selection(monkeypatch):
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(size=(400, 1)) / 2 + rng.choice([0, 3], (400, 1)))
    X, bounds = np.where(x < 1, NAN, x), (0, 1)
    chosen = fastem.select(
        Mixture(LogNormal(), random_state=0), X, bounds=bounds, n_components=[1, 2]
    )
    model = chosen.best_estimator_
    assert_allclose(means := model.emission_.log_means, [[0], [3]], atol=0.1)
    hmm = HMM(LogNormal(), 2, random_state=0).fit(X, bounds=bounds)
    assert_allclose(hmm.emission_.log_means, means, atol=0.01)
    assert_allclose(model.partial_fit(X[:200], bounds=bounds).emission_.log_means, means, atol=0.1)
    monkeypatch.setattr("fastem.data.streams.PIECE_VALUES", 100)
    batches = [fastem.Batch(own, bounds=bounds) for own in np.split(X, 4)]
    assert_allclose(model.fit(batches).emission_.log_means, means, atol=0.01)
    source = fastem.Source(np.split(X, 4))
    assert_allclose(model.fit(source, bounds=bounds).emission_.log_means, means, atol=0.01)


@pytest.mark.parametrize(
    ("model", "channels", "message"),
    [
        (GaussianMixture(), {"bounds": 3}, r"must be a tuple \(lower, upper\)"),
        (GaussianMixture(), {"bounds": [(0, 1), (2, 3)]}, "list of .low, high. pairs"),
        (GaussianMixture(), {"bounds": ({"a": 0}, None)}, "no column 'a'"),
        (GaussianMixture(uniform_noise=True), {"bounds": (0, 1)}, "with uniform_noise"),
        (GaussianMixture(), {"bounds": (2, 1)}, "no number lies from 2 to 1, in row 0"),
        (GaussianMixture(), {"bounds": (0, [1, 2])}, "does not broadcast"),
        (GaussianMixture(covariance_type="diag"), {"bounds": (1, 1)}, "Put it in X"),
        (GaussianMixture(), {"bounds": (0, 1)}, "at most 3 bounded cells, but row 0 has 4"),
        (GaussianMixture(), {"bounds": (0, 1), "errors": 1}, "cannot be used with bounds"),
        (
            Mixture(Regression(Weibull(), [0])),
            {"bounds": (0, 1), "covariates": np.arange(30.0)},
            "not supported for a Regression",
        ),
        (Mixture(StudentT()), {"bounds": (0, 1)}, "belongs to a StudentT"),
        (Mixture(ZeroInflated(Gamma())), {"bounds": (0, 1)}, "belongs to a ZeroInflated"),
        (Mixture(Gamma()), {"bounds": (None, 0)}, "No component can produce row 0"),
        (fastem.BayesianGaussianMixture(), {"bounds": (0, 1)}, "variational"),
        (GaussianMixture(truncation=(0, 9)), {}, 'covariance_type="diag"'),
        (GaussianMixture(truncation=(1, 1)), {}, "no width"),
        (GaussianMixture(truncation=(0, 9)), {"errors": 1}, "cannot be used with errors"),
        (GaussianMixture(truncation=(0, 9)), {"groups": np.arange(30) // 2}, "with groups"),
        (Mixture(Gamma(), 2, truncation=(0, 1.5)), {}, r"row \d+ is outside it"),
    ],
)
def test_bad_limits_are_refused(model, channels, message):
    X = np.random.default_rng(0).uniform(1, 2, (30, 4))
    X[0] = NAN
    with pytest.raises((ValueError, ImpossibleDataError), match=message):
        model.fit(X, **channels)


def test_limits_and_errors_are_matched_by_name_and_never_misaligned(tmp_path):
    truth, X = two_clusters(40)
    table = pd.DataFrame(np.where(X < [-INF, 1], NAN, X), columns=["a", "b"])
    table.loc[0, "a"] = NAN
    column = pd.Series(np.ones(40), name="b")
    for own in {"b": 1}, {"b": column}, pd.Series({"b": 1}), column.to_frame():
        expected = truth.score(table, bounds=(None, [None, 1])), truth.score(table, errors=[0, 1])
        assert (truth.score(table, bounds=(None, own)), truth.score(table, errors=own)) == expected
    with pytest.raises(ValueError, match="no column 'c'"):
        truth.score(table, errors=pd.Series({"b": 1, "c": 1}))
    for own in column.to_frame()[::-1], {"b": column[::-1]}:
        with pytest.raises(ValueError, match="different orders"):
            truth.score(table, bounds=(None, own))
    model = GaussianMixture(truncation=({"b": 1}, None)).fit(table := table.dropna())
    model.save(tmp_path / "model")
    expected = GaussianMixture(truncation=([None, 1], None)).fit(table).score(table)
    assert fastem.load(tmp_path / "model").score(table) == expected


def test_bounds_that_say_too_little_or_too_much():
    with pytest.warns(fastem.exceptions.DegenerateFitWarning, match="all its bounds overlap"):
        GaussianMixture().fit(np.full((50, 1), NAN), bounds=(None, 1))
    with pytest.raises(ValueError, match="row 2 are for a count, but no whole number"):
        Mixture(Poisson()).fit([[1], [2], [NAN]], bounds=(1.2, 1.8))


def test_bounds_without_a_gap_draw_a_warning():
    with pytest.warns(UserWarning, match="X has no NaN"):
        GaussianMixture().fit(two_clusters()[1].clip(0), bounds=(None, 0))


# The references are direct maximisations: the log-likelihood, and the standard errors of the first
# weight, the means and the deviations.


def check(model, X, likelihood, errors, **channels):
    found = model.fit(X, **channels).accumulate(X, **channels).log_likelihood
    assert_allclose(found, likelihood, atol=1e-3)
    found = model.standard_errors(X, **channels)
    deviations = found.derived(lambda own: own.covariances_.ravel() ** 0.5).error
    assert_allclose([found.weights_[0], *found.means_[:, 0], *deviations], errors, rtol=0.01)


def test_pearsons_crabs():
    lower, upper, counts = load_columns("fits/crabs/crabs.csv", "lower", "upper", "count").T
    X, model = np.full((len(counts), 1), NAN), GaussianMixture(2, random_state=0)
    errors = [0.16157, 0.0061792, 0.001804, 0.0019218, 0.0012141]
    check(model, X, -2952.695902, errors, bounds=(lower, upper), sample_weight=counts)
    own = (lower >= 0.5915) & (upper <= 0.6755)
    errors = [0.12818, 0.0036769, 0.0019115, 0.0014314, 0.0030751]
    model.set_params(truncation=(0.5915, 0.6755))
    check(
        model,
        X[own],
        -2704.173130,
        errors,
        bounds=(lower[own], upper[own]),
        sample_weight=counts[own],
    )


def test_old_faithful_with_limits():
    X, model = load_columns("faithful/faithful.csv", "waiting"), GaussianMixture(2, random_state=0)
    is_low, is_high = X < 50.5, X > 85.5
    bounds = np.where(is_high, 85.5, -INF), np.where(is_low, 50.5, INF)
    errors = [0.032121, 0.81011, 0.48369, 0.84856, 0.45]
    check(model, np.where(is_low | is_high, NAN, X), -914.885269, errors, bounds=bounds)
    model.set_params(truncation=(50.5, 85.5))
    check(
        model, X[~is_low & ~is_high, None], -739.585393, [0.176, 6.3743, 0.76371, 4.5362, 0.81764]
    )


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_a_component_that_is_mostly_outside_the_box_converges_quickly(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 2))
    X = np.vstack([X[X[:, 0] > 2], rng.normal(9, 1, (300, 2))])
    model = GaussianMixture(2, covariance_type=form, truncation=([2, None], None), max_iter=100)
    model.set_params(means_init=[[2.5, 0], [9, 9]]).fit(X)
    assert model.converged_
    assert np.diff(model.history_).min() > -1e-8
    # At the maximum, a normal that is cut at the limit has the mean of the recorded rows.
    mean, scale = model.means_[0, 0], model.covariances_.flat[0] ** 0.5
    cut = stats.truncnorm((2 - mean) / scale, np.inf, mean, scale)
    assert_allclose(cut.mean(), X[:-300, 0].mean(), atol=1e-4)
    odds = model.weights_[0] * stats.norm.sf(2, mean, scale) / model.weights_[1]
    assert_allclose(odds, len(X) / 300 - 1, rtol=1e-3)
