"""The default prior for Gaussian components, which is measured from the data.

Its scale is the covariance within clusters. The covariance of all the data would inflate tight
clusters that lie far apart. The prior depends on neither the number of components nor the seed,
so the lower bounds of different fits to the same data can be compared.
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
MOST_PARTS = 32  # k-means clusters
# A column is categorical if its variance within clusters is under this fraction of its resolution.
LEAST_SPREAD = 1e-3
# A cluster is tight if it has under this fraction of the clusters' mean variance. The clusters into
# which k-means cuts one smooth distribution differ by less.
TIGHT = 1 / 25
LEAST_VALUES = 24  # distinct values that a cluster needs for its variance to be reliable
NORMAL_IQR = 1.349  # a Gaussian's interquartile range, in standard deviations


class Scales(NamedTuple):
    """The measurements of the data from which the default prior is built.

    Attributes
    ----------
    mean : ndarray of shape (D,)
        The mean of the data.
    mean_precision : float
        Small enough for the prior on the means to cover all the data.
    covariance : ndarray
        The covariance within clusters: (D, D), or (D,) if "diag", or a number if "spherical".
    """

    mean: np.ndarray
    mean_precision: float
    covariance: np.ndarray


def measure_scales(frames: Dataset, covariance_type: str, centres: np.ndarray | None) -> Scales:
    """Measure the scales on a fixed sample of the rows, which k-means divides into many clusters.

    `centres`, of shape (D,) or (K, D), are the prior's means if the user has given them.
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
    # Follow the tightest cluster. A prior that is too wide would dominate its covariance, whereas
    # one that is too narrow lowers the bound only by the logarithm of the ratio.
    ratios = least_variances(X, labels) / variances
    factors = np.sqrt(np.where(ratios < TIGHT, ratios, 1))
    within *= np.outer(factors, factors) if is_full else factors**2
    variances = matrices.diagonal(within)[0]
    if centres is not None:
        totals = totals + (np.atleast_2d(centres - whole.means[0]) ** 2).max(axis=0)
    if len(form.shape(1, D)) == 1:  # spherical
        return Scales(whole.means[0], variances.sum() / totals.sum(), variances.mean())
    within = within if form.is_diagonal else matrices.as_matrices(within)
    return Scales(whole.means[0], (variances / totals).min(), within[0])


def least_variances(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each column's smallest variance in any cluster, or infinity if none is large enough.

    Each distinct value counts once, so that binary or rounded values are not mistaken for tight
    clusters. The variance is estimated from the quartiles, because a k-means cluster that holds a
    tight group of rows also holds some of their neighbours.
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
