# The code blocks of docs/fitting.md in version 0.1.0. Do not edit.

import numpy as np
import fastem

X = np.random.default_rng(0).normal(size=(2000, 2)) ** 3


def watch(iteration):
    iteration.model.save("latest.npz")
    return iteration.number >= 3  # True ends the fit


gmm = fastem.GaussianMixture(3, random_state=0).fit(X, callback=watch)

for _ in range(5):
    statistics = sum(gmm.accumulate(part) for part in np.array_split(X, 4))
    gmm.update(statistics)
statistics.log_likelihood, statistics.counts

for _ in range(2):  # the second call goes on from wherever the first one got to
    gmm = fastem.GaussianMixture(3, random_state=0).fit(X, checkpoint="fit.checkpoint")

class Lifetime(fastem.em.Model):
    def __init__(self, mean):
        self.mean = mean

    def expect(self, data):
        times, is_censored = data
        return fastem.Statistics(
            log_likelihood=-np.sum(~is_censored) * np.log(self.mean) - times.sum() / self.mean,
            total=times.sum() + is_censored.sum() * self.mean,
            count=len(times),
        )

    def maximize(self, statistics):
        return Lifetime(statistics.total / statistics.count)

    def to_vector(self, reference):  # these two are optional, and allow acceleration
        return np.log([self.mean])

    def from_vector(self, vector):
        return Lifetime(np.exp(vector[0]))


times = np.random.default_rng(0).exponential(5, 1000)
model, history, converged = fastem.em.run(Lifetime(1.0), (np.minimum(times, 2), times > 2))
