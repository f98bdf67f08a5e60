"""Which of a text table's first rows names its columns, and where the data start."""

import re
from typing import NamedTuple

import numpy as np

from .cells import MISSING, Row, is_number, is_text
from .layout import Layout, is_filler

_UNIT = re.compile(r"[(\[].*[)\]]|<\w+>|[%°].?|[kcmµn]?[gmsl](/\w+)?|units?|-", re.IGNORECASE)


class Heading(NamedTuple):
    """The first row of data, the header as it is in the file, and a name for each column."""

    start: int
    row: Row = []
    names: Row | None = None
    n_indices: int = 0  # the first columns, which pandas marked as its index


def find_heading(rows: list[Row], layout: Layout, header: bool | None, is_spaced: bool) -> Heading:
    """Return the header, which is the nearest run of rows with words above the numbers."""
    if not layout.numeric:
        return _above_text(rows, layout, header)
    if header is not False and (levels := _pandas_levels(rows, layout)):
        return levels
    first = _first_data(rows, layout)
    bare = [_uncommented(row, is_spaced) for row in rows[:first]]
    fitted = [_fitted(row, rows[first:], layout, is_spaced) for row in bare]
    worded = [at for at, row in enumerate(fitted) if _has_names(row, layout)]
    if not worded and first and layout.numeric == [0] and _is_above_index(rows[first - 1 :]):
        worded = [first - 1]
    if worded and header is not False:
        run = [at for back, at in enumerate(reversed(worded)) if at == worded[-1] - back]
        chosen = max(run, key=lambda at: (not _has_units(fitted[at]), len(set(fitted[at]) - {""})))
        start = worded[-1] + 1
        start += set("".join(rows[start])) in ({"-"}, {"-", ":"})  # skip a rule or empty units
        return Heading(start, rows[chosen], fitted[chosen])

    while first and len(row := rows[first - 1]) == layout.width and not is_filler(row):
        n_numbers, n_words = layout.tally(row)
        if not n_numbers and (n_words or not MISSING.intersection(filter(None, row))):
            break
        first -= 1  # a row with gaps or faults is data, unless it is the header
    above = rows[first - 1] if first and header is not False and not is_spaced else []
    if len(above) > 1 and all(map(is_text, above)) and not above[0].startswith("#"):
        raise ValueError(
            f"The header {str(above)[:80]} has {len(above)} cells, but the rows have "
            f"{layout.width}. If it is only a title, say that there is no header (header=False or "
            "--no-header)."
        )
    if header or (header is None and _is_header(rows[first], rows[first + 1 :], layout)):
        return Heading(first + 1, rows[first], rows[first])
    return Heading(first)


def _above_text(rows: list[Row], layout: Layout, header: bool | None) -> Heading:
    """Find the header of a table without numbers. Its names do not occur again below it."""
    full = [at for at, row in enumerate(rows) if layout.is_data(row)]
    if not full:
        raise ValueError("There are no rows of data.")
    # A spreadsheet pads a title with empty cells, so skip rows that fill only their first cell.
    is_padded = layout.width > 1 and header is not False
    first = next((at for at in full if not is_padded or any(rows[at][1:])), full[0])
    row = rows[first]
    below = [rows[at] for at in full if at > first]
    recur = [any(other[at] == cell for other in below) for at, cell in enumerate(row) if cell]
    if header is None and any(recur):
        raise _ambiguous_header(row)
    return Heading(first) if header is False else Heading(first + 1, row, row)


def _first_data(rows: list[Row], layout: Layout) -> int:
    """Return the first row of numbers, passing over details such as "Year,2024" above a header."""
    top = 0
    for at, row in enumerate(rows[:30]):
        filled = list(filter(None, row))
        if layout.is_data(row) and (len(filled) > 2 or is_number(filled[0])) and filled[1:]:
            break
        if layout.tally(row) == (0, len(layout.numeric)) and len(row) == layout.width:
            stands_out = len(layout.numeric) > 1 or not any(rows[at - 1])
            stands_out |= at == 1 and len("".join(rows[0][:1]).split()) > 2  # below a title
            top = at if stands_out else 0
            break
    for at in range(top, len(rows)):
        if layout.is_data(rows[at]):
            return at
    raise ValueError("No row has numbers in the columns where the others have them.")


def _uncommented(row: Row, is_spaced: bool) -> Row:
    """Return a row without the sign that `numpy.savetxt` puts before a header."""
    if is_spaced and row[:1] == ["#"]:
        return row[1:]
    is_comment = row and row[0].startswith("#") and row[0] != "#" and is_text(row[0])
    return [row[0].lstrip("# "), *row[1:]] if is_comment else row


def _fitted(row: Row, below: list[Row], layout: Layout, is_spaced: bool) -> Row:
    """Return a row as one name per column, or an empty list if its width does not fit."""
    if len(row) == layout.width or not any(row[layout.width :] or [1]):
        return row[: layout.width]
    if not row or not all(map(is_text, row)) or len(row) < layout.width - 2:
        return []
    body = list(filter(layout.is_data, below[:20]))
    if len(row) > layout.width:  # data rows may omit trailing text cells that are empty
        return row if not is_spaced and any(len(other) == len(row) for other in below) else []
    if not any(other[-1] for other in body):  # each row ends with a delimiter
        return [*[""] * (layout.width - 1 - len(row)), *row, ""]
    # R gives no name to its row names, which are distinct words or rising whole numbers.
    labels = [other[0] for other in body]
    if all(label.isdecimal() for label in labels):
        is_whole = all(cell.isdecimal() for other in body for cell in other)
        are_labels = (len(row) > 1 and not is_whole) or labels == sorted(labels, key=int)
    else:
        are_labels = all(map(is_text, labels))
    is_short = len(row) == layout.width - 1 and len(set(labels)) == len(labels)
    return ["", *row] if is_short and are_labels else []


