# The code blocks of docs/bayes.md in version 0.1.0. Do not edit.

import numpy as np
import fastem
from fastem.bayes import Beta, NormalInverseWishart

rng = np.random.default_rng(0)
A, B = rng.normal(0, 1, (200, 2)), rng.normal(6, 1, (100, 2))

prior = NormalInverseWishart(mean=[0, 0], mean_precision=0.01, dof=4, scale=4 * np.eye(2))
posterior = prior.update(A[:50]).update(A[50:])  # the same as prior.update(A)
posterior.log_predictive(B), posterior.sample_predictive(10, random_state=0)
posterior.mode(), posterior.interval(0.95).mean, posterior.sample(10), posterior.kl(prior)
prior.log_evidence(A)
assert prior.log_bayes_factor(A[:100], A[100:]) > 0 > prior.log_bayes_factor(A, B)  # one source?

low, high = Beta(1, 1).update([1, 0, 1, 1, 1]).interval(0.9)

X = np.vstack([A, B])
gmm = fastem.GaussianMixture(2, prior=prior, weights_prior=2, random_state=0).fit(X)

counts = rng.poisson(np.repeat([2, 9, 2], 50))
emission = fastem.emissions.Poisson(prior=fastem.bayes.Gamma(2, 0.5))
hmm = fastem.HMM(emission, 2, transmat_prior=[[9, 2], [2, 9]], random_state=0).fit(counts)

mixture = fastem.BayesianGaussianMixture(15, random_state=0).fit(X)
assert mixture.n_occupied_ == 2  # the largest come first
mixture.score_samples(X)  # the predictive density, a mixture of t distributions
mixture.posterior_[0].interval(0.95)

choice = fastem.select(mixture, X, n_components=range(1, 5), criterion="evidence")
assert choice.best_params_ == {"n_components": 2}

assert fastem.VariationalGaussianHMM(6, random_state=0).fit(X).n_occupied_ == 2

stream = fastem.BayesianGaussianMixture(10, random_state=0)
assert [stream.partial_fit(batch).n_occupied_ for batch in (A, B)] == [1, 2]
