"""What mixtures and HMMs share: an emission, and a hidden choice among its components."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ..data import Dataset
from ..data.checks import check_array
from ..data.warnings import listing
from ..em.model import Model
from ..em.statistics import Statistics
from ..emissions.base import Data
from ..exceptions import CollapseError
from ..parameters.constraints import NON_NEGATIVE
from ..storage.files import Storable
from .scorer import Scorer, working_precision
from .settings import check_labels

ROUNDING: dict[Any, float] = {np.float32: 2.0**-24, np.float64: 2.0**-53}
# A count must exceed all that skipping could have left out of it by this factor.
SKIPPING_MARGIN: dict[Any, float] = {np.float32: 2.0**8, np.float64: 2.0**26}


@dataclass(eq=False, kw_only=True)
class LatentModel(Model, Storable):
    """An emission under a hidden choice of component.

    Attributes
    ----------
    emission : Emission
    frozen : dict
        A mask, (K,), for each of the model's own parameters that is wholly or partly kept.
    groups : ndarray of shape (K,) or None
        The label of each component; by default, its index.
    """

    unit: ClassVar[str]  # what to call a component
    own_names: ClassVar[list[str]]  # of the parameters that are not the emission's
    may_have_empty_components: ClassVar[bool] = False  # by design, so that it is no fault

    emission: Any
    frozen: Mapping[str, np.ndarray] | None = None
    groups: np.ndarray | None = None

    @abstractmethod
    def _sum_up(self, scorer: Scorer, threshold: float) -> Statistics:
        """Do the E-step, leaving out posteriors below `threshold`."""

    @abstractmethod
    def _skipping(self, rounding: float) -> tuple[float, Any]:
        """Return the least posterior to keep, and which counts may need a recount."""

    @abstractmethod
    def _roots(self) -> np.ndarray:
        """Return the square roots of the model's own probabilities, for acceleration."""

    @abstractmethod
    def _with_roots(self, roots: np.ndarray) -> Self:
        """Undo `_roots`."""

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | changes
        return twin

    @property
    def n_components(self) -> int:
        """K."""
        return self.emission.n_components

    @property
    def n_features(self) -> int | None:
        """The number of columns, if the parameters fix it."""
        return self.emission.n_features

    def arrange(self, frames: Data) -> Data:
        """Check the data against the model, and return them as the emission expects them."""
        if frames.labels is not None:
            check_labels(frames, self.groups, self.n_components)
        return self.emission.arrange(frames)

    def _is_free(self, name: str) -> np.ndarray:
        """Return for which components, (K,), one of the model's own parameters is not frozen."""
        return ~(self.frozen or {}).get(name, np.zeros(self.n_components, bool))

    def _annotations(self, frames: Dataset, rows: slice) -> tuple[Any, Any]:
        """Return the last arguments of a pass: the labels, and each component's."""
        if frames.labels is None:
            return None, None
        groups = np.arange(self.n_components) if self.groups is None else self.groups
        return frames.labels[rows], groups.astype(float)

    def expect(self, data: Dataset) -> Statistics:
        """Do the E-step, and do it again with nothing skipped if a count turns out too small."""
        scorer = Scorer(self.emission, data)
        threshold, is_possible = self._skipping(ROUNDING[scorer.dtype])
        statistics = self._total(scorer, threshold)
        least = statistics.weight * threshold * SKIPPING_MARGIN[scorer.dtype]
        are_ample = not (least and np.count_nonzero(statistics.counts[is_possible] < least))
        if are_ample and (
            scorer.dtype is np.float64 or self.emission.survived_float32(statistics.emission)
        ):
            return statistics
        return self._total(Scorer(self.emission, data, np.float64), 0.0)

    def _total(self, scorer: Scorer, threshold: float) -> Statistics:
        """Add up the pieces. Only their total shows whether a count is too small."""
        if not scorer.frames.is_scattered:
            return self._sum_up(scorer, threshold)
        dtype = scorer.dtype
        return scorer.frames.total(
            lambda piece: self._sum_up(Scorer(self.emission, piece, dtype), threshold)
        )

    def receptive(self, past: Statistics) -> Self:
        """Return the model with which online EM is to meet the batch after these statistics."""
        return self

    def expect_once(self, data: Dataset) -> Statistics:
        """Do the E-step for an update that is damped, and so has no use for a minute count."""
        scorer = Scorer(self.emission, data)
        return self._sum_up(scorer, self._skipping(ROUNDING[scorer.dtype])[0])

    def updated(self, statistics: Statistics) -> Self:
        """Maximise under statistics that a user supplied, which may be another model's."""

        def mismatch() -> ValueError:
            return ValueError(
                f"The statistics, {statistics}, come from a model of another kind or size."
            )

        if np.shape(getattr(statistics, "counts", ())) != (self.n_components,):
            raise mismatch()
        NON_NEGATIVE.check("statistics.counts", check_array("statistics.counts", statistics.counts))
        if not statistics.counts.any():
            raise ValueError("The statistics hold no data.")
        try:
            model = self.maximize(statistics)
        except CollapseError:
            raise
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise mismatch() from error
        old, new = self.emission.arrays(), model.emission.arrays()
        if any(old[name].shape != new[name].shape for name in old):
            raise mismatch()
        return model

    def to_vector(self, reference: Self) -> np.ndarray | None:
        kinds, units = self.emission.parameters, reference.emission.units()
        pieces = [self._roots()]
        for name, value in self.emission.pivoted(1).arrays().items():
            free = kinds[name].to_free(value)
            pieces.append((free / units[name] if name in units else free).ravel())
        return np.concatenate(pieces)

    def from_vector(self, vector: np.ndarray) -> Self | None:
        kinds, units = self.emission.parameters, self.emission.units()
        arrays, stop = {}, len(vector)
        for name, value in reversed(self.emission.arrays().items()):
            free = vector[stop - value.size : stop].reshape(value.shape)
            arrays[name] = kinds[name].from_free(free * units[name] if name in units else free)
            stop -= value.size
            if not np.isfinite(arrays[name]).all():
                return None
        emission = self.emission.with_arrays(arrays).pivoted(-1)
        if self.emission.frozen:
            emission = self.emission.restored(emission)
        return self._with_roots(vector[:stop]).replace(emission=emission.bounded())

    @property
    def is_monotone(self) -> bool:
        return self.emission.is_monotone

    def work(self, data: Dataset) -> float:
        return len(data) * frame_work(self.emission, self.n_components, data)

    def nat(self, data: Dataset) -> float:
        return data.nat

    def rounding(self, data: Dataset, objective: float) -> float:
        scale = abs(objective) + data.total_weight * self.emission.conditioning
        return 2 * ROUNDING[working_precision(self.emission, data)] * scale

    def collapse_penalty(self, statistics: Statistics) -> float:
        return self.emission.collapse_penalty(statistics.emission)

    def order(self) -> np.ndarray | None:
        """Return the permutation that sorts the components, or None if they are sorted."""
        location = self.emission.location()
        if location is None:
            location = np.hstack([a.reshape(len(a), -1) for a in self.emission.arrays().values()])
        order = np.lexsort(location.T[::-1])
        return None if (order[1:] > order[:-1]).all() else order

    def diagnose(self, statistics: Statistics, data: Dataset | None) -> tuple[list[str], bool]:
        """Describe what is degenerate, and say whether a component has collapsed."""

        def components(mask: np.ndarray) -> str:
            return listing([f"{self.unit} {k}" for k in np.flatnonzero(mask)])

        def columns(flatness: np.ndarray) -> str:
            shift = data.n_features - len(flatness) if data else 0  # regressors come first
            chosen = np.flatnonzero(flatness > 0.2 * flatness.max())
            return listing([data.column(j + shift) if data else f"column {j}" for j in chosen])

        findings = self.emission.remarks(data) if data else []
        counts = statistics.counts
        least = 1e-2 * statistics.weight / len(data) if data else 1e-9 * statistics.weight
        if np.count_nonzero(is_starved := counts < least) and not self.may_have_empty_components:
            findings.append(f"Hardly any data went to {components(is_starved)}.")
        flatness = self.emission.collapse(statistics.emission)
        if flatness is None:
            return findings, False
        own, whole = flatness[:-1], flatness[-1]
        if whole.sum() > 0.5 and not findings:
            findings.append(f"The data do not vary independently in {columns(whole)}.")
        is_collapsed = (own.sum(axis=1) > whole.sum() + 0.5) & ~is_starved
        if is_collapsed.any():
            findings.append(
                f"The spread of {components(is_collapsed)} collapsed in "
                f"{columns((own[is_collapsed] - whole).max(axis=0))}, and rests on its floor "
                "or its prior. The cause is an outlier, repeated values, or too many components "
                "for the data."
            )
        return findings, bool(is_collapsed.any())


def frame_work(emission: Any, n_components: int, data: Dataset) -> float:
    """Return the rough number of vector operations that a pass spends on a frame."""
    lanes = 16 if data.dtype is np.float32 else 8
    cost = emission.cost(data.n_features) * (3 if data.has_missing else 1)
    return 1.5 * n_components * cost / lanes + 4 * data.n_features
