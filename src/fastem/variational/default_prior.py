"""A prior for Gaussian components that follows the data's units.

It is scaled to the spread within clusters. The spread of the data as a whole would inflate tight
clusters that lie far apart. It depends on neither the number of components nor the seed, so the
bounds of different fits to the same data can be compared.
"""

from typing import NamedTuple

import numpy as np

from ..data import Dataset
from ..data.sampling import subsample
from ..emissions import Gaussian
from ..emissions.clustering import Clusterer, standardize
from ..parameters import matrices
from ..parameters.covariances import read_form

SAMPLE_SIZE = 4096
MOST_PARTS = 32
LEAST_SPREAD = 1e-3  # of a column's finest detail; less spread than this means categories
TIGHT = 1 / 25  # of the parts' mean variance; the parts of one smooth cluster differ by less
LEAST_VALUES = 24  # distinct ones, for a part's own variance to be believed
NORMAL_IQR = 1.349  # standard deviations


class Scales(NamedTuple):
    """What a default prior takes from the data.

    Attributes
    ----------
    mean : ndarray of shape (D,)
    mean_precision : float
        So small that the prior on the means reaches all the data.
    covariance : ndarray
        Within clusters: (D, D), (D,) if diag, or a number if spherical.
    """

    mean: np.ndarray
    mean_precision: float
    covariance: np.ndarray


def measure_scales(frames: Dataset, covariance_type: str, centres: np.ndarray | None) -> Scales:
    """Measure a fixed sample of the rows, and a fine partition of it.

    `centres`, (D,) or (K, D), are the prior's means if the user has given them.
    """
    rng, form = np.random.default_rng(0), read_form(covariance_type)
    rows = subsample(frames.unordered(), SAMPLE_SIZE, rng)
    X, D = rows.values(), rows.n_features
    n_distinct = 1 + (np.diff(np.sort(X.T), axis=1) > 0).sum(axis=1).max()
    n_parts = min(MOST_PARTS, round(n_distinct**0.5))
    rough = Clusterer(X, rows.weights).run(n_parts, rng)[0]
    labels = Clusterer(standardize(X, rough), rows.weights, True).run(n_parts, rng)[0]

    is_full = not form.is_diagonal and len(rows) - n_parts >= 2 * D
    blank = Gaussian("tied" if is_full else "diag").prepare(rows, MOST_PARTS)
    whole = blank.start(rows, np.zeros(len(rows), np.int64), 1)
    sizes = np.bincount(labels, rows.weights, n_parts)
    within = np.average(blank.start(rows, labels, n_parts).covariances, 0, sizes)[None]
    variances, totals = matrices.diagonal(within)[0], matrices.diagonal(whole.covariances)[0]
    variances[...] = np.where(
        variances < LEAST_SPREAD * np.asarray(blank.detail), totals, variances
    )
    # Too wide a prior swamps a tight cluster, but too narrow a one costs only its logarithm.
    ratios = least_variances(X, labels) / variances
    factors = np.sqrt(np.where(ratios < TIGHT, ratios, 1))
    within *= np.outer(factors, factors) if is_full else factors**2
    variances = matrices.diagonal(within)[0]
    if centres is not None:
        totals = totals + (np.atleast_2d(centres - whole.means[0]) ** 2).max(axis=0)
    if len(form.shape(1, D)) == 1:  # one variance serves all columns
        return Scales(whole.means[0], variances.sum() / totals.sum(), variances.mean())
    within = within if form.is_diagonal else matrices.as_matrices(within)
    return Scales(whole.means[0], (variances / totals).min(), within[0])


def least_variances(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each column's variance in the part where it is least, or else infinity.

    Each value counts once, so that flags and rounding do not pass for tight clusters. Quartiles
    give the spread, since a part that holds a tight cluster also holds its surroundings.
    """
    least = np.full(X.shape[1], np.inf)
    for part in np.flatnonzero(np.bincount(labels) >= LEAST_VALUES):
        values = np.sort(X[labels == part], axis=0)
        ranks = np.cumsum(np.diff(values, axis=0, prepend=-np.inf) > 0, axis=0)
        quartiles = [(ranks > share * ranks[-1]).argmax(axis=0) for share in (0.25, 0.75)]
        low, high = np.take_along_axis(values, np.array(quartiles), axis=0)
        variances = np.where(ranks[-1] >= LEAST_VALUES, ((high - low) / NORMAL_IQR) ** 2, np.inf)
        least = np.minimum(least, variances)
    return least
