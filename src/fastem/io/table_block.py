"""Finding the block of data among a text table's titles, headers and footers."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field, replace

from .table_cells import SUM_WORDS, is_missing, is_number, is_text

Row = list[str]

_TOTAL = re.compile(rf"({SUM_WORDS}|mean|average|avg|mittelwert|moyenne|median)\W*", re.IGNORECASE)
_SPREAD = re.compile(r"(min|max)(imum)?\W*|(n|count|sd|std|stdev|var|variance)\W*", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|<\w+>|[%°].?|[kcmµn]?[gmsl](/\w+)?|units?", re.IGNORECASE)
_RULE = re.compile(r"[-=_+:`~ ]*|```\w+")
_YEAR = re.compile("(19|20)[0-9][0-9]")
_SLIP = re.compile(r"([<>~≈≤≥]=?|(ca|approx|about)\.?) ?-?[0-9.,]+|-?\d[\d.,\uff0e]*[-*?!+]*")


@dataclass
class Block:
    """The shape of a table's data.

    Attributes
    ----------
    width : int
        The cells in a row.
    numeric : list of int
        The columns that hold numbers.
    most_words : int
        In a cell of the first column.
    start : int
        The index of the first row of data.
    header : list of str
        The header as it is in the file; empty if there is none.
    names : list of str or None
        One for each column.
    n_indices : int
        The first columns that the header marks as pandas' index.
    """

    width: int
    numeric: list[int]
    most_words: int
    start: int = 0
    header: Row = field(default_factory=list)
    names: Row | None = None
    n_indices: int = 0

    def count(self, row: Row) -> tuple[int, int]:
        """Return how many numbers, and how many texts, a row has where numbers belong."""
        cells = [row[column] for column in self.numeric if column < len(row)]
        # Slips such as "<5" are to be reported, not taken for a title. Dates can be names.
        if all(_SLIP.fullmatch(c) and (len(cells) == 1 or c.strip("0123456789.")) for c in cells):
            return len(cells), 0
        others = list(itertools.filterfalse(is_number, cells))
        return len(cells) - len(others), len(others) - sum(map(is_missing, others))

    def is_data(self, row: Row) -> bool:
        """Return whether a row has numbers, and only numbers, where they belong."""
        numbers, texts = self.count(row)
        is_note = bool(row) and row[0].startswith("# ")
        return len(row) == self.width and numbers > 0 and not texts and not is_note

    def mended(self, row: Row) -> Row | None:
        """Fit a row that lacks only text at its end, or has empty cells to spare."""
        if len(row) <= self.numeric[-1] or any(map(str.strip, row[self.width :])):
            return None
        return (row + [""] * self.width)[: self.width]

    def is_remark(self, row: Row) -> bool:
        """Return whether a row is surely no data: blank, a title, or a name with its value."""
        filled = list(filter(None, row))
        if not filled or is_rule(row):
            return True
        numbers, texts = self.count(row)
        is_misfit = len(row) != self.width
        if not numbers and (texts or (is_misfit and any(map(is_text, row)))):
            return True
        if is_comment(row) and (is_misfit or texts or row[0].startswith("# ")):
            return True
        if not is_text(filled[0]):
            return False
        if len(filled) > 2:  # a sentence, cut up at its blanks or commas
            is_labelled = filled[0].endswith(":") and (is_misfit or texts > 0)
            return is_labelled or (is_misfit and texts > numbers)
        if len(filled) == 1:
            return ": " in filled[0] or len(filled[0].split()) > self.most_words + 1
        return filled[0].endswith(":") or (bool(texts) and self.width > 3)

    def footer_size(self, rows_upwards: list[Row]) -> int:
        """Return how many of the last rows are totals and notes."""
        size, is_sure = 0, True
        uses = Counter(row[0] for row in rows_upwards if row and 0 not in self.numeric)
        for depth, row in enumerate(rows_upwards, 1):
            label = next(filter(None, row), "")
            if uses[label] > 1 and _TOTAL.fullmatch(label):  # "Average" is a category here
                break
            if _TOTAL.fullmatch(label) or (_SPREAD.fullmatch(label) and 0 in self.numeric):
                is_sure = True
            elif not label and depth > 1:  # it sets off what follows
                is_sure = is_sure or not any(map(self.is_data, rows_upwards[size:depth]))
            elif not self.is_remark(row):
                is_note = is_text(label) and len(list(filter(None, row))) <= 2
                if not (_SPREAD.fullmatch(label) or (is_note and not self.is_data(row))):
                    break
                is_sure = False
            size = depth if is_sure else size
        return size


def is_comment(row: Row) -> bool:
    """Return whether a row starts as a comment does."""
    return bool(row) and row[0].startswith("#") and not is_missing(row[0]) and row[0] != "#"


def is_rule(row: Row) -> bool:
    """Return whether a row is a drawn line, or the fence of a code block."""
    return any(len(cell) > 2 for cell in row) and all(map(_RULE.fullmatch, row))


def find_block(rows: list[Row], header: bool | None, spaced: bool) -> Block:
    """Find the data and its header in the first rows of a file."""
    block = _shape(rows)
    if header is not False and (levels := _pandas_header(block, rows)):
        return levels
    first = _first_data(block, rows)
    if (
        first
        and not spaced
        and len(wide := rows[first - 1]) > block.width
        and all(map(is_text, wide))
    ):
        # Most rows leave out the cells of the last columns, as they may for notes.
        rows = [row + [""] * (len(wide) - len(row)) if block.is_data(row) else row for row in rows]
        block.width = len(wide)
    headings = [_uncommented(row, spaced) for row in rows[: first + 1]]
    above = [index for index in range(first) if _could_name(block, headings[index], header)]
    if header is None and above and _could_be_data(block, rows[above[-1]], len(above) > 1):
        if len(above) == 1:
            raise _doubt(rows[above[0]])
        above.pop()
    elif not above and header is not False:
        at = next((at for at in range(first) if _is_named_missing(block, rows[at])), None)
        if at is not None and (header or _is_name_only(block, rows[at], rows[at + 1 :])):
            above = [at]
        elif header or _has_numeric_names(block, rows[first:]):
            above, first = [first], first + 1
        elif any(is_text(rows[first][column]) for column in block.numeric):  # such as "<18"
            raise _doubt(rows[first])
    if above and header is not False:
        chosen = _names_row(rows, above)
        block.header = rows[chosen]
        if len(headings[chosen]) >= block.width or any(rows[first - 1]):
            block.names = _fitted_names(block, headings[chosen], rows[first:])
    if block.names is None and header is not False and first and not spaced:
        _refuse_misfit(block, rows[first - 1])
    # Leading rows whose values are all missing are data too, and a broken one must be reported.
    leading = range(above[-1] + 1 if block.header else 0, first)
    kept = [index for index in leading if _is_kept(block, rows[index])]
    remarks = [index for index in leading if any(rows[index]) and index not in kept]
    block.start = next((at for at in kept if any(rows[at]) or at > max(remarks, default=0)), first)
    is_unnamed = block.names and not block.names[0] and block.start < first
    if is_unnamed and _names_the_index(rows[block.start :]):
        block.names = block.names and [rows[block.start][0], *block.names[1:]]
        block.start, block.n_indices = block.start + 1, 1
    return block


def _pandas_header(block: Block, rows: list[Row]) -> Block | None:
    """Read a row for each level of the columns' names, and then one with the index's names."""
    top = [at for at, row in enumerate(rows[:20]) if len(row) == block.width and row[-1]][:1]
    levels = list(itertools.takewhile(lambda row: any(row[-1:]), rows[top[0] : 20])) if top else []
    if len(levels) < 2 or (at := top[0] + len(levels)) + 1 >= len(rows):
        return None
    depth = len(index := list(filter(None, rows[at])))
    columns = [row[depth:] for row in levels]
    if (
        not index
        or rows[at] != index + [""] * (block.width - depth)
        or any(map(str.isdigit, "".join(index)))
        or not all(len(row) == block.width and not any(row[1:depth]) for row in levels)
        or not all(map(all, columns))
        or any(map(is_number, columns[0]))
        or any(all(map(_UNIT.fullmatch, row)) for row in columns)
        or block.is_remark(rows[at + 1])
    ):
        return None
    is_grouped = len(set(columns[0])) < len(columns[0]) and len(levels) == 2
    if not is_grouped and any(is_number(cell) for row in columns for cell in row):
        return None
    distinct = [row for row in columns if len(set(row)) == len(row)]
    names = distinct[0] if distinct else list(map(" ".join, zip(*columns, strict=True)))
    return replace(block, start=at + 1, header=rows[at], names=index + names, n_indices=depth)


def _names_the_index(rows: list[Row]) -> bool:
    """Return whether the first row is only a word such as "Date", above dates or numbers."""
    has_digits = [any(map(str.isdigit, row[0])) for row in rows[:10] if row]
    return (
        is_text(rows[0][0]) and not any(rows[0][1:]) and not has_digits[0] and all(has_digits[1:])
    )


def _is_named_missing(block: Block, row: Row) -> bool:
    """Return whether a row has only words such as "Na" where numbers belong."""
    words = [row[at] for at in block.numeric if at or row[0]] if len(row) == block.width else []
    is_distinct = 0 < len(set(words)) == len(words)
    return is_distinct and all(w.isalpha() and is_missing(w) and w.lower() != "nan" for w in words)


def _is_name_only(block: Block, row: Row, below: list[Row]) -> bool:
    """Return whether such words name the columns, and do not stand for missing values."""
    words = {row[at] for at in block.numeric} - {""}
    if any(map(words.intersection, below)):
        return False
    if not all(word.istitle() and word != "None" for word in words):
        raise _doubt(row)
    return True


def _refuse_misfit(block: Block, row: Row) -> None:
    """Raise an error for names that do not fit, as when decimal commas are not quoted."""
    if len(row) > 1 and len(row) != block.width and all(map(is_text, row)) and not is_comment(row):
        raise ValueError(
            f"The header {str(row)[:80]} has {len(row)} cells, but the rows have {block.width}. "
            "If it is only a title, say that there is no header (header, or --no-header)."
        )


def _is_kept(block: Block, row: Row) -> bool:
    if len(row) == block.width > 1 and not any(row):  # to be judged with those among the data
        return bool(block.header)
    if block.is_remark(row) or all(row[at : at + 1] == ["-"] for at in block.numeric):  # no units
        return False
    numbers = sum(map(is_number, row))
    is_gap = len(row) == block.width and (any(map(is_missing, filter(None, row))) or numbers > 0)
    return bool(block.header) or numbers > 1 or is_gap


def _shape(rows: list[Row]) -> Block:
    numeric_rows = [row for row in rows if any(map(is_number, row))]
    numeric_rows = [row for row in numeric_rows if not is_comment(row)] or numeric_rows
    if not numeric_rows:
        example = next((row for row in reversed(rows) if any(row)), [])
        raise ValueError(f"There are no rows of numbers, only such as {str(example)[:80]}.")
    votes: Counter[int] = Counter()
    for row in numeric_rows:
        votes[len(row)] += sum(map(is_number, row))
    width = votes.most_common(1)[0][0]
    body = [row for row in numeric_rows if len(row) == width]
    if len(body) > 100:
        body = body[len(body) // 2 :]
    columns = list(zip(*body, strict=True))
    numeric = [
        index
        for index, cells in enumerate(columns)
        if sum(map(is_number, cells)) >= max(1, sum(map(is_text, cells)))
    ]
    words = sorted(len(cell.split()) for cell in columns[0])
    return Block(width, numeric or list(range(width)), words[len(words) * 9 // 10])


def _first_data(block: Block, rows: list[Row]) -> int:
    """Return the first row of numbers, passing over details such as "Year, 2024" at the top."""
    data = [index for index, row in enumerate(rows) if block.is_data(row)]
    if not data:
        raise ValueError("No row has numbers in the columns where the others have them.")
    first = data[0]
    is_headed = any(_is_all_words(block, row) for row in rows[:first])
    for n_details, (index, following) in enumerate(itertools.pairwise(data), 1):
        *label, _ = filter(None, rows[index])
        if len(label) > 1 or any(map(is_number, label)):
            break
        for heading in (at for at in range(index + 1, following) if _is_all_words(block, rows[at])):
            stands_out = len(block.numeric) > 1 or not any(rows[heading - 1])
            is_minor = not is_headed or 5 * n_details <= len(data) - n_details
            if "".join(label).endswith(":") or (stands_out and is_minor and n_details < 30):
                first = following
    return first


def _is_all_words(block: Block, row: Row) -> bool:
    return len(row) == block.width and block.count(row) == (0, len(block.numeric))


def _uncommented(row: Row, spaced: bool) -> Row:
    """Return a header without the sign that `numpy.savetxt` puts before it."""
    if spaced and row[:1] == ["#"]:
        return row[1:]
    return [row[0].lstrip("# "), *row[1:]] if is_comment(row) else row


def _could_name(block: Block, row: Row, header: bool | None) -> bool:
    """Return whether a row is as wide as a header, and has text where numbers belong."""
    if is_rule(row) or any(row[block.width :]) or len(row) < block.width - 1 - (len(row) > 1):
        return False
    is_short, row = len(row) < block.width, [""] * (block.width - len(row)) + row
    numbers, texts = block.count(row)
    if numbers and is_short:
        return False
    is_full = 2 * (1 + len(list(filter(None, row[1:])))) > len(block.numeric)
    return is_full and texts > 0 and (texts >= numbers or bool(header or _steps(row)))


def _could_be_data(block: Block, row: Row, is_below_another: bool) -> bool:
    """Return whether what would be the header could be data with a slip in it."""
    numbers, texts = block.count(row)
    if numbers and not _steps(row):
        has_fraction = any(is_number(cell) and not cell.isdigit() for cell in row)
        if is_below_another or has_fraction:
            return True
    return numbers > 0 and sum(is_text(c) and any(map(str.isdigit, c)) for c in row) >= texts


def _doubt(row: Row) -> ValueError:
    return ValueError(
        f"{str(row)[:80]} could be a header or a row of data. Say whether there is a header "
        "(header, or --header or --no-header)."
    )


def _steps(row: Row) -> set[float]:
    """Return the steps between a row's numbers if they rise, as years or wavelengths do."""
    cells = [cell for cell in row if is_number(cell)]
    if not all(re.fullmatch("[0-9]+([.][0-9]+)?", cell) for cell in cells):
        return set()
    steps = {round(float(b) - float(a), 6) for a, b in itertools.pairwise(cells)}
    return steps if min(steps, default=0) > 0 else set()


