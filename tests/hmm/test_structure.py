"""Topologies, end states, stationary starts, frozen parts and parameters set by hand."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from hmm.builders import (
    draw,
    gaussian_hmm,
    left_to_right,
    random_hmm,
    steps,
    sticky,
    with_attributes,
)
from numpy.testing import assert_allclose, assert_array_equal
from reference_hmm import normalized

import fastem
from fastem.hmm import ConvergenceMonitor

PARAMETERS = {"s": "startprob_", "t": "transmat_", "m": "means_", "c": "covars_"}
RING = np.eye(4) + np.roll(np.eye(4), 1, axis=1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def words(rng):
    """Sequences that pass through levels 6, 0, 9 and 3, in that order."""
    levels = [np.repeat([6, 0, 9, 3], rng.integers(3, 12, 4)) for _ in range(60)]
    return [level + rng.normal(size=len(level)) for level in levels]


@pytest.mark.parametrize("training", ["baum-welch", "viterbi"])
@pytest.mark.parametrize("kind", [fastem.GaussianHMM, fastem.GMMHMM])
@pytest.mark.parametrize(
    "topology", ["left-to-right", np.triu(np.ones((4, 4)))], ids=["next", "any"]
)
def test_left_to_right(topology, kind, training, rng):
    model = kind(4, topology=topology, end_states=[-1], training=training).fit(words(rng))
    assert_allclose(model.means_.ravel(), [6, 0, 9, 3], atol=0.2)
    assert_array_equal(model.startprob_, [1, 0, 0, 0])
    assert not np.tril(model.transmat_, -1).any()
    assert_allclose(model.transmat_, left_to_right(4, 1 / 7), atol=0.03)
    assert model.predict(np.full(6, 6.0))[-1] == 3


@pytest.mark.parametrize(
    "form", [np.array, np.bool, scipy.sparse.csr_array, scipy.sparse.coo_matrix]
)
def test_a_mask_of_allowed_arcs(form, rng):
    truth = gaussian_hmm(np.full(4, 0.25), normalized(RING + 3 * np.eye(4)), [0, 8, 4, 12])
    X = truth.sample(2000, rng)[0]
    model = fastem.GaussianHMM(4, topology=form(RING), random_state=0).fit(X)
    assert scipy.sparse.issparse(model.transmat_) == scipy.sparse.issparse(form(RING))
    assert_array_equal(scipy.sparse.csr_array(model.transmat_).toarray() > 0, RING > 0)
    assert model.score(X) > truth.score(X)
    assert model.n_parameters_ == 3 + 4 + 8


def test_five_thousand_states_of_three_arcs(rng):
    K = 5000
    sources = np.repeat(np.arange(K), 3)
    targets = (sources + np.tile([0, 1, 2], K)) % K
    transmat = scipy.sparse.csr_array((np.tile([0.5, 0.3, 0.2], K), (sources, targets)))
    model = gaussian_hmm(np.full(K, 1 / K), transmat, 10 * np.arange(K), params="t", **steps(1))
    lengths = [50] * 16
    X, states = draw(model, lengths, rng)
    assert_array_equal(model.predict(X, lengths), states)
    assert_array_equal(model.predict_proba(X, lengths).argmax(axis=1), states)
    assert_allclose(model.get_stationary_distribution(), 1 / K)
    runs = states.reshape(16, 50)
    taken = scipy.sparse.csr_array(
        (np.ones(16 * 49), (runs[:, :-1].ravel(), runs[:, 1:].ravel())), (K, K)
    )
    assert abs(model.expected_transitions(X, lengths) - taken).max() < 1e-6

    with pytest.warns(fastem.exceptions.DegenerateFitWarning, match="Hardly any data"):
        model.fit(X, lengths)
    assert model.transmat_.nnz == 3 * K
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert model.score(X, lengths) > model.history_[0]


def test_end_probabilities_are_recovered(rng):
    truth = gaussian_hmm([0.8, 0.2], sticky(2, 0.7), [0, 5], end_probabilities=True)
    truth.endprob_ = [0.05, 0.3]
    sequences = [truth.sample(1000, rng)[0] for _ in range(1500)]
    going_on = (1 - np.c_[truth.endprob_]) * truth.transmat_
    expected_length = np.linalg.solve(np.eye(2) - going_on, np.ones(2)) @ truth.startprob_
    assert np.mean(list(map(len, sequences))) == pytest.approx(expected_length, rel=0.08)
    model = fastem.GaussianHMM(2, end_probabilities=True, random_state=0).fit(sequences)
    order = model.means_.ravel().argsort()
    assert_allclose(model.endprob_[order], truth.endprob_, atol=0.02)
    assert_allclose(model.transmat_, truth.transmat_, atol=0.03)
    assert model.n_parameters_ == 1 + 2 + 2 + 4


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("transmat", "start", "expected"),
    [
        ([[0.9, 0.1], [0.3, 0.7]], [1, 0], [0.75, 0.25]),
        ([[0.0, 1], [1, 0]], [1, 0], [0.5, 0.5]),
        ([[1 - 1e-12, 1e-12], [3e-12, 1 - 3e-12]], [0, 1], [0.75, 0.25]),
        (left_to_right(3, 0.1), [1, 0, 0], [0, 0, 1]),
        (np.eye(2), [0.2, 0.8], [0.2, 0.8]),
        ([[1, 0, 0], [0.1, 0.6, 0.3], [0, 0, 1]], [0, 1, 0], [0.25, 0, 0.75]),
    ],
)
def test_the_stationary_distribution(transmat, start, expected, form):
    model = gaussian_hmm(start, form(transmat), np.arange(len(start)))
    assert_allclose(model.get_stationary_distribution(), expected, atol=1e-10)


def test_a_stationary_fit_is_a_maximum(rng):
    """With short sequences the starts weigh as much as the transitions."""
    lengths = [2] * 200
    X = draw(gaussian_hmm([0.9, 0.1], sticky(2, 0.7), [0, 4]), lengths, rng)[0]
    model = fastem.GaussianHMM(2, stationary=True, random_state=0).fit(X, lengths)
    best, transmat = model.score(X, lengths), model.transmat_
    for _ in range(10):
        model.transmat_ = normalized(transmat * np.exp(0.01 * rng.normal(size=(2, 2))))
        assert model.score(X, lengths) < best


@pytest.mark.parametrize("params", ["", "s", "t", "m", "c", "stm", "tmc"])
def test_params_names_what_a_fit_changes(params, rng):
    X = random_hmm(rng, spread=3).sample(300, rng)[0]
    model = random_hmm(rng, params=params, n_iter=12, tol=0)
    before = {letter: np.copy(getattr(model, name)) for letter, name in PARAMETERS.items()}
    model.fit(X, [30] * 10)
    for letter, name in PARAMETERS.items():
        assert np.array_equal(getattr(model, name), before[letter]) == (letter not in params)


def test_end_probabilities_count_among_the_transitions(rng):
    model = random_hmm(rng, params="smc", end_probabilities=True, **steps(2))
    model.endprob_ = [0.1, 0.2, 0.3]
    assert_array_equal(model.fit(rng.normal(size=(50, 2))).endprob_, [0.1, 0.2, 0.3])


@pytest.mark.parametrize("kept", ["s", "t", "m", "c", "st", "mc", "stm"])
def test_init_params_names_what_a_fit_starts_afresh(kept, rng):
    truth = random_hmm(rng, spread=5)
    X = truth.sample(600, rng)[0]
    given = {PARAMETERS[letter]: getattr(truth, PARAMETERS[letter]) for letter in kept}
    init_params = "".join(sorted(set("stmc") - set(kept)))
    model = fastem.GaussianHMM(3, "full", init_params=init_params, n_iter=0, random_state=0)
    with_attributes(model, **given).fit(X)
    for name, value in given.items():
        assert_array_equal(getattr(model, name), value)
    assert model.set_params(init_params="", n_iter=500).fit(X).score(X) > truth.score(X)


@pytest.mark.parametrize("name", ["startprob", "transmat", "means", "covariances", "components"])
def test_one_state_can_be_frozen(name, rng):
    model = random_hmm(rng, spread=3, frozen={name: [1]})
    X = draw(model, [30] * 20, rng)[0]
    attributes = {"covariances": ["covars_"], "components": ["means_", "covars_"]}
    before = {attribute: np.copy(getattr(model, attribute)) for attribute in PARAMETERS.values()}
    model.fit(X, [30] * 20)
    for attribute, old in before.items():
        is_kept = [
            np.array_equal(a, b) for a, b in zip(getattr(model, attribute), old, strict=True)
        ]
        assert is_kept == [False, attribute in attributes.get(name, [f"{name}_"]), False]
    assert_allclose(model.startprob_.sum(), 1)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_an_edit_in_place_takes_effect(form, rng):
    model, X = gaussian_hmm([0.5, 0.5], form(sticky(2, 0.9)), [0, 3]), rng.normal(size=20)
    model.score(X)
    model.means_[1] = 1
    model.transmat_[0, 0], model.transmat_[0, 1] = 0.6, 0.4
    expected = gaussian_hmm([0.5, 0.5], [[0.6, 0.4], [0.1, 0.9]], [0, 1]).score(X)
    assert model.score(X) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("topology", "n_parameters"),
    [("ergodic", 3 + 12 + 8), (scipy.sparse.csr_array(RING), 3 + 4 + 8), ("left-to-right", 3 + 8)],
)
def test_criteria_count_the_topology_even_where_an_estimate_is_zero(topology, n_parameters, rng):
    labels = np.repeat(np.arange(4), 10)
    X = 3 * labels + rng.normal(size=40)
    fitted = fastem.GaussianHMM(4, topology=topology, random_state=0).fit(X, labels=labels)
    for model in (fitted, pickle.loads(pickle.dumps(fitted))):
        assert model.aic(X) == pytest.approx(2 * n_parameters - 2 * model.score(X))
        assert model.bic(X) == pytest.approx(np.log(40) * n_parameters - 2 * model.score(X))
        assert model.icl(X) == pytest.approx(np.log(40) * n_parameters - 2 * model.decode(X)[0])


def test_a_monitor_can_end_the_fit(rng):
    class Impatient(ConvergenceMonitor):
        @property
        def converged(self):
            return self.iter == 3

    model = random_hmm(rng)
    model.monitor_ = Impatient(model.tol, model.n_iter, model.verbose)
    model.fit(rng.normal(size=(200, 2)))
    assert list(model.monitor_.history) == list(model.history_)
    assert model.n_iter_ == 3


@pytest.mark.parametrize("criterion", ["aic", "bic", "icl"])
def test_a_criterion_counts_a_weighted_sequence_so_many_times(criterion):
    rng = np.random.default_rng(0)
    measure = getattr(random_hmm(rng), criterion)
    a, b = rng.normal(size=(7, 2)), rng.normal(size=(12, 2))
    assert measure([a, b], sample_weight=[3, 1]) == pytest.approx(measure([a, a, a, b]))
