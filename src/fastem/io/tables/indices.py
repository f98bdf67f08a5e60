"""Columns of numbers that only identify the rows."""

import re

import numpy as np

_OWNERS = "customer|client|user|patient|subject|student|employee|passenger|order|product|sample|row"
_ID = re.compile(rf"(?i:(.*[ _.-]|{_OWNERS})?id|#|unnamed: \d+|date|datetime)|.*[a-z](Id|ID)")
# These can also name variables, such as the gas NO. So the column counts as an index only if it
# rises in steps of 1, or is the first column and holds rising whole numbers.
_COUNTER = re.compile(r"(?i)index|idx|(s[lr]?\.? ?)?n[or]\.?|row([ _.]?names?)?")
_DAY = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\.0")  # such as 20240131
_DAY_NAME = re.compile(r"day|datum|fecha|.*(?<!to)[ _.]date", re.IGNORECASE)
SERIAL_DAYS = (25_569, 54_789)  # 1970 and 2050, as a spreadsheet's serial day numbers
LEAST_ROWS = 5  # with fewer rows, a column can look like an index by chance


def is_index(name: str, values: np.ndarray, is_first: bool) -> bool:
    """Return whether a column's name and its values agree that it holds ids or dates."""
    if names_ids(name):
        return _is_whole(values)
    if _COUNTER.fullmatch(name):
        rises = is_first and _is_whole(values) and bool((values[1:] > values[:-1]).all())
        return rises or (len(values) >= LEAST_ROWS and bool((np.diff(values) == 1).all()))
    return is_date(name, values)


def names_ids(name: str) -> bool:
    """Return whether a column's name says that it holds ids or dates."""
    return bool(_ID.fullmatch(name))


def is_date(name: str, values: np.ndarray) -> bool:
    """Return whether numbers are timestamps, a spreadsheet's days, or dates such as 20240131."""
    if name.lower() == "timestamp" or (name.lower() in ("date", "datetime") and _is_whole(values)):
        return True
    if _DAY_NAME.fullmatch(name) and (values.clip(*SERIAL_DAYS) == values).all():
        return True
    sample = values[:: len(values) // 100 + 1]
    return len(values) >= LEAST_ROWS and all(_DAY.fullmatch(str(value)) for value in sample)


def why_doubtful(name: str, values: np.ndarray, is_first: bool) -> str | None:
    """Return the reason why a column could be either an index or a variable, or None."""
    if len(values) < LEAST_ROWS:
        return None
    is_like_ages = 1 < values[0] < 1000 and len(values) < 100
    step = float(values[1]) - float(values[0])
    if (
        is_first
        and not is_like_ages
        and abs(step) == 1
        and (values[1:] == values[:-1] + step).all()
    ):
        return f"counts {'up' if step > 0 else 'down'} by one"
    if name.lower().endswith("id") and _is_whole(values) and len(np.unique(values)) == len(values):
        return "has a name that ends in 'id', and whole numbers that never repeat"
    return None


def _is_whole(values: np.ndarray) -> bool:
    return bool(np.array_equal(values, np.round(values), equal_nan=True))
