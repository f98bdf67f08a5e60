# The code blocks of docs/extending.md in version 0.1.0. Do not edit.

import numpy as np
import fastem
from fastem.emissions import POSITIVE, Emission


class Exponential(Emission):
    parameters = {"rates": POSITIVE}  # (K, D)

    def log_prob(self, X):  # (n, K)
        return np.log(self.rates).sum(axis=1) - X @ self.rates.T

    def accumulate(self, X, posteriors):  # sums over the rows; uses no parameter
        return fastem.Statistics(counts=posteriors.sum(axis=0), totals=posteriors.T @ X)

    def update(self, statistics):
        return self.replace(rates=statistics.counts[:, None] / statistics.totals)

    def sample(self, components, rng):  # optional
        return rng.exponential(1 / self.rates[components])

    def expected_values(self):  # optional: for the order, `impute` and `forecast`
        return 1 / self.rates


rng = np.random.default_rng(0)
waits = rng.exponential(np.repeat([1.0, 20.0, 1.0], 300))[:, None]
fastem.Mixture(Exponential(), 2).fit(waits).emission_.rates
fastem.HMM(Exponential(), 2).fit(waits).transmat_

truth = fastem.Mixture.from_parameters([0.3, 0.7], Exponential(rates=[[0.1], [2.0]]))
fit = fastem.Mixture(Exponential(), 2, accelerate=False, random_state=0)
fit.fit(truth.sample(5000, random_state=0)[0])
assert np.all(np.diff(fit.history_) > -1e-9)
assert np.allclose(np.sort(fit.emission_.rates, axis=0), truth.emission_.rates, rtol=0.1)

rates = np.array([1.0, 0.05])
log_emissions = np.log(rates) - waits * rates  # (frames, K)
start, transmat = np.full(2, 0.5), np.full((2, 2), 0.5)
for _ in range(20):
    counts = fastem.hmm.forward_backward(log_emissions, start, transmat).transitions
    transmat = counts / counts.sum(axis=1, keepdims=True)
assert transmat.diagonal().min() > 0.99
