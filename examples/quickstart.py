"""Train a mixture and an HMM on real data that come with scikit-learn and statsmodels."""

import numpy as np
from sklearn.datasets import load_iris
from statsmodels.datasets import nile

import fastem

flowers, species = load_iris(return_X_y=True)
mixture = fastem.GaussianMixture(3, random_state=0).fit(flowers)
n_right = np.sum(mixture.predict(flowers) == species)
print(f"Iris: three clusters put {n_right} of {len(species)} flowers with their species.")

years, flow = nile.load_pandas().data[["year", "volume"]].to_numpy().T
hmm = fastem.GaussianHMM(2, random_state=0).fit(flow)
states = hmm.predict(flow)
for change in np.flatnonzero(np.diff(states)) + 1:
    before, after = hmm.means_[states[[change - 1, change]], 0]
    print(f"Nile: in {years[change]:.0f} the mean flow went from {before:.0f} to {after:.0f}.")
