# The code blocks of docs/emissions.md in version 0.1.0. Do not edit.

import numpy as np
import fastem
from fastem.emissions import Gaussian, Poisson, Product

rng = np.random.default_rng(0)
group = rng.integers(2, size=500)
table = np.column_stack([rng.normal(4 * group), rng.poisson(2 + 8 * group), rng.normal(-3 * group)])

mixed = Product([(Gaussian(), [0, 2]), (Poisson(), 1)])  # or a data frame's column names
model = fastem.Mixture(mixed, 2, random_state=0).fit(table)
model.emission_[0].means, model.emission_[1].rates
