"""Putting the components of one mixture or HMM in the order of another's."""

import numpy as np

from ..data import read_sequences
from ..data.coding import recoded
from ..data.symbols import Symbols
from ..emissions.base import Emission
from ..emissions.design import designs_in
from ..exceptions import concerning
from ..hidden.chain import Chain
from ..inference.model import Latent, LatentModel
from ..parameters import tree
from ..parameters.constraints import Real
from ..start.mixture_starts import best_matching

N_ROWS = 200  # from each component; a difference in log-density is then known to about 10%


def aligned(model: Latent, other: LatentModel, mine: Symbols, theirs: Symbols) -> Latent:
    """Return the model with each state in the place of the other's most similar one.

    `mine` and `theirs` say what the two models' codes stand for.
    """
    if model.is_variational or other.is_variational:
        raise ValueError(
            "Variational models cannot be aligned. To keep their order from one fit to the next, "
            "use warm_start=True."
        )
    distances = _by_rows(model.emission, other.emission, mine, theirs)
    if distances is None:
        distances = _by_parameters(model.emission, other.emission)
    states = np.arange(model.n_components)
    components = (
        states if own.component_of is None else own.component_of for own in (other, model)
    )
    order = best_matching(-distances[np.ix_(*components)])
    if (order == states).all():
        return model
    if cause := tells_states_apart(model):
        raise ValueError(
            f"The {model.point.unit}s cannot be renumbered, as they differ in {cause}. To keep "
            "their numbers from one fit to the next, use warm_start=True."
        )
    return model.permuted(order)


def tells_states_apart(model: LatentModel) -> str | None:
    """Return any of the model's settings that would not hold for its states in another order."""
    if any(mask.any() != mask.all() for node in tree.walk(model) for mask in node.frozen.values()):
        return "what is frozen"
    if model.groups is not None:
        return "label_groups"
    if isinstance(chain := model.point, Chain):
        if not chain.allows_any_move:
            return "their topology"
        if chain.may_end is not None:
            return "end_states"
    if model.log_prior:
        shifted = model.permuted(np.roll(np.arange(model.n_components), 1))
        if not np.isclose(shifted.log_prior, model.log_prior, rtol=1e-10):
            return "their priors"
    return None


def _by_rows(own: Emission, other: Emission, mine: Symbols, theirs: Symbols) -> np.ndarray | None:
    """Return how far each of the other's components is from each of one's own, if it can draw.

    That is the average difference in the log-densities of its rows. Like a KL divergence it has no
    units, suits any two families, and weighs each parameter by how much it matters.
    """
    if designs_in(own) or designs_in(other):
        return None
    K, own, other = other.n_components, tree.smoothed(own._widened()), tree.smoothed(other)
    components = np.arange(K).repeat(N_ROWS)
    try:
        X = other.sample(components, np.random.default_rng(0))
    except (NotImplementedError, ValueError):  # such as a multinomial with no single n_trials
        return None
    rows = read_sequences(X).replace(symbols=theirs)
    with concerning("the rows that the other model draws"):
        scores = own.log_prob(own.arrange(recoded(rows, mine, takes_new=True)).values())
    home = other.log_prob(other.arrange(rows).values())[np.arange(len(X)), components]
    return np.minimum(abs(scores - home[:, None]), 1e100).reshape(K, N_ROWS, -1).mean(axis=1)


def _by_parameters(own: Emission, other: Emission) -> np.ndarray:
    """Return the squared distances between the parameters of each pair of components."""
    layouts = [{name: a.shape for name, a in one.arrays().items()} for one in (own, other)]
    if layouts[0] != layouts[1]:
        raise ValueError(
            "Models with covariates, or that cannot draw rows, can be aligned only if their "
            f"emissions have the same parameters. These have {layouts[0]} and {layouts[1]}. "
            "Fit both with the same emission and covariates."
        )
    K, total = own.n_components, 0.0
    both = tree.smoothed(tree.join(own, other))
    for node in tree.walk(both):
        scales = node._scales()
        for name, value in node._centred(1)._own_arrays().items():
            free = _without_units(node._kinds[name], value, scales.get(name)).reshape(2 * K, -1)
            total += np.square(free[K:, None] - free[:K]).sum(axis=2)
    return np.asarray(total)


def _without_units(kind: Real, value: np.ndarray, scale: np.ndarray | None) -> np.ndarray:
    """Return the components' values on a scale that is common to them all."""
    if value.ndim == 3 and np.ndim(kind.limits(value)[0]):  # of matrices, the variances suffice
        return np.log(np.einsum("kii->ki", value))
    free = kind.to_free(kind.near(value, value[:1]))
    if scale is not None:
        return free / np.sqrt(np.mean(np.broadcast_to(scale, value.shape) ** 2, axis=0))
    return free / (free.std(axis=0) + 1e-300) if type(kind) is Real else free
