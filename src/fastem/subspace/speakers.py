"""Vectors grouped by speaker, reduced to what PLDA needs of them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._core import kernels
from .._core.blas import serial_blas
from ..data import Frames, read_frames
from ..em.moments import Moments
from ..emissions.pooled import Pool, gram, scatter_about, square_root
from .base import column_scales
from .preprocessing import Preprocessing


def read_vectors(X: Any) -> Frames:
    """Check vectors, (n, D)."""
    frames = read_frames(X)
    frames.require_complete("PLDA")
    return frames


def read_speakers(X: Any, speakers: Any) -> Frames:
    """Check vectors and their speakers, and number the speakers from 0 in `labels`."""
    frames, names = read_vectors(X), np.asarray(speakers)
    if names.shape != (len(frames),):
        raise ValueError(
            f"speakers must name the speaker of each of the {len(frames)} vectors, but has shape "
            f"{names.shape}."
        )
    try:
        is_missing = np.ma.getmaskarray(speakers) | (names != names) | np.equal(names, None)  # type: ignore[call-overload]
        if is_missing.any():
            raise ValueError(f"speakers[{is_missing.argmax()}] is missing.")
        frames.labels = np.unique(names, return_inverse=True)[1].astype(np.int64, copy=False)
    except TypeError:
        raise ValueError(
            "speakers must be all numbers or all strings, with none missing."
        ) from None
    return frames


class Speakers:
    """The preprocessed vectors of known speakers.

    Attributes
    ----------
    sizes : ndarray of shape (n_speakers,)
    means : ndarray of shape (n_speakers, d)
    within : ndarray of shape (d, d)
        The scatter of the vectors about their speakers' means.
    n_contrasts : int
        Its degrees of freedom.
    """

    @serial_blas
    def __init__(self, frames: Frames, preprocessing: Preprocessing, n_threads: int | None) -> None:
        assert frames.labels is not None
        self.frames, self.preprocessing, self.n_threads = frames, preprocessing, n_threads
        self.sizes = np.bincount(frames.labels)
        self.total_weight, self.n_contrasts = len(frames), len(frames) - len(self.sizes)
        d = preprocessing.n_outputs(frames.n_features)
        self.means, self.within = np.zeros((len(self.sizes), d)), np.zeros((d, d))
        for X, labels in self._blocks():
            kernels(X.dtype).group_sums(X, labels, self.means)
        self.means /= self.sizes[:, None]
        for X, labels in self._blocks():
            self.within += scatter_about(X, self.means, n_threads, labels)[:-1, :-1]
        self.centre = self.means.mean(axis=0)

    def _blocks(self) -> Iterator[tuple[np.ndarray, Any]]:
        frames: Any = self.frames
        for rows in frames.spans():
            X = self.preprocessing.apply(frames.values(rows, frames.dtype), self.n_threads)
            yield X, frames.labels[rows]

    @cached_property
    def pool(self) -> Pool:
        """The speakers, grouped by their number of vectors."""
        d, order = len(self.centre), np.argsort(self.sizes, kind="stable")
        sizes, n_items = np.unique(self.sizes, return_counts=True)
        groups = []
        with serial_blas:
            for size, members in zip(sizes, np.split(order, np.cumsum(n_items[:-1])), strict=True):
                rows = np.ones((len(members), d + 1))
                np.subtract(self.means[members], self.centre, out=rows[:, :-1])
                rows *= np.sqrt(size)
                is_many = len(rows) > 2 * (d + 1)
                groups.append(square_root(gram(rows, self.n_threads)) if is_many else rows)
            rows = np.concatenate(groups)
            between = gram(rows, self.n_threads)
        moments = Moments(
            counts=np.array([float(self.total_weight)]),
            centres=self.centre[None],
            first=between[None, -1, :-1],
            second=(between[:-1, :-1] + self.within)[None],
        )
        n_rows = np.array([len(group) for group in groups])
        return Pool(rows, sizes.astype(float), n_items, n_rows, moments, float(self.total_weight))

    @cached_property
    def between(self) -> np.ndarray:
        """The scatter of the speakers' means about `centre`, each counting once, (d, d)."""
        pool = self.pool
        with serial_blas:
            return gram(pool.rows, self.n_threads, np.repeat(1 / pool.sizes, pool.n_rows))[:-1, :-1]

    @property
    def typical_size(self) -> float:
        """The size of speaker whose mean is as noisy as the average mean."""
        return float(1 / np.mean(1 / self.sizes))

    @cached_property
    def within_variances(self) -> np.ndarray:
        """Each column's variance within speakers or, where none shows, half its total, (d,)."""
        total = self.pool.moments.second[0].diagonal() / self.total_weight
        total = column_scales(total, self.centre)
        within = self.within.diagonal() / max(1, self.n_contrasts)
        return np.where(within > 1e-13 * total, within, total / 2)
