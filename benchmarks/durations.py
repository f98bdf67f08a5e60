"""Semi-Markov models, on one thread, beside a NumPy version. S2-R needs R with mhsmm."""

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from fastem import HMM
from fastem.emissions import Categorical, Gaussian, NegativeBinomial, Poisson

from .covariates import TARGETS
from .harness import Row, best_time, check_agreement, our_iteration
from .rivals import mhsmm, numpy_stays

START, JUMPS = np.full(3, 1 / 3), np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]])
MEANS, STAYS = np.array([[0.0], [2.0], [4.0]]), np.array([[10.0], [25.0], [40.0]])
LENGTHS = np.arange(100)


def kinds():
    """Yield each kind of durations, with its probabilities of the first 100 lengths."""
    yield Poisson(rates=STAYS), stats.poisson.pmf(LENGTHS, STAYS)
    table = stats.nbinom.pmf(LENGTHS, 10, 10 / (10 + STAYS))
    yield NegativeBinomial(means=STAYS, sizes=np.full((3, 1), 10)), None
    table /= table.sum(axis=1, keepdims=True)
    yield Categorical(probabilities=table), table


def model_of(durations):
    emission = Gaussian("diag", means=MEANS, covariances=np.ones((3, 1)))
    settings = {"accelerate": False, "n_threads": 1, "tol": 0}
    return HMM.from_parameters(START, JUMPS, emission, durations=durations, **settings)


def against_numpy(model, X, table):
    found, arguments = [], (stats.norm.pdf(X, MEANS.T), START, JUMPS, table.T)
    seconds = best_time(lambda: found.append(numpy_stays.expect(*arguments)))
    check_agreement(model.predict_proba(X), found[0][1], 1, np.float64)
    return found[0][0], seconds


def against_mhsmm(model, X, table):
    return mhsmm.iteration(X, MEANS, START, JUMPS, table.T)


ROWS = {"S2": ("NumPy", against_numpy), "S2-R": ("mhsmm", against_mhsmm)}
ON_REQUEST = ("S2-R",)


def iterations(name):
    (rival, against), peer = ROWS[name], None
    for durations, table in kinds():
        model = model_of(durations)
        X = model.sample(100_000, 0)[0]
        if table is not None:  # the peers take only tables, and as long for each
            likelihood, peer = against(model, X, table)
            check_agreement(model.score(X), likelihood, len(X), np.float64)
        ours = our_iteration(lambda n, m=model, X=X: m.set_params(n_iter=n).fit(X))
        work = f"an iteration, 100,000 frames, K 3, {type(durations).__name__} stays ({rival})"
        yield Row(name, work, "float64", ours, peer, **TARGETS)


def run(name):
    with threadpool_limits(1):
        yield from iterations(name)
