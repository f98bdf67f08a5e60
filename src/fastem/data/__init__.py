"""Whatever the user passed, as checked frames or sequences."""

from .frames import Frames, read_frames
from .sequences import Sequences, read_sequences

__all__ = ["Frames", "Sequences", "read_frames", "read_sequences"]
