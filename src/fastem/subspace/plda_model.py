"""PLDA's E-step and M-step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._core.blas import serial_blas
from ..data import Dataset
from ..data.warnings import odd_columns
from ..em.statistics import Statistics
from ..emissions.scatter import square_root
from ..parameters import matrices
from ..parameters.tree import count_free
from .heywood import noise_jump
from .model import SubspaceModel
from .parameters import FactorSums, Subspace
from .plda_prior import ImaginaryData
from .plda_scoring import Diagonalised, diagonalise
from .pooled import Pool, PooledPosterior
from .preprocessing import Preprocessing
from .speakers import Speakers


@dataclass(eq=False, kw_only=True)
class PLDAModel(SubspaceModel):
    """Each speaker is an item, and the noise is the full within-speaker covariance.

    Attributes
    ----------
    preprocessing : Preprocessing
    channel : Subspace or None
        The factor analysis of the within-speaker covariance, if `n_channels` is set.
    prior : ImaginaryData or None
    """

    preprocessing: Preprocessing
    channel: Subspace | None = None
    prior: ImaginaryData | None = None

    @property
    def n_features(self) -> int:
        projection = self.preprocessing.projection
        return super().n_features if projection is None else len(projection)

    @property
    def n_parameters(self) -> int:
        if self.channel is None:
            return count_free(self)
        return count_free(self) - count_free(self.subspace.noise)  # which follows from the channel

    def _children(self) -> Mapping[str, Subspace]:
        return {"": self.subspace} | ({"channel_": self.channel} if self.channel else {})

    def _with_children(self, children: Sequence[Subspace]) -> Self:
        model = self.replace(subspace=children[0])
        return model.with_channel(children[1]) if self.channel else model

    @cached_property
    def diagonalised(self) -> Diagonalised:
        """The model in the coordinates in which it scores."""
        return Diagonalised(self.subspace)

    def arrange(self, data: Dataset) -> Dataset | Speakers:
        if data.labels is None:
            return data
        return Speakers(data, self.preprocessing)

    def size(self, data: Speakers) -> float:
        d = len(data.centre)
        return (len(data.pool.rows) + 10 * d) * d * self.n_components / 2

    def with_channel(self, channel: Subspace) -> Self:
        """Return a copy whose within-speaker covariance is this factor analysis."""
        noise = self.subspace.noise.replace(covariances=channel.covariances())
        return self.replace(subspace=self.subspace.replace(noise=noise), channel=channel)

    @serial_blas
    def expect(self, data: Speakers) -> Statistics:
        return self.pooled_posterior.sums(data.pool)

    @cached_property
    def _prior_sums(self) -> FactorSums:
        assert self.prior is not None
        with serial_blas:
            return self.pooled_posterior.sums(self.prior.pool())

    @property
    def log_prior(self) -> float:
        return self._prior_sums.log_likelihood if self.prior else 0.0

    @serial_blas
    def maximize(self, statistics: Statistics) -> Self:
        sums = statistics + self._prior_sums if self.prior else statistics
        if self.channel is None:
            return super().maximize(sums)
        loadings, residuals = self.subspace.regressed(sums, self.minimum_divergence)
        noise = self.subspace.noise.replace(means=residuals.centres)
        pool = Pool.of_scatter(residuals.second[0], sums.counts[0], self.channel.noise.means[0])
        posterior = PooledPosterior(self.channel)
        sums = posterior.sums(pool)
        channel = noise_jump(posterior, sums) if self.may_jump else None
        model = self.replace(subspace=self.subspace.replace(loadings=loadings, noise=noise))
        return model.with_channel(channel or self.channel.maximize(sums, self.minimum_divergence))

    def adapted(self, data: Speakers, within_share: float, between_share: float) -> Self:
        """Return the model moved to the data's mean, with shares of their excess variance added."""
        subspace, moments = self.subspace, data.pool.moments
        noise, loadings, total = subspace.noise, subspace.loadings[0], subspace.covariances()
        whitening = matrices.whiten(total)[0]
        spread = square_root(moments.about(noise.means).second[0] / data.total_weight)
        ratios, axes = diagonalise(whitening, spread.T)
        excess = total[0] @ (whitening.T @ axes) * np.sqrt(np.maximum(ratios - 1, 0))
        within = noise.covariances + within_share * (excess @ excess.T)
        root: Any = np.linalg.qr(np.hstack([loadings, np.sqrt(between_share) * excess]).T, "r")
        subspace = subspace.replace(
            loadings=root.T[None].copy(),
            noise=noise.replace(means=moments.means, covariances=within),
        )
        return self.replace(subspace=subspace, channel=None, prior=None)

    def diagnose(self, statistics: Statistics, data: Speakers | None) -> tuple[list[str], bool]:
        findings = odd_columns(data.frames, few_rows_suffice=True) if data else []
        if data and data.n_contrasts == 0:
            findings.append(
                "No speaker has two vectors, so the data cannot tell what varies between speakers "
                "from what varies within them. Give several vectors for some of the speakers."
            )
        noise = self.subspace.noise
        left = (
            matrices.diagonal(noise.whitening) ** -2
        )  # each column's variance, given earlier ones
        is_flat = noise.floor is not None and (left < 4 * noise.floor).any()
        if is_flat:
            findings.append(
                "The within-speaker covariance is singular from column "
                f"{(left / noise.floor < 4).argmax()} on, and is held at its floor. Remove "
                'columns that depend on each other, use more vectors, or set prior="auto".'
            )
        return findings, bool(is_flat)
