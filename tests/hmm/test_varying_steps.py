"""forward_backward and viterbi with a transition matrix for each step."""

import numpy as np
import pytest
import reference_hmm as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastem.exceptions import ImpossibleDataError
from fastem.hmm import forward_backward, viterbi


def problem(seed, n, K, zeros=0.0, stay=0.0, contrast=2.0):
    rng = np.random.default_rng(seed)
    moves = rng.random((n, K, K)) * (rng.random((n, K, K)) >= zeros) + (0.01 + stay) * np.eye(K)
    moves /= moves.sum(axis=2, keepdims=True)
    return rng.normal(0, contrast, (n, K)), rng.dirichlet(np.ones(K)), moves


def assert_right(scores, start, moves, lengths, end=None, method=reference.by_recursion):
    expected = reference.solve(scores, lengths, start, moves, end, method)
    found = forward_backward(scores, start, moves, lengths, endprob=end)
    assert_allclose(found.log_likelihoods, expected.log_likelihoods, rtol=1e-11, atol=1e-11)
    assert_allclose(found.posteriors, expected.posteriors, atol=1e-9)
    assert_allclose(found.transitions, expected.steps, atol=1e-9)
    _, path, best = viterbi(scores, start, moves, lengths, endprob=end)
    assert_array_equal(path, expected.path)
    assert_allclose(best, expected.best_scores, rtol=1e-11, atol=1e-11)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(0, 999),
    st.lists(st.integers(1, 6), min_size=1, max_size=10),
    st.integers(1, 3),
    st.sampled_from([0, 0.5]),
    st.booleans(),
)
def test_against_enumeration(seed, lengths, K, zeros, has_end):
    end = np.linspace(0.2, 1, K) if has_end else None
    assert_right(*problem(seed, sum(lengths), K, zeros), lengths, end, reference.by_enumeration)


@pytest.mark.parametrize(
    "kind",
    [{}, {"zeros": 0.6}, {"stay": 1e4, "contrast": 0.01}, {"contrast": 500, "zeros": 0.6}],
    ids=["plain", "zeros", "long memory", "underflow"],
)
@pytest.mark.parametrize("K", [2, 11])
def test_sequences_long_enough_to_be_cut(kind, K):
    assert_right(*problem(0, 3001, K, **kind), [2700, 1, 300])


def test_equal_matrices_are_one_matrix():
    scores, start, moves = problem(1, 50, 3)
    one = forward_backward(scores, start, moves[0], [20, 30])
    each = forward_backward(scores, start, np.broadcast_to(moves[0], moves.shape), [20, 30])
    assert_allclose(each.posteriors, one.posteriors, atol=1e-13)
    assert_allclose(each.transitions.sum(axis=0), one.transitions, atol=1e-12)


def test_the_matrices_of_first_frames_are_not_read_and_may_be_left_out():
    scores, start, moves = problem(2, 9, 2)
    expected = forward_backward(scores, start, moves, [4, 5])
    moves[[0, 4]] = np.nan
    assert forward_backward(scores, start, moves, [4, 5])[0] == expected[0]
    found = forward_backward([scores[:4], scores[4:]], start, [moves[1:4], moves[5:]])
    assert_array_equal(found.transitions, np.delete(expected.transitions, [0, 4], axis=0))


def test_bad_matrices():
    scores, start, moves = problem(3, 9, 2)
    with pytest.raises(ValueError, match=r"\(9, 2, 2\).*\(8, 2, 2\).*it has \(5, 2, 2\)"):
        viterbi(scores, start, moves[:5])
    for value, message in [
        (np.nan, r"transmat\[3, 1, 0\]"),
        (-0.5, r"transmat\[3, 1, 0\]"),
        (2, r"transmat\[3, 1\] must sum"),
    ]:
        moves[3, 1, 0] = value
        with pytest.raises(ValueError, match=message):
            viterbi(scores, start, moves)
    moves[3] = 0
    with pytest.raises(ImpossibleDataError, match="frame 3"):
        forward_backward(scores, start, moves)
