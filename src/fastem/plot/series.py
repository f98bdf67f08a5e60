"""A series, shaded by state."""

import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Data
from ..data import read_sequences
from ..estimator.columns import column_indices
from ..summary import column_labels
from .style import (
    INK,
    Axes,
    Columns,
    axes,
    bands,
    legend,
    matplotlib,
    name_axes,
    name_ticks,
    names_of,
    palette,
)

LINE_COLOURS = INK, "navy", "darkred", "darkgreen", "darkviolet"


def states(
    X: Data,
    path: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    columns: Columns | None = None,
    times: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a time series, with its background shaded by state.

    Parameters
    ----------
    X : array-like of shape (n_frames,) or (n_frames, n_features), or a list of such
        What to draw. It need not be the training data: you can draw prices for a model of returns.
    path : array-like of shape (n_frames,)
        Each frame's state, as a number from an HMM's `predict` or as a name.
    lengths : array-like of shape (n_sequences,), optional
        The length of each sequence. Dotted lines separate the sequences.
    columns : str, int or a list of them, optional
        The columns to draw. By default, the first five.
    times : array-like of shape (n_frames,), optional
        Numbers, dates or labels for the x axis. By default the pandas index, or else 0, 1, ...
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> counts = [1, 2, 1, 9, 8, 11, 2, 1]
    >>> hmm = fastem.PoissonHMM(2, random_state=0).fit(counts)
    >>> ax = fastem.plot.states(counts, hmm.predict(counts))
    """
    shown: Any = X
    if hasattr(X, "columns") and columns is not None:  # the others may hold text or dates
        kept = column_indices(columns, list(X.columns))
        shown, columns = shown[[X.columns[j] for j in kept.tolist()]], range(len(kept))
    data, path = read_sequences(shown, lengths), np.asarray(path)
    labels = column_labels(names_of(shown) or data.names or (), data.n_features)
    chosen = column_indices(range(len(labels))[:5] if columns is None else columns, labels)
    if times is None and hasattr(X, "iloc"):
        times = shown.index
    for name, given in {"path": path, "times": times}.items():
        if given is not None and np.shape(given) != (len(data),):
            raise ValueError(f"X has {len(data)} frames, but {name} has shape {np.shape(given)}.")

    ax = axes(ax, (9, 3.4))
    x = _place(ax, np.arange(len(data)) if times is None else np.asarray(times))
    steps = np.diff(x) / 2 if len(x) > 1 else np.array([0.5])
    edges = np.concatenate([x[:1] - steps[0], x[:-1] + steps, x[-1:] + steps[-1]])
    kinds, codes = np.unique(
        path.astype(str) if path.dtype == object else path, return_inverse=True
    )
    is_numbered = kinds.dtype.kind in "iu" and 0 <= kinds[0] <= kinds[-1] < 1000
    colours = palette(kinds[-1] + 1)[kinds] if is_numbered else palette(len(kinds))
    runs = np.flatnonzero(np.diff(codes, prepend=-1, append=-1))
    spans = np.column_stack([edges[runs[:-1]], edges[runs[1:]]])
    entries = []
    for code, kind in enumerate(kinds):
        shade = bands(ax, spans[codes[runs[:-1]] == code], colours[code], snap=False)
        entries.append((shade, f"state {kind}" if is_numbered else kind))
    breaks = data.starts[1:]
    for i, j in enumerate(chosen):
        broken = (np.insert(values, breaks, np.nan) for values in (x, data.X[:, j].astype(float)))
        (line,) = ax.plot(*broken, color=LINE_COLOURS[i % len(LINE_COLOURS)], linewidth=0.8)
        entries.append((line, labels[j] if len(chosen) > 1 else None))
    ax.vlines(edges[breaks], 0, 1, INK, "dotted", transform=ax.get_xaxis_transform(), linewidth=1)
    ax.set_xlim(edges[0], edges[-1])
    legend(ax, entries, beside=True)
    across = "frame" if times is None else getattr(times, "name", None) or ""
    name_axes(ax, across, labels[chosen[0]] if len(chosen) == 1 else "")
    return ax


def _place(ax: Axes, times: np.ndarray) -> np.ndarray:
    """Set up the time axis, and return each frame's position on it."""
    is_dated = times.dtype.kind == "M" or isinstance(times[0], datetime.date)
    if not (is_dated or times.dtype.kind in "iuf") or not (times[1:] > times[:-1]).all():
        labels = np.datetime_as_string(times, "auto") if times.dtype.kind == "M" else times
        name_ticks(ax.xaxis, labels, 6)  # type: ignore[arg-type]
        return np.arange(len(times), dtype=float)
    if is_dated:
        ax.xaxis.update_units(times)
        zone = getattr(times[0], "tzinfo", None)
        formatter = matplotlib("dates").ConciseDateFormatter(ax.xaxis.get_major_locator(), zone)
        ax.xaxis.set_major_formatter(formatter)
    return np.asarray(ax.convert_xunits(times), float)
