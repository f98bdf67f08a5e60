"""The options that each format's reader takes, and the result that it returns."""

from collections.abc import Sequence
from typing import NamedTuple

from ...data.memory import require_memory
from .libraries import Arrow

BYTES_PER_CELL = 20  # an offset in Arrow's strings, a float in a column and one in the matrix
TEXT_ADVICE = "To read text as categories, use text=True or --emission auto."


class Options(NamedTuple):
    """The arguments of `read_table` that say how a file was saved."""

    delimiter: str | None
    decimal: str | None
    header: bool | None
    encoding: str | None
    empty_rows: str | None
    totals: str | None
    sheet: str | None
    text: bool | Sequence[str]
    file_order: bool


class Cells(NamedTuple):
    """The data of a table, as Arrow columns."""

    columns: list[Arrow]
    names: list[str] | None
    indices: Sequence[int] = ()  # the columns that the file says are its index
    delimiter: str | None = None  # None for a file that is not text
    notes: Sequence[str] = ()
    has_doubtful_rows: bool = False


def require_room(n_bytes: int, n_cells: int) -> None:
    """Raise a MemoryError if a table of this size cannot be read."""
    require_memory(
        n_bytes + BYTES_PER_CELL * n_cells, f"About {n_cells:,} cells", "Split the table."
    )
