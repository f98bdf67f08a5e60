"""The compiled recursions against the NumPy reference. CI runs this under every FASTEM_ISA."""

import copy

import numpy as np
import pytest
import reference_hmm as reference
import scipy.sparse
from hmm.builders import (
    COVARIANCE_TYPES,
    draw,
    gaussian_hmm,
    left_to_right,
    random_chain,
    random_hmm,
    scores_of,
    steps,
    sticky,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastem.exceptions import ImpossibleDataError
from fastem.hmm import forward_backward, viterbi
from fastem.inference import cuts, passes

TOLERANCE = {"float32": 2e-4, "float64": 1e-9}
RAGGED = [1, 2, 3, 4, 5, 7, 16, 17, 33, 1, 64, 9, 9, 9, 31, 6, 13, 2, 65]
LONG = 12_001

both_precisions = pytest.mark.parametrize("dtype", TOLERANCE)


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else np.asarray(matrix, float)


def scores_along(path, scores, lengths, *chain):
    pairs = zip(reference.split(path, lengths), reference.split(scores, lengths), strict=True)
    return [reference.path_scores(*pair, *chain) for pair in pairs]


def check_model(model, X, lengths, weights=None, labels=None):
    """Compare every kind of pass with the reference, in both precisions."""
    X, K = X.astype(np.float32), model.n_components
    end = None if model.end_states is None else np.isin(range(K), model.end_states)
    chain = model.startprob_, dense(model.transmat_), end
    scores = reference.restricted(scores_of(model, X), labels)
    answer = reference.solve(scores, lengths, *chain)
    for dtype in TOLERANCE:
        check_passes(model, X.astype(dtype), lengths, weights, labels, scores, chain, answer)


def check_passes(model, X, lengths, weights, labels, scores, chain, answer):
    tolerance = TOLERANCE[X.dtype.name]

    def check(found, expected):
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=X.dtype.name)

    check(model.score_sequences(X, lengths, labels=labels), answer.log_likelihoods)
    check(model.predict_proba(X, lengths, labels=labels), answer.posteriors)
    check(model.filter(X, lengths, labels=labels), answer.filtered)
    if not scipy.sparse.issparse(model.transmat_):
        check(model.expected_transitions(X, lengths, labels=labels, per_step=True), answer.steps)

    best, path = model.decode(X, lengths, labels=labels)
    check(best, answer.best_scores.sum())
    # Rounding may choose another path that is as good.
    shortfall = answer.best_scores - scores_along(path, scores, lengths, *chain)
    assert (shortfall <= tolerance * (1 + 1e-3 * abs(answer.best_scores))).all()
    drawn = model.sample_paths(X, lengths, labels=labels, random_state=0)[0]
    assert np.isfinite(scores_along(drawn, scores, lengths, *chain)).all()

    on_best_paths = copy.copy(model).set_params(training="viterbi")
    statistics = on_best_paths.accumulate(X, lengths, labels=labels)
    is_move = ~np.isin(np.arange(1, len(X)), np.cumsum(lengths))
    taken = np.zeros(chain[1].shape)
    np.add.at(taken, (path[:-1][is_move], path[1:][is_move]), 1)
    check(dense(statistics.transitions), taken)

    posteriors, starts, moves, ends = reference.chain_counts(answer, lengths, weights)
    total = np.sum(answer.log_likelihoods * (1 if weights is None else weights))
    check(model.score(X, lengths, sample_weight=weights, labels=labels), total)
    statistics = model.accumulate(X, lengths, sample_weight=weights, labels=labels)
    check(statistics.log_likelihood, total)
    check(statistics.counts, posteriors.sum(axis=0))
    check(statistics.starts, starts)
    check(statistics.ends, ends)
    check(dense(statistics.transitions), moves)
    if not np.isnan(X).any():
        moments = statistics.emission
        deviations = X[:, None] - moments.centres
        second = np.einsum("tk,tki,tkj->kij", posteriors, deviations, deviations)
        second = second if moments.second.ndim == 3 else np.einsum("kii->ki", second)
        first = np.einsum("tk,tki->ki", posteriors, deviations)
        for found, expected in ((moments.first, first), (moments.second, second)):
            check((found.T / (1 + moments.counts)), (expected.T / (1 + moments.counts)))


