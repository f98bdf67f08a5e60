"""Every kind of inference, against a list of all the paths."""

import pickle

import numpy as np
import pytest
import reference_hmm as reference
import scipy.sparse
from hmm.builders import random_hmm, scores_of, steps
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from fastem.hmm import forward_backward, viterbi

LENGTHS = [6, 1, 4, 2]
ZEROS = np.array([[0.6, 0.4, 0], [0, 0.5, 0.5], [0.3, 0, 0.7]])
CASES = [
    "plain",
    "zero transitions",
    "far apart",
    "end states",
    "end probabilities",
    "labels",
    "label groups",
    "missing values",
    "missing frames",
]


class Case:
    """A small model and data, with the enumerated answer."""

    def __init__(self, name, **settings):
        rng = np.random.default_rng(3)
        model = self.model = random_hmm(rng, spread=30 if name == "far apart" else 1, **settings)
        X = self.X = model.means_[np.arange(13) * 5 // 3 % 3] + rng.normal(size=(13, 2))
        self.labels, end, going_on = None, None, 1
        if name in ("zero transitions", "far apart"):
            model.startprob_, model.transmat_ = np.array([0.3, 0.7, 0]), ZEROS
        elif name == "end states":
            model.end_states, end = [0, -1], [1, 0, 1]
        elif name == "end probabilities":
            model.end_probabilities = True
            model.endprob_ = end = np.array([0.1, 0, 0.6])
            going_on = 1 - end[:, None]
        elif name.startswith("label"):
            self.labels = np.array([-1, 1, -1, -1, 0, -1, 1, 0, -1, -1, 1, -1, -1])
            model.label_groups = [1, 0, 1] if name == "label groups" else None
        elif name == "missing values":
            X[[0, 3, 9], 0] = X[[4, 6], 1] = np.nan
        elif name == "missing frames":
            X[[0, 2, 3, 6, 10]] = np.nan
        self.scores = reference.restricted(scores_of(model, X), self.labels, model.label_groups)
        self.chain = model.startprob_, model.transmat_ * going_on, end
        self.answer = reference.solve(self.scores, LENGTHS, *self.chain, reference.by_enumeration)

    def call(self, method, **options):
        return getattr(self.model, method)(self.X, LENGTHS, labels=self.labels, **options)


@pytest.fixture(params=CASES)
def case(request):
    return Case(request.param)


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=1e-10, atol=1e-11)


def test_scores(case):
    assert_close(case.call("score_sequences"), case.answer.log_likelihoods)
    assert_close(case.call("score"), case.answer.log_likelihoods.sum())


def test_smoothing(case):
    total, posteriors = case.call("score_samples")
    assert_close(total, case.answer.log_likelihoods.sum())
    assert_close(posteriors, case.answer.posteriors)


def test_filtering(case):
    assert_close(case.call("filter"), case.answer.filtered)


def test_expected_transitions(case):
    assert_close(case.call("expected_transitions", per_step=True), case.answer.steps)
    assert_close(case.call("expected_transitions"), case.answer.steps.sum(axis=0))


def test_expected_transitions_on_sparse_arcs():
    case = Case("zero transitions")
    case.model.transmat_ = scipy.sparse.csr_array(ZEROS)
    targets, sources = case.model.transmat_.T.tocsr().nonzero()
    expected = case.answer.steps
    assert_close(case.call("expected_transitions", per_step=True), expected[:, sources, targets])
    assert_close(case.call("expected_transitions").toarray(), expected.sum(axis=0))


def test_viterbi_decoding(case):
    best, path = case.call("decode")
    assert_close(best, case.answer.best_scores.sum())
    assert_array_equal(path, case.answer.path)


def test_posterior_decoding(case):
    case.model.algorithm = "map"
    joint, path = case.call("decode")
    assert_array_equal(path, case.answer.posteriors.argmax(axis=1))
    assert_array_equal(case.call("predict"), path)
    parts = zip(reference.split(path, LENGTHS), reference.split(case.scores, LENGTHS), strict=True)
    assert_close(joint, sum(reference.path_scores(*part, *case.chain) for part in parts))


def test_sampled_paths_come_as_often_as_they_should(case):
    n = 20_000
    drawn = case.call("sample_paths", n_paths=n, random_state=0)
    for paths, scores in zip(
        *(reference.split(a, LENGTHS) for a in (drawn.T, case.scores)), strict=True
    ):
        expected = n * softmax(reference.all_paths(scores, *case.chain)[1])
        found = np.bincount(np.ravel_multi_index(paths, [3] * len(paths)), minlength=len(expected))
        assert not found[expected == 0].any()
        assert (abs(found - expected) <= 4.5 * np.sqrt(expected) + 2).all()


