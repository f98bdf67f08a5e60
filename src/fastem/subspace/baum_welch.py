"""From frames to each utterance's statistics, under a universal background model (UBM)."""

from typing import Any, cast

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .._core import Kernels, thread_count
from ..aliases import Data, Posteriors
from ..data import Dataset, read_sequences
from ..data.checks import is_sparse
from ..data.dataset import part
from ..data.matrices import contiguous
from ..data.memory import zeros
from ..data.sequences import holds_sequences, join_sequences
from ..emissions import Gaussian
from ..estimator.threads import on_threads
from ..inference.model import ROUNDING
from ..mixture import GaussianMixture
from .statistics import BaumWelchStatistics, all_within

BLOCK = 256  # utterances: enough for matrix products to run at full speed


def baum_welch(
    ubm: GaussianMixture,
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    posteriors: Posteriors = None,
    n_threads: int | None = None,
) -> BaumWelchStatistics:
    """Compute each utterance's Baum-Welch statistics under a universal background model (UBM).

    `TotalVariability` accepts them in place of frames, so they can be computed once and reused.

    Parameters
    ----------
    ubm : GaussianMixture
        A fitted mixture of K components, with any covariance type. Its `top_n` applies.
    X : list of arrays of shape (n_frames, D), or one such array
        The utterances, as a list or concatenated.
    lengths : array-like of shape (n_utterances,), optional
        The number of frames in each utterance, if they are concatenated.
    posteriors : array or sparse array of shape (n_frames, K), or a list of them, optional
        Each frame's component probabilities, to use instead of those from the UBM. They are not
        normalised, and need not sum to 1.
    n_threads : int, optional
        The number of threads. By default, the UBM's.

    Returns
    -------
    BaumWelchStatistics

    Examples
    --------
    >>> ubm = fastem.GaussianMixture.from_parameters([0.5, 0.5], [[-5], [5]], [[1], [1]], "diag")
    >>> fastem.subspace.baum_welch(ubm, [np.array([[-5.0], [4], [6]])]).counts.round()
    array([[1., 2.]])
    """
    with on_threads(require_ubm(ubm).n_threads), on_threads(n_threads):
        recordings = Recordings(X, lengths, posteriors)
        (K, D), n = gaussians(ubm).means.shape, len(recordings.lengths)
        first, counts, second = zeros((n, K, D)), zeros((n, K)), 0
        for utterances in block_slices(n):
            out = counts[utterances], first[utterances]
            block = recordings.statistics(ubm, utterances, out)
            second = second + block.second
    return BaumWelchStatistics(counts, first, block.centres.copy(), second)


def require_ubm(ubm: object) -> GaussianMixture:
    """Return `ubm` if it is a Gaussian mixture with valid parameters."""
    if not isinstance(ubm, GaussianMixture):
        raise ValueError(f"ubm must be a fitted fastem.GaussianMixture, not {ubm!r}.")
    if ubm.uniform_noise:
        raise ValueError("ubm must be a mixture of Gaussians alone, without uniform_noise.")
    ubm._model()
    return ubm


def gaussians(ubm: GaussianMixture) -> Gaussian:
    """Return a UBM's components."""
    emission = ubm._model().emission
    assert isinstance(emission, Gaussian)
    return emission


def block_slices(n_utterances: int) -> list[slice]:
    """Cut the utterances into blocks."""
    return [slice(i, min(i + BLOCK, n_utterances)) for i in range(0, n_utterances, BLOCK)]


