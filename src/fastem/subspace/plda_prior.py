"""PLDA's prior: pseudo-observations that regularise the covariances when data are scarce."""

import numpy as np
import scipy

from ..bayes.moments import Moments
from ..storage.files import Storable
from .pooled import Pool
from .speakers import LEAST_NOISE, Speakers

AMPLE = 4  # degrees of freedom per dimension; a precision is then too large by only a third


class ImaginaryData(Storable):
    """Imaginary speakers and within-speaker deviations (contrasts), with uncorrelated columns.

    They have the variances of the real data, and their log-likelihood is the log-prior. So EM on
    both sets together is MAP estimation, in each form of PLDA and with minimum divergence.

    Parameters
    ----------
    data : Speakers
    weight : float or None
        The number of imaginary speakers, and of contrasts. None chooses it from the data.
    is_low_rank : bool
        Whether the speaker subspace has less than full rank. Each imaginary speaker then has one
        vector, since the part of a mean outside the subspace adds to the noise for every vector.
    """

    centre: np.ndarray
    within_variances: np.ndarray
    mean_variances: np.ndarray
    onto_span: np.ndarray | None
    size: float
    real_size: float
    n_speakers: float
    n_contrasts: float

    def __init__(self, data: Speakers, weight: float | None, is_low_rank: bool = False) -> None:
        n_speakers = len(data.sizes)
        self.centre, self.real_size = data.centre, data.typical_size
        self.size = 1.0 if is_low_rank else self.real_size
        self.within_variances = data.within_variances
        self.mean_variances = np.maximum(
            data.between.diagonal() / (n_speakers - 1), self.within_variances / self.real_size
        )
        if weight is None:
            self.n_contrasts = _weight(data.within, data.n_contrasts, self.within_variances)
            self.n_speakers = _weight(data.between, n_speakers - 1, self.mean_variances)
        else:
            self.n_contrasts = self.n_speakers = weight
        self.onto_span = _onto_span(data) if self.n_speakers else None

    def __bool__(self) -> bool:
        return self.n_contrasts + self.n_speakers > 0

    def mean_root(self, size: float) -> np.ndarray:
        """Return rows, (d, d), whose gram is the scatter of the means, at `size` vectors each."""
        variances = self.mean_variances + self.within_variances * (1 / size - 1 / self.real_size)
        scales = np.sqrt(self.n_speakers * variances)
        return np.diag(scales) if self.onto_span is None else scales[:, None] * self.onto_span

    def pool(self) -> Pool:
        """Return the data as the E-step takes them."""
        count, root = self.n_speakers * self.size, np.sqrt(self.size) * self.mean_root(self.size)
        moments = Moments(
            counts=np.array([count]),
            centres=self.centre[None],
            first=np.zeros((1, len(self.centre))),
            second=(root.T @ root + np.diag(self.n_contrasts * self.within_variances))[None],
        )
        rows = scipy.linalg.block_diag(root, np.sqrt(count))
        # An imaginary speaker is only a mean, and so one observation of the noise.
        group = np.array([self.size]), np.array([self.n_speakers]), np.array([len(rows)])
        return Pool(rows, *group, moments, self.n_speakers + self.n_contrasts)


def _onto_span(data: Speakers) -> np.ndarray | None:
    """Return the map, (d, d), onto the span of the vectors, if some columns depend on others.

    Outside the span there is no noise, so any imaginary difference would dominate the scores.
    """
    scales, moments = np.sqrt(data.within_variances), data.pool.moments
    if data.total_weight <= 2 * len(scales):  # too few to tell
        return None
    values, axes = np.linalg.eigh(moments.about(moments.means).second[0] / scales / scales[:, None])
    flat = axes[:, values < LEAST_NOISE * data.total_weight]
    if not flat.size:
        return None
    return np.eye(len(scales)) - (flat / scales[:, None]) @ (flat.T * scales)


def _weight(scatter: np.ndarray, dof: int, variances: np.ndarray) -> float:
    """Return how many uncorrelated observations to add to a scatter matrix.

    It is the weight of the inverse-Wishart prior under which the scatter is likeliest, so strong
    correlations are kept; and it fades to 0 as the data become ample.
    """
    d = len(variances)
    scarcity = 1 - dof / (AMPLE * d)
    if scarcity <= 0:
        return 0.0
    scales = np.sqrt(variances)
    spectrum = np.maximum(np.linalg.eigvalsh(scatter / scales / scales[:, None]), 0)
    weights = d * np.logspace(1, -4, 101)[:, None]
    halves = (weights + d + 1 - np.arange(d)) / 2
    evidence = (
        scipy.special.gammaln(halves + dof / 2)
        - scipy.special.gammaln(halves)
        - (weights + d + 1) / 2 * np.log1p(spectrum / weights)
        - dof / 2 * np.log(weights + spectrum)
    )
    return float(scarcity * weights[evidence.sum(axis=1).argmax(), 0])
