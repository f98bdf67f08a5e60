"""Semi-Markov models, on one thread, beside a NumPy version of mhsmm's recursions."""

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from fastem import HMM
from fastem.emissions import Categorical, Gaussian, NegativeBinomial, Poisson

from .covariates import TARGETS
from .harness import Row, best_time, check_agreement, our_iteration
from .rivals import numpy_stays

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


def iterations(name):
    peer = None
    for durations, table in kinds():
        model = model_of(durations)
        X = model.sample(100_000, 0)[0]
        if table is not None:  # the peer's time does not depend on what its table holds
            found, arguments = [], (stats.norm.pdf(X, MEANS.T), START, JUMPS, table.T)
            peer = best_time(lambda f=found, a=arguments: f.append(numpy_stays.expect(*a)))
            check_agreement(model.score(X), found[0][0], len(X), np.float64)
            check_agreement(model.predict_proba(X), found[0][1], 1, np.float64)
        ours = our_iteration(lambda n, m=model, X=X: m.set_params(n_iter=n).fit(X))
        work = f"an iteration, 100,000 frames, K 3, {type(durations).__name__} stays (NumPy)"
        yield Row(name, work, "float64", ours, peer, **TARGETS)


ROWS = {"S2": iterations}


def run(name):
    with threadpool_limits(1):
        yield from ROWS[name](name)
