"""Factor analysis: the E-step, and inference for single rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._core import kernels, thread_count
from .._core.blas import product, serial_blas
from ..data import Dataset
from ..data.memory import zeros
from ..data.warnings import listing, odd_columns
from ..em.statistics import Statistics
from ..emissions.principal import leading_signs
from .heywood import HEYWOOD_SHARE, noise_jump, noise_shares
from .itemwise import ItemPosterior, add_counted
from .model import SubspaceModel
from .parameters import FactorSums, unpack
from .rotation import rotate
from .rows import PooledRows, row_blocks, row_weights


@dataclass(eq=False, kw_only=True)
class FactorModel(SubspaceModel):
    """Each row is an item, and the noise is diagonal.

    Attributes
    ----------
    correlations : ndarray of shape (R, R) or None
        The correlations of the rotated factors. Internally, the subspace has independent ones.
    """

    correlations: np.ndarray | None = None

    def arrange(self, data: Dataset) -> PooledRows:
        return PooledRows(data)

    def size(self, data: PooledRows) -> float:
        D, R = self.n_features, self.n_components
        pooled = min(len(data.frames), D) * D * (R + 8) / 4
        return pooled + data.n_incomplete * (D * (R * R / 8 + 20) + R**3 / 8)

    def nat(self, data: PooledRows) -> float:
        return data.nat

    # The E-step.

    @serial_blas
    def expect(self, data: PooledRows) -> Statistics:
        total: Any = 0 if data.pool is None else self.pooled_posterior.sums(data.pool)
        return total + data.frames.total(self._incomplete_sums) if data.n_incomplete else total

    @cached_property
    def _posterior_with_missing(self) -> ItemPosterior:
        D, subspace = self.n_features, self.subspace
        loadings, weighted = subspace.loadings, subspace.weighted_loadings()
        return ItemPosterior(loadings.reshape(D, 1, -1), weighted.reshape(D, 1, -1))

    def _with_missing(self, frames: Dataset) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield indices of rows, 1 for each value seen, the deviations, and `infer`'s results."""
        if not frames.has_missing:
            return
        tables = None
        for rows in row_blocks(frames, incomplete=True, width=self.subspace.table_size):
            deviations = frames.values(rows) - self.subspace.noise.means
            is_seen = ~np.isnan(deviations)
            deviations.view(np.int64)[...] *= is_seen  # 0 if missing, with no branch to mispredict
            seen, first = is_seen.astype(float), deviations[:, :, None]
            tables, evidence = self._posterior_with_missing.infer(seen, first, spare=tables)
            yield rows, seen, deviations, tables, evidence

    def _incomplete_sums(self, frames: Dataset) -> FactorSums:
        """Sum over the incomplete rows, treating missing values as latent variables too."""
        loadings = self.subspace.loadings[0]
        D, R = loadings.shape
        size = self.subspace.table_size
        factors, missed, cross = np.zeros(size), np.zeros((D, size)), np.zeros((D, R + 1))
        squares, evidence = np.zeros(D), 0.0
        for rows, seen, deviations, tables, gains in self._with_missing(frames):
            weights = row_weights(frames, rows)
            if frames.weights is not None:
                tables *= weights[:, None]
            factors += tables.sum(axis=0)
            add_counted(missed, (1 - seen).T, tables)
            product(deviations.T, tables[:, -R - 1 :], add_to=cross)
            squares += weights @ np.square(deviations, out=deviations)
            evidence += weights @ gains

        n_rows, n_missed = factors[-1], missed[:, -1]
        log_likelihood = self.subspace.noise_log_likelihood(n_rows - n_missed, squares[None])
        expected = np.einsum("dr,drs->ds", loadings, unpack(missed, R + 1)[:, :R])
        squares += (loadings * expected[:, :R]).sum(axis=1)
        return FactorSums(
            log_likelihood=log_likelihood + evidence,
            weight=n_rows,
            counts=np.array([n_rows]),
            factors=factors,
            moments=factors[None],
            cross=(cross + expected)[None],
            scatter=squares + n_missed * self.subspace.noise.covariances,
        )

    @serial_blas
    def maximize(self, statistics: Statistics) -> Self:
        if self.may_jump and (jumped := noise_jump(self.pooled_posterior, statistics)):
            return self.replace(subspace=jumped)
        return super().maximize(statistics)

    # Inference.

    @cached_property
    @serial_blas
    def _row_maps(self) -> tuple[np.ndarray, np.ndarray, float]:
        """For complete rows: two maps of the deviation, (D, R), and the log-density at the mean.

        The first gives the factors. The second gives the part of the distance that they explain.
        """
        (gains, basis), explained = self.pooled_posterior.spectrum, self.pooled_posterior.explained
        variances = self.subspace.noise.covariances
        height = -0.5 * (np.log(2 * np.pi * variances).sum() + np.log1p(gains).sum())
        return explained / np.sqrt(1 + gains) @ basis.T, explained, height

    def _projected(self, X: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Map the rows' deviations into `out`, and return their Mahalanobis distances."""
        noise = self.subspace.noise
        precisions = 1 / noise.covariances[0]
        if not self.n_components:  # the kernel needs a column to project onto
            matrix, out = np.zeros((len(matrix), 1)), np.empty((len(X), 1))
        return kernels().project_rows(X, noise.means[0], precisions, matrix, out, thread_count())

    def factors(self, frames: Dataset) -> np.ndarray:
        """Return each row's expected factors, (n, R), for data in memory."""
        R = self.n_components
        factors = zeros((len(frames), R))
        for span in frames.spans():
            self._projected(frames.values(span), self._row_maps[0], factors[span])
        for rows, *_, tables, _ in self._with_missing(frames):
            factors[rows] = tables[:, -R - 1 : -1]
        return factors

    def log_densities(self, frames: Dataset) -> np.ndarray:
        """Return each row's log-density, (n,), for data in memory."""
        _, to_explained, height = self._row_maps
        densities = np.empty(len(frames))
        for span in frames.spans():
            X = frames.values(span)
            explained = np.empty((len(X), self.n_components))
            distances = self._projected(X, to_explained, explained)
            distances -= np.einsum("ir,ir->i", explained, explained)
            densities[span] = height - 0.5 * distances
        variances = self.subspace.noise.covariances[0]
        for rows, seen, deviations, _, evidence in self._with_missing(frames):
            with serial_blas:
                distances = deviations**2 @ (1 / variances) + seen @ np.log(2 * np.pi * variances)
            densities[rows] = evidence - 0.5 * distances
        return densities

    # Presentation and reports.

    @property
    def mixing(self) -> np.ndarray:
        """The matrix, (R, R), that turns the independent factors into the rotated ones."""
        if self.correlations is None:
            return np.eye(self.n_components)
        return np.linalg.cholesky(self.correlations)

    @property
    def pattern(self) -> np.ndarray:
        """The loadings, (D, R), on the rotated factors."""
        loadings = self.subspace.loadings[0]
        return loadings if self.correlations is None else loadings @ np.linalg.inv(self.mixing)

    def with_pattern(self, pattern: np.ndarray, correlations: np.ndarray | None) -> Self:
        """Return the model that has these loadings, (D, R), and factor correlations."""
        model = self.replace(correlations=correlations)
        loadings = pattern if correlations is None else pattern @ model.mixing
        return model.replace(subspace=self.subspace.replace(loadings=loadings[None].copy()))

    def correlated(self, factors: np.ndarray) -> np.ndarray:
        """Turn independent factors, (n, R), into the rotated ones."""
        return factors if self.correlations is None else product(factors, self.mixing.T)

    @serial_blas
    def rotated(self, rotation: str | None, kaiser: bool | None = None) -> Self:
        """Return the same distribution, with the factors in their conventional orientation."""
        loadings = self.subspace.loadings[0] @ self.pooled_posterior.spectrum[1]
        deviations = np.sqrt(self.subspace.variances()[0])
        loadings *= leading_signs(loadings / deviations[:, None])
        if rotation is None or not self.n_components:
            return self.with_pattern(loadings, None)
        return self.with_pattern(*rotate(loadings, deviations, rotation, kaiser))

    def heywood_columns(self) -> np.ndarray:
        """Return which columns have a noise variance of almost 0, (D,)."""
        is_free = self.subspace.noise.form.n_pooled(2) == 1
        return (noise_shares(self.pooled_posterior) < HEYWOOD_SHARE) & is_free

    def diagnose(self, statistics: Statistics, data: PooledRows | None) -> tuple[list[str], bool]:
        def columns(mask: np.ndarray) -> str:
            name = data.frames.column if data else "column {}".format
            return listing([name(j) for j in np.flatnonzero(mask)])

        findings, varies = [], np.ones(self.n_features, bool)
        if data:
            findings = odd_columns(data.frames, few_rows_suffice=True)
            varies = np.less(*data.frames.ranges)
        is_heywood = self.heywood_columns() & varies
        noise = self.subspace.noise
        floor = 0 if noise.floor is None else noise.floor
        is_flat = (noise.covariances[0] <= 1.5 * floor) & varies & ~is_heywood
        if is_heywood.any():
            findings.append(
                f"Heywood case: the noise variance of {columns(is_heywood)} is almost 0. "
                "Try fewer factors, more rows, or more columns that measure the same factor."
            )
        if is_flat.any():
            findings.append(
                f"The factors explain {columns(is_flat)} exactly, so the noise variance is held at "
                "its floor. Remove columns that depend on each other, or use more rows. With "
                "isotropic noise, put the columns on similar scales."
            )
        return findings, bool(is_flat.any())
