"""What a fit with covariates or groups finds, reports and refuses."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from covariates.models import (
    BY_ROW,
    BY_STEP,
    CASES,
    DEVIATIONS,
    EMISSION,
    LENGTH,
    MEANS,
    covariates,
    equilibrium,
    every_grouped,
    probabilities,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import fastem
from fastem import HMM, Batch, Logit, Mixture, Source, plot
from fastem.emissions import Bernoulli, Gaussian
from fastem.estimator.nesting import embedded
from fastem.exceptions import DegenerateFitWarning


def by_site(n=3000):
    """Two clusters far apart, whose shares are known at each of three sites."""
    rng = np.random.default_rng(0)
    site = rng.choice(["north", "east", "west"], n)
    is_second = rng.random(n) < pd.Series(site).map({"east": 0.2, "north": 0.5, "west": 0.9}).values
    Z = pd.DataFrame({"site": site, "age": rng.normal(40, 9, n), "is_second": is_second})
    return rng.normal(100 * is_second)[:, None], Z


def mixture(*covariates, **settings):
    return Mixture(Gaussian(), 2, weight_covariates=covariates, random_state=0, **settings)


@pytest.mark.parametrize("levels", [None, ["west", "unused", "north", "east"]])
def test_text_gets_the_share_of_each_level(levels):
    X, Z = by_site()
    Z = Z.assign(site=pd.Categorical(Z.site, levels)) if levels else Z
    model = mixture("site").fit(X, covariates=Z)
    logit, expected = model.weight_logit_, Z.groupby("site", observed=True).is_second.mean()
    assert logit.names == ["site[north]", "site[east]" if levels else "site[west]"]
    assert_allclose(logit.predict_proba({"site": list(expected.index)})[:, 1], expected, atol=1e-5)
    assert model.n_parameters_ == 4 + 3
    assert "site[north]" in str(model.summary())
    with pytest.raises(ValueError, match="'site' is 'south' in row 1, but the model knows only"):
        model.score(X[:2], covariates={"site": ["west", "south"]})


def test_batches_may_hold_different_levels():
    X, Z = by_site()
    batches = [Batch(X[own.index], covariates=own) for _, own in Z.groupby("site")][::-1]
    found, expected = mixture("site").fit(Source(batches)), mixture("site").fit(X, covariates=Z)
    assert_allclose(
        found.weight_logit_.coefficients, expected.weight_logit_.coefficients, atol=1e-3
    )


def test_with_labels_it_is_logistic_regression():
    from sklearn.linear_model import LogisticRegression

    X, Z = CASES["weights"].data(2000)
    labels = CASES["weights"].true_model().predict(X, covariates=Z)
    array = Z[["id", "heat", "dose"]].values
    model = Mixture(Gaussian(), 3, weight_covariates=[1, -1])
    logit = model.fit(X, covariates=array, labels=labels).weight_logit_
    has_alpha = "alpha" in LogisticRegression().get_params()  # scikit-learn 1.10 deprecates C
    unpenalised = {"alpha": 1e-12} if has_alpha else {"C": 1e12}
    peer = LogisticRegression(**unpenalised, tol=1e-10).fit(array[:, 1:], labels)
    assert_allclose(logit.coefficients, peer.coef_ - peer.coef_[0], atol=1e-4)
    assert_allclose(logit.intercepts, peer.intercept_ - peer.intercept_[0], atol=1e-4)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda Z: Z.is_second + Z.age / 1000, "'new' for component 1 has no maximum"),
        (lambda Z: Z.is_second & (Z.site == "east"), "'new' for component 1 has no maximum"),
        (lambda Z: 2 * Z.age, "do not determine the coefficient of 'age'.*'new'"),
        (lambda Z: 0 * Z.age, "do not determine the coefficient of 'new'"),
    ],
    ids=["complete", "partial", "collinear", "constant"],
)
def test_a_coefficient_without_an_estimate_is_named(column, message):
    X, Z = by_site(300)
    Z = Z.assign(new=column(Z))
    with pytest.warns(DegenerateFitWarning, match=message):
        model = mixture("age", "new").fit(X, covariates=Z)
    assert model.converged_
    assert np.isfinite(model.weight_logit_.coefficients).all()
    assert np.diff(model.history_).min(initial=0) > -1e-9


@pytest.mark.parametrize("topology", ["left-to-right", CASES["start and cycle"].transmat.allowed])
@pytest.mark.filterwarnings("ignore::fastem.exceptions.DegenerateFitWarning")
def test_forbidden_arcs_stay_forbidden(topology):
    X, Z = CASES["transitions"].data()
    model = HMM(Gaussian(), 3, transition_covariates="heat", topology=topology, random_state=0)
    model.fit(X, covariates=Z, groups=Z.id)
    allowed = np.eye(3) + np.eye(3, k=1) if isinstance(topology, str) else topology
    matrices = model.transition_logit_.predict_proba({"heat": [-1e3, 0, 1e3]})
    assert not matrices[:, allowed == 0].any()
    assert_array_equal(model.transmat_ > 0, allowed > 0)
    assert not model.expected_transitions(X, covariates=Z, groups=Z.id)[allowed == 0].any()


def test_frozen_logits_stay():
    case = CASES["start and cycle"]
    X, Z = case.data()
    before = case.poor_model()
    after = case.poor_model(5, frozen="transmat").fit(X, **case.keywords(Z))
    assert_array_equal(after.transition_logit_.coefficients, before.transition_logit_.coefficients)
    assert abs(after.start_logit_.coefficients - before.start_logit_.coefficients).max() > 1
    assert before.n_parameters_ - after.n_parameters_ == 3 * 3


def test_an_edited_logit_is_used():
    X, Z = CASES["weights"].data()
    model = CASES["weights"].true_model()
    model.score(X, covariates=Z)
    model.weight_logit_.coefficients[:] = 0
    plain = Mixture.from_parameters([0.2, 0.5, 0.3], EMISSION)
    assert model.score(X, covariates=Z) == pytest.approx(plain.score(X))


def test_components_that_only_groups_tell_apart():
    rng = np.random.default_rng(0)
    groups = np.arange(60).repeat(100)
    y = rng.random(len(groups)) < np.array([0.1, 0.5, 0.9])[groups % 3]
    model = Mixture(Bernoulli(), 3, random_state=0).fit(y, groups=groups)
    assert_array_equal(model.predict(y, groups=groups), groups % 3)
    assert_allclose(model.weights_, 1 / 3, atol=1e-3)


def test_components_that_only_covariates_tell_apart():
    rng = np.random.default_rng(0)
    age = rng.normal(size=3000)
    x = rng.normal(0.7 * (rng.random(3000) < expit(4 * age)))
    model = mixture(0).fit(x, covariates=age)
    assert_allclose(model.emission_.means.ravel(), [0, 0.7], atol=0.15)


@pytest.mark.parametrize("name", ["covariates", "groups"])
def test_a_division_across_the_obvious_one(name):
    rng = np.random.default_rng(0)
    age, groups = rng.normal(size=200).repeat(10), np.arange(200).repeat(10)
    is_second = rng.logistic(size=200).repeat(10) < 8 * age
    X = rng.normal(np.column_stack([4 * rng.integers(2, size=2000), 2.2 * is_second]))
    model = mixture(0) if name == "covariates" else Mixture(Gaussian(), 2, random_state=0)
    means = model.fit(X, **{name: age if name == "covariates" else groups}).emission_.means
    assert_allclose(np.ptp(means, axis=0), [0, 2.2], atol=0.3)


def test_a_mixture_draws_each_row_by_its_covariates():
    Z = pd.DataFrame({"heat": np.tile([-1.0, 2], 10_000), "dose": 1})
    components = CASES["weights"].true_model().sample(covariates=Z, random_state=0)[1]
    shares = np.eye(3)[components].reshape(-1, 2, 3).mean(axis=0)
    assert_allclose(shares, probabilities(BY_ROW, Z[:2]), atol=0.02)


@pytest.mark.parametrize("name", ["weights", "transitions"])
def test_select_chooses_among_covariates(name):
    case = CASES[name]
    X, Z = case.data(2000)
    setting = "weight_covariates" if name == "weights" else "transition_covariates"
    tried = [None, ["heat"], ["heat", "dose"], ["age", "heat", "dose"]]
    found = fastem.select(case.new(), X, **case.keywords(Z), **{setting: tried})
    assert found.best_params_ == {setting: ["heat", "dose"]}
    assert np.diff([row["log_likelihood"] for row in found.table_]).min() > 0


@pytest.mark.parametrize("name", ["weights", "groups", "start and cycle"])
@pytest.mark.filterwarnings("ignore::fastem.exceptions.DegenerateFitWarning")
def test_a_smaller_model_is_written_as_a_larger_one(name):
    case = CASES[name]
    (X, Z), free = case.data(), {} if case.transmat is None else {"topology": "ergodic"}
    named = [key for key, value in case.new().get_params().items() if "covariates" in key and value]
    large = case.new(1, **free).fit(X, **case.keywords(Z))
    for terms in (None, ["dose"]):
        small = case.new(3, n_components=2, **free, **dict.fromkeys(named, terms))
        keywords = case.keywords(Z) | ({} if terms else {"covariates": None})
        small.fit(X, **keywords)
        model = embedded(small._model(), large._model(), small.statistics_.counts)
        found = large._with_model(model).score(X, **case.keywords(Z))
        assert found == pytest.approx(small.score(X, **keywords))


def test_an_index_of_subjects_and_times_is_not_taken_for_one_sequence():
    X, Z = CASES["start"].data()
    frame = pd.DataFrame(X).set_index([Z.id.rename("subject"), Z.index % LENGTH])
    model = fastem.GaussianHMM(2, random_state=0)
    with pytest.raises(ValueError, match="groups='subject'"):
        model.fit(frame)
    model.fit(frame, groups="subject")
    assert model.score(frame, groups="subject") == model.score(X, [LENGTH] * 60)
    assert model.score(frame, [len(X)]) == model.score(X)
    assert model.score(frame.loc[[3]]) == model.score(X[30:40])


@every_grouped
def test_each_group_is_drawn_by_itself(case):
    Z = covariates([3] * 600, np.random.default_rng(0))
    _, starts, moves = case.chain(Z)
    order = np.arange(len(Z)).reshape(-1, 3).T.ravel()  # all the first rows, then the second
    X, states = case.true_model().sample(**case.keywords(Z.iloc[order]))
    assert abs(((X - MEANS[states]) / DEVIATIONS[states]).std() - 1) < 0.05
    first, second, _ = states.reshape(3, -1)
    for drawn, chances in (first, starts), (second, moves[1::3][np.arange(600), first]):
        errors = np.eye(3)[drawn] - chances
        spread = (chances**3 * (1 - chances)).sum(axis=0) ** 0.5
        assert (abs((errors * chances).sum(axis=0)) <= 4 * spread).all()


def test_other_forms_of_covariates():
    (X, Z), model = CASES["transitions"].data(), CASES["transitions"].true_model()
    expected = model.score(X, covariates=Z, groups=Z.id)
    assert model.score(X, covariates=Z.groupby("id"), groups=Z.id) == expected
    by_index = Logit(BY_STEP.intercepts, BY_STEP.coefficients, [1, 3])
    model = HMM.from_parameters(model.startprob_, by_index, EMISSION)
    stacks = X.reshape(-1, LENGTH, 2), Z.to_numpy().reshape(-1, LENGTH, 4)
    assert model.score(stacks[0], covariates=stacks[1]) == expected
    assert mixture().fit(X).score(X) == Mixture(Gaussian(), 2, random_state=0).fit(X).score(X)


def test_mistakes():
    X, Z = CASES["weights"].data()
    for model, keywords, message in [
        (mixture("heat"), {"groups": Z.id}, "must agree in 'heat'. But row 1 differs"),
        (mixture("age"), {"groups": Z.id[1:]}, "each of the 600 rows"),
        (mixture("age"), {"groups": Z.id.mask(Z.index == 5)}, "group of row 5 is missing"),
        (mixture("age"), {"groups": Z[["dose"]].assign(id=Z.id.mask(Z.index == 5))}, "row 5 is"),
        (mixture("age"), {"groups": "id"}, "no column or level of its index called 'id'"),
        (mixture("age"), {"groups": Z.id, "sample_weight": Z.index}, "agree in sample_weight"),
        (mixture("age"), {"groups": Z.id, "labels": Z.index % 2}, "No one component"),
        (mixture("age", "age"), {}, "named twice"),
        (Mixture(Gaussian(), 2, weight_covariates=Z), {}, "values themselves to fit"),
        (
            HMM(Gaussian(), 2, start_covariates="age", stationary=True),
            {},
            "start_covariates cannot be used",
        ),
        (HMM(Gaussian(), 2), {"groups": Z.id, "lengths": [600]}, "lengths must be left out"),
        (fastem.BayesianGaussianMixture(2), {"groups": Z.id}, "variational"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, covariates=Z, **keywords)
    with pytest.raises(ValueError, match="same index in different orders"):
        mixture("age").fit(pd.DataFrame(X), covariates=Z[::-1])
    with pytest.raises(ValueError, match="pass future_covariates"):
        CASES["transitions"].true_model().forecast(X, covariates=Z)
    with pytest.raises(TypeError, match="'covariate'"):
        mixture("age").fit(X, covariate=Z)
    with pytest.raises(ValueError, match=r"coefficients must have shape \(2, 1\)"):
        Logit([0, 1], [0, 1], ["age"])
    with pytest.warns(UserWarning, match="no effect"):
        Mixture(Gaussian(), 2).fit(X, covariates=Z)


def test_scikit_learn_routes_covariates():
    import sklearn
    from sklearn.model_selection import cross_val_score

    X, Z = by_site(300)
    with sklearn.config_context(enable_metadata_routing=True):
        model = mixture("site").set_fit_request(covariates=True).set_score_request(covariates=True)
        found = cross_val_score(model, X, cv=2, params={"covariates": Z})[0]
    assert found == model.fit(X[150:], covariates=Z[150:]).score(X[:150], covariates=Z[:150])


def test_the_picture():
    plt.switch_backend("agg")
    model = CASES["transitions"].true_model()
    lines = plot.probabilities(model, "heat").lines
    expected = probabilities(BY_STEP, pd.DataFrame({"heat": lines[0].get_xdata(), "dose": 0}))
    assert_allclose([line.get_ydata() for line in lines], expected[:, ~np.eye(3, dtype=bool)].T)
    lines = plot.probabilities(model, "heat", of="stationary").lines
    assert_allclose([line.get_ydata()[0] for line in lines], equilibrium(expected[0]))
    X, Z = by_site()
    ax = plot.probabilities(mixture("age", "site").fit(X, covariates=Z), "site", names="ab")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["east", "north", "west"]
    assert_allclose(ax.lines[1].get_ydata(), [0.2, 0.5, 0.9], atol=0.04)
    with pytest.raises(ValueError, match="do not depend on 'age'"):
        plot.probabilities(model, "age")
    plt.close("all")


def test_separation_by_a_narrow_gap_is_named():
    rng = np.random.default_rng(0)
    x = np.append([-1e-5, 1e-5], rng.normal(size=2000))
    with pytest.warns(DegenerateFitWarning, match="'x' for component 1 has no maximum"):
        mixture("x").fit(rng.normal(20 * (x > 0)), covariates={"x": x})


def test_the_search_counts_the_work_of_many_coefficients():
    rng = np.random.default_rng(0)
    X, sites = rng.normal(4 * rng.integers(3, size=(2000, 1))), np.arange(2000) % 100
    model = Mixture(n_components=3, weight_covariates=["site"], random_state=0)
    with warnings.catch_warnings(action="ignore", category=fastem.exceptions.DegenerateFitWarning):
        model.fit(X, covariates={"site": sites.astype(str)})  # a site may lack a component
    assert model.n_starts_ <= 2  # a pass costs as much as fifty plain ones
    assert_allclose(model.emission_.expected_values()[:, 0], [0, 4, 8], atol=0.2)
