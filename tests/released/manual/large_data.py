# The code blocks of docs/large-data.md in version 0.1.0. Do not edit.

import numpy as np
import fastem

rng = np.random.default_rng(0)
paths = [f"part{i}.npy" for i in range(4)]
for i, path in enumerate(paths):
    np.save(path, rng.normal(5 * i, 1, (5000, 3)).astype(np.float32))

gmm = fastem.GaussianMixture(4, covariance_type="diag", random_state=0)
gmm.fit(paths, checkpoint="gmm.checkpoint").score(paths)

def load(path):
    X = np.load(path)
    return fastem.Batch(X, lengths=[100] * (len(X) // 100))


hmm = fastem.GaussianHMM(4, random_state=0).fit(fastem.Source(paths, load))

gmm.save("0.npz")
for job, path in enumerate(paths):
    fastem.load("0.npz").accumulate(path).save(f"sums{job}.npz")
total = sum(fastem.load(f"sums{job}.npz") for job in range(4))
fastem.load("0.npz").update(total).save("1.npz")
