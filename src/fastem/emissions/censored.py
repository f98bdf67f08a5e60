"""Families of which some values are known only to lie between bounds."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..bayes.moments import Moments
from ..data import Dataset, read_frames
from ..data.dataset import BLOCK_VALUES, Index
from ..em.statistics import Statistics
from ..parameters import matrices
from .boxes import MOST_SIDES, Box, within_box
from .gaussian import Gaussian
from .intervals import HALF_LOG_TAU, MOST_NODES, means_within, nodes_within, standard_normal
from .measured import Measured


class Censored(Measured):
    """The rows end with the lower and then the upper bounds, which are infinite unless they matter.

    Scoring finds the bounded cells' conditional moments, which are cached for `accumulate`.
    """

    _latest: tuple[np.ndarray, Any] | None = None

    def __init__(self, family: Any, columns: np.ndarray, data: Dataset) -> None:
        super().__init__(family, columns, data)
        self.width = 3 * len(columns)

    def beside(self, data: Dataset, rows: Index, values: np.ndarray) -> np.ndarray:
        assert data.bounds is not None
        bounds = data.bounds[rows][:, :, self.columns]
        bounds = np.where(np.isnan(values)[:, None], bounds, [[-np.inf], [np.inf]])
        lower, upper = bounds[:, 0], bounds[:, 1]

        def place(row: int) -> str:
            return data.place(np.arange(len(data))[rows][row])

        is_count = getattr(self.family, "support", "") == "counts"
        if is_count and (is_empty := np.ceil(lower) > upper).any():
            row, j = np.argwhere(is_empty)[0]
            raise ValueError(
                f"The bounds in {place(row)} are for a count, but no whole number lies from "
                f"{lower[row, j]:g} to {upper[row, j]:g}. Correct them; both ends are included."
            )
        if not is_count and (lower == upper).any():
            row, j = np.argwhere(lower == upper)[0]
            raise ValueError(
                f"Both bounds are {lower[row, j]:g} in {place(row)}, but one exact value of a "
                "continuous family has no probability. Put it in X."
            )
        sides = _is_bounded(lower, upper).sum(axis=1)
        if isinstance(self, CensoredGaussian) and self.is_joint and sides.max() > MOST_SIDES:
            raise ValueError(
                f"Under a full covariance a row can have at most {MOST_SIDES} bounded cells, but "
                f'{place(sides.argmax())} has {sides.max()}. Use covariance_type="diag".'
            )
        return np.hstack([lower, upper])

    @abstractmethod
    def _work_out(self, values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Iterator[Any]:
        """Yield what is known of the bounded cells, in parts."""

    def _parts(self, X: np.ndarray) -> Any:
        if self._latest and np.array_equal(self._latest[0], X, equal_nan=True):
            return self._latest[1]
        parts = self._work_out(*np.hsplit(X, 3))
        if len(X) * self.n_components * self._held > BLOCK_VALUES:
            return parts
        self._latest = X, list(parts)
        return self._latest[1]

    @property
    def _held(self) -> int:
        """The most values that the parts hold, for each row and component."""
        return len(self.columns) * MOST_NODES // 4


class CensoredColumns(Censored):
    """Independent columns. In the sums, weighted points stand for each distinct interval."""

    def _intervals(self, lower: np.ndarray, upper: np.ndarray) -> Iterator[tuple]:
        """Yield a column, some of its rows, each one's index among some intervals, and those."""
        is_bounded = _is_bounded(lower, upper)
        step = 1 + BLOCK_VALUES // (self.n_components * MOST_NODES * lower.shape[1])
        for j in np.flatnonzero(is_bounded.any(axis=0)):
            rows = np.flatnonzero(is_bounded[:, j])
            pairs = np.column_stack([lower[rows, j], upper[rows, j]]).view(complex)[:, 0]
            distinct, which = np.unique(pairs, return_inverse=True)
            for first in range(0, len(distinct), step):
                own, some = which // step == first // step, distinct[first : first + step]
                yield j, rows[own], which[own] - first, (some.real, some.imag)

    def _work_out(self, values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Iterator[Any]:
        for j, rows, which, ends in self._intervals(lower, upper):
            yield j, rows, which, nodes_within(self.family, j, *ends)

    def log_prob(self, X: np.ndarray) -> np.ndarray:
        scores = self.family.log_prob(X[:, : len(self.columns)])
        for _, rows, which, nodes in self._parts(X):
            scores[rows] += nodes.log_masses[which]
        return scores

    def accumulate(self, X: np.ndarray, posteriors: np.ndarray) -> Statistics:
        total = self.family.accumulate(X[:, : len(self.columns)], posteriors)
        for j, rows, which, nodes in self._parts(X):
            shares = np.column_stack([np.bincount(which, own) for own in posteriors[rows].T])
            weights = shares[..., None] * nodes.weights
            if (is_used := weights > 0).any():
                cells = np.full((np.count_nonzero(is_used), len(self.columns)), np.nan)
                cells[:, j], components = nodes.points[is_used], is_used.nonzero()[1].copy()
                own = self.family.tally(
                    read_frames(cells).replace(weights=weights[is_used]), components
                )
                total += own.replace(counts=0 * own.counts)  # the rows have been counted
        return total

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        values, lower, upper = np.hsplit(X, 3)
        filled = self.family.impute(values, posteriors)
        for j, rows, which, ends in self._intervals(lower, upper):
            means = np.nan_to_num(means_within(self.family, j, *ends))
            filled[rows, j] = np.vecdot(posteriors[rows], means[which])
        return np.hstack([filled, lower, upper])


Spread = Callable[[np.ndarray], np.ndarray]
Completion = tuple[np.ndarray, np.ndarray, Spread]  # `Completed`, without the rows


class Completed(NamedTuple):
    """Some rows of a `CensoredGaussian`, under each component.

    Attributes
    ----------
    rows : ndarray of shape (n,)
    scores : ndarray of shape (K, n)
    deviations : ndarray of shape (K, n, D)
        Of the expected rows from the means.
    spread : callable
        Takes posteriors, (K, n), and returns the weighted sums of the conditional covariances.
    """

    rows: np.ndarray
    scores: np.ndarray
    deviations: np.ndarray
    spread: Spread


class CensoredGaussian(Censored):
    """Rows without bounds go to the kernel. The others are completed by their expectations."""

    family: Gaussian

    @property
    def is_joint(self) -> bool:
        """Whether the columns depend on each other."""
        return not self.family.is_diagonal and len(self.columns) > 1

    @property
    def _held(self) -> int:
        return len(self.columns) + MOST_SIDES**2

    def _work_out(self, values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Iterator[Any]:
        is_bounded = _is_bounded(lower, upper)
        chosen = np.flatnonzero(is_bounded.any(axis=1))
        groups = [chosen]
        if self.is_joint:
            kinds = (1 * np.isnan(values[chosen]) + is_bounded[chosen]).astype(np.uint8, order="C")
            keys = kinds.view(f"V{kinds.shape[1]}")[:, 0]
            _, which, sizes = np.unique(keys, return_inverse=True, return_counts=True)
            groups = np.split(chosen[which.argsort(kind="stable")], sizes.cumsum()[:-1])
        complete = self._jointly if self.is_joint else self._by_column
        step = 1 + BLOCK_VALUES // (self.n_components * self._held)
        for group in groups:
            for rows in (group[first : first + step] for first in range(0, len(group), step)):
                yield Completed(rows, *complete(values[rows], lower[rows], upper[rows]))

    def _by_column(self, values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Completion:
        means, covariances = self.family.means[:, None], self.family.covariances
        scales, is_open = np.sqrt(matrices.diagonal(covariances))[:, None], np.isnan(values)
        z, columns = (values - means) / scales, is_open.nonzero()[1]
        logs, variances = -(z**2) / 2 - np.log(scales) - HALF_LOG_TAU, np.zeros(z.shape)
        logs[:, is_open], z[:, is_open], variances[:, is_open] = standard_normal(
            *(
                (own[is_open] - means[:, 0, columns]) / scales[:, 0, columns]
                for own in (lower, upper)
            )
        )

        def spread(shares: np.ndarray) -> np.ndarray:
            return (shares[:, None] @ variances * scales**2).reshape(covariances.shape)

        return logs.sum(axis=2), z * scales, spread

    def _jointly(self, values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Completion:
        """Complete rows that have the same cells seen, and the same cells bounded."""
        means, covariances = self.family.means[:, None], self.family.covariances
        seen, bounded = ~np.isnan(values[0]), _is_bounded(lower[0], upper[0])
        residuals = values[:, seen] - means[..., seen]
        roots = np.linalg.cholesky(covariances[:, seen][:, :, seen])
        whitening = np.linalg.inv(roots)
        z, loadings = residuals @ whitening.mT, whitening @ covariances[:, seen]
        heights = np.log(matrices.diagonal(roots)).sum(axis=1)[:, None] + seen.sum() * HALF_LOG_TAU
        deviations = z @ loadings
        left = (covariances - loadings.mT @ loadings) * np.outer(~seen, ~seen)
        centres, own = (means + deviations)[..., bounded], left[:, bounded][:, :, bounded]
        box = self._box(own, lower[:, bounded] - centres, upper[:, bounded] - centres, values)
        gains = np.linalg.solve(own, left[:, bounded])
        deviations += box.means @ gains
        deviations[..., seen] = residuals
        rest = (left - left[:, :, bounded] @ gains) * np.outer(~bounded, ~bounded)

        def spread(shares: np.ndarray) -> np.ndarray:
            within = np.einsum("kn,knij->kij", shares, box.covariances)
            return shares.sum(axis=1)[:, None, None] * rest + gains.mT @ within @ gains

        return box.log_masses - np.vecdot(z, z) / 2 - heights, deviations, spread

    @staticmethod
    def _box(
        covariances: np.ndarray, lower: np.ndarray, upper: np.ndarray, values: np.ndarray
    ) -> Box:
        """Do as `within_box`. Rows of which nothing is seen often have the same box."""
        if lower.shape[1] == 1 or not np.isnan(values[0]).all():
            return within_box(covariances, lower, upper)
        ends = np.hstack([lower[0], upper[0]])
        _, firsts, which = np.unique(ends, axis=0, return_index=True, return_inverse=True)
        found = within_box(covariances, lower[:, firsts], upper[:, firsts])
        return Box(*(own[:, which.ravel()] for own in found))

    def _exact(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which rows have no bounds, and their values."""
        values, lower, upper = np.hsplit(X, 3)
        rows = np.flatnonzero(~_is_bounded(lower, upper).any(axis=1))
        return rows, values[rows]

    def log_prob(self, X: np.ndarray) -> np.ndarray:
        scores, (rows, values) = np.empty((len(X), self.n_components)), self._exact(X)
        if len(rows):
            scores[rows] = self.family.log_prob(values)
        for part in self._parts(X):
            scores[part.rows] = part.scores.T
        return scores

    def accumulate(self, X: np.ndarray, posteriors: np.ndarray) -> Statistics:
        family, (rows, values) = self.family, self._exact(X)
        counts = np.zeros(self.n_components)
        first, second = np.zeros(family.means.shape), np.zeros(family.covariances.shape)
        if len(rows):
            exact = family.accumulate(values, posteriors[rows])
            counts += exact.counts
            first += exact.first
            second += exact.second
        for rows, _, deviations, spread in self._parts(X):
            shares = posteriors[rows].T
            weighted = shares[..., None] * deviations
            counts += shares.sum(axis=1)
            first += weighted.sum(axis=1)
            squares = (
                np.vecdot(weighted.mT, deviations.mT)
                if family.is_diagonal
                else weighted.mT @ deviations
            )
            second += squares + spread(shares)
        second = second if family.is_diagonal else (second + second.mT) / 2
        return Moments(counts=counts, centres=family.means, first=first, second=second)

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        filled, (rows, values), D = X.copy(), self._exact(X), len(self.columns)
        if len(rows):
            filled[rows, :D] = self.family.impute(values, posteriors[rows])
        for rows, _, deviations, _ in self._parts(X):
            expected = deviations + self.family.means[:, None]
            filled[rows, :D] = np.einsum("nk,knd->nd", posteriors[rows], expected)
        return filled


def _is_bounded(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    return (lower > -np.inf) | (upper < np.inf)
