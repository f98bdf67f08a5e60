"""What a user's type checker must see. mypy checks this file, and nothing runs it.

Each mistake has a `type: ignore`, which mypy reports as unused if it accepts the mistake.
"""

from pathlib import Path
from typing import assert_type

import numpy as np

import fastem
from fastem.emissions import Emission, Poisson, StudentT
from fastem.hmm import forward_backward, viterbi
from fastem.speech import AcousticModel, Alignment


def misspelt_options(X: np.ndarray, hmm: fastem.GaussianHMM) -> None:
    fastem.GaussianMixture(covariance_type="daig")  # type: ignore[arg-type]
    fastem.GaussianMixture(init_params="k-means")  # type: ignore[arg-type]
    fastem.BayesianGaussianMixture(covariance_type="VEV")  # type: ignore[arg-type]
    fastem.GaussianHMM(covariance_type="daig")  # type: ignore[arg-type]
    fastem.GMMHMM(covariance_type="daig")  # type: ignore[arg-type]
    fastem.VariationalGaussianHMM(covariance_type="daig")  # type: ignore[arg-type]
    fastem.PoissonHMM(topology="left-right")  # type: ignore[arg-type]
    fastem.CategoricalHMM(training="baum_welch")  # type: ignore[arg-type]
    fastem.Mixture("gaussian")  # type: ignore[arg-type]
    fastem.select(hmm, X, criterion="BIC")  # type: ignore[arg-type]
    hmm.decode(X, algorithm="best")  # type: ignore[arg-type]
    hmm.standard_errors(X, method="robust")  # type: ignore[arg-type]
    hmm.fit(X, covariate=X)  # type: ignore[call-arg]


def wrong_arguments(X: np.ndarray) -> None:
    forward_backward("a", X, X)  # type: ignore[arg-type]
    forward_backward(X, None, X)  # type: ignore[arg-type]
    forward_backward(X, X, 3)  # type: ignore[arg-type]
    viterbi("a", None, 3)  # type: ignore[arg-type]


def right_arguments(X: np.ndarray, rows: list[list[float]]) -> None:
    forward_backward([X, X], [1, 0], [[0.9, 0.1], [0, 1]])
    viterbi(rows, (0.5, 0.5), rows, [2, 3])
    fastem.GaussianHMM(2, "VEV", topology=[[1, 1], [0, 1]])
    fastem.GaussianHMM(2, topology=X > 0)


def fitted_attributes(X: np.ndarray) -> None:
    assert_type(fastem.GaussianHMM().fit(X).transmat_, np.ndarray)
    assert_type(fastem.GaussianHMM().fit(X).covars_, np.ndarray)
    assert_type(fastem.VariationalGaussianHMM().fit(X).transmat_, np.ndarray)
    assert_type(fastem.GaussianMixture().fit(X).precisions_, np.ndarray)
    assert_type(fastem.BayesianGaussianMixture().fit(X).weights_, np.ndarray)
    assert_type(fastem.Mixture().fit(X).emission_, Emission)
    assert_type(fastem.Mixture(StudentT(), 2).fit(X).emission_, StudentT)
    assert_type(fastem.HMM(Poisson(), 2).fit(X).emission_.rates, np.ndarray)
    assert_type(fastem.HMM.from_parameters([1], [[1]], Poisson()).emission_, Poisson)
    assert_type(fastem.select(fastem.GMMHMM(), X).best_estimator_, fastem.GMMHMM)
    assert_type(fastem.fit_many(fastem.GaussianMixture(), [X])[0].means_, np.ndarray)
    assert_type(fastem.GenerativeClassifier(fastem.GMMHMM()).models_[0], fastem.GMMHMM)


def data(X: np.ndarray, gmm: fastem.GaussianMixture, hmm: fastem.GaussianHMM) -> None:
    gmm.fit("x.npy").predict([Path("x.npy")])
    gmm.fit(fastem.Source([X])).fit(fastem.Batch(X)).fit(lambda: iter([X]))
    hmm.fit([X, X]).predict([[0.5, 1], [2, 3]])
    gmm.fit(fastem.io.read_table("t.csv"))
    gmm.fit(None)  # type: ignore[arg-type]
    gmm.predict(0.5)  # type: ignore[arg-type]
    gmm.score(hmm)  # type: ignore[arg-type]
    gmm.impute("x.npy")  # type: ignore[arg-type]
    hmm.partial_fit(fastem.Source([X]))  # type: ignore[arg-type]


def one_utterance_or_several(model: AcousticModel, X: np.ndarray, paths: list[str]) -> None:
    assert_type(model.align("a.wav", "yes no"), Alignment)
    assert_type(model.align((X, 16000), ["yes", "no"]), Alignment)
    assert_type(model.decode(X), Alignment)
    assert_type(model.align(paths, ["yes", "no"]), list[Alignment])
    assert_type(model.decode([X, X], beam=10), list[Alignment])
    assert_type(model.decode(Path().glob("*.wav")), list[Alignment])
    assert_type(model.decode(fastem.Source(paths)), list[Alignment])
