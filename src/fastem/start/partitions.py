"""From a partition of the rows to a model, and back."""

import numpy as np

from ..data import Dataset
from ..emissions.base import Emission
from ..hidden.arcs import Arcs, complete_arcs
from ..hidden.chain import Chain
from ..inference.hmm import HMMModel
from ..inference.mixture import MixtureModel
from ..inference.model import Latent, LatentModel
from ..parameters import tree
from ..parameters.constraints import PROBABILITY, Real
from ..parameters.simplex import SIMPLEX


def fit_partition(blank: Emission, data: Dataset, labels: np.ndarray, size: int) -> LatentModel:
    """Return the mixture that fits a partition of rows, or the ergodic HMM for one of sequences."""
    if data.lengths is None:
        counts = np.bincount(labels, data.weights, size)
        counts = np.maximum(counts, 0.5 * counts.sum() / len(data))
        return MixtureModel.of(counts / counts.sum(), blank.start(data, labels, size))
    smoothing = (1 + np.count_nonzero(np.diff(labels))) / len(data) / 5  # keeps long stays long
    chain = chain_from_path(complete_arcs(size), data, labels, smoothing)
    return HMMModel(chain, blank.start(data.unordered(), labels, size))


def chain_from_path(arcs: Arcs, sample: Dataset, labels: np.ndarray, smoothing: float) -> Chain:
    """Return the chain that counts a path's transitions, with a share `smoothing` spread evenly."""
    K = arcs.n_states
    goes_on = sample.positions[1:] > 0
    keys = arcs.targets * K + arcs.sources  # sorted, as the arcs are
    taken = (labels[1:] * K + labels[:-1])[goes_on]
    found = np.minimum(np.searchsorted(keys, taken), len(keys) - 1)
    counts = np.bincount(found[keys[found] == taken], minlength=len(keys))
    even = 1 / np.bincount(arcs.sources)[arcs.sources]
    transitions = (1 - smoothing) * arcs.normalized(counts, even) + smoothing * even
    starts = np.bincount(labels[sample.starts], minlength=K) + 1.0
    return Chain(arcs, starts / starts.sum(), transitions)


def probability_tables(emission: Emission) -> dict[str, np.ndarray]:
    """Return the parameters that are probabilities of outcomes."""
    kinds = tree.kinds(emission)
    return {
        name: a for name, a in emission.arrays().items() if kinds[name] in (PROBABILITY, SIMPLEX)
    }


def opened(found: Latent, share: float) -> Latent:
    """Give whatever a sample lacked the share of one row in it.

    EM never leaves a probability of 0, and seems to have converged long before it leaves 1e-12.
    """
    kinds, K = tree.kinds(found.emission), found.n_components
    tables = {
        name: table + min(0.5, share * K) * (_even(kinds[name], table) - table)
        for name, table in probability_tables(found.emission).items()
    }
    found = found.replace(emission=tree.smoothed(found.emission.with_arrays(tables)))
    if not isinstance(chain := found.point, Chain):
        return found
    start = np.maximum(chain.startprob, share / K * chain.arcs.entries)
    moves = np.maximum(chain.transmat, share / K)
    moves = chain.arcs.normalized(moves, moves)
    return found.replace(hidden=chain.replace(startprob=start / start.sum(), transmat=moves))


def _even(kind: Real, table: np.ndarray) -> np.ndarray | float:
    """Return equal probabilities for the outcomes that any component has."""
    if kind is PROBABILITY:
        return 0.5
    is_known = table.max(axis=0) > 0
    return is_known / is_known.sum(axis=-1, keepdims=True)


def without_order(model: LatentModel) -> MixtureModel:
    """Return the model itself if it is a mixture, and otherwise an even mixture of its states."""
    K = model.n_components
    if isinstance(model, MixtureModel):
        return model
    return MixtureModel.of(np.full(K, 1 / K), model.emission)


def partition_key(labels: np.ndarray) -> bytes:
    """Return what is the same for two partitions that differ only in their numbering."""
    members = np.zeros(labels.max() + 1, np.int64)  # name each part by one of its rows
    members[labels] = np.arange(len(labels))
    return members[labels].tobytes()


def grouped(labels: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of one part after another, and the edges between the parts, (size + 1,)."""
    order = labels.astype(np.min_scalar_type(size)).argsort(kind="stable")  # a radix sort
    return order, np.append(0, np.bincount(labels, minlength=size).cumsum())
