"""How much work a search may do, counted in vector operations (about 10^10 per second)."""

import numpy as np

from ..data import Dataset
from ..emissions.base import Emission
from ..emissions.members import cost
from ..inference.model import LatentModel, row_work

ITERATION_OVERHEAD = 1e6  # what Python adds to an iteration
SAMPLE_WORK = 3e7  # a pass over the sample
BUDGET = 2.5e9  # for starts and moves that may come to nothing
BUDGET_PER_TERM = 3e4  # per row, column and component; gives 1,000 rows of latent classes 12 starts
PATIENCE = 2  # multiplies an HMM's budgets, as states take longer to find than clusters
# Below this many rows per component, reassigning a few rows gives another local optimum, which no
# move reaches. The published fits that a single start missed had 15 to 38 rows per component.
SCARCE_ROWS = 50
SCARCE_BUDGET = 600 * ITERATION_OVERHEAD  # a dozen starts


def is_scarce(data: Dataset, n_components: int) -> bool:
    """Return whether there are too few rows to trust a single start."""
    return data.total_weight < SCARCE_ROWS * n_components * data.nat


def budget(data: Dataset, view: np.ndarray, n_components: int) -> float:
    """Return the work that a search may spend. It is less for small data, which should fit fast."""
    n_rows = data.total_weight / data.nat
    least = SCARCE_BUDGET * is_scarce(data, n_components)
    return float(np.clip(BUDGET_PER_TERM * n_rows * view.shape[1] * n_components, least, BUDGET))


def pricing_work(model: LatentModel, sample: Dataset) -> float:
    """Estimate the work of pricing a model's moves, by a formula fitted to timings over K, N, D."""
    overhead = 5 * ITERATION_OVERHEAD * (1 + model.n_components)
    return overhead + 10 * model.work(sample) + 300 * len(sample) * (4 + sample.n_features)


def fewest_rows(emission: Emission, frames: Dataset) -> int:
    """Return how many rows give a usable estimate of one component."""
    return max(30, int(cost(emission, frames.n_features) ** 0.5 * 5))


def sample_size(emission: Emission, n_components: int, frames: Dataset, factor: int = 1) -> int:
    """Return how many rows to search on: enough for rare clusters, where that is affordable."""
    affordable = SAMPLE_WORK / row_work(emission, n_components, frames)
    least = n_components * fewest_rows(emission, frames)
    return int(max(least, min(affordable, factor * max(10_000, 2000 * n_components))))
