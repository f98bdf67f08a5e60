"""The families that are given as a formula, and the compiler of formulas, against SciPy."""

import numpy as np
import pytest
import reference
import reference_hmm
from cases import CASES, TRANSMAT, WEIGHTS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from user_emission import InverseGaussian

from fastem import HMM, Mixture, emissions
from fastem.emissions import ZeroInflated
from fastem.exceptions import DegenerateFitWarning

NAMES = ["NegativeBinomial", "Binomial", "LogNormal", "Weibull", "Beta", "VonMises"]
NAMES += ["WrappedCauchy", "VonMisesFisher", "ZeroInflated"]
KNOWN = [name for name in CASES if name.partition("-")[2] in NAMES]


@pytest.mark.parametrize("name", KNOWN)
def test_inference_against_a_list_of_all_paths(name):
    emission, X, lengths = CASES[name].truth, CASES[name].data()[::60].copy(), [6, 1, 3]
    X[2] = X[7, : None if "Fisher" in name else 2] = np.nan
    model = HMM.from_parameters(WEIGHTS, TRANSMAT, emission)
    scores = reference.log_prob(model.emission_.checked(3), X)
    answer = reference_hmm.solve(
        scores, lengths, WEIGHTS, TRANSMAT, method=reference_hmm.by_enumeration
    )
    assert_allclose(model.score_sequences(X, lengths), answer.log_likelihoods, rtol=1e-11)
    assert_allclose(model.predict_proba(X, lengths), answer.posteriors, atol=1e-11)
    assert_array_equal(model.predict(X, lengths), answer.path)


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_fit_is_a_maximum_of_scipys_likelihood(name, is_frozen):
    truth, X = CASES[name].truth.checked(3), CASES[name].data()
    frozen = list(truth.parameters)[:is_frozen]
    model = Mixture.from_parameters(WEIGHTS, truth, frozen=frozen, tol=1e-11).fit(X)
    found, rng = model.emission_, np.random.default_rng(0)

    def likelihood(key, factors):
        moved = found.with_arrays({key: found.arrays()[key] * factors}).checked(3)
        return reference.e_step(model.weights_, moved, X)[0].sum()

    for key, values in found.arrays().items():
        if key in frozen:
            assert_allclose(values, truth.arrays()[key], rtol=1e-14)
            continue
        step = 1e-3 * rng.normal(size=values.shape)
        low, middle, high = (likelihood(key, 1 + sign * step) for sign in (-1, 0, 1))
        assert (high - low) ** 2 < 8e-6 * (2 * middle - low - high), key  # 1e-6 nats to gain


