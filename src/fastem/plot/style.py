"""Colours, labels, legends and other helpers that all the plots use."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..extras import import_extra
from ..summary import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any  # matplotlib is optional

T = TypeVar("T")
Columns = str | int | Iterable[str | int]  # by name or by index
Names = Sequence[object] | np.ndarray

SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
PLAIN = {"parse_math": False, "usetex": False}  # a name with dollar signs is not a formula
INK = "0.15"
MOST_LEGEND_ENTRIES = 20
MOST_TICKS = 40


def matplotlib(module: str) -> Any:
    """Import a part of matplotlib."""
    import_extra("matplotlib", "plot")
    return import_extra(f"matplotlib.{module}", "plot")


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """Return `ax`, or the axes of a new figure of this many inches."""
    if ax is None:
        ax = matplotlib("pyplot").subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def palette(n: int) -> np.ndarray:
    """Return `n` colours, (n, 4), in which neighbours differ."""
    if n <= 10:
        return matplotlib("colors").to_rgba_array([f"C{k}" for k in range(n)])
    return matplotlib("cm").turbo(0.05 + 0.9 * (np.arange(n) * 0.618 % 1))


def names_of(X: Any) -> list[str]:
    """Return the names of a data frame's columns, or the name of a series, if there are any."""
    names = X.columns if hasattr(X, "columns") else [getattr(X, "name", None)]
    return [str(name) for name in names if name is not None]


def class_names(names: Names | None, n_classes: int, unit: str = "") -> list[str]:
    """Return the user's names of the components or states, or else ones such as "state 0"."""
    if names is None:
        return [f"{unit} {k}".strip() for k in range(n_classes)]
    if len(names) != n_classes:
        raise ValueError(
            f"The model has {n_classes} components or states, but {len(names)} names were given. "
            "Give one name for each."
        )
    return list(map(str, names))


def name_axes(ax: Axes, x: object, y: object) -> None:
    """Label both axes."""
    ax.set_xlabel(printable(x), **PLAIN)
    ax.set_ylabel(printable(y), **PLAIN)


def name_ticks(axis: Any, names: Sequence[object], most: int = MOST_TICKS, **style: Any) -> None:
    """Name the positions 0, 1, ... of an axis, or evenly spaced ones if they are too many."""
    places = range(0, len(names), max(1, -(-len(names) // most)))
    axis.set_ticks(places, [printable(names[place]) for place in places], **PLAIN, **style)


def whole_ticks(axis: Any) -> None:
    """Put ticks only at whole numbers."""
    axis.set_major_locator(
        matplotlib("ticker").MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )


def legend(
    ax: Axes, entries: Iterable[tuple[Any, Any]], beside: bool = False, title: str | None = None
) -> None:
    """Add a legend of (artist, name) pairs, unless they are none or too many to read."""
    entries = [(artist, name) for artist, name in entries if name is not None]
    if not 0 < len(entries) <= MOST_LEGEND_ENTRIES:
        return
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}
    # The names come afterwards, because matplotlib may drop one that starts with an underscore.
    box = ax.legend(
        [artist for artist, _ in entries],
        [" "] * len(entries),
        edgecolor="none",
        title=title,
        **place,
    )
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=printable(name), **PLAIN)


def named(items: T | Mapping[str, T]) -> Mapping[Any, T]:
    """Return `items` if it is a dict of things to draw, and otherwise a dict of that one item."""
    return items if isinstance(items, Mapping) else {None: items}


def bands(
    ax: Axes, spans: np.ndarray, colour: ArrayLike, row: int | None = None, **style: Any
) -> Any:
    """Shade each (start, end) of `spans`: over the axes' whole height, or as a bar in one row."""
    corners = np.empty((len(spans), 4, 2))
    corners[..., 0] = np.reshape(spans, (-1, 2))[:, [0, 0, 1, 1]]
    corners[..., 1] = [0, 1, 1, 0] if row is None else row + np.array([-0.35, 0.35, 0.35, -0.35])
    if row is None:
        style |= {"transform": ax.get_xaxis_transform(), "alpha": 0.3, "zorder": 0}
    shapes = matplotlib("collections").PolyCollection(corners, facecolor=colour, lw=0, **style)
    return ax.add_collection(shapes, autolim=False)
