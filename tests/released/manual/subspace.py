# The code blocks of docs/subspace.md in version 0.1.0. Do not edit.

import numpy as np

import fastem

rng = np.random.default_rng(0)
X = rng.normal(size=(1000, 2)) @ rng.normal(size=(2, 12)) + rng.normal(size=(1000, 12))
X[::7, 3] = np.nan

model = fastem.FactorAnalysis(2, rotation="varimax").fit(X)
factors, filled = model.transform(X), model.impute(X)
ppca = fastem.FactorAnalysis(2, noise="isotropic").fit(X)

two_groups = np.vstack([X, 10 - X[:, ::-1]])
mixture = fastem.Mixture(fastem.emissions.FactorAnalyser(2), 2, random_state=0).fit(two_groups)

voices = rng.normal(0, 0.5, (60, 8))
speakers = np.repeat(np.arange(60), 5)
sounds = rng.normal(0, 4, (4, 8))
utterances = [
    sounds[rng.integers(4, size=80)] + voices[s] + rng.normal(size=(80, 8)) for s in speakers
]

ubm = fastem.GaussianMixture(4, covariance_type="diag", random_state=0).fit(np.vstack(utterances))
extractor = fastem.TotalVariability(ubm, n_components=8).fit(utterances)
ivectors, covariances = extractor.transform(utterances, return_cov=True)

statistics = fastem.subspace.baum_welch(ubm, utterances)  # counts (300, 4), first (300, 4, 8)
assert np.allclose(extractor.transform(statistics), ivectors)

plda = fastem.PLDA(lda=6, whiten=True, normalize_length=True).fit(ivectors[:200], speakers[:200])

enrol, test = [ivectors[200:204], ivectors[205]], ivectors[[204, 209]]  # a stack, and a vector
scores = plda.llr(enrol, test)
assert list(scores.argmax(axis=0)) == [0, 1]
assert np.allclose(plda.llr(enrol, test, trials=[(0, 1), (1, 1)]), scores[:, 1])

plda.log_marginal(ivectors[200:205])  # of vectors that share a speaker
adapted = plda.adapt(ivectors[200:])  # needs no labels
