"""An HMM under variational Bayes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..bayes import Dirichlet
from ..em.statistics import Statistics
from ..inference.hmm import HMMModel
from ..inference.scorer import Scorer
from ..variational.model import VariationalModel, as_factors


@dataclass(eq=False, kw_only=True)
class VariationalHMMModel(VariationalModel, HMMModel):
    """A posterior over an HMM's parameters.

    All but the E-step uses `chain` and the emission as point estimates, as hmmlearn does.

    Attributes
    ----------
    start_prior, start_posterior : Dirichlet
        Of shape (K,).
    transition_prior, transition_posterior : Dirichlet
        Of shape (K, K), with 0 off the chain's arcs.
    """

    start_posterior: Dirichlet
    transition_posterior: Dirichlet

    def with_posteriors(self, start: Dirichlet, transitions: Dirichlet) -> Self:
        """Return a copy with these beliefs about the chain, but for what is frozen."""
        start = self.start_posterior if "startprob" in (self.frozen or ()) else start
        transitions = (
            self.transition_posterior if "transmat" in (self.frozen or ()) else transitions
        )
        expected = self.chain.arcs.from_matrix(transitions.mean)
        chain = self.chain._replace(start=start.mean, transitions=expected)
        return self.replace(chain=chain, start_posterior=start, transition_posterior=transitions)

    @property
    def is_monotone(self) -> bool:
        return True

    @property
    def is_exchangeable(self) -> bool:
        return super().is_exchangeable and self.chain.arcs.is_complete

    @property
    def point_estimate(self) -> HMMModel:
        return self._plain(self.chain)

    def _plain(self, chain: Any) -> HMMModel:
        return HMMModel(chain=chain, emission=self.emission, groups=self.groups)

    def beliefs(self) -> tuple[Any, ...]:
        return self.emission.posterior, self.start_posterior, self.transition_posterior

    def priors(self) -> tuple[Any, ...]:
        return self.emission.prior, self.start_prior, self.transition_prior

    def with_priors(self, *priors: Any) -> Self:
        emitted, start, transitions = priors
        emission = self.emission.replace(prior=emitted)
        return self.replace(emission=emission, start_prior=start, transition_prior=transitions)

    def _sum_up(self, scorer: Scorer, threshold: float) -> Statistics:
        # A state's offset is paid on every way into it.
        emission, offsets = self.emission.in_expectation()
        into = self.transition_posterior.expected_log + offsets
        start, per_sequence = as_factors(self.start_posterior.expected_log + offsets)
        transitions, per_move = as_factors(self.chain.arcs.from_matrix(into))
        plain = self._plain(self.chain._replace(start=start, transitions=transitions))
        statistics = plain._sum_up(Scorer(emission, scorer.frames, scorer.dtype), threshold)
        n_sequences = sequence_weight(scorer.frames)
        constant = per_sequence * n_sequences + per_move * (statistics.weight - n_sequences)
        return statistics.replace(log_likelihood=statistics.log_likelihood + constant)

    def maximize(self, statistics: Statistics) -> Self:
        arcs = self.chain.arcs
        moves = arcs.to_matrix(arcs.from_matrix(statistics.transitions))
        model = self.with_posteriors(
            self.start_prior.after(statistics.starts), self.transition_prior.after(moves)
        )
        model.emission = self.emission.maximize(statistics.emission, statistics.counts)
        return model

    def smoothed(self) -> Self:
        """Return this model, under which nothing that its priors allow is impossible."""
        return self

    def _roots(self) -> np.ndarray:
        counts = np.append(
            self.start_posterior.concentration, self.transition_posterior.concentration
        )
        return np.log(np.where(counts > 0, counts, 1))

    def _with_roots(self, roots: np.ndarray) -> Self:
        K, counts = self.n_components, np.exp(np.minimum(roots, 700))
        start, transitions = self.start_prior, self.transition_prior
        return self.with_posteriors(
            start.after(np.maximum(counts[:K] - start.concentration, 0)),
            transitions.after(np.maximum(counts[K:].reshape(K, K) - transitions.concentration, 0)),
        )


def sequence_weight(data: Any) -> float:
    """Return the weighted number of sequences."""
    return len(data.lengths) if data.weights is None else data.weight_scale * data.weights.sum()