def _has_numeric_names(block: Block, rows: list[Row]) -> bool:
    """Return whether the first of these rows, which could be data, names the columns."""
    first, rest = rows[0], [row for row in rows[1:] if block.is_data(row)]
    steps = _steps(first)
    if not rest or any(_steps(row) == steps != set() for row in rest[:2]):
        return False
    corner, labels = first[0], [row[0] for row in rest]
    if not corner and all(labels) and (steps or first == ["", "0"]):
        return True
    if corner.isalpha() and steps and all(any(map(str.isdigit, label)) for label in labels):
        return True

    values = [first[column] for column in block.numeric]
    below = [row[column] for row in rest for column in block.numeric]
    if values == [str(column) for column in range(len(values))]:  # as pandas names columns
        is_real = not any(re.fullmatch("-?[0-9]+", cell) for cell in below)
        is_sure, is_likely = len(values) > (1 if is_real else 5), is_real or len(values) > 1
    elif steps and all(map(_YEAR.fullmatch, values)):
        is_likely = not any(map(_YEAR.fullmatch, below))
        is_sure = is_likely and (len(values) > 2 or 0 not in block.numeric)
    else:
        is_even = len(steps) == 1 and len(values) > (4 if 0 in block.numeric else 2)
        is_likely = (is_even or (bool(steps) and len(values) > 9)) and not any(
            map(_steps, rest[:5])
        )
        is_sure = is_likely and is_even and (len(values) > 4 or not all(map(str.isdigit, below)))
    if is_likely and not is_sure:
        raise _doubt(first)
    return is_sure