class Recordings:
    """Utterances as the user passed them. They are joined and checked a block at a time."""

    def __init__(self, X: Any, lengths: ArrayLike | None, posteriors: Any) -> None:
        self.is_listed = holds_sequences(X, lengths) and lengths is None
        if self.is_listed:
            self.X: Any = list(X)
            self.lengths = np.array([np.shape(item)[:1] or (0,) for item in X])[:, 0]
            if not self.lengths.all():
                raise ValueError(f"Utterance {self.lengths.argmin()} has no rows; leave it out.")
            first, _, self.names = join_sequences(self.X[:1], None)
        else:
            self.X, self.lengths, self.names = join_sequences(X, lengths)
            first = self.X
        self.n_features = first.shape[1]
        self.edges = np.append(0, np.cumsum(self.lengths))
        self.posteriors = None if posteriors is None else self._aligned(posteriors)

    def _aligned(self, posteriors: Any) -> Any:
        """Check that the posteriors have a row for each frame."""
        if isinstance(posteriors, list | tuple) and posteriors and np.ndim(posteriors[0]) == 2:
            if len(posteriors) != len(self.lengths):
                raise ValueError(
                    f"There are {len(self.lengths)} utterances, but posteriors for "
                    f"{len(posteriors)}. Pass one array for each utterance."
                )
            width = np.shape(posteriors[0])[1]
            for index, shape in enumerate(map(np.shape, posteriors)):
                if shape != (self.lengths[index], width):
                    raise ValueError(
                        f"posteriors[{index}] has shape {shape}, but needs a row for each of "
                        f"{self.lengths[index]} frames and a column for each component."
                    )
            return list(posteriors)
        matrix = posteriors.tocsr() if is_sparse(posteriors) else np.asarray(posteriors)
        if matrix.ndim == 3:
            return self._aligned(list(matrix))
        if matrix.ndim != 2 or matrix.shape[0] != self.edges[-1]:
            raise ValueError(
                f"posteriors has shape {matrix.shape}, but needs a row for each of "
                f"{self.edges[-1]} frames and a column for each component."
            )
        return matrix

    def statistics(
        self,
        ubm: GaussianMixture,
        utterances: slice,
        out: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> BaumWelchStatistics:
        """Return the statistics of consecutive utterances, with `counts` and `first` in `out`."""
        rows = slice(self.edges[utterances.start], self.edges[utterances.stop])
        try:
            frames, posteriors = self._frames(utterances, rows), self._posteriors(utterances, rows)
            return frame_statistics(ubm, frames, posteriors, out)
        except ValueError as error:
            if utterances.start == 0:
                raise
            raise ValueError(f"Counting from utterance {utterances.start}: {error}") from None

    def _frames(self, utterances: slice, rows: slice) -> Dataset:
        if self.is_listed:
            frames = read_sequences(self.X[utterances])
            if self.names and frames.names not in (None, self.names):
                raise ValueError(f"The columns are {frames.names}, not {self.names}.")
        else:
            frames = read_sequences(self.X[rows], self.lengths[utterances])
            frames.names = self.names
        frames.require_complete("Baum-Welch statistics")
        return frames

    def _posteriors(self, utterances: slice, rows: slice) -> Any:
        if not isinstance(self.posteriors, list):
            return part(self.posteriors, rows)
        if any(map(is_sparse, parts := self.posteriors[utterances])):
            return scipy.sparse.vstack(parts, format="csr")
        return np.concatenate(parts)


def frame_statistics(
    ubm: GaussianMixture,
    frames: Dataset,
    posteriors: Any = None,
    out: tuple[np.ndarray, np.ndarray] | None = None,
) -> BaumWelchStatistics:
    """Return the statistics of complete sequences in memory. `posteriors` is dense or CSR."""
    model, frames = ubm._bind(frames)
    scorer, components, n_threads = model.scorer(frames), gaussians(ubm), thread_count()
    shape = frames.n_items, *components.means.shape
    counts, first = out or (np.empty(shape[:2]), np.empty(shape))
    X, kernel = frames.values(dtype=scorer.dtype), cast("Kernels.Gaussian", scorer.kernel)
    run = scorer.core.UtterancePass(kernel, X, frames.edges, counts, first)
    if posteriors is None:
        totals = run.infer(model.weights, n_threads, ROUNDING[scorer.dtype], model.top_n)
    else:
        values = _checked_values(posteriors, model.n_components, scorer.dtype)
        if is_sparse(posteriors):
            columns = contiguous(posteriors.indices, np.int64)
            starts = contiguous(posteriors.indptr, np.int64)
            totals = run.accumulate_sparse(values, columns, starts, n_threads)
        else:
            totals = run.accumulate(values, n_threads)
    second = components.unpack(totals[1:]).second
    return BaumWelchStatistics(counts, first, components.means, second)


def _checked_values(posteriors: Any, K: int, dtype: type) -> np.ndarray:
    """Return a dense matrix, or the stored values of a sparse one, ready for the kernel."""
    if posteriors.shape[1] != K or posteriors.dtype.kind not in "biuf":
        raise ValueError(
            f"posteriors must hold numbers for the UBM's {K} components, but has "
            f"{posteriors.shape[1]} columns of {posteriors.dtype}."
        )
    values = contiguous(posteriors.data if is_sparse(posteriors) else posteriors, dtype)
    if values.size and not all_within(values.reshape(-1, 1), 0.0):
        entries = scipy.sparse.coo_array(posteriors)
        bad = np.argmin((entries.data >= 0) & np.isfinite(entries.data.astype(dtype)))
        raise ValueError(
            f"posteriors must be finite and non-negative, but has {entries.data[bad]} in "
            f"row {entries.row[bad]}, column {entries.col[bad]}."
        )
    return values
