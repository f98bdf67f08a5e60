"""An HMM of steps and angles, fitted as in moveHMM, which needs R.

An optimiser with numerical gradients calls a compiled forward recursion, here hmmlearn's.
"""

import numpy as np
from hmmlearn._hmmc import forward_scaling
from scipy import optimize, special


def fit_track(steps, turns, guess):
    """Return the greatest log-likelihood for two states of gamma steps and von Mises turns."""
    steps, log_steps, turns = steps[:, None], np.log(steps)[:, None], turns[:, None]

    def loss(free):
        shapes, rates, kappas = np.exp(free[:6].reshape(3, 2))
        first, *leaving = special.expit(free[8:])
        transmat = np.array([[1 - leaving[0], leaving[0]], [leaving[1], 1 - leaving[1]]])
        scores = (shapes - 1) * log_steps - rates * steps + kappas * np.cos(turns - free[6:8])
        scores += shapes * np.log(rates) - special.gammaln(shapes)
        densities = np.exp(scores) / (2 * np.pi * special.i0(kappas))
        total = forward_scaling(np.array([first, 1 - first]), transmat, densities + 1e-250)[0]
        return -total / len(steps)

    start = np.hstack([*np.log(guess[:, [0, 1, 3]].T), guess[:, 2], 0, -1.5, -1.5])
    return -optimize.minimize(loss, start).fun * len(steps)
