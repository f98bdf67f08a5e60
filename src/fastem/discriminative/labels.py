"""Class labels of any type, as indices."""

from typing import Any

import numpy as np

from ..data import Dataset
from ..exceptions import DataConversionWarning, warn


def read_labels(y: Any, items: Dataset) -> np.ndarray:
    """Return one label for each item, with None for any that is masked."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    labels = np.asarray(y)
    if np.ma.is_masked(y):
        labels = np.where(y.mask, None, labels.astype(object))  # type: ignore[call-overload]
    elif labels.dtype.kind in "Uf" and not isinstance(y, np.ndarray):
        # NumPy turns everything beside text into text, and integers beside a NaN into floats.
        as_given = np.asarray(y, dtype=object)
        labels = as_given if len(set(map(type, as_given.flat))) > 1 else labels
    if labels.shape == (items.n_items, 1):
        message = "A column-vector y was passed when a 1d array was expected."
        warn(message, DataConversionWarning)
        labels = labels[:, 0]
    if labels.shape != (items.n_items,):
        raise ValueError(
            f"y must have one label for each of the {items.n_items} {items.unit}s of X, but has "
            f"shape {labels.shape}."
        )
    return labels


def is_unknown(labels: np.ndarray, marks: list[object]) -> np.ndarray:
    """Return which labels are missing, or one of the marks of an unlabelled item."""
    if labels.dtype != object:
        return np.any([labels != labels, *(labels == mark for mark in marks)], axis=0)
    return np.array([_is_missing(label) or label in marks for label in labels])


def _is_missing(label: Any) -> bool:
    is_itself = label == label  # False for NaN, and no truth value at all for pandas' NA
    return label is None or not (isinstance(is_itself, bool | np.bool_) and is_itself)


def _is_automatic(unlabelled: object) -> bool:
    return isinstance(unlabelled, str) and unlabelled == "auto"


def marks_beside(classes: np.ndarray, unlabelled: object) -> list[object]:
    """Return the marker of unlabelled items and its string form, unless they are classes."""
    unlabelled = -1 if _is_automatic(unlabelled) else unlabelled
    forms = [] if unlabelled is None else [unlabelled, str(unlabelled)]
    return [mark for mark in forms if mark not in classes.tolist()]


def _marks(labels: np.ndarray, unlabelled: object) -> list[object]:
    """Return the markers of unlabelled items. -1 is a class among only +1 or negative labels."""
    marks = marks_beside(np.empty(0), unlabelled)
    if not marks or marks[0] != -1:
        return marks
    others = labels[~is_unknown(labels, marks)]
    try:
        numbers = others.astype(float)
    except (TypeError, ValueError):
        return marks
    if len(others) and isinstance(others[0], str):
        return [-1]
    is_ambiguous = np.array_equal(np.unique(numbers), [0, 1]) and len(others) < np.count_nonzero(
        ~is_unknown(labels, [])
    )
    if is_ambiguous and _is_automatic(unlabelled):
        raise ValueError(
            "y holds -1, 0 and 1, so -1 could be a class or mean no label. Pass unlabelled=None "
            "for three classes, or unlabelled=-1 for two classes and unlabelled items."
        )
    return [] if (numbers == 1).all() or (numbers < 0).any() else marks


def encode_labels(labels: np.ndarray, items: Dataset, unlabelled: object) -> tuple[np.ndarray, ...]:
    """Return the sorted classes, and each item's index among them, or -1 if it has no label."""
    is_known = ~is_unknown(labels, _marks(labels, unlabelled))
    known = labels[is_known]
    if known.dtype == object and not any(isinstance(label, str) for label in known):
        known = np.array(known.tolist())
    if known.dtype.kind == "f":
        if not np.isfinite(known).all():
            raise ValueError("y contains infinity. Mark an unlabelled item with -1 or None.")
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

    has_weight = np.bincount(indices, items.item_weights[is_known], len(classes)) > 0
    if has_weight.sum() < 2:
        found = "one class" if has_weight.any() else "no class"
        raise ValueError(f"y has labelled {items.unit}s of {found}, but at least two are needed.")
    renumbered = np.append(np.where(has_weight, np.cumsum(has_weight) - 1, -1), -1)
    return classes[has_weight], renumbered[codes]
