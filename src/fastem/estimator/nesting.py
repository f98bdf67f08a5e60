"""Which candidates are special cases of others, and a small model rewritten as a larger one."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..emissions.design import check_terms
from ..hidden.chain import Chain
from ..hidden.gated import dense_probabilities
from ..hidden.logit import Logit
from ..hidden.stays import SemiMarkovChain
from ..hidden.weights import Weights
from ..inference.model import Latent
from ..parameters import matrices, tree
from ..parameters.covariances import read_form
from .gates import names_any

SIZES = ("n_components", "n_mix", "n_factors", "order")  # a smaller value gives a special case


def is_size(name: str, value: object) -> bool:
    """Return whether a setting, perhaps of a part of the estimator, counts something."""
    return name.rpartition("__")[2] in SIZES and isinstance(value, numbers.Integral)


def is_nested(small: Mapping[str, Any], large: Mapping[str, Any], is_single: bool) -> bool:
    """Return whether the model of the `large` settings can do all that the `small` can.

    `is_single` says that the small one has just one component.
    """

    def contains(name: str, mine: Any, theirs: Any) -> bool:
        if is_size(name, mine) and is_size(name, theirs):
            return bool(mine <= theirs)
        if name.endswith("covariance_type") and mine != theirs:
            return read_form(theirs).contains(read_form(mine), is_single)
        if name.endswith("noise") and mine != theirs:
            return bool(theirs == "diagonal")
        if name.endswith("_covariates") and mine is not theirs:
            few, many = (
                {*(check_terms(name, own) if names_any(own) else ())} for own in (mine, theirs)
            )
            return few <= many
        return mine is theirs

    return all(contains(name, small[name], large[name]) for name in small)


def embedded(small: Latent, large: Latent, counts: np.ndarray) -> Latent | None:
    """Return the large model with the small one's distribution, or None if it cannot have that.

    The states that have the highest `counts` are repeated, and share their probability.
    """
    if large.is_variational or tree.has_frozen(large) or large.component_of is not None:
        return None
    parents, shares = _repeats(counts, large.n_components)
    mine, theirs = small.point, large.point
    if isinstance(theirs, SemiMarkovChain) or isinstance(mine, SemiMarkovChain):
        # Copies of a state would have to agree on how they are left.
        if type(mine) is not type(theirs) or mine.n_states != theirs.n_states:
            return None
        theirs, hidden = mine, {}
    elif isinstance(mine, Weights):
        hidden = {"weights": mine.weights[parents] * shares}
    elif isinstance(mine, Chain) and isinstance(theirs, Chain):
        is_same_size = mine.n_states == theirs.n_states
        if not is_same_size and not (theirs.arcs.is_complete and theirs.may_end is None):
            return None
        moves = mine.matrix if is_same_size else mine.matrix[parents][:, parents] * shares
        hidden = {
            "startprob": mine.startprob[parents] * shares,
            "transmat": theirs.arcs.from_matrix(moves),
        }
        if mine.models_length:
            hidden["endprob"] = mine.endprob[parents]
    else:
        return None
    for name, gate in theirs.gates.items():
        own = mine.gates.get(name) or Logit.constant(dense_probabilities(mine, name), gate.design)
        if not set(own.names) <= set(gate.names):
            return None
        index = np.ix_(*[parents] * own.allowed.ndim)
        is_same = np.equal.outer(own.names, gate.names)  # further covariates have no effect
        hidden[f"{name}.intercepts"] = own.intercepts[index] + np.log(shares)
        hidden[f"{name}.coefficients"] = own.coefficients[index] @ is_same
    emission = _like(tree.take(small.emission, parents), large.emission)
    part = tree.map_nodes(theirs.with_arrays(hidden), _rebased)
    return large.replace(hidden=part, emission=emission).bounded()


def _rebased(node: tree.Node) -> tree.Node:
    return node._rebased() if isinstance(node, Logit) else node


def _repeats(counts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `size` indices that repeat the heaviest, and each one's share of its original."""
    copies = np.ones(len(counts), int)
    for _ in range(size - len(counts)):
        copies[(counts / copies).argmax()] += 1
    return np.repeat(np.arange(len(counts)), copies), np.repeat(1 / copies, copies)


def _like(small: Any, large: Any) -> Any:
    """Return the large emission with the parameters of a small one that has as many components."""
    arrays, children = small._own_arrays(), list(small._children().values())
    if small._group_size != large._group_size:  # a mixture in each state, and now of more
        parents, shares = _repeats(small.weights.sum(axis=0), large._group_size)
        arrays["weights"] = small.weights[:, parents] * shares
        firsts = small._group_size * np.arange(len(small.weights))
        children = [tree.take(child, (firsts[:, None] + parents).ravel()) for child in children]
    for name, wanted in large._own_arrays().items():
        if arrays[name].ndim < wanted.ndim:
            arrays[name] = matrices.as_matrices(arrays[name])
        # Further lags and factors have no effect.
        lacking = np.subtract(wanted.shape[1:], arrays[name].shape[1:])
        arrays[name] = np.pad(arrays[name], [(0, 0), *((0, n) for n in lacking)])
    children = list(map(_like, children, large._children().values()))
    return (large._with_children(children) if children else large)._with_own_arrays(arrays)
