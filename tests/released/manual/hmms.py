# The code blocks of docs/hmms.md in version 0.1.0. Do not edit.

import numpy as np
import fastem
from fastem.emissions import Autoregressive, Gaussian

truth = fastem.HMM.from_parameters(
    [1, 0], [[0.95, 0.05], [0.1, 0.9]], Gaussian("diag", means=[[0], [3]], covariances=[[1], [2]])
)
sequences = [truth.sample(length, random_state=length)[0] for length in (200, 300, 400)]
X, lengths = np.vstack(sequences), [200, 300, 400]

hmm = fastem.GaussianHMM(2, random_state=0).fit(sequences)  # or .fit(X, lengths)
hmm.startprob_, hmm.transmat_, hmm.means_, hmm.covars_

paths = hmm.sample_paths(X, lengths, n_paths=10)
states, observations = hmm.forecast(sequences[0], n_steps=5)

live = hmm.online_filter()  # can be copied, pickled or saved between frames
for value in (0.1, 2.9, 3.4):
    probabilities = live.update(value)
live.log_likelihood, live.forecast(2)

import pandas as pd

rng = np.random.default_rng(0)
volatility = np.repeat([0.005, 0.02] * 3, 200)
days = pd.bdate_range("2020-01-01", periods=1200)
returns = pd.Series(volatility * rng.standard_t(4, 1200), days, name="return")

heavy = fastem.HMM(fastem.emissions.StudentT(), stationary=True, random_state=0)
regimes = fastem.select(heavy, returns, n_components=[1, 2, 3]).best_estimator_
regimes.filter(returns)[-1], regimes.forecast(returns, n_steps=5).states

labels = np.full(len(X), -1)
labels[np.argmax(X)] = 0  # call the high state 0
named = fastem.GaussianHMM(2).fit(X, lengths, labels=labels, sample_weight=[1, 1, 2])
adapted = hmm.adapt(sequences[0] + 0.5, relevance=16)

switching = fastem.HMM(Autoregressive(order=1), 2, random_state=0).fit(sequences)
switching.emission_.coefficients

log_emissions = -0.5 * (X - [0, 3]) ** 2  # (frames, K); from a neural network, say
smoothed = fastem.hmm.forward_backward(log_emissions, hmm.startprob_, hmm.transmat_, lengths)
smoothed.log_likelihood, smoothed.posteriors, smoothed.transitions
path = fastem.hmm.viterbi(log_emissions, hmm.startprob_, hmm.transmat_, lengths).path
