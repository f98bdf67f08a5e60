"""How often a default fit ends as high as EM from the truth, on simulated problems.

    python -m benchmarks.truth [first seed] [number of problems] [fastem | peers-1 | peers-10]

The search was developed on the seeds below 7000. The peers get only the small problems, on which
ten of their starts take seconds.
"""

import sys
import time
import warnings

import hmmlearn.hmm
import numpy as np
import sklearn.mixture

import fastem
from fastem.emissions import Bernoulli, Categorical, Gaussian, Poisson

from .problems import problem

NEAR = 10  # nats
SMALL = 3e6  # rows x components x (columns + 10)
DISCRETE = {"symbols": Categorical, "flags": Bernoulli, "counts": Poisson}


def emission(case):
    return DISCRETE[case.family]() if case.family in DISCRETE else Gaussian(case.family)


def fitted(case, given, **options):
    """Return fastem's fit from an emission that may have its parameters."""
    K, labels = case.n_components, options.pop("labels", None)
    if case.lengths is None:
        return fastem.Mixture(given, K, random_state=0, **options).fit(case.X, labels=labels)
    model = fastem.HMM(given, K, random_state=0, **options)
    return model.fit(case.X, case.lengths, labels=labels)


def total(model, case):
    if case.lengths is None:
        return model.score(case.X) * len(case.X)
    return model.score(case.X, case.lengths)


def from_truth(case):
    """Return the log-likelihood that EM reaches from the fit to the true labels."""
    K, labels = case.n_components, case.labels
    blank = emission(case)
    first = blank.prepare(data := fastem.data.read_frames(case.X), K)
    start = first.start(first.arrange(data), labels, K)
    if case.lengths is None:
        model = fastem.Mixture.from_parameters(np.bincount(labels) / len(labels), start)
        return total(model.set_params(warm_start=True).fit(case.X), case)
    moves = np.bincount(labels[:-1] * K + labels[1:], minlength=K * K).reshape(K, K) + 0.01
    model = fastem.HMM.from_parameters(np.full(K, 1 / K), moves / moves.sum(1)[:, None], start)
    return total(model.fit(case.X, case.lengths), case)


def by_peer(case, n_starts):
    """Return the peer's best log-likelihood, or None if the problem is not for the peers."""
    K, family = case.n_components, case.family
    if len(case.X) * K * (case.X.shape[1] + 10) > SMALL:
        return None
    if case.lengths is None:
        if family in DISCRETE:
            return None
        settings = {"covariance_type": family, "n_init": n_starts, "random_state": 0}
        return total(sklearn.mixture.GaussianMixture(K, **settings).fit(case.X), case)
    if family in ("symbols", "flags"):
        return None
    kind = hmmlearn.hmm.PoissonHMM if family == "counts" else hmmlearn.hmm.GaussianHMM
    settings = {} if family == "counts" else {"covariance_type": family}

    def one(seed):
        try:
            model = kind(K, n_iter=100, random_state=seed, implementation="scaling", **settings)
            return np.nan_to_num(total(model.fit(case.X, case.lengths), case), nan=-np.inf)
        except ValueError:
            return -np.inf

    return max(map(one, range(n_starts)))


def main(first="7000", count="300", fitter="fastem"):
    warnings.simplefilter("ignore")
    shortfalls, seconds = [], 0.0
    for seed in range(int(first), int(first) + int(count)):
        case, began = problem(seed), time.perf_counter()
        if fitter == "fastem":
            reached = total(fitted(case, emission(case)), case)
        elif (reached := by_peer(case, int(fitter.split("-")[1]))) is None:
            continue
        seconds += (taken := time.perf_counter() - began)
        shortfalls.append(from_truth(case) - reached)
        print(f"{seed}: {shortfalls[-1]:9.1f} nats short, {taken:6.2f} s; {case}", flush=True)
    n_near = np.sum(np.array(shortfalls) < NEAR)
    print(f"Within {NEAR} nats, or above: {n_near} of {len(shortfalls)}, in {seconds:.0f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