@pytest.mark.parametrize("name", [name for name in CASES if "missing" not in name])
@pytest.mark.parametrize("training", ["baum-welch", "viterbi"])
def test_one_step_of_training(name, training):
    case = Case(name, training=training, params="stm", **steps(1))
    model, answer, total = case.model, case.answer, case.answer.log_likelihoods.sum()
    if training == "viterbi":
        visits, total = np.eye(3)[answer.path], answer.best_scores.sum()
        taken = np.roll(visits, 1, axis=0)[:, :, None] * visits[:, None]
        taken[np.cumsum(LENGTHS) - LENGTHS] = 0
        answer = answer._replace(posteriors=visits, steps=taken)
    posteriors, starts, moves, ends = reference.chain_counts(answer, LENGTHS)
    moves_or_old = np.where(moves.any(axis=1, keepdims=True), moves, model.transmat_)
    case.call("fit")
    assert_close(model.history_, [total])
    assert_close(model.startprob_, reference.normalized(starts))
    assert_close(model.transmat_, reference.normalized(moves_or_old))
    assert_close(model.means_, reference.gaussian_fit(case.X, posteriors)[1])
    if model.end_probabilities:
        assert_close(model.endprob_, ends / posteriors.sum(axis=0))


@pytest.mark.parametrize("name", ["missing values", "missing frames"])
def test_imputing(name):
    case = Case(name)
    model, expected = case.model, np.zeros(case.X.shape)
    for t, x in enumerate(case.X):
        seen = ~np.isnan(x)
        for share, mean, S in zip(
            case.answer.posteriors[t], model.means_, model.covars_, strict=True
        ):
            pull = S[:, seen] @ np.linalg.solve(S[seen][:, seen], (x - mean)[seen])
            expected[t] += share * (mean + pull)
    assert_close(model.impute(case.X, LENGTHS), expected)


def test_a_masked_array_is_missing_where_it_is_masked():
    case = Case("missing values")
    masked = np.ma.array(np.nan_to_num(case.X, nan=99), mask=np.isnan(case.X))
    assert_close(case.model.predict_proba(masked, LENGTHS), case.answer.posteriors)


@pytest.mark.parametrize("name", [name for name in CASES if "label" not in name])
@pytest.mark.parametrize("pieces", [[0, 1, 2, 3, 4, 5], [slice(2), 2, slice(3, 6)]])
def test_the_online_filter(name, pieces):
    case = Case(name)
    online = case.model.online_filter()
    case.model.means_ += 1  # the filter keeps the parameters that it began with
    for piece in pieces:
        assert_close(online.update(case.X[piece]), case.answer.filtered[piece])
        online = pickle.loads(pickle.dumps(online))
    assert online.n_frames == 6
    assert_close(online.probabilities, case.answer.filtered[5])
    so_far = reference.all_paths(case.scores[:6], *case.chain[:2])[1]
    assert_close(online.log_likelihood, logsumexp(so_far))


@pytest.mark.parametrize("name", [name for name in CASES if "label" not in name])
def test_forecasts(name):
    case = Case(name)
    model, expected = case.model, []
    for scores in reference.split(case.scores, LENGTHS):
        unseen = np.vstack([scores, np.zeros((2, 3))])
        expected.append(reference.by_enumeration(unseen, *case.chain[:2]).filtered[-2:])
    forecast = model.forecast(case.X, LENGTHS, n_steps=2)
    assert_close(forecast.states, expected)
    assert_close(forecast.observations, expected @ model.means_)
    assert_close(model.forecast(case.X[:6], n_steps=2).states, expected[0])
    assert model.forecast([case.X[6:7]], n_steps=2).states.shape == (1, 2, 3)

    online = model.online_filter()
    assert_close(online.forecast().states, [model.startprob_])
    online.update(case.X[:6])
    assert_close(online.forecast(2).states, expected[0])


@pytest.mark.parametrize("as_list", [False, True])
def test_the_public_functions(case, as_list):
    (start, transmat, end), answer = case.chain, case.answer
    scores, lengths = (
        (reference.split(case.scores, LENGTHS), None) if as_list else (case.scores, LENGTHS)
    )
    smoothed = forward_backward(scores, start, transmat, lengths, endprob=end)
    assert_close(smoothed.log_likelihood, answer.log_likelihoods.sum())
    assert_close(smoothed.log_likelihoods, answer.log_likelihoods)
    assert_close(smoothed.posteriors, answer.posteriors)
    assert_close(smoothed.transitions, answer.steps.sum(axis=0))
    best = viterbi(scores, start, scipy.sparse.coo_array(transmat), lengths, endprob=end)
    assert_close(best.log_likelihood, answer.best_scores.sum())
    assert_array_equal(best.path, answer.path)
