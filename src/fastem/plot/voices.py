"""Pictures of speech detection, verification and diarization."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..data.checks import check_array, check_positive
from ..speech import DetCurve, Detection, Diarization
from .style import INK, Axes, axes, bands, legend, name_axes, name_ticks, named, palette

Turns = Diarization | Iterable[tuple[float, float, object]]

PERCENTAGES = np.array([0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 90, 95, 99])
WAVEFORM_POINTS = 4000


def det(curve: DetCurve | Mapping[str, DetCurve], *, ax: Axes | None = None) -> Axes:
    """Draw a detection error trade-off (DET) curve, and mark its equal error rate.

    Parameters
    ----------
    curve : DetCurve, or dict of str to DetCurve
        From `fastem.speech.det_curve`. A dict gives one named line for each curve.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure. Both axes are in percent, on a probit scale.

    Returns
    -------
    matplotlib.axes.Axes

    References
    ----------
    Martin, Doddington, Kamm, Ordowski and Przybocki (1997). The DET curve in assessment of
    detection task performance. Proceedings of Eurospeech.

    Examples
    --------
    >>> curve = fastem.speech.det_curve([0.1, 0.6, 0.4, 0.9], [False, False, True, True])
    >>> ax = fastem.plot.det(curve)
    """
    curves = named(curve)
    if not curves or not all(isinstance(item, DetCurve) for item in curves.values()):
        raise ValueError("curve must come from fastem.speech.det_curve(scores, is_target).")
    ax, entries, least, most = axes(ax, (5, 5)), [], 1.0, 45.0
    ax.set_xscale("function", functions=(_deviates, _percentages))
    ax.set_yscale("function", functions=(_deviates, _percentages))
    for name, item in curves.items():
        false_alarms, misses = 100 * item.false_alarm_rates, 100 * item.miss_rates
        equal = 100 * item.equal_error_rate
        (line,) = ax.plot(false_alarms, misses, scalex=False, scaley=False)
        ax.plot(equal, equal, "o", color=line.get_color(), scalex=False, scaley=False)
        entries.append((line, f"EER {equal:.3g}%" if name is None else f"{name}, EER {equal:.3g}%"))
        least, most = min(least, equal / 20 or 1), max(most, min(equal + 20, 99))
    ticks = PERCENTAGES[(PERCENTAGES != 0.5) | (least > 0.05)]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    limits = max(0.001, min(least, 0.1)), most
    ax.plot(limits, limits, ":", color="0.6", linewidth=1)
    ax.set(xlim=limits, ylim=limits, box_aspect=1)
    ax.grid(color="0.9")
    legend(ax, entries)
    name_axes(ax, "false alarms (%)", "misses (%)")
    return ax


def speech(
    detection: Detection | ArrayLike,
    samples: ArrayLike | None = None,
    sample_rate: float | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw a recording's waveform, or the detector's scores, shaded where there is speech.

    Parameters
    ----------
    detection : Detection, or array-like of shape (n_segments, 2)
        The result of `fastem.speech.detect_speech`, or each segment's start and end in seconds.
    samples : array-like of shape (n_samples,) or (n_samples, n_channels), optional
        The waveform. Without it, the scores of a `Detection` are drawn.
    sample_rate : float, optional
        In hertz. It is required with `samples`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = fastem.plot.speech([(0.5, 2.0), (3.0, 4.5)])
    """
    spans = _spans(detection.segments if isinstance(detection, Detection) else detection)
    envelope = None if samples is None else _envelope(samples, sample_rate)
    ax = axes(ax, (9, 2.6))
    legend(ax, [(bands(ax, spans, "C2"), "speech")], beside=True)
    end, quantity = spans.max(initial=0), ""
    if envelope is not None:
        ax.fill_between(*envelope, step="post", color=INK, linewidth=0.3)
        end, quantity = max(end, envelope[0][-1]), "amplitude"
    elif isinstance(detection, Detection):
        ax.plot(detection.times, detection.scores, color=INK, linewidth=0.5)
        end, quantity = detection.times.max(initial=end), "log-odds of speech"
    else:
        ax.set_yticks([])
    ax.set_xlim(0, end or 1)
    name_axes(ax, "time (s)", quantity)
    return ax


def speakers(
    turns: Turns | Mapping[str, Turns], windows: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw who spoke when, with a row for each speaker.

    Parameters
    ----------
    turns : list of (start, end, speaker), Diarization, or a dict of str to these
        Turns in seconds, or the result of `fastem.speech.diarize`. A dict stacks several, such as
        a reference and a result.
    windows : array-like of shape (n_embeddings, 2), optional
        For a `Diarization`, each embedding's start and end in seconds. Without them, the x axis
        counts embeddings.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = fastem.plot.speakers([(0, 4, "host"), (4, 9, "guest"), (9, 11, "host")])
    """
    rows: dict[tuple[Any, Any], list[Any]] = {}
    is_untimed = {isinstance(own, Diarization) and windows is None for own in named(turns).values()}
    if len(is_untimed) > 1:
        raise ValueError("To draw a result of diarize beside turns, pass its windows.")
    own: Any
    for source, own in named(turns).items():
        if isinstance(own, Diarization):
            counted = np.arange(len(own.labels))[:, None] + [0, 1]
            own = own.turns(counted if windows is None else windows)
        for start, end, speaker in sorted(own, key=lambda turn: turn[0]):
            rows.setdefault((source, speaker), []).append((start, end))
    spans = [_spans(own) for own in rows.values()]
    ax = axes(ax, (9, min(1.1 + 0.32 * len(rows), 10)))
    for row, (own, colour) in enumerate(zip(spans, palette(len(rows)), strict=True)):
        bands(ax, own, colour, row, snap=False)
    sources = [source for source, _ in rows]
    for row in range(1, len(rows)):
        if sources[row] != sources[row - 1]:
            ax.axhline(row - 0.5, color=INK, linewidth=0.8)
    name_ticks(ax.yaxis, [who if source is None else f"{source}: {who}" for source, who in rows])
    ax.set_xlim(0, max((own.max() for own in spans), default=0) or 1)
    ax.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    name_axes(ax, "embedding" if any(is_untimed) else "time (s)", "speaker")
    return ax


def _deviates(percentages: np.ndarray) -> np.ndarray:
    return scipy.special.ndtri(np.clip(np.divide(percentages, 100), 1e-12, 1 - 1e-12))


def _percentages(deviates: np.ndarray) -> np.ndarray:
    return 100 * scipy.special.ndtr(deviates)


def _spans(pairs: Any) -> np.ndarray:
    return check_array("segments", pairs, (None, 2)) if len(pairs) else np.empty((0, 2))


def _envelope(
    samples: ArrayLike | None, sample_rate: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return times, and the lowest and highest sample from each to the next."""
    samples, rate = np.asarray(samples), check_positive("sample_rate", sample_rate)
    if samples.ndim not in (1, 2) or not samples.size:
        raise ValueError(f"samples must be (n,) or (n, n_channels), not {samples.shape}.")
    starts = np.arange(0, len(samples), -(-len(samples) // WAVEFORM_POINTS))
    low, high = (
        np.pad(
            pick.reduce(pick.reduceat(samples, starts).reshape(len(starts), -1), 1), (0, 1), "edge"
        )
        for pick in (np.minimum, np.maximum)
    )
    return np.append(starts, len(samples)) / rate, low, high