def _names_row(rows: list[Row], candidates: list[int]) -> int:
    """Choose the names among the rows just above the data, which may also hold groups and units."""
    adjacent = [i for back, i in enumerate(reversed(candidates)) if i == candidates[-1] - back]

    def merit(index: int) -> tuple[bool, int]:
        cells = set(filter(None, rows[index]))
        return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) <= len(cells), len(cells)

    return max(adjacent, key=merit)


def _fitted_names(block: Block, names: Row, rows: list[Row]) -> Row | None:
    """Return one name for each column, or None if a row of another width was only a title."""
    if len(names) >= block.width:
        return names[: block.width]
    body = [row for row in rows if block.is_data(row)]
    if not any(row[-1] for row in body):  # each row ends with a delimiter
        return [*[""] * (block.width - 1 - len(names)), *names, ""]
    labels = [row[0] for row in body]
    are_labels = all(label.isdigit() or is_text(label) for label in labels)
    if all(cell.isdigit() for row in body for cell in row):  # they could be halves of decimals
        are_labels = bool(_steps(labels))
    if len(names) == 1:  # more likely a title, unless the first column counts
        are_labels = are_labels and (0 not in block.numeric or _steps(labels) == {1})
    if len(names) == block.width - 1 and are_labels and len(set(labels)) == len(labels):
        return ["", *names]  # R and pandas give row names no heading
    return None
