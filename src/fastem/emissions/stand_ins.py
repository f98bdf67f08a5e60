"""Exact values that stand in for inexact ones, while a fit measures the data and finds a start."""

from typing import Any

import numpy as np

from ..data import Dataset
from ..data.reading import scan
from .automatic import families
from .base import Emission
from .gaussian import Gaussian
from .inexact import unsupported
from .intervals import RULES

SPREAD = 1 / 6  # of a column's range, which is about the deviation of one Gaussian
GOLDEN = (5**0.5 - 1) / 2  # whose multiples spread most evenly over the unit interval


def as_exact(emission: Emission, data: Dataset, columns: Any = True) -> Dataset:
    """Return the data without errors, and with a value within the bounds of each bounded cell.

    Those values are spread out, since a search would take equal ones for a component. The data may
    be arranged or not, and `columns` is a mask of those to fill.
    """
    if data.bounds is None:
        return data.replace(errors=None) if data.is_inexact else data
    places = np.arange(data.n_features)[data.given_columns]
    is_raw = data.given_columns is ...
    own = families(emission._resolved(data) if is_raw else emission, range(len(places)))
    chosen = np.flatnonzero(data.inexact_columns & columns).tolist()
    for j in chosen:
        if type(own[j]) not in (Gaussian, *RULES):
            raise unsupported(own[j], data, places[j])
    known = {j: np.append(data.bounds[:, :, j], data.ranges[:, places[j]]) for j in chosen}
    ranges = {j: _finite_range(_scaled(own[j], values)) for j, values in known.items()}

    def filled(piece: Dataset) -> Dataset:
        assert piece.bounds is not None
        X = np.array(piece.X, float)
        for j in chosen:
            lower, upper = piece.bounds[:, :, j].T
            rows = np.isnan(X[:, places[j]]) & ((lower > -np.inf) | (upper < np.inf))
            # Each column takes its own steps, or the values would lie along a line.
            shares = (np.arange(1, 1 + rows.sum()) * GOLDEN * (1 + j) ** (1 / 3)) % 1
            X[rows, places[j]] = _between(own[j], lower[rows], upper[rows], shares, ranges[j])
        return piece.replace(X=X)

    exact = data.transformed(filled)
    found, are_missing, _ = zip(*exact.map(lambda piece: scan(piece.X)), strict=True)
    whole = np.array([np.min(found, axis=0)[0], np.max(found, axis=0)[1]])
    return exact.replace(ranges=whole, has_missing=any(are_missing), bounds=None)


def _scaled(family: Emission, values: np.ndarray) -> np.ndarray:
    if getattr(family, "support", "") != "positive":
        return values
    with np.errstate(divide="ignore"):
        return np.log(values.clip(0))


def _finite_range(values: np.ndarray) -> tuple[float, float]:
    """Return the middle of the finite values, and about how far an open interval's may stray."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    return (low + high) / 2, SPREAD * (high - low or abs(high) or 1)


def _between(
    family: Emission,
    lower: np.ndarray,
    upper: np.ndarray,
    shares: np.ndarray,
    usual: tuple[float, float],
) -> np.ndarray:
    """Return values that are uniform in a finite interval, and exponential in a half-open one."""
    support, (middle, spread) = getattr(family, "support", ""), usual
    if support == "counts":
        most = n if isinstance(n := getattr(family, "n_trials", None), int) else np.inf
        lower, upper = np.ceil(lower).clip(0, most), np.floor(upper).clip(0, most) + 1
    lower, upper, tail = _scaled(family, lower), _scaled(family, upper), -spread * np.log1p(-shares)
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    with np.errstate(invalid="ignore"):
        cases = [lower + shares * (upper - lower), lower + tail, upper - tail]
    values = np.select([has_lower & has_upper, has_lower, has_upper], cases, middle)
    if support == "counts":
        return np.floor(values)
    return np.exp(values) if support == "positive" else values
