"""Choosing among models."""

import numpy as np
import pytest
from cases import CASES
from numpy.testing import assert_allclose
from synthetic import blobs, state

from fastem import (
    GMMHMM,
    HMM,
    BayesianGaussianMixture,
    GaussianHMM,
    GaussianMixture,
    Mixture,
    PoissonHMM,
    emissions,
    select,
)
from fastem.estimator import candidates
from fastem.estimator.candidates import variant
from fastem.estimator.fit import fit
from fastem.estimator.nesting import embedded
from fastem.exceptions import DegenerateFitWarning, FitWarning, RangeWarning, concerning

R = np.random.default_rng
X = blobs([[0, 0], [7, 0], [0, 7]], 100)[0]


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl", "heldout"])
@pytest.mark.parametrize("name", ["GaussianMixture-full", "Mixture-Poisson", "GaussianHMM-diag"])
def test_the_best_row_of_the_table_wins(name, criterion):
    case = CASES[name]
    model, data = case.new(), case.arguments(case.data())
    with pytest.warns(RangeWarning, match="n_components=3, is the largest"):
        result = select(model, *data, n_components=[1, 3, 2], criterion=criterion, cv=3)
    assert state(model) == state(case.new())
    assert result.best_params_ == {"n_components": 3}
    assert [row["n_components"] for row in result.table_] == [1, 3, 2]
    best, row = result.best_estimator_, result.table_[1]
    assert row["log_likelihood"] == pytest.approx(best.accumulate(*data).log_likelihood)
    if criterion == "heldout":
        assert -0.2 < row[criterion] - row["log_likelihood"] / 600 < 0
    else:
        assert row[criterion] == pytest.approx(getattr(best, criterion)(*data))


@pytest.mark.parametrize("criterion", ["bic", "icl", "heldout"])
@pytest.mark.parametrize("model", [GaussianMixture, GaussianHMM])
def test_too_large_a_model_loses(model, criterion):
    rows = np.random.default_rng(0).permutation(X)
    result = select(model(random_state=0), rows, n_components=[3, 6], criterion=criterion, cv=3)
    assert result.best_estimator_.n_components == 3


@pytest.mark.parametrize("model", [GaussianMixture(), Mixture(emissions.Gaussian())], ids=repr)
def test_a_grid_over_size_and_form(model):
    grid = {"n_components": range(2, 5), "covariance_type": ["full", "spherical"]}
    result = select(model.set_params(random_state=0), X, **grid)
    assert result.best_params_ == {"n_components": 3, "covariance_type": "spherical"}
    assert len(repr(result).splitlines()) == 1 + 6 + 1


@pytest.mark.parametrize("reg_covar", [None, 1e-6])
def test_a_collapsed_fit_is_never_chosen(reg_covar):
    rows = np.random.default_rng(0).normal(size=(10, 6))
    model = GaussianMixture(reg_covar=reg_covar, random_state=0)
    with pytest.warns(FitWarning, match='55 parameters for 10 rows.*"diag"'):
        result = select(model, rows, n_components=[1, 2])
    assert result.best_params_ == {"n_components": 1}
    assert result.table_[1]["collapsed"]
    assert result.table_[1]["bic"] < result.table_[0]["bic"]
    with pytest.raises(ValueError, match=r'Every candidate collapsed.*"diag"'):
        select(model, rows, n_components=[2])


def chosen(model, rows, most=5, **options):
    """Return the sound estimator that wins among the sizes from 1."""
    model.random_state = 0
    best = select(model, rows, n_components=range(1, most + 1), **options).best_estimator_
    assert not best.collapsed_
    return best


# Repeated values.


@pytest.mark.parametrize("reg_covar", [None, 0, 1e-6])
def test_copies_of_a_row_that_stand_apart_are_a_component(reg_covar):
    best = chosen(GaussianMixture(reg_covar=reg_covar), np.vstack([X[:100], [[9, 9]] * 30]), 3)
    assert_allclose(best.weights_, [100 / 130, 30 / 130])
    assert np.linalg.eigvalsh(best.covariances_).min() > 0.5


