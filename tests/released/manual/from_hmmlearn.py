# The code blocks of docs/from-hmmlearn.md in version 0.1.0. Do not edit.

import numpy as np

import fastem

model = fastem.hmm.GaussianHMM(n_components=2, covariance_type="diag", init_params="")
model.startprob_ = np.array([0.6, 0.4])
model.transmat_ = np.array([[0.9, 0.1], [0.2, 0.8]])
model.means_, model.covars_ = np.array([[0.0], [3.0]]), np.array([[1.0], [2.0]])
X, states = model.sample(500, random_state=0)

import hmmlearn.hmm

settings = {"init_params": "", "n_iter": 5, "tol": 0, "covars_prior": 0.01}
theirs = hmmlearn.hmm.GaussianHMM(2, **settings)
ours = fastem.GaussianHMM(2, accelerate=False, **settings)
for each in (theirs, ours):
    each.startprob_, each.transmat_, each.means_ = model.startprob_, model.transmat_, model.means_
    each.covars_ = model.covars_.diagonal(axis1=1, axis2=2)
    each.fit(X)
assert np.allclose(ours.transmat_, theirs.transmat_) and np.allclose(ours.covars_, theirs.covars_)
