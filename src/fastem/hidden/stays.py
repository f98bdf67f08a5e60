"""A semi-Markov chain: a Markov chain of stays, whose lengths have distributions of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..em.statistics import Statistics
from ..emissions import updates
from ..emissions.categorical import Categorical
from ..emissions.compiled import log
from ..emissions.counts import Poisson
from ..emissions.intervals import Nodes, nodes_within
from ..emissions.negative_binomial import NegativeBinomial
from ..parameters import tree
from .arcs import Arcs
from .chain import TRACE, Chain

FAMILIES = Poisson, NegativeBinomial, Categorical


class Tables(NamedTuple):
    """Tables of shape (K, M), whose column m is for a stay of m + 1 frames.

    Attributes
    ----------
    masses, survivals : ndarray
        The log-probabilities of that length, and of at least that.
    slacks : ndarray
        How far the log-odds of such a stay against any younger one can still rise, if both go on.
    beyond : Nodes or None
        Quadrature nodes for the lengths that are longer than the tables.
    """

    masses: np.ndarray
    survivals: np.ndarray
    slacks: np.ndarray
    beyond: Nodes | None


@dataclass(eq=False, repr=False)
class SemiMarkovChain(Chain):
    """Its arcs lead from one stay to the next. Only a state with no way out has a loop.

    Attributes
    ----------
    durations : Emission
        The distribution of each state's stay length, minus one frame.
    """

    nameable = (*Chain.nameable, "durations")

    durations: Any = None

    def _children(self) -> dict[str, tree.Node]:
        return {"durations.": self.durations}

    def _with_children(self, children: Sequence[tree.Node]) -> Self:
        return self.replace(durations=children[0])

    @property
    def log_prior(self) -> float:
        return super().log_prior + self.durations.log_prior

    @property
    def is_final(self) -> np.ndarray:
        """Which states, (K,), are never left."""
        return self.arcs.row_sums(1.0 * (self.arcs.sources == self.arcs.targets)) > 0

    @property
    def allows_any_move(self) -> bool:
        K = self.n_states
        return len((self.topology or self.arcs).sources) == K * (K - 1) and not self.is_final.any()

    @property
    def mean_stays(self) -> np.ndarray:
        if type(self.durations) is Categorical:
            table = self.durations.probabilities[:, 0]
            means = table @ np.arange(table.shape[1])
        else:
            means = self.durations.expected_values()[:, 0]
        return np.where(self.is_final, np.inf, 1 + means)

    def shares_of_time(self, visits: np.ndarray) -> np.ndarray:
        """Turn the states' long-run shares of the visits, (K,), into shares of the frames."""
        shares = visits * np.where(self.is_final, 1, self.mean_stays)
        return shares / shares.sum()

    @property
    def usual_reach(self) -> int:
        """A length that tables seldom need to exceed."""
        family = self.durations
        if type(family) is Categorical:
            return family.probabilities.shape[2] + 1
        means = np.where(self.is_final, 0, family.expected_values()[:, 0])
        excess = means / family.sizes[:, 0] if type(family) is NegativeBinomial else 0
        return int((means + 10 * np.sqrt(means * (1 + excess)) + 40 * (1 + excess)).max())

    def tables(self, size: int) -> Tables:
        """Return the tables for stays of up to `size` frames."""
        family, K, beyond = self.durations, self.n_states, None
        if type(family) is Categorical:
            whole = log(family.probabilities[:, 0])
            masses = np.pad(whole, [(0, 0), (0, size)], constant_values=-np.inf)[:, :size]
            rest = np.logaddexp.reduce(whole[:, size:], axis=1)
            # An older stay gains at most the table's greatest rise to a length that it can reach.
            with np.errstate(invalid="ignore"):
                rises = np.fmax(whole - np.minimum.accumulate(whole, axis=1), 0)
            rises = np.maximum.accumulate(rises[:, ::-1], axis=1)[:, ::-1]
            rises = np.pad(rises, [(0, 0), (0, size)])[:, :size]
            slacks = whole.max(axis=1, keepdims=True) - masses + rises
        else:
            masses = family.log_prob(np.arange(size, dtype=float)[:, None]).T
            beyond = nodes_within(family, 0, np.array([1.0 * size]), np.array([np.inf]))
            rest, slacks = beyond.log_masses[0], np.zeros((K, size))
        # Where the odds of lasting one frame more fall with age, an older stay never gains.
        # Below a size of 1 they rise, but only up to a limit.
        if type(family) is NegativeBinomial:
            steady = masses[:, :1] - np.log1p(family.sizes / family.means) * np.arange(size)
            slacks = (steady - masses).clip(0)
        survivals = np.logaddexp.accumulate(np.column_stack([rest, masses[:, ::-1]]), axis=1)
        survivals = survivals[:, :0:-1].copy()
        # A final state renews itself at every frame.
        masses[self.is_final] = survivals[self.is_final] = log(np.eye(1, size))
        return Tables(masses, survivals, np.ascontiguousarray(slacks), beyond)

    def summed(self, tables: Tables, ended: np.ndarray, cut: np.ndarray) -> Statistics:
        """Return the durations' statistics, given the stays, (K, M), that ended and were cut off.

        A stay that the end of its sequence cut off is shared among the lengths it could have had.
        """
        family, is_open = self.durations, ~self.is_final[:, None]
        with np.errstate(invalid="ignore"):
            odds = np.where(cut * is_open > 0, log(cut) - tables.survivals, -np.inf)
        odds = np.logaddexp.accumulate(odds, axis=1)
        counts = ended * is_open + np.exp(odds + tables.masses)
        size = counts.shape[1]
        if tables.beyond is None:
            table = family.probabilities[:, 0]
            counts = np.hstack([counts, np.exp(odds[:, -1:] + log(table[:, size:]))])
            counts = counts[:, None, : table.shape[1]]
            return Statistics(counts=counts.sum(axis=(1, 2)), symbols=counts)
        log_masses, points, weights = (own[0] for own in tables.beyond)
        weights = weights * np.exp(odds[:, -1] + log_masses)[:, None]
        shares = np.eye(self.n_states).repeat(points.shape[1], axis=0) * weights.reshape(-1, 1)
        lengths = np.append(np.arange(size), points)
        return family.accumulate(lengths[:, None], np.vstack([counts.T, shares]))

    # New parameters.

    def maximize(self, statistics: Statistics) -> Self:
        own = statistics.durations
        counts = own.counts * (own.counts > TRACE * statistics.weight)
        durations = updates.maximize(self.durations, own, counts)
        return super().maximize(statistics).replace(durations=durations)

    def gradient(self, statistics: Statistics) -> tree.Arrays:
        own = self.durations.gradient(statistics.durations)
        return super().gradient(statistics) | tree.prefixed("durations.", own)

    def adapted(self, statistics: Statistics, relevance: float, names: Sequence[str]) -> Self:
        own = statistics.durations
        named = [n for n in self.durations.parameters if {"durations", f"durations.{n}"} & {*names}]
        durations = updates.adapt(self.durations, own, own.counts, relevance, named)
        return super().adapted(statistics, relevance, names).replace(durations=durations)

    def permuted(self, order: np.ndarray) -> Self:
        return super().permuted(order).replace(durations=tree.take(self.durations, order))

    def findings(self, statistics: Statistics, nat: float) -> list[str]:
        moves = self.arcs.row_sums(self.arcs.from_matrix(statistics.transitions))
        is_fixed = np.all(
            [self.durations.frozen.get(n, self.is_final) for n in self.durations.parameters], 0
        )
        is_open = (moves < 0.01 * nat) & (statistics.ends > 0.5 * nat) & ~is_fixed
        return [
            f"No stay in state {k} is seen to end, so the data do not say how long its stays last. "
            'Give its durations and freeze them with frozen="durations", or use fewer states.'
            for k in np.flatnonzero(is_open)
        ]

    def walk(
        self, lengths: int | np.ndarray, rng: np.random.Generator, state: int | None = None
    ) -> np.ndarray:
        # Each path draws as many stays as it has frames, and is cut where the frames run out.
        visits = super().walk(sizes := np.atleast_1d(lengths), rng, state)
        stays = 1 + self.durations.sample(visits, rng)[:, 0].astype(np.int64)
        begins = stays.cumsum() - stays
        left = (sizes + begins[sizes.cumsum() - sizes]).repeat(sizes) - begins
        return visits.repeat(left.clip(0, stays))


def between_stays(arcs: Arcs) -> np.ndarray:
    """Return a mask of the arcs to keep: all but self-loops, unless a loop is the only way on."""
    leaves = arcs.sources != arcs.targets
    return leaves | (arcs.row_sums(1.0 * leaves) == 0)[arcs.sources]


def lasting(family: Any, means: np.ndarray, longest: int) -> Any:
    """Return durations under which stays have these mean lengths, (K,), and are near geometric.

    A table that the user gave no size holds stays of up to `longest` frames.
    """
    extra = np.maximum(means - 1, 0.1)[:, None]
    if type(family) is Categorical:
        table = (extra / (1 + extra)) ** np.arange(family._fixed_size or longest) + 1e-6
        found = {"probabilities": (table / table.sum(axis=1, keepdims=True))[:, None]}
    else:
        found = {"rates": extra, "means": extra, "sizes": np.ones(extra.shape)}
    return family.with_arrays(found | family.arrays())
