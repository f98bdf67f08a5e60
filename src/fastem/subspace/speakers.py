"""Vectors grouped by speaker, reduced to PLDA's sufficient statistics."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from .._core import kernels
from .._core.blas import serial_blas
from ..aliases import Data
from ..bayes.moments import Moments
from ..data import Dataset, read_frames
from ..data.checks import as_names
from ..data.memory import require_memory
from ..data.reading import annotate
from ..data.source import is_source
from ..data.streams import open_source, survey
from ..emissions.scatter import gram, scatter_about, square_root
from .pooled import Pool, column_scales
from .preprocessing import Preprocessing

LEAST_NOISE = 1e-6  # of each column's variance within speakers, in any direction


def read_vectors(X: Data) -> Dataset:
    """Check vectors, (n, D)."""
    frames = read_frames(X)
    frames.require_complete("PLDA")
    return frames


def read_speakers(X: Any, speakers: Any) -> tuple[Dataset, np.ndarray]:
    """Check vectors and their speakers. Return the speakers' names, which `labels` index."""
    if is_source(X):
        advice = (
            "There are no speakers for {}. Pass them all, or give each fastem.Batch its own as "
            "labels."
        )
        wanted = {"sample_weight": None, "labels": speakers}
        frames, found = survey(open_source(X), False, None, wanted, {"labels": advice})
        speakers = found["labels"]
        if found["sample_weight"] is not None:
            raise ValueError("PLDA takes no weights, but the batches have them. Remove them.")
        annotate(frames).require_complete("PLDA")
    else:
        frames = read_vectors(X)
    names = np.asarray(as_names(speakers))
    if names.shape != (len(frames),):
        raise ValueError(
            f"speakers must name the speaker of each of the {len(frames)} vectors, but has shape "
            f"{names.shape}."
        )
    try:
        is_missing = np.ma.getmask(speakers) | (names != names) | np.equal(names, None)  # type: ignore[call-overload]
        if is_missing.any():
            raise ValueError(f"speakers[{is_missing.argmax()}] is missing. Leave that vector out.")
        names, labels = np.unique(names, return_inverse=True)
    except TypeError:
        raise ValueError(
            "speakers must be all numbers or all strings, with none missing."
        ) from None
    frames.labels = labels.astype(np.int64, copy=False)
    return frames, names


def _triangle(rows: np.ndarray) -> np.ndarray:
    """Return rows with the same `gram` that are 0 below their diagonal."""
    if len(rows) > 2 * rows.shape[1]:
        rows = square_root(gram(rows))
    return np.triu(scipy.linalg.lapack.dgeqrt(min(32, *rows.shape), rows)[0][: rows.shape[1]])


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
    def __init__(self, frames: Dataset, preprocessing: Preprocessing) -> None:
        assert frames.labels is not None
        self.frames, self.preprocessing = frames, preprocessing
        self.sizes = np.bincount(frames.labels)
        self.total_weight, self.n_contrasts = len(frames), len(frames) - len(self.sizes)
        d = preprocessing.n_outputs(frames.n_features)
        require_memory(8 * d * (2 * len(self.sizes) + 40 * d), f"PLDA in {d} dimensions")

        # These functions may be sent to a cluster's workers, so they must not refer to `self`.
        def blocks(piece: Dataset) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            assert piece.labels is not None
            for rows in piece.spans():
                yield preprocessing.apply(piece.values(rows, piece.dtype)), piece.labels[rows]

        def sum_up(piece: Dataset) -> tuple[np.ndarray, np.ndarray]:
            is_present = np.bincount(np.asarray(piece.labels)) > 0
            sums, places = np.zeros((is_present.sum(), d)), np.cumsum(is_present) - 1
            for X, labels in blocks(piece):
                kernels(X.dtype).group_sums(X, places[labels], sums)
            return np.flatnonzero(is_present), sums

        def scatter(piece: Dataset) -> Any:
            return sum(scatter_about(X, means, labels)[:-1, :-1] for X, labels in blocks(piece))

        means = np.zeros((len(self.sizes), d))
        for present, sums in frames.map(sum_up):
            means[present if len(present) < len(means) else ...] += sums
        means /= self.sizes[:, None]
        self.means, self.within, self.centre = means, frames.total(scatter), means.mean(axis=0)

    @cached_property
    def pool(self) -> Pool:
        """The speakers, grouped by their number of vectors. The largest groups come first."""
        d, order = len(self.centre), np.argsort(self.sizes, kind="stable")
        edges = 1 + np.flatnonzero(np.diff(self.sizes[order]))
        members = sorted(np.split(order, edges), key=len, reverse=True)
        n_items, sizes = np.array([(len(own), self.sizes[own[0]]) for own in members]).T
        groups, n_triangles = [], int((2 * n_items > d).sum())
        with serial_blas:
            for index, own in enumerate(members):
                rows = np.ones((len(own), d + 1))
                np.subtract(self.means[own], self.centre, out=rows[:, :-1])
                rows *= np.sqrt(sizes[index])
                groups.append(_triangle(rows) if index < n_triangles else rows)
            rows = np.concatenate(groups)
            between = gram(rows)
        moments = Moments(
            counts=np.array([float(self.total_weight)]),
            centres=self.centre[None],
            first=between[None, -1, :-1],
            second=(between[:-1, :-1] + self.within)[None],
        )
        n_rows = np.array([len(group) for group in groups])
        weight = float(self.total_weight)
        return Pool(rows, sizes.astype(float), n_items, n_rows, moments, weight, n_triangles)

    @cached_property
    def between(self) -> np.ndarray:
        """The scatter of the speakers' means about `centre`, each counting once, (d, d)."""
        pool = self.pool
        with serial_blas:
            return gram(pool.rows, np.repeat(1 / pool.sizes, pool.n_rows))[:-1, :-1]

    @property
    def typical_size(self) -> float:
        """The harmonic mean of the speakers' numbers of vectors."""
        return float(1 / np.mean(1 / self.sizes))

    @cached_property
    def within_variances(self) -> np.ndarray:
        """Each column's within-speaker variance, or half its total variance if that is 0, (d,)."""
        total = self.pool.moments.second[0].diagonal() / self.total_weight
        total = column_scales(total, self.centre)
        within = self.within.diagonal() / max(1, self.n_contrasts)
        return np.where(within > 1e-13 * total, within, total / 2)

    @property
    def floor(self) -> np.ndarray:
        """The lower limit of the noise variances, (d,)."""
        return LEAST_NOISE * self.within_variances
