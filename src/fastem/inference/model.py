"""A model as a hidden part and an emission."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np

from ..data import Dataset
from ..data.checks import check_array, check_names, require_all
from ..data.dataset import Index
from ..data.warnings import listing
from ..em.model import Estimable
from ..em.statistics import Statistics
from ..emissions import members, updates
from ..emissions.base import Emission
from ..emissions.compiled import cached
from ..emissions.inexact import extra_cost, imputed, undetermined_columns
from ..emissions.precision import MOST_COLLINEARITY
from ..emissions.stand_ins import as_exact
from ..emissions.variational import VariationalEmission
from ..exceptions import CollapseError
from ..hidden.base import Hidden
from ..hidden.posterior import Posterior
from ..parameters import tree
from ..parameters.constraints import NON_NEGATIVE
from ..parameters.coordinates import Coordinates
from .diagnosis import diagnose
from .scorer import Scorer, by_component

ROUNDING: dict[type, float] = {np.float32: 2.0**-24, np.float64: 2.0**-53}
# A pass skips tiny posteriors. A count is trusted if it is this many times their greatest sum.
SKIPPING_MARGIN: dict[type, float] = {np.float32: 2.0**8, np.float64: 2.0**26}
LEAST_HASTE = 1 / 8  # once a lengthened step is cut to this share, the plain EM step is taken

States = np.ndarray | slice  # an index into the states
Labels = tuple[np.ndarray | None, np.ndarray | None]  # of the rows, and of the states
Part = TypeVar("Part", bound=Hidden)
Latent = TypeVar("Latent", bound="LatentModel")


@dataclass(eq=False, repr=False)
class LatentModel(tree.Node, Estimable, Generic[Part]):
    """A hidden part that chooses a state for each row, and an emission that draws the row.

    Each has its own M-step. A subclass adds the E-step, which drives a kernel.

    The model is variational if both hold a posterior. The E-step then scores expected
    log-probabilities, and `log_prior` is minus the KL divergence from the prior, so that the
    objective is the whole evidence lower bound.

    Attributes
    ----------
    hidden : Hidden or Posterior
    emission : Emission
    groups : ndarray of shape (K,) or None
        The label of each state; by default, its index.
    component_of : ndarray of shape (K,) or None
        The emission's component for each state, where states share them; by default, its index.
    """

    is_sequential: ClassVar[bool] = False  # whether the rows of a sequence depend on each other
    least_share: ClassVar[float] = 0.0  # a count below this share of the rows is treated as 0

    hidden: Part | Posterior
    emission: Emission
    groups: np.ndarray | None = None
    component_of: np.ndarray | None = None

    # What a subclass must implement.

    @abstractmethod
    def _sum_up(self, scorer: Scorer, threshold: float) -> Statistics:
        """Do the E-step on data in memory, leaving out posteriors below `threshold`."""

    @abstractmethod
    def skipping(self, rounding: float) -> tuple[float, States]:
        """Return the least posterior to keep, and the states whose counts that could spoil."""

    @abstractmethod
    def unpack(
        self,
        scorer: Scorer,
        totals: np.ndarray,
        rows: slice = slice(0),
        posteriors: np.ndarray | None = None,
    ) -> Statistics:
        """Turn the flat totals of a kernel's pass into statistics.

        An emission that has no kernel computes its own from the rows and their posteriors.
        """

    @abstractmethod
    def item_scores(self, data: Dataset) -> np.ndarray:
        """Return each item's log-likelihood, (n_items,)."""

    @abstractmethod
    def choices(self, data: Dataset) -> np.ndarray:
        """Return each row's state in the likeliest explanation of the data, (n,)."""

    @abstractmethod
    def posteriors(self, data: Dataset) -> np.ndarray:
        """Return the probability of each state for each row, (n, K)."""

    # The parameters.

    def _children(self) -> dict[str, tree.Node]:
        return {"hidden.": self.hidden, "emission.": self.emission}

    def _with_children(self, children: Sequence[tree.Node]) -> Self:
        return self.replace(hidden=children[0], emission=children[1])

    @property
    def point(self) -> Part:
        """The hidden part or, for a posterior, the part that has its expected parameters."""
        hidden: Any = self.hidden
        return hidden.point if type(self.hidden) is Posterior else hidden

    @property
    def is_variational(self) -> bool:
        """Whether the model holds a posterior."""
        return type(self.hidden) is Posterior

    @property
    def n_components(self) -> int:
        return self.point.n_states

    @property
    def n_features(self) -> int | None:
        return self.emission.n_features

    @property
    @cached
    def n_parameters(self) -> int:
        return tree.count_free(self)

    @property
    def log_prior(self) -> float:
        return self.hidden.log_prior + self.emission.log_prior

    @property
    def is_monotone(self) -> bool:
        return tree.is_monotone(self)

    @cached
    def _coordinates(self) -> Coordinates[Self]:
        return Coordinates(self.replace())  # a copy, or the two would keep each other alive

    def to_vector(self, reference: Self) -> np.ndarray | None:
        return reference._coordinates().to_vector(self)

    def from_vector(self, vector: np.ndarray) -> Self | None:
        return self._coordinates().from_vector(vector)

    def smoothed(self) -> Self:
        return tree.smoothed(self)

    def permuted(self, order: np.ndarray) -> Self:
        """Return the same model with its states in another order."""
        if self.component_of is not None:
            return self.replace(
                hidden=self.point.permuted(order), component_of=self.component_of[order]
            )
        emission = tree.take(self.emission, order)
        return self.replace(hidden=self.point.permuted(order), emission=emission)

    def sorted(self) -> Self:
        """Return the same model with its states in the order of their means."""
        order = members.sorting_order(self.emission) if self.component_of is None else None
        return self if order is None else self.permuted(order)

    def by_component(self, values: np.ndarray) -> np.ndarray:
        """Turn values for the states, (..., K), into their sums for the emission's components."""
        if self.component_of is None:
            return values
        return by_component(values, self.component_of, self.emission.n_components)

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a row, (n, D), from each of `states`, (n,)."""
        components = states if self.component_of is None else self.component_of[states]
        return self.emission.sample(components, rng)

    def imputed_rows(self, data: Dataset, rows: Index, posteriors: np.ndarray) -> np.ndarray:
        """Return the expected true values of some arranged rows, given their states' posteriors."""
        return imputed(self.emission, data, rows, self.by_component(posteriors))

    # The E-step.

    def arrange(self, data: Dataset) -> Dataset:
        if data.labels is not None:
            known = np.unique(self.state_labels)
            is_valid = (data.labels < 0) | np.isin(data.labels, known)
            require_all(is_valid, "labels", data.labels, f"-1 or one of {listing(known.tolist())}")
        if data.is_inexact and self.is_variational:
            raise ValueError(
                "A variational model cannot use errors or bounds. Use GaussianMixture, Mixture, "
                "GaussianHMM or HMM, which can."
            )
        return self.emission.arrange(data)

    @property
    def state_labels(self) -> np.ndarray:
        """The label of each state, (K,)."""
        return np.arange(self.n_components) if self.groups is None else self.groups

    def scorer(self, data: Dataset, dtype: type | None = None) -> Scorer:
        """Bind the emission to arranged data."""
        return Scorer(self.emission, data, dtype, self.component_of)

    def _labels(self, data: Dataset, rows: slice) -> Labels:
        """Return the last arguments of a pass: the rows' labels, and the states'."""
        if data.labels is None:
            return None, None
        return data.labels[rows], self.state_labels.astype(float)

    def in_expectation(self) -> tuple[Self, dict[str, float]]:
        """Return a non-variational model that has the same E-step.

        Its probabilities are normalised, so the log-normalisers are returned too, by name.
        """
        if type(self.hidden) is not Posterior:
            return self, {}
        emission, offsets = cast(VariationalEmission, self.emission).in_expectation()
        hidden, constants = self.hidden.in_expectation(offsets)
        return self.replace(hidden=hidden, emission=emission), constants

    def expect(self, data: Dataset, recount: bool = True, negligible: float = 0) -> Statistics:
        """Do the E-step, and count again each component whose sums turn out to be inaccurate.

        A damped update does not depend on tiny counts, so it may pass `recount=False`. A noisy
        one may also say what size of posterior is `negligible`.
        """
        data = data if self.is_sequential or data.lengths is None else data.unordered()
        dtype = members.working_precision(self.emission, data)
        threshold, may_be_small = self.skipping(max(ROUNDING[dtype], negligible))
        threshold *= members.is_compiled(self.emission)  # only a kernel gains by skipping
        statistics = self._total(data, dtype, threshold)
        if not recount:
            return statistics
        is_doubtful = np.zeros(len(statistics.counts), bool)
        if threshold and not self.is_variational:  # a prior outweighs what skipping leaves out
            least = statistics.weight * SKIPPING_MARGIN[dtype] * self._most_skipped(threshold)
            is_doubtful[may_be_small] = (statistics.counts < least)[may_be_small]
        if dtype is np.float32:
            survived = members.survived_float32(self.emission, statistics.emission)
            is_doubtful |= ~(survived if self.component_of is None else survived[self.component_of])
        if not np.count_nonzero(is_doubtful):
            return statistics
        return self._recounted(data, statistics, np.flatnonzero(is_doubtful))

    def _most_skipped(self, threshold: float) -> np.ndarray | float:
        """Return the largest posterior that a pass leaves out, for each state or for all."""
        return threshold

    def _recounted(self, data: Dataset, first: Statistics, states: np.ndarray) -> Statistics:
        """Redo the E-step so that the statistics are exact, at least for these states."""
        return self._total(data, np.float64, 0.0)

    def _total(self, data: Dataset, dtype: type, threshold: float) -> Statistics:
        """Do the E-step on each piece of the data, and add up the statistics."""
        model, constants = self.in_expectation()
        statistics = data.total(lambda piece: model._sum_up(model.scorer(piece, dtype), threshold))
        if constants:
            draws = self.point.n_draws(data)
            statistics.log_likelihood += sum(constants[name] * draws[name] for name in constants)
        return statistics

    def receptive(self, past: Statistics) -> Self:
        """Return the model for online EM's next E-step, given the earlier batches' statistics."""
        return self

    # The M-step.

    def maximize(self, statistics: Statistics) -> Self:
        counts = statistics.counts
        if self.least_share:
            counts = counts * (counts > self.least_share * statistics.weight)
        if self.component_of is not None:
            counts = self.by_component(counts)
        emission = updates.maximize(self.emission, statistics.emission, counts)
        return self.replace(hidden=self.hidden.maximize(statistics), emission=emission)

    def gradient(self, statistics: Statistics) -> tree.Arrays:
        """Return the gradient of the M-step's objective, for each parameter that implements one.

        At the parameters that gave the statistics, it equals the gradient of the log-likelihood
        plus the log-prior (Fisher's identity).
        """
        counts = self.by_component(statistics.counts)
        emitted = updates.gradient(self.emission, statistics.emission, counts)
        hidden = self.point.gradient(statistics)
        return tree.prefixed("hidden.", hidden) | tree.prefixed("emission.", emitted)

    def hastened(self, statistics: Statistics, share: float = 1.0) -> Statistics:
        own = members.hastened(self.emission, statistics.emission, share)
        return statistics if own is statistics.emission else statistics.replace(emission=own)

    def shortened(self, statistics: Statistics, share: float) -> Self | None:
        if share >= LEAST_HASTE and (faster := self.hastened(statistics, share)) is not statistics:
            return self.maximize(faster if share > LEAST_HASTE else statistics)
        if not (any(node._may_overshoot for node in tree.walk(self)) and self.is_monotone):
            return None
        return tree.shortened(self, self.maximize(statistics), share)

    def updated(self, statistics: Statistics) -> Self:
        mismatch = ValueError(
            f"The statistics, {statistics}, come from a model of another kind or size. "
            "Get them from this model's accumulate."
        )
        if np.shape(getattr(statistics, "counts", ())) != (self.n_components,):
            raise mismatch
        NON_NEGATIVE.check("statistics.counts", check_array("statistics.counts", statistics.counts))
        if not statistics.counts.any():
            raise ValueError("The statistics hold no data: every count is 0. Accumulate some rows.")
        try:
            model = self.maximize(statistics)
        except CollapseError:
            raise
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise mismatch from error
        old, new = self.emission.arrays(), model.emission.arrays()
        if any(old[name].shape != new[name].shape for name in old):
            raise mismatch
        return model

    def adapted(
        self, statistics: Statistics, relevance: float, own: Sequence[str], emitted: Sequence[str]
    ) -> Self:
        """Return the MAP estimate of the named parameters of the hidden part and the emission."""
        hidden, counts = self.hidden, self.by_component(statistics.counts)
        if own and isinstance(hidden, Posterior):
            check_names("parameters", own, list(tree.kinds(self.emission)))
        elif own:
            hidden = self.point.adapted(statistics, relevance, own)
        emission = updates.adapt(self.emission, statistics.emission, counts, relevance, emitted)
        return self.replace(hidden=hidden, emission=emission)

    # What the loop, the search and the reports need to know.

    def size(self, data: Dataset) -> float:
        return len(data) * self.n_components * members.cost(self.emission, data.n_features) / 2

    def work(self, data: Dataset) -> float:
        work = len(data) * row_work(self.emission, self.n_components, data)
        for name, gate in self.point.gates.items():
            n_choices = len(data) if name == "transmat" else data.n_items
            work += n_choices * gate.outcomes.row_work(1 + len(gate.names))
        return work

    def nat(self, data: Dataset) -> float:
        return data.nat

    def rounding(self, data: Dataset, objective: float) -> float:
        conditioning = members.conditioning(self.emission)
        if (dtype := members.working_precision(self.emission, data)) is np.float32:
            # Components that are worse conditioned than this are scored in float64 anyway.
            rest = conditioning * ROUNDING[np.float64] / ROUNDING[np.float32]
            conditioning = min(conditioning, data.n_features + MOST_COLLINEARITY) + rest
        return 2 * ROUNDING[dtype] * (abs(objective) + data.total_weight * conditioning)

    def hidden_counts(self, statistics: Statistics) -> np.ndarray | None:
        return statistics.counts

    def collapse_penalty(self, statistics: Statistics) -> float:
        found = (
            None if self.is_variational else members.collapse(self.emission, statistics.emission)
        )
        return found.penalty if found else 0.0

    def diagnose(self, statistics: Statistics, data: Dataset | None) -> tuple[list[str], bool]:
        counts, unit = self.by_component(statistics.counts), self.point.unit
        exact = data and as_exact(self.emission, data)
        findings, has_collapsed = diagnose(
            self.emission, statistics, counts, exact, unit, self.is_variational
        )
        return findings + (undetermined_columns(data) if data else []), has_collapsed


def row_work(emission: Emission, n_components: int, data: Dataset) -> float:
    """Return the rough number of vector operations that a pass spends on a row."""
    lanes = 16 if data.dtype is np.float32 else 8
    cost = members.cost(emission, data.n_features) * (3 if data.has_missing else 1)
    if data.is_inexact:
        cost += extra_cost(emission, data)
    return 1.5 * n_components * cost / lanes + 4 * data.n_features