def test_the_two_references_agree():
    rng = np.random.default_rng(0)
    problem = 30 * rng.normal(size=(9, 3)), [6, 1, 2], [0.5, 0.5, 0], left_to_right(3, 0.4)
    listed = reference.solve(*problem, [0, 0.3, 1], reference.by_enumeration)
    for recursed, expected in zip(reference.solve(*problem, [0, 0.3, 1]), listed, strict=True):
        assert_allclose(recursed, expected, atol=1e-12)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize(("K", "D"), [(1, 1), (2, 3), (4, 1), (5, 7), (9, 2), (19, 17)])
def test_ragged_sequences(K, D, covariance_type):
    rng = np.random.default_rng(K)
    model = random_hmm(rng, K, D, covariance_type, spread=D**-0.5)
    X = draw(model, RAGGED, rng)[0]
    check_model(model, X, RAGGED, weights=rng.integers(0, 4, len(RAGGED)) / 2)


def awkward_chain(name):
    even, first = np.full(4, 0.25), np.eye(4)[0]
    return {
        "ergodic": (even, sticky(4, 0.7)),
        "left-to-right": (first, left_to_right(4, 0.5)),
        "cycle": (even, np.roll(np.eye(4), 1, axis=1)),
        "disconnected": (even, np.kron(np.eye(2), sticky(2, 0.8))),
        "tiny in float32": (first + 1e-42, np.eye(4) + 1e-42),
        "tiny": (first + 1e-60, np.eye(4) + 1e-60),
        "tiny in float64": (first + 1e-305, np.eye(4) + 1e-305),
    }[name]


@pytest.mark.parametrize("gap", [1, 12, 40])
@pytest.mark.parametrize(
    "name",
    [
        "ergodic",
        "left-to-right",
        "cycle",
        "disconnected",
        "tiny in float32",
        "tiny",
        "tiny in float64",
    ],
)
def test_paths_that_underflow_and_matter_later(name, gap):
    rng = np.random.default_rng(0)
    model = gaussian_hmm(*awkward_chain(name), gap * np.arange(4))
    n = sum(RAGGED)
    X = gap * np.repeat(rng.integers(4, size=n), 3)[:n] + rng.normal(size=n)  # ignores the chain
    check_model(model, X[:, None], RAGGED)


@pytest.mark.parametrize("K", [3, 37, 90])
def test_sparse_arcs(K):
    rng = np.random.default_rng(K)
    ring = sum(np.roll(np.diag(0.1 + rng.random(K)), shift, axis=1) for shift in (0, 1, 7))
    transmat = scipy.sparse.csr_array(reference.normalized(ring))
    model = gaussian_hmm(np.full(K, 1 / K), transmat, rng.normal(size=(K, 2)))
    check_model(model, draw(model, RAGGED, rng)[0], RAGGED)


def long_case(name, rng):
    """A model, and a long sequence for it."""
    start, transmat, gap = {
        "forgets quickly": (*random_chain(rng, 4), 1.5),
        "forgets slowly": (np.full(4, 0.25), sticky(4, 0.9995), 0.05),
        "left-to-right": (np.eye(4)[0], left_to_right(4, 4 / LONG), 0.3),
        "far apart": (np.eye(4)[0], left_to_right(4, 4 / LONG), 20),
        "disconnected": (*awkward_chain("disconnected"), 0.01),
        "cycle": (*awkward_chain("cycle"), 0.01),
    }[name]
    model = gaussian_hmm(start, transmat, gap * np.arange(4))
    X, states = model.sample(LONG, rng)
    return model, X, states


long_cases = pytest.mark.parametrize(
    "name",
    ["forgets quickly", "forgets slowly", "left-to-right", "far apart", "disconnected", "cycle"],
)


@pytest.fixture
def is_cut(monkeypatch):
    """Fails the test if no sequence was long enough to be cut."""
    calls, construct = [], cuts.Cuts.__init__
    monkeypatch.setattr(cuts.Cuts, "__init__", lambda *a, **k: calls.append(construct(*a, **k)))
    yield
    assert calls


