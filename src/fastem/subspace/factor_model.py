"""Factor analysis: the E-step, and inference for single rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._core.blas import product, serial_blas
from ..data import Frames
from ..data.memory import zeros
from ..data.remarks import listing, remarks
from ..em.statistics import Statistics
from ..emissions.principal import leading_signs
from .heywood import HEYWOOD_SHARE, noise_jump, noise_shares
from .itemwise import ItemPosterior
from .model import SubspaceModel
from .parameters import FactorSums, unpack
from .pooled import log_evidence
from .rotation import orthomax
from .table import Table


@dataclass(eq=False, kw_only=True)
class FactorModel(SubspaceModel):
    """Each row is an item, and the noise is diagonal."""

    def arrange(self, data: Frames) -> Table:
        return Table(data, self.subspace.n_threads)

    def work(self, data: Table) -> float:
        D, R = self.n_features, self.n_components
        pooled = min(len(data.frames), D) * D * (R + 8) / 4
        return pooled + data.n_incomplete * (D * (R * R / 8 + 20) + R**3 / 8)

    def nat(self, data: Table) -> float:
        return data.nat

    # The E-step.

    @serial_blas
    def expect(self, data: Table) -> Statistics:
        total: Any = 0 if data.pool is None else self.pooled_posterior.sums(data.pool)
        return total + data.total(self._incomplete_sums) if data.n_incomplete else total

    @cached_property
    def _posterior_with_gaps(self) -> ItemPosterior:
        D, subspace = self.n_features, self.subspace
        loadings, weighted = subspace.loadings, subspace.weighted_loadings()
        return ItemPosterior(
            loadings.reshape(D, 1, -1), weighted.reshape(D, 1, -1), subspace.n_threads
        )

    def _deviations(self, data: Table, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows less the mean, with 0 in the gaps, and where the gaps are."""
        deviations = data.frames.values(rows) - self.subspace.noise.means
        is_missing = np.isnan(deviations)
        deviations[is_missing] = 0
        return deviations, is_missing

    def _incomplete_sums(self, data: Table) -> FactorSums:
        """Sum over the rows with gaps, a missing value being as hidden as the factors."""
        loadings, n_threads = self.subspace.loadings[0], self.subspace.n_threads
        D, R = loadings.shape
        size = (R + 1) * (R + 2) // 2
        factors, missed, cross = np.zeros(size), np.zeros((D, size)), np.zeros((D, R + 1))
        squares, evidence = np.zeros(D), 0.0
        for rows in data.blocks(with_gaps=True, width=size):
            (deviations, is_missing), weights = self._deviations(data, rows), data.weights(rows)
            tables, gains = self._posterior_with_gaps.infer(1.0 - is_missing, deviations)
            if data.frames.weights is not None:
                tables *= weights[:, None]
            factors += tables.sum(axis=0)
            product(is_missing.astype(float).T, tables, n_threads, add_to=missed)
            product(deviations.T, tables[:, -R - 1 :], n_threads, add_to=cross)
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
    def maximize(self, statistics: Any) -> Self:
        if self.may_jump and (jumped := noise_jump(self.pooled_posterior, statistics)):
            return self.replace(subspace=jumped)
        return super().maximize(statistics)

    @serial_blas
    def infer(self, data: Table) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's expected factors, (n, R), and its log-density, (n,)."""
        if data.frames.is_scattered:
            width = 8 * (self.n_components + 1)
            return data.frames.joined(lambda piece: self.infer(self.arrange(piece)), width)
        R, n_threads = self.n_components, self.subspace.n_threads
        variances, pooled = self.subspace.noise.covariances[0], self.pooled_posterior
        log_widths = np.log(2 * np.pi * variances)
        factors, densities = zeros((len(data.frames), R)), np.empty(len(data.frames))
        for rows in data.blocks(with_gaps=False):
            deviations = data.frames.values(rows) - self.subspace.noise.means
            linear = product(deviations, pooled.projection, n_threads)
            factors[rows] = product(linear / (1 + pooled.gains), pooled.basis.T, n_threads)
            distances = np.square(deviations, out=deviations) @ (1 / variances) + log_widths.sum()
            densities[rows] = log_evidence(linear, pooled.gains, 1) - 0.5 * distances
        for rows in data.blocks(with_gaps=True, width=R * R // 2):
            deviations, is_missing = self._deviations(data, rows)
            is_seen = 1.0 - is_missing
            tables, evidence = self._posterior_with_gaps.infer(is_seen, deviations)
            factors[rows] = tables[:, -R - 1 : -1]
            distances = deviations**2 @ (1 / variances) + is_seen @ log_widths
            densities[rows] = evidence - 0.5 * distances
        return factors, densities

    # Presentation and reports.

    @serial_blas
    def rotated(self, rotation: str | None) -> Self:
        """Return the same distribution, with the factors in their conventional orientation."""
        loadings = self.subspace.loadings[0] @ self.pooled_posterior.basis
        loadings *= leading_signs(loadings / np.sqrt(self.subspace.variances().T))
        if rotation is not None:
            loadings = orthomax(loadings, rotation)
        return self.replace(subspace=self.subspace.replace(loadings=loadings[None]))

    def _is_at_floor(self) -> np.ndarray:
        noise = self.subspace.noise
        return noise.covariances[0] <= 1.5 * (0 if noise.floor is None else noise.floor)

    def heywood_columns(self) -> np.ndarray:
        """Return which columns have become factors themselves, with no noise of their own, (D,)."""
        is_free = self.subspace.noise.covariance_type == "diag"
        return (noise_shares(self.pooled_posterior) < HEYWOOD_SHARE) & is_free

    def diagnose(self, statistics: Statistics, data: Table | None) -> tuple[list[str], bool]:
        def columns(mask: np.ndarray) -> str:
            name = data.frames.column if data else "column {}".format
            return listing([name(j) for j in np.flatnonzero(mask)])

        findings, varies = [], np.ones(self.n_features, bool)
        if data:
            findings = remarks(data.frames, few_rows_suffice=True)
            varies = np.less(*data.frames.ranges)
        is_heywood = self.heywood_columns() & varies
        is_flat = self._is_at_floor() & varies & ~is_heywood
        if is_heywood.any():
            findings.append(
                f"Heywood case: the noise variance of {columns(is_heywood)} is all but 0. "
                "The cause is usually too many factors, or too few rows or related columns."
            )
        if is_flat.any():
            findings.append(
                f"The factors explain {columns(is_flat)} exactly, so the noise is held at its "
                "floor. The cause is columns that depend on each other, too few rows, or "
                "isotropic noise on columns of very different scales."
            )
        return findings, bool(is_flat.any())
