"""An E-step of a semi-Markov model in NumPy, by Guédon's recursions with a longest stay."""

import numpy as np


def expect(densities, start, jumps, masses):
    """Return the log-likelihood, the posteriors and the counts of the stays that ended.

    `densities` is (n, K), and `masses`, (M, K), has the probabilities of the lengths 1 to M.
    """
    (n, K), M = densities.shape, len(masses)
    survivals = masses[::-1].cumsum(axis=0)[::-1]
    hazards = masses / survivals
    ages, scales, entering = np.zeros((n + 1, M, K)), np.empty(n), start
    for t in range(n):
        now = ages[t + 1]
        now[0], now[1:] = entering, (ages[t] * (1 - hazards))[:-1]
        now *= densities[t]
        scales[t] = now.sum()
        now /= scales[t]
        entering = (now * hazards).sum(axis=0) @ jumps
    posteriors, ended, future = np.empty((n, K)), np.zeros((M, K)), np.ones((M, K))
    for t in range(n - 1, -1, -1):
        posteriors[t] = (ages[t + 1] * future).sum(axis=0)
        onward = future * (densities[t] / scales[t])
        future = hazards * (jumps @ onward[0])
        ended += ages[t] * future
        future[:-1] += (1 - hazards[:-1]) * onward[1:]
    return np.log(scales).sum(), posteriors, ended
