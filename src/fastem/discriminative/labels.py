"""Class labels of any type, as indices."""

from typing import Any

import numpy as np

from ..exceptions import DataConversionWarning, warn
from .items import Items


def read_labels(y: Any, items: Items) -> np.ndarray:
    """Return one label for each item, with None for any that is masked."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    labels = np.asarray(y)
    if np.ma.is_masked(y):
        labels = np.where(y.mask, None, labels.astype(object))  # type: ignore[call-overload]
    elif labels.dtype.kind == "U" and isinstance(y, list | tuple) and -1 in y:
        labels = np.array(y, dtype=object)  # NumPy would make it "-1"
    if labels.shape == (len(items), 1):
        message = "A column-vector y was passed when a 1d array was expected."
        warn(message, DataConversionWarning)
        labels = labels[:, 0]
    if labels.shape != (len(items),):
        raise ValueError(
            f"y must have one label for each of the {len(items)} {items.unit}s of X, but has "
            f"shape {labels.shape}."
        )
    return labels


def is_unknown(labels: np.ndarray, unlabelled: Any) -> np.ndarray:
    """Return which labels are None, or the mark of an unlabelled item."""
    if labels.dtype != object:
        return labels == unlabelled
    return np.array([label is None or label == unlabelled for label in labels])


def encode_labels(labels: np.ndarray, items: Items, unlabelled: Any) -> tuple[np.ndarray, ...]:
    """Return the sorted classes, and each item's index among them, or -1 if it has no label."""
    is_known = ~is_unknown(labels, unlabelled)
    if labels.dtype.kind in "if" and (abs(labels) == 1).all() and labels.max() == 1:
        is_known[:] = True  # -1 and +1 alone are two classes
    known = labels[is_known]
    if known.dtype == object and not any(isinstance(label, str) for label in known):
        known = np.array(known.tolist())
    if known.dtype.kind == "f":
        if not np.isfinite(known).all():
            raise ValueError("y contains NaN or infinity. Mark an unlabelled item with -1 or None.")
        if (known != np.rint(known)).any():
            raise ValueError("Unknown label type: y is continuous, but must hold classes.")
    try:
        classes, indices = np.unique(known, return_inverse=True)
    except TypeError:
        raise ValueError(
            "The labels in y are of types that cannot be sorted together. Mark an unlabelled item "
            "with -1 or None."
        ) from None
    codes = np.full(len(labels), -1)
    codes[is_known] = indices

    has_weight = np.bincount(indices, items.weights[is_known], len(classes)) > 0
    if has_weight.sum() < 2:
        found = "one class" if has_weight.any() else "no class"
        raise ValueError(f"y has labelled {items.unit}s of {found}, but at least two are needed.")
    renumbered = np.append(np.where(has_weight, np.cumsum(has_weight) - 1, -1), -1)
    return classes[has_weight], renumbered[codes]