@pytest.mark.parametrize("unit", [1e-6, 1e4])
@pytest.mark.parametrize("model", [GaussianMixture(), Mixture(emissions.StudentT())], ids=repr)
def test_a_cluster_of_exact_zeros(model, unit):
    amounts = unit * R(0).normal(np.repeat([0, 50, 400], 150), np.repeat([0, 5, 40], 150))
    assert chosen(model, amounts[:, None], 4).n_components == 3


def test_a_gamma_on_a_fixed_price():
    amounts = np.append(np.full(200, 4.99), R(0).gamma(30, 2, 400))[:, None]
    assert chosen(Mixture(emissions.Gamma()), amounts, 3).n_components == 2


def test_zeros_in_one_part_of_a_product():
    busy = np.repeat([0, 1, 0, 1], 100)
    rows = np.column_stack([busy * R(0).normal(30, 2, 400), R(1).poisson(3, 400)])
    mixed = emissions.Product([(emissions.Poisson(), 1), (emissions.Gaussian(), 0)])
    assert chosen(HMM(mixed), rows, 3).n_components == 2


def test_imputed_means_are_not_a_cluster():
    column = R(0).normal(size=(600, 1))
    column[:100] = column.mean()
    best = chosen(GaussianMixture(), column, 3)
    assert_allclose(best.covariances_, [[[column.var()]]])


@pytest.mark.parametrize("form", ["full", "diag", "tied"])
@pytest.mark.parametrize("share", [0.004, 0.1, 0.5])
def test_flags_neither_hide_clusters_nor_make_them(form, share):
    flags = R(0).permuted(np.tile(np.arange(300) < 300 * share, (2, 1)), axis=1).T
    best = chosen(GaussianMixture(covariance_type=form), np.column_stack([X, flags]))
    assert_allclose(best.weights_, np.full(3, 1 / 3), atol=0.01)


@pytest.mark.parametrize(
    "last", [np.arange(300) >= 100, (np.arange(300) >= 100) * R(1).normal(9, 1, 300)]
)
def test_repeated_values_under_the_evidence(last):
    best = chosen(BayesianGaussianMixture(), np.column_stack([X, last]), 4, criterion="evidence")
    assert best.n_components == 3


@pytest.mark.parametrize("deviation", [0.3, 0.45, 1, 40])
def test_a_rounded_gaussian_is_one_component_with_its_own_variance(deviation):
    rows = np.rint(R(0).normal(0.2, deviation, (400, 2)))
    assert_allclose(chosen(GaussianMixture(), rows, 3).covariances_, [np.cov(rows.T, bias=True)])


def test_many_rounded_rows_do_not_pay_for_a_component_on_each_value():
    levels, counts = np.unique(np.rint(R(0).normal(0, 1.1, 10**6)), return_counts=True)
    assert chosen(GaussianMixture(), levels[:, None], 8, sample_weight=counts).n_components == 1


@pytest.mark.parametrize("family", [emissions.Gaussian(), emissions.Gamma()], ids=repr)
def test_favourite_values_are_not_clusters(family):
    ages = R(0).normal(100, 5, (1500, 1))
    ages = np.where(R(1).random(ages.shape) < 0.3, 5 * np.rint(ages / 5), np.rint(ages))
    assert chosen(Mixture(family), ages, 4).n_components == 1


def test_clusters_as_narrow_as_the_step_are_kept_beside_a_wide_one():
    rows = np.rint(R(0).normal(np.repeat([0, 4, 100], 300), np.repeat([0.5, 0.5, 20], 300)))
    assert_allclose(chosen(GaussianMixture(), rows[:, None], 4).means_[:2, 0], [0, 4], atol=0.1)


def test_a_sentinel_does_not_rule_out_the_clusters():
    with pytest.warns(DegenerateFitWarning, match="far outlier"):
        best = chosen(GaussianMixture(), np.vstack([X, [[-9999, -9999]] * 2]))
    assert_allclose(np.sort(best.weights_) * 302, [2, 100, 100, 100], atol=1)


# Nested candidates.

