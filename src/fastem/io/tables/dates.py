"""Detecting whether a table's dates run forwards or backwards."""

import contextlib

import numpy as np

from .indices import is_date
from .libraries import Arrow, pa, pc
from .numbers import NumberReader, may_have

_DAYS = [
    *("%d %m %y", "%m %d %y", "%Y %m %d", "%d %m %Y", "%m %d %Y", "%Y %m", "%m %Y", ""),
    *("%d %b %y", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %y", "%b %Y", "%Y W%j"),
    "%b %d %H:%M:%S %Y",  # as ctime prints it
]
_CLOCKS = ["", "%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"]
_ZONE = r" ?(Z|UTC|[A-Z]{2,3}T)? ?([-+]\d\d(:?\d\d)?)?"
_CLEANING = [  # drops weekdays, ordinals, fractions and zones, and turns separators into blanks
    (r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(\d)(st|nd|rd|th)\b", r"\2"),
    (r"^(\d{8}|[-/.\d]{10})[ _T](\d\d)[-.]?(\d\d)[-.]?(\d\d)?Z?$", r"\1 \2:\3:\4"),  # no colons
    (rf"(:\d\d(?::\d\d)?)(?:[.,]\d+)? ?([AP]M)?{_ZONE}", r"\1 \2 "),
    (r"(\d)[TQM](\d)", r"\1 \2"),  # as in 2024-01-31T12:00, 2024Q1 and 2024M01
    (r"-Q|[-/.,_ 年月日]+", " "),
    (r"^ |[: ]+$", ""),
]
_FRACTION = r"^.*:\d\d[.,](\d+).*$|^.*$"  # of a second, which strptime cannot read


def backward_sequences(
    name: str, cells: Arrow, order: np.ndarray, lengths: np.ndarray
) -> np.ndarray | None:
    """Mark the sequences whose dates run backwards; None if a column is not of ordered dates."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    counts = []
    for times in _readings(name, cells):
        is_known = ~np.isnan(times[order])
        steps, owner = np.diff(times[order][is_known]), owners[is_known]
        is_inner = owner[1:] == owner[:-1]
        counts.append(
            [np.bincount(owner[1:], is_inner & way, len(lengths)) for way in (steps < 0, steps > 0)]
        )
    if not counts:
        return None
    # Between day-first and month-first, choose the format under which fewest dates are out of
    # order.
    back, forth = min(counts, key=lambda pair: (np.minimum(*pair).sum(), pair[0].sum()))
    if back.sum() + forth.sum() <= 4 * np.minimum(back, forth).sum():
        return None
    if ((back > forth) & (forth > 0)).any():
        raise ValueError(
            f"The dates in column {name!r} run backwards, but not throughout. Sort the rows, name "
            "the column that tells the series apart (sequence= or --sequence), or take the "
            "rows as they come (file_order=True or --file-order)."
        )
    return back > forth


def holds_dates(cells: Arrow) -> bool:
    """Return whether a column of text holds dates. Short cells such as "1-5" are ranges."""
    if cells.type != "string" or pc.max(pc.utf8_length(cells)).as_py() < len("Jan-24"):
        return False
    return bool(_readings("", pa.chunked_array([pc.unique(cells)])))


def _readings(name: str, cells: Arrow) -> list[np.ndarray]:
    """Return a column as numbers that rise with time, once for each date format that fits it."""
    if pa.types.is_temporal(cells.type):
        return [cells.cast(f"int{cells.type.bit_width}").to_numpy().astype(float)]
    with contextlib.suppress(ValueError):
        numbers = NumberReader([], ",", ".").read(cells).to_numpy()
        return [numbers] if name.lower() in ("year", "time") or is_date(name, numbers) else []
    if cells.type != "string":
        return []
    sample = _cleaned(cells.take(np.linspace(0, len(cells) - 1, 50).astype(int)))
    readings = []
    for day in _DAYS:
        forms = [form for clock in _CLOCKS if (form := f"{day} {clock}".strip())]
        forms = [form for form in forms if _parsed(sample, [form]).null_count < len(sample)]
        if forms and 2 * _parsed(sample, forms).null_count < len(sample):
            readings.append(_parsed(_cleaned(cells), forms))
    fewest = min((times.null_count for times in readings), default=0)
    seconds = [_readings(name, times)[0] for times in readings if times.null_count == fewest]
    if seconds and may_have(cells, ".,"):
        fractions = pc.replace_substring_regex(
            cells, f"(?s){_FRACTION}", r"0.\1", max_replacements=1
        )
        return [whole + fractions.cast("float64").to_numpy() for whole in seconds]
    return seconds


def _cleaned(cells: Arrow) -> Arrow:
    cells = pc.utf8_trim_whitespace(cells)
    for pattern, replacement in _CLEANING:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _parsed(cells: Arrow, forms: list[str]) -> Arrow:
    return pc.coalesce(*(pc.strptime(cells, form, "s", error_is_null=True) for form in forms))
