"""Models with covariates or groups, their data, and their probabilities in plain NumPy."""

import copy
import functools
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import reference
import reference_hmm
from scipy.special import softmax
from scipy.stats import norm

from fastem import HMM, Logit, Mixture
from fastem.emissions import Gaussian

K = 3
LENGTH = 10  # of each sequence or group
MEANS, DEVIATIONS = np.array([[-3.0, 0], [0, 2], [3, -1]]), np.array([[1, 1], [0.8, 1.2], [1, 0.7]])
EMISSION = Gaussian("diag", means=MEANS, covariances=DEVIATIONS**2)
WEIGHTS = np.array([0.2, 0.5, 0.3])
TRANSMAT = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.2, 0.1, 0.7]])
OFF_DIAGONAL = 1 - np.eye(K)
SLOPES = np.array([[0, 0], [1.0, -0.5], [-1, 0.8]])
ARC_SLOPES = OFF_DIAGONAL[..., None] * np.stack([SLOPES, SLOPES[::-1] - 0.5, 0.7 - SLOPES])
ARC_ODDS = np.log(TRANSMAT / TRANSMAT.diagonal()[:, None])
# "age" and "dose" are constant within a sequence, and "heat" is not.
BY_ROW = Logit(np.log(WEIGHTS / WEIGHTS[0]), SLOPES, ["heat", "dose"])
BY_GROUP = Logit(np.log(WEIGHTS / WEIGHTS[0]), SLOPES, ["age", "dose"])
BY_STEP = Logit(ARC_ODDS, ARC_SLOPES, ["heat", "dose"])
CYCLE = Logit(ARC_ODDS, ARC_SLOPES, ["heat", "dose"], np.eye(K) + np.roll(np.eye(K), 1, axis=1))


def probabilities(part, Z):
    """A table for each row of the covariates, from a logit or an array."""
    if not isinstance(part, Logit):
        return np.broadcast_to(part, (len(Z), *np.shape(part)))
    logits = part.intercepts + np.einsum("...p,np->n...", part.coefficients, Z[part.names])
    return softmax(np.where(part.allowed, logits, -np.inf), axis=-1)


def equilibrium(matrix):
    return np.linalg.solve((np.eye(K) - matrix + 1).T, np.ones(K))


def covariates(lengths, rng):
    return pd.DataFrame(
        {
            "id": np.arange(len(lengths)).repeat(lengths),
            "heat": rng.normal(0.3, 1, sum(lengths)),
            "age": rng.normal(0, 1, len(lengths)).repeat(lengths),
            "dose": rng.integers(0, 3, len(lengths)).repeat(lengths) * 1.0,
        }
    )


@dataclass(eq=False)
class Case:
    """A mixture if there is no `transmat`, and otherwise an HMM."""

    first: object
    transmat: object = None
    is_grouped: bool = True
    settings: dict = field(default_factory=dict)

    def true_model(self, emission=EMISSION, **settings):
        settings = self.settings | {"random_state": 0} | settings
        if self.transmat is None:
            return Mixture.from_parameters(self.first, emission, warm_start=True, **settings)
        return HMM.from_parameters(self.first, self.transmat, emission, **settings)

    def poor_model(self, n_iter=None, **settings):
        """A model whose logits point the wrong way, and whose fit starts there."""
        parts = [copy.deepcopy(part) for part in (self.first, self.transmat)]
        for logit in (part for part in parts if isinstance(part, Logit)):
            logit.coefficients *= -2
        emission = EMISSION.with_arrays({"means": MEANS / 2})
        poor = Case(*parts, self.is_grouped, self.settings)
        return poor.true_model(emission, **self.steps(n_iter), **settings)

    def new(self, n_iter=None, **settings):
        named = {n: v for n, v in self.true_model().get_params().items() if "covariates" in n}
        if isinstance(self.transmat, Logit) and not self.transmat.allowed.all():
            named["topology"] = self.transmat.allowed
        settings = {"random_state": 0, **named, **self.settings, **self.steps(n_iter), **settings}
        return (Mixture if self.transmat is None else HMM)(Gaussian("diag"), K).set_params(
            **settings
        )

    def steps(self, n_iter):
        name = "max_iter" if self.transmat is None else "n_iter"
        return {name: n_iter, "tol": 0} if n_iter else {}

    def keywords(self, Z):
        is_gated = isinstance(self.first, Logit) or isinstance(self.transmat, Logit)
        return {"covariates": Z if is_gated else None, "groups": Z.id if self.is_grouped else None}

    def parts(self, model):
        """A model's probabilities of the first state and of the transitions."""
        names = [("weight_logit_", "weights_"), ("", "")]
        if self.transmat is not None:
            names = [("start_logit_", "startprob_"), ("transition_logit_", "transmat_")]
        return [vars(model).get(logit, vars(model).get(plain)) for logit, plain in names]

    def chain(self, Z, parts=None):
        """The lengths, starts and matrices of the HMM that has the same likelihood."""
        first, transmat = parts or (self.first, self.transmat)
        lengths = Z.groupby("id", sort=False).size() if self.is_grouped else np.ones(len(Z), int)
        heads = np.cumsum(lengths) - lengths
        moves = probabilities(np.eye(K) if transmat is None else transmat, Z)
        if self.settings.get("stationary"):
            return lengths, np.array([equilibrium(matrix) for matrix in moves[heads]]), moves
        return lengths, probabilities(first, Z)[heads], moves

    def answer(self, X, Z, labels=None, parts=None, method=reference_hmm.by_enumeration):
        scores = np.nansum(norm.logpdf(X[:, None], MEANS, DEVIATIONS), axis=2)
        scores = reference_hmm.restricted(scores, labels)
        return reference_hmm.solve(scores, *self.chain(Z, parts), method=method)

    @functools.cache  # noqa: B019 - the cases last as long as the run
    def data(self, n=600, seed=0):
        rng = np.random.default_rng(seed)
        Z = covariates([LENGTH] * (n // LENGTH), rng)
        lengths, starts, moves = self.chain(Z)
        states = np.zeros((len(lengths), n // len(lengths)), int)
        states[:, 0] = reference.choose(starts, rng)
        for t in range(1, states.shape[1]):
            own = moves[t::LENGTH][np.arange(len(states)), states[:, t - 1]]
            states[:, t] = reference.choose(own, rng)
        return rng.normal(MEANS[states.ravel()], DEVIATIONS[states.ravel()]), Z

    def parameters(self, model):
        """Everything that a fit estimates, as one vector."""
        arrays = list(model.emission_.arrays().values())
        for part in self.parts(model):
            if part is not None:
                arrays += part.arrays().values() if isinstance(part, Logit) else [part]
        return np.concatenate([array.ravel() for array in arrays])


CASES = {
    "weights": Case(BY_ROW, is_grouped=False),
    "groups": Case(WEIGHTS),
    "weights of groups": Case(BY_GROUP),
    "start": Case(BY_ROW, TRANSMAT),
    "transitions": Case(WEIGHTS, BY_STEP),
    "stationary": Case(WEIGHTS, BY_STEP, settings={"stationary": True}),
    "start and cycle": Case(BY_GROUP, CYCLE),
}


def cases_where(condition):
    chosen = {name: case for name, case in CASES.items() if condition(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


every_case = cases_where(lambda case: True)
every_hmm = cases_where(lambda case: case.transmat is not None)
every_grouped = cases_where(lambda case: case.is_grouped)