@long_cases
def test_one_long_sequence(name, is_cut):
    model, X, _ = long_case(name, np.random.default_rng(0))
    check_model(model, X, [LONG])


@both_precisions
@pytest.mark.parametrize(("K", "length"), [(2, 600), (3, 2500), (7, 900), (12, 700), (13, 3000)])
@pytest.mark.parametrize("stay", [0.5, 0.9999])
def test_a_sequence_just_long_enough_to_cut(K, length, stay, dtype, is_cut):
    rng = np.random.default_rng(K)
    model = gaussian_hmm(np.full(K, 1 / K), sticky(K, stay), 0.1 * np.arange(K))
    check_model(model, draw(model, [length], rng)[0].astype(dtype), [length])


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_states_count_across_cuts_in_float32(seed, is_cut):
    model = gaussian_hmm(np.full(13, 1 / 13), sticky(13, 0.9999), 0.1 * np.arange(13))
    X = np.random.default_rng(seed).normal(0.3 * seed, size=(3000, 1))
    single, double = (model.accumulate(X.astype(dtype)).counts for dtype in TOLERANCE)
    assert_allclose(single, double, rtol=2e-4, atol=2e-4)


@both_precisions
def test_states_that_underflow_at_a_cut_cost_no_second_pass(dtype, is_cut, monkeypatch):
    monkeypatch.setattr(cuts.Cuts, "_propagate", lambda *_: pytest.fail("A guess was refused."))
    model = gaussian_hmm(np.full(4, 0.25), sticky(4, 0.8), 30 * np.arange(4))
    X, states = model.sample(1500, np.random.default_rng(0))
    assert_allclose(model.accumulate(X.astype(dtype)).counts, np.bincount(states), rtol=1e-4)


@long_cases
def test_long_and_short_sequences_with_weights_labels_gaps_and_end_states(name, is_cut):
    rng = np.random.default_rng(1)
    model, long, states = long_case(name, rng)
    short = draw(model, [40, 9, 300], rng)[0]
    X = np.vstack([short[:40], long, short[40:]])
    X[rng.random(len(X)) < 0.1] = X[3000:4000] = np.nan
    labels = np.full(len(X), -1)
    known = rng.integers(LONG, size=5)
    labels[40 + known] = states[known]
    model.end_states = [states[-1], 3]
    check_model(model, X, [40, LONG, 9, 300], np.array([2, 0.3, 0, 1]), labels)


@pytest.fixture
def short_segments(monkeypatch, is_cut):
    """Cuts sequences that are short enough for the reference to check many of them."""
    monkeypatch.setattr(passes, "segment_limits", lambda *_: (40, 33))


@pytest.mark.parametrize("seed", range(60))
def test_any_chain_across_cuts(seed, short_segments):
    rng = np.random.default_rng(seed)
    K, lengths = rng.choice([1, 2, 3, 5, 12, 13]), rng.permutation([1, 9, 41, 130, 200])
    weights = np.exp(-rng.choice([0, 1, 30]) * rng.random((K + 1, K)))
    weights *= rng.random(weights.shape) >= rng.choice([0, 0.7])
    weights[1:] += rng.choice([0, 30, 1e4]) * np.eye(K)
    weights[np.arange(K + 1), rng.integers(K, size=K + 1)] += ~weights.any(axis=1)
    means = rng.choice([0, 0.05, 1, 12]) * rng.integers(K, size=K)  # equal ones make ties
    weights = reference.normalized(weights)
    model = gaussian_hmm(weights[0], weights[1:], means)
    X, states = draw(model, lengths, rng)
    X = rng.permutation(X) if seed % 2 else X
    labels = np.where(rng.random(len(X)) < rng.choice([0, 0.02]), states, -1)
    model.end_states = states[lengths.cumsum() - 1] if seed % 3 else None
    check_model(model, X, lengths, rng.permutation([0, 0.001, 1, 1, 3]), labels)


