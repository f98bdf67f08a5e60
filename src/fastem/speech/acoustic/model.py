"""Left-to-right HMMs of the phones, as a model for the EM loop."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeVar, cast

import numpy as np

from ..._core import Kernels, kernels
from ...bayes.moments import Moments
from ...data.warnings import listing
from ...em.model import Estimable
from ...em.statistics import Statistics
from ...emissions import Gaussian, members, updates
from ...emissions.compiled import cached
from ...inference.graph import Found, Graphs, doublings, search
from ...inference.model import ROUNDING
from .corpus import Corpus
from .lexicon import UNKNOWN, Lexicon
from .networks import transcript_network

TRAINING_BEAMS = doublings(200.0, 4)  # nats; on AN4, starting from half as much takes no less time
LEAST_POSTERIOR = 1e-4  # smaller posteriors add nothing to the statistics
FEWEST_FRAMES = 5.0  # a Gaussian with fewer keeps its mean and variance
LEAST_INFORMATION = 0.5  # nats; at this value the default language weight is about 1

Stage = TypeVar("Stage", bound="PhoneModel")


@dataclass(eq=False, repr=False)
class PhoneModel(Estimable):
    """A diagonal Gaussian mixture and a self-loop probability for each state of each phone.

    The states of unknown speech have no Gaussians of their own. They emit from a mixture of all
    the other phones, each reduced to one Gaussian.

    Attributes
    ----------
    lexicon : Lexicon
    emission : Gaussian
        The Gaussians of all the states, in order.
    weights : ndarray of shape (n_gaussians,)
        Within each state.
    sizes, self_loops, occupancies : ndarray of shape (n_phones, n_states)
        Each state's number of Gaussians, self-loop probability and number of training frames.
    """

    lexicon: Lexicon
    emission: Gaussian
    weights: np.ndarray
    sizes: np.ndarray
    self_loops: np.ndarray
    occupancies: np.ndarray

    def as_stage(self, kind: type[Stage], **others: Any) -> Stage:
        """Return the same parameters in another class, which trains them in its own way."""
        return kind(**{f.name: getattr(self, f.name) for f in fields(PhoneModel)} | others)

    @property
    def n_states(self) -> int:
        """The number of states in a phone."""
        return self.sizes.shape[1]

    @property
    def owners(self) -> np.ndarray:
        """The state of each Gaussian."""
        return np.repeat(np.arange(self.sizes.size), self.sizes.ravel())

    @property
    def n_components(self) -> int:
        return len(self.weights)

    @property
    def n_features(self) -> int:
        return self.emission.means.shape[1]

    @property
    def n_parameters(self) -> int:
        return self.n_components * (2 * self.n_features + 1)

    @property
    def is_monotone(self) -> bool:
        return False  # pruning and splitting can lower the likelihood slightly

    def arrange(self, data: Corpus) -> Corpus:
        return data

    def rounding(self, data: Corpus, objective: float) -> float:
        return 2 * ROUNDING[data.dtype] * (abs(objective) + data.total_weight * self.n_features)

    # Searching.

    def _merged(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Merge consecutive groups of `sizes` Gaussians. Return weights, means and variances."""
        shares = self.weights * (self.occupancies.ravel() + 1)[self.owners]
        sizes = sizes[sizes > 0]
        firsts, means = np.cumsum(sizes) - sizes, self.emission.means
        totals = np.add.reduceat(shares, firsts)
        shares = (shares / np.repeat(totals, sizes))[:, None]
        centres = np.add.reduceat(shares * means, firsts)
        spreads = self.emission.covariances + (means - np.repeat(centres, sizes, axis=0)) ** 2
        return totals / totals.sum(), centres, np.add.reduceat(shares * spreads, firsts)

    @property
    @cached
    def information(self) -> float:
        """The mean gain in log-likelihood per frame of a state's Gaussian over the global one.

        Thresholds on log-likelihoods are given in this unit. It grows with the number of features,
        and doubles if each is repeated, so the same settings suit features of any kind.
        """
        shares, _, variances = self._merged(self.sizes.ravel())
        overall = self._merged(np.array([self.n_components]))[2]
        return max(LEAST_INFORMATION, float(shares @ np.log(overall / variances).sum(axis=1)) / 2)

    @property
    def _general_place(self) -> slice:
        """The positions of the unknown phone's Gaussians among those of the kernel."""
        first = int(self.sizes[:UNKNOWN].sum())
        return slice(first, first + len(self.sizes) - 1 + self.n_states - 1)

    @cached
    def _kernel(self, dtype: type) -> "Kernels.Emission":
        # The unknown phone's first state holds the general speech mixture. Its other states are
        # never scored, and get one placeholder Gaussian each.
        sizes, first = np.maximum(self.sizes, 1), self._general_place.start
        sizes[UNKNOWN, 0] = len(sizes) - 1
        own, n_copies = (
            (self.weights, self.emission.means, self.emission.covariances),
            self.n_states - 1,
        )
        weights, means, variances = (
            np.concatenate([mine[:first], general, general[[0] * n_copies], mine[first:]])
            for mine, general in zip(own, self._merged(self.sizes.sum(axis=1)), strict=True)
        )
        gaussians = Gaussian("diag", means=means, covariances=variances).kernel(dtype, False)
        return kernels(dtype).Nested(gaussians, np.log(weights), np.append(0, sizes.cumsum()))

    def precision(self, data: Corpus) -> type:
        """Return the type that a search of these data computes in."""
        return members.working_precision(self.emission, data)

    def search(
        self, data: Corpus, items: slice, graphs: Graphs, scale: float = 1.0, **options: Any
    ) -> Found:
        """Search a block of utterances, with the HMMs' probabilities to the power `scale`."""
        dtype = self.precision(data)
        X = data.values(slice(*data.edges[[items.start, items.stop]]), dtype)
        moves = np.column_stack([self.self_loops.ravel(), 1 - self.self_loops.ravel()])
        block = kernels(dtype), (self._kernel(dtype), X, False), data.sizes[items], graphs
        is_wanted = data.item_weights[items] > 0
        log_moves = scale * np.log(moves).ravel()
        return search(*block, log_moves, scale=scale, is_wanted=is_wanted, **options)

    def transcript_graphs(self, data: Corpus, items: slice) -> Graphs:
        """Return the graphs of a block of utterances, and cache them with the data."""
        if (key := ("graphs", items.start)) not in data.cache:
            network = transcript_network(self.lexicon, self.n_states, data.transcripts[items])
            data.cache[key] = network.graphs
        return data.cache[key]

    def sum_up(
        self, data: Corpus, graphs_of: Callable[[Corpus, slice], Graphs], **options: Any
    ) -> Statistics:
        """Return the statistics of data in memory. `graphs_of` gives each block's graphs."""
        total = cast(Statistics, 0)
        for items, _ in data.blocks():
            graphs = graphs_of(data, items)
            found = self.search(data, items, graphs, threshold=LEAST_POSTERIOR, **options)
            sums = found.totals.reshape(-1, 1 + 2 * self.n_features)
            total += Statistics(
                log_likelihood=float(found.log_likelihoods[data.item_weights[items] > 0].sum()),
                moves=found.counts.reshape(-1, 2),
                emission=self.emission.unpack(np.delete(sums, self._general_place, 0).ravel()),
            )
        return total

    def expect(self, data: Corpus, **options: Any) -> Statistics:
        options = {"sums_paths": True, "beams": TRAINING_BEAMS} | options
        return data.total(
            lambda piece: self.sum_up(cast(Corpus, piece), self.transcript_graphs, **options)
        )

    def log_likelihood(self, data: Corpus, best_only: bool = False) -> float:
        return PhoneModel.expect(self, data, sums_paths=not best_only).log_likelihood

    # Updating.

    def fitted(self, moments: Moments, counts: np.ndarray, least: float) -> Self:
        """Update the Gaussians from `moments`, and their weights from `counts`."""
        is_seen = moments.counts > least
        emission = updates.maximize(self.emission, moments, moments.counts * is_seen)
        weights = counts / np.bincount(self.owners, counts)[self.owners]
        return replace(self, emission=emission, weights=weights)

    def maximize(self, statistics: Statistics) -> Any:
        # A pseudo-count of 1 for each Gaussian and each transition keeps every path possible.
        moves, counts = statistics.moves + 1, statistics.emission.counts
        return replace(
            self.fitted(statistics.emission, counts + 1, FEWEST_FRAMES),
            self_loops=(moves[:, 0] / moves.sum(axis=1)).reshape(self.sizes.shape),
            occupancies=statistics.moves.sum(axis=1).reshape(self.sizes.shape),
        )

    def updated(self, statistics: Statistics) -> Self:
        has_moves = np.shape(getattr(statistics, "moves", ())) == (self.sizes.size, 2)
        if not has_moves or statistics.emission.first.shape != self.emission.means.shape:
            raise ValueError(
                "The statistics come from a model of another kind or size. Compute them with "
                "this model's `accumulate`."
            )
        return self.maximize(statistics)

    def adapted(self, statistics: Statistics, relevance: float) -> Self:
        """Return the MAP estimate of the means."""
        moments = statistics.emission
        emission = updates.adapt(self.emission, moments, moments.counts, relevance, ["means"])
        return replace(self, emission=emission)

    def diagnose(self, statistics: Statistics, data: Corpus | None) -> tuple[list[str], bool]:
        is_unseen = (self.occupancies.sum(axis=1) < 1) & (np.arange(len(self.sizes)) > UNKNOWN)
        unseen = [self.lexicon.phones[phone] for phone in np.flatnonzero(is_unseen)]
        finding = (
            f"No transcript has the phones {listing(unseen)}, so words with them will be aligned "
            "and recognised badly. Add utterances that have them."
        )
        return [finding] * bool(unseen), False
