# The code blocks of docs/discriminative.md in version 0.1.0. Do not edit.

import numpy as np
import fastem

rng = np.random.default_rng(0)
y = rng.integers(2, size=600)
X = rng.exponential(size=(600, 2)) + y[:, None]
model = fastem.GaussianMixture(2, covariance_type="diag", random_state=0)

mmi = fastem.GenerativeClassifier(model, criterion="mmi").fit(X, y)
few_labels = fastem.GenerativeClassifier(model).fit(X, np.where(np.arange(600) < 50, y, -1))
adapted = fastem.GenerativeClassifier(model, relevance=16).fit(X, y)
mmi.predict_proba(X), mmi.models_[0].means_

half = abs(rng.normal(size=(5000, 1)))
nce = fastem.NoiseContrastive(
    features=lambda X: -(X**2) / 2,  # log u = features(X) @ coef
    log_base=lambda X: np.where(X[:, 0] > 0, 0, -np.inf),
    random_state=0,
).fit(half)
nce.coef_, nce.log_normalizer_, nce.standard_errors_, nce.score_samples(half)

general = fastem.NoiseContrastive(
    log_density=lambda X, coef: -np.hypot(1, X[:, 0] - coef[0]),
    gradient=lambda X, coef: (X - coef) / np.hypot(1, X - coef),  # (n, P), dense or sparse
    coef_init=[0.0],
    random_state=0,
).fit(rng.laplace(2, size=(5000, 1)))
