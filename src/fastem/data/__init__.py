"""Whatever the user passed, as a checked data set."""

from .dataset import Dataset
from .reading import read_frames, read_sequences
from .source import Batch, Source
from .streams import stream_frames, stream_sequences

__all__ = [
    "Batch",
    "Dataset",
    "Source",
    "read_frames",
    "read_sequences",
    "stream_frames",
    "stream_sequences",
]