@both_precisions
@pytest.mark.parametrize("infer", [forward_backward, viterbi])
@pytest.mark.parametrize("transmat", [sticky(3, 0.999), left_to_right(3, 0.01), sticky(13, 0.9)])
@pytest.mark.parametrize("frame", [0, 32, 33, 50, 98])
def test_an_impossible_frame_beside_a_cut(frame, transmat, infer, dtype, short_segments):
    K = len(transmat)
    scores = np.random.default_rng(0).normal(size=(70 + 99 + 5, K)).astype(dtype)
    scores[70 + frame] = -np.inf
    with pytest.raises(ImpossibleDataError, match=rf"sequence 1, frame {frame}\."):
        infer(scores, np.full(K, 1 / K), transmat, [70, 99, 5])


def test_an_online_filter_across_cuts(short_segments):
    rng = np.random.default_rng(0)
    model = random_hmm(rng)
    X, online = model.sample(300, rng)[0], model.online_filter()
    answer = reference.solve(scores_of(model, X), [300], model.startprob_, model.transmat_)
    filtered = np.vstack([online.update(part) for part in np.split(X, [130, 133])])
    assert_allclose(filtered, answer.filtered, atol=1e-12)
    assert_allclose(online.log_likelihood, answer.log_likelihoods[0])


def test_the_end_of_a_long_sequence_can_overturn_its_beginning(is_cut):
    model = gaussian_hmm([1, 0], left_to_right(2, 0.5), [0, 3])
    X = np.repeat([0, 3, 0], [1000, 4000, 7000]) + np.random.default_rng(0).normal(size=12_000)
    check_model(model, X[:, None], [len(X)])
    assert not model.predict(X).any()


@both_precisions
@pytest.mark.parametrize("lengths", [RAGGED * 40, [30_000, 5, 700]], ids=["many", "long"])
@pytest.mark.parametrize("transmat", [sticky(5, 0.9), left_to_right(5, 0.01)], ids=["full", "gaps"])
def test_the_same_bits_for_any_number_of_threads(transmat, lengths, dtype):
    def results(n_threads):
        rng = np.random.default_rng(0)
        model = gaussian_hmm(np.full(5, 0.2), transmat, rng.normal(size=(5, 3)), **steps(2))
        X = draw(model, lengths, rng)[0].astype(dtype)
        model.set_params(n_threads=n_threads).fit(X, lengths)
        return [
            *(model.history_, model.startprob_, model.transmat_, model.means_, model.covars_),
            *model.score_samples(X, lengths),
            *model.decode(X, lengths),
            model.filter(X, lengths),
            model.sample_paths(X, lengths, random_state=0),
        ]

    for one, two, three in zip(results(1), results(2), results(3), strict=True):
        assert_array_equal(two, one)
        assert_array_equal(three, one)


@both_precisions
@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    K=st.integers(1, 11),
    lengths=st.lists(st.integers(1, 21), min_size=1, max_size=35),
    sharpness=st.sampled_from([0.1, 3, 100]),
    unevenness=st.sampled_from([1, 30, 200]),
    zeros=st.sampled_from([0, 0.5, 0.9]),
)
def test_any_chain_and_scores(seed, K, lengths, sharpness, unevenness, zeros, dtype):
    rng, tolerance = np.random.default_rng(seed), TOLERANCE[dtype]
    weights = np.exp(-unevenness * rng.random((K + 2, K))) * (rng.random((K + 2, K)) >= zeros)
    scores = (sharpness * rng.normal(size=(sum(lengths), K))).astype(dtype)
    scores[:, 1:][rng.random((len(scores), K - 1)) < zeros / 3] = -np.inf
    weights[:, 0] += np.exp(-unevenness)  # staying in state 0 is always possible
    start, end, *transmat = reference.normalized(weights)
    answer = reference.solve(scores.astype(float), lengths, start, transmat, end)

    smoothed = forward_backward(scores, start, transmat, lengths, endprob=end)
    best = viterbi(scores, start, transmat, lengths, endprob=end)
    for found, expected in (
        (smoothed.log_likelihoods, answer.log_likelihoods),
        (smoothed.posteriors, answer.posteriors),
        (smoothed.transitions, answer.steps.sum(axis=0)),
        (best.log_likelihoods, answer.best_scores),
        (scores_along(best.path, scores, lengths, start, transmat, end), answer.best_scores),
    ):
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
