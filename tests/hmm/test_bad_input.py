"""A mistake raises a ValueError that names its cause and place, and changes nothing."""

import numpy as np
import pytest
import scipy.sparse
from hmm.builders import gaussian_hmm, left_to_right, snapshot, sticky, with_attributes

import fastem
from fastem.emissions import Autoregressive, LinearGaussian, MixtureOf
from fastem.hmm import forward_backward, viterbi

X = np.random.default_rng(0).normal(size=(10, 2))
EVEN = sticky(2, 0.5)


@pytest.fixture
def model():
    return gaussian_hmm([0.5, 0.5], sticky(2, 0.8), [[0, 0], [1, 1]])


def assert_refused(message, owner, method, *arguments, **options):
    before = snapshot(owner)
    with pytest.raises(ValueError, match=message):
        getattr(owner, method)(*arguments, **options)
    assert snapshot(owner) == before


@pytest.mark.parametrize("method", ["fit", "partial_fit", "score", "accumulate"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lengths": [4, 5]}, "lengths sum to 9, but X has 10 rows"),
        ({"lengths": [12, -2]}, r"lengths\[1\] is -2"),
        ({"lengths": [10, 0]}, r"lengths\[1\] is 0"),
        ({"lengths": [4.5, 5.5]}, r"lengths\[0\] is 4.5"),
        ({"lengths": [2**63 - 1, 2**63 - 1, 12]}, "lengths sum to"),
        ({"lengths": [[5, 5]]}, "lengths must have shape"),
        ({"X": [X, X], "lengths": [10, 10]}, "lengths must be left out"),
        ({"X": [X, X[:0]]}, "sequence 1: X has no rows"),
        ({"X": [X, X[:, :1]]}, "sequence 1: it has 1 columns"),
        ({"X": [X, np.where(X[3, 1] == X, np.inf, X)]}, "sequence 1, frame 3, column 1"),
        ({"lengths": [5, 5], "sample_weight": np.ones(10)}, r"sample_weight must have shape \(2,"),
        ({"lengths": [5, 5], "sample_weight": [1, -1]}, r"sample_weight\[1\] is -1"),
        ({"lengths": [5, 5], "sample_weight": [0, 0]}, "sample_weight is zero"),
        ({"labels": [0] * 9}, "labels must have shape"),
        ({"labels": [0] * 9 + [2]}, r"labels\[9\] is 2"),
    ],
)
def test_sequences(arguments, message, method, model):
    assert_refused(message, model, method, **{"X": X, **arguments})


@pytest.mark.parametrize("method", ["fit", "score"])
@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"startprob_": [0.5, 0.6]}, "startprob_ sums to 1.1"),
        ({"startprob_": [1.5, -0.5]}, r"startprob_\[1\] is -0.5"),
        ({"startprob_": [1]}, r"startprob_ must have shape \(2,\)"),
        ({"transmat_": [[0.5, 0.5], [0, 0]]}, r"transmat_\[1\] sums to 0"),
        ({"transmat_": [[0.5, 0.5], [2, -1]]}, r"transmat_\[1, 1\] is negative"),
        ({"transmat_": [[0.5, np.nan], [0, 1]]}, r"transmat_\[0, 1\] is nan"),
        (
            {"transmat_": scipy.sparse.csr_array([[0.5, 0.5], [np.nan, 1]])},
            r"transmat_\[1, 0\] is nan",
        ),
        ({"transmat_": scipy.sparse.eye_array(3)}, r"transmat_ must have shape \(2, 2\)"),
        ({"means_": np.zeros((3, 2))}, "means_ must have shape"),
        ({"covars_": [[1, 1], [1, 0]]}, r"covars_\[1, 1\] is 0"),
        (
            {"covariance_type": "full", "covars_": [np.eye(2), [[1, 2], [2, 1]]]},
            r"covars_\[1\] is not positive definite",
        ),
        ({"topology": "left-to-right"}, r"transmat_\[1, 0\] is not 0"),
        ({"topology": "circular"}, "topology must be one of"),
        ({"topology": [[1, 1], [0, 0]]}, "no transition out of state 1"),
        ({"end_states": [2]}, r"end_states\[0\] is 2"),
        ({"end_states": []}, "end_states"),
        ({"end_probabilities": True, "endprob_": [0.5, 1.5]}, r"endprob_\[1\] is 1.5"),
        ({"frozen": "weights"}, "frozen names 'weights'"),
        ({"frozen": {"means": [2]}}, r"frozen\['means'\]\[0\] is 2"),
        ({"label_groups": [0]}, "label_groups must have shape"),
        ({"training": "hard"}, "training must be one of"),
        ({"algorithm": "best"}, "algorithm must be one of"),
        ({"params": None}, "params must be a string"),
        ({"transmat_prior": np.ones(3)}, "transmat_prior has shape"),
        ({"startprob_prior": [1, -1]}, r"startprob_prior\[1\] is -1"),
        ({"means_weight": -1}, "means_weight must be non-negative"),
        ({"means_weight": [[1, 2], [1, 1]]}, "means_weight must be the same for all columns"),
        ({"covars_prior": -1}, "covars_prior"),
    ],
)
def test_settings_and_parameters(attributes, message, method, model):
    assert_refused(message, with_attributes(model, **attributes), method, X)


