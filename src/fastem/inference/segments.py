"""Tables of segments: sequences, whole or cut, so that they fill every lane and thread."""

import functools

import numpy as np

from .._core import kernels
from ..data.sequences import divide
from ..hidden.arcs import Arcs

# The columns, as in the kernels' `Segment`: its first frame and length, the cuts on either side
# (-1 for none), what follows it, and the sequence that it belongs to.
FIRST, LENGTH, BEFORE, AFTER, ENDING, SEQUENCE = range(6)
# What follows: the sequence's end, frames that are unknown, or another segment.
FINAL, OPEN, CUT = (kernels().Ending[name].value for name in ("FINAL", "OPEN", "CUT"))

N_PARTS = 32  # segments that keep two threads' lanes full
LONGEST_SEGMENT = 2000
SHORTEST_SEGMENT = 32  # frames, to leave room for windows; transfer matrices need only half
LATTICE_BYTES = 64e6  # for each thread
FEW_STATES = 12  # up to here, transfer matrices cost little more than a pass
# The least work, in vector operations, at which cutting pays for each way to guess at the cuts.
WORTH_WINDOWS = 2e6
WORTH_TRANSFERS = 2e5
# The cost of cutting, on one thread: a fixed part, a part for each entry of a transfer matrix, and
# extra passes, which take as long as CUT_SHARES / N_PARTS of the frames would in a single lane.
CUT_WORK, ENTRY_WORK, CUT_SHARES = 6e4, 4000, 12


def segment_limits(n_frames: int, arcs: Arcs, step_work: float, step_bytes: int) -> tuple[int, int]:
    """Return the longest sequence to leave whole, and the longest segment of one that is cut."""
    in_memory = max(SHORTEST_SEGMENT, int(LATTICE_BYTES / step_bytes))
    worth = WORTH_TRANSFERS if arcs.n_states <= FEW_STATES else WORTH_WINDOWS
    share = -(-n_frames // N_PARTS)
    # Where cuts are cheap, long sequences are not worth their idle lanes and their large lattice.
    balanced = min(share, 2 * LONGEST_SEGMENT) if arcs.is_complete else 4 * share
    whole = min(in_memory, max(balanced, int(worth / step_work), 8 * SHORTEST_SEGMENT))
    n_rounds = -(-share // min(LONGEST_SEGMENT, in_memory))
    if arcs.n_states > FEW_STATES:
        return whole, max(SHORTEST_SEGMENT, -(-share // n_rounds))
    break_even = CUT_SHARES * share + int((CUT_WORK + ENTRY_WORK * arcs.n_states**2) / step_work)
    return min(whole, break_even), max(SHORTEST_SEGMENT // 2, -(-share // n_rounds))


def make_segments(lengths: np.ndarray, whole: int, longest: int, ending: int) -> np.ndarray:
    """Return the table of segments, in order of time. Cut i follows segment i."""
    table = np.full((len(lengths), 6), -1)
    table[:, FIRST], table[:, LENGTH] = lengths.cumsum() - lengths, lengths
    table[:, ENDING], table[:, SEQUENCE] = ending, np.arange(len(lengths))
    if not np.count_nonzero(lengths > whole):
        return table
    first, sizes, sequence = divide(lengths, np.where(lengths > whole, longest, whole))
    table = table.take(sequence, axis=0)
    table[:, FIRST], table[:, LENGTH] = first, sizes
    cuts = (sequence[1:] == sequence[:-1]).nonzero()[0]
    table[cuts, AFTER], table[cuts + 1, BEFORE], table[cuts, ENDING] = cuts, cuts, CUT
    return table


def longest_first(segments: np.ndarray) -> np.ndarray:
    """Return the segments in the order that the kernel takes them."""
    return segments.take((-segments[:, LENGTH]).argsort(kind="stable"), axis=0)


class Division:
    """A table of segments, and the views of it that every pass needs.

    Attributes
    ----------
    segments, ordered : ndarray of shape (n, 6)
        In order of time, and longest first.
    inner : ndarray
        The segments that end in a cut.
    shortest : int
        The least length among those.
    """

    def __init__(self, segments: np.ndarray) -> None:
        self.segments, self.ordered = segments, longest_first(segments)
        self.inner = (segments[:, ENDING] == CUT).nonzero()[0]
        self.shortest = min(segments[:, LENGTH][self.inner].tolist(), default=0)

    @functools.cached_property
    def ranks(self) -> np.ndarray:
        """Where each segment is in `ordered`."""
        return self.ordered[:, FIRST].argsort()
