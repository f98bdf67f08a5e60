# The code blocks of docs/files.md in version 0.1.0. Do not edit.

import fastem

model = fastem.GaussianMixture.from_parameters([1.0], [[0.0]], [[[1.0]]])
model.save("model.npz")
same = fastem.load("model.npz")
