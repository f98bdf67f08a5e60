"""The settings that mixtures and HMMs share: labels for components, and what is frozen."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data import Dataset
from ..data.checks import check_names, check_whole, require_all
from ..data.warnings import listing


def check_labels(frames: Dataset, groups: np.ndarray | None, n_components: int) -> None:
    """Raise a ValueError if a label belongs to no component."""
    if frames.labels is not None:
        known = np.arange(n_components) if groups is None else np.unique(groups)
        is_valid = (frames.labels < 0) | np.isin(frames.labels, known)
        condition = f"-1 or one of {listing(known.tolist())}"
        require_all(is_valid, "labels", frames.labels, condition)


def read_groups(label_groups: Any, n_components: int) -> np.ndarray | None:
    """Check the label of each component."""
    if label_groups is None:
        return None
    groups = check_whole("label_groups", label_groups, n_components, 0)
    require_all(groups < 2**24, "label_groups", groups, "below 2**24")
    return groups


def read_frozen(
    frozen: Any, own_names: list[str], emission: Any, n_components: int
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Turn the `frozen` setting into masks for the model's own parameters and the emission's."""
    masks: dict[str, np.ndarray] = {}
    known = [*own_names, *emission.parameters, "components"]
    for name in check_names("frozen", frozen or (), known):
        chosen = frozen[name] if isinstance(frozen, Mapping) else True
        mask = _read_mask(f"frozen[{name!r}]", chosen, n_components)
        for member in emission.parameters if name == "components" else [name]:
            masks[member] = masks.get(member, False) | mask
    own = {name: masks.pop(name) for name in own_names if name in masks}
    return own, masks


def _read_mask(name: str, chosen: Any, n_components: int) -> np.ndarray:
    """Return the mask, (K,), for a choice of components: all or none, a mask, or indices."""
    if isinstance(chosen, bool):
        return np.full(n_components, chosen)
    if np.asarray(chosen).dtype == bool and np.shape(chosen) == (n_components,):
        return np.array(chosen)
    indices = check_whole(name, np.ravel(chosen), np.size(chosen), 0)
    require_all(indices < n_components, name, indices, f"< {n_components}")
    return np.isin(np.arange(n_components), indices)
