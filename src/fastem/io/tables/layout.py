"""The shape of a text table's data, and which rows are data or only notes."""

import re
from collections import Counter
from statistics import mode
from typing import NamedTuple

from .cells import MISSING, Row, is_number, is_text
from .options import TEXT_ADVICE

# A cell such as "<5" is a faulty number to be reported, not a word of a title.
_FAULTY = re.compile(r"([<>~≈≤≥]=?|(ca|approx|about)\.?)? ?-?\d*[.,\uff0e]?\d+[-*?!+]*")
_RULE = re.compile(r"[-=_+:`~ ]*|```\w+")


class Layout(NamedTuple):
    """The number of cells in a row of data, and the columns that hold numbers."""

    width: int
    numeric: list[int]

    def tally(self, row: Row) -> tuple[int, int]:
        """Return how many numbers, and how many words, a row has where numbers belong."""
        cells = [row[at] for at in self.numeric if at < len(row) and row[at] not in MISSING]
        n_numbers = sum(is_number(cell) or bool(_FAULTY.fullmatch(cell)) for cell in cells)
        return n_numbers, len(cells) - n_numbers

    def is_data(self, row: Row) -> bool:
        """Return whether a row has numbers, and no words, where numbers belong."""
        n_numbers, n_words = self.tally(row)
        has_numbers = n_numbers > 0 or not self.numeric
        return len(row) == self.width and has_numbers and not n_words and not is_filler(row)

    def is_footnote(self, row: Row, is_set_off: bool) -> bool:
        """Return whether a row below the data, perhaps after an empty one, is only a note."""
        filled = list(filter(None, row))
        if is_filler(row):
            return True
        if self.is_data(row) or not is_text(filled[0]) or not re.search(r"[^\W\d]{3}", filled[0]):
            return False
        n_numbers, n_words = self.tally(row)
        could_be_data = len(row) == self.width and n_numbers and 0 not in self.numeric
        if re.search(r":( |$)", filled[0]) and (is_set_off or not could_be_data):
            return True
        if len(row) != self.width:
            return is_set_off or n_words >= n_numbers
        is_sentence = len(filled[0].split()) > 3 or (n_words > 0 and self.width > 1)
        return (is_set_off and n_words > n_numbers) or (len(filled) == 1 and is_sentence)

    def footer_size(self, rows: list[Row]) -> int:
        """Return how many of the last rows are empty, or footnotes."""
        end = next((at + 1 for at in reversed(range(len(rows))) if self.is_data(rows[at])), 0)
        gap = next((at for at in range(end, len(rows)) if not any(rows[at])), len(rows))
        kept = [at for at in range(end, len(rows)) if not self.is_footnote(rows[at], at > gap)]
        return len(rows) - (kept[-1] + 1 if kept else end)


def is_filler(row: Row) -> bool:
    """Return whether a row is empty, a comment, a drawn line or the fence of a code block."""
    is_rule = any(len(cell) > 2 for cell in row) and all(map(_RULE.fullmatch, row))
    return not any(row) or is_rule or row[0].startswith("# ")


def find_layout(rows: list[Row], takes_text: bool) -> Layout:
    """Return the width that holds most numbers, and its columns that are mostly numbers."""
    votes: Counter[int] = Counter()
    rows = [row for row in rows if not is_filler(row) and row[0] != "#"] or rows
    # With a single width, there is no need to count.
    count = sum if len(set(map(len, rows))) > 1 else any
    for row in reversed(rows):
        votes[len(row)] += count(map(is_number, row))
    if takes_text and not votes.total():
        return Layout(mode(map(len, reversed(rows))), [])
    if not votes.total():
        raise ValueError(
            f"There are no rows of numbers, only such as {str(rows[-1])[:80]}. {TEXT_ADVICE}"
        )
    width = votes.most_common(1)[0][0]
    body = [row for row in rows if len(row) == width and any(map(is_number, row))][-100:]
    numeric = [at for at, cells in enumerate(zip(*body, strict=True)) if _mostly_numbers(cells)]
    if takes_text:  # a word that occurs twice among numbers is a category, not a header or note
        full = [row for row in rows if len(row) == width]
        words = {at: [row[at] for row in full if is_text(row[at])] for at in numeric}
        return Layout(width, [at for at, own in words.items() if len(set(own)) == len(own)])
    return Layout(width, numeric or list(range(width)))


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    are_numbers = [is_number(cell) for cell in cells if cell not in MISSING]
    return 2 * sum(are_numbers) >= max(1, len(are_numbers))