@pytest.mark.parametrize(
    ("family", "ranges"),
    [
        (emissions.NegativeBinomial, {"means": (1e-3, 1e6), "sizes": (1e-2, 1e4)}),
        (emissions.LogNormal, {"log_means": (1e-2, 30), "log_deviations": (0.05, 5)}),
        (emissions.Weibull, {"shapes": (0.1, 100), "scales": (1e-9, 1e9)}),
        (emissions.Beta, {"alphas": (0.2, 1e4), "betas": (0.5, 1e4)}),
        (emissions.VonMises, {"angles": (0.1, 100), "concentrations": (1e-3, 1e5)}),
        (emissions.WrappedCauchy, {"angles": (0.1, 100), "concentrations": (1e-3, 0.999)}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_densities_over_wide_ranges_of_the_parameters(family, ranges):
    rng = np.random.default_rng(0)
    emission = family(**{n: np.exp(rng.uniform(*np.log(r), (200, 1))) for n, r in ranges.items()})
    X = reference.draw(emission, np.arange(200), rng)
    with np.errstate(over="ignore", invalid="ignore"):  # under another row's parameters
        expected = reference.log_prob(emission, X).diagonal()
    assert_allclose(emission.log_prob(X).diagonal(), expected, atol=1e-8)


def test_a_negative_binomial_of_a_huge_size_is_a_poisson():
    X = np.arange(60)[:, None]
    found = emissions.NegativeBinomial(means=[[20]], sizes=[[1e14]]).log_prob(X)
    assert_allclose(found, stats.poisson.logpmf(X, 20), atol=1e-10)


@pytest.mark.parametrize("D", [2, 3, 90, 92, 3000])
def test_a_von_mises_fisher_in_any_dimension(D):
    """The cosine t to the mean has a density that must integrate to 1."""
    nodes, weights = special.roots_legendre(800)
    kappa, angles = 2.0 * D, (nodes + 1) * np.pi / 2
    emission = emissions.VonMisesFisher(directions=np.eye(1, D), concentrations=[kappa])
    X = np.pad(np.column_stack([np.cos(angles), np.sin(angles)]), [(0, 0), (0, D - 2)])
    log_area = np.log(2) + (D - 1) / 2 * np.log(np.pi) - special.gammaln((D - 1) / 2)
    shares = weights * np.exp(emission.log_prob(X)[:, 0] + log_area + (D - 2) * np.log(X[:, 1]))
    assert shares.sum() * np.pi / 2 == pytest.approx(1, rel=1e-7)
    drawn = Mixture.from_parameters([1], emission).sample(500, random_state=0)[0]
    assert drawn[:, 0].mean() == pytest.approx(shares @ X[:, 0] / shares.sum(), abs=0.06 / D**0.5)


def test_rows_that_are_not_unit_vectors():
    X = np.vstack([np.eye(3), [1, 1, 0]])
    with pytest.raises(ValueError, match=r"row 3 has length 1\.414"):
        Mixture(emissions.VonMisesFisher()).fit(X)


@pytest.mark.parametrize("family", [emissions.VonMises(), emissions.WrappedCauchy()], ids=repr)
def test_angles_on_both_sides_of_the_cut(family):
    X = np.random.default_rng(0).vonmises(np.pi, 4, (300, 1))
    model, turned = (Mixture(family).fit(own) for own in (X, X + 2))
    assert np.cos(turned.emission_.angles - model.emission_.angles - 2) == pytest.approx(1)
    assert abs(model.impute([[np.nan]])) == pytest.approx(np.pi, abs=0.1)
    with pytest.warns(DegenerateFitWarning, match="look like degrees"):
        Mixture(family).fit(np.degrees(X))


@pytest.mark.parametrize("name", ["LogNormal", "Weibull", "Beta", "VonMises", "WrappedCauchy"])
def test_a_constant_column_ends_finite_and_is_named(name):
    X = np.column_stack([np.linspace(0.1, 0.9, 50), np.full(50, 0.5)])
    with pytest.warns(DegenerateFitWarning, match="column 1"):
        model = Mixture(getattr(emissions, name)()).fit(X)
    assert np.isfinite(model.score(X))


@pytest.mark.parametrize("family", [emissions.Gaussian(), emissions.VonMises(), "poisson"], ids=str)
def test_families_that_extra_zeros_do_not_suit(family):
    with pytest.raises(ValueError, match="ZeroInflated takes a family of counts"):
        Mixture(ZeroInflated(family)).fit(np.ones((5, 1)))


def test_a_users_family_with_extra_zeros_has_the_closed_form():
    x = np.random.default_rng(0).wald(2, 5, 300)
    model = Mixture(ZeroInflated(InverseGaussian())).fit(np.append(x, np.zeros(100))[:, None])
    shape = 1 / np.mean(1 / x - 1 / x.mean())
    found = model.emission_.arrays()
    assert_allclose([found["means"], found["shapes"]], [[[x.mean()]], [[shape]]])
    expected = np.log(0.75) + stats.invgauss.logpdf(x, x.mean() / shape, scale=shape)
    assert_allclose(model.score_samples(x[:, None]), expected)


def with_base(formula):
    """A family whose log-density is the formula."""

    class Custom(emissions.ExponentialFamily):
        parameters = {"zeros": emissions.REAL}
        log_base = staticmethod(formula)

        def features(self, x):
            return [x]

        def natural_parameters(self):
            return [self.zeros]

        def log_partition(self):
            return self.zeros

    return Custom(zeros=np.zeros((1, 1)))


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (2 - x) / (1 + x) ** 3 - 3 / x + x**-2 * -x,
        lambda x: x**0.3 + 2**-x + np.sqrt(x) + np.square(x) + np.reciprocal(x),
        lambda x: np.exp(-x) + np.log(x),
        lambda x: np.log1p(x * 1e-12) * 1e12,
        lambda x: np.sin(x) + 2 * np.cos(3 * x),
        lambda x: special.gammaln(x) + special.xlogy(x > 1, np.maximum(x - 1, 0)),
        lambda x: np.where(x <= 2, abs(1 - x), np.minimum(x, 9)) + (x >= 1) + (x != 1) * (x < 5),
    ],
    ids=range(7),
)
def test_a_compiled_formula_agrees_with_numpy(formula):
    X = np.append(np.geomspace(1e-3, 1e3, 200), [1, 2, 5])[:, None]
    assert_allclose(with_base(formula).log_prob(X), formula(X), rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize(
    ("formula", "message"),
    [(np.tanh, "cannot use tanh"), (np.sum, "cannot use sum"), (lambda x: x or 1, "np.where")],
)
def test_a_formula_that_cannot_be_compiled(formula, message):
    with pytest.raises(TypeError, match=message):
        with_base(formula).log_prob(np.ones((1, 1)))
