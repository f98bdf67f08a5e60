"""Building an HMM's Markov chain from the estimator's settings and attributes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..bayes.dirichlet import FLAT, Dirichlet, read_dirichlet
from ..data.checks import check_array, check_whole, require_all
from ..emissions.base import require_emission
from ..hidden.arcs import Arcs, Matrix, read_matrix, read_topology
from ..hidden.base import informative
from ..hidden.chain import Chain
from ..hidden.stays import FAMILIES, SemiMarkovChain, between_stays
from ..parameters.constraints import PROBABILITY
from ..parameters.simplex import SIMPLEX, check_sums

if TYPE_CHECKING:
    from .base import BaseHMM


def read_chain(hmm: "BaseHMM", attributes: Mapping[str, Any], unit: float = 1.0) -> Chain:
    """Return the chain that has the estimator's settings, and those attributes that are given.

    `unit` is the weight that counts as one sequence. It is below 1 if the weights are normalised.
    """
    K = hmm.n_components
    if (transmat := attributes.get("transmat_")) is None:
        chain = Chain(read_topology(hmm.topology, K))
    else:
        chain = read_transitions(transmat, hmm.topology, K)
    if hmm.durations is not None:
        chain = _with_durations(chain, hmm, attributes.get("durations_"))
    chain.is_stationary, chain.models_length = bool(hmm.stationary), bool(hmm.end_probabilities)
    if hmm.stationary and chain.arcs.is_left_to_right:
        raise ValueError(
            "With a left-to-right topology, stationary=True would start every sequence in the "
            "last state. Use stationary=False."
        )
    if hmm.stationary and transmat is not None:
        chain = chain.bounded()
    elif (startprob := attributes.get("startprob_")) is not None:
        chain.startprob = read_start(startprob, K)
    if hmm.end_states is not None:
        states = check_whole("end_states", np.ravel(hmm.end_states), None, -K)
        require_all(states < K, "end_states", states, f"below {K}")
        chain.may_end = np.isin(np.arange(K), states % K).astype(float)
    if chain.models_length and (endprob := attributes.get("endprob_")) is not None:
        chain.endprob = check_array("endprob_", endprob, (K,))
        PROBABILITY.check("endprob_", chain.endprob)
        chain.endprob *= 1 if chain.may_end is None else chain.may_end
    chain.priors = informative(
        startprob=_start_prior(hmm, attributes, unit),
        transmat=read_dirichlet("transmat_prior", hmm.transmat_prior, (K, K)),
    )
    if prior := chain.priors.get("transmat"):
        on_arcs = prior.replace(concentration=chain.arcs.from_matrix(prior.concentration))
        chain.priors = {**chain.priors, "transmat": on_arcs}
    return chain


def _with_durations(chain: Chain, hmm: "BaseHMM", fitted: Any) -> SemiMarkovChain:
    """Return the chain of moves between stays, whose durations are the fitted ones if given."""
    name, family = ("durations", hmm.durations) if fitted is None else ("durations_", fitted)
    if type(family) not in FAMILIES:
        raise ValueError(
            f"{name} must be Poisson(), NegativeBinomial() or Categorical(longest_duration) "
            f"from fastem.emissions, not {family!r}."
        )
    if type(family) is not type(hmm.durations):
        raise ValueError(
            f"durations is {hmm.durations!r}, but durations_ is a {type(family).__name__}. Fit the "
            "model afresh, without warm_start."
        )
    for setting in ("stationary", "end_probabilities", "start_covariates", "transition_covariates"):
        if vars(hmm).get(setting):
            raise ValueError(f"durations cannot be used with {setting}. Leave one of them out.")
    family = require_emission(family, name, fitted is not None)
    try:
        family = family.checked(chain.n_states, 1)
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
    if chain.transmat is not None and not (is_kept := between_stays(chain.arcs)).all():
        state = chain.arcs.sources[is_kept.argmin()]
        raise ValueError(
            f"With durations, transmat_ gives the next state when a visit ends, so "
            f"transmat_[{state}, {state}] must be 0, or 1 if the state is never left."
        )

    def without_loops(arcs: Arcs) -> Arcs:
        is_kept = between_stays(arcs)
        return replace(arcs, sources=arcs.sources[is_kept], targets=arcs.targets[is_kept])

    arcs, topology = without_loops(chain.arcs), chain.topology and without_loops(chain.topology)
    if topology and len(topology.sources) == len(arcs.sources):
        topology = None
    return SemiMarkovChain(arcs, transmat=chain.transmat, topology=topology, durations=family)


def _start_prior(hmm: "BaseHMM", attributes: Mapping[str, Any], unit: float) -> Dirichlet:
    """Return the prior on the start probabilities. By default, those that the user set have none.

    A few sequences say little about where the next will begin. The default prior adds one imagined
    sequence, divided among the states. That keeps every state possible, and lowers the training
    log-likelihood by less than 1 for any number of states.
    """
    K = hmm.n_components
    if hmm.startprob_prior is not None:
        return read_dirichlet("startprob_prior", hmm.startprob_prior, (K,))
    if K == 1 or hmm.stationary:
        return FLAT
    if attributes.get("startprob_") is None:
        return Dirichlet.unchecked(concentration=np.full(K, 1 + unit / K))
    return read_dirichlet("startprob_prior_", attributes.get("startprob_prior_", 1), (K,))


def read_start(value: ArrayLike, n_states: int) -> np.ndarray:
    """Check `startprob_`."""
    start = check_array("startprob_", value, (n_states,))
    SIMPLEX.check("startprob_", start)
    return start


def read_transitions(value: Matrix, topology: str | Matrix, n_states: int) -> Chain:
    """Check `transmat_`, and return a chain that has just that and its topology."""
    arcs, transmat = read_matrix("transmat_", value, n_states)
    check_sums("transmat_", arcs.row_sums(transmat))
    is_ergodic = isinstance(topology, str) and topology == "ergodic"
    if is_ergodic and (arcs.is_complete or arcs.is_sparse):  # a sparse matrix is its own topology
        return Chain(arcs, transmat=transmat)
    allowed = read_topology(topology, n_states)
    if not is_ergodic and not (is_allowed := np.isin(_codes(arcs), _codes(allowed))).all():
        i, j = arcs.sources[is_allowed.argmin()], arcs.targets[is_allowed.argmin()]
        raise ValueError(
            f"transmat_[{i}, {j}] is not 0, but the topology forbids that transition. Set it to "
            "0, or change the topology."
        )
    return Chain(arcs, transmat=transmat, topology=allowed)


def _codes(arcs: Arcs) -> np.ndarray:
    return arcs.sources * arcs.n_states + arcs.targets
