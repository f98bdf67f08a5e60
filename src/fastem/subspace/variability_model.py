"""The total-variability model: its E-step and i-vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._core.blas import serial_blas
from ..bayes.moments import Moments
from ..data.memory import require_memory
from ..data.warnings import listing
from ..em.statistics import Statistics
from ..mixture import GaussianMixture
from ..parameters import matrices
from .itemwise import ItemPosterior, add_counted, add_crossed
from .model import SubspaceModel
from .parameters import FactorSums, unpack
from .statistics import BaumWelchStatistics
from .utterances import Utterances


@dataclass(eq=False, kw_only=True)
class VariabilityModel(SubspaceModel):
    """Each utterance is an item, and each of the UBM's components a block.

    Attributes
    ----------
    ubm : GaussianMixture
        Aligns the frames. EM leaves it as it is.
    """

    least_count: ClassVar[float] = 1.0

    ubm: GaussianMixture

    def arrange(self, data: Utterances) -> Utterances:
        return data

    def size(self, data: Utterances) -> float:
        K, D, R = self.subspace.loadings.shape
        return (data.n_utterances * (K * (2 * D + R) + R * R) + K * R * (D + R)) * R / 8

    def _posterior(self) -> ItemPosterior:
        subspace = self.subspace
        return ItemPosterior(subspace.loadings, subspace.weighted_loadings())

    @cached_property
    def _extractor(self) -> ItemPosterior:
        """Kept for extraction only: it is large, and a fit holds several models at once."""
        return self._posterior()

    def _inferred(
        self, posterior: ItemPosterior, data: Utterances, central: bool = False
    ) -> Iterator[tuple[BaumWelchStatistics, np.ndarray, np.ndarray]]:
        """Yield each block of statistics, with its tables and evidence from `posterior.infer`."""
        offsets = tables = None
        for block in data.blocks():
            if offsets is None:
                offsets = posterior.offsets(block.centres - self.subspace.noise.means)
            tables, evidence = posterior.infer(block.counts, block.first, offsets, central, tables)
            yield block, tables, evidence

    def expect(self, data: Utterances) -> Statistics:
        return data.total(self._sum_up)

    @serial_blas
    def _sum_up(self, data: Utterances) -> Statistics:
        subspace = self.subspace
        (K, D, R), noise = subspace.loadings.shape, subspace.noise
        size = subspace.table_size
        factors, moments, cross = np.zeros(size), np.zeros((K, size)), np.zeros((K, D, R + 1))
        second, evidence = np.zeros(noise.covariances.shape), 0.0
        for block, tables, gains in self._inferred(self._posterior(), data):
            add_counted(moments, block.counts.T, tables)
            add_crossed(cross, block.counts, block.first, tables[:, -R - 1 :])
            factors += tables.sum(axis=0)
            second += self._second_moments(block.second)
            evidence += gains.sum()

        counts = moments[:, -1].copy()
        if not counts.any():
            raise ValueError("The utterances hold no data: every count is 0. Check posteriors.")
        totals = Moments(counts=counts, centres=block.centres, first=cross[:, :, -1], second=second)
        scatter = totals.about(noise.means).second
        cross += (block.centres - noise.means)[:, :, None] * moments[:, None, -R - 1 :]
        return FactorSums(
            log_likelihood=subspace.noise_log_likelihood(counts[:, None], scatter) + evidence,
            weight=counts.sum(),
            counts=counts,
            factors=factors,
            moments=moments,
            cross=cross,
            scatter=scatter,
        )

    def _second_moments(self, second: np.ndarray | None) -> np.ndarray | float:
        """Return the statistics' scatter in the form of the model's covariances."""
        noise = self.subspace.noise
        if second is None:
            if not noise.frozen:
                raise ValueError(
                    "update_covariances needs statistics that have `second`. Pass the result of "
                    "baum_welch without indexing it."
                )
            return 0.0
        if second.ndim < noise.covariances.ndim:
            raise ValueError(
                "The model has full covariances, so its likelihood needs full second moments: "
                'give it a UBM with covariance_type="full".'
            )
        return matrices.diagonal(second) if noise.is_diagonal else second

    def extract(self, data: Utterances, with_covariances: bool) -> tuple[np.ndarray, ...]:
        """Return the i-vectors, (n, R), and their covariances, (n, R, R), or none of them."""
        n, R = data.n_utterances, self.n_components
        require_memory(8 * n * R * (1 + R * with_covariances), f"The result for {n} utterances")
        parts = list(data.map(lambda own: self._extract(own, with_covariances)))
        return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))

    @serial_blas
    def _extract(self, data: Utterances, with_covariances: bool) -> tuple[np.ndarray, np.ndarray]:
        n, R, first = data.n_utterances, self.n_components, 0
        means, covariances = np.empty((n, R)), np.empty((n if with_covariances else 0, R, R))
        for block, tables, _ in self._inferred(self._extractor, data, central=True):
            rows = slice(first, first + len(block))
            means[rows], first = tables[:, -R - 1 : -1], rows.stop
            if with_covariances:
                covariances[rows] = unpack(tables[:, : -R - 1], R)
        return means, covariances

    def diagnose(self, statistics: Statistics, data: Utterances | None) -> tuple[list[str], bool]:
        def components(mask: np.ndarray) -> str:
            return listing([f"component {k}" for k in np.flatnonzero(mask)])

        findings, noise = [], self.subspace.noise
        if (is_starved := statistics.counts <= self.least_count).any():
            findings.append(
                f"Hardly any data went to {components(is_starved)} of the UBM, whose loadings are "
                "therefore not fitted. Use more data or a smaller UBM."
            )
        if data and data.n_utterances <= self.n_components:
            is_one = data.n_utterances == 1
            advice = "Pass a list of them, or lengths." if is_one else "Lower n_components."
            findings.append(
                f"{data.n_utterances} utterance(s) are too few to determine {self.n_components} "
                "components. " + advice
            )
        is_flat = np.zeros(len(is_starved), bool)
        if not noise.frozen and noise.floor is not None:
            is_flat = (matrices.diagonal(noise.whitening) ** -2 < 1.5 * noise.floor).any(axis=1)
        if is_flat.any():
            findings.append(
                f"The covariance of {components(is_flat)} is held at its floor. "
                "Use more data, or set update_covariances=False."
            )
        return findings, bool(is_flat.any())
