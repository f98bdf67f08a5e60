"""The variational HMMs, against exact evidence, enumeration, hmmlearn and simulation."""

import copy
import itertools

import hmmlearn.vhmm
import numpy as np
import pytest
import reference
from cases import CASES
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from synthetic import state
from threadpoolctl import threadpool_limits

import fastem
from fastem import VariationalCategoricalHMM, VariationalGaussianHMM
from fastem.bayes import Dirichlet, NormalInverseWishart

FRAMES, SYMBOLS = (CASES[name].data(600) for name in ("GaussianHMM-full", "CategoricalHMM"))
LENGTHS = [50] * 12
FAMILIES = {
    "gaussian": (VariationalGaussianHMM, FRAMES),
    "symbols": (VariationalCategoricalHMM, SYMBOLS),
}
every_family = pytest.mark.parametrize(("family", "X"), FAMILIES.values(), ids=FAMILIES)


def emission_prior(model):
    if isinstance(model, VariationalCategoricalHMM):
        return Dirichlet(model.emissionprob_prior_[0])
    stems = ("means", "beta", "dof", "scale")
    return NormalInverseWishart(*(getattr(model, f"{stem}_prior_")[0] for stem in stems))


def log_joint(model, X, lengths, path):
    """log p(X, path), with every parameter integrated out."""
    firsts = np.cumsum(lengths) - lengths
    follows = ~np.isin(np.arange(1, len(X)), firsts)
    total = Dirichlet(model.startprob_prior_).log_evidence(path[firsts])
    for k in np.unique(path):
        total += emission_prior(model).log_evidence(X[path == k])
        if len(successors := path[1:][follows & (path[:-1] == k)]):
            total += Dirichlet(model.transmat_prior_[k]).log_evidence(successors)
    return total


@every_family
def test_with_one_state_the_bound_is_the_evidence(family, X):
    model = family().fit(X, LENGTHS)
    assert model.history_[-1] == pytest.approx(emission_prior(model).log_evidence(X), rel=1e-12)


@every_family
def test_the_bound_lies_below_the_sum_over_all_paths(family, X):
    X, lengths = X[::90], [4, 3]
    model = family(2, random_state=0).fit(X, lengths)
    paths = np.array(list(itertools.product(range(2), repeat=7)))
    evidence = special.logsumexp([log_joint(model, X, lengths, path) for path in paths])
    assert evidence - 4 < model.elbo(X, lengths) < evidence


@every_family
@pytest.mark.parametrize("topology", ["ergodic", "left-to-right"])
def test_with_a_known_path_the_bound_is_exact(family, X, topology):
    path = np.tile(np.repeat([0, 1, 2], [10, 25, 15]), 12)
    model = family(3, topology=topology, random_state=0).fit(X, LENGTHS, labels=path)
    assert model.history_[-1] == pytest.approx(log_joint(model, X, LENGTHS, path), rel=1e-11)
    assert (model.transmat_[2, 0] == model.startprob_[1] == 0) == (topology != "ergodic")


@pytest.mark.parametrize("params", ["stmc", "tm"])
@pytest.mark.parametrize(
    ("form", "D"), [("full", 2), ("tied", 2), ("diag", 1), ("spherical", 1), ("symbols", 1)]
)
@threadpool_limits.wrap(1)  # threads only slow its k-means on so few rows
def test_steps_and_bounds_match_hmmlearn(form, D, params):
    name, X, settings = "VariationalGaussianHMM", FRAMES[:, :D], {"covariance_type": form}
    if form == "symbols":
        name, X, settings = "VariationalCategoricalHMM", SYMBOLS.astype(int), {}
        params = params.replace("m", "e").replace("c", "")
    theirs = getattr(hmmlearn.vhmm, name)(4, n_iter=2, random_state=0, **settings).fit(X, LENGTHS)
    ours = getattr(fastem, name)(4, accelerate=False, **settings)
    for attribute in ours._parameter_names:
        setattr(ours, attribute, copy.deepcopy(getattr(theirs, attribute)))
    theirs.monitor_ = type(theirs.monitor_)(-np.inf, 8, False)
    for model in (ours, theirs):
        model.n_iter, model.tol, model.init_params, model.params = 8, -np.inf, "", params
        model.fit(X, LENGTHS)
    for attribute in ours._parameter_names:
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), 1e-7, 1e-10)
    left_out = 0 if form == "symbols" else X.size / 2 * np.log(2 * np.pi)
    assert_allclose(ours.history_ + left_out, theirs.monitor_.history, rtol=1e-9)
    assert ours.score(X, LENGTHS) == pytest.approx(theirs.score(X, LENGTHS), rel=1e-9)
    assert_array_equal(ours.predict(X, LENGTHS), theirs.predict(X, LENGTHS))


