"""A conjugate prior for the point estimate of a Gaussian."""

import numpy as np

from ..em.files import Storable
from . import covariances as forms
from .moments import Moments


class GaussianPrior(Storable):
    """The prior as imaginary data.

    Parameters
    ----------
    means : ndarray of shape (K, D)
    mean_counts : ndarray of shape (K,)
        Frames that lie at `means`. They count towards the mean and the scatter.
    scatter : ndarray of shape (K, D) or (K, D, D)
        Added to each component's scatter.
    counts : ndarray of shape (K,)
        Added to the count by which the scatter is divided.
    """

    def __init__(
        self, means: np.ndarray, mean_counts: np.ndarray, scatter: np.ndarray, counts: np.ndarray
    ) -> None:
        self.moments = Moments(
            counts=mean_counts,
            centres=means,
            first=np.zeros(means.shape),
            second=np.ascontiguousarray(scatter),
        )
        self.counts = counts

    def added_to(self, moments: Moments, counts: np.ndarray) -> tuple[Moments, np.ndarray]:
        """Return the moments and counts of the real and the imaginary data together."""
        return moments + self.moments, counts + self.counts

    def log_density(self, means: np.ndarray, covariances: np.ndarray) -> float:
        """Return the log-density up to a constant."""
        misfit = (self.moments.about(means).second * forms.invert(covariances)).sum()
        log_heights = np.log(forms.diagonal(forms.whiten(covariances))).sum(axis=1)
        return (self.counts * log_heights).sum() - 0.5 * misfit
