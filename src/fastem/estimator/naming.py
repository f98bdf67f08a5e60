"""The settings and methods by which users name parameters of a mixture or an HMM."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data import Dataset
from ..data.checks import check_integer, check_names, check_number, check_whole, require_all
from ..emissions.updates import adapted_by_default
from ..inference.model import Latent, LatentModel
from ..parameters.tree import freeze, has_frozen, kinds, walk
from .em import Fitted

Names: TypeAlias = str | Iterable[str] | None
Frozen: TypeAlias = Names | Mapping[str, ArrayLike]


def _resolve(setting: str, names: Names, model: LatentModel) -> dict[str, list[str]]:
    """Return, for each of the user's names, the parameters of the model's tree that it covers."""
    own, emitted = model.point.nameable, kinds(model.emission)
    known = {name: [f"hidden.{name}"] for name in own}
    for prefix, child in model.point._children().items():
        if prefix == "durations.":
            below = {prefix + name: [f"hidden.{prefix}{name}"] for name in kinds(child)}
            known |= below | {"durations": [name for (name,) in below.values()]}
    known |= {f"components.{n}" if n in own else n: [f"emission.{n}"] for n in emitted}
    known["components"] = [f"emission.{name}" for name in emitted]
    return {name: known[name] for name in check_names(setting, names or (), list(known))}


def with_settings(model: Latent, label_groups: ArrayLike | None, *frozen: Frozen) -> Latent:
    """Return the model with the label of each state, and with what is named frozen."""
    K, masks = model.n_components, dict[str, np.ndarray]()
    partial = set()
    for setting in filter(None, frozen):
        for name, covered in _resolve("frozen", setting, model).items():
            chosen = setting[name] if isinstance(setting, Mapping) else True
            mask = _read_mask(f"frozen[{name!r}]", chosen, K)
            masks |= {member: masks.get(member, False) | mask for member in covered}
            if name.endswith("covariances") and mask.any() and not mask.all():
                partial.add((name, covered[0]))
    for name, member in partial:  # "components" may leave shared covariances free, but not these
        masked = (node.frozen.values() for node in walk(freeze(model, {member: masks[member]})))
        if not any(mask.any() for own in masked for mask in own):
            raise ValueError(
                f"frozen[{name!r}] lists only some of the {model.point.unit}s, but with this "
                f"covariance_type they share their covariance, or a part of it. Freeze it for all "
                f'with frozen={name!r}, or use covariance_type="full" or "diag".'
            )
    if label_groups is not None:
        groups = check_whole("label_groups", label_groups, K, 0)
        require_all(groups < 2**24, "label_groups", groups, "below 2**24")
        model = model.replace(groups=groups)
    return freeze(model, masks) if masks or has_frozen(model) else model


def _read_mask(name: str, chosen: ArrayLike, K: int) -> np.ndarray:
    """Return the mask, (K,), for a choice of components: all or none, a mask, or indices."""
    if isinstance(chosen, bool):
        return np.full(K, chosen)
    if np.asarray(chosen).dtype == bool and np.shape(chosen) == (K,):
        return np.array(chosen)
    indices = check_whole(name, np.ravel(chosen), np.size(chosen), 0)
    require_all(indices < K, name, indices, f"< {K}")
    return np.isin(np.arange(K), indices)


def adapt(estimator: Fitted, raw: Dataset, relevance: float, names: Names, n_iter: int) -> Fitted:
    """Return a copy with MAP estimates of some parameters, given the present ones as the prior."""
    check_number("relevance", relevance)
    prior, data = estimator._bind(raw)
    covered = [f"emission.{name}" for name in adapted_by_default(prior.emission)]
    if names:
        covered = [name for own in _resolve("parameters", names, prior).values() for name in own]
    own, emitted = (
        [name.removeprefix(part) for name in covered if name.startswith(part)]
        for part in ("hidden.", "emission.")
    )
    adapted = prior
    for _ in range(check_integer("n_iter", n_iter, 1)):
        adapted = prior.adapted(adapted.expect(data), relevance, own, emitted)
    return estimator._with_model(adapted)