FORMS = {"covariance_type": ["spherical", "diag", "full"]}
NESTED = {
    "mixture": (GaussianMixture(), FORMS),
    "tied": (GaussianMixture(), {"covariance_type": ["tied", "full"]}),
    "hmm": (GaussianHMM(), FORMS),
    "stationary": (GaussianHMM(stationary=True), {"covariance_type": ["diag", "full"]}),
    "ending": (GaussianHMM(end_probabilities=True), {"covariance_type": ["diag", "full"]}),
    "n_mix": (GMMHMM(), {"n_mix": [1, 2]}),
    "order": (HMM(emissions.Autoregressive()), {"order": [1, 3]}),
    "factors": (Mixture(emissions.FactorAnalyser()), {"n_factors": [1, 2]}),
    "student": (Mixture(emissions.StudentT()), FORMS),
}


@pytest.mark.parametrize("name", NESTED)
def test_a_small_model_is_written_exactly_as_a_larger_one(name):
    model, grid = NESTED[name]
    ((setting, values),) = grid.items()
    data = model._read_data(X, None).replace(least_memory=3)
    with concerning("", quiet=True):
        small, large = (
            fit(variant(model, {"n_components": K, setting: value, "random_state": 0}), data)
            for K, value in ((2, values[0]), (5, values[-1]))
        )
    level = embedded(small._model(), large._model(), small.statistics_.counts)
    expected = small._model().log_likelihood(small._bind(data)[1])
    assert level.log_likelihood(large._bind(data)[1]) == pytest.approx(expected, rel=1e-10)


@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")
@pytest.mark.parametrize("name", NESTED)
def test_no_candidate_ends_below_one_that_it_contains(name, monkeypatch):
    def poor_fit(estimator, data):
        """Leave the larger candidates with the parameters of other data."""
        shifted = data.replace(X=data.X + 3.0 * (estimator.n_components > 2))
        return fit(estimator, shifted)

    monkeypatch.setattr(candidates, "fit", poor_fit)
    model, grid = NESTED[name]
    model = variant(model, {"random_state": 0})
    table = select(model, X, n_components=[1, 2, 3, 4], **grid).table_
    scores = np.reshape([row["log_likelihood"] for row in table], (4, -1))
    is_sound = ~np.reshape([row["collapsed"] for row in table], (4, -1))
    for axis in 0, 1:
        assert not (np.diff(np.where(is_sound, scores, np.nan), axis=axis) < -1e-5).any()
    assert is_sound[2, 0] and scores[2, 0] > scores[1, 0] - 1e-5


# Warnings.


@pytest.mark.parametrize(("sizes", "end"), [(range(1, 3), "largest"), ([3, 4, 5], "smallest")])
def test_a_choice_at_the_edge_is_reported(sizes, end):
    with pytest.warns(RangeWarning, match=f"is the {end} value tried"):
        select(GaussianMixture(random_state=0), X, n_components=sizes)


@pytest.mark.parametrize("family", [emissions.Bernoulli(), emissions.Categorical()], ids=repr)
def test_latent_classes_with_more_parameters_than_cells(family):
    answers = R(0).random((500, 3)) < np.repeat([[0.15], [0.85]], 250, axis=0)
    Mixture(family, 2, random_state=0).fit(answers)  # 7 parameters, for 7 free cells
    with pytest.warns(DegenerateFitWarning, match="not identified.* 11 parameters.* only 7"):
        Mixture(family, 3, random_state=0).fit(answers)


def test_a_fit_with_too_few_rows_names_the_cure():
    with pytest.warns(DegenerateFitWarning, match='needs 7 rows.*"diag"'):
        GaussianMixture(2, random_state=0).fit(R(0).normal(size=(10, 6)))


def test_sizes_beyond_the_number_of_rows_are_passed_over():
    result = select(GaussianMixture(random_state=0), X[:5], n_components=[1, 6])
    assert result.best_params_ == {"n_components": 1}
    assert np.isnan(result.table_[1]["bic"])


def test_only_an_estimator_can_be_selected():
    with pytest.raises(ValueError, match="estimator must be one of fastem's"):
        select(GaussianMixture, X, n_components=[1])


def test_weights_are_repetitions():
    weights, model = np.arange(len(X)) % 3, GaussianMixture(3, random_state=0)
    weighted = select(model, X, sample_weight=weights).table_[0]
    assert weighted["bic"] == pytest.approx(select(model, X.repeat(weights, 0)).table_[0]["bic"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"criterion": "cv"}, "criterion"), ({"size": [1]}, "size"), ({"n_iter": []}, "one value")],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        select(PoissonHMM(), [1, 2, 3], **arguments)
