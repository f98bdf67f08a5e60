"""Fit a double well that is cut off at one side, without ever integrating it.

The density is exp(0.3 x + 2 x^2 - x^4) / Z for x > -1.2. Its Z has no closed form.
"""

import numpy as np
from scipy.integrate import quad

import fastem

TRUTH, CUT = np.array([0.3, 2.0, 0.0, -1.0]), -1.2


def powers(X):
    return X ** np.arange(1, 5)


def support(X):
    return np.where(X[:, 0] > CUT, 0.0, -np.inf)


def main():
    rng = np.random.default_rng(0)
    candidates = rng.uniform(CUT, 3, (200_000, 1))
    heights = np.exp(powers(candidates) @ TRUTH)
    X = candidates[rng.uniform(0, heights.max(), len(heights)) < heights]

    model = fastem.NoiseContrastive(powers, log_base=support, random_state=0).fit(X)

    log_normalizer = np.log(quad(lambda x: np.exp(powers(x) @ TRUTH), CUT, 5)[0])
    truths, estimates = [*TRUTH, log_normalizer], [*model.coef_, model.log_normalizer_]
    names = ["x", "x^2", "x^3", "x^4", "log Z"]
    for row in zip(names, truths, estimates, model.standard_errors_, strict=True):
        print("{:6} true {:6.3f}, estimated {:6.3f} +- {:.3f}".format(*row))
    return np.subtract(estimates, truths) / model.standard_errors_


if __name__ == "__main__":
    main()
