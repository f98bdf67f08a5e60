# The code blocks of docs/inspecting.md in version 0.1.0. Do not edit.

import numpy as np
import pandas as pd
import fastem
from fastem.emissions import Gaussian

markets = Gaussian("diag", means=[[0.1, 10], [-0.2, 14]], covariances=[[1, 2], [9, 4]])
truth = fastem.HMM.from_parameters([1, 0], [[0.98, 0.02], [0.05, 0.95]], markets)
days = pd.bdate_range("2020-01-01", periods=1000)
X = pd.DataFrame(truth.sample(1000, random_state=0)[0], days, ["return", "volume"])

hmm = fastem.GaussianHMM(2, random_state=0).fit(X)
print(hmm.summary())

filled = hmm.impute(X.mask(X > 18))
means = pd.DataFrame(hmm.means_, columns=hmm.feature_names_in_)

import matplotlib.pyplot as plt

figure, axes = plt.subplot_mosaic("aaa;bcc", figsize=(10, 6), layout="constrained")
fastem.plot.states(X["return"].cumsum().rename("total return"), hmm.predict(X), ax=axes["a"])
fastem.plot.transitions(hmm, ax=axes["b"])
fastem.plot.ellipses(hmm, X, ax=axes["c"])
figure.savefig("regimes.png", dpi=80)
