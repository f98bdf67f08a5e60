# The code blocks of docs/from-scikit-learn.md in version 0.1.0. Do not edit.

from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fastem

X = load_iris().data
pipeline = make_pipeline(PCA(2), fastem.GaussianMixture(random_state=0))
search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2]}, cv=3).fit(X)

import numpy as np
import sklearn.mixture

settings = {
    "weights_init": np.full(3, 1 / 3),
    "means_init": X[[0, 50, 100]],
    "precisions_init": np.tile(np.eye(4), (3, 1, 1)),
    "reg_covar": 1e-6,
    "tol": 1e-3,
}
theirs = sklearn.mixture.GaussianMixture(3, **settings).fit(X)
ours = fastem.GaussianMixture(3, accelerate=False, **settings).fit(X)
assert ours.n_iter_ == theirs.n_iter_ and np.allclose(ours.means_, theirs.means_)

same = fastem.GaussianMixture.from_parameters(
    theirs.weights_, theirs.means_, theirs.covariances_, theirs.covariance_type
)
assert np.allclose(same.score_samples(X), theirs.score_samples(X))
