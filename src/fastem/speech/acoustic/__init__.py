"""HMMs of phones or words: training from transcripts, alignment and decoding."""

from .estimator import AcousticModel
from .results import Alignment, Interval

__all__ = ["AcousticModel", "Alignment", "Interval"]