@pytest.mark.parametrize("form", reference.COVARIANCE_TYPES)
def test_with_the_means_held_the_bound_still_rises(form):
    model = VariationalGaussianHMM(3, form, params="stc", init_params="stc", n_iter=10, tol=0)
    model.means_posterior_ = means = np.array([[-3.0, 1], [1, 2], [3, 0]])
    history = model.set_params(random_state=0).fit(FRAMES, LENGTHS).history_
    assert np.diff(history).min() > -1e-9
    assert_array_equal(model.means_, means)


@pytest.mark.parametrize("form", reference.COVARIANCE_TYPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_surplus_gaussian_states_are_emptied(form, dtype):
    truth = CASES["GaussianHMM-diag"].true_model()
    truth.covars_ = np.full((3, 2), 0.8)
    X = truth.sample(1500, random_state=0)[0].astype(dtype)
    model = VariationalGaussianHMM(7, form, random_state=0).fit(X)
    assert model.converged_
    assert model.n_occupied_ == 3
    assert model.statistics_.counts[3:].sum() < 0.1


def test_two_cycles_and_a_coin_need_seven_states():
    rng = np.random.default_rng(0)
    cycles = [np.roll(order * 13, i) for order in ([0, 1, 2], [0, 2, 1]) for i in range(7)]
    X = np.concatenate([*cycles, rng.integers(2, size=7 * 39)])
    assert VariationalCategoricalHMM(12, random_state=0).fit(X, [39] * 21).n_occupied_ == 7


@every_family
def test_selection_by_evidence(family, X):
    chosen = fastem.select(
        family(random_state=0), X, LENGTHS, n_components=range(1, 5), criterion="evidence"
    )
    assert chosen.best_params_ == {"n_components": 3}


@every_family
def test_batches_give_the_evidence_of_the_whole(family, X):
    model = family()
    for batch in np.split(X, 4):
        model.partial_fit(batch)
    assert model.history_.sum() == pytest.approx(emission_prior(model).log_evidence(X), rel=1e-11)


def test_a_later_sequence_can_open_a_state():
    rng, model = np.random.default_rng(0), VariationalGaussianHMM(5, random_state=0)
    levels = [[0], [0], [0, 9], [9, 0]]
    batches = [np.repeat(level, 100) + rng.normal(size=100 * len(level)) for level in levels]
    assert [model.partial_fit(batch).n_occupied_ for batch in batches] == [1, 1, 2, 2]


def test_a_prior_for_each_state_numbers_the_states():
    means = CASES["GaussianHMM-full"].truth.means[[2, 0, 1]]
    model = VariationalGaussianHMM(3, means_prior=means, random_state=0).fit(FRAMES, LENGTHS)
    assert_allclose(model.means_, means, atol=0.3)


@every_family
def test_inference_is_that_of_the_point_estimates(family, X):
    model = family(3, random_state=0).fit(X[:100])
    steps = model.expected_transitions(X, LENGTHS, per_step=True)
    assert_allclose(model.expected_transitions(X, LENGTHS), steps.sum(axis=0), atol=1e-9)
    shares = model.get_stationary_distribution()
    assert_allclose(shares @ model.transmat_, shares)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("gaussian", {"startprob_prior": 0}, "startprob_prior"),
        ("gaussian", {"transmat_prior": np.ones((3, 3))}, "transmat_prior has shape"),
        ("gaussian", {"beta_prior": [1, 0]}, "beta_prior_? must be positive"),
        ("gaussian", {"dof_prior": 0.5}, "dof_prior must be greater than 1"),
        ("gaussian", {"scale_prior": -np.eye(2)}, "scale_prior.* positive definite"),
        ("symbols", {"emissionprob_prior": -1}, "emissionprob_prior"),
        ("symbols", {"emissionprob_prior": [1, 1]}, "symbols from 0 to 1"),
        ("symbols", {"n_features": 2}, "symbols from 0 to 1"),
    ],
)
def test_bad_settings(name, settings, message):
    family, X = FAMILIES[name]
    model = family(2, **settings)
    before = state(model)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    assert state(model) == before
