# The code blocks of docs/mixtures.md in version 0.1.0. Do not edit.

import numpy as np
import fastem

rng = np.random.default_rng(0)
X = np.vstack([rng.normal(centre, 1, (200, 2)) for centre in (0, 5, 10)])

gmm = fastem.GaussianMixture(3, random_state=0).fit(X)
gmm.weights_, gmm.means_, gmm.covariances_
gmm.predict(X), gmm.predict_proba(X), gmm.score_samples(X), gmm.bic(X)
rows, components = gmm.sample(100)

robust = fastem.Mixture(fastem.emissions.StudentT(), 3, random_state=0).fit(X)
robust.emission_.means, robust.emission_.dofs

gappy = np.where(rng.random(X.shape) < 0.2, np.nan, X)
fitted = fastem.GaussianMixture(3).fit(gappy, sample_weight=rng.integers(1, 4, len(X)))
filled = fitted.impute(gappy)  # each gap's expectation, given the rest of its row

labels = np.full(len(X), -1)
labels[:5], labels[-5:] = 1, 0
grouped = fastem.GaussianMixture(3, label_groups=[0, 0, 1]).fit(X, labels=labels)

known = fastem.GaussianMixture.from_parameters(
    [0.5, 0.5], [[0, 0], [7, 7]], [1.0, 4.0], "spherical", frozen={"components": [0]}
)
known.fit(X)  # starts from these parameters, and keeps the first Gaussian

online = fastem.GaussianMixture(3, random_state=0)
for batch in np.array_split(rng.permutation(X), 6):
    online.partial_fit(batch)

speaker = gmm.adapt(X[:50] + 0.5, relevance=16)  # a new model; by default only the means move
larger = gmm.grow(X, 5)  # a new model: splits the components that gain most, and refits

first = gmm.marginal([0])  # a GaussianMixture over column 0
second = gmm.condition({0: 4.5})  # and one over column 1, given that column 0 is 4.5
curve = gmm.impute(np.column_stack([np.linspace(0, 10, 50), np.full(50, np.nan)]))[:, 1]

choice = fastem.select(gmm, X, n_components=range(1, 6), covariance_type=["diag", "full"])
print(choice)  # the table
choice.best_estimator_, choice.best_params_, choice.table_

bound, kl = gmm.decompose(X, np.full((len(X), 3), 1 / 3))