def _has_names(row: Row, layout: Layout) -> bool:
    n_numbers, n_words = layout.tally(row)
    is_full = 2 * (1 + sum(map(bool, row[1:]))) > len(layout.numeric)
    return is_full and n_words > n_numbers and not is_filler(row)


def _is_above_index(rows: list[Row]) -> bool:
    """Return whether the first row is a blank and words, above rows numbered from 0 or 1."""
    is_numbered = [row[:1] for row in rows[:3]] in ([[""], ["0"], ["1"]], [[""], ["1"], ["2"]])
    return is_numbered and len(rows[0]) == len(rows[1]) and all(map(is_text, rows[0][1:]))


def _has_units(row: Row) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in row) > sum(map(bool, row))


def _pandas_levels(rows: list[Row], layout: Layout) -> Heading | None:
    """Read the header of a pandas MultiIndex: one row per level, then the index's names."""
    levels: list[Row] = []
    for at, row in enumerate(rows[: min(20, len(rows) - 1)]):
        index = list(filter(None, row))
        is_bare = row == index + [""] * (layout.width - len(index)) and len(index) < layout.width
        if levels and index and is_bare and not _has_digits(*index):
            names = [level[len(index) :] for level in levels]
            is_pivot = len(levels) == 2 and not levels[0][0] and len(set(names[0])) < len(names[0])
            if len(levels) == 1:
                is_header = not levels[0][0] and _has_digits(*rows[at + 1][:1])
            else:
                is_header = not any(map(_has_units, names)) and len(rows[at + 1]) == layout.width
            n_numbers = sum(layout.tally(level)[0] for level in levels)
            if is_header and (is_pivot or not n_numbers) and not _has_names(rows[at + 1], layout):
                distinct = [level for level in names if len(set(level)) == len(level)]
                joined = [" ".join(cells).strip() for cells in zip(*names, strict=True)]
                return Heading(at + 1, row, index + [*distinct, joined][0], len(index))
        levels = [*levels, row] if len(row) == layout.width and any(row[1:]) else []
    return None


def _has_digits(*cells: str) -> bool:
    return any(map(str.isdigit, "".join(cells)))


def _is_header(row: Row, below: list[Row], layout: Layout) -> bool:
    """Decide whether a first row of numbers is a header. With weak evidence, raise an error."""
    data = list(filter(layout.is_data, below[:100]))
    cells, *others = ([other[at] for at in layout.numeric] for other in [row, *data])
    first, rest = _plain(cells), np.concatenate([[], *map(_plain, others)])
    pattern = _pattern(first)
    is_series = bool(pattern) and pattern not in [_pattern(_plain(other)) for other in others[:5]]
    is_unlike = False
    if len(rest) > 2 and len(set(first)) == len(cells):
        is_far = len(rest) > 4 and (abs(first - np.median(rest)) > 3 * np.ptp(rest)).all()
        is_far |= pattern == "years" and not _are_years(rest).mean() > 0.1
        is_whole = [any(cell.lstrip("-").isdecimal() for cell in other) for other in others]
        is_rounder = all(map(str.isdecimal, cells)) and np.mean(is_whole) < 0.1
        is_unlike = bool(is_far or (is_rounder and (is_series or len(rest) > 7)))
    # A header of rising numbers may start with a blank or a word, above a column of ids or dates.
    has_corner = (not row[0] or is_text(row[0])) and not _has_digits(row[0]) and bool(data)
    has_corner &= all(_has_digits(other[0]) if row[0] else other[0] for other in data)
    has_corner &= bool((np.diff(first) > 0).all() and not (first % 1).any())
    is_worded = any(map(is_text, cells))
    # A word such as "NA" could be a column name if it does not occur again below.
    is_lone = len(cells) == 1 and cells[0] in MISSING and not any(cells[0] in r for r in below)
    if (is_series and is_unlike) or (has_corner and len(first) > 1 and (is_series or is_worded)):
        return True
    is_series &= len(first) > 2 or bool(first[:1].any())  # 0, 1 alone is common in data
    if is_series or is_unlike or has_corner or is_worded or is_lone:
        raise _ambiguous_header(row)
    return False


def _ambiguous_header(row: Row) -> ValueError:
    return ValueError(
        f"{str(row)[:80]} could be a header or a row of data. Say whether there is a header "
        "(header=True or False; --header or --no-header)."
    )


def _plain(cells: Row) -> np.ndarray:
    numbers = (cell for cell in cells if re.fullmatch(r"-?\d*[.,]?\d+([eE][-+]?\d\d?)?", cell))
    return np.array([float(cell.replace(",", ".")) for cell in numbers])


def _pattern(numbers: np.ndarray) -> str:
    """Return the kind of series that numbers form, if it is one that column names often form."""
    steps = np.diff(numbers)
    if not len(steps) or not ((steps > 0).all() or (steps < 0).all()):
        return ""
    if _are_years(numbers).all():
        return "years"
    is_even = np.allclose(steps, steps[0], atol=0) or np.allclose(numbers[1:], 10 * numbers[:-1])
    if list(numbers) == [0, 1] or (len(steps) > 1 and is_even):
        return "even or tenfold steps"
    return "in order" if len(numbers) > 5 else ""


def _are_years(numbers: np.ndarray) -> np.ndarray:
    return np.isin(numbers, np.arange(1900, 2100))
