"""The conjugate families, against SciPy's densities, quadrature and simulation."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats
from synthetic import blobs, state

import fastem
from fastem.bayes import Beta, Dirichlet, Gamma, NormalGamma, NormalInverseWishart
from fastem.bayes.sticks import log_chance_within

SCALE = np.array([[4, 1, 0.5], [1, 3, -1], [0.5, -1, 6]])
PRIORS = {
    "full": NormalInverseWishart([1, -2, 0], 0.7, 9.5, SCALE),
    "diag": NormalGamma([1, -2, 0], 0.7, 7.5, [4, 3, 6]),
    "spherical": NormalGamma([1, -2, 0], 0.7, 3.5, 4, spherical=True),
    "dirichlet": Dirichlet([1.5, 2, 4, 3]),
    "dirichlet-columns": Dirichlet([[1.5, 2, 4], [3, 2.5, 2]]),
    "beta": Beta([2, 3.5], 4),
    "gamma": Gamma([3, 9], [0.5, 2]),
}
every_prior = pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
NORMALS = ["full", "diag", "spherical"]


def one_draw(prior, rng):
    draws = prior.sample(1, rng)
    return [part[0] for part in draws] if isinstance(draws, tuple) else draws[0]


def rows_under(prior, parameters, n, rng):
    if isinstance(prior, Dirichlet):
        return np.column_stack([rng.choice(len(p), n, p=p) for p in np.atleast_2d(parameters)])
    if isinstance(prior, Beta):
        return (rng.random((n, len(parameters))) < parameters).astype(int)
    if isinstance(prior, Gamma):
        return rng.poisson(parameters, (n, len(parameters)))
    mean, spread = parameters
    return rng.multivariate_normal(mean, spread if spread.ndim == 2 else np.diag(spread), n)


def some_rows(prior, n, seed=0):
    rng = np.random.default_rng(seed)
    return rows_under(prior, one_draw(prior, rng), n, rng)


def log_density(prior, parameters):
    """The density of one set of parameters, from SciPy."""
    if isinstance(prior, Dirichlet):
        pairs = zip(np.atleast_2d(parameters), np.atleast_2d(prior.concentration), strict=True)
        return sum(stats.dirichlet.logpdf(p, alpha) for p, alpha in pairs)
    if isinstance(prior, Beta):
        return stats.beta.logpdf(parameters, prior.ones, prior.zeros).sum()
    if isinstance(prior, Gamma):
        return stats.gamma.logpdf(parameters, prior.shape, scale=1 / prior.rate).sum()
    mean, spread = parameters
    if prior.covariance_type == "full":
        of_spread = stats.invwishart.logpdf(spread, float(prior.dof), prior.scale)
    elif prior.covariance_type == "diag":
        of_spread = stats.invgamma.logpdf(spread, prior.dof / 2, scale=prior.scale / 2).sum()
    else:
        of_spread = stats.invgamma.logpdf(spread[0], 1.5 * prior.dof, scale=1.5 * prior.scale[0])
    normal = stats.multivariate_normal(prior.mean, spread / prior.mean_precision)
    return of_spread + normal.logpdf(mean)


def log_likelihood(prior, parameters, X):
    if isinstance(prior, Dirichlet):
        return np.log(np.atleast_2d(parameters)[np.arange(X.shape[1]), X]).sum()
    if isinstance(prior, Beta | Gamma):
        family = stats.bernoulli if isinstance(prior, Beta) else stats.poisson
        return family.logpmf(X, parameters).sum()
    return stats.multivariate_normal(*parameters).logpdf(X).sum()


@every_prior
def test_bayes_rule_holds_at_any_parameters(prior):
    X, rng = some_rows(prior, 12), np.random.default_rng(1)
    posterior = prior.update(X)
    for _ in range(3):
        at = one_draw(posterior, rng)
        joint = log_density(prior, at) + log_likelihood(prior, at, X)
        assert prior.log_evidence(X) == pytest.approx(joint - log_density(posterior, at), rel=1e-10)


@every_prior
@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(order=st.permutations(range(7)), seed=st.integers(0, 1000))
def test_evidence_is_the_product_of_predictions_in_any_order(prior, order, seed):
    X, belief, total = some_rows(prior, 7, seed), prior, 0.0
    for row in X[order, None]:
        total, belief = total + belief.log_predictive(row)[0], belief.update(row)
    assert total == pytest.approx(prior.log_evidence(X), rel=1e-11)
    for found, expected in zip(belief.arrays, prior.update(X).arrays, strict=True):
        assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


def test_evidence_matches_quadrature_in_one_dimension():
    x = np.array([0.3, 1.9, -0.4, 1.1])
    means, logs = np.linspace(-30, 30, 1201)[:, None], np.linspace(-4, 7, 221)
    deviations = np.exp(logs / 2)
    joint = stats.invgamma.pdf(np.exp(logs), 2, scale=1.5) * np.exp(logs)
    joint = joint * stats.norm.pdf(means, 0.5, deviations / 2**0.5)
    joint *= np.prod([stats.norm.pdf(value, means, deviations) for value in x], axis=0)
    expected = np.log(joint.sum() * 0.05 * 0.05)
    for prior in (NormalInverseWishart(0.5, 2, 4, 3), NormalGamma(0.5, 2, 4, 3)):
        assert prior.log_evidence(x) == pytest.approx(expected, abs=1e-8)

    def by_quadrature(prior, family, values):
        def joint(at):
            return prior.pdf(at) * family.pmf(values, at).prod()

        return np.log(integrate.quad(joint, *prior.support(), epsabs=1e-14)[0])

    counts, flips = [3, 0, 5], [1, 1, 0, 1]
    expected = by_quadrature(stats.gamma(2, scale=2), stats.poisson, counts)
    assert Gamma(2, 0.5).log_evidence(counts) == pytest.approx(expected)
    expected = by_quadrature(stats.beta(2, 3), stats.bernoulli, flips)
    assert Beta(2, 3).log_evidence(flips) == pytest.approx(expected)
    assert Dirichlet([3, 2]).log_evidence(flips) == pytest.approx(expected)


@pytest.mark.parametrize(
    "prior",
    [
        NormalInverseWishart([0, 1], 2, 5, [[2, 0.7], [0.7, 1]]),
        NormalGamma([0, 1], 2, 4, [2, 1]),
        NormalGamma([0, 1], 2, 2, 1.5, spherical=True),
    ],
    ids=NORMALS,
)
def test_a_predictive_density_integrates_to_one(prior):
    steps = np.arange(-8, 8, 0.08)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    areas = np.cosh(grid).prod(axis=1) * 0.08**2
    assert np.exp(prior.log_predictive(np.sinh(grid))) @ areas == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize(
    ("prior", "size"), [(Dirichlet([1, 0, 4]), 3), (Beta(2, 5), 2), (Gamma(3, 0.4), 400)]
)
def test_predictive_probabilities_sum_to_one(prior, size):
    assert np.exp(prior.log_predictive(np.arange(size))).sum() == pytest.approx(1, abs=1e-12)


@every_prior
def test_credible_intervals_have_their_coverage(prior):
    rng, hits = np.random.default_rng(0), []
    for _ in range(500):
        truth = one_draw(prior, rng)
        bounds = prior.update(rows_under(prior, truth, 5, rng)).interval(0.8)
        if isinstance(bounds, tuple):
            truth[1] = truth[1] if truth[1].ndim == 1 else np.diag(truth[1])
            truth, bounds = np.hstack(truth), np.hstack(bounds)
        hits.append((bounds[0] < truth) & (truth < bounds[1]))
    assert_allclose(np.mean(hits, axis=0), 0.8, atol=4 * (0.16 / 500) ** 0.5)


@every_prior
def test_predictive_samples_follow_the_two_stage_model(prior):
    rng = np.random.default_rng(0)
    expected = np.vstack([rows_under(prior, one_draw(prior, rng), 1, rng) for _ in range(1500)])
    drawn = prior.sample_predictive(20_000, rng)
    for summary in (lambda X: X[:, 0], lambda X: X.sum(axis=1), prior.log_predictive):
        assert stats.ks_2samp(summary(drawn), summary(expected)).pvalue > 1e-3


@every_prior
def test_kl_matches_simulation(prior):
    posterior, rng = prior.update(some_rows(prior, 6)), np.random.default_rng(0)
    draws = [one_draw(posterior, rng) for _ in range(400)]
    ratios = [log_density(posterior, at) - log_density(prior, at) for at in draws]
    assert posterior.kl(prior) == pytest.approx(np.mean(ratios), abs=4 * stats.sem(ratios))
    assert posterior.kl(posterior) == pytest.approx(0, abs=1e-12)


@every_prior
def test_the_mode_is_the_highest_point(prior):
    posterior, rng = prior.update(some_rows(prior, 6)), np.random.default_rng(0)
    mode = posterior.mode()
    for _ in range(20):  # a short way towards other valid parameters
        other = one_draw(posterior, rng)
        if isinstance(mode, tuple):
            near = [a + 1e-3 * (b - a) for a, b in zip(mode, other, strict=True)]
        else:
            near = mode + 1e-3 * (other - mode)
        assert log_density(posterior, near) < log_density(posterior, mode)


@every_prior
def test_weights_are_repetitions_and_statistics_add(prior):
    X, weights = some_rows(prior, 8), np.array([0, 1, 2, 5] * 2)
    expected = prior.log_evidence(X.repeat(weights, axis=0))
    assert prior.log_evidence(X, weights) == pytest.approx(expected, rel=1e-12)
    parts = prior.accumulate(X[:3], weights[:3]) + prior.accumulate(X[3:], weights[3:])
    assert prior.log_evidence(parts) == pytest.approx(expected, rel=1e-12)


@every_prior
def test_the_bayes_factor(prior):
    X = some_rows(prior, 400)
    apart = prior.log_evidence(X[:150]) + prior.log_evidence(X[150:])
    factor = prior.log_bayes_factor(X[:150], X[150:])
    assert factor == pytest.approx(prior.log_evidence(X) - apart)
    assert factor > 0 > prior.log_bayes_factor(X, some_rows(prior, 400, seed=2))


@pytest.mark.parametrize("name", ["dirichlet-columns", "beta", "gamma"])
def test_a_missing_count_or_symbol_says_nothing(name):
    prior, X = PRIORS[name], some_rows(PRIORS[name], 6).astype(float)
    left, right = np.where([True, False], X, np.nan), np.where([False, True], X, np.nan)
    assert prior.log_evidence(np.vstack([left, right])) == pytest.approx(prior.log_evidence(X))
    halves = prior.log_predictive(left) + prior.log_predictive(right)
    assert_allclose(halves, prior.log_predictive(X))


@pytest.mark.parametrize("family", [NormalInverseWishart, NormalGamma])
def test_nothing_cancels_far_from_zero(family):
    near, far = (family(at, 1, 2, 1).update([at - 2, at + 2]) for at in (0, 3e9))
    assert near.scale.item() == far.scale.item() == 9


def test_a_models_statistics_give_a_posterior_for_each_component():
    X, labels = blobs([[0, 0, 0], [40, 0, 0]], 20)
    statistics = fastem.GaussianMixture(2, random_state=0).fit(X).accumulate(X).emission
    posteriors, prior = PRIORS["full"].update(statistics), PRIORS["full"]
    for k, posterior in enumerate(posteriors):
        assert posterior.kl(prior.update(X[labels == k])) == pytest.approx(0, abs=1e-10)
        assert_allclose(posteriors.interval().variance[:, k], posterior.interval().variance)
    assert posteriors.sample(4).covariance.shape == (4, 2, 3, 3)
    with pytest.raises(ValueError, match="2 components"):
        posteriors.log_predictive(X)


def test_a_symbol_that_is_ruled_out():
    prior = Dirichlet([1, 0, 2])
    assert prior.log_evidence([0, 1]) == -np.inf
    assert prior.log_evidence([0, 2, 2]) == pytest.approx(Beta(2, 1).log_evidence([0, 1, 1]))
    assert not prior.sample(5, 0)[:, 1].any()
    assert prior.kl(Dirichlet([1, 1, 2])) == np.inf
    with pytest.raises(ValueError, match="rules out"):
        prior.update([0, 1])
    for samples in ([[0, 1], [0, 2]], [[0, 2], [0, 1]]):
        with pytest.raises(ValueError, match="rules out"):
            prior.log_bayes_factor(*samples)


@pytest.mark.parametrize(("K", "concentration", "n"), [(1, 0.5, 40), (2, 0.5, 300), (6, 2, 10)])
def test_the_chance_that_rows_stay_within_k_sticks(K, concentration, n):
    left = np.random.default_rng(0).beta(concentration, 1, (200_000, K)).prod(axis=1)
    chances = (1 - left) ** n
    found = np.exp(log_chance_within(K, concentration, n))
    assert found == pytest.approx(chances.mean(), abs=4 * stats.sem(chances))


@every_prior
def test_storing_changes_nothing(prior, tmp_path):
    posterior = prior.update(some_rows(prior, 5))
    posterior.save(tmp_path / "belief.npz")
    for twin in (fastem.load(tmp_path / "belief.npz"), pickle.loads(pickle.dumps(posterior))):
        assert state(twin.interval()) == state(posterior.interval())
        assert repr(twin) == repr(posterior)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NormalInverseWishart([0, 0], 1, 1, 1), "dof must be greater than 1"),
        (lambda: NormalInverseWishart([0, 0], 0, 3, 1), "mean_precision must be positive"),
        (lambda: NormalInverseWishart([0, 0], 1, 3, [[1, 2], [2, 1]]), "scale is not positive"),
        (lambda: NormalInverseWishart([0, 0], 1, 3, np.eye(3)), "scale has shape"),
        (lambda: NormalGamma([0, np.nan], 1, 1, 1), r"mean\[1\] is nan"),
        (lambda: NormalGamma([0, 0], 1, 1, [1, 2], spherical=True), "same for all columns"),
        (lambda: Dirichlet([1, -1]), r"concentration\[1\] is -1"),
        (lambda: Dirichlet(1), "a value for each symbol"),
        (lambda: Beta(0, 1), "ones must be positive"),
        (lambda: Gamma([1, 2], [1, 2, 3]), "shape and rate"),
        (lambda: PRIORS["full"].update(np.ones((4, 2))), "2 features.*3 features"),
        (lambda: PRIORS["diag"].update([[0, np.nan, 0]]), "missing.*row 0, column 1"),
        (lambda: PRIORS["dirichlet"].update([0, 4]), "0 to 3.*row 1"),
        (lambda: Beta(1, 1).update([0, 2]), "0 to 1.*row 1"),
        (lambda: Gamma(1, 1).log_predictive([0.5]), "counts.*row 0"),
        (lambda: Gamma(1, 1).update(Beta(1, 1).accumulate([1])), "statistics"),
        (lambda: PRIORS["full"].update(PRIORS["diag"].accumulate([[0, 0, 0]])), "statistics"),
        (lambda: Gamma(1, 1).update(-9 * Gamma(1, 1).accumulate([1])), "positive"),
        (lambda: Gamma(1, 1).kl(Beta(1, 1)), "one kind"),
        (lambda: PRIORS["diag"].kl(PRIORS["spherical"]), "one kind"),
        (lambda: Gamma(1, 1).interval(95), "level"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
