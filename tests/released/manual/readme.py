# The code blocks of README.md in version 0.1.0. Do not edit.

import numpy as np
import fastem

rng = np.random.default_rng(0)
X = np.vstack([rng.normal(0, 1, (300, 2)), rng.normal(5, 2, (200, 2))])
X[::10, 0] = np.nan  # missing values need no preparation

mixture = fastem.select(fastem.GaussianMixture(), X, n_components=range(1, 5)).best_estimator_
labels, filled = mixture.predict(X), mixture.impute(X)

hmm = fastem.GaussianHMM(2).fit(X)
hmm.save("regimes.npz")
states = fastem.load("regimes.npz").predict(X)
