"""Whatever the user passed, as checked frames or sequences."""

from .frames import Frames, read_frames
from .sequences import Sequences, read_sequences
from .source import Batch, Source
from .streams import stream_frames, stream_sequences

__all__ = [
    "Batch",
    "Frames",
    "Sequences",
    "Source",
    "read_frames",
    "read_sequences",
    "stream_frames",
    "stream_sequences",
]
