# The code blocks of docs/index.md in version 0.1.0. Do not edit.

import numpy as np
import fastem

rng = np.random.default_rng(0)
X = np.vstack([rng.normal(0, 1, (300, 2)), rng.normal(5, 2, (200, 2))])

model = fastem.select(fastem.GaussianMixture(), X, n_components=range(1, 5)).best_estimator_
print(model.summary())
clusters = model.predict(X)