@pytest.mark.parametrize("symbol", [-1, 0.5, 3])
@pytest.mark.parametrize("method", ["fit", "score", "predict"])
def test_symbols(method, symbol):
    model = fastem.CategoricalHMM(n_features=3).fit([0, 1, 2])
    message = f"symbols from 0 to 2, but has {symbol} in sequence 1, frame 1"
    assert_refused(message, model, method, [0, 1, 2, symbol], [2, 2])


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (fastem.CategoricalHMM(2), [[0, 1], [1, 0]], "one column of symbols"),
        (fastem.PoissonHMM(2), [1, 2, -3], "-3 in sequence 0, frame 2"),
        (fastem.MultinomialHMM(2, 3), [[1, 2], [2, 2]], "sequence 0, frame 1 sum to 4"),
        (fastem.MultinomialHMM(2, [3, 4, 5]), [[1, 2], [2, 2]], "n_trials"),
        (fastem.GMMHMM(2, 0), X, "n_mix must be"),
        (fastem.HMM("gaussian", 2), X, "emission must be an Emission"),
        (fastem.HMM(MixtureOf("gaussian", 2), 2), X, "components must be an Emission"),
        (fastem.HMM(LinearGaussian(2), 2), X, "none after 2 regressors"),
        (
            fastem.HMM(LinearGaussian(), 2),
            X * [np.nan, 1],
            "No row has a target and all its regressors",
        ),
        (fastem.HMM(Autoregressive(0), 2), X, "order must be"),
        (fastem.HMM(Autoregressive(10), 2), X, "No row has a target and all its regressors"),
        (
            fastem.GaussianHMM(3, topology="left-to-right", end_states=[2]),
            [X, X[:2]],
            "sequence 1 reaches an end state",
        ),
    ],
)
def test_data_that_do_not_suit_the_model(model, data, message):
    assert_refused(message, model, "fit", data)


@pytest.mark.parametrize("method", ["fit", "predict_proba", "decode", "sample_paths"])
def test_labels_that_the_chain_forbids(method, model):
    model.transmat_ = left_to_right(2, 0.5)
    labels = [-1] * 5 + [1, -1, 0, -1, -1]
    assert_refused("labels.*sequence 1, frame 4", model, method, X, [3, 7], labels=labels)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("sample", {"n_samples": 0}, "n_samples must be"),
        ("sample", {"currstate": 2}, "currstate must be below 2"),
        ("sample_paths", {"X": X, "n_paths": 0}, "n_paths must be"),
        ("forecast", {"X": X, "n_steps": 0}, "n_steps must be"),
        ("forecast", {"X": X, "lengths": 3}, "pass n_steps=3"),
        ("decode", {"X": X, "algorithm": "best"}, "algorithm must be"),
        ("adapt", {"X": X, "parameters": "weights"}, "parameters names 'weights'"),
        ("predict", {"X": X[:, :1]}, "1 features"),
    ],
)
def test_arguments(method, arguments, message, model):
    assert_refused(message, model, method, **arguments)


def test_an_unfitted_model_says_what_it_lacks():
    model = with_attributes(fastem.PoissonHMM(2), transmat_=EVEN)
    assert_refused("set startprob_, lambdas_", model, "score", [1, 2])


def test_the_online_filter_survives_an_impossible_frame():
    attributes = {"startprob_": [1, 0], "transmat_": np.eye(2), "emissionprob_": np.eye(2)}
    online = with_attributes(fastem.CategoricalHMM(2), **attributes).online_filter()
    online.update([0, 0])
    assert_refused(r"frame 3\.", online, "update", [0, 1, 0])
    assert list(online.update(0)) == [1, 0]


@pytest.mark.parametrize("function", [forward_backward, viterbi])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log_emissions": [[0, 0], [0, np.nan]]}, "sequence 0, frame 1, column 1"),
        ({"log_emissions": [[0, 0], [np.inf, 0]]}, "sequence 0, frame 1, column 0"),
        ({"log_emissions": [[0, 0], [-np.inf, -np.inf]]}, r"sequence 0, frame 1\."),
        ({"startprob": np.log([0.5, 0.5])}, "startprob must be non-negative"),
        ({"startprob": [1, 1]}, "startprob must sum to at most 1"),
        ({"startprob": [1, 0, 0]}, "startprob must have shape"),
        ({"transmat": np.log(EVEN)}, r"transmat\[0, 0\] is negative"),
        ({"transmat": 2 * EVEN}, "transmat must sum to at most 1"),
        ({"endprob": [0, 0]}, "sequence 0 reaches an end state"),
        ({"endprob": [0, 2]}, r"endprob\[1\] is 2"),
        ({"lengths": [3]}, "lengths sum to 3"),
        ({"n_threads": 0}, "n_threads must be"),
    ],
)
def test_the_public_functions(arguments, message, function):
    with pytest.raises(ValueError, match=message):
        function(**{"log_emissions": X, "startprob": [0.5, 0.5], "transmat": EVEN, **arguments})
